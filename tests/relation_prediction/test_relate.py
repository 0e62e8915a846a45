import random
from xml.etree import ElementTree

import numpy as np
import pytest

import graphweld
from graphweld.evidence import GraphPattern
from tests.support import EX, PREFIXES

NONE_OF_THESE = "urn:graphweld:vocabulary#noneOfThese"
TOWN_RELATIONS = ["bornIn", "livesIn"]
METHODS = ["profile", "boundary"]
TOWN_COUNT = 40
HELD_OUT_COUNT = 40


def generate_town_graph(person_count=300):
    """Return Turtle in which people were born where they went to school, and live where they work.

    Also returns the held-out relation of each of the first HELD_OUT_COUNT people, by pair.
    """
    rng = random.Random(0)
    turtle = "".join(f":town{town} a :Town . " for town in range(TOWN_COUNT))
    held_out = {}
    for person in range(person_count):
        birth_town, home_town = rng.sample(range(TOWN_COUNT), 2)
        turtle += f":p{person} a :Person ; :school :school{birth_town} ; :firm :firm{home_town} . "
        turtle += f":school{birth_town} :in :town{birth_town} . :firm{home_town} :in :town{home_town} .\n"
        for relation, town in zip(TOWN_RELATIONS, (birth_town, home_town), strict=True):
            if person < HELD_OUT_COUNT and relation == TOWN_RELATIONS[person % 2]:
                held_out[f"{EX}p{person}", f"{EX}town{town}"] = EX + relation
            elif rng.random() < 0.5:
                turtle += f":p{person} :{relation} :town{town} .\n"
    return turtle, held_out


TOWN_TURTLE, HELD_OUT = generate_town_graph()
FIRST_PAIR, SECOND_PAIR, *_ = HELD_OUT


def compute_accuracy(result, expected_relations):
    """Return the proportion of the pairs whose first statement has the expected relation."""
    best_relations = {(statement.subject, statement.object): statement.predicate for statement in reversed(result)}
    return np.mean([best_relations[pair] == relation for pair, relation in expected_relations.items()])


def collect_relation_names(result, pair):
    return {
        statement.predicate.removeprefix(EX) for statement in result if (statement.subject, statement.object) == pair
    }


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("towns") / "towns.ttl"
    path.write_text(PREFIXES + TOWN_TURTLE + ':p0 rdfs:label "<script>&: | x" .')
    return path


@pytest.mark.parametrize(
    "options", [{}, {"among": TOWN_RELATIONS}, {"method": "boundary"}, {"method": "boundary", "classifier": "neural"}]
)
def test_relate_predicts_held_out_relations_with_patterns_that_match(graph_path, options):
    is_boundary = options.get("method") == "boundary"
    with graphweld.Engine(progress=False) as engine:
        result = engine.relate(graph_path, pairs=list(HELD_OUT), **options)
        assert compute_accuracy(result, HELD_OUT) >= 0.9
        assert len(result.asserted) >= 36
        assert ("Mining stopped at its limit" in result.summary) == is_boundary
        assert engine.query("ASK {{ <{}> <{}> <{}> }}".format(*result.asserted[0].triple))
        engine.undo()
        queries = [query for pair in HELD_OUT for query in result.explain(*pair).queries]
        assert len(queries) >= 40
        assert all(len(engine.query(query)) for query in queries)
    if not is_boundary:
        details = {reason.signal: reason.detail for reason in result.explain(*FIRST_PAIR).reasons}
        assert isinstance(details["subject -school-> x1 -in-> object"], GraphPattern)


def test_relate_predicts_none_of_these_for_unrelated_pairs(graph_path):
    unrelated_pairs = [(subject, EX + "town7") for subject, _ in HELD_OUT]
    result = graphweld.relate(graph_path, pairs=[*HELD_OUT, *unrelated_pairs], among=TOWN_RELATIONS)
    assert compute_accuracy(result, HELD_OUT) >= 0.9
    assert compute_accuracy(result, dict.fromkeys(unrelated_pairs, NONE_OF_THESE)) >= 0.8
    assert NONE_OF_THESE not in {statement.predicate for statement in result.asserted}
    assert "none of the relations" in result.summary


@pytest.mark.parametrize("method", METHODS)
def test_relate_does_not_leak_random_labels_through_inverse_triples(write_file, method):
    rng = random.Random(1)
    turtle = ""
    held_out = {}
    for index in range(1500):
        subject = f"a{index}"
        object_ = f"b{rng.randrange(30)}"
        relation = rng.choice(["one", "one", "two"])
        turtle += f":{subject} :knows :a{rng.randrange(1500)} .\n"
        if index < 500:
            held_out[EX + subject, EX + object_] = EX + relation
        else:
            turtle += f":{subject} :{relation} :{object_} . "
            turtle += f":{object_} :{relation} :{subject} ; :{relation}Of :{subject} .\n"
    result = graphweld.relate(write_file("g.ttl", turtle), pairs=list(held_out), among=["one", "two"], method=method)
    accuracy = compute_accuracy(result, held_out)
    assert 0.55 < accuracy < 0.72
    assert abs(np.mean([statement.confidence for statement in result]) - accuracy) < 0.12


def test_relate_distinguishes_relations_by_literals(write_file):
    rng = random.Random(0)
    turtle = ""
    held_out = {}
    for index in range(300):
        subject_year = rng.randrange(1800, 1950)
        relation = rng.choice(["child", "spouse", "friend"])
        object_year = subject_year + (rng.randrange(20, 40) if relation == "child" else rng.randrange(-4, 5))
        object_name = f"Other{index}" if relation == "friend" else f"Fam{index}"
        turtle += f':a{index} :born "{subject_year}-03-04" ; :name "Fam{index}" . '
        turtle += f':b{index} :born "4 May {object_year}" ; :name "{object_name}" .\n'
        if index < 45:
            held_out[f"{EX}a{index}", f"{EX}b{index}"] = EX + relation
        else:
            turtle += f":a{index} :{relation} :b{index} .\n"
    with graphweld.Engine(progress=False) as engine:
        result = engine.relate(write_file("g.ttl", turtle), pairs=list(held_out))
        assert compute_accuracy(result, held_out) >= 0.9
        literal_queries = [query for pair in held_out for query in result.explain(*pair).queries if "?value" in query]
        assert all(len(engine.query(query)) for query in literal_queries)
    assert any("years after subject's born" in statement.evidence for statement in result)
    assert any("shares a word" in statement.evidence for statement in result)


def test_relate_selects_candidates_by_declared_and_observed_classes(write_file):
    ontology = """:mayorOf rdfs:domain :Agent ; rdfs:range :Town . :Person rdfs:subClassOf :Agent . :rex a :Dog .
        :owns rdfs:domain :Person ; rdfs:range :Dog . :age rdfs:domain :Person ; rdfs:range xsd:int ."""
    person_and_dog = EX + "p0", EX + "rex"
    dog_and_person = EX + "rex", EX + "p0"
    pairs = [FIRST_PAIR, person_and_dog, dog_and_person]
    result = graphweld.relate(write_file("g.ttl", TOWN_TURTLE + ontology), pairs=pairs, top_k=20)
    assert collect_relation_names(result, FIRST_PAIR) >= {*TOWN_RELATIONS, "mayorOf", NONE_OF_THESE}
    assert collect_relation_names(result, FIRST_PAIR).isdisjoint({"owns", "age"})
    assert "owns" in collect_relation_names(result, person_and_dog)
    assert collect_relation_names(result, person_and_dog).isdisjoint({*TOWN_RELATIONS, "mayorOf"})
    assert collect_relation_names(result, dog_and_person) == {NONE_OF_THESE}
    person, town = FIRST_PAIR
    assert [statement.triple for statement in result.asserted] == [(person, HELD_OUT[FIRST_PAIR], town)]


@pytest.mark.parametrize("method", METHODS)
def test_relate_handles_hubs_unknown_entities_and_rare_relations(write_file, method):
    hub_turtle = "".join(f":fan{index} :likes :town0 .\n" for index in range(100_000))
    path = write_file("g.ttl", TOWN_TURTLE + hub_turtle + ":p50 :diedIn :town1 . :p51 :diedIn :town2 .")
    edge_case_names = [("p1", "town0"), ("new", "town3"), ("new", "newer"), ("p2", "p2")]
    edge_case_pairs = [(EX + subject, EX + object_) for subject, object_ in edge_case_names]
    result = graphweld.relate(
        path, pairs=[*HELD_OUT, *edge_case_pairs], among=[*TOWN_RELATIONS, "diedIn"], method=method
    )
    assert len(result) == 44
    assert compute_accuracy(result, HELD_OUT) >= 0.85
    both_unknown, self_loop = result[-2:]
    assert both_unknown.status == "candidate"
    assert both_unknown.confidence < 0.6
    assert self_loop.status != "asserted"
    assert "2 pairs with an entity that the graph lacks" in result.summary
    assert "or none, of diedIn" in result.summary


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("turtle", ["", ":a a :B .", ":a :p :b .", ":a :p :b . :c :p :d . :a :q :d ."])
def test_relate_handles_tiny_graphs(write_file, turtle, method):
    pairs = [(EX + "x", EX + "y"), (EX + "b", EX + "a")]
    result = graphweld.relate(write_file("g.ttl", turtle), pairs=pairs, method=method)
    assert len(result) == 2
    assert result[0].status == "candidate"
    assert 0 < result[1].confidence < 1


def test_relate_prefers_stated_triples_and_decisions(engine, graph_path):
    row = engine.query(f"SELECT * {{ GRAPH <{engine.load(graph_path).graph}> {{ ?s <{EX}bornIn> ?o }} }}")[0]
    stated_pair = row["s"].value, row["o"].value
    engine.reject(*FIRST_PAIR, predicate=HELD_OUT[FIRST_PAIR])
    engine.accept(*SECOND_PAIR, predicate=EX + "bornIn")
    result = engine.relate("towns", pairs=[stated_pair, SECOND_PAIR, FIRST_PAIR], among=TOWN_RELATIONS, top_k=3)
    assert [(statement.predicate, statement.evidence) for statement in result[:2]] == [(EX + "bornIn", "stated")] * 2
    assert {statement.predicate for statement in result[2:]} == {EX + "livesIn", NONE_OF_THESE}


def test_explain_command_prints_and_draws_patterns_from_a_store(run_cli, graph_path, write_file, tmp_path):
    pair_lines = "".join(f"{subject};{object_}\n" for subject, object_ in HELD_OUT)
    pairs_path = write_file("pairs.csv", "Subject;Object\n" + pair_lines)
    store_path = tmp_path / "store"
    output_path = tmp_path / "out.tsv"
    svg_path = tmp_path / "why.svg"
    run_cli("relate", graph_path, "--pairs", pairs_path, "--store", store_path, "-o", output_path)

    stdout, _ = run_cli("explain", store_path, *FIRST_PAIR, "--svg", svg_path)
    assert f"?subject <{EX}school> ?x1 . ?x1 <{EX}in> ?object ." in stdout
    assert "SELECT * WHERE" in stdout
    drawing = ElementTree.parse(svg_path)
    assert len(drawing.findall(".//*[@class='pattern']")) in (2, 3)
    assert "<script>&: | x" in drawing.getroot().itertext()

    stdout, _ = run_cli("explain", store_path, EX + "town1", EX + "town2")
    assert "Not asserted" in stdout
    _, stderr = run_cli("explain", output_path, *FIRST_PAIR, "--svg", tmp_path / "x.svg", status=1)
    assert "only from a store" in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"among": "bornn"}, "nearest are: bornIn"),
        ({"pairs": []}, "no pairs"),
        ({"depth": 9}, "`depth` must be an integer from 1 to 3"),
        ({"among": "rdf:type"}, "task type"),
    ],
)
def test_relate_rejects_invalid_options(graph_path, options, message):
    with pytest.raises(graphweld.InputError, match=message):
        graphweld.relate(graph_path, **{"pairs": [FIRST_PAIR]} | options)
