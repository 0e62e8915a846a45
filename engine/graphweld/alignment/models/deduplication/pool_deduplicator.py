"""Finds the duplicates within sources that have been aligned with each other.

The other sources are a test. Two records that each have a counterpart of their own are separate entities, unless
several sources repeat that entity at once. So links between such records are decoys: they show how many of the others
are lookalikes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from graphweld.alignment.models.deduplication.deduplicator import Deduplicator
from graphweld.alignment.models.fellegi_sunter import MISSING_LEVEL
from graphweld.alignment.models.hyperparameters import DeduplicatorHyperparameters
from graphweld.alignment.models.lookalikes import MIN_PARTIAL_LEVEL
from graphweld.linkage.models.pairs import Pairs
from graphweld.statements import MAX_INFERRED_CONFIDENCE

# Sources that were exported from one system repeat the same entities, so a decoy stays a review candidate.
MIN_PRECISION = 0.3
# Most pools are nearly clean, and a cluster costs several times as much to compare as a record.
POOL_HYPERPARAMETERS = DeduplicatorHyperparameters(
    initial_candidate_count=3, negligible_merge_fraction=0.005, random_pair_count=4000
)


class PoolDeduplicator(Deduplicator):
    """Each record is a cluster, and `linked_mask` marks those with members from several sources.

    Further keywords are those of `Deduplicator`.
    """

    def __init__(self, linked_mask: np.ndarray, **keywords: Any) -> None:
        super().__init__(POOL_HYPERPARAMETERS, **keywords)
        self._linked_mask = linked_mask

    def _cluster_records(self, must_link: Pairs, find_cannot_link: Callable[[Pairs], np.ndarray]) -> None:
        super()._cluster_records(must_link, find_cannot_link)
        comparable_mask = self._scorer.comparable_mask
        record_count = max(int(comparable_mask.sum()), 1)
        entity_ids = np.flatnonzero(self.clustering.cluster_ids != np.arange(len(comparable_mask)))
        links = Pairs.from_arrays(self.clustering.cluster_ids[entity_ids], entity_ids)
        links = links.take(~self._find_given_pairs(links))
        link_counts = np.bincount(self._classify_pairs(links), minlength=4).reshape(2, 2)
        self._precisions = estimate_precisions(
            link_counts,
            decoy_probability=(np.count_nonzero(self._linked_mask & comparable_mask) / record_count) ** 2,
            duplicate_fraction=len(entity_ids) / record_count,
        ).ravel()

    def _compute_log_odds(self, pairs: Pairs) -> np.ndarray:
        log_odds = super()._compute_log_odds(pairs)
        rows = np.flatnonzero((log_odds > logit(MIN_PRECISION)) & ~self._find_given_pairs(pairs))
        bounds = logit(self._precisions[self._classify_pairs(pairs.take(rows))])
        log_odds[rows] = np.minimum(log_odds[rows], bounds)
        return log_odds

    def _find_given_pairs(self, pairs: Pairs) -> np.ndarray:
        constraints = self.problem.constraints
        return np.isin(pairs.unordered_keys, constraints.must_link.concatenate(constraints.seeds).unordered_keys)

    def _classify_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return 2 × (some field clearly differs) + (the pair is a decoy)."""
        levels = self._scorer.score_records(pairs).fields.levels
        has_mismatch = ((levels != MISSING_LEVEL) & (levels < MIN_PARTIAL_LEVEL)).any(axis=0)
        return 2 * has_mismatch + (self._linked_mask[pairs.left] & self._linked_mask[pairs.right])


def estimate_precisions(link_counts: np.ndarray, decoy_probability: float, duplicate_fraction: float) -> np.ndarray:
    """Return the fraction of true duplicates in each cell of `link_counts`, whose columns are non-decoys and decoys.

    A pair of lookalikes is a decoy with `decoy_probability`. A pair of duplicates is one if a second source repeats the
    entity too, which happens with about `duplicate_fraction`. Only decoys beyond those, and beyond one standard
    deviation, count as lookalikes.

    >>> estimate_precisions(np.array([[40, 0], [30, 16]]), 0.5, 0).round(2).tolist()
    [[1.0, 1.0], [0.6, 0.3]]
    """
    other_counts, decoy_counts = link_counts.T
    true_decoy_counts = duplicate_fraction * link_counts.sum(axis=1)
    false_decoy_counts = (decoy_counts - np.sqrt(decoy_counts) - true_decoy_counts).clip(0)
    false_other_counts = false_decoy_counts * (1 - decoy_probability) / max(decoy_probability, 1e-9)
    false_counts = np.column_stack([false_other_counts, false_decoy_counts])
    precisions = 1 - false_counts / np.column_stack([other_counts, decoy_counts]).clip(1)
    return precisions.clip(MIN_PRECISION, MAX_INFERRED_CONFIDENCE)
