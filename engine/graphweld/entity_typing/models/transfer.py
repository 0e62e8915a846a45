"""Types a graph's entities with the classes of a reference, by transferring the class statistics of its relations.

A relation of the graph takes the statistics of the reference's relations with a similar label, as far as they agree
with those of the relations that it co-occurs with. A relation without a similar label takes only the latter.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from graphweld.entity_typing.models.class_statistics import (
    MIN_DENOMINATOR,
    ClassStatistics,
    PoolingHyperparameters,
    StatisticsPool,
    compute_class_statistics,
)
from graphweld.entity_typing.models.novelty import NoveltyData, NoveltyDetector, NoveltyHyperparameters
from graphweld.entity_typing.models.typer import EntityTyper, TypingProblem
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.dense import normalize_vectors
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix

MIN_REPORTED_TRANSFER_WEIGHT = 0.2  # for `analogous_relations`


@dataclass(frozen=True)
class TransferHyperparameters:
    # Each round propagates the statistics one step further through the co-occurring relations.
    round_count: int = 4
    # A label that is less similar by this much has e times lower odds. Lower favours the best label more.
    temperature: float = 0.06
    # The odds that a relation has no counterpart in the reference, where an equal label has the odds 1. Higher
    # transfers less from an unrelated reference, and less through weak similarities.
    no_match_odds: float = 0.005
    # The factor for a property with a similar label but the opposite direction, which is the less frequent case.
    inverse_factor: float = 0.05
    # The factor for a property that is named after the class of its objects, which is weaker than an equal property.
    range_label_factor: float = 0.3
    # The log-odds for each unit of cosine with the co-occurring relations. Higher lets them overrule the labels.
    agreement_weight: float = 4.0
    # The weight of the co-occurring relations in one with an equal label. It is small, because the label is reliable.
    min_context_weight: float = 0.1
    novelty: NoveltyHyperparameters = field(default_factory=NoveltyHyperparameters)
    pooling: PoolingHyperparameters = field(default_factory=PoolingHyperparameters)


class TransferData(NamedTuple):
    problem: TypingProblem
    graph_terms: TermArrays
    graph_relations: Matrix  # the graph's entities × its relations, with the membership relations
    reference_terms: TermArrays
    reference_relations: Matrix  # the reference's entities × the relations of its properties
    reference_classes: Matrix  # the reference's entities × the classes of the taxonomy, with superclasses
    similar_terms: Pairs  # a term of the graph and one of the reference, weighted by a similarity of up to 1


class _RelationMatches(NamedTuple):
    pairs: Pairs  # a relation of the graph and one of the reference, weighted by their prior odds
    group_ids: np.ndarray  # equal for the pairs of the subjects and of the objects of two properties


class TransferTyper(EntityTyper[TransferData]):
    """Needs no typed entities in the graph. The reference may have instances, or only domains and ranges."""

    def __init__(self, seed: int = 0, hyperparameters: TransferHyperparameters | None = None) -> None:
        self.seed = seed
        self.hyperparameters = hyperparameters or TransferHyperparameters()

    def fit(self, data: TransferData) -> Self:
        pooling = self.hyperparameters.pooling
        self.problem = data.problem
        self.features = data.graph_relations
        self.feature_relations = np.arange(self.features.shape[1])
        reference_statistics = compute_class_statistics(
            data.reference_terms, data.problem.taxonomy, data.reference_relations, data.reference_classes, pooling
        )
        statistics, transfer_weights = self._transfer_statistics(
            self._match_relations(data), reference_statistics, 2 * len(data.reference_terms)
        )
        self.analogous_relations = _find_analogous_relations(transfer_weights)
        self._pool = StatisticsPool(data.problem, self.features, statistics, pooling)
        if data.reference_classes.nnz:
            self.known_probabilities = self._estimate_known_probabilities(data, transfer_weights)
        return self

    def compute_probabilities(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        # The pool already discounts weak counterparts, so a product would count them twice.
        return np.minimum(
            self._pool.compute_probabilities(features, entity_ids), self.get_known_probabilities(entity_ids)
        )

    def _estimate_known_probabilities(self, data: TransferData, transfer_weights: Matrix) -> np.ndarray:
        """Compare the relations of properties with the reference's. A counterpart that has an axiom settles it."""
        graph_count = 2 * len(data.graph_terms)
        reference_count = 2 * len(data.reference_terms)
        detector = NoveltyDetector(self.seed, self.hyperparameters.novelty)
        detector.fit(NoveltyData(data.reference_classes, data.reference_relations))
        probabilities = detector.predict_known_in_graph(
            self.features[:, :graph_count], transfer_weights[:graph_count, :reference_count]
        )
        axiom_mask = np.ones(transfer_weights.shape[1], np.float32)  # membership in a class is one
        axiom_mask[:reference_count] = np.diff(data.reference_terms.domains_and_ranges.indptr) > 0
        return np.maximum(probabilities, (self.features @ (transfer_weights @ axiom_mask)).clip(max=1))

    def _match_relations(self, data: TransferData) -> _RelationMatches:
        """Derive the pairs of relations from the pairs of terms with similar labels."""
        config = self.hyperparameters
        term_pairs = data.similar_terms._replace(weight=np.exp((data.similar_terms.weight - 1) / config.temperature))
        left_property_mask = data.graph_terms.is_property[term_pairs.left]
        right_property_mask = data.reference_terms.is_property[term_pairs.right]
        properties = term_pairs.take(left_property_mask & right_property_mask)
        ranges = term_pairs.take(left_property_mask & ~right_property_mask)
        classes = term_pairs.take(~left_property_mask & ~right_property_mask)
        left_offset = 2 * len(data.graph_terms)  # of the membership relations
        right_offset = 2 * len(data.reference_terms)

        def pair_directions(left_direction: int, right_direction: int, factor: float) -> Pairs:
            left_ids = 2 * properties.left + left_direction
            return Pairs.from_arrays(left_ids, 2 * properties.right + right_direction, properties.weight * factor)

        range_odds = ranges.weight * config.range_label_factor
        parts_by_kind = [
            [pair_directions(0, 0, 1), pair_directions(1, 1, 1)],
            [pair_directions(0, 1, config.inverse_factor), pair_directions(1, 0, config.inverse_factor)],
            [Pairs.from_arrays(2 * ranges.left + 1, right_offset + ranges.right, range_odds)],
            [Pairs.from_arrays(left_offset + classes.left, right_offset + classes.right, classes.weight)],
        ]
        group_ids = [
            len(parts_by_kind) * np.arange(part.size) + kind_index
            for kind_index, parts in enumerate(parts_by_kind)
            for part in parts
        ]
        pairs = Pairs.from_arrays().concatenate(*(part for parts in parts_by_kind for part in parts))
        return _RelationMatches(pairs, np.concatenate(group_ids))

    def _transfer_statistics(
        self, matches: _RelationMatches, reference: ClassStatistics, property_relation_count: int
    ) -> tuple[ClassStatistics, Matrix]:
        """Return the statistics of the graph's relations, and the weights graph relations × reference relations."""
        config = self.hyperparameters
        cooccurrence = _compute_cooccurrence(self.features)
        informative_mask = reference.support.sum(1) > 0
        # If only one end of a property has classes, the other end still competes, or it would take those classes.
        property_ends = informative_mask[:property_relation_count].reshape(-1, 2)
        property_ends |= property_ends[:, ::-1]
        informative_mask = informative_mask[matches.pairs.right]
        pairs = matches.pairs.take(informative_mask)
        group_ids = matches.group_ids[informative_mask]
        reference_profiles = normalize_vectors(reference.positive[pairs.right])
        relation_count = self.features.shape[1]
        context = ClassStatistics(*np.zeros((2, relation_count, len(self.problem.taxonomy)), np.float32))
        odds = pairs.weight
        for _ in range(config.round_count):
            transfer_weights, match_probabilities = self._normalize_odds(
                pairs._replace(weight=odds), (relation_count, len(reference.positive))
            )
            context_weights = (1 - (1 - config.min_context_weight) * match_probabilities)[:, None]
            statistics = ClassStatistics(
                transfer_weights @ reference.positive + context_weights * context.positive,
                transfer_weights @ reference.support + context_weights * context.support,
            )
            context = self._compute_context(cooccurrence, statistics)
            cosines = np.einsum("nc,nc->n", normalize_vectors(context.positive)[pairs.left], reference_profiles)
            support = context.support.max(1, initial=0)[pairs.left]
            log_factors = np.bincount(group_ids, config.agreement_weight * (cosines - 0.5) * support / (support + 0.1))
            odds = pairs.weight * np.exp(log_factors[group_ids].clip(max=1))
        return statistics, transfer_weights

    def _normalize_odds(self, pairs: Pairs, shape: tuple[int, int]) -> tuple[Matrix, np.ndarray]:
        """Return the transfer weights, and their row sums: the probability that each relation has a counterpart."""
        max_odds = np.zeros(shape[0])
        np.maximum.at(max_odds, pairs.left, pairs.weight)
        match_probabilities = (max_odds / (max_odds + self.hyperparameters.no_match_odds)).astype(np.float32)
        weights = sparse.build_matrix(pairs.left, pairs.right, (pairs.weight / max_odds[pairs.left]) ** 2, shape)
        return sparse.scale_rows(weights, match_probabilities / sparse.sum_rows(weights).clip(1)), match_probabilities

    def _compute_context(self, cooccurrence: Matrix, statistics: ClassStatistics) -> ClassStatistics:
        """Average the statistics of the relations that co-occur with each relation."""
        positive = cooccurrence @ statistics.positive
        support = cooccurrence @ statistics.support
        # A subclass that only some entities of those relations have may be absent from this one, so it is discounted.
        discounted = positive * np.sqrt(positive / support.clip(MIN_DENOMINATOR))
        root_mask = np.diff(self.problem.taxonomy.parents.indptr) == 0
        return ClassStatistics(np.where(root_mask, positive, discounted), support)


def _compute_cooccurrence(entity_relations: Matrix) -> Matrix:
    """Return relations × relations: the shared entities, with an empty diagonal and row sums below 1."""
    counts = (entity_relations.T @ entity_relations).tocsr()
    counts = sparse.filter_entries(counts, counts.indices != sparse.get_row_indices(counts))
    smoothed_totals = np.maximum(sparse.count_per_column(entity_relations), sparse.sum_rows(counts)) + 2
    return sparse.scale_rows(counts, 1 / smoothed_totals)


def _find_analogous_relations(transfer_weights: Matrix) -> dict[int, int]:
    graph_relation_ids = sparse.get_row_indices(transfer_weights)
    best_indices = sparse.argmax_per_group(graph_relation_ids, transfer_weights.data)
    best_indices = best_indices[transfer_weights.data[best_indices] > MIN_REPORTED_TRANSFER_WEIGHT]
    reference_relation_ids = transfer_weights.indices[best_indices]
    return dict(zip(graph_relation_ids[best_indices].tolist(), reference_relation_ids.tolist(), strict=True))
