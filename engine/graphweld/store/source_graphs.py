"""The graphs of a source, and the routing of a document's quads to them.

A source has one main graph, with all its stated triples. It may also have part graphs, which are gw:partOf the main
graph: the named graphs of a dataset, and the inferred statements and the provenance of a reloaded export.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, PROVENANCE_GRAPH, RESERVED_NAMESPACE, RUN_GRAPH_NAMESPACE
from graphweld.store import provenance

# Appended to the IRI of the main graph. These suffixes are part of the store format.
INFERRED_GRAPH_SUFFIX = "/guesses"
IMPORTED_PROVENANCE_SUFFIX = "/provenance"


def is_generated_part(part_graph: str) -> bool:
    """Return whether a part graph holds imported inferred statements or provenance, which users cannot edit."""
    return part_graph.endswith((INFERRED_GRAPH_SUFFIX, IMPORTED_PROVENANCE_SUFFIX))


def list_part_graphs(store: ox.Store, main_graph: str | None = None) -> list[str]:
    """Return the part graphs of `main_graph`, or of all sources."""
    owner_term = f"<{main_graph}>" if main_graph else "[]"
    return [graph for (graph,) in provenance.select_rows(store, "?graph", f"?graph gw:partOf {owner_term}")]


def route_quads(quads: Iterable[ox.Quad], main_graph: str, occupied_graphs: set[str]) -> dict[str, set[ox.Triple]]:
    """Return the triples of a document by the graph in which they are to be stored.

    Every stated triple goes to `main_graph`, and also to its named graph if it has one. A document never writes to a
    reserved graph, and a named graph that is among `occupied_graphs` is renamed. The triples that an export marks as
    inferred are kept out of `main_graph`, and so is its provenance.
    """
    triples_by_graph: dict[str, set[ox.Triple]] = defaultdict(set)
    provenance_descriptions: dict[Any, dict[str, Any]] = defaultdict(dict)
    inferred_triples = set()
    confirmed_triples = set()
    for quad in quads:
        triple = quad.triple
        subject = quad.subject
        graph_name = quad.graph_name
        original_graph = graph_name.value if isinstance(graph_name, ox.NamedNode) else ""
        has_reserved_subject = isinstance(subject, ox.NamedNode) and subject.value.startswith(RESERVED_NAMESPACE)
        if original_graph == PROVENANCE_GRAPH or has_reserved_subject:
            triples_by_graph[main_graph + IMPORTED_PROVENANCE_SUFFIX].add(triple)
            provenance_descriptions[subject][quad.predicate.value] = quad.object
            continue
        triples_by_graph[main_graph].add(triple)
        if original_graph.startswith(RESERVED_NAMESPACE):
            if original_graph.endswith(INFERRED_GRAPH_SUFFIX) or original_graph.startswith(RUN_GRAPH_NAMESPACE):
                inferred_triples.add(triple)
            else:
                confirmed_triples.add(triple)
        elif original_graph in occupied_graphs:
            triples_by_graph[f"{main_graph}/graph:{quote(original_graph, safe='')}"].add(triple)
        elif original_graph:
            triples_by_graph[original_graph].add(triple)
        elif isinstance(graph_name, ox.BlankNode):
            triples_by_graph[f"{main_graph}/graph:{graph_name.value}"].add(triple)

    for triple, is_accepted in _iter_reified_triples(provenance_descriptions.values()):
        if is_accepted:
            confirmed_triples.add(triple)
        else:
            inferred_triples.add(triple)
    if unconfirmed_triples := (inferred_triples - confirmed_triples) & triples_by_graph[main_graph]:
        triples_by_graph[main_graph] -= unconfirmed_triples
        triples_by_graph[main_graph + INFERRED_GRAPH_SUFFIX] = unconfirmed_triples
    return triples_by_graph


def _iter_reified_triples(descriptions: Iterable[dict[str, Any]]) -> Iterator[tuple[ox.Triple, bool]]:
    """Yield the triple that each description (values by predicate) reifies, and whether a person accepted it."""
    for description in descriptions:
        terms: list[Any] = [description.get(predicate) for predicate in provenance.REIFICATION_PREDICATES]
        if isinstance(terms[0], ox.NamedNode | ox.BlankNode) and isinstance(terms[1], ox.NamedNode) and terms[2]:
            is_accepted = description.get(GW + "accepted") == ox.Literal(True)
            yield ox.Triple(*terms), is_accepted and provenance.SUSPENDED not in description
