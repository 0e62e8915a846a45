"""Open-set recognition: the probability that an entity belongs to any class that has typed examples.

A classifier must choose among the classes that it has seen, so it calls a person a film if both have a name and a
country. The detector measures how rarely an entity's relations and words occur among the typed entities, and how much
of a class's usual relations the entity has. A logistic model combines those signals. It is fitted by holding out one
top-level class at a time, which only changes counts, so no classifier is trained again.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from graphweld.entity_typing.models.typer import CELLS_PER_BATCH, NAME_RELATION, EntityFeatures
from graphweld.ml import sparse
from graphweld.ml.logistic import fit_logistic_regression
from graphweld.ml.sparse import Matrix

MIN_COVERAGE = 0.01  # a feature with this relative coverage, or a lower one, has the novelty 1
MIN_PROFILE_PROPORTION = 0.2  # a relation that fewer members have is not part of a class's profile
# The prior mean of the weights, in the order of `_compute_signals`. It matters only with few typed entities.
PRIOR_WEIGHTS = (-3.0, 3.0, 4.0, -4.0, 1.0, 1.0)


@dataclass(frozen=True)
class NoveltyHyperparameters:
    # Simulated entities of a known class, and as many of a held-out one. The model has few weights.
    sample_count: int = 4000
    # Untyped entities often have fewer facts than typed ones, so this fraction of the samples loses half its relations.
    sparse_fraction: float = 0.4
    # This fraction of the known samples gains a relation that no typed entity has, as entities from another file do.
    extended_fraction: float = 0.1
    # This fraction of the known samples has unfamiliar words and neighbours, as entities from another region do.
    shifted_fraction: float = 0.03
    # Up to this proportion of a held-out sample's relations stay familiar, as if another class had them too.
    max_shared_proportion: float = 0.6
    # The proportion of novel entities is estimated within these bounds, so that a single one is still recognised, and
    # that many of them do not lower the confidence of all others.
    min_novel_proportion: float = 0.05
    max_novel_proportion: float = 0.3
    proportion_iteration_count: int = 20
    # The probability is capped unless some relation has this relative coverage. Otherwise, if only people are typed,
    # every town could be a person.
    min_relative_coverage: float = 0.1
    # An entity of another graph that has this part of a class's profile shows how far the two schemas overlap.
    min_typical_coverage: float = 0.7
    max_unmatched_proportion: float = 0.7  # a higher one would leave no signal
    prior_precision: float = 1.0
    calibration_rounds: int = 2  # the second round moves the prior to the result of the first


class NoveltyData(NamedTuple):
    """At least one entity must have a class."""

    entity_classes: Matrix  # entities × classes, with superclasses
    entity_relations: Matrix  # entities × the relations of properties
    entity_features: EntityFeatures | None = None  # words and neighbours


class _Coverage:
    """For each column of an entity matrix, how often its entities are typed, relative to all entities."""

    def __init__(self, matrix: Matrix, group_members: Matrix) -> None:
        incidence = sparse.replace_data(matrix, 1)
        self._group_counts = (group_members @ incidence).tocsr()
        self._group_counts.sort_indices()
        self._group_sizes = sparse.sum_rows(group_members)
        self._entity_count = matrix.shape[0]
        self._typed_counts = self._group_counts.sum(0)
        self._entity_counts = sparse.count_per_column(matrix)
        self.values = self._compute_coverage(self._typed_counts, self._entity_counts, self._group_sizes.sum())

    def compute_without_entity(self, column_ids: np.ndarray) -> np.ndarray:
        """Return the coverage of `column_ids` if one of their typed entities were untyped."""
        typed_total = self._group_sizes.sum() - 1
        return self._compute_coverage(self._typed_counts[column_ids] - 1, self._entity_counts[column_ids], typed_total)

    def compute_without_group(self, column_ids: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
        """Return the coverage of each of `column_ids` if all members of the corresponding group were untyped."""
        typed_counts = self._typed_counts[column_ids] - sparse.get_entries(self._group_counts, group_ids, column_ids)
        typed_totals = self._group_sizes.sum() - self._group_sizes[group_ids]
        return self._compute_coverage(typed_counts, self._entity_counts[column_ids], typed_totals)

    def _compute_coverage(
        self, typed_counts: np.ndarray, entity_counts: np.ndarray, typed_total: np.ndarray
    ) -> np.ndarray:
        expected_counts = entity_counts.clip(1) * np.maximum(typed_total, 1) / self._entity_count
        return (typed_counts / expected_counts).clip(max=1)


class _Observations(NamedTuple):
    """What the signals of a batch of entities are computed from. A novelty runs from 0 to 1."""

    relations: Matrix  # entities × relations
    relation_coverage: np.ndarray  # of each entry of `relations`
    familiar_relations: Matrix  # entities × the relations of the class profiles, weighted from 0 to 1
    extended_mask: np.ndarray  # the entities that have a further relation with the novelty 1
    feature_novelty: np.ndarray  # (entity_count, 2): of the name, and of the values and neighbours


class NoveltyDetector:
    """`fit` counts the features of the typed entities. Each prediction fits the logistic model for its own setting."""

    def __init__(self, seed: int = 0, hyperparameters: NoveltyHyperparameters | None = None) -> None:
        self.seed = seed
        self.hyperparameters = hyperparameters or NoveltyHyperparameters()

    def fit(self, data: NoveltyData) -> Self:
        self._data = data
        self._typed_ids = np.flatnonzero(np.diff(data.entity_classes.indptr))
        self._group_ids = _assign_groups(data.entity_classes[self._typed_ids])
        shape = self._group_ids.max() + 1, data.entity_relations.shape[0]
        group_members = sparse.build_incidence_matrix(self._group_ids, self._typed_ids, shape)
        self._relation_coverage = _Coverage(data.entity_relations, group_members)
        if data.entity_features:
            self._feature_coverage = _Coverage(data.entity_features.matrix, group_members)
        self._specificities = 1 - sparse.count_per_column(data.entity_relations) / shape[1]
        self._profiles = _compute_class_profiles(data.entity_classes, data.entity_relations)
        return self

    def predict_known(self) -> np.ndarray:
        """Return, for each entity of the fitted data, the probability that it has one of the known classes."""
        probabilities = np.ones(self._data.entity_classes.shape[0], np.float32)
        entity_ids = np.flatnonzero(np.diff(self._data.entity_classes.indptr) == 0)
        relations = self._data.entity_relations[entity_ids]
        coverage = self._relation_coverage.values[relations.indices]
        familiar_relations = sparse.replace_data(relations, 1 - _compute_novelty(coverage))
        feature_novelty = np.zeros((len(entity_ids), 2))
        if self._data.entity_features:
            features = self._data.entity_features.matrix[entity_ids]
            feature_coverage = self._feature_coverage.values[features.indices]
            feature_novelty = self._average_feature_novelty(features, feature_coverage, familiar_relations)
        observations = _Observations(
            relations, coverage, familiar_relations, np.zeros(len(entity_ids)), feature_novelty
        )
        upper_bounds = _find_row_maxima(relations, coverage) / self.hyperparameters.min_relative_coverage
        probabilities[entity_ids] = np.minimum(self._predict(observations, unmatched_proportion=0), upper_bounds)
        return probabilities

    def predict_known_in_graph(self, graph_relations: Matrix, transfer_weights: Matrix) -> np.ndarray:
        """Like `predict_known`, for the entities of another graph, whose schema may differ.

        `transfer_weights` is its relations × the fitted relations. A row's sum is the probability of a counterpart.
        """
        entity_count = graph_relations.shape[0]
        coverage = (transfer_weights @ self._relation_coverage.values).clip(max=1)[graph_relations.indices]
        counterparts = graph_relations @ sparse.scale_columns(transfer_weights, self._relation_coverage.values)
        familiar_relations = sparse.replace_data(counterparts, counterparts.data.clip(max=1))
        observations = _Observations(
            graph_relations, coverage, familiar_relations, np.zeros(entity_count), np.zeros((entity_count, 2))
        )
        return self._predict(observations, self._estimate_unmatched_proportion(observations)).astype(np.float32)

    def _estimate_unmatched_proportion(self, observations: _Observations) -> float:
        """Return how often a relation lacks a counterpart, among the entities that have most of a class's profile.

        One relation of each such entity is not counted, because it was selected for having a counterpart.
        """
        config = self.hyperparameters
        profiles = sparse.scale_columns(self._profiles, 1 / self._profiles.sum(0).clip(1e-9))
        typical_mask = _find_best_products(observations.familiar_relations, profiles) > config.min_typical_coverage
        entry_mask = typical_mask[sparse.get_row_indices(observations.relations)]
        unmatched_count = (1 - observations.relation_coverage[entry_mask]).sum()
        return min(unmatched_count / max(entry_mask.sum() - typical_mask.sum(), 1), config.max_unmatched_proportion)

    def _predict(self, observations: _Observations, unmatched_proportion: float) -> np.ndarray:
        """Estimate the proportion of novel entities by EM (Saerens et al., 2002), and apply it as the prior."""
        config = self.hyperparameters
        log_likelihood_ratios = self._compute_signals(observations) @ self._fit_weights(unmatched_proportion)
        proportion = config.min_novel_proportion
        for _ in range(config.proportion_iteration_count):
            novel_probabilities = expit(log_likelihood_ratios + logit(proportion))
            proportion = novel_probabilities.sum() / max(len(novel_probabilities), 1)
            proportion = np.clip(proportion, config.min_novel_proportion, config.max_novel_proportion)
        return 1 - novel_probabilities

    def _fit_weights(self, unmatched_proportion: float) -> np.ndarray:
        """Fit the log-likelihood ratio of a held-out class. A known entity's relation is unfamiliar that often."""
        config = self.hyperparameters
        rng = np.random.default_rng(self.seed)
        typed_count = len(self._typed_ids)
        rates = np.bincount(self._group_ids)[self._group_ids] ** -0.5  # so that one large class does not dominate
        sample = rng.choice(typed_count, config.sample_count, p=rates / rates.sum())
        known, novel = (
            self._simulate_entities(
                self._typed_ids[sample], self._group_ids[sample], is_novel, unmatched_proportion, rng
            )
            for is_novel in (False, True)
        )
        signals = np.vstack([self._compute_signals(known), self._compute_signals(novel)])
        labels = np.repeat([False, True], config.sample_count)
        sample_weights = np.full(len(labels), min(typed_count / config.sample_count, 1))
        weights = np.array(PRIOR_WEIGHTS)
        for _ in range(config.calibration_rounds):
            weights = fit_logistic_regression(signals, labels, sample_weights, weights, config.prior_precision)
        return weights

    def _simulate_entities(
        self,
        entity_ids: np.ndarray,
        group_ids: np.ndarray,
        is_novel: bool,
        unmatched_proportion: float,
        rng: np.random.Generator,
    ) -> _Observations:
        """Observe typed entities as if they were untyped: alone or, with `is_novel`, along with their whole group."""
        config = self.hyperparameters
        sample_count = len(entity_ids)
        relations = self._data.entity_relations[entity_ids]
        drop_proportions = 0.5 * (rng.random(sample_count) < config.sparse_fraction)
        relations = sparse.filter_entries(relations, ~_sample_entries(relations, drop_proportions, rng))
        coverage = self._relation_coverage.compute_without_entity(relations.indices)
        extended_mask = (rng.random(sample_count) < config.extended_fraction) & (not is_novel)
        if is_novel:
            shared_mask = _sample_entries(relations, rng.uniform(0, config.max_shared_proportion, sample_count), rng)
            entry_groups = group_ids[sparse.get_row_indices(relations)]
            held_out_coverage = self._relation_coverage.compute_without_group(relations.indices, entry_groups)
            coverage = np.where(shared_mask, coverage, held_out_coverage)
        else:
            coverage *= rng.random(relations.nnz) >= unmatched_proportion
        familiar_relations = sparse.replace_data(relations, 1 - _compute_novelty(coverage))

        feature_novelty = np.zeros((sample_count, 2))
        if self._data.entity_features:
            features = self._data.entity_features.matrix[entity_ids]
            rows = sparse.get_row_indices(features)
            shifted_mask = is_novel | (rng.random(sample_count) < config.shifted_fraction)
            feature_coverage = np.where(
                shifted_mask[rows],
                self._feature_coverage.compute_without_group(features.indices, group_ids[rows]),
                self._feature_coverage.compute_without_entity(features.indices),
            )
            feature_novelty = self._average_feature_novelty(features, feature_coverage, familiar_relations)
        return _Observations(relations, coverage, familiar_relations, extended_mask, feature_novelty)

    def _average_feature_novelty(
        self, features: Matrix, coverage: np.ndarray, familiar_relations: Matrix
    ) -> np.ndarray:
        """Return the mean novelty of each entity's name, and of the features of its familiar relations.

        `coverage` has a value for each entry of `features`. An unfamiliar relation is counted once, by other signals.
        """
        assert self._data.entity_features
        rows = sparse.get_row_indices(features)
        relation_ids = self._data.entity_features.relation_ids[features.indices]
        name_mask = relation_ids == NAME_RELATION
        relation_weights = sparse.get_entries(familiar_relations, rows, relation_ids.clip(0)) * ~name_mask
        novelty = _compute_novelty(coverage)
        entity_count = features.shape[0]
        means = [
            np.bincount(rows, weights * novelty, entity_count) / (np.bincount(rows, weights, entity_count) + 0.5)
            for weights in (features.data * name_mask, features.data * relation_weights)
        ]
        return np.stack(means, axis=1)

    def _compute_signals(self, observations: _Observations) -> np.ndarray:
        """Return a row for each entity.

        Its columns are 1; the highest novelty of a relation; the same, as far as no familiar and specific relation
        offsets it; the largest part of a class's profile that the entity has; and `feature_novelty`.
        """
        relations, coverage, familiar_relations, extended_mask, feature_novelty = observations
        entity_count = relations.shape[0]
        max_novelty = np.maximum(_find_row_maxima(relations, _compute_novelty(coverage)), extended_mask)
        specificities = familiar_relations.data * self._specificities[familiar_relations.indices]
        lack_of_support = 1 - _find_row_maxima(familiar_relations, specificities)
        return np.column_stack(
            [
                np.ones(entity_count),
                max_novelty,
                max_novelty * lack_of_support,
                _find_best_products(familiar_relations, self._profiles),
                feature_novelty,
            ]
        )


def _assign_groups(entity_classes: Matrix) -> np.ndarray:
    """Return a dense id for each typed entity's largest class, among those that not all typed entities have."""
    class_sizes = sparse.count_per_column(entity_classes)
    sizes = np.where(class_sizes < entity_classes.shape[0], class_sizes, 0)
    priorities = sizes - np.arange(len(sizes)) / len(sizes)  # a tie goes to the more general class
    best_entries = sparse.argmax_per_group(sparse.get_row_indices(entity_classes), priorities[entity_classes.indices])
    return np.unique(entity_classes.indices[best_entries], return_inverse=True)[1]


def _compute_class_profiles(entity_classes: Matrix, entity_relations: Matrix) -> Matrix:
    """Return relations × classes: each relation's part of the class's usual relations. A column sums to less than 1."""
    counts = (entity_classes.T @ entity_relations).tocsr()
    proportions = sparse.scale_rows(counts, 1 / (sparse.count_per_column(entity_classes) + 1))
    proportions = sparse.filter_entries(proportions, proportions.data >= MIN_PROFILE_PROPORTION)
    weights = sparse.replace_data(proportions, proportions.data**2)
    return sparse.scale_rows(weights, 1 / (sparse.sum_rows(weights) + 1)).T.tocsr()


def _compute_novelty(coverage: np.ndarray) -> np.ndarray:
    """Map a relative coverage logarithmically, from 1 to the novelty 0 and from MIN_COVERAGE to 1."""
    return np.log(coverage.clip(MIN_COVERAGE)) / np.log(MIN_COVERAGE)


def _find_row_maxima(matrix: Matrix, entry_values: np.ndarray) -> np.ndarray:
    """Return the highest of the non-negative `entry_values` in each row of `matrix`, or 0 for an empty row."""
    maxima = np.zeros(matrix.shape[0])
    np.maximum.at(maxima, sparse.get_row_indices(matrix), entry_values)
    return maxima


def _find_best_products(rows: Matrix, columns: Matrix) -> np.ndarray:
    """Return the row maxima of `rows @ columns`, which may be too dense to build at once."""
    row_count = rows.shape[0]
    batches = np.array_split(np.arange(row_count), 1 + row_count * columns.shape[1] // CELLS_PER_BATCH)
    return np.concatenate([(rows[batch] @ columns).toarray().max(1) for batch in batches])


def _sample_entries(matrix: Matrix, row_proportions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that selects each entry with the proportion of its row, but never all entries of a row."""
    rows = sparse.get_row_indices(matrix)
    mask = rng.random(matrix.nnz) < row_proportions[rows]
    mask[sparse.argmax_per_group(rows, rng.random(matrix.nnz) - mask)] = False
    return mask
