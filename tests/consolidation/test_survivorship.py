"""Survivorship rules, their configuration, and the merged view with only the surviving values."""

import io
import random
import re

import polars as pl
import pytest

from graphweld import InputError, ParseError
from graphweld.consolidation.record_dates import parse_dates
from graphweld.rdf.vocabulary import RDFS
from graphweld.statements import Statement
from graphweld.tasks.record_options import RecordOptions
from tests.support import EX


def merge_rows(store, header, rows, survivorship=None):
    """Put each of `rows` into a source of its own, named a, b and so on, and return their golden record."""
    names = "abcdef"[: len(rows)]
    store.load_tables(**{name: f"id,{header}\n1,{row}" for name, row in zip(names, rows, strict=True)})
    store.write_links(" ".join(f"{name}/1" for name in names), survivorship=survivorship)
    (golden_record,) = store.get_golden_values(*header.split(","))
    return golden_record


@pytest.mark.parametrize(
    ("values", "rule", "expected"),
    [
        (["Oslo", "Rome", "Rome"], {}, "Rome"),
        (["Oslo", "Rome"], {}, "Oslo"),
        (["Oslo", "ROME", "rome", "rome"], {}, "rome"),
        (["Oslo", "Rome", "Rome", "OSLO"], {}, "Oslo"),
        (["2001-01-01", "3 Feb 2001", "2001-02-03"], {}, "3 Feb 2001"),
        (["A-", "A+", "a+"], {}, "A+"),
        (["N/A", "n/a", "", "unknown", "Rome"], {}, "Rome"),
        (["", "n/a"], {}, "n/a"),
        (["Oslo", "Rome"], {"sources": "b"}, "Rome"),
        (["Oslo", "Oslo", "Rome"], {"rule": "preferred_source", "sources": ["3"]}, "Rome"),
        (["Oslo", "Rome", "?"], {"rule": "preferred-source", "sources": ["c", "b"]}, "Rome"),
        (["Rome", "Rome", "Oslo Nord", "not available"], {"rule": "longest"}, "Oslo Nord"),
    ],
)
def test_rule_selects_the_value(store, values, rule, expected):
    assert merge_rows(store, "city", values, rule) == expected


def test_newest_skips_empty_cells_and_notes_invalid_dates(store):
    rows = ["Oslo,1,2023-12-31", "Rome,2,5 Jan 2024", ",3,1/31/2024 1:00 PM", "Bern,4,soon", "Bern,5,"]
    rules = {"rule": "newest", "date": "updated"}
    assert merge_rows(store, "city,size,updated", rows, rules) == ("Rome", "3", "1/31/2024 1:00 PM")
    (note,) = store.engine.entities().notes
    assert "d.updated that are no dates: 1, such as 'soon'" in note


@pytest.mark.parametrize(
    "texts",
    [
        ["31/12/2023", "02/01/2024", "01/02/2024"],
        ["12/31/23", "1/2/24 9:05 AM", "1/2/24 12:30 pm", "1/2/24 1:05 PM", "2/1/24"],
        ["2024-01-01T23:00:00+02:00", "2024-01-01 22:00:00.5Z", "2024-01-01T20:00:00-0500"],
        ["1999", "March 2001", "2001-04", "20010502", "3-Jun-01", "4. Juli 2001", "Sun, 05 Aug 2001 10:00:00 GMT"],
        ["45000", "1700000000", "1700000001000", "Dec 1st, 2023"],
    ],
)
def test_dates_are_ordered_in_any_spelling(texts):
    times = parse_dates(pl.DataFrame({"path": 0, "text": texts}))["time"].to_list()
    assert times == sorted(set(times))


@pytest.mark.parametrize("header", ["lat,lon", "Latitude,Longitude", "pickupLat,pickupLng", "gpslong,gpslat", "x,y"])
def test_coordinates_come_from_one_record_by_default(store, header):
    assert merge_rows(store, header, ["1.5,", "1.5,7.5", "2.5,8.5", "3.5,8.5"]) == ("1.5", "7.5")


def test_coordinates_never_mix_under_any_rule(store):
    rng = random.Random(0)
    cells = "", "n/a", "1.5", "2.25", "3.125"
    rows_by_source = {
        name: [(key, *rng.choices(cells, k=2), rng.randint(2000, 2003)) for key in range(60)] for name in "abc"
    }
    store.load_tables(
        **{
            name: "\n".join(["id,lat,lon,year", *(",".join(map(str, row)) for row in rows)])
            for name, rows in rows_by_source.items()
        }
    )
    store.write_links(*(f"a/{key} b/{key} c/{key}" for key in range(60)))
    for rule in ("most_frequent", "preferred_source", "newest", "longest"):
        config = {"survivorship": {"date": "year", "columns": {"lon": rule}}}
        for key, row in enumerate(store.engine.entities(config=config)):
            positions = [rows[key][1:3] for rows in rows_by_source.values()]
            complete_positions = [position for position in positions if not {"", "n/a"} & set(position)]
            assert (row["lat"] or "", row["lon"] or "") in (complete_positions or positions)


def test_group_follows_its_rule_although_an_optional_column_is_empty(store):
    store.load_tables(
        a="id,street,flat,city,updated\n1,Elm St,4b,Oslo,2020\n2,Via Po,,Rome,2024\n3,Ring,,,2025\n4,Quai,,Bern,2019"
    )
    rules = {"together": [["street", "flat", "city"]], "columns": {"city": {"date": "updated"}}}
    store.write_links("a/1 a/2 a/3 a/4", survivorship=rules, is_merged=False)
    assert store.get_golden_values("street", "flat", "city") == [("Via Po", None, "Rome")]


def test_lineage_names_the_record_and_the_rule_of_each_value(store):
    merge_rows(store, "name,city,fax", ["Al,Oslo,", "Alan,Rome,7"], {"columns": {"name": "longest"}})
    assert [tuple(row.values())[1:] for row in store.engine.lineage() if row["column"] != "id"] == [
        ("name", "Alan", "b", store.get_iri("b/1"), "longest"),
        ("city", "Oslo", "a", store.get_iri("a/1"), "most_frequent"),
        ("fax", "7", "b", store.get_iri("b/1"), "only_record"),
    ]


def test_rules_stay_with_the_store_until_others_are_given(disk_store):
    assert merge_rows(disk_store, "name", ["Al", "Alan"], {"rule": "longest"}) == "Alan"
    assert [row["name"] for row in disk_store.engine.entities(config={"survivorship": {}})] == ["Al"]
    assert merge_rows(disk_store, "name", ["Al", "Alan L"]) == "Alan L"
    assert merge_rows(disk_store, "name", ["Al", "Alan L"], {}) == "Al"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("longest", "survivorship must be a table"),
        ({"rules": "longest"}, "no setting survivorship.rules. The nearest are: rule"),
        ({"columns": {"name": "latest"}}, "survivorship.columns.name must be one of most_frequent, "),
        ({"columns": {"name": "newest"}}, "needs the column of the records' dates"),
        ({"columns": {"name": {}}}, "survivorship.columns.name needs a rule"),
        ({"columns": ["name"]}, "survivorship.columns must be a table"),
        ({"sources": [1]}, "survivorship.sources must be a string or a list of strings"),
        ({"together": ["lat", "lon"]}, "must be a list of lists"),
    ],
)
def test_invalid_rules_name_the_setting(rules, message):
    with pytest.raises(ParseError, match=re.escape(message)):
        RecordOptions(config={"survivorship": rules})


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"columns": {"nmae": "longest"}}, "nmae, which is no column of the sources. The nearest are: name"),
        ({"sources": ["crm"]}, "prefers the source crm, but the sources are a"),
        ({"date": "name"}, "the column name must hold dates; got values such as 'Ann'"),
        ({"together": [["name", "city"]], "columns": {"name": "longest", "city": "most_frequent"}}, "the same rule"),
    ],
)
def test_rules_that_do_not_fit_the_sources_fail_before_the_run(store, write_file, rules, message):
    with pytest.raises(InputError, match=message):
        store.engine.align(write_file("a.csv", "name,city\nAnn,Oslo\n"), config={"survivorship": rules})
    assert store.engine.runs() == []


@pytest.mark.parametrize("fixture_name", ["store", "disk_store"])
def test_golden_view_has_only_surviving_values_and_what_they_entail(request, fixture_name):
    store = request.getfixturevalue(fixture_name)
    store.load_graphs(
        a=':x :year 1818; :tag "a", "b"; :at [ :city "Oslo" ] . :z :size 1 .',
        b=':y :year "1818"; :tag "c", "d"; :at [ :city "Rome" ] .',
        c=":w :year 1817 .",
    )
    store.write_links("x y w", statements=[Statement(EX + "year", RDFS + "subPropertyOf", EX + "date", 0.9)])
    store.engine.settle(EX + "z", "year", "1900")
    query = "SELECT ?s ?p ?o { ?s ?p ?o FILTER isLiteral(?o) }"

    def list_values(**view):
        rows = store.engine.query(query, **view)
        return sorted(f"{row['p'].value.removeprefix(EX)} {row['o'].value}" for row in rows)

    all_values = list_values(merged=True)
    expected = [
        "city Oslo",
        "date 1818",
        "date 1900",
        "size 1",
        *(f"tag {tag}" for tag in "abcd"),
        "year 1818",
        "year 1900",
    ]
    assert list_values(golden=True) == expected
    assert list_values(merged=True) == all_values
    assert "date 1817" in all_values
    file = io.BytesIO()
    store.engine.export(file, "nt", golden=True)
    assert b"Oslo" in file.getvalue()
    assert b"Rome" not in file.getvalue()
