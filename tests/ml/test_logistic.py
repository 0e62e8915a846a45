"""Logistic regression against SciPy's optimizer, and Platt scaling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit

from graphweld.ml.logistic import MIN_PLATT_SLOPE, fit_logistic_regression, fit_platt_scaling

random_generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(random_generators)
def test_logistic_regression_equals_the_map_estimate_of_scipy(rng):
    features = rng.normal(size=(40, 3))
    offsets = rng.normal(size=40)
    labels = rng.random(40) < expit(features @ rng.uniform(-1, 1, 3) + offsets)
    sample_weights = rng.uniform(0.1, 2, 40)
    prior_mean = rng.uniform(-1, 1, 3)
    prior_precision = rng.uniform(1, 5)

    def compute_objective(weights):
        log_odds = features @ weights + offsets
        losses = np.logaddexp(0, log_odds) - labels * log_odds
        return sample_weights @ losses + prior_precision * np.sum((weights - prior_mean) ** 2) / 2

    expected = minimize(compute_objective, prior_mean, tol=1e-9).x
    actual = fit_logistic_regression(features, labels, sample_weights, prior_mean, prior_precision, offsets)
    assert actual == pytest.approx(expected, abs=1e-4)


def test_platt_scaling_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 3, 20_000)
    labels = rng.random(20_000) < expit(0.5 * log_odds - 1)
    assert fit_platt_scaling(log_odds, labels, np.ones(20_000)) == pytest.approx((0.5, -1), abs=0.05)


def test_platt_scaling_without_samples_is_the_identity():
    assert fit_platt_scaling(np.zeros(0), np.zeros(0, bool), np.zeros(0)) == (1, 0)


def test_platt_scaling_never_reverses_the_ranking():
    log_odds = np.linspace(-3, 3, 200)
    slope, _ = fit_platt_scaling(log_odds, log_odds < 0, np.ones(200))
    assert slope == MIN_PLATT_SLOPE
