"""Recognizes a table of head, relation and tail columns, as link prediction tools use, and reads it as a graph."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError
from graphweld.rdf.names import ENTITY_NAMESPACE, RELATION_NAMESPACE, encode_name
from graphweld.rdf.owlready import has_attribute
from graphweld.rdf.parsing import RdfDocument
from graphweld.runtime import files
from graphweld.tables.dialect import (
    MAX_FIELD_LENGTH,
    SAMPLE_LINE_COUNT,
    CsvDialect,
    count_filled_cells,
    detect_dialect_by_header,
)

# The names of the three columns, in lower case and without a suffix such as _label.
_HEADERS = (
    ("head", "relation", "tail"),
    ("subject", "predicate", "object"),
    ("subject", "relation", "object"),
    ("h", "r", "t"),
    ("s", "p", "o"),
)
_HEADER_SUFFIX = re.compile(r"[ _-]?(label|name|entity|id)$")
_EXTENSIONS = ("tsv", "tab", "csv", "txt")
_SAMPLE_ROW_COUNT = 50_000  # from which a file without a header is recognized
_MAX_TITLE_LINE_COUNT = 3
_MIN_MAJORITY = 0.9  # the proportion that counts as nearly all
_NUMBER_OR_DATE = re.compile(r"[+-]?\d[\d.,:/ T-]*")
_TURTLE_LINE = re.compile(r'\s*(?:(?i:@?prefix|@?base)\s+[^\s<]*\s*<|.*[\s>"][.;]\s*$)')


class TripleLayout(NamedTuple):
    """Where the triples of a file are."""

    dialect: CsvDialect  # its preamble includes the header
    column_indices: Sequence[int]  # of the head, the relation and the tail
    has_header: bool = False


def is_triple_table(source: Any) -> bool:
    """Return whether a file or a data frame is a list of triples, as opposed to an ordinary table or RDF.

    Raises ParseError for a .txt file of triples whose relation is not in the second column.
    """
    if not files.is_path(source):
        return has_attribute(source, "columns") and match_header(list(map(str, source.columns))) is not None
    return files.get_extension(source) in _EXTENSIONS and os.path.isfile(source) and _detect_layout(source) is not None


def read_triple_table(source: Any) -> RdfDocument:
    """Read what `is_triple_table` accepts. Raises ParseError with the line of an incomplete row."""
    if not files.is_path(source):
        return RdfDocument("the DataFrame", _serialize_triples(_iter_frame_triples(source)), ox.RdfFormat.N_TRIPLES)
    layout = _detect_layout(source)
    assert layout
    with _open_text(source) as file:
        try:
            ntriples = _serialize_triples(_iter_file_triples(file, layout, source))
        except UnicodeDecodeError as error:
            raise ParseError(source, None, f"it is not {file.encoding} throughout. Save it as UTF-8") from error
    document = RdfDocument(str(source), ntriples, ox.RdfFormat.N_TRIPLES, Path(os.path.abspath(source)).as_uri())
    if (preamble_line_count := layout.dialect.preamble_line_count) > layout.has_header:
        document.notes.append(
            f"the triples start in line {preamble_line_count + 1}, and what stands above was left out"
        )
    return document


def detect_headerless_dialect(lines: Sequence[str]) -> CsvDialect | None:
    """Return the dialect under which most of the leading `lines` have three cells, with any titles as its preamble."""
    for separator in "\t,;| ":
        dialect = CsvDialect(separator, skips_initial_space=True)
        rows = list(iter_numbered_rows(lines[:SAMPLE_LINE_COUNT], dialect))
        triple_line_numbers = [line_number for line_number, cells in rows if len(cells) == 3]
        if triple_line_numbers:
            title_count = sum(line_number < triple_line_numbers[0] for line_number, _ in rows)
            if title_count <= _MAX_TITLE_LINE_COUNT and 2 * len(triple_line_numbers) > len(rows) - title_count:
                return dialect._replace(preamble_line_count=triple_line_numbers[0] - 1)
    return None


def iter_numbered_rows(lines: Iterable[str], dialect: CsvDialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row below the preamble, without empty cells at its end.

    A row is one line, so an unbalanced quote is part of a name.
    """
    for line_number, line in islice(enumerate(lines, 1), dialect.preamble_line_count, None):
        is_quoted = '"' in line and line.count('"') % 2 == 0 and len(line) < MAX_FIELD_LENGTH
        cells = dialect.split_line(line) if is_quoted else line.split(dialect.separator.strip(" ") or None)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not _is_comment(cells, dialect.separator):
            yield line_number, cells


def _is_comment(cells: list[str], separator: str) -> bool:
    """A name may start with # too, so a full row is only a comment if it is a header, or if it may be prose."""
    if not cells[0].startswith("#"):
        return False
    may_be_prose = separator != "\t" and cells[0].partition(" ")[0].strip("#") == ""
    return (
        len(cells) < 3 or may_be_prose or match_header([*filter(None, [cells[0].lstrip("# ")]), *cells[1:]]) is not None
    )


def _open_text(path: files.PathLike, errors: str = "strict") -> io.TextIOWrapper:
    return io.TextIOWrapper(files.open_input(path), files.detect_table_encoding(path), errors)


def match_header(cells: Sequence[str]) -> list[int] | None:
    """Return the indices of the head, the relation and the tail, if there are no other named columns."""
    names = [_HEADER_SUFFIX.sub("", cell.strip().lower().removeprefix("?")) for cell in cells]
    if count_filled_cells(cells) != 3:
        return None
    return next(([names.index(name) for name in header] for header in _HEADERS if set(header) <= set(names)), None)


def _detect_layout(path: files.PathLike) -> TripleLayout | None:
    is_text_file = files.get_extension(path) == "txt"  # which is never an ordinary table, but may be Turtle
    with _open_text(path, "replace") as file:
        lines = list(islice(file, SAMPLE_LINE_COUNT))
        if any("\0" in line for line in lines) or (is_text_file and _is_turtle(lines)):
            return None
        dialect = detect_headerless_dialect(lines)
        if layout := _detect_header(lines, dialect):
            return layout
        if dialect is None or (dialect.separator == " " and not is_text_file):
            return None
        lines += islice(file, _SAMPLE_ROW_COUNT)
    rows = [cells for _, cells in iter_numbered_rows(lines, dialect) if len(cells) == 3]
    if is_text_file:
        _check_column_order(rows, path)
    return TripleLayout(dialect, range(3)) if is_text_file or (_is_data_row(rows) and _is_graph(rows)) else None


def _is_turtle(lines: Sequence[str]) -> bool:
    """A name may end in a full stop too, so a tab-separated file is only Turtle if most of its lines look like it."""
    content_lines = [line for line in lines if line.strip() and not line.startswith("#")]
    turtle_line_count = sum(_TURTLE_LINE.match(line) is not None for line in content_lines)
    is_tab_separated = all(line.count("\t") >= 2 for line in content_lines[:1])
    return turtle_line_count > (len(content_lines) / 2 if is_tab_separated else 0)


def _detect_header(lines: Sequence[str], row_dialect: CsvDialect | None) -> TripleLayout | None:
    """Find a header of `_HEADERS` that only title lines precede."""
    dialects = [detect_dialect_by_header(lines, lambda cells, _: match_header(cells) is not None), row_dialect]
    for dialect in filter(None, dialects):
        header_index = dialect.preamble_line_count
        column_indices = match_header(dialect.split_header(lines[header_index].strip("\n")))
        titles = iter_numbered_rows(lines[:header_index], dialect._replace(preamble_line_count=0))
        if column_indices and sum(len(cells) >= 3 for _, cells in titles) <= 1:
            return TripleLayout(dialect._replace(preamble_line_count=header_index + 1), column_indices, True)
    return None


def _is_data_row(rows: Sequence[list[str]]) -> bool:
    """Return whether a cell of the first row recurs in the same role, which the name of a column does not."""
    head, relation, tail = rows[0]
    other_rows = (row for row in rows if row != rows[0])
    return any(row[1] == relation or not {head, tail}.isdisjoint((row[0], row[2])) for row in other_rows)


def _is_graph(rows: Sequence[list[str]]) -> bool:
    """Return whether rows without a header are triples: a few relations, between entities of one kind of name."""
    heads, relations, tails = (set(column) for column in zip(*rows, strict=True))
    if len(relations) > _MIN_MAJORITY * len(rows) or _is_numeric(tails) != _is_numeric(heads):
        return False
    has_unique_heads = len(heads) == len(rows)  # as the key of a table does
    has_shared_entities = len(heads & tails) > (1 - _MIN_MAJORITY) * min(len(heads), len(tails))
    if _is_numeric(heads):
        has_fixed_width_ids = len(set(map(len, heads | tails))) == 1 and not heads.isdisjoint(tails)
        return (has_shared_entities or has_fixed_width_ids) and (len(relations) == 1 or not has_unique_heads)
    if _is_numeric(relations):
        return False
    if has_shared_entities or len(relations) == 1:
        return True
    # In a bipartite graph, each relation has its own range. The columns of a table vary independently.
    relations_by_tail = defaultdict(set)
    for _, relation, tail in rows:
        relations_by_tail[tail].add(relation)
    exclusive_row_count = sum(len(relations_by_tail[tail]) == 1 for _, _, tail in rows)
    return not has_unique_heads and len(tails) < len(rows) and exclusive_row_count > _MIN_MAJORITY * len(rows)


def _is_numeric(values: set[str]) -> bool:
    return sum(_NUMBER_OR_DATE.fullmatch(value) is not None for value in values) > _MIN_MAJORITY * len(values)


def _check_column_order(rows: Sequence[list[str]], path: files.PathLike) -> None:
    """Raise ParseError if the second column holds entities and another one relations, as in OpenKE's files."""
    firsts, seconds, thirds = (set(column) for column in zip(*rows, strict=True))
    for position, relations, entities in ("last", thirds, firsts), ("first", firsts, thirds):
        if len(seconds) > 3 * len(relations) and 2 * len(entities & seconds) > min(len(entities), len(seconds)):
            cause = (
                f"the second column has {len(seconds):,} distinct values and the {position} {len(relations):,}, so the "
                f"relation may be {position}. Add a header that names the columns head, relation and tail"
            )
            raise ParseError(path, None, cause)


def _iter_file_triples(lines: Iterable[str], layout: TripleLayout, path: files.PathLike) -> Iterator[list[str]]:
    column_count = max(layout.column_indices) + 1
    for line_number, cells in iter_numbered_rows(lines, layout.dialect):
        names = [cells[index] for index in layout.column_indices] if len(cells) == column_count else []
        if not (names and all(names)):
            cause = f"expected a head, a relation and a tail, but the cells are {cells!r:.200}"
            raise ParseError(path, line_number, cause)
        if not (names[1].lower().startswith(("relation", "predicate")) and match_header(cells)):  # a repeated header
            yield names


def _iter_frame_triples(frame: Any) -> Iterator[list[str]]:
    column_names = list(frame.columns)
    columns = [frame[column_names[index]] for index in match_header(list(map(str, column_names))) or ()]
    for row_number, values in enumerate(zip(*columns, strict=True), 1):
        names = list(map(str, values))
        if any(
            not name.strip() or (name in ("None", "nan", "<NA>") and not isinstance(value, str))
            for name, value in zip(names, values, strict=True)
        ):
            raise InputError(f"Row {row_number} of the DataFrame lacks its head, relation or tail: {values!r:.200}.")
        yield names


def _serialize_triples(triples: Iterable[Sequence[str]]) -> bytes:
    encode_entity = cache(partial(encode_name, namespace=ENTITY_NAMESPACE))
    encode_relation = cache(partial(encode_name, namespace=RELATION_NAMESPACE))
    return "".join(
        f"<{encode_entity(head)}> <{encode_relation(relation)}> <{encode_entity(tail)}> .\n"
        for head, relation, tail in triples
    ).encode()
