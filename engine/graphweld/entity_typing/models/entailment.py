"""Types entities by the stated domains and ranges of their properties, as far as the typed entities confirm those."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from graphweld.entity_typing.models.class_statistics import (
    ClassStatistics,
    PoolingHyperparameters,
    StatisticsPool,
    compute_class_statistics,
)
from graphweld.entity_typing.models.typer import EntityTyper, TypingProblem
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix


@dataclass(frozen=True)
class EntailmentHyperparameters:
    # Typed entities that are assumed to conform to each axiom, so that one counterexample does not discredit it.
    conforming_pseudo_count: int = 2
    # An axiom that no larger proportion of the typed entities conforms to is more often wrong than right.
    min_conformance: float = 0.5
    pooling: PoolingHyperparameters = field(default_factory=PoolingHyperparameters)


class EntailmentData(NamedTuple):
    problem: TypingProblem
    terms: TermArrays
    entity_relations: Matrix  # entities × relations, with the membership relations


class EntailmentTyper(EntityTyper[EntailmentData]):
    """A soft form of RDFS entailment, which needs no typed entities."""

    def __init__(self, hyperparameters: EntailmentHyperparameters | None = None) -> None:
        self.hyperparameters = hyperparameters or EntailmentHyperparameters()

    def fit(self, data: EntailmentData) -> Self:
        config = self.hyperparameters
        self.problem = data.problem
        self.features = data.entity_relations
        self.feature_relations = np.arange(self.features.shape[1])
        # With no rows of entities, only the axioms count.
        stated = compute_class_statistics(
            data.terms, data.problem.taxonomy, self.features[:0], data.problem.known_classes[:0], config.pooling
        )
        conformance = self._compute_conformance(data)[:, None]
        statistics = ClassStatistics(
            stated.positive * conformance**2, stated.support * (conformance > config.min_conformance)
        )
        self._pool = StatisticsPool(data.problem, self.features, statistics, config.pooling)
        return self

    def compute_probabilities(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        return self._pool.compute_probabilities(features, entity_ids)

    def _compute_conformance(self, data: EntailmentData) -> np.ndarray:
        """Return, for each relation, the proportion of its typed entities with a class above or below its domain.

        It is 0 for the membership relations, whose classes are known already.
        """
        problem, terms, entity_relations = data
        taxonomy = problem.taxonomy
        relation_entities = entity_relations[:, : 2 * len(terms)].T.tocsr()
        relation_ids = sparse.get_row_indices(relation_entities)
        entity_ids = relation_entities.indices
        compatible_classes = terms.domains_and_ranges[:, taxonomy.term_ids] @ (
            taxonomy.ancestors + taxonomy.ancestors.T
        )
        specific_classes = taxonomy.select_most_specific(problem.known_classes)
        compatible_counts = sparse.compute_row_dot_products(
            compatible_classes, specific_classes, relation_ids, entity_ids
        )
        violation_mask = (compatible_counts == 0) & problem.typed_mask[entity_ids]
        violation_counts = np.bincount(relation_ids, violation_mask, relation_entities.shape[0])
        typed_counts = relation_entities @ problem.typed_mask.astype(np.float32)
        conformance = 1 - violation_counts / (typed_counts + self.hyperparameters.conforming_pseudo_count)
        return np.append(conformance, np.zeros(len(terms)))
