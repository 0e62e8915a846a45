"""A multi-label perceptron with one ReLU hidden layer, from sparse features to the log-odds of many classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from graphweld.ml import sparse
from graphweld.ml.sparse import CsrArrays, KernelArray, Matrix

TARGET_STEP_COUNT = 30_000  # a small training set gets more epochs, to approach this many steps
MAX_EPOCHS = 100
RARE_CLASS_PROPORTION = 0.04  # the members of a class with a smaller proportion of the samples are oversampled
MAX_OVERSAMPLING_FACTOR = 8


@dataclass(frozen=True)
class MlpHyperparameters:
    """The settings that each user of the perceptron chooses."""

    hidden_dim: int
    learning_rate: float  # of Adagrad; it decays linearly from 1.1 to 0.1 times this value
    dropout: float  # the probability that a step ignores one of the sample's features
    min_epochs: int


class SparseMlp(NamedTuple):
    """The weights of a fitted perceptron, all float32."""

    input_weights: np.ndarray  # (feature_count, hidden_dim)
    output_weights: np.ndarray  # (class_count, hidden_dim)
    bias: np.ndarray  # (class_count,)

    def __call__(self, features: Matrix) -> np.ndarray:
        """Predict log-odds of shape (row_count, class_count) from `features` of shape (row_count, feature_count)."""
        return (features @ self.input_weights).clip(0) @ self.output_weights.T + self.bias

    def compute_contributions(self, features: Matrix, class_coefficients: np.ndarray) -> np.ndarray:
        """Attribute a linear combination of each row's log-odds to the row's entries, by gradient times input.

        `class_coefficients` has the shape (row_count, class_count), and the result (features.nnz,). The contributions
        of a row plus the same combination of `bias` equal the combination of its log-odds.
        """
        active_mask = features @ self.input_weights > 0
        hidden_gradients = (class_coefficients.astype(np.float32) @ self.output_weights) * active_mask
        entry_gradients = np.einsum(
            "nd,nd->n", self.input_weights[features.indices], hidden_gradients[sparse.get_row_indices(features)]
        )
        return features.data * entry_gradients


def fit_sparse_mlp(
    features: Matrix,
    labels: Matrix,
    training_rows: np.ndarray,
    rng: np.random.Generator,
    hyperparameters: MlpHyperparameters,
) -> SparseMlp:
    """Fit a perceptron to the `training_rows` of `features` and `labels`, which may be empty.

    `features`, of shape (sample_count, feature_count), is non-negative. `labels`, of shape (sample_count, class_count),
    has 1 for a positive and -1 for a negative example; a class without an entry is unknown, and adds no loss.
    """
    input_weights = (rng.random((features.shape[1], hyperparameters.hidden_dim), np.float32) - 0.5) / 20
    output_weights = (rng.random((labels.shape[1], hyperparameters.hidden_dim), np.float32) - 0.5) / 5
    training_labels = labels[training_rows]
    positives = sparse.filter_entries(training_labels, training_labels.data > 0)
    negatives = sparse.filter_entries(training_labels, training_labels.data < 0)
    prior_odds = (sparse.count_per_column(positives) + 0.5) / (sparse.count_per_column(negatives) + 1)
    bias = np.log(prior_odds).astype(np.float32)
    if len(training_rows):
        epoch_rows = _oversample_rare_classes(training_rows, positives)
        epoch_count = np.clip(TARGET_STEP_COUNT // len(epoch_rows), hyperparameters.min_epochs, MAX_EPOCHS)
        step_rows = np.concatenate([rng.permutation(epoch_rows) for _ in range(epoch_count)])
        _run_adagrad(
            step_rows,
            sparse.get_csr_arrays(features),
            sparse.get_csr_arrays(labels),
            input_weights,
            output_weights,
            bias,
            int(rng.integers(2**31)),
            hyperparameters.learning_rate,
            hyperparameters.dropout,
        )
    return SparseMlp(input_weights, output_weights, bias)


def _oversample_rare_classes(rows: np.ndarray, positives: Matrix) -> np.ndarray:
    """Repeat each of `rows` according to the size of its smallest class. `positives` has a row for each of `rows`."""
    min_class_sizes = np.full(len(rows), len(rows))
    class_sizes = sparse.count_per_column(positives)
    np.minimum.at(min_class_sizes, sparse.get_row_indices(positives), class_sizes[positives.indices])
    factors = np.sqrt(RARE_CLASS_PROPORTION * len(rows) / min_class_sizes).clip(1, MAX_OVERSAMPLING_FACTOR)
    return np.repeat(rows, factors.round().astype(int))


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=True)
def _run_adagrad(
    step_rows: KernelArray,
    features: CsrArrays,
    labels: CsrArrays,
    input_weights: KernelArray,
    output_weights: KernelArray,
    bias: KernelArray,
    seed: int,
    base_learning_rate: float,
    dropout: float,
) -> None:
    """Update the weights in place, by one step on the logistic loss for each of `step_rows`.

    Adagrad keeps one accumulator of squared gradients for each row of a weight matrix, and not for each weight.
    """
    np.random.seed(seed)
    feature_indptr, feature_ids, feature_values = features
    label_indptr, label_classes, label_signs = labels
    hidden_dim = input_weights.shape[1]
    input_accumulators = np.full(len(input_weights), 1e-3, np.float32)
    output_accumulators = np.full(len(output_weights), 0.1, np.float32)
    activations = np.zeros(hidden_dim, np.float32)
    hidden_errors = np.zeros(hidden_dim, np.float32)  # an error is a negative gradient of the loss
    inputs = np.zeros(np.diff(feature_indptr).max(), np.float32)  # the current row's values after dropout
    for step in range(len(step_rows)):
        row = step_rows[step]
        learning_rate = np.float32(base_learning_rate * (1.1 - step / len(step_rows)))

        # The forward pass to the hidden layer.
        activations[:] = 0
        hidden_errors[:] = 0
        for entry in range(feature_indptr[row], feature_indptr[row + 1]):
            value = np.float32(feature_values[entry] / (1 - dropout) * (np.random.random() > dropout))
            inputs[entry - feature_indptr[row]] = value
            if value > 0:
                weights = input_weights[feature_ids[entry]]
                for unit in range(hidden_dim):
                    activations[unit] += value * weights[unit]
        mean_square = np.float32(0)
        for unit in range(hidden_dim):
            activations[unit] = max(activations[unit], np.float32(0))
            mean_square += activations[unit] * activations[unit] / hidden_dim

        # The output layer, for the labelled classes only. A negligible error skips the update.
        for entry in range(label_indptr[row], label_indptr[row + 1]):
            class_id = label_classes[entry]
            weights = output_weights[class_id]
            log_odds = bias[class_id]
            for unit in range(hidden_dim):
                log_odds += activations[unit] * weights[unit]
            error = np.float32(label_signs[entry] / (1 + np.exp(min(label_signs[entry] * log_odds, np.float32(30)))))
            if abs(error) > 1e-3:
                output_accumulators[class_id] += error * error * mean_square
                update = np.float32(learning_rate * error / np.sqrt(output_accumulators[class_id]))
                bias[class_id] += update
                for unit in range(hidden_dim):
                    hidden_errors[unit] += error * weights[unit]
                    weights[unit] += update * activations[unit]

        # The backward pass to the input layer.
        mean_square = np.float32(0)
        for unit in range(hidden_dim):
            hidden_errors[unit] *= activations[unit] > 0
            mean_square += hidden_errors[unit] * hidden_errors[unit] / hidden_dim
        for entry in range(feature_indptr[row], feature_indptr[row + 1]):
            value = inputs[entry - feature_indptr[row]]
            if value * mean_square > 0:
                input_accumulators[feature_ids[entry]] += value * value * mean_square
                update = np.float32(learning_rate * value / np.sqrt(input_accumulators[feature_ids[entry]]))
                weights = input_weights[feature_ids[entry]]
                for unit in range(hidden_dim):
                    weights[unit] += update * hidden_errors[unit]
