"""Selects the surviving values of each cluster: for each group of fields, those of the best record by its rule."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from graphweld.consolidation.clustering import Clustering
from graphweld.consolidation.comparison import add_comparison_keys
from graphweld.consolidation.record_dates import parse_dates
from graphweld.consolidation.rule_binding import FieldGroup, find_fields, rank_sources
from graphweld.tasks.survivorship_options import Strategy, SurvivorshipRule

# A field of a group that fewer of its records fill is optional, like the second line of an address.
MIN_REQUIRED_FIELD_PROPORTION = 0.5

ONLY_RECORD = "only_record"  # the reason for a value that had no competitor
ALL_VALUES = "all_values"  # the reason for a value of a multi-valued field

_SLOT = ["cluster", "group", "variant"]  # the records of a slot compete; `variant` is a language


class SurvivingValues(NamedTuple):
    values: pl.DataFrame  # cluster, field, record, object, text, is_iri, language, and the name of the `rule`
    notes: list[str]


def select_surviving_values(clustering: Clustering, groups: Sequence[FieldGroup]) -> SurvivingValues:
    values = _assign_slots(clustering.values, groups)
    is_contested = pl.col("record").min().over(_SLOT) != pl.col("record").max().over(_SLOT)
    values = values.with_columns(is_contested=is_contested)
    contested = _add_keys(values.filter("is_contested"), values)

    ranker = _RecordRanker(clustering, groups, values)
    winners = ranker.select_best_records(contested.filter(~pl.col("keeps_all_values")))
    distinct_values = (
        contested.filter("keeps_all_values")
        .filter(~pl.col("is_placeholder") | pl.col("is_placeholder").all().over(_SLOT))
        .sort("record", "text")
        .unique([*_SLOT, "key"], keep="first")
    )
    parts = (
        values.filter(~pl.col("is_contested")).with_columns(rule=pl.lit(ONLY_RECORD)),
        contested.join(winners, on=[*_SLOT, "record"]),
        distinct_values.with_columns(rule=pl.lit(ALL_VALUES)),
    )
    columns = "cluster", "field", "record", "object", "text", "is_iri", "language", "rule"
    return SurvivingValues(pl.concat(part.select(columns) for part in parts), ranker.notes)


def _assign_slots(values: pl.DataFrame, groups: Sequence[FieldGroup]) -> pl.DataFrame:
    """Add `group` and `variant`. One value survives in each language; untagged text is in the field's commonest."""
    group_by_field = pl.DataFrame(
        [
            (field, index, group.keeps_all_values, len(group.fields) > 1)
            for index, group in enumerate(groups)
            for field in group.fields
        ],
        {"field": pl.Int32, "group": pl.Int32, "keeps_all_values": pl.Boolean, "is_composite": pl.Boolean},
        orient="row",
    )
    language = pl.col("language")
    language_counts = values.filter(language != "").group_by("field", "language").len()
    commonest_languages = language_counts.sort("len", "language", descending=[True, False]).unique(
        "field", keep="first"
    )
    values = values.join(group_by_field, on="field")
    values = values.join(commonest_languages.select("field", commonest="language"), on="field", how="left")
    has_variant = ~pl.col("is_composite") & (language != "") & (language != pl.col("commonest"))
    return values.with_columns(variant=pl.when(has_variant).then(language).otherwise(pl.lit("")))


def _add_keys(contested: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Add comparison keys. They are computed only where the texts differ, and where equal keys can make a majority."""
    has_spellings = (pl.col("text").n_unique().over(*_SLOT, "field") > 1) & (
        pl.col("keeps_all_values") | (pl.col("record").n_unique().over(_SLOT) > 2)
    )
    contested = contested.with_columns(has_spellings=has_spellings)
    uniform = contested.filter(~pl.col("has_spellings")).with_columns(key="text")
    return pl.concat([uniform, add_comparison_keys(contested.filter("has_spellings"), values)])


class _RecordRanker:
    def __init__(self, clustering: Clustering, groups: Sequence[FieldGroup], values: pl.DataFrame) -> None:
        self.notes: list[str] = []
        self._clustering = clustering
        self._groups = groups
        self._values = values

    def select_best_records(self, contested: pl.DataFrame) -> pl.DataFrame:
        """Return the winning `record` of each slot, and the name of its `rule`."""
        candidates = self._summarize_candidates(contested)
        groups_by_rule: dict[SurvivorshipRule, list[int]] = {}
        for index, group in enumerate(self._groups):
            groups_by_rule.setdefault(group.rule, []).append(index)
        winners = [
            self._apply_rule(candidates.filter(pl.col("group").is_in(indices)), rule)
            for rule, indices in groups_by_rule.items()
        ]
        return pl.concat(winners or [self._apply_rule(candidates, SurvivorshipRule())])

    def _summarize_candidates(self, contested: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each record of each slot."""
        is_value = ~pl.col("is_placeholder")
        filled_counts = self._values.filter("is_composite", is_value).select(
            "field",
            filled_count=pl.col("record").n_unique().over("path"),
            group_count=pl.col("record").n_unique().over("group", "source_index"),
        )
        is_required = pl.col("filled_count") >= MIN_REQUIRED_FIELD_PROPORTION * pl.col("group_count")
        required_fields = filled_counts.filter(is_required)["field"].unique().implode()
        # A sum of hashes identifies a set of values in any order. It is only compared for equality.
        return (
            contested.with_columns(
                required_count=is_value & pl.col("field").is_in(required_fields),
                has_value=is_value,
                length=pl.col("text").str.strip_chars().str.len_chars() * is_value,
                key=pl.struct("field", "key").hash() // 2**24 * is_value,
                spelling=pl.struct("field", "text").hash() // 2**24,
                is_first=pl.struct("record", "field", "is_placeholder").is_first_distinct(),
            )
            .with_columns(pl.col("required_count") & pl.col("is_first"), filled_count=is_value & pl.col("is_first"))
            .group_by(*_SLOT, "record", "source_index")
            .agg(pl.col("has_value").any(), pl.sum("required_count", "filled_count", "length", "key", "spelling"))
        )

    def _apply_rule(self, candidates: pl.DataFrame, rule: SurvivorshipRule) -> pl.DataFrame:
        source_order = rank_sources(self._clustering.scope.sources, rule)
        source_rank = pl.col("source_index").replace_strict(
            source_order, range(len(source_order)), return_dtype=pl.Int32
        )
        candidates = candidates.with_columns(preference=-source_rank)
        criteria: list[str | pl.Expr] = ["has_value", "required_count"]
        match rule.strategy:
            case Strategy.PREFERRED_SOURCE:
                criteria.append("preference")
            case Strategy.LONGEST:
                criteria.append("length")
            case Strategy.NEWEST:
                candidates = candidates.join(self._read_record_times(rule.date_columns), on="record", how="left")
                criteria.append("time")
        criteria += [
            pl.len().over(*_SLOT, "key"),
            pl.col("preference").max().over(*_SLOT, "key"),
            pl.len().over(*_SLOT, "spelling"),
            "preference",
            "filled_count",
            -pl.col("record").cast(pl.Int64),
        ]
        winners = candidates.sort(criteria, descending=True, nulls_last=True).unique(_SLOT, keep="first")
        return winners.select(*_SLOT, "record", rule=pl.lit(rule.strategy.value))

    def _read_record_times(self, date_columns: Sequence[str]) -> pl.DataFrame:
        """Return the latest `time` of each record that has a date, and note the values that are no dates."""
        date_fields = find_fields(self._clustering, date_columns)
        dates = parse_dates(self._values.filter(pl.col("field").is_in(date_fields), ~pl.col("is_placeholder")))
        for (path,), invalid_values in (
            dates.filter(pl.col("time").is_null()).sort("path", "record").group_by("path", maintain_order=True)
        ):
            column = self._clustering.columns[path]
            note = (
                f"Values of {column.get_qualified_name()} that are no dates: {len(invalid_values):,}, such as "
                f"{invalid_values['text'][0]!r}. Their records count as the oldest."
            )
            if note not in self.notes:
                self.notes.append(note)
        return dates.group_by("record").agg(pl.max("time"))
