"""`convert` with RML and R2RML mappings."""

import socket
import sqlite3
from contextlib import closing
from urllib.parse import unquote

import polars as pl
import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphweld
from graphweld.tables import table
from tests.conversion.support import MAPPING_PREFIXES
from tests.support import EX, PREFIXES, ROOT, canonicalize_quads, convert_to_bytes, count_matches

EXAMPLE_MAPPING = ROOT / "mappings/books.ttl"
EXAMPLE_TRIPLE_COUNT = 41


def format_mapping(subject_map='rml:template "http://example.org/{a}"', object_map='rml:reference "b"', path="t.csv"):
    return f"""{MAPPING_PREFIXES} :m rml:logicalSource [ rml:source [ rml:path "{path}" ] ] ;
        rml:subjectMap [ {subject_map} ] ;
        rml:predicateObjectMap [ rml:predicate :p ; rml:objectMap [ {object_map} ] ] ."""


def test_convert_joins_csv_and_json_into_the_store_or_a_file(engine, tmp_path):
    assert engine.convert(mapping=EXAMPLE_MAPPING).source.triples == EXAMPLE_TRIPLE_COUNT
    assert count_matches(engine) == EXAMPLE_TRIPLE_COUNT
    assert engine.query(f"ASK {{ <{EX}loan/1> ?p [ ?by <{EX}person/h-g-wells> ] }}")
    engine.convert(mapping=EXAMPLE_MAPPING)  # replaces the source
    engine.convert(mapping=EXAMPLE_MAPPING, output=tmp_path / "out.ttl.gz")
    assert count_matches(engine) == EXAMPLE_TRIPLE_COUNT
    assert engine.load(tmp_path / "out.ttl.gz").triples == EXAMPLE_TRIPLE_COUNT


def test_convert_is_independent_of_the_batch_size(monkeypatch):
    expected = canonicalize_quads(convert_to_bytes(None, EXAMPLE_MAPPING))
    monkeypatch.setattr(table, "BATCH_ROW_COUNT", 2)
    assert canonicalize_quads(convert_to_bytes(None, EXAMPLE_MAPPING)) == expected


@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=5))
def test_convert_escapes_any_value_as_one_term(tmp_path_factory, values):
    mapping_path = tmp_path_factory.mktemp("terms") / "map.ttl"
    mapping_path.write_text(PREFIXES + format_mapping())
    quads = ox.parse(convert_to_bytes(pl.DataFrame({"a": values, "b": values}), mapping_path), ox.RdfFormat.N_QUADS)
    actual = {(unquote(quad.subject.value.removeprefix(EX)), quad.object.value) for quad in quads}
    assert actual == {(value, value) for value in values}


@pytest.fixture
def invalid_iri_mapping(write_file):
    """A mapping whose second row has an invalid subject."""
    write_file("t.csv", "a,b\nurn:one,1\nnot one,2\n")
    return write_file("map.ttl", format_mapping('rml:reference "a"'))


def test_convert_rejects_an_invalid_iri_and_keeps_the_old_output(invalid_iri_mapping, write_file, run_cli):
    output_path = write_file("out.nt", "old")
    _, messages = run_cli("convert", "--mapping", invalid_iri_mapping, "-o", output_path, status=1)
    assert "in record 2, 'not one' is not a valid absolute IRI, and no --base is given" in messages
    assert "--skip-invalid" in messages
    assert output_path.read_text() == "old"


def test_convert_skips_and_counts_an_invalid_iri(invalid_iri_mapping, write_file, run_cli):
    output_path = write_file("out.nt", "old")
    _, messages = run_cli("convert", "--mapping", invalid_iri_mapping, "-o", output_path, "--skip-invalid")
    assert "Left out 1 value " in messages
    assert output_path.read_text() == f'<urn:one> <{EX}p> "1" .\n'


def test_convert_does_not_overwrite_its_input(invalid_iri_mapping, run_cli, tmp_path):
    arguments = ("--mapping", invalid_iri_mapping, "-o", tmp_path / "t.csv", "--format", "nt")
    _, messages = run_cli("convert", *arguments, status=1)
    assert "one of the inputs" in messages


@pytest.mark.parametrize(
    ("mapping_text", "expected_message"),
    [
        (format_mapping(object_map='rml:reference "bb"'), "no column bb. The nearest are: b"),
        (format_mapping(path="../t.csv"), "outside its own directory"),
        (format_mapping(path=".secret/t.csv"), "outside its own directory"),
        (format_mapping('rml:template "a{"'), "unmatched brace"),
        (format_mapping('rml:template "urn:{a}" ; rml:graph :g'), "named graphs"),
        (":a :b :c .", "no triples map"),
    ],
)
def test_convert_rejects_invalid_mappings(write_file, tmp_path, mapping_text, expected_message):
    write_file("t.csv", "a,b\n1,2\n")
    with pytest.raises(graphweld.InputError, match=expected_message):
        graphweld.convert(mapping=write_file("map.ttl", mapping_text), output=tmp_path / "out.nt")


def test_convert_rejects_an_absolute_path_in_another_directory(write_file, tmp_path_factory):
    outside_path = tmp_path_factory.mktemp("outside") / "t.csv"
    outside_path.write_text("a,b\n1,2\n")
    with pytest.raises(graphweld.InputError, match="outside its own directory"):
        convert_to_bytes(None, write_file("map.ttl", format_mapping(path=outside_path.as_posix())))


def test_convert_rejects_a_server_in_a_mapping(write_file):
    with socket.socket() as unconnectable_socket:  # reserves a port, on which nothing listens
        unconnectable_socket.bind(("127.0.0.1", 0))
        _, port = unconnectable_socket.getsockname()
        mapping_path = write_file("map.ttl", format_mapping(path=f"postgresql://127.0.0.1:{port}/db"))
        with pytest.raises(graphweld.InputError, match="outside its own directory"):
            convert_to_bytes(None, mapping_path)


@pytest.mark.parametrize(
    "sql_template", ["DELETE FROM t", "ATTACH '{}' AS other", "VACUUM INTO '{}'", "SELECT 1; DROP TABLE t"]
)
def test_convert_rejects_sql_that_would_write_a_file(write_file, tmp_path, sql_template):
    database_path = tmp_path / "t.db"
    with closing(sqlite3.connect(database_path)) as connection:
        connection.executescript("CREATE TABLE t (a); INSERT INTO t VALUES (1)")
    original_content = database_path.read_bytes()
    sql = sql_template.format(tmp_path / "new.db")
    mapping_text = f'{MAPPING_PREFIXES} :m rr:logicalTable [ rr:sqlQuery "{sql}" ] ; rr:subjectMap [ rr:column "a" ] .'
    with pytest.raises(graphweld.InputError):
        convert_to_bytes(database_path, write_file("map.ttl", mapping_text))
    assert database_path.read_bytes() == original_content
    assert not (tmp_path / "new.db").exists()
