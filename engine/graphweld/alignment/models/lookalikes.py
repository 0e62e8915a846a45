"""Bounds the probability of a pair that clearly disagrees on an identifying field, however much else it shares.

Relatives share an address, and actors an episode. Such lookalikes pass for matches whose name happens to differ, and
counting them as matches teaches that names may differ. What separates the two is that noise is graded: a field whose
values are often replaced is also often misspelled. So the rate of partial agreement predicts the rate of clear
disagreement among matches, and any excess over that is attributed to lookalikes.
"""

from enum import IntEnum

import numpy as np

from graphweld.alignment.models.fellegi_sunter import EXACT_MATCH_LEVEL, MISSING_LEVEL

MIN_PARTIAL_LEVEL = 6  # that of a typing error or an abbreviation
MAX_CHANCE_AGREEMENT = 0.03  # a level that random pairs reach more often is a mismatch
MAX_IDENTIFYING_COLLISION_RATE = 0.1  # the probability that a random pair agrees exactly in an identifying field

# The expected mismatches among matches.
BASE_MISMATCH_RATE = 0.015  # in a field without any partial agreement
MISMATCHES_PER_PARTIAL_AGREEMENT = 2.5
MAX_PARTIAL_PER_EXACT_AGREEMENT = 3  # within one source, more indicate a family of similar products, and not noise
TRUSTED_RATE_FACTOR = 2  # links that are trusted for their rich context tend to have the cleaner values
JOINT_MISMATCH_FACTOR = 3  # errors accumulate in some records, so two occur together more often than by chance
EXCESS_TOLERANCE = 2  # these rates are rough, so only a larger excess lowers a bound, which then falls with its square
PRIOR_PARTIAL_RATE = 0.15
PRIOR_LINK_COUNT = 3
TOLERANCE_PSEUDO_COUNT = 0.3  # of agreeing links; without any, not even one mismatch is tolerated


class Agreement(IntEnum):
    """The coarse outcome of comparing one field."""

    MISSING = 0
    MISMATCH = 1
    PARTIAL = 2
    EXACT = 3


def classify_levels(levels: np.ndarray, u_probabilities: np.ndarray) -> np.ndarray:
    """Map the agreement levels of one field to `Agreement` codes, given the levels' frequencies in random pairs."""
    chance_rates = np.cumsum(u_probabilities[EXACT_MATCH_LEVEL - 1 :: -1])[::-1]
    is_partial = (chance_rates <= MAX_CHANCE_AGREEMENT) & (np.arange(EXACT_MATCH_LEVEL) >= MIN_PARTIAL_LEVEL)
    code_by_level = np.append(np.where(is_partial, Agreement.PARTIAL, Agreement.MISMATCH), Agreement.EXACT)
    return np.where(levels == MISSING_LEVEL, Agreement.MISSING, code_by_level[levels]).astype(np.int8)


def is_identifying(u_probabilities: np.ndarray) -> bool:
    """Tell whether a field has enough distinct values to tell entities apart."""
    return bool(u_probabilities[EXACT_MATCH_LEVEL] <= MAX_IDENTIFYING_COLLISION_RATE)


class LookalikeModel:
    """The largest probability of a match for each pattern of one or two mismatches.

    `agreements` arrays hold the `Agreement` codes of the identifying fields, in the shape (field_count, pair_count).
    A pattern counts if it includes a field in `name_mask`. An address can change, so two other fields are a pattern
    only for a pair without names, and only in deduplication, where a field has one convention.
    """

    def __init__(self, name_mask: np.ndarray, is_deduplication: bool) -> None:
        self._name_mask = name_mask
        self._is_deduplication = is_deduplication
        self._bounds = np.ones((len(name_mask), len(name_mask)))

    @property
    def has_bounds(self) -> bool:
        return bool((self._bounds < 1).any())

    def fit(self, agreements: np.ndarray, link_weights: np.ndarray, trusted_mask: np.ndarray | bool = False) -> None:
        """Estimate the bounds from pairs whose `link_weights` are their probabilities without this model.

        The pairs in `trusted_mask` are matches whatever their fields say, so their mismatches are noise.
        """
        present = (agreements != Agreement.MISSING).astype(np.float32)
        mismatch = (agreements == Agreement.MISMATCH).astype(np.float32)
        agreeing = present - mismatch
        partial_counts = (agreements == Agreement.PARTIAL) @ link_weights
        if self._is_deduplication:
            exact_counts = (agreements == Agreement.EXACT) @ link_weights
            partial_counts = np.minimum(partial_counts, MAX_PARTIAL_PER_EXACT_AGREEMENT * exact_counts)
        partial_counts += PRIOR_LINK_COUNT * PRIOR_PARTIAL_RATE
        partial_rates = partial_counts / (agreeing @ link_weights + PRIOR_LINK_COUNT)
        trusted_weights = link_weights * trusted_mask
        trusted_rates = mismatch @ trusted_weights / (agreeing @ trusted_weights + PRIOR_LINK_COUNT)
        # Mismatches for each link that agrees.
        expected_rates = np.maximum(
            BASE_MISMATCH_RATE + MISMATCHES_PER_PARTIAL_AGREEMENT * partial_rates, TRUSTED_RATE_FACTOR * trusted_rates
        )

        # Row f, column g: the links that agree on f, which are found without g, show how often g mismatches.
        agreeing_counts = (agreeing * link_weights) @ present.T
        second_rates = np.maximum(
            expected_rates, (agreeing * link_weights) @ mismatch.T / (agreeing_counts + PRIOR_LINK_COUNT)
        )
        pattern_rates = expected_rates[:, None] * (JOINT_MISMATCH_FACTOR * second_rates).clip(max=1)
        np.fill_diagonal(pattern_rates, expected_rates)
        observed_counts = (mismatch * (link_weights - trusted_weights)) @ mismatch.T
        is_pattern = self._name_mask[:, None] | (self._is_deduplication & ~np.eye(len(agreements), dtype=bool))
        tolerated_counts = EXCESS_TOLERANCE * pattern_rates * (agreeing_counts + TOLERANCE_PSEUDO_COUNT)
        self._bounds = (tolerated_counts / (is_pattern * observed_counts + 1e-9)).clip(max=1) ** 2

    def compute_max_probabilities(self, agreements: np.ndarray) -> np.ndarray:
        """Return the bound of each pair, which is 1 if none applies."""
        mismatch_masks = agreements == Agreement.MISMATCH
        nameless_mask = (agreements[self._name_mask] == Agreement.MISSING).all(axis=0)
        max_probabilities = np.ones(agreements.shape[1])
        for first, second in np.argwhere(self._bounds < 1):
            pair_mask = mismatch_masks[first] & mismatch_masks[second] & (self._name_mask[first] | nameless_mask)
            np.minimum(max_probabilities, self._bounds[first, second], out=max_probabilities, where=pair_mask)
        return max_probabilities


def apply_max_probabilities(log_odds: np.ndarray, max_probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds of the product of two probabilities: that of `log_odds`, and `max_probabilities`.

    >>> apply_max_probabilities(np.array([30.0, 30.0]), np.array([0.2, 1.0])).round(2).tolist()
    [-1.39, 30.0]
    """
    bounded = np.flatnonzero(max_probabilities < 1)
    bounds = max_probabilities[bounded]
    log_odds = log_odds.copy()
    log_odds[bounded] = np.log(bounds) - np.logaddexp(-log_odds[bounded], np.log1p(-bounds))
    return log_odds
