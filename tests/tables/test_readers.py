"""The readers for files and data frames."""

import csv
import datetime
import gzip
import json

import openpyxl
import pandas
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld import InputError, ParseError, ResourceLimitError
from graphweld.tables import reading
from tests.tables.support import (
    DATA_ROWS,
    EXPECTED_CELLS,
    HEADER,
    RECORDS,
    ROWS,
    create_workbook,
    format_csv,
    load_cells,
)

DECIMAL_COMMA_CSV = format_csv(delimiter=";").replace("1234.5", "1.234,5").replace("0.25", "0,25")
CONTENT_BY_FILE_NAME = {
    "plain.csv": format_csv().encode(),
    "tabs.TSV": format_csv(delimiter="\t").encode(),
    "bars.csv": format_csv(delimiter="|", quoting=csv.QUOTE_ALL).encode(),
    "european.csv": DECIMAL_COMMA_CSV.encode("cp1252"),
    "french.csv": DECIMAL_COMMA_CSV.replace("1.234", "1\xa0234").encode("cp1252"),
    "bom.csv": format_csv().encode("utf-8-sig"),
    "utf-16.csv": format_csv(delimiter="\t").encode("utf-16"),
    "utf-16-without-bom.csv": format_csv().encode("utf-16-le"),
    "declared.csv": ("sep=;\r\n" + DECIMAL_COMMA_CSV).encode("utf-8-sig"),
    "title.csv": format_csv([["Prices", "in May"], [], *ROWS]).encode(),
    "padded.csv": format_csv([["Prices", "", "", "", ""], *([*row, ""] for row in ROWS), [""] * 5]).encode(),
    "empty-rows.csv": format_csv([HEADER, [], DATA_ROWS[0], [" "] * 4, *DATA_ROWS[1:], []]).encode(),
    "mac.csv": format_csv(lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "compressed.csv.gz": gzip.compress(format_csv().encode()),
    "workbook.xlsx": create_workbook(prices=[["Prices"], [], *ROWS]),
    "array.json": json.dumps(RECORDS).encode(),
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)).encode(),
}


@pytest.mark.parametrize("file_name", CONTENT_BY_FILE_NAME)
def test_load_gives_the_same_cells_for_each_file_variant(file_name, write_file):
    assert load_cells(write_file(file_name, CONTENT_BY_FILE_NAME[file_name]), "prices/") == EXPECTED_CELLS


@pytest.mark.parametrize("library", [pl, pandas], ids=["polars", "pandas"])
def test_load_reads_data_frames(library):
    assert load_cells(library.DataFrame(RECORDS)) == EXPECTED_CELLS


def test_load_keeps_integers_in_a_pandas_column_with_missing_values():
    expected = {("row/1", "id", "1"), ("row/2", "id", "2"), ("row/1", "n", "5")}
    assert load_cells(pandas.DataFrame({"id": [1, 2], "n": [5, None]})) == expected


def test_load_reads_parquet(tmp_path):
    pl.DataFrame(RECORDS).write_parquet(tmp_path / "t.parquet")
    assert load_cells(tmp_path / "t.parquet") == EXPECTED_CELLS


def test_load_reads_xml_attributes_and_repeated_elements(write_file):
    path = write_file("t.xml", '<all><item id="a"><tag>x</tag><tag>y</tag></item><item id="b"/></all>')
    assert load_cells(path) == {
        ("all/item/row/a", "id", "a"),
        ("all/item/row/a", "tag", "x"),
        ("all/item/row/a", "tag", "y"),
        ("all/item/row/b", "id", "b"),
    }


def test_load_reads_excel_numbers_and_dates_as_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["zip", "day", "sum"])
    workbook.active.append([1234, datetime.date(2020, 2, 3), 0.1 + 0.2])
    workbook.active["A2"].number_format = "00000"
    workbook.save(tmp_path / "t.xlsx")
    expected = {("hash", "zip", "01234"), ("hash", "day", "2020-02-03"), ("hash", "sum", "0.3")}
    assert load_cells(tmp_path / "t.xlsx", "Sheet/") == expected


def test_load_reads_all_sheets_unless_one_is_named(write_file):
    path = write_file("t.xlsx", create_workbook(a=ROWS, b=[["x"], ["1"]]))
    all_cells = load_cells(path)
    sheet_cells = load_cells(f"{path}#b")
    assert len(all_cells) == len(EXPECTED_CELLS) + 1
    assert sheet_cells == {("b/hash", "b/x", "1")}
    assert sheet_cells <= all_cells
    with pytest.raises(InputError, match=r"no table or sheet c\. It has: a, b"):
        load_cells(f"{path}#c")


def test_load_does_not_interpret_column_names_as_patterns(write_file):
    csv_cells = load_cells(write_file("t.csv", "^id$;*;b\n1;2,5;x\n"))
    assert {(column, value) for _, column, value in csv_cells} == {("%5Eid%24", "1"), ("%2A", "2.5"), ("b", "x")}
    frame_cells = load_cells(pl.DataFrame({"^a$": [1], "*": [2.5]}))
    assert frame_cells == {("hash", "%5Ea%24", "1"), ("hash", "%2A", "2.5")}


def test_load_reports_a_row_of_totals(engine, write_file):
    source = engine.load(write_file("t.csv", "a,b\nx,1\nTotal,1\n"))
    assert "begins with Total was kept" in source.notes[0]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n", "t.csv, line 4: 3 cells under 2 columns"),
        ("t.csv", 'a,b\n1,"open\n2,x\n3,"y"\n', "t.csv, line 2: a quote is not closed"),
        ("t.csv", 'sep=,\na,b\n1,"open\n2,x\n', "t.csv, line 3: a quote is not closed"),
        ("t.tsv", 'a\tb\n1\t"open\n2\tx\n', "t.tsv, line 2: a quote is not closed"),
        ("t.csv", "a,b;c\n1,2;3\n", "separated by commas or by semicolons"),
        ("t.csv", "name\nSmith, Jo\nDoe, Al\n", "one column with commas"),
        ("t.csv", "\n\n", "it is empty"),
        ("t.xlsx", "a,b", "not a workbook"),
        ("t.parquet", "a,b", "t.parquet: "),
        ("t.db", "a,b" * 99, "not a database"),
        ("t.json", '[{"a": 1},\n{"a": }]', "t.json, line 2: not valid JSON"),
        ("t.json", '[{"a": "\\ud800"}]', "half of a character"),
    ],
)
def test_load_rejects_invalid_or_ambiguous_tables(file_name, content, expected_message, write_file):
    with pytest.raises(ParseError, match=expected_message):
        load_cells(write_file(file_name, content))


def test_load_limits_json_nesting(write_file):
    with pytest.raises(ResourceLimitError, match="deeper than 200"):
        load_cells(write_file("t.json", "[" * 300 + "]" * 300))


CELL_STRATEGY = st.text("ab é\"\n,;'1\\", min_size=1).filter(str.strip)


@given(st.lists(st.lists(CELL_STRATEGY, min_size=3, max_size=3), max_size=6), st.sampled_from(",\t"))
def test_read_delimited_preserves_every_cell(tmp_path_factory, expected_rows, separator):
    path = tmp_path_factory.mktemp("cells") / "t.csv"
    path.write_bytes(format_csv([["x", "y", "z"], *expected_rows], delimiter=separator).encode())
    actual_rows = pl.concat(reading.read_tables(path)[0].iter_batches()).rows()
    # The cells contain no points, so any point is a converted decimal comma.
    assert [[cell.replace(".", ",") for cell in row] for row in actual_rows] == expected_rows
