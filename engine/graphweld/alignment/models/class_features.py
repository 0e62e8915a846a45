"""Features from classes, which separate a film from its book. Which classes correspond is learned from the links."""

import numpy as np

from graphweld.alignment.models.inputs import GraphArrays
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse

PSEUDO_LINK_COUNT = 5  # smooths the statistics of classes with few links
LOG_LIFT_RANGE = -6.0, 1.0  # many entities share a class, so agreement is weak evidence
LOG_LIFT_SCALE = 5  # the log-lift that gives a feature of 1
MAX_DISJOINT_LINK_FRACTION = 0.25  # two classes with more of their links between them are not disjoint
UNTYPED = 0  # the primary class of an entity without a class


class ClassFeatures:
    """Link statistics of each entity's primary class, which is its rarest. The other methods require `fit`."""

    def __init__(self, left: GraphArrays, right: GraphArrays) -> None:
        self._left_classes = find_primary_classes(left)
        self._right_classes = find_primary_classes(right)
        self._shape = left.types.shape[1] + 1, right.types.shape[1] + 1
        self._left_proportions = np.bincount(self._left_classes) / max(len(left), 1)
        self._right_proportions = np.bincount(self._right_classes) / max(len(right), 1)

        _, left_columns, right_columns = np.intersect1d(
            left.shared_class_ids, right.shared_class_ids, return_indices=True
        )
        # Entities × the classes that both graphs use.
        self._left_types = left.types[:, left_columns]
        self._right_types = right.types[:, right_columns]
        # Two classes are compatible if some entity has both, as with a class and its superclass.
        cooccurrences = self._left_types.T @ self._left_types + self._right_types.T @ self._right_types
        compatible_counts = self._left_types @ sparse.replace_data(cooccurrences.tocsr(), 1)
        type_counts = np.diff(self._left_types.indptr)[sparse.get_row_indices(compatible_counts)]
        # Left entities × the classes that are compatible with all of the entity's classes.
        self._compatible_types = sparse.replace_data(
            sparse.filter_entries(compatible_counts, compatible_counts.data >= type_counts), 1
        )

    def fit(self, links: Pairs) -> None:
        """Count the links between each two primary classes. `links` are weighted by their probability."""
        links = links.take(links.weight > 0.5)
        self._link_counts = sparse.build_matrix(
            self._left_classes[links.left], self._right_classes[links.right], links.weight, self._shape
        )

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the log of how much more often links join the two classes than independence predicts."""
        log_lift = np.zeros(pairs.size, np.float32)
        typed_mask = (self._left_classes[pairs.left] != UNTYPED) & (self._right_classes[pairs.right] != UNTYPED)
        if typed_mask.any():
            typed_pairs = pairs.take(typed_mask)
            joint_count, left_count, right_count = self._count_other_links(typed_pairs)
            left_proportion = self._left_proportions[self._left_classes[typed_pairs.left]]
            right_proportion = self._right_proportions[self._right_classes[typed_pairs.right]]
            forward_lift = (joint_count / right_proportion + PSEUDO_LINK_COUNT) / (left_count + PSEUDO_LINK_COUNT)
            backward_lift = (joint_count / left_proportion + PSEUDO_LINK_COUNT) / (right_count + PSEUDO_LINK_COUNT)
            log_lift[typed_mask] = np.log(np.minimum(forward_lift, backward_lift)).clip(*LOG_LIFT_RANGE)
        return {"class_log_lift": log_lift / LOG_LIFT_SCALE}

    def find_disjoint_pairs(self, pairs: Pairs) -> np.ndarray:
        """Mask the pairs with classes that both graphs use, that no entity has together, and that few links join."""
        left_type_count = np.diff(self._left_types.indptr)[pairs.left]
        right_type_count = np.diff(self._right_types.indptr)[pairs.right]
        compatible_count = sparse.compute_row_dot_products(
            self._compatible_types, self._right_types, pairs.left, pairs.right
        )
        shared_count = sparse.compute_row_dot_products(self._left_types, self._right_types, pairs.left, pairs.right)
        disjoint_mask = (compatible_count < right_type_count) & (shared_count < left_type_count)
        if disjoint_mask.any():
            joint_count, left_count, right_count = self._count_other_links(pairs.take(disjoint_mask))
            max_joint_count = MAX_DISJOINT_LINK_FRACTION * (np.minimum(left_count, right_count) + PSEUDO_LINK_COUNT)
            disjoint_mask[disjoint_mask] = joint_count < max_joint_count
        return disjoint_mask

    def _count_other_links(self, pairs: Pairs) -> tuple[np.ndarray, ...]:
        """Return the link counts between each pair's primary classes, of the left class, and of the right class.

        One is subtracted from each, so that no link is evidence for itself.
        """
        left_classes = self._left_classes[pairs.left]
        right_classes = self._right_classes[pairs.right]
        counts = (
            self._link_counts[left_classes, right_classes],
            sparse.sum_rows(self._link_counts)[left_classes],
            sparse.sum_rows(self._link_counts.T)[right_classes],
        )
        return tuple((count - 1).clip(0) for count in counts)


def find_primary_classes(graph: GraphArrays) -> np.ndarray:
    """Return each entity's rarest class, numbered from 1, or UNTYPED."""
    entity_ids = sparse.get_row_indices(graph.types)
    class_sizes = sparse.count_per_column(graph.types)[graph.types.indices]
    rarest_entries = sparse.argmax_per_group(entity_ids, -class_sizes.astype(float))
    primary_classes = np.full(len(graph), UNTYPED, np.int32)
    primary_classes[entity_ids[rarest_entries]] = graph.types.indices[rarest_entries] + 1
    return primary_classes
