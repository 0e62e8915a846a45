"""The ranking and the probabilities of the record lookup."""

import polars as pl
import pytest

from graphweld.features.text import build_trigram_matrix
from graphweld.reconciliation.features import normalize_names, normalize_values
from graphweld.reconciliation.models.record_lookup import NO_OBJECT, RecordLookup, RecordQueries
from tests.reconciliation.model_cases import PEOPLE, build_catalogue
from tests.support import EX, format_records

CATALOGUE_TURTLE = """
:author rdfs:label "Alexandre Dumas"; :born "1802-07-24"; a :Novelist .
:son rdfs:label "Alexandre Dumas"; :born "1824-07-27"; a :Playwright .
:Novelist rdfs:subClassOf :Writer .
:apollo11 rdfs:label "Apollo 11" .
:router rdfs:label "Netwave XR-2150 Dual Band Wireless Router" . :switch rdfs:label "Netwave XS-880 Gigabit Switch" .
:philadelphia rdfs:label "Philadelphia" . :iran rdfs:label "Iran" . :northKorea rdfs:label "North Korea" .
:campus rdfs:label "University of California San Francisco" . :section rdfs:label "1.2" . :cpp rdfs:label "C++" .
"""


@pytest.fixture(scope="module")
def look_up():
    """Return the probability of each candidate of one record, by local name."""
    catalogue = build_catalogue(format_records("a", PEOPLE) + CATALOGUE_TURTLE)
    lookup = RecordLookup(build_trigram_matrix).fit(catalogue.records)
    local_names = [iri.removeprefix(EX) for iri in catalogue.iris]

    def look_up_record(name, born=None, class_names=(), requires_all_classes=False):
        values = None
        if born:
            row = {"record": 0, "property": local_names.index("born"), "object": NO_OBJECT, "path": "", "text": born}
            values = normalize_values(pl.DataFrame([row]))
        class_ids = tuple(map(local_names.index, class_names))
        queries = RecordQueries(normalize_names(pl.Series([name])), values, class_ids, requires_all_classes)
        candidates = lookup.generate_candidates(queries, 3)
        candidate_names = [local_names[term] for term in candidates.pairs.right]
        return dict(zip(candidate_names, lookup.score(candidates), strict=True))

    return look_up_record


def test_word_order_does_not_matter(look_up):
    given_name, family_name = PEOPLE[0]["name"].split()
    assert look_up(f"{family_name}, {given_name}")["a0"] > 0.9


def test_entities_with_the_same_name_share_the_probability(look_up):
    probabilities = look_up("Alexandre Dumas")
    assert probabilities["author"] == pytest.approx(probabilities["son"])
    assert sum(probabilities.values()) <= 1


def test_a_value_distinguishes_entities_with_the_same_name(look_up):
    probabilities = look_up("Alexandre Dumas", born="27/07/1824")
    assert probabilities["son"] > 0.9
    assert probabilities["author"] < 0.1


def test_a_record_without_a_name_is_retrieved_by_its_value(look_up):
    assert list(look_up("", born="1802-07-24")) == ["author"]


def test_a_conflicting_number_prevents_a_match(look_up):
    assert look_up("Apollo 11")["apollo11"] > 0.9
    assert look_up("Apollo 12")["apollo11"] < 0.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Netwave Black Router - XR2150", "router"),
        ("Philadelfia", "philadelphia"),
        ("Univ. of California, San Francisco", "campus"),
        ("C++", "cpp"),
    ],
)
def test_a_similar_name_matches_if_nothing_else_fits(name, expected, look_up):
    assert look_up(name)[expected] > 0.9


@pytest.mark.parametrize(
    "name",
    [
        *("Netwave XR-2160 Dual Band Wireless Router", "Iraq", "South Korea", "University of California San Diego"),
        *("2.1", "12", "C#", "Quixotic Zephyr"),
    ],
)
def test_the_name_of_an_absent_entity_has_no_match(name, look_up):
    assert max(look_up(name).values(), default=0) < 0.5


@pytest.mark.parametrize(
    ("class_names", "requires_all_classes", "expected"),
    [
        (["Writer"], False, {"author"}),
        (["Writer", "Playwright"], False, {"author", "son"}),
        (["Writer", "Playwright"], True, set()),
    ],
)
def test_classes_restrict_the_candidates(class_names, requires_all_classes, expected, look_up):
    actual = look_up("Alexandre Dumas", class_names=class_names, requires_all_classes=requires_all_classes)
    assert set(actual) == expected
