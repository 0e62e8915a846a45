"""Reads the cells of the linked column, and the other values of their rows."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl
import pyoxigraph as ox

from graphweld.alignment.property_paths import flatten_blank_nodes
from graphweld.features.placeholders import find_placeholders
from graphweld.features.sparql_frames import run_feature_query, strip_angle_brackets
from graphweld.reconciliation.columns import LinkedColumn
from graphweld.reconciliation.features import MAX_NAME_LENGTH, normalize_names

_LAST_PROPERTY = pl.col("path").str.extract("<([^>]*)>$")


class TableCells(NamedTuple):
    mentions: pl.DataFrame  # row (an IRI), text, normalized; sorted. A row of a nested table may have several.
    row_values: pl.DataFrame  # row, path, text
    skipped_row_count: int  # the rows whose cell is empty or a placeholder


def read_cells(
    store: ox.Store, graph_iri: str, column: LinkedColumn, ignored_properties: Collection[str]
) -> TableCells:
    """The values of a nested object belong to the row that contains it."""
    values = run_feature_query(store, graph_iri, "literals").select(start="subject", path="predicate", end="text")
    if values["start"].str.starts_with("_:").any():
        edges = run_feature_query(store, graph_iri, "relations").select(start="subject", path="predicate", end="object")
        _, values = flatten_blank_nodes(edges, values)
    values = values.select("path", row=strip_angle_brackets(pl.col("start")), text="end")
    table_properties = list(column.schema.columns.values()) if column.schema else [column.iri]
    row_count = values.filter(_LAST_PROPERTY.is_in(table_properties))["row"].n_unique()
    values = drop_placeholders(values)

    mentions = values.filter(_LAST_PROPERTY.eq(column.iri)).select("row", "text").sort(pl.all())
    mentions = mentions.with_columns(normalized=normalize_names(mentions["text"].str.head(MAX_NAME_LENGTH)))
    mentions = mentions.filter(pl.col("normalized") != "")
    mentions = mentions.unique(["row", "normalized"], keep="first", maintain_order=True)
    values = values.filter(~_LAST_PROPERTY.is_in([column.iri, *ignored_properties])).join(mentions, "row", "semi")
    return TableCells(mentions, _drop_surrogate_keys(values, column), row_count - mentions["row"].n_unique())


def drop_placeholders(values: pl.DataFrame) -> pl.DataFrame:
    """Filter rows that have the columns `path` and `text`, and keep their order."""
    return values.join(find_placeholders(values), ["path", "text"], "anti", maintain_order="left")


def _drop_surrogate_keys(values: pl.DataFrame, column: LinkedColumn) -> pl.DataFrame:
    """An integer key equals that of another table by chance."""
    if not column.schema or len(column.schema.key_columns) != 1:
        return values
    is_key = _LAST_PROPERTY.eq(column.schema.columns.get(column.schema.key_columns[0], ""))
    return values.filter(~(is_key & pl.col("text").str.contains(r"^\d{1,7}$").all().over("path")))
