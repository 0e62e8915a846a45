"""The merging of clusters, and the links that represent them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphweld.alignment.models.deduplication.clustering import Clustering, find_best_edges, select_stars
from graphweld.linkage.models.pairs import Pairs

ENTITY_COUNT = 12
ENTITY_IDS = st.integers(0, ENTITY_COUNT - 1)


def create_clustering(entity_count, forbidden_pairs=()):
    forbidden_keys = [left << 32 | right for pair in forbidden_pairs for left, right in (pair, pair[::-1])]
    constraint_ids = np.arange(entity_count) if forbidden_pairs else None
    return Clustering(entity_count, lambda pairs: np.isin(pairs.keys, forbidden_keys), constraint_ids)


def test_one_weak_link_does_not_chain_clusters():
    clustering = create_clustering(4)
    clustering.merge_clusters(find_best_edges(Pairs.from_arrays([0, 2, 1], [1, 3, 2], [5, 5, 1])))
    assert clustering.cluster_ids.tolist() == [0, 0, 2, 2]


def test_a_cluster_that_moves_is_not_joined_in_the_same_round():
    edges = find_best_edges(Pairs.from_arrays([0, 1], [1, 2], [5, 1]))
    actual = select_stars(edges, priorities=np.array([9, 1, 9]))
    assert actual.keys.tolist() == Pairs.from_arrays([1], [0]).keys.tolist()


def test_a_link_has_the_log_odds_of_its_weakest_merge():
    clustering = create_clustering(4)
    clustering.merge_clusters(Pairs.from_arrays([0, 2], [1, 3], [7, 6]))
    clustering.merge_clusters(Pairs.from_arrays([0], [2], [2]))
    assert clustering.compute_link_log_odds(Pairs.from_arrays([0, 2, 1], [1, 3, 3])).tolist() == [7, 6, 2]


def test_the_heavier_edge_wins_against_a_cannot_link_pair():
    clustering = create_clustering(3, forbidden_pairs=[(0, 2)])
    clustering.merge_clusters(Pairs.from_arrays([0, 1], [1, 2], [1, 5]))
    assert clustering.cluster_ids.tolist() == [0, 1, 1]


@given(
    rounds=st.lists(st.lists(st.tuples(ENTITY_IDS, ENTITY_IDS, st.integers(0, 9)), min_size=1), max_size=3),
    forbidden_pairs=st.lists(st.tuples(ENTITY_IDS, ENTITY_IDS).filter(lambda pair: pair[0] != pair[1]), min_size=1),
)
def test_no_cluster_ever_holds_a_cannot_link_pair(rounds, forbidden_pairs):
    clustering = create_clustering(ENTITY_COUNT, forbidden_pairs)
    for edges in rounds:
        clustering.merge_clusters(Pairs.from_arrays(*zip(*edges, strict=True)))
    cluster_ids = clustering.cluster_ids
    assert not [pair for pair in forbidden_pairs if cluster_ids[pair[0]] == cluster_ids[pair[1]]]
