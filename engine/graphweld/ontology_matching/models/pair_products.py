"""Dot products between the rows of two ontologies' matrices."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix


def multiply_rows(left: Matrix, right: Matrix, pairs: Pairs) -> np.ndarray:
    """Return left[pairs.left[i]] · right[pairs.right[i]] for each pair i."""
    return sparse.compute_row_dot_products(left, right, pairs.left, pairs.right)
