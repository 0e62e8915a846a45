"""Learns the Fellegi-Sunter match weights of the context columns from the links.

The u-probabilities are those of similarly named non-matches, and not of random pairs. So a column that repeats what
the name says, such as a brand, weighs little.

An absent homonym looks like a match with a wrong value, and would teach that values may differ. As in
`alignment.models.lookalikes`, noise is taken to be graded: in a column that hardly ever agrees in part, a match hardly
ever disagrees in full. Such a column is strict.
"""

import numpy as np

from graphweld.alignment.models import fellegi_sunter
from graphweld.alignment.models.fellegi_sunter import EXACT_MATCH_LEVEL, LEVEL_COUNT, LEVEL_PENALTY, MISSING_LEVEL
from graphweld.alignment.models.field_comparison import MIN_AGREEING_WEIGHT
from graphweld.alignment.models.field_dependence import MIN_AGREEING_LEVEL, FieldDependence
from graphweld.alignment.models.lookalikes import (
    BASE_MISMATCH_RATE,
    EXCESS_TOLERANCE,
    MIN_PARTIAL_LEVEL,
    MISMATCHES_PER_PARTIAL_AGREEMENT,
)
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.reconciliation.models.context_comparison import ColumnAgreement

MIN_ENTITY_COUNT = 100  # keeps the floor of the u-probabilities low in a small table
# A strict column agrees exactly in this fraction of the would-be links...
MIN_STRICT_EXACT_RATE = 0.45
# ...or, given enough agreements, in fewer where many of those links must be wrong, as among homonyms or at low overlap.
MIN_STRICT_EXACT_RATE_AT_LOW_OVERLAP = 0.2
MIN_LOW_OVERLAP_EXACT_COUNT = 15
CONTRADICTION_WEIGHT = -2.5  # a strict column contradicts a link below this match weight
MAX_PENALTY = 3  # on a level that too many links reach
MIN_EXACT_PER_PARTIAL = 3  # with as many exact agreements, values that are merely near are different values
MIN_LIFT = 2  # how many times as often as by chance an informative column agrees
MIN_COINCIDENCE_COUNT = 3  # the agreements that chance must explain, for a column to count as unrelated
MAX_UNRELATED_EXACT_RATE = 0.7  # a column that agrees more often may have one value, which the candidates share


class ContextWeights:
    """The weights of `agreements`, one for each column. They are the priors until `fit` is called.

    `pairs` are weighted by their probability from the names alone. `competitor_mask` marks the most similar names of
    each record.
    """

    def __init__(self, agreements: list[ColumnAgreement], pairs: Pairs, competitor_mask: np.ndarray) -> None:
        column_count = len(agreements)
        self._agreements = agreements
        self._pairs = pairs
        self._competitor_mask = competitor_mask
        self._levels = np.reshape([agreement.levels for agreement in agreements], (column_count, pairs.size))
        self._u_probabilities = np.tile(fellegi_sunter.PRIOR_U_PROBABILITIES, (column_count, 1))
        self._level_weights = np.tile(fellegi_sunter.PRIOR_LEVEL_WEIGHTS, (column_count, 1))
        self._dependence = FieldDependence(redundant_mask=np.zeros((column_count, column_count), bool))
        self._unrelated_mask = np.zeros(column_count, bool)
        self._strict_mask = np.zeros(column_count, bool)
        self._penalties = np.zeros((column_count, LEVEL_COUNT))
        match_probabilities = np.bincount(pairs.left, pairs.weight)
        self._would_be_weights = match_probabilities[pairs.left]
        unambiguous_fraction = pairs.weight @ (pairs.weight > 0.5) / max(len(match_probabilities), 1)
        self._min_exact_rate = max(MIN_STRICT_EXACT_RATE * unambiguous_fraction, MIN_STRICT_EXACT_RATE_AT_LOW_OVERLAP)

    def fit(self, probabilities: np.ndarray) -> None:
        """Do one M-step, from the `probabilities` of the pairs. The best pair of each record is a would-be link."""
        best_mask = np.zeros(self._pairs.size, bool)
        best_mask[sparse.argmax_per_group(self._pairs.left, probabilities)] = True
        non_match_mask = self._competitor_mask & ~best_mask
        for index, levels in enumerate(self._levels):
            present_mask = levels != MISSING_LEVEL
            u_probabilities = fellegi_sunter.estimate_u_probabilities(
                levels[present_mask & non_match_mask], max(int(present_mask.sum()), MIN_ENTITY_COUNT)
            )
            counts = np.bincount(levels[present_mask], probabilities[present_mask], LEVEL_COUNT)
            would_be_mask = present_mask & best_mask
            would_be_counts = np.bincount(levels[would_be_mask], self._would_be_weights[would_be_mask], LEVEL_COUNT)
            exact_count = would_be_counts[EXACT_MATCH_LEVEL]
            exact_rate = exact_count / max(would_be_counts.sum(), 1e-9)
            min_rate = self._min_exact_rate if exact_count >= MIN_LOW_OVERLAP_EXACT_COUNT else MIN_STRICT_EXACT_RATE
            self._unrelated_mask[index] = exact_rate < MAX_UNRELATED_EXACT_RATE and self._agrees_by_chance(index)
            self._strict_mask[index] = exact_rate > max(min_rate, MIN_LIFT * u_probabilities[EXACT_MATCH_LEVEL])
            if self._strict_mask[index]:
                max_counts = _compute_max_counts(counts[EXACT_MATCH_LEVEL], would_be_counts, u_probabilities)
                # Iterative scaling: where other columns make up for a mismatch too often, the mismatch weighs more.
                excess = counts / (EXCESS_TOLERANCE * max_counts + 1)
                self._penalties[index] = (self._penalties[index] + np.log(excess.clip(1e-9))).clip(0, MAX_PENALTY)
                counts = np.minimum(counts, max_counts)
            self._u_probabilities[index] = u_probabilities
            self._level_weights[index] = fellegi_sunter.estimate_level_weights(
                np.arange(LEVEL_COUNT), counts, u_probabilities
            )
        for index in range(len(self._levels)):
            agreeing_mask = non_match_mask & (self._compute_column_weights(index) > MIN_AGREEING_WEIGHT)
            self._dependence.fit_field(index, self._levels[:, agreeing_mask], self._u_probabilities)

    def compute_weights(self) -> np.ndarray:
        """Return the match weights, of shape (column_count, pair_count)."""
        weights = np.reshape(list(map(self._compute_column_weights, range(len(self._levels)))), self._levels.shape)
        return self._dependence.discount_weights(weights, self._levels)

    def find_contradictions(self, weights: np.ndarray) -> np.ndarray:
        """Mask the pairs that a strict column contradicts, given the result of `compute_weights`."""
        return weights[self._strict_mask].min(axis=0, initial=0) < CONTRADICTION_WEIGHT

    def _agrees_by_chance(self, index: int) -> bool:
        """Whether the entities that the names suggest have the rows' values hardly more often than any entities do."""
        levels, term_frequencies, *_ = self._agreements[index]
        weights = self._pairs.weight
        exact_mask = levels == EXACT_MATCH_LEVEL
        exact_count = weights[exact_mask].sum()
        mean_frequency = weights[exact_mask] @ term_frequencies[exact_mask] / max(exact_count, 1e-9)
        expected_count = mean_frequency * weights[levels != MISSING_LEVEL].sum()
        return bool(MIN_COINCIDENCE_COUNT < exact_count < MIN_LIFT * expected_count)

    def _compute_column_weights(self, index: int) -> np.ndarray:
        levels, term_frequencies, *_ = self._agreements[index]
        u_probabilities = self._u_probabilities[index]
        term_frequencies = np.maximum(term_frequencies, u_probabilities[EXACT_MATCH_LEVEL])
        weights = fellegi_sunter.compute_match_weights(
            levels, term_frequencies, self._level_weights[index], u_probabilities, LEVEL_PENALTY
        )
        weights -= self._penalties[index, levels] * self._strict_mask[index]
        return np.where((levels == MISSING_LEVEL) | self._unrelated_mask[index], 0, weights)


def _compute_max_counts(exact_count: float, would_be_counts: np.ndarray, u_probabilities: np.ndarray) -> np.ndarray:
    """Return how many links may have each level: the partial agreements beyond chance, and what those predict."""
    inexact = slice(EXACT_MATCH_LEVEL)
    unrelated_count = would_be_counts[:MIN_AGREEING_LEVEL].sum() / u_probabilities[:MIN_AGREEING_LEVEL].sum()
    chance_counts = unrelated_count * u_probabilities[inexact]
    partial_counts = (would_be_counts[inexact] - chance_counts - np.sqrt(chance_counts)).clip(0)
    partial_counts[:MIN_AGREEING_LEVEL] = 0
    if exact_count > MIN_EXACT_PER_PARTIAL * partial_counts.sum():
        partial_counts[:MIN_PARTIAL_LEVEL] = 0
    mismatch_count = BASE_MISMATCH_RATE * exact_count + MISMATCHES_PER_PARTIAL_AGREEMENT * partial_counts.sum()
    mismatch_shares = u_probabilities[inexact] / u_probabilities[inexact].sum()
    return np.append(partial_counts + mismatch_count * mismatch_shares, np.inf)
