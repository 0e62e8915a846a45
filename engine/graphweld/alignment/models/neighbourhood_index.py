"""The adjacency structures of one graph, from which the neighbour features are computed."""

import numpy as np

from graphweld.alignment.models.inputs import NAME_FIELD, GraphArrays
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

MAX_DISTINCT_RELATIONS = 1200  # the most frequent are distinguished, and the rest count as one
MAX_INTERMEDIATE_DEGREE = 30  # two hops through a hub lead everywhere
MAX_TWO_HOP_NEIGHBOURS = 30


class NeighbourhoodIndex:
    """A graph's edges in both directions, sorted by source and target.

    A directed relation is a relation or its inverse. A slot is a directed relation with its target, such as
    (birthplace, Rome).
    """

    # The edges, each of shape (edge_count,)
    edge_keys: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    relations: np.ndarray  # directed

    # Set by `update_linked_totals`, each of shape (entity_count,): sums over an entity's linked neighbours
    linked_idf: np.ndarray
    linked_count: np.ndarray
    linked_surprisal: np.ndarray
    linked_two_hop_weight: np.ndarray

    def __init__(self, graph: GraphArrays) -> None:
        entity_count = len(graph)
        self._index_edges(graph)
        self._is_first_parallel_edge = np.diff(self.edge_keys, prepend=-1) != 0

        adjacency = sparse.build_incidence_matrix(self.sources, self.targets, (entity_count, entity_count))
        self.degree = np.diff(adjacency.indptr)
        self._idf = sparse.compute_idf(self.degree, entity_count)
        self.weighted_adjacency = sparse.scale_columns(adjacency, np.sqrt(self._idf))
        self.total_idf = adjacency @ self._idf
        slot_idf = self._index_slots(entity_count)
        self._index_two_hop_neighbours(adjacency)

        edge_offsets = np.searchsorted(self.sources, np.arange(entity_count + 1))
        self.kernel_arrays = edge_offsets, self.targets, self.relations, slot_idf, self._idf

    def update_linked_totals(self, link_probabilities: np.ndarray, relation_surprisals: np.ndarray) -> None:
        """Compute what each entity is expected to share with its counterpart.

        `link_probabilities` is the probability that each entity is linked. `relation_surprisals` is, for each directed
        relation, the negative log-probability that one of its edges has no counterpart.
        """
        edge_weights = link_probabilities[self.targets] * self._is_first_parallel_edge

        def sum_by_source(weights: np.ndarray) -> np.ndarray:
            return np.bincount(self.sources, weights, len(link_probabilities)).astype(np.float32)

        self.linked_idf = sum_by_source(edge_weights * self._idf[self.targets])
        self.linked_count = sum_by_source(edge_weights)
        self.linked_surprisal = sum_by_source(edge_weights * relation_surprisals[self.relations])
        self.linked_two_hop_weight = self._squared_two_hop_adjacency @ link_probabilities.astype(np.float32)

    def _index_edges(self, graph: GraphArrays) -> None:
        heads, relations, tails = graph.edges[graph.edges[:, 0] != graph.edges[:, 2]].T
        by_frequency = np.argsort(-np.bincount(relations, minlength=len(graph.shared_relation_ids)), kind="stable")
        relations = np.argsort(by_frequency).clip(max=MAX_DISTINCT_RELATIONS).astype(np.int32)[relations]
        distinct_count = min(len(by_frequency), MAX_DISTINCT_RELATIONS)
        inverse_offset = distinct_count + 1
        self.relation_count = 2 * inverse_offset
        # The shared id of each directed relation, from 1: negative for an inverse, and NaN for the merged rare ones.
        self.shared_relation_ids = np.full(self.relation_count, np.nan)
        self.shared_relation_ids[:distinct_count] = graph.shared_relation_ids[by_frequency[:distinct_count]] + 1
        self.shared_relation_ids[inverse_offset:] = -self.shared_relation_ids[:inverse_offset]

        keys = Pairs.from_arrays(np.concatenate([heads, tails]), np.concatenate([tails, heads])).keys
        order = np.flatnonzero(np.concatenate([~_find_dependent_entities(graph)[tails], np.ones(len(tails), bool)]))
        order = order[np.argsort(keys[order], kind="stable")]
        self.edge_keys = keys[order]
        self.relations = np.concatenate([relations, relations + inverse_offset])[order]
        self.sources, self.targets, _ = Pairs.from_keys(self.edge_keys)

    def _index_slots(self, entity_count: int) -> np.ndarray:
        """Build the slot vectors and the relation profiles, and return the IDF of each edge's slot."""
        # Targets × directed relations. The index of an entry is a slot id.
        self.slot_counts = sparse.build_matrix(self.targets, self.relations, 1, (entity_count, self.relation_count))
        slot_keys = Pairs.from_arrays(sparse.get_row_indices(self.slot_counts), self.slot_counts.indices).keys
        slot_ids = np.searchsorted(slot_keys, Pairs.from_arrays(self.targets, self.relations).keys)
        slot_idf = sparse.compute_idf(self.slot_counts.data, entity_count)[slot_ids]
        self.slot_vectors = sparse.build_matrix(
            self.sources, slot_ids, np.sqrt(slot_idf), (entity_count, len(slot_keys))
        )
        relation_incidence = sparse.replace_data(self.slot_counts, 1)
        relation_idf = sparse.compute_idf(sparse.count_per_column(relation_incidence), entity_count)
        self.relation_profiles = sparse.normalize_rows(sparse.scale_columns(relation_incidence, relation_idf))
        return slot_idf

    def _index_two_hop_neighbours(self, adjacency: Matrix) -> None:
        first_hop = sparse.scale_columns(adjacency, (self.degree <= MAX_INTERMEDIATE_DEGREE) / np.sqrt(self.degree + 1))
        two_hops = sparse.top_k_products(first_hop, self.weighted_adjacency, MAX_TWO_HOP_NEIGHBOURS)
        self.two_hop_adjacency = sparse.filter_entries(two_hops, two_hops.indices != sparse.get_row_indices(two_hops))
        self._squared_two_hop_adjacency = sparse.replace_data(self.two_hop_adjacency, self.two_hop_adjacency.data**2)


def _find_dependent_entities(graph: GraphArrays) -> np.ndarray:
    """Mask the entities, such as addresses, that have values, no name, and exactly one incoming edge.

    Their values already describe the entity that refers to them, so they would count twice as its neighbours.
    """
    entity_ids, field_ids, _, depths = graph.values.T
    has_values = np.bincount(entity_ids[depths == 0], minlength=len(graph)) > 0
    has_name = np.bincount(entity_ids[field_ids == NAME_FIELD], minlength=len(graph)) > 0
    return has_values & ~has_name & (np.bincount(graph.edges[:, 2], minlength=len(graph)) == 1)
