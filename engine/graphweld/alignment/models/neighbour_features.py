"""Features from the graph around a pair: neighbours that are linked, through relations that correspond."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphweld.alignment.models.inputs import GraphArrays, MatrixPair
from graphweld.alignment.models.neighbourhood_index import NeighbourhoodIndex
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, Matrix, compile_kernel
from graphweld.runtime.parallel import run_in_threads

SAME_NAME_PSEUDO_COUNT = 2.0  # two relations with the same name start with the support of this many matched edges
SELF_SUPPORT_DISCOUNT = 0.5  # of a matched edge, which is partly its own evidence
MAX_CORRESPONDING_RELATIONS = 3  # of one relation, in translating a relation profile
UNRELATED_EDGE_SIMILARITY = 0.05  # a shared neighbour is weak evidence even through relations that do not correspond

MIN_BLOCKING_LINK_PROBABILITY = 0.1
MIN_BLOCKING_RELATION_SIMILARITY = 0.02
BLOCKING_NORM_SMOOTHING = 5
TWO_HOP_BLOCKING_WEIGHT = 0.5
OVERLAP_SMOOTHING = 2  # so that a single shared neighbour is not a perfect overlap

# The columns that `_sum_shared_neighbours` fills
_OVERLAP, _RELATIONAL_OVERLAP, _LOG_LIKELIHOOD_RATIO, _SHARED_COUNT = range(4)
# The columns of its linked lists
_NEXT, _EDGE, _LINK = range(3)


class SharedNeighbours(NamedTuple):
    """One row for each link between a neighbour of a pair's left entity and a neighbour of its right entity."""

    pair_indices: np.ndarray
    neighbours: Pairs  # weighted by the square root of the left neighbour's IDF


class NeighbourFeatures:
    """IDF-weighted overlaps of two entities' neighbourhoods, given the links. The other methods require `fit`."""

    def __init__(self, left: GraphArrays, right: GraphArrays) -> None:
        self.left: NeighbourhoodIndex
        self.right: NeighbourhoodIndex
        self.left, self.right = run_in_threads(partial(NeighbourhoodIndex, graph) for graph in (left, right))
        self._entity_counts = len(left), len(right)

    def fit(self, links: Pairs) -> None:
        """Fit to `links`, which are sorted and weighted by their probability."""
        left_count = self._entity_counts[0]
        self._link_arrays = np.searchsorted(links.left, np.arange(left_count + 1)), links.right, links.weight
        self._link_matrix = sparse.build_matrix(*links, self._entity_counts)
        self._mapped_two_hop_adjacency, _ = run_in_threads(
            [lambda: self.left.two_hop_adjacency @ self._link_matrix, partial(self._fit_relations, links)]
        )

    def _fit_relations(self, soft_links: Pairs) -> None:
        """Estimate which relations correspond, and how often the edges of each have a counterpart."""
        links = soft_links.take(soft_links.weight > 0.5)
        left_weights = _weight_edges(self.left, links.left, links.weight)
        right_weights = _weight_edges(self.right, links.right, links.weight)
        left_edges, right_edges = self._match_edges(links, np.flatnonzero(left_weights))
        for index, entity_ids, edge_weights, matched_edges in (
            (self.left, soft_links.left, left_weights, left_edges),
            (self.right, soft_links.right, right_weights, right_edges),
        ):
            match_rates = _estimate_edge_match_rates(index, edge_weights, matched_edges)
            link_probabilities = np.bincount(entity_ids, soft_links.weight, len(index.degree)).clip(max=1)
            index.update_linked_totals(link_probabilities, -np.log(1 - match_rates))
        self._fit_relation_similarity(
            self.left.relations[left_edges], self.right.relations[right_edges], left_weights[left_edges]
        )

    def _match_edges(self, links: Pairs, left_edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair each of `left_edges` with every right edge between the counterparts of its entities."""
        counterparts = np.zeros(self._entity_counts[0], np.int32)
        counterparts[links.left] = links.right
        keys = Pairs.from_arrays(
            counterparts[self.left.sources[left_edges]], counterparts[self.left.targets[left_edges]]
        ).keys
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.searchsorted(self.right.edge_keys, keys)
        stops = np.searchsorted(self.right.edge_keys, keys, "right")
        key_indices, right_edges = sparse.expand_ranges(starts, stops - starts)
        return left_edges[order[key_indices]], right_edges

    def _fit_relation_similarity(
        self, left_relations: np.ndarray, right_relations: np.ndarray, edge_weights: np.ndarray
    ) -> None:
        """Score two relations by the larger conditional probability of one given the other, among matched edges."""
        shape = self.left.relation_count, self.right.relation_count
        _, left_named, right_named = np.intersect1d(
            self.left.shared_relation_ids, self.right.shared_relation_ids, return_indices=True
        )
        counts = sparse.build_matrix(left_relations, right_relations, edge_weights, shape)
        counts = counts + sparse.build_matrix(left_named, right_named, SAME_NAME_PSEUDO_COUNT, shape)
        support = sparse.replace_data(counts, (counts.data - SELF_SUPPORT_DISCOUNT).clip(0))
        forward = sparse.scale_rows(support, 1 / (sparse.sum_rows(counts) + 0.5))
        backward = sparse.scale_columns(support, 1 / (sparse.sum_rows(counts.T) + 0.5))
        self._relation_similarity = sparse.replace_data(counts, np.maximum(forward.data, backward.data)).toarray()
        self._mapped_relation_profiles = sparse.normalize_rows(
            self.left.relation_profiles @ sparse.top_k_per_row(forward, MAX_CORRESPONDING_RELATIONS)
        )

    def build_blocking_vectors(self, left_ids: np.ndarray, right_ids: np.ndarray) -> list[MatrixPair]:
        """Return vectors of these entities, over neighbours, slots and two-hop neighbours of the right graph.

        Their dot products are large for probable pairs.
        """
        left = self.left
        right = self.right

        def normalize_vectors(vectors: Matrix, totals: np.ndarray) -> Matrix:
            return sparse.scale_rows(vectors, 1 / np.sqrt(totals + BLOCKING_NORM_SMOOTHING))

        left_idf = left.linked_idf[left_ids]
        right_idf = right.linked_idf[right_ids]
        return [
            (
                normalize_vectors(left.weighted_adjacency[left_ids] @ self._link_matrix, left_idf),
                normalize_vectors(right.weighted_adjacency[right_ids], right_idf),
            ),
            (
                normalize_vectors(left.slot_vectors[left_ids] @ self._build_slot_mapping(), left_idf),
                normalize_vectors(right.slot_vectors[right_ids], right_idf),
            ),
            (
                normalize_vectors(
                    self._mapped_two_hop_adjacency[left_ids] * TWO_HOP_BLOCKING_WEIGHT,
                    left.linked_two_hop_weight[left_ids],
                ),
                normalize_vectors(right.two_hop_adjacency[right_ids], right.linked_two_hop_weight[right_ids]),
            ),
        ]

    def _build_slot_mapping(self) -> Matrix:
        """Return left slots × right slots, for slots with linked targets and corresponding relations."""
        link_matrix = self._link_matrix
        links = Pairs.from_arrays(sparse.get_row_indices(link_matrix), link_matrix.indices, link_matrix.data)
        links = links.take(links.weight > MIN_BLOCKING_LINK_PROBABILITY)
        left_counts = self.left.slot_counts
        right_counts = self.right.slot_counts
        link_indices, left_slots, right_slots = sparse.cross_row_entries(
            left_counts, right_counts, links.left, links.right
        )
        similarities = self._relation_similarity[left_counts.indices[left_slots], right_counts.indices[right_slots]]
        similar_mask = similarities > MIN_BLOCKING_RELATION_SIMILARITY
        weights = links.weight[link_indices[similar_mask]] * np.sqrt(similarities[similar_mask])
        shape = left_counts.nnz, right_counts.nnz
        return sparse.build_matrix(left_slots[similar_mask], right_slots[similar_mask], weights, shape)

    def find_shared_neighbours(self, pairs: Pairs) -> SharedNeighbours:
        """List the neighbours of `pairs` that are linked with a probability above 0.5."""
        adjacency = self.left.weighted_adjacency
        link_matrix = sparse.filter_entries(self._link_matrix, self._link_matrix.data > 0.5)
        pair_indices, adjacency_entries = sparse.find_row_entries(adjacency, pairs.left)
        linked_indices, link_entries = sparse.find_row_entries(link_matrix, adjacency.indices[adjacency_entries])
        pair_indices = pair_indices[linked_indices]
        adjacency_entries = adjacency_entries[linked_indices]
        neighbours = Pairs.from_arrays(
            adjacency.indices[adjacency_entries], link_matrix.indices[link_entries], adjacency.data[adjacency_entries]
        )
        right_edge_keys = Pairs.from_arrays(pairs.right[pair_indices], neighbours.right).keys
        is_shared = sparse.find_sorted_keys(self.right.edge_keys, right_edge_keys)[0]
        return SharedNeighbours(pair_indices[is_shared], neighbours.take(is_shared))

    def compute_features(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return the feature columns by name. The divisors scale each feature to about 1 at its strongest."""
        left = self.left
        right = self.right
        sums = np.zeros((pairs.size, 4), np.float32)
        graph_arrays = *left.kernel_arrays, *right.kernel_arrays, *self._link_arrays, self._relation_similarity
        sparse.run_kernel_in_chunks(_sum_shared_neighbours, pairs.size, pairs.left, pairs.right, *graph_arrays, sums)
        overlap, relational_overlap, log_likelihood_ratio, shared_count = sums.T
        two_hop_overlap = sparse.compute_row_dot_products(
            self._mapped_two_hop_adjacency, right.two_hop_adjacency, pairs.left, pairs.right
        )

        linked_idfs = left.linked_idf[pairs.left], right.linked_idf[pairs.right]
        min_linked_idf = np.minimum(*linked_idfs)
        mean_linked_idf = _compute_smoothed_mean(*linked_idfs)
        mean_total_idf = _compute_smoothed_mean(left.total_idf[pairs.left], right.total_idf[pairs.right])
        mean_two_hop_weight = _compute_smoothed_mean(
            left.linked_two_hop_weight[pairs.left], right.linked_two_hop_weight[pairs.right]
        )
        left_degree = left.degree[pairs.left] + 1.0
        right_degree = right.degree[pairs.right] + 1.0
        left_surprisal, right_surprisal = (
            (1 - shared_count / (index.linked_count[entity_ids] + 1e-6)).clip(0) * index.linked_surprisal[entity_ids]
            for index, entity_ids in ((left, pairs.left), (right, pairs.right))
        )
        return {
            "overlap_of_linked_neighbours": overlap / mean_linked_idf,
            "overlap_of_all_neighbours": overlap / mean_total_idf,
            "shared_neighbour_count": scale_neighbour_count(shared_count),
            "log_overlap": np.log1p(overlap) / 3,
            "overlap_coefficient": overlap / (min_linked_idf + OVERLAP_SMOOTHING),
            "relational_overlap": np.sqrt(relational_overlap / mean_linked_idf),
            "log_relational_overlap": np.log1p(relational_overlap) / 3,
            "log_likelihood_ratio": np.log1p(log_likelihood_ratio / 10),
            "likelihood_ratio_per_neighbour": log_likelihood_ratio / 8 / np.sqrt(left_degree * right_degree),
            "min_unshared_idf": np.log1p((min_linked_idf - overlap).clip(0)) / 3,
            "max_unshared_idf": np.log1p((np.maximum(*linked_idfs) - overlap).clip(0)) / 3,
            "missing_edge_surprisal": np.log1p(left_surprisal + right_surprisal),
            "min_missing_edge_surprisal": np.log1p(np.minimum(left_surprisal, right_surprisal)),
            "two_hop_overlap": two_hop_overlap / mean_two_hop_weight,
            "log_two_hop_overlap": np.log1p(two_hop_overlap) / 3,
            "relation_profile_cosine": sparse.compute_row_dot_products(
                self._mapped_relation_profiles, right.relation_profiles, pairs.left, pairs.right
            ),
            "degree_log_ratio": np.abs(np.log(left_degree / right_degree)) / 2,
        }


def scale_neighbour_count(count: np.ndarray | float) -> np.ndarray:
    """Return the feature `shared_neighbour_count`."""
    return np.log1p(count) / 3


def _weight_edges(index: NeighbourhoodIndex, linked_ids: np.ndarray, link_weights: np.ndarray) -> np.ndarray:
    """Return the probability that both entities of each edge are linked."""
    link_probabilities = np.bincount(linked_ids, link_weights, len(index.degree)).clip(max=1)
    return link_probabilities[index.sources] * link_probabilities[index.targets]


def _estimate_edge_match_rates(
    index: NeighbourhoodIndex, edge_weights: np.ndarray, matched_edges: np.ndarray
) -> np.ndarray:
    """Return, for each directed relation, the smoothed rate at which edges between linked entities are matched."""
    matched_weights = np.zeros_like(edge_weights)
    matched_weights[matched_edges] = edge_weights[matched_edges]
    matched_counts = np.bincount(index.relations, matched_weights, index.relation_count)
    total_counts = np.bincount(index.relations, edge_weights, index.relation_count)
    return (matched_counts + 1) / (total_counts + 3)


def _compute_smoothed_mean(left_totals: np.ndarray, right_totals: np.ndarray) -> np.ndarray:
    """Return the geometric mean, after adding OVERLAP_SMOOTHING to both."""
    return np.sqrt((left_totals + OVERLAP_SMOOTHING) * (right_totals + OVERLAP_SMOOTHING))


@compile_kernel
def _sum_shared_neighbours(
    start: int,
    stop: int,
    left_ids: KernelArray,
    right_ids: KernelArray,
    left_offsets: KernelArray,
    left_targets: KernelArray,
    left_relations: KernelArray,
    left_slot_idf: KernelArray,
    left_idf: KernelArray,
    right_offsets: KernelArray,
    right_targets: KernelArray,
    right_relations: KernelArray,
    right_slot_idf: KernelArray,
    right_idf: KernelArray,
    link_offsets: KernelArray,
    link_targets: KernelArray,
    link_probabilities: KernelArray,
    relation_similarity: KernelArray,
    sums: KernelArray,
) -> None:
    """Fill the rows `start` to `stop` of `sums` with sums over each pair's linked neighbours.

    The terms are weighted by the link's probability: the neighbour's IDF, the slot's IDF times the root of the relation
    similarity, the likelihood ratio of sharing the neighbour (summed as log1p), and 1.
    """
    # For the current left entity: one linked list for each right entity, of the (edge, link) paths that reach it.
    # Node 0 ends a list.
    list_heads = np.zeros(len(right_offsets), np.int32)
    nodes = np.zeros((1, 3), np.int32)
    node_count = 1
    for pair in range(start, stop):
        left_id = left_ids[pair]
        right_id = right_ids[pair]
        if pair == start or left_id != left_ids[pair - 1]:
            for node in range(1, node_count):
                list_heads[link_targets[nodes[node, _LINK]]] = 0
            required_count = 1
            for left_edge in range(left_offsets[left_id], left_offsets[left_id + 1]):
                required_count += link_offsets[left_targets[left_edge] + 1] - link_offsets[left_targets[left_edge]]
            if required_count > len(nodes):
                nodes = np.zeros((2 * required_count, 3), np.int32)
            node_count = 1
            for left_edge in range(left_offsets[left_id], left_offsets[left_id + 1]):
                for link in range(link_offsets[left_targets[left_edge]], link_offsets[left_targets[left_edge] + 1]):
                    nodes[node_count, _NEXT] = list_heads[link_targets[link]]
                    nodes[node_count, _EDGE] = left_edge
                    nodes[node_count, _LINK] = link
                    list_heads[link_targets[link]] = node_count
                    node_count += 1

        # Visit each run of parallel right edges, which lead to the same neighbour.
        run_stop = right_offsets[right_id]
        while run_stop < right_offsets[right_id + 1]:
            run_start = run_stop
            neighbour = right_targets[run_start]
            while run_stop < right_offsets[right_id + 1] and right_targets[run_stop] == neighbour:
                run_stop += 1
            node = list_heads[neighbour]
            likelihood_ratio = 0.0
            while node:
                link = nodes[node, _LINK]
                idf = (left_idf[left_targets[nodes[node, _EDGE]]] + right_idf[neighbour]) / 2
                best_overlap = 0.0
                best_ratio = 0.0
                while node and nodes[node, _LINK] == link:  # parallel edges count once, by their best match
                    left_edge = nodes[node, _EDGE]
                    for right_edge in range(run_start, run_stop):
                        similarity = relation_similarity[left_relations[left_edge], right_relations[right_edge]]
                        if similarity > 0:
                            slot_idf = (left_slot_idf[left_edge] + right_slot_idf[right_edge]) / 2
                            best_overlap = max(best_overlap, np.sqrt(similarity) * slot_idf)
                            best_ratio = max(best_ratio, similarity * np.exp(slot_idf))
                    node = nodes[node, _NEXT]
                probability = link_probabilities[link]
                sums[pair, _OVERLAP] += probability * idf
                sums[pair, _RELATIONAL_OVERLAP] += probability * best_overlap
                sums[pair, _SHARED_COUNT] += probability
                likelihood_ratio += probability * (best_ratio + UNRELATED_EDGE_SIMILARITY * np.exp(idf))
            if likelihood_ratio:
                sums[pair, _LOG_LIKELIHOOD_RATIO] += np.log1p(likelihood_ratio)
