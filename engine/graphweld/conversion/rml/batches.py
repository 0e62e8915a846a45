"""Evaluates references on a batch of rows, with one interface for flat tables, documents and nested tables."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from typing import Any

import polars as pl

from graphweld.conversion.rml.definitions import LogicalSource, TermMap
from graphweld.conversion.rml.path_expressions import (
    Selector,
    compile_jsonpath,
    compile_xpath_iterator,
    compile_xpath_reference,
)
from graphweld.errors import ParseError
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.tables import nested
from graphweld.tables.nested import ROW_INDEX_PREFIX, NestedTable, get_row_index_column
from graphweld.tables.table import DATATYPE_PREFIX, Table, encode_column, is_xml_element, iter_chunks

TEXT_COLUMN = "text"
DATATYPE_COLUMN = "datatype"
ROOT_INDEX_COLUMN = get_row_index_column(())
NULL_STRING = pl.lit(None, pl.String)

# Records for each reference into a document whether any record has it, to report the missing ones afterwards.
ReferencePresence = dict[str, bool]


class Batch(ABC):
    """Consecutive rows of a logical source.

    A reference may have any number of values in a row, so each frame of values carries index columns: the index of the
    root row, and those of the nested rows that contain the value.
    """

    label: str  # identifies the source in messages
    root_indices: pl.DataFrame  # has only ROOT_INDEX_COLUMN

    @abstractmethod
    def get_values(self, reference: str) -> pl.DataFrame:
        """Return the index columns, TEXT_COLUMN and DATATYPE_COLUMN."""

    def join_frames(self, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Join frames on the index columns that they share, which combines the values within each common row."""
        return reduce(_join_on_shared_indices, frames) if frames else self.root_indices

    def create_blank_node_ids(self, term_map: TermMap) -> pl.DataFrame:
        """Return the index columns and, in TEXT_COLUMN, the ids of a blank node map without an expression.

        A row that gets no blank node is absent, or its id is null.
        """
        node_indices = self._get_blank_node_indices(term_map)
        index_columns = node_indices.columns
        if term_map.required_references:
            non_empty_indices = []
            for reference in term_map.required_references:
                values = self.get_values(reference).drop_nulls(TEXT_COLUMN)
                shared_columns = [name for name in index_columns if name in values.columns]
                non_empty_indices.append(node_indices.join(values, shared_columns, "semi"))
            node_indices = pl.concat(non_empty_indices).unique().sort(index_columns)
        return node_indices.with_columns(pl.concat_str(index_columns, separator="_").alias(TEXT_COLUMN))

    def _get_blank_node_indices(self, term_map: TermMap) -> pl.DataFrame:
        return self.root_indices


class FlatBatch(Batch):
    """Rows of a flat table. Each reference has exactly one value in a row, so a join is a horizontal concatenation."""

    def __init__(
        self, label: str, column_names: list[str], frame: pl.DataFrame, row_offset: int, logical_source: LogicalSource
    ) -> None:
        self.label = label
        self.root_indices = _create_root_indices(row_offset, len(frame))
        self._column_names = column_names
        self._frame = frame
        self._logical_source = logical_source

    def get_values(self, reference: str) -> pl.DataFrame:
        column_name = self._resolve_column_name(reference)
        datatypes = self._frame.get_column(DATATYPE_PREFIX + column_name, default=None)
        return self.root_indices.with_columns(
            self._frame[column_name].alias(TEXT_COLUMN),
            (NULL_STRING if datatypes is None else datatypes).alias(DATATYPE_COLUMN),
        )

    def join_frames(self, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        value_columns = [column for frame in frames for column in frame if column.name != ROOT_INDEX_COLUMN]
        return self.root_indices.hstack(value_columns)

    def create_blank_node_ids(self, term_map: TermMap) -> pl.DataFrame:
        node_ids = pl.col(ROOT_INDEX_COLUMN).cast(pl.String)
        if term_map.required_references:
            value_masks = (self.get_values(name)[TEXT_COLUMN].is_not_null() for name in term_map.required_references)
            node_ids = pl.when(pl.any_horizontal(*value_masks)).then(node_ids)
        return self.root_indices.with_columns(node_ids.alias(TEXT_COLUMN))

    def _resolve_column_name(self, reference: str) -> str:
        """Match exactly, or else case-insensitively. Raises ParseError unless there is exactly one match.

        SQL's rules apply to a database: a delimited identifier matches exactly, and if the mapping delimits the table's
        name, a regular identifier matches only a column in upper or in lower case.
        """
        column_names = self._column_names
        if not self._logical_source.path and re.fullmatch('".*"', reference):
            matches = [name for name in column_names if name == reference[1:-1].replace('""', '"')]
        elif self._logical_source.table.startswith('"'):
            matches = [name for name in column_names if name in (reference.upper(), reference.lower())]
            if not matches and reference in column_names:
                cause = f"the column {reference} needs double quotes, as its table's name has them"
                raise ParseError(self.label, None, cause)
        else:
            matches = [name for name in column_names if name == reference]
            matches = matches or [name for name in column_names if name.lower() == reference.strip().lower()]
        if len(matches) != 1:
            raise create_unknown_column_error(self.label, reference, column_names)
        return matches[0]


class DocumentBatch(Batch):
    """The JSON or XML nodes that an iterator has selected, on which references are path expressions."""

    def __init__(
        self,
        label: str,
        nodes: list[Any],
        row_offset: int,
        compile_reference: Callable[[str], Selector],
        presence: ReferencePresence,
    ) -> None:
        self.label = label
        self.root_indices = _create_root_indices(row_offset, len(nodes))
        self._nodes = nodes
        self._row_offset = row_offset
        self._compile_reference = compile_reference
        self._presence = presence

    def get_values(self, reference: str) -> pl.DataFrame:
        select_values = self._compile_reference(reference)
        row_indices = []
        values = []
        for row_index, node in enumerate(self._nodes, self._row_offset):
            for value in select_values(node):
                if isinstance(value, list | dict):
                    cause = f"in record {row_index + 1}, {reference} is a whole list or object"
                    raise ParseError(self.label, None, f"{cause}. For a list's values, add [*]")
                row_indices.append(row_index)
                values.append(value)
        self._presence[reference] = self._presence.get(reference, False) or bool(values) or not self._nodes
        texts, datatypes = encode_column(TEXT_COLUMN, values)
        index_column = pl.Series(ROOT_INDEX_COLUMN, row_indices, pl.Int64)
        return pl.DataFrame([index_column, texts, datatypes.alias(DATATYPE_COLUMN)])


class NestedBatch(Batch):
    """A whole nested table, on which references are column paths.

    A blank node is generated for each row of the innermost table that contains all its columns; with
    `uses_cross_product`, as in Karma, for each combination of their rows. With `presence`, an unknown column is
    recorded there and has only null values; without it, it is an error.
    """

    def __init__(
        self,
        label: str,
        nested_table: NestedTable,
        *,
        uses_cross_product: bool = False,
        presence: ReferencePresence | None = None,
    ) -> None:
        self.label = label
        self.root_indices = nested_table.frames[()].select(ROOT_INDEX_COLUMN)
        self._nested_table = nested_table
        self._uses_cross_product = uses_cross_product
        self._presence = presence

    def get_values(self, reference: str) -> pl.DataFrame:
        path = self._nested_table.find_column(reference)
        if self._presence is not None:
            self._presence[reference] = path is not None
        elif path is None:
            raise create_unknown_column_error(self.label, reference, list(self._nested_table.columns))
        if path is None:
            return self.root_indices.with_columns(NULL_STRING.alias(TEXT_COLUMN), NULL_STRING.alias(DATATYPE_COLUMN))
        frame = self._nested_table.frames[path[:-1]]
        column_name = path[-1]
        return frame.select(
            *list_index_columns(frame),
            frame[column_name].alias(TEXT_COLUMN).replace("", None),
            frame[DATATYPE_PREFIX + column_name].alias(DATATYPE_COLUMN),
        )

    def _get_blank_node_indices(self, term_map: TermMap) -> pl.DataFrame:
        value_frames = [self.get_values(reference) for reference in term_map.scope_references]
        index_frames = [frame.select(list_index_columns(frame)) for frame in value_frames] or [self.root_indices]
        if self._uses_cross_product:
            return self.join_frames(index_frames)
        shared_columns = [
            name for name in index_frames[0].columns if all(name in frame.columns for frame in index_frames)
        ]
        frames = self._nested_table.frames.values()
        common_ancestor = next(frame for frame in frames if list_index_columns(frame) == shared_columns)
        return common_ancestor.select(shared_columns)


def iter_table_batches(table: Table, logical_source: LogicalSource, presence: ReferencePresence) -> Iterator[Batch]:
    """Yield the batches of `table` for the reference formulation of `logical_source`, and update `presence`."""
    formulation = logical_source.formulation
    uses_path_expressions = formulation in ("JSONPath", "XPath")
    if formulation == "Columns" or (table.tree is not None and not uses_path_expressions):
        yield NestedBatch(table.label, NestedTable(nested.read_nested_rows(table)), presence=presence)
    elif table.iter_batches and not uses_path_expressions:
        row_offset = 0
        for frame in table.iter_batches():
            yield FlatBatch(table.label, table.columns, frame, row_offset, logical_source)
            row_offset += len(frame)
    elif table.tree is not None and is_xml_element(table.tree) == (formulation == "XPath"):
        yield from _iter_document_batches(table, logical_source, presence)
    else:
        raise ParseError(table.label, None, f"the mapping reads it with {formulation}, which is for another format")


def list_index_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the row index columns, from the root table inwards."""
    return [name for name in frame.columns if name.startswith(ROW_INDEX_PREFIX)]


def create_unknown_column_error(label: str, reference: str, column_names: Sequence[str]) -> ParseError:
    """Return the error for a reference to no column, with the most similar `column_names`."""
    return ParseError(label, None, f"there is no column {reference}. {suggest_similar_names(reference, column_names)}")


def _iter_document_batches(table: Table, logical_source: LogicalSource, presence: ReferencePresence) -> Iterator[Batch]:
    root = table.tree
    if is_xml_element(root):
        select_nodes = compile_xpath_iterator(logical_source.iterator or "/*", root)
        compile_reference = cache(partial(compile_xpath_reference, root=root))
    else:
        compile_reference = cache(partial(compile_jsonpath, flatten_arrays=logical_source.is_legacy))
        select_nodes = compile_reference(logical_source.iterator or "$")
    nodes = select_nodes(root)
    presence[logical_source.iterator] = bool(nodes) or len(root) == 0
    row_offset = 0
    for chunk in iter_chunks(nodes):
        yield DocumentBatch(table.label, chunk, row_offset, compile_reference, presence)
        row_offset += len(chunk)


def _create_root_indices(row_offset: int, row_count: int) -> pl.DataFrame:
    return pl.int_range(row_offset, row_offset + row_count, eager=True).to_frame(ROOT_INDEX_COLUMN)


def _join_on_shared_indices(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    shared_columns = [name for name in list_index_columns(left) if name in right.columns]
    return left.join(right, shared_columns, maintain_order="left_right")
