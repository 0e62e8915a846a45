"""Calibrates proposals from positive and unlabelled examples (Elkan and Noto, 2008).

The examples are the model's own best proposals on the training graph, so the negatives among them are hard ones. A
held-out proposal is true. Any other is false, or is one of the facts that the graph lacks. Those others are what a
user is shown, so their probability is the odds of being held out, times the ratio of missing to held-out facts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from graphweld.ml.contract import ModelState
from graphweld.ml.sparse import Matrix

MIN_PROBABILITY = 1e-12  # keeps the log-likelihood finite


@dataclass(frozen=True)
class CalibrationHyperparameters:
    prior_precision: float = 1.0  # weak, since there are many examples; it shrinks the weights of rare relations
    max_iterations: int = 200
    # The bounds of the proportion of true proposals that are held out.
    min_label_frequency: float = 0.25
    max_label_frequency: float = 0.9
    # The best proposals reveal how many facts are missing. Their number is this fraction of the held-out ones, if that
    # is enough to estimate a proportion, and they are assumed to have the precision `top_precision`.
    top_fraction: float = 0.3
    min_top_count: int = 50
    top_precision: float = 0.9
    # The exceptions to a nearly perfect rule look like missing facts, and at least this ratio of those is assumed.
    # A graph that lacks most facts looks like one whose rules are mostly wrong, so no ratio above the next is believed.
    min_missing_ratio: float = 1 / 3
    max_missing_ratio: float = 1.5
    max_probability: float = 0.99


class ProposalCalibration(NamedTuple):
    """P(held out) is `label_frequency` times a logistic function. The field names are part of the model format."""

    weights: np.ndarray
    label_frequency: np.ndarray  # a scalar, like the next
    missing_ratio: np.ndarray  # of the facts that the graph lacks to those that were held out

    @classmethod
    def fit(
        cls, features: Matrix, held_out_mask: np.ndarray, prior_weights: np.ndarray, config: CalibrationHyperparameters
    ) -> Self:
        def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            deviations = parameters[:-1] - prior_weights
            true_probabilities = expit(features @ parameters[:-1])
            probabilities = (parameters[-1] * true_probabilities).clip(MIN_PROBABILITY)
            loss = -np.log(np.where(held_out_mask, probabilities, 1 - probabilities)).sum()
            errors = (probabilities - held_out_mask) / (1 - probabilities)
            gradient = features.T @ (errors * (1 - true_probabilities)) + config.prior_precision * deviations
            loss += config.prior_precision * (deviations @ deviations) / 2
            return loss, np.append(gradient, errors.sum() / parameters[-1])

        bounds = config.min_label_frequency, config.max_label_frequency
        parameters = minimize(
            compute_loss_and_gradient,
            np.append(prior_weights, np.mean(bounds)),
            jac=True,
            method="L-BFGS-B",
            bounds=[*[(None, None)] * len(prior_weights), bounds],
            options={"maxiter": config.max_iterations},
        ).x
        held_out_count = int(held_out_mask.sum())
        top_count = max(int(config.top_fraction * held_out_count), min(config.min_top_count, held_out_count))
        top_hit_count = held_out_mask[np.argsort(-(features @ parameters[:-1]), kind="stable")[:top_count]].sum()
        missing_ratio = config.top_precision * (top_count - top_hit_count + 1) / (top_hit_count + 1)
        missing_ratio = np.clip(missing_ratio, config.min_missing_ratio, config.max_missing_ratio)
        return cls(parameters[:-1], parameters[-1], missing_ratio)

    def predict(self, features: Matrix, config: CalibrationHyperparameters) -> np.ndarray:
        """Return the probability that each proposal on the whole graph is true."""
        true_probabilities = expit(features @ self.weights)  # before the held-out ones are set aside: an upper bound
        held_out_probabilities = self.label_frequency * true_probabilities
        probabilities = self.missing_ratio * held_out_probabilities / (1 - held_out_probabilities)
        return np.minimum(probabilities, true_probabilities).clip(max=config.max_probability)

    def to_state(self) -> ModelState:
        return {name: np.asarray(value) for name, value in self._asdict().items()}
