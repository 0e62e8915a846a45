"""Finds the columns of a table that describe the entities of its cells, and the paths on which those have the values.

A column that describes the row itself, such as the date of an order, corresponds to no path, and is no evidence.
"""

import numpy as np
import polars as pl

from graphweld.alignment.models.field_matching import FieldIndex, find_corresponding_fields
from graphweld.alignment.models.inputs import GraphArrays
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse

MIN_EQUAL_FRACTION = 0.05  # of the sampled mentions that have the column
MAX_PATHS_PER_COLUMN = 8


def find_context_paths(
    mention_values: pl.DataFrame,
    entity_values: pl.DataFrame,
    candidates: Pairs,
    similarity: ValueSimilarity,
    distinctive_mask: np.ndarray,
) -> dict[int, list[str]]:
    """Return the paths of each column that has any, the best first.

    `mention_values` (mention, column, value) are those of a sample, and `entity_values` (term, path, value) those of
    its `candidates`, which are weighted by their probability. `distinctive_mask` marks the values that are seldom equal
    by chance.
    """
    if mention_values.is_empty() or entity_values.is_empty():
        return {}
    distinctive_values = mention_values.filter(distinctive_mask[mention_values["value"].to_numpy()])
    field_pairs = _find_equal_fields(distinctive_values, entity_values, candidates)
    field_pairs += _find_similar_fields(mention_values, entity_values, candidates, similarity, len(distinctive_mask))
    paths_by_column: dict[int, list[str]] = {}
    for column, path in dict.fromkeys(field_pairs):
        paths_by_column.setdefault(column, []).append(path)
    return {column: paths[:MAX_PATHS_PER_COLUMN] for column, paths in sorted(paths_by_column.items())}


def _find_equal_fields(
    mention_values: pl.DataFrame, entity_values: pl.DataFrame, candidates: Pairs
) -> list[tuple[int, str]]:
    """Count the mentions of which any candidate has an equal value.

    This needs no baseline, so it also works for a few rows, for many homonyms, and for a column with one value.
    """
    counts = (
        mention_values.with_columns(mention_count=pl.col("mention").n_unique().over("column"))
        .join(pl.DataFrame({"mention": candidates.left, "term": candidates.right}), on="mention")
        .join(entity_values, on=["term", "value"])
        .group_by("column", "path")
        .agg(fraction=pl.col("mention").n_unique() / pl.first("mention_count"))
    )
    counts = counts.filter(pl.col("fraction") >= MIN_EQUAL_FRACTION)
    counts = counts.sort(-pl.col("fraction"), pl.col("path").str.count_matches(" "), "path", "column")
    return [(column, path) for column, path in counts.select("column", "path").iter_rows()]


def _find_similar_fields(
    mention_values: pl.DataFrame,
    entity_values: pl.DataFrame,
    candidates: Pairs,
    similarity: ValueSimilarity,
    value_count: int,
) -> list[tuple[int, str]]:
    """Apply the aligner's field matching to the best candidate of each mention."""
    links = candidates.take(sparse.argmax_per_group(candidates.left, candidates.weight))
    links = links.take(np.random.default_rng(0).permutation(links.size))
    # The field index keeps the first values of an entity, so short paths come first.
    paths = entity_values.select(pl.col("path").unique()).sort(pl.col("path").str.count_matches(" "), "path")
    entity_values = entity_values.join(paths.with_row_index("field"), on="path")
    column_count = int(mention_values["column"].to_numpy().max()) + 1
    left = _index_fields(mention_values.select("mention", "column", "value"), links.left, np.arange(column_count))
    right_field_ids = column_count + np.arange(len(paths))  # no field is taken to have the name of a column
    right = _index_fields(entity_values.select("term", "field", "value"), links.right, right_field_ids)
    field_pairs = find_corresponding_fields(
        FieldIndex(left, value_count), FieldIndex(right, value_count), similarity, links
    )
    return [(column, paths["path"][field]) for column, field in field_pairs]


def _index_fields(values: pl.DataFrame, entity_ids: np.ndarray, shared_field_ids: np.ndarray) -> GraphArrays:
    """Return a graph without edges that has the rows (entity, field, value) of `entity_ids`."""
    entity, field, value = values.columns
    values = values.filter(pl.col(entity).is_in(entity_ids)).sort(field, entity, value).with_columns(depth=0)
    entity_count = int(entity_ids.max()) + 1
    no_ids = np.zeros(0, np.int32)
    no_fields = np.zeros(len(shared_field_ids), bool)
    return GraphArrays(
        linkable_mask=np.ones(entity_count, bool),
        edges=np.zeros((0, 3), np.int32),
        types=sparse.build_incidence_matrix(no_ids, no_ids, (entity_count, 0)),
        values=values.cast(pl.Int32).to_numpy(),
        shared_relation_ids=no_ids,
        shared_field_ids=shared_field_ids,
        shared_class_ids=no_ids,
        name_field_mask=no_fields,
        name_part_mask=no_fields,
    )
