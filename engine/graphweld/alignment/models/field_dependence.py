"""Counts dependent evidence once: an address, a postcode and a phone number that go together are one observation.

By the chain rule, an agreement weighs only as much as it is surprising given the stronger agreements of its pair.
"""

import numpy as np

from graphweld.alignment.models.fellegi_sunter import LEVEL_COUNT, MISSING_LEVEL

PSEUDO_COUNT = 10  # non-matches that show no dependence
MIN_DEPENDENCE = 0.01  # a lower excess probability of agreement changes no weight noticeably
MIN_AGREEING_LEVEL = 2
MAX_MATCH_PROBABILITY = 0.1  # of a pair that counts as a non-match


class FieldDependence:
    """For fields f and g and a level: how much more often than by chance non-matches that agree on f reach it in g.

    `redundant_mask` (field_count, field_count) marks the fields that are known to repeat each other. The other arrays
    have the shape (field_count, pair_count).
    """

    def __init__(self, redundant_mask: np.ndarray) -> None:
        self._redundant_mask = redundant_mask
        self._excess_probabilities = np.repeat(redundant_mask[..., None], LEVEL_COUNT, axis=2).astype(np.float32)

    def fit_field(
        self,
        field_index: int,
        levels: np.ndarray,
        u_probabilities: np.ndarray,
        match_probabilities: np.ndarray | float = 0,
        m_probabilities: np.ndarray | float = 0,
    ) -> None:
        """Learn from pairs that agree on one field. The m- and u-probabilities have a row for each field.

        If some pairs may be matches, row g of `match_probabilities` must be computed without field g. The agreement
        that those are expected to add is subtracted, and so is one standard error.
        """
        match_probabilities = np.broadcast_to(match_probabilities, levels.shape)
        field_indices, pair_indices = np.nonzero(
            (levels != MISSING_LEVEL) & (match_probabilities < MAX_MATCH_PROBABILITY)
        )
        cells = field_indices * LEVEL_COUNT + levels[field_indices, pair_indices]
        counts = np.bincount(cells, minlength=u_probabilities.size).reshape(u_probabilities.shape)
        match_counts = np.bincount(field_indices, match_probabilities[field_indices, pair_indices], len(counts))[
            :, None
        ]
        non_match_counts = counts.sum(axis=1, keepdims=True) - match_counts
        expected_counts = match_counts * m_probabilities + non_match_counts * u_probabilities
        observed, expected = np.cumsum([counts[:, ::-1], expected_counts[:, ::-1]], axis=2)
        excess = (observed - expected - np.sqrt(observed))[:, ::-1] / (non_match_counts + PSEUDO_COUNT)
        self._excess_probabilities[field_index] = np.maximum(excess, self._redundant_mask[field_index, :, None])

    def discount_weights(self, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return `weights`, each bounded by the surprisal of its level given each field that weighs more."""
        dependent_mask = self._excess_probabilities[:, :, MIN_AGREEING_LEVEL:].max(axis=2) >= MIN_DEPENDENCE
        np.fill_diagonal(dependent_mask, False)
        max_weights = -np.log(self._excess_probabilities.clip(1e-9))
        positive_masks = weights > 0
        discounted = weights.copy()
        for second in np.flatnonzero(dependent_mask.any(axis=0)):
            rows = np.flatnonzero(positive_masks[second])
            second_weights = weights[second, rows]
            second_levels = levels[second, rows]
            bounded_weights = second_weights.copy()
            for first in np.flatnonzero(dependent_mask[:, second]):
                is_stronger = (np.greater if first > second else np.greater_equal)(weights[first, rows], second_weights)
                np.minimum(
                    bounded_weights, max_weights[first, second, second_levels], out=bounded_weights, where=is_stronger
                )
            discounted[second, rows] = bounded_weights
        return discounted
