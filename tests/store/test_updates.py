"""SPARQL Update: agreement with Oxigraph's own implementation, and the rules that protect runs and sources."""

import tempfile

import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphweld import Engine, InputError
from graphweld.errors import ProtectedError
from graphweld.rdf.vocabulary import ACCEPTED_GRAPH, CANONICAL_IRIS_GRAPH, MERGED_GRAPH, PROVENANCE_GRAPH
from graphweld.store.default_graph import INDEX_GRAPH
from tests.store.support import apply_update, assert_default_graph_is_consistent
from tests.support import EX, LIBRARY, LIBRARY_NS, SHOP_NS, count_matches

SHOP_GRAPH = "urn:graphweld:source:shop"

GRAPHS = st.sampled_from([":g", ":h", ":i"])
ENTITIES = st.sampled_from([":a", ":b", ":c"])
TRIPLES = st.tuples(ENTITIES, st.just(":p"), ENTITIES | st.just("01")).map(" ".join)
TRIPLE_BLOCKS = st.lists(TRIPLES, max_size=3).map(" . ".join)
OPERATIONS = st.one_of(
    st.builds(
        "{} DATA {{ GRAPH {} {{ {} }} }}".format, st.sampled_from(["INSERT", "INSERT", "DELETE"]), GRAPHS, TRIPLE_BLOCKS
    ),
    st.builds("{} SILENT GRAPH {}".format, st.sampled_from(["CLEAR", "DROP", "CREATE"]), GRAPHS),
    st.builds(
        "CREATE SILENT GRAPH {1}; {0} {1} TO GRAPH {2}".format, st.sampled_from(["ADD", "COPY", "MOVE"]), GRAPHS, GRAPHS
    ),
    st.builds("DELETE WHERE {{ GRAPH {} {{ {} ?p ?o }} }}".format, GRAPHS, ENTITIES),
    st.builds(
        "WITH {} DELETE {{ ?s ?p ?o }} INSERT {{ ?o ?p ?s }} WHERE {{ ?s ?p ?o FILTER (?s = {}) }}".format,
        GRAPHS,
        ENTITIES,
    ),
    st.builds("INSERT {{ GRAPH {} {{ ?s :q ?o, ?unbound }} }} USING {} WHERE {{ ?s :p/:p ?o }}".format, GRAPHS, GRAPHS),
    st.builds(
        "DELETE {{ GRAPH ?g {{ ?s ?p {0} }} }} WHERE {{ GRAPH ?g {{ ?s :p {0}; ?p [] }} FILTER (?g != {1}) }}".format,
        ENTITIES,
        GRAPHS,
    ),
)
UPDATES = st.lists(OPERATIONS, min_size=1, max_size=4).map("; ".join)


@settings(max_examples=30)
@given(st.lists(UPDATES, min_size=3, max_size=6))
def test_updates_agree_with_oxigraph(updates):
    oracle = ox.Store()
    with tempfile.TemporaryDirectory() as store_directory, Engine(store_directory) as engine:
        for update in updates:
            oracle.update(f"PREFIX : <{EX}> {update}")
            apply_update(engine, update)
            actual = {quad for quad in engine._database.store if quad.graph_name.value.startswith(EX)}
            assert actual == set(oracle)
            assert_default_graph_is_consistent(engine)


@pytest.mark.parametrize(
    ("graph", "is_visible"),
    [
        (PROVENANCE_GRAPH, True),
        (ACCEPTED_GRAPH, True),
        (MERGED_GRAPH, True),
        (CANONICAL_IRIS_GRAPH, True),
        pytest.param(None, True, id="run"),
        (INDEX_GRAPH.value, False),
        (SHOP_GRAPH + "/guesses", False),
    ],
)
def test_update_of_reserved_graph_is_rejected(store_copy, graph, is_visible):
    with Engine(store_copy) as engine:
        engine.accept(LIBRARY_NS + "p1", SHOP_NS + "101")
        graph = graph or engine.runs()[0].graph
        expected_quads = set(engine._database.store)
        operations = [
            f"INSERT DATA {{ GRAPH <{graph}> {{ :a :b :c }} }}",
            f"COPY <{SHOP_GRAPH}> TO <{graph}>",
            f"INSERT {{ GRAPH ?g {{ :a :b :c }} }} WHERE {{ BIND (IRI('{graph}') AS ?g) }}",
        ]
        if is_visible:
            operations += [f"DROP SILENT GRAPH <{graph}>", f"DELETE WHERE {{ GRAPH <{graph}> {{ ?s ?p ?o }} }}"]
        for operation in operations:
            with pytest.raises(ProtectedError):
                apply_update(engine, f"INSERT DATA {{ :x :y :z }}; {operation}")
        assert set(engine._database.store) == expected_quads


def test_update_of_default_graph_edits_sources_and_not_runs(store_copy):
    with Engine(store_copy) as engine:
        apply_update(
            engine, "DELETE { ?s rdfs:label 'Emma' } INSERT { ?s :sequel [ :of ?s ] } WHERE { ?s rdfs:label 'Emma' }"
        )
        assert count_matches(engine, "?s rdfs:label 'Emma'") == 0
        assert count_matches(engine, f"?s <{EX}sequel>/<{EX}of> ?s") == 1
        assert {run.stale for run in engine.runs() if "library" in run.inputs} == {True}
        assert {run.stale for run in engine.runs() if "library" not in run.inputs} == {False}

        with pytest.raises(ProtectedError, match="Reject it"):
            apply_update(engine, "DELETE WHERE { ?a owl:sameAs ?b }")

        triple_count = count_matches(engine)
        apply_update(engine, "CLEAR DEFAULT")
        assert count_matches(engine) == triple_count - 2

        run_count = len(engine.runs())
        apply_update(engine, "DROP ALL")
        assert engine.sources() == []
        assert len(engine.runs()) == run_count
        with pytest.raises(InputError, match="No run"):
            engine.explain(LIBRARY_NS + "p1", SHOP_NS + "102")


def test_task_never_discards_update_by_reloading_file(tmp_path, write_file):
    path = write_file("library.ttl", LIBRARY.read_bytes())
    with Engine(tmp_path / "store") as engine:
        triple_count = engine.load(path).triples
        apply_update(engine, "INSERT DATA { GRAPH <urn:graphweld:source:library> { :a :b :c } }")
        engine.align(path)
        assert count_matches(engine) == triple_count + 1

        write_file("library.ttl", LIBRARY.read_bytes() + b"# changed")
        with pytest.raises(InputError, match="through SPARQL"):
            engine.align(path)
        assert engine.load(path).triples == triple_count
        assert count_matches(engine) == triple_count


def test_graph_created_by_update_is_source(tmp_path, write_file):
    with Engine(tmp_path / "store") as engine:
        apply_update(engine, "INSERT DATA { GRAPH :g { :a rdfs:label 'Jane Austen' } }")
        engine.load(write_file("other.trig", ":g { :x :y :z } :h { :x :y 1, 2 } :i { :x :y 2 }"))
        assert count_matches(engine, f"GRAPH <{EX}g> {{ ?s ?p ?o }}") == 1

        run = engine.align(EX + "g", LIBRARY).run
        assert engine.query(f"ASK FROM <{PROVENANCE_GRAPH}> {{ <{run.activity}> prov:used <{EX}g> }}")

        apply_update(engine, "DELETE WHERE { GRAPH :h { ?s ?p ?o } }; INSERT DATA { GRAPH :i { :x :y 3 } }")
        rows = engine.query(f"SELECT ?o {{ <{EX}x> ?p ?o }}").format_rows()
        assert sorted(row[0] for row in rows) == ["2", "3", EX + "z"]
        assert_default_graph_is_consistent(engine)


@pytest.mark.parametrize(
    ("update", "expected_message"),
    [
        pytest.param("INSERT DATA { :a :b :c };\n\nINSERT DATA { :a :b }", "line 3", id="later line"),
        pytest.param("INSERT DATA { :a :b ?c }", "line 1", id="variable in data"),
        pytest.param("INSERT DATA { :a :b :c", "line 1", id="unclosed block"),
        pytest.param("INSERT DATA { :a :b :c }; DROP GRAPH :none", "There is no graph", id="missing graph"),
        pytest.param("INSERT DATA { :a :b " + "[ :b " * 200 + "1" + "]" * 200 + " }", "nested deeper", id="depth"),
    ],
)
def test_invalid_update_modifies_nothing(update, expected_message):
    engine = Engine()
    with pytest.raises(InputError, match=expected_message):
        apply_update(engine, update)
    assert count_matches(engine) == 0
