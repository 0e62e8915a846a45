"""What `align` takes as a value or an entity: placeholders, symbols, identifiers and mentioned IRIs."""

import random

import polars as pl
import pyoxigraph as ox
import pytest

from graphweld.alignment.features import build_entity_graph, run_entity_queries
from graphweld.alignment.identifiers import unify_identifiers
from graphweld.features.text import encode_symbols, normalize_texts
from tests.support import EX, PREFIXES, format_records, generate_people, get_asserted_pairs, make_diagonal_pairs

NUMBERS = random.Random(0).sample(range(1, 9999), 60)


def normalize_value(text):
    return normalize_texts(encode_symbols(pl.Series([text]))).item()


def test_placeholders_are_equivalent_to_missing_values(align_turtle):
    def align_with(name, born, phone):
        people = generate_people(60)
        anonymous = [{"name": name, "born": born, "phone": phone, "town": person["town"]} for person in people[:8]]
        partial = [person | {"phone": phone} for person in people[:10]]
        left = format_records("a", people + anonymous)
        return list(align_turtle(left, format_records("b", partial + people[10:] + anonymous)))

    assert align_with("Unknown", "0000-00-00", "n/a") == align_with(None, None, None)


def test_film_called_unknown_is_linked(align_turtle):
    films = [{"name": "Unknown"}] + [{"name": person["name"]} for person in generate_people(30)]
    actual = get_asserted_pairs(align_turtle(format_records("a", films), format_records("b", films)))
    assert actual == make_diagonal_pairs(range(31))


@pytest.mark.parametrize(
    "texts",
    [
        ("C", "C++", "C#"),
        ("A", "A+", "A-"),
        ("group AB+", "group AB-"),
        ("5", "-5"),
        ("at 5 °C", "at -5 °C"),
        ("Galaxy S8", "Galaxy S8+"),
    ],
)
def test_symbols_distinguish_values(texts):
    assert len(set(map(normalize_value, texts))) == len(texts)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Objective-C", "Objective C"),
        ("Canal+", "Canal Plus"),
        ("c++", "C++"),
        ("−5", "-5"),
        ("DVD+R", "DVD R"),
        ("1990-1995", "1990 - 1995"),
        ("pre- and post-war", "pre and post war"),
        ("+44 20", "44 20"),
        ("Part #12", "Part 12"),
    ],
)
def test_punctuation_does_not_distinguish_values(first, second):
    assert normalize_value(first) == normalize_value(second)


@pytest.mark.parametrize(("left_name", "right_name"), [("C++", "C"), ("C#", "F#"), ("A+", "A-")])
def test_names_with_different_symbols_are_not_linked(left_name, right_name, align_turtle):
    common = [{"name": person["name"]} for person in generate_people(25)]
    left = format_records("a", [*common, {"name": left_name}])
    right = format_records("b", [*common, {"name": right_name}])
    assert get_asserted_pairs(align_turtle(left, right)) == make_diagonal_pairs(range(25))


def format_numbered_people(prefix, identifiers):
    """Return Turtle for 60 people. In the source b, the last 10 have only their identifier and their town."""
    people = generate_people(60)
    if prefix == "b":
        people[50:] = [{"town": person["town"]} for person in people[50:]]
    return format_records(prefix, [person | {"id": text} for person, text in zip(people, identifiers, strict=True)])


def test_shared_identifier_counts_despite_a_prefix(align_turtle):
    left = format_numbered_people("a", [f"tt{number:07}" for number in NUMBERS])
    result = align_turtle(left, format_numbered_people("b", NUMBERS))
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(60))


@pytest.mark.parametrize(("right_numbers", "is_shared"), [(NUMBERS, True), (NUMBERS[::-1], False)])
def test_prefix_is_removed_only_if_other_values_confirm_the_numbers(right_numbers, is_shared):
    graphs = []
    for prefix, numbers in (("a", NUMBERS), ("b", right_numbers)):
        store = ox.Store()
        document = PREFIXES + format_numbered_people(prefix, [f"{prefix}-{number}" for number in numbers])
        store.load(document, ox.RdfFormat.TURTLE, to_graph=ox.NamedNode(EX))
        graphs.append(build_entity_graph(run_entity_queries(store, EX)))
    actual = [str(NUMBERS[0]) in graph.literals["canonical_form"] for graph in unify_identifiers(*graphs)]
    assert actual == [is_shared, is_shared]


@pytest.mark.parametrize("mentioning_side", [0, 1])
def test_mention_does_not_use_up_the_link_of_an_entity(mentioning_side, align_turtle):
    documents = [format_records(prefix, generate_people(40)) for prefix in "ab"]
    mentioned_prefix = "ba"[mentioning_side]
    documents[mentioning_side] += "".join(f":note{index} :about :{mentioned_prefix}{index} ." for index in range(8))
    result = align_turtle(*documents)
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(40))
    assert "8 shared IRIs" in result.summary


def test_mention_is_evidence_for_its_neighbours(align_turtle):
    people = generate_people(30)
    left = format_records("person", people)
    right = ""
    for index in range(30):
        left += f":a{index} :author :person{index} ; :editor :person{(index + 7) % 30} ."
        right += f":b{index} :author :person{index} ; :editor :person{(index + 7) % 30} ."
    result = align_turtle(left, right)
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(30))
    assert people[0]["name"] in next(link.evidence for link in result if link.subject == EX + "a0")
