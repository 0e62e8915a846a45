"""Compiled path search and path-constrained random walks.

`graph` is `TripleIndex.csr_arrays`. A path is a row of MAX_PATH_LENGTH directed relation ids, padded with -1. A
`masked_triple` is an array (head, relation, tail) whose edge the kernel ignores in both directions, so that a rule is
evaluated on a fact that it cannot see.
"""

from typing import NamedTuple

import numpy as np

from graphweld.completion.models.triple_index import find_edge_range
from graphweld.ml.sparse import KernelArray, compile_kernel

MAX_PATH_LENGTH = 5
MAX_STEP_EDGES = 1200  # a step of a walk that has more edges follows an evenly spaced sample of them
MAX_FRONTIER_SIZE = 2 * MAX_STEP_EDGES + 2
MAX_SEARCH_TREE_SIZE = 400  # paths from each end of a triple, in the search for those that connect its ends
MAX_GROUNDING_STEPS = 200 * MAX_STEP_EDGES
ALL_RELATIONS = -1  # as the relation of a masked triple in a path search: masks every edge between its ends

# The columns of a breadth-first search tree, which has a row for each path from the root
_NODE = 0
_DEPTH = 1
_PARENT = 2
_RELATION = 3


class WalkBuffers(NamedTuple):
    """The scratch memory and the output of `walk_paths`.

    The path with the index i ends at end_nodes[end_offsets[i]:end_offsets[i + 1]].
    """

    frontier_nodes: KernelArray  # (MAX_PATH_LENGTH + 1, MAX_FRONTIER_SIZE), by depth
    frontier_probabilities: KernelArray
    frontier_index_by_node: KernelArray  # -1 between steps
    end_offsets: KernelArray
    end_nodes: KernelArray
    end_probabilities: KernelArray  # the walk's probability times the confidences of its edges


@compile_kernel
def allocate_walk_buffers(entity_count: int, max_path_count: int) -> WalkBuffers:
    return WalkBuffers(
        np.zeros((MAX_PATH_LENGTH + 1, MAX_FRONTIER_SIZE), np.int32),
        np.zeros((MAX_PATH_LENGTH + 1, MAX_FRONTIER_SIZE), np.float32),
        np.full(entity_count, -1, np.int32),
        np.zeros(max_path_count + 1, np.int64),
        np.zeros(max_path_count * MAX_FRONTIER_SIZE, np.int32),
        np.zeros(max_path_count * MAX_FRONTIER_SIZE, np.float32),
    )


@compile_kernel
def _is_masked(masked_triple: KernelArray, head: int, relation: int, tail: int) -> bool:
    masks_all = masked_triple[1] == ALL_RELATIONS
    if head == masked_triple[0] and tail == masked_triple[2] and (relation == masked_triple[1] or masks_all):
        return True
    return head == masked_triple[2] and tail == masked_triple[0] and (relation == masked_triple[1] ^ 1 or masks_all)


@compile_kernel
def _build_search_tree(
    graph: KernelArray, root: int, masked_triple: KernelArray, max_depth: int, tree: KernelArray
) -> int:
    """Fill `tree` breadth-first with the paths from `root` that visit no node twice, and return its row count.

    The free rows are divided evenly among the nodes of a level. `max_depth` must be at most 3.
    """
    edge_offsets, relations, tails, _ = graph
    tree[0, _NODE] = root
    tree[0, _DEPTH] = 0
    tree[0, _PARENT] = -1
    level_start = 0
    row_count = 1
    for depth in range(1, max_depth + 1):
        level_stop = row_count
        level_size = level_stop - level_start
        if level_size == 0 or len(tree) - row_count < level_size:
            break
        rows_per_node = (len(tree) - row_count) // level_size // (2 if depth == 1 else 1)
        for row in range(level_start, level_stop):
            node = tree[row, _NODE]
            stride = (edge_offsets[node + 1] - edge_offsets[node]) // rows_per_node + 1
            for edge in range(edge_offsets[node] + (row + masked_triple[2]) % stride, edge_offsets[node + 1], stride):
                tail = tails[edge]
                is_unvisited = tail != root and tail != node and (depth < 2 or tail != tree[tree[row, _PARENT], _NODE])
                if (
                    is_unvisited
                    and row_count < len(tree)
                    and not _is_masked(masked_triple, node, relations[edge], tail)
                ):
                    tree[row_count, _NODE] = tail
                    tree[row_count, _DEPTH] = depth
                    tree[row_count, _PARENT] = row
                    tree[row_count, _RELATION] = relations[edge]
                    row_count += 1
        level_start = level_stop
    return row_count


@compile_kernel
def _encode_path(head_tree: KernelArray, head_row: int, tail_tree: KernelArray, tail_row: int, base: int) -> int:
    """Encode the path from the root of `head_tree` to that of `tail_tree`, through two rows with the same node."""
    code = 0
    digit_value = 1
    while head_row > 0:
        code += (head_tree[head_row, _RELATION] + 1) * digit_value
        digit_value *= base
        head_row = head_tree[head_row, _PARENT]
    while tail_row > 0:
        code = code * base + (tail_tree[tail_row, _RELATION] ^ 1) + 1
        tail_row = tail_tree[tail_row, _PARENT]
    return code


def decode_path(code: int, base: int) -> list[int]:
    """Return the directed relation ids of a path code from `find_connecting_paths`.

    >>> decode_path(314, base=10)
    [2, 0, 3]
    """
    return [*decode_path(code // base, base), code % base - 1] if code else []


@compile_kernel
def find_connecting_paths(graph: KernelArray, triples: KernelArray, base: int, max_length: int) -> KernelArray:
    """Find the paths between the ends of each of `triples` (triple_count, 3), by bidirectional breadth-first search.

    Each triple is masked during its own search. Returns rows of (triple index, path code, occurrence count). A path
    code has the digit relation + 1 for each step, so `base` must exceed the number of directed relations.
    """
    head_tree = np.zeros((MAX_SEARCH_TREE_SIZE, 4), np.int64)
    tail_tree = np.zeros((MAX_SEARCH_TREE_SIZE, 4), np.int64)
    # For each node, a linked list of its rows in `tail_tree`
    last_row_by_node = np.full(len(graph[0]), -1, np.int32)
    previous_rows = np.zeros(MAX_SEARCH_TREE_SIZE, np.int32)
    codes = np.zeros(4 * MAX_SEARCH_TREE_SIZE, np.int64)
    output = np.empty((len(triples) * MAX_SEARCH_TREE_SIZE, 3), np.int64)
    output_count = 0
    for triple_index, triple in enumerate(triples):
        head_tree_size = _build_search_tree(graph, triple[0], triple, 3, head_tree)
        tail_tree_size = _build_search_tree(graph, triple[2], triple, 2, tail_tree)
        for row in range(tail_tree_size):
            previous_rows[row] = last_row_by_node[tail_tree[row, _NODE]]
            last_row_by_node[tail_tree[row, _NODE]] = row
        code_count = 0
        for head_row in range(head_tree_size):
            tail_row = last_row_by_node[head_tree[head_row, _NODE]]
            while tail_row >= 0 and code_count < len(codes):
                length = head_tree[head_row, _DEPTH] + tail_tree[tail_row, _DEPTH]
                meets_in_middle = 0 <= head_tree[head_row, _DEPTH] - tail_tree[tail_row, _DEPTH] <= 1
                if 0 < length <= max_length and (length <= 3 or meets_in_middle):
                    codes[code_count] = _encode_path(head_tree, head_row, tail_tree, tail_row, base)
                    code_count += 1
                tail_row = previous_rows[tail_row]
        for row in range(tail_tree_size):
            last_row_by_node[tail_tree[row, _NODE]] = -1
        output_count = _append_code_counts(triple_index, codes[:code_count], output, output_count)
    return output[:output_count].copy()


@compile_kernel
def _append_code_counts(triple_index: int, codes: KernelArray, output: KernelArray, output_count: int) -> int:
    """Sort `codes`, append a row to `output` for each distinct one while it has room, and return the new row count."""
    codes.sort()
    for code_index in range(len(codes)):
        if code_index and codes[code_index] == codes[code_index - 1]:
            output[output_count - 1, 2] += 1
        elif output_count == len(output):
            break
        else:
            output[output_count, 0] = triple_index
            output[output_count, 1] = codes[code_index]
            output[output_count, 2] = 1
            output_count += 1
    return output_count


@compile_kernel
def walk_paths(graph: KernelArray, paths: KernelArray, masked_triple: KernelArray, buffers: WalkBuffers) -> None:
    """Compute in `buffers` the distribution of a random walk along each of `paths`, from the masked triple's head.

    `paths` must be sorted, so that consecutive ones share the work on their common prefix. No walk returns to the head.
    """
    edge_offsets, relations, tails, confidences = graph
    nodes, probabilities, index_by_node, end_offsets, end_nodes, end_probabilities = buffers
    head = masked_triple[0]
    frontier_sizes = np.zeros(MAX_PATH_LENGTH + 1, np.int64)
    edge_ranges = np.zeros((MAX_FRONTIER_SIZE, 2), np.int64)
    nodes[0, 0] = head
    probabilities[0, 0] = 1
    frontier_sizes[0] = 1
    for path_index in range(len(paths)):
        depth = 0
        if path_index > 0:
            while depth < MAX_PATH_LENGTH and 0 <= paths[path_index, depth] == paths[path_index - 1, depth]:
                depth += 1
        while depth < MAX_PATH_LENGTH and paths[path_index, depth] >= 0:
            relation = paths[path_index, depth]
            edge_count = 0
            for index in range(frontier_sizes[depth]):
                start, stop = find_edge_range(edge_offsets, relations, nodes[depth, index], relation)
                edge_ranges[index, 0] = start
                edge_ranges[index, 1] = stop
                edge_count += stop - start
            # The sample takes every stride-th edge of the whole frontier, and so carries over from node to node.
            stride = edge_count // MAX_STEP_EDGES + 1
            carry = 0
            next_size = 0
            for index in range(frontier_sizes[depth]):
                node = nodes[depth, index]
                start = edge_ranges[index, 0]
                stop = edge_ranges[index, 1]
                edge_probability = probabilities[depth, index] * min(stride / max(stop - start, 1), 1.0)
                may_be_masked = relation >> 1 == masked_triple[1] >> 1 and (node == head or node == masked_triple[2])
                edge = start + carry
                while edge < stop:
                    tail = tails[edge]
                    if tail != head and not (may_be_masked and _is_masked(masked_triple, node, relation, tail)):
                        if index_by_node[tail] < 0:
                            index_by_node[tail] = next_size
                            nodes[depth + 1, next_size] = tail
                            probabilities[depth + 1, next_size] = 0
                            next_size += 1
                        probabilities[depth + 1, index_by_node[tail]] += edge_probability * confidences[edge]
                    edge += stride
                carry = edge - stop
            depth += 1
            frontier_sizes[depth] = next_size
            for index in range(next_size):
                index_by_node[nodes[depth, index]] = -1
        end_offsets[path_index + 1] = end_offsets[path_index] + frontier_sizes[depth]
        for index in range(frontier_sizes[depth]):
            end_nodes[end_offsets[path_index] + index] = nodes[depth, index]
            end_probabilities[end_offsets[path_index] + index] = probabilities[depth, index]


@compile_kernel
def mark_known_answers(graph: KernelArray, masked_triple: KernelArray, entity_mask: KernelArray, value: bool) -> None:
    """Set `entity_mask` to `value` for the known tails of the triple's head and relation, except for its own tail."""
    edge_offsets, relations, tails, _ = graph
    start, stop = find_edge_range(edge_offsets, relations, masked_triple[0], masked_triple[1])
    for edge in range(start, stop):
        entity_mask[tails[edge]] = value and tails[edge] != masked_triple[2]


@compile_kernel
def find_path_grounding(graph: KernelArray, path: KernelArray, masked_triple: KernelArray) -> KernelArray:
    """Return the nodes of one walk along `path` from the masked triple's head to its tail, by depth-first search.

    The result is empty if MAX_GROUNDING_STEPS steps find none.
    """
    edge_offsets, relations, tails, _ = graph
    head = masked_triple[0]
    length = (path >= 0).sum()
    nodes = np.full(length + 1, head)
    next_edges = np.zeros(length, np.int64)
    edge_stops = np.zeros(length, np.int64)
    next_edges[0], edge_stops[0] = find_edge_range(edge_offsets, relations, head, path[0])
    depth = 0
    for _ in range(MAX_GROUNDING_STEPS):
        if next_edges[depth] == edge_stops[depth]:
            depth -= 1
            if depth < 0:
                break
            continue
        tail = tails[next_edges[depth]]
        next_edges[depth] += 1
        if tail != head and not _is_masked(masked_triple, nodes[depth], path[depth], tail):
            nodes[depth + 1] = tail
            if depth + 1 < length:
                depth += 1
                next_edges[depth], edge_stops[depth] = find_edge_range(edge_offsets, relations, tail, path[depth])
            elif tail == masked_triple[2]:
                return nodes
    return nodes[:0]
