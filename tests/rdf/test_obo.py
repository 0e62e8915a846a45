"""The translation of OBO files to OWL."""

import gzip

import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import ParseError
from graphweld.rdf import parsing
from graphweld.rdf.obo import translate_obo
from graphweld.rdf.obo_identifiers import OBO_IN_OWL
from graphweld.rdf.vocabulary import OBO, PREFIXES
from tests.test_fuzz import MUTATIONS_STRATEGY, mutate_text

QUERY_PREFIXES = PREFIXES | {"obo": OBO, "oio": OBO_IN_OWL, "": OBO + "PL_", "plant": OBO + "plant#"}
DOCUMENT = r"""! A comment
format-version: 1.2
ontology: plant
default-namespace: anatomy
idspace: ex http://example.org/terms/ "Examples"
import: http://example.org/other.owl
import: ro
subsetdef: slim "The slim"
synonymtypedef: abbreviation "Abbreviation" EXACT

[Term]
id: PL:1
name: leaf ! a comment
def: "A \"flat\" organ ! of a plant.\nGreen." [PMID:1 "A book, with [1]", url:http\://a.example/b] ! a comment
synonym: "folium" EXACT []
synonym: "foliage" BROAD [] {source="PMID:2"}
synonym: "needle" NARROW []
synonym: "blade" []
synonym: "LF" abbreviation []
exact_synonym: "phyllome" []
xref: MESH:D018515 "Plant Leaves"
xref: Wikipedia:Leaf shape
alt_id: PL:9
subset: slim
is_a: PL:2 {is_inferred="true"} ! organ
is_a: PL:7 {gci_relation="part_of", gci_filler="PL:3"}
relationship: part_of PL:3 ! shoot
relationship: has_blade PL:4 {minCardinality=1}
relationship: opposite_of PL:4
disjoint_from: PL:3
property_value: ex:count "5" xsd:integer
property_value: ex:page http://example.org/leaf
leaf_colour: green

[Term]
id: PL:2
name: 5" organ {x}, \
continued
namespace: other
intersection_of: PL:5
intersection_of: part_of PL:3
equivalent_to: ex:Organ
is_obsolete: false

[Term]
id: PL:old_term
is_obsolete: true
replaced_by: PL:1

[Term]
id: PL:5
union_of: PL:1
union_of: PL:3

[Typedef]
id: part_of
xref: OTHER:1
xref: BFO:0000050
is_transitive: true
is_symmetric: false
inverse_of: has_blade
transitive_over: has_blade

[Typedef]
id: has_blade
domain: PL:1
is_a: RO:0002180

[Typedef]
id: opposite_of
is_metadata_tag: true

[Instance]
id: ex:leaf1
instance_of: PL:1
relationship: part_of ex:shoot1
"""
PART_OF_SHOOT = "[ a owl:Restriction; owl:onProperty obo:BFO_0000050; owl:someValuesFrom :3 ]"


@pytest.fixture(scope="module")
def has_match():
    store = ox.Store()
    store.load(translate_obo(DOCUMENT, "plant.obo", "unused").ntriples, ox.RdfFormat.N_TRIPLES)
    return lambda pattern: bool(store.query(f"ASK {{ {pattern} }}", prefixes=QUERY_PREFIXES))


@pytest.mark.parametrize(
    "pattern",
    [
        "obo:plant.owl a owl:Ontology; owl:imports <http://example.org/other.owl>, obo:ro.owl",
        ':1 a owl:Class; rdfs:label "leaf"; oio:id "PL:1"; oio:hasAlternativeId "PL:9"; oio:inSubset plant:slim',
        r':1 obo:IAO_0000115 "A \"flat\" organ ! of a plant.\nGreen."',
        '[] owl:annotatedSource :1; owl:annotatedProperty obo:IAO_0000115; oio:hasDbXref "PMID:1", "url:http://a.example/b"',
        ':1 oio:hasExactSynonym "folium", "phyllome", "LF"; oio:hasRelatedSynonym "blade"',
        ':1 oio:hasBroadSynonym "foliage"; oio:hasNarrowSynonym "needle"',
        '[] owl:annotatedTarget "foliage"; oio:source "PMID:2"',
        '[] owl:annotatedTarget "LF"; oio:hasSynonymType plant:abbreviation',
        ':1 oio:hasDbXref "MESH:D018515", "Wikipedia:Leaf shape"',
        ':1 oio:hasOBONamespace "anatomy" . :2 oio:hasOBONamespace "other"',
        f":1 rdfs:subClassOf :2, {PART_OF_SHOOT}; owl:disjointWith :3",
        f"[ owl:intersectionOf (:1 {PART_OF_SHOOT}) ] rdfs:subClassOf :7",
        ":1 rdfs:subClassOf [ owl:onProperty plant:has_blade; owl:minQualifiedCardinality 1; owl:onClass :4 ]",
        ":1 plant:opposite_of :4 . plant:opposite_of a owl:AnnotationProperty",
        ":1 <http://example.org/terms/count> 5; <http://example.org/terms/page> <http://example.org/leaf>",
        ':1 oio:leaf_colour "green" . oio:leaf_colour a owl:AnnotationProperty',
        r':2 rdfs:label "5\" organ {x}, continued"',
        f":2 owl:equivalentClass [ owl:intersectionOf (:5 {PART_OF_SHOOT}) ], <http://example.org/terms/Organ>",
        ":5 owl:equivalentClass [ owl:unionOf (:1 :3) ]",
        f"<{OBO}PL_#old_term> owl:deprecated true; obo:IAO_0100001 :1",
        'obo:BFO_0000050 a owl:ObjectProperty, owl:TransitiveProperty; oio:shorthand "part_of"',
        "obo:BFO_0000050 owl:inverseOf plant:has_blade; owl:propertyChainAxiom (obo:BFO_0000050 plant:has_blade)",
        "plant:has_blade rdfs:domain :1; rdfs:subPropertyOf obo:RO_0002180",
        "<http://example.org/terms/leaf1> a owl:NamedIndividual, :1; obo:BFO_0000050 <http://example.org/terms/shoot1>",
    ],
)
def test_translation_states_each_clause(pattern, has_match):
    assert has_match(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        ":1 rdfs:subClassOf :7",
        ":2 owl:deprecated ?value",
        "?s a owl:SymmetricProperty",
        ':2 oio:hasOBONamespace "anatomy"',
    ],
)
def test_translation_states_nothing_false(pattern, has_match):
    assert not has_match(pattern)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("plant.obo.gz", gzip.compress(DOCUMENT.encode())),
        ("plant.owl", DOCUMENT.encode()),
        ("plant.OBO", DOCUMENT.replace("\n", "\r\n").encode("utf-16")),
    ],
    ids=["compressed", "other extension", "Windows"],
)
def test_read_rdf_accepts_each_file_variant(file_name, content, write_file):
    actual = parsing.read_rdf(write_file(file_name, content))
    assert actual.data == translate_obo(DOCUMENT, "plant.obo", "unused").ntriples
    assert actual.prefixes["ex"] == "http://example.org/terms/"


def test_file_without_a_header_takes_its_ontology_from_the_file_name(write_file):
    actual = parsing.read_rdf(write_file("my terms.obo", "[Typedef]\nid: near\n"))
    assert f"<{OBO}my%20terms#near>".encode() in actual.data


def test_omitted_content_is_reported():
    actual = translate_obo("owl-axioms: Ontology()\n[Annotation]\nid: a\n", "a.obo", "a")
    assert len(actual.notes) == 2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[Term]\nid: A:1\nleaf", "line 3: expected a clause"),
        ("[Term]\nid: A:1\n\n[Term]\nname: leaf", "line 4: this stanza has no id"),
        ("[Term]\nid: A:1\n\nid: A:2", "line 4: this is the second id"),
        ("id: A:1", "line 1: this id is outside a stanza"),
        ('[Term]\nid: A:1\ndef: "A leaf []', 'line 3: a " in the value of def is not closed'),
        ("[Term]\nid: A:1\nsynonym: leaf EXACT []", "line 3: synonym needs one text in double quotes"),
        ("[Term]\nid: A:1\nrelationship: part_of ! shoot", "line 3: the target of relationship is missing"),
        ("[Term]\nid: A:1\nis_obsolete: yes", "line 3: is_obsolete must be true or false"),
        ("idspace: A terms", "line 1: 'terms' is not an IRI"),
    ],
)
def test_invalid_document_is_rejected_with_its_line(text, expected_message):
    with pytest.raises(ParseError, match=f"a.obo, {expected_message}"):
        translate_obo(text, "a.obo", "a")


@given(st.lists(MUTATIONS_STRATEGY, min_size=1, max_size=3))
def test_mutated_document_gives_valid_rdf_or_a_line(mutation_lists):
    text = mutate_text(DOCUMENT, [mutation for mutations in mutation_lists for mutation in mutations])
    try:
        ntriples = translate_obo(text, "a.obo", "a").ntriples
    except ParseError as error:
        assert error.line
    else:
        assert list(ox.parse(ntriples, ox.RdfFormat.N_TRIPLES))
