"""Gives rows, columns and classes other IRIs throughout a store: in its sources, runs, decisions and provenance."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import (
    ACTIVITY_NAMESPACE,
    CANONICAL_IRIS_GRAPH,
    GW,
    MERGED_GRAPH,
    PROV,
    PROVENANCE_GRAPH,
    RDF,
)
from graphweld.store import provenance, provenance_updates
from graphweld.store.change import Change
from graphweld.store.decisions import get_decision_iri
from graphweld.store.default_graph import VIEW_NAMESPACE
from graphweld.store.provenance import PRIVATE_GRAPH, Source
from graphweld.store.quads import iter_graph_quads
from graphweld.store.source_graphs import list_part_graphs

_IRI_IN_TEXT = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\s"<>\\]+')
_FINAL_PUNCTUATION = ".,;:)"


def build_renaming(
    store: ox.Store, new_iris_by_source: Mapping[str, Mapping[str, str]], new_sources: Sequence[Source]
) -> Change:
    """Return the change that replaces IRIs, and the descriptions of `new_sources`.

    `new_iris_by_source` maps old IRIs to new ones, for the graph of each source that they belong to. If an old IRI
    belongs to several sources, the other graphs follow the first of those.
    """
    change = Change(
        sparql_updates=[provenance_updates.delete_description(source.graph) for source in new_sources],
        added_quad_blocks=[provenance.serialize_source(source).encode() for source in new_sources],
    )
    new_iris = {old: new for iris in reversed(list(new_iris_by_source.values())) for old, new in iris.items()}
    if not new_iris:
        return change
    old_prefix = os.path.commonprefix(list(new_iris)).encode()  # noqa: RUF071
    new_iris |= _map_reification_nodes(store, new_iris)
    data_graphs = {source.graph for source in provenance.read_sources(store)} | set(list_part_graphs(store))
    described_nodes = {ox.NamedNode(source.graph) for source in new_sources}

    for graph in list(store.named_graphs()):
        if graph.value.startswith(VIEW_NAMESPACE) or graph.value in (MERGED_GRAPH, CANONICAL_IRIS_GRAPH):
            change.dropped_graphs.append(graph.value)  # the views are computed again
            continue
        is_description = graph.value in (PROVENANCE_GRAPH, PRIVATE_GRAPH)
        is_affected = is_description or graph.value in new_iris
        if not is_affected and old_prefix not in (store.dump(format=ox.RdfFormat.N_TRIPLES, from_graph=graph) or b""):
            continue
        quads: Iterable[ox.Quad] = iter_graph_quads(store, graph.value)
        if is_description:
            quads = (quad for quad in quads if quad.subject not in described_nodes)
        graph_iris = new_iris | dict(new_iris_by_source[graph.value]) if graph.value in new_iris_by_source else new_iris
        rewrites_text = graph.value not in data_graphs
        renamed_quads = (ox.Quad(*(_rename_term(term, graph_iris, rewrites_text) for term in quad)) for quad in quads)
        change.dropped_graphs.append(graph.value)
        change.added_quad_blocks.append(ox.serialize(renamed_quads, format=ox.RdfFormat.N_QUADS) or b"")
    return change


def rename_in_text(text: str, new_iris: Mapping[str, str]) -> str:
    """Replace the IRIs within JSON or prose.

    >>> rename_in_text('["1:<a:x>", "a:xy"] and a:x.', {"a:x": "b:x"})
    '["1:<b:x>", "a:xy"] and b:x.'
    """

    def rename_match(match: re.Match[str]) -> str:
        iri = match[0] if match[0] in new_iris else match[0].rstrip(_FINAL_PUNCTUATION)
        return new_iris.get(iri, iri) + match[0][len(iri) :]

    return _IRI_IN_TEXT.sub(rename_match, text)


def _rename_term(term: Any, new_iris: Mapping[str, str], rewrites_text: bool) -> Any:
    if isinstance(term, ox.NamedNode):
        return ox.NamedNode(new_iris[term.value]) if term.value in new_iris else term
    if rewrites_text and isinstance(term, ox.Literal) and not term.language:
        return ox.Literal(rename_in_text(term.value, new_iris), datatype=term.datatype)
    return term


def _map_reification_nodes(store: ox.Store, new_iris: Mapping[str, str]) -> dict[str, str]:
    """Return the new IRIs of the nodes of statements and decisions, which are hashes of their triples."""
    new_nodes = {}
    quads: Any = store.quads_for_pattern(None, ox.NamedNode(RDF + "subject"), None, ox.NamedNode(PROVENANCE_GRAPH))
    for quad in quads:
        properties = provenance.read_properties(store, quad.subject)
        subject, predicate, object_ = (new_iris.get(iri, iri) for iri in provenance.get_reified_triple(properties))
        if GW + "accepted" in properties:
            new_nodes[quad.subject.value] = get_decision_iri((subject, predicate, object_))
        else:
            run_id = properties[PROV + "wasGeneratedBy"].removeprefix(ACTIVITY_NAMESPACE)
            new_nodes[quad.subject.value] = provenance.get_statement_iri(run_id, (subject, predicate, object_))
    return new_nodes
