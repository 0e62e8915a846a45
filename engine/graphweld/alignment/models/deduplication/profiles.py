"""Compares groups of records field by field. A group's profile holds the most frequent values of its records."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphweld.alignment.models import fellegi_sunter
from graphweld.alignment.models.fellegi_sunter import EXACT_MATCH_LEVEL, MISSING_LEVEL
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.runtime.parallel import run_in_threads

MAX_PROFILE_VALUES = 4  # of one field
MIN_CONTAINMENT = 0.95  # of a value's word weight, for the value to count as contained in a record
CONTAINED_SIMILARITY = 0.88  # of two values that are each contained in the other's record


class ValueComparisons(NamedTuple):
    """One row for each pair of values that two profiles have in one field, in the order of the pairs of profiles."""

    pair_indices: np.ndarray
    levels: np.ndarray
    left_values: np.ndarray
    right_values: np.ndarray
    shares: np.ndarray  # sum to 1 for each pair of profiles


class FieldValues:
    """The values of one field, and the agreement levels of the pairs of them that were compared so far."""

    def __init__(
        self, record_values: Matrix, similarity: ValueSimilarity, numbers: np.ndarray, is_direct_text: bool
    ) -> None:
        """`record_values` is entities × values. `numbers` holds each value's number or day, or NaN."""
        self.record_values = sparse.replace_data(record_values, 1)
        self.is_direct_text = is_direct_text
        self._similarity = similarity
        field_numbers = numbers[record_values.indices]
        self._sorted_numbers = np.sort(field_numbers[~np.isnan(field_numbers)])
        self._cached_keys = np.zeros(0, np.int64)
        self._cached_levels = np.zeros(0, np.int8)

    def compute_levels(self, left_values: np.ndarray, right_values: np.ndarray) -> np.ndarray:
        """Return the agreement level of each pair of value ids."""
        levels = np.full(len(left_values), EXACT_MATCH_LEVEL, np.int8)
        unequal_mask = left_values != right_values
        keys = Pairs.from_arrays(np.minimum(left_values, right_values), np.maximum(left_values, right_values)).keys
        distinct_keys, inverse = np.unique(keys[unequal_mask], return_inverse=True)
        new_keys = distinct_keys[~sparse.find_sorted_keys(self._cached_keys, distinct_keys)[0]]
        new_pairs = Pairs.from_keys(new_keys)
        similarities = self._similarity.compare_values(new_pairs.left, new_pairs.right, self._sorted_numbers)
        indices = np.searchsorted(self._cached_keys, new_keys)
        self._cached_keys = np.insert(self._cached_keys, indices, new_keys)
        self._cached_levels = np.insert(self._cached_levels, indices, fellegi_sunter.quantize_similarity(similarities))
        levels[unequal_mask] = self._cached_levels[np.searchsorted(self._cached_keys, distinct_keys)][inverse]
        return levels


class Profiles:
    """The profiles of the groups in `membership`, a matrix of groups × entities."""

    def __init__(self, fields: list[FieldValues], membership: Matrix, word_shares: Matrix) -> None:
        """`word_shares` is values × words, with rows that sum to 1."""
        self._fields = fields
        self._group_count = membership.shape[0]
        self._word_shares = word_shares
        self.matrices = []  # for each field: groups × values, with rows that sum to 1
        for field in fields:
            matrix = sparse.top_k_per_row(membership @ field.record_values, MAX_PROFILE_VALUES)
            self.matrices.append(sparse.scale_rows(matrix, 1 / sparse.sum_rows(matrix).clip(1)))
        text_values = [matrix for matrix, field in zip(self.matrices, fields, strict=True) if field.is_direct_text]
        self._words = (
            sparse.replace_data(sum(text_values[1:], text_values[0]) @ word_shares, 1) if text_values else None
        )

    def count_values(self) -> np.ndarray:
        """Return the number of values in each profile."""
        return sum((np.diff(matrix.indptr) for matrix in self.matrices), np.zeros(self._group_count, int))

    def compare_fields(self, pairs: Pairs) -> list[ValueComparisons]:
        """Compare the profiles of `pairs` of groups, for each field."""
        return run_in_threads(partial(self.compare_field, index, pairs) for index in range(len(self._fields)))

    def compare_field(self, field_index: int, pairs: Pairs) -> ValueComparisons:
        matrix = self.matrices[field_index]
        pair_indices, left_entries, right_entries = sparse.cross_row_entries(matrix, matrix, pairs.left, pairs.right)
        left_values = matrix.indices[left_entries]
        right_values = matrix.indices[right_entries]
        levels = self._fields[field_index].compute_levels(left_values, right_values)
        if self._fields[field_index].is_direct_text:
            rows = np.flatnonzero(levels < fellegi_sunter.quantize_similarity(np.array(CONTAINED_SIMILARITY)))
            similarities = self._measure_containment(
                pairs.take(pair_indices[rows]), left_values[rows], right_values[rows]
            )
            levels[rows] = np.maximum(levels[rows], fellegi_sunter.quantize_similarity(similarities))
        shares = matrix.data[left_entries] * matrix.data[right_entries]
        return ValueComparisons(pair_indices, levels, left_values, right_values, shares)

    def _measure_containment(self, pairs: Pairs, left_values: np.ndarray, right_values: np.ndarray) -> np.ndarray:
        """Return a similarity for two values of which at least one has its words anywhere in the opposite profile.

        This recognizes swapped columns, and a title that one record has with the artist and the other without.
        """
        assert self._words is not None
        forward = sparse.compute_row_dot_products(self._words, self._word_shares, pairs.left, right_values)
        backward = sparse.compute_row_dot_products(self._word_shares, self._words, left_values, pairs.right)
        return CONTAINED_SIMILARITY * (forward + backward) / 2 * (np.maximum(forward, backward) >= MIN_CONTAINMENT)


def find_best_levels(comparisons: ValueComparisons, pair_count: int) -> np.ndarray:
    """Return the highest level of each pair of profiles, or MISSING_LEVEL."""
    levels = np.full(pair_count, MISSING_LEVEL, np.int8)
    np.maximum.at(levels, comparisons.pair_indices, comparisons.levels)
    return levels
