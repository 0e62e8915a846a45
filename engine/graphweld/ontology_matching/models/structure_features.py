"""Structural matching: how well the neighbourhoods of two terms agree, given the correspondences so far."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays
from graphweld.ml.sparse import Matrix
from graphweld.ontology_matching.models.pair_products import multiply_rows

SIGNATURE_DEPTH = 3  # the iterations of colour refinement
MAX_RARE_SIGNATURE_COUNT = 3  # a signature that at most this many terms of an ontology share is still distinctive
SUBSUMPTION_COMPATIBILITY = 0.4  # of a class with a superclass or a subclass of its match


class StructureFeatures:
    """Features from the hierarchy, domains, ranges and restrictions of two ontologies.

    `signature_overlap` is the proportion of the rare structural signatures that both ontologies have, at the depth
    where it is highest. It is near 1 if one ontology is a relabelled copy of the other.
    """

    def __init__(self, left: TermArrays, right: TermArrays) -> None:
        self._left = left
        self._right = right
        self._left_adjacencies = _build_adjacencies(left)
        self._right_adjacencies = _build_adjacencies(right)
        self._signature_vectors: list[tuple[Matrix, Matrix]] = []
        self.signature_overlap = 0.0
        for signatures in zip(_compute_signatures(left), _compute_signatures(right), strict=True):
            vectors, overlap = _build_signature_vectors(*signatures)
            self._signature_vectors.append(vectors)
            self.signature_overlap = max(self.signature_overlap, overlap)
        self.set_links(Pairs.from_arrays())

    def set_links(self, links: Pairs) -> None:
        """Replace the current correspondences. `links.weight` holds their probabilities."""
        self._links = sparse.build_matrix(links.left, links.right, links.weight, (len(self._left), len(self._right)))
        self._left_link_probabilities = sparse.sum_rows(self._links).clip(max=1)
        self._right_link_probabilities = self._links.sum(0).clip(max=1)

    def build_blocking_vectors(self) -> list[tuple[Matrix, Matrix]]:
        """Return the left and the right terms as vectors of their signatures, and of their linked neighbours."""
        neighbour_vectors = [
            (
                sparse.normalize_rows(left_adjacency @ self._links, epsilon=1),
                sparse.normalize_rows(self._right_adjacencies[name], epsilon=1),
            )
            for name, left_adjacency in self._left_adjacencies.items()
        ]
        return self._signature_vectors + neighbour_vectors

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the structure features by name, each of shape (pair_count,)."""
        signature_scores = [multiply_rows(left, right, pairs) for left, right in self._signature_vectors]
        features = {"structural_signature": np.sum(signature_scores, axis=0)}
        for name in self._left_adjacencies:
            if name not in ("domain", "range"):
                features[f"matched_{name}"] = self._compute_neighbour_overlap(name, pairs)

        # The lowest bit stands for text, which may hold a value of any datatype.
        left_datatypes = self._left.datatype_bits[pairs.left]
        right_datatypes = self._right.datatype_bits[pairs.right]
        specific_mask = (left_datatypes > 1) & (right_datatypes > 1)
        features["datatype_mismatch"] = specific_mask & (left_datatypes & right_datatypes == 0)
        return features | self._compute_ancestor_features(pairs) | self._compute_domain_and_range_features(pairs)

    def _compute_neighbour_overlap(self, adjacency_name: str, pairs: Pairs) -> np.ndarray:
        """Return the cosine of the matched neighbours of each pair, scaled up with the logarithm of their number."""
        left_adjacency = self._left_adjacencies[adjacency_name]
        right_adjacency = self._right_adjacencies[adjacency_name]
        matched_counts = multiply_rows(left_adjacency @ self._links, right_adjacency, pairs)
        degree_products = sparse.sum_rows(left_adjacency)[pairs.left] * sparse.sum_rows(right_adjacency)[pairs.right]
        return matched_counts / np.sqrt(degree_products.clip(1)) * np.log2(1 + matched_counts.clip(1, 63))

    def _compute_ancestor_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Measure how far the matches of each term's ancestors are ancestors of the other term."""
        left = self._left
        right = self._right
        left_linked_counts = (left.strict_ancestors @ self._left_link_probabilities)[pairs.left]
        right_linked_counts = (right.strict_ancestors @ self._right_link_probabilities)[pairs.right]
        left_ancestor_matches = left.strict_ancestors @ self._links
        right_ancestor_matches = right.strict_ancestors @ self._links.T
        left_conflicts = left_linked_counts - multiply_rows(left_ancestor_matches, right.ancestors, pairs)
        right_conflicts = right_linked_counts - multiply_rows(left.ancestors, right_ancestor_matches, pairs)
        matched_counts = multiply_rows(left_ancestor_matches, right.strict_ancestors, pairs)
        linked_parents = np.minimum(
            (left.parents @ self._left_link_probabilities)[pairs.left],
            (right.parents @ self._right_link_probabilities)[pairs.right],
        )
        # Neither term's parent is matched with an ancestor of the other term.
        shared_parents = multiply_rows(left.parents @ self._links, right.ancestors, pairs)
        shared_parents += multiply_rows(left.ancestors, right.parents @ self._links.T, pairs)
        return {
            "different_parents": (linked_parents.clip(max=1) - shared_parents).clip(0),
            "matched_ancestors": matched_counts / np.maximum(left_linked_counts, right_linked_counts).clip(1),
            "ancestor_conflict_both_sides": np.minimum(left_conflicts, right_conflicts).clip(0, 1),
            "ancestor_conflict_either_side": np.maximum(left_conflicts, right_conflicts).clip(0, 1),
        }

    def _compute_domain_and_range_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Measure how far each class in a property's domain, or range, has a match in that of the other property."""
        compatibility = self._build_class_compatibility()
        open_domain_mask = self._left.open_domain_mask[pairs.left] | self._right.open_domain_mask[pairs.right]
        features = {}
        for name in ("domain", "range"):
            left_classes = self._left_adjacencies[name]
            right_classes = self._right_adjacencies[name]
            left_coverage = _compute_coverage(left_classes, right_classes @ compatibility.T, pairs)
            right_coverage = _compute_coverage(right_classes, left_classes @ compatibility, pairs.swap_sides())
            max_coverage = np.maximum(left_coverage, right_coverage)
            coverage = np.where(open_domain_mask, max_coverage, np.minimum(left_coverage, right_coverage))
            comparable_mask = (
                (np.diff(left_classes.indptr)[pairs.left] > 0)
                & (np.diff(right_classes.indptr)[pairs.right] > 0)
                & (self._links.nnz > 0)
            )
            link_probabilities = np.maximum(
                (left_classes @ self._left_link_probabilities)[pairs.left],
                (right_classes @ self._right_link_probabilities)[pairs.right],
            ).clip(max=1)
            conflicts = (link_probabilities - max_coverage / SUBSUMPTION_COMPATIBILITY).clip(0)
            features[f"covered_{name}"] = coverage
            features[f"uncovered_{name}"] = comparable_mask * (1 - coverage) * np.where(open_domain_mask, 0.5, 1)
            features[f"conflicting_{name}"] = comparable_mask * conflicts
        return features

    def _build_class_compatibility(self) -> Matrix:
        """Return left terms × right terms: the links, and at a lower weight their superclasses and subclasses."""
        left_relatives = self._left.strict_ancestors + self._left.strict_ancestors.T
        right_relatives = self._right.strict_ancestors + self._right.strict_ancestors.T
        subsumptions = (self._links @ right_relatives).maximum(left_relatives @ self._links)
        subsumptions = sparse.replace_data(subsumptions, subsumptions.data.clip(max=1) * SUBSUMPTION_COMPATIBILITY)
        return (self._links + subsumptions).tocsr()


def _compute_coverage(classes: Matrix, compatible_classes: Matrix, pairs: Pairs) -> np.ndarray:
    """Return the proportion of the `classes` of `pairs.left` that are `compatible_classes` of `pairs.right`."""
    compatible_classes = sparse.replace_data(compatible_classes, compatible_classes.data.clip(max=1))
    return multiply_rows(classes, compatible_classes, pairs) / sparse.sum_rows(classes)[pairs.left].clip(1)


def _build_adjacencies(terms: TermArrays) -> dict[str, Matrix]:
    """Return a matrix terms × terms for each kind of neighbour."""
    return {
        "parents": terms.parents,
        "children": terms.parents.T.tocsr(),
        "outgoing_properties": terms.domain.T.tocsr(),
        "incoming_properties": terms.range.T.tocsr(),
        "related_targets": terms.related,
        "related_sources": terms.related.T.tocsr(),
        "inverses": terms.inverse,
        "domain": terms.domain,
        "range": terms.range,
    }


def _hash_integers(values: np.ndarray, salt: int) -> np.ndarray:
    values = (values + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ values >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


def _compute_signatures(terms: TermArrays) -> list[np.ndarray]:
    """Return each term's hash under colour refinement, for each depth from 1 to SIGNATURE_DEPTH.

    Two terms have the same signature at depth d if only labels distinguish their neighbourhoods of radius d.
    """
    adjacencies = _build_adjacencies(terms)
    previous = _hash_integers(terms.axiom_hashes, 0) + terms.kind.astype(np.uint64)
    signatures_by_depth = []
    for _ in range(SIGNATURE_DEPTH):
        signatures = _hash_integers(previous, 0)
        for salt, adjacency in enumerate(adjacencies.values(), 1):
            np.add.at(signatures, sparse.get_row_indices(adjacency), _hash_integers(previous, salt)[adjacency.indices])
        signatures_by_depth.append(signatures)
        previous = signatures
    return signatures_by_depth


def _build_signature_vectors(
    left_signatures: np.ndarray, right_signatures: np.ndarray
) -> tuple[tuple[Matrix, Matrix], float]:
    """Return the one-hot vectors of the signatures of one depth, and the overlap of the rare signatures.

    The product of two vectors is the IDF of their common signature, weighted by the squared overlap.
    """
    distinct, signature_ids = np.unique(np.concatenate([left_signatures, right_signatures]), return_inverse=True)
    left_vectors, right_vectors = (
        sparse.build_incidence_matrix(np.arange(len(side_ids)), side_ids, (len(side_ids), len(distinct)))
        for side_ids in np.split(signature_ids, [len(left_signatures)])
    )
    left_counts = sparse.count_per_column(left_vectors)
    right_counts = sparse.count_per_column(right_vectors)
    left_rare_mask = (left_counts > 0) & (left_counts <= MAX_RARE_SIGNATURE_COUNT)
    right_rare_mask = (right_counts > 0) & (right_counts <= MAX_RARE_SIGNATURE_COUNT)
    overlap = (left_rare_mask & right_rare_mask).sum() / (min(left_rare_mask.sum(), right_rare_mask.sum()) + 5)
    pair_count = max(len(left_signatures) * len(right_signatures), 1)
    frequencies = np.sqrt(left_counts * right_counts).clip(1) / np.sqrt(pair_count)
    weights = overlap**2 * np.log(1 / frequencies) / SIGNATURE_DEPTH
    return (sparse.scale_columns(left_vectors, weights), right_vectors), overlap
