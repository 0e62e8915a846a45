"""The method `boundary`, from "Relationship Matching of Data Sources: A Graph-Based Approach".

The features of a pair are the discriminative frequent subgraphs that occur in its boundary graph.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_expit

from graphweld.ml.classifiers import fit_classifier
from graphweld.relation_prediction.models import boundary_graph, gspan
from graphweld.relation_prediction.models.calibration import CalibrationHyperparameters
from graphweld.relation_prediction.models.examples import LabeledPairs, SamplingHyperparameters
from graphweld.relation_prediction.models.gspan import GraphDatabase, MiningLimits, MiningResult
from graphweld.relation_prediction.models.problem import RelationProblem, UncalibratedScores
from graphweld.relation_prediction.models.relation_classifier import (
    MAX_ATTRIBUTED_PATTERNS,
    RelationCandidates,
    RelationClassifier,
    RelationClassifierHyperparameters,
    WeightedPattern,
)
from graphweld.relation_prediction.models.typed_graph import EntityPairs, TypedGraph
from graphweld.runtime.parallel import parallel_map

FEATURE_BATCH_SIZE = 1000  # pairs whose boundary graphs are in memory at once


@dataclass(frozen=True)
class BoundaryClassifierHyperparameters(RelationClassifierHyperparameters):
    # Fewer examples than by default, because each needs a boundary graph and subgraph matching.
    sampling: SamplingHyperparameters = field(
        default_factory=lambda: SamplingHyperparameters(max_examples_per_relation=1000)
    )
    # The published method has no embedding.
    calibration: CalibrationHyperparameters = field(
        default_factory=lambda: CalibrationHyperparameters(allows_embedding=False)
    )
    classifier_name: str = "trees"  # for `fit_classifier`; the paper uses both trees and a neural network
    max_depth: int = 2  # of a boundary graph, whose size is exponential in it
    max_degree: int = 10  # of a node in a boundary graph; bounds the cost of hubs
    fold_count: int = 5  # one fold is held out for calibration, and the others are trained on
    min_support: float = 0.1  # the proportion of a class's graphs that makes a pattern frequent; less mines longer
    max_mined_graphs: int = 300  # of one class; trades the precision of the supports against mining time
    max_selected_patterns: int = 1000  # bounds the time of subgraph matching and of training
    # For each class. This many edge visits take about half a minute.
    mining_limits: MiningLimits = field(
        default_factory=lambda: MiningLimits(max_edges=3, max_patterns=2000, max_edge_visits=200_000_000)
    )


class BoundaryClassifier(RelationClassifier[BoundaryClassifierHyperparameters]):
    """One-versus-rest classifiers on the Boolean occurrences of mined patterns."""

    def fit_patterns(self, graph: TypedGraph, examples: LabeledPairs, class_count: int) -> None:
        """Mine the patterns and train on all of `examples`, without calibration, as the paper does."""
        hyperparameters = self.hyperparameters
        self._graph = graph
        self._select_patterns(examples, class_count)
        features = self.compute_features(examples.pairs)
        class_masks = [examples.labels == label for label in range(class_count)]
        self._classifiers = [
            fit_classifier(hyperparameters.classifier_name, features.astype(np.float32), class_mask, self.seed)
            for class_mask in class_masks
        ]
        self._smoothed_supports = np.array([(features[mask].sum(0) + 1) / (mask.sum() + 2) for mask in class_masks])

    def compute_features(self, pairs: EntityPairs) -> np.ndarray:
        """Return a Boolean (pair_count, pattern_count + 1) matrix of occurrences.

        The last column is constant, so that the classifiers have an input even if no pattern was selected.
        """
        occurrences = []
        for start in range(0, pairs.size + 1, FEATURE_BATCH_SIZE):
            batch = pairs.take(slice(start, start + FEATURE_BATCH_SIZE))
            occurrences.append(gspan.find_occurrences(self._build_database(batch), self._patterns, batch.size))
        return np.column_stack([np.concatenate(occurrences), np.ones(pairs.size, bool)])

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Return the uncalibrated log-probabilities, of shape (pair_count, class_count)."""
        log_odds = [classifier(features.astype(np.float32)) for classifier in self._classifiers]
        return log_expit(np.stack(log_odds, axis=1))

    def get_reached_limits(self) -> dict[str, int]:
        limits = self.hyperparameters.mining_limits._asdict()
        return {name: value for name, value in limits.items() if name in self._reached_limit_names}

    def _fit_scores(self, problem: RelationProblem) -> UncalibratedScores:
        held_out_mask = problem.examples.pairs.assign_folds(self.hyperparameters.fold_count) == 0
        self.fit_patterns(problem.graph, problem.examples.take(~held_out_mask), problem.class_count)
        held_out_scores = self.score_features(self.compute_features(problem.examples.pairs.take(held_out_mask)))
        self._query_features = self.compute_features(problem.queries)
        self._query_scores = self.score_features(self._query_features)
        return UncalibratedScores(np.flatnonzero(held_out_mask), held_out_scores, self._query_scores)

    def _attribute_patterns(
        self, candidates: RelationCandidates, competitor_indices: np.ndarray
    ) -> list[list[WeightedPattern]]:
        """Ablate the patterns cumulatively, by descending support ratio. Each weighs the margin that it takes away."""
        query_indices, class_indices = candidates
        features = self._query_features[query_indices]
        scores = self._query_scores[query_indices]
        rows = np.arange(candidates.size)
        support_ratios = self._smoothed_supports[class_indices] / self._smoothed_supports[competitor_indices]
        log_ratios = np.where(features, np.log(support_ratios), 0)[:, :-1]
        patterns: list[list[WeightedPattern]] = [[] for _ in rows]
        for pattern_indices in np.argsort(-log_ratios, axis=1, kind="stable")[:, :MAX_ATTRIBUTED_PATTERNS].T:
            ablated_rows = np.flatnonzero(log_ratios[rows, pattern_indices] > 0)
            features[ablated_rows, pattern_indices[ablated_rows]] = False
            ablated_scores = self.score_features(features)
            score_drops = scores - ablated_scores
            scores = ablated_scores
            for row in ablated_rows.tolist():
                weight = score_drops[row, class_indices[row]] - score_drops[row, competitor_indices[row]]
                patterns[row].append((self._patterns[pattern_indices[row]], weight))
        return [sorted(weighted_patterns, key=lambda item: -abs(item[1])) for weighted_patterns in patterns]

    def _build_database(self, pairs: EntityPairs) -> GraphDatabase:
        hyperparameters = self.hyperparameters
        return boundary_graph.extract_boundary_graphs(
            self._graph, pairs, hyperparameters.max_depth, hyperparameters.max_degree
        ).to_database()

    def _select_patterns(self, examples: LabeledPairs, class_count: int) -> None:
        """Mine a sample of each class's boundary graphs, and keep the most discriminative patterns."""
        hyperparameters = self.hyperparameters
        indices_by_class = [
            np.flatnonzero(examples.labels == label)[: hyperparameters.max_mined_graphs] for label in range(class_count)
        ]
        databases = [self._build_database(examples.pairs.take(indices)) for indices in indices_by_class]
        results = list(parallel_map(_mine_class, databases, hyperparameters.min_support, hyperparameters.mining_limits))
        self._reached_limit_names = {name for result in results for name in result.reached_limits}
        patterns = sorted({pattern for result in results for pattern in result.support_by_pattern})

        sample = examples.take(np.concatenate(indices_by_class))
        occurrences = gspan.find_occurrences(self._build_database(sample.pairs), patterns, sample.size)
        class_masks = (sample.labels == label for label in range(class_count))
        supports = np.array([occurrences[mask].sum(0) / max(mask.sum(), 1) for mask in class_masks])
        scores = _score_discriminativeness(supports, hyperparameters.min_support)
        selected_count = min(hyperparameters.max_selected_patterns, np.count_nonzero(scores))
        self._patterns = [patterns[index] for index in np.argsort(-scores, kind="stable")[:selected_count]]


def _mine_class(database: GraphDatabase, min_support: float, limits: MiningLimits) -> MiningResult:
    """Mine the frequent patterns that contain an anchor."""
    min_graph_count = max(2, round(min_support * len(np.unique(database.graph_ids))))
    return gspan.mine_patterns(database, min_graph_count, limits, boundary_graph.ANCHOR_LABELS)


def _score_discriminativeness(supports: np.ndarray, min_support: float) -> np.ndarray:
    """Score each pattern by the margin between its two highest relative `supports` (class_count, pattern_count).

    The score is 0 unless the pattern is frequent in one class, and in every other either infrequent or less than half
    as frequent. The relations are compared with each other, and the last class, "none of these", with their mean.
    """
    relation_supports = supports[:-1]
    pooled_supports = np.concatenate([relation_supports.mean(0, keepdims=True), supports[-1:]])
    scores = np.zeros(supports.shape[1])
    for compared_supports in (relation_supports, pooled_supports):
        if len(compared_supports) > 1:
            second_highest, highest = np.sort(compared_supports, axis=0)[-2:]
            is_discriminative = (highest >= min_support) & (second_highest < np.maximum(min_support, highest / 2))
            scores = np.maximum(scores, (highest - second_highest) * is_discriminative)
    return scores
