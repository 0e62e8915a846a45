"""Newton's method against closed forms and SciPy's optimizer."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from graphweld.ml.newton import GaussianPrior, minimize_newton

random_generators = st.integers(0, 10**6).map(np.random.default_rng)


def compute_choice_loss(features, weights):
    """Return the negative log-likelihood of choosing the first row of `features`, under a conditional logit."""
    scores = features @ weights
    return logsumexp(scores) - scores[0]


def compute_choice_derivatives(features, weights):
    probabilities = softmax(features @ weights)
    mean = probabilities @ features
    return mean - features[0], (features.T * probabilities) @ features - np.outer(mean, mean)


@given(random_generators)
def test_one_step_solves_ridge_regression(rng):
    features = rng.normal(size=(12, 3))
    targets = rng.normal(size=12)
    prior = GaussianPrior(rng.normal(size=3), precision=4.0)

    def compute_derivatives(weights):
        return features.T @ (features @ weights - targets), features.T @ features

    augmented_features = np.vstack([features, 2 * np.eye(3)])
    expected, *_ = np.linalg.lstsq(augmented_features, np.append(targets, 2 * prior.mean))
    actual = minimize_newton(compute_derivatives, prior, step_count=1, initial_weights=rng.normal(size=3))
    assert actual == pytest.approx(expected)


@given(random_generators)
def test_line_search_reaches_the_minimum_that_scipy_finds(rng):
    features = rng.normal(0, 2, (8, 3))
    prior = GaussianPrior(rng.normal(size=3), precision=rng.uniform(0.3, 3))
    compute_loss = partial(compute_choice_loss, features)

    def compute_objective(weights):
        return compute_loss(weights) + prior.precision * np.sum((weights - prior.mean) ** 2) / 2

    expected = minimize(compute_objective, prior.mean, tol=1e-9).x
    actual = minimize_newton(partial(compute_choice_derivatives, features), prior, 30, compute_loss=compute_loss)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_max_step_scales_the_whole_step():
    def compute_derivatives(weights):
        return weights - [8, -4], np.eye(2)

    actual = minimize_newton(compute_derivatives, GaussianPrior(np.zeros(2), 1.0), step_count=1, max_step=0.5)
    assert actual == pytest.approx([0.5, -0.25])


def test_line_search_stops_if_no_step_decreases_the_objective():
    def compute_negated_gradient(weights):
        return -2 * weights, 2 * np.eye(1)

    prior = GaussianPrior(np.ones(1), 1.0)
    actual = minimize_newton(compute_negated_gradient, prior, 5, compute_loss=lambda weights: weights @ weights)
    assert actual.tolist() == [1]
