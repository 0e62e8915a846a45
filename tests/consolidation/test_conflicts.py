"""What is a conflict, and how a person settles one."""

import pytest

from graphweld import Engine, InputError
from tests.consolidation.support import LinkedStore
from tests.server.client import AUTH_HEADERS, ServerProcess

HEADER = "id,name,phone,city\n"
ANN = "1,Ann Lee,555-0101,"
BEN = "\n2,Ben Cole,555-0202,Bern"


@pytest.mark.parametrize(
    ("left", "right", "is_conflict"),
    [
        ("A+", "A-", True),
        ("C", "C++", True),
        ("5", "-5", True),
        ("007", "7", True),
        ("AB+", "ab+", False),
        ("1000.0", "1e3", False),
        ("(555) 010-1234", "5550101234", False),
        ("Oslo", "N/A", False),
    ],
)
def test_values_conflict_unless_they_are_spellings_of_one(store, left, right, is_conflict):
    store.load_tables(a=f"id,value\n1,{left}", b=f"id,value\n1,{right}")
    store.write_links("a/1 b/1")
    assert store.list_conflict_values() == ([(left, "a"), (right, "b")] if is_conflict else [])


def test_surrogate_keys_and_modification_dates_are_no_conflicts(store):
    rows = [f"{key},{key - 100},s{key},{key},N{key % 25}" for key in range(100, 150)]
    rows[25] = rows[25].replace("N0", "Other")
    header = "customer no,row,shop_id,updated,name"
    store.load_tables(
        a="\n".join([header, *rows[:25]]),
        b="\n".join(
            [header, *(row.replace(f",{index + 25},", f",{(index + 1) % 25},") for index, row in enumerate(rows[25:]))]
        ),
    )
    store.write_links(*(f"a/{key} b/{key + 25}" for key in range(100, 125)))
    assert {value for value, _ in store.list_conflict_values()} == {"N0", "Other", *map(str, range(100, 150))}
    store.load_tables(a="id,updated\n1,2020-01-01", b="id,updated\n2,2021-01-01")
    store.write_links("a/1 b/2", survivorship={"date": "updated"})
    assert store.list_conflict_values() == []


def test_key_that_the_sources_share_can_conflict(store):
    store.load_tables(a="isbn,title\n11,A\n22,B\n33,C", b="isbn,title\n11,A\n22,B\n34,C")
    store.write_links("a/11 b/11", "a/22 b/22", "a/33 b/34")
    assert store.list_conflict_values() == [("33", "a"), ("34", "b")]


def test_duplicates_within_one_source_conflict(store):
    store.load_tables(a="id,tax_id,city\n1,7,Oslo\n2,7,Rome\n3,8,Bern\n4,8,Bern\n5,5,Linz\n6,6,Linz")
    store.write_links("a/1 a/2", "a/3 a/4", "a/5 a/6", is_merged=False)
    assert [value for value, _ in store.list_conflict_values()] == ["Oslo", "Rome", "5", "6"]


def test_report_shows_a_conflict_below_a_blank_node(store, tmp_path):
    store.load_graphs(a=':x :at [ :city "Oslo" ] .', b=':y :at [ :city "Rome" ] .')
    store.write_links("x y")
    store.engine.report(tmp_path / "report.html")
    assert "Rome" in (tmp_path / "report.html").read_text()


@pytest.fixture
def conflicting_store(store):
    return create_conflict(store)


def create_conflict(store):
    store.load_tables(a=f"{HEADER}{ANN}Oslo{BEN}", b=f"{HEADER}{ANN}Rome{BEN}")
    store.write_links("a/1 b/1", "a/2 b/2")
    return store


def list_statuses(store):
    return [row["status"] for row in store.engine.settlements()]


@pytest.mark.parametrize(
    ("choice", "expected", "expected_source"),
    [({"value": "Rome"}, "Rome", "b"), ({"source": "b"}, "Rome", "b"), ({"value": 'Ro"ma\n'}, 'Ro"ma\n', None)],
)
def test_settlement_closes_the_conflict_until_it_is_retracted(conflicting_store, choice, expected, expected_source):
    store = conflicting_store
    store.engine.settle(store.get_iri("a/1"), "city", "")
    assert store.get_golden_values("city") == [None, "Bern"]
    store.engine.settle(store.get_ids()["a/1"], "City", **choice)
    assert store.get_golden_values("city") == [expected, "Bern"]
    assert store.list_conflict_values() == []
    assert [(row["value"], row["source"]) for row in store.engine.lineage() if row["rule"] == "settled"] == [
        (expected, expected_source)
    ]
    assert [(row["value"], row["status"]) for row in store.engine.settlements()] == [(expected, "active")]
    store.engine.unsettle(store.get_iri("b/1"), "city")
    assert store.get_golden_values("city") == ["Oslo", "Bern"]
    assert store.list_conflict_values() == [("Oslo", "a"), ("Rome", "b")]


def test_settlement_lasts_through_edits_and_reopens_for_a_new_value(conflicting_store):
    store = conflicting_store
    store.engine.settle(store.get_iri("a/1"), "city", "Rome")
    for row in ("1,Ann Lee,555-0999,Rome", "1,Ann Li,555-0999,Rome", "1,Anne Li,555-0999,Rome"):
        store.load_tables(b=f"{HEADER}0,Cy,555-0303,Linz{BEN}\n{row}")
        store.write_links("a/1 b/1", "a/2 b/2")
        assert store.get_golden_values("city")[0] == "Rome"
    store.load_tables(a=f"{HEADER}1,Anne Li,555-0999,Graz{BEN}")
    store.write_links("a/1 b/1", "a/2 b/2")
    assert store.get_golden_values("city")[0] == "Rome"
    assert store.list_conflict_values() == [("Graz", "a"), ("Rome", "b"), ("Rome", "settled")]
    assert "a newer value contradicts: 1" in store.engine.entities().notes[0]


@pytest.mark.parametrize(
    ("table", "links", "cause"),
    [
        (f"{HEADER}1,Zed Quinn,555-7777,Graz{BEN}", ["a/1 b/1"], "another record"),
        (HEADER + BEN.strip(), [], "record is gone"),
    ],
)
def test_settlement_is_suspended_while_its_record_is_away(conflicting_store, table, links, cause):
    store = conflicting_store
    store.engine.settle(store.get_iri("a/1"), "city", source="b")
    store.load_tables(b=table)
    store.write_links(*links)
    assert store.get_golden_values("city")[0] == "Oslo"
    assert cause in list_statuses(store)[0]
    assert "Settlements that do not apply: 1" in store.engine.entities().notes[0]
    create_conflict(store)
    assert store.get_golden_values("city")[0] == "Rome"


def test_split_leaves_a_chosen_value_with_its_record_and_suspends_a_typed_one(conflicting_store):
    store = conflicting_store
    store.engine.settle(store.get_iri("a/1"), "city", "Rome")
    store.engine.settle(store.get_iri("a/1"), "name", "Anna Lee")
    store.engine.reject(store.get_iri("a/1"), store.get_iri("b/1"))
    assert store.get_golden_values("name", "city") == [("Ann Lee", "Oslo"), ("Ben Cole", "Bern"), ("Ann Lee", "Rome")]
    assert set(list_statuses(store)) == {"active", "suspended: the records are no longer one cluster"}


def test_later_settlement_holds_after_a_merge(conflicting_store):
    store = conflicting_store
    store.engine.settle(store.get_iri("a/1"), "city", "Rome")
    store.engine.settle(store.get_iri("a/2"), "city", "Bern")
    store.write_links("a/1 b/1 a/2 b/2")
    assert store.get_golden_values("city") == ["Bern"]
    assert list_statuses(store) == ["superseded by a later settlement", "active"]


def test_settled_latitude_brings_its_longitude(store):
    store.load_tables(a="id,name,lat,lon\n1,Spa,1.5,7.5", b="id,name,lat,lon\n1,Spa,2.5,8.5")
    store.write_links("a/1 b/1")
    store.engine.settle(store.get_iri("a/1"), "lat", "2.5")
    assert store.get_golden_values("lat", "lon") == [("2.5", "8.5")]
    assert store.list_conflict_values() == []
    store.engine.settle(store.get_iri("a/1"), "lat", "2.6")
    assert store.get_golden_values("lat", "lon") == [("2.6", "8.5")]


@pytest.mark.parametrize(
    ("record", "column", "choice", "message"),
    [
        ("a/9", "city", {"value": "Rome"}, "neither the id of a cluster nor the IRI"),
        ("a/1", "cty", {"value": "Rome"}, "no column cty. The nearest are: city"),
        ("a/1", "city", {}, "either a value or `source`"),
        ("a/1", "city", {"value": 5}, "`value` must be a string"),
        ("a/1", "city", {"source": "c"}, "These have one: a, b"),
    ],
)
def test_invalid_settlement_is_refused(conflicting_store, record, column, choice, message):
    with pytest.raises(InputError, match=message):
        conflicting_store.engine.settle(conflicting_store.get_iri(record), column, **choice)
    assert list_statuses(conflicting_store) == []


@pytest.fixture
def store_directory(tmp_path):
    with Engine(tmp_path / "store") as engine:
        create_conflict(LinkedStore(engine, tmp_path))
    return tmp_path / "store"


def test_commands_settle_a_conflict_as_it_is_listed(store_directory, run_cli):
    entity, property_iri, value, _ = run_cli("conflicts", store_directory)[0].splitlines()[2].split("\t")
    run_cli("settle", store_directory, entity, property_iri, value)
    assert "Oslo" not in run_cli("entities", store_directory)[0]
    assert "Oslo" not in run_cli("export", store_directory, "--golden")[0]
    assert "Oslo" not in run_cli("query", store_directory, "--golden", "SELECT * { ?s ?p ?o }")[0]
    assert "\tcity\tRome\tactive\t" in run_cli("settlements", store_directory)[0]
    run_cli("unsettle", store_directory, entity, "city")
    assert "no settlement of city" in run_cli("unsettle", store_directory, entity, "city", status=1)[1]


def test_server_runs_settles_and_serves_the_tables(store_directory):
    with ServerProcess(store_directory) as server:
        clusters = server.send_get("/clusters").text
        cluster_id = clusters.splitlines()[1].split("\t")[0]
        assert "Rome" in server.send_get("/conflicts").text
        assert not server.has_match('?s ?p "Rome"', "/golden/sparql")
        assert server.send_request("POST", "/settlements", "{}").status == 401
        assert server.post_json("/settlements", {"entity": cluster_id, "column": "cty", "value": ""}).status == 400
        assert server.post_json("/settlements", {"entity": cluster_id, "column": "city", "source": "b"}).status == 204
        response = server.send_get("/entities", format="csv")
        assert response.headers["Content-Disposition"] == 'attachment; filename="entities.csv"'
        assert "Ann Lee,555-0101,Rome" in response.text
        assert server.has_match('?s ?p "Rome"', "/golden/sparql")
        assert (
            server.send_request("DELETE", "/settlements", headers=AUTH_HEADERS, entity=cluster_id, column="city").status
            == 204
        )
        assert server.send_get("/entities", format="pdf").status == 400

        config = {"survivorship": {"sources": ["b"]}}
        seeds = [[row.split("\t")[1] for row in clusters.splitlines()[start : start + 2]] for start in (1, 3)]
        task = server.run_task({"task": "align", "sources": ["a", "b"], "config": config, "seeds": seeds})
        assert server.send_get("/clusters", run=task["run"]).text == clusters
        assert server.send_get("/changes", run=task["run"]).text == "change\tcluster_id\tprevious_id\n"
        assert "Rome" in server.send_get("/entities").text
