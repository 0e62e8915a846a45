"""Estimates how the best candidate of an entity without a counterpart scores, and how many such entities there are.

The scores of the entities' best candidates are a mixture of non-matches, whose number falls about exponentially with
the score, and of matches. Decoys tell the two apart without labels: an entity's runner-up is a non-match, whether or
not its best candidate is a match. A runner-up can only be observed below the best score, so each entity counts as
exposure up to that score. The ratio of the two components is a logistic curve, which recalibrates the scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit

from graphweld.alignment.models.hyperparameters import NoMatchHyperparameters
from graphweld.ml import sparse

RANKED_CANDIDATE_COUNT = 5  # of each entity; the others add little to its competition
ABSENT_LOG_ODDS = -50.0
BIN_COUNT = 24
OBSERVATION_WEIGHT = 0.5  # a pair is observed from both of its entities
WINDOW_STEP_COUNT = 3
MAX_EVALUATION_COUNT = 500
LOG_DENSITY_SD = 10  # a vague prior


class RankedScores(NamedTuple):
    """Log-odds of the top candidates of some entities, each net of the competition from those that rank lower."""

    best: np.ndarray  # of every entity that is not known to have a counterpart
    decoys: np.ndarray = np.zeros(0)  # of the runner-up, for a sample of entities whose candidates are complete
    decoy_limits: np.ndarray = np.zeros(0)  # of the best candidate without the runner-up, for the same sample
    decoy_shares: np.ndarray = np.zeros(0)  # the fraction of all non-matches that each of the sample stands for


class NoMatchEstimate(NamedTuple):
    """`slope` and `intercept` map a pair's log-odds to calibrated ones. The default changes nothing."""

    slope: float = 1.0
    intercept: float = 0.0
    log_odds_sd: float = 0.0  # at the threshold, by Laplace's approximation
    has_matches: bool = True  # False if non-matches alone explain the scores as well


def rank_candidates(
    entity_ids: np.ndarray, log_odds: np.ndarray, no_match_log_odds: float, entity_count: int
) -> RankedScores:
    """Return the scores of all entities of one source. `log_odds` are those of the pairs, without its competition."""
    top = sparse.top_k_per_group(entity_ids, log_odds, RANKED_CANDIDATE_COUNT)
    rows = sparse.get_row_indices(top)
    ranked = np.full((RANKED_CANDIDATE_COUNT, entity_count), ABSENT_LOG_ODDS)
    ranked[np.arange(top.nnz) - top.indptr[rows], rows] = log_odds[top.indices]
    best, runner_up, *others = ranked
    competition = np.log(np.exp(no_match_log_odds) + np.exp(others).sum(axis=0))
    return RankedScores(best - np.logaddexp(runner_up, competition), runner_up - competition, best - competition)


def fit_no_match_model(
    scores: RankedScores, config: NoMatchHyperparameters, connected_fraction: float = 0
) -> NoMatchEstimate:
    """Fit the mixture by Poisson regression, on the scores up to the median of the matches.

    `connected_fraction` of the entities have edges. Their wrong links gain support from each other, which decoys lack,
    so their decoys are not discounted.
    """
    low_score_count = np.count_nonzero((scores.best > config.min_log_odds) & (scores.best < 0))
    if low_score_count < config.min_low_score_count:
        return NoMatchEstimate()
    sorted_scores = np.sort(scores.best)
    parameters = np.array([1, 0, config.prior_decay_rate, np.log(low_score_count / 6), 0])
    for step in range(WINDOW_STEP_COUNT):
        match_counts = np.cumsum(expit(parameters[0] * sorted_scores + parameters[1]))
        median_score = sorted_scores[np.searchsorted(match_counts, match_counts[-1] / 2)]
        window_end = np.clip(median_score, *config.window_end_range)
        overlap = match_counts[-1] / len(sorted_scores) if step else 0
        decoy_discount = min(1 + (overlap / config.overlap_scale) ** 2, config.max_decoy_discount)
        posterior = _Posterior(scores, window_end, decoy_discount ** (1 - connected_fraction), config)
        fit = posterior.find_mode(parameters, has_matches=True)
        parameters = fit.x
    slope, intercept = parameters[:2].tolist()
    threshold_gradient = np.array([-intercept / slope, 1])
    variance = threshold_gradient @ posterior.compute_covariance(parameters)[:2, :2] @ threshold_gradient
    match_evidence = posterior.find_mode(parameters, has_matches=False).fun - fit.fun
    has_matches = match_evidence > config.min_match_evidence or sorted_scores[-1] > config.window_end_range[1]
    return NoMatchEstimate(slope, intercept, float(np.sqrt(variance)), bool(has_matches))


class _Posterior:
    """The Poisson likelihood of the histograms of the best scores and of the decoys, with Gaussian priors.

    The parameters are the slope and the intercept of the calibration; the decay rate of the non-matches and their
    log-density at 0; and the log-factor by which decoys are more frequent, since similar entities come in groups.
    """

    def __init__(
        self, scores: RankedScores, window_end: float, decoy_discount: float, config: NoMatchHyperparameters
    ) -> None:
        edges = np.linspace(config.min_log_odds, window_end, BIN_COUNT + 1)
        self._centers = (edges[1:] + edges[:-1]) / 2
        self._log_offsets = np.log(edges[1] - edges[0]) - config.curvature * self._centers.clip(0) ** 2
        self._counts = np.concatenate([np.histogram(scores.best, edges)[0], np.histogram(scores.decoys, edges)[0]])
        self._log_exposures = np.log(
            decoy_discount * (scores.decoy_limits > self._centers[:, None]) @ scores.decoy_shares + 1e-12
        )
        self._bounds = [config.slope_range, (-30, 10), config.decay_rate_range, (-10, 20), (0, 5)]
        self._prior_mean = np.array([1, 0, config.prior_decay_rate, 0, 0])
        prior_sds = config.slope_sd, config.intercept_sd, config.decay_rate_sd, LOG_DENSITY_SD, config.decoy_bias_sd
        self._prior_precision = 1 / np.square(prior_sds)

    def find_mode(self, initial_parameters: np.ndarray, has_matches: bool) -> OptimizeResult:
        """Without `has_matches`, fit the non-matches alone."""

        def compute_objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_means, jacobian = self._compute_log_means(parameters, has_matches)
            means = np.exp(log_means)
            deviations = parameters - self._prior_mean
            loss = OBSERVATION_WEIGHT * (means - self._counts * log_means).sum()
            gradient = OBSERVATION_WEIGHT * jacobian @ (means - self._counts)
            return loss + self._prior_precision @ deviations**2 / 2, gradient + self._prior_precision * deviations

        # L-BFGS-B would spend most of its time on waking the threads of BLAS.
        options = {"maxfun": MAX_EVALUATION_COUNT}
        return minimize(
            compute_objective, initial_parameters, method="TNC", jac=True, bounds=self._bounds, options=options
        )

    def compute_covariance(self, parameters: np.ndarray) -> np.ndarray:
        log_means, jacobian = self._compute_log_means(parameters, has_matches=True)
        information = OBSERVATION_WEIGHT * (jacobian * np.exp(log_means)) @ jacobian.T
        return np.linalg.inv(information + np.diag(self._prior_precision))

    def _compute_log_means(self, parameters: np.ndarray, has_matches: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of each bin's expected count, and its derivatives of shape (parameter_count, bin_count)."""
        slope, intercept, decay_rate, log_density, decoy_bias = parameters
        match_log_odds = slope * self._centers + intercept if has_matches else np.full(BIN_COUNT, -np.inf)
        log_non_matches = log_density - decay_rate * self._centers + self._log_offsets
        log_means = [
            log_non_matches + np.logaddexp(0, match_log_odds),
            log_non_matches + self._log_exposures + decoy_bias,
        ]
        match_shares = expit(match_log_odds)
        zeros = np.zeros(BIN_COUNT)
        ones = np.ones(BIN_COUNT)
        jacobian = [
            [match_shares * self._centers, zeros],
            [match_shares, zeros],
            [-self._centers, -self._centers],
            [ones, ones],
            [zeros, ones],
        ]
        return np.concatenate(log_means), np.reshape(jacobian, (len(parameters), -1))
