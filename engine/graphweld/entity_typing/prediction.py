"""Selects classes from a typer's probabilities, consistently with the hierarchy and the disjointness axioms."""

from typing import Any

import numpy as np

from graphweld.entity_typing.inputs import TypingInputs
from graphweld.entity_typing.models.typer import EntityTyper, TypeCandidates, TypeQueries
from graphweld.features.node_features import find_typable_nodes
from graphweld.ml import sparse
from graphweld.statements import MAX_INFERRED_CONFIDENCE
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE


def find_open_entities(inputs: TypingInputs) -> np.ndarray:
    """Return the sorted ids of the entities that can gain a class: the untyped, and those with a subclass to gain."""
    problem = inputs.problem
    if not len(problem.taxonomy):
        return np.zeros(0, np.int64)
    entity_ids = find_typable_nodes(inputs.graph)
    open_mask = ~problem.typed_mask | (np.diff(problem.refining_classes.indptr) > 0)
    return entity_ids[open_mask[entity_ids]]


def select_types(
    typer: EntityTyper[Any], entity_ids: np.ndarray, threshold: float
) -> tuple[TypeCandidates, TypeCandidates]:
    """Return the types to assert and the review candidates, for the sorted `entity_ids`.

    The former are the most specific consistent classes above `threshold`. An entity's review candidate is its most
    probable class one level below those.
    """
    taxonomy = typer.problem.taxonomy
    known_classes = typer.problem.known_classes[entity_ids]
    candidates = typer.generate_candidates(TypeQueries(entity_ids, min(threshold, MIN_REVIEW_CONFIDENCE)), None)
    rows = np.searchsorted(entity_ids, candidates.entity_ids)
    probabilities = sparse.build_matrix(rows, candidates.class_ids, candidates.probabilities, known_classes.shape)

    above_threshold = sparse.filter_entries(probabilities, probabilities.data > threshold)
    asserted = taxonomy.select_consistent(above_threshold, known_classes)
    implied_classes = sparse.replace_data(known_classes + asserted @ taxonomy.ancestors, 1)

    reviewable = sparse.filter_entries(probabilities, probabilities.data >= MIN_REVIEW_CONFIDENCE)
    reviewable = sparse.remove_entries(reviewable, implied_classes + taxonomy.find_disjoint_classes(known_classes))
    most_general = sparse.remove_entries(reviewable, reviewable @ taxonomy.strict_ancestors.T)
    return (
        TypeCandidates.from_matrix(taxonomy.select_most_specific(asserted), entity_ids),
        TypeCandidates.from_matrix(sparse.top_k_per_row(most_general, 1), entity_ids),
    )


def answer_type_queries(
    typer: EntityTyper[Any], entity_ids: np.ndarray, class_ids: np.ndarray
) -> list[tuple[int, float]]:
    """Return the class and its probability for each pair of `entity_ids` and `class_ids`.

    The class id -1 selects the deepest class with a probability above one half, or else the most probable class.
    """
    problem = typer.problem
    depths = np.diff(problem.taxonomy.ancestors.indptr)

    def answer_batch(batch: np.ndarray) -> list[tuple[int, float]]:
        batch_entity_ids = entity_ids[batch]
        known_classes = problem.known_classes[batch_entity_ids]
        disjoint_classes = problem.taxonomy.find_disjoint_classes(known_classes)
        probabilities = typer.predict_classes(batch_entity_ids).clip(max=MAX_INFERRED_CONFIDENCE)
        probabilities[(problem.rejected_classes[batch_entity_ids] + disjoint_classes).toarray() > 0] = 0
        probabilities[known_classes.toarray() > 0] = 1
        best_ids = (probabilities + depths * (probabilities > 0.5)).argmax(1)
        answer_ids = np.where(class_ids[batch] < 0, best_ids, class_ids[batch])
        return list(zip(answer_ids.tolist(), probabilities[np.arange(len(batch)), answer_ids].tolist(), strict=True))

    return [answer for answers in problem.map_batches(answer_batch, len(entity_ids)) for answer in answers]
