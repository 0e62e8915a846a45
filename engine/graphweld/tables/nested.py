"""A JSON or XML document in the nested relational model that Karma uses: a cell may hold a table.

A table or a column is identified by its path, the column names that lead to it from the root table.
"""

import json
from collections.abc import Hashable, Iterator
from typing import Any

import polars as pl

from graphweld.tables.table import DATATYPE_PREFIX, Table, encode_column, is_xml_element

VALUES_COLUMN = "values"  # the single column of a nested table that was a list of scalars
ROW_INDEX_PREFIX = "\x1frow"  # see `get_row_index_column`

ColumnPath = tuple[str, ...]
NestedRow = dict[str, Any]  # a cell is a scalar or a list of rows


class NestedTable:
    """The columnar form of rows that `normalize_rows` has processed.

    `frames` maps the path of each table to its frame, which has a row index column for the table and for each of its
    ancestors. `columns` maps the dotted name of each scalar column to its path.
    """

    def __init__(self, rows: list[NestedRow]) -> None:
        self.frames: dict[ColumnPath, pl.DataFrame] = dict(_iter_frames((), rows, pl.DataFrame()))
        self.columns: dict[str, ColumnPath] = {}
        for table_path in self.frames:
            column_names = self.list_column_names(table_path)
            is_scalar_list = bool(table_path) and column_names == [VALUES_COLUMN]
            for name in column_names:
                column_path = (*table_path, name)
                self.columns.setdefault(".".join(table_path if is_scalar_list else column_path), column_path)

    def list_column_names(self, table_path: ColumnPath) -> list[str]:
        """Return the names of a table's scalar columns."""
        internal_prefixes = (ROW_INDEX_PREFIX, DATATYPE_PREFIX)
        return [name for name in self.frames[table_path].columns if not name.startswith(internal_prefixes)]

    def find_column(self, reference: str) -> ColumnPath | None:
        """Resolve a dotted name, or a path in Karma's syntax, a JSON array. Returns None for an unknown column."""
        if reference in self.columns or not reference.startswith('["'):
            return self.columns.get(reference)
        try:
            path = tuple(json.loads(reference))
            if path in self.frames:
                path = (*path, VALUES_COLUMN)
            return path if path[-1] in self.frames[path[:-1]].columns else None
        except (ValueError, KeyError, TypeError):
            return None

    def get_values(self, path: ColumnPath) -> pl.Series:
        """Return a column without its name, since polars would interpret a name such as ^a$ as a pattern."""
        return self.frames[path[:-1]][path[-1]].alias("")


def get_row_index_column(table_path: ColumnPath) -> str:
    """Return the name of the column that holds the row indices of the table at `table_path`."""
    return ROW_INDEX_PREFIX + json.dumps(table_path)


def read_nested_rows(table: Table, sample_size: int | None = None) -> list[NestedRow]:
    """Read a flat table or a document as normalized rows.

    With `sample_size`, each outermost list is reduced to about that many rows, which still cover its columns.
    """
    if table.iter_batches:
        frame = next(table.iter_batches()) if sample_size else pl.concat(table.iter_batches())
        frame = pl.DataFrame([frame[name] for name in table.columns])
        if sample_size:
            frame = frame.gather_every(len(frame) // sample_size + 1)
        return frame.to_dicts() or [dict.fromkeys(table.columns)]
    tree = table.tree
    if is_xml_element(tree):
        tree = {_strip_namespace(tree.tag): _convert_xml_element(tree)}
    if sample_size:
        tree = _sample_outer_lists(tree, sample_size)
    return normalize_rows(convert_to_rows(tree))


def convert_to_rows(value: Any) -> list[NestedRow]:
    """Convert a JSON value to rows. Lists of lists are flattened, and a scalar becomes a row of VALUES_COLUMN."""
    if isinstance(value, list):
        return [row for item in value for row in convert_to_rows(item)]
    if isinstance(value, dict):
        return [dict(value)]
    if value is None or value == "":
        return []
    return [{VALUES_COLUMN: value}]


def normalize_rows(rows: list[NestedRow]) -> list[NestedRow]:
    """Give all rows the same columns, recursively and in place. A column nested in one row is nested in all."""
    for column_name in dict.fromkeys(name for row in rows for name in row):
        if any(isinstance(row.get(column_name), dict | list) for row in rows):
            for row in rows:
                row[column_name] = convert_to_rows(row.get(column_name))
            normalize_rows([child_row for row in rows for child_row in row[column_name]])
        else:
            for row in rows:
                row.setdefault(column_name, None)
    return rows


def _iter_frames(
    table_path: ColumnPath, rows: list[NestedRow], ancestor_indices: pl.DataFrame
) -> Iterator[tuple[ColumnPath, pl.DataFrame]]:
    """Yield the frame of `rows`, and then those of their nested tables, depth first."""
    row_index_column = pl.int_range(len(rows), eager=True).alias(get_row_index_column(table_path))
    row_indices = pl.DataFrame([*ancestor_indices.get_columns(), row_index_column])
    nested_names = []
    scalar_columns = []
    first_row = rows[0] if rows else {}
    for name, cell in first_row.items():
        if isinstance(cell, list):
            nested_names.append(name)
        else:
            scalar_columns += encode_column(str(name), (row[name] for row in rows))
    yield table_path, row_indices.hstack(scalar_columns)
    for name in nested_names:
        child_rows = [child_row for row in rows for child_row in row[name]]
        parent_indices = pl.Series([index for index, row in enumerate(rows) for _ in row[name]], dtype=pl.Int64)
        yield from _iter_frames((*table_path, str(name)), child_rows, row_indices[parent_indices])


def _strip_namespace(qualified_name: str) -> str:
    return qualified_name.rpartition("}")[2]


def _convert_xml_element(element: Any) -> NestedRow | str | None:
    """Convert attributes and children to columns. If there are any, the element's text becomes the column `content`."""
    text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    values_by_name: dict[str, list[Any]] = {_strip_namespace(name): [value] for name, value in element.attrib.items()}
    for child in element:
        values_by_name.setdefault(_strip_namespace(child.tag), []).append(_convert_xml_element(child))
    if not values_by_name:
        return text or None
    if text:
        values_by_name.setdefault("content", []).append(text)
    return {name: values if len(values) > 1 else values[0] for name, values in values_by_name.items()}


def _sample_outer_lists(tree: Any, sample_size: int) -> Any:
    """Reduce each outermost list to a systematic sample, plus one record of each of up to `sample_size` structures."""
    if isinstance(tree, dict):
        return {name: _sample_outer_lists(value, sample_size) for name, value in tree.items()}
    if not isinstance(tree, list) or len(tree) <= sample_size:
        return tree
    stride = len(tree) // sample_size + 1
    record_by_structure = {_compute_structure_key(record): record for record in tree}
    return tree[::stride] + list(record_by_structure.values())[:sample_size]


def _compute_structure_key(value: Any) -> Hashable:
    """Return a key that is equal for records with the same keys and null values, also in their nested objects."""
    if isinstance(value, list):
        return bool(value)
    if isinstance(value, dict):
        return tuple((name, _compute_structure_key(child)) for name, child in value.items())
    return value is None
