"""`complete` asserts no facts that exclude each other or a stated one."""

import random
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp

import graphweld
from graphweld.completion.models.exclusion import NO_COMPETITOR, ConflictCause, ConflictFinder
from graphweld.completion.models.grounding import Atom, WeightedRule
from graphweld.completion.models.triple_index import TripleIndex, Triples
from tests.completion.graphs import expand_iris, format_turtle, list_facts
from tests.support import EX

CONFIDENCE = "<urn:graphweld:vocabulary#confidence>"
# A fact of :seen gives one of :p, a fact of :heard one of :q, and a fact of :felt a self-loop of :p.
RULES = "seen(?x, ?y) -> p(?x, ?y)\nheard(?x, ?y) -> q(?x, ?y)\nfelt(?x, ?y) -> p(?x, ?x)\n"
BASE_FACTS = ":s1 :seen :o1 . :s2 :heard :o2 . :s3 :p :o3 . :s4 :q :o4 . [] :felt :o5 . "
DISJOINT = ":A owl:disjointWith :B . "


@pytest.mark.parametrize(
    ("axioms", "facts"),
    [
        (":p a owl:FunctionalProperty .", ":a :seen :b, :c ."),
        (":p a owl:FunctionalProperty .", ":a :felt :z ; :p :c ."),
        (":p a owl:InverseFunctionalProperty .", ":a :seen :b . :c :p :b ."),
        (":p a owl:AsymmetricProperty .", ":a :seen :b . :b :seen :a ."),
        (":p a owl:AsymmetricProperty .", ":a :seen :b . :b :p :a ."),
        (":p a owl:AsymmetricProperty .", ":a :felt :z ."),
        (":p a owl:IrreflexiveProperty .", ":a :felt :z ."),
        (":p owl:propertyDisjointWith :q .", ":a :seen :b ; :heard :b ."),
        ("[] a owl:AllDisjointProperties ; owl:members (:q :r :p) .", ":a :seen :b ; :q :b ."),
        (
            ":p rdfs:subPropertyOf :f . :q rdfs:subPropertyOf :f . :f a owl:FunctionalProperty .",
            ":a :seen :b ; :q :c .",
        ),
        (":p owl:inverseOf :f . :f owl:propertyDisjointWith :q .", ":a :seen :b . :b :q :a ."),
        (DISJOINT + ":p rdfs:domain :A .", ":a :seen :b ; a :B ."),
        (DISJOINT + ":p rdfs:subPropertyOf :f . :f rdfs:range :A . :C rdfs:subClassOf :B .", ":a :seen :b . :b a :C ."),
        (DISJOINT + ":p rdfs:domain :A . :q rdfs:range :B .", ":a :seen :b . :c :q :a ."),
        (DISJOINT + ":p rdfs:domain :A . :q rdfs:domain :B .", ":a :seen :b ; :heard :c ."),
        (DISJOINT + ":p rdfs:domain :A ; rdfs:range :B .", ":a :felt :z ."),
        (f"[] rdf:subject :a ; rdf:predicate :p ; rdf:object :b ; {CONFIDENCE} 0 .", ":a :seen :b ."),
    ],
)
def test_axiom_prevents_the_assertion(write_file, axioms, facts):
    rules_path = write_file("user.rules", RULES)

    def list_asserted(turtle, **options):
        result = graphweld.complete(write_file("graph.ttl", BASE_FACTS + turtle), rules=rules_path, **options)
        return set(list_facts(result.asserted))

    consistent_facts = {("s1", "p", "o1"), ("s2", "q", "o2")}
    assert list_asserted(facts) > consistent_facts
    assert list_asserted(axioms + facts) == consistent_facts
    assert list_asserted(axioms + facts, threshold=0.25) == consistent_facts
    assert not list_asserted(axioms + facts, queries=expand_iris(("a", "p", "?"), ("a", "q", "?"), ("b", "p", "?")))


def test_check_reports_violations_of_asymmetry_and_disjoint_properties(write_file):
    axioms = ":p a owl:AsymmetricProperty ; owl:propertyDisjointWith :q . "
    result = graphweld.complete(
        write_file("graph.ttl", axioms + ":a :p :b . :b :p :a ; :q :c ; :p :c, :d ."), check=True
    )
    assert set(list_facts(result)) == {("a", "p", "b"), ("b", "p", "a"), ("b", "p", "c"), ("b", "q", "c")}


def test_entailed_facts_are_exempt_from_regularities(write_file):
    """Each place is stated to be in one other, which looks functional, and the property is transitive."""
    facts = "".join(f":town{index} :in :region{index} . :region{index} :in :land . " for index in range(15))
    result = graphweld.complete(write_file("graph.ttl", ":in a owl:TransitiveProperty . " + facts))
    assert set(list_facts(result)) == {(f"town{index}", "in", "land") for index in range(15)}


def generate_songs():
    """Return a graph in which three pairs have the premises of predecessor and successor, and its missing facts."""
    rng = random.Random(0)
    facts = set()
    for index in range(150):
        pair = f"song{index}", f"song{(index + rng.randrange(1, 70)) % 150}"
        premise, conclusion = ("before", "successor") if index % 2 else ("after", "predecessor")
        facts |= {(pair[0], relation, pair[1]) for relation in (premise, conclusion)}
    missing = set(rng.sample(sorted(fact for fact in facts if fact[1] == "successor"), 5))
    ambiguous = {(f"song{index}", premise, f"new{index}") for index in range(3) for premise in ("before", "after")}
    return facts - missing | ambiguous, missing


@pytest.mark.parametrize("method", ["paths", "rules"])
def test_relations_that_never_share_a_pair_are_not_both_asserted(write_file, method):
    engine = graphweld.Engine(progress=False)
    facts, missing = generate_songs()
    path = write_file("graph.ttl", format_turtle(facts))
    queries = expand_iris(*((f"song{index}", name, "?") for index in range(3) for name in ("successor", "predecessor")))
    proposals = engine.complete(path, method=method)
    answers = engine.complete(path, method=method, queries=queries)
    unopposed = [item for item in (*proposals, *proposals.review) if "conflict" not in item.evidence]
    assert missing <= set(list_facts(unopposed))
    assert set(list_facts(proposals)) <= missing
    assert len(proposals) >= len(missing) - 1
    for result in (proposals, answers):
        pairs = [(subject, object_) for subject, _, object_ in list_facts(result.asserted)]
        assert len(set(pairs)) == len(pairs)
    best_answer = answers[0]
    assert best_answer.triple == (EX + "song0", EX + "successor", EX + "new0")
    assert best_answer.status == "review"
    assert best_answer.reasons[-1].signal == "conflict"


def test_relation_outside_the_scope_competes(write_file):
    """Each premise alone implies its conclusion, and may come with either, so only the two conclusions conflict."""
    facts = set()
    for index in range(300):
        premise, conclusion = ("before", "successor") if index % 2 else ("after", "predecessor")
        relations = {premise, conclusion, "before", "after"} if index < 12 else {premise, conclusion}
        facts |= {(f"song{index}", relation, f"other{index}") for relation in relations}
    facts |= {("new", premise, "newer") for premise in ("before", "after")}
    path = write_file("graph.ttl", format_turtle(facts))
    engine = graphweld.Engine(progress=False)
    results = [engine.complete(path, method="rules", relations=name, top_k=1) for name in ("successor", "predecessor")]
    assert list_facts(result[0] for result in results) == [
        ("new", "successor", "newer"),
        ("new", "predecessor", "newer"),
    ]
    assert sum(result[0].confidence for result in results) <= 1
    assert all(result[0].reasons[-1].signal == "conflict" for result in results)


def create_finder(graph):
    role_count = graph.directed_relation_count + graph.entity_count
    return ConflictFinder(graph, Triples.from_arrays(), sp.csr_array((role_count, role_count)), type_relation=-1)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ((0, 0, 2), set()),
        ((1, 0, 0), {ConflictCause.SAME_PAIR}),
        ((3, 0, 3), {ConflictCause.SELF_LOOP}),
        ((0, 2, 62), {ConflictCause.SECOND_VALUE}),
        ((59, 0, 60), {ConflictCause.SAME_PAIR, ConflictCause.SAME_ENTITY}),
        ((0, 0, 70), {ConflictCause.SAME_ENTITY}),
    ],
)
def test_regularities_are_learned_from_the_graph(target, expected):
    """Each of 60 people knows two others by the relation 0, and lives in one of 40 towns by the relation 2."""
    people = np.arange(60)
    triples = Triples.from_arrays(people, 2, 60 + (people + 21) % 40).concatenate(
        *(Triples.from_arrays(people, 0, (people + step) % 60) for step in (1, 5))
    )
    head, relation, tail = target
    targets = Triples.from_arrays([head], relation, tail, 0.9)
    conflicts = create_finder(TripleIndex(triples, 100, 2)).find_conflicts(targets, [], np.zeros(1, bool))
    assert set(conflicts.causes.tolist()) == expected


@pytest.mark.parametrize("seed", range(10))
def test_conditioned_probabilities_of_exclusive_triples_sum_to_at_most_one(seed):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(36)[:20]
    triples = Triples.from_arrays(cells // 6, 0, cells % 6, np.append(np.ones(4), rng.random(16)))
    finder = create_finder(TripleIndex(triples.take(slice(4)), 6, 1))
    targets = triples.take(slice(4, None))
    asymmetry = WeightedRule("", 100, (Atom(0, "?a", "?b"), Atom(0, "?b", "?a")))
    conflicts = finder.find_conflicts(targets, [asymmetry], np.zeros(16, bool))
    probabilities = np.append(np.ones(4), finder.condition_probabilities(targets.confidence, conflicts))
    assert NO_COMPETITOR not in conflicts.competitor_indices
    assert (probabilities <= triples.confidence + 1e-6).all()
    for first, second in combinations(range(20), 2):
        if second >= 4 and (triples.head[first], triples.tail[first]) == (triples.tail[second], triples.head[second]):
            assert probabilities[first] + probabilities[second] < 1.01
