"""The readers for SQLite and PostgreSQL."""

import sqlite3
from contextlib import closing

import pytest

from graphweld import Engine
from graphweld.rdf.vocabulary import get_local_name

SHOP_SCHEMA = """CREATE TABLE towns (code TEXT PRIMARY KEY, name TEXT); INSERT INTO towns VALUES ('01', 'Avon');
    CREATE TABLE people (n INTEGER PRIMARY KEY, town TEXT REFERENCES towns); INSERT INTO people VALUES (5, '01');
    CREATE TABLE shelves (aisle INTEGER, level INTEGER, label TEXT, PRIMARY KEY (aisle, level));
    INSERT INTO shelves VALUES (1, 2, 'low'), (2, 1, 'high'), (1, 1, 'top');
    CREATE TABLE goods (id INTEGER PRIMARY KEY, x INTEGER, y INTEGER, z INTEGER,
        FOREIGN KEY (y, x) REFERENCES shelves, FOREIGN KEY (x, z) REFERENCES shelves (level, aisle));
    INSERT INTO goods VALUES (7, 2, 1, 1), (8, 1, 2, NULL)"""
PASSWORD = "hush"


@pytest.fixture(params=["sqlite", "postgres"])
def shop_database(request, tmp_path):
    """The path or URL of a database with SHOP_SCHEMA."""
    if request.param == "sqlite":
        path = tmp_path / "shop.db"
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(SHOP_SCHEMA)
        return path

    import psycopg

    url = request.getfixturevalue("postgres_url")
    with psycopg.connect(url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public;" + SHOP_SCHEMA)
    return f"{url}?password={PASSWORD}"


def test_composite_foreign_keys_are_links(shop_database):
    with Engine() as engine:
        engine.load(shop_database)
        links = engine.query("SELECT ?s ?p ?o { ?s ?p ?o . ?o a ?class FILTER CONTAINS(STR(?class), 'shelves') }")
    actual = {tuple(get_local_name(term.value) for term in link) for link in links}
    assert actual == {("7", "y;x", "1;2"), ("7", "x;z", "1;2"), ("8", "y;x", "2;1")}


def test_load_uses_primary_and_foreign_keys_and_hides_the_password(shop_database, tmp_path, run_cli):
    store = tmp_path / "store"
    _, load_messages = run_cli("load", store, shop_database)
    exported_rdf, _ = run_cli("export", store)
    source_listing, _ = run_cli("sources", store)
    query = "SELECT ?s ?name { ?s ?link ?town . ?town ?p ?name FILTER (?name = 'Avon') }"
    query_output, _ = run_cli("query", store, query)
    assert "/people/row/5>\t" in query_output
    assert PASSWORD not in load_messages + exported_rdf + source_listing
