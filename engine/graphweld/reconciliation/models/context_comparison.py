"""Compares the other columns of a row with the values of a candidate entity, as agreement levels."""

from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.models import fellegi_sunter
from graphweld.alignment.models.fellegi_sunter import MISSING_LEVEL
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.reconciliation.models.joins import join_sorted_keys

PATH_RANK_TIE_BREAK = 1e-4  # among equally similar values, that of the best path counts
MIN_SYNONYM_CELL_COUNT = 3
MIN_SYNONYM_FRACTION = 0.7  # of the linked cells with the row's value


class ColumnAgreement(NamedTuple):
    """The most similar values of each pair, in one column. Each array has the shape (pair_count,)."""

    levels: np.ndarray  # MISSING_LEVEL if the row or the entity has no value
    term_frequencies: np.ndarray
    value_rows: np.ndarray  # the row's value, as `value_row` identifies it
    path_ranks: np.ndarray
    step_rows: np.ndarray  # the entity's value

    def take(self, index: np.ndarray) -> "ColumnAgreement":
        return ColumnAgreement(*(array[index] for array in self))


def replace_synonyms(record_values: pl.DataFrame, entity_values: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Replace a value that only the table uses, such as USA, by the one that only its entities have in its place.

    `links` (cell, term) are certain by their names. `record_values` also has the column `cell`.
    """
    table_values = (
        record_values.join(entity_values, "value", "anti").select("cell", "value").unique().join(links, "cell")
    )
    table_values = table_values.with_columns(cell_count=pl.len().over("value"))
    graph_values = entity_values.join(record_values, "value", "anti").select("term", "path_rank", synonym="value")
    synonyms = (
        table_values.filter(pl.col("cell_count") >= MIN_SYNONYM_CELL_COUNT)
        .join(graph_values, "term")
        .group_by("value", "synonym")
        .agg(pl.min("path_rank"), pl.first("cell_count"), shared_count=pl.col("cell").n_unique())
        .filter(pl.col("shared_count") >= (MIN_SYNONYM_FRACTION * pl.col("cell_count")).clip(MIN_SYNONYM_CELL_COUNT))
        .sort("path_rank", -pl.col("shared_count").cast(pl.Int64), "synonym")
        .unique("value", keep="first")
    )
    return record_values.with_columns(pl.col("value").replace(synonyms["value"], synonyms["synonym"]))


def compare_column(
    pairs: Pairs, record_values: pl.DataFrame, entity_values: pl.DataFrame, similarity: ValueSimilarity, x: np.ndarray
) -> ColumnAgreement:
    """Compare pairs of a record and a term. Each distinct pair of values is compared once.

    `record_values` (record, value, value_row) are sorted by record, and `entity_values` (term, path_rank, value,
    step_row) by term. `x` is the number or the day of each value id, or NaN.
    """
    records, left_values, value_rows = record_values.select("record", "value", "value_row").to_numpy().T
    terms, path_ranks, right_values, step_rows, value_counts, entity_counts = (
        entity_values.select(
            *("term", "path_rank", "value", "step_row"),
            value_count=pl.len().over("path_rank", "value"),
            entity_count=pl.col("term").n_unique().over("path_rank"),
        )
        .to_numpy()
        .T
    )
    pair_indices, left_rows = join_sorted_keys(records, pairs.left)
    repeats, right_rows = join_sorted_keys(terms, pairs.right[pair_indices])
    pair_indices = pair_indices[repeats]
    left_rows = left_rows[repeats]
    keys = Pairs.from_arrays(left_values[left_rows], right_values[right_rows]).keys
    distinct_keys, inverse = np.unique(keys, return_inverse=True)
    value_pairs = Pairs.from_keys(distinct_keys)
    numbers = x[np.concatenate([left_values, right_values])]
    similarities = similarity.compare_values(value_pairs.left, value_pairs.right, np.sort(numbers[~np.isnan(numbers)]))
    similarities = similarities[inverse]
    best = sparse.argmax_per_group(pair_indices, similarities - PATH_RANK_TIE_BREAK * path_ranks[right_rows])

    agreement = ColumnAgreement(
        np.full(pairs.size, MISSING_LEVEL, np.int8), np.ones(pairs.size), *np.zeros((3, pairs.size), np.int32)
    )
    right_rows = right_rows[best]
    columns = (
        fellegi_sunter.quantize_similarity(similarities[best]),
        fellegi_sunter.compute_term_frequency(value_counts[right_rows], entity_counts[right_rows]),
        value_rows[left_rows[best]],
        path_ranks[right_rows],
        step_rows[right_rows],
    )
    for array, column in zip(agreement, columns, strict=True):
        array[pair_indices[best]] = column
    return agreement
