"""The ontologies and worlds of owlready2 as sources."""

import types

import owlready2
import pytest

from graphweld import Engine, InputError
from graphweld.rdf import parsing
from tests.support import EX

LABEL = 'a "big"\r\ncat \\'


def create_ontology(world, name, class_name):
    ontology = world.get_ontology(f"{EX}{name}#")
    with ontology:
        types.new_class(class_name, (owlready2.Thing,)).label = [owlready2.locstr(LABEL, "en")]
    return ontology


def list_labels(source):
    with Engine() as engine:
        engine.load(source)
        rows = engine.query("SELECT * { ?class a owl:Class; rdfs:label ?label } ORDER BY ?class")
    return [(row["class"].value, row["label"].value) for row in rows]


@pytest.fixture
def world():
    world = owlready2.World()
    create_ontology(world, "zoo", "Lion").imported_ontologies.append(create_ontology(world, "fauna", "Tiger"))
    yield world
    world.close()


def test_ontology_excludes_its_imports(world):
    assert list_labels(world.get_ontology(EX + "zoo#")) == [(EX + "zoo#Lion", LABEL)]


def test_world_gives_the_triples_of_all_its_ontologies(world):
    assert list_labels(world) == [(EX + "fauna#Tiger", LABEL), (EX + "zoo#Lion", LABEL)]


def test_ontology_name_is_a_prefix(world):
    assert parsing.read_rdf(world.get_ontology(EX + "zoo#")).prefixes == {"zoo": EX + "zoo#"}


def test_unloaded_ontology_is_rejected(world):
    with pytest.raises(InputError, match=r"is empty. Call its method load\(\)"):
        parsing.read_rdf(world.get_ontology(EX + "unloaded.owl"))
