"""The distribution of classes among the entities of each relation, and the pooling of an entity's distributions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphweld.entity_typing.models.typer import TypingProblem
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix
from graphweld.ml.taxonomy import Taxonomy

MIN_DENOMINATOR = 1e-9


@dataclass(frozen=True)
class PoolingHyperparameters:
    # How strongly a domain counts against unrelated root classes. It is below 1, because they need not be disjoint.
    unrelated_root_support: float = 0.3
    # The weight of a relation that says of a class only what the average relation says. Most relations say little about
    # most classes, so the others are weighted up by their deviation from that average.
    base_weight: float = 0.05
    # The total support at which a probability is capped at one half. Higher leaves more entities untyped.
    half_confidence_support: float = 0.4


class ClassStatistics(NamedTuple):
    """Relations × classes, as proportions of each relation's entities. `positive / support` is P(class | parents)."""

    positive: np.ndarray  # the entities that have the class
    support: np.ndarray  # the entities that have all of its parents; 0 if the relation is uninformative


def compute_class_statistics(
    terms: TermArrays,
    taxonomy: Taxonomy,
    entity_relations: Matrix,
    entity_classes: Matrix,
    hyperparameters: PoolingHyperparameters,
) -> ClassStatistics:
    """Count the classes of each relation's typed entities. A stated domain or range counts as one further entity.

    `entity_classes` includes superclasses. The result also has rows for the membership relations, for which only the
    hierarchy counts.
    """
    typed_ids = np.flatnonzero(np.diff(entity_classes.indptr))
    relation_entities = entity_relations[typed_ids].T.tocsr()
    relation_entities.resize((3 * len(terms), len(typed_ids)))
    stated = _compute_axiom_statistics(terms, taxonomy, hyperparameters.unrelated_root_support)
    has_axiom = stated.positive.any(1, keepdims=True)
    smoothed_counts = (sparse.sum_rows(relation_entities)[:, None] + np.where(has_axiom, 1, 0.5)).astype(np.float32)
    typed_classes = entity_classes[typed_ids]
    reachable_classes = taxonomy.find_applicable_classes(typed_classes)
    return ClassStatistics(
        positive=(relation_entities @ typed_classes + stated.positive) / smoothed_counts,
        support=(relation_entities @ reachable_classes + stated.support * has_axiom) / smoothed_counts,
    )


def _compute_axiom_statistics(terms: TermArrays, taxonomy: Taxonomy, unrelated_root_support: float) -> ClassStatistics:
    """Treat each stated domain or range as one entity, which the alternatives of a union share equally.

    A domain says nothing about its subclasses or siblings, but alternatives count against each other.
    """
    alternatives = sp.vstack([terms.domains_and_ranges, sp.eye_array(len(terms), dtype=np.float32)], format="csr")
    alternatives = sparse.scale_rows(alternatives, 1 / sparse.sum_rows(alternatives).clip(1))
    positive = (alternatives @ taxonomy.term_to_classes).toarray()
    support = np.zeros_like(positive)
    parents = taxonomy.parents
    for class_id in range(len(taxonomy)):
        parent_ids = parents.indices[parents.indptr[class_id] : parents.indptr[class_id + 1]]
        default_support = 0.0 if len(parent_ids) else unrelated_root_support
        parent_support = positive[:, parent_ids].min(1, initial=1)
        support[:, class_id] = np.where(positive[:, class_id] > 0, parent_support, default_support)
    return ClassStatistics(positive, support)


class StatisticsPool:
    """Combines the `statistics` of an entity's relations by a weighted average."""

    def __init__(
        self,
        problem: TypingProblem,
        entity_relations: Matrix,
        statistics: ClassStatistics,
        hyperparameters: PoolingHyperparameters,
    ) -> None:
        self._problem = problem
        self._half_confidence_support = hyperparameters.half_confidence_support
        entity_counts = sparse.count_per_column(entity_relations).astype(np.float32)
        positive, support = statistics
        base_rates = (entity_counts @ positive) / (entity_counts @ support).clip(MIN_DENOMINATOR)
        weights = hyperparameters.base_weight + np.abs(positive / support.clip(MIN_DENOMINATOR) - base_rates)
        self._weighted = ClassStatistics(positive * weights, support * weights)
        self._support = support

    def compute_probabilities(self, entity_relations: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        """Return entities × classes. `entity_relations` has a row for each of `entity_ids`."""
        positive = entity_relations @ self._weighted.positive
        support = entity_relations @ self._weighted.support
        squared_support = (entity_relations @ self._support) ** 2
        max_probabilities = squared_support / (squared_support + self._half_confidence_support**2)
        return self._problem.taxonomy.apply_chain_rule(
            positive / support.clip(MIN_DENOMINATOR), self._problem.known_classes[entity_ids], max_probabilities
        )
