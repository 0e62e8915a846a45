import random

import pytest

from graphweld import Engine, InputError
from tests.support import EX, LIBRARY_NS, SHOP_NS

TERMS_NS = LIBRARY_NS + "terms#"


@pytest.fixture(scope="module")
def integrated_engine(integrated_store):
    with Engine(integrated_store, read_only=True) as engine:
        yield engine


def evaluate_expression(engine, expression):
    return engine.query(f"PREFIX : <{EX}> SELECT ({expression} AS ?value) {{}}").to_dataframe()["value"][0]


def test_functions_score_and_match_entities(integrated_engine):
    rows = integrated_engine.query(
        f"""SELECT ?a ?b (gw:similarity(?a, ?b) AS ?matching) (gw:similarity(?a, <{SHOP_NS}108>) AS ?unrelated)
        {{ ?a a <{TERMS_NS}Person> BIND (gw:bestMatch(?a) AS ?b) FILTER (gw:similarity(?b, ?a) > 0.5) }}"""
    ).to_dataframe()
    assert len(rows) == 7
    assert rows["matching"].min() > 0.9
    assert rows["unrelated"].max() < 0.05
    assert dict(zip(rows["a"], rows["b"], strict=True))[LIBRARY_NS + "p3"] == SHOP_NS + "104"


def test_functions_score_and_match_terms(integrated_engine):
    book = f"<{TERMS_NS}Book>"
    assert evaluate_expression(integrated_engine, f"gw:bestMatch({book})") == "http://schema.org/Book"
    assert evaluate_expression(integrated_engine, f"gw:similarity({book}, <http://schema.org/Person>)") < 0.1


@pytest.mark.parametrize("expression", ["gw:bestMatch(<a:unknown>)", "gw:similarity('a', 1)"])
def test_unknown_argument_gives_an_unbound_value(integrated_engine, expression):
    assert integrated_engine.query(f"SELECT ({expression} AS ?value) {{}}")[0]["value"] is None


@pytest.mark.parametrize(
    ("expression", "message"),
    [("gw:similarity(<a:b>)", "takes 2 arguments"), ("gw:bestMatch(UUID())", "keep changing")],
)
def test_invalid_call_is_an_error(integrated_engine, expression, message):
    with pytest.raises(InputError, match=message):
        evaluate_expression(integrated_engine, expression)


def test_functions_need_no_stored_run(write_file):
    towns = random.Random(0).choices(range(20), k=150)
    lines = []
    for person, town in enumerate(towns):
        lines.append(f":p{person} :worksAt :firm{town} . :firm{town} :in :town{town}; a :Firm . :town{town} a :Town .")
        if person > 0:
            lines.append(f":p{person} :livesIn :town{town}; a :Person .")
    engine = Engine()
    engine.load(write_file("towns.ttl", "\n".join(lines)))
    home = towns[0]

    assert evaluate_expression(engine, "gw:likelyType(:p0)") == EX + "Person"
    assert evaluate_expression(engine, "gw:probability(:p0, rdf:type, :Town)") < 0.2
    assert evaluate_expression(engine, f"gw:probability(:p0, :livesIn, :town{home})") > 0.5
    assert evaluate_expression(engine, f"gw:probability(:p0, :livesIn, :town{(home + 1) % 20})") < 0.5
    assert evaluate_expression(engine, f"gw:probability(:p0, :worksAt, :firm{home})") == 1
    assert evaluate_expression(engine, f"gw:likelyRelation(:p0, :town{home})") == EX + "livesIn"
    assert engine.runs() == []
