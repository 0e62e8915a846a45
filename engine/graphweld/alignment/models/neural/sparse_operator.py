"""A differentiable product of a sparse and a dense matrix, on any device."""

import warnings
from typing import Any

import numpy as np
import torch

from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.training import add_to_rows


class SparseOperator:
    """A sparse matrix on `device`, whose entries can be replaced by differentiable values.

    Neither the product nor its gradient builds a vector for each entry, so memory does not grow with nnz times dim.

    Attributes:
        matrix: The SciPy matrix with sorted indices, which defines the order of the entries.
        rows, columns, values: Tensors of shape (nnz,).
    """

    def __init__(self, matrix: Matrix, device: torch.device) -> None:
        def to_index_tensor(indices: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(indices.astype(np.int64), device=device)

        matrix = matrix.sorted_indices()
        self.matrix = matrix
        self.rows = to_index_tensor(sparse.get_row_indices(matrix))
        self.columns = to_index_tensor(matrix.indices)
        self.values = torch.as_tensor(matrix.data, device=device)
        self._indptr = to_index_tensor(matrix.indptr)
        self._transposed_order = to_index_tensor(np.argsort(matrix.indices, kind="stable"))
        self._transposed_indptr = to_index_tensor(np.concatenate([[0], np.cumsum(sparse.count_per_column(matrix))]))

    def build_csr_tensor(self, values: torch.Tensor, transposed: bool = False) -> torch.Tensor:
        """Build the matrix with the entries `values`, or its transpose, as a torch CSR tensor."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # it says that sparse tensors are in beta
            if not transposed:
                return torch.sparse_csr_tensor(self._indptr, self.columns, values, self.matrix.shape)
            order = self._transposed_order
            shape = self.matrix.shape[::-1]
            return torch.sparse_csr_tensor(self._transposed_indptr, self.rows[order], values[order], shape)

    def multiply_dense(self, dense: torch.Tensor, values: torch.Tensor | None = None) -> torch.Tensor:
        """Return matrix @ dense, where `values`, if given, replace the entries. It is differentiable in both."""
        return _SparseDenseProduct.apply(self.values if values is None else values, dense, self)

    def normalize_by_row(self, weights: torch.Tensor) -> torch.Tensor:
        """Scale the positive `weights` of the entries so that those of each row sum to 1."""
        row_sums = add_to_rows(weights.new_zeros(self.matrix.shape[0]), self.rows, weights)
        return weights / row_sums[self.rows]


class _SparseDenseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, dense: torch.Tensor, operator: SparseOperator) -> torch.Tensor:
        context.operator = operator
        context.save_for_backward(values, dense)
        return operator.build_csr_tensor(values) @ dense

    @staticmethod
    def backward(context: Any, *output_gradients: torch.Tensor) -> Any:
        values, dense = context.saved_tensors
        operator = context.operator
        output_gradient = output_gradients[0].contiguous()
        values_gradient = None
        dense_gradient = None
        if context.needs_input_grad[0]:
            pattern = operator.build_csr_tensor(values)
            values_gradient = torch.sparse.sampled_addmm(pattern, output_gradient, dense.T, beta=0).values()
        if context.needs_input_grad[1]:
            dense_gradient = operator.build_csr_tensor(values, transposed=True) @ output_gradient
        return values_gradient, dense_gradient, None
