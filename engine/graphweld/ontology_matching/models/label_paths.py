"""Reads labels together with those of their ancestors: in a directory, "Jeans" below "Men" means men's jeans."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.problem import MatchingProblem

# The proportions of a parent's word weight at which the parent starts to count as present, and counts in full.
MIN_PARENT_COVERAGE = 0.3
FULL_PARENT_COVERAGE = 0.6


class LabelPaths:
    """A term's path is its labels and those of its ancestors. `opposite_words` is a matrix over the vocabulary.

    `repeated_masks` marks, for each side, the classes and concepts whose preferred label is also another one's.
    """

    def __init__(self, problem: MatchingProblem, opposite_words: Matrix) -> None:
        self.repeated_masks = []
        self._opposite_words = opposite_words
        self._path_words = []  # terms × words
        self._parent_words = []  # terms × words; a row sums to 1, and a word of few terms weighs most
        for terms, labels in zip(problem.ontologies, problem.labels.labels, strict=True):
            term_ids, label_ids = np.unique(labels.term_ids, return_index=True)
            class_mask = ~terms.is_property[term_ids] & ~terms.deprecated_mask[term_ids]
            form_ids = labels.canonical_form_id[label_ids[class_mask]].astype(np.int64)
            self.repeated_masks.append(
                np.bincount(term_ids[class_mask], np.bincount(form_ids)[form_ids], len(terms)) > 1
            )

            term_words = sparse.replace_data(labels.build_term_incidence(len(terms)) @ labels.words, 1)
            self._path_words.append(sparse.replace_data(terms.ancestors @ term_words, 1))
            weighted_words = sparse.scale_columns(term_words, 1 / sparse.count_per_column(term_words).clip(1))
            parent_words = (terms.parents @ weighted_words).tocsr()
            self._parent_words.append(sparse.scale_rows(parent_words, 1 / sparse.sum_rows(parent_words).clip(1e-9)))

    def compute_parent_coverage(self, side: int, pairs: Pairs) -> np.ndarray:
        """Return how far the parents of the terms `pairs.left`, of `side`, occur in the paths of `pairs.right`."""
        coverage = sparse.compute_row_dot_products(self._parent_words[side], self._path_words[1 - side], *pairs[:2])
        return ((coverage - MIN_PARENT_COVERAGE) / (FULL_PARENT_COVERAGE - MIN_PARENT_COVERAGE)).clip(0, 1)

    def find_opposite_parents(self, side: int, pairs: Pairs) -> np.ndarray:
        """Mark the pairs in which a parent of `pairs.left`, of `side`, has the opposite of a word in the other path."""
        path_words = self._path_words[1 - side]
        excluded_words = sparse.remove_entries((path_words @ self._opposite_words).tocsr(), path_words)
        return sparse.compute_row_dot_products(self._parent_words[side], excluded_words, *pairs[:2]) > 0
