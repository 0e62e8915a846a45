"""The match weights of Fellegi and Sunter ("A theory for record linkage"), for the aligner and the record lookup.

A similarity is quantized into an agreement level. The level's m-probability is its frequency among matches, and its
u-probability that among random pairs. Its match weight is log(m / u). A missing value has the weight 0.
"""

import numpy as np
from scipy.optimize import isotonic_regression

LEVEL_THRESHOLDS = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99])  # the upper similarity bound of each level
EXACT_MATCH_LEVEL = len(LEVEL_THRESHOLDS)
LEVEL_COUNT = EXACT_MATCH_LEVEL + 1
MISSING_LEVEL = -1  # one of the entities lacks the field
# The least log-odds that each level below an exact match costs. Similar non-matches are frequent at those levels,
# which u-probabilities from random pairs do not show.
LEVEL_PENALTY = 0.5

PRIOR_M_PROBABILITIES = np.array([0.015, 0.01, 0.015, 0.02, 0.04, 0.07, 0.09, 0.09, 0.65])
PRIOR_U_PROBABILITIES = np.array([0.7, 0.17, 0.07, 0.03, 0.012, 0.006, 0.003, 0.002, 0.007])
PRIOR_LEVEL_WEIGHTS = np.log(PRIOR_M_PROBABILITIES / PRIOR_U_PROBABILITIES)
PRIOR_PAIR_COUNT = 8  # the number of observed pairs that the prior probabilities are worth
U_FLOOR_PSEUDO_COUNT = 0.3  # keeps the u-probability of a level that the sample lacks away from 0
MIN_U_PROBABILITY = U_FLOOR_PSEUDO_COUNT / 4000

MATCH_WEIGHT_SCALE = 10  # the match weight that gives a feature of 1
FREQUENCY_SMOOTHING = 10  # entities; a value is not common merely because few entities have the field


def quantize_similarity(similarities: np.ndarray) -> np.ndarray:
    """Return the agreement level of each similarity.

    >>> quantize_similarity(np.array([0.0, 0.7, 1.0])).tolist()
    [0, 5, 8]
    """
    return np.searchsorted(LEVEL_THRESHOLDS, similarities)


def compute_term_frequency(value_counts: np.ndarray, entity_counts: np.ndarray | np.integer) -> np.ndarray:
    """Return the smoothed fraction that have a value, of the `entity_counts` entities that have its field."""
    return value_counts / (entity_counts + FREQUENCY_SMOOTHING)


def compute_exact_match_weight(
    term_frequencies: np.ndarray | float,
    level_weights: np.ndarray = PRIOR_LEVEL_WEIGHTS,
    u_probabilities: np.ndarray = PRIOR_U_PROBABILITIES,
) -> np.ndarray:
    """Apply the term frequency adjustment: a value's own frequency replaces the u-probability of an exact match."""
    return level_weights[EXACT_MATCH_LEVEL] + np.log(u_probabilities[EXACT_MATCH_LEVEL] / term_frequencies)


def compute_match_weights(
    levels: np.ndarray,
    term_frequencies: np.ndarray,
    level_weights: np.ndarray = PRIOR_LEVEL_WEIGHTS,
    u_probabilities: np.ndarray = PRIOR_U_PROBABILITIES,
    level_penalty: float = 0,
) -> np.ndarray:
    """Return the match weight of each comparison. An exact match weighs more for a rare value, and at least 0.

    A partial match weighs at most as much as an exact one, less `level_penalty` for each level below it.
    """
    exact_weights = compute_exact_match_weight(term_frequencies, level_weights, u_probabilities)
    max_weights = (exact_weights - level_penalty * (EXACT_MATCH_LEVEL - levels)).clip(0)
    return np.where(levels == EXACT_MATCH_LEVEL, max_weights, np.minimum(level_weights[levels], max_weights))


def estimate_u_probabilities(random_levels: np.ndarray, entity_count: int) -> np.ndarray:
    """Return the smoothed frequency of each level, among random pairs of the `entity_count` entities with a field."""
    counts = np.bincount(random_levels, minlength=LEVEL_COUNT) + PRIOR_PAIR_COUNT * PRIOR_U_PROBABILITIES
    match_floor = U_FLOOR_PSEUDO_COUNT / entity_count * PRIOR_M_PROBABILITIES
    return (counts / counts.sum()).clip(match_floor + MIN_U_PROBABILITY)


def estimate_level_weights(
    match_levels: np.ndarray, link_weights: np.ndarray, u_probabilities: np.ndarray, prior_share: float = 0
) -> np.ndarray:
    """Return log(m / u) for each level, with m estimated from the levels that links have.

    Isotonic regression pools adjacent levels, so that closer agreement never weighs less.
    """
    counts = np.bincount(match_levels, link_weights, LEVEL_COUNT)
    counts = counts + (PRIOR_PAIR_COUNT + prior_share * counts.sum()) * PRIOR_M_PROBABILITIES
    m_probabilities = counts / counts.sum()
    return np.log(isotonic_regression(m_probabilities / u_probabilities, weights=u_probabilities).x)
