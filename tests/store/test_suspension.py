"""Decisions are suspended while their records are gone or replaced."""

import io

import pytest

from graphweld import Engine, InputError
from graphweld.store.record_comparison import WeightedValue, measure_agreement
from graphweld.store.records import MIN_AGREEMENT
from tests.pipeline.versions import NEWCOMERS, PEOPLE, add_keys, get_iris_by_value, is_linked, write_table
from tests.server.client import ServerProcess
from tests.store.fault_injection import copy_workspace, run_with_write_hook
from tests.store.support import apply_update, assert_default_graph_is_consistent
from tests.support import EX, TABLE_NS, format_records

ROWS = add_keys(PEOPLE)
REPLACED_ROWS = [{"id": "1", **NEWCOMERS[0]}, *ROWS[1:]]
LEFT = TABLE_NS + "left/row/1"
RIGHT = TABLE_NS + "right/row/101"
RENAMING_UPDATE = f"""WITH <urn:graphweld:source:left> DELETE {{ <{LEFT}> ?p ?name }} INSERT {{ <{LEFT}> ?p "%s" }}
    WHERE {{ <{LEFT}> ?p ?name FILTER (?p = <{TABLE_NS}left/column/name>) }}"""


def load_both(engine, directory):
    engine.load(write_table(directory / "left.csv", ROWS))
    engine.load(write_table(directory / "right.csv", add_keys(PEOPLE, start=101)))


def list_reasons(engine):
    return [decision.reason for decision in engine.decisions()]


@pytest.mark.parametrize(
    ("rows", "reason"), [(ROWS[1:], "a record is gone"), (REPLACED_ROWS, "an IRI now holds another record")]
)
def test_accept_is_suspended_and_resumed(rows, reason, engine, tmp_path):
    load_both(engine, tmp_path)
    engine.accept(LEFT, RIGHT)
    engine.integrate("left", "right", steps="align")
    notes = engine.load(write_table(tmp_path / "left.csv", rows)).notes
    assert "suspended, as their records are gone or replaced: 1" in notes[-1]
    assert list_reasons(engine) == [reason]
    assert engine.decisions()[0].subject_label.startswith(PEOPLE[0]["name"])
    assert not is_linked(engine, LEFT, RIGHT)
    assert LEFT not in {statement.subject for statement in engine.result()}
    assert_default_graph_is_consistent(engine)

    engine.integrate("left", "right", steps="align")
    assert not is_linked(engine, LEFT, RIGHT)
    assert not engine.query(f"ASK {{ ?row ?p '{PEOPLE[0]['name']}', '{NEWCOMERS[0]['name']}' }}", merged=True)
    engine.load(write_table(tmp_path / "left.csv", ROWS))
    assert list_reasons(engine) == [""]
    assert is_linked(engine, LEFT, RIGHT)
    assert_default_graph_is_consistent(engine)


def test_suspended_reject_does_not_separate_the_new_records(tmp_path):
    with Engine() as engine:
        load_both(engine, tmp_path)
        engine.align("left", "right")
        engine.reject(LEFT, RIGHT)
        engine.load(write_table(tmp_path / "left.csv", REPLACED_ROWS))
        assert not is_linked(engine, LEFT, RIGHT)  # the run's link was about the old record
        engine.align("left", write_table(tmp_path / "right.csv", add_keys([NEWCOMERS[0], *PEOPLE[1:]], start=101)))
        assert is_linked(engine, LEFT, RIGHT)
        load_both(engine, tmp_path)
        assert not is_linked(engine, LEFT, RIGHT)


def test_successive_edits_keep_a_decision_active(tmp_path):
    with Engine() as engine:
        load_both(engine, tmp_path)
        engine.accept(LEFT, RIGHT)
        row = ROWS[0]
        for column_name in ("phone", "born", "town"):
            row = row | {column_name: NEWCOMERS[0][column_name]}
            engine.load(write_table(tmp_path / "left.csv", [row, *ROWS[1:]]))
            assert is_linked(engine, LEFT, RIGHT)


def test_keyless_row_that_returns_gets_its_decision_back(tmp_path):
    edited_rows = [PEOPLE[0] | {"phone": "0111111111"}, *PEOPLE[1:]]
    with Engine() as engine:
        engine.load(write_table(tmp_path / "crm.csv", PEOPLE))
        iris = get_iris_by_value(engine, "crm")
        engine.accept(iris[PEOPLE[0]["name"]], iris[PEOPLE[1]["name"]])
        for rows, expected in ((edited_rows, False), (PEOPLE[1:], True), (edited_rows, False)):
            engine.load(write_table(tmp_path / "crm.csv", rows))
            assert engine.decisions()[0].is_suspended == expected
        assert get_iris_by_value(engine, "crm") == iris


def test_rdf_record_is_checked_too(engine, write_file):
    engine.load(write_file("a.ttl", format_records("a", PEOPLE)))
    engine.accept(EX + "a0", EX + "a1")
    engine.load(write_file("a.ttl", format_records("a", [PEOPLE[0] | {"town": "Elsewhere"}, *PEOPLE[1:]])))
    assert is_linked(engine, EX + "a0", EX + "a1")
    engine.load(write_file("a.ttl", format_records("a", [NEWCOMERS[0], *PEOPLE])))
    assert not is_linked(engine, EX + "a0", EX + "a1")


def test_export_has_no_values_of_a_deleted_record(tmp_path):
    output = io.BytesIO()
    with Engine() as engine:
        engine.load(write_table(tmp_path / "left.csv", ROWS))
        engine.accept(LEFT, TABLE_NS + "left/row/2")
        engine.load(write_table(tmp_path / "left.csv", ROWS[1:]))
        engine.export(output)
    assert b'gw:suspended "gone"' in output.getvalue()
    assert PEOPLE[0]["name"].encode() not in output.getvalue()


def test_dropping_a_source_suspends_its_decisions(engine, tmp_path):
    load_both(engine, tmp_path)
    engine.accept(LEFT, RIGHT)
    apply_update(engine, "DROP GRAPH <urn:graphweld:source:left>")
    assert list_reasons(engine) == ["a record is gone"]
    engine.load(tmp_path / "left.csv")
    assert is_linked(engine, LEFT, RIGHT)


def test_update_through_the_server_suspends_and_resumes(tmp_path):
    with Engine(tmp_path / "store") as engine:
        load_both(engine, tmp_path)
        engine.accept(LEFT, RIGHT)
    with ServerProcess(tmp_path / "store") as server:
        for name, expected in (("Someone Else", False), (PEOPLE[0]["name"], True)):
            server.run_update(RENAMING_UPDATE % name)
            with Engine(tmp_path / "store", read_only=True) as engine:
                assert is_linked(engine, LEFT, RIGHT) == expected


def test_commands_list_and_retract_a_suspended_decision(tmp_path, run_cli):
    store = tmp_path / "store"
    with Engine(store) as engine:
        load_both(engine, tmp_path)
        engine.accept(LEFT, RIGHT)
        engine.reject(TABLE_NS + "left/row/2", RIGHT)
    assert "graphweld decisions" in run_cli("load", store, write_table(tmp_path / "left.csv", ROWS[1:]))[1]
    lines = run_cli("decisions", store)[0].splitlines()
    assert [line.split("\t")[:2] for line in lines[1:]] == [["accept", "suspended"], ["reject", "active"]]
    assert run_cli("decisions", store, "--suspended")[0].splitlines() == lines[:2]
    run_cli("retract", store, RIGHT, LEFT)
    assert run_cli("decisions", store)[0].splitlines() == [lines[0], lines[2]]


@pytest.mark.parametrize("decide", [Engine.accept, Engine.reject])
def test_decision_on_an_unknown_iri_is_refused(decide, tmp_path):
    with Engine() as engine:
        load_both(engine, tmp_path)
        with pytest.raises(InputError, match=f"No source in the store has {LEFT}00,"):
            decide(engine, RIGHT, LEFT + "00")
        assert engine.decisions() == []


def test_reload_and_suspension_are_one_atomic_change(tmp_path, tmp_path_factory):
    with Engine(tmp_path / "store") as engine:
        load_both(engine, tmp_path)
        engine.accept(LEFT, RIGHT)
    write_table(tmp_path / "left.csv", REPLACED_ROWS)
    copies = []
    run_with_write_hook(
        ["load", "store", "left.csv"], tmp_path, lambda: copies.append(copy_workspace(tmp_path, tmp_path_factory))
    )
    states = set()
    for copy in copies:
        with Engine(copy / "store") as engine:
            states.add((PEOPLE[0]["name"] in get_iris_by_value(engine, "left"), is_linked(engine, LEFT, RIGHT)))
    assert states == {(True, True), (False, False)}


CUSTOMER = {"name": "Anna Smith", "email": "anna@a.example", "birth date": "1980-01-02", "plan": "basic"}
ACCOUNT = {"company name": "Acme Ltd", "balance": "10.50", "orders": "17", "updated": "2025-01-02T10:00:00"}


@pytest.mark.parametrize(
    ("old", "change", "is_same"),
    [
        (CUSTOMER, {"name": "Smith, Anna"}, True),
        (CUSTOMER, {"name": "Anna Jones"}, True),
        (CUSTOMER, {"name": "Anna M. Smith", "email": "ams@b.example"}, True),
        (CUSTOMER, {"birth date": "02/01/1980", "email": "x@b.example", "plan": "gold"}, True),
        (CUSTOMER, {"name": "Ben Smith"}, False),
        (CUSTOMER, {"name": "Anna Jones", "email": "aj@b.example", "birth date": "1991-03-04"}, False),
        (CUSTOMER, {"email": "x@b.example", "birth date": "1991-03-04", "plan": "gold"}, False),
        (ACCOUNT, {"balance": "99.10", "orders": "18", "updated": "2025-01-09T11:00:00"}, True),
        (ACCOUNT, {"company name": "Zenith Ltd"}, False),
        ({"title": "Router X100", "maker": "Acme"}, {"title": "Router X200"}, False),
        ({"lat": "1.5", "lon": "2.5", "plan": "basic"}, {"lat": "7.5", "lon": "9.5"}, False),
    ],
)
def test_edit_is_distinguished_from_a_replacement(old, change, is_same):
    old_values = [WeightedValue(name, value, 0.05 if name == "plan" else 1) for name, value in old.items()]
    agreement = measure_agreement(old_values, {name: [value] for name, value in (old | change).items()})
    assert (agreement >= MIN_AGREEMENT) == is_same
