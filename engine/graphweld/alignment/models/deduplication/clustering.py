"""Merges clusters under cannot-link constraints, and records the merges, from which links get their confidence."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

CHECK_BATCH_SIZE = 2**20  # pairs
TIE_BREAK = 1e-3


def find_components(edges: Pairs, node_count: int) -> np.ndarray:
    """Return, for each node, the lowest id in its connected component."""
    adjacency = sparse.build_incidence_matrix(edges.left, edges.right, (node_count, node_count))
    component_ids = connected_components(adjacency, directed=False)[1]
    return np.unique(component_ids, return_index=True)[1].astype(np.int32)[component_ids]


def find_best_edges(pairs: Pairs) -> Pairs:
    """Return, for each id in `pairs`, its heaviest pair, with that id on the left."""
    directed = pairs.concatenate(pairs.swap_sides())
    return directed.take(sparse.argmax_per_group(directed.left, directed.weight))


def select_stars(best_edges: Pairs, priorities: np.ndarray) -> Pairs:
    """Keep those of `find_best_edges` that lead to a cluster that stays, so that no cluster bridges two others.

    Of two clusters that choose each other, the one with the higher of `priorities` stays.
    """
    is_mutual = np.isin(best_edges.swap_sides().keys, best_edges.keys)
    differences = priorities[best_edges.left] - priorities[best_edges.right]
    is_center = is_mutual & ((differences > 0) | ((differences == 0) & (best_edges.left < best_edges.right)))
    return best_edges.take(np.isin(best_edges.right, best_edges.left[is_center]))


class Clustering:
    """A partition of entities, which starts with singletons. A cluster's id is the lowest id among its members.

    Entities with the same id in `constraint_ids` are interchangeable for `find_cannot_link`, so that the time of a
    check depends on the number of distinct ids in a cluster, and not on its size. Without them, any merge is allowed.
    """

    def __init__(
        self,
        entity_count: int,
        find_cannot_link: Callable[[Pairs], np.ndarray],
        constraint_ids: np.ndarray | None,
    ) -> None:
        self.cluster_ids = np.arange(entity_count, dtype=np.int32)
        self._find_cannot_link = find_cannot_link
        self._constraint_ids = constraint_ids
        # For each merge: the cluster ids before it, and the log-odds with which each entity was moved.
        self._history: list[tuple[np.ndarray, np.ndarray]] = []

    def get_sizes(self) -> np.ndarray:
        """Return the size of each cluster, by its id."""
        return np.bincount(self.cluster_ids, minlength=len(self.cluster_ids))

    def merge_clusters(self, edges: Pairs) -> int:
        """Merge the clusters of the entities of each edge, and return by how many the clusters became fewer.

        The weights are log-odds. Where the edges would join a cannot-link pair, the heavier ones take precedence.
        """
        edges = self.find_cluster_pairs(edges)
        edges = edges.take(edges.left != edges.right)
        merged_ids = self._connect_clusters(edges)
        if self._constraint_ids is not None:
            invalid_ids = self._find_invalid_clusters(merged_ids)
            disputed_mask = np.isin(merged_ids[edges.left], invalid_ids)
            edges = edges.take(~disputed_mask).concatenate(self._select_allowed_edges(edges.take(disputed_mask)))
            merged_ids = self._connect_clusters(edges)
        log_odds = np.full(len(merged_ids), -np.inf, np.float32)
        np.maximum.at(log_odds, np.concatenate([edges.left, edges.right]), np.tile(edges.weight, 2))
        self._history.append((self.cluster_ids, np.where(np.isneginf(log_odds), np.inf, log_odds)[self.cluster_ids]))
        merge_count = np.count_nonzero(self.get_sizes()) - np.count_nonzero(np.bincount(merged_ids))
        self.cluster_ids = merged_ids
        return int(merge_count)

    def find_cluster_pairs(self, pairs: Pairs) -> Pairs:
        """Replace each entity of `pairs` by its cluster."""
        return Pairs(self.cluster_ids[pairs.left], self.cluster_ids[pairs.right], pairs.weight)

    def compute_link_log_odds(self, pairs: Pairs) -> np.ndarray:
        """Return the log-odds of the weakest merge that was needed to join each pair, which must be in one cluster."""
        log_odds = np.full(pairs.size, np.inf)
        for cluster_ids, merge_log_odds in self._history:
            is_separate = cluster_ids[pairs.left] != cluster_ids[pairs.right]
            weaker_log_odds = np.minimum(merge_log_odds[pairs.left], merge_log_odds[pairs.right])
            np.minimum(log_odds, weaker_log_odds, out=log_odds, where=is_separate)
        return log_odds

    def get_first_merge_log_odds(self) -> np.ndarray:
        """Return the log-odds with which each entity first joined another, or -inf if it is alone."""
        log_odds = np.full(len(self.cluster_ids), -np.inf)
        for _, merge_log_odds in reversed(self._history):
            log_odds = np.where(np.isfinite(merge_log_odds), merge_log_odds, log_odds)
        return log_odds

    def choose_representatives(self, priorities: np.ndarray) -> np.ndarray:
        """Return, for each entity, the representative of its cluster.

        That is a member of the part that grew first, so that few doubtful merges lie between it and the others. Among
        those it has the highest of `priorities`.
        """
        part_sizes = sum(np.log(np.bincount(cluster_ids)[cluster_ids]) for cluster_ids, _ in self._history)
        scores = part_sizes + TIE_BREAK * priorities / (priorities.max(initial=0) + 1)
        best_ids = sparse.argmax_per_group(self.cluster_ids, scores)
        representative_by_cluster = np.zeros_like(self.cluster_ids)
        representative_by_cluster[self.cluster_ids[best_ids]] = best_ids
        return representative_by_cluster[self.cluster_ids]

    def list_links(self, representative_ids: np.ndarray, max_complete_size: int) -> Pairs:
        """Return the pairs of each entity and its representative, and all pairs in clusters up to that size."""
        entity_ids = np.arange(len(self.cluster_ids))
        sizes = self.get_sizes()
        members = sparse.build_incidence_matrix(self.cluster_ids, entity_ids, (len(entity_ids),) * 2)
        small_ids = np.flatnonzero((sizes > 1) & (sizes <= max_complete_size))
        _, left_entries, right_entries = sparse.cross_row_entries(members, members, small_ids, small_ids)
        complete_pairs = Pairs.from_arrays(members.indices[left_entries], members.indices[right_entries])
        return complete_pairs.concatenate(Pairs.from_arrays(representative_ids, entity_ids))

    def find_forbidden_merges(self, cluster_pairs: Pairs) -> np.ndarray:
        """Mask the pairs of clusters between which there is a cannot-link pair."""
        if self._constraint_ids is None:
            return np.zeros(cluster_pairs.size, bool)
        return self._test_cluster_pairs(self._list_constrained_members(self.cluster_ids), cluster_pairs)

    def _connect_clusters(self, edges: Pairs) -> np.ndarray:
        return find_components(edges, len(self.cluster_ids))[self.cluster_ids]

    def _list_constrained_members(self, cluster_ids: np.ndarray) -> Matrix:
        """Return clusters × entities, with one member for each constraint id in a cluster."""
        entity_ids = np.unique(Pairs.from_arrays(cluster_ids, self._constraint_ids).keys, return_index=True)[1]
        return sparse.build_incidence_matrix(cluster_ids[entity_ids], entity_ids, (len(cluster_ids),) * 2)

    def _test_cluster_pairs(self, members: Matrix, cluster_pairs: Pairs) -> np.ndarray:
        pair_indices, entries = sparse.find_row_entries(members, cluster_pairs.left)
        right_clusters = cluster_pairs.right[pair_indices]
        batch_ids = np.cumsum(np.diff(members.indptr)[right_clusters]) // CHECK_BATCH_SIZE
        forbidden_mask = np.zeros(cluster_pairs.size, bool)
        for batch in np.split(np.arange(len(entries)), np.flatnonzero(np.diff(batch_ids)) + 1):
            rows, right_entries = sparse.find_row_entries(members, right_clusters[batch])
            pairs = Pairs.from_arrays(members.indices[entries[batch][rows]], members.indices[right_entries])
            forbidden_mask[pair_indices[batch][rows][self._find_cannot_link(pairs) & (pairs.left != pairs.right)]] = (
                True
            )
        return forbidden_mask

    def _find_invalid_clusters(self, merged_ids: np.ndarray) -> np.ndarray:
        changed_ids = sparse.sort_unique(merged_ids[merged_ids != self.cluster_ids])
        members = self._list_constrained_members(merged_ids)
        return changed_ids[self._test_cluster_pairs(members, Pairs.from_arrays(changed_ids, changed_ids))]

    def _select_allowed_edges(self, edges: Pairs) -> Pairs:
        """Take the edges by descending weight, as Kruskal's algorithm does, and skip each that is forbidden."""
        assert self._constraint_ids is not None
        members = self._list_constrained_members(self.cluster_ids)
        cluster_ids = np.union1d(edges.left, edges.right).tolist()
        forest = DisjointSet(cluster_ids)
        members_by_root = {
            cluster: members.indices[members.indptr[cluster] : members.indptr[cluster + 1]] for cluster in cluster_ids
        }
        allowed_mask = np.zeros(edges.size, bool)
        for index in np.argsort(-edges.weight, kind="stable"):
            first = members_by_root[forest[int(edges.left[index])]]
            second = members_by_root[forest[int(edges.right[index])]]
            cross_pairs = Pairs.from_arrays(np.repeat(first, len(second)), np.tile(second, len(first)))
            if first is second or not self._find_cannot_link(cross_pairs).any():
                allowed_mask[index] = True
                forest.merge(int(edges.left[index]), int(edges.right[index]))
                merged = np.concatenate([first, second])
                distinct_indices = np.unique(self._constraint_ids[merged], return_index=True)[1]
                members_by_root[forest[int(edges.left[index])]] = merged[distinct_indices]
        return edges.take(allowed_mask)
