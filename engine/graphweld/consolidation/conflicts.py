"""Finds the fields in which the records of one cluster, of one source or of several, have different values."""

import polars as pl

from graphweld.consolidation.clustering import Clustering
from graphweld.consolidation.comparison import add_comparison_keys
from graphweld.consolidation.fields import get_canonical_property
from graphweld.consolidation.rule_binding import find_fields
from graphweld.consolidation.settlements import SETTLED, SettlementIndex
from graphweld.tasks.survivorship_options import SurvivorshipRules

_SLOT = ["cluster", "field", "is_iri"]  # a name and a reference are not compared


def find_open_conflicts(clustering: Clustering, rules: SurvivorshipRules, settlements: SettlementIndex) -> pl.DataFrame:
    """Return the sorted rows (entity, property, value, source), with the IRIs of the merged view.

    Two records conflict if they share no value of a functional property. A settled conflict is open again once a
    record has a value that the person has not seen.
    """
    multivalued_paths = [path for path, column in enumerate(clustering.columns) if column.is_multivalued]
    values = clustering.values.filter(
        ~pl.col("is_placeholder"),
        ~pl.col("path").is_in(multivalued_paths),
        ~pl.col("field").is_in(find_fields(clustering, rules.list_date_columns())),
    )
    differing_values = values.filter(pl.col("text").n_unique().over(_SLOT) > 1)
    conflicts = _filter_disagreements(add_comparison_keys(differing_values, values))
    conflicts = conflicts.filter(~pl.col("path").is_in(_list_meaningless_paths(clustering, values, conflicts)))

    columns = "cluster", "field", "text", "record"
    reopened_values = [
        rows.join(settlements.reopened_slots, on=["cluster", "field"], how="semi").select(columns)
        for rows in (clustering.values.filter(~pl.col("is_placeholder")), settlements.values.with_columns(record=None))
    ]
    conflicts = conflicts.join(settlements.cells, on=["cluster", "field"], how="anti").select(columns)
    conflicts = pl.concat([conflicts, *reopened_values], how="vertical_relaxed")

    first_columns = (clustering.columns[field.paths[0]] for field in clustering.entity_fields)
    properties = [get_canonical_property(column, clustering.canonical_terms) for column in first_columns]
    rows = conflicts.select(
        entity=clustering.records["canonical"].gather(conflicts["cluster"]),
        property=pl.Series(properties, dtype=pl.String).gather(conflicts["field"]),
        value=pl.col("text"),
        source=clustering.records["source"].gather(conflicts["record"]).fill_null(SETTLED),
    )
    return rows.unique().sort("entity", "property", "source", "value")


def _filter_disagreements(values: pl.DataFrame) -> pl.DataFrame:
    """Keep the values of each record that shares no key with another record of its slot."""
    cells = values.group_by(*_SLOT, "record").agg(keys=pl.col("key").hash(), languages=pl.col("language").hash())
    cells = cells.with_columns(pl.col("keys", "languages").list.unique().list.sort())
    no_language = pl.lit("").hash()
    cells = cells.with_columns(content=pl.struct("keys", "languages").hash())
    distinct_cells = cells.unique([*_SLOT, "content"])

    # Where every cell is one key in the same language, any two distinct cells conflict, and no pairs are needed.
    is_single = (pl.col("keys").list.len() == 1) & (pl.col("languages").list.len() == 1)
    is_simple = is_single.all().over(_SLOT) & (pl.col("languages").list.first().n_unique().over(_SLOT) == 1)
    distinct_cells = distinct_cells.with_columns(is_simple=is_simple).filter(pl.len().over(_SLOT) > 1)
    other_cells = distinct_cells.filter(~pl.col("is_simple"))
    # Texts in two languages are translations. One without a language may contradict either.
    is_comparable = (
        (pl.col("languages").list.set_intersection("languages_right").list.len() > 0)
        | pl.col("languages").list.contains(no_language)
        | pl.col("languages_right").list.contains(no_language)
    )
    shares_key = pl.col("keys").list.set_intersection("keys_right").list.len() > 0
    pairs = other_cells.join(other_cells, on=_SLOT).filter(is_comparable, ~shares_key)

    conflicting_cells = pl.concat(
        rows.select(*_SLOT, "content") for rows in (distinct_cells.filter("is_simple"), pairs)
    )
    records = cells.join(conflicting_cells, on=[*_SLOT, "content"], how="semi")
    return values.join(records, on=[*_SLOT, "record"], how="semi")


def _list_meaningless_paths(clustering: Clustering, values: pl.DataFrame, conflicts: pl.DataFrame) -> list[int]:
    """Return the surrogate keys. An identifier such as a tax id, on which most duplicates agree, is none."""
    repeated_values = values.filter(pl.col("path").is_in(clustering.surrogate_paths))
    repeated_values = repeated_values.filter(pl.len().over("cluster", "path") > 1)
    compared_counts, conflict_counts = (
        dict(rows.group_by("path").agg(pl.col("cluster").n_unique()).iter_rows())
        for rows in (repeated_values, conflicts)
    )
    return [
        path
        for path in clustering.surrogate_paths
        if clustering.columns[path].is_key or 2 * conflict_counts.get(path, 0) > compared_counts.get(path, 0)
    ]
