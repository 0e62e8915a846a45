"""Clusters the records of one source by rounds of merges, as in Borůvka's algorithm.

In a round, each cluster joins its most probable partner if that exceeds a threshold, which falls from round to round.
The clusters then teach the model, and are compared as wholes in the next round.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import expit, logit

from graphweld.alignment.models.attribution import PairAttribution
from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.deduplication.attribution import attribute_record_pairs
from graphweld.alignment.models.deduplication.cluster_scorer import ClusterScorer, order_pairs
from graphweld.alignment.models.deduplication.clustering import Clustering, find_best_edges, select_stars
from graphweld.alignment.models.deduplication.estimation import ParameterEstimator
from graphweld.alignment.models.field_selection import FieldSelector
from graphweld.alignment.models.hyperparameters import DeduplicatorHyperparameters
from graphweld.alignment.models.inputs import AlignmentProblem
from graphweld.alignment.models.link_model import LinkModel
from graphweld.linkage.models.assignment import CERTAIN_LOG_ODDS, LinkMarginals, ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import EventCallback, ProgressEvent, ignore_event
from graphweld.statements import MAX_INFERRED_CONFIDENCE


class Deduplicator(LinkModel):
    """Finds the duplicates in one graph.

    Clusters merge above the probability `threshold`. With `pairs_only`, a cluster has at most two records.
    """

    clustering: Clustering
    _candidates: Pairs  # of the last round, weighted by their log-odds

    def __init__(
        self,
        hyperparameters: DeduplicatorHyperparameters | None = None,
        *,
        threshold: float = 0.5,
        pairs_only: bool = False,
        seed: int = 0,
        report_event: EventCallback = ignore_event,
    ) -> None:
        self.hyperparameters = hyperparameters or DeduplicatorHyperparameters()
        self._min_log_odds = float(logit(threshold))
        self._pairs_only = pairs_only
        self._seed = seed
        self._report_event = report_event

    def fit(self, data: AlignmentProblem) -> Self:
        self.problem = data
        constraints = data.constraints
        self.field_selector = FieldSelector(data)
        self._selection = self.field_selector.select_graphs()[0]
        self.calibration = Calibration()
        self._must_link_keys = order_pairs(constraints.must_link).keys
        if constraints.answers.size:
            self._fit_to_answers()
        self._cluster_records(constraints.must_link, constraints.find_cannot_link)
        self.scored_pairs = self.score_jointly(self._list_output_pairs().keys)
        return self

    def generate_candidates(self, queries: None, top_k: int) -> Pairs:
        """Return each record with its `top_k` most similar ones, in both directions."""
        pairs = self._scorer.find_similar_records(top_k)
        return self._select_admissible_pairs(pairs.concatenate(pairs.swap_sides()).keys)

    def select_links(self, threshold: float) -> np.ndarray:
        pairs = self.scored_pairs.pairs
        cluster_pairs = self.clustering.find_cluster_pairs(pairs)
        return ((cluster_pairs.left == cluster_pairs.right) & (pairs.weight > threshold)) | (pairs.weight == 1)

    def score_jointly(self, keys: np.ndarray) -> ScoredPairs:
        pairs = self._select_admissible_pairs(keys)
        log_odds = self._compute_log_odds(pairs)
        is_certain = sparse.find_sorted_keys(self._must_link_keys, pairs.unordered_keys)[0]
        probabilities = np.where(is_certain, 1, expit(log_odds).clip(max=MAX_INFERRED_CONFIDENCE))
        no_messages = np.zeros(pairs.size)
        marginals = LinkMarginals(log_odds, no_messages, no_messages)
        return ScoredPairs(pairs._replace(weight=probabilities), np.zeros((pairs.size, 0)), marginals)

    def attribute_scores(self, scored: ScoredPairs, indices: np.ndarray) -> PairAttribution:
        log_odds = scored.marginals.log_odds[indices].clip(max=self.hyperparameters.max_explained_log_odds)
        attribution = attribute_record_pairs(self._scorer, scored.pairs.take(indices), log_odds)
        return attribution.map_value_rows(self._selection.source_rows, self._selection.source_rows)

    def _fit_to_answers(self) -> None:
        """Cluster without the review decisions, and correct the calibration by how that scores the answered pairs."""
        constraints = self.problem.constraints
        answers = constraints.answers

        def find_unanswered(pairs: Pairs) -> np.ndarray:
            return ~sparse.find_sorted_keys(answers.keys, pairs.unordered_keys)[0]

        self._cluster_records(
            constraints.must_link.take(find_unanswered(constraints.must_link)),
            lambda pairs: constraints.find_cannot_link(pairs) & find_unanswered(pairs),
        )
        pairs = order_pairs(self._list_output_pairs().concatenate(answers))
        labels = np.full(pairs.size, np.nan)
        is_listed, indices = sparse.find_sorted_keys(pairs.keys, answers.keys)
        labels[indices] = answers.weight[is_listed]
        features = self._scorer.score_records(pairs).features
        # These log-odds are calibrated already, and the next clustering fits its own no-match model.
        self.calibration = Calibration().with_answers(self._compute_log_odds(pairs), features, labels)

    def _cluster_records(self, must_link: Pairs, find_cannot_link: Callable[[Pairs], np.ndarray]) -> None:
        config = self.hyperparameters
        constraints = self.problem.constraints
        self.clustering = clustering = Clustering(len(self.problem.left), find_cannot_link, constraints.constraint_ids)
        clustering.merge_clusters(must_link._replace(weight=np.full(must_link.size, CERTAIN_LOG_ODDS)))
        clustering.merge_clusters(
            constraints.seeds._replace(weight=np.full(constraints.seeds.size, config.seed_log_odds))
        )
        self._scorer = scorer = ClusterScorer(self._selection.graph, self.problem.values)
        estimator = ParameterEstimator(scorer, config, np.random.default_rng(self._seed))
        scorer.set_clusters(clustering.cluster_ids)
        estimator.fit_u_probabilities()
        pairs = scorer.find_similar_clusters(config.initial_candidate_count)
        comparisons = scorer.clusters.compare_fields(pairs)
        scorer.set_near_copies(pairs, comparisons)
        estimator.fit_to_candidates(pairs, comparisons)
        scores = scorer.score_comparisons(pairs, comparisons)
        del comparisons
        self.calibration = estimator.fit_no_match(pairs._replace(weight=scores.unbounded_log_odds), self.calibration)

        has_changed = True
        for round_index in range(config.max_round_count):
            if not has_changed:  # the model and the candidates would stay the same
                scorer.set_clusters(clustering.cluster_ids)
                plausible_pairs = self._candidates.take(self._candidates.weight > config.min_retained_log_odds)
                pairs = order_pairs(clustering.find_cluster_pairs(plausible_pairs))
                scores = scorer.score_clusters(pairs)
            elif round_index:
                scorer.set_clusters(clustering.cluster_ids)
                if round_index == 1:
                    estimator.fit_u_probabilities()
                if round_index <= len(config.threshold_margins):
                    estimator.fit_to_clusters(clustering)
                pairs = scorer.find_similar_clusters(config.candidate_count)
                scores = scorer.score_clusters(pairs)
            self._candidates = pairs._replace(weight=scores.compute_log_odds(self.calibration))
            estimator.fit_prior(pairs.take(self._candidates.weight > 0))
            is_early_round = round_index < len(config.threshold_margins)
            margin = config.threshold_margins[round_index] if is_early_round else -np.inf
            merge_count = self._merge_best_pairs(
                self._candidates, max(margin, self._min_log_odds), allows_chains=round_index < config.chain_round_count
            )
            cluster_count = int(np.count_nonzero(clustering.get_sizes()))
            self._report_event(
                ProgressEvent("Clustering", round_index + 1, unit="round", metrics={"clusters": cluster_count})
            )
            has_changed = merge_count > config.negligible_merge_fraction * cluster_count
            if not (is_early_round or has_changed):
                break
        self._merge_copies()
        scorer.set_clusters(clustering.cluster_ids)

    def _merge_best_pairs(self, pairs: Pairs, min_log_odds: float, allows_chains: bool) -> int:
        pairs = pairs.take(pairs.weight > min_log_odds)
        pairs = pairs.take(~self.clustering.find_forbidden_merges(self.clustering.find_cluster_pairs(pairs)))
        if not self._pairs_only:
            edges = find_best_edges(pairs)
            if not allows_chains:
                edges = select_stars(edges, self._scorer.clusters.count_values())
            return self.clustering.merge_clusters(edges)
        is_single = self.clustering.get_sizes()[self.clustering.cluster_ids] == 1
        edges = find_best_edges(pairs.take(is_single[pairs.left] & is_single[pairs.right]))
        return self.clustering.merge_clusters(edges.take(np.isin(edges.swap_sides().keys, edges.keys)))

    def _merge_copies(self) -> None:
        """Merge each copy with its original, if a record with those values is specific enough to identify an entity.

        That is also the case if it was linked to a different record.
        """
        scorer = self._scorer
        copies = scorer.list_copies()
        scores = scorer.score_records(copies)
        scores = scores._replace(prior_log_odds=scores.prior_log_odds + scorer.compute_copy_bonus(copies.left))
        log_odds = scores.compute_log_odds(self.calibration._replace(max_no_match_penalty=0))  # a copy is no lookalike
        membership_log_odds = self.clustering.get_first_merge_log_odds()[copies.left]
        log_odds = np.maximum(log_odds, membership_log_odds.clip(max=self.hyperparameters.seed_log_odds))
        self._merge_best_pairs(copies._replace(weight=log_odds), self._min_log_odds, allows_chains=True)

    def _list_output_pairs(self) -> Pairs:
        """Return the links within the clusters, the given links, and the candidates that were not merged."""
        config = self.hyperparameters
        constraints = self.problem.constraints
        value_counts = np.bincount(self._selection.graph.values[:, 0], minlength=len(self.problem.left))
        representative_ids = self.clustering.choose_representatives(value_counts)
        links = self.clustering.list_links(representative_ids, config.max_complete_cluster_size)
        candidates = self._candidates.take(self._candidates.weight > config.min_listed_log_odds)
        candidates = find_best_edges(candidates).concatenate(self._scorer.list_copies())
        candidates = Pairs.from_arrays(representative_ids[candidates.left], representative_ids[candidates.right])
        return order_pairs(links.concatenate(candidates, constraints.must_link, constraints.seeds))

    def _select_admissible_pairs(self, keys: np.ndarray) -> Pairs:
        pairs = Pairs.from_keys(sparse.sort_unique(keys))
        return pairs.take((pairs.left != pairs.right) & ~self.problem.constraints.find_cannot_link(pairs))

    def _compute_log_odds(self, pairs: Pairs) -> np.ndarray:
        """Score a pair within a cluster by the merges that join it, and any other as the pair of its clusters."""
        scorer = self._scorer
        log_odds = self.clustering.compute_link_log_odds(pairs)
        cluster_pairs = self.clustering.find_cluster_pairs(pairs)
        rows = np.flatnonzero(cluster_pairs.left != cluster_pairs.right)
        cluster_pairs = cluster_pairs.take(rows)
        # A copy that was not merged has no profile, and is compared as a record.
        has_profile = np.diff(scorer.membership.indptr) > 0
        profile_mask = has_profile[cluster_pairs.left] & has_profile[cluster_pairs.right]
        cluster_scores = scorer.score_clusters(cluster_pairs.take(profile_mask))
        log_odds[rows[profile_mask]] = cluster_scores.compute_log_odds(self.calibration)
        record_scores = scorer.score_records(pairs.take(rows[~profile_mask]))
        log_odds[rows[~profile_mask]] = record_scores.compute_log_odds(self.calibration)
        log_odds[rows[self.clustering.find_forbidden_merges(cluster_pairs)]] = -CERTAIN_LOG_ODDS
        return log_odds
