"""Finds the sources in which a term occurs. Terms are strings in N-Triples syntax, as in `merged`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyoxigraph as ox

from graphweld.store.entailment import is_iri
from graphweld.store.quads import has_any_quad, parse_node, select_terms

_SUBJECT, _PREDICATE, _OBJECT = range(3)  # positions in a triple


class SourceIndex:
    """Caches its lookups in `source_graphs`. With `scans_subjects`, one scan replaces a lookup for each term."""

    def __init__(self, store: ox.Store, source_graphs: Sequence[str], scans_subjects: bool) -> None:
        self._store = store
        self._source_nodes = list(map(ox.NamedNode, source_graphs))
        self._scans_subjects = scans_subjects
        self._cached_indices: dict[tuple[str, int], list[int]] = {}

    def is_described(self, term: str) -> bool:
        return bool(self._find_describing_sources(term))

    def find_containing_sources(self, term: str) -> list[int]:
        """Return the indices of the sources that describe `term`, or if there are none, of those that use it."""
        if not is_iri(term):
            return []
        return (
            self._find_describing_sources(term)
            or self._probe_sources(term, _OBJECT)
            or self._probe_sources(term, _PREDICATE)
        )

    def _find_describing_sources(self, term: str) -> list[int]:
        return self._indices_by_subject.get(term, []) if self._scans_subjects else self._probe_sources(term, _SUBJECT)

    @cached_property
    def _indices_by_subject(self) -> dict[str, list[int]]:
        indices_by_subject = defaultdict(list)
        for source_index, graph in enumerate(self._source_nodes):
            for subject in select_terms(self._store, "SELECT DISTINCT ?s { ?s ?p ?o }", graph.value):
                indices_by_subject[subject].append(source_index)
        return indices_by_subject

    def _probe_sources(self, term: str, position: int) -> list[int]:
        """Return the indices of the sources that have `term` at `position` of some triple."""
        if (term, position) not in self._cached_indices:
            pattern: list[Any] = [None] * 3
            pattern[position] = parse_node(term)
            subject, predicate, object_ = pattern
            occurs_anywhere = has_any_quad(self._store.quads_for_pattern(subject, predicate, object_))
            self._cached_indices[term, position] = [
                source_index
                for source_index, graph in enumerate(self._source_nodes if occurs_anywhere else ())
                if has_any_quad(self._store.quads_for_pattern(subject, predicate, object_, graph))
            ]
        return self._cached_indices[term, position]
