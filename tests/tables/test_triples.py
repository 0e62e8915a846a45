"""Files of head, relation and tail columns."""

import gzip
import random

import pandas
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import InputError, ParseError, evaluate
from graphweld.completion.queries import read_triples
from graphweld.rdf.names import ENTITY_NAMESPACE, RELATION_NAMESPACE, encode_name
from graphweld.rdf.vocabulary import RDF_TYPE, get_local_name
from graphweld.tables.triples import is_triple_table, read_triple_table
from tests.support import generate_people

NAMES_BY_STYLE = {
    "wordnet": ([f"{index:08}" for index in range(30)], ["_hypernym", "_also_see"]),
    "freebase": ([f"/m/0{index}x" for index in range(30)], ["/film/film/genre", "/people/person/place./a/b"]),
    "labels": (
        ["#1 Hit", "Alien: Covenant", "Acme Inc.", "null", '12" Single', "? and Co", "Zoë"],
        ["is part of", "likes"],
    ),
    "ids": (list(map(str, range(30))), ["0", "1", "2"]),
}


def generate_triples(style, row_count=60):
    rng = random.Random(0)
    entities, relations = NAMES_BY_STYLE[style]
    return [(rng.choice(entities), rng.choice(relations), rng.choice(entities)) for _ in range(row_count)]


def format_rows(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def read_iri_triples(source):
    assert is_triple_table(source)
    return [tuple(term.value for term in quad.triple) for quad in read_triple_table(source).parse_quads()]


def read_names(source):
    return [tuple(map(get_local_name, triple)) for triple in read_iri_triples(source)]


@pytest.mark.parametrize("style", NAMES_BY_STYLE)
@pytest.mark.parametrize(("file_name", "separator"), [("a.tsv", "\t"), ("a.csv", ","), ("a.txt", "\t")])
@pytest.mark.parametrize("header", [[], [("Head", "Relation", "Tail")]], ids=["no header", "header"])
def test_names_agree_between_a_source_queries_and_gold(style, file_name, separator, header, write_file):
    expected = generate_triples(style)
    path = write_file(file_name, format_rows(header + expected, separator))
    assert read_names(path) == expected
    iri_triples = read_iri_triples(path)
    assert read_triples(path, allow_unknown=True).drop("confidence").rows() == iri_triples
    assert evaluate(iri_triples, path).f1 == 1
    assert evaluate(iri_triples, expected).f1 == 1


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", ",tail_label,head_label,relation_label\n0,b,a,r\n"),
        ("a.csv", 'My facts\n\nsubject;predicate;object\r\n"a"; r ;b;\r\n;;\r\nsubject;predicate;object\r\n'),
        ("a.txt", "# a comment\na  r b\n"),
        ("a.txt", "<a>\t<r>\t<b>\n"),
        ("a.txt.gz", gzip.compress(b"a\tr\tb")),
        ("a.tsv", "h\tr\tt\na\tr\tb\n".encode("utf-16")),
    ],
    ids=range(6),
)
def test_each_file_variant_is_read(file_name, content, write_file):
    assert read_names(write_file(file_name, content)) == [("a", "r", "b")]


@pytest.mark.parametrize("create_frame", [pandas.DataFrame, pl.DataFrame])
def test_data_frame_is_read(create_frame):
    assert read_names(create_frame({"tail": [2], "relation": ["r"], "head": [1]})) == [("1", "r", "2")]
    with pytest.raises(InputError, match="Row 2 of the DataFrame"):
        read_triple_table(create_frame({"head": ["a", None], "relation": ["r", "r"], "tail": ["b", "c"]}))


def test_bipartite_graph_without_a_header_is_recognized(write_file):
    people = generate_people(30)
    rows = [(person["name"], "livesIn", person["town"]) for person in people]
    rows += [(person["name"], "worksFor", person["town"] + " Ltd") for person in people]
    assert read_names(write_file("a.tsv", format_rows(rows))) == rows


def list_ordinary_tables():
    rng = random.Random(0)
    people = generate_people(40)
    towns = [person["town"] for person in people]
    return {
        "people": [("name", "town", "phone"), *((row["name"], row["town"], row["phone"]) for row in people)],
        "people without a header": [(row["name"], row["town"], row["born"]) for row in people],
        "names without a header": [(rng.choice("ABCDEFGH") + "nn", rng.choice("FM"), town) for town in towns],
        "flights": [("from", "airline", "to"), *((town, rng.choice("AB"), rng.choice(towns)) for town in towns)],
        "sales without a header": [(town, rng.choice(["apples", "pears"]), str(rng.randrange(9))) for town in towns],
        "stock without a header": [(str(index), rng.choice("AB"), str(rng.randrange(9))) for index in range(40)],
        "further columns": [("head", "relation", "tail", "year"), ("a", "r", "b", "1"), ("b", "r", "a", "2")],
    }


@pytest.mark.parametrize("table_name", list_ordinary_tables())
def test_ordinary_table_stays_a_table(table_name, write_file):
    assert not is_triple_table(write_file("a.csv", format_rows(list_ordinary_tables()[table_name], ",")))


@pytest.mark.parametrize(
    "content",
    ["<a:s> <a:p> <a:o>.\n", "<a:s>\t<a:p>\t<a:o> .\n", '<a:s>\t<a:p>\t"o".\n', "PREFIX a: <a:>\na:s a:p a:o.\n"],
)
def test_rdf_in_a_text_file_stays_rdf(content, write_file):
    assert not is_triple_table(write_file("a.txt", content))


@pytest.mark.parametrize("row", ["a\tr", "a\t\tb", "a\tr\tb\tc"])
def test_incomplete_row_is_rejected_with_its_line(row, write_file):
    path = write_file("a.tsv", format_rows(generate_triples("wordnet")) + row)
    with pytest.raises(ParseError, match=r"a.tsv, line 61: expected a head, a relation and a tail"):
        read_iri_triples(path)


def test_relation_in_the_last_column_needs_a_header(write_file):
    rows = [(head, tail, relation) for head, relation, tail in generate_triples("ids")]
    with pytest.raises(ParseError, match="the relation may be last"):
        is_triple_table(write_file("a.txt", format_rows(rows, " ")))
    assert read_names(write_file("b.txt", format_rows([("head", "tail", "relation"), *rows], " "))) == generate_triples(
        "ids"
    )


def test_equivalent_spellings_are_one_name():
    assert encode_name("Zoe\u0308\u00a0Li", ENTITY_NAMESPACE) == encode_name("Zoë Li", ENTITY_NAMESPACE)


def test_sparse_graph_of_fixed_width_ids_is_recognized(write_file):
    rows = [(f"{index:08}", f"_relation{index % 2}", f"{index + 100:08}") for index in range(50)]
    assert is_triple_table(write_file("a.tsv", format_rows([*rows, ("00000001", "_relation0", "00000002")])))


def test_name_may_start_like_a_comment(write_file):
    path = write_file("a.txt", "My facts\na\tr\tb\n# head\trelation\ttail\n# of rooms\tr\tb\n")
    assert read_names(path) == [("a", "r", "b"), ("# of rooms", "r", "b")]
    assert read_triple_table(path).notes == ["the triples start in line 2, and what stands above was left out"]


def test_iris_and_built_in_prefixes_are_kept(write_file):
    path = write_file("a.txt", "<http://a.example/a>\trdf:type\tcity\n")
    assert read_iri_triples(path) == [("http://a.example/a", RDF_TYPE, ENTITY_NAMESPACE + "city")]


def test_queries_take_names_and_an_unknown_end(write_file):
    expected = [(ENTITY_NAMESPACE + "New%20York", RELATION_NAMESPACE + "in", "?")]
    for queries in ([("New York", "in", None)], write_file("queries.txt", "New York\tin\t?\n")):
        assert read_triples(queries, allow_unknown=True).drop("confidence").rows() == expected


def test_unknown_header_above_iris_is_rejected(write_file):
    with pytest.raises(ParseError, match="expected a header"):
        evaluate([], write_file("a.csv", "left,right,score\nhttp://a.example/a,http://a.example/b,0.9\n"))


@given(st.text("ab é北/#%?&\"'\\", min_size=1).map(str.strip).filter(bool))
def test_name_is_the_local_name_of_its_iri(name):
    assert get_local_name(encode_name(name, ENTITY_NAMESPACE)) == name
