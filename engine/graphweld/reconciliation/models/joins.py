"""An equi-join on sorted arrays."""

import numpy as np

from graphweld.ml import sparse


def join_sorted_keys(
    sorted_keys: np.ndarray, query_keys: np.ndarray, max_count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into `query_keys` and into `sorted_keys` of equal keys, up to `max_count` for each query.

    >>> join_sorted_keys(np.array([2, 5, 5]), np.array([5, 3]))
    (array([0, 0]), array([1, 2]))
    """
    starts = np.searchsorted(sorted_keys, query_keys)
    counts = np.searchsorted(sorted_keys, query_keys, "right") - starts
    return sparse.expand_ranges(starts, counts.clip(0, max_count))
