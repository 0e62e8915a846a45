"""The relations and negations of SSSOM and the Alignment format, and their meaning in seeds and gold standards."""

import csv
import io

import pytest
import rdflib
import yaml
from hypothesis import given
from hypothesis import strategies as st

from graphweld import ParseError, Result, Statement, evaluate, read_result
from graphweld.pipeline.seeds import read_seeds
from graphweld.rdf.vocabulary import OBO, OWL, RDF_TYPE, RDFS, SAME_AS, SKOS
from graphweld.results.curies import CurieCompressor
from graphweld.results.mapping_context import MappingContext
from graphweld.results.oaei_format import ALIGNMENT_NAMESPACE
from graphweld.results.relations import NO_TERM_FOUND, RELATION_BY_PREDICATE, SUBCLASS_OF
from graphweld.results.sssom import BUILT_IN_PREFIXES
from graphweld.statements import Status
from tests.support import EX

A, B, C, D = (EX + name for name in "abcd")
CURIE_MAP = f"curie_map:\n  ex: {EX}\n"
EMBEDDED_CURIE_MAP = "".join(f"#{line}\n" for line in CURIE_MAP.splitlines())
CLASS_PACKAGE = "fr.inrialpes.exmo.align.impl.rel."


def format_sssom(*rows, columns="", metadata=EMBEDDED_CURIE_MAP):
    """The cells of a row are separated by spaces."""
    lines = (f"subject_id predicate_id object_id {columns}".strip(), *rows)
    return metadata + "".join(line.replace(" ", "\t") + "\n" for line in lines)


def format_alignment(relation_element):
    return (
        f'<rdf:RDF xmlns="{ALIGNMENT_NAMESPACE}" xmlns:rdf="{rdflib.RDF}"><Alignment><map><Cell>'
        f'<entity1 rdf:resource="{A}"/><entity2 rdf:resource="{B}"/>{relation_element}'
        "</Cell></map></Alignment></rdf:RDF>"
    )


def serialize_result(result, format_name):
    file = io.BytesIO()
    result.save(file, format_name)
    return file.getvalue().decode()


def parse_sssom(text):
    """Return the metadata and the rows, read independently of Graphweld."""
    lines = text.splitlines(keepends=True)
    metadata = yaml.safe_load("".join(line[1:] for line in lines if line.startswith("#")))
    return metadata, list(csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"))


def list_triples(statements):
    return [statement.triple for statement in statements]


@pytest.mark.parametrize("extension", ["sssom.tsv", "alignment.rdf"])
@pytest.mark.parametrize("second_source_subjects", [set(), {A}])
def test_every_predicate_and_negation_round_trips(extension, second_source_subjects, tmp_path):
    predicates = [*RELATION_BY_PREDICATE, RDF_TYPE, EX + "equivalent", EX + "knows"]
    expected = [Statement(A, predicate, B, 0.75, "why") for predicate in predicates]
    negated_triples = [(C, SKOS + "exactMatch", D), (C, SKOS + "broadMatch", A), (D, SAME_AS, NO_TERM_FOUND)]
    negations = [Statement(*triple, 0.0) for triple in negated_triples]
    context = MappingContext(negations=negations, second_source_subjects=second_source_subjects)
    Result(expected, context=context).save(tmp_path / f"a.{extension}")
    actual = read_result(tmp_path / f"a.{extension}")
    assert list(actual) == expected
    assert list_triples(actual.context.negations) == negated_triples


@pytest.mark.parametrize("format_name", ["sssom", "alignment"])
@pytest.mark.parametrize("status", [Status.REVIEW, Status.CANDIDATE])
def test_unasserted_statement_is_not_written(format_name, status):
    text = serialize_result(Result([Statement(A, SAME_AS, EX + "unasserted", 0.3, "", status)]), format_name)
    assert "unasserted" not in text


def test_alignment_puts_the_first_ontology_in_entity1():
    result = Result([Statement(B, SUBCLASS_OF, A, 1.0)], context=MappingContext(second_source_subjects={B}))
    graph = rdflib.Graph().parse(data=serialize_result(result, "alignment"), format="xml")
    namespace = rdflib.Namespace(ALIGNMENT_NAMESPACE)
    actual = [str(next(graph.objects(None, namespace[name]))) for name in ("entity1", "relation", "entity2")]
    assert actual == [A, ">", B]


@pytest.mark.parametrize(
    ("relation_element", "expected"),
    [
        ("<relation>=</relation>", [(A, SAME_AS, B)]),
        (f"<relation>{CLASS_PACKAGE}EquivRelation</relation>", [(A, SAME_AS, B)]),
        ("<relation>SubsumedRelation</relation>", [(A, SUBCLASS_OF, B)]),
        (f"<relation> {CLASS_PACKAGE}SubsumeRelation </relation>", [(B, SUBCLASS_OF, A)]),
        ("<relation>&lt;=</relation>", [(A, SUBCLASS_OF, B)]),
        ("<relation>HasInstance</relation>", [(B, RDF_TYPE, A)]),
        (f"<relation>{SKOS}narrowMatch</relation>", [(A, SKOS + "narrowMatch", B)]),
        ("<relation>owl:inverseOf</relation>", [(A, OWL + "inverseOf", B)]),
        (f'<relation rdf:resource="{RDFS}subPropertyOf"/>', [(A, RDFS + "subPropertyOf", B)]),
        (f'<relation>&lt;</relation><rdf:predicate rdf:resource="{OWL}equivalentClass"/>', [(A, SUBCLASS_OF, B)]),
        ("<relation>NotEquivalent</relation>", []),
        ("<relation>?</relation>", []),
    ],
)
def test_alignment_relation_is_read(relation_element, expected, write_file):
    assert list_triples(read_result(write_file("a.rdf", format_alignment(relation_element)))) == expected


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.rdf", format_alignment("<relation>%</relation>")),
        ("a.rdf", format_alignment(f"<relation>{CLASS_PACKAGE}IncompatRelation</relation>")),
        ("a.rdf", format_alignment("<relation>&lt;</relation>")),
        ("a.tsv", f"subject\trelation\tobject\n{A}\t<\t{B}\n"),
        ("a.tsv", format_sssom("ex:b skos:narrowMatch ex:a")),
        ("a.tsv", format_sssom("ex:a owl:inverseOf ex:b")),
        ("a.tsv", format_sssom("ex:b skos:exactMatch ex:a", "ex:a owl:sameAs ex:b -1", columns="reviewer_agreement")),
        ("a.ttl", ":a rdfs:subClassOf :b ."),
    ],
    ids=range(8),
)
def test_other_relation_is_a_negative_seed(file_name, content, write_file):
    assert read_seeds(write_file(file_name, content)) == ([], [(A, B)])


def test_mutual_or_negated_subsumption_is_no_seed(write_file):
    rows = ["ex:a rdfs:subClassOf ex:b", "ex:b rdfs:subClassOf ex:a", "ex:a skos:broadMatch ex:c Not"]
    content = format_sssom(*rows, "ex:c owl:sameAs ex:d", columns="predicate_modifier")
    assert read_seeds(write_file("a.tsv", content)) == ([(C, D)], [])


@pytest.mark.parametrize(("other_source", "expected"), [("ex:one", [(A, NO_TERM_FOUND)]), ("ex:two", [])])
def test_no_term_found_is_a_negative_seed_for_one_source(other_source, expected, write_file):
    rows = ["ex:a skos:exactMatch sssom:NoTermFound ex:one", f"ex:c skos:exactMatch ex:d {other_source}"]
    assert read_seeds(write_file("a.tsv", format_sssom(*rows, columns="object_source"))) == ([(C, D)], expected)


@pytest.mark.parametrize(("table_name", "metadata_name"), [("a.sssom.tsv", "a.sssom.yml"), ("a.tsv", "a.sssom.yaml")])
def test_external_metadata_is_read(table_name, metadata_name, write_file):
    write_file(metadata_name, CURIE_MAP + f"  NO: {EX}\n")
    actual = read_result(write_file(table_name, format_sssom("ex:a semapv:crossSpeciesExactMatch NO:b", metadata="")))
    assert list_triples(actual) == [(A, BUILT_IN_PREFIXES["semapv"] + "crossSpeciesExactMatch", B)]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (format_sssom("ex:a owl:sameAs ex:b", metadata=""), "line 2: the prefix of ex:a .* .sssom.yml"),
        (format_sssom("ex:a  ex:b"), "line 4: the predicate is missing"),
        (format_sssom(metadata="#curie_map:\n#  a: [\n#  b: c: d\n"), "line 3: the SSSOM metadata is not YAML"),
        (
            format_sssom("ex:a owl:sameAs ex:b No", columns="predicate_modifier"),
            "line 4: the predicate_modifier must be",
        ),
        (format_sssom("ex:a owl:sameAs ex:b (1)", columns="reviewer_agreement"), "line 4: the reviewer_agreement"),
    ],
    ids=range(5),
)
def test_invalid_sssom_is_rejected(content, expected_message, write_file):
    with pytest.raises(ParseError, match=expected_message):
        read_result(write_file("a.sssom.tsv", content))


def test_sssom_of_earlier_versions_keeps_its_status(write_file):
    actual = read_result(write_file("a.tsv", format_sssom("ex:a owl:sameAs ex:b status=review", columns="other")))
    assert [statement.status for statement in actual] == [Status.REVIEW]


def test_sssom_keeps_the_prefixes_and_labels_that_were_read(write_file):
    content = format_sssom("ex:a owl:sameAs ex:b =lion", columns="subject_label")
    metadata, (row,) = parse_sssom(serialize_result(read_result(write_file("a.tsv", content)), "sssom"))
    assert (row["subject_id"], row["subject_label"]) == ("ex:a", "'=lion")
    assert metadata["curie_map"]["ex"] == EX


def test_curies_prefer_the_longest_declared_namespace():
    declared_prefixes = [("obo", OBO), ("ex", EX), ("sub", EX + "sub/"), ("owl", EX + "owl/"), ("my shop", "urn:shop:")]
    compressor = CurieCompressor(BUILT_IN_PREFIXES, declared_prefixes)
    iris = [OBO + "GO_1", OBO + "go.owl", EX + "x/y", EX + "sub/y", EX + "owl/y", SAME_AS, "urn:shop:1"]
    expected = ["GO:1", "obo:go.owl", "ex:x/y", "sub:y", "owl2:y", "owl:sameAs", "my_shop:1"]
    assert list(map(compressor.compress_iri, iris)) == expected


IRI_STRATEGY = st.text("ab1_é/#:", max_size=5).map(lambda text: "http://a.example/" + text)


@given(st.lists(IRI_STRATEGY), st.lists(st.tuples(st.text("a1é :", max_size=2), IRI_STRATEGY), max_size=4))
def test_curies_expand_to_their_iris(iris, declared_prefixes):
    compressor = CurieCompressor(BUILT_IN_PREFIXES, declared_prefixes)
    curies = [compressor.compress_iri(iri).partition(":") for iri in iris]
    assert [compressor.used_prefixes[prefix] + local_name for prefix, _, local_name in curies] == iris


@pytest.mark.parametrize(
    ("triple", "gold_triple", "expected"),
    [
        ((A, "skos:broadMatch", B), (B, "skos:narrowMatch", A), (1, 0, 0)),
        ((A, "rdfs:subPropertyOf", B), (B, ">", A), (1, 0, 0)),
        ((A, "owl:inverseOf", B), (B, "owl:inverseOf", A), (1, 0, 0)),
        ((A, "skos:broadMatch", B), (B, "skos:broadMatch", A), (0, 1, 0)),
        ((A, "owl:equivalentClass", B), (A, "<", B), (0, 1, 0)),
        ((B, "rdfs:subClassOf", A), (A, "=", B), (0, 1, 0)),
        ((C, "rdfs:subClassOf", B), (A, "<", B), (0, 1, 0)),
        ((A, "rdfs:subClassOf", C), (A, "=", B), (0, 0, 1)),
    ],
)
def test_evaluate_distinguishes_the_relations(triple, gold_triple, expected):
    scores = evaluate([triple], [gold_triple])
    assert (scores.right, scores.wrong, scores.unjudged) == expected


@pytest.mark.parametrize(
    "row", ["ex:a skos:exactMatch ex:b Not", "ex:b skos:exactMatch sssom:NoTermFound", "ex:b owl:differentFrom ex:a"]
)
def test_evaluate_counts_a_negated_link_as_wrong(row, write_file):
    gold_path = write_file("a.tsv", format_sssom(row, "ex:c owl:sameAs ex:d", columns="predicate_modifier"))
    scores = evaluate([(A, B), (C, D)], gold_path)
    assert (scores.right, scores.wrong, scores.missed) == (1, 1, 0)


def test_evaluate_ranks_each_relation_separately():
    statements = [Statement(A, SUBCLASS_OF, C, 0.9), Statement(A, SAME_AS, B, 0.8)]
    assert evaluate(statements, [(A, B)]).hits_at_1 == 1
