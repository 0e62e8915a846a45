"""Probabilistic soft logic (Bach et al., 2017): inference and learning in a hinge-loss Markov random field."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, Matrix, compile_kernel

MAX_ADMM_ITERATIONS = 2000
LEARNING_STEP_COUNT = 40
LEARNING_RATE = 0.5
LEARNING_TOLERANCE = 1e-3  # of the inference in each learning step


class GroundProgram(NamedTuple):
    """Ground rules over the target atoms, whose truth values are to be inferred.

    A ground rule costs its rule's weight times its distance to satisfaction, max(0, coefficients · truths + constant).
    """

    coefficients: Matrix  # (ground_rule_count, target_count)
    constants: np.ndarray
    rule_indices: np.ndarray  # into the weights
    squared_mask: np.ndarray  # whether the distance is squared

    def compute_distances(self, truth_values: np.ndarray) -> np.ndarray:
        """Return each ground rule's distance to satisfaction, squared where `squared_mask` says so."""
        return (self.coefficients @ truth_values + self.constants).clip(0) ** (1 + self.squared_mask)


def concatenate_programs(programs: Sequence[GroundProgram]) -> GroundProgram:
    """Join one or more programs over the same target atoms."""
    matrices, *columns = zip(*programs, strict=True)
    return GroundProgram(sp.vstack(matrices, format="csr"), *map(np.concatenate, columns))


def ground_evidence_rule(evidence: np.ndarray, rule_index: int, *, negated: bool = False) -> GroundProgram:
    """Ground evidence → atom for each target atom or, if `negated`, ¬evidence → ¬atom."""
    target_count = len(evidence)
    sign = 1 if negated else -1
    return GroundProgram(
        sign * sp.eye_array(target_count, dtype=np.float32, format="csr"),
        -sign * evidence,
        np.full(target_count, rule_index),
        np.ones(target_count, bool),
    )


def infer_truth_values(program: GroundProgram, weights: np.ndarray, tolerance: float = 1e-4) -> np.ndarray:
    """Return the truth values in [0, 1] with the least total cost, by consensus ADMM."""
    truth_values = np.zeros(program.coefficients.shape[1])
    _run_admm(
        *sparse.get_csr_arrays(program.coefficients),
        program.constants.astype(float),
        weights[program.rule_indices].astype(float),
        program.squared_mask.astype(bool),
        truth_values,
        tolerance,
    )
    return truth_values


@compile_kernel
def _run_admm(
    row_offsets: KernelArray,
    atom_ids: KernelArray,
    coefficients: KernelArray,
    constants: KernelArray,
    weights: KernelArray,
    squared_mask: KernelArray,
    truth_values: KernelArray,
    tolerance: float,
) -> None:
    """Update `truth_values` in place, with the step size 1.

    In each iteration, every ground rule solves for local copies of its atoms, and the copies are then averaged.
    """
    local_copies = np.zeros(len(atom_ids))
    duals = np.zeros(len(atom_ids))
    copy_counts = np.zeros(len(truth_values))
    for atom in atom_ids:
        copy_counts[atom] += 1
    for _ in range(MAX_ADMM_ITERATIONS):
        copy_sums = np.zeros(len(truth_values))
        for row in range(len(constants)):
            distance = constants[row]
            squared_norm = 1e-12
            for entry in range(row_offsets[row], row_offsets[row + 1]):
                local_copies[entry] = truth_values[atom_ids[entry]] - duals[entry]
                distance += coefficients[entry] * local_copies[entry]
                squared_norm += coefficients[entry] * coefficients[entry]
            distance = max(distance, 0.0)
            if squared_mask[row]:
                step = 2 * weights[row] * distance / (1 + 2 * weights[row] * squared_norm)
            else:
                step = min(weights[row], distance / squared_norm)
            for entry in range(row_offsets[row], row_offsets[row + 1]):
                local_copies[entry] -= step * coefficients[entry]
                copy_sums[atom_ids[entry]] += local_copies[entry] + duals[entry]
        residual = 0.0
        for atom in range(len(truth_values)):
            consensus = min(max(copy_sums[atom] / max(copy_counts[atom], 1), 0.0), 1.0)
            residual = max(residual, abs(consensus - truth_values[atom]))
            truth_values[atom] = consensus
        for entry in range(len(atom_ids)):
            disagreement = local_copies[entry] - truth_values[atom_ids[entry]]
            duals[entry] += disagreement
            residual = max(residual, abs(disagreement))
        if residual < tolerance:
            break


def learn_weights(program: GroundProgram, labels: np.ndarray, initial_weights: np.ndarray) -> np.ndarray:
    """Approximate the maximum-likelihood weights by a structured perceptron with multiplicative updates.

    A rule gains weight if the MAP state violates it more than `labels` do, and the sum of the weights is constant.
    Returns the weights of the step whose MAP state has the least squared error.
    """
    rule_count = len(initial_weights)
    observed = np.bincount(program.rule_indices, program.compute_distances(labels), rule_count)
    weights = initial_weights
    best_weights = initial_weights
    best_error = np.inf
    for _ in range(LEARNING_STEP_COUNT):
        truth_values = infer_truth_values(program, weights, LEARNING_TOLERANCE)
        error = float(((truth_values - labels) ** 2).sum())
        if error < best_error:
            best_error = error
            best_weights = weights
        expected = np.bincount(program.rule_indices, program.compute_distances(truth_values), rule_count)
        factors = np.exp(LEARNING_RATE * (expected - observed) / (expected + observed + 1e-9))
        weights = weights * (factors * weights.sum() / (weights * factors).sum())
    return best_weights
