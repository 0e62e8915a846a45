"""Records a person's decisions, from the arguments that they give."""

from itertools import chain

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.pipeline.link_decisions import resolve_unstored_triple
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, PREFIXES
from graphweld.statements import Triple
from graphweld.store import provenance, runs
from graphweld.store.database import Database
from graphweld.store.decisions import get_decision_iri, read_stored_decisions
from graphweld.store.records import RecordReader


def apply_decision(
    database: Database, subject: str, predicate: str | None, object_: str, is_accepted: bool | None
) -> None:
    """Accept or reject a statement. If `is_accepted` is None, retract the decision on it, which must exist.

    Raises InputError for an accept or a reject on an IRI that no source has.
    """
    triple = _resolve_triple(database, parse_iri(subject), predicate, parse_iri(object_))
    if is_accepted is None and not provenance.read_properties(database.store, ox.NamedNode(get_decision_iri(triple))):
        raise InputError(f"There is no decision on {' '.join(triple)}.")
    reader = RecordReader(database.store)
    unknown_iris = [iri for iri in (triple[0], triple[2]) if not reader.contains_iri(iri)]
    if unknown_iris and is_accepted is not None:
        raise InputError(f"No source in the store has {' or '.join(unknown_iris)}, so no decision was recorded.")
    runs.record_decision(database, triple, is_accepted)


def _resolve_triple(database: Database, subject: str, predicate: str | None, object_: str) -> Triple:
    """Without a `predicate`, find the statement that joins the two IRIs in a run or a decision, or use owl:sameAs."""
    if predicate is not None:
        prefix, _, local_name = predicate.partition(":")
        return subject, parse_iri(PREFIXES[prefix] + local_name if prefix in PREFIXES else predicate), object_
    stored_triples = (
        statement.triple
        for run in reversed(provenance.read_runs(database.store))
        for statement in runs.read_current_statements(database, run, [subject])
    )
    decided_triples = (decision.triple for decision in read_stored_decisions(database.store))
    for triple in chain(stored_triples, decided_triples):
        if {triple[0], triple[2]} == {subject, object_}:
            return (subject, triple[1], object_) if triple[1] in EQUIVALENCE_PREDICATES else triple
    return resolve_unstored_triple(database, subject, object_)
