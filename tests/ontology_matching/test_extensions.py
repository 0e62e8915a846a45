"""What the instances and facts of two sources say about their terms. The instances have the same IRIs in both."""

import random

import numpy as np
import pytest
import scipy.sparse as sp

from graphweld.ontology_matching.models.scale_factors import find_scale_factors
from tests.ontology_matching.support import LEFT_NS, RIGHT_NS, get_relations
from tests.support import generate_word


def format_facts(property_name, pairs):
    return "".join(f":e{subject} x:{property_name} {object_} . " for subject, object_ in pairs)


def format_edges(property_name, pairs):
    return format_facts(property_name, ((subject, f":e{object_}") for subject, object_ in pairs))


def format_types(class_name, indices):
    return "".join(f":e{index} a x:{class_name} . " for index in indices)


def test_identical_values_match_with_many_facts(match_turtle):
    rng = random.Random(0)
    values = [(index, f'"{generate_word(rng, 5)}"') for index in range(1200)]
    result = match_turtle(format_facts("holder", values), format_facts("P127", values))
    assert get_relations(result) == {("a:holder", "equivalentProperty", "b:P127")}


def test_facts_tell_narrower_from_inverse_and_symmetric(match_turtle):
    fathers = [(child, child + 20) for child in range(20)]
    mothers = [(child, child + 40) for child in range(20)]
    books = [(index % 7, index + 60) for index in range(20)]
    spouses = [pair for index in range(20, 40) for pair in ((index, index + 20), (index + 20, index))]
    left = format_edges("father", fathers) + format_edges("wrote", books) + format_edges("spouse", spouses)
    right = format_edges("parent", fathers + mothers) + format_edges("author", [pair[::-1] for pair in books])
    right += format_edges("marriedTo", spouses)
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("a:father", "subPropertyOf", "b:parent"),
        ("a:wrote", "inverseOf", "b:author"),
        ("a:spouse", "equivalentProperty", "b:marriedTo"),
    }


def test_inverse_of_a_broader_property_is_not_asserted(match_turtle):
    fathers = [(child, child + 20) for child in range(20)]
    children = [(parent, parent % 20) for parent in range(20, 60)]
    left = format_edges("father", fathers) + format_types("Person", range(60))
    right = format_edges("child", children) + format_types("Person", range(60))
    assert get_relations(match_turtle(left, right, relations="all")) == {("a:Person", "equivalentClass", "b:Person")}


def test_contained_instances_make_a_subclass(match_turtle):
    left = format_types("Dog", range(30)) + format_types("Cat", range(30, 40)) + format_types("Town", range(40, 60))
    right = format_types("Animal", range(40)) + format_types("Settlement", range(40, 60))
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("a:Dog", "subClassOf", "b:Animal"),
        ("a:Cat", "subClassOf", "b:Animal"),
        ("a:Town", "equivalentClass", "b:Settlement"),
    }


def test_constant_factor_is_reported_and_excludes_equivalence(match_turtle):
    minutes = list(enumerate(random.Random(0).sample(range(70, 190), 30)))
    seconds = [(index, 60 * value + index) for index, value in minutes]
    result = match_turtle(format_facts("runtime", minutes), format_facts("runtime", seconds), relations="all")
    assert not result.asserted
    assert f"the values of {RIGHT_NS}runtime are 60." in result.summary
    assert "times the first's" in result.explain(LEFT_NS + "runtime", RIGHT_NS + "runtime").statement.evidence


def test_equal_names_match_despite_their_values(match_turtle):
    def format_rows(date_format, phone_format):
        return "".join(
            f':e{day} x:born "{date_format.format(day)}" ; x:phone "{phone_format.format(day * 7919)}" . '
            for day in range(1, 29)
        )

    left = format_rows("1980-03-{:02}", "+44 20 {}") + format_facts("inStock", [(day, "true") for day in range(1, 29)])
    right = format_rows("{} March 1980", "(020) {}") + format_facts("active", [(day, "true") for day in range(1, 29)])
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("a:born", "equivalentProperty", "b:born"),
        ("a:phone", "equivalentProperty", "b:phone"),
    }


@pytest.mark.parametrize("seed", range(5))
def test_only_a_true_factor_is_found_among_numeric_columns(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(20, 500)
    factor = rng.choice([0.001, 1.609, 2.54, 60])
    lengths = rng.lognormal(5, 1, row_count)
    years = rng.integers(1500, 1950, row_count)
    left = [lengths, years, rng.integers(1, 4, row_count)]
    noisy_lengths = lengths * factor * np.where(rng.random(row_count) < 0.2, 3, 1)
    right = [noisy_lengths, years + rng.integers(60, 90, row_count), rng.integers(2, 5, row_count), lengths]
    actual = find_scale_factors(sp.csr_array(np.array(left)), sp.csr_array(np.array(right)))
    assert list(zip(actual.left, actual.right, strict=True)) == [(0, 0)]
    assert actual.weight[0] == pytest.approx(factor)


def test_shared_instances_outrank_different_designators(match_turtle):
    result = match_turtle(format_types("Sales2023", range(40)), format_types("Sales2024", range(10, 50)))
    assert get_relations(result) == {("a:Sales2023", "equivalentClass", "b:Sales2024")}


def test_property_with_two_disjoint_parts_is_equivalent_to_neither(match_turtle):
    fathers = [(child, child + 100) for child in range(40)]
    mothers = [(child, child + 100) for child in range(40, 52)]
    left = format_edges("parent", fathers + mothers)
    right = format_edges("P22", fathers) + format_edges("P25", mothers)
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("b:P22", "subPropertyOf", "a:parent"),
        ("b:P25", "subPropertyOf", "a:parent"),
    }


def test_rare_identifiers_that_repeat_names_are_no_subproperties(match_turtle):
    rng = random.Random(0)
    names = [(index, f'"{generate_word(rng, 5)}"') for index in range(2000)]
    right = format_facts("P1", names[:1000]) + format_facts("P2", names[1000:1012]) + format_facts("P3", names[-12:])
    relations = get_relations(match_turtle(format_facts("name", names), right, relations="all"))
    assert {subject for subject, predicate, _ in relations if predicate == "subPropertyOf"} <= {"b:P1"}


@pytest.mark.parametrize(("other_property_count", "expected"), [(0, True), (300, False)])
def test_subsumption_needs_more_facts_among_many_properties(match_turtle, other_property_count, expected):
    edges = [(index, index + 100) for index in range(80)]
    nodes = format_types("Item", range(180))
    left = nodes + format_edges("P1", edges[:8])
    left += "".join(format_facts(f"P{1000 + index}", [(0, index)]) for index in range(other_property_count))
    left += format_edges("P2", edges[8:])
    relations = get_relations(match_turtle(left, nodes + format_edges("seat", edges), relations="all"))
    assert (("a:P1", "subPropertyOf", "b:seat") in relations) == expected
