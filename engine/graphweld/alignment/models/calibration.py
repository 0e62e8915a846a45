"""Maps a model's log-odds to calibrated ones, from held-out seeds, the no-match model and review decisions."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from graphweld.alignment.models.lookalikes import apply_max_probabilities
from graphweld.alignment.models.no_match import NoMatchEstimate
from graphweld.ml.logistic import MIN_PLATT_SLOPE, fit_logistic_regression

UNDECIDED_MAX_PROBABILITY = 0.49  # where the data cannot tell whether there are matches, no pair is asserted
# The prior standard deviations of what review decisions change.
ANSWER_SLOPE_SD = 0.3
ANSWER_INTERCEPT_SD = 1.0
ANSWER_WEIGHT_SD = 1.0  # for a feature that is about 1 at its strongest
# A pair below these log-odds is never asked about, so a person chose it for being right.
MIN_ANSWER_LOG_ODDS = -5
MAX_ANSWER_LOG_ODDS = 30
# So few rejections above these log-odds are exceptions, which would otherwise flatten all confidences.
MIN_OUTLIER_LOG_ODDS = 7
MAX_OUTLIER_COUNT = 2
# Where one kind of answer outnumbers the other by more than this factor, anchors of that weight offset the excess.
MAX_ANSWER_IMBALANCE = 2
MAX_ANCHOR_COUNT = 200
# An error of the log-odds that no fit measures, because the model is only an approximation.
MODEL_ERROR_SD = 0.7
RANGE_Z_SCORE = 1.96


class Calibration(NamedTuple):
    """The lower of two linear maps, and then a correction by review decisions. The default changes nothing."""

    seed_slope: float = 1.0  # Platt scaling: the probability of a pair, if its entities have counterparts
    seed_intercept: float = 0.0
    no_match_slope: float = 1.0
    no_match_intercept: float = 0.0
    max_no_match_penalty: float = np.inf  # in log-odds; finite where held-out seeds show the overlap
    max_probability: float = 1.0
    log_odds_sd: float = 0.0  # the standard error of the calibrated log-odds at the threshold
    answer_slope: float = 1.0
    answer_intercept: float = 0.0
    answer_weights: np.ndarray = np.zeros(0)  # (feature_count,), or empty without review decisions

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        scalar_count = len(cls._fields) - 1
        return cls._make([*array[:scalar_count].tolist(), array[scalar_count:]])

    def to_array(self) -> np.ndarray:
        return np.append(self[:-1], self.answer_weights)

    @property
    def is_undecided(self) -> bool:
        return self.max_probability < 1

    @property
    def slope(self) -> float:
        """The factor by which the weight of a feature is reported."""
        return self.seed_slope * self.answer_slope

    def with_no_match(self, estimate: NoMatchEstimate) -> Self:
        return self._replace(
            no_match_slope=estimate.slope, no_match_intercept=estimate.intercept, log_odds_sd=estimate.log_odds_sd
        )

    def as_undecided(self) -> Self:
        return self._replace(max_probability=UNDECIDED_MAX_PROBABILITY)

    def with_answers(self, log_odds: np.ndarray, features: np.ndarray, labels: np.ndarray) -> Self:
        """Fit the correction to the answered pairs, whose `labels` are 0 or 1. Those of the other pairs are NaN.

        `log_odds` and `features` must be computed without the answers.
        """
        scores = self.map_log_odds(log_odds, features)
        rows, labels, sample_weights = _select_examples(scores, labels)
        if not len(rows):
            return self
        scores = scores[rows].clip(max=MAX_ANSWER_LOG_ODDS)
        features = features[rows]
        feature_means = features.mean(axis=0)
        prior_sds = np.array([ANSWER_SLOPE_SD, ANSWER_INTERCEPT_SD, *[ANSWER_WEIGHT_SD] * features.shape[1]])
        design = np.column_stack([scores, np.ones(len(scores)), features - feature_means]) * prior_sds
        changes = fit_logistic_regression(design, labels, sample_weights, np.zeros(len(prior_sds)), 1, scores)
        probabilities = expit(scores + design @ changes)
        slope_change, intercept = changes[:2] * prior_sds[:2]
        weights = changes[2:] * prior_sds[2:]
        information = sample_weights @ (probabilities * (1 - probabilities))
        return self._replace(
            log_odds_sd=self.log_odds_sd / np.sqrt(1 + information * self.log_odds_sd**2),
            answer_slope=max(1 + slope_change, MIN_PLATT_SLOPE),
            answer_intercept=intercept - feature_means @ weights,
            answer_weights=weights,
        )

    def map_log_odds(self, log_odds: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the calibrated log-odds. `features` has the shape (pair_count, feature_count)."""
        calibrated = self.seed_slope * log_odds + self.seed_intercept
        penalties = calibrated - (self.no_match_slope * log_odds + self.no_match_intercept)
        calibrated -= penalties.clip(0, self.max_no_match_penalty)
        if self.is_undecided:
            calibrated = apply_max_probabilities(calibrated, np.full(len(calibrated), self.max_probability))
        if len(self.answer_weights):
            calibrated = self.answer_slope * calibrated + self.answer_intercept + features @ self.answer_weights
        return calibrated

    def estimate_precision_range(self, probabilities: np.ndarray) -> tuple[float, float]:
        """Return a 95% range for the precision of links with these `probabilities`, of which there must be one.

        It combines an error that all their log-odds share with the binomial variation of the outcomes.
        """
        shift = RANGE_Z_SCORE * np.hypot(self.log_odds_sd, MODEL_ERROR_SD)
        bounds = []
        for sign in (-1, 1):
            odds_factor = np.exp(sign * shift)
            shifted = probabilities * odds_factor / (1 + probabilities * (odds_factor - 1))
            sampling_error = RANGE_Z_SCORE * np.sqrt((probabilities * (1 - probabilities)).sum()) / len(probabilities)
            error = np.hypot(shifted.mean() - probabilities.mean(), sampling_error)
            bounds.append(float(np.clip(probabilities.mean() + sign * error, 0, 1)))
        return bounds[0], bounds[1]


def _select_examples(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, the labels and the weights of the answers, and of the anchors.

    Questions that are chosen by their scores are a valid sample. But a person who only corrects errors gives answers of
    one kind, from which all pairs would seem wrong. The anchors are a sample of the links, or of the other
    candidates, which that person is taken to have let stand. So such answers move mainly the pairs that resemble them.
    """
    is_answered = ~np.isnan(labels)
    is_plausible = scores > MIN_ANSWER_LOG_ODDS
    is_outlier = (labels == 0) & (scores > MIN_OUTLIER_LOG_ODDS)
    if is_outlier.sum() <= MAX_OUTLIER_COUNT:
        is_plausible &= ~is_outlier
    rows = np.flatnonzero(is_answered & is_plausible)
    examples = [(rows, labels[rows], np.ones(len(rows)))]
    for label, sign in ((0, -1), (1, 1)):
        excess = np.count_nonzero(labels[rows] != label) - MAX_ANSWER_IMBALANCE * np.count_nonzero(
            labels[rows] == label
        )
        candidates = np.flatnonzero(~is_answered & is_plausible & (sign * scores > 0))
        if excess > 0 and len(candidates):
            anchors = candidates[:: len(candidates) // MAX_ANCHOR_COUNT + 1]
            weight = MAX_ANSWER_IMBALANCE * excess / len(anchors)
            examples.append((anchors, np.full(len(anchors), label), np.full(len(anchors), weight)))
    rows, labels, weights = map(np.concatenate, zip(*examples, strict=True))
    return rows, labels, weights
