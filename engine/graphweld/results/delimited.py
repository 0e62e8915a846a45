"""Statements as TSV or CSV. The parser also reads SSSOM, which is TSV with other column names and a YAML header."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, NamedTuple

from graphweld.errors import InputError, ParseError
from graphweld.rdf.names import ENTITY_NAMESPACE, RELATION_NAMESPACE, encode_name
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.results import sssom
from graphweld.results.fields import IriExpander, parse_confidence, parse_predicate, parse_status
from graphweld.results.mapping_context import MappingContext, StatementFile
from graphweld.results.relations import NO_TERM_FOUND, DirectedPredicate
from graphweld.runtime import files
from graphweld.statements import Statement
from graphweld.tables import triples
from graphweld.tables.dialect import SAMPLE_LINE_COUNT, CsvDialect, detect_dialect_by_header

STATEMENT_COLUMNS = ("subject", "predicate", "object", "confidence", "status", "evidence")
_END_COLUMNS = ("subject", "object")
_TRIPLE_COLUMNS = ["subject", "predicate", "object"]
_HEADERLESS_COLUMNS_BY_WIDTH = {2: ["subject", "object"], 3: _TRIPLE_COLUMNS}
_FALLBACK_COLUMN_ALIASES = {"head": "subject", "relation": "predicate", "tail": "object"}  # unless that column exists
_UNKNOWN_TERM = "?"
_REJECTED_STATUS = "rejected"  # is only read: no statement has it
_IRI_CELL = re.compile(r"\s*<?[A-Za-z][\w+.-]*:[^\s<>]+>?\s*")
_VARIABLE_CELL = re.compile(r"\?\w*")
_WRITE_BATCH_ROW_COUNT = 1000


def write_rows(file: IO[bytes], rows: Iterable[Sequence[object]], separator: str, line_terminator: str = "\n") -> None:
    """Write `rows` in UTF-8, quoted as the `csv` module does."""
    row_iterator = iter(rows)
    while batch := list(islice(row_iterator, _WRITE_BATCH_ROW_COUNT)):
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=separator, lineterminator=line_terminator).writerows(batch)
        file.write(buffer.getvalue().encode())


def iter_statement_rows(
    statements: Sequence[Statement], query_numbers: Sequence[int] | None, escape_text: Callable[[str], str] = str
) -> Iterator[tuple[object, ...]]:
    """Yield the header and a row for each statement. `query_numbers` adds the column `query`."""
    rows = (
        (subject, predicate, object_, confidence, str(status), escape_text(evidence))
        for subject, predicate, object_, confidence, evidence, status in statements
    )
    if query_numbers is None:
        yield STATEMENT_COLUMNS
        yield from rows
    else:
        yield (*STATEMENT_COLUMNS, "query")
        for row, query_number in zip(rows, query_numbers, strict=True):
            yield (*row, query_number)


class _TableLayout(NamedTuple):
    dialect: CsvDialect  # its preamble includes the header
    columns: list[str]
    is_sssom: bool
    has_names: bool  # whether the terms may be names, as in a source of head, relation and tail columns


def parse_statement_table(
    text: str, source_label: object, allow_unknown: bool = False, path: files.PathLike | None = None
) -> StatementFile:
    """Parse delimited statements or SSSOM. Raises ParseError with the line and the cause.

    The header needs the columns `subject` and `object`, or `head` and `tail`; triples and pairs of IRIs need no header.
    With `allow_unknown`, either the subject or the object of a row may be a question mark. A row that SSSOM negates, or
    whose status is `rejected`, is among the negations. SSSOM's metadata may be in a file beside `path`.
    """
    lines = io.StringIO(text, newline="").readlines()
    layout = _detect_layout(lines, source_label)
    curie_map = {}
    expander = IriExpander()
    if layout.is_sssom:
        curie_map = sssom.read_curie_map(lines[: layout.dialect.preamble_line_count], source_label, path)
        expander = IriExpander(sssom.BUILT_IN_PREFIXES | curie_map)
    parser = _RecordParser(layout, expander, allow_unknown)
    rows = triples.iter_numbered_rows(lines, layout.dialect) if layout.has_names else _iter_rows(lines, layout.dialect)
    line_number = layout.dialect.preamble_line_count
    try:
        for line_number, cells in rows:  # noqa: B007
            parser.add_row(cells)
    except csv.Error as error:
        raise ParseError(source_label, line_number + 1, str(error)) from error
    except InputError as error:
        raise ParseError(source_label, line_number, str(error)) from error
    return StatementFile(parser.statements, MappingContext(list(curie_map.items()), parser.negations, parser.labels))


def _detect_layout(lines: Sequence[str], source_label: object) -> _TableLayout:
    dialect = detect_dialect_by_header(lines, _is_table_start) or _detect_name_dialect(lines)
    if dialect is None:
        first_line = next((line.strip() for line in lines if line.strip()), None)
        actual = "it is empty" if first_line is None else f"its first line is {first_line[:80]!r}"
        raise ParseError(source_label, None, f"expected a header with the columns subject and object, but {actual}")

    first_line = lines[dialect.preamble_line_count]
    first_cells = dialect.split_header(first_line)
    columns = _normalize_header(first_cells)
    is_sssom = False
    if set(_END_COLUMNS) <= set(columns):
        dialect = dialect._replace(preamble_line_count=dialect.preamble_line_count + 1)
        is_sssom = sssom.is_sssom_header(first_line)
        for column in STATEMENT_COLUMNS:
            if columns.count(column) > 1:
                raise ParseError(source_label, dialect.preamble_line_count, f"there are two columns called {column}")
    else:
        columns = _HEADERLESS_COLUMNS_BY_WIDTH.get(len(first_cells), _TRIPLE_COLUMNS)
    is_triple_table = "predicate" in columns or "head" in map(_normalize_column_name, first_cells)
    has_names = is_triple_table and not is_sssom and _has_names(lines, dialect, columns)
    return _TableLayout(dialect, columns, is_sssom, has_names)


def _detect_name_dialect(lines: Sequence[str]) -> CsvDialect | None:
    """Detect triples without a header. A row of words above rows of URLs is an unknown header, and no triple."""
    dialect = triples.detect_headerless_dialect(lines)
    if dialect is None:
        return None
    first_line, *later_lines = lines[dialect.preamble_line_count : SAMPLE_LINE_COUNT]
    return None if ":" not in first_line and any("://" in line for line in later_lines[:1]) else dialect


def _has_names(lines: Sequence[str], dialect: CsvDialect, columns: list[str]) -> bool:
    """Return whether most leading rows have a subject or an object that is no IRI. Else such a term is a mistake."""
    end_indices = list(map(columns.index, _END_COLUMNS))
    name_flags = [
        any(cells[index] and not is_iri_or_unknown(cells[index]) for index in end_indices if index < len(cells))
        for _, cells in islice(triples.iter_numbered_rows(lines, dialect), SAMPLE_LINE_COUNT)
    ]
    return 2 * sum(name_flags) > len(name_flags)


def is_iri_or_unknown(cell: str) -> bool:
    """Return whether `cell` is meant as an IRI, valid or not, or as the unknown end of a query, and not as a name."""
    return "://" in cell or bool(_IRI_CELL.fullmatch(cell) or _VARIABLE_CELL.fullmatch(cell))


def _normalize_column_name(cell: str) -> str:
    name = cell.strip().lower().removeprefix("?")  # SPARQL results in TSV name their columns ?subject and ?object
    return sssom.COLUMN_ALIASES.get(name, name)


def _normalize_header(cells: Sequence[str]) -> list[str]:
    names = list(map(_normalize_column_name, cells))
    if column_indices := triples.match_header(cells):
        column_by_index = dict(zip(column_indices, _TRIPLE_COLUMNS, strict=True))
        return [column_by_index.get(index, name) for index, name in enumerate(names)]
    aliases = {alias: column for alias, column in _FALLBACK_COLUMN_ALIASES.items() if column not in names}
    return [aliases.get(name, name) for name in names]


def _is_table_start(cells: list[str], is_first_row: bool) -> bool:
    """Accept a header, or a first row that is a pair or a triple of IRIs."""
    if set(_END_COLUMNS) <= set(_normalize_header(cells)):
        return True
    if not is_first_row or len(cells) not in _HEADERLESS_COLUMNS_BY_WIDTH:
        return False
    return all(_IRI_CELL.fullmatch(cell) or cell.strip() == _UNKNOWN_TERM for cell in cells)


def _iter_rows(lines: Sequence[str], dialect: CsvDialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the last line and the cells of each row below the preamble. A comment has no cells."""
    reader = dialect.create_reader(lines[dialect.preamble_line_count :], strict=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        yield dialect.preamble_line_count + reader.line_num, [] if cells and cells[0].startswith("#") else cells


class _RecordParser:
    """Converts the rows of one table."""

    def __init__(self, layout: _TableLayout, expander: IriExpander, allow_unknown: bool) -> None:
        self.statements: list[Statement] = []
        self.labels: dict[str, str] = {}
        self._layout = layout
        self._expander = expander
        self._allow_unknown = allow_unknown
        self._negations: list[Statement] = []
        self._source_ids_by_column: dict[str, set[str]] = {column: set() for column in _END_COLUMNS}

    @property
    def negations(self) -> list[Statement]:
        """NoTermFound refers to one source, so it is omitted if the rows name several on its side."""
        ambiguous_columns = [column for column, ids in self._source_ids_by_column.items() if len(ids - {""}) > 1]
        return [
            negation
            for negation in self._negations
            if all(getattr(negation, column) != NO_TERM_FOUND for column in ambiguous_columns)
        ]

    def add_row(self, cells: list[str]) -> None:
        """Skip an empty row, a repeated header and a mapping of a literal. Raises InputError for an invalid row."""
        columns = self._layout.columns
        if not any(cells) or (len(cells) > 1 and ":" not in cells[0] and _normalize_header(cells)[:3] == columns[:3]):
            return
        if any(cells[len(columns) :]):
            raise InputError(
                f"{len(cells)} cells under {len(columns)} columns. Quote a cell that contains the separator"
            )
        record = dict(zip(columns, cells, strict=False))
        if sssom.is_literal_mapping(record):
            return
        status_text = sssom.find_status(record) or record.get("status", "")
        is_negated = sssom.is_negated(record) or status_text.lower() == _REJECTED_STATUS
        statement = self._parse_record(record, "" if is_negated else status_text)
        if NO_TERM_FOUND not in statement.triple:
            (self._negations if is_negated else self.statements).append(statement)
        elif not is_negated:  # a negated NoTermFound says that some term matches, but not which
            self._negations.append(statement)

    def _parse_record(self, record: Mapping[str, str], status_text: str) -> Statement:
        subject, object_ = (self._parse_end(record, column) for column in _END_COLUMNS)
        if subject == object_ == _UNKNOWN_TERM:
            raise InputError("only one end of a query can be unknown")
        return Statement(
            *self._parse_predicate(record.get("predicate", "")).create_triple(subject, object_),
            parse_confidence(record.get("confidence")),
            record.get("evidence", ""),
            parse_status(status_text),
        )

    def _parse_end(self, record: Mapping[str, str], column: str) -> str:
        cell = record.get(column)
        if not cell:
            raise InputError(f"the {column} is missing")
        if self._layout.has_names:
            return cell if self._allow_unknown and cell == _UNKNOWN_TERM else encode_name(cell, ENTITY_NAMESPACE)
        if self._allow_unknown and cell.startswith(_UNKNOWN_TERM):
            return _UNKNOWN_TERM
        iri = self._expander.expand_iri(cell)
        if self._layout.is_sssom:
            self._source_ids_by_column[column].add(record.get(f"{column}_source", ""))
            if label := record.get(f"{column}_label"):
                self.labels[iri] = label
        return iri

    def _parse_predicate(self, cell: str) -> DirectedPredicate:
        if not cell:
            if self._layout.is_sssom and "predicate" in self._layout.columns:
                raise InputError("the predicate is missing")
            return DirectedPredicate(SAME_AS)
        if self._layout.has_names:
            return DirectedPredicate(encode_name(cell, RELATION_NAMESPACE))
        return parse_predicate(cell, self._expander)
