"""The input of an ontology matcher, and the steps that all matchers share: blocking and one-to-one assignment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphweld.linkage.models import blocking
from graphweld.linkage.models.assignment import (
    CERTAIN_LOG_ODDS,
    MIN_SEED_LOG_ODDS,
    SEED_LOG_ODDS_BONUS,
    ScoredPairs,
    compute_link_marginals,
)
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import PairConstraints, Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import OntologyLabels, TermArrays
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.instance_features import InstanceFeatures
from graphweld.statements import MAX_INFERRED_CONFIDENCE


class SolvedProblem(NamedTuple):
    """A training example: another pair of ontologies, with its reference alignment."""

    problem: "MatchingProblem"
    reference_pairs: Pairs


@dataclass
class MatchingProblem:
    """Two ontologies, and everything that is known about them before matching. Sequences are (left, right)."""

    ontologies: tuple[TermArrays, TermArrays]
    labels: OntologyLabels
    constraints: PairConstraints = field(default_factory=PairConstraints)
    instance_features: InstanceFeatures | None = None
    cross_references: Pairs = field(default_factory=Pairs.from_arrays)  # the pairs that share a unique code
    instance_counts: list[np.ndarray] | None = None  # each of shape (term_count,)
    word_vectors: np.ndarray | None = None  # (word_count, embedding_dim), for `labels.vocabulary`
    label_vectors: list[np.ndarray] | None = None  # each of shape (label_count, embedding_dim)
    training_examples: Sequence[SolvedProblem] = ()

    def generate_candidate_keys(self, blocking_vectors: list[tuple[Matrix, Matrix]], top_k: int) -> np.ndarray:
        """Return the pair keys of each term's `top_k` nearest terms. Classes and properties are searched separately.

        Each item of `blocking_vectors` holds the left and the right terms as rows in one vector space.
        """
        keys = []
        for is_property in (False, True):
            left_mask, right_mask = (
                terms.native_mask & (terms.is_property == is_property) for terms in self.ontologies
            )
            vectors = [(left[left_mask], right[right_mask]) for left, right in blocking_vectors]
            keys.append(blocking.generate_candidate_keys(vectors, (left_mask, right_mask), top_k))
        return np.concatenate(keys)

    def select_admissible_pairs(self, *key_arrays: np.ndarray) -> Pairs:
        """Return the admissible pairs among `key_arrays`, the must-link pairs and the seeds, sorted by key.

        A pair is admissible if it is comparable, and not cannot-link.
        """
        keys = np.concatenate([*key_arrays, self.constraints.must_link.keys, self.constraints.seeds.keys])
        pairs = self.select_comparable_pairs(keys)
        return pairs.take(~self.constraints.find_cannot_link(pairs))

    def select_comparable_pairs(self, keys: np.ndarray) -> Pairs:
        """Return the pairs among `keys` of two native terms, of which both or neither is a property, sorted by key."""
        pairs = Pairs.from_keys(sparse.sort_unique(keys))
        left, right = self.ontologies
        same_kind_mask = left.is_property[pairs.left] == right.is_property[pairs.right]
        native_mask = left.native_mask[pairs.left] & right.native_mask[pairs.right]
        return pairs.take(same_kind_mask & native_mask)

    def assign_probabilities(
        self, pairs: Pairs, group_log_odds: np.ndarray, link_priors: Sequence[LinkPrior]
    ) -> ScoredPairs:
        """Turn `group_log_odds` (pair_count, group_count) into marginal probabilities among competing pairs."""
        must_link_mask = np.isin(pairs.keys, self.constraints.must_link.keys)
        seed_mask = np.isin(pairs.keys, self.constraints.seeds.keys)
        log_odds = group_log_odds.sum(1)
        log_odds = np.where(seed_mask, np.maximum(log_odds, MIN_SEED_LOG_ODDS) + SEED_LOG_ODDS_BONUS, log_odds)
        log_odds = np.where(must_link_mask, CERTAIN_LOG_ODDS, log_odds)
        marginals = compute_link_marginals(pairs._replace(weight=log_odds), *link_priors)
        probabilities = np.where(must_link_mask, 1, marginals.probability.clip(max=MAX_INFERRED_CONFIDENCE))
        return ScoredPairs(pairs._replace(weight=probabilities), group_log_odds, marginals)


def find_mutual_best_pairs(pairs: Pairs, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the pairs that have the highest score of both their left and their right term."""
    return np.intersect1d(sparse.argmax_per_group(pairs.left, scores), sparse.argmax_per_group(pairs.right, scores))
