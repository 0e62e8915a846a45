"""Chooses the log-odds at which a label says most about the calibration curve.

The curve is P(true) = expit(slope * log_odds + intercept). The design is Bayesian D-optimal (Chaloner and Larntz, 1989,
"Optimal Bayesian design applied to logistic regression experiments"), and is built greedily. A locally D-optimal design
would assume that the confidences hold, and so never test those near 1. This one averages the criterion over a posterior
on a grid of curves, which includes very overconfident ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, softmax


@dataclass(frozen=True)
class Hyperparameters:
    # The prior is Gaussian around the identity. With these deviations, about one run in ten is expected to be wrong
    # on most of its links at 0.999.
    slope_deviation: float = 0.8
    intercept_deviation: float = 4.0
    # The grid, as (first, last, count). A positive slope preserves the ranking.
    slopes: tuple[float, float, int] = (0.1, 2.0, 20)
    intercepts: tuple[float, float, int] = (-12.0, 6.0, 37)


DEFAULT_HYPERPARAMETERS = Hyperparameters()


class CalibrationDesign:
    """A set of design points. It starts with the `log_odds` that have Boolean `labels`, both of shape (label_count,).

    >>> design = CalibrationDesign(np.zeros(0), np.zeros(0, bool))
    >>> gain_before = design.compute_gains(np.array([2.0]))
    >>> design.add_point(2.0)
    >>> bool(design.compute_gains(np.array([2.0])) < gain_before)
    True
    """

    def __init__(
        self, log_odds: np.ndarray, labels: np.ndarray, config: Hyperparameters = DEFAULT_HYPERPARAMETERS
    ) -> None:
        grid = np.meshgrid(np.linspace(*config.slopes), np.linspace(*config.intercepts))
        self._curves = np.stack(grid, axis=-1).reshape(-1, 2)  # (curve_count, 2): slope and intercept
        prior_precision = np.array([config.slope_deviation, config.intercept_deviation]) ** -2
        log_prior = -((self._curves - (1, 0)) ** 2) @ prior_precision / 2
        log_likelihood = log_expit(self._curves @ _build_features(log_odds).T * np.where(labels, 1, -1)).sum(axis=1)
        self._posterior = softmax(log_prior + log_likelihood)
        self._information = np.diag(prior_precision) + self._compute_information(log_odds)  # (curve_count, 2, 2)

    def add_point(self, log_odds: float) -> None:
        """Add a point whose label is still unknown. The Fisher information does not depend on it."""
        self._information += self._compute_information(np.array([log_odds]))

    def compute_gains(self, log_odds: np.ndarray) -> np.ndarray:
        """Return, for a label at each of `log_odds`, the expected increase in the information's log-determinant."""
        features = _build_features(log_odds)
        variances = np.einsum("pi,cij,pj->cp", features, np.linalg.inv(self._information), features)
        return self._posterior @ np.log1p(self._compute_label_variances(features) * variances)

    def _compute_information(self, log_odds: np.ndarray) -> np.ndarray:
        features = _build_features(log_odds)
        return np.einsum("cp,pi,pj->cij", self._compute_label_variances(features), features, features)

    def _compute_label_variances(self, features: np.ndarray) -> np.ndarray:
        """Return p * (1 - p), of shape (curve_count, point_count)."""
        probabilities = expit(self._curves @ features.T)
        return probabilities * (1 - probabilities)


def _build_features(log_odds: np.ndarray) -> np.ndarray:
    return np.stack([log_odds, np.ones(len(log_odds))], axis=1)
