"""Selects each column's semantic type from a fitted labeler, and ranks the alternatives that a proposal reports."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from graphweld.semantic_modeling.alignment_graph import AlignmentGraph
from graphweld.semantic_modeling.column_labeling import ColumnLabeler
from graphweld.semantic_modeling.proposal import SemanticType
from graphweld.semantic_modeling.semantic_model import UNMODELLED, NodeProperty, SemanticModel

MIN_SELECTED_PROBABILITY = 0.15  # a column without a more probable type is omitted
MAX_CANDIDATE_TYPES = 50  # of one column, before those of the same class and property are summed
MAX_ALTERNATIVE_TYPES = 20  # of one column, in a proposal


class ScoredType(NamedTuple):
    semantic_type: NodeProperty
    probability: float


def rank_types(labeler: ColumnLabeler, column_names: Sequence[str]) -> dict[str, list[ScoredType]]:
    """Return the candidate types of each column, by descending probability."""
    candidates = labeler.generate_candidates(None, MAX_CANDIDATE_TYPES)
    ranked_types: dict[str, list[ScoredType]] = {name: [] for name in column_names}
    for column_index, type_index, probability in zip(*candidates, labeler.score(candidates).tolist(), strict=True):
        ranked_types[column_names[column_index]].append(ScoredType(labeler.semantic_types[type_index], probability))
    return ranked_types


def select_types(ranked_types: dict[str, list[ScoredType]], pinned_names: Container[str]) -> dict[str, NodeProperty]:
    """Return the most probable type of each column that is to be modelled."""
    return {
        name: best.semantic_type
        for name, (best, *_) in ranked_types.items()
        if best.semantic_type != UNMODELLED and (best.probability >= MIN_SELECTED_PROBABILITY or name in pinned_names)
    }


def list_reported_types(
    column_name: str, scored_types: list[ScoredType], model: SemanticModel, graph: AlignmentGraph
) -> list[SemanticType]:
    """Sum a column's probabilities by class and property, and list first the type that it has in `model`.

    That type includes the probability of the same property on each superclass.
    """
    probabilities: dict[tuple[str | None, str | None], float] = defaultdict(float)
    for semantic_type, probability in scored_types:
        if semantic_type == UNMODELLED:
            probabilities[None, None] += probability
        else:
            probabilities[graph.node_classes[semantic_type.node], semantic_type.property_iri] += probability

    if column_name in model.types:
        node, property_iri = model.types[column_name]
        ancestors = graph.get_ancestor_distances(model.classes[node])
        confidence = sum(probabilities.pop((ancestor, property_iri), 0.0) for ancestor in ancestors)
        selected = SemanticType(model.classes[node], property_iri, confidence)
    else:
        selected = SemanticType(None, None, probabilities.pop((None, None), 0.0))
    alternatives = [SemanticType(*iris, probability) for iris, probability in probabilities.items()]
    alternatives.sort(key=lambda alternative: -alternative.confidence)
    return [
        reported._replace(confidence=min(reported.confidence, 1.0))
        for reported in (selected, *alternatives[:MAX_ALTERNATIVE_TYPES])
    ]
