"""A query on the merged view may name the classes, properties and entities of any source."""

import pytest

from graphweld import Engine, ParseError
from tests.store.integration import insert_sources, select_values, write_integration
from tests.support import EX

SOURCE_B = "<urn:graphweld:source:b>"
NAMES = "<urn:graphweld:merged:names>"


@pytest.fixture(scope="module")
def merged_engine():
    engine = Engine()
    insert_sources(
        engine,
        a=':a1 a :Person; :name "Ann"; :knows :a2 . :a2 a :Person; :name "Bob"',
        b=f':b1 a :Human; :note ":b1 <{EX}b1>" . :b2 :friend :b3 . :b3 a :Human; :label "Cy" . <{EX}b.-%41> :age 7',
    )
    write_integration(
        engine,
        *(":a1 owl:sameAs :b1", ":a2 owl:sameAs :b2", ":a2 owl:sameAs :b.-%41", ":Person owl:equivalentClass :Human"),
        *(":name owl:equivalentProperty :label", ":knows owl:equivalentProperty :friend"),
    )
    return engine


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT ?n { ?x a :Human; :label ?n }", ["Ann", "Bob", "Cy"]),
        (f"SELECT ?n {{ <{EX}b1> <{EX}label> ?n }}", ["Ann"]),
        (f"BASE <{EX}x/y> SELECT ?n {{ <../b1> <\\u002Flabel> ?n }}", ["Ann"]),
        (f"PREFIX b: <{EX}b> SELECT ?n {{ b:1 :label ?n }}", ["Ann"]),
        (f"PREFIX x: <{EX}b1> SELECT ?n {{ x: :label ?n; :friend x:2 }}", []),
        (f"prefix x:<{EX}b1>select ?n{{x: :label ?n.}}", ["Ann"]),
        ("SELECT ?n { :b.-%41 :label ?n . :b\\.\\-%41 :label ?n }", ["Bob"]),
        ("SELECT ?n { VALUES ?x { :b1 :b3 } ?x :label ?n }", ["Ann", "Cy"]),
        ("SELECT ?n { ?x ?p ?n } VALUES (?x ?p) { (:b2 :label) }", ["Bob"]),
        ("SELECT ?n { :b1 :friend+/:label ?n }", ["Bob", "Cy"]),
        ("SELECT ?x { :b3 ^:friend/^:friend ?x }", ["a1"]),
        ("SELECT ?x { :b1 !(:label|:note|a) ?x }", ["a2"]),
        ("SELECT ?x { ?x :friend :b2. }", ["a1"]),
        ("SELECT ?n { ?x :label ?n FILTER (?x NOT IN (:b1, :b2)) }", ["Cy"]),
        ("SELECT ?n { ?x :label ?n FILTER NOT EXISTS { ?x :friend [] } }", ["Cy"]),
        ("SELECT ?n { ?x :age ?a; :label ?n FILTER (1<?a&&?a>2) }", ["Bob"]),
        (f'SELECT ?x {{ ?x :note ":b1 <{EX}b1>", """:b1 <{EX}b1>""" }} # "', ["a1"]),
        ("SELECT ?n { # it's\n :b1 :label ?n } # Ann's", ["Ann"]),
        ("SELECT ?n FROM <urn:graphweld:merged> { :b1 :label ?n }", ["Ann"]),
        # Every other graph has the original IRIs.
        (f"SELECT ?c {{ GRAPH {SOURCE_B} {{ :b1 a ?c }} }}", ["Human"]),
        (f"SELECT ?c FROM {SOURCE_B} {{ :b1 a ?c }}", ["Human"]),
        ("SELECT ?c { GRAPH ?g { :b1 a ?c } }", ["Human"]),
        (f"SELECT ?n {{ VALUES ?old {{ :b1 }} GRAPH {NAMES} {{ ?old ?p ?x }} ?x :label ?n }}", ["Ann"]),
        (f"SELECT ?n {{ GRAPH {NAMES} {{ ?old ?p ?x }} ?x :label ?n FILTER sameTerm($old, :b1) }}", ["Ann"]),
        (
            f"""SELECT ?n {{ GRAPH {NAMES} {{ ?old gw:mergedInto ?x }} ?x ?p ?n
            VALUES (?k ?old ?p) {{ ("a"@en-GB :b1 :label) (-1.5e+3 :b2 :label) ("1"^^xsd:int :b3 UNDEF) }} }}""",
            ["Ann", "Bob"],
        ),
    ],
)
def test_query_in_the_second_vocabulary(merged_engine, query, expected):
    assert select_values(merged_engine, query) == expected


def test_only_the_graph_clause_of_the_view_is_rewritten_in_a_query_on_the_default_graph(merged_engine):
    query = "SELECT ?c ?n { :b1 a ?c GRAPH <urn:graphweld:merged> { :b1 :label ?n } }"
    assert select_values(merged_engine, query, merged=False) == ["Human Ann"]


def test_describe_gives_the_merged_entity(merged_engine):
    expected = merged_engine.query(f"CONSTRUCT WHERE {{ <{EX}a1> ?p ?o }}", merged=True)
    assert len(expected) == 4
    assert set(merged_engine.query(f"DESCRIBE <{EX}b1>", merged=True)) == set(expected)


def test_construct_keeps_its_template(merged_engine):
    (triple,) = merged_engine.query(f"PREFIX : <{EX}> CONSTRUCT {{ :b1 :label ?n }} {{ :b1 :label ?n }}", merged=True)
    assert str(triple) == f'<{EX}b1> <{EX}label> "Ann"'


def test_model_functions_get_the_original_iris(merged_engine):
    assert select_values(merged_engine, "SELECT (gw:similarity(:a1, :b1) AS ?p) {}") == ["0.9"]


def test_similarity_of_two_members_follows_their_links_to_the_representative(merged_engine):
    assert select_values(merged_engine, "SELECT (gw:similarity(:b2, :b.-%41) AS ?p) {}") == ["0.81"]


def test_syntax_error_has_the_position_in_the_original_query(merged_engine):
    messages = []
    for is_merged in (False, True):
        with pytest.raises(ParseError) as error:
            select_values(merged_engine, "SELECT * { :b1 :label ?n ?n }", is_merged)
        messages.append(str(error.value))
    assert messages[1] == messages[0]
