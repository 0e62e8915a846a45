"""Scans the confidences of stored statements, which is much faster than reading their triples and evidence."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, PROV, PROVENANCE_GRAPH
from graphweld.statements import Statement, Status, Triple
from graphweld.store import provenance
from graphweld.store.provenance import Run


class StoredConfidence(NamedTuple):
    """A statement's confidence and status as its run stored them. Later decisions are not applied."""

    node: str  # the IRI of the reification, which is a hash of the run's id and the triple
    confidence: float
    is_asserted: bool


def read_confidences(store: ox.Store, runs: Iterable[Run]) -> dict[str, list[StoredConfidence]]:
    """Return the entries of each of `runs`, in unspecified order, by run id."""
    review_nodes = {node.value for node in find_review_nodes(store)}
    confidence_by_node = {
        quad.subject.value: float(quad.object.value) for quad in _iter_provenance(store, GW + "confidence")
    }
    return {
        run.id: [
            StoredConfidence(node, confidence_by_node[node], node not in review_nodes)
            for quad in _iter_provenance(store, PROV + "wasGeneratedBy", ox.NamedNode(run.activity))
            if (node := quad.subject.value) in confidence_by_node
        ]
        for run in runs
    }


def read_confidence(store: ox.Store, run_id: str, triple: Triple) -> float:
    """Return the confidence that the run `run_id` stored for `triple`, or 0 if it has no such statement."""
    node = ox.NamedNode(provenance.get_statement_iri(run_id, triple))
    quads: Any = store.quads_for_pattern(node, ox.NamedNode(GW + "confidence"), None, ox.NamedNode(PROVENANCE_GRAPH))
    return next((float(quad.object.value) for quad in quads), 0.0)


def read_statements(store: ox.Store, nodes: Iterable[str]) -> Iterator[Statement]:
    """Yield the statement of each of `nodes` that reifies one, in their order."""
    return (statement for _, statement in provenance.read_reified_statements(store, map(ox.NamedNode, nodes)))


def find_review_nodes(store: ox.Store) -> set[Any]:
    """Return the provenance nodes of the statements whose status is `Status.REVIEW`."""
    return {quad.subject for quad in _iter_provenance(store, GW + "status", ox.Literal(Status.REVIEW.value))}


def _iter_provenance(store: ox.Store, predicate: str, object_: Any = None) -> Iterator[Any]:
    return store.quads_for_pattern(None, ox.NamedNode(predicate), object_, ox.NamedNode(PROVENANCE_GRAPH))
