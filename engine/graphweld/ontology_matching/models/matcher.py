"""The base class of the ontology matchers, which implements the model contract on top of joint scoring."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from graphweld.linkage.models.assignment import LinkMarginals, ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import Model
from graphweld.ontology_matching.models.label_similarity import LabelSimilarity
from graphweld.ontology_matching.models.problem import MatchingProblem

PRIOR_GROUP = "prior"  # the feature group that holds the intercept


class CorrespondenceAttribution(NamedTuple):
    """The terms of each pair's log-odds. All are 0 for a pair that is not admissible."""

    group_log_odds: np.ndarray  # (pair_count, group_count), in the order of `OntologyMatcher.feature_groups`
    marginals: LinkMarginals  # with the messages from the competing pairs

    @property
    def size(self) -> int:
        return len(self.group_log_odds)


class OntologyMatcher(Model[MatchingProblem, None, Pairs, CorrespondenceAttribution]):
    """A transductive model of which terms of two ontologies are equivalent.

    Pairs that share a term compete. `score` and `explain` therefore score their argument jointly with
    `fitted_candidates`. The last result is cached, so that calling both on the same pairs costs one pass.
    """

    feature_groups: ClassVar[tuple[str, ...]]  # the evidence labels, PRIOR_GROUP among them

    problem: MatchingProblem
    label_similarity: LabelSimilarity  # set by `_fit_and_score`
    fitted_candidates: Pairs  # the pairs that `fit` scored, sorted by key

    @abstractmethod
    def _fit_and_score(self) -> ScoredPairs:
        """Learn from `self.problem`, and return the final scores of the model's own candidates."""

    @abstractmethod
    def _score_jointly(self, pairs: Pairs) -> ScoredPairs:
        """Score sorted, admissible pairs against each other."""

    def fit(self, data: MatchingProblem) -> Self:
        self.problem = data
        self._last_scored = self._fit_and_score()
        self.fitted_candidates = Pairs.from_keys(self._last_scored.pairs.keys)
        return self

    def generate_candidates(self, queries: None, top_k: int) -> Pairs:
        """Return `fitted_candidates`, and for each term the `top_k` terms with the most similar labels."""
        blocking_vectors = self.label_similarity.build_blocking_vectors()
        return self.extend_candidates(self.problem.generate_candidate_keys(blocking_vectors, top_k))

    def extend_candidates(self, keys: np.ndarray) -> Pairs:
        """Return `fitted_candidates` and the admissible pairs among `keys`, sorted by key."""
        return self.problem.select_admissible_pairs(self.fitted_candidates.keys, keys)

    def score(self, candidates: Pairs) -> np.ndarray:
        """Return each pair's marginal probability, which is 0 if the pair is not admissible."""
        scored = self._score_with_competitors(candidates)
        return _select_rows(scored.pairs.weight, scored.pairs, candidates)

    def explain(self, candidates: Pairs) -> CorrespondenceAttribution:
        scored = self._score_with_competitors(candidates)
        return CorrespondenceAttribution(
            _select_rows(scored.features, scored.pairs, candidates),
            LinkMarginals._make(_select_rows(values, scored.pairs, candidates) for values in scored.marginals),
        )

    def _score_with_competitors(self, candidates: Pairs) -> ScoredPairs:
        pairs = self.extend_candidates(candidates.keys)
        scored = self._last_scored
        if not np.array_equal(pairs.keys, scored.pairs.keys):
            scored = self._score_jointly(pairs)
            self._last_scored = scored
        return scored


def _select_rows(values: np.ndarray, sorted_pairs: Pairs, query_pairs: Pairs) -> np.ndarray:
    """Return the rows of `values`, one for each of `sorted_pairs`, at `query_pairs`. An absent pair gets zeros."""
    present_mask, indices = sparse.find_sorted_keys(sorted_pairs.keys, query_pairs.keys)
    rows = np.zeros((query_pairs.size, *values.shape[1:]), values.dtype)
    rows[present_mask] = values[indices]
    return rows
