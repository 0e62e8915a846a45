"""Which entity `link` chooses for a cell: by names, by the rest of the row, and by the rest of the column."""

import json
import random

import pytest

import graphweld
from graphweld.reconciliation.models.record_lookup import RecordLookup
from tests.reconciliation.gazetteer import (
    GAZETTEER_TURTLE,
    build_store,
    build_table,
    format_towns,
    generate_towns,
    link_cells,
    list_entities,
)
from tests.support import EX, generate_word


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        (["Texas", "France"], ["parisTexas", "paris"]),
        (["Texas"], ["parisTexas"]),
        (["United States", "France"], ["parisTexas", "paris"]),
        (["US", "FRANCE", None], ["parisTexas", "paris", None]),
    ],
)
def test_values_of_neighbours_distinguish_homonyms(regions, expected):
    assert link_cells(GAZETTEER_TURTLE, ["Paris"] * len(regions), region=regions) == expected


def test_a_contradicting_value_prevents_a_link():
    cells = ["Paris", "Paris", "Paris", "Springfield"]
    actual = link_cells(GAZETTEER_TURTLE, cells, region=["Texas", "France", "Ontario", "Oregon"])
    assert actual == ["parisTexas", "paris", None, None]


def test_an_ignored_column_is_no_context():
    assert link_cells(GAZETTEER_TURTLE, ["Paris"] * 2, {"ignore": "region"}, region=["Texas", "France"]) == [None] * 2


def test_context_is_found_on_incoming_edges_and_in_blank_nodes():
    turtle = """
        :father rdfs:label "Alexandre Dumas"; :birth [ :date "1802-07-24" ] . :son rdfs:label "Alexandre Dumas" .
        :book rdfs:label "The Lady of the Camellias"; :author :son .
    """
    columns = {"born": ["24/07/1802", None], "title": [None, "The Lady of the Camellias"]}
    assert link_cells(turtle, ["Dumas, Alexandre"] * 2, **columns) == ["father", "son"]


def test_serial_keys_are_no_context():
    turtle = ':a rdfs:label "Paris"; :id 0 . :b rdfs:label "Paris"; :id 1 .'
    assert link_cells(turtle, ["Paris", "Paris"]) == [None, None]


@pytest.mark.parametrize(("seed", "name_count", "overlap"), [(0, 300, 0.1), (1, 200, 0.3), (2, 60, 1), (3, 200, 0.7)])
def test_absent_towns_stay_unlinked_at_any_overlap(seed, name_count, overlap):
    towns = generate_towns(300, name_count, seed)
    known_towns = towns[: int(overlap * len(towns))]
    regions = [town.region for town in towns]
    unrelated_regions = random.Random(seed).sample(regions, len(regions))
    cells = [town.name for town in towns]
    actual = link_cells(format_towns(known_towns), cells, region=regions, origin=unrelated_regions)
    assert actual == [town.id if town in known_towns else None for town in towns]


@pytest.mark.parametrize(("seed", "town_count"), [(0, 8), (1, 40), (2, 40), (3, 200)])
def test_a_column_that_agrees_by_chance_prevents_no_link(seed, town_count):
    towns = generate_towns(town_count, town_count, seed)
    origins = random.Random(seed).sample([town.region for town in towns], town_count)
    origins[0] = towns[0].region
    actual = link_cells(format_towns(towns), [town.name for town in towns], origin=origins)
    assert actual == [town.id for town in towns]


def test_a_column_with_one_value_distinguishes_homonyms():
    rng = random.Random(0)
    names = [generate_word(rng, 4) for _ in range(30)]
    turtle = "".join(
        f':{name}{state} rdfs:label "{name}"; :state "{state}" .' for name in names for state in ("Texas", "Ohio")
    )
    assert link_cells(turtle, names, region=["Texas"] * len(names)) == [f"{name}Texas" for name in names]


def test_a_consistent_synonym_in_the_context_is_no_contradiction():
    towns = generate_towns(200, 200, seed=0)
    regions = ["Xyz" if town.region == towns[0].region else town.region for town in towns]
    actual = link_cells(format_towns(towns), [town.name for town in towns], region=regions)
    assert actual == [town.id for town in towns]


def test_the_class_of_the_other_cells_distinguishes_homonyms():
    turtle = GAZETTEER_TURTLE + ':film a :Film; rdfs:label "Lyon" . :album a :Album; rdfs:label "Marseille" .'
    assert link_cells(turtle, ["Lyon", "Marseille", "Springfield"]) == ["lyon", "marseille", "springfield"]


def test_classes_restrict_the_entities():
    turtle = GAZETTEER_TURTLE + ':film a :Film; rdfs:label "Lyon" .'
    assert link_cells(turtle, ["Lyon", "Texas"], {"classes": "Settlement"}) == ["lyon", None]


def test_spelling_variants_link_to_one_entity_and_unknown_words_to_none():
    cells = ["Marseille", "MARSEILLE ", "Marseile", "Quixotic Zephyr", "Springfeld"]
    assert link_cells(GAZETTEER_TURTLE, cells) == ["marseille"] * 3 + [None, "springfield"]


def test_a_longer_name_is_not_linked_in_a_column_of_exact_names():
    towns = generate_towns(60, 60, seed=0)
    cells = [*(town.name for town in towns), f"West {towns[0].name}"]
    assert link_cells(format_towns(towns), cells) == [*(town.id for town in towns), None]


def test_repeated_cells_are_compared_once(monkeypatch):
    compared_names = []
    compare_candidates = RecordLookup.compare_candidates

    def record_names(lookup, queries, *arguments):
        compared_names.extend(queries.names)
        return compare_candidates(lookup, queries, *arguments)

    monkeypatch.setattr(RecordLookup, "compare_candidates", record_names)
    assert link_cells(GAZETTEER_TURTLE, ["Lyon", "lyon"] * 50, amount=range(100)) == ["lyon"] * 100
    assert compared_names == ["lyon"]


def test_empty_cells_and_placeholders_are_skipped():
    table = build_table(place=["Lyon", None, "", "n/a", "-"], amount=range(5))
    result = graphweld.link(table, build_store(GAZETTEER_TURTLE + ':x rdfs:label "N/A" .'), column="place")
    assert list_entities(result, 5) == ["lyon", None, None, None, None]
    assert "Skipped 4 rows" in result.summary


@pytest.mark.parametrize(
    ("turtle", "cell"),
    [(GAZETTEER_TURTLE, None), (GAZETTEER_TURTLE, "Qqq"), (":1 :2 :3 .", "Lyon"), ("[] :p [ :q 1 ] .", "Lyon")],
)
def test_nothing_to_link_gives_an_empty_result(turtle, cell):
    assert link_cells(turtle, [cell], {"top_k": 5}, region=["France"]) == [None]


def test_cells_are_looked_up_in_a_property_of_codes():
    turtle = ':de rdfs:label "Germany"; :iso "DE" . :at rdfs:label "Austria"; :iso "AT" .'
    assert link_cells(turtle, ["AT", "Germany", "DE", "DK"]) == ["at", "de", "de", None]


def test_a_describing_property_is_no_name_unless_it_is_given():
    turtle = ':emma rdfs:label "Emma"; :writer "Jane Austen" . :dracula rdfs:label "Dracula"; :writer "Bram Stoker" .'
    assert link_cells(turtle, ["Jane Austen", "Dracula"]) == [None, "dracula"]
    assert link_cells(turtle, ["Jane Austen", "Dracula"], {"name_properties": "writer"}) == ["emma", None]


@pytest.mark.parametrize("cells", [["Globex Corporation", "Initech"], ["Globex Corp.", "Initech Systems"]])
def test_the_name_column_of_a_reference_table_is_found(cells):
    companies = build_table(seat=["Ogden", "Austin"], firm=["Initech", "Globex Corporation"])
    result = graphweld.link(build_table(supplier=cells), companies, column="supplier")
    assert sorted((link.subject[-1], link.object[-1]) for link in result) == [("0", "1"), ("1", "0")]


def test_a_table_is_linked_to_itself(tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("id,name,manager\n1,Ada Byron,Ada Byron\n2,Alan Turing,Ada Byron\n3,Grace Hopper,Alan Turing\n")
    result = graphweld.link(path, path, column="manager")
    assert sorted((link.subject[-1], link.object[-1]) for link in result) == [("2", "1"), ("3", "2")]


def test_each_cell_of_a_nested_list_is_linked(tmp_path):
    path = tmp_path / "trips.json"
    path.write_text(json.dumps([{"id": 1, "stops": [{"place": "Lyon"}, {"place": "Marseille"}]}, {"id": 2}]))
    result = graphweld.link(path, build_store(GAZETTEER_TURTLE), column="place")
    assert sorted(link.object for link in result) == [EX + "lyon", EX + "marseille"]


def test_the_order_of_the_rows_does_not_matter():
    towns = generate_towns(80, 50, seed=0)
    table = build_table(place=[town.name[:-1] for town in towns], region=[town.region for town in towns])
    graph = build_store(format_towns(towns[:50]))
    forward, backward = (
        {(link.subject.rpartition("/")[2], link.object, link.confidence) for link in result}
        for result in (graphweld.link(rows, graph, column="place") for rows in (table, table.reverse()))
    )
    assert len(forward) >= 45
    assert forward == backward


def test_most_product_names_are_linked(data_directory):
    directory = data_directory / "align/abt-buy"
    result = graphweld.link(directory / "left.nt.gz", directory / "right.nt.gz", column="name", property=EX + "is")
    expected = {(link.subject, link.object) for link in graphweld.read_result(directory / "gold.tsv")}
    correct_count = len(expected & {(link.subject, link.object) for link in result})
    assert correct_count > 0.78 * len(expected)
    assert correct_count > 0.97 * len(result)
