"""The similarity of terms whose labels are in different languages, from a multilingual encoder's vectors."""

import numpy as np

from graphweld.linkage.models.blocking import find_nearest_neighbours
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.dense import normalize_vectors
from graphweld.ml.ontology_arrays import TermArrays, TermLabels

NEAREST_NEIGHBOUR_COUNT = 5
CONTEXT_WEIGHT = 0.25  # of the adjacent terms in a term's vector, which disambiguate a label of one word
# Of the mean of an ontology's label vectors, which encodes their language and theme. Subtracting all of it would erase
# the most general terms.
CENTRING_WEIGHT = 0.5
COSINE_TOLERANCE = 1e-5  # for the rounding of float32 products


class CrossLingualSimilarity:
    """`label_vectors` holds, for each side, one row for each of its `labels`.

    `candidates` pairs each term with its nearest classes or properties in the other ontology.
    """

    def __init__(
        self,
        ontologies: tuple[TermArrays, TermArrays],
        labels: tuple[TermLabels, TermLabels],
        label_vectors: list[np.ndarray],
    ) -> None:
        self._term_vectors = list(map(_embed_terms_in_context, ontologies, labels, label_vectors))
        self._max_cosines = [np.zeros(len(terms), np.float32) for terms in ontologies]
        self._hubness = [np.zeros(len(terms), np.float32) for terms in ontologies]
        self.candidates = Pairs.from_arrays()
        for is_property in (False, True):
            term_ids = [np.flatnonzero(terms.is_property == is_property) for terms in ontologies]
            for side in (0, 1):
                neighbours = self._find_neighbours(side, term_ids[side], term_ids[1 - side])
                np.maximum.at(self._max_cosines[side], neighbours.left, neighbours.weight)
                np.add.at(self._hubness[side], neighbours.left, neighbours.weight / NEAREST_NEIGHBOUR_COUNT)
                self.candidates = self.candidates.concatenate(neighbours.swap_sides() if side else neighbours)

    def compute_similarity(self, pairs: Pairs) -> np.ndarray:
        """Return a similarity from 0 to 1.25, on the scale of the label similarity within one language.

        The cosine is corrected for hubness, the mean cosine of a term's nearest neighbours, because a vague label is
        near many others. It is also reduced for each of the two terms that has a nearer neighbour.
        """
        cosines = np.einsum("nd,nd->n", self._term_vectors[0][pairs.left], self._term_vectors[1][pairs.right])
        margins = cosines - (self._hubness[0][pairs.left] + self._hubness[1][pairs.right]) / 2
        left_outranked_mask = cosines < self._max_cosines[0][pairs.left] - COSINE_TOLERANCE
        right_outranked_mask = cosines < self._max_cosines[1][pairs.right] - COSINE_TOLERANCE
        outranked_counts = left_outranked_mask.astype(int) + right_outranked_mask
        return (cosines + margins + 0.1 - outranked_counts / 8).clip(0, 1.25)

    def _find_neighbours(self, query_side: int, query_ids: np.ndarray, target_ids: np.ndarray) -> Pairs:
        """Return the pairs of each of `query_ids` with its nearest among `target_ids`, weighted by their cosine."""
        query_vectors = self._term_vectors[query_side][query_ids]
        target_vectors = self._term_vectors[1 - query_side][target_ids]
        nearest = find_nearest_neighbours(query_vectors, target_vectors, NEAREST_NEIGHBOUR_COUNT)
        return Pairs.from_arrays(query_ids[nearest.left], target_ids[nearest.right], nearest.weight)


def embed_terms(terms: TermArrays, labels: TermLabels, label_vectors: np.ndarray) -> np.ndarray:
    """Return the normalized sum of each term's label vectors. A term without labels gets zeros."""
    return normalize_vectors(labels.build_term_incidence(len(terms)) @ label_vectors)


def _embed_terms_in_context(terms: TermArrays, labels: TermLabels, label_vectors: np.ndarray) -> np.ndarray:
    """Mix each labelled term's vector with the means of its parents, of its children, and of its domain and range."""
    centred_vectors = normalize_vectors(label_vectors - CENTRING_WEIGHT * label_vectors.mean(axis=0))
    vectors = embed_terms(terms, labels, centred_vectors)
    adjacencies = terms.parents, terms.parents.T.tocsr(), terms.domain + terms.range
    context = sum(adjacency @ vectors / sparse.sum_rows(adjacency).clip(1)[:, None] for adjacency in adjacencies)
    return normalize_vectors(vectors + CONTEXT_WEIGHT * context) * np.linalg.norm(vectors, axis=1, keepdims=True)
