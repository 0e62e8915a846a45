"""Sample tables, and helpers to write and load them."""

import csv
import io
import re

import openpyxl

import graphweld
from tests.support import TABLE_NS

ROWS = [
    ["id", "name", "price", "card"],
    ["007", "Zoë, the “cat”", "1234.5", "12345678901234567890"],
    ["008", "two\nlines", "", "=1+1"],
    ["009", "x", "0.25", "5"],
]
HEADER, *DATA_ROWS = ROWS
RECORDS = [{name: cell or None for name, cell in zip(HEADER, row, strict=True)} for row in DATA_ROWS]
EXPECTED_CELLS = {
    (f"row/{record['id']}", name, cell) for record in RECORDS for name, cell in record.items() if cell is not None
}


def format_csv(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def create_workbook(**rows_by_sheet):
    """Return the bytes of a workbook in which no string is a formula."""
    workbook = openpyxl.Workbook()
    for sheet_name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(sheet_name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def load_cells(source, sheet_prefix=""):
    """Load a table, and return (row, column, value) for each literal, with abbreviated IRIs and no `sheet_prefix`."""
    with graphweld.Engine(progress=False) as engine:
        namespace = f"{TABLE_NS}{engine.load(source).name}/"
        triples = engine.query("SELECT ?s ?p ?o { ?s ?p ?o FILTER isLiteral(?o) }")

    def get_local_name(term):
        return re.sub("column/|(?<=hash)/[0-9a-f]+", "", term.value.removeprefix(namespace)).removeprefix(sheet_prefix)

    return {(get_local_name(row), get_local_name(column), cell.value) for row, column, cell in triples}
