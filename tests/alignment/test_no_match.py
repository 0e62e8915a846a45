"""The no-match model and the calibration, on scores whose distributions are known."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.hyperparameters import NoMatchHyperparameters
from graphweld.alignment.models.no_match import fit_no_match_model, rank_candidates

ENTITY_COUNT = 5000
CANDIDATE_COUNT = 6
MATCH_SCORES = norm(10, 2)


def simulate_scores(match_count):
    """Each entity has non-matches with an exponential tail, and the first `match_count` have a match too."""
    rng = np.random.default_rng(0)
    scores = rng.exponential(2.5, (ENTITY_COUNT, CANDIDATE_COUNT)) - 10
    scores[:match_count, 0] = MATCH_SCORES.rvs(match_count, random_state=rng)
    ranked = rank_candidates(np.repeat(np.arange(ENTITY_COUNT), CANDIDATE_COUNT), scores.ravel(), 0, ENTITY_COUNT)
    return ranked._replace(decoy_shares=np.full(ENTITY_COUNT, 1 / (ENTITY_COUNT - match_count)))


@pytest.mark.parametrize("match_count", [100, 500])
def test_calibrated_probabilities_predict_the_precision(match_count):
    scores = simulate_scores(match_count)
    estimate = fit_no_match_model(scores, NoMatchHyperparameters())
    probabilities = expit(Calibration().with_no_match(estimate).map_log_odds(scores.best, np.zeros((ENTITY_COUNT, 0))))
    is_match = np.arange(ENTITY_COUNT) < match_count
    assert is_match[scores.best > 0].mean() < 0.6
    assert estimate.has_matches
    assert probabilities[probabilities > 0.5].mean() == pytest.approx(is_match[probabilities > 0.5].mean(), abs=0.08)
    assert (probabilities[is_match] > 0.5).mean() > 0.8


def test_non_matches_alone_give_no_evidence_of_matches():
    scores = simulate_scores(0)
    scores = scores._replace(best=scores.best.clip(max=12))
    assert not fit_no_match_model(scores, NoMatchHyperparameters()).has_matches


def test_answers_move_the_weight_of_the_feature_that_separates_them():
    features = np.tile([[1.0, 0.5], [0.0, 0.5]], (15, 1))
    log_odds = np.full(30, 3.0)
    calibration = Calibration().with_answers(log_odds, features, labels=1 - features[:, 0])
    rejected_like, accepted_like = expit(calibration.map_log_odds(log_odds[:2], features[:2]))
    assert rejected_like < 0.3
    assert accepted_like > 0.7


def test_the_precision_range_narrows_with_more_and_surer_links():
    def measure_width(probabilities):
        lower, upper = Calibration().estimate_precision_range(np.array(probabilities))
        return upper - lower

    assert measure_width([0.8] * 5) > measure_width([0.8] * 500) > measure_width([0.99] * 500)


def test_calibration_survives_the_round_trip_through_an_array():
    expected = Calibration(0.9, -0.2, answer_weights=np.array([0.5, -1.0])).as_undecided()
    np.testing.assert_equal(Calibration.from_array(expected.to_array()), expected)


def test_corrections_alone_leave_the_other_links_asserted():
    rng = np.random.default_rng(0)
    log_odds = rng.uniform(3, 12, 1000)
    features = rng.random((1000, 3))
    labels = np.append(np.zeros(20), np.full(980, np.nan))
    actual = Calibration().with_answers(log_odds, features, labels).map_log_odds(log_odds, features)
    assert (actual > 0).mean() > 0.75


def test_a_link_that_a_person_found_changes_nothing():
    calibration = Calibration().with_answers(np.array([-12.0, -1.0]), np.eye(2), np.array([1, np.nan]))
    assert not len(calibration.answer_weights)


def test_one_rejection_of_a_certain_link_changes_nothing():
    calibration = Calibration().with_answers(np.array([20.0, 18.0]), np.eye(2), np.array([0, np.nan]))
    assert not len(calibration.answer_weights)
