"""Two graphs as one primal graph, with the dual graph of its relations, neighbour screening and subgraph sampling."""

from typing import NamedTuple, Self

import numpy as np

from graphweld.alignment.models.inputs import NAME_FIELD, GraphArrays
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

# The columns of an array of edges.
HEAD = 0
RELATION = 1
TAIL = 2


class PrimalGraph(NamedTuple):
    """The disjoint union of two graphs. The right graph's entity and relation ids follow those of the left graph."""

    edges: np.ndarray  # (edge_count, 3): head, relation and tail
    entity_count: int
    relation_count: int
    right_offset: int  # the id of the right graph's first entity

    @classmethod
    def from_graphs(cls, left: GraphArrays, right: GraphArrays) -> Self:
        left_relation_count = len(left.shared_relation_ids)
        id_offsets = np.array([len(left), left_relation_count, len(left)], np.int32)
        return cls(
            edges=np.concatenate([left.edges, right.edges + id_offsets]),
            entity_count=len(left) + len(right),
            relation_count=left_relation_count + len(right.shared_relation_ids),
            right_offset=len(left),
        )

    def build_relation_incidence(self, column: int) -> Matrix:
        """Build the (relation_count, entity_count) incidence matrix of the edges' HEAD or TAIL `column`."""
        shape = (self.relation_count, self.entity_count)
        return sparse.build_incidence_matrix(self.edges[:, RELATION], self.edges[:, column], shape)

    def build_adjacency(self) -> Matrix:
        """Build the symmetric binary adjacency matrix of the entities."""
        heads, _, tails = self.edges.T
        shape = (self.entity_count, self.entity_count)
        return sparse.build_incidence_matrix(np.append(heads, tails), np.append(tails, heads), shape)

    def build_dual_graph(self) -> Matrix:
        """Weight each pair of relations by the Jaccard index of their heads plus that of their tails."""
        head_similarity = _compute_jaccard_indices(self.build_relation_incidence(HEAD))
        tail_similarity = _compute_jaccard_indices(self.build_relation_incidence(TAIL))
        return (head_similarity + tail_similarity).tocsr()

    def screen_neighbours(self, left: GraphArrays, right: GraphArrays) -> Self:
        """Remove self-loops, and the edges between an entity and a duplicate of it.

        Two neighbours are duplicates if they share a name, and the other values of one are a subset of the other's. If
        either has no other values, their relations must have the same total weight in the dual graph instead. `left`
        and `right` are the graphs that this one was built from.
        """
        values = np.concatenate([left.values, right.values + np.array([self.right_offset, 0, 0, 0])])
        _, field_ids, _, depths = values.T
        shared_name_counts, _ = self._count_shared_values(values[field_ids == NAME_FIELD])
        shared_counts, min_counts = self._count_shared_values(values[(field_ids != NAME_FIELD) & (depths == 0)])

        heads, relations, tails = self.edges.T
        entity_relations = sparse.build_incidence_matrix(
            np.concatenate([heads, tails]), np.tile(relations, 2), (self.entity_count, self.relation_count)
        )
        dual_weights = entity_relations @ sparse.sum_rows(self.build_dual_graph())
        equal_weight_mask = np.isclose(dual_weights[heads], dual_weights[tails])
        redundant_mask = np.where(min_counts > 0, shared_counts == min_counts, equal_weight_mask)
        duplicate_mask = redundant_mask & (shared_name_counts > 0)
        return self._replace(edges=self.edges[(heads != tails) & ~duplicate_mask])

    def _count_shared_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each edge, how many of `values` its entities share, and the smaller of their value counts."""
        entity_ids, field_ids, value_ids, _ = values.T
        distinct_keys, columns = np.unique(Pairs.from_arrays(field_ids, value_ids).keys, return_inverse=True)
        incidence = sparse.build_incidence_matrix(entity_ids, columns, (self.entity_count, len(distinct_keys)))
        value_counts = sparse.sum_rows(incidence)
        heads, _, tails = self.edges.T
        shared_counts = sparse.compute_row_dot_products(incidence, incidence, heads, tails)
        return shared_counts, np.minimum(value_counts[heads], value_counts[tails])

    def sample_neighbourhood(self, centre_ids: np.ndarray, max_size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the sorted ids of `centre_ids` and their neighbours, breadth first, up to `max_size` entities.

        The last hop is sampled. If the whole graph is within `max_size`, all its entities are returned.
        """
        if self.entity_count <= max_size:
            return np.arange(self.entity_count)
        heads, _, tails = self.edges.T
        included_mask = np.zeros(self.entity_count, bool)
        included_mask[centre_ids] = True
        while (remaining_count := max_size - included_mask.sum()) > 0:
            boundary_mask = included_mask[heads] != included_mask[tails]
            if not boundary_mask.any():
                break
            frontier = sparse.sort_unique(np.where(included_mask[heads], tails, heads)[boundary_mask])
            included_mask[rng.permutation(frontier)[:remaining_count]] = True
        return np.flatnonzero(included_mask)

    def extract_subgraph(self, entity_ids: np.ndarray) -> "PrimalGraph":
        """Return the subgraph that the sorted `entity_ids` induce. An entity's new id is its index in `entity_ids`."""
        new_ids = np.full(self.entity_count, -1, np.int32)
        new_ids[entity_ids] = np.arange(len(entity_ids))
        heads, relations, tails = self.edges.T
        edges = np.column_stack([new_ids[heads], relations, new_ids[tails]])
        return PrimalGraph(
            edges=edges[edges.min(axis=1) >= 0],
            entity_count=len(entity_ids),
            relation_count=self.relation_count,
            right_offset=int(np.searchsorted(entity_ids, self.right_offset)),
        )


def generate_anchor_vectors(left_ids: np.ndarray, dim: int, seed: int) -> np.ndarray:
    """Return a random unit vector of signs for each anchor, which depends only on `seed` and the anchor's left id.

    An anchor is a link that a model takes as given. `dim` must be a multiple of 8.
    """
    table_shape = (int(left_ids.max(initial=0)) + 1, dim // 8)
    random_bytes = np.random.default_rng(seed).integers(0, 256, table_shape, np.uint8)
    bits = np.unpackbits(random_bytes[left_ids], axis=1).astype(np.float32)
    return (bits * 2 - 1) / dim**0.5


def _compute_jaccard_indices(incidence: Matrix) -> Matrix:
    """Return the Jaccard index of each two rows of a binary matrix."""
    intersections = (incidence @ incidence.T).tocsr()
    set_sizes = sparse.sum_rows(incidence)
    size_sums = set_sizes[sparse.get_row_indices(intersections)] + set_sizes[intersections.indices]
    return sparse.replace_data(intersections, intersections.data / (size_sums - intersections.data))
