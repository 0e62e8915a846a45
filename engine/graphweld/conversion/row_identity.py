"""Gives each row its IRI: from its key, from the matching row of the stored version, or from its content."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from graphweld.conversion.key_inference import mask_empty_values
from graphweld.conversion.row_matching import match_rows
from graphweld.conversion.stored_version import StoredVersion
from graphweld.conversion.table_content import RowSet
from graphweld.store.row_iris import (
    CELL_SEPARATOR,
    KEY_SEPARATOR,
    KEYED_ROW_SEGMENT,
    NAME_SEPARATOR,
    create_hashed_iri,
    encode_segment,
)
from graphweld.tasks.summary import format_count

MAX_LISTED_DEFECTS = 3


def encode_keys(row_set: RowSet, key_columns: Sequence[str]) -> pl.Series:
    """Return the last segment of each row's IRI, or null if there is no key or a part of it is empty."""
    if not key_columns:
        return pl.repeat(None, len(row_set.frame), dtype=pl.String, eager=True).alias("key")
    parts = pl.DataFrame({str(index): _encode_values(row_set.frame[name]) for index, name in enumerate(key_columns)})
    return parts.select(key=pl.concat_str(pl.all(), separator=KEY_SEPARATOR)).to_series()


def assign_row_iris(row_set: RowSet, keys: pl.Series, row_namespace: str, stored: StoredVersion | None) -> pl.Series:
    """Return a distinct IRI for each row. A row with a unique key gets that key's IRI, whatever its content."""
    key = pl.col("key")
    rows = keys.to_frame("key").with_columns(row=pl.int_range(pl.len()))
    keyed_iri = row_namespace + KEYED_ROW_SEGMENT + key
    stored_rows = stored.list_rows(row_namespace) if stored else None
    is_regular = key.is_unique()
    if stored_rows is not None:  # a row keeps its IRI when the other rows with its key are gone
        is_regular &= ~key.is_in(stored_rows.filter("is_hashed")["key"].drop_nulls().implode())
    rows = rows.with_columns(iri=pl.when(is_regular).then(keyed_iri))
    if not rows["iri"].has_nulls():
        return rows["iri"]

    taken_iris: set[str] = set()
    if stored and stored_rows is not None:
        taken_iris.update(stored_rows["iri"])
        free_rows = stored_rows.join(rows, on="iri", how="anti", maintain_order="left")
        open_rows = rows.filter(pl.col("iri").is_null())
        matches = match_rows(stored.read_cells(stored_rows), free_rows["row"], row_set.cells, open_rows["row"])
        matches = matches.join(free_rows.select(old_row="row", old_key="key", old_iri="iri"), on="old_row")
        rows = rows.join(matches, left_on="row", right_on="new_row", how="left", maintain_order="left")
        keeps_key = key.is_null() | (key == pl.col("old_key"))
        rows = rows.select("row", "key", iri=pl.coalesce("iri", pl.when(keeps_key).then("old_iri")))
    is_first_open_row = pl.col("iri").is_null() & pl.struct(key, pl.col("iri").is_null()).is_first_distinct()
    is_key_free = ~keyed_iri.is_in(rows["iri"].drop_nulls().implode())
    rows = rows.with_columns(iri=pl.when(is_first_open_row & is_key_free).then(keyed_iri).otherwise("iri"))
    return _fill_hashed_iris(rows, row_set.cells, row_namespace, taken_iris)


def describe_keys(row_set: RowSet, key_columns: Sequence[str], keys: pl.Series) -> list[str]:
    """Return a note on what identifies the rows, and one on the empty and on the repeated keys."""
    key_name = " and ".join(key_columns)
    notes = [f"{len(keys):,} rows of {row_set.name}, named by {key_name or 'their content'}"]
    if key_columns and keys.has_nulls():
        row_numbers = keys.is_null().arg_true() + 1
        notes.append(
            f"{key_name} is empty in {format_count(len(row_numbers), 'row')} (data row {_format_examples(row_numbers)})"
            "; those are named by their content"
        )
    repeated_mask = keys.is_duplicated() & keys.is_not_null()
    if repeated_mask.any():
        first_indices = (repeated_mask & keys.is_first_distinct()).arg_true()
        parts = pl.DataFrame({str(index): row_set.frame[name] for index, name in enumerate(key_columns)})
        values = parts[first_indices].select(pl.concat_str(pl.all(), separator=KEY_SEPARATOR)).to_series()
        notes.append(
            f"{key_name} is repeated in {repeated_mask.sum():,} rows ({_format_examples(values)}); "
            "those stay separate records, which their content tells apart"
        )
    return notes


def _format_examples(values: pl.Series) -> str:
    examples = ", ".join(map(repr, values.head(MAX_LISTED_DEFECTS)))
    return (
        examples if len(values) <= MAX_LISTED_DEFECTS else f"{examples} and {len(values) - MAX_LISTED_DEFECTS:,} more"
    )


def _encode_values(column: pl.Series) -> pl.Series:
    values = mask_empty_values(column)
    unsafe_indices = values.str.contains(r"[^A-Za-z0-9_.~-]").arg_true()
    if unsafe_indices.is_empty():
        return values
    return values.scatter(unsafe_indices, [encode_segment(value) for value in values.gather(unsafe_indices)])


def _fill_hashed_iris(rows: pl.DataFrame, cells: pl.DataFrame, row_namespace: str, taken_iris: set[str]) -> pl.Series:
    open_rows = rows.filter(pl.col("iri").is_null())
    if open_rows.is_empty():
        return rows["iri"]
    open_cells = cells.join(open_rows, on="row", how="semi")
    open_cells = open_cells.select("row", cell=pl.concat_str("column", "value", separator=NAME_SEPARATOR))
    open_cells = open_cells.group_by("row").agg(content=pl.col("cell").sort())
    open_cells = open_cells.with_columns(pl.col("content").list.join(CELL_SEPARATOR))
    open_rows = open_rows.join(open_cells, on="row", how="left", maintain_order="left")
    occurrence_counts = Counter[str]()
    iris = []
    for key, content in open_rows.select("key", pl.col("content").fill_null("")).iter_rows():
        iri = create_hashed_iri(row_namespace, content, key, occurrence_counts[content], taken_iris)
        occurrence_counts[content] += 1
        taken_iris.add(iri)
        iris.append(iri)
    return rows["iri"].clone().scatter(open_rows["row"], iris)
