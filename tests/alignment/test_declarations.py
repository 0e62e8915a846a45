"""OWL declarations that forbid or force links."""

import pytest

from graphweld import Engine
from graphweld.evidence import Origin
from tests.support import EX, format_records, generate_people, get_asserted_pairs, make_diagonal_pairs

PEOPLE = generate_people(30)
LEFT = format_records("a", PEOPLE)
RIGHT = format_records("b", PEOPLE)
ALL_PAIRS = make_diagonal_pairs(range(30))
FUNCTIONAL = ":code a owl:FunctionalProperty ."
INVERSE_FUNCTIONAL = ":code a owl:InverseFunctionalProperty ."


def explain_pair(result, first, second):
    return result.explain(EX + first, EX + second).reasons[0]


def list_key_links(result):
    return {
        (link.subject.removeprefix(EX), link.object.removeprefix(EX)) for link in result if link.origin is Origin.KEY
    }


@pytest.mark.parametrize("declarations", [(FUNCTIONAL, ""), ("", FUNCTIONAL)])
def test_functional_property_forbids_different_values(declarations, align_turtle):
    left = LEFT + ':a0 :code "X1" . :a1 :code "Y1" .' + declarations[0]
    result = align_turtle(left, RIGHT + ':b0 :code "X2" .' + declarations[1])
    assert get_asserted_pairs(result) == ALL_PAIRS - {("a0", "b0")}
    assert explain_pair(result, "a0", "b0").detail == 'owl:FunctionalProperty code ("X1" against "X2")'
    assert "Used 1 functional property." in result.summary


def test_functional_property_compares_canonical_values(align_turtle):
    agreeing = [
        ("1999-04-01", "1 April 1999"),
        ("1999", "1999-04-01"),
        ("1999-04-01T10:30:00", "1999-04-01"),
        ("1200.50", "1,200.5"),
        ("Zoë-12", "ZOE 12"),
        ("n/a", "X1"),
    ]
    conflicting = [("1999-04-01", "1999-04-02"), ("1998", "1999-04-01"), ("1.5", "15"), ("5", "-5"), ("A+", "A-")]
    left, right = (
        "".join(f':{prefix}{index} :code "{texts[side]}" .' for index, texts in enumerate(conflicting + agreeing))
        for side, prefix in enumerate("ab")
    )
    result = align_turtle(LEFT + left + FUNCTIONAL, RIGHT + right)
    assert get_asserted_pairs(result) == make_diagonal_pairs(range(len(conflicting), 30))


@pytest.mark.parametrize("relation", ["owl:equivalentProperty", "rdfs:subPropertyOf"])
def test_functional_property_includes_its_subproperties(relation, align_turtle):
    result = align_turtle(LEFT + FUNCTIONAL + ":a0 :code 1 .", RIGHT + f":number {relation} :code . :b0 :number 2 .")
    assert get_asserted_pairs(result) == ALL_PAIRS - {("a0", "b0")}


@pytest.mark.parametrize(
    ("statement", "is_linked"),
    [("", True), (":x owl:differentFrom :y .", False), ("[] a owl:AllDifferent ; owl:members (:x :y :z) .", False)],
)
def test_functional_objects_conflict_only_if_stated_different(statement, is_linked, align_turtle):
    left = LEFT + FUNCTIONAL + ":a0 :code :x . :a1 :code :y ." + statement
    actual = get_asserted_pairs(align_turtle(left, RIGHT + ":b0 :code :y . :b1 :code :y ."))
    assert (("a0", "b0") in actual) == is_linked
    assert ("a1", "b1") in actual


def test_functional_property_binds_in_deduplication(align_turtle):
    document = LEFT + format_records("b", PEOPLE[:5]) + FUNCTIONAL + ":a0 :code 1 . :b0 :code 2 ."
    assert get_asserted_pairs(align_turtle(document)) == make_diagonal_pairs(range(1, 5))


@pytest.mark.parametrize("value", ['"K7"', "<mailto:ada@example.org>"])
def test_inverse_functional_property_links_equal_values(value, align_turtle):
    left = LEFT + f':x rdfs:label "Ada Byron" ; :code {value} .'
    result = align_turtle(left, RIGHT + INVERSE_FUNCTIONAL + f':y rdfs:label "Lady Lovelace" ; :code {value} .')
    assert list_key_links(result) == {("x", "y")}
    assert explain_pair(result, "x", "y").detail == f"owl:InverseFunctionalProperty code ({value.strip('<>')})"
    assert "1 link from declared keys" in result.summary


@pytest.mark.parametrize("value", ['"N/A"', '"unknown"', "<mailto:>"])
def test_placeholder_is_no_key_value(value, align_turtle):
    left = LEFT + INVERSE_FUNCTIONAL + f":a0 :code {value} ."
    assert get_asserted_pairs(align_turtle(left, RIGHT + f":b1 :code {value} .")) == ALL_PAIRS


def test_frequent_value_is_no_key_value(align_turtle):
    left = LEFT + INVERSE_FUNCTIONAL + "".join(f':a{index} :code "12345" .' for index in range(20))
    result = align_turtle(left, RIGHT + ':b0 :code "12345" .')
    assert get_asserted_pairs(result) == ALL_PAIRS
    assert 'ignored 1 value that too many entities share, such as "12345"' in result.summary


def test_key_links_are_linear_in_the_entities(align_turtle):
    left, right = ("".join(f':{prefix}{index} :code "K" .' for index in range(6)) for prefix in "xy")
    assert len(list_key_links(align_turtle(LEFT + INVERSE_FUNCTIONAL + left, RIGHT + right))) == 11
    expected = {("x0", f"x{index}") for index in range(1, 6)}
    assert list_key_links(align_turtle(LEFT + INVERSE_FUNCTIONAL + left)) == expected


def test_has_key_needs_the_class_and_every_property(align_turtle):
    left = """:Flight owl:hasKey (:carrier :number) . :Charter rdfs:subClassOf :Flight .
        :x0 a :Flight ; :carrier "LH" ; :number 1 . :x1 a :Flight ; :carrier "LH" ; :number 2 .
        :x2 a :Flight ; :carrier "LH" ; :number 3 . :x3 a :Flight ; :carrier "AF" ."""
    right = """:y0 a :Charter ; :carrier "LH" ; :number 1 . :y1 a :Flight ; :carrier "BA" ; :number 2 .
        :y2 a :Train ; :carrier "LH" ; :number 3 . :y3 a :Flight ; :carrier "AF" ."""
    assert list_key_links(align_turtle(LEFT + left, RIGHT + right)) == {("x0", "y0")}


@pytest.mark.parametrize(
    "axiom",
    [
        ":Agent owl:disjointWith :Vessel .",
        "[] a owl:AllDisjointClasses ; owl:members (:Agent :Place :Vessel) .",
        ":Item owl:disjointUnionOf (:Agent :Vessel) .",
    ],
)
def test_disjoint_classes_forbid_links_through_subclasses(axiom, align_turtle):
    left = LEFT + ":Person rdfs:subClassOf :Agent . :a0 a :Person . :a1 a :Person . :a2 a :Person ."
    result = align_turtle(left, RIGHT + axiom + ":Ship rdfs:subClassOf :Vessel . :b0 a :Ship . :b1 a :Agent .")
    assert get_asserted_pairs(result) == ALL_PAIRS - {("a0", "b0")}
    assert explain_pair(result, "a0", "b0").detail == "disjoint classes (Agent against Vessel)"
    assert "1 disjointness axiom" in result.summary


def test_disjoint_classes_override_a_key_and_a_seed(align_turtle):
    left = LEFT + INVERSE_FUNCTIONAL + ":Person owl:disjointWith :Ship . :a0 a :Person ; :code 7 ."
    result = align_turtle(left, RIGHT + ":b0 a :Ship ; :code 7 .", seeds=[(EX + "a0", EX + "b0")])
    assert get_asserted_pairs(result) == ALL_PAIRS - {("a0", "b0")}


def test_declared_terms_are_no_entities(align_turtle):
    result = align_turtle(LEFT + FUNCTIONAL + ":Person owl:disjointWith :Ship .", RIGHT)
    assert "a (30 entities)" in result.summary


def test_stated_link_overrides_a_declaration(align_turtle):
    result = align_turtle(LEFT + FUNCTIONAL + ":a0 :code 1 ; owl:sameAs :b0 .", RIGHT + ":b0 :code 2 .")
    assert get_asserted_pairs(result) == ALL_PAIRS


def test_decisions_override_declarations(write_file):
    left = write_file("a.ttl", LEFT + FUNCTIONAL + INVERSE_FUNCTIONAL + ":a0 :code 1 . :a1 :code 3 .")
    right = write_file("b.ttl", RIGHT + ":b0 :code 2 . :b1 :code 3 . :y :code 1 .")
    with Engine() as engine:
        engine.align(left, right)
        engine.accept(EX + "a0", EX + "b0")
        engine.reject(EX + "a1", EX + "b1")
        assert get_asserted_pairs(engine.align(left, right)) == ALL_PAIRS - {("a1", "b1")}


def test_ignored_property_has_no_declarations(align_turtle):
    result = align_turtle(LEFT + FUNCTIONAL + ":a0 :code 1 .", RIGHT + ":b0 :code 2 .", ignore="code")
    assert get_asserted_pairs(result) == ALL_PAIRS


def test_stored_run_follows_added_and_removed_declarations(write_file, monkeypatch):
    monkeypatch.setattr("graphweld.alignment.incremental.MIN_ENTITY_COUNT", 0)
    people = generate_people(200)
    left = format_records("a", people) + ":a0 :code 1 ."
    right = write_file("b.ttl", format_records("b", people) + ":b0 :code 2 .")
    with Engine() as engine:
        results = [engine.align(write_file("a.ttl", left + extra), right) for extra in ("", FUNCTIONAL, "")]
    assert [("a0", "b0") in get_asserted_pairs(result) for result in results] == [True, False, True]
