"""Multi-core operations on sparse matrices and index arrays, none of which builds an all-pairs matrix.

A `Matrix` is a SciPy CSR array of float32. An entry is one of its stored values, and an entry index is a position in
its `data` and `indices`. No function modifies its arguments, but a result may share index arrays with one.

The numba kernels cast indices to unsigned types, which removes the check for negative indices from the inner loops.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numba
import numpy as np
import scipy.sparse as sp

from graphweld.runtime import parallel

Matrix: TypeAlias = Any  # scipy.sparse.csr_array, which has no type stubs
KernelArray: TypeAlias = Any  # a NumPy array inside a numba kernel
CsrArrays: TypeAlias = tuple[KernelArray, KernelArray, KernelArray]  # indptr, indices and data

MIN_CHUNK_SIZE = 2000  # items; a smaller chunk is finished before a thread has started

compile_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
inline_kernel = numba.njit(inline="always", error_model="numpy")


# Calling kernels


def require_kernel_array(array: np.ndarray, dtype: type[np.generic]) -> np.ndarray:
    """Return `array` as a writable C-contiguous array of `dtype`, copying it only if necessary.

    numba compiles a kernel again for each combination of dtype, layout and writability.
    """
    return np.require(array, dtype, ["C", "W"])


def get_csr_arrays(matrix: Matrix) -> CsrArrays:
    """Return `indptr` (int64), `indices` (int32) and `data` (float32), as arguments for a kernel."""
    return (
        require_kernel_array(matrix.indptr, np.int64),
        require_kernel_array(matrix.indices, np.int32),
        require_kernel_array(matrix.data, np.float32),
    )


def run_kernel_in_chunks(kernel: Callable[..., None], item_count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` in threads, on chunks that cover range(item_count).

    The kernel writes to one of `arguments`. Its result for an item must not depend on the chunk boundaries.
    """
    chunks = _split_into_chunks(item_count)
    if len(chunks) == 1:
        kernel(0, item_count, *arguments)
    else:
        parallel.run_in_threads(partial(kernel, chunk.start, chunk.stop, *arguments) for chunk in chunks)


def _split_into_chunks(item_count: int) -> list[slice]:
    """Return several chunks per worker, to balance the load, or one chunk if there is only one worker."""
    max_chunk_count = 4 * (parallel.get_worker_count() - 1)
    return parallel.split_range(item_count, min(max_chunk_count, item_count // MIN_CHUNK_SIZE))


# Index arrays


def find_sorted_keys(sorted_keys: np.ndarray, query_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Binary-search `sorted_keys` (ascending) for each of `query_keys`.

    Returns `present_mask`, of shape (query_count,), and the indices into `sorted_keys` of the keys that are present.

    >>> find_sorted_keys(np.array([2, 5, 7]), np.array([7, 3, 2]))
    (array([ True, False,  True]), array([2, 0]))
    """
    indices = np.searchsorted(sorted_keys, query_keys)
    present_mask = indices < len(sorted_keys)
    present_mask[present_mask] = sorted_keys[indices[present_mask]] == query_keys[present_mask]
    return present_mask, indices[present_mask]


def sort_unique(keys: np.ndarray) -> np.ndarray:
    """Return the distinct non-negative integer `keys` in ascending order.

    np.unique uses a hash table, which is many times slower than sorting on large integer arrays.
    """
    sorted_keys = np.sort(keys)
    return sorted_keys[np.diff(sorted_keys, prepend=-1) != 0]


def argmax_per_group(group_ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the index of the highest of the float `scores` in each non-empty group, in the order of the group ids.

    `group_ids` are non-negative. A tie goes to the last index.

    >>> argmax_per_group(np.array([2, 0, 2, 0]), np.array([0.9, 0.5, 0.1, 0.5]))
    array([3, 0])
    """
    group_count = group_ids.max(initial=-1) + 1
    max_scores = np.full(group_count, -np.inf, scores.dtype)
    np.maximum.at(max_scores, group_ids, scores)
    maximal_indices = np.flatnonzero(scores == max_scores[group_ids])
    best_indices = np.full(group_count, -1)
    best_indices[group_ids[maximal_indices]] = maximal_indices
    return best_indices[best_indices >= 0]


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the ranges range(start, start + length). Returns the index of each element's range, and its value.

    >>> expand_ranges(np.array([10, 0, 4]), np.array([2, 0, 1]))
    (array([0, 0, 2]), array([10, 11,  4]))
    """
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    output_starts = np.cumsum(lengths) - lengths
    return range_indices, np.arange(len(range_indices)) + np.repeat(starts - output_starts, lengths)


# Building matrices


def build_matrix(rows: np.ndarray, columns: np.ndarray, values: Any, shape: tuple[int, int]) -> Matrix:
    """Build a matrix from coordinates and `values`, an array or a scalar. Values at equal coordinates are summed."""
    coordinates = (np.asarray(rows, np.int32), np.asarray(columns, np.int32))
    return sp.csr_array((np.full(len(rows), values, np.float32), coordinates), shape=shape)


def build_incidence_matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Matrix:
    """Build a binary matrix with a 1 at each of the coordinates, which may repeat."""
    matrix = build_matrix(rows, columns, 1, shape)
    matrix.data[:] = 1
    return matrix


def replace_data(matrix: Matrix, values: Any) -> Matrix:
    """Return a matrix with the sparsity pattern of `matrix`, and `values`: a scalar, or an array of shape (nnz,)."""
    data = np.full(matrix.nnz, values, np.float32)
    return sp.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def filter_entries(matrix: Matrix, entry_mask: np.ndarray) -> Matrix:
    """Keep the entries that the Boolean `entry_mask`, of shape (nnz,), selects."""
    kept_counts = np.zeros(len(entry_mask) + 1, matrix.indptr.dtype)  # before each entry
    np.cumsum(entry_mask, out=kept_counts[1:], dtype=kept_counts.dtype)
    csr_arrays = (matrix.data[entry_mask], matrix.indices[entry_mask], kept_counts[matrix.indptr])
    return sp.csr_array(csr_arrays, shape=matrix.shape)


def keep_columns(matrix: Matrix, column_mask: np.ndarray) -> Matrix:
    """Drop the entries outside the columns that `column_mask` selects. The shape stays the same."""
    return filter_entries(matrix, column_mask[matrix.indices])


def remove_entries(matrix: Matrix, excluded: Matrix) -> Matrix:
    """Drop the entries of `matrix` at which `excluded`, of the same shape, is not zero."""
    excluded_values = get_entries(excluded.tocsr(), get_row_indices(matrix), matrix.indices)
    return filter_entries(matrix, excluded_values == 0)


def interleave_rows(even_rows: Matrix, odd_rows: Matrix) -> Matrix:
    """Merge two matrices of equal shape: row i of `even_rows` becomes row 2i, and row i of `odd_rows` row 2i + 1."""
    row_order = np.arange(2 * even_rows.shape[0]).reshape(2, -1).T.ravel()
    return sp.vstack([even_rows, odd_rows], format="csr")[row_order]


# Reading entries


def get_row_indices(matrix: Matrix) -> np.ndarray:
    """Return the row of each entry, of shape (nnz,). `matrix.indices` holds the columns."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def get_entries(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return matrix[rows[i], columns[i]] for each i, which is 0 where there is no entry."""
    if not len(rows):
        return np.zeros(0, matrix.dtype)
    return matrix.sorted_indices()[rows, columns]


def find_row_entries(matrix: Matrix, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the entries of `rows`, which may repeat. Returns parallel arrays: indices into `rows`, and entry indices."""
    return expand_ranges(matrix.indptr[rows], matrix.indptr[rows + 1] - matrix.indptr[rows])


def cross_row_entries(
    left: Matrix, right: Matrix, left_rows: np.ndarray, right_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the Cartesian product of the entries of left[left_rows[i]] and right[right_rows[i]], for each pair i.

    Returns parallel arrays: the pair indices in ascending order, and the entry indices into `left` and into `right`.
    """
    pair_indices, left_entries = find_row_entries(left, left_rows)
    repeats, right_entries = find_row_entries(right, right_rows[pair_indices])
    return pair_indices[repeats], left_entries[repeats], right_entries


def count_per_column(matrix: Matrix) -> np.ndarray:
    """Count the entries of each column, including explicit zeros."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def sum_rows(matrix: Matrix) -> np.ndarray:
    """Return the sum of each row, of shape (row_count,)."""
    return matrix @ np.ones(matrix.shape[1], np.float32)


# Weighting


def scale_rows(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """Multiply row i by factors[i]."""
    return replace_data(matrix, matrix.data * np.repeat(factors.astype(np.float32), np.diff(matrix.indptr)))


def scale_columns(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """Multiply column j by factors[j]."""
    return replace_data(matrix, matrix.data * factors.astype(np.float32)[matrix.indices])


def normalize_rows(matrix: Matrix, epsilon: float = 1e-12) -> Matrix:
    """Divide each row by sqrt(squared norm + `epsilon`). A large `epsilon` leaves rows of little weight short."""
    squared_norms = sum_rows(replace_data(matrix, matrix.data**2))
    return scale_rows(matrix, 1 / np.sqrt(squared_norms + epsilon))


def normalize_adjacency(adjacency: Matrix) -> Matrix:
    """Return D^-1/2 A D^-1/2 for the symmetric matrix A, where D holds the degrees, each at least 1."""
    factors = sum_rows(adjacency).clip(1) ** -0.5
    return scale_columns(scale_rows(adjacency, factors), factors)


def compute_idf(document_frequencies: np.ndarray, document_count: float) -> np.ndarray:
    """Return the smoothed inverse document frequencies, in nats. They are float32, and at least 0.01."""
    return np.log((document_count + 1) / np.maximum(document_frequencies, 1)).clip(0.01).astype(np.float32)


# Products


def compute_reachability(adjacency: Matrix) -> Matrix:
    """Return the reflexive transitive closure of a directed graph, which may have cycles, as a binary matrix."""
    reachable = sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
    frontier = reachable
    while frontier.nnz:
        successors = replace_data(frontier @ adjacency, 1)
        frontier = successors - successors.multiply(reachable)
        reachable = reachable + frontier
    return reachable


def compute_row_dot_products(left: Matrix, right: Matrix, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    """Return left[left_rows[i]] · right[right_rows[i]] for each i, as float32.

    The matrices must have equally many columns, and the rows must be in range: the kernel checks neither. It is fastest
    if equal `left_rows` are adjacent.
    """
    products = np.zeros(len(left_rows), np.float32)
    if left.nnz and right.nnz:
        run_kernel_in_chunks(
            _fill_row_dot_products,
            len(left_rows),
            get_csr_arrays(left),
            get_csr_arrays(right),
            require_kernel_array(left_rows, np.int32),
            require_kernel_array(right_rows, np.int32),
            left.shape[1],
            products,
        )
    return products


@compile_kernel
def _fill_row_dot_products(
    start: int,
    stop: int,
    left: CsrArrays,
    right: CsrArrays,
    left_rows: KernelArray,
    right_rows: KernelArray,
    column_count: int,
    products: KernelArray,
) -> None:
    """Scatter a left row into a dense buffer once for each run of pairs that share it."""
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    dense_row = np.zeros(column_count, np.float32)
    for pair in range(start, stop):
        left_row = left_rows[pair]
        right_row = right_rows[pair]
        if pair == start or left_row != left_rows[pair - 1]:
            for entry in range(left_indptr[left_row], left_indptr[left_row + 1]):
                dense_row[np.uint32(left_indices[entry])] = left_data[entry]
        product = np.float32(0)
        for entry in range(np.uint64(right_indptr[right_row]), np.uint64(right_indptr[right_row + 1])):
            product += dense_row[np.uint32(right_indices[entry])] * right_data[entry]
        products[pair] = product
        if pair + 1 < stop and left_row != left_rows[pair + 1]:
            for entry in range(left_indptr[left_row], left_indptr[left_row + 1]):
                dense_row[np.uint32(left_indices[entry])] = 0


# Top-k selection. `k` is at least 1. Each row of a result is ordered by descending value, and not by column; a tie goes
# to the entry that was visited first.


def top_k_products(queries: Matrix, inverted_index: Matrix, k: int, max_postings: int = 2**62) -> Matrix:
    """Return the `k` largest entries in each row of queries @ inverted_index. Both matrices are non-negative.

    The shapes are (query_count, feature_count) and (feature_count, item_count). A query visits at most `max_postings`
    entries of `inverted_index`. To stay within that it skips its most frequent features, which are the least
    informative and the most expensive, and its products are then lower bounds.
    """
    query_count = queries.shape[0]
    item_count = inverted_index.shape[1]
    if not (queries.nnz and inverted_index.nnz):
        return sp.csr_array((query_count, item_count), dtype=np.float32)
    chunk_results = parallel.parallel_map(
        _search_chunk,
        _split_into_chunks(query_count),
        get_csr_arrays(queries),
        get_csr_arrays(inverted_index),
        item_count,
        k,
        max_postings,
    )
    top_columns, top_scores = map(np.concatenate, zip(*chunk_results, strict=True))
    return _build_top_k_matrix(top_columns, top_scores, item_count)


def _search_chunk(
    chunk: slice, queries: CsrArrays, inverted_index: CsrArrays, item_count: int, k: int, max_postings: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and the scores, each of shape (chunk_size, k), for the queries in `chunk`."""
    indptr, indices, data = queries
    top_columns = np.zeros((chunk.stop - chunk.start, k), np.int32)
    top_scores = np.zeros(top_columns.shape, np.float32)
    chunk_queries = (indptr[chunk.start :], indices, data)
    _fill_top_products(chunk_queries, inverted_index, item_count, max_postings, top_columns, top_scores)
    return top_columns, top_scores


@compile_kernel
def _fill_top_products(
    queries: CsrArrays,
    inverted_index: CsrArrays,
    item_count: int,
    max_postings: int,
    top_columns: KernelArray,
    top_scores: KernelArray,
) -> None:
    query_indptr, query_features, query_weights = queries
    posting_indptr, posting_items, posting_weights = inverted_index
    accumulators = np.zeros(item_count, np.float32)
    visited_items = np.zeros(item_count + 1, np.int32)  # one spare slot, since it is written without a branch
    last_rank = top_columns.shape[1] - 1
    for row in range(len(top_columns)):
        # Lower the limit on the length of a posting list until the lists within it fit max_postings.
        max_length = max_postings
        while True:
            posting_count = 0
            for entry in range(query_indptr[row], query_indptr[row + 1]):
                length = posting_indptr[query_features[entry] + 1] - posting_indptr[query_features[entry]]
                posting_count += length * (length <= max_length)
            if posting_count <= max_postings:
                break
            max_length = max_length * 2 // 3

        # Accumulate the products. The term 1e-30 keeps the accumulator of a visited item from being zero.
        visited_count = 0
        for entry in range(query_indptr[row], query_indptr[row + 1]):
            start = posting_indptr[query_features[entry]]
            stop = posting_indptr[query_features[entry] + 1]
            query_weight = query_weights[entry]
            if stop - start <= max_length and query_weight > 0:
                for posting in range(np.uint64(start), np.uint64(stop)):
                    item = np.uint32(posting_items[posting])
                    visited_items[np.uint64(visited_count)] = item
                    visited_count += accumulators[item] == 0
                    accumulators[item] += query_weight * posting_weights[posting] + np.float32(1e-30)

        # Keep the best items, and reset the accumulators.
        min_score = np.float32(1e-20)
        for visit in range(visited_count):
            item = np.uint32(visited_items[visit])
            score = accumulators[item]
            accumulators[item] = 0
            if score > min_score:
                _insert_sorted(top_columns, top_scores, row, item, score)
                if top_scores[row, last_rank] > min_score:
                    min_score = top_scores[row, last_rank]


def top_k_per_row(matrix: Matrix, k: int) -> Matrix:
    """Keep the `k` largest positive entries of each row."""
    return _select_top_entries(get_row_indices(matrix), matrix.indices, matrix.data, k, matrix.shape)


def top_k_per_group(group_ids: np.ndarray, scores: np.ndarray, k: int) -> Matrix:
    """Return a matrix whose row g has, as its column indices, the indices of the `k` highest `scores` in group g.

    The scores are made positive by clipping them at -999 and adding 1000, and are then compared as float32. Scores that
    differ by less than about 1e-4 may therefore tie.

    >>> top_k_per_group(np.array([0, 1, 0, 0]), np.array([-1.0, 5.0, -3.0, 2.0]), 2).indices.tolist()
    [3, 0, 1]
    """
    shape = (int(group_ids.max(initial=-1)) + 1, len(group_ids))
    return _select_top_entries(group_ids, np.arange(len(group_ids)), scores.clip(-999) + 1000, k, shape)


def _select_top_entries(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, k: int, shape: tuple[int, int]
) -> Matrix:
    """Build a matrix from coordinates, keeping the `k` largest positive `values` in each row."""
    top_columns = np.zeros((shape[0], k), np.int32)
    top_scores = np.zeros((shape[0], k), np.float32)
    _fill_top_entries(
        require_kernel_array(rows, np.int32),
        require_kernel_array(columns, np.int32),
        require_kernel_array(values, np.float32),
        top_columns,
        top_scores,
    )
    return _build_top_k_matrix(top_columns, top_scores, shape[1])


@compile_kernel
def _fill_top_entries(
    rows: KernelArray, columns: KernelArray, values: KernelArray, top_columns: KernelArray, top_scores: KernelArray
) -> None:
    for entry in range(len(rows)):
        if values[entry] > top_scores[rows[entry], -1]:
            _insert_sorted(top_columns, top_scores, rows[entry], columns[entry], values[entry])


@compile_kernel
def top_k_dense_columns(scores: KernelArray, k: int) -> KernelArray:
    """Return the columns of the `k` largest values in each row of a dense array, of shape (row_count, k).

    A row with fewer than `k` values above -inf is padded with -1. Unlike np.argpartition, this stays fast on many ties.
    """
    top_columns = np.full((len(scores), k), -1, np.int32)
    top_scores = np.full((len(scores), k), -np.inf, scores.dtype)
    for row in range(len(scores)):
        min_score = top_scores[row, -1]
        for column in range(scores.shape[1]):
            if scores[row, column] > min_score:
                _insert_sorted(top_columns, top_scores, row, column, scores[row, column])
                min_score = top_scores[row, -1]
    return top_columns


@inline_kernel
def _insert_sorted(top_columns: KernelArray, top_scores: KernelArray, row: int, column: int, score: float) -> None:
    """Insert into a row of descending scores, and drop its last element."""
    rank = top_columns.shape[1] - 1
    while rank and top_scores[row, rank - 1] < score:
        top_scores[row, rank] = top_scores[row, rank - 1]
        top_columns[row, rank] = top_columns[row, rank - 1]
        rank -= 1
    top_scores[row, rank] = score
    top_columns[row, rank] = column


def _build_top_k_matrix(top_columns: np.ndarray, top_scores: np.ndarray, column_count: int) -> Matrix:
    """Convert arrays of shape (row_count, k), in which a score of 0 marks an unused slot, to a matrix."""
    used_mask = top_scores > 0
    indptr = np.concatenate([[0], np.cumsum(used_mask.sum(axis=1))]).astype(np.int32)
    return sp.csr_array((top_scores[used_mask], top_columns[used_mask], indptr), shape=(len(top_scores), column_count))
