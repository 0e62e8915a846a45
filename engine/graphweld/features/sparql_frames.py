"""Runs the feature queries of `queries/` in bulk, into data frames."""

from importlib.resources import files
from typing import Any

import polars as pl
import pyoxigraph as ox

_TSV_ESCAPES = {"\\\\": "\\", '\\"': '"', "\\t": " ", "\\n": " ", "\\r": " "}


def run_feature_query(store: ox.Store, graph_iri: str, query_name: str) -> pl.DataFrame:
    """Run `queries/<query_name>.rq` on one graph, and return a string column for each variable.

    Terms are in N-Triples syntax, such as `<iri>` or `_:blank`. A column named `text` is unquoted and stripped, and
    the rows in which it is empty are dropped.
    """
    query = files("graphweld.queries").joinpath(f"{query_name}.rq").read_text(encoding="utf-8")
    solutions: Any = store.query(query, default_graph=ox.NamedNode(graph_iri))
    rows = pl.read_csv(
        solutions.serialize(format=ox.QueryResultsFormat.TSV), separator="\t", quote_char=None, infer_schema=False
    ).rename(lambda variable: variable.removeprefix("?"))
    if "text" in rows.columns:
        unquoted = pl.col("text").str.strip_prefix('"').str.strip_suffix('"')
        rows = rows.with_columns(unquoted.str.replace_many(_TSV_ESCAPES).str.strip_chars()).filter(pl.col("text") != "")
    return rows


def strip_angle_brackets(term: pl.Expr) -> pl.Expr:
    return term.str.strip_prefix("<").str.strip_suffix(">")


def encode_ids(column: pl.Series, vocabulary: pl.Series) -> pl.Series:
    """Return the Int32 index of each item of `column` in the distinct `vocabulary`, or null if it is absent.

    >>> encode_ids(pl.Series(["b", "z", "a"]), pl.Series(["a", "b"])).to_list()
    [1, None, 0]
    """
    if column.is_empty():
        return pl.Series(column.name, dtype=pl.Int32)
    ids = vocabulary.to_frame("term").with_row_index("id").with_columns(pl.col("id").cast(pl.Int32))
    return column.to_frame("term").join(ids, on="term", how="left", maintain_order="left")["id"].alias(column.name)
