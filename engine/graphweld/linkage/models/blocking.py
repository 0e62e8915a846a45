"""Blocking: finds the candidate pairs that are worth scoring, by top-k search over sparse or dense vectors.

The sparse search takes time linear in the number of entities. The dense search compares all pairs.

`availability` holds an array of shape (entity_count,) for each side: how open each entity is to another link, from 0
to 1. An entity with the availability 0 is excluded.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import scipy.sparse as sp

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.runtime.parallel import run_in_threads

MAX_VISITED_POSTINGS = 1000  # entries of the inverted index that the search for one entity may visit
MIN_PRUNED_ENTRY_COUNT = 1000 * MAX_VISITED_POSTINGS  # pruning a smaller matrix saves too little,
MAX_RETAINED_PROPORTION = 0.7  # and so does pruning that keeps more of its entries than this

MAX_BLOCK_PRODUCTS = 2**23  # dot products of dense vectors that one thread holds in memory
SIMILARITY_BATCH_SIZE = 4096  # pairs
HUBNESS_NEIGHBOUR_COUNT = 5
HUBNESS_SAMPLE_SIZE = 4000  # at most this many entities of the opposite side are searched for those neighbours


def generate_candidate_keys(
    feature_spaces: Iterable[tuple[Matrix, Matrix]],
    availability: tuple[np.ndarray, np.ndarray],
    k: int,
    query_masks: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Return the keys of the pairs of each entity with its `k` best counterparts, in both directions.

    Each of `feature_spaces` is a left and a right non-negative matrix with the same columns, and with one row for each
    entity whose availability is not 0. The score of a counterpart is the sum of the dot products in all spaces, times
    the square root of its availability. If `query_masks` are given, only the entities that they mark search, although
    all can be retrieved. The keys are unsorted, and may repeat.
    """
    pruned_spaces = [_prune_frequent_features(left, right) for left, right in feature_spaces if left.nnz and right.nnz]
    if not pruned_spaces:
        return np.zeros(0, np.int64)
    entity_ids = [np.flatnonzero(side_availability) for side_availability in availability]
    features = run_in_threads(
        partial(sp.hstack, side_matrices, format="csr") for side_matrices in zip(*pruned_spaces, strict=True)
    )
    del pruned_spaces

    def build_inverted_index(side: int) -> Matrix:
        inverted_index = features[side].T.tocsr()
        entity_weights = np.sqrt(availability[side][entity_ids[side]], dtype=float).astype(np.float32)
        inverted_index.data *= entity_weights[inverted_index.indices]
        return inverted_index

    def search_counterparts(query_side: int, inverted_index: Matrix) -> Pairs:
        """Return pairs whose left entities are those of `query_side`."""
        query_ids = entity_ids[query_side]
        queries = features[query_side]
        if query_masks is not None:
            query_rows = np.flatnonzero(query_masks[query_side][query_ids])
            query_ids = query_ids[query_rows]
            queries = queries[query_rows]
        top_scores = sparse.top_k_products(queries, inverted_index, k, MAX_VISITED_POSTINGS)
        counterpart_ids = entity_ids[1 - query_side][top_scores.indices]
        return Pairs.from_arrays(query_ids[sparse.get_row_indices(top_scores)], counterpart_ids)

    left_index, right_index = run_in_threads(partial(build_inverted_index, side) for side in (0, 1))
    forward_pairs = search_counterparts(0, right_index)
    backward_pairs = search_counterparts(1, left_index)
    return forward_pairs.concatenate(backward_pairs.swap_sides()).keys


def _prune_frequent_features(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Drop the features that are too frequent on both sides for any search to visit, if that saves enough."""
    if left.nnz < MIN_PRUNED_ENTRY_COUNT:
        return left, right
    left_frequencies = sparse.count_per_column(left)
    searchable_mask = np.minimum(left_frequencies, sparse.count_per_column(right)) <= MAX_VISITED_POSTINGS
    if left_frequencies[searchable_mask].sum() > MAX_RETAINED_PROPORTION * left.nnz:
        return left, right
    return (
        sparse.filter_entries(left, searchable_mask[left.indices]),
        sparse.filter_entries(right, searchable_mask[right.indices]),
    )


def find_nearest_neighbours(queries: np.ndarray, items: np.ndarray, k: int) -> Pairs:
    """Find, by exhaustive search, the `k` rows of `items` with the largest dot products with each row of `queries`.

    Returns min(k, item_count) pairs of a query and an item for each query, weighted by the dot product. They are in
    the order of the queries, and in no order within one query.
    """
    k = min(k, len(items))
    if not k:
        return Pairs.from_arrays()
    block_size = max(MAX_BLOCK_PRODUCTS // len(items), 1)

    def search_block(start: int) -> Pairs:
        products = queries[start : start + block_size] @ items.T
        item_indices = np.argpartition(products, -k)[:, -k:].ravel()
        block_rows = np.repeat(np.arange(len(products)), k)
        return Pairs.from_arrays(start + block_rows, item_indices, products[block_rows, item_indices])

    blocks = run_in_threads(partial(search_block, start) for start in range(0, len(queries), block_size))
    return Pairs.from_arrays().concatenate(*blocks)


class EmbeddingSpace:
    """The vectors of the left and the right entities, each of shape (entity_count, dim).

    A row is a unit vector, or zero for an entity without a vector.
    """

    def __init__(self, left_vectors: np.ndarray, right_vectors: np.ndarray) -> None:
        self._vectors = (left_vectors, right_vectors)
        self._hubness = [np.full(len(vectors), np.nan, np.float32) for vectors in self._vectors]  # NaN until needed

    def compute_similarity(self, pairs: Pairs) -> np.ndarray:
        """Return the cosine similarity of each pair."""
        left_vectors, right_vectors = self._vectors

        def compute_batch(start: int) -> np.ndarray:
            batch = pairs.take(slice(start, start + SIMILARITY_BATCH_SIZE))
            return np.einsum("nd,nd->n", left_vectors[batch.left], right_vectors[batch.right])

        starts = range(0, pairs.size + 1, SIMILARITY_BATCH_SIZE)  # at least one batch, even without pairs
        return np.concatenate(run_in_threads(partial(compute_batch, start) for start in starts))

    def compute_hubness(self, pairs: Pairs) -> np.ndarray:
        """Return the mean hubness of the two entities of each pair.

        An entity's hubness is its mean similarity to its nearest neighbours in a sample of the opposite side. A hub is
        similar to everything, so its similarities are weak evidence.
        """
        for side, hubness in enumerate(self._hubness):
            entity_ids = pairs[side]
            uncached_ids = sparse.sort_unique(entity_ids[np.isnan(hubness[entity_ids])])
            opposite_vectors = self._vectors[1 - side]
            sample = opposite_vectors[:: len(opposite_vectors) // HUBNESS_SAMPLE_SIZE + 1]
            neighbours = find_nearest_neighbours(self._vectors[side][uncached_ids], sample, HUBNESS_NEIGHBOUR_COUNT)
            similarity_sums = np.bincount(neighbours.left, neighbours.weight, len(uncached_ids))
            hubness[uncached_ids] = similarity_sums / HUBNESS_NEIGHBOUR_COUNT
        left_hubness, right_hubness = self._hubness
        return (left_hubness[pairs.left] + right_hubness[pairs.right]) / 2

    def generate_candidates(self, availability: tuple[np.ndarray, np.ndarray], k: int) -> np.ndarray:
        """Return the keys of the pairs of each available entity with its `k` nearest ones, in both directions.

        Entities without a vector are excluded. The keys are unsorted, and may repeat.
        """
        left_ids, right_ids = (
            np.flatnonzero((side_availability > 0) & vectors.any(axis=1))
            for side_availability, vectors in zip(availability, self._vectors, strict=True)
        )
        left_vectors = self._vectors[0][left_ids]
        right_vectors = self._vectors[1][right_ids]
        forward_pairs = find_nearest_neighbours(left_vectors, right_vectors, k)
        backward_pairs = find_nearest_neighbours(right_vectors, left_vectors, k)
        neighbours = forward_pairs.concatenate(backward_pairs.swap_sides())
        return Pairs.from_arrays(left_ids[neighbours.left], right_ids[neighbours.right]).keys
