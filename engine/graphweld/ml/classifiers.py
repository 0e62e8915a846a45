"""Binary classifiers on dense features: gradient-boosted trees and a small multilayer perceptron.

xgboost and scikit-learn are slow to import, so each is imported by the function that needs it.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import logit

from graphweld.runtime.parallel import CORE_COUNT

CLASSIFIER_NAMES = ("trees", "neural")
MAX_SAMPLE_COUNT = 100_000  # a larger training set is subsampled
SINGLE_CLASS_LOG_ODDS = -6.0  # the constant prediction if the training labels do not contain both classes
MIN_PROBABILITY = 1e-6  # keeps the log-odds finite

Classifier: TypeAlias = Callable[[np.ndarray], np.ndarray]  # from (row_count, feature_count) to (row_count,) log-odds


def fit_classifier(name: str, features: np.ndarray, labels: np.ndarray, seed: int = 0) -> Classifier:
    """Fit the classifier `name`, one of CLASSIFIER_NAMES, and return a function that predicts log-odds.

    `features` has the shape (sample_count, feature_count), and `labels` is Boolean, of shape (sample_count,).
    """
    sample_indices = np.random.default_rng(seed).permutation(len(features))[:MAX_SAMPLE_COUNT]
    sampled_labels = labels[sample_indices].astype(int)
    if len(np.unique(sampled_labels)) < 2:
        return _predict_constant_log_odds
    fit_estimator = _fit_boosted_trees if name == "trees" else _fit_perceptron
    estimator = fit_estimator(features[sample_indices], sampled_labels, seed % 2**31)
    return partial(_predict_log_odds, estimator)


def _fit_boosted_trees(features: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    from xgboost import XGBClassifier

    estimator = XGBClassifier(
        n_estimators=100,
        max_depth=4,
        learning_rate=0.15,
        min_child_weight=0.05,
        n_jobs=CORE_COUNT,
        random_state=seed,
    )
    return estimator.fit(features, labels)


def _fit_perceptron(features: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    max_epochs = max(10, 200_000 // max(len(features), 1000))  # about 200,000 samples in all, within 10 to 200 epochs
    perceptron = MLPClassifier((32, 16), learning_rate_init=0.005, max_iter=max_epochs, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(StandardScaler(), perceptron).fit(features, labels)


def _predict_log_odds(estimator: Any, features: np.ndarray) -> np.ndarray:
    if not len(features):
        return np.zeros(0)
    probabilities = estimator.predict_proba(features)[:, 1].astype(float)
    return logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))


def _predict_constant_log_odds(features: np.ndarray) -> np.ndarray:
    return np.full(len(features), SINGLE_CLASS_LOG_ODDS)
