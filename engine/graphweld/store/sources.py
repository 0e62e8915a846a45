"""Stores a document as a source, either a new one or a new version of a stored one, and looks sources up."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.parsing import RdfDocument
from graphweld.rdf.vocabulary import GW, PROVENANCE_GRAPH, RESERVED_NAMESPACE
from graphweld.runtime import memory
from graphweld.store import provenance, provenance_updates
from graphweld.store.database import MAX_INCREMENTAL_TRIPLES, Change, Database
from graphweld.store.provenance import Source
from graphweld.store.quads import (
    format_line_end,
    has_any_quad,
    iter_graph_quads,
    iter_mentions,
    serialize_lines,
    serialize_properties,
)
from graphweld.store.source_graphs import INFERRED_GRAPH_SUFFIX, list_part_graphs, route_quads

logger = logging.getLogger(__name__)


class LineDifference(NamedTuple):
    """What turns a stored graph into its new version, as N-Triples with one triple in each line."""

    removed_lines: bytes
    added_lines: bytes


class _GraphDifference(NamedTuple):
    removed_triples: set[ox.Triple]
    added_triples: set[ox.Triple]


def keep_triples(database: Database, stored_source: Source, source: Source) -> Source:
    """Handle a new version `source` that has the triples of `stored_source`: its runs and models remain current."""
    logger.debug("The source %s is unchanged", source.name)
    kept_source = replace(
        stored_source, location=source.location, tables=source.tables, prefixes=source.prefixes, notes=source.notes
    )
    if provenance.serialize_source(kept_source) != provenance.serialize_source(stored_source):
        change = Change(
            sparql_updates=[provenance_updates.delete_description(source.graph)],
            added_quad_blocks=[provenance.serialize_source(kept_source).encode()],
            changed_triples="",
        )
        database.commit(change)
    return kept_source


def check_unedited(stored_source: Source, label: str) -> None:
    """Raise InputError if a SPARQL update has changed `stored_source`, which the document `label` would replace."""
    if stored_source.edited:
        raise InputError(
            f"{label} has changed, and so has the source {stored_source.name}, through SPARQL. Give the source's name "
            "to use the stored version, or load the file to discard the SPARQL changes."
        )


def require_document_memory(database: Database, document: RdfDocument) -> None:
    """Raise ResourceLimitError if `database` is in memory, and `document` will not fit."""
    if database.path is None:
        required_bytes = memory.STORED_BYTES_PER_TRIPLE * document.data.count(b" .\n")
        memory.require_memory(required_bytes, f"Holding {document.label}", "Keep it on disk with `store`")


def store_document(database: Database, document: RdfDocument, source: Source, is_new: bool) -> Source:
    """Store `document` atomically as the triples of `source`. Returns `source` with their number."""
    if is_new and not (document.format.supports_datasets or RESERVED_NAMESPACE.encode() in document.data):
        return _bulk_load_new_graph(database, document, source)
    return _load_with_routing(database, document, source)


def store_lines(database: Database, source: Source, lines: bytes | LineDifference) -> None:
    """Store the N-Triples `lines` atomically as the triples of `source`, or apply a difference to its triples.

    Each line ends with ` .`, and blank node labels are kept. This is much faster than `store_document` for a reload.
    """
    line_end = format_line_end(source.graph).encode()
    change = _create_replacement(source)
    change.dropped_graphs = list_part_graphs(database.store, source.graph)
    if isinstance(lines, LineDifference):
        change.removed_quads = lines.removed_lines.replace(b" .\n", line_end).decode()
        if sum(block.count(b"\n") for block in lines) <= MAX_INCREMENTAL_TRIPLES and not change.dropped_graphs:
            change.changed_triples = b"".join(lines).decode()
        added_lines = lines.added_lines
    else:
        change.dropped_graphs.append(source.graph)
        added_lines = lines
    change.added_quad_blocks = [added_lines.replace(b" .\n", line_end), provenance.serialize_source(source).encode()]
    database.commit(change)


def find_source(database: Database, name_or_graph: str) -> Source | None:
    """Return the source with this name or graph IRI, or None."""
    sources = provenance.read_sources(database.store)
    return next((source for source in sources if name_or_graph in (source.graph, source.name)), None)


def mentions_iri(database: Database, source: Source, iri: str) -> bool:
    """Return whether `iri` occurs at any position of a triple of `source`."""
    return has_any_quad(iter_mentions(database.store, ox.NamedNode(iri), ox.NamedNode(source.graph)))


def list_iris(store: ox.Store, source: Source, prefix: str, further_iris: Iterable[str] = ()) -> list[str]:
    """Return the IRIs of `source` and the `further_iris` that start with `prefix`, sorted."""
    data = store.dump(format=ox.RdfFormat.N_TRIPLES, from_graph=ox.NamedNode(source.graph)) or b""
    iris = {iri.decode() for iri in re.findall(b"<(%s[^<> ]*)> " % re.escape(prefix.encode()), data)}
    return sorted(iris.union(iri for iri in further_iris if iri.startswith(prefix)))


def _create_replacement(source: Source) -> Change:
    """Return a change that removes the descriptions of the stored version of `source`, and marks its runs as stale."""
    updates = [
        provenance_updates.delete_part_descriptions(source.graph),
        provenance_updates.delete_description(source.graph),
        provenance_updates.mark_runs_stale(source.graph),
    ]
    return Change(sparql_updates=updates, modifies_sources=True)


def _bulk_load_new_graph(database: Database, document: RdfDocument, source: Source) -> Source:
    """Load a new source that has no named graphs and no reserved IRIs. Its triples bypass the journal, for speed."""
    with database.stage_graph(source.graph), document.translate_parse_errors():
        graph_node = ox.NamedNode(source.graph)
        database.store.bulk_load(document.data, document.format, base_iri=document.base_iri, to_graph=graph_node)
        ((triple_count,),) = provenance.select_rows(database.store, "(COUNT(*) AS ?n)", "?s ?p ?o", source.graph)
        source = replace(source, triples=int(triple_count))
        database.commit(Change(added_quad_blocks=[provenance.serialize_source(source).encode()], modifies_sources=True))
    return source


def _load_with_routing(database: Database, document: RdfDocument, source: Source) -> Source:
    """Load any document. It is parsed completely, and routed to its graphs, before the store is modified."""
    old_part_graphs = list_part_graphs(database.store, source.graph)
    occupied_graphs = {stored_source.graph for stored_source in provenance.read_sources(database.store)}
    occupied_graphs.update(list_part_graphs(database.store))
    occupied_graphs.difference_update(old_part_graphs)
    triples_by_graph = route_quads(document.iter_quads(), source.graph, occupied_graphs)
    source = replace(source, triples=len(triples_by_graph[source.graph]))
    new_part_graphs = triples_by_graph.keys() - {source.graph}

    change = _create_replacement(source)
    difference = None
    if not old_part_graphs and not new_part_graphs:
        difference = _compute_small_difference(database.store, source.graph, triples_by_graph[source.graph])
    if difference:
        triples_by_graph[source.graph] = difference.added_triples
        change.removed_quads = serialize_lines(difference.removed_triples, source.graph)
        change.changed_triples = serialize_lines([*difference.removed_triples, *difference.added_triples])
    else:
        change.dropped_graphs = [source.graph, *old_part_graphs, *triples_by_graph]

    added_quads = (
        ox.Quad(subject, predicate, object_, ox.NamedNode(graph))
        for graph, triples in triples_by_graph.items()
        for subject, predicate, object_ in triples
    )
    change.added_quad_blocks = [
        ox.serialize(added_quads, format=ox.RdfFormat.N_QUADS) or b"",
        _serialize_source_with_parts(source, new_part_graphs).encode(),
    ]
    database.commit(change)
    return source


def _serialize_source_with_parts(source: Source, part_graphs: set[str]) -> str:
    description = provenance.serialize_source(source)
    for part_graph in part_graphs:
        description += serialize_properties(part_graph, PROVENANCE_GRAPH, (GW + "partOf", ox.NamedNode(source.graph)))
    inferred_graph = source.graph + INFERRED_GRAPH_SUFFIX
    if inferred_graph in part_graphs:
        description += provenance.serialize_member_graph(inferred_graph, source.loaded)
    return description


def _compute_small_difference(store: ox.Store, graph: str, new_triples: set[ox.Triple]) -> _GraphDifference | None:
    """Return what turns `graph` into `new_triples`, or None if that is too much for an incremental change."""
    max_size = min(MAX_INCREMENTAL_TRIPLES, len(new_triples) // 2)
    removed_triples = set()
    added_triples = set(new_triples)
    for quad in iter_graph_quads(store, graph):
        triple = quad.triple
        if triple in new_triples:
            added_triples.discard(triple)
        else:
            removed_triples.add(triple)
            if len(removed_triples) > max_size:
                return None
    if len(removed_triples) + len(added_triples) > max_size:
        return None
    return _GraphDifference(removed_triples, added_triples)
