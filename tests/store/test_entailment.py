"""What subclasses, subproperties, inverses and SKOS mappings add to the merged view."""

from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphweld import Engine
from graphweld.store.entailment import INVERSE_OF, SUBCLASS_OF, SUBPROPERTY_OF, TYPE, Hierarchy
from tests.store.integration import insert_sources, select_values, write_integration
from tests.support import EX

PROPERTIES = ["<p>", "<q>", "<r>"]
RESOURCES = ["<C>", "<D>", "<E>", "_:x"]
AXIOMS = [
    *product(RESOURCES[:3], [SUBCLASS_OF], RESOURCES[:3]),
    *product(PROPERTIES, [SUBPROPERTY_OF, INVERSE_OF], PROPERTIES),
    *product(PROPERTIES, [SUBPROPERTY_OF], [TYPE]),
]
FACTS = list(product(RESOURCES, [*PROPERTIES, TYPE], [*RESOURCES, '"a b"']))


def apply_rules_to_fixed_point(axioms, facts):
    closure = set(facts)
    while True:
        size = len(closure)
        for (subject, predicate, object_), (left, relation, right) in product(list(closure), axioms):
            if relation == SUBCLASS_OF and (predicate, object_) == (TYPE, left):
                closure.add((subject, TYPE, right))
            elif relation == SUBPROPERTY_OF and predicate == left:
                closure.add((subject, right, object_))
            elif relation == INVERSE_OF and predicate in (left, right) and object_ in RESOURCES:
                closure.add((object_, right if predicate == left else left, subject))
        if len(closure) == size:
            return closure


@settings(max_examples=200)
@given(st.sets(st.sampled_from(AXIOMS), max_size=7), st.sets(st.sampled_from(FACTS), max_size=5))
def test_entailed_triples_are_the_fixed_point_of_the_rules(axioms, facts):
    premises = set(map(" ".join, facts))
    actual = premises | Hierarchy(map(" ".join, axioms)).entail_triples(premises)
    assert actual == set(map(" ".join, apply_rules_to_fixed_point(axioms, facts)))


@pytest.mark.parametrize("relation", [SUBCLASS_OF, SUBPROPERTY_OF])
def test_long_cycle_entails_each_triple_once(relation):
    terms = [f"<t{index}>" for index in range(20_000)]
    hierarchy = Hierarchy(f"{narrower} {relation} {broader}" for narrower, broader in pairwise([*terms, terms[0]]))
    premise = f"<x> {TYPE} <t0>" if relation == SUBCLASS_OF else "<x> <t0> <y>"
    assert len(list(hierarchy.iter_entailments([premise]))) == len(terms) - 1


def test_confidence_is_that_of_the_best_path():
    edges = {("<A>", "<B>"): 0.9, ("<B>", "<C>"): 0.8, ("<A>", "<C>"): 0.6}
    confidences = {f"{narrower} {SUBCLASS_OF} {broader}": value for (narrower, broader), value in edges.items()}
    entailments = Hierarchy(confidences, confidences).iter_entailments([f"<x> {TYPE} <A>"])
    actual = {triple.split()[-1]: confidence for _, triple, confidence in entailments}
    assert actual == pytest.approx({"<B>": 0.9, "<C>": 0.72})


def test_broader_class_is_complete_and_narrower_class_is_right(engine):
    insert_sources(
        engine,
        a=":stent a :Implant . :Implant rdfs:subClassOf :MedicalDevice, [ a owl:Restriction ]",
        b=":toaster a :Device . :Device rdfs:subClassOf :Product",
    )
    write_integration(engine, ":MedicalDevice rdfs:subClassOf :Device")
    assert select_values(engine, "SELECT ?x { ?x a :Product }") == ["stent", "toaster"]
    assert select_values(engine, "SELECT ?x { ?x a :MedicalDevice }") == ["stent"]
    assert len(select_values(engine, "SELECT ?class { :stent a ?class }")) == 4
    assert select_values(engine, "SELECT ?x { ?x a :Product }", merged=False) == []

    engine.reject(EX + "MedicalDevice", EX + "Device")
    assert select_values(engine, "SELECT ?x { ?x a :Product }") == ["toaster"]
    engine.retract(EX + "MedicalDevice", EX + "Device")
    engine.reject(EX + "stent", EX + "Device", predicate="rdf:type")
    assert select_values(engine, "SELECT ?x { ?x a :Device }") == ["toaster"]


def test_subproperties_and_inverses_chain_across_merged_entities(engine):
    insert_sources(engine, a=':ann :father :bob, "unknown" . :bob a :Man', b=":robert :child :cat . :dan :parent :eve")
    write_integration(engine, ":father rdfs:subPropertyOf :parent", ":bob owl:sameAs :robert")
    engine.accept(EX + "parent", EX + "child", predicate="owl:inverseOf")
    assert select_values(engine, "SELECT ?x ?y { ?x :child ?y }") == ["bob ann", "bob cat", "eve dan"]
    assert select_values(engine, "SELECT ?x ?y { ?x :parent ?y }") == ["ann bob", "ann unknown", "cat bob", "dan eve"]
    assert select_values(engine, "SELECT DISTINCT ?x { ?x :father ?y }") == ["ann"]


def test_skos_mappings_extend_the_hierarchy_and_are_not_transitive():
    engine = Engine()
    insert_sources(engine, a=":book :about :pug . :pug skos:broader :dog", b=":animal skos:narrower :mammal")
    write_integration(engine, ":mammal skos:narrowMatch :dog")
    assert select_values(engine, "SELECT ?c { :book :about/skos:broader* ?c }") == ["animal", "dog", "mammal", "pug"]
    assert select_values(engine, "SELECT ?x ?y { ?x skos:broadMatch ?y }") == ["dog mammal"]
    assert select_values(engine, "SELECT ?c { :animal skos:narrower ?c }") == ["mammal"]
    assert select_values(engine, "SELECT ?c { :book :about ?c }") == ["pug"]


def test_properties_that_are_matched_with_rdf_type_and_subclass_entail_types():
    engine = Engine()
    insert_sources(engine, a=":rex :P31 :Dog . :Dog :P279 :Animal", b=":tom a :Cat . :Cat rdfs:subClassOf :Animal")
    write_integration(engine, ":P31 owl:equivalentProperty rdf:type", ":P279 owl:equivalentProperty rdfs:subClassOf")
    assert select_values(engine, "SELECT ?x { ?x a :Animal }") == ["rex", "tom"]
    assert select_values(engine, "SELECT ?x { ?x :P31 :Animal }") == ["rex", "tom"]


def test_no_identity_link_is_entailed():
    engine = Engine()
    insert_sources(engine, a=":x :alias :y", b=":y a :Thing")
    write_integration(engine, ":alias rdfs:subPropertyOf owl:sameAs")
    assert select_values(engine, "SELECT * { ?x owl:sameAs ?y }") == []
