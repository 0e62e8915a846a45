"""The match weights that the aligner and the record lookup share."""

import numpy as np
import pytest

from graphweld.alignment.models.fellegi_sunter import (
    EXACT_MATCH_LEVEL,
    LEVEL_COUNT,
    PRIOR_M_PROBABILITIES,
    PRIOR_U_PROBABILITIES,
    compute_match_weights,
    estimate_level_weights,
)


def test_exact_match_weight_is_the_log_of_m_over_the_term_frequency():
    term_frequencies = np.array([0.001, 0.1])
    actual = compute_match_weights(np.full(2, EXACT_MATCH_LEVEL), term_frequencies)
    assert actual == pytest.approx(np.log(PRIOR_M_PROBABILITIES[EXACT_MATCH_LEVEL] / term_frequencies))


def test_agreement_on_a_ubiquitous_value_has_no_positive_weight():
    assert compute_match_weights(np.arange(LEVEL_COUNT), np.ones(LEVEL_COUNT)).max() == 0


def test_estimated_level_weights_never_decrease():
    weights = estimate_level_weights(np.full(100, 3), np.ones(100), PRIOR_U_PROBABILITIES)
    assert (np.diff(weights) >= 0).all()
    assert np.exp(weights) @ PRIOR_U_PROBABILITIES == pytest.approx(1)
