"""Boundary graphs: the neighbourhood of an entity pair, limited in depth and degree, without the pair's own edges."""

from typing import NamedTuple

import numpy as np

from graphweld.completion.models.triple_index import find_edge_range
from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, compile_kernel
from graphweld.relation_prediction.models.gspan import GraphDatabase
from graphweld.relation_prediction.models.typed_graph import EntityPairs, TypedGraph

# Node labels. The anchors have the smallest, so that gSpan roots a pattern at one of them.
SUBJECT_LABEL = 0
OBJECT_LABEL = 1
UNTYPED_LABEL = 2
CLASS_LABEL_OFFSET = 3  # a class's label is its entity id plus this
ANCHOR_LABELS = SUBJECT_LABEL, OBJECT_LABEL

MAX_SCANNED_EDGES = 500  # of one node, in the search for edges that close a path
MAX_ANCHOR_CLASSES = 3

# The columns of the kernel's node array.
_PAIR_INDEX = 0
_ENTITY_ID = 1
_LABEL = 2
_DEPTH = 3
_DEGREE = 4


class BoundaryGraphs(NamedTuple):
    """One graph for each pair, over one numbering of nodes. The first two nodes of each graph are its anchors.

    The classes of an anchor are nodes too, attached with the edge label `get_type_edge_label`.
    """

    pair_indices: np.ndarray  # of each node
    entity_ids: np.ndarray  # of each node
    node_labels: np.ndarray
    edges: np.ndarray  # rows of (source node, directed relation, target node), in the direction of the triple

    def to_database(self) -> GraphDatabase:
        return GraphDatabase.from_edges(self.pair_indices, self.node_labels, self.edges)


def get_type_edge_label(graph: TypedGraph) -> int:
    """Return the edge label that represents rdf:type: the first after the directed relations."""
    return graph.index.directed_relation_count


def compute_node_labels(graph: TypedGraph) -> np.ndarray:
    """Label each entity with its most frequent class among those that at most half of the typed entities have.

    If it has no such class, its least frequent class is used.
    """
    types = graph.types
    entity_ids = sparse.get_row_indices(types)
    class_sizes = sparse.count_per_column(types)[types.indices]
    typed_entity_count = np.count_nonzero(np.diff(types.indptr))
    priorities = np.where(2 * class_sizes <= typed_entity_count, class_sizes, -class_sizes).astype(float)
    best_entries = sparse.argmax_per_group(entity_ids, priorities)
    labels = np.full(graph.index.entity_count, UNTYPED_LABEL)
    labels[entity_ids[best_entries]] = CLASS_LABEL_OFFSET + types.indices[best_entries]
    return labels


def extract_boundary_graphs(graph: TypedGraph, pairs: EntityPairs, max_depth: int, max_degree: int) -> BoundaryGraphs:
    """Extract the boundary graph of each pair. Edges to classes do not count towards `max_degree`."""
    pair_rows = np.stack(pairs, axis=1).astype(np.int64)
    anchor_types = graph.types[pair_rows[:, :2].ravel()]
    frequent_types = sparse.top_k_per_row(
        sparse.scale_columns(anchor_types, sparse.count_per_column(graph.types)), MAX_ANCHOR_CLASSES
    )
    class_offsets, class_ids, _ = sparse.get_csr_arrays(frequent_types)
    nodes, edges = _search_breadth_first(
        graph.index.csr_arrays,
        pair_rows,
        compute_node_labels(graph),
        class_offsets,
        class_ids,
        get_type_edge_label(graph),
        max_depth,
        max_degree,
    )
    return BoundaryGraphs(nodes[:, _PAIR_INDEX], nodes[:, _ENTITY_ID], nodes[:, _LABEL], edges)


@compile_kernel
def _search_breadth_first(
    csr_arrays: KernelArray,
    pair_rows: KernelArray,
    entity_labels: KernelArray,
    class_offsets: KernelArray,
    class_ids: KernelArray,
    type_edge_label: int,
    max_depth: int,
    max_degree: int,
) -> KernelArray:
    """Search from both anchors of each pair. Returns rows of (pair index, entity, label, depth, degree), and the edges.

    `class_offsets` and `class_ids` list the classes of the anchors in CSR format, with two rows for each pair.
    """
    edge_offsets, relations, tails, _ = csr_arrays
    node_by_entity = np.full(len(entity_labels), -1)
    closes_path = np.zeros(len(entity_labels), np.bool_)
    selected_edges = np.zeros(max_degree, np.int64)
    capacity_per_graph = 2 * MAX_ANCHOR_CLASSES + 2 * (max_depth + 1) * max_degree**max_depth
    nodes = np.empty((capacity_per_graph, 5), np.int64)
    edges = np.empty((capacity_per_graph, 3), np.int64)
    node_count = 0
    edge_count = 0
    for pair_index, (head, tail, head_masked_neighbour, tail_masked_neighbour) in enumerate(pair_rows):
        if max(node_count, edge_count) + capacity_per_graph > len(nodes):
            nodes = np.concatenate((nodes, nodes))
            edges = np.concatenate((edges, edges))
        head_node = node_count
        tail_node = node_count + 1
        first_edge = edge_count
        nodes[head_node] = pair_index, head, SUBJECT_LABEL, 0, 0
        nodes[tail_node] = pair_index, tail, OBJECT_LABEL, 0, 0
        node_by_entity[tail] = tail_node
        node_by_entity[head] = head_node
        node_count += 2

        # The head prefers edges to the tail's neighbours. Later nodes prefer edges to the nodes visited so far.
        stride = (edge_offsets[tail + 1] - edge_offsets[tail]) // MAX_SCANNED_EDGES + 1
        tail_neighbours = tails[edge_offsets[tail] : edge_offsets[tail + 1] : stride]
        closes_path[tail_neighbours] = True
        closes_path[head] = False  # otherwise the choice of a self-loop would leak the masked edge
        node = head_node
        while node < node_count and nodes[node, _DEPTH] < max_depth:
            masked_neighbour = -1
            if node == head_node:
                masked_neighbour = head_masked_neighbour
            elif node == tail_node:
                masked_neighbour = tail_masked_neighbour
            selected_count = _select_edges(
                csr_arrays, nodes[node, _ENTITY_ID], masked_neighbour, closes_path, selected_edges
            )
            for edge in selected_edges[:selected_count]:
                neighbour = np.int64(tails[edge])
                relation = np.int64(relations[edge])
                target = node_by_entity[neighbour]
                if nodes[node, _DEGREE] >= max_degree or (target >= 0 and nodes[target, _DEGREE] >= max_degree):
                    continue
                if target < 0:
                    target = node_count
                    node_by_entity[neighbour] = target
                    nodes[target] = pair_index, neighbour, entity_labels[neighbour], nodes[node, _DEPTH] + 1, 0
                    node_count += 1
                forward_edge = (target, relation - 1, node) if relation % 2 else (node, relation, target)
                if target > node or not _contains_edge(edges[first_edge:edge_count], forward_edge):
                    edges[edge_count] = forward_edge
                    edge_count += 1
                    nodes[node, _DEGREE] += 1
                    if target != node:
                        nodes[target, _DEGREE] += 1
            if node == head_node:
                closes_path[tail_neighbours] = False
            closes_path[nodes[head_node:node_count, _ENTITY_ID]] = True
            node += 1
        node_by_entity[nodes[head_node:node_count, _ENTITY_ID]] = -1
        closes_path[nodes[head_node:node_count, _ENTITY_ID]] = False

        for side in range(2):
            anchor_row = 2 * pair_index + side
            for class_id in class_ids[class_offsets[anchor_row] : class_offsets[anchor_row + 1]]:
                nodes[node_count] = pair_index, np.int64(class_id), CLASS_LABEL_OFFSET + class_id, 1, 1
                edges[edge_count] = head_node + side, type_edge_label, node_count
                node_count += 1
                edge_count += 1
    return nodes[:node_count], edges[:edge_count]


@compile_kernel
def _select_edges(
    csr_arrays: KernelArray, entity: int, masked_neighbour: int, closes_path: KernelArray, selected_edges: KernelArray
) -> int:
    """Fill `selected_edges` with edges of `entity` that do not end at `masked_neighbour`, and return their count.

    Up to half of them end at an entity in the mask `closes_path`. The rest are taken round-robin from the relations.
    """
    edge_offsets, relations, tails, _ = csr_arrays
    start = edge_offsets[entity]
    stop = edge_offsets[entity + 1]
    selected_count = 0
    for edge in range(start, stop, (stop - start) // MAX_SCANNED_EDGES + 1):
        if closes_path[tails[edge]] and tails[edge] != masked_neighbour and 2 * selected_count < len(selected_edges):
            selected_edges[selected_count] = edge
            selected_count += 1
    closing_count = selected_count
    for round_index in range(len(selected_edges)):
        relation_start = start
        while relation_start < stop and selected_count < len(selected_edges):
            relation_stop = find_edge_range(edge_offsets, relations, entity, relations[relation_start])[1]
            edge = relation_start + round_index
            # Index the edges as if the masked one were absent, so that the selection does not leak it.
            for earlier_edge in range(relation_start, min(edge + 1, relation_stop)):
                if tails[earlier_edge] == masked_neighbour:
                    edge += 1
            if edge < relation_stop and edge not in selected_edges[:closing_count]:
                selected_edges[selected_count] = edge
                selected_count += 1
            relation_start = relation_stop
    return selected_count


@compile_kernel
def _contains_edge(edges: KernelArray, edge: tuple[int, int, int]) -> bool:
    for source, relation, target in edges:  # noqa: SIM110 (numba does not support generator expressions)
        if (source, relation, target) == edge:
            return True
    return False
