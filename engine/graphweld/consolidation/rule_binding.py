"""Binds the names in survivorship rules to the fields and the sources of a clustering."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from graphweld.consolidation.clustering import Clustering
from graphweld.consolidation.fields import SourceColumn, list_columns
from graphweld.consolidation.record_dates import parse_dates
from graphweld.consolidation.records import read_source_records
from graphweld.errors import InputError
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.statements import find_connected_components
from graphweld.store.database import Database
from graphweld.store.provenance import Source
from graphweld.tasks.survivorship_options import Strategy, SurvivorshipRule, SurvivorshipRules

_CHECKED_DATE_COUNT = 1000

# The words that name one axis of a position. The rest of the name tells the positions of one record apart.
_AXIS_WORDS = (
    r"lat|latitud[eo]?|latitudine|breite|breitengrad|lon|lng|long|longitud[eo]?|longitudine|länge|längengrad",
    r"x|y|easting|northing",
)
_AXIS_SUFFIX = re.compile(r"(lat|latitude|lon|lng|long|longitude)$")  # as in gpslat


class FieldGroup(NamedTuple):
    """Fields whose values come from one record. Most groups have one field."""

    fields: list[int]  # indices into `Clustering.entity_fields`
    rule: SurvivorshipRule
    keeps_all_values: bool  # it is a multi-valued field for which no rule is given


def check_rules(database: Database, sources: Sequence[Source], rules: SurvivorshipRules) -> None:
    """Raise InputError if `rules` name an unknown column or source, or a date column without dates."""
    source_records = [read_source_records(database, source) for source in sources]
    columns = list_columns(sources, source_records)
    date_columns = rules.list_date_columns()
    for name in sorted({*rules.rule_by_column, *date_columns}.union(*rules.column_groups)):
        if not _find_paths(columns, [name]):
            suggestions = suggest_similar_names(name, (column.name for column in columns))
            raise InputError(f"`config`: survivorship names {name}, which is no column of the sources. {suggestions}.")
    for name in sorted({name for rule in rules.list_rules() for name in rule.sources}):
        if not find_source_indices(sources, [name]):
            source_names = ", ".join(source.name for source in sources)
            raise InputError(f"`config`: survivorship prefers the source {name}, but the sources are {source_names}.")
    for name in date_columns:
        values = pl.concat(
            source_records[column.source_index].values.filter(property=column.property_path).head(_CHECKED_DATE_COUNT)
            for column in columns
            if column.has_name(name)
        )
        if len(values) and parse_dates(values.select("text", path="property"))["time"].is_null().all():
            example = values["text"].min()
            raise InputError(f"`config`: the column {name} must hold dates; got values such as {example!r}.")
    for names in rules.column_groups:
        paths = _find_paths(columns, names)
        rule_names = [name for name in rules.rule_by_column if paths & _find_paths(columns, [name])]
        if len({rules.rule_by_column[name] for name in rule_names}) > 1:
            raise InputError(f"`config`: {' and '.join(rule_names)} stay together, so they need the same rule.")


def _find_paths(columns: Sequence[SourceColumn], names: Sequence[str]) -> set[int]:
    return {path for path, column in enumerate(columns) if any(map(column.has_name, names))}


def find_fields(clustering: Clustering, names: Sequence[str]) -> list[int]:
    """Return the indices of the fields that have a column with one of `names`."""
    paths = _find_paths(clustering.columns, names)
    return [index for index, field in enumerate(clustering.entity_fields) if not paths.isdisjoint(field.paths)]


def rank_sources(sources: Sequence[Source], rule: SurvivorshipRule) -> list[int]:
    """Return the indices of all `sources`, by descending preference."""
    return list(dict.fromkeys([*find_source_indices(sources, rule.sources), *range(len(sources))]))


def find_source_indices(sources: Sequence[Source], names: Iterable[str]) -> list[int]:
    """Return the index of the source for each of `names` that is a source's name or its position from 1."""
    return [
        index
        for name in names
        for index, source in enumerate(sources)
        if name.casefold() in (source.name.casefold(), str(index + 1))
    ]


def bind_rules(clustering: Clustering, rules: SurvivorshipRules) -> list[FieldGroup]:
    """Partition the fields into groups, each with its rule. A name that no source has any longer is ignored."""
    fields = clustering.entity_fields
    rule_by_field = {
        index: rule._replace(strategy=Strategy.NEWEST, date_columns=(name,))
        for rule in rules.list_rules()
        for name in rule.date_columns
        for index in find_fields(clustering, [name])
    }
    stated_rules = {
        index: rule for name, rule in rules.rule_by_column.items() for index in find_fields(clustering, [name])
    }

    linked_fields = [find_fields(clustering, names) for names in rules.column_groups] + _find_positions(clustering)
    pairs = [(str(indices[0]), str(index)) for indices in linked_fields for index in indices]
    components = find_connected_components([*pairs, *((str(index), str(index)) for index in range(len(fields)))])
    groups = []
    for indices in sorted(sorted(map(int, component)) for component in components):
        group_rules = [stated_rules[index] for index in indices if index in stated_rules]
        keeps_all_values = len(indices) == 1 and not group_rules and fields[indices[0]].is_multivalued
        default_rule = rule_by_field.get(indices[0], rules.default_rule) if len(indices) == 1 else rules.default_rule
        groups.append(FieldGroup(indices, next(iter(group_rules), default_rule), keeps_all_values))
    return groups


def _find_positions(clustering: Clustering) -> list[list[int]]:
    """Return the sets of fields whose names differ only in the axis, such as pickup_lat and pickup_lng."""
    fields_by_position: dict[tuple[int, str], list[int]] = {}
    for index, field in enumerate(clustering.entity_fields):
        for path in field.paths:
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clustering.columns[path].name).casefold()
            words = re.findall(r"[^\W\d_]+|\d+", _AXIS_SUFFIX.sub(r" \1", name))
            for system_index, pattern in enumerate(_AXIS_WORDS):
                other_words = [word for word in words if not re.fullmatch(pattern, word)]
                if len(other_words) == len(words) - 1:
                    fields_by_position.setdefault((system_index, " ".join(other_words)), []).append(index)
    return list(fields_by_position.values())
