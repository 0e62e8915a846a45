"""`type` leaves an entity untyped if it resembles no typed one, and still types those that merely differ a little."""

import random

import pytest

import graphweld
from tests.support import EX, generate_word

FILM = "name", "country", "year", "runtime", "studio"
PERSON = "name", "country", "birthDate", "spouse"
STUDIO = "name", "employees"


def generate_entities(prefix, count, properties, class_name=None):
    """Return Turtle for the entities `prefix`0, `prefix`1 and so on, each with a value of every property."""
    rng = random.Random(prefix)
    lines = []
    for index in range(count):
        value_by_property = {
            "name": f'"{generate_word(rng)} {generate_word(rng)}"',
            "country": f":country{rng.randrange(8)}",
            "studio": f":studio{rng.randrange(10)}",
            "spouse": f":{prefix}{index ^ 1}",
        }
        facts = [f":{name} {value_by_property.get(name, rng.randrange(3000))}" for name in properties]
        if class_name:
            facts.append(f"a :{class_name}")
        lines.append(f":{prefix}{index} {' ; '.join(facts)} .\n")
    return "".join(lines)


def generate_examples(film_count=120, has_studios=True):
    studios = generate_entities("studio", 10, STUDIO, "Studio") if has_studios else ""
    return generate_entities("example", film_count, FILM, "Film") + studios


def list_classes(result, prefix):
    return [item.object.removeprefix(EX) for item in result.asserted if item.subject.startswith(EX + prefix)]


@pytest.fixture(params=["own classes", "reference"])
def run_type(request, write_file):
    def run_on_examples(examples, untyped_entities, **options):
        if request.param == "reference":
            options["reference"] = write_file("reference.ttl", examples)
            examples = ""
        return graphweld.type(write_file("graph.ttl", examples + untyped_entities), encoder="none", **options)

    return run_on_examples


@pytest.mark.parametrize(
    ("film_count", "has_studios", "person_count", "person_properties"),
    [
        (120, True, 30, PERSON),
        (120, False, 30, PERSON),
        (120, True, 1, PERSON),
        (15, True, 200, PERSON),
        (120, True, 30, ("name", "country", "birthDate")),
        (120, True, 30, ("name", "country", "year", "birthDate", "spouse", "height")),
    ],
)
def test_entities_of_an_unseen_class_stay_untyped(run_type, film_count, has_studios, person_count, person_properties):
    untyped = generate_entities("film", 10, FILM) + generate_entities("person", person_count, person_properties)
    result = run_type(generate_examples(film_count, has_studios), untyped)
    assert list_classes(result, "person") == []
    assert list_classes(result, "film") == ["Film"] * 10


def test_an_unseen_class_is_recognised_without_any_untyped_entity_of_a_seen_one(run_type):
    result = run_type(generate_examples(), generate_entities("person", 30, PERSON))
    assert list_classes(result, "person") == []
    assert "unlike the typed entities" in result.explain(EX + "person0", EX + "Film").statement.evidence


def test_etr_leaves_an_unseen_class_untyped(run_type):
    untyped = generate_entities("film", 10, FILM) + generate_entities("person", 30, PERSON)
    result = run_type(generate_examples(), untyped, method="etr")
    assert list_classes(result, "person") == []
    assert list_classes(result, "film") == ["Film"] * 10


@pytest.mark.parametrize(
    "properties", [(*FILM, "barcode"), (*FILM, "barcode", "price", "shelf"), ("runtime", "studio")]
)
@pytest.mark.parametrize("count", [3, 150])
def test_further_or_missing_properties_do_not_make_an_entity_novel(run_type, properties, count):
    result = run_type(generate_examples(), generate_entities("film", count, properties))
    assert list_classes(result, "film") == ["Film"] * count


def test_entities_that_are_only_mentioned_are_typed(write_file):
    mentions = "".join(f":example{index} :studio :mentioned{index} . " for index in range(20))
    result = graphweld.type(write_file("graph.ttl", generate_examples() + mentions))
    assert list_classes(result, "mentioned") == ["Studio"] * 20
