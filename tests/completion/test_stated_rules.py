"""`complete` with the rules of an ontology or a file, on graphs that are too small to learn from."""

import pytest

import graphweld
from tests.completion.graphs import expand_iris, list_facts
from tests.support import EX

CONFIDENCE = "<urn:graphweld:vocabulary#confidence>"


def test_small_graph_gets_what_its_ontology_entails(write_file):
    axioms = ":near a owl:SymmetricProperty . :in a owl:TransitiveProperty . :has owl:inverseOf :of . "
    facts = ":a :near :b ; :in :c ; :has :x . :c :in :d . :d :in :e . :y :of :z ."
    result = graphweld.complete(write_file("graph.ttl", axioms + facts))
    expected = {
        ("b", "near", "a"),
        ("x", "of", "a"),
        ("z", "has", "y"),
        ("a", "in", "d"),
        ("c", "in", "e"),
        ("a", "in", "e"),
    }
    assert set(list_facts(result)) == expected
    assert "learning needs 100" in result.summary
    assert result.explain(EX + "b").statement.evidence == "stated rule: near is symmetric"


def test_check_reports_a_class_that_is_disjoint_with_a_domain(write_file):
    axioms = ":wrote rdfs:domain :Person . :Person owl:disjointWith :Place . :Town rdfs:subClassOf :Place . "
    facts = ":a a :Town ; :wrote :x . :b a :Person ; :wrote :y ."
    result = graphweld.complete(write_file("graph.ttl", axioms + facts), check=True)
    assert [statement.subject for statement in result] == [EX + "a", EX + "a"]


@pytest.mark.parametrize(
    "uncertain_fact",
    [
        f":a :p :b {{| {CONFIDENCE} 0.7 |}} .",
        f"[] rdf:subject :a ; rdf:predicate :p ; rdf:object :b ; {CONFIDENCE} 0.7 .",
    ],
    ids=["annotation", "reification"],
)
def test_user_rule_propagates_the_confidence_of_a_fact(write_file, uncertain_fact):
    graph_path = write_file("graph.ttl", uncertain_fact + ":b :p :c . :x :q :y . :c a :Good .")
    rules_path = write_file("user.rules", "# a comment\n9: p(?a, ?b) & :p(?b, ?c) & Good(?c) -> q(?a, ?c)\n")
    result = graphweld.complete(graph_path, rules=rules_path)
    assert list_facts(result) == [("a", "q", "c")]
    assert result[0].confidence == pytest.approx(0.7 * 9 / 10, abs=0.005)


def test_rejected_fact_is_not_proposed_again(write_file, engine):
    graph_path = write_file("graph.ttl", ":near a owl:SymmetricProperty . :a :near :b, :c .")
    assert len(engine.complete(graph_path)) == 2
    engine.reject(EX + "b", EX + "a", predicate=EX + "near")
    assert list_facts(engine.complete(graph_path)) == [("c", "near", "a")]
    assert not engine.complete(graph_path, queries=expand_iris(("b", "near", "?")))


@pytest.mark.parametrize(
    ("option", "content", "expected_message"),
    [
        ("--rules", "p(?a, ?b)", "line 1: a rule needs ->"),
        ("--rules", "\np(?a, ?b) -> p(?a, ?z)", "line 2: ?z stands only after"),
        ("--rules", "pp(?a, ?b) -> false", "relation pp. The nearest are: p"),
        ("--rules", "p(?a ?b) -> false", "expected relation(?a, ?b)"),
        ("--rules", " & ".join(["p(?a, ?b)"] * 7) + " -> false", "at most 6 conditions; got 7"),
        ("--queries", f"subject\tpredicate\tobject\n?\t{EX}p\t?\n", "line 2: only one end"),
        ("--queries", f"subject\tobject\n?\t{EX}b\n", "needs a predicate"),
    ],
)
def test_error_names_the_invalid_file_and_the_cause(run_cli, write_file, option, content, expected_message):
    graph_path = write_file("graph.ttl", ":a :p :b .")
    _, stderr = run_cli("complete", graph_path, option, write_file("input.txt", content), status=1)
    assert "input.txt" in stderr
    assert expected_message in stderr


def test_complete_rejects_a_confidence_above_one(run_cli, write_file):
    _, stderr = run_cli("complete", write_file("graph.ttl", f":a :p :b {{| {CONFIDENCE} 7 |}} ."), status=1)
    assert "'7' of" in stderr


@pytest.mark.parametrize("turtle", ["", ':a :p "only", "literals" .', "[] :p [] ."])
def test_graph_without_usable_facts_gives_no_assertions(write_file, turtle):
    graph_path = write_file("graph.ttl", turtle)
    for options in ({}, {"check": True}, {"queries": expand_iris(("a", "p", "?"), ("a", "p", "b"))}):
        result = graphweld.complete(graph_path, **options)
        assert not result.asserted
        assert "learning needs" in result.summary
