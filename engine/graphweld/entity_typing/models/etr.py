"""The entity typer of "Recognizing Entity Types via Properties" (ETR), applied down the class hierarchy."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from graphweld.entity_typing.models.novelty import NoveltyData, NoveltyDetector
from graphweld.entity_typing.models.typer import EntityTyper, TypingProblem
from graphweld.ml import classifiers, sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models import specificity
from graphweld.ontology_matching.models.specificity import SPECIFICITY_KINDS


@dataclass(frozen=True)
class EtrTyperHyperparameters:
    # The pairs of an entity and a class to sample for training. It bounds the memory of their dense similarities.
    max_training_pair_count: int = 1_000_000


class EtrTyperData(NamedTuple):
    """The relations are those of properties only. The reference may be the graph itself."""

    problem: TypingProblem
    graph_relations: Matrix  # the graph's entities × its relations
    relation_alignment: Matrix  # the graph's relations × the reference's
    reference_terms: TermArrays
    reference_relations: Matrix  # the reference's entities × its relations
    reference_types: Matrix  # the reference's entities × its terms, as stated


class EtrTyper(EntityTyper[EtrTyperData]):
    """Classifies each pair of an entity and a class, given the class's parents, by their three ETR similarities.

    It learns from the reference's typed entities. Without any, each entity's most similar class is its pseudo-label.
    The taxonomy must not be empty.
    """

    def __init__(
        self,
        classifier_name: str,
        disabled_groups: Collection[str] = (),
        seed: int = 0,
        hyperparameters: EtrTyperHyperparameters | None = None,
    ) -> None:
        self.classifier_name = classifier_name
        self.disabled_groups = disabled_groups
        self.seed = seed
        self.hyperparameters = hyperparameters or EtrTyperHyperparameters()

    def fit(self, data: EtrTyperData) -> Self:
        self.problem = data.problem
        self.features = data.graph_relations
        self.feature_relations = np.arange(self.features.shape[1])
        self._relation_alignment = data.relation_alignment
        taxonomy = data.problem.taxonomy

        term_relations = specificity.build_class_context(data.reference_terms).present
        instance_counts = sparse.count_per_column(data.reference_types)
        self._class_relations = term_relations[taxonomy.term_ids]
        self._specificities = specificity.compute_specificities(data.reference_terms, term_relations, instance_counts)
        self._specificities[[kind in self.disabled_groups for kind in SPECIFICITY_KINDS]] = 0

        reference_classes = sparse.replace_data(data.reference_types @ taxonomy.term_to_classes, 1)
        if reference_classes.nnz:
            detector = NoveltyDetector(self.seed).fit(NoveltyData(reference_classes, data.reference_relations))
            self.known_probabilities = detector.predict_known_in_graph(self.features, data.relation_alignment)

        similarities, example_classes = self._sample_examples(data, reference_classes)
        reachable_mask = taxonomy.find_applicable_classes(example_classes).toarray() > 0
        self._class_priors = sparse.count_per_column(example_classes) / (reachable_mask.sum(0) + 1)
        examples = self._build_pair_features(similarities)[reachable_mask]
        targets = example_classes.toarray()[reachable_mask] > 0
        self._classify = classifiers.fit_classifier(self.classifier_name, examples, targets, self.seed)
        return self

    def compute_probabilities(self, features: Matrix, entity_ids: np.ndarray) -> np.ndarray:
        similarities, row_indices = _deduplicate_rows(self._compute_similarities(features @ self._relation_alignment))
        log_odds = self._classify(np.concatenate(self._build_pair_features(similarities)))
        conditional_probabilities = expit(log_odds).reshape(len(similarities), -1)
        # An entity that is similar to no class gets none.
        conditional_probabilities *= similarities.reshape(len(similarities), -1).sum(1, keepdims=True) > 0
        probabilities = self.problem.taxonomy.apply_chain_rule(
            conditional_probabilities[row_indices], self.problem.known_classes[entity_ids]
        )
        return np.minimum(probabilities, self.get_known_probabilities(entity_ids))

    def _sample_examples(self, data: EtrTyperData, reference_classes: Matrix) -> tuple[np.ndarray, Matrix]:
        """Return the similarities of the training entities, and their classes with superclasses."""
        taxonomy = data.problem.taxonomy
        rng = np.random.default_rng(self.seed)
        max_entity_count = max(self.hyperparameters.max_training_pair_count // len(taxonomy), 1)
        typed_ids = rng.permutation(np.flatnonzero(np.diff(reference_classes.indptr)))[:max_entity_count]
        if len(typed_ids):
            return self._compute_similarities(data.reference_relations[typed_ids]), reference_classes[typed_ids]

        sample_ids = rng.permutation(data.graph_relations.shape[0])[:max_entity_count]
        similarities = self._compute_similarities(data.graph_relations[sample_ids] @ data.relation_alignment)
        mean_similarities = similarities.mean(2)
        similar_mask = mean_similarities.any(1)
        return similarities[similar_mask], taxonomy.ancestors[mean_similarities[similar_mask].argmax(1)]

    def _compute_similarities(self, entity_relations: Matrix) -> np.ndarray:
        """Return entities × classes × kinds of specificity. The columns of `entity_relations` are the reference's."""
        relation_ids = np.arange(entity_relations.shape[1])
        identity = sparse.build_incidence_matrix(relation_ids, relation_ids, (len(relation_ids), len(relation_ids)))
        vectors = specificity.build_similarity_vectors(
            sparse.replace_data(entity_relations, 1),
            self._class_relations,
            (self._specificities, self._specificities),
            identity,
        )
        return np.stack([(entity_vectors @ class_vectors.T).toarray() for entity_vectors, class_vectors in vectors], 2)

    def _build_pair_features(self, similarities: np.ndarray) -> np.ndarray:
        """Return entities × classes × features.

        The features are the highest similarities at or below the class, their differences from its parents' mean,
        and the class's prior probability given its parents.
        """
        taxonomy = self.problem.taxonomy
        descendants = taxonomy.ancestors.T.tocsr()
        maxima = np.maximum.reduceat(similarities[:, descendants.indices], descendants.indptr[:-1], axis=1)
        parent_weights = sparse.scale_rows(taxonomy.parents, 1 / sparse.sum_rows(taxonomy.parents).clip(1)).T
        differences = [maxima[:, :, kind] - maxima[:, :, kind] @ parent_weights for kind in range(maxima.shape[2])]
        return np.dstack([maxima, *differences, np.broadcast_to(self._class_priors, maxima.shape[:2])])


def _deduplicate_rows(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct items along the first axis of a non-empty array, and the index of each item among those."""
    # Comparing whole rows as bytes is much faster than np.unique with an axis.
    row_bytes = array.reshape(len(array), -1).view(f"V{array[0].nbytes}")
    distinct_bytes, indices = np.unique(row_bytes, return_inverse=True)
    return distinct_bytes.view(array.dtype).reshape(len(distinct_bytes), *array.shape[1:]), indices.ravel()
