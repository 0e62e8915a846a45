"""Builds a merged view from given statements, without running a task."""

from graphweld.rdf.vocabulary import PREFIXES
from graphweld.statements import Statement
from graphweld.store import provenance, runs
from tests.store.support import apply_update
from tests.support import EX


def expand_name(name):
    """Return the IRI of a prefixed name. The empty prefix is that of `EX`."""
    prefix, _, local_name = name.partition(":")
    return PREFIXES.get(prefix, EX) + local_name


def create_record(run_id, statements, source_names, step_ids=None):
    """Return the record of a run. The store must not depend on the name of its task."""
    now = provenance.get_current_time()
    settings = {} if step_ids is None else {provenance.STEP_RUNS_KEY: step_ids}
    run = provenance.Run(
        run_id, "any task", "any method", tuple(source_names), settings, now, now, asserted=len(statements)
    )
    return runs.RunRecord(run, statements, seeds=[], sources=[])


def write_integration(engine, *triples, confidence=0.9):
    """Store an integration of all the sources, whose one step asserts `triples`, each three prefixed names."""
    source_names = sorted(source.name for source in engine.sources())
    statements = [Statement(*map(expand_name, triple.split()), confidence) for triple in triples]
    records = [create_record("step", statements, source_names), create_record("all", [], source_names, ["step"])]
    runs.write_runs(engine._database, records)


def insert_sources(engine, **triples_by_source):
    """Insert triples in Turtle syntax into the sources that the keywords name."""
    for name, triples in triples_by_source.items():
        apply_update(engine, f"INSERT DATA {{ GRAPH <urn:graphweld:source:{name}> {{ {triples} }} }}")


def select_values(engine, query, merged=True):
    """Return each solution as its values without `EX`, with spaces between them, in sorted order."""
    rows = engine.query(f"PREFIX : <{EX}> {query}", merged=merged).format_rows()
    return sorted(" ".join(value.removeprefix(EX) for value in row) for row in rows)
