"""Output for spreadsheets, with protection against formula injection."""

import re
from collections.abc import Iterable, Sequence
from typing import IO

from graphweld.errors import ResourceLimitError

# The limits of Excel.
MAX_ROW_COUNT = 2**20
MAX_CELL_LENGTH = 32_767

# A cell is a formula if it starts like one and is no number. Both patterns are also valid for polars.
FORMULA_PATTERN = r"^[\s\x1c-\x1f]*[-=+@]"
NUMBER_PATTERN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_FORMULA = re.compile(FORMULA_PATTERN)
_NUMBER = re.compile(NUMBER_PATTERN)


def escape_formula(text: str) -> str:
    """Prefix a CSV cell with an apostrophe if a spreadsheet would evaluate it as a formula.

    >>> escape_formula("=1+1"), escape_formula("-5")
    ("'=1+1", '-5')
    """
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text


def write_workbook(file: IO[bytes], rows: Iterable[Sequence[object]]) -> None:
    """Write one .xlsx sheet, in which every string is a text cell. Raises ResourceLimitError past Excel's limits."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def create_cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        if len(value) > MAX_CELL_LENGTH:
            raise ResourceLimitError(
                f"A workbook's cell holds {MAX_CELL_LENGTH:,} characters, and one value has {len(value):,}. Use TSV."
            )
        cell = Cell(sheet, 1, 1, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"
        return cell

    try:
        for row_index, row in enumerate(rows):
            if row_index == MAX_ROW_COUNT:
                raise ResourceLimitError(f"A workbook holds {MAX_ROW_COUNT:,} rows, and the result has more. Use TSV.")
            sheet.append(list(map(create_cell, row)))
    finally:
        workbook.save(file)  # also closes the sheet's temporary file
