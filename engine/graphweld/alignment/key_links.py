"""Links the entities that have equal values in a declared key."""

from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.declarations import KeyDeclaration
from graphweld.alignment.features import EntityGraph
from graphweld.alignment.property_values import quote_values
from graphweld.linkage.models.pairs import Pairs
from graphweld.statements import Note, Severity
from graphweld.tasks.summary import format_count

# A value is a default, not an identifier, if more entities of one source share it than both of these allow.
MAX_ENTITIES_PER_VALUE = 10
MAX_MEDIAN_FREQUENCY_RATIO = 5
MAX_COMPOSITE_VALUE_COUNT = 16  # of one entity; bounds the combinations of a key with several properties

_ENTITY = pl.col("entity")


class KeyLinks(NamedTuple):
    detail_by_pair_key: dict[int, str]  # the declaration and the equal values, for evidence
    notes: list[Note]


def find_key_links(keys: list[KeyDeclaration], graphs: list[EntityGraph], values: list[pl.DataFrame]) -> KeyLinks:
    """Link each entity to the first one with its key value in the other source, or in its own if there is one source.

    So the links are linear in the entities. `values` holds each graph's result of `parse_property_values`.
    """
    links = KeyLinks({}, [])
    for key in keys:
        tables = [_combine_key_values(key, graph, table) for graph, table in zip(graphs, values, strict=True)]
        frequent_values = pl.concat(map(_find_frequent_values, tables)).sort("text").unique("value", keep="first")
        if len(frequent_values):
            count = format_count(len(frequent_values), "value")
            text = (
                f"{key.label}: ignored {count} that too many entities share, such as {frequent_values['text'].min()!s}."
            )
            links.notes.append(Note(text, Severity.WARNING))
        tables = [table.join(frequent_values, on="value", how="anti") for table in tables]
        representatives = [table.group_by("value").agg(representative=_ENTITY.min()) for table in tables]
        pairs = (
            tables[-1].join(representatives[0], on="value").select(left="representative", right="entity", text="text")
        )
        if len(graphs) == 1:
            pairs = pairs.filter(pl.col("left") != pl.col("right"))
        else:
            backward = tables[0].join(representatives[1], on="value")
            pairs = pl.concat([pairs, backward.select(left="entity", right="representative", text="text")])
        pairs = pairs.sort("text", descending=True)  # the last detail of a pair is kept
        pair_keys = Pairs.from_arrays(pairs["left"], pairs["right"]).keys.tolist()
        links.detail_by_pair_key.update(zip(pair_keys, f"{key.label} (" + pairs["text"] + ")", strict=True))
    return links


def _combine_key_values(key: KeyDeclaration, graph: EntityGraph, values: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct rows (entity, value, text), for each combination of one value of each property."""
    entity_ids = np.flatnonzero(graph.linkable_mask)
    if key.classes:
        instances = graph.types.filter(pl.lit(graph.classes.is_in(key.classes)).gather("class"))
        entity_ids = np.intersect1d(entity_ids, instances["entity"].to_numpy())
    tables = [
        values.filter(pl.col("path").is_in(properties), _ENTITY.is_in(pl.Series(entity_ids, dtype=pl.Int32).implode()))
        .group_by("entity", value="canonical_form")
        .agg(text=quote_values().min())
        for properties in key.properties
    ]
    combined = tables[0]
    has_few_values = pl.len().over("entity") <= MAX_COMPOSITE_VALUE_COUNT
    for table in tables[1:]:
        combined = combined.filter(has_few_values).join(table.filter(has_few_values), on="entity")
        combined = combined.select(
            "entity",
            value=pl.concat_str("value", "value_right", separator="\t"),
            text=pl.concat_str("text", "text_right", separator=", "),
        )
    return combined


def _find_frequent_values(table: pl.DataFrame) -> pl.DataFrame:
    """Return the columns value and text. The median is a lower one, so a single frequent value cannot raise it."""
    counts = table.group_by("value").agg(pl.min("text"), count=pl.len())
    count = pl.col("count")
    median_count = count.append(1).quantile(0.5, "lower")
    return counts.filter(count > MAX_ENTITIES_PER_VALUE, count > MAX_MEDIAN_FREQUENCY_RATIO * median_count).drop(
        "count"
    )
