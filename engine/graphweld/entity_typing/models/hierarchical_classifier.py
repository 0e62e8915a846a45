"""Learns the classes from a graph's typed entities, with an ensemble of networks that have one hidden layer.

Each class is learned only among the members of its parents, so a prediction stops at the depth where the evidence does.
The typed entities are split into folds. A typed entity is scored by the network that was not trained on its fold, and
any other entity by the mean of all networks.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from graphweld.entity_typing.models.entailment import EntailmentData, EntailmentHyperparameters, EntailmentTyper
from graphweld.entity_typing.models.novelty import NoveltyData, NoveltyDetector, NoveltyHyperparameters
from graphweld.entity_typing.models.typer import EntityFeatures, EntityTyper
from graphweld.ml import sparse, sparse_mlp
from graphweld.ml.logistic import fit_platt_scaling
from graphweld.ml.sparse import Matrix
from graphweld.runtime.parallel import run_in_threads

NO_FOLD = -1
MAX_LOG_ODDS = 20  # keeps products of probabilities within float32


@dataclass(frozen=True)
class HierarchicalTyperHyperparameters:
    # More folds give each network more of the examples, and cost proportionally more time.
    fold_count: int = 4
    # One small layer keeps training fast. The high dropout of features prepares it for entities with few facts.
    network: sparse_mlp.MlpHyperparameters = field(
        default_factory=lambda: sparse_mlp.MlpHyperparameters(
            hidden_dim=128, learning_rate=0.15, dropout=0.4, min_epochs=2
        )
    )
    # Bounds the training time on a large graph.
    max_example_count: int = 200_000
    # These examples are in no fold, so they calibrate the mean of all networks, which scores the untyped entities.
    held_out_fraction: float = 0.05
    # Fewer held-out examples would give a noisy calibration, so all examples calibrate out of fold instead.
    min_held_out_count: int = 100
    # Only scores below this magnitude calibrate, because the decisions are made in that range.
    max_calibration_log_odds: float = 3
    novelty: NoveltyHyperparameters = field(default_factory=NoveltyHyperparameters)
    entailment: EntailmentHyperparameters = field(default_factory=EntailmentHyperparameters)


class HierarchicalTyperData(NamedTuple):
    """The graph must have a typed entity."""

    graph: EntailmentData
    entity_features: EntityFeatures


class HierarchicalTyper(EntityTyper[HierarchicalTyperData]):
    """A class's probability is the higher of the networks' and of `EntailmentTyper`'s."""

    def __init__(self, seed: int = 0, hyperparameters: HierarchicalTyperHyperparameters | None = None) -> None:
        self.seed = seed
        self.hyperparameters = hyperparameters or HierarchicalTyperHyperparameters()

    def fit(self, data: HierarchicalTyperData) -> Self:
        graph, entity_features = data
        self.problem = graph.problem
        self._entailment: EntailmentTyper | None = None
        if graph.terms.domains_and_ranges.nnz:
            self._entailment = EntailmentTyper(self.hyperparameters.entailment).fit(graph)
        self._fit_networks(entity_features.matrix)
        property_relations = graph.entity_relations[:, : 2 * len(graph.terms)]
        novelty_data = NoveltyData(self.problem.known_classes, property_relations, entity_features)
        self.known_probabilities = (
            NoveltyDetector(self.seed, self.hyperparameters.novelty).fit(novelty_data).predict_known()
        )
        self._network_feature_count = len(entity_features.relation_ids)
        self.features = sp.hstack([entity_features.matrix, graph.entity_relations], format="csr")
        relation_ids = np.arange(graph.entity_relations.shape[1])
        self.feature_relations = np.concatenate([entity_features.relation_ids, relation_ids])
        return self

    def compute_probabilities(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        scores = self._compute_scores(features[:, : self._network_feature_count], entity_ids)
        log_odds = (self._platt_slope * scores + self._platt_intercept).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        probabilities = self.problem.taxonomy.apply_chain_rule(expit(log_odds), self.problem.known_classes[entity_ids])
        probabilities = probabilities * self.get_known_probabilities(entity_ids)
        if self._entailment is None:
            return probabilities
        entailed = self._entailment.compute_probabilities(features[:, self._network_feature_count :], entity_ids)
        return np.maximum(probabilities, entailed)

    def _fit_networks(self, features: Matrix) -> None:
        config = self.hyperparameters
        rng = np.random.default_rng(self.seed)
        example_ids = rng.permutation(np.flatnonzero(self.problem.typed_mask))[: config.max_example_count]
        held_out_count = int(config.held_out_fraction * len(example_ids))
        if held_out_count < config.min_held_out_count:
            held_out_count = 0
        self._fold_by_entity = np.full(features.shape[0], NO_FOLD)
        training_ids = example_ids[held_out_count:]
        self._fold_by_entity[training_ids] = np.arange(len(training_ids)) % config.fold_count

        examples = features[example_ids]
        example_classes = self.problem.known_classes[example_ids]
        # A target is 1 for a class that the entity has, -1 for any other whose parents it has, and otherwise absent.
        targets = 2 * example_classes - self.problem.taxonomy.find_applicable_classes(example_classes)
        example_folds = self._fold_by_entity[example_ids]

        def fit_network(fold: int, fold_rng: np.random.Generator) -> sparse_mlp.SparseMlp:
            rows = np.flatnonzero((example_folds != fold) & (example_folds != NO_FOLD))
            return sparse_mlp.fit_sparse_mlp(examples, targets, rows, fold_rng, config.network)

        self._networks = run_in_threads(
            partial(fit_network, fold, fold_rng) for fold, fold_rng in enumerate(rng.spawn(config.fold_count))
        )
        calibration_rows = slice(held_out_count or len(example_ids))
        calibration_ids = example_ids[calibration_rows]
        self._fit_calibration(features[calibration_ids], calibration_ids, targets[calibration_rows])

    def _fit_calibration(self, features: Matrix, entity_ids: np.ndarray, targets: Matrix) -> None:
        scores = self._compute_scores(features, entity_ids)[sparse.get_row_indices(targets), targets.indices]
        uncertain_mask = np.abs(scores) < self.hyperparameters.max_calibration_log_odds
        self._platt_slope, self._platt_intercept = fit_platt_scaling(
            scores[uncertain_mask], targets.data[uncertain_mask] > 0, np.ones(uncertain_mask.sum())
        )

    def _compute_scores(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        """Return entities × classes: the uncalibrated log-odds of each class, given its parents."""
        scores = np.zeros((len(entity_ids), len(self.problem.taxonomy)), np.float32)
        folds = self._fold_by_entity[entity_ids]
        for fold, network in enumerate(self._networks):
            rows = np.flatnonzero((folds == fold) | (folds == NO_FOLD))
            scores[rows] += network(features[rows])
        scores[folds == NO_FOLD] /= len(self._networks)
        return scores
