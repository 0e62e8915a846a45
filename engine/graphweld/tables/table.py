"""`Table`, which every reader returns, and the conversion of Python values to its string columns."""

import datetime
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import polars as pl

from graphweld.rdf.vocabulary import XSD

Item = TypeVar("Item")

BATCH_ROW_COUNT = 6000
# In a batch of a typed source, the column DATATYPE_PREFIX + name holds the datatype IRIs of the column `name`.
DATATYPE_PREFIX = "\x1ftype of "
# `datetime` is a subclass of `date`, so it has to be tested first.
_TEMPORAL_DATATYPES = ((datetime.datetime, "dateTime"), (datetime.date, "date"), (datetime.time, "time"))


class ForeignKey(NamedTuple):
    """`parent_columns` are parallel to `columns`, or empty if they are implicitly the parent's primary key."""

    columns: list[str]
    parent_table: str
    parent_columns: list[str]


@dataclass
class Table:
    """A flat table, which has `batches`, or a nested document, which has `tree`.

    Each call of `batches` reads the source from its start, and yields at least one frame. All columns of a frame are
    strings, and a missing value is null.
    """

    name: str
    label: str  # identifies the table in messages
    columns: list[str] = field(default_factory=list)
    iter_batches: Callable[[], Iterator[pl.DataFrame]] | None = None
    tree: Any = None  # parsed JSON, or the root element of an XML document
    primary_key: list[str] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_part: bool = False  # whether it is a sheet of a workbook or a table of a database

    def add_note(self, note: str) -> None:
        """Append `note` unless it is present, since a table may be read several times."""
        if note not in self.notes:
            self.notes.append(note)


def is_xml_element(node: object) -> bool:
    """Distinguish an XML element from parsed JSON, without importing lxml."""
    return hasattr(node, "tag")


def encode_literal(value: Any) -> tuple[str | None, str | None]:
    """Return the lexical form and the datatype IRI of `value`. A string has no datatype, and NaN is a missing value.

    >>> encode_literal(b"\\x0f")
    ('0F', 'http://www.w3.org/2001/XMLSchema#hexBinary')
    >>> encode_literal("007"), encode_literal(float("nan"))
    (('007', None), (None, None))
    """
    if value is None or isinstance(value, str):
        return value, None
    if isinstance(value, bool):
        return str(value).lower(), XSD + "boolean"
    if isinstance(value, Integral):
        return str(value), XSD + "integer"
    if isinstance(value, float):
        if math.isnan(value):
            return None, None
        return str(value).replace("inf", "INF"), XSD + "double"
    if isinstance(value, Decimal):
        return f"{value:f}", XSD + "decimal"
    if isinstance(value, bytes | memoryview):
        return value.hex().upper(), XSD + "hexBinary"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str), None
    for temporal_type, datatype_name in _TEMPORAL_DATATYPES:
        if isinstance(value, temporal_type):
            return value.isoformat(), XSD + datatype_name
    return str(value), None


def format_value(value: Any) -> str:
    """Return the lexical form of `value`, or the empty string for a missing value."""
    lexical_form, _ = encode_literal(value)
    return lexical_form or ""


def encode_column(name: str, values: Iterable[Any]) -> list[pl.Series]:
    """Return two string columns: the lexical forms of `values`, called `name`, and their datatype IRIs."""
    lexical_forms, datatypes = list(zip(*map(encode_literal, values), strict=True)) or ((), ())
    return [pl.Series(name, lexical_forms, pl.String), pl.Series(DATATYPE_PREFIX + name, datatypes, pl.String)]


def encode_rows(column_names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    """Convert rows of Python values to a frame of lexical forms and datatype IRIs."""
    columns = []
    for column_index, name in enumerate(column_names):
        columns += encode_column(name, (row[column_index] for row in rows))
    return pl.DataFrame(columns)


def iter_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield lists of at most BATCH_ROW_COUNT items. Empty input yields one empty list."""
    iterator = iter(items)
    yield list(islice(iterator, BATCH_ROW_COUNT))
    while chunk := list(islice(iterator, BATCH_ROW_COUNT)):
        yield chunk


def normalize_column_names(raw_names: Iterable[object]) -> list[str]:
    """Strip the names, name the unnamed columns after their position, and number the duplicates.

    >>> normalize_column_names([" a", "", "a"])
    ['a', 'column 2', 'a 2']
    """
    unique_names: dict[str, None] = {}
    for column_number, raw_name in enumerate(raw_names, 1):
        stem = str(raw_name).strip() or f"column {column_number}"
        name = stem
        occurrence = 1
        while name in unique_names:
            occurrence += 1
            name = f"{stem} {occurrence}"
        unique_names[name] = None
    return list(unique_names)
