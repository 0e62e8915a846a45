"""A binary classifier: gradient-boosted trees that correct a logistic regression."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit

from graphweld.completion.models.candidate_features import compress_features
from graphweld.ml.contract import ModelState
from graphweld.ml.logistic import fit_logistic_regression
from graphweld.runtime.parallel import CORE_COUNT

EARLY_STOPPING_FRACTION = 0.15  # of the examples
MIN_FEATURE_SCALE = 0.01  # so that a constant feature can be standardized

# The keys of the stored state
_LINEAR_WEIGHTS_KEY = "line"
_TREES_KEY = "trees"


@dataclass(frozen=True)
class BoostingHyperparameters:
    max_linear_examples: int = 150_000  # the logistic regression has few weights, and needs no more
    linear_prior_precision: float = 10  # on standardized features, which are strongly correlated
    min_large_positive_count: int = 10_000  # fewer positive examples get shallower trees and a lower learning rate
    small_max_depth: int = 5
    large_max_depth: int = 7
    small_learning_rate: float = 0.06
    large_learning_rate: float = 0.1
    max_rounds: int = 400  # bounds the time if early stopping does not end the training
    early_stopping_rounds: int = 25  # trades wasted rounds against stopping on noise
    max_bin: int = 64  # coarse histograms are faster to build
    row_fraction: float = 0.8  # sampling rows and columns decorrelates the trees
    column_fraction: float = 0.4
    min_child_weight: int = 1  # low, because positive examples are rare
    l2_strength: int = 10  # shrinks the leaves that have few examples
    max_delta_step: int = 2  # bounds a leaf's value where the classes are imbalanced


class BoostedClassifier:
    def __init__(self, seed: int, hyperparameters: BoostingHyperparameters | None = None) -> None:
        self.hyperparameters = hyperparameters or BoostingHyperparameters()
        self._seed = seed

    def fit(
        self, features: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray, early_stopping_mask: np.ndarray
    ) -> Self:
        """Fit to `features` (sample_count, feature_count) and `labels`, which may lie anywhere in [0, 1].

        The rows in `early_stopping_mask` only determine the number of trees.
        """
        import xgboost

        config = self.hyperparameters
        linear_rows = np.flatnonzero(~early_stopping_mask)[:: 1 + len(features) // config.max_linear_examples]
        self._linear_weights = self._fit_linear_weights(
            compress_features(features[linear_rows]), labels[linear_rows], sample_weights[linear_rows]
        )
        linear_log_odds = self._predict_linear_log_odds(features)

        def build_dataset(row_mask: np.ndarray) -> xgboost.DMatrix:
            return xgboost.DMatrix(
                np.column_stack([features[row_mask], linear_log_odds[row_mask]]),
                labels[row_mask],
                weight=sample_weights[row_mask],
                base_margin=linear_log_odds[row_mask],
            )

        booster = xgboost.train(
            self._build_xgboost_parameters(labels.sum()),
            build_dataset(~early_stopping_mask),
            config.max_rounds,
            evals=[(build_dataset(early_stopping_mask), "early_stopping")],
            early_stopping_rounds=config.early_stopping_rounds,
            verbose_eval=False,
        )
        self._load_trees(np.frombuffer(booster[: booster.best_iteration + 1].save_raw(), np.uint8))
        return self

    def predict_log_odds(self, features: np.ndarray) -> np.ndarray:
        linear_log_odds = self._predict_linear_log_odds(features)
        if not len(features):
            return linear_log_odds
        tree_features = np.column_stack([features, linear_log_odds])
        return self._booster.inplace_predict(tree_features, predict_type="margin", base_margin=linear_log_odds)

    def get_state(self) -> ModelState:
        return {_LINEAR_WEIGHTS_KEY: self._linear_weights, _TREES_KEY: self._serialized_trees}

    def from_state(self, state: ModelState) -> Self:
        self._linear_weights = state[_LINEAR_WEIGHTS_KEY]
        self._load_trees(state[_TREES_KEY])
        return self

    def _load_trees(self, serialized_trees: np.ndarray) -> None:
        import xgboost

        self._serialized_trees = serialized_trees
        self._booster = xgboost.Booster(model_file=bytearray(serialized_trees))
        self._booster.set_param({"nthread": 1})  # its callers already run on all cores

    def _fit_linear_weights(self, features: np.ndarray, labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
        """Fit on standardized features, and return the intercept and the weights for the unstandardized ones."""
        means = features.mean(0)
        scales = features.std(0).clip(MIN_FEATURE_SCALE)
        prior_mean = np.zeros(features.shape[1] + 1)
        prior_mean[0] = logit((labels @ sample_weights + 0.5) / (sample_weights.sum() + 1))
        design_matrix = np.column_stack([np.ones(len(features)), (features - means) / scales])
        weights = fit_logistic_regression(
            design_matrix, labels, sample_weights, prior_mean, self.hyperparameters.linear_prior_precision
        )
        return np.append(weights[0] - weights[1:] @ (means / scales), weights[1:] / scales).astype(np.float32)

    def _predict_linear_log_odds(self, features: np.ndarray) -> np.ndarray:
        return compress_features(features) @ self._linear_weights[1:] + self._linear_weights[0]

    def _build_xgboost_parameters(self, positive_count: float) -> dict[str, Any]:
        config = self.hyperparameters
        is_small = positive_count < config.min_large_positive_count
        return {
            "objective": "binary:logistic",
            "max_depth": config.small_max_depth if is_small else config.large_max_depth,
            "eta": config.small_learning_rate if is_small else config.large_learning_rate,
            "max_bin": config.max_bin,
            "subsample": config.row_fraction,
            "colsample_bynode": config.column_fraction,
            "min_child_weight": config.min_child_weight,
            "lambda": config.l2_strength,
            "max_delta_step": config.max_delta_step,
            "nthread": CORE_COUNT,
            "seed": self._seed % 2**31,
        }


def sample_early_stopping_mask(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(sample_count) < EARLY_STOPPING_FRACTION * sample_count
