"""Logistic regression with a Gaussian prior, and Platt scaling."""

import numpy as np
from scipy.special import expit

from graphweld.ml.newton import GaussianPrior, minimize_newton

NEWTON_STEP_COUNT = 20
MAX_NEWTON_STEP = 0.25  # a full step can overshoot where the examples are nearly separable
MAX_CALIBRATED_LOG_ODDS = 9  # so that a few extreme scores do not determine the slope
PLATT_PRIOR_PRECISION = 3  # around the identity, which a handful of examples should hardly change
MIN_PLATT_SLOPE = 0.1  # calibration must preserve the ranking


def fit_logistic_regression(
    features: np.ndarray,
    labels: np.ndarray,
    sample_weights: np.ndarray,
    prior_mean: np.ndarray,
    prior_precision: float,
    offset: np.ndarray | float = 0,
) -> np.ndarray:
    """Return the MAP weights of `features` (sample_count, feature_count). `offset` is added to the log-odds."""

    def compute_derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = expit(features @ weights + offset)
        curvature = sample_weights * probabilities * (1 - probabilities)
        return features.T @ (sample_weights * (probabilities - labels)), (features * curvature[:, None]).T @ features

    prior = GaussianPrior(prior_mean, prior_precision)
    return minimize_newton(compute_derivatives, prior, NEWTON_STEP_COUNT, max_step=MAX_NEWTON_STEP)


def fit_platt_scaling(log_odds: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray) -> tuple[float, float]:
    """Return the slope and the intercept that calibrate `log_odds` against the Boolean `labels`."""
    clipped = log_odds.clip(-MAX_CALIBRATED_LOG_ODDS, MAX_CALIBRATED_LOG_ODDS)
    features = np.stack([clipped, np.ones(len(log_odds))], axis=1)
    identity = np.array([1.0, 0.0])
    slope, intercept = fit_logistic_regression(features, labels, sample_weights, identity, PLATT_PRIOR_PRECISION)
    return max(float(slope), MIN_PLATT_SLOPE), float(intercept)
