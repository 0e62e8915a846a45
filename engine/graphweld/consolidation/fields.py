"""Fields: the columns and properties of several sources that make one column of a table."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import polars as pl

from graphweld.consolidation.records import PATH_SEPARATOR, SourceRecords
from graphweld.features.property_names import strip_source_prefix
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, RDF_TYPE, abbreviate_iri, get_local_name
from graphweld.store.provenance import Source

FIXED_COLUMN_NAMES = "cluster_id", "entity", "source", "record_count"
MIN_SINGLE_VALUED_PROPORTION = 0.9  # of a source's entities with a property, for it to count as functional
MIN_NUMBERED_ROW_COUNT = 20  # fewer distinct small numbers may be quantities

_SET_VALUED_PROPERTIES = {RDF_TYPE, *EQUIVALENCE_PREDICATES}
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|key|pk|[gu]uid))\W*$|[a-z]I[dD]$|^(?i:id)[\W_]")


class SourceColumn(NamedTuple):
    """A column or property of one source. Its index in the list of all of them is its `path`."""

    source_index: int
    source_name: str
    property_path: str  # the `property` of `SourceRecords.values`
    name: str
    table_name: str  # empty unless the source has several tables
    is_key: bool  # it is the whole key of its table
    is_identifier: bool  # it is the key, is named like an id, or numbers the rows
    is_multivalued: bool

    def has_name(self, name: str) -> bool:
        """Return whether `name` is `[SOURCE:]NAME` for this column, or the qualified name that a table may show."""
        unqualified_name = strip_source_prefix(name, self.source_index, self.source_name) or name
        if unqualified_name in (self.property_path, f"<{self.property_path}>", abbreviate_iri(self.property_path)):
            return True
        return unqualified_name.casefold() in (self.name.casefold(), self.get_qualified_name().casefold())

    def get_qualified_name(self) -> str:
        return ".".join(filter(None, (self.source_name, self.table_name, self.name)))


@dataclass(frozen=True)
class Field:
    name: str  # unique among the fields in any letter case, and none of FIXED_COLUMN_NAMES
    paths: tuple[int, ...]
    is_multivalued: bool


def list_columns(sources: Sequence[Source], source_records: Sequence[SourceRecords]) -> list[SourceColumn]:
    return [
        column
        for index, source in enumerate(sources)
        for column in _list_source_columns(index, source, source_records[index].values)
    ]


def _list_source_columns(source_index: int, source: Source, values: pl.DataFrame) -> list[SourceColumn]:
    """Return a table's columns in file order, and then the other properties of `values` by name."""
    multivalued_properties = _find_multivalued_properties(values) | _SET_VALUED_PROPERTIES
    row_numberings = _find_row_numberings(values)

    def create_column(property_path: str, name: str, table_name: str = "", is_key: bool = False) -> SourceColumn:
        is_multivalued = property_path in multivalued_properties
        is_identifier = is_key or property_path in row_numberings or bool(_IDENTIFIER_NAME.search(name))
        return SourceColumn(
            source_index, source.name, property_path, name, table_name, is_key, is_identifier, is_multivalued
        )

    columns = {
        iri: create_column(iri, name, table.name if len(source.tables) > 1 else "", table.key_columns == [name])
        for table in source.tables
        for name, iri in table.columns.items()
    }
    other_columns = (
        create_column(property_path, ".".join(map(get_local_name, property_path.split(PATH_SEPARATOR))))
        for property_path in values["property"].unique().sort()
        if property_path not in columns
    )
    return [
        *columns.values(),
        *sorted(other_columns, key=lambda column: (column.property_path != RDF_TYPE, column.name)),
    ]


def _find_multivalued_properties(values: pl.DataFrame) -> set[str]:
    value_counts = values.group_by("property", "language", "entity").len()
    proportions = value_counts.group_by("property").agg(single_valued=(pl.col("len") == 1).mean())
    return set(proportions.filter(pl.col("single_valued") < MIN_SINGLE_VALUED_PROPORTION)["property"])


def _find_row_numberings(values: pl.DataFrame) -> set[str]:
    """Return the properties that count their entities from 0 or 1, with few gaps."""
    number = pl.col("text")
    is_numbering = (number.count() == pl.len()) & (number.n_unique() == pl.len()) & number.min().is_in([0, 1])
    is_dense = (number.max() <= 2 * pl.len()) & (pl.len() >= MIN_NUMBERED_ROW_COUNT)
    numbers = values.select("property", number.cast(pl.Int64, strict=False))
    return set(numbers.group_by("property").agg(is_numbering & is_dense).filter("text")["property"])


def get_canonical_property(column: SourceColumn, canonical_terms: Mapping[str, str]) -> str:
    """Return the column's property in the vocabulary of the merged view."""
    iris = column.property_path.split(PATH_SEPARATOR)
    return PATH_SEPARATOR.join(canonical_terms.get(f"<{iri}>", f"<{iri}>")[1:-1] for iri in iris)


def list_equal_name_pairs(columns: Sequence[SourceColumn]) -> list[tuple[int, int]]:
    """Return the paths of two sources whose names are equal but for letter case, spaces and punctuation."""
    paths_by_name: dict[str, list[int]] = {}
    for path, column in enumerate(columns):
        normalized_name = re.sub(r"[\s_./-]+", "", column.name.casefold())
        paths_by_name.setdefault(normalized_name, []).append(path)
    pairs: list[tuple[int, int]] = []
    for paths in paths_by_name.values():
        source_counts = Counter(columns[path].source_index for path in paths)
        pairs += combinations((path for path in paths if source_counts[columns[path].source_index] == 1), 2)
    return pairs


def group_columns(
    columns: Sequence[SourceColumn],
    canonical_terms: Mapping[str, str],
    candidate_pairs: Iterable[tuple[int, int]],
    rejected_pairs: set[frozenset[str]],
) -> list[list[int]]:
    """Partition the paths: by their canonical property, and then along `candidate_pairs`, in their order.

    A candidate pair is skipped if it would join two columns of one source, or two properties of `rejected_pairs`.
    """
    group_by_property: dict[str, list[int]] = {}
    groups = [group_by_property.setdefault(get_canonical_property(column, canonical_terms), []) for column in columns]
    for path, group in enumerate(groups):
        group.append(path)
    for left_path, right_path in candidate_pairs:
        left_group = groups[left_path]
        right_group = groups[right_path]
        is_blocked = any(
            columns[left].source_index == columns[right].source_index
            or frozenset((columns[left].property_path, columns[right].property_path)) in rejected_pairs
            for left in left_group
            for right in right_group
        )
        if not is_blocked:
            left_group += right_group
            for path in right_group:
                groups[path] = left_group
    return [sorted(group) for path, group in enumerate(groups) if path == min(group)]


def name_fields(columns: Sequence[SourceColumn], groups: Sequence[Sequence[int]]) -> list[Field]:
    """Name each group of paths after its first column. A name that is not unique gets its source's as a prefix."""
    first_columns = [columns[paths[0]] for paths in groups]
    name_counts = Counter([*FIXED_COLUMN_NAMES, *(column.name.casefold() for column in first_columns)])
    used_names = set(name_counts)
    fields = []
    for column, paths in zip(first_columns, groups, strict=True):
        name = column.name
        if name_counts[name.casefold()] > 1:
            name = column.get_qualified_name()
            suffix_number = 1
            while name.casefold() in used_names:
                suffix_number += 1
                name = f"{column.get_qualified_name()}.{suffix_number}"
            used_names.add(name.casefold())
        fields.append(Field(name, tuple(paths), any(columns[path].is_multivalued for path in paths)))
    return fields


def assign_fields(values: pl.DataFrame, fields: Sequence[Field]) -> pl.DataFrame:
    """Add `field`, the index into `fields` of each row's `path`."""
    field_by_path = {path: index for index, field in enumerate(fields) for path in field.paths}
    field_indices = pl.Series([field_by_path[path] for path in range(len(field_by_path))], dtype=pl.Int32)
    return values.with_columns(field=field_indices.gather(values["path"]))
