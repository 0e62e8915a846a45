"""The method `profile`: an ensemble of small networks on the sparse features of `pair_features`."""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit, log_softmax

from graphweld.ml.sparse_mlp import MlpHyperparameters, fit_sparse_mlp
from graphweld.relation_prediction.models.pair_features import (
    ProfileFeature,
    ProfileFeatureHyperparameters,
    compute_profiles,
)
from graphweld.relation_prediction.models.problem import RelationProblem, UncalibratedScores
from graphweld.relation_prediction.models.relation_classifier import (
    MAX_ATTRIBUTED_PATTERNS,
    RelationCandidates,
    RelationClassifier,
    RelationClassifierHyperparameters,
    WeightedPattern,
)
from graphweld.runtime.parallel import run_in_threads

ATTRIBUTION_BATCH_SIZE = 500  # candidates; bounds the memory of the dense intermediate arrays


@dataclass(frozen=True)
class ProfileClassifierHyperparameters(RelationClassifierHyperparameters):
    features: ProfileFeatureHyperparameters = field(default_factory=ProfileFeatureHyperparameters)
    fold_count: int = 8  # one network for each; more folds reduce the variance of the ensemble, and take longer
    # Narrow and briefly trained, because there is one network for each fold.
    network: MlpHyperparameters = field(
        default_factory=lambda: MlpHyperparameters(hidden_dim=32, learning_rate=0.055, dropout=0.2, min_epochs=3)
    )


class ProfileClassifier(RelationClassifier[ProfileClassifierHyperparameters]):
    """Trains one network for each cross-validation fold, so that every example has a held-out score.

    The queries are scored with the mean log-odds of all the networks.
    """

    def _fit_scores(self, problem: RelationProblem) -> UncalibratedScores:
        hyperparameters = self.hyperparameters
        examples = problem.examples
        all_pairs = examples.pairs.concatenate(problem.queries)
        profiles = compute_profiles(problem.graph, problem.literals, all_pairs, examples.size, hyperparameters.features)
        example_features = profiles.matrix[: examples.size]
        self._query_features = profiles.matrix[examples.size :]
        self._feature_keys = profiles.feature_keys
        self._class_count = problem.class_count

        targets_by_label = 2 * np.eye(problem.class_count, dtype=np.float32) - 1
        targets_by_label[-1, :-1] = 0  # negative examples train only the output for "none of these"
        targets = sp.csr_array(targets_by_label)[examples.labels]
        fold_ids = examples.pairs.assign_folds(hyperparameters.fold_count)
        fit_network = partial(fit_sparse_mlp, example_features, targets)
        self._networks = run_in_threads(
            partial(fit_network, np.flatnonzero(fold_ids != fold_id), rng, hyperparameters.network)
            for fold_id, rng in enumerate(np.random.default_rng(self.seed).spawn(hyperparameters.fold_count))
        )

        held_out_scores = np.zeros(targets.shape)
        for fold_id, network in enumerate(self._networks):
            fold_mask = fold_ids == fold_id
            held_out_scores[fold_mask] = _compute_log_probabilities(network(example_features[fold_mask]))
        query_log_odds = np.mean([network(self._query_features) for network in self._networks], axis=0)
        return UncalibratedScores(np.arange(examples.size), held_out_scores, _compute_log_probabilities(query_log_odds))

    def _attribute_patterns(
        self, candidates: RelationCandidates, competitor_indices: np.ndarray
    ) -> list[list[WeightedPattern]]:
        patterns: list[list[WeightedPattern]] = []
        one_hot = np.eye(self._class_count)
        for batch in np.array_split(np.arange(candidates.size), candidates.size // ATTRIBUTION_BATCH_SIZE + 1):
            features = self._query_features[candidates.query_indices[batch]]
            output_weights = one_hot[candidates.class_indices[batch]] - one_hot[competitor_indices[batch]]
            output_weights[output_weights[:, -1] != 0, :-1] = 0  # one output alone decides on "none of these"
            contributions = np.mean(
                [network.compute_contributions(features, output_weights) for network in self._networks], axis=0
            )
            for start, stop in pairwise(features.indptr):
                order = np.argsort(-np.abs(contributions[start:stop]), kind="stable")
                top_entries = start + order[:MAX_ATTRIBUTED_PATTERNS]
                top_features = map(ProfileFeature._make, self._feature_keys[features.indices[top_entries]].tolist())
                patterns.append(list(zip(top_features, contributions[top_entries].tolist(), strict=True)))
        return patterns


def _compute_log_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Normalize a network's outputs. The last gives P(none); the others are conditional on there being a relation."""
    relation_scores = log_softmax(log_expit(log_odds[:, :-1]), axis=1) + log_expit(-log_odds[:, -1:])
    return np.column_stack([relation_scores, log_expit(log_odds[:, -1])])
