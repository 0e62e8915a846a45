"""Finds the new triples that exclude each other or a known triple, by a constraint or by a regularity of the graph.

A role is a directed relation, seen from its head, or membership in a class. With r directed relations, membership in
the class with the entity id c is the role r + c.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphweld.completion.models.grounding import Grounder, WeightedRule
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

NO_COMPETITOR = -1
MIN_HARD_RULE_WEIGHT = 10  # a constraint of a lower weight only lowers probabilities
MAX_ODDS = 1e4


class ConflictCause(IntEnum):
    """Why two triples conflict. The values are negative, because a stated rule is identified by its index."""

    STATED_FALSE = -1
    DISJOINT_DOMAINS = -2  # by the ontology
    SECOND_VALUE = -3  # this one and the following are regularities of the graph
    SAME_PAIR = -4
    SAME_ENTITY = -5
    SELF_LOOP = -6


@dataclass(frozen=True)
class ExclusionHyperparameters:
    min_example_count: int = 20  # a relation with fewer edges shows no regularity
    max_exception_rate: float = 0.01  # as a proportion of the rarer relation; real graphs contain errors
    # Two roles exclude each other if no entity has both, although this many would by chance. An entity has many roles,
    # and so many chances of a spurious conflict, which is why no exception is tolerated here.
    min_expected_overlap: float = 10


class Conflicts(NamedTuple):
    """Each row says that a new triple, the target, cannot be true along with a competitor."""

    target_indices: np.ndarray
    competitor_indices: np.ndarray  # into the graph's triples followed by the targets, or NO_COMPETITOR
    causes: np.ndarray  # the index of a stated rule, or a `ConflictCause`

    def take(self, index: np.ndarray) -> "Conflicts":
        return Conflicts(*(column[index] for column in self))


class ConflictFinder:
    """`disjoint_roles` marks the pairs of roles that imply disjoint classes by the ontology.

    `type_relation` is the directed relation rdf:type, or -1 if the graph lacks it.
    """

    def __init__(
        self,
        graph: TripleIndex,
        false_triples: Triples,
        disjoint_roles: Matrix,
        type_relation: int,
        hyperparameters: ExclusionHyperparameters | None = None,
    ) -> None:
        self.hyperparameters = hyperparameters or ExclusionHyperparameters()
        self._graph = graph
        self._false_triples = graph.build_index_for(false_triples)
        self._type_relation = type_relation
        self._role_count = graph.directed_relation_count + graph.entity_count
        self._disjoint_roles = disjoint_roles

    def find_conflicts(self, targets: Triples, rules: Sequence[WeightedRule], entailed_mask: np.ndarray) -> Conflicts:
        """`targets` are distinct, new and oriented forward. A regularity does not count against an entailed one."""
        known_count = self._graph.triples.size
        facts = self._graph.triples.concatenate(targets)
        edges = facts.concatenate(facts.invert())
        fact_indices = np.tile(np.arange(facts.size), 2)
        target_edges = np.flatnonzero(fact_indices >= known_count)
        false_indices = np.flatnonzero(self._false_triples.contains(targets))
        blocks = [_stack_conflicts(false_indices, NO_COMPETITOR, ConflictCause.STATED_FALSE)]
        blocks += self._find_rule_conflicts(targets, rules)
        if targets.size:
            edge_pairs = [
                self._find_second_values(edges, target_edges),
                self._find_exclusive_relations(edges, target_edges[: targets.size]),
                *self._find_exclusive_roles(edges, target_edges),
            ]
            for left, right, cause in edge_pairs:
                blocks.append(_stack_conflicts(fact_indices[left] - known_count, fact_indices[right], cause))
            blocks.append(_stack_conflicts(self._find_self_loops(targets), NO_COMPETITOR, ConflictCause.SELF_LOOP))
        conflicts = Conflicts(*np.hstack(blocks))
        same_fact_mask = conflicts.competitor_indices == conflicts.target_indices + known_count
        self_loop_mask = same_fact_mask & (
            conflicts.causes == ConflictCause.DISJOINT_DOMAINS
        )  # of its domain and its range
        conflicts.competitor_indices[self_loop_mask] = NO_COMPETITOR
        conflicts = conflicts.take(self_loop_mask | ~same_fact_mask)
        return conflicts.take(
            (conflicts.causes > ConflictCause.SECOND_VALUE) | ~entailed_mask[conflicts.target_indices]
        )

    def condition_probabilities(self, probabilities: np.ndarray, conflicts: Conflicts) -> np.ndarray:
        """Return each target's probability, given that it is not true along with any of its competitors."""
        known_count = self._graph.triples.size
        pair_keys = conflicts.target_indices * (known_count + len(probabilities) + 1) + conflicts.competitor_indices + 1
        conflicts = conflicts.take(np.unique(pair_keys, return_index=True)[1])
        odds = probabilities / (1 - probabilities).clip(1 / MAX_ODDS)
        known_confidences = self._graph.triples.confidence.astype(float)
        known_odds = known_confidences / (1 - known_confidences).clip(1 / MAX_ODDS)
        competitor_odds = np.concatenate([known_odds, odds, [MAX_ODDS]])[conflicts.competitor_indices]
        competitor_sums = np.bincount(conflicts.target_indices, competitor_odds, len(probabilities))
        return np.where(competitor_sums > 0, odds / (1 + odds + competitor_sums), probabilities)

    def select_strongest_competitors(
        self, probabilities: np.ndarray, conflicts: Conflicts
    ) -> tuple[Conflicts, np.ndarray]:
        """Return one conflict for each target that has any, and its competitor's probability."""
        competitor_probabilities = np.concatenate([self._graph.triples.confidence, probabilities, [1]])
        competitor_probabilities = competitor_probabilities[conflicts.competitor_indices]
        scores = competitor_probabilities + 1e-9 * conflicts.causes  # an axiom explains more than a regularity
        best_indices = sparse.argmax_per_group(conflicts.target_indices, scores)
        return conflicts.take(best_indices), competitor_probabilities[best_indices]

    def _find_rule_conflicts(self, targets: Triples, rules: Sequence[WeightedRule]) -> Iterator[np.ndarray]:
        """In each violated grounding, the least probable target conflicts with the next member, new ones first."""
        known_count = self._graph.triples.size
        priorities = np.append(self._graph.triples.confidence + 2, targets.confidence)
        grounder = None
        for rule_index, rule in enumerate(rules):
            if rule.head or rule.weight < MIN_HARD_RULE_WEIGHT or not targets.size:
                continue
            grounder = grounder or Grounder(self._graph.triples, targets)
            members = grounder.find_groundings(rule)
            members = members[(members >= known_count).any(1)]
            members = np.take_along_axis(members, np.argsort(priorities[members], axis=1), 1)
            weakest = members[:, 0]
            competitors = members[:, min(1, len(rule.body) - 1)]
            yield _stack_conflicts(
                weakest - known_count, np.where(competitors == weakest, NO_COMPETITOR, competitors), rule_index
            )
            new_mask = competitors >= known_count
            yield _stack_conflicts(competitors[new_mask] - known_count, weakest[new_mask], rule_index)

    def _find_second_values(self, edges: Triples, target_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        target_edges = target_edges[self._graph.functional_mask[edges.relation[target_edges]]]
        keys = edges.head.astype(np.int64) * self._graph.directed_relation_count + edges.relation
        competitor_edges = _select_most_confident(keys, edges.confidence, keys[target_edges], count=2)
        return *_join_on_keys(keys, target_edges, competitor_edges), ConflictCause.SECOND_VALUE

    def _find_exclusive_relations(self, edges: Triples, target_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """Find two relations on one pair of entities. A relation and its own inverse give asymmetry."""
        left, right = _join_on_keys(self._compute_pair_keys(edges), target_edges, np.arange(edges.size))
        overlaps = sparse.get_entries(self._pair_overlaps, edges.relation[left], edges.relation[right])
        sizes = self._graph.relation_sizes
        mask = self._is_exceptional(overlaps, np.minimum(sizes[edges.relation[left]], sizes[edges.relation[right]]))
        return left[mask], right[mask], ConflictCause.SAME_PAIR

    def _find_exclusive_roles(
        self, edges: Triples, target_edges: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        roles = self._get_roles(edges)
        # A role that the entity is known to have cannot cause a new conflict.
        knsame_fact_mask = sparse.get_entries(self._entity_roles, edges.head[target_edges], roles[target_edges]) > 0
        target_edges = target_edges[~knsame_fact_mask]
        role_keys = edges.head.astype(np.int64) * self._role_count + roles
        relevant_keys = role_keys[np.isin(edges.head, edges.head[target_edges])]
        competitor_edges = _select_most_confident(role_keys, edges.confidence, relevant_keys, count=1)
        left, right = _join_on_keys(edges.head, target_edges, competitor_edges)
        disjoint_mask = sparse.get_entries(self._disjoint_roles, roles[left], roles[right]) > 0
        yield left[disjoint_mask], right[disjoint_mask], ConflictCause.DISJOINT_DOMAINS

        sizes = sparse.count_per_column(self._entity_roles).astype(float)
        expected_overlaps = sizes[roles[left]] * sizes[roles[right]] / self._graph.entity_count
        mask = sparse.get_entries(self._role_overlaps, roles[left], roles[right]) == 0
        mask &= expected_overlaps >= self.hyperparameters.min_expected_overlap
        yield left[mask], right[mask], ConflictCause.SAME_ENTITY

    def _find_self_loops(self, targets: Triples) -> np.ndarray:
        known = self._graph.triples
        loop_counts = np.bincount(known.relation, known.head == known.tail, self._graph.directed_relation_count)
        irreflexive_mask = self._is_exceptional(loop_counts, self._graph.relation_sizes)
        return np.flatnonzero((targets.head == targets.tail) & irreflexive_mask[targets.relation])

    def _is_exceptional(self, counts: np.ndarray, example_counts: np.ndarray) -> np.ndarray:
        config = self.hyperparameters
        return (example_counts >= config.min_example_count) & (counts <= config.max_exception_rate * example_counts)

    def _compute_pair_keys(self, edges: Triples) -> np.ndarray:
        return edges.head.astype(np.int64) * self._graph.entity_count + edges.tail

    def _get_roles(self, edges: Triples) -> np.ndarray:
        membership_roles = self._graph.directed_relation_count + edges.tail
        return np.where(edges.relation == self._type_relation, membership_roles, edges.relation)

    @cached_property
    def _pair_overlaps(self) -> Matrix:
        """Directed relations × directed relations: the number of pairs of entities that have both."""
        edges = self._graph.edges
        pair_keys, pair_ids = np.unique(self._compute_pair_keys(edges), return_inverse=True)
        shape = len(pair_keys), self._graph.directed_relation_count
        incidence = sparse.build_incidence_matrix(pair_ids, edges.relation, shape)
        return (incidence.T @ incidence).tocsr()

    @cached_property
    def _entity_roles(self) -> Matrix:
        edges = self._graph.edges
        shape = self._graph.entity_count, self._role_count
        return sparse.build_incidence_matrix(edges.head, self._get_roles(edges), shape)

    @cached_property
    def _role_overlaps(self) -> Matrix:
        return (self._entity_roles.T @ self._entity_roles).tocsr()


def _stack_conflicts(target_indices: np.ndarray, competitor_indices: np.ndarray | int, cause: int) -> np.ndarray:
    """Return the columns of `Conflicts` as the rows of one array."""
    return np.array(np.broadcast_arrays(target_indices, competitor_indices, int(cause)), np.int64)


def _join_on_keys(keys: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of an index in `left` and one in `right` at which `keys` is equal."""
    right = right[np.isin(keys[right], keys[left])]
    right = right[np.argsort(keys[right], kind="stable")]
    starts = np.searchsorted(keys[right], keys[left])
    stops = np.searchsorted(keys[right], keys[left], "right")
    rows, positions = sparse.expand_ranges(starts, stops - starts)
    return left[rows], right[positions]


def _select_most_confident(
    keys: np.ndarray, confidences: np.ndarray, selected_keys: np.ndarray, count: int
) -> np.ndarray:
    """Return, for each of `selected_keys`, the indices of its `count` highest confidences. This keeps joins linear."""
    indices = np.flatnonzero(np.isin(keys, selected_keys))
    indices = indices[np.lexsort((-confidences[indices], keys[indices]))]
    ranks = np.arange(len(indices)) - np.searchsorted(keys[indices], keys[indices])
    return indices[ranks < count]
