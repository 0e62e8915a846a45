"""Selection among scored pairs: unique links, top-k candidates and runners-up."""

from collections.abc import Iterable

import numpy as np

from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse


def enforce_unique_links(pairs: Pairs, selected_mask: np.ndarray, unique_sides: Iterable[np.ndarray]) -> np.ndarray:
    """Restrict `selected_mask` to the most probable pair of each entity, on each of `unique_sides` in turn.

    `unique_sides` holds `pairs.left`, `pairs.right`, both or neither. Unless it is empty, the returned mask also marks
    all certain pairs, which are those with the probability 1.
    """
    for entity_ids in unique_sides:
        selected_indices = np.flatnonzero(selected_mask)
        best_per_entity = sparse.argmax_per_group(entity_ids[selected_indices], pairs.weight[selected_indices])
        selected_mask = pairs.weight == 1
        selected_mask[selected_indices[best_per_entity]] = True
    return selected_mask


def select_top_k(scored: ScoredPairs, eligible_mask: np.ndarray, k: int) -> np.ndarray:
    """Return the sorted indices of each left entity's `k` most probable pairs, among those in `eligible_mask`."""
    eligible_indices = np.flatnonzero(eligible_mask)
    top_pairs = sparse.top_k_per_group(
        scored.pairs.left[eligible_indices], scored.marginals.log_odds[eligible_indices], k
    )
    return np.sort(eligible_indices[top_pairs.indices])


def find_runners_up(scored: ScoredPairs, pair_indices: np.ndarray) -> np.ndarray:
    """Return, for each of `pair_indices`, the index of the most probable other pair that shares an entity, or -1."""
    log_odds = np.append(scored.marginals.log_odds, -np.inf)  # so that the index -1 loses every comparison
    runner_up_indices = np.full(len(pair_indices), -1)
    for entity_ids in (scored.pairs.left, scored.pairs.right):
        top_two = sparse.top_k_per_group(entity_ids, log_odds[:-1], 2)
        query_indices, entries = sparse.find_row_entries(top_two, entity_ids[pair_indices])
        top_indices = top_two.indices[entries]
        competitor_mask = top_indices != pair_indices[query_indices]
        competitor_indices = np.full(len(pair_indices), -1)
        # Reversed, so that the better of two competitors is assigned last.
        competitor_indices[query_indices[competitor_mask][::-1]] = top_indices[competitor_mask][::-1]
        is_better = log_odds[competitor_indices] > log_odds[runner_up_indices]
        runner_up_indices = np.where(is_better, competitor_indices, runner_up_indices)
    return runner_up_indices
