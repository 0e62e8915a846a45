"""CSV dialect detection for tables and statement files: the separator, Excel's `sep=` line, and title rows.

If the caller can recognize its header, `detect_dialect_by_header` needs no more than that row. For an arbitrary table,
`detect_dialect` and `find_header_index` infer the same facts from the widths of the rows.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from graphweld.errors import ParseError
from graphweld.runtime import files

SAMPLE_LINE_COUNT = 100  # the leading lines from which the separator and the header are inferred
MAX_FIELD_LENGTH = 2**24  # characters; the default of the `csv` module is 2**17
_MAX_TITLE_LINE_COUNT = 50
_MAX_HEADER_LENGTH = 10_000  # characters
_SEPARATOR_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}  # in order of precedence
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))

# Takes a row's cells and whether it is the first row, and returns whether the table starts at that row.
HeaderPredicate = Callable[[list[str], bool], bool]


class CsvDialect(NamedTuple):
    """How to parse a delimited file. Its rows start after `preamble_line_count` lines."""

    separator: str
    skips_initial_space: bool = False
    preamble_line_count: int = 0

    def create_reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        """Return a `csv.reader` over `lines`, which must not include the preamble."""
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.skips_initial_space, strict=strict)

    def split_line(self, line: str) -> list[str]:
        """Parse a single line leniently: text after a closing quote is appended to its cell."""
        return next(self.create_reader([line]))

    def split_header(self, line: str) -> list[str]:
        """Parse the start of a line that may be a header, so that a huge line cannot exceed MAX_FIELD_LENGTH."""
        return self.split_line(line[:_MAX_HEADER_LENGTH])


def detect_dialect(lines: Sequence[str], path: str) -> CsvDialect:
    """Infer the dialect from the leading `lines` of a table. Raises ParseError if the separator is ambiguous.

    The preamble is at most a `sep=` line. Title rows are parsed like any other; see `find_header_index`.

    >>> detect_dialect(["a; b", "1,5; 2"], "prices.csv")
    CsvDialect(separator=';', skips_initial_space=True, preamble_line_count=0)
    """
    declared_separator = _parse_separator_declaration(lines)
    separator = declared_separator or _infer_separator(lines, path)
    return CsvDialect(separator, _is_space_padded(lines, separator), 1 if declared_separator else 0)


def detect_dialect_by_header(lines: Sequence[str], is_header: HeaderPredicate) -> CsvDialect | None:
    """Return the dialect under which the earliest line satisfies `is_header`, or None if there is none.

    Everything above that line is the preamble: titles, empty lines, `#` comments and a `sep=` line. A recognized header
    is stronger evidence than a declaration, so a declared separator is only the fallback.
    """
    dialect = _search_header(lines, 0, list(_SEPARATOR_NAMES), is_header)
    declared_separator = _parse_separator_declaration(lines)
    if dialect is None and declared_separator and declared_separator not in '"\r':  # neither is a valid delimiter
        return _search_header(lines, 1, [declared_separator], is_header)
    return dialect


def find_header_index(rows: Sequence[Sequence[str]]) -> int:
    """Return the index of the first row that has the modal width and is mostly non-empty. A title row is neither."""
    modal_width, _ = _find_modal_width(rows)
    max_filled_count = max(map(count_filled_cells, rows))
    for row_index, cells in enumerate(rows):
        filled_count = count_filled_cells(cells)
        if cells and not cells[0].strip():
            filled_count += 1  # an index column often has no name
        if len(cells) >= min(modal_width, max_filled_count) and filled_count > max_filled_count / 2:
            return row_index
    return 0


def count_filled_cells(cells: Iterable[str]) -> int:
    """Count the cells that contain more than whitespace."""
    return sum(bool(cell.strip()) for cell in cells)


def _parse_separator_declaration(lines: Sequence[str]) -> str | None:
    match = _SEPARATOR_DECLARATION.fullmatch(lines[0]) if lines else None
    return match[1] if match else None


def _search_header(
    lines: Sequence[str], start_index: int, separators: Sequence[str], is_header: HeaderPredicate
) -> CsvDialect | None:
    title_line_count = 0
    for line_index, line in enumerate(lines[start_index:], start_index):
        if not line.strip() or line.startswith("#"):
            continue
        for separator in separators:
            dialect = CsvDialect(separator, skips_initial_space=True, preamble_line_count=line_index)
            if is_header(dialect.split_header(line), title_line_count == 0):
                return dialect
        title_line_count += 1
        if title_line_count == _MAX_TITLE_LINE_COUNT:
            break
    return None


def _find_modal_width(rows: Iterable[Sequence[str]]) -> tuple[int, int]:
    """Return the most frequent number of cells, and the number of rows that have it."""
    modes = Counter(map(len, rows)).most_common(1)
    return modes[0] if modes else (1, 0)


def _infer_separator(lines: Sequence[str], path: str) -> str:
    """Return the separator that gives the most rows of equal width. For a single column, the extension decides."""
    score_by_separator = {}
    for separator in _SEPARATOR_NAMES:
        try:
            rows = [cells for cells in CsvDialect(separator).create_reader(lines) if any(cells)]
        except csv.Error as error:
            raise ParseError(path, None, str(error)) from error
        width, row_count = _find_modal_width(rows)
        if width > 1 and 2 * row_count > len(rows) - 3:  # a majority of the rows, apart from three title rows
            score_by_separator[separator] = (row_count, width)
    if not score_by_separator:
        return "\t" if files.get_extension(path) in ("tsv", "tab") else ","

    best_score = max(score_by_separator.values())
    best_separators = [separator for separator, score in score_by_separator.items() if score == best_score]
    if len(best_separators) > 1 and "\t" not in best_separators:
        alternatives = " or by ".join(_SEPARATOR_NAMES[separator] for separator in best_separators)
        remedy = f"Declare the separator in a first line, such as sep={best_separators[-1]}"
        raise ParseError(path, 1, f"the cells may be separated by {alternatives}. {remedy}")
    _, best_width = best_score
    if best_separators == [","] and best_width == 2 and _may_be_single_column(lines):
        cause = "this is a title above two columns, or one column with commas. Remove the title, or quote the cells"
        raise ParseError(path, 2, cause)
    return best_separators[0]


def _may_be_single_column(lines: Sequence[str]) -> bool:
    """Return whether the first line has no comma, and the others use commas as text does, as in `Smith, Jo`."""
    return bool(lines[0].strip()) and "," not in lines[0] and all(", " in line for line in lines if "," in line)


def _is_space_padded(lines: Sequence[str], separator: str) -> bool:
    """Return whether a space follows every separator, ignoring the lines that have quotes."""
    padded_separator = separator + " "
    if not any(padded_separator in line for line in lines[:5]):
        return False
    return all(line.count(separator) == line.count(padded_separator) for line in lines if '"' not in line)
