"""Estimates the parameters of a `ClusterScorer` without labels: from candidate pairs, and later from clusters."""

import numpy as np
from scipy.special import expit

from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.deduplication.cluster_scorer import ClusterScorer, order_pairs
from graphweld.alignment.models.deduplication.clustering import Clustering, find_best_edges, find_components
from graphweld.alignment.models.deduplication.profiles import ValueComparisons, find_best_levels
from graphweld.alignment.models.hyperparameters import DeduplicatorHyperparameters
from graphweld.alignment.models.no_match import RankedScores, fit_no_match_model
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

CLUSTER_COUNT_SMOOTHING = 10  # a record of a tiny table is not a duplicate merely for lack of alternatives


class ParameterEstimator:
    """Each method updates the parameters of `scorer`, for the clusters that it currently has."""

    def __init__(self, scorer: ClusterScorer, config: DeduplicatorHyperparameters, rng: np.random.Generator) -> None:
        self._scorer = scorer
        self._config = config
        self._rng = rng
        self._copied_ids = sparse.sort_unique(scorer.list_copies().left)  # once each, however many copies they have

    def fit_u_probabilities(self) -> None:
        """Compare random pairs of records from different clusters, where each cluster is equally likely."""
        scorer = self._scorer
        for index, matrix in enumerate(scorer.records.matrices):
            entity_ids = np.flatnonzero(scorer.distinct_mask & (np.diff(matrix.indptr) > 0))
            if not len(entity_ids):
                continue
            cluster_ids = scorer.cluster_ids[entity_ids]
            shares = 1 / np.bincount(cluster_ids)[cluster_ids]
            sample_size = min(self._config.random_pair_count, len(entity_ids) ** 2)
            pairs = Pairs.from_arrays(*self._rng.choice(entity_ids, (2, sample_size), p=shares / shares.sum()))
            pairs = pairs.take(scorer.cluster_ids[pairs.left] != scorer.cluster_ids[pairs.right])
            levels = find_best_levels(scorer.records.compare_field(index, pairs), pairs.size)
            scorer.model.fit_u_probabilities(index, levels, round(shares.sum()))

    def fit_to_candidates(self, pairs: Pairs, comparisons: list[ValueComparisons]) -> None:
        """Run expectation-maximization on the initial candidate pairs."""
        scorer = self._scorer
        config = self._config
        record_counts = np.bincount(scorer.class_ids, scorer.distinct_mask)
        scorer.prior_log_odds = np.log(config.initial_duplicate_odds / (record_counts + CLUSTER_COUNT_SMOOTHING))
        for _ in range(config.em_step_count):
            scores = scorer.score_comparisons(pairs, comparisons)
            log_odds = scores.unbounded_log_odds
            calibration = self.fit_no_match(pairs._replace(weight=log_odds), Calibration())
            log_odds = calibration.map_log_odds(log_odds, scores.features)
            levels = scores.fields.levels
            is_best = np.isin(pairs.keys, order_pairs(find_best_edges(pairs._replace(weight=log_odds))).keys)
            is_best &= log_odds > 0
            scorer.model.fit_lookalikes(levels[:, is_best], expit(log_odds[is_best]))
            max_probabilities = scorer.model.compute_max_probabilities(levels)
            link_mask = expit(log_odds) * max_probabilities > 0.5
            # A link teaches about a field only in so far as it would be found without it.
            link_weights = expit(log_odds[link_mask] - scores.fields.weights[:, link_mask].clip(0))
            scorer.model.fit_m_probabilities(levels[:, link_mask], link_weights * max_probabilities[link_mask])
            self.fit_prior(pairs.take(link_mask))
        self._fit_dependence()

    def fit_no_match(self, pairs: Pairs, calibration: Calibration) -> Calibration:
        """Fit the mixture to each record's best log-odds. There are no decoys, since a runner-up may be a duplicate."""
        best_log_odds = find_best_edges(pairs).weight
        estimate = fit_no_match_model(RankedScores(best_log_odds), self._config.no_match)
        unmatched_fraction = np.count_nonzero(best_log_odds < 0) / max(len(best_log_odds), 1)
        max_penalty = self._config.max_no_match_penalty * min(2 * unmatched_fraction, 1)
        return calibration.with_no_match(estimate)._replace(max_no_match_penalty=max_penalty)

    def fit_to_clusters(self, clustering: Clustering) -> None:
        """Estimate the m-probabilities from random pairs within clusters, many of which only other records connect."""
        pairs = self._sample_cluster_mates()
        levels = self._scorer.score_records(pairs).fields.levels
        self._scorer.model.fit_m_probabilities(levels, expit(clustering.compute_link_log_odds(pairs)))
        self._fit_dependence()

    def fit_prior(self, expected_merges: Pairs) -> None:
        """Estimate, for each class, the odds that a record belongs to a particular cluster, and not to a new one."""
        scorer = self._scorer
        config = self._config
        component_ids = find_components(expected_merges, len(scorer.cluster_ids))[scorer.cluster_ids]
        class_ids = scorer.class_ids[scorer.distinct_mask]
        first_indices = np.unique(component_ids[scorer.distinct_mask], return_index=True)[1]
        class_count = len(scorer.prior_log_odds)
        cluster_counts = np.bincount(class_ids[first_indices], minlength=class_count)
        duplicate_counts = np.bincount(class_ids, minlength=class_count) - cluster_counts
        duplicate_counts += np.bincount(scorer.class_ids[self._copied_ids], minlength=class_count)
        smoothed_counts = cluster_counts + CLUSTER_COUNT_SMOOTHING
        prior_count = config.initial_duplicate_odds * CLUSTER_COUNT_SMOOTHING
        duplicate_odds = ((duplicate_counts + prior_count) / smoothed_counts).clip(*config.duplicate_odds_range)
        scorer.prior_log_odds = np.log(duplicate_odds / smoothed_counts)

    def _fit_dependence(self) -> None:
        """Measure how often clusters that agree on one field, but are probably distinct, agree on others too."""
        scorer = self._scorer
        samples = [self._sample_sorted_neighbours(matrix) for matrix in scorer.clusters.matrices]
        scores = scorer.score_clusters(Pairs.from_arrays().concatenate(*samples))
        weights = scores.fields.independent_weights
        probabilities = expit(weights.sum(axis=0) - weights + scores.prior_log_odds) * scores.max_probabilities
        sampled_fields = np.repeat(np.arange(len(samples)), [sample.size for sample in samples])
        for index, field_weights in enumerate(weights):
            pair_mask = (sampled_fields == index) & (field_weights > 0) & ~scores.incompatible_mask
            scorer.model.fit_dependence(index, scores.fields.levels[:, pair_mask], probabilities[:, pair_mask])

    def _sample_sorted_neighbours(self, profile_matrix: Matrix) -> Pairs:
        """Return pairs of clusters whose values in one field are equal, or adjacent in alphabetical order."""
        order = np.argsort(profile_matrix.indices + self._rng.random(profile_matrix.nnz))
        cluster_ids = sparse.get_row_indices(profile_matrix)[order]
        pairs = Pairs.from_arrays(cluster_ids[:-1], cluster_ids[1:])
        return order_pairs(pairs.take(self._rng.permutation(pairs.size)[: self._config.dependence_sample_size]))

    def _sample_cluster_mates(self) -> Pairs:
        """Pair each of a sample of records with a random other one of its cluster."""
        membership = self._scorer.membership
        cluster_ids = sparse.get_row_indices(membership)
        sizes = np.diff(membership.indptr)[cluster_ids]
        entries = self._rng.permutation(np.flatnonzero(sizes > 1))[: self._config.match_sample_size]
        starts = membership.indptr[cluster_ids[entries]]
        mates = starts + (entries - starts + self._rng.integers(1, sizes[entries])) % sizes[entries]
        return order_pairs(Pairs.from_arrays(membership.indices[entries], membership.indices[mates]))
