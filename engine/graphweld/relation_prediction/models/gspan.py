"""Frequent subgraph mining with gSpan (Yan and Han, 2002), extended to directed edges, self-loops and parallel edges.

A pattern is represented by its minimum DFS code. A match of a pattern is a row of node indices, one for each of its
nodes in DFS order.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graphweld.ml.sparse import KernelArray, compile_kernel

MAX_PATTERN_NODES = 16
_MATCHING_BATCH_SIZE = 256  # graphs whose matches are in memory at once
# The radices with which a DFS edge is packed into one int64.
_EDGE_LABEL_RADIX = 2**24
_NODE_LABEL_RADIX = 2**31
# The columns of an array of extensions. The new node is -1 for a backward edge.
_PACKED_EDGE = 0
_MATCH_INDEX = 1
_NEW_NODE = 2

# (source, edge label, target, the target's label if the edge discovers it and otherwise 0). Matching creates these in
# its inner loop, where a plain tuple is faster than a named one.
DfsEdge: TypeAlias = tuple[int, int, int, int]


class GraphDatabase(NamedTuple):
    """Labelled graphs over one numbering of nodes, in CSR format.

    Each edge is listed at its source with its label, and at its target with `label ^ inverse_bit`.
    """

    graph_ids: np.ndarray  # of each node, ascending
    node_labels: np.ndarray
    edge_offsets: np.ndarray
    edge_labels: np.ndarray
    edge_targets: np.ndarray
    inverse_bit: int  # 1 for directed graphs, 0 for undirected ones

    @classmethod
    def from_edges(
        cls, graph_ids: np.ndarray, node_labels: np.ndarray, edges: np.ndarray, is_directed: bool = True
    ) -> "GraphDatabase":
        """Build the database from distinct rows of (source, label, target).

        If `is_directed`, each odd label is the inverse of the even label before it.
        """
        sources, labels, targets = np.asarray(edges, np.int64).reshape(-1, 3).T
        inverse_bit = int(is_directed)
        has_inverse = (sources != targets) | is_directed
        all_sources = np.append(sources, targets[has_inverse])
        all_labels = np.append(labels, labels[has_inverse] ^ inverse_bit)
        all_targets = np.append(targets, sources[has_inverse])
        order = np.argsort(all_sources, kind="stable")
        return cls(
            graph_ids=graph_ids.astype(np.int64),
            node_labels=node_labels.astype(np.int64),
            edge_offsets=np.searchsorted(all_sources[order], np.arange(len(graph_ids) + 1)),
            edge_labels=all_labels[order],
            edge_targets=all_targets[order],
            inverse_bit=inverse_bit,
        )

    @property
    def adjacency(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The arrays that the compiled kernels take."""
        return self.node_labels, self.edge_offsets, self.edge_labels, self.edge_targets


class SubgraphPattern(NamedTuple):
    """A DFS code: the label of node 0, and the edges in the order of the search."""

    root_label: int
    edges: tuple[DfsEdge, ...] = ()

    @property
    def node_labels(self) -> list[int]:
        labels = [self.root_label]
        for _, _, target, target_label in self.edges:
            if target == len(labels):
                labels.append(target_label)
        return labels


class MiningLimits(NamedTuple):
    max_edges: int = 3  # of one pattern
    max_patterns: int = 5000
    max_edge_visits: int = 10**10  # in total; unlike a timeout, this gives the same patterns on every machine
    max_matches: int = 1_000_000  # of one pattern; a pattern with more is reported, but not extended


class MiningResult(NamedTuple):
    support_by_pattern: dict[SubgraphPattern, int]  # the number of graphs in which each pattern occurs
    reached_limits: set[str]  # the fields of `MiningLimits` that truncated the search


def mine_patterns(
    database: GraphDatabase, min_support: int, limits: MiningLimits, root_labels: Iterable[int] | None = None
) -> MiningResult:
    """Find the connected patterns that occur in at least `min_support` graphs.

    With `root_labels`, only patterns whose smallest node label is one of them are searched. The search is best-first,
    by ascending size and then descending support, so a limit discards the largest and rarest patterns.
    """
    result = MiningResult({}, set())
    max_edges = min(limits.max_edges, MAX_PATTERN_NODES - 1)
    node_degrees = np.diff(database.edge_offsets)
    edge_visit_count = 0
    # (edge count, negated support, pattern, the matches of its parent, its extensions of those)
    queue: list[tuple[int, int, SubgraphPattern, np.ndarray, np.ndarray]] = []

    def iter_frequent_children(
        pattern: SubgraphPattern, matches: np.ndarray
    ) -> Iterator[tuple[SubgraphPattern, int, np.ndarray]]:
        nonlocal edge_visit_count
        edge_visit_count += int(node_degrees[matches].sum())
        return _iter_children(database, pattern, matches, max(min_support, 1))

    def enqueue_children(pattern: SubgraphPattern, matches: np.ndarray) -> None:
        for child, support, extensions in iter_frequent_children(pattern, matches):
            heapq.heappush(queue, (len(child.edges), -support, child, matches, extensions.copy()))

    if root_labels is None:
        root_labels = np.unique(database.node_labels).tolist()
    for root_label in root_labels:
        enqueue_children(SubgraphPattern(root_label), np.flatnonzero(database.node_labels == root_label).reshape(-1, 1))
    while queue:
        if len(result.support_by_pattern) >= limits.max_patterns:
            result.reached_limits.add("max_patterns")
            break
        if edge_visit_count > limits.max_edge_visits:
            result.reached_limits.add("max_edge_visits")
            break
        edge_count, negated_support, pattern, parent_matches, extensions = heapq.heappop(queue)
        result.support_by_pattern[pattern] = -negated_support
        if len(extensions) > limits.max_matches:
            result.reached_limits.add("max_matches")
        elif edge_count < max_edges:
            enqueue_children(pattern, _extend_matches(parent_matches, extensions))
        elif "max_edges" not in result.reached_limits and any(
            iter_frequent_children(pattern, _extend_matches(parent_matches, extensions))
        ):
            result.reached_limits.add("max_edges")
    return result


def find_occurrences(database: GraphDatabase, patterns: Sequence[SubgraphPattern], graph_count: int) -> np.ndarray:
    """Return a Boolean (graph_count, pattern_count) matrix. A prefix that several patterns share is matched once."""
    occurrences = np.zeros((graph_count, len(patterns)), bool)
    column_by_pattern = {pattern: column for column, pattern in enumerate(patterns)}
    prefixes = {
        SubgraphPattern(pattern.root_label, pattern.edges[:length])
        for pattern in patterns
        for length in range(len(pattern.edges))
    }
    for root_label in {pattern.root_label for pattern in patterns}:
        root_nodes = np.flatnonzero(database.node_labels == root_label)
        batch_starts = np.flatnonzero(np.diff(database.graph_ids[root_nodes] // _MATCHING_BATCH_SIZE)) + 1
        stack = [(SubgraphPattern(root_label), batch.reshape(-1, 1)) for batch in np.split(root_nodes, batch_starts)]
        while stack:
            prefix, matches = stack.pop()
            for child, _, extensions in _iter_children(database, prefix, matches, 0):
                if child in column_by_pattern:
                    graph_ids = database.graph_ids[matches[extensions[:, _MATCH_INDEX], 0]]
                    occurrences[graph_ids, column_by_pattern[child]] = True
                if child in prefixes:
                    stack.append((child, _extend_matches(matches, extensions)))
    return occurrences


def _iter_children(
    database: GraphDatabase, pattern: SubgraphPattern, matches: np.ndarray, min_support: int
) -> Iterator[tuple[SubgraphPattern, int, np.ndarray]]:
    """Yield each pattern with one more edge, its support, and its extensions of `matches`."""
    code = np.array(pattern.edges, np.int64).reshape(-1, 4)
    extensions, children = _group_extensions(
        database.adjacency, database.graph_ids, database.inverse_bit, pattern.root_label, code, matches, min_support
    )
    for source, edge_label, target, target_label, support, start, stop in children.tolist():
        child = SubgraphPattern(pattern.root_label, (*pattern.edges, (source, edge_label, target, target_label)))
        yield child, support, extensions[start:stop]


@compile_kernel
def _group_extensions(
    adjacency: KernelArray,
    graph_ids: KernelArray,
    inverse_bit: int,
    root_label: int,
    code: KernelArray,
    matches: KernelArray,
    min_support: int,
) -> KernelArray:
    """Return the extensions sorted by DFS edge, and a row of (*DFS edge, support, start, stop) for each child.

    If `min_support` is 0, every child is listed. Otherwise only the frequent ones with a minimum DFS code are.
    """
    extensions = _find_extensions(adjacency, inverse_bit, code, matches)
    extensions = extensions[np.argsort(extensions[:, _PACKED_EDGE], kind="mergesort")]
    child_code = np.concatenate((code, np.zeros((1, 4), np.int64)))
    children = np.empty((len(extensions), 7), np.int64)
    child_count = 0
    start = 0
    support = 0
    for row in range(len(extensions)):
        graph_id = graph_ids[matches[extensions[row, _MATCH_INDEX], 0]]
        if row == start or graph_id != graph_ids[matches[extensions[row - 1, _MATCH_INDEX], 0]]:
            support += 1
        if row + 1 == len(extensions) or extensions[row + 1, _PACKED_EDGE] != extensions[row, _PACKED_EDGE]:
            if support >= min_support:
                source, edge_label, target, target_label = _unpack_edge(extensions[row, _PACKED_EDGE], matches.shape[1])
                child_code[-1, 0] = source
                child_code[-1, 1] = edge_label
                child_code[-1, 2] = target
                child_code[-1, 3] = target_label
                if min_support == 0 or _is_minimum_code(root_label, child_code, inverse_bit):
                    children[child_count] = source, edge_label, target, target_label, support, start, row + 1
                    child_count += 1
            start = row + 1
            support = 0
    return extensions, children[:child_count]


@compile_kernel
def _find_extensions(adjacency: KernelArray, inverse_bit: int, code: KernelArray, matches: KernelArray) -> KernelArray:
    """List every rightmost-path extension of every match, as unsorted rows of (packed edge, match index, new node).

    Packed edges sort in gSpan's DFS lexicographic order: backward edges, then forward edges from the deepest node.
    """
    node_labels, edge_offsets, edge_labels, edge_targets = adjacency
    node_count = matches.shape[1]
    rightmost_node = node_count - 1
    parents = np.full(node_count, -1)
    for source, _, target, _ in code:
        if source < target:
            parents[target] = source

    is_on_rightmost_path = np.zeros(node_count, np.bool_)
    capacity = 0
    node = rightmost_node
    while node >= 0:
        is_on_rightmost_path[node] = True
        for match in matches:
            capacity += edge_offsets[match[node] + 1] - edge_offsets[match[node]]
        node = parents[node]

    extensions = np.empty((capacity, 3), np.int64)
    extension_count = 0
    for match_index in range(len(matches)):
        node = rightmost_node
        while node >= 0:
            for edge in range(edge_offsets[matches[match_index, node]], edge_offsets[matches[match_index, node] + 1]):
                edge_label = edge_labels[edge]
                target_node = 0
                while target_node < node_count and matches[match_index, target_node] != edge_targets[edge]:
                    target_node += 1
                if target_node == node_count:  # a forward edge
                    sort_rank = 2 * MAX_PATTERN_NODES - node
                    new_node = edge_targets[edge]
                    new_label = node_labels[new_node]
                elif (
                    node == rightmost_node
                    and is_on_rightmost_path[target_node]
                    and not _has_edge(code, rightmost_node, edge_label, target_node, inverse_bit)
                ):
                    sort_rank = target_node
                    new_node = -1
                    new_label = 0
                else:
                    continue
                packed_edge = (sort_rank * _EDGE_LABEL_RADIX + edge_label) * _NODE_LABEL_RADIX + new_label
                extensions[extension_count, _PACKED_EDGE] = packed_edge
                extensions[extension_count, _MATCH_INDEX] = match_index
                extensions[extension_count, _NEW_NODE] = new_node
                extension_count += 1
            node = parents[node]
    return extensions[:extension_count]


@compile_kernel
def _unpack_edge(packed_edge: int, node_count: int) -> DfsEdge:
    """Decode an edge that extends a pattern of `node_count` nodes."""
    sort_rank = packed_edge // _NODE_LABEL_RADIX // _EDGE_LABEL_RADIX
    edge_label = packed_edge // _NODE_LABEL_RADIX % _EDGE_LABEL_RADIX
    target_label = packed_edge % _NODE_LABEL_RADIX
    if sort_rank < MAX_PATTERN_NODES:
        return node_count - 1, edge_label, sort_rank, target_label
    return 2 * MAX_PATTERN_NODES - sort_rank, edge_label, node_count, target_label


@compile_kernel
def _has_edge(code: KernelArray, source: int, edge_label: int, target: int, inverse_bit: int) -> bool:
    """Return whether `code` contains the edge, from either of its ends."""
    for code_source, code_label, code_target, _ in code:
        if code_source == source and code_label == edge_label and code_target == target:
            return True
        if code_source == target and code_label == edge_label ^ inverse_bit and code_target == source:
            return True
    return False


@compile_kernel
def _extend_matches(matches: KernelArray, extensions: KernelArray) -> KernelArray:
    """Return the matches of a child pattern. `extensions` must be non-empty, and all have the same DFS edge."""
    node_count = matches.shape[1]
    child_matches = np.empty((len(extensions), node_count + int(extensions[0, _NEW_NODE] >= 0)), np.int64)
    for row in range(len(extensions)):
        for node in range(child_matches.shape[1]):
            if node < node_count:
                child_matches[row, node] = matches[extensions[row, _MATCH_INDEX], node]
            else:
                child_matches[row, node] = extensions[row, _NEW_NODE]
    return child_matches


@compile_kernel
def _is_minimum_code(root_label: int, code: KernelArray, inverse_bit: int) -> bool:
    """Return whether no other depth-first search of the pattern gives a smaller DFS code."""
    adjacency = _build_pattern_adjacency(root_label, code, inverse_bit)
    node_labels = adjacency[0]
    if node_labels.min() < root_label:
        return False
    matches = np.flatnonzero(node_labels == root_label).reshape(-1, 1)
    for length in range(len(code)):
        extensions = _find_extensions(adjacency, inverse_bit, code[:length], matches)
        min_packed_edge = extensions[:, _PACKED_EDGE].min()
        actual_edge = code[length, 0], code[length, 1], code[length, 2], code[length, 3]
        if _unpack_edge(min_packed_edge, matches.shape[1]) != actual_edge:
            return False
        matches = _extend_matches(matches, extensions[extensions[:, _PACKED_EDGE] == min_packed_edge])
    return True


@compile_kernel
def _build_pattern_adjacency(root_label: int, code: KernelArray, inverse_bit: int) -> KernelArray:
    """Convert a DFS code to the format of `GraphDatabase.adjacency`."""
    node_count = code[:, 2].max() + 1
    node_labels = np.full(node_count, root_label)
    edge_offsets = np.zeros(node_count + 1, np.int64)
    edge_labels = np.empty(2 * len(code), np.int64)
    edge_targets = np.empty(2 * len(code), np.int64)
    edge_count = 0
    for node in range(node_count):
        for source, edge_label, target, target_label in code:
            if source == node:
                edge_labels[edge_count] = edge_label
                edge_targets[edge_count] = target
                edge_count += 1
            if target == node:
                edge_labels[edge_count] = edge_label ^ inverse_bit
                edge_targets[edge_count] = source
                edge_count += 1
                if source < target:
                    node_labels[node] = target_label
        edge_offsets[node + 1] = edge_count
    return node_labels, edge_offsets, edge_labels, edge_targets
