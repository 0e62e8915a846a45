"""Helpers for tests that load successive versions of a table."""

import polars as pl

from graphweld.rdf.vocabulary import get_source_graph_iri
from tests.support import generate_people

PEOPLE = generate_people(30)
NEWCOMERS = generate_people(10, seed=1)


def add_keys(people, column_name="id", start=1):
    return [{column_name: str(key), **person} for key, person in enumerate(people, start)]


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(rows, infer_schema_length=None).write_csv(path)
    return path


def list_iris_by_value(engine, source_name, column_name="name"):
    """Return the sorted (value, IRI) pairs of one column."""
    pattern = f"?row ?column ?value FILTER STRENDS(STR(?column), '/column/{column_name}')"
    rows = engine.query(f"SELECT ?value ?row {{ GRAPH <{get_source_graph_iri(source_name)}> {{ {pattern} }} }}")
    return sorted((value.value, row.value) for value, row in rows)


def get_iris_by_value(engine, source_name, column_name="name"):
    return dict(list_iris_by_value(engine, source_name, column_name))


def is_linked(engine, first_iri, second_iri):
    return engine.query(f"ASK {{ <{first_iri}> owl:sameAs|^owl:sameAs <{second_iri}> }}")
