"""CSV dialect detection, from row widths and from a recognized header."""

import pytest

from graphweld.tables.dialect import CsvDialect, detect_dialect, detect_dialect_by_header, find_header_index


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ("a;b\n1,5;2\n", "t.csv", CsvDialect(";")),
        ("a, b\n1, 2\n", "t.csv", CsvDialect(",", skips_initial_space=True)),
        ("a\tb,c\n1\t2,3\n", "t.csv", CsvDialect("\t")),
        ("sep=:\na:b\n1:2\n", "t.csv", CsvDialect(":", preamble_line_count=1)),
        ("a\n1\n", "t.tsv", CsvDialect("\t")),
    ],
)
def test_detect_dialect(text, path, expected):
    assert detect_dialect(text.splitlines(keepends=True), path) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a|b\n", CsvDialect("|", True, 0)),
        ("Title\n\n#a,b\na; b\n", CsvDialect(";", True, 3)),
        ("sep=:\na:b\n", CsvDialect(":", True, 1)),
        ("sep=;\na,b\n", CsvDialect(",", True, 1)),
        ('sep="\nx\n', None),
        ("Title\n" * 50 + "a,b\n", None),
    ],
)
def test_detect_dialect_by_header(text, expected):
    assert detect_dialect_by_header(text.splitlines(keepends=True), lambda cells, _: cells == ["a", "b"]) == expected


def test_find_header_index_skips_titles_but_not_a_header_with_an_unnamed_index():
    assert find_header_index([["Prices", ""], ["", "price"], ["0", "5"]]) == 1
