"""The IRIs of rows, on a first load and across reloads."""

import io
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from graphweld import Engine, InputError, OptionError
from graphweld.rdf.vocabulary import get_local_name
from tests.pipeline.versions import NEWCOMERS, PEOPLE, add_keys, get_iris_by_value, list_iris_by_value, write_table
from tests.store.support import apply_update
from tests.support import TABLE_NS, count_matches
from tests.tables.support import create_workbook

NAMES = [person["name"] for person in PEOPLE]
BASE = "https://data.example.org/id/"


@pytest.fixture
def load_rows(tmp_path):
    """A function that loads rows as the next version of the source crm. Its Engine is the attribute `engine`."""
    with Engine(progress=False) as engine:

        def load_version(rows, **options):
            return engine.load(write_table(tmp_path / "crm.csv", rows), **options)

        load_version.engine = engine
        yield load_version


def reload_rows(load_rows, old_rows, new_rows):
    """Return the IRIs by name of both versions."""
    load_rows(old_rows)
    old_iris = get_iris_by_value(load_rows.engine, "crm")
    load_rows(new_rows)
    return old_iris, get_iris_by_value(load_rows.engine, "crm")


def test_keys_and_column_names_do_not_collide(load_rows):
    keys = ["name", "crm", "a/b#c", "a%2Fb%23c", "Zoë €", "x;y"]
    (table,) = load_rows([{"id": key, "name": key, "row": "x", "a/b#c": "y"} for key in keys]).tables
    iris = get_iris_by_value(load_rows.engine, "crm")
    assert {key: get_local_name(iri) for key, iri in iris.items()} == dict(zip(keys, keys, strict=True))
    assert list(map(get_local_name, table.columns.values())) == ["id", "name", "row", "a/b#c"]
    all_iris = [*iris.values(), *table.columns.values(), table.class_iri]
    assert len(set(all_iris)) == len(all_iris)
    assert not any("#" in iri for iri in all_iris)


def test_keyless_iris_do_not_depend_on_the_order_of_rows_or_columns(tmp_path):
    def load_iris(rows):
        with Engine() as engine:
            engine.load(write_table(tmp_path / "crm.csv", rows))
            return get_iris_by_value(engine, "crm")

    assert load_iris(PEOPLE) == load_iris([dict(reversed(person.items())) for person in reversed(PEOPLE)])


def test_content_hashes_are_part_of_the_store_format(load_rows):
    load_rows([{"name": "Ann", "town": "Avon"}])
    assert get_iris_by_value(load_rows.engine, "crm") == {"Ann": TABLE_NS + "crm/hash/81efd2fc4a84fd9a"}


def test_content_hashes_are_no_evidence(tmp_path):
    rows = [{"town": person["town"], "phone": person["phone"]} for person in PEOPLE]
    links = Engine().align(write_table(tmp_path / "a.csv", rows), write_table(tmp_path / "b.csv", rows))
    assert len(links) == len(rows)
    assert [link for link in links if get_local_name(link.subject) in link.evidence] == []


@pytest.mark.parametrize(
    "change",
    [
        lambda person: person | {"phone": "0123456789"},
        lambda person: person | {"town": "Elsewhere", "phone": None},
        lambda person: person | {"name": person["name"] + "e"},
        lambda person: person | {"name": f"{person['name'].split()[0]} Married"},
        lambda person: {name: value.upper() for name, value in person.items()},
    ],
    ids=["phone", "town", "typo", "surname", "case"],
)
def test_edited_keyless_row_keeps_its_iri(change, load_rows):
    edited = change(PEOPLE[3])
    old_iris, new_iris = reload_rows(load_rows, PEOPLE, [NEWCOMERS[0], edited, *PEOPLE[:3], *PEOPLE[5:]])
    assert new_iris.pop(edited["name"]) == old_iris[NAMES[3]]
    assert new_iris.pop(NEWCOMERS[0]["name"]) not in old_iris.values()
    assert new_iris.items() <= old_iris.items()


@pytest.mark.parametrize(
    "change",
    [
        lambda person: person | {"exported": "2025-01-01T10:00:00"},
        lambda person: {name: value for name, value in person.items() if name != "town"},
        lambda person: {name.replace("phone", "telephone"): value for name, value in person.items()},
    ],
    ids=["added", "removed", "renamed"],
)
def test_keyless_rows_keep_their_iris_if_a_column_changes(change, load_rows):
    old_iris, new_iris = reload_rows(load_rows, PEOPLE, list(map(change, PEOPLE)))
    assert new_iris == old_iris


@pytest.mark.parametrize(
    "other",
    [
        PEOPLE[3] | {"name": f"Twin {NAMES[3].split()[1]}"},
        NEWCOMERS[0] | {"name": NAMES[3], "town": PEOPLE[3]["town"]},
        PEOPLE[3] | {"name": NAMES[3] + "a", "born": "2020-02-02"},
    ],
    ids=["twin", "namesake", "sibling"],
)
def test_other_person_does_not_inherit_an_iri(other, load_rows):
    old_iris, new_iris = reload_rows(load_rows, PEOPLE, [*PEOPLE[:3], other, *PEOPLE[4:]])
    assert new_iris[other["name"]] not in old_iris.values()


def test_row_with_two_equally_similar_successors_is_not_matched(load_rows):
    load_rows(PEOPLE)
    old_iri = get_iris_by_value(load_rows.engine, "crm")[NAMES[0]]
    load_rows([PEOPLE[0] | {"phone": "0111111111"}, PEOPLE[0] | {"phone": "0222222222"}, *PEOPLE[1:]])
    assert count_matches(load_rows.engine, f"<{old_iri}> ?p ?o") == 0


def test_equal_rows_have_distinct_and_stable_iris(load_rows):
    load_rows([*PEOPLE, PEOPLE[0], PEOPLE[0]])
    expected = list_iris_by_value(load_rows.engine, "crm")
    assert len(expected) == len(PEOPLE) + 2
    load_rows([PEOPLE[0] | {"phone": "0111111111"}] * 3 + PEOPLE[1:])
    assert list_iris_by_value(load_rows.engine, "crm") == expected


@pytest.mark.parametrize("is_first_load", [True, False])
@pytest.mark.parametrize("column_name", ["id", "Customer No"])
def test_repeated_key_affects_only_its_rows(column_name, is_first_load, load_rows):
    rows = add_keys(PEOPLE, column_name)
    if not is_first_load:
        load_rows(rows)
    notes = load_rows([*rows, {column_name: "7", **NEWCOMERS[0]}]).notes
    iris = get_iris_by_value(load_rows.engine, "crm")
    assert iris.pop(NEWCOMERS[0]["name"]).endswith("/7")
    assert iris == {row["name"]: f"{TABLE_NS}crm/row/{row[column_name]}" for row in rows}
    assert notes[1].startswith(f"{column_name} is repeated in 2 rows ('7')")


def test_row_keeps_its_iri_when_its_key_is_repeated_or_emptied(load_rows):
    rows = add_keys(PEOPLE)
    intruder = {"id": "7", **NEWCOMERS[0]}
    old_iris, new_iris = reload_rows(load_rows, rows, [intruder, rows[0] | {"id": " "}, *rows[1:]])
    assert new_iris.items() > old_iris.items()
    notes = load_rows([intruder, rows[0] | {"id": None}, *rows[1:6], *rows[7:]]).notes
    assert get_iris_by_value(load_rows.engine, "crm").items() < new_iris.items()
    assert notes[1].startswith("id is empty in 1 row (data row 2)")


def test_requested_key_may_be_repeated_or_empty(load_rows):
    source = load_rows([*PEOPLE, PEOPLE[0] | {"name": "Other"}, NEWCOMERS[0] | {"phone": None}], key="phone")
    assert get_iris_by_value(load_rows.engine, "crm")[NAMES[0]] == f"{TABLE_NS}crm/row/{PEOPLE[0]['phone']}"
    assert len(source.notes) == 3


@pytest.mark.parametrize("distinct_count", [5, 27])
def test_foreign_key_is_not_chosen_as_the_key(distinct_count, load_rows):
    rows = [{"branch_id": str(index % distinct_count), **person} for index, person in enumerate(PEOPLE)]
    assert load_rows(rows).tables[0].key_columns == []


def test_source_keeps_its_key_column(load_rows):
    load_rows(add_keys(PEOPLE), key="phone")
    assert load_rows(add_keys(PEOPLE[1:])).tables[0].key_columns == ["phone"]


@pytest.mark.parametrize(("new_rows", "expected"), [(add_keys(PEOPLE, "member"), ["member"]), (PEOPLE, [])])
def test_rows_keep_their_iris_if_the_key_column_is_renamed_or_removed(new_rows, expected, load_rows):
    old_iris, new_iris = reload_rows(load_rows, add_keys(PEOPLE), new_rows)
    assert new_iris == old_iris
    assert load_rows.engine.sources()[0].tables[0].key_columns == expected
    assert load_rows(add_keys(PEOPLE)).tables[0].key_columns == ["id"]


def test_decisions_follow_their_rows_to_another_key_and_base(load_rows):
    rows = [{"rank": str(len(PEOPLE) - index), **row} for index, row in enumerate(add_keys(PEOPLE))]
    engine = load_rows.engine
    load_rows(rows)
    engine.accept(TABLE_NS + "crm/row/1", TABLE_NS + "crm/row/2")
    assert "named by id before" in load_rows(rows, key="rank", base=BASE).notes[1]
    (decision,) = engine.decisions()
    assert (decision.subject, decision.object, decision.is_suspended) == (
        BASE + "crm/row/30",
        BASE + "crm/row/29",
        False,
    )
    assert count_matches(engine, f"?s ?p ?o FILTER CONTAINS(CONCAT(STR(?s), STR(?p), STR(?o)), '{TABLE_NS}')") == 0
    engine.retract(decision.subject, decision.object)
    assert engine.decisions() == []


def test_base_is_kept_and_inherited(load_rows):
    load_rows(add_keys(PEOPLE), base=BASE.rstrip("/"))
    load_rows(add_keys(PEOPLE[:5]))
    assert get_iris_by_value(load_rows.engine, "crm")[NAMES[0]] == BASE + "crm/row/1"
    assert load_rows.engine.load(pl.DataFrame(PEOPLE), name="frame").tables[0].class_iri == BASE + "frame/class/frame"
    with pytest.raises(InputError, match="would both have IRIs under"):
        load_rows(PEOPLE, name="other", base=BASE + "crm/")


@pytest.mark.parametrize("base", ["", "no iri", "http://a.example/x#", "http://a.example/?x", "urn:graphweld:x"])
def test_invalid_base_is_refused(base, load_rows):
    with pytest.raises(OptionError, match="base"):
        load_rows(PEOPLE, base=base)


def test_commands_take_key_and_base(tmp_path, run_cli):
    paths = [write_table(tmp_path / name, PEOPLE) for name in ("a.csv", "b.csv")]
    expected = f"{BASE}a/row/{PEOPLE[0]['phone']}"
    run_cli("load", tmp_path / "store", *paths, "--key", "phone", "--base", BASE)
    assert expected in run_cli("export", tmp_path / "store")[0]
    assert expected in run_cli("align", *paths, "--key", "phone", "--base", BASE)[0]


def test_reordered_file_changes_nothing(load_rows):
    rows = [PEOPLE[0] | {"town": 'tab\tand "quote" \\'}, *PEOPLE[1:]]
    expected = load_rows(rows)
    assert load_rows(rows[::-1]) == expected


def test_reload_writes_only_the_changed_cells(load_rows, monkeypatch):
    load_rows(PEOPLE)
    changes = []
    monkeypatch.setattr(load_rows.engine._database, "commit", changes.append)
    load_rows([*PEOPLE[1:], PEOPLE[0] | {"town": "Elsewhere"}])
    (change,) = changes
    assert change.dropped_graphs == []
    assert change.changed_triples.count("\n") == 2


@pytest.mark.parametrize("event", ["nothing", "deletion", "damage", "update"])
def test_reload_is_right_whatever_has_happened_to_the_cache(event, tmp_path):
    query = "SELECT ?p ?o { ?s ?p ?o }"
    rows = [PEOPLE[0] | {"town": 'tab\tand "quote" \\'}, *PEOPLE[1:]]
    with Engine(tmp_path / "store") as engine, Engine() as new_engine:
        engine.load(write_table(tmp_path / "crm.csv", rows))
        expected_iris = get_iris_by_value(engine, "crm")
        (cache_path,) = (tmp_path / "store").glob("*.cache")
        if event == "deletion":
            cache_path.unlink()
        elif event == "damage":
            cache_path.write_bytes(cache_path.read_bytes()[:-20])
        elif event == "update":
            apply_update(engine, "INSERT DATA { GRAPH <urn:graphweld:source:crm> { :a :b 1 } }")
        path = write_table(tmp_path / "crm.csv", [rows[0] | {"phone": "0111111111"}, *rows[1:]])
        engine.load(path)
        new_engine.load(path)
        assert sorted(engine.query(query).format_rows()) == sorted(new_engine.query(query).format_rows())
        assert get_iris_by_value(engine, "crm") == expected_iris


def test_typed_values_of_a_frame_equal_the_stored_ones(engine):
    frame = pl.DataFrame(
        {
            "double": [1.0, 80.25, 1e21, 1.5e-9],
            "decimal": [Decimal("1.50"), Decimal("100.00"), Decimal("0.05"), None],
            "time": [datetime(2020, 1, 2, 3, 4, 0, microsecond, UTC) for microsecond in (0, 500_000, 120, 0)],
        }
    )
    expected = engine.load(frame, name="readings")
    assert engine.load(frame.reverse(), name="readings") == expected


def test_nested_rows_keep_their_iris_and_equal_a_first_load(engine, write_file):
    def write_document(people):
        rows = [{"name": item["name"], "born": [item["born"]], "homes": [item, {"town": "Avon"}]} for item in people]
        return write_file("crm.json", json.dumps({"version": 1, "people": rows}))

    def list_iris():
        return {row: name for name, row in list_iris_by_value(engine, "crm") if row.startswith(TABLE_NS)}

    engine.load(write_document(PEOPLE))
    expected = list_iris()
    path = write_document([PEOPLE[-1] | {"town": "Elsewhere"}, *PEOPLE[:-1]])
    assert engine.load(path).triples == count_matches(engine) == Engine().load(path).triples
    assert list_iris() == expected
    assert engine.query(f"ASK {{ ?row ?p '{NAMES[-1]}'; ?q [ ?r 'Elsewhere' ] FILTER isIRI(?row) }}")


def test_renamed_sheet_and_other_format_keep_the_iris(engine, write_file, tmp_path):
    grid = [["id", *PEOPLE[0]], *(list(row.values()) for row in add_keys(PEOPLE))]
    engine.load(write_file("crm.xlsx", create_workbook(January=grid)))
    expected = get_iris_by_value(engine, "crm")
    engine.load(write_file("crm.xlsx", create_workbook(February=grid)))
    assert get_iris_by_value(engine, "crm") == expected
    engine.load(write_table(tmp_path / "export.csv", add_keys(PEOPLE)), name="crm")
    assert get_iris_by_value(engine, "crm") == expected
    engine.load(write_file("crm.xlsx", create_workbook(January=grid[:2], Notes=[["note"], ["x"]])), name="crm")
    assert len({table.namespace for table in engine.sources()[0].tables}) == 2


def test_links_follow_the_iris_of_keyless_parents(engine, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("""CREATE TABLE towns (name TEXT UNIQUE); INSERT INTO towns VALUES ('Avon');
            CREATE TABLE shops (town TEXT REFERENCES towns (name), other TEXT REFERENCES towns (missing));
            INSERT INTO shops VALUES ('Avon', 'Avon')""")
    engine.load(tmp_path / "shop.db")
    assert count_matches(engine, "?shop ?link ?town . ?town ?p 'Avon'") == 1


def test_exports_name_no_directory(tmp_path, write_file):
    paths = [write_table(tmp_path / name, PEOPLE) for name in ("a.csv", "b.csv")]
    notes = write_file("notes.ttl", "@prefix own: <#> . @prefix up: <../> . own:a <about> <>, up:b .")
    rdf_namespace = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
    legacy = write_file(
        "old.rdf", f'<rdf:RDF {rdf_namespace}><rdf:Description rdf:ID="a"><p>1</p></rdf:Description></rdf:RDF>'
    )
    output = io.BytesIO()
    with Engine(progress=False) as engine:
        engine.integrate(*paths, steps="align").save(output, "sssom")
        engine.complete(notes, rules=write_file("a.rules", "1: about(?a, ?b) -> about(?b, ?a)"))
        engine.load(legacy)
        engine.export(output, "nq")
        engine.export(output, "nq", graph="urn:graphweld:provenance")
        engine.export(output, merged=True)
        engine.report(output)
        assert engine.sources()[0].location == paths[0].as_uri()
    text = output.getvalue().decode()
    assert f"<{TABLE_NS}notes/#a> <{TABLE_NS}notes/about>" in text
    assert [line for line in text.splitlines() if tmp_path.parent.name in line] == []
