"""The task `type`, through the public API."""

import random
from collections import defaultdict

import pytest

import graphweld
from graphweld.rdf.vocabulary import get_local_name
from tests.entity_typing.support import UNTYPED_PEOPLE, generate_league
from tests.support import EX, ROOT, generate_word

NOTES = ROOT / "examples/notes.ttl"
PUBLISHING = ROOT / "examples/publishing.ttl"
LEAGUE = generate_league() + UNTYPED_PEOPLE


def get_asserted_classes(result):
    """Return the local names of the asserted classes, by the last path segment of the entity's IRI."""
    classes_by_entity = defaultdict(set)
    for statement in result.asserted:
        classes_by_entity[statement.subject.rpartition("/")[2]].add(get_local_name(statement.object))
    return dict(classes_by_entity)


def test_type_asserts_the_most_specific_supported_classes(write_file):
    result = graphweld.type(write_file("g.ttl", LEAGUE + ":vague a :Person ; :coaches :c3 ; :bornIn :t4 ."))
    expected = {"a": {"Player"}, "b": {"Person"}, "d": {"Player", "Coach"}, "vague": {"Coach"}}
    assert get_asserted_classes(result) == expected
    assert result.explain(EX + "a").reasons[0].signal == "subject of playsFor"
    assert result.explain(EX + "a", EX + "Town").statement.confidence < 0.1
    assert result.explain(EX + "p0", EX + "Person").statement.confidence == 1


def test_type_never_asserts_two_disjoint_classes(write_file):
    turtle = LEAGUE + ":Player owl:disjointWith :Coach . :e a :Coach, :Person ; :playsFor :c1 ."
    result = graphweld.type(write_file("g.ttl", turtle))
    actual = get_asserted_classes(result)
    assert len(actual["d"]) == 1
    assert "e" not in actual
    assert result.explain(EX + "e", EX + "Player").statement.evidence == "disjoint with a stated class"


def test_names_and_values_are_evidence(write_file):
    rng = random.Random(0)
    templates = [("River", "River", "-"), ("Hill", "Hill", "-"), ("Inn", "", "beds")]
    typed_entities = "".join(
        f':e{index} a :{class_name} ; rdfs:label "{generate_word(rng)} {label_suffix}" ; :note "{note}" . '
        for index, (class_name, label_suffix, note) in enumerate(templates * 30)
    )
    untyped_entities = ':x rdfs:label "Otter River" ; :note "-" . :y rdfs:label "Oak" ; :note "beds" .'
    path = write_file("g.ttl", typed_entities + untyped_entities)
    assert get_asserted_classes(graphweld.type(path)) == {"x": {"River"}, "y": {"Inn"}}
    assert "y" not in get_asserted_classes(graphweld.type(path, without=["values", "name"]))


def test_entities_unlike_all_typed_entities_stay_untyped(write_file):
    people = "".join(f":p{index} a :Person ; :bornIn :t{index % 5} . " for index in range(30))
    result = graphweld.type(write_file("g.ttl", people + ":new :bornIn :t1 ."))
    assert get_asserted_classes(result) == {"new": {"Person"}}
    assert "5 entities stay untyped" in result.summary


def test_random_classes_are_not_asserted(write_file):
    entity_count = 900
    rng = random.Random(0)
    triples = []
    for index in range(entity_count):
        triples.append(f":e{index} :p{rng.randrange(4)} :e{rng.randrange(entity_count)} . ")
        class_number = rng.randrange(6)
        if index % 3:
            triples.append(f":e{index} a :C{class_number} . ")
    assert len(graphweld.type(write_file("g.ttl", "".join(triples)))) < 10


@pytest.mark.parametrize("facts", [":a :wrote :b .", ":a a :Person ; :wrote :b ."])
def test_domains_and_ranges_entail_classes(write_file, facts):
    axioms = (
        ":wrote rdfs:domain :Writer ; rdfs:range [ owl:unionOf (:Novel :Poem) ] . :Writer rdfs:subClassOf :Person . "
        ":Novel rdfs:subClassOf :Text . :Poem rdfs:subClassOf :Text . "
    )
    result = graphweld.type(write_file("g.ttl", axioms + facts))
    assert get_asserted_classes(result) == {"a": {"Writer"}, "b": {"Text"}}


def test_reference_needs_no_instances():
    assert get_asserted_classes(graphweld.type(NOTES, reference=PUBLISHING, encoder="none")) == {
        "emma": {"Book"},
        "karenina": {"Book"},
        "austen": {"Writer"},
        "tolstoy": {"Writer"},
        "steventon": {"Place"},
        "brighton": {"Place"},
        "garnett": {"Translator"},
        "murray": {"Publisher"},
        "whale": {"Person"},
        "frankenstein-1931": {"Film"},
    }


@pytest.mark.usefixtures("encoder_directory")
def test_reference_may_label_its_properties_differently(write_file):
    graph = generate_league(40, is_typed=False, properties=("plays_for", "trainerOf", "birthplace"), id_prefixes="qud")
    result = graphweld.type(write_file("g.ttl", graph), reference=write_file("r.ttl", generate_league()))
    actual = get_asserted_classes(result)
    assert actual["q0"] == {"Player"}
    assert actual["q2"] == {"Person"}
    assert actual["u1"] == {"Town"}
    assert actual["d1"] == {"Club"}
    assert "like subject of playsFor" in result.explain(EX + "q0").statement.evidence


@pytest.mark.usefixtures("encoder_directory")
def test_unrelated_reference_gives_no_types(write_file):
    graph = "".join(f":m{index} :catalyses :r{index} ; :molarMass {index} . " for index in range(20))
    assert not graphweld.type(write_file("g.ttl", graph), reference=PUBLISHING)


def test_rerun_respects_decisions_and_ignores_earlier_predictions(write_file, engine):
    path = write_file("g.ttl", LEAGUE)
    first_result = engine.type(path)
    assert engine.query(f"ASK {{ <{EX}a> a <{EX}Player> }}")
    assert list(engine.type(path)) == list(first_result)

    engine.reject(EX + "a", EX + "Player")
    engine.accept(EX + "b", EX + "Coach", predicate="rdf:type")
    result = engine.type(path)
    actual = get_asserted_classes(result)
    assert actual["a"] == {"Person"}
    assert "b" not in actual
    assert result.explain(EX + "a", EX + "Player").statement.confidence == 0
    assert engine.explain(EX + "d", EX + "Club").statement.confidence < 0.1


def test_top_k_lists_further_classes_as_candidates(write_file):
    result = graphweld.type(write_file("g.ttl", LEAGUE), top_k=3)
    statuses = [statement.status for statement in result if statement.subject == EX + "a"]
    assert statuses == ["asserted", "candidate", "candidate"]


@pytest.mark.parametrize("classifier", ["trees", "neural"])
def test_etr_learns_from_the_typed_entities(write_file, classifier):
    path = write_file("g.ttl", generate_league() + ":n :playsFor :newClub ; :bornIn :newTown .")
    actual = get_asserted_classes(graphweld.type(path, method="etr", classifier=classifier, encoder="none"))
    assert actual["newClub"] == {"Club"}
    assert actual["newTown"] == {"Town"}


@pytest.mark.parametrize("classifier", ["trees", "neural"])
def test_etr_uses_a_reference_without_instances(classifier):
    result = graphweld.type(NOTES, reference=PUBLISHING, method="etr", classifier=classifier, encoder="none")
    assert get_asserted_classes(result)["emma"] == {"Book"}


@pytest.mark.parametrize("method", ["evidence", "etr"])
@pytest.mark.parametrize(
    ("turtle", "expected_message"),
    [
        ("", "no entities"),
        (":a :p :b .", "no typed entity"),
        (":a a :C .", "every entity"),
        (":a a :C ; :p :a . :C rdfs:subClassOf :D . :D rdfs:subClassOf :C . [] :p [] .", "every entity"),
        (":a a :C . :b :p 1 .", "too little"),
    ],
)
def test_summary_gives_the_cause_of_an_empty_result(write_file, turtle, expected_message, method):
    path = write_file("g.ttl", turtle)
    empty_path = write_file("r.ttl", "")
    assert expected_message in graphweld.type(path, method=method, top_k=1).summary
    assert not graphweld.type(path, reference=empty_path, method=method, encoder="none")
    assert not graphweld.type(empty_path, reference=path, method=method, encoder="none")
