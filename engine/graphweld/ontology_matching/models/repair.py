"""Greedy alignment repair: no correspondence may make a class a subclass of two disjoint classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays


class _ClassState(NamedTuple):
    """Two bit sets over the classes that occur in a disjointness axiom."""

    ancestor_bits: int = 0  # those that subsume this class
    excluded_bits: int = 0  # those that are disjoint with it

    @property
    def is_unsatisfiable(self) -> bool:
        return bool(self.ancestor_bits & self.excluded_bits)

    def merge_with(self, state: "_ClassState") -> "_ClassState":
        return _ClassState(self.ancestor_bits | state.ancestor_bits, self.excluded_bits | state.excluded_bits)


class MergedHierarchy:
    """The class hierarchies of two ontologies, to which correspondences are added one at a time.

    The right ontology's terms are numbered after the left one's.
    """

    def __init__(self, left: TermArrays, right: TermArrays) -> None:
        self._right_offset = len(left)
        parents = sp.block_diag((left.parents, right.parents), format="csr")
        self._children: list[list[int]] = [[] for _ in range(parents.shape[0])]
        self._parents: list[list[int]] = [[] for _ in range(parents.shape[0])]
        for child, parent in zip(sparse.get_row_indices(parents).tolist(), parents.indices.tolist(), strict=True):
            self._add_edge(child, parent)

        self._states = [_ClassState()] * parents.shape[0]
        disjoint_groups = sp.block_diag((left.disjoint, right.disjoint), format="csr")
        bit_by_class = {term: 1 << index for index, term in enumerate(np.unique(disjoint_groups.indices).tolist())}
        excluded_bits_by_class = dict.fromkeys(bit_by_class, 0)
        for members in np.split(disjoint_groups.indices, disjoint_groups.indptr[1:-1]):
            group_bits = sum(bit_by_class[term] for term in members.tolist())
            for term in members.tolist():
                excluded_bits_by_class[term] |= group_bits ^ bit_by_class[term]
        for term, bit in bit_by_class.items():
            self._apply_changes(self._propagate_state([term], _ClassState(bit, excluded_bits_by_class[term])))

    def add_equivalence(self, left_term: int, right_term: int, force: bool = False) -> int | None:
        """Add an equivalence and return None, or reject it and return the class that it would make unsatisfiable.

        A class that was unsatisfiable before is no evidence against a correspondence. An equivalence with such a class
        is neither rejected nor added, unless `force` is set, which adds any equivalence.
        """
        right_term += self._right_offset
        left_state = self._states[left_term]
        right_state = self._states[right_term]
        if not force and (left_state.is_unsatisfiable or right_state.is_unsatisfiable):
            return None
        changes = self._propagate_state([left_term, right_term], left_state.merge_with(right_state))
        if not force and (class_id := self._find_new_unsatisfiable_class(changes)) is not None:
            return class_id
        self._apply_changes(changes)
        self._add_edge(left_term, right_term)
        self._add_edge(right_term, left_term)
        return None

    def add_subsumption(self, terms: tuple[int, int], narrower_side: int, force: bool = False) -> bool:
        """Add a subsumption between a left and a right term, and return whether it was added.

        Unless `force` is set, one that closes a cycle or makes a class unsatisfiable is rejected.
        """
        merged_terms = terms[0], terms[1] + self._right_offset
        child = merged_terms[narrower_side]
        parent = merged_terms[1 - narrower_side]
        changes = self._propagate_state([child], self._states[parent])
        if not force and (self._is_below(parent, child) or self._find_new_unsatisfiable_class(changes) is not None):
            return False
        self._apply_changes(changes)
        self._add_edge(child, parent)
        return True

    def _add_edge(self, child: int, parent: int) -> None:
        self._children[parent].append(child)
        self._parents[child].append(parent)

    def _is_below(self, term: int, ancestor: int) -> bool:
        visited = {term}
        stack = [term]
        while stack:
            unvisited = set(self._parents[stack.pop()]) - visited
            visited |= unvisited
            stack += unvisited
        return ancestor in visited

    def _find_new_unsatisfiable_class(self, changes: dict[int, _ClassState]) -> int | None:
        for term, state in changes.items():
            if state.is_unsatisfiable and not self._states[term].is_unsatisfiable:
                return term
        return None

    def _propagate_state(self, roots: Iterable[int], inherited: _ClassState) -> dict[int, _ClassState]:
        """Return the new state of each class at or below `roots` that `inherited` changes."""
        changes = {}
        stack = list(roots)
        while stack:
            term = stack.pop()
            if term not in changes and (state := self._states[term].merge_with(inherited)) != self._states[term]:
                changes[term] = state
                stack += self._children[term]
        return changes

    def _apply_changes(self, changes: dict[int, _ClassState]) -> None:
        for term, state in changes.items():
            self._states[term] = state


def find_unsatisfiable_classes(left: TermArrays, right: TermArrays, pairs: Pairs) -> np.ndarray:
    """Return, for each pair, the class that it makes unsatisfiable together with the pairs that are kept, or -1.

    Classes are numbered as in `MergedHierarchy`. A pair with the probability (`weight`) 1 is always kept.
    """
    if not (left.disjoint.nnz or right.disjoint.nnz):
        return np.full(pairs.size, -1)
    class_ids = _add_greedily(left, right, pairs, pairs.weight)
    if (class_ids >= 0).sum() < 2:
        return class_ids
    # One probable pair may exclude many. Giving those precedence then loses less probability in total.
    priorities = pairs.weight + (class_ids >= 0) + 2 * (pairs.weight == 1)
    return min(class_ids, _add_greedily(left, right, pairs, priorities), key=lambda ids: pairs.weight[ids >= 0].sum())


def _add_greedily(left: TermArrays, right: TermArrays, pairs: Pairs, priorities: np.ndarray) -> np.ndarray:
    class_ids = np.full(pairs.size, -1)
    hierarchy = MergedHierarchy(left, right)
    for index in np.argsort(-priorities, kind="stable").tolist():
        is_certain = pairs.weight[index] == 1
        class_id = hierarchy.add_equivalence(int(pairs.left[index]), int(pairs.right[index]), force=is_certain)
        if class_id is not None:
            class_ids[index] = class_id
    return class_ids
