"""Instance-based schema matching: finds the fields of two graphs whose values agree in linked entities."""

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from graphweld.alignment.models.inputs import NAME_FIELD, GraphArrays
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

MAX_VALUES_PER_FIELD = 8  # of one entity
MAX_VALUES_PER_ENTITY = 96  # over all fields, in field matching
MAX_COMPARED_VALUE_PAIRS = 1_000_000  # bounds the time of field matching
MAX_FIELD_PAIRS = 64
NEAR_NUMBER_SIMILARITY = 0.5  # of numbers, dates or coordinates that nearly agree
SAME_NAME_BONUS = 0.2  # the relative gain in rank for two fields with the same name
MIN_MEAN_EXCESS_SIMILARITY = 0.2  # over the links that have both fields

FieldPair: TypeAlias = tuple[int, int]  # a left and a right field id


class FieldIndex:
    """The rows of `GraphArrays.values`, indexed by field and by entity."""

    def __init__(self, graph: GraphArrays, value_count: int) -> None:
        self.entity_ids, self.field_ids, self.value_ids, self.depths = graph.values.T
        self.shared_field_ids = graph.shared_field_ids
        self._distinct_mask = graph.distinct_mask
        self.field_count = len(graph.shared_field_ids)
        self._shape = len(graph), value_count
        self._field_offsets = np.searchsorted(self.field_ids, np.arange(self.field_count + 1))
        self.field_sizes = np.diff(self._field_offsets)
        self.has_names = self.field_count > 0 and 2 * self.field_sizes[NAME_FIELD] > graph.linkable_mask.sum()
        row_count = len(graph.values)
        entity_rows = sparse.build_incidence_matrix(self.entity_ids, np.arange(row_count), (len(graph), row_count))
        self.entity_rows = _truncate_rows(entity_rows, MAX_VALUES_PER_ENTITY)  # entities × rows

    @cached_property
    def direct_values(self) -> Matrix:
        """Entities × the values that they have themselves, in any field."""
        return sparse.build_incidence_matrix(
            self.entity_ids[self.depths == 0], self.value_ids[self.depths == 0], self._shape
        )

    def get_depth(self, field_id: int) -> int:
        """Return the depth of the first value of a field that has values."""
        return self.depths[self._field_offsets[field_id]]

    def build_value_matrix(self, field_id: int) -> Matrix:
        """Return entities × values for one field. An entry counts the distinct entities that have its value."""
        rows = self._get_rows(field_id)
        inverse = np.unique(self.value_ids[rows], return_inverse=True)[1]
        counts = np.bincount(inverse, self._distinct_mask[self.entity_ids[rows]])
        matrix = sparse.build_matrix(self.entity_ids[rows], self.value_ids[rows], counts[inverse], self._shape)
        return _truncate_rows(matrix, MAX_VALUES_PER_FIELD)

    def find_rows(self, field_id: int, entity_ids: np.ndarray, value_ids: np.ndarray) -> np.ndarray:
        """Return the indices in `GraphArrays.values` of these entities' values in one field."""
        rows = self._get_rows(field_id)
        sorted_keys = Pairs.from_arrays(self.entity_ids[rows], self.value_ids[rows]).keys
        return rows.start + np.searchsorted(sorted_keys, Pairs.from_arrays(entity_ids, value_ids).keys)

    def _get_rows(self, field_id: int) -> slice:
        return slice(self._field_offsets[field_id], self._field_offsets[field_id + 1])


class _FieldAgreement(NamedTuple):
    """One row for each pair of fields that some link has."""

    keys: np.ndarray  # sorted
    similarity_sums: np.ndarray  # of each link's most similar values
    link_counts: np.ndarray


def find_corresponding_fields(
    left: FieldIndex, right: FieldIndex, similarity: ValueSimilarity, links: Pairs
) -> list[FieldPair]:
    """Return the pairs of fields that agree much more in `links` than in other pairs, or have the same name.

    `links` must be in random order. The strongest pair of fields is first, and each pair adds at least one new field.
    """
    value_pair_counts = np.diff(left.entity_rows.indptr)[links.left] * np.diff(right.entity_rows.indptr)[links.right]
    links = links.take(np.cumsum(value_pair_counts) <= MAX_COMPARED_VALUE_PAIRS)
    candidates = _score_field_pairs(left, right, similarity, links)
    _, left_fields, right_fields = np.intersect1d(left.shared_field_ids, right.shared_field_ids, return_indices=True)
    candidates = candidates.concatenate(Pairs.from_arrays(left_fields, right_fields, 0.0))
    candidates = candidates.take(np.argsort(-candidates.weight, kind="stable"))

    field_pairs = []
    used_left_fields = set()
    used_right_fields = set()
    for left_field, right_field in zip(candidates.left.tolist(), candidates.right.tolist(), strict=True):
        is_redundant = left_field in used_left_fields and right_field in used_right_fields
        if not is_redundant and left.field_sizes[left_field] and right.field_sizes[right_field]:
            field_pairs.append((left_field, right_field))
            used_left_fields.add(left_field)
            used_right_fields.add(right_field)
    return field_pairs[:MAX_FIELD_PAIRS]


def _score_field_pairs(left: FieldIndex, right: FieldIndex, similarity: ValueSimilarity, links: Pairs) -> Pairs:
    """Return the plausible pairs of fields, weighted by their similarity in `links` beyond that in shuffled links."""
    observed = _measure_agreement(left, right, similarity, links)
    baseline = _measure_agreement(left, right, similarity, links._replace(right=np.roll(links.right, 1)))
    has_baseline, indices = sparse.find_sorted_keys(baseline.keys, observed.keys)
    excess_similarity = observed.similarity_sums.copy()
    excess_similarity[has_baseline] -= (
        observed.link_counts[has_baseline] * baseline.similarity_sums[indices] / (baseline.link_counts[indices] + 1)
    )
    field_pairs = Pairs.from_keys(observed.keys)
    same_name_mask = left.shared_field_ids[field_pairs.left] == right.shared_field_ids[field_pairs.right]
    # About two agreeing links suffice, slightly more in a large sample, and fewer if there are hardly any links.
    min_support = np.minimum(0.45 * links.size, 1.5 + 0.002 * links.size)
    significant_mask = excess_similarity > MIN_MEAN_EXCESS_SIMILARITY * observed.link_counts
    significant_mask &= excess_similarity >= min_support
    field_pairs = field_pairs._replace(weight=excess_similarity * (1 + SAME_NAME_BONUS * same_name_mask))
    return field_pairs.take(significant_mask | same_name_mask)


def _measure_agreement(
    left: FieldIndex, right: FieldIndex, similarity: ValueSimilarity, links: Pairs
) -> _FieldAgreement:
    link_indices, left_entries, right_entries = sparse.cross_row_entries(
        left.entity_rows, right.entity_rows, links.left, links.right
    )
    left_rows = left.entity_rows.indices[left_entries]
    right_rows = right.entity_rows.indices[right_entries]
    left_values = left.value_ids[left_rows]
    right_values = right.value_ids[right_rows]
    similarities = np.maximum(
        similarity.compute_trigram_cosine(left_values, right_values),
        NEAR_NUMBER_SIMILARITY * similarity.is_within_tolerance(left_values, right_values),
    )
    # Take the maximum within each group of a field pair and a link.
    link_count = max(links.size, 1)
    field_pair_ids = left.field_ids[left_rows].astype(np.int64) * right.field_count + right.field_ids[right_rows]
    group_ids = field_pair_ids * link_count + link_indices
    order = np.argsort(group_ids)
    group_starts = np.flatnonzero(np.diff(group_ids[order], prepend=-1))
    max_similarities = np.maximum.reduceat(similarities[order], group_starts)
    distinct_ids, inverse = np.unique(field_pair_ids[order[group_starts]], return_inverse=True)
    return _FieldAgreement(
        keys=Pairs.from_arrays(*np.divmod(distinct_ids, right.field_count)).keys,
        similarity_sums=np.bincount(inverse, max_similarities).astype(float),
        link_counts=np.bincount(inverse),
    )


def _truncate_rows(matrix: Matrix, max_entry_count: int) -> Matrix:
    ranks = np.arange(matrix.nnz) - matrix.indptr[sparse.get_row_indices(matrix)]
    return sparse.filter_entries(matrix, ranks < max_entry_count)
