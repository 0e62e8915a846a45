"""The task `match`, through the public API."""

import random

import pytest
from scipy.special import expit

import graphweld
from graphweld.rdf.vocabulary import OWL, SKOS
from tests.ontology_matching.support import LEFT_NS, RIGHT_NS, declare_classes, get_matched_names
from tests.support import LIBRARY, SHOP, generate_people, generate_word


def test_predicate_depends_on_the_kinds_of_the_terms(match_turtle):
    result = match_turtle(
        "x:Book a owl:Class . x:cites a owl:ObjectProperty . x:editor a owl:ObjectProperty . x:Poetry a skos:Concept . "
        "x:title a owl:DatatypeProperty . x:Review a owl:Class .",
        "x:Books a rdfs:Class . x:cites a rdf:Property . x:hasEditor a owl:DatatypeProperty . x:c1 a skos:Concept ; "
        'skos:prefLabel "poetry" . x:has_title a owl:DatatypeProperty . x:review a owl:ObjectProperty .',
    )
    assert {(statement.subject.removeprefix(LEFT_NS), statement.predicate) for statement in result} == {
        ("Book", OWL + "equivalentClass"),
        ("cites", OWL + "equivalentProperty"),
        ("title", OWL + "equivalentProperty"),
        ("editor", SKOS + "exactMatch"),
        ("Poetry", SKOS + "exactMatch"),
    }


@pytest.mark.parametrize(
    ("left_name", "right_name"),
    [
        ("ProgramChair", "chair_of_the_program"),
        ("Organisation", "Organization"),
        ("E-mail", "Email"),
        ("FirstVertebra", "vertebra_1"),
        ("PCMember", "ProgramCommitteeMember"),
        ("E21_Person", "person"),
        ("Café", "CAFES"),
    ],
)
def test_variants_of_a_label_match(match_turtle, left_name, right_name):
    result = match_turtle(declare_classes(f"{left_name} Tree Stone"), declare_classes(f"{right_name} Tree Stone"))
    assert (left_name, right_name) in get_matched_names(result)


def test_synonyms_match_as_literals_and_as_nodes(match_turtle):
    has_synonym = "<http://www.geneontology.org/formats/oboInOwl#hasRelatedSynonym>"
    result = match_turtle(
        'x:T_0001 a owl:Class ; rdfs:label "kneecap" . x:T_0002 a owl:Class ; rdfs:label "shin bone" .',
        f'x:T_0002 a owl:Class ; rdfs:label "patella" ; {has_synonym} x:n1 . x:n1 rdfs:label "Kneecap" . '
        'x:T_0001 a owl:Class ; rdfs:label "tibia" ; skos:altLabel "shin bone" .',
    )
    assert get_matched_names(result) == {("T_0001", "T_0002"), ("T_0002", "T_0001")}


def test_opaque_identifiers_are_not_evidence(match_turtle):
    assert not match_turtle(declare_classes("Q5 P31 GO_0008150"), declare_classes("Q7 P31 GO_0008150")).asserted


def test_domains_disambiguate_equal_labels(match_turtle):
    def format_ontology(person_property, book_property):
        return declare_classes("Person Book") + "".join(
            f'x:{name} a owl:DatatypeProperty ; rdfs:label "title" ; rdfs:domain x:{domain} . '
            for name, domain in ((person_property, "Person"), (book_property, "Book"))
        )

    result = match_turtle(format_ontology("p1", "p2"), format_ontology("p2", "p1"))
    assert get_matched_names(result) >= {("p1", "p2"), ("p2", "p1")}


def test_equal_label_outranks_similar_label_with_schema_org_domains(match_turtle):
    result = match_turtle(
        "x:birthDate rdfs:domain x:Animal . x:birthYear rdfs:domain x:Person . x:Person rdfs:subClassOf x:Animal .",
        "x:birthDate a rdf:Property ; schema:domainIncludes x:Person, x:Character ; schema:rangeIncludes schema:Date . "
        "schema:Date a schema:DataType .",
    )
    assert get_matched_names(result) == {("Person", "Person"), ("birthDate", "birthDate")}


def test_scrambled_labels_match_by_structure(match_turtle):
    class_count = 25
    property_count = 40
    rng = random.Random(1)
    parent_ids = [rng.randrange(class_id) for class_id in range(1, class_count)]
    signatures = [(rng.randrange(class_count), rng.randrange(class_count)) for _ in range(property_count)]
    left_names = [generate_word(rng, 4) for _ in range(class_count + property_count)]
    right_names = [generate_word(rng, 4) for _ in range(class_count + property_count)]

    def format_ontology(names):
        axioms = [
            f"x:{names[class_id]} rdfs:subClassOf x:{names[parent_id]} . "
            for class_id, parent_id in enumerate(parent_ids, 1)
        ]
        axioms += [
            f"x:{names[property_id]} rdfs:domain x:{names[domain_id]} ; rdfs:range x:{names[range_id]} . "
            for property_id, (domain_id, range_id) in enumerate(signatures, class_count)
        ]
        return "".join(axioms)

    ontologies = format_ontology(left_names), format_ontology(right_names)
    actual = get_matched_names(match_turtle(*ontologies))
    assert actual <= set(zip(left_names, right_names, strict=True))
    assert len(actual) > 55
    assert not get_matched_names(match_turtle(*ontologies, without="shape"))


def test_data_without_a_schema_matches_by_instances(match_turtle):
    def format_people(class_name, property_names):
        triples = []
        for index, person in enumerate(generate_people(40)):
            triples.append(f"x:e{index} a x:{class_name} . ")
            for name, value in zip(property_names, person.values(), strict=True):
                triples.append(f'x:e{index} x:{name} "{value}" . ')
        return "".join(triples)

    left = format_people("Client", ["called", "born", "town", "phone"])
    right = format_people("Kunde", ["f1", "f2", "f3", "f4"])
    result = match_turtle(left, right)
    expected = {("Client", "Kunde"), ("called", "f1"), ("born", "f2"), ("town", "f3"), ("phone", "f4")}
    assert get_matched_names(result) == expected
    assert "40 instances" in result.summary
    assert not get_matched_names(match_turtle(left, right, without="instances"))


def test_match_respects_stated_equivalences_seeds_and_decisions(write_ontologies, tmp_path):
    paths = write_ontologies(
        declare_classes("Car Lorry Bike Boat") + f"x:Car owl:equivalentClass <{RIGHT_NS}Auto> .",
        declare_classes("Auto Truck Bike Boat Ship"),
    )
    with graphweld.Engine(tmp_path / "store") as engine:
        result = engine.match(*paths, encoder="none", seeds=[(LEFT_NS + "Lorry", RIGHT_NS + "Truck")])
        assert get_matched_names(result) == {("Car", "Auto"), ("Lorry", "Truck"), ("Bike", "Bike"), ("Boat", "Boat")}
        assert result.explain(LEFT_NS + "Car").statement.confidence == 1
        assert engine.explain(LEFT_NS + "Boat", RIGHT_NS + "Ship").statement.confidence < 0.1

        engine.reject(RIGHT_NS + "Bike", LEFT_NS + "Bike")
        assert not engine.query(f"ASK {{ <{LEFT_NS}Bike> owl:equivalentClass ?class }}")
        assert get_matched_names(engine.match(*paths, encoder="none")) == {("Car", "Auto"), ("Boat", "Boat")}
        assert len(engine.runs()) == 1


def test_class_and_property_have_confidence_zero(match_turtle):
    result = match_turtle("x:Review a owl:Class .", "x:review a owl:ObjectProperty .")
    statement = result.explain(LEFT_NS + "Review", RIGHT_NS + "review").statement
    assert statement.confidence == 0
    assert "a class never matches a property" in statement.evidence


def test_reason_weights_sum_to_the_log_odds():
    for statement in graphweld.match(LIBRARY, SHOP, encoder="none", top_k=2):
        log_odds = sum(reason.weight for reason in statement.reasons)
        assert expit(log_odds) == pytest.approx(statement.confidence, abs=0.06)


@pytest.mark.parametrize("method", ["evidence", "etr"])
@pytest.mark.parametrize(
    "turtle",
    [
        "",
        "x:Tree rdfs:subClassOf x:Plant . x:Plant rdfs:subClassOf x:Tree, x:Plant .",
        "<http://example.org/o> a owl:Ontology ; owl:imports <missing.owl> .",
        'x:Q1 a owl:Class . x:Q2 a owl:Class ; rdfs:label "", "?!" .',
        "x:Tree owl:disjointWith x:Tree ; rdfs:subClassOf [ owl:onProperty [ owl:inverseOf x:p ] ; owl:hasValue 1 ] .",
        "x:p rdfs:domain [ owl:unionOf _:list ] . _:list rdf:first x:Tree ; rdf:rest _:list .",
        'x:e x:p "v", <<( x:e x:p x:e )>> ; a x:e . [] x:p [] .',
    ],
)
def test_match_accepts_degenerate_ontologies(match_turtle, turtle, method):
    assert not get_matched_names(match_turtle(turtle, declare_classes("Harbour"), method=method))
    assert not get_matched_names(match_turtle(declare_classes("Harbour"), turtle, method=method, top_k=2))
    left = turtle + declare_classes("Harbour Ship")
    right = turtle + declare_classes("Harbour Ships")
    assert ("Harbour", "Harbour") in get_matched_names(match_turtle(left, right, method=method))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--encoder", "nowhere"], "nowhere'. It lacks config.json"),
        (["--without", "colour"], "without must be one of"),
        (["--method", "etr", "--without", "shape", "--encoder", "none"], "horizontal"),
    ],
)
def test_match_rejects_invalid_options(run_cli, arguments, expected_message):
    _, stderr = run_cli("match", LIBRARY, SHOP, *arguments, status=1)
    assert expected_message in stderr


def test_unrelated_real_ontologies_have_at_most_one_match(data_directory):
    result = graphweld.match(data_directory / "match/biblio/101.rdf", data_directory / "match/anatomy/mouse.owl.gz")
    assert len(result) <= 1


@pytest.mark.parametrize(("method", "classifier"), [("evidence", "trees"), ("etr", "trees"), ("etr", "neural")])
def test_match_learns_from_reference_alignments(data_directory, method, classifier):
    directory = data_directory / "match/biblio"
    paths = directory / "101.rdf", directory / "304.rdf"
    options = {"method": method, "classifier": classifier, "encoder": "none"}
    training_sets = [
        (directory / "101.rdf", directory / f"{number}.rdf", directory / f"gold/{number}.tsv") for number in (302, 303)
    ]
    trained = graphweld.match(*paths, train=training_sets, **options)
    untrained = graphweld.match(*paths, train=[], **options)
    assert [statement.confidence for statement in trained] != [statement.confidence for statement in untrained]
    assert trained.evaluate(directory / "gold/304.tsv", complete=True).f1 > 0.65
    assert untrained.evaluate(directory / "gold/304.tsv", complete=True).f1 > 0.65
