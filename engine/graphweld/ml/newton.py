"""Newton's method for a smooth loss with a Gaussian prior on the weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_STEP_HALVINGS = 8


class GaussianPrior(NamedTuple):
    mean: np.ndarray  # (feature_count,)
    precision: float  # the L2 strength


def minimize_newton(
    compute_derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    prior: GaussianPrior,
    step_count: int,
    *,
    initial_weights: np.ndarray | None = None,
    max_step: float = np.inf,
    compute_loss: Callable[[np.ndarray], float] | None = None,
) -> np.ndarray:
    """Take `step_count` damped Newton steps on loss(w) + precision / 2 * |w - mean|², and return the weights.

    `compute_derivatives` returns the gradient and the Hessian of the loss alone. The start is `initial_weights`, or
    the prior's mean. Each step is scaled so that no weight changes by more than `max_step`. With `compute_loss`, a step
    is also halved until the objective decreases, and the search ends if it does not.

    >>> quadratic = lambda weights: (weights - 3, np.eye(1))
    >>> minimize_newton(quadratic, GaussianPrior(np.ones(1), 1.0), step_count=1)
    array([2.])
    """

    def compute_objective(weights: np.ndarray) -> float:
        assert compute_loss
        return compute_loss(weights) + prior.precision * np.sum((weights - prior.mean) ** 2) / 2

    weights = prior.mean if initial_weights is None else initial_weights
    for _ in range(step_count):
        gradient, hessian = compute_derivatives(weights)
        step = np.linalg.solve(
            hessian + prior.precision * np.eye(len(weights)), gradient + prior.precision * (weights - prior.mean)
        )
        step = step / max(1, np.abs(step).max() / max_step)
        if compute_loss:
            objective = compute_objective(weights)
            shorter_steps = (step / 2**halvings for halvings in range(MAX_STEP_HALVINGS))
            descending_steps = (
                shorter for shorter in shorter_steps if compute_objective(weights - shorter) < objective
            )
            if (descending_step := next(descending_steps, None)) is None:
                break
            step = descending_step
        weights = weights - step
    return weights
