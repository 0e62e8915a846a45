"""Finds properties whose facts the other source divides among two, as `father` and `mother` divide `parent`."""

import numpy as np

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

MAX_PART_COUNT = 5  # the largest parts of each property that are compared with each other
MAX_PART_OVERLAP = 0.1  # of the smaller part's facts, for two parts to count as disjoint
# The smaller part's proportion of the whole's facts in both sources, at which the evidence starts and is full.
PART_PROPORTION_RANGE = 0.12, 0.24


def score_partitions(parts: Pairs, part_facts: Matrix, whole_facts: Matrix) -> Matrix:
    """Return wholes × parts: the evidence, from 0 to 1, that the whole has a further part, disjoint from that one.

    `parts` pairs a property with those of the other source that it contains, weighted by the number of shared facts.
    `part_facts` and `whole_facts` are the two sources' incidence matrices of properties and facts.
    """
    shape = whole_facts.shape[0], part_facts.shape[0]
    sizes = sparse.top_k_per_row(sparse.build_matrix(parts.left, parts.right, parts.weight, shape), MAX_PART_COUNT)
    whole_ids = sparse.get_row_indices(sizes)
    indices, sibling_indices = sparse.find_row_entries(sizes, whole_ids)
    overlap_counts = sparse.compute_row_dot_products(
        part_facts, part_facts, sizes.indices[indices], sizes.indices[sibling_indices]
    )
    min_sizes = np.minimum(sizes.data[indices], sizes.data[sibling_indices])
    restated_counts = whole_facts @ (sparse.count_per_column(part_facts) > 0)
    proportions = min_sizes / restated_counts[whole_ids[indices]]
    scores = np.interp(proportions, PART_PROPORTION_RANGE, (0, 1)) * min_sizes / (min_sizes + 3)
    evidence = np.zeros(len(whole_ids))
    np.maximum.at(evidence, indices, scores * (overlap_counts <= MAX_PART_OVERLAP * min_sizes))
    return sparse.replace_data(sizes, evidence)
