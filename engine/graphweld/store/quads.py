"""Low-level helpers for reading quads from Oxigraph and for serializing them as N-Quads."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import RDF, RDF_TYPE, XSD
from graphweld.statements import Triple

MIN_BULK_QUAD_COUNT = 5000  # below this, one transaction is faster than the bulk loader


def add_quads(store: ox.Store, quads: Iterable[ox.Quad], quad_count: int) -> None:
    """Insert `quads`. Unlike `Store.bulk_load`, this keeps blank node labels, so it is idempotent."""
    if quad_count < MIN_BULK_QUAD_COUNT:
        store.extend(quads)
    else:
        store.bulk_extend(quads)


def iter_graph_quads(store: ox.Store, graph: str) -> Iterator[ox.Quad]:
    """Iterate over all the quads of the named graph `graph`."""
    return store.quads_for_pattern(None, None, None, ox.NamedNode(graph))


def iter_mentions(store: ox.Store, node: ox.NamedNode, graph: ox.NamedNode) -> Iterator[ox.Quad]:
    """Yield the quads of `graph` that have `node` as their subject, then as their object, then as their predicate."""
    yield from store.quads_for_pattern(node, None, None, graph)
    yield from store.quads_for_pattern(None, None, node, graph)
    yield from store.quads_for_pattern(None, node, None, graph)


def has_any_quad(quads: Iterator[ox.Quad]) -> bool:
    """Return whether `quads` is non-empty. Consumes at most one quad."""
    return next(quads, None) is not None


def dump_triples(store: ox.Store, graph: str) -> list[str]:
    """Return the triples of `graph` in N-Triples syntax, without the final ` .`."""
    data = store.dump(format=ox.RdfFormat.N_TRIPLES, from_graph=ox.NamedNode(graph)) or b""
    return data.decode().split(" .\n")[:-1]


def read_subject_triples(store: ox.Store, subjects: Iterable[str], graph: str) -> list[str]:
    """Return the triples of `graph` whose subject is one of `subjects`."""
    graph_node = ox.NamedNode(graph)
    return [
        str(quad.triple)
        for subject in subjects
        for quad in store.quads_for_pattern(parse_node(subject), None, None, graph_node)
    ]


def select_terms(store: ox.Store, query: str, graph: str) -> list[str]:
    """Run a SELECT `query` on `graph`, and return each solution as its terms with tabs between them.

    IRIs and blank nodes are in N-Triples syntax. This is several times faster than iterating over the solutions.
    """
    solutions: Any = store.query(query, default_graph=ox.NamedNode(graph))
    return solutions.serialize(format=ox.QueryResultsFormat.TSV).decode().split("\n")[1:-1]


def select_iri_pairs(store: ox.Store, predicate: ox.NamedNode | str, graph: str) -> list[tuple[str, str]]:
    """Return the subjects and objects, in N-Triples syntax, of the triples of `predicate` between two IRIs."""
    rows = select_terms(store, f"SELECT ?s ?o {{ ?s {predicate} ?o FILTER (isIRI(?s) && isIRI(?o)) }}", graph)
    return [(subject, object_) for subject, _, object_ in (row.partition("\t") for row in rows)]


def parse_node(term: str) -> Any:
    """Return the NamedNode or BlankNode for a term in N-Triples syntax."""
    return ox.NamedNode(term[1:-1]) if term[0] == "<" else ox.BlankNode(term[2:])


def encode_term(value: Any) -> ox.NamedNode | ox.Literal:
    """Convert a Python value to a literal, with rdf:JSON for a dict or a tuple. A NamedNode is returned unchanged."""
    if isinstance(value, datetime):
        return ox.Literal(value.isoformat(), datatype=ox.NamedNode(XSD + "dateTime"))
    if isinstance(value, dict | tuple):
        return ox.Literal(json.dumps(value, ensure_ascii=False), datatype=ox.NamedNode(RDF + "JSON"))
    return value if isinstance(value, ox.NamedNode) else ox.Literal(value)


def format_line_end(graph: str | None) -> str:
    """Return what follows the object in a line of N-Quads. None denotes the default graph."""
    return f" <{graph}> .\n" if graph else " .\n"


def serialize_lines(items: Iterable[ox.Triple | ox.Quad | str], graph: str | None = None) -> str:
    """Serialize quads, or triples into `graph`. A `str` is a triple in N-Triples syntax, without the final ` .`."""
    line_end = format_line_end(graph)
    return "".join(f"{item}{line_end}" for item in items)


def serialize_iri_triple(triple: Triple, graph: str | None = None) -> str:
    """Return one line of N-Quads for a triple of IRIs."""
    subject, predicate, object_ = triple
    return f"<{subject}> <{predicate}> <{object_}>{format_line_end(graph)}"


def serialize_properties(subject: str, graph: str | None, *properties: tuple[str, Any]) -> str:
    """Return N-Quads for (predicate, value) pairs of one subject. A pair whose value is None is skipped.

    >>> print(serialize_properties("a:s", "a:g", ("a:p", "text"), ("a:q", None)), end="")
    <a:s> <a:p> "text" <a:g> .
    """
    line_end = format_line_end(graph)
    return "".join(
        f"<{subject}> <{predicate}> {encode_term(value)}{line_end}"
        for predicate, value in properties
        if value is not None
    )


def list_type_properties(*class_iris: str) -> list[tuple[str, Any]]:
    """Return an rdf:type pair per class, for `serialize_properties`."""
    return [(RDF_TYPE, ox.NamedNode(class_iri)) for class_iri in class_iris]
