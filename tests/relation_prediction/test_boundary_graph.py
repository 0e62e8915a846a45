import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.relation_prediction.models.boundary_graph import extract_boundary_graphs
from graphweld.relation_prediction.models.typed_graph import EntityPairs, TypedGraph

ENTITY_COUNT = 10
RELATION_COUNT = 3
ANCHORS = {0, 1}
ENTITIES = st.integers(0, ENTITY_COUNT - 1)
TRIPLES = st.lists(st.tuples(ENTITIES, st.sampled_from([0, 2, 4]), ENTITIES), min_size=1, unique=True)


def extract_edges(triples, max_depth, max_degree):
    """Return the boundary graph of ANCHORS as triples. Another pair precedes it, and must not affect it."""
    id_count = ENTITY_COUNT + 1  # with the unknown entity
    index = TripleIndex(Triples.from_arrays(*np.array(triples).reshape(-1, 3).T), id_count, RELATION_COUNT)
    graph = TypedGraph(index, sparse.build_incidence_matrix([], [], (id_count, id_count)))
    boundary = extract_boundary_graphs(graph, EntityPairs.from_arrays([2, 0], [3, 1]), max_depth, max_degree)
    return [
        (boundary.entity_ids[source], relation, boundary.entity_ids[target])
        for source, relation, target in boundary.edges
        if boundary.pair_indices[source] == 1
    ]


@given(TRIPLES, st.integers(1, 3), st.integers(2, 5))
def test_boundary_graph_respects_its_limits_and_masks_the_edges_between_anchors(triples, max_depth, max_degree):
    edges = extract_edges(triples, max_depth, max_degree)
    unmasked_triples = [(head, relation, tail) for head, relation, tail in triples if {head, tail} != ANCHORS]
    assert len(set(edges)) == len(edges)
    assert set(edges) <= set(triples)
    assert edges == extract_edges(unmasked_triples, max_depth, max_degree)
    assert bool(edges) == any(ANCHORS & {head, tail} for head, _, tail in unmasked_triples)

    endpoint_sets = [{head, tail} for head, _, tail in edges]
    assert all(sum(entity in endpoints for endpoints in endpoint_sets) <= max_degree for entity in range(ENTITY_COUNT))
    reached_entities = set(ANCHORS)
    for _ in range(max_depth):
        reached_entities |= {
            entity for endpoints in endpoint_sets if endpoints & reached_entities for entity in endpoints
        }
    assert all(endpoints <= reached_entities for endpoints in endpoint_sets)


def test_masked_edge_does_not_affect_the_selection_of_a_self_loop():
    unmasked_triples = [(0, 0, 0), (0, 0, 2), (1, 0, 2)]
    expected = extract_edges(unmasked_triples, max_depth=1, max_degree=2)
    assert extract_edges([*unmasked_triples, (0, 0, 1)], max_depth=1, max_degree=2) == expected
