"""The rules of docs/store.md for loading sources."""

import pytest

from graphweld import Engine, InputError
from graphweld.rdf.vocabulary import ACCEPTED_GRAPH, PROVENANCE_GRAPH
from tests.support import EX, LIBRARY, SHOP, count_matches


def test_reload_replaces_source_and_marks_runs_stale(engine, write_file):
    path = write_file("a.ttl", ':a :p [ :q "old" ] .')
    engine.align(path, SHOP)
    engine.load(path)
    assert not engine.runs()[0].stale

    engine.load(write_file("a.ttl", ':a :p [ :q "new" ] .'))
    assert engine.runs()[0].stale
    assert [row[0].value for row in engine.query(f"SELECT ?o {{ ?s <{EX}q> ?o }}")] == ["new"]

    with pytest.raises(InputError):
        engine.load(write_file("a.ttl", ":a :p"))
    assert count_matches(engine, f'?s <{EX}q> "new"') == 1


def test_files_with_same_name_become_distinct_sources(engine, write_file, tmp_path):
    (tmp_path / "other").mkdir()
    source_names = [engine.load(write_file(path, "_:x :p 1 .")).name for path in ("a.ttl", "other/a.ttl")]
    assert source_names == ["a", "a-2"]
    assert count_matches(engine) == 2


def test_file_cannot_write_to_reserved_graphs(engine, write_file):
    run = engine.align(LIBRARY, SHOP).run
    reserved_graphs = [run.graph, PROVENANCE_GRAPH, engine.sources()[0].graph, ACCEPTED_GRAPH]
    engine.load(write_file("reserved.trig", "".join(f"<{graph}> {{ :x :p :y }}" for graph in reserved_graphs)))
    for graph in reserved_graphs:
        assert not engine.query(f"ASK {{ GRAPH <{graph}> {{ <{EX}x> ?p ?o }} }}")


def test_typed_literals_are_stored_by_value(write_file):
    engine = Engine()
    engine.load(write_file("a.ttl", ':s :p "01"^^xsd:int, "01" .'))
    assert {row[0].value for row in engine.query("SELECT ?o { ?s ?p ?o }")} == {"1", "01"}
