"""The base class of the entity typing models, which implements the model contract on top of class probabilities.

A relation is a property with a direction, or membership in a class. In an ontology of n terms, the property p gives the
relations 2p (its subjects) and 2p + 1 (its objects), and the class c gives the relation 2n + c (its members).
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from graphweld.ml import sparse
from graphweld.ml.contract import DataT, Model
from graphweld.ml.sparse import Matrix
from graphweld.ml.taxonomy import Taxonomy
from graphweld.runtime.parallel import run_in_threads
from graphweld.statements import MAX_INFERRED_CONFIDENCE

NAME_RELATION = -1  # stands for the relation of a feature that comes from the entity's own name
CELLS_PER_BATCH = 1_000_000  # of a dense array entities × classes
MAX_ABLATED_RELATIONS = 6  # of one entity; each costs a further prediction
MIN_ABLATION_PROBABILITY = 1e-4  # keeps the log-odds finite

ResultT = TypeVar("ResultT")


@dataclass
class TypingProblem:
    """The classes to choose from, and what is known about each entity. The matrices are entities × classes."""

    taxonomy: Taxonomy
    known_classes: Matrix  # stated or accepted, with their superclasses
    rejected_classes: Matrix  # rejected by a person, with their subclasses

    @cached_property
    def typed_mask(self) -> np.ndarray:
        return np.diff(self.known_classes.indptr) > 0

    @cached_property
    def refining_classes(self) -> Matrix:
        """The strict subclasses of each entity's most specific classes: the only ones that a typed entity may gain."""
        return self.taxonomy.select_most_specific(self.known_classes) @ self.taxonomy.strict_ancestors.T

    def map_batches(self, function: Callable[[np.ndarray], ResultT], row_count: int) -> list[ResultT]:
        """Call `function` on consecutive, non-empty parts of range(`row_count`), in threads."""
        batches = np.array_split(np.arange(row_count), 1 + row_count * len(self.taxonomy) // CELLS_PER_BATCH)
        return run_in_threads(partial(function, batch) for batch in batches if len(batch))


class EntityFeatures(NamedTuple):
    matrix: Matrix  # entities × features
    relation_ids: np.ndarray  # (feature_count,): the relation that each feature comes from, or NAME_RELATION


class TypeQueries(NamedTuple):
    entity_ids: np.ndarray
    min_probability: float = 0  # a candidate's probability must exceed it


class TypeCandidates(NamedTuple):
    """Pairs of an entity and a class of the taxonomy."""

    entity_ids: np.ndarray
    class_ids: np.ndarray
    probabilities: np.ndarray  # a by-product of generating the candidates, which saves scoring them again

    @classmethod
    def from_matrix(cls, probabilities: Matrix, entity_ids: np.ndarray) -> Self:
        """List the stored entries of `probabilities`, whose rows are `entity_ids`."""
        return cls(entity_ids[sparse.get_row_indices(probabilities)], probabilities.indices, probabilities.data)

    @property
    def size(self) -> int:
        return len(self.entity_ids)

    def take(self, index: np.ndarray | slice) -> "TypeCandidates":
        return TypeCandidates(self.entity_ids[index], self.class_ids[index], self.probabilities[index])


class TypeAttribution(NamedTuple):
    """Each candidate's log-odds, and what it loses without the features of each of the entity's main relations."""

    log_odds: np.ndarray  # (candidate_count,)
    candidate_indices: np.ndarray  # (ablation_count,), like the next two
    relation_ids: np.ndarray
    contributions: np.ndarray

    @property
    def size(self) -> int:
        return len(self.log_odds)


class EntityTyper(Model[DataT, TypeQueries, TypeCandidates, TypeAttribution]):
    """A model of which classes an entity has. `fit` must set `problem`, `features` and `feature_relations`."""

    problem: TypingProblem
    features: Matrix  # entities × features
    feature_relations: np.ndarray  # (feature_count,): the relation that each feature comes from, or NAME_RELATION
    analogous_relations: Mapping[int, int] = {}  # for a relation of the graph, the one of the reference that it follows
    known_probabilities: np.ndarray | None = None  # from a `NoveltyDetector`, if there are typed entities

    @abstractmethod
    def compute_probabilities(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        """Return entities × classes, given the known classes. `features` has a row for each of `entity_ids`."""

    def predict_classes(self, entity_ids: np.ndarray) -> np.ndarray:
        """Return the probabilities of all classes, of shape (len(entity_ids), class_count)."""
        return self.compute_probabilities(self.features[entity_ids], entity_ids)

    def get_known_probabilities(self, entity_ids: np.ndarray) -> np.ndarray:
        """Return, as a column, the probability that each entity has any class that the model has seen examples of."""
        if self.known_probabilities is None:
            return np.ones((len(entity_ids), 1), np.float32)
        return np.maximum(self.known_probabilities[entity_ids], self.problem.typed_mask[entity_ids])[:, None]

    def generate_candidates(self, queries: TypeQueries, top_k: int | None) -> TypeCandidates:
        """Return the classes that each entity may gain: the `top_k` most probable, or with None all of them."""
        problem = self.problem
        refining_classes = problem.refining_classes

        def select_classes(batch: np.ndarray) -> Matrix:
            entity_ids = queries.entity_ids[batch]
            probabilities = self.predict_classes(entity_ids)
            probabilities *= (refining_classes[entity_ids].toarray() > 0) | ~problem.typed_mask[entity_ids, None]
            probabilities *= probabilities > queries.min_probability
            selected = sp.csr_array(probabilities.clip(max=MAX_INFERRED_CONFIDENCE).astype(np.float32))
            decided_classes = problem.known_classes[entity_ids] + problem.rejected_classes[entity_ids]
            selected = sparse.remove_entries(selected, decided_classes)
            return sparse.top_k_per_row(selected, top_k) if top_k else selected

        no_rows = sp.csr_array((0, len(problem.taxonomy)), dtype=np.float32)
        blocks = problem.map_batches(select_classes, len(queries.entity_ids))
        return TypeCandidates.from_matrix(sp.vstack([no_rows, *blocks], format="csr"), queries.entity_ids)

    def score(self, candidates: TypeCandidates) -> np.ndarray:
        def score_batch(batch: np.ndarray) -> np.ndarray:
            return self._score_rows(self.features[candidates.entity_ids[batch]], candidates.take(batch))

        blocks = self.problem.map_batches(score_batch, candidates.size)
        return np.concatenate([np.zeros(0, np.float32), *blocks]).clip(max=MAX_INFERRED_CONFIDENCE)

    def explain(self, candidates: TypeCandidates) -> TypeAttribution:
        """Ablate, one at a time, the relations with the largest sums of feature values in each candidate's entity."""

        def explain_batch(batch: np.ndarray) -> TypeAttribution:
            attribution = self._ablate_relations(candidates.take(batch))
            return attribution._replace(candidate_indices=batch[attribution.candidate_indices])

        empty = TypeAttribution(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        blocks = self.problem.map_batches(explain_batch, candidates.size)
        return TypeAttribution._make(map(np.concatenate, zip(empty, *blocks, strict=True)))

    def _ablate_relations(self, candidates: TypeCandidates) -> TypeAttribution:
        features = self.features[candidates.entity_ids]
        relation_sums = sparse.build_matrix(
            sparse.get_row_indices(features),
            self.feature_relations[features.indices] - NAME_RELATION,
            features.data,
            (candidates.size, self.feature_relations.max() - NAME_RELATION + 1),
        )
        main_relations = sparse.top_k_per_row(relation_sums, MAX_ABLATED_RELATIONS)
        candidate_indices = sparse.get_row_indices(main_relations)
        relation_ids = main_relations.indices + NAME_RELATION

        ablated = features[candidate_indices]
        kept_mask = self.feature_relations[ablated.indices] != relation_ids[sparse.get_row_indices(ablated)]
        ablated = sparse.filter_entries(ablated, kept_mask)
        log_odds = self._compute_log_odds(features, candidates)
        ablated_log_odds = self._compute_log_odds(ablated, candidates.take(candidate_indices))
        return TypeAttribution(
            log_odds, candidate_indices, relation_ids, log_odds[candidate_indices] - ablated_log_odds
        )

    def _compute_log_odds(self, features: Matrix, candidates: TypeCandidates) -> np.ndarray:
        if not candidates.size:
            return np.zeros(0)
        probabilities = self._score_rows(features, candidates).astype(float)
        return logit(probabilities.clip(MIN_ABLATION_PROBABILITY, MAX_INFERRED_CONFIDENCE))

    def _score_rows(self, features: Matrix, candidates: TypeCandidates) -> np.ndarray:
        probabilities = self.compute_probabilities(features, candidates.entity_ids)
        return probabilities[np.arange(candidates.size), candidates.class_ids]
