"""Helpers that the tests of the store share."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pyoxigraph as ox

from graphweld import Engine
from graphweld.store.default_graph import get_member_graphs
from graphweld.store.edits import StoreEditor
from graphweld.store.quads import iter_graph_quads
from graphweld.store.updates import execute_update
from tests.support import EX, count_matches

OUTPUT_NAMES = ("out.tsv", "out.nt", "out.ttl")
OLD_OUTPUT = "old output"
STORE_AND_OUTPUT_ARGUMENTS = ("--store", "store", "-o", "out.tsv")


class StoreState(NamedTuple):
    source_count: int
    runs: list[tuple[str, int, int]]  # (id, asserted count, statement count)
    default_graph_size: int
    quad_count: int


class WorkspaceState(NamedTuple):
    """The state of a directory like that of the fixture `initial_workspace`."""

    store: StoreState
    output_line_counts: dict[str, int]


def read_workspace_state(workspace):
    with Engine(workspace / "store", read_only=True) as engine:
        store_state = StoreState(
            source_count=len(engine.sources()),
            runs=[(run.id, run.asserted, len(engine.result(run))) for run in engine.runs()],
            default_graph_size=count_matches(engine),
            quad_count=count_matches(engine, "GRAPH ?g { ?s ?p ?o }"),
        )
    line_counts = {name: len((workspace / name).read_text().splitlines()) for name in OUTPUT_NAMES}
    return WorkspaceState(store_state, line_counts)


def apply_update(engine, update):
    """Execute and commit a SPARQL update as the server does. The empty prefix is that of `EX`."""
    database = engine._database
    with tempfile.TemporaryDirectory() as scratch_directory, StoreEditor(database, Path(scratch_directory)) as editor:
        execute_update(editor, f"PREFIX : <{EX}> {update}")
        change = editor.build_change()
    database.commit(change)


def assert_default_graph_is_consistent(engine):
    """Compare the default graph with a set union of its members, and each source's recorded size with a count."""
    store = engine._database.store
    expected_triples = {
        quad.triple for graph in get_member_graphs(store) for quad in iter_graph_quads(store, graph.value)
    }
    actual_triples = [ox.Triple(*row) for row in engine.query("SELECT ?s ?p ?o { ?s ?p ?o }")]
    assert Counter(actual_triples) == Counter(expected_triples)
    for source in engine.sources():
        assert source.triples == count_matches(engine, f"GRAPH <{source.graph}> {{ ?s ?p ?o }}")
