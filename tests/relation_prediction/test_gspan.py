"""Compares the miner with brute force, and with the package gspan-mining.

A graph is a pair of its node labels and its edges, which are tuples of (source, label, target).
"""

import random
from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld.relation_prediction.models.gspan import GraphDatabase, MiningLimits, find_occurrences, mine_patterns

NODES = st.integers(0, 3)
LABELS = st.integers(0, 1)
MULTIGRAPHS = st.tuples(
    st.lists(LABELS, min_size=4, max_size=4),
    st.lists(st.tuples(NODES, LABELS, NODES), min_size=1, max_size=7, unique=True),
)


def build_database(graphs, is_directed=True):
    graph_ids = []
    all_labels = []
    all_edges = []
    for graph_id, (node_labels, edges) in enumerate(graphs):
        offset = len(graph_ids)
        for source, label, target in edges:
            all_edges.append((offset + source, 2 * label if is_directed else label, offset + target))
        graph_ids += [graph_id] * len(node_labels)
        all_labels += node_labels
    return GraphDatabase.from_edges(np.array(graph_ids), np.array(all_labels), np.array(all_edges), is_directed)


def canonicalize_graph(node_labels, edges, is_directed=True):
    """Return a value that is equal for isomorphic graphs: the minimum over all orders of the nodes."""

    def renumber_nodes(order):
        renumbered = [(order.index(source), label, order.index(target)) for source, label, target in edges]
        if not is_directed:
            renumbered = [(min(source, target), label, max(source, target)) for source, label, target in renumbered]
        return tuple(node_labels[node] for node in order), tuple(sorted(renumbered))

    nodes = {node for source, _, target in edges for node in (source, target)}
    return min(map(renumber_nodes, permutations(nodes)))


def canonicalize_pattern(pattern, is_directed=True):
    edges = []
    for source, label, target, _ in pattern.edges:
        if not is_directed:
            edges.append((source, label, target))
        elif label % 2:
            edges.append((target, label // 2, source))
        else:
            edges.append((source, label // 2, target))
    return canonicalize_graph(pattern.node_labels, edges, is_directed)


def is_connected(edges):
    reached_nodes = {edges[0][0]}
    for _ in edges:
        for source, _, target in edges:
            if {source, target} & reached_nodes:
                reached_nodes |= {source, target}
    return all(source in reached_nodes for source, _, _ in edges)


def enumerate_connected_subgraphs(node_labels, edges, max_edges):
    subsets = (subset for edge_count in range(1, max_edges + 1) for subset in combinations(edges, edge_count))
    return {canonicalize_graph(node_labels, subset) for subset in subsets if is_connected(subset)}


def generate_simple_graphs(seed, graph_count=8, node_count=6):
    rng = random.Random(seed)
    node_pairs = list(combinations(range(node_count), 2))
    graphs = []
    for _ in range(graph_count):
        node_labels = [rng.randrange(2) for _ in range(node_count)]
        edges = [(source, rng.randrange(2), target) for source, target in rng.sample(node_pairs, node_count + 1)]
        graphs.append((node_labels, edges))
    return graphs


def mine_with_reference(graphs, min_support, path):
    """Return the support of each canonical subgraph according to gspan-mining, which reads its input from `path`."""
    from gspan_mining import gSpan

    supports = {}

    class ReferenceMiner(gSpan):
        def _report(self, projected):
            node_labels = {}
            edges = []
            for edge in self._DFScode:
                source_label, edge_label, target_label = edge.vevlb
                edges.append((edge.frm, int(edge_label), edge.to))
                for node, label in ((edge.frm, source_label), (edge.to, target_label)):
                    if label != -1:
                        node_labels[node] = int(label)
            supports[canonicalize_graph(node_labels, edges, is_directed=False)] = self._support

    lines = []
    for graph_id, (node_labels, edges) in enumerate(graphs):
        lines.append(f"t # {graph_id}")
        lines += [f"v {node} {label}" for node, label in enumerate(node_labels)]
        lines += [f"e {source} {target} {label}" for source, label, target in edges]
    path.write_text("\n".join(lines))
    ReferenceMiner(path, min_support=min_support, min_num_vertices=2).run()
    return supports


@given(st.lists(MULTIGRAPHS, min_size=1, max_size=4), st.integers(1, 2))
def test_mining_and_matching_agree_with_brute_force_on_directed_multigraphs(graphs, min_support):
    subgraphs_by_graph = [enumerate_connected_subgraphs(*graph, max_edges=5) for graph in graphs]
    supports = Counter(subgraph for subgraphs in subgraphs_by_graph for subgraph in subgraphs)
    expected = {subgraph: support for subgraph, support in supports.items() if support >= min_support}
    database = build_database(graphs)
    actual = mine_patterns(database, min_support, MiningLimits(max_edges=5)).support_by_pattern
    assert len(actual) == len(expected)
    assert {canonicalize_pattern(pattern): support for pattern, support in actual.items()} == expected

    patterns = list(actual)[::2]
    canonical_patterns = list(map(canonicalize_pattern, patterns))
    expected_occurrences = [
        [pattern in subgraphs for pattern in canonical_patterns] for subgraphs in subgraphs_by_graph
    ]
    assert find_occurrences(database, patterns, len(graphs)).tolist() == expected_occurrences


@pytest.mark.parametrize("seed", range(3))
def test_mining_agrees_with_gspan_mining_on_simple_undirected_graphs(seed, tmp_path):
    graphs = generate_simple_graphs(seed)
    expected = mine_with_reference(graphs, 2, tmp_path / "graphs")
    result = mine_patterns(build_database(graphs, is_directed=False), 2, MiningLimits(max_edges=10))
    actual = {
        canonicalize_pattern(pattern, is_directed=False): support
        for pattern, support in result.support_by_pattern.items()
    }
    assert len(expected) > 40
    assert not result.reached_limits
    assert actual == expected


@pytest.mark.parametrize("limit", [{"max_edges": 2}, {"max_patterns": 7}, {"max_edge_visits": 0}, {"max_matches": 2}])
def test_mining_reports_the_reached_limit(limit):
    database = build_database(generate_simple_graphs(0))
    high_limits = MiningLimits(max_edges=10)
    complete = mine_patterns(database, 2, high_limits)
    truncated = mine_patterns(database, 2, high_limits._replace(**limit))
    assert not complete.reached_limits
    assert truncated.reached_limits == set(limit)
    assert truncated.support_by_pattern.items() < complete.support_by_pattern.items()
