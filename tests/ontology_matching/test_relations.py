"""`match` with relations="all", on schemas without instances."""

import random

import pytest
from scipy.special import expit

import graphweld
from graphweld.evidence import Origin
from graphweld.rdf.vocabulary import RDFS
from tests.ontology_matching.support import LEFT_NS, RIGHT_NS, declare_classes, format_hierarchy, get_relations

DEVICES = declare_classes("Person MedicalDevice Vehicle"), declare_classes("Person Device ElectricVehicle")
DEVICE_RELATIONS = {
    ("a:Person", "equivalentClass", "b:Person"),
    ("a:MedicalDevice", "subClassOf", "b:Device"),
    ("b:ElectricVehicle", "subClassOf", "a:Vehicle"),
}


def test_subsumptions_are_asserted_only_on_request(match_turtle):
    assert get_relations(match_turtle(*DEVICES, relations="all")) == DEVICE_RELATIONS
    assert get_relations(match_turtle(*DEVICES)) == {("a:Person", "equivalentClass", "b:Person")}


def test_concepts_get_the_predicates_of_skos(match_turtle):
    left, right = (turtle.replace("owl:Class", "skos:Concept") for turtle in DEVICES)
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("a:Person", "exactMatch", "b:Person"),
        ("a:MedicalDevice", "broadMatch", "b:Device"),
        ("a:Vehicle", "narrowMatch", "b:ElectricVehicle"),
    }


def test_only_the_most_specific_subsumption_is_asserted(match_turtle):
    right = format_hierarchy({"chair": ["office chair"], "sofas and benches": []})
    left = format_hierarchy({"leather office chair": [], "armchair": [], "garden bench": [], "chair cover": []})
    assert get_relations(match_turtle(left, right, relations="all")) == {
        ("a:leather_office_chair", "subClassOf", "b:office_chair"),
        ("a:armchair", "subClassOf", "b:chair"),
        ("a:garden_bench", "subClassOf", "b:sofas_and_benches"),
    }


def test_repeated_label_is_read_with_its_parent(match_turtle):
    def format_directory(children_by_parent):
        return "".join(
            f'x:{parent}{child} rdfs:label "{child}" ; rdfs:subClassOf x:{parent} . '
            for parent, children in children_by_parent.items()
            for child in children
        )

    left = format_directory({"Men": ["WalkingBoots"], "Women": ["RidingBoots"]})
    right = format_directory({"MenShoes": ["Boots"], "WomenShoes": ["Boots"]})
    actual = get_relations(match_turtle(left, right, relations="all"))
    assert {triple for triple in actual if "Boots" in triple[0]} == {
        ("a:MenWalkingBoots", "subClassOf", "b:MenShoesBoots"),
        ("a:WomenRidingBoots", "subClassOf", "b:WomenShoesBoots"),
    }


def test_negated_or_privative_label_is_not_narrower(match_turtle):
    left = format_hierarchy({"non-metal": [], "fake fur": [], "non-Hodgkin lymphoma": []})
    right = format_hierarchy({"metal": [], "fur": [], "lymphoma": ["Hodgkin lymphoma"]})
    actual = get_relations(match_turtle(left, right, relations="all"))
    assert {triple for triple in actual if triple[0].startswith("a:")} == {
        ("a:non_Hodgkin_lymphoma", "subClassOf", "b:lymphoma")
    }


def test_synonym_scope_gives_the_direction(match_turtle):
    left = (
        declare_classes("Fjord Hill") + 'x:Fjord obo:hasBroadSynonym "inlet" . x:Hill obo:hasNarrowSynonym "drumlin" .'
    )
    assert get_relations(match_turtle(left, declare_classes("Inlet Drumlin"), relations="all")) == {
        ("a:Fjord", "subClassOf", "b:Inlet"),
        ("b:Drumlin", "subClassOf", "a:Hill"),
    }


def test_stated_subsumption_is_certain(match_turtle):
    left = "x:Rye a skos:Concept ; skos:broadMatch b:Grain . x:Oat a skos:Concept ; skos:broadMatch :cereal ."
    right = "x:Grain a skos:Concept ; skos:exactMatch :cereal ."
    result = match_turtle(left, right, relations="all")
    assert get_relations(result) == {("a:Rye", "broadMatch", "b:Grain"), ("a:Oat", "broadMatch", "b:Grain")}
    assert {(item.confidence, item.origin) for item in result} == {(1, Origin.STATED), (1, Origin.IMPLIED)}


def test_related_match_excludes_a_subsumption(match_turtle):
    left = "x:SeaLion a skos:Concept ; skos:relatedMatch b:Lion ."
    assert not match_turtle(left, "x:Lion a skos:Concept .", relations="all").asserted


def test_disjointness_excludes_a_subsumption(match_turtle):
    left = "x:SeaHorse rdfs:subClassOf x:Fish . x:Fish owl:disjointWith x:Mammal ."
    right = "x:Horse rdfs:subClassOf x:Mammal ."
    actual = get_relations(match_turtle(left, right, relations="all", without="hierarchy"))
    assert actual == {("a:Mammal", "equivalentClass", "b:Mammal")}


def test_labels_and_signatures_relate_properties(match_turtle):
    def declare_property(name, domain, range_):
        return f"x:{name} a owl:ObjectProperty ; rdfs:domain x:{domain} ; rdfs:range x:{range_} . "

    left = declare_property("hasEditor", "Book", "Person") + declare_property("firstAuthor", "Book", "Person")
    right = declare_property("isEditorOf", "Person", "Book") + declare_property("author", "Book", "Person")
    actual = get_relations(
        match_turtle(
            left + "x:firstName a owl:DatatypeProperty .", right + "x:name a owl:DatatypeProperty .", relations="all"
        )
    )
    assert {triple for triple in actual if triple[1] != "equivalentClass"} == {
        ("a:hasEditor", "inverseOf", "b:isEditorOf"),
        ("a:firstAuthor", "subPropertyOf", "b:author"),
    }


def test_reason_weights_of_a_subsumption_sum_to_its_log_odds(match_turtle):
    statement = (
        match_turtle(*DEVICES, relations="all").explain(RIGHT_NS + "Device", LEFT_NS + "MedicalDevice").statement
    )
    assert statement.predicate == RDFS + "subClassOf"
    assert '"Medical Device" ~ "Device"' in statement.evidence
    assert expit(sum(reason.weight for reason in statement.reasons)) == pytest.approx(statement.confidence, abs=0.02)


def test_decisions_on_subsumptions_outlive_a_run(write_ontologies):
    left_path, right_path = write_ontologies(*DEVICES)
    with graphweld.Engine(progress=False) as engine:
        engine.match(left_path, right_path, relations="all", encoder="none")
        assert RDFS + "subClassOf" in {item.statement.predicate for item in engine.review()}
        assert engine.explain(LEFT_NS + "Vehicle", RIGHT_NS + "ElectricVehicle").statement.subject.startswith(RIGHT_NS)

        engine.reject(RIGHT_NS + "Device", LEFT_NS + "MedicalDevice")
        engine.accept(LEFT_NS + "Person", RIGHT_NS + "Person", predicate="rdfs:subClassOf")
        assert get_relations(engine.match(right_path, left_path, relations="all", encoder="none")) == {
            ("a:Person", "subClassOf", "b:Person"),
            ("b:ElectricVehicle", "subClassOf", "a:Vehicle"),
        }


@pytest.mark.parametrize("seed", range(4))
def test_subsumptions_form_no_cycle_with_random_hierarchies(match_turtle, seed):
    rng = random.Random(seed)

    def generate_parents():
        labels = {
            " ".join([*rng.sample(["red", "large", "wooden"], rng.randint(0, 2)), rng.choice(["box", "table"])])
            for _ in range(12)
        }
        labels = rng.sample(sorted(labels), len(labels))
        return {label: rng.choice(labels[:index]) for index, label in enumerate(labels) if index}

    hierarchies = {"a:": generate_parents(), "b:": generate_parents()}
    turtles = [
        "".join(format_hierarchy({parent: [child]}) for child, parent in parents.items())
        for parents in hierarchies.values()
    ]
    relations = get_relations(match_turtle(*turtles, relations="all"))
    edges = {(subject, object_) for subject, _, object_ in relations}
    edges |= {(object_, subject) for subject, predicate, object_ in relations if predicate == "equivalentClass"}
    for prefix, parents in hierarchies.items():
        edges |= {
            (prefix + child.replace(" ", "_"), prefix + parent.replace(" ", "_")) for child, parent in parents.items()
        }
    while new_edges := {(first, last) for first, middle in edges for start, last in edges if middle == start} - edges:
        edges |= new_edges
    assert relations
    assert not [triple for triple in relations if triple[1] == "subClassOf" and (triple[2], triple[0]) in edges]
