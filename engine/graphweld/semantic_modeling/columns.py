"""Samples of table columns, which the labelers compare."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from graphweld.tables import nested
from graphweld.tables.nested import NestedTable
from graphweld.tables.table import Table

SAMPLED_ROW_COUNT = 200
MAX_SAMPLED_CELLS = 3 * SAMPLED_ROW_COUNT  # of one column; a nested column may have several cells in each row
MAX_DISTINCT_VALUES = 60  # of one column
MAX_VALUE_LENGTH = 200  # characters of each value in `ColumnSample.text`

_WORD_PATTERN = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_GENERIC_FIELD_NAMES = nested.VALUES_COLUMN, "content"  # such a field is named by its parent


@dataclass
class ColumnSample:
    """A column of a table, or an example of a property's values. An example from an ontology has no `values`."""

    name: str
    values: list[str] = field(default_factory=list)  # a sample of the distinct values
    distinct_ratio: float = 0.0  # the number of distinct values per non-empty cell
    context: str = ""  # the name of the enclosing field or table; for a property, the label of its class
    expects_numbers: bool | None = None  # without `values`: whether they would be numbers or dates, if that is known

    @classmethod
    def from_cells(cls, name: str, cells: pl.Series, context: str) -> "ColumnSample":
        """Sample the distinct values of a string column, with normalized whitespace."""
        normalized = (" ".join(cell.split()) for cell in cells.drop_nulls()[:MAX_SAMPLED_CELLS].to_list())
        non_empty = [text for text in normalized if text]
        distinct = list(dict.fromkeys(non_empty))
        stride = len(distinct) // MAX_DISTINCT_VALUES + 1
        return cls(name, distinct[::stride], len(distinct) / max(len(non_empty), 1), context)

    @cached_property
    def text(self) -> str:
        """The truncated values, one on each line."""
        return "\n".join(value[:MAX_VALUE_LENGTH] for value in self.values)


def sample_columns(table: Table) -> dict[str, ColumnSample]:
    """Sample each column of the table's first rows. The keys are the columns' RML references."""
    rows = NestedTable(nested.read_nested_rows(table, SAMPLED_ROW_COUNT))
    samples = {}
    for reference, path in rows.columns.items():
        has_generic_name = len(path) > 1 and path[-1].lower() in _GENERIC_FIELD_NAMES
        *parent_names, name = path[:-1] if has_generic_name else path
        parent_name = parent_names[-1] if parent_names else ""
        samples[reference] = ColumnSample.from_cells(name, rows.get_values(path), parent_name or table.name)
    return samples


def split_words(name: str) -> list[str]:
    """Split an identifier into lowercase words, at case changes, digits and punctuation.

    >>> split_words("artistURI_2 DateOfBirth")
    ['artist', 'uri', '2', 'date', 'of', 'birth']
    """
    return [word.lower() for word in _WORD_PATTERN.findall(name)]
