"""Finds and scores the pairs of clusters that may be one entity."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.class_features import ClassFeatures, find_primary_classes
from graphweld.alignment.models.deduplication.clustering import find_components
from graphweld.alignment.models.deduplication.match_model import FieldScores, MatchModel
from graphweld.alignment.models.deduplication.profiles import FieldValues, Profiles, ValueComparisons, find_best_levels
from graphweld.alignment.models.deduplication.records import describe_fields
from graphweld.alignment.models.fellegi_sunter import MATCH_WEIGHT_SCALE
from graphweld.alignment.models.field_matching import FieldIndex
from graphweld.alignment.models.inputs import GraphArrays, ValueArrays
from graphweld.alignment.models.lookalikes import MIN_PARTIAL_LEVEL, apply_max_probabilities
from graphweld.alignment.models.text_features import compute_length_weights
from graphweld.alignment.models.value_similarity import ValueSimilarity
from graphweld.linkage.models.blocking import MAX_VISITED_POSTINGS
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.value_kind import ValueKind

INCOMPATIBLE_LOG_ODDS = -100  # of entities that an edge joins, or whose classes no entity has together
TRIGRAM_WEIGHT = 1 / 6  # in blocking, where a word has the weight 1 and about six trigrams
CONTEXT_WEIGHT = 1 / 4  # in blocking, for each step to a related entity
MAX_COPY_BONUS = 7  # in log-odds, since the words of a text are not independent


class PairScores(NamedTuple):
    """The parts of the log-odds of pairs of profiles."""

    fields: FieldScores
    prior_log_odds: np.ndarray
    incompatible_mask: np.ndarray
    max_probabilities: np.ndarray  # the bound of `LookalikeModel`

    @property
    def features(self) -> np.ndarray:
        """The field weights as features for `Calibration`, of shape (pair_count, field_count)."""
        return self.fields.weights.T / MATCH_WEIGHT_SCALE

    @property
    def unbounded_log_odds(self) -> np.ndarray:
        return self.fields.weights.sum(axis=0) + self.prior_log_odds + INCOMPATIBLE_LOG_ODDS * self.incompatible_mask

    def compute_log_odds(self, calibration: Calibration) -> np.ndarray:
        calibrated_log_odds = calibration.map_log_odds(self.unbounded_log_odds, self.features)
        return apply_max_probabilities(calibrated_log_odds, self.max_probabilities)


class ClusterScorer:
    """Of identical records only the first is counted, so that copies do not make their own values look common.

    Pairs of clusters are pairs of their ids. The attributes in the first group are set by `set_clusters`.
    """

    cluster_ids: np.ndarray  # of each entity
    membership: Matrix  # clusters × the distinct records in them
    clusters: Profiles

    prior_log_odds: np.ndarray  # by class id

    def __init__(self, graph: GraphArrays, values: ValueArrays) -> None:
        self.original_ids = graph.original_ids
        self.comparable_mask = graph.linkable_mask & graph.value_mask
        self.distinct_mask = self.comparable_mask & graph.distinct_mask
        self.descriptions = describe_fields(graph)
        self.field_index = FieldIndex(graph, len(values.kind))
        self.class_ids = find_primary_classes(graph)
        self.model = MatchModel(self.descriptions)

        similarity = ValueSimilarity(values)
        self._fields = []
        for description in self.descriptions:
            matrix = self.field_index.build_value_matrix(description.field_id)
            is_direct_text = not description.is_context and (values.kind[matrix.indices] == ValueKind.TEXT).mean() > 0.5
            self._fields.append(FieldValues(matrix, similarity, values.coordinates[:, 0], is_direct_text))
        self._values = values
        self._word_shares = _compute_word_shares(values)
        self.records = Profiles(
            self._fields, sp.eye_array(len(graph), dtype=np.float32, format="csr"), self._word_shares
        )
        self._record_tokens = _count_tokens(graph, values)
        self._edge_keys = order_pairs(Pairs.from_arrays(graph.edges[:, 0], graph.edges[:, 2])).keys
        self._classes = ClassFeatures(graph, graph)
        self._classes.fit(Pairs.from_arrays())
        self._near_copies = Pairs.from_arrays()

    def set_clusters(self, cluster_ids: np.ndarray) -> None:
        """Make these clusters the units that are searched, compared and counted."""
        is_merged = np.bincount(cluster_ids)[cluster_ids] > 1
        entity_ids = np.flatnonzero(self.distinct_mask | (self.comparable_mask & is_merged))
        shape = len(cluster_ids), len(cluster_ids)
        self.cluster_ids = cluster_ids
        self.membership = sparse.build_incidence_matrix(cluster_ids[entity_ids], self.original_ids[entity_ids], shape)
        self.clusters = Profiles(self._fields, self.membership, self._word_shares)
        self._count_values()

    def set_near_copies(self, pairs: Pairs, comparisons: list[ValueComparisons]) -> None:
        """Count those `pairs` of clusters once whose values all agree up to typing errors, merged or not."""
        value_counts = self.clusters.count_values()
        agreeing_counts = sum(find_best_levels(field, pairs.size) >= MIN_PARTIAL_LEVEL for field in comparisons)
        self._near_copies = pairs.take(
            agreeing_counts == np.maximum(value_counts[pairs.left], value_counts[pairs.right])
        )
        self._count_values()

    def _count_values(self) -> None:
        near_copies = Pairs.from_arrays(*(self.cluster_ids[ids] for ids in self._near_copies[:2]))
        group_ids = find_components(near_copies, len(self.cluster_ids))[sparse.get_row_indices(self.membership)]
        membership = sparse.build_incidence_matrix(group_ids, self.membership.indices, self.membership.shape)
        self.model.fit_frequencies([membership @ field.record_values for field in self._fields])

    def list_copies(self) -> Pairs:
        """Return each record that repeats an earlier one exactly, on the right of that one."""
        copy_ids = np.flatnonzero(self.comparable_mask & ~self.distinct_mask)
        return Pairs.from_arrays(self.original_ids[copy_ids], copy_ids)

    def find_similar_clusters(self, top_k: int) -> Pairs:
        """Return the ordered pairs of each cluster and its `top_k` nearest ones."""
        cluster_ids = np.flatnonzero(np.diff(self.membership.indptr))
        return _find_nearest_rows(self.membership[cluster_ids] @ self._record_tokens, cluster_ids, top_k)

    def find_similar_records(self, top_k: int) -> Pairs:
        """Return the ordered pairs of each record and its `top_k` nearest ones."""
        entity_ids = np.flatnonzero(self.comparable_mask)
        return _find_nearest_rows(self._record_tokens[entity_ids], entity_ids, top_k)

    def score_clusters(self, pairs: Pairs) -> PairScores:
        return self.score_comparisons(pairs, self.clusters.compare_fields(pairs))

    def score_records(self, pairs: Pairs) -> PairScores:
        return self.score_comparisons(pairs, self.records.compare_fields(pairs))

    def compute_copy_bonus(self, entity_ids: np.ndarray) -> np.ndarray:
        """Return the log-odds by which an exact copy of each record is rarer by chance than its value counts show.

        A count cannot show a probability below one in the number of records. A text that no other record has is only
        as probable as all its words together, so a repeated name is a duplicate even in a table of one column.
        """
        bonus = np.zeros(len(entity_ids))
        for field in self._fields:
            if field.is_direct_text:
                value_counts = sparse.count_per_column(field.record_values[self.distinct_mask])
                record_count = value_counts.sum() + 1
                log_frequencies = np.log((value_counts @ self._values.words).clip(1) / record_count)
                value_bonus = (-(self._values.words @ log_frequencies) - np.log(record_count)) * (value_counts == 1)
                bonus = np.maximum(bonus, field.record_values[entity_ids] @ value_bonus.clip(0))
        return bonus.clip(max=MAX_COPY_BONUS)

    def score_comparisons(self, pairs: Pairs, comparisons: list[ValueComparisons]) -> PairScores:
        fields = self.model.score_fields(comparisons, pairs.size)
        prior_log_odds = np.minimum(*(self.prior_log_odds[self.class_ids[ids]] for ids in (pairs.left, pairs.right)))
        is_adjacent = sparse.find_sorted_keys(self._edge_keys, pairs.unordered_keys)[0]
        incompatible_mask = is_adjacent | self.find_disjoint_pairs(pairs)
        return PairScores(
            fields, prior_log_odds, incompatible_mask, self.model.compute_max_probabilities(fields.levels)
        )

    def find_disjoint_pairs(self, pairs: Pairs) -> np.ndarray:
        return self._classes.find_disjoint_pairs(pairs)


def order_pairs(pairs: Pairs) -> Pairs:
    """Return the distinct pairs of different ids, sorted, and with left < right."""
    pairs = pairs.take(pairs.left != pairs.right)
    return Pairs.from_keys(sparse.sort_unique(pairs.unordered_keys))


def _find_nearest_rows(token_counts: Matrix, row_ids: np.ndarray, top_k: int) -> Pairs:
    idf = sparse.compute_idf(sparse.count_per_column(token_counts), len(row_ids) + 10)
    term_frequencies = sparse.replace_data(token_counts, np.sqrt(token_counts.data))
    vectors = sparse.normalize_rows(sparse.scale_columns(term_frequencies, idf))
    nearest = sparse.top_k_products(vectors, vectors.T.tocsr(), top_k + 1, MAX_VISITED_POSTINGS)  # and the row itself
    return order_pairs(Pairs.from_arrays(row_ids[sparse.get_row_indices(nearest)], row_ids[nearest.indices]))


def _compute_word_shares(values: ValueArrays) -> Matrix:
    """Return values × words, with IDF weights that sum to 1 in each row."""
    idf = sparse.compute_idf(sparse.count_per_column(values.words), len(values.kind) + 20)
    words = sparse.scale_columns(values.words, idf)
    return sparse.scale_rows(words, 1 / sparse.sum_rows(words).clip(1e-6))


def _count_tokens(graph: GraphArrays, values: ValueArrays) -> Matrix:
    """Return entities × words and trigrams."""
    entity_ids, _, value_ids, depths = graph.values.T
    weights = compute_length_weights(values)[value_ids] * CONTEXT_WEIGHT**depths
    record_values = sparse.build_matrix(entity_ids, value_ids, weights, (len(graph), len(values.kind)))
    return record_values @ sp.hstack([values.words, TRIGRAM_WEIGHT * values.trigrams], format="csr")
