import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphweld.completion.models.random_walks import MAX_PATH_LENGTH, allocate_walk_buffers, walk_paths
from graphweld.completion.models.rule_mining import RuleMiningHyperparameters, mine_rules
from graphweld.completion.models.triple_index import TripleIndex, Triples

ENTITY_COUNT = 6
ENTITY_IDS = st.integers(0, ENTITY_COUNT - 1)
EDGE_SETS = st.sets(st.tuples(ENTITY_IDS, st.sampled_from([0, 2]), ENTITY_IDS), min_size=1, max_size=20)
PATH_LISTS = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=4).map(tuple), min_size=1, unique=True)


@given(EDGE_SETS, PATH_LISTS)
def test_walks_agree_with_matrix_products(edges, paths):
    masked_edge, *visible_edges = sorted(edges)
    start_node = masked_edge[0]
    graph = TripleIndex(Triples.from_arrays(*np.array(sorted(edges)).T), ENTITY_COUNT, 2)
    out_degrees = graph.tail_counts.toarray().T.clip(1)
    adjacency = np.zeros((4, ENTITY_COUNT, ENTITY_COUNT))
    for head, relation, tail in visible_edges:
        adjacency[relation, head, tail] = 1
        adjacency[relation + 1, tail, head] = 1
    adjacency[:, :, start_node] = 0  # no walk returns to its start

    padded_paths = np.array(sorted((*path, *[-1] * (MAX_PATH_LENGTH - len(path))) for path in paths), np.int32)
    buffers = allocate_walk_buffers(ENTITY_COUNT, len(paths))
    walk_paths(graph.csr_arrays, padded_paths, np.array(masked_edge, np.int32), buffers)

    for path_index, path in enumerate(padded_paths):
        expected = np.eye(ENTITY_COUNT)[start_node]
        for relation in path[path >= 0]:
            expected = expected / out_degrees[relation] @ adjacency[relation]
        ends = slice(buffers.end_offsets[path_index], buffers.end_offsets[path_index + 1])
        actual = np.zeros(ENTITY_COUNT)
        actual[buffers.end_nodes[ends]] = buffers.end_probabilities[ends]
        assert actual == pytest.approx(expected, abs=1e-6)


def test_mining_finds_a_composition_of_three_relations():
    chain_count = 60
    starts = 4 * np.arange(chain_count)
    composed_relation = 6
    steps = [Triples.from_arrays(starts + step, 2 * step, starts + step + 1) for step in range(3)]
    triples = Triples.from_arrays(starts, composed_relation, starts + 3).concatenate(*steps)
    hyperparameters = RuleMiningHyperparameters()

    rules = mine_rules(TripleIndex(triples, 4 * chain_count, 4), hyperparameters, seed=0)

    (rule_index,) = range(rules.offsets[composed_relation], rules.offsets[composed_relation + 1])
    assert rules.paths[rule_index].tolist() == [0, 2, 4, -1, -1]
    expected_confidence = chain_count / (chain_count + hyperparameters.confidence_pseudocount)
    assert rules.confidences[rule_index] == pytest.approx(expected_confidence)
    assert rules.pra_weights[rule_index] > 3
