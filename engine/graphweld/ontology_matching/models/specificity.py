"""The three-valued FCA contexts, property specificities and similarities of "Recognizing Entity Types via Properties".

A relation is a property with a direction: the property p gives the relation 2p for its subjects, and 2p + 1 for its
objects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.special import entr

from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix

SPECIFICITY_KINDS = "horizontal", "vertical", "informational"
HORIZONTAL_DECAY = 0.5  # the paper's λ


class FormalContext(NamedTuple):
    """Classes or entities × relations. A cell is 1 in `present`, 0 in `undefined`, and -1 if it is in neither."""

    present: Matrix
    undefined: Matrix


def build_class_context(terms: TermArrays) -> FormalContext:
    """Give each class its relations and those of its ancestors. A relation that only a subclass has is undefined."""
    present = sparse.replace_data(terms.ancestors @ sparse.interleave_rows(terms.domain, terms.range).T, 1)
    descendant_relations = sparse.replace_data(terms.ancestors.T.tocsr() @ present, 1)
    return FormalContext(present, sparse.remove_entries(descendant_relations, present))


def build_entity_context(terms: TermArrays, entity_relations: Matrix, entity_types: Matrix) -> FormalContext:
    """Give each entity the relations of its facts. A relation that only its class has is undefined."""
    class_relations = sparse.replace_data(entity_types @ build_class_context(terms).present, 1)
    return FormalContext(entity_relations, sparse.remove_entries(class_relations, entity_relations))


def compute_layers(terms: TermArrays) -> np.ndarray:
    """Return 1 plus each term's shortest distance to a root. All terms of a cycle without a parent are roots."""
    component_count, component_ids = connected_components(terms.parents, connection="strong")
    child_components = component_ids[sparse.get_row_indices(terms.parents)]
    parent_components = component_ids[terms.parents.indices]
    parent_counts = np.bincount(child_components[child_components != parent_components], minlength=component_count)
    root_ids = np.flatnonzero(parent_counts[component_ids] == 0)
    if not len(root_ids):
        return np.zeros(0)
    return 1 + dijkstra(terms.parents.T, indices=root_ids, unweighted=True, min_only=True)


def compute_specificities(terms: TermArrays, class_relations: Matrix, instance_counts: np.ndarray) -> np.ndarray:
    """Return the specificities, from 0 to 1, of shape (len(SPECIFICITY_KINDS), relation_count).

    `class_relations` is `FormalContext.present`. Each class is weighted by its item of `instance_counts`, plus one.
    """
    class_counts = sparse.count_per_column(class_relations)
    horizontal = np.exp(HORIZONTAL_DECAY * (1 - class_counts))

    layers = compute_layers(terms)
    min_layers = np.full(class_relations.shape[1], np.inf)
    np.minimum.at(min_layers, class_relations.indices, layers[sparse.get_row_indices(class_relations)])
    vertical = min_layers / layers[~terms.is_property].max(initial=1)

    # The class determines whether a relation is present, so the information gain is the entropy of its presence.
    class_weights = (instance_counts + 1.0) * ~terms.is_property
    proportions = (class_relations.T @ class_weights / max(class_weights.sum(), 1)).clip(0, 1)
    informational = (entr(proportions) + entr(1 - proportions)) / np.log(2)
    return np.where(class_counts > 0, [horizontal, vertical, informational], 0)


def build_similarity_vectors(
    left_relations: Matrix, right_relations: Matrix, specificities: Sequence[np.ndarray], relation_alignment: Matrix
) -> list[tuple[Matrix, Matrix]]:
    """Return, for each kind of specificity, two matrices whose row products are the paper's similarity.

    Sim(A, B) = ½ Σ (SPC_A / |prop(A)| + SPC_B / |prop(B)|), over the aligned relations that A and B both have. It is 0
    for a row without relations. `specificities` holds those of the left and of the right side.
    """

    def apply_weights(relations: Matrix, weights: np.ndarray) -> Matrix:
        return sparse.scale_rows(sparse.scale_columns(relations, weights), 0.5 / sparse.sum_rows(relations).clip(1))

    vectors = []
    for left_weights, right_weights in zip(*specificities, strict=True):
        left_blocks = [
            apply_weights(left_relations, left_weights) @ relation_alignment,
            left_relations @ relation_alignment,
        ]
        right_blocks = [right_relations, apply_weights(right_relations, right_weights)]
        vectors.append((sp.hstack(left_blocks, format="csr"), sp.hstack(right_blocks, format="csr")))
    return vectors


def build_relation_alignment(
    left_property_ids: np.ndarray, right_property_ids: np.ndarray, term_counts: tuple[int, int]
) -> Matrix:
    """Return the incidence matrix left relations × right relations of pairs of properties, in both directions."""
    rows, columns = (np.concatenate([2 * ids, 2 * ids + 1]) for ids in (left_property_ids, right_property_ids))
    return sparse.build_incidence_matrix(rows, columns, (2 * term_counts[0], 2 * term_counts[1]))
