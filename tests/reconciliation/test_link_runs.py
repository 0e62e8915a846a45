"""`link` as a task: its options, evidence, stored runs, decisions, formats and interfaces."""

import sqlite3
from contextlib import closing

import pytest
from scipy.special import expit

import graphweld
from graphweld import InputError
from graphweld.statements import Status
from tests.reconciliation.gazetteer import GAZETTEER_TURTLE, build_store, build_table, list_entities
from tests.support import EX, PREFIXES, TABLE_NS, count_matches

CELLS = ["Paris", "Paris", "Lyon", "Lyon", "The Phocaean City", "The Phocaean City", "Marseile"]


class Trips:
    """A store with a table of trips and the places."""

    def __init__(self, engine):
        self.engine = engine
        engine.load(build_table(place=CELLS, home=["Lyon"] * len(CELLS)), name="trips")
        engine.load(build_store(GAZETTEER_TURTLE), name="places")
        self.result = self.link()
        self._row_prefix = self.result[0].subject.rpartition("/")[0]

    def link(self, column="place", **options):
        return self.engine.link("trips", "places", column=column, ignore="home", **options)

    def list_entities(self):
        return list_entities(self.link(), len(CELLS))

    def get_row(self, index):
        return f"{self._row_prefix}/{index}"


@pytest.fixture
def trips():
    with graphweld.Engine(progress=False) as engine:
        yield Trips(engine)


def test_links_have_a_property_of_the_table_and_are_undone(trips):
    (predicate,) = {link.predicate for link in trips.result}
    assert predicate == TABLE_NS + "trips/ref/place"
    assert count_matches(trips.engine, f"?row <{predicate}> <{EX}lyon>") == 2
    assert count_matches(trips.engine, "?row owl:sameAs ?entity") == 0
    trips.engine.undo()
    assert count_matches(trips.engine, f"?row <{predicate}> ?entity") == 0


def test_a_run_replaces_only_that_of_the_same_column_and_property(trips):
    trips.link("PLACE", classes="City")
    assert len(trips.engine.runs()) == 1
    trips.link("home")
    result = trips.link(property="rdfs:seeAlso")
    assert len(trips.engine.runs()) == 3
    assert result[0].predicate == "http://www.w3.org/2000/01/rdf-schema#seeAlso"


def test_homonyms_wait_for_review(trips):
    expected = {(trips.get_row(row), EX + name) for row in (0, 1) for name in ("paris", "parisTexas")}
    assert {(item.statement.subject, item.statement.object) for item in trips.engine.review(task="link")} >= expected
    assert 'Several entities fit 2 cells: "Paris"' in trips.result.summary


def test_evidence_adds_up_to_the_confidence():
    table = build_table(place=["Paris", "Paris", "Springfield", "Lion"], region=["Texas", "France", "Oregon", None])
    result = graphweld.link(table, build_store(GAZETTEER_TURTLE), column="place", top_k=2)
    for statement in result:
        log_odds = sum(reason.weight for reason in statement.reasons)
        assert statement.confidence == pytest.approx(expit(log_odds), abs=0.02)
    assert "value of region ~ county/state" in result[0].evidence


def test_top_k_lists_candidates_without_asserting_them(trips):
    ranking = [statement for statement in trips.link(top_k=2) if statement.subject == trips.get_row(0)]
    assert {statement.object for statement in ranking} == {EX + "paris", EX + "parisTexas"}
    assert Status.ASSERTED not in {statement.status for statement in ranking}


def test_a_low_threshold_gives_a_row_one_link(trips):
    assert list_entities(trips.link(threshold=0.1), len(CELLS))[0] in ("paris", "parisTexas")


def test_a_pair_that_was_not_stored_is_explained(trips):
    statement = trips.engine.explain(EX + "illinois", trips.get_row(2)).statement
    assert statement.triple == (trips.get_row(2), trips.result[0].predicate, EX + "illinois")
    assert statement.confidence < 0.01
    assert '"Lyon" ~ "Illinois"' in statement.evidence


def test_an_accepted_link_lasts_and_applies_to_equal_rows(trips):
    trips.engine.accept(trips.get_row(0), EX + "parisTexas")
    assert trips.list_entities()[:2] == ["parisTexas", "parisTexas"]
    assert trips.engine.explain(trips.get_row(0)).statement.confidence == 1
    assert trips.engine.explain(trips.get_row(1)).statement.confidence < 1


def test_accepting_a_pair_that_was_no_candidate_uses_the_link_property(trips):
    trips.engine.accept(trips.get_row(4), EX + "marseille")
    assert count_matches(trips.engine, "?row owl:sameAs ?entity") == 0
    assert trips.list_entities()[4:6] == ["marseille", "marseille"]


def test_a_decision_needs_a_predicate_if_several_columns_are_linked(trips):
    trips.link("home")
    with pytest.raises(InputError, match="`predicate`"):
        trips.engine.accept(trips.get_row(4), EX + "marseille")


def test_correcting_a_wrong_cell_changes_only_its_row(trips):
    trips.engine.accept(trips.get_row(2), EX + "springfield")
    assert trips.list_entities()[2:4] == ["springfield", "lyon"]


def test_a_rejected_link_stays_away_until_it_is_retracted(trips):
    trips.engine.reject(trips.get_row(6), EX + "marseille")
    assert trips.list_entities()[6] is None
    trips.engine.retract(trips.get_row(6), EX + "marseille")
    assert trips.list_entities()[6] == "marseille"


@pytest.mark.parametrize("file_name", ["a.tsv", "a.xlsx", "a.sssom.tsv", "a.alignment.rdf", "a.ttl", "a.jsonld"])
def test_links_survive_a_file(file_name, trips, tmp_path):
    trips.result.save(tmp_path / file_name)
    actual = graphweld.read_result(tmp_path / file_name)
    assert {link.triple for link in actual} == {link.triple for link in trips.result}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "plase"}, "The nearest are: place"),
        ({"column": ""}, "`column` must be the name of a column"),
        ({"classes": "Citty"}, "The nearest are: City"),
        ({"name_properties": "lable"}, "The nearest are: label"),
        ({"property": "owl:sameAs"}, "other than an equivalence"),
        ({"property": "city"}, "an absolute IRI"),
        ({"property": "ex:city"}, "The known prefixes"),
    ],
)
def test_an_invalid_option_is_refused(options, message, trips):
    with pytest.raises(InputError, match=message):
        trips.link(**options)


def test_a_column_of_several_tables_needs_its_table(tmp_path):
    path = tmp_path / "travel.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        for table, cell in (("trips", "Lyon"), ("offices", "Marseille")):
            connection.executescript(f"CREATE TABLE {table} (place TEXT); INSERT INTO {table} VALUES ('{cell}');")
    with pytest.raises(InputError, match=r"offices\.place"):
        graphweld.link(path, build_store(GAZETTEER_TURTLE), column="place")
    result = graphweld.link(path, build_store(GAZETTEER_TURTLE), column="trips.place")
    assert [link.object for link in result] == [EX + "lyon"]


def test_the_command_writes_the_links(run_cli, tmp_path):
    (tmp_path / "trips.csv").write_text("Place;Region\nParis;Texas\n")
    (tmp_path / "places.ttl").write_text(PREFIXES + GAZETTEER_TURTLE)
    options = "--column", "place", "--class", "City", "--property", EX + "to", "-o", tmp_path / "links.csv"
    run_cli("link", tmp_path / "trips.csv", tmp_path / "places.ttl", *options)
    assert [link.triple[1:] for link in graphweld.read_result(tmp_path / "links.csv")] == [
        (EX + "to", EX + "parisTexas")
    ]
