"""Plans the change that stores a batch of runs by writing only how each differs from the run that it replaces."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import pyoxigraph as ox

from graphweld.rdf.vocabulary import PROVENANCE_GRAPH
from graphweld.statements import Statement
from graphweld.store import provenance, provenance_updates, staleness
from graphweld.store.change import MAX_INCREMENTAL_TRIPLES, Change
from graphweld.store.provenance import Run
from graphweld.store.quads import dump_triples, serialize_lines

if TYPE_CHECKING:
    from graphweld.store.runs import RunRecord


def plan_run_write(
    store: ox.Store, records: Sequence["RunRecord"], replaced_runs: Sequence[Run]
) -> tuple[Change, list["RunRecord"]]:
    """Return the change that removes what is obsolete, and `records` with only the statements that are to be added.

    A run that differs from its stored version in most statements is written whole. Unless all are, the change lists
    its triples, up to `MAX_INCREMENTAL_TRIPLES`, so that the views are patched.
    """
    stored_runs = {run.id: run for run in provenance.read_runs(store)}
    removed_runs = {run.id: run for run in replaced_runs}
    obsolete_statements: dict[str, set[Statement]] = {}  # by the id of each run that is not written whole
    planned_records = []
    for record in records:
        if stored_run := stored_runs.get(record.run.id):
            old_statements = set(_read_old_statements(store, record, stored_run))
            removed_statements = old_statements.difference(record.statements)
            if len(removed_statements) > len(old_statements) // 2 or stored_run.id in removed_runs:
                removed_runs[stored_run.id] = stored_run
            else:
                obsolete_statements[stored_run.id] = removed_statements
                record = record._replace(statements=list(set(record.statements) - old_statements))
        planned_records.append(record)

    change = build_run_removal(removed_runs.values())
    for run_id, statements in obsolete_statements.items():
        _remove_statements(change, stored_runs[run_id], statements)
    changed_statements = list(chain(*obsolete_statements.values(), *(record.statements for record in planned_records)))
    triple_count = len(changed_statements) + sum(run.asserted for run in removed_runs.values())
    if obsolete_statements and triple_count <= MAX_INCREMENTAL_TRIPLES:
        triples = [triple for run in removed_runs.values() for triple in dump_triples(store, run.graph)]
        for run in (*removed_runs.values(), *map(stored_runs.__getitem__, obsolete_statements)):
            triples += staleness.list_changed_record_triples(store, run)
        if len(changed_statements) + len(triples) <= MAX_INCREMENTAL_TRIPLES:
            asserted_lines = provenance.serialize_asserted_triples(changed_statements, None)
            change.changed_triples = serialize_lines(triples) + "".join(asserted_lines)
    return change, planned_records


def build_run_removal(runs: Iterable[Run]) -> Change:
    """Return the change that removes the graphs and the provenance of `runs`."""
    change = Change()
    for run in runs:
        change.dropped_graphs.append(run.graph)
        change.sparql_updates.append(provenance_updates.delete_generated_descriptions(run.activity))
        change.sparql_updates.append(provenance_updates.delete_description(run.activity))
    return change


def _read_old_statements(store: ox.Store, record: "RunRecord", stored_run: Run) -> list[Statement]:
    """Return the statements of `stored_run`: from `record.previous` if that is the same execution."""
    if record.previous:
        previous_run, previous_statements = record.previous
        if previous_run.started == stored_run.started:
            return previous_statements
    return provenance.read_run_statements(store, stored_run)


def _remove_statements(change: Change, run: Run, statements: set[Statement]) -> None:
    """Extend `change` so that it removes `statements` and the description of `run`."""
    change.sparql_updates += map(provenance_updates.delete_description, (run.activity, run.graph))
    change.removed_quads += "".join(provenance.serialize_asserted_triples(statements, run.graph))
    change.removed_quads += "".join(provenance.serialize_statements(statements, run, PROVENANCE_GRAPH))
