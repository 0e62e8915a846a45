"""The rules of docs/store.md for queries."""

import pytest

from graphweld import Engine, InputError
from graphweld.errors import ParseError, ResourceLimitError
from tests.support import count_matches


def test_from_selects_graphs_and_matches_each_triple_once(engine, write_file):
    first_graph = engine.load(write_file("a.ttl", ":s :p 1, 2 .")).graph
    second_graph = engine.load(write_file("b.ttl", ":s :p 2, 3 .")).graph
    assert len(engine.query(f"SELECT * FROM <{first_graph}> {{ ?s ?p ?o }}")) == 2
    assert len(engine.query(f"SELECT * FROM <{first_graph}> FROM <{second_graph}> {{ ?s ?p ?o }}")) == 3
    assert count_matches(engine) == 3


@pytest.mark.parametrize(
    ("query", "expected_type", "expected_message"),
    [
        pytest.param("SELECT *\n{ ?s ?p }", ParseError, "line 2", id="syntax"),
        pytest.param("SELECT * " + "{" * 5000 + "}" * 5000, ResourceLimitError, "nested deeper", id="depth"),
        pytest.param("ASK {" + " UNION ".join(["{}"] * 20_000) + "}", ResourceLimitError, "more than 2,000", id="size"),
        pytest.param("DROP ALL", InputError, "only reads", id="update"),
    ],
)
def test_invalid_query_is_rejected(query, expected_type, expected_message):
    with pytest.raises(expected_type, match=expected_message):
        Engine().query(query)


def test_query_just_within_limits_runs():
    assert Engine().query("ASK " + "{" * 99 + "}" * 99) is True
    assert Engine().query("ASK {" + " UNION ".join(["{}"] * 1990) + "}") is True


def test_word_service_is_allowed_where_it_is_no_keyword():
    assert Engine().query('ASK { ?service ?p "service" }') is False
