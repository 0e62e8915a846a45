"""The sparse kernels against dense NumPy oracles."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from graphweld.ml import sparse

random_generators = st.integers(0, 10**6).map(np.random.default_rng)


def generate_matrix(rng, shape, density=0.4):
    return sp.csr_array((rng.random(shape) * (rng.random(shape) < density)).astype(np.float32))


@given(random_generators)
def test_row_dot_products_equal_dense_products(rng):
    left = generate_matrix(rng, (6, 5))
    right = generate_matrix(rng, (7, 5))
    left_rows = rng.integers(0, 6, 20)
    right_rows = rng.integers(0, 7, 20)
    expected = (left.toarray() @ right.toarray().T)[left_rows, right_rows]
    assert sparse.compute_row_dot_products(left, right, left_rows, right_rows) == pytest.approx(expected, abs=1e-5)


@given(random_generators, st.integers(1, 9))
def test_top_k_products_equal_largest_dense_products(rng, k):
    queries = generate_matrix(rng, (6, 5))
    items = generate_matrix(rng, (7, 5))
    expected = np.sort(queries.toarray() @ items.toarray().T)[:, -k:]
    actual = np.sort(sparse.top_k_products(queries, items.T.tocsr(), k).toarray())[:, -k:]
    assert actual == pytest.approx(expected, abs=1e-5)


def test_top_k_products_skips_frequent_features_beyond_max_postings():
    queries = sp.csr_array(np.ones((1, 2), np.float32))
    inverted_index = sp.csr_array(np.array([[1, 1, 1, 1], [0, 0, 2, 0]], np.float32))
    assert sparse.top_k_products(queries, inverted_index, 4, max_postings=5).toarray().tolist() == [[1, 1, 3, 1]]
    assert sparse.top_k_products(queries, inverted_index, 4, max_postings=4).toarray().tolist() == [[0, 0, 2, 0]]


@given(random_generators, st.integers(1, 5))
def test_top_k_dense_columns_equal_a_stable_sort(rng, k):
    scores = rng.integers(0, 3, (4, 6)).astype(np.float32)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    assert sparse.top_k_dense_columns(scores, k).tolist() == expected.tolist()


@given(random_generators)
def test_reachability_equals_the_dense_transitive_closure(rng):
    adjacency = generate_matrix(rng, (7, 7), density=0.2)
    expected = np.linalg.matrix_power(np.eye(7) + (adjacency.toarray() > 0), 7) > 0
    assert sparse.compute_reachability(adjacency).toarray().tolist() == expected.tolist()
