"""The tables of one source, read whole and divided into the sets of rows that get IRIs."""

import hashlib
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import polars as pl

from graphweld.rdf.vocabulary import XSD
from graphweld.runtime import files
from graphweld.runtime.locations import is_url, split_location
from graphweld.store.row_iris import encode_segment
from graphweld.tables import nested, reading
from graphweld.tables.nested import VALUES_COLUMN, ColumnPath, NestedTable, get_row_index_column
from graphweld.tables.table import DATATYPE_PREFIX, Table

CELL_SCHEMA = pl.Schema({"row": pl.Int64, "column": pl.String, "value": pl.String})


@dataclass(eq=False)
class RowSet:
    """The rows of a flat table, or of an outermost list of a document, which has a `nested_table` and a `path`."""

    table: Table
    part: str  # as in `TableSchema`
    frame: pl.DataFrame
    column_names: list[str]
    nested_table: NestedTable | None = None
    path: ColumnPath = ()

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else self.table.name

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The distinct, non-empty values of each row and of what is nested in it, with the columns CELL_SCHEMA."""
        if self.nested_table is None:
            row_indices = pl.int_range(len(self.frame), eager=True)
            frames = [_create_cells(row_indices, name, self.frame[name]) for name in self.column_names]
            return pl.concat([CELL_SCHEMA.to_frame(), *frames])
        frames = [
            _create_cells(
                frame[get_row_index_column(self.path)],
                path[-1] if path != self.path and is_scalar_list(self.nested_table, path) else name,
                frame[name],
            )
            for path, frame in self.nested_table.frames.items()
            if path[: len(self.path)] == self.path
            for name in self.nested_table.list_column_names(path)
        ]
        return pl.concat([CELL_SCHEMA.to_frame(), *frames]).unique(maintain_order=True)


class TableContent:
    """Reads a path, a URL or a data frame.

    `location` is as in `Source`, and `digest` changes with the data. `documents` has each table that is not flat.
    """

    def __init__(self, source: Any) -> None:
        self.tables = reading.read_tables(source)
        self.location: str | None = None
        if files.is_path(source):
            path, table_name = split_location(source)
            location_iri = reading.get_location_iri(source)
            self.label = location_iri if is_url(path) else path
            self.location = f"{location_iri}#{encode_segment(table_name)}" if table_name else location_iri
        else:
            self.label = self.tables[0].label
        self.row_sets: list[RowSet] = []
        self.documents: dict[str, NestedTable] = {}
        self._hash = hashlib.sha256()
        for table in self.tables:
            self._read_table(table)
        self.digest = self._hash.hexdigest()

    def get_part(self, table: Table) -> str:
        return table.name if table.is_part or len(self.tables) > 1 else ""

    def _read_table(self, table: Table) -> None:
        part = self.get_part(table)
        self._hash.update(repr((part, table.primary_key, table.foreign_keys)).encode())
        if table.iter_batches:
            frame = self._prepare_frame(pl.concat(table.iter_batches()))
            self.row_sets.append(RowSet(table, part, frame, table.columns))
            return
        nested_table = NestedTable(nested.read_nested_rows(table))
        nested_table.frames = {path: self._prepare_frame(frame) for path, frame in nested_table.frames.items()}
        self.documents[table.name] = nested_table
        paths: list[ColumnPath] = [()]
        for path in paths:
            if _is_wrapper(nested_table, path):
                paths += [
                    child for child in list_child_paths(nested_table, path) if not is_scalar_list(nested_table, child)
                ]
            else:
                column_names = nested_table.list_column_names(path)
                self.row_sets.append(RowSet(table, part, nested_table.frames[path], column_names, nested_table, path))

    def _prepare_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = pl.DataFrame([_canonicalize_column(frame, column) for column in frame])
        self._hash.update(frame.write_csv().encode())
        return frame


def list_child_paths(nested_table: NestedTable, path: ColumnPath) -> list[ColumnPath]:
    return [child_path for child_path in nested_table.frames if child_path and child_path[:-1] == path]


def is_scalar_list(nested_table: NestedTable, path: ColumnPath) -> bool:
    """Return whether the nested table at `path` only holds further values of its parent's rows."""
    return _has_only_values_column(nested_table, path) and not list_child_paths(nested_table, path)


def _has_only_values_column(nested_table: NestedTable, path: ColumnPath) -> bool:
    return nested_table.list_column_names(path) == [VALUES_COLUMN]


def _is_wrapper(nested_table: NestedTable, path: ColumnPath) -> bool:
    """Return whether the table is a single object that has no values, or that encloses a list of records."""
    if len(nested_table.frames[path]) != 1:
        return False
    return not nested_table.list_column_names(path) or any(
        len(nested_table.frames[child_path]) > 1 and not _has_only_values_column(nested_table, child_path)
        for child_path in list_child_paths(nested_table, path)
    )


def _create_cells(row_indices: pl.Series, column_name: str, values: pl.Series) -> pl.DataFrame:
    cells = pl.DataFrame({"row": row_indices, "value": values})
    return cells.filter(pl.col("value") != "").select("row", column=pl.lit(column_name), value="value")


def _canonicalize_column(frame: pl.DataFrame, column: pl.Series) -> pl.Series:
    """Give numbers and times the lexical forms that Oxigraph returns, so that they compare equal with stored ones."""
    datatypes = frame.get_column(DATATYPE_PREFIX + column.name, default=None)
    affected_datatypes = [XSD + name for name in ("double", "decimal", "dateTime", "time")]
    if datatypes is None or not datatypes.alias("").is_in(affected_datatypes).any():
        return column
    value = pl.col("value")
    number = value.cast(pl.Float64, strict=False)
    is_double = (pl.col("datatype") == XSD + "double") & number.is_finite()
    cells = pl.DataFrame({"value": column, "datatype": datatypes})
    cells = cells.with_columns(value=pl.when(is_double).then(number.cast(pl.String)).otherwise(value))
    exponent_indices = cells.select(is_double & value.str.contains("e")).to_series().arg_true()
    if len(exponent_indices):
        expanded = [f"{Decimal(text):f}" for text in cells["value"].gather(exponent_indices)]
        cells = cells.with_columns(cells["value"].clone().scatter(exponent_indices, expanded))
    trimmed = value.str.replace(r"\+00:00$", "Z").str.replace(r"(?:\.0+|(\.\d*[1-9])0+)(Z|[+-].*)?$", "${1}${2}")
    canonical = pl.when(pl.col("datatype").is_in(affected_datatypes)).then(trimmed).otherwise(value)
    return cells.select(canonical).to_series().alias(column.name)
