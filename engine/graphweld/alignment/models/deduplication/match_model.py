"""The Fellegi-Sunter model of two clusters, with term frequencies over clusters and a discount for dependent fields.

A field's likelihood ratio for two clusters is the mean over the pairs of their values. So a value that one record
lacks, or misspells, is supplied by the others.
"""

from typing import NamedTuple

import numpy as np

from graphweld.alignment.models import fellegi_sunter, lookalikes
from graphweld.alignment.models.deduplication.profiles import ValueComparisons, find_best_levels
from graphweld.alignment.models.deduplication.records import FieldDescription
from graphweld.alignment.models.fellegi_sunter import LEVEL_PENALTY, MISSING_LEVEL
from graphweld.alignment.models.field_dependence import FieldDependence
from graphweld.alignment.models.lookalikes import LookalikeModel
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

# Clusters are formed from the records that agree, so the prior m-probabilities keep this share of the estimate.
PRIOR_M_SHARE = 0.1
# A small table cannot show how rare a value is. If nearly all values of a field differ, it has many more possible ones.
MIN_DISTINCT_FRACTION = 0.8
MIN_DISTINCT_COUNT = 10
MIN_DISTINCT_FIELD_SIZE = 200


class FieldScores(NamedTuple):
    """Arrays of shape (field_count, pair_count)."""

    weights: np.ndarray  # in log-odds
    independent_weights: np.ndarray  # before dependent fields are discounted
    levels: np.ndarray  # of the most similar values


class MatchModel:
    """The parameters start at their priors. Call `fit_frequencies` before `score_fields`."""

    def __init__(self, descriptions: list[FieldDescription]) -> None:
        self._context_mask = np.array([description.is_context for description in descriptions], bool)
        self._name_mask = np.array([description.is_name for description in descriptions], bool)
        self._u_probabilities = np.tile(fellegi_sunter.PRIOR_U_PROBABILITIES, (len(descriptions), 1))
        self._level_weights = np.tile(fellegi_sunter.PRIOR_LEVEL_WEIGHTS, (len(descriptions), 1))
        self._term_frequencies: list[np.ndarray] = []
        # Siblings share all that describes their parents, so that is one observation.
        self._dependence = FieldDependence(redundant_mask=np.outer(self._context_mask, self._context_mask))
        self._identifying_fields = np.zeros(0, int)
        self._lookalikes = LookalikeModel(np.zeros(0, bool), is_deduplication=True)

    def fit_frequencies(self, value_matrices: list[Matrix]) -> None:
        """Count in how many clusters each value occurs, besides one of the two that are compared.

        `value_matrices` holds clusters × values for each field.
        """
        self._term_frequencies = []
        for matrix in value_matrices:
            value_counts = sparse.count_per_column(matrix)
            cluster_count = int(np.count_nonzero(np.diff(matrix.indptr)))
            if np.count_nonzero(value_counts) >= max(MIN_DISTINCT_FRACTION * matrix.nnz, MIN_DISTINCT_COUNT):
                cluster_count = max(cluster_count, MIN_DISTINCT_FIELD_SIZE)
            frequencies = fellegi_sunter.compute_term_frequency((value_counts - 1).clip(1), np.int64(cluster_count))
            self._term_frequencies.append(frequencies.astype(np.float32))

    def fit_u_probabilities(self, field_index: int, random_levels: np.ndarray, cluster_count: int) -> None:
        """Estimate the u-probabilities of a field that `cluster_count` clusters have, keeping its m-probabilities."""
        u_probabilities = fellegi_sunter.estimate_u_probabilities(random_levels, cluster_count)
        self._level_weights[field_index] += np.log(self._u_probabilities[field_index] / u_probabilities)
        self._u_probabilities[field_index] = u_probabilities

    def fit_m_probabilities(self, levels: np.ndarray, link_weights: np.ndarray) -> None:
        """Estimate the level weights from pairs of records. `link_weights` is broadcast to the shape of `levels`."""
        for index, weights in enumerate(np.broadcast_to(link_weights, levels.shape)):
            present_mask = levels[index] != MISSING_LEVEL
            self._level_weights[index] = fellegi_sunter.estimate_level_weights(
                levels[index, present_mask], weights[present_mask], self._u_probabilities[index], PRIOR_M_SHARE
            )

    def fit_dependence(self, field_index: int, levels: np.ndarray, match_probabilities: np.ndarray) -> None:
        """See `FieldDependence.fit_field`."""
        m_probabilities = np.exp(self._level_weights) * self._u_probabilities
        self._dependence.fit_field(field_index, levels, self._u_probabilities, match_probabilities, m_probabilities)

    def fit_lookalikes(self, levels: np.ndarray, link_weights: np.ndarray) -> None:
        """See `LookalikeModel.fit`."""
        identifying_mask = np.array(list(map(lookalikes.is_identifying, self._u_probabilities)), bool)
        self._identifying_fields = np.flatnonzero(identifying_mask & ~self._context_mask)
        self._lookalikes = LookalikeModel(self._name_mask[self._identifying_fields], is_deduplication=True)
        self._lookalikes.fit(self._classify_levels(levels), link_weights)

    def score_fields(self, comparisons: list[ValueComparisons], pair_count: int) -> FieldScores:
        weights = np.zeros((len(comparisons), pair_count), np.float32)
        levels = np.zeros(weights.shape, np.int8)
        for index, field in enumerate(comparisons):
            frequencies = self._term_frequencies[index]
            value_weights = fellegi_sunter.compute_match_weights(
                field.levels,
                np.maximum(frequencies[field.left_values], frequencies[field.right_values]),
                self._level_weights[index],
                self._u_probabilities[index],
                LEVEL_PENALTY,
            )
            ratios = np.bincount(field.pair_indices, field.shares * np.exp(value_weights), pair_count)
            weights[index] = np.log(np.where(ratios > 0, ratios, 1))
            levels[index] = find_best_levels(field, pair_count)
        return FieldScores(self._dependence.discount_weights(weights, levels), weights, levels)

    def compute_max_probabilities(self, levels: np.ndarray) -> np.ndarray:
        """See `LookalikeModel.compute_max_probabilities`."""
        return self._lookalikes.compute_max_probabilities(self._classify_levels(levels))

    def _classify_levels(self, levels: np.ndarray) -> np.ndarray:
        agreements = np.zeros((len(self._identifying_fields), levels.shape[1]), np.int8)
        for row, index in enumerate(self._identifying_fields):
            agreements[row] = lookalikes.classify_levels(levels[index], self._u_probabilities[index])
        return agreements
