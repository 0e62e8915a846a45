"""Serializes a store, or one of its graphs, as RDF."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.rdf.parsing import RDF_FORMATS
from graphweld.rdf.vocabulary import (
    CANONICAL_IRIS_GRAPH,
    GW,
    MERGED_GRAPH,
    PREFIXES,
    PROV,
    PROVENANCE_GRAPH,
)
from graphweld.store import provenance, staleness
from graphweld.store.database import Database
from graphweld.store.merged_provenance import iter_merged_provenance
from graphweld.store.quads import encode_term, iter_graph_quads
from graphweld.store.source_graphs import IMPORTED_PROVENANCE_SUFFIX, list_part_graphs

DATASET_FORMATS = (ox.RdfFormat.N_QUADS, ox.RdfFormat.TRIG)  # the formats in which named graphs are exported
# In JSON-LD and RDF/XML, prefixes would only add a risk: an absolute IRI such as `owl:x` is read as a prefixed name.
_PREFIXED_FORMATS = (ox.RdfFormat.TURTLE, ox.RdfFormat.TRIG)
_SETTINGS = ox.NamedNode(GW + "settings")
_PRIMARY_SOURCE = ox.NamedNode(PROV + "hadPrimarySource")


def get_rdf_format(name: str) -> ox.RdfFormat:
    """Return the format for a format name or a file extension. Raises InputError if there is none."""
    if name not in RDF_FORMATS:
        actual = repr(name) if name else "An empty file extension"
        raise InputError(f"{actual} is not an RDF format. Use ttl, nt, nq, trig, rdf or jsonld.")
    return RDF_FORMATS[name]


def write_rdf(triples_or_quads: Iterable[Any], file: IO[bytes], rdf_format: ox.RdfFormat) -> None:
    """Serialize to `file`, with the standard prefixes in Turtle and TriG."""
    ox.serialize(triples_or_quads, file, rdf_format, prefixes=PREFIXES if rdf_format in _PREFIXED_FORMATS else None)


def export_store(
    database: Database, file: IO[bytes], rdf_format: ox.RdfFormat, graph: str | None, with_provenance: bool
) -> None:
    """Write `graph`, or the whole store if that is None.

    `DATASET_FORMATS` keep the named graphs. In any other format, the whole store means its default graph.
    """
    if graph in (MERGED_GRAPH, CANONICAL_IRIS_GRAPH):
        staleness.warn_if_stale(database.store)
    keeps_named_graphs = rdf_format in DATASET_FORMATS
    if graph:
        data_graphs = [graph]
    elif keeps_named_graphs:
        data_graphs = _list_data_graphs(database)
    else:
        data_graphs = [partition.value for partition in database.get_default_graphs()]
    quads = _iter_quads(database.store, data_graphs)
    if graph == PROVENANCE_GRAPH:
        quads = map(_remove_directories, quads)
    if with_provenance:
        quads = chain(quads, map(_remove_directories, _select_provenance(database, graph)))
    write_rdf(quads if keeps_named_graphs else (quad.triple for quad in quads), file, rdf_format)


def _iter_quads(store: ox.Store, graphs: Iterable[str]) -> Iterator[ox.Quad]:
    return chain.from_iterable(iter_graph_quads(store, graph) for graph in graphs)


def _remove_directories(quad: Any) -> ox.Quad:
    """Reduce a path to its last component: in a run's settings, and as the file of a source in an older export."""
    subject, predicate, object_, graph = quad
    if predicate == _SETTINGS and quad.graph_name.value == PROVENANCE_GRAPH:
        settings = _remove_setting_directories(json.loads(object_.value))
        return ox.Quad(subject, predicate, encode_term(settings), graph)
    if predicate == _PRIMARY_SOURCE and (file_name := provenance.get_file_name(object_.value)):
        return ox.Quad(subject, ox.NamedNode(GW + "fileName"), ox.Literal(file_name), graph)
    return quad


def _remove_setting_directories(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _remove_setting_directories(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_remove_setting_directories, value))
    is_path = isinstance(value, str) and "\n" not in value and (os.path.isabs(value) or os.path.isfile(value))
    return os.path.basename(value) if is_path else value


def _list_imported_provenance_graphs(store: ox.Store) -> list[str]:
    return [graph for graph in list_part_graphs(store) if graph.endswith(IMPORTED_PROVENANCE_SUFFIX)]


def _list_data_graphs(database: Database) -> list[str]:
    """Return the named graphs that are neither provenance nor derived from other graphs, sorted."""
    excluded_graphs = {PROVENANCE_GRAPH, MERGED_GRAPH, CANONICAL_IRIS_GRAPH}
    excluded_graphs.update(_list_imported_provenance_graphs(database.store))
    return sorted({graph.value for graph in database.get_named_graphs()} - excluded_graphs)


def _select_provenance(database: Database, graph: str | None) -> Iterator[ox.Quad]:
    """Return the provenance that accompanies an export of `graph`, or of the whole store."""
    store = database.store
    if graph == MERGED_GRAPH:
        return iter_merged_provenance(database)
    if graph:
        pattern = f"<{graph}> prov:wasGeneratedBy ?run . {{ ?node prov:wasGeneratedBy ?run }} UNION {{ ?run a gw:Run }}"
        rows = provenance.select_rows(store, "?node ?run", pattern)
        subjects = {ox.NamedNode(node or activity) for node, activity in rows}
        return (quad for quad in iter_graph_quads(store, PROVENANCE_GRAPH) if quad.subject in subjects)
    provenance_graphs = _list_imported_provenance_graphs(store)
    # A store that has only sources needs no provenance to keep inferred statements distinct from stated ones.
    if provenance.select_rows(store, "?node", "{ ?node a gw:Run } UNION { ?node a gw:Decision }"):
        provenance_graphs.insert(0, PROVENANCE_GRAPH)
    return _iter_quads(store, provenance_graphs)
