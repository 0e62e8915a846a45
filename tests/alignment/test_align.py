"""The default method of `align`, through the public API."""

import math
import random

import pytest

from graphweld import InputError, align
from tests.support import (
    EX,
    GOLD,
    LIBRARY,
    LIBRARY_NS,
    SHOP,
    SHOP_NS,
    format_records,
    generate_graph_pair,
    generate_people,
    get_asserted_pairs,
    make_diagonal_pairs,
    make_seed_pairs,
)


def generate_name_records(count):
    return [{"name": person["name"]} for person in generate_people(count)]


def format_typed_records(prefix, class_names):
    """Return Turtle for 41 named entities, of which the first 40 alternate between two classes."""
    types = "".join(f":{prefix}{index} a :{class_names[index % 2]} ." for index in range(40))
    return format_records(prefix, generate_name_records(41)) + types


def test_align_finds_all_links_of_the_example(example_links):
    assert example_links.evaluate(GOLD, complete=True).f1 == 1


def test_graphs_without_literals_need_seeds(align_turtle):
    graphs = generate_graph_pair(300)
    assert "--seeds" in align_turtle(*graphs).summary
    actual = get_asserted_pairs(align_turtle(*graphs, seeds=make_seed_pairs(range(60))))
    assert len(actual) > 290
    assert actual <= make_diagonal_pairs(range(300))


def test_wrong_and_unknown_seeds_are_counted_and_overruled(align_turtle):
    wrong_seeds = [(f"{EX}a{index}", f"{EX}b{index + 1}") for index in (100, 110, 120)]
    seeds = [*make_seed_pairs(range(60)), *wrong_seeds, (EX + "unknown", EX + "b1")]
    result = align_turtle(*generate_graph_pair(300), seeds=seeds)
    assert get_asserted_pairs(result) <= make_diagonal_pairs(range(300))
    assert "64 seeds: 3 overruled by the evidence, 1 naming an entity that the sources lack" in result.summary


def test_align_rejects_seeds_of_other_graphs():
    with pytest.raises(InputError, match="None of the 2 seeds"):
        align(LIBRARY, SHOP, seeds=make_seed_pairs(range(2)))


@pytest.mark.parametrize("link_kind", ["direct", "transitive", "shared IRI"])
def test_links_in_the_sources_serve_as_seeds(link_kind, align_turtle):
    left, right = generate_graph_pair(200)
    for index in range(40):
        if link_kind == "direct":
            left += f":a{index} owl:sameAs :b{index} ."
        elif link_kind == "transitive":
            left += f":a{index} owl:sameAs :q{index} ."
            right += f":b{index} owl:sameAs :q{index} ."
        else:
            right = right.replace(f":b{index} ", f":a{index} ")
    result = align_turtle(left, right)
    assert len(get_asserted_pairs(result) & make_diagonal_pairs(range(40, 200))) > 150
    assert all(statement.subject != statement.object for statement in result)


def test_readable_iris_serve_as_names(align_turtle):
    names = [person["name"].replace(" ", "_") for person in generate_people(30)]
    graphs = ["".join(f"<{EX}{prefix}/{name}> a :Thing ." for name in names) for prefix in "ab"]
    assert get_asserted_pairs(align_turtle(*graphs)) == {(f"a/{name}", f"b/{name}") for name in names}


def test_opaque_iris_do_not_serve_as_names(align_turtle):
    graphs = ["".join(f"<{EX}{prefix}/Q{1000 + index}> a :Thing ." for index in range(30)) for prefix in "ab"]
    assert not align_turtle(*graphs)


def test_align_tolerates_other_formats_nesting_and_missing_values(align_turtle):
    people = generate_people(80)
    right = ""
    for index, person in enumerate(people[:60]):
        given_name, family_name = person["name"].split()
        year, month, day = person["born"].split("-")
        right += f':b{index} :who [ :called "{family_name.upper()}, {given_name[0]}." ] .'
        right += f':b{index} :event [ :on [ :day "{day}.{month}.{year}" ] ] .'
        if index % 2:
            right += f':b{index} :tel "{person["phone"][:3]} {person["phone"][3:]}" .'
    right += format_records("b", generate_people(20, seed=1), 100)
    actual = get_asserted_pairs(align_turtle(format_records("a", people), right))
    assert actual == make_diagonal_pairs(range(60))


def test_different_people_with_the_same_name_are_not_linked(align_turtle):
    people = generate_people(60)
    homonyms = [
        unrelated_person | {"name": person["name"]}
        for person, unrelated_person in zip(people[50:], generate_people(10, seed=1), strict=True)
    ]
    result = align_turtle(format_records("a", people), format_records("b", people[:50] + homonyms))
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(50))
    assert not align_turtle(format_records("a", people + homonyms))


def test_entities_of_disjoint_classes_are_not_linked(align_turtle):
    left = format_typed_records("a", ("Book", "Film")) + ":a40 a :Book ."
    right = format_typed_records("b", ("Book", "Film")) + ":b40 a :Film ."
    result = align_turtle(left, right)
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(40))
    assert "Book ~ Film, which are kept apart" in str(result.explain(EX + "a40", EX + "b40"))


def test_a_subclass_is_not_disjoint_from_its_superclass(align_turtle):
    left = format_typed_records("a", ("Book", "Novel")) + ":a40 a :Book . :Novel rdfs:subClassOf :Book ."
    right = format_typed_records("b", ("Book", "Novel")) + ":b40 a :Novel ."
    assert get_asserted_pairs(align_turtle(left, right)) == make_diagonal_pairs(range(41))


def test_cardinality_is_estimated_or_enforced(align_turtle):
    people = generate_people(100)
    graphs = format_records("a", people), format_records("b", people + people[:30])
    expected = make_diagonal_pairs(range(100)) | {(f"a{index}", f"b{100 + index}") for index in range(30)}
    assert get_asserted_pairs(align_turtle(*graphs)) == expected
    assert get_asserted_pairs(align_turtle(*graphs, cardinality="one-to-many")) == expected
    one_to_one_links = get_asserted_pairs(align_turtle(*graphs, cardinality="one-to-one"))
    assert make_diagonal_pairs(range(30, 100)) <= one_to_one_links <= expected
    assert len({left for left, _ in one_to_one_links}) == len(one_to_one_links)


def test_align_clusters_the_duplicates_in_one_graph(align_turtle):
    people = generate_people(200)
    noisy_copies = [person | {"name": person["name"][:-1], "town": None} for person in people[:20]]
    result = align_turtle(
        format_records("a", people) + format_records("b", noisy_copies) + format_records("c", people[:5])
    )
    expected = [[f"{EX}{prefix}{index}" for prefix in ("abc" if index < 5 else "ab")] for index in range(20)]
    assert result.clusters() == sorted(expected)


@pytest.mark.parametrize("axiom", [":a0 owl:differentFrom :b0 .", "[] a owl:AllDifferent; owl:members (:a0 :b0) ."])
def test_no_cluster_contains_a_cannot_link_pair(axiom, align_turtle):
    people = generate_people(50)
    records = format_records("a", people) + format_records("b", people[:1]) + format_records("c", people[:1])
    (cluster,) = align_turtle(records + axiom).clusters()
    assert cluster in ([EX + "a0", EX + "c0"], [EX + "b0", EX + "c0"])


def test_siblings_are_not_duplicates(align_turtle):
    edges = "".join(
        f":a{index} :team :t{index // 2}; :coach :c{index // 2}; :home :h{index // 4} ." for index in range(200)
    )
    assert not align_turtle(format_records("a", generate_name_records(200)) + edges)


def test_class_filter_keeps_only_instances():
    actual = {statement.subject for statement in align(LIBRARY, SHOP, classes="person")}
    assert actual == {f"{LIBRARY_NS}p{index}" for index in range(1, 8)}


def test_class_filter_suggests_a_name_for_an_unknown_class():
    with pytest.raises(InputError, match=r"no class Persn.*Person"):
        align(LIBRARY, SHOP, classes="Persn")


def test_summary_diagnoses_unrelated_graphs(align_turtle):
    result = align_turtle(format_records("a", generate_people(300)), format_records("b", generate_people(300, seed=1)))
    assert not result
    assert "describe different things" in result.summary


def test_result_is_deterministic_and_independent_of_triple_order(align_turtle):
    left, right = generate_graph_pair(200, keep=0.6)
    shuffled_lines = left.splitlines()
    random.Random(0).shuffle(shuffled_lines)
    seeds = make_seed_pairs(range(50))
    expected = list(align_turtle(left, right, seeds=seeds))
    actual = list(align_turtle("\n".join(shuffled_lines), right, seeds=seeds))
    assert actual == expected
    assert len(expected) > 60


def test_reason_weights_sum_to_the_log_odds(example_links):
    explanation = example_links.explain(LIBRARY_NS + "p3", SHOP_NS + "103")
    weights = {reason.signal: reason.weight for reason in explanation.reasons}
    assert weights["name"] > 0
    assert weights["value of birth/date ~ birthDate"] < 0
    assert "beaten by" in str(explanation)
    expected_odds = explanation.statement.confidence / (1 - explanation.statement.confidence)
    assert math.exp(sum(weights.values())) == pytest.approx(expected_odds, rel=0.5)


def test_equal_reasons_share_one_object(align_turtle):
    people = generate_people(60)
    result = align_turtle(format_records("a", people), format_records("b", people))
    reasons = [reason for statement in result for reason in statement.reasons if reason.signal == "value of town"]
    assert len(reasons) == 60
    assert len(set(map(id, reasons))) == len({person["town"] for person in people})


def test_top_k_lists_the_best_candidate_first():
    result = align(LIBRARY, SHOP, top_k=3)
    ranking = [statement for statement in result if statement.subject == LIBRARY_NS + "p3"]
    assert [statement.status for statement in ranking] == ["asserted", "candidate", "candidate"]
    assert ranking[0].object == SHOP_NS + "104"
    assert ranking[0].confidence > ranking[1].confidence >= ranking[2].confidence
    assert len(result.asserted) == 14


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        pytest.param("", "", set(), id="empty"),
        pytest.param("", ':b0 rdfs:label "Rome" .', set(), id="one empty"),
        pytest.param(':a0 rdfs:label "Rome" .', ':b0 rdfs:label "Rome" .', {("a0", "b0")}, id="one entity"),
        pytest.param(':a0 rdfs:label "Rome" .', ':b0 rdfs:label "Oslo" .', set(), id="two entities"),
        pytest.param(':a0 :p "!!" .', ":b0 :p :b0 .", set(), id="no words"),
        pytest.param(
            *(f':{prefix}0 rdfs:label "Rome"; :p _:x . _:x :p _:y . _:y :p _:x; :q 753 .' for prefix in "ab"),
            {("a0", "b0")},
            id="blank node cycle",
        ),
        pytest.param(
            *(f':{prefix}0 rdfs:label "Rome"; :p "{"lorem ipsum " * 900_000}" .' for prefix in "ab"),
            {("a0", "b0")},
            id="10 MB literal",
        ),
    ],
)
def test_align_handles_degenerate_graphs(left, right, expected, align_turtle):
    assert get_asserted_pairs(align_turtle(left, right)) == expected
    assert not align_turtle(left)


def test_align_ignores_a_value_and_a_hub_shared_by_100_000_entities(align_turtle):
    left, right = (
        "".join(f':{prefix}{index} :status "active"; :in :hub .\n' for index in range(100_000)) for prefix in "ab"
    )
    people = generate_people(20)
    result = align_turtle(left + format_records("a", people), right + format_records("b", people))
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(20))
    assert not align_turtle(left)


@pytest.mark.parametrize(("name", "value"), [("threshold", 2), ("top_k", 0), ("method", "x"), ("cardinality", "x")])
def test_error_names_the_invalid_option(name, value):
    with pytest.raises(InputError, match=name):
        align(LIBRARY, SHOP, **{name: value})


def test_summary_diagnoses_blank_node_records(align_turtle):
    result = align_turtle('[] :name "Ada" .', ':b rdfs:label "Ada" .')
    assert "The records of a are blank nodes" in result.summary
