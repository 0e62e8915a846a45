"""Finds the properties whose numbers differ by a constant factor, as minutes and seconds do."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml.sparse import Matrix

MAX_SAMPLE_SIZE = 200  # subjects of one property
MIN_SUBJECT_COUNT = 3  # that have both properties
MAX_MEDIAN_ERROR = 0.04  # of the ratios, relative to the factor: sources round, and disagree
MIN_DISTINCT_VALUE_COUNT = 8  # within MAX_MEDIAN_ERROR of the factor; with fewer, all ratios must be exact
MAX_EXACT_ERROR = 0.005
MIN_FACTOR_DEVIATION = 0.02  # from 1, beyond the median error
MIN_SPREAD_RATIO = 3  # of the values to the ratios; any two nearly constant columns have a nearly constant ratio
MIN_OFFSET_ERROR_RATIO = 2  # a constant difference must fit that much worse, which excludes years of birth and death


def find_scale_factors(left_numbers: Matrix, right_numbers: Matrix) -> Pairs:
    """Return the sorted pairs of properties with a constant ratio other than 1, weighted by right / left.

    Each argument has the shape (term_count, subject_count), and holds non-zero numbers.

    >>> from scipy.sparse import csr_array
    >>> find_scale_factors(csr_array([[90.0, 75, 120]]), csr_array([[5400.0, 4500, 7200]])).weight.tolist()
    [60.0]
    """
    # Each side samples its own properties' subjects, so that a sparse property of either side is covered.
    forward = _search_factors(left_numbers, right_numbers)
    backward = _search_factors(right_numbers, left_numbers).swap_sides()
    pairs = forward.concatenate(backward._replace(weight=1 / backward.weight))
    return pairs.take(np.unique(pairs.keys, return_index=True)[1])


def _search_factors(source_numbers: Matrix, target_numbers: Matrix) -> Pairs:
    """Compare a sample of each source property with all target properties. The weights are target / source."""
    target_ids = np.flatnonzero(np.diff(target_numbers.indptr) >= MIN_SUBJECT_COUNT)
    targets_by_subject = target_numbers[target_ids].T.tocsr()
    batches = []
    for source_id in np.flatnonzero(np.diff(source_numbers.indptr) >= MIN_SUBJECT_COUNT):
        start, stop = source_numbers.indptr[source_id : source_id + 2]
        sample = slice(start, stop, (stop - start) // MAX_SAMPLE_SIZE + 1)
        targets = targets_by_subject[source_numbers.indices[sample]].toarray().T.astype(np.float64)
        rows = np.flatnonzero(np.count_nonzero(targets, axis=1) >= MIN_SUBJECT_COUNT)
        targets = np.where(targets[rows] == 0, np.nan, targets[rows])
        ratios = targets / source_numbers.data[sample]
        factors = _compute_medians(ratios)
        ratio_errors = np.abs(ratios / factors[:, None] - 1)
        median_errors = _compute_medians(ratio_errors)
        fitting_values = np.sort(np.where(ratio_errors <= MAX_MEDIAN_ERROR, targets, np.nan), axis=1)
        distinct_counts = 1 + (np.diff(fitting_values, axis=1) > 0).sum(axis=1)
        exact_mask = (distinct_counts >= MIN_SUBJECT_COUNT) & ~(ratio_errors > MAX_EXACT_ERROR).any(axis=1)
        value_spreads = _compute_medians(np.abs(targets / _compute_medians(targets)[:, None] - 1))
        differences = targets - source_numbers.data[sample]
        offset_errors = _compute_medians(np.abs((differences - _compute_medians(differences)[:, None]) / targets))
        scaled_mask = (
            (median_errors <= MAX_MEDIAN_ERROR)
            & (np.abs(factors - 1) > MIN_FACTOR_DEVIATION + median_errors)
            & (exact_mask | (distinct_counts >= MIN_DISTINCT_VALUE_COUNT))
            & (value_spreads > MIN_SPREAD_RATIO * median_errors)
            & (offset_errors > MIN_OFFSET_ERROR_RATIO * median_errors)
        )
        scaled_ids = target_ids[rows[scaled_mask]]
        batches.append(Pairs.from_arrays(np.full(len(scaled_ids), source_id), scaled_ids, factors[scaled_mask]))
    return Pairs.from_arrays().concatenate(*batches)


def _compute_medians(rows: np.ndarray) -> np.ndarray:
    """Return the upper median of each row without its NaNs."""
    return np.sort(rows, axis=1)[np.arange(len(rows)), np.isfinite(rows).sum(axis=1) // 2]
