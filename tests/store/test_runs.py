"""The rules of docs/store.md for runs, decisions and provenance."""

import io
import re

import pytest
import rdflib

from graphweld import Engine
from graphweld.rdf.vocabulary import GW, PROVENANCE_GRAPH
from tests.support import (
    LIBRARY,
    LIBRARY_NS,
    ROOT,
    SHOP,
    SHOP_NS,
    count_matches,
    generate_graph_pair,
    get_asserted_pairs,
    make_diagonal_pairs,
    make_seed_pairs,
)


def export_sorted_quads(engine, graph=None):
    file = io.BytesIO()
    engine.export(file, "nq", graph=graph)
    return sorted(file.getvalue().splitlines())


def count_links(engine, subject_iri=None):
    subject = f"<{subject_iri}>" if subject_iri else "?s"
    return count_matches(engine, f"{subject} owl:sameAs ?o")


@pytest.fixture
def unlabeled_graph_paths(write_file):
    """Two graphs that can be aligned only from seeds."""
    return list(map(write_file, ("a.ttl", "b.ttl"), generate_graph_pair(120)))


def test_run_does_not_modify_sources_and_can_be_undone(engine):
    engine.load(LIBRARY)
    engine.load(SHOP)
    expected_store = export_sorted_quads(engine)
    expected_library = export_sorted_quads(engine, "library")

    run = engine.align("library", "shop").run
    assert export_sorted_quads(engine, "library") == expected_library
    assert count_links(engine) == 14
    assert count_matches(engine, f"GRAPH <{run.graph}> {{ ?s ?p ?o }}") == 14

    engine.undo(run.id)
    assert export_sorted_quads(engine) == expected_store
    assert count_matches(engine, f"GRAPH <{PROVENANCE_GRAPH}> {{ ?s gw:confidence ?o }}") == 0
    assert count_links(engine) == 0


def test_run_replaces_only_run_with_same_identity(engine):
    engine.align(LIBRARY, SHOP)
    engine.align(SHOP, LIBRARY, threshold=0.6)
    assert len(engine.runs()) == 1
    assert count_links(engine) == 14
    assert count_links(engine, LIBRARY_NS + "p1") == 0

    engine.align(LIBRARY, SHOP, classes="Person")
    assert [run.asserted for run in engine.runs()] == [14, 7]


def test_provenance_is_rdf_1_1_in_documented_vocabulary(engine):
    engine.align(LIBRARY, SHOP, seeds=[(LIBRARY_NS + "p1", SHOP_NS + "101")])
    engine.accept(LIBRARY_NS + "p2", SHOP_NS + "102")
    assert count_matches(engine, "?s gw:confidence ?o") == 0
    pattern = "?g gw:confidence ?c; gw:evidence ?e; prov:wasGeneratedBy [ gw:method 'sparse'; prov:used ?source ]"
    assert count_matches(engine, f"GRAPH <{PROVENANCE_GRAPH}> {{ {pattern} }}") == 2 * 14

    n_quads = b"\n".join(export_sorted_quads(engine)).decode()
    assert len(rdflib.Dataset().parse(data=n_quads, format="nquads")) > 200
    documented_terms = set(map(str, rdflib.Graph().parse(ROOT / "ontologies/graphweld.ttl").subjects()))
    assert set(re.findall(f"<({GW}\\w+)>", n_quads)) <= documented_terms


def test_candidates_below_threshold_are_not_asserted(engine):
    result = engine.align(LIBRARY, SHOP, threshold=1, top_k=3)
    assert len(result.asserted) == 0
    assert len(result.review) == 14
    assert len(result) > 14
    assert count_links(engine) == 0
    assert len(engine.result().review) == 14


def test_decisions_persist_across_runs(engine):
    engine.align(LIBRARY, SHOP)
    engine.reject(SHOP_NS + "101", LIBRARY_NS + "p1")
    engine.accept(LIBRARY_NS + "p8", SHOP_NS + "108")
    for _ in range(2):
        assert count_links(engine, LIBRARY_NS + "p1") == 0
        assert count_links(engine, LIBRARY_NS + "p8") == 1
        result = engine.align(LIBRARY, SHOP)
    assert result.explain(LIBRARY_NS + "p8").statement.confidence == 1
    assert "rejected by a person" in str(engine.explain(LIBRARY_NS + "p1", SHOP_NS + "101"))

    engine.undo()
    assert count_links(engine) == 1
    engine.reject(LIBRARY_NS + "p8", SHOP_NS + "108")
    assert count_links(engine) == 0


def test_accepted_links_seed_next_run(unlabeled_graph_paths):
    engine = Engine()
    assert not engine.align(*unlabeled_graph_paths)
    for pair in make_seed_pairs(range(30)):
        engine.accept(*pair)
    actual_pairs = get_asserted_pairs(engine.align(*unlabeled_graph_paths))
    assert len(actual_pairs & make_diagonal_pairs(range(30, 120))) > 80


@pytest.mark.parametrize("extension", ["trig", "nq", "ttl", "rdf", "jsonld"])
def test_inferred_statements_never_become_task_input(extension, unlabeled_graph_paths, tmp_path):
    engine = Engine()
    link_count = len(engine.align(*unlabeled_graph_paths, seeds=make_seed_pairs(range(30))))
    export_path = tmp_path / f"all.{extension}"
    engine.export(export_path)
    assert link_count > 100
    assert not engine.align(*unlabeled_graph_paths)

    reloading_engine = Engine()
    assert not reloading_engine.align(export_path)
    assert count_links(reloading_engine) == link_count
