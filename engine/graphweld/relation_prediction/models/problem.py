"""The input of a relation classifier, and its uncalibrated output."""

from typing import NamedTuple

import numpy as np

from graphweld.relation_prediction.models.examples import LabeledPairs
from graphweld.relation_prediction.models.typed_graph import EntityPairs, LiteralFeatures, TypedGraph


class RelationProblem(NamedTuple):
    """Training examples and the query pairs to classify. The classes are `relation_ids`, then "none of these"."""

    graph: TypedGraph
    literals: LiteralFeatures  # of the entities in `examples` and `queries`
    relation_ids: np.ndarray
    examples: LabeledPairs
    queries: EntityPairs
    allowed_mask: np.ndarray  # (query_count, class_count); the last column is all True

    @property
    def class_count(self) -> int:
        return len(self.relation_ids) + 1


class UncalibratedScores(NamedTuple):
    """A classifier's log-probabilities of each class."""

    held_out_indices: np.ndarray  # the examples that were scored by a model that was not trained on them
    held_out_scores: np.ndarray  # (held_out_count, class_count)
    query_scores: np.ndarray  # (query_count, class_count)
