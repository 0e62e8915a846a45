"""The input of the steps `type` and `complete` of `integrate`."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from graphweld import Engine
from graphweld.pipeline.merged_input import has_inference_input
from graphweld.rdf.vocabulary import OWL, RDF_TYPE
from tests.support import EX, LIBRARY, STOCK


def check_inference_input(engine, decisions=None):
    return has_inference_input(engine._database.store, engine.sources(), decisions or {})


def test_flat_tables_are_no_inference_input_until_a_class_is_accepted_or_a_source_edited():
    engine = Engine()
    source = engine.load(STOCK)
    assert not check_inference_input(engine)
    assert not check_inference_input(engine, {(EX + "a", OWL + "sameAs", EX + "b"): True})
    assert check_inference_input(engine, {(EX + "a", RDF_TYPE, EX + "Book"): True})
    assert has_inference_input(engine._database.store, [replace(source, edited=source.loaded)], {})


def test_a_graph_is_inference_input():
    engine = Engine()
    engine.load(STOCK)
    engine.load(LIBRARY)
    assert check_inference_input(engine)


@pytest.mark.parametrize(("constraint", "expected"), [("", False), ("REFERENCES person(id)", True)])
def test_a_foreign_key_is_inference_input(tmp_path, constraint, expected):
    path = tmp_path / "staff.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            f"""CREATE TABLE person (id INTEGER PRIMARY KEY, "line/manager" INTEGER {constraint});
            INSERT INTO person VALUES (1, NULL), (2, 1);"""
        )
    engine = Engine()
    engine.load(path)
    assert check_inference_input(engine) == expected
