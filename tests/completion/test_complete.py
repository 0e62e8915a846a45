"""`complete` with a trained model."""

import csv
import random
import re

import numpy as np
import pytest

import graphweld
from tests.completion.graphs import (
    ALL_FACTS,
    MISSING_FACTS,
    STATED_FACTS,
    expand_iris,
    format_turtle,
    generate_families,
    list_facts,
)
from tests.support import EX, LIBRARY, PREFIXES, SHOP


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("families") / "families.ttl"
    literals_and_blank_node = ':a0 rdfs:label "Ada" ; :age 40 ; :owns [ :kind :cat ] .'
    path.write_text(PREFIXES + format_turtle(STATED_FACTS) + literals_and_blank_node)
    return path


@pytest.fixture(scope="module")
def trained_engine(graph_path):
    with graphweld.Engine(progress=False) as engine:
        engine.complete(graph_path)
        yield engine


def build_object_queries(facts):
    return expand_iris(*((subject, predicate, "?") for subject, predicate, _ in facts))


def test_missing_facts_are_proposed_with_their_paths(trained_engine, graph_path):
    result = trained_engine.complete(graph_path)
    proposed = set(list_facts(result))
    assert len(proposed & MISSING_FACTS) > 0.7 * len(MISSING_FACTS)
    assert len(proposed - MISSING_FACTS) <= 0.1 * len(proposed)
    assert trained_engine.query("ASK {{ <{}> <{}> <{}> }}".format(*result[0].triple))
    assert "Used the stored model" in result.summary
    person, _, spouse = min(fact for fact in proposed if fact[1] == "spouse")
    paths = [reason.detail for reason in result.explain(EX + person, EX + spouse).reasons if reason.signal == "path"]
    assert any(re.match(f"{person}.* {spouse}, right in", path) for path in paths)


def test_functional_relation_gets_no_second_value(trained_engine, graph_path):
    result = trained_engine.complete(graph_path, relations="bornIn", top_k=500)
    subjects = [subject for subject, _, _ in list_facts(result)]
    assert subjects
    assert len(set(subjects)) == len(subjects)
    assert not set(subjects) & {subject for subject, predicate, _ in STATED_FACTS if predicate == "bornIn"}


def test_entity_restricts_the_proposals(trained_engine, graph_path):
    person, sibling = min(
        (subject, object_)
        for subject, predicate, object_ in MISSING_FACTS
        if predicate == "sibling" and (object_, predicate, subject) not in MISSING_FACTS
    )
    proposed = list_facts(trained_engine.complete(graph_path, entity=person))
    assert (person, "sibling", sibling) in proposed
    assert all(person in fact for fact in proposed)


def test_complete_rejects_an_unknown_entity(trained_engine, graph_path):
    with pytest.raises(graphweld.InputError, match="entity nobody"):
        trained_engine.complete(graph_path, entity="nobody")


def test_each_kind_of_query_is_answered(trained_engine, graph_path):
    missing_fact = min(fact for fact in MISSING_FACTS if fact[1] == "child")
    parent, _, child = missing_fact
    query_by_kind = {
        "object": (parent, "child", "?"),
        "subject": ("?", "child", child),
        "true": missing_fact,
        "false": (parent, "child", "town1"),
        "stated": min(STATED_FACTS),
        "unknown entity": ("new", "bornIn", "?"),
        "unknown relation": (parent, "unheard", "?"),
    }
    result = trained_engine.complete(graph_path, queries=expand_iris(*query_by_kind.values()), top_k=4)
    answers = {
        kind: [answer for answer, number in zip(result, result.queries, strict=True) if number == query_number]
        for query_number, kind in enumerate(query_by_kind, 1)
    }
    assert list(map(len, answers.values())) == [4, 4, 1, 1, 1, 4, 0]
    assert list_facts(answers["object"])[0] == missing_fact
    assert list_facts(answers["subject"])[0] == missing_fact
    assert not set(list_facts(answers["object"] + answers["subject"])) & STATED_FACTS
    assert answers["true"][0].confidence > 0.8
    assert answers["false"][0].confidence < 0.2
    assert answers["stated"][0].confidence == 1
    assert all(answer.object.startswith(EX + "town") for answer in answers["unknown entity"])
    assert all(answer.status == "candidate" for answer in answers["unknown entity"])
    assert "1 query with an entity" in result.summary
    assert "1 query with a relation" in result.summary


def test_cli_reuses_its_model_until_the_graph_changes(run_cli, write_file, tmp_path):
    graph_path = write_file("graph.ttl", format_turtle(STATED_FACTS))
    queries_text = f"My queries\n\nSubject;Predicate;Object\n{EX}a1;{EX}spouse;?\n?;{EX}child;{EX}c2\n"
    queries_path = write_file("queries.csv", queries_text)
    validation_path = write_file("valid.ttl", format_turtle(sorted(MISSING_FACTS)[::2]))
    store = tmp_path / "store"
    command = "complete", graph_path, "--store", store
    query_command = *command, "--queries", queries_path, "--top-k", 2

    first_stdout, _ = run_cli(*query_command, "--valid", validation_path)
    second_stdout, second_stderr = run_cli(*query_command)
    assert second_stdout == first_stdout
    assert "Used the stored model" in second_stderr
    assert [row["query"] for row in csv.DictReader(first_stdout.splitlines(), delimiter="\t")] == list("1122")
    explanation, _ = run_cli("explain", store, EX + "a1", EX + "c5")
    assert "Confidence" in explanation

    write_file("graph.ttl", format_turtle(ALL_FACTS))
    _, stderr = run_cli(*query_command)
    assert "stale" in stderr

    (model_path,) = store.glob("models/*")
    np.savez(model_path, format=2)
    _, stderr = run_cli(*command, status=1)
    assert "format 2" in stderr
    np.savez(model_path, format=np.array([print], object))
    _, stderr = run_cli(*command, status=1)
    assert "damaged" in stderr


def measure_hit_rate(graph_path, method, relations, top_k):
    """Return the proportion of the missing facts of `relations` whose object is among the first `top_k` answers."""
    expected = sorted(fact for fact in MISSING_FACTS if fact[1] in relations)
    result = graphweld.complete(graph_path, method=method, queries=build_object_queries(expected), top_k=top_k)
    return len(set(list_facts(result)) & set(expected)) / len(expected)


@pytest.mark.parametrize(
    ("method", "top_k"),
    [
        *((method, 1) for method in ("fusion", "paths", "elpkg", "complex", "hole", "pra", "rules", "psl")),
        ("rescal", 3),  # on this graph, only about half of its first answers are right
        ("transe", 3),  # a translation cannot represent a symmetric relation
    ],
)
def test_every_method_finds_missing_spouses_and_siblings(graph_path, method, top_k):
    assert measure_hit_rate(graph_path, method, ("spouse", "sibling"), top_k) >= 0.6


@pytest.mark.parametrize("method", ["rescal", "transe"])
def test_embedding_ranks_missing_children_and_birthplaces_first(graph_path, method):
    assert measure_hit_rate(graph_path, method, ("child", "bornIn"), top_k=1) >= 0.8


def test_random_graph_gives_no_assertions(write_file):
    rng = random.Random(0)
    facts = sorted({(f"e{rng.randrange(300)}", f"p{rng.randrange(4)}", f"e{rng.randrange(300)}") for _ in range(2500)})
    held_out = rng.sample(facts, 200)
    graph_path = write_file("graph.ttl", format_turtle(set(facts) - set(held_out)))
    with graphweld.Engine(progress=False) as engine:
        assert "No new facts" in engine.complete(graph_path).summary
        result = engine.complete(graph_path, queries=build_object_queries(held_out), top_k=10)
    assert not result.asserted
    assert len(set(list_facts(result)) & set(held_out)) < 20  # random guessing finds 7


def test_check_reports_wrong_facts_and_keeps_them(write_file):
    true_facts, _ = generate_families(150)
    wrong_facts = {("a3", "bornIn", "c7"), ("town2", "spouse", "d9")}
    graph_path = write_file("graph.ttl", format_turtle(true_facts | wrong_facts) + ":bornIn a owl:FunctionalProperty .")
    with graphweld.Engine(progress=False) as engine:
        result = engine.complete(graph_path, check=True, method="rules")
        assert set(list_facts(statement for statement in result if statement.confidence < 0.5)) == wrong_facts
        assert not result.asserted
        assert len(result) <= 4
        assert "bornIn is functional, and yet a3 bornIn town" in result.explain(EX + "a3", EX + "c7").statement.evidence
        assert engine.query(f"ASK {{ <{EX}a3> <{EX}bornIn> <{EX}c7> }}")


def test_complete_handles_a_hub_and_a_relation_with_one_fact(write_file):
    hub_facts = "".join(f":e{index} :in :hub . " for index in range(20_000))
    graph_path = write_file("graph.ttl", hub_facts + ":e1 :rare :e2 .")
    queries = expand_iris(("e3", "rare", "?"), ("?", "in", "hub"))
    result = graphweld.complete(graph_path, method="pra", queries=queries, top_k=2)
    assert result.queries == [1, 1, 2]
    assert not result.asserted


def test_high_effort_triples_the_epoch_limit(graph_path):
    def read_epoch_limit(effort):
        messages = []
        with graphweld.Engine(progress=messages.append) as engine:
            engine.complete(graph_path, method="transe", entity="a0", effort=effort)
        return int(re.search(r"epoch \d+ of (\d+)", "\n".join(messages))[1])

    assert read_epoch_limit("high") == 3 * read_epoch_limit("normal")


def test_high_effort_makes_integrate_use_the_embedding():
    with graphweld.Engine(progress=False) as engine:
        engine.integrate(LIBRARY, SHOP, steps="complete", effort="high")
        assert engine.runs()[0].method == "fusion"
