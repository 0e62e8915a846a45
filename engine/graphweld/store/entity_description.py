"""Describes an entity for display: its label, its property values, and the source or run of each value.

The dictionaries returned here are sent as JSON, so their keys and values are public.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import (
    ACCEPTED_GRAPH,
    EQUIVALENCE_PREDICATES,
    LABEL_PROPERTY_NAMES,
    RDF_TYPE,
    get_local_name,
)
from graphweld.store import default_graph, merged, provenance
from graphweld.store.quads import has_any_quad, iter_mentions

MAX_TRIPLES_PER_DIRECTION = 500
MAX_BLANK_NODE_DEPTH = 3  # blank nodes on the path to a value
_MAX_IDENTIFIER_LENGTH = 8  # of a numeric or hexadecimal identifier in a label
_OPAQUE_IDENTIFIER = re.compile(r"[\da-f-]*\d[\da-f-]*")

_PropertyPath = tuple[str, ...]


class _Edge(NamedTuple):
    """A path of predicates, from subject to object, between the described entity and the term `value`."""

    path: _PropertyPath
    value: Any
    graph: ox.NamedNode


class EntityDescriber:
    """Describes entities from the member graphs that `store` has when this object is created."""

    def __init__(self, store: ox.Store) -> None:
        self._store = store
        sources = provenance.read_sources(store)
        run_labels = {ox.NamedNode(run.graph): f"predicted by {run.task}" for run in provenance.read_runs(store)}
        self._run_graphs = set(run_labels)
        self._label_by_graph = {
            graph: get_local_name(graph.value.replace(":", "/")) for graph in default_graph.get_member_graphs(store)
        }
        self._label_by_graph |= {ox.NamedNode(source.graph): source.name for source in sources}
        self._label_by_graph |= run_labels
        self._label_by_graph[ox.NamedNode(ACCEPTED_GRAPH)] = "accepted"
        self._source_graphs = [
            graph for graph in self._label_by_graph if graph not in self._run_graphs and graph.value != ACCEPTED_GRAPH
        ]

    def get_label(self, iri: str) -> str:
        """Return the preferred label of `iri`, or one that is derived from the IRI if it has none.

        The preference is for a property whose local name is in `LABEL_PROPERTY_NAMES` over one that only ends with
        such a name, then by the order of those names, and then for English or untagged text.
        """
        ranked_labels = []
        for _, predicate, value, _ in islice(self._iter_quads(subject=ox.NamedNode(iri)), MAX_TRIPLES_PER_DIRECTION):
            if not (isinstance(value, ox.Literal) and value.value.strip()):
                continue
            property_name = get_local_name(predicate.value).lower()
            for name_rank, label_property_name in enumerate(LABEL_PROPERTY_NAMES):
                if property_name.endswith(label_property_name):
                    rank = (property_name not in LABEL_PROPERTY_NAMES, name_rank, value.language not in (None, "en"))
                    ranked_labels.append((rank, value.value))
        if not ranked_labels:
            return _derive_label(iri)
        _, label = min(ranked_labels)
        return label

    def is_known_iri(self, text: str) -> bool:
        """Return whether `text` is a valid IRI that occurs in a source."""
        try:
            node = ox.NamedNode(text)
        except ValueError:
            return False
        return any(self._is_mentioned(node, graph) for graph in self._source_graphs)

    def describe_term(self, iri: str) -> dict[str, Any]:
        """Return `iri` with its label."""
        return {"iri": iri, "text": self.get_label(iri)}

    def describe_entity(self, iri: str, include_merged: bool = True) -> dict[str, Any]:
        """Return the values of `iri` by property path, each with the labels of the graphs that contain it.

        With `include_merged`, the whole cluster of `iri` is described, with canonical IRIs. "more" is whether either
        direction has more than `MAX_TRIPLES_PER_DIRECTION` values.
        """
        member_iris = [term[1:-1] for term in merged.read_cluster(self._store, f"<{iri}>")] if include_merged else [iri]
        members = list(map(ox.NamedNode, member_iris))

        @cache
        def get_display_iri(original_iri: str) -> str:
            return (
                merged.read_canonical_term(self._store, f"<{original_iri}>")[1:-1] if include_merged else original_iri
            )

        properties = []
        is_truncated = False
        for is_incoming, iter_edges in ((False, self._iter_outgoing_edges), (True, self._iter_incoming_edges)):
            edges = chain.from_iterable(map(iter_edges, members))
            values_by_path = self._group_edges(islice(edges, MAX_TRIPLES_PER_DIRECTION), get_display_iri)
            is_truncated = is_truncated or next(edges, None) is not None
            rows = [
                self._describe_property(path, values, is_incoming)
                for path, values in values_by_path.items()
                if not (path[0] in EQUIVALENCE_PREDICATES and set(values) <= set(members))  # links within the cluster
            ]
            properties += sorted(rows, key=_get_property_rank)
        return self.describe_term(member_iris[0]) | {
            "members": [{"iri": member.value, "from": self._list_source_labels(member)} for member in members],
            "properties": properties,
            "more": is_truncated,
        }

    def sample_property_usage(self, property_iri: str, max_count: int = 5) -> list[list[dict[str, Any]]]:
        """Return [subject, object] for at most `max_count` triples whose predicate is `property_iri`."""
        quads = islice(self._iter_quads(predicate=ox.NamedNode(property_iri)), max_count)
        return [[self._describe_value(quad.subject), self._describe_value(quad.object)] for quad in quads]

    def _iter_quads(self, subject: Any = None, predicate: Any = None, object_: Any = None) -> Iterator[Any]:
        for graph in self._label_by_graph:
            yield from self._store.quads_for_pattern(subject, predicate, object_, graph)

    def _iter_outgoing_edges(self, node: Any, path: _PropertyPath = ()) -> Iterator[_Edge]:
        """Yield the values of `node`. A blank node is replaced by its own values, with a longer path."""
        for _, predicate, value, graph in self._iter_quads(subject=node):
            extended_path = (*path, predicate.value)
            if isinstance(value, ox.BlankNode) and len(path) < MAX_BLANK_NODE_DEPTH:
                yield from self._iter_outgoing_edges(value, extended_path)
            else:
                yield _Edge(extended_path, value, graph)

    def _iter_incoming_edges(self, node: Any, path: _PropertyPath = ()) -> Iterator[_Edge]:
        """Yield the subjects that refer to `node`. A blank node is replaced by its own referrers, if it has any."""
        for subject, predicate, _, graph in self._iter_quads(object_=node):
            extended_path = (predicate.value, *path)
            is_expandable = isinstance(subject, ox.BlankNode) and len(path) < MAX_BLANK_NODE_DEPTH
            if is_expandable and has_any_quad(self._iter_quads(object_=subject)):
                yield from self._iter_incoming_edges(subject, extended_path)
            else:
                yield _Edge(extended_path, subject, graph)

    def _group_edges(
        self, edges: Iterable[_Edge], get_display_iri: Callable[[str], str]
    ) -> dict[_PropertyPath, dict[Any, set[str]]]:
        """Return the graph labels by path and value. Inferred identity links are omitted."""
        values_by_path: dict[_PropertyPath, dict[Any, set[str]]] = defaultdict(lambda: defaultdict(set))
        for path, value, graph in edges:
            if path[0] in EQUIVALENCE_PREDICATES and graph in self._run_graphs:
                continue
            if isinstance(value, ox.NamedNode):
                value = ox.NamedNode(get_display_iri(value.value))
            elif isinstance(value, ox.Literal):  # the datatype is not displayed, so it must not separate values
                value = ox.Literal(value.value, language=value.language)
            values_by_path[tuple(map(get_display_iri, path))][value].add(self._label_by_graph[graph])
        return values_by_path

    def _describe_property(
        self, path: _PropertyPath, graph_labels_by_value: dict[Any, set[str]], is_incoming: bool
    ) -> dict[str, Any]:
        return {
            "path": list(map(self.describe_term, path)),
            "inward": is_incoming,
            "values": [
                self._describe_value(value) | {"from": sorted(graph_labels)}
                for value, graph_labels in graph_labels_by_value.items()
            ],
        }

    def _describe_value(self, term: Any) -> dict[str, Any]:
        if isinstance(term, ox.Literal):
            return {"text": term.value, "language": term.language}
        if isinstance(term, ox.NamedNode):
            return self.describe_term(term.value)
        return {"text": "(unnamed)" if isinstance(term, ox.BlankNode) else str(term)}

    def _list_source_labels(self, node: ox.NamedNode) -> list[str]:
        return sorted({self._label_by_graph[graph] for graph in self._source_graphs if self._is_mentioned(node, graph)})

    def _is_mentioned(self, node: ox.NamedNode, graph: ox.NamedNode) -> bool:
        return has_any_quad(iter_mentions(self._store, node, graph))


def _derive_label(iri: str) -> str:
    """Return the local name of `iri`, preceded by the previous path segment if it is only an identifier.

    >>> _derive_label("http://example.org/book/Emma"), _derive_label("http://example.org/book/1234567890")
    ('Emma', 'book 12345678…')
    """
    local_name = get_local_name(iri)
    if not _OPAQUE_IDENTIFIER.fullmatch(local_name):
        return local_name
    parent_name = get_local_name(iri.rstrip("/#").removesuffix(local_name))
    ellipsis = "…" if len(local_name) > _MAX_IDENTIFIER_LENGTH else ""
    return f"{parent_name} {local_name[:_MAX_IDENTIFIER_LENGTH]}{ellipsis}"


def _get_property_rank(row: dict[str, Any]) -> tuple[bool, bool, list[str]]:
    """Return the sort key of a property row: label properties first, then rdf:type, then alphabetical order."""
    first_predicate = row["path"][0]["iri"]
    return (
        get_local_name(first_predicate).lower() not in LABEL_PROPERTY_NAMES,
        first_predicate != RDF_TYPE,
        [step["text"].lower() for step in row["path"]],
    )
