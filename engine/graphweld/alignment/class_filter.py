"""Restricts the reported links to entities of the classes that the option `classes` names."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from graphweld.alignment.declarations import collect_descendants
from graphweld.alignment.features import EntityGraph
from graphweld.features.term_resolver import TermResolver
from graphweld.linkage.models.pairs import Pairs


class ClassFilter:
    """Accepts a pair with an entity in a named class or its subclasses, or every pair if `class_names` is empty.

    The other entity must be in such a class too, unless it has no class or its source uses none of these classes.
    Raises InputError for a name that matches no class.
    """

    def __init__(self, left: EntityGraph, right: EntityGraph, class_names: Sequence[str]) -> None:
        self._accepts_all = not class_names
        if class_names:
            class_iris = _resolve_with_subclasses(left, right, class_names)
            self._left_included, self._left_excluded = _classify_entities(left, class_iris)
            self._right_included, self._right_excluded = _classify_entities(right, class_iris)

    def test_pairs(self, pairs: Pairs) -> np.ndarray:
        """Mask the accepted pairs."""
        if self._accepts_all:
            return np.ones(pairs.size, bool)
        included_mask = self._left_included[pairs.left] | self._right_included[pairs.right]
        return included_mask & ~self._left_excluded[pairs.left] & ~self._right_excluded[pairs.right]


def _resolve_with_subclasses(left: EntityGraph, right: EntityGraph, class_names: Sequence[str]) -> set[str]:
    subclasses_by_class = defaultdict(set)
    for subclass, superclass in left.subclass_pairs + right.subclass_pairs:
        subclasses_by_class[superclass].add(subclass)
    resolver = TermResolver(sorted({*left.classes, *right.classes, *subclasses_by_class}), "class")
    return collect_descendants({iri for name in class_names for iri in resolver.resolve_all(name)}, subclasses_by_class)


def _classify_entities(graph: EntityGraph, class_iris: set[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the instances of `class_iris`, and that of the entities that have only other classes.

    The second is all False if the graph has no such instance.
    """
    requested_types = graph.types.filter(pl.lit(graph.classes.is_in(list(class_iris))).gather("class"))
    instance_mask, typed_mask = np.zeros((2, len(graph.iris)), bool)
    instance_mask[requested_types["entity"]] = True
    typed_mask[graph.types["entity"]] = True
    return instance_mask, typed_mask & ~instance_mask & instance_mask.any()
