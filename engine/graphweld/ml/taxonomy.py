"""A class hierarchy, and inference that keeps class probabilities consistent with subsumption and disjointness."""

import numpy as np

from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix


class Taxonomy:
    """The terms `class_term_ids` of an ontology, with all their ancestors.

    The classes get new ids in topological order, so a class comes after its strict ancestors. The methods take and
    return matrices of shape (entity_count, class_count). A matrix of types is binary and closed under `ancestors`.

    Attributes:
        term_ids: The term id of each class.
        term_to_classes: (term_count, class_count): the classes that each term implies.
        ancestors: (class_count, class_count): the superclasses of each class, including itself.
        strict_ancestors: `ancestors` without the class itself, its equivalent classes and the members of its cycles.
        parents: The transitive reduction of `strict_ancestors`.
    """

    def __init__(self, terms: TermArrays, class_term_ids: np.ndarray) -> None:
        term_ids = np.unique(terms.ancestors[class_term_ids].indices)
        ancestor_counts = np.diff(terms.ancestors.indptr)[term_ids]
        self.term_ids = term_ids[np.argsort(ancestor_counts, kind="stable")]
        self.term_to_classes = sparse.replace_data(terms.ancestors[:, self.term_ids], 1)
        self.ancestors = self.term_to_classes[self.term_ids]
        self.strict_ancestors = _keep_positive_entries(self.ancestors - self.ancestors.multiply(self.ancestors.T))
        indirect_ancestors = sparse.replace_data(self.strict_ancestors @ self.strict_ancestors, 1)
        self.parents = _keep_positive_entries(
            self.strict_ancestors - self.strict_ancestors.multiply(indirect_ancestors)
        )
        self._disjoint_groups = terms.disjoint[:, self.term_ids].T.tocsr()  # (class_count, group_count)

    def __len__(self) -> int:
        return len(self.term_ids)

    def find_applicable_classes(self, types: Matrix) -> Matrix:
        """Mark, for each entity, the classes all of whose parents are among its `types`. That includes every root."""
        entity_count = types.shape[0]
        parent_counts = np.diff(self.parents.indptr)
        root_ids = np.flatnonzero(parent_counts == 0)
        roots = sparse.build_incidence_matrix(
            np.repeat(np.arange(entity_count), len(root_ids)), np.tile(root_ids, entity_count), types.shape
        )
        matched_counts = types @ self.parents.T
        children = sparse.filter_entries(matched_counts, matched_counts.data == parent_counts[matched_counts.indices])
        return sparse.replace_data(children, 1) + roots

    def apply_chain_rule(
        self, conditionals: np.ndarray, known_types: Matrix, upper_bounds: np.ndarray | None = None
    ) -> np.ndarray:
        """Convert the probabilities of classes given their parents, `conditionals`, to marginal probabilities.

        A class's conditional probability is multiplied by the marginal of its least probable parent, and capped by
        `upper_bounds`. For `known_types`, both the conditional and the bound are 1. The arrays are dense.
        """
        # Transposed, so that the probabilities of one class are contiguous.
        probabilities = np.array(conditionals.T, np.float32, order="C")
        bounds = np.ones_like(probabilities) if upper_bounds is None else np.array(upper_bounds.T, order="C")
        known_coordinates = (known_types.indices, sparse.get_row_indices(known_types))
        probabilities[known_coordinates] = 1
        bounds[known_coordinates] = 1
        for class_id, parent_ids in enumerate(np.split(self.parents.indices, self.parents.indptr[1:-1])):
            parent_probabilities = probabilities[parent_ids].min(axis=0, initial=1)
            probabilities[class_id] = np.minimum(probabilities[class_id] * parent_probabilities, bounds[class_id])
        return probabilities.T

    def find_disjoint_classes(self, types: Matrix) -> Matrix:
        """Mark, for each entity, the classes that are disjoint with one of its `types`, and their subclasses."""
        shared_group_counts = types @ self._disjoint_groups @ self._disjoint_groups.T
        # A class shares each of its groups with itself, which is no disjointness.
        reflexive_counts = sparse.scale_columns(types, sparse.sum_rows(self._disjoint_groups))
        disjoint_classes = _keep_positive_entries(shared_group_counts - reflexive_counts)
        return sparse.replace_data(disjoint_classes @ self.ancestors.T, 1)

    def select_consistent(self, candidates: Matrix, known_types: Matrix) -> Matrix:
        """Greedily keep the `candidates` that are disjoint neither with a known type nor with a more probable one.

        The entries of `candidates` and of the result are probabilities.
        """
        if not self._disjoint_groups.nnz:
            return candidates
        types = known_types
        selected = candidates * 0
        while (candidates := sparse.remove_entries(candidates, self.find_disjoint_classes(types))).nnz:
            scores = candidates.data - 1e-12 * candidates.indices  # a tie goes to the lower class id
            best_mask = np.zeros(candidates.nnz, bool)
            best_mask[sparse.argmax_per_group(sparse.get_row_indices(candidates), scores)] = True
            best_candidates = sparse.filter_entries(candidates, best_mask)
            candidates = sparse.filter_entries(candidates, ~best_mask)
            types = sparse.replace_data(types + best_candidates @ self.ancestors, 1)
            selected = selected + best_candidates
        return selected

    def select_most_specific(self, classes: Matrix) -> Matrix:
        """Drop each entry of `classes` that is a strict ancestor of another entry in its row."""
        return sparse.remove_entries(classes, classes @ self.strict_ancestors)


def _keep_positive_entries(matrix: Matrix) -> Matrix:
    matrix = matrix.tocsr()
    return sparse.filter_entries(matrix, matrix.data > 0)
