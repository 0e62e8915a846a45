"""Normalization and whitening of dense row vectors."""

import numpy as np

MIN_NORM = 1e-9  # avoids a division by zero, so that a zero vector stays zero
MEAN_PSEUDO_COUNT = 20  # shrinks the mean of a small group towards zero
EIGENVALUE_SHRINKAGE = 0.1  # of the mean eigenvalue; limits the amplification of low-variance components


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors` to unit L2 norm. A zero row stays zero.

    >>> normalize_vectors(np.array([[3.0, 4.0], [0.0, 0.0]])).tolist()
    [[0.6, 0.8], [0.0, 0.0]]
    """
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(MIN_NORM)


def whiten_vectors(vectors: np.ndarray, left_count: int, normalized_dim: int) -> np.ndarray:
    """Apply PCA whitening to the stacked vectors of two sources, of shape (entity_count, dim).

    The first `left_count` rows and the remaining rows are centred separately, which removes what all vectors of one
    source share, such as their language. A zero row marks a missing vector, and stays zero.

    Returns an array of the same shape, with the components in order of descending variance. Each row is scaled so that
    its first `normalized_dim` components have unit norm.
    """
    present_mask = np.asarray(vectors.any(axis=1))
    centred = vectors.copy()
    for source_rows in (slice(left_count), slice(left_count, None)):
        source_vectors = centred[source_rows]
        source_mask = present_mask[source_rows]
        source_vectors[source_mask] -= source_vectors.sum(axis=0) / (source_mask.sum() + MEAN_PSEUDO_COUNT)
    eigenvalues, eigenvectors = np.linalg.eigh((centred.T @ centred).astype(float))
    scales = (eigenvalues + EIGENVALUE_SHRINKAGE * eigenvalues.mean() + 1e-9) ** -0.5
    whitened = centred @ (eigenvectors * scales)[:, ::-1].astype(np.float32)
    return whitened / np.linalg.norm(whitened[:, :normalized_dim], axis=1, keepdims=True).clip(MIN_NORM)
