"""The reader for Excel workbooks in the format .xlsx."""

import datetime
import io
import re
import warnings
import zipfile
from functools import partial
from typing import Any

from graphweld.errors import InputError, ParseError
from graphweld.runtime import files
from graphweld.tables.grid import NumberedRows, create_grid_table
from graphweld.tables.table import Table, format_value


def read_workbook(path: str) -> list[Table]:
    """Return a table for each non-empty sheet. A formula gives the value that was saved with it."""
    tables = []
    for sheet in _load_workbook(path).worksheets:
        table = create_grid_table(sheet.title, f"{path}#{sheet.title}", partial(_read_rows, sheet, path), is_part=True)
        if table is not None:
            tables.append(table)
    return tables


def _load_workbook(path: str) -> Any:
    import openpyxl

    archive = files.read_bytes(path)
    try:
        uncompressed_size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(archive)).filelist)
        files.check_expansion(path, len(archive), uncompressed_size)
        with warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(io.BytesIO(archive), read_only=True, data_only=True)
    except InputError:  # a subclass of ValueError
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
        cause = "not a workbook in the format .xlsx, or one with a password. Save it as .xlsx or CSV"
        raise ParseError(path, None, cause) from error


def _read_rows(sheet: Any, path: str) -> NumberedRows:
    sheet.reset_dimensions()  # many programs write incorrect dimensions
    try:
        for row_number, cells in enumerate(sheet.iter_rows(), 1):
            yield row_number, [_format_cell(cell) for cell in cells]
    except (SyntaxError, ValueError, zipfile.BadZipFile) as error:
        raise ParseError(path, None, f"the sheet {sheet.title} is corrupt ({error})") from error


def _format_cell(cell: Any) -> str:
    """Format a cell as Excel displays it, where that carries meaning: the number format 00000 keeps leading zeros."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        value = int(value) if value.is_integer() else f"{value:.15g}"
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return f"{value:0{len(cell.number_format)}}"
    return format_value(value)
