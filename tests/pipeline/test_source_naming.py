"""Which stored source a moved, renamed or similar file replaces."""

import polars as pl
import pytest

from graphweld import Engine
from tests.pipeline.versions import NEWCOMERS, PEOPLE, add_keys, get_iris_by_value, is_linked, write_table
from tests.support import TABLE_NS, format_records

NEXT_VERSION = [NEWCOMERS[0], *PEOPLE[2:], PEOPLE[0] | {"town": "Elsewhere"}]


@pytest.fixture
def crm_engine(tmp_path):
    with Engine(progress=False) as engine:
        engine.load(write_table(tmp_path / "week1/crm-01.csv", PEOPLE))
        yield engine


def list_names(engine):
    return sorted(source.name for source in engine.sources())


def reject_two_rows(engine, source_name):
    iris = get_iris_by_value(engine, source_name)
    engine.reject(iris[PEOPLE[0]["name"]], iris[PEOPLE[5]["name"]])


@pytest.mark.parametrize(
    ("path", "is_old_file_removed", "has_decision", "expected"),
    [
        ("week2/crm-01.csv", False, False, "crm-01"),
        ("week2/customers.csv", True, False, "crm-01"),
        ("week1/crm-02.csv", False, True, "crm-01"),
        ("week1/crm-02.csv", False, False, "crm-02"),
        ("week1/billing.csv", False, True, "billing"),
    ],
)
def test_file_with_most_of_the_rows(path, is_old_file_removed, has_decision, expected, crm_engine, tmp_path):
    if has_decision:
        reject_two_rows(crm_engine, "crm-01")
    if is_old_file_removed:
        (tmp_path / "week1/crm-01.csv").unlink()
    source = crm_engine.load(write_table(tmp_path / path, NEXT_VERSION))
    assert source.name == expected
    assert ("replaces that" in source.notes[-1]) == (expected == "crm-01")
    assert ("--name crm-01" in source.notes[-1]) == (expected == "billing")
    assert not any(decision.is_suspended for decision in crm_engine.decisions())


def test_other_file_with_the_same_name_is_a_new_source(crm_engine, tmp_path):
    (tmp_path / "week1/crm-01.csv").unlink()
    source = crm_engine.load(write_table(tmp_path / "other/crm-01.csv", NEWCOMERS))
    assert list_names(crm_engine) == ["crm-01", "crm-01-2"]
    assert "--name crm-01" in source.notes[-1]


def test_same_records_under_other_keys_are_a_new_source(tmp_path):
    with Engine() as engine:
        engine.load(write_table(tmp_path / "a/people.csv", add_keys(PEOPLE)))
        engine.reject(TABLE_NS + "people/row/1", TABLE_NS + "people/row/2")
        assert engine.load(write_table(tmp_path / "b/people.csv", add_keys(PEOPLE[::-1]))).name == "people-2"


def test_files_of_one_command_never_replace_each_other(tmp_path, run_cli):
    paths = [write_table(tmp_path / directory / "people.csv", PEOPLE) for directory in "ab"]
    run_cli("load", tmp_path / "store", *paths)
    with Engine(tmp_path / "store") as engine:
        assert list_names(engine) == ["people", "people-2"]
        assert len(engine.align(write_table(tmp_path / "c/people.csv", PEOPLE), "people")) == len(PEOPLE)
        assert list_names(engine) == ["people", "people-2"]


def test_rejected_pair_is_not_linked_from_another_directory(tmp_path):
    name = PEOPLE[0]["name"]
    with Engine() as engine:
        engine.align(*(write_table(tmp_path / "week1" / file_name, PEOPLE) for file_name in ("a.csv", "b.csv")))
        pair = [get_iris_by_value(engine, source_name)[name] for source_name in "ab"]
        engine.reject(*pair)
        paths = [write_table(tmp_path / "week2" / file_name, NEXT_VERSION) for file_name in ("b.csv", "a.csv")]
        assert len(engine.align(*paths)) == len(NEXT_VERSION) - 1
        assert [get_iris_by_value(engine, source_name)[name] for source_name in "ab"] == pair
        assert not is_linked(engine, *pair)


def test_changed_frame_replaces_the_one_with_decisions():
    with Engine() as engine:
        engine.load(pl.DataFrame(PEOPLE))
        assert engine.load(pl.DataFrame(PEOPLE)).name == "graph"
        reject_two_rows(engine, "graph")
        assert engine.load(pl.DataFrame(NEXT_VERSION)).name == "graph"
        assert engine.load(pl.DataFrame(NEWCOMERS)).name == "graph-2"


def test_moved_rdf_file_keeps_its_source_and_its_relative_iris(engine, write_file, tmp_path):
    path = write_file("notes.ttl", format_records("a", PEOPLE) + "<#note> :about :a1 .")
    expected = engine.load(path)
    actual = engine.load(path.rename(tmp_path / "renamed.ttl"))
    assert (actual.name, actual.version, actual.loaded) == (expected.name, expected.version, expected.loaded)
    assert engine.sources()[0].location.endswith("renamed.ttl")
    assert engine.query(f"ASK {{ <{TABLE_NS}notes/#note> ?p ?o }}")
