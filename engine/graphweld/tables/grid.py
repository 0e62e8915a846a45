"""Builds a `Table` from a grid of text cells, for delimited files and Excel sheets alike.

A grid may have title rows, empty rows, repeated headers, a row of totals and decimal commas.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice

import polars as pl

from graphweld.errors import ParseError
from graphweld.tables.dialect import SAMPLE_LINE_COUNT, count_filled_cells, find_header_index
from graphweld.tables.table import Table, iter_chunks, normalize_column_names

NumberedRows = Iterator[tuple[int, list[str]]]  # the 1-based line number and the cells of each row

_DECIMAL_COMMA_SEPARATORS = (";", "\t", "|")
_DECIMAL_COMMA_NUMBER = r"^[+-]?(\d+|\d{1,3}([.\s]\d{3})+),\d+$"  # 1.234,5
_DECIMAL_POINT_NUMBER = r"^[+-]?\d+\.\d+$"  # 1234.5
_POINT_GROUPED_INTEGER = r"^[+-]?[1-9]\d{0,2}([.\s]\d{3})+$"  # 1.234 or 1 234
_COMMA_GROUPED_INTEGER = r"^[+-]?[1-9]\d{0,2},\d{3}$"  # 1,234
_TOTAL_LABEL = re.compile(r"(?i)\W*((grand )?totals?|sum|summe|gesamt)\W*")


def create_grid_table(
    name: str, label: str, read_rows: Callable[[], NumberedRows], *, separator: str = "", is_part: bool = False
) -> Table | None:
    """Locate the header, and return the table below it. Returns None if every row is empty.

    Each call of `read_rows` must start at the first row. `separator` is that of a delimited file, and determines
    whether a comma can be a decimal separator.
    """
    filled_rows = ((line_number, cells) for line_number, cells in read_rows() if count_filled_cells(cells))
    sample = list(islice(filled_rows, SAMPLE_LINE_COUNT))
    if not sample:
        return None
    sample_rows = [cells for _, cells in sample]
    header_index = find_header_index(sample_rows)
    header_line_number, header = sample[header_index]
    column_count = max(
        column_number
        for cells in sample_rows[header_index:]
        for column_number, cell in enumerate(cells[: len(header)], 1)
        if cell.strip()
    )
    table = Table(name, label, normalize_column_names(header[:column_count]), is_part=is_part)
    if header_index:
        table.add_note(f"the header is in line {header_line_number}, and what stands above it was left out")
    table.iter_batches = lambda: _iter_batches(
        table, _iter_data_rows(table, read_rows(), header_line_number, header), separator
    )
    return table


def _iter_data_rows(
    table: Table, rows: NumberedRows, header_line_number: int, header: list[str]
) -> Iterator[list[str]]:
    """Yield the rows below the header, padded or cut to the table's width, without empty rows and repeated headers."""
    column_count = len(table.columns)
    for line_number, cells in rows:
        if line_number <= header_line_number or not cells or cells == header:
            continue
        if not cells[0].strip() and not count_filled_cells(cells):  # the first test is the fast path
            continue
        if len(cells) != column_count:
            if count_filled_cells(cells[column_count:]):
                remedy = "Name every column, and quote a cell that contains the separator"
                raise ParseError(table.label, line_number, f"{len(cells)} cells under {column_count} columns. {remedy}")
            cells = (cells + [""] * column_count)[:column_count]
        yield cells


def _iter_batches(table: Table, data_rows: Iterator[list[str]], separator: str) -> Iterator[pl.DataFrame]:
    # Columns are selected by index, because polars would interpret a name such as ^a$ or * as a pattern.
    decimal_comma_indices: set[int] = set()
    for rows in iter_chunks(data_rows):
        frame = _create_frame(table.columns, rows)
        if separator in _DECIMAL_COMMA_SEPARATORS:
            for column_index, column in enumerate(frame):
                if column_index not in decimal_comma_indices and _has_decimal_commas(column.alias(""), separator):
                    decimal_comma_indices.add(column_index)
                    table.add_note(f"the commas in {column.name} were read as decimal points")
        if rows:
            first_cell = next(filter(None, rows[-1]))
            if _TOTAL_LABEL.fullmatch(first_cell):
                table.add_note(f"the row that begins with {first_cell.strip()} was kept; remove it if it is a sum")
        yield frame.with_columns(_convert_decimal_commas(pl.nth(index)) for index in decimal_comma_indices)


def _create_frame(column_names: list[str], rows: list[list[str]]) -> pl.DataFrame:
    """Transpose `rows` into string columns, in which an empty cell is null."""
    columns = list(zip(*rows, strict=True)) or [()] * len(column_names)
    frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in zip(column_names, columns, strict=True)])
    return frame.select(pl.all().replace("", None))


def _has_decimal_commas(column: pl.Series, separator: str) -> bool:
    """Return whether every value with a comma is a number, and no value has a decimal point."""
    comma_values = column.filter(column.str.contains(",", literal=True))
    if comma_values.is_empty() or not comma_values.str.contains(_DECIMAL_COMMA_NUMBER).all():
        return False
    # Semicolons indicate a locale with decimal commas. With tabs or bars, 1,234 may be a grouped integer.
    if separator != ";" and comma_values.str.contains(_COMMA_GROUPED_INTEGER).all():
        return False
    decimal_point_mask = column.str.contains(_DECIMAL_POINT_NUMBER) & ~column.str.contains(_POINT_GROUPED_INTEGER)
    return not decimal_point_mask.any()


def _convert_decimal_commas(column: pl.Expr) -> pl.Expr:
    """Rewrite 1.234,5 as 1234.5, and leave the values that are not numbers unchanged."""
    is_number = column.str.contains(f"{_DECIMAL_COMMA_NUMBER}|{_POINT_GROUPED_INTEGER}")
    converted = column.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True)
    return pl.when(is_number).then(converted).otherwise(column)
