"""Stores and removes runs, and records the decisions of people, which persist when runs are replaced."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphweld.evidence import Evidence, Origin, Reason
from graphweld.rdf.vocabulary import GW, PROVENANCE_GRAPH
from graphweld.statements import Statement, Status, Triple
from graphweld.store import provenance, run_increments
from graphweld.store.change import Change
from graphweld.store.database import Database
from graphweld.store.decisions import build_decision_change, list_equivalent_triples
from graphweld.store.provenance import Run, Source
from graphweld.store.quads import serialize_properties

logger = logging.getLogger(__name__)

SERIALIZATION_BATCH_SIZE = 5000  # statements; bounds the size of the intermediate strings


class RunRecord(NamedTuple):
    """A run that is ready to be stored. `sources` have the versions that the run read.

    `previous` is the run that an incremental run started from, with its statements. It saves reading them from the
    store.
    """

    run: Run
    statements: list[Statement]
    seeds: list[tuple[str, str]]
    sources: list[Source]
    previous: tuple[Run, list[Statement]] | None = None
    negative_seeds: Sequence[tuple[str, str]] = ()


def write_runs(
    database: Database,
    records: Sequence[RunRecord],
    replaced_runs: Sequence[Run] = (),
    further_change: Change | None = None,
) -> None:
    """Store `records` in one atomic change, which also removes the stored runs with their ids and `replaced_runs`.

    The change includes the quads that `further_change` removes and adds, which must be in no source or result.
    """
    change, records = run_increments.plan_run_write(database.store, records, replaced_runs)

    # A server accepts updates and decisions while a task runs, so both are read again here.
    source_versions = {source.name: source.version for source in provenance.read_sources(database.store)}
    decisions = expand_decisions(read_decisions(database))
    rejected_triples = {triple for triple, is_accepted in decisions.items() if not is_accepted}
    for record in records:
        is_stale = any(source_versions.get(source.name) != source.version for source in record.sources)
        run = replace(record.run, stale=is_stale)
        if is_stale:  # an accept that the run has repeated may have been suspended since
            record = record._replace(
                statements=[
                    statement
                    for statement in record.statements
                    if statement.triple in decisions or statement.origin is not Origin.ACCEPTED
                ]
            )
        logger.debug("Writing %d statements of the run %s", len(record.statements), run.id)
        change.added_quad_blocks += _serialize_record(record._replace(run=run), rejected_triples)
    if further_change:
        change.removed_quads += further_change.removed_quads
        change.added_quad_blocks += further_change.added_quad_blocks
    database.commit(change)


def remove_run(database: Database, run: Run) -> None:
    """Remove `run`, and the runs that are its steps."""
    step_ids = run.settings.get(provenance.STEP_RUNS_KEY, ())
    step_runs = [stored_run for stored_run in provenance.read_runs(database.store) if stored_run.id in step_ids]
    database.commit(run_increments.build_run_removal([run, *step_runs]))


def _serialize_record(record: RunRecord, rejected_triples: set[Triple]) -> list[bytes]:
    """Return blocks of N-Quads: the asserted triples that are not rejected, and the provenance."""
    run = record.run
    unrejected_statements = (statement for statement in record.statements if statement.triple not in rejected_triples)
    blocks = ["".join(provenance.serialize_asserted_triples(unrejected_statements, run.graph)).encode()]
    for start in range(0, len(record.statements), SERIALIZATION_BATCH_SIZE):
        batch = record.statements[start : start + SERIALIZATION_BATCH_SIZE]
        blocks.append("".join(provenance.serialize_statements(batch, run, PROVENANCE_GRAPH)).encode())
    blocks.append(provenance.serialize_run(run, PROVENANCE_GRAPH).encode())
    seed_properties = (
        (GW + name, " ".join(pair))
        for name, pairs in (("seed", record.seeds), ("negativeSeed", record.negative_seeds))
        for pair in pairs
    )
    blocks.append(serialize_properties(run.activity, PROVENANCE_GRAPH, *seed_properties).encode())
    return blocks


def read_current_statements(database: Database, run: Run, iris: Iterable[str] = ()) -> list[Statement]:
    """Return the statements of `run` with decisions applied: accepted ones are certain, and rejected ones omitted.

    If `iris` is not empty, only statements with one of them as their subject or object are returned.
    """
    if iris:
        stored_statements = provenance.sort_by_confidence(
            statement
            for iri in iris
            for activity, statement in provenance.read_statements_about(database.store, iri)
            if activity == run.activity
        )
    else:
        stored_statements = provenance.read_run_statements(database.store, run)
    decided_statements = {
        (subject, predicate, object_): statement._replace(subject=subject, object=object_)
        for statement in read_decided_statements(database)
        for subject, predicate, object_ in list_equivalent_triples(statement.triple)
    }
    statements = (decided_statements.get(statement.triple, statement) for statement in dict.fromkeys(stored_statements))
    return [statement for statement in statements if statement.status != Status.CANDIDATE]


def read_run_seeds(database: Database, run: Run, is_negative: bool = False) -> list[tuple[str, str]]:
    """Return the positive or the negative seed pairs that `run` was given, sorted."""
    predicate = "gw:negativeSeed" if is_negative else "gw:seed"
    rows = provenance.select_rows(database.store, "?pair", f"<{run.activity}> {predicate} ?pair")
    return sorted(tuple(pair.split(" ")) for (pair,) in rows)


def read_decisions(database: Database) -> dict[Triple, bool]:
    """Return whether each decided triple was accepted, sorted by triple. Suspended decisions are omitted."""
    return provenance.read_decisions(database.store)


def expand_decisions(decisions: Mapping[Triple, bool]) -> dict[Triple, bool]:
    """Return `decisions` with each equivalence in both directions."""
    return {
        equivalent_triple: is_accepted
        for triple, is_accepted in decisions.items()
        for equivalent_triple in list_equivalent_triples(triple)
    }


def read_decided_statements(database: Database) -> list[Statement]:
    """Return each decision as a statement: asserted with the confidence 1, or a candidate with the confidence 0."""
    return [
        Statement(
            *triple,
            confidence=float(is_accepted),
            evidence=Evidence.from_reasons([Reason(Origin.ACCEPTED if is_accepted else Origin.REJECTED)]),
            status=Status.ASSERTED if is_accepted else Status.CANDIDATE,
        )
        for triple, is_accepted in read_decisions(database).items()
    ]


def record_decision(database: Database, triple: Triple, is_accepted: bool | None) -> None:
    """Record a person's decision on `triple`, replacing an earlier one, and update the graphs to reflect it.

    If `is_accepted` is None the earlier decision is retracted, and the runs determine again what is asserted.
    """
    database.commit(build_decision_change(database.store, triple, is_accepted))
