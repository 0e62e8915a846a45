"""The migration of stores with tables from format 1. The archives in `tests/data` must never be regenerated."""

import io
import json
import shutil

import pytest

from graphweld import Engine
from graphweld.rdf.vocabulary import get_local_name
from tests.pipeline.versions import get_iris_by_value, is_linked, list_iris_by_value
from tests.server.client import ServerProcess
from tests.store.fault_injection import copy_workspace, run_with_write_hook
from tests.store.support import assert_default_graph_is_consistent
from tests.support import ROOT, TABLE_NS, count_matches

OLD_DIRECTORY = "/tmp/records"  # where the archives' files were loaded from


def unpack_archive(version, directory):
    """The archive has store/, its files in data/, and in expected.json what that version read from the store."""
    shutil.unpack_archive(ROOT / f"tests/data/store-{version}-tables.tar.xz", directory, filter="data")
    return json.loads((directory / "expected.json").read_text())


def find_pair(engine, name, left_source="members"):
    return get_iris_by_value(engine, left_source)[name], get_iris_by_value(engine, "crm")[name]


def assert_store_is_whole(engine, expected):
    for source in engine.sources():
        assert count_matches(engine, f"GRAPH <{source.graph}> {{ ?s ?p ?o }}") == expected["triple_counts"][source.name]
    assert {run.id: len(engine.result(run)) for run in engine.runs()} == expected["statement_counts"]
    assert not is_linked(engine, *find_pair(engine, expected["rejected_name"]))
    assert engine.explain(*find_pair(engine, expected["rejected_name"])).statement.confidence == 0
    assert engine.explain(*find_pair(engine, expected["accepted_name"])).statement.confidence == 1


def complete_order(engine, expected):
    query = f"{TABLE_NS}shop/orders/row/{expected['order_key']}", f"{TABLE_NS}shop/orders/ref/town", "?"
    result = engine.complete("shop", queries=[query], top_k=2, method="transe")
    assert "Used the stored model" in result.summary
    assert {get_local_name(item.object): item.confidence for item in result} == pytest.approx(
        expected["answers"], abs=1e-3
    )


@pytest.mark.parametrize("version", ["0.3.0", "0.5.0", "0.6.0"])
def test_store_opens_whole_and_its_files_keep_their_iris(version, tmp_path):
    expected = unpack_archive(version, tmp_path)
    output = io.BytesIO()
    with Engine(tmp_path / "store") as engine:
        assert_store_is_whole(engine, expected)
        assert_default_graph_is_consistent(engine)
        members_iri, _ = find_pair(engine, expected["accepted_name"])
        assert engine.query(f"ASK {{ <{members_iri}> ?p ?key FILTER STRSTARTS(STR(?key), 'C/') }}", merged=True)
        assert engine.query(f"ASK {{ <{TABLE_NS}notes/#first> <{TABLE_NS}notes/about> ?topic }}")
        engine.export(output)
        assert OLD_DIRECTORY.encode() not in output.getvalue()
        assert " ".join(find_pair(engine, expected["seed_name"])).encode() in output.getvalue()

        query = "SELECT ?s ?p ?o { ?s ?p ?o FILTER (isIRI(?s) && !isBlank(?o)) }"
        expected_triples = sorted(engine.query(query).format_rows())
        expected_decisions = engine.decisions()
        for path in sorted((tmp_path / "data").iterdir()):
            engine.load(path, name=path.stem)
        assert sorted(engine.query(query).format_rows()) == expected_triples
        assert engine.decisions() == expected_decisions
        assert not any(run.stale for run in engine.runs())
        complete_order(engine, expected)

        rejected_pair = find_pair(engine, expected["rejected_name"])
        engine.align("members", "crm")
        assert not is_linked(engine, *rejected_pair)
        engine.retract(*rejected_pair)
        assert len(engine.decisions()) == len(expected_decisions) - 1
    assert json.loads((tmp_path / "store/graphweld.json").read_text()) == {"format": 2}


def test_decision_that_format_1_may_have_moved_is_suspended(tmp_path):
    expected = unpack_archive("0.5.0", tmp_path)
    with Engine(tmp_path / "store") as engine:
        (decision,) = (decision for decision in engine.decisions() if decision.is_suspended)
        assert decision.object == get_iris_by_value(engine, "crm")[expected["guest_name"]]
        assert not is_linked(engine, decision.subject, decision.object)


def test_migrated_iris_are_those_of_a_first_load_and_are_listed(tmp_path):
    unpack_archive("0.5.0", tmp_path)
    with Engine(tmp_path / "store") as engine, Engine() as new_engine:
        for file_name, column_name in (("members.csv", "name"), ("loans.json", "reader"), ("shop.db", "total")):
            name = new_engine.load(tmp_path / "data" / file_name).name
            assert list_iris_by_value(engine, name, column_name) == list_iris_by_value(new_engine, name, column_name)
    new_iris = dict(line.split("\t") for line in (tmp_path / "store/renamed-iris.tsv").read_text().splitlines())
    old_iri = f"file://{OLD_DIRECTORY}/data/crm.csv#Customer%20No/C%2F101"
    assert new_iris[old_iri] == TABLE_NS + "crm/row/C%2F101"


def test_reader_leaves_a_store_of_format_1_unchanged(tmp_path):
    def read_files():
        return {path: path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()}

    expected = unpack_archive("0.5.0", tmp_path)
    expected_files = read_files()
    with Engine(tmp_path / "store", read_only=True, keep_runs=False) as engine:
        assert_store_is_whole(engine, expected)
        complete_order(engine, expected)
    assert read_files() == expected_files


def test_server_migrates_its_store(tmp_path):
    expected = unpack_archive("0.5.0", tmp_path)
    with ServerProcess(tmp_path / "store") as server:
        server.run_update(f"INSERT DATA {{ <{TABLE_NS}a> <{TABLE_NS}b> 1 }}")
        expected["triple_counts"]["urn:graphweld:default"] = 1
        with Engine(tmp_path / "store", read_only=True) as engine:
            assert_store_is_whole(engine, expected)


def test_interrupted_migration_is_completed(tmp_path, tmp_path_factory):
    def read_state(workspace):
        with Engine(workspace / "store") as engine:
            query = "SELECT ?g ?s ?p ?o { GRAPH ?g { ?s ?p ?o } FILTER (?p != gw:changedAt) }"
            return sorted(engine.query(query).format_rows()), engine.decisions()

    unpack_archive("0.5.0", tmp_path)
    (tmp_path / "empty.nt").touch()
    copies = []
    write_indices = iter(range(10**6))

    def copy_before_write():
        is_migrated = json.loads((tmp_path / "store/graphweld.json").read_text()) == {"format": 2}
        write_index = next(write_indices)
        if not is_migrated and (write_index < 16 or write_index % 4 == 0):
            copies.append(copy_workspace(tmp_path, tmp_path_factory))

    run_with_write_hook(["load", "store", "empty.nt"], tmp_path, copy_before_write)
    expected, *actual_states = map(read_state, copies)
    assert len(actual_states) > 16
    for index, actual in enumerate(actual_states):
        assert actual == expected, f"copy {index + 1}"
