"""The reader for delimited text files: CSV and TSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from graphweld.errors import ParseError
from graphweld.runtime import files
from graphweld.tables.dialect import SAMPLE_LINE_COUNT, CsvDialect, detect_dialect
from graphweld.tables.grid import NumberedRows, create_grid_table
from graphweld.tables.table import Table


def read_delimited(path: str) -> list[Table]:
    """Detect the encoding, the dialect and the header of a file, and return its one table, which is read lazily."""
    encoding = files.detect_table_encoding(path)
    with io.TextIOWrapper(files.open_input(path), encoding, "replace", newline="") as file:
        sample_lines = list(islice(file, SAMPLE_LINE_COUNT))
    if any("\0" in line for line in sample_lines):
        raise ParseError(path, None, "this is not a text file. If it is a workbook, its extension must be .xlsx")
    dialect = detect_dialect(sample_lines, path)
    read_rows = partial(_read_rows, path, encoding, dialect)
    table = create_grid_table(files.get_uncompressed_name(path).stem, path, read_rows, separator=dialect.separator)
    if table is None:
        raise ParseError(path, None, "it is empty")
    return [table]


def _read_rows(path: str, encoding: str, dialect: CsvDialect) -> NumberedRows:
    with io.TextIOWrapper(files.open_input(path), encoding, newline="") as file:
        try:
            yield from _parse_rows(file, dialect, path)
        except UnicodeDecodeError as error:
            cause = f"it starts in {encoding} and continues in another encoding. Save it as UTF-8"
            raise ParseError(path, None, cause) from error


def _parse_rows(lines: Iterable[str], dialect: CsvDialect, path: str) -> NumberedRows:
    """Yield each row with the number of its last line.

    Text after a closing quote is appended to its cell, as in a spreadsheet. That recovery is limited to rows of one
    line with balanced quotes, because an unclosed quote would silently consume the rows that follow.
    """
    current_line = ""

    def iter_lines() -> Iterator[str]:
        nonlocal current_line
        for line in islice(lines, dialect.preamble_line_count, None):
            current_line = line
            yield line

    reader = dialect.create_reader(iter_lines(), strict=True)
    line_offset = dialect.preamble_line_count
    line_number = line_offset
    while True:
        try:
            for cells in reader:
                line_number = line_offset + reader.line_num
                yield line_number, cells
            return
        except csv.Error as error:
            line_number += 1
            spans_lines = line_offset + reader.line_num > line_number
            if spans_lines or "expected after" not in str(error) or current_line.count('"') % 2:
                raise ParseError(path, line_number, f"a quote is not closed ({error})") from error
            yield line_number, dialect.split_line(current_line)
