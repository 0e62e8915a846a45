"""Selects the correspondences to assert: one for each term, and none that makes a class unsatisfiable."""

from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.features.ontology import Ontology
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import enforce_unique_links
from graphweld.ml.ontology_arrays import TermKind
from graphweld.ontology_matching.models.repair import find_unsatisfiable_classes

INCOHERENCE_FACTOR = 0.3  # on the confidence of a correspondence that contradicts more probable ones


class CoherentAlignment(NamedTuple):
    asserted_mask: np.ndarray  # over the pairs that were given to `select_coherent_alignment`
    unsatisfiable_class_by_key: dict[int, str]  # for each dropped pair, the class that it would make unsatisfiable

    def penalize_dropped_pairs(self, pairs: Pairs) -> Pairs:
        """Return `pairs` with a reduced probability for those that the repair dropped."""
        dropped_mask = np.isin(pairs.keys, list(self.unsatisfiable_class_by_key))
        return pairs._replace(weight=pairs.weight * np.where(dropped_mask, INCOHERENCE_FACTOR, 1))


def select_coherent_alignment(
    ontologies: tuple[Ontology, Ontology], pairs: Pairs, must_link: Pairs, threshold: float
) -> CoherentAlignment:
    """Select among `pairs` by their probabilities (`weight`). The repair takes `must_link` as given."""
    left, right = ontologies
    eligible_mask = (pairs.weight > threshold) | (pairs.weight == 1)
    asserted_mask = enforce_unique_links(pairs, eligible_mask, (pairs.left, pairs.right))

    class_mask = (left.terms.kind[pairs.left] == TermKind.CLASS) & (right.terms.kind[pairs.right] == TermKind.CLASS)
    checked_indices = np.flatnonzero(asserted_mask & class_mask)
    checked_pairs = pairs.take(checked_indices).concatenate(must_link)
    class_ids = find_unsatisfiable_classes(left.terms, right.terms, checked_pairs)[: len(checked_indices)]
    dropped_indices = checked_indices[class_ids >= 0]
    asserted_mask[dropped_indices] = False
    class_iris = pl.concat([left.iris, right.iris]).gather(class_ids[class_ids >= 0])
    return CoherentAlignment(asserted_mask, dict(zip(pairs.keys[dropped_indices].tolist(), class_iris, strict=True)))
