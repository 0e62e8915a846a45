"""Selects the subsumptions and inversions to assert: the most specific ones that keep both hierarchies coherent."""

from typing import NamedTuple

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import enforce_unique_links
from graphweld.ml import sparse
from graphweld.ontology_matching.models.matcher import OntologyMatcher
from graphweld.ontology_matching.models.relation_scorer import Relation, RelationScorer, ScoredRelations
from graphweld.ontology_matching.models.repair import MergedHierarchy
from graphweld.ontology_matching.relation_constraints import NEGATIVE_ORIGINS, KnownRelations
from graphweld.statements import MAX_INFERRED_CONFIDENCE
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE


class SelectedRelations(NamedTuple):
    scored: ScoredRelations  # at most one for each pair
    asserted_mask: np.ndarray  # the others are review candidates


class RelationSelector:
    """`scorer` builds on `matcher`."""

    def __init__(self, matcher: OntologyMatcher, scorer: RelationScorer, known_relations: KnownRelations) -> None:
        self._problem = matcher.problem
        self._scorer = scorer
        self._known_relations = known_relations

    def score_best_relations(self, keys: np.ndarray) -> ScoredRelations:
        """Return the most probable relation of each pair among `keys` whose terms can be related, sorted by key."""
        scored = self._scorer.score_relations(self._problem.select_comparable_pairs(keys))
        probabilities = scored.pairs.weight.clip(max=MAX_INFERRED_CONFIDENCE)
        scored_keys = scored.pairs.keys
        for index in np.flatnonzero(np.isin(scored_keys, [key for key, _ in self._known_relations])):
            if origin := self._known_relations.get((scored_keys[index], Relation(scored.relations[index]))):
                probabilities[index] = origin not in NEGATIVE_ORIGINS
        scored = scored._replace(pairs=scored.pairs._replace(weight=probabilities))
        return scored.take(sparse.argmax_per_group(np.unique(scored_keys, return_inverse=True)[1], probabilities))

    def select_relations(self, equivalences: Pairs, threshold: float) -> SelectedRelations:
        """Return the relations to store, given the asserted `equivalences`."""
        known_keys = np.array([key for key, _ in self._known_relations], np.int64)
        scored = self.score_best_relations(np.concatenate([self._scorer.generate_candidate_keys(), known_keys]))
        eligible_mask = (scored.pairs.weight > threshold) | (scored.pairs.weight == 1)
        stored_mask = eligible_mask | (scored.pairs.weight >= MIN_REVIEW_CONFIDENCE)
        stored_mask &= ~np.isin(scored.pairs.keys, equivalences.keys)
        scored = scored.take(stored_mask)
        eligible_mask = eligible_mask[stored_mask]

        pairs = scored.pairs
        inverse_mask = scored.relations == Relation.INVERSE
        asserted_mask = inverse_mask & enforce_unique_links(pairs, eligible_mask & inverse_mask, pairs[:2])
        coherent_mask = self._find_coherent_subsumptions(scored, eligible_mask & ~inverse_mask, equivalences)
        redundant_mask = self._find_less_specific(scored, coherent_mask) & (pairs.weight < 1)
        asserted_mask |= coherent_mask & ~redundant_mask
        stored_mask = asserted_mask | (~eligible_mask & ~redundant_mask)
        return SelectedRelations(scored.take(stored_mask), asserted_mask[stored_mask])

    def _find_coherent_subsumptions(
        self, scored: ScoredRelations, eligible_mask: np.ndarray, equivalences: Pairs
    ) -> np.ndarray:
        """Add the subsumptions by descending probability, and mark those that close no cycle and contradict nothing."""
        hierarchy = MergedHierarchy(*self._problem.ontologies)
        equivalences = equivalences.concatenate(self._problem.constraints.must_link)
        for left_term, right_term in zip(equivalences.left.tolist(), equivalences.right.tolist(), strict=True):
            hierarchy.add_equivalence(left_term, right_term, force=True)
        coherent_mask = np.zeros(len(eligible_mask), bool)
        pairs = scored.pairs
        indices = np.flatnonzero(eligible_mask)
        for index in indices[np.argsort(-pairs.weight[indices], kind="stable")]:
            terms = int(pairs.left[index]), int(pairs.right[index])
            is_certain = pairs.weight[index] == 1
            coherent_mask[index] = hierarchy.add_subsumption(terms, scored.relations[index], force=is_certain)
        return coherent_mask

    def _find_less_specific(self, scored: ScoredRelations, selected_mask: np.ndarray) -> np.ndarray:
        """Mark the subsumptions that follow from a selected one of the same narrower term."""
        redundant_mask = np.zeros(len(selected_mask), bool)
        for side in (0, 1):
            narrower = self._problem.ontologies[side]
            broader = self._problem.ontologies[1 - side]
            narrower_ids = scored.pairs[side]
            broader_ids = scored.pairs[1 - side]
            side_mask = scored.relations == side
            selected = sparse.build_incidence_matrix(
                narrower_ids[side_mask & selected_mask],
                broader_ids[side_mask & selected_mask],
                (len(narrower), len(broader)),
            )
            proper_ancestors = sparse.remove_entries(broader.ancestors, broader.ancestors.T.tocsr())
            redundant_mask |= side_mask & (
                sparse.get_entries(selected @ proper_ancestors, narrower_ids, broader_ids) > 0
            )
        return redundant_mask
