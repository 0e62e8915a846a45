"""Probabilistic assignment: from the odds of each pair in isolation to its probability among competing pairs.

The weight of a set of links is the product of their odds and of a factor for each entity, which depends on how many
links the entity has (`LinkPrior`). "No match" is always an option. The marginals come from loopy belief propagation,
which is fast, exact if the candidate pairs form a forest, and close to exact for matchings.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from graphweld.linkage.models.messages import MAX_ODDS_SUM, LinkPrior, compute_message
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, compile_kernel, inline_kernel

MAX_LOG_ODDS = 150.0  # keeps products of odds within the range of float64
SWEEP_COUNT = 10

# How the linkage models treat constraints and uncertain links.
CERTAIN_LOG_ODDS = 300.0  # of a must-link pair
SEED_LOG_ODDS_BONUS = 12.0  # finite, so that strong evidence for a competing pair can overrule a seed
MIN_SEED_LOG_ODDS = -4.0  # a floor before the bonus, so that a seed without supporting evidence still holds
MIN_SOFT_LINK_PROBABILITY = 0.05  # a less probable pair is no evidence for its neighbours

# The greedy assignment and the thresholds of `estimate_duplication_rates`.
GREEDY_ROUND_COUNT = 6
MIN_GREEDY_LOG_ODDS = -2
MIN_DUPLICATE_LOG_ODDS = 2
MIN_DUPLICATE_QUANTILE = 0.25  # a duplicate's log-odds exceed this quantile of those of the links,
DUPLICATE_QUANTILE_RATIO = 0.6  # times this, since it may have a typing error where they have none,
MIN_DUPLICATE_RATIO = 0.5  # and this proportion of those of its counterpart's link


class LinkMarginals(NamedTuple):
    """The additive parts of each pair's marginal log-odds, each of shape (pair_count,)."""

    pair_log_odds: np.ndarray  # of the pair in isolation
    left_messages: np.ndarray  # the log of the factor that the left entity adds, given its other pairs
    right_messages: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return self.pair_log_odds + self.left_messages + self.right_messages

    @property
    def probability(self) -> np.ndarray:
        return expit(self.log_odds)


class ScoredPairs(NamedTuple):
    """Sorted pairs, weighted by their calibrated probabilities, and what those were computed from."""

    pairs: Pairs
    features: np.ndarray  # (pair_count, feature_count)
    marginals: LinkMarginals  # before calibration


class _SideState(NamedTuple):
    """The state of belief propagation for the entities of one side."""

    entity_ids: KernelArray  # (pair_count,)
    first_link_odds: float
    extra_link_odds: float
    messages: KernelArray  # (pair_count,): the factor that each pair receives from its entity on this side
    odds_sums: KernelArray  # (entity_count, 2): `largest` and `remainder` of `compute_message`


def compute_link_marginals(pairs: Pairs, left_prior: LinkPrior, right_prior: LinkPrior) -> LinkMarginals:
    """Run belief propagation on distinct `pairs`, whose weights are their log-odds in isolation.

    A sweep updates the messages of the left and then of the right entities.

    >>> competing_pairs = Pairs.from_arrays([0, 0], [0, 1], np.log([2, 1]))
    >>> compute_link_marginals(competing_pairs, LinkPrior(), LinkPrior()).probability.round(2).tolist()
    [0.5, 0.25]
    """
    pair_log_odds = pairs.weight.astype(np.float64).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    pair_odds = np.exp(pair_log_odds)
    left = _initialize_side(pairs.left, left_prior, initial_message=1.0)
    right = _initialize_side(pairs.right, right_prior, initial_message=right_prior.first_link_odds)
    _run_sweeps(pair_odds, left, right, SWEEP_COUNT)
    return LinkMarginals(
        pair_log_odds, np.log(left.messages, out=left.messages), np.log(right.messages, out=right.messages)
    )


def _initialize_side(entity_ids: np.ndarray, prior: LinkPrior, initial_message: float) -> _SideState:
    return _SideState(
        entity_ids=sparse.require_kernel_array(entity_ids, np.int32),
        first_link_odds=float(prior.first_link_odds),
        extra_link_odds=float(prior.extra_link_odds),
        messages=np.full(len(entity_ids), float(initial_message)),
        odds_sums=np.zeros((int(entity_ids.max(initial=0)) + 1, 2)),
    )


_compute_message = inline_kernel(compute_message)


@inline_kernel
def _accumulate_odds(odds_sums: KernelArray, entity_id: int, odds: float, extra_link_odds: float) -> None:
    """Add a pair's incoming `odds` to the total weight of its entity's non-empty sets of links."""
    largest = odds_sums[entity_id, 0]
    remainder = odds_sums[entity_id, 1]
    smaller = min(odds, largest)
    odds_sums[entity_id, 0] = max(odds, largest)
    odds_sums[entity_id, 1] = min(remainder + smaller + extra_link_odds * remainder * smaller, MAX_ODDS_SUM)


@compile_kernel
def _run_sweeps(pair_odds: KernelArray, left: _SideState, right: _SideState, sweep_count: int) -> None:
    """Update the messages of both sides in place, starting from those of `right`. The sums of `left` must be zero."""
    left_ids, _, extra_link_odds, _, left_sums = left
    right_messages = right.messages
    for pair in range(len(pair_odds)):
        _accumulate_odds(left_sums, np.uint32(left_ids[pair]), pair_odds[pair] * right_messages[pair], extra_link_odds)
    for _ in range(sweep_count):
        _send_messages(pair_odds, left, right)
        _send_messages(pair_odds, right, left)


@compile_kernel
def _send_messages(pair_odds: KernelArray, sender: _SideState, receiver: _SideState) -> None:
    """Recompute the messages of `sender` from its sums, and from those messages the sums of `receiver`."""
    sender_ids, first_link_odds, extra_link_odds, outgoing_messages, sender_sums = sender
    receiver_ids, _, receiver_extra_link_odds, incoming_messages, receiver_sums = receiver
    receiver_sums[:] = 0
    for pair in range(len(pair_odds)):
        odds = pair_odds[pair] * incoming_messages[pair]
        largest = sender_sums[np.uint32(sender_ids[pair]), 0]
        remainder = sender_sums[np.uint32(sender_ids[pair]), 1]
        message = _compute_message(odds, largest, remainder, first_link_odds, extra_link_odds)
        outgoing_messages[pair] = message
        receiver_id = np.uint32(receiver_ids[pair])
        _accumulate_odds(receiver_sums, receiver_id, pair_odds[pair] * message, receiver_extra_link_odds)


def estimate_duplication_rates(pairs: Pairs, entity_counts: tuple[int, int]) -> tuple[float, float]:
    """Estimate the mean number of extra links of a linked left entity, and of a linked right entity.

    The weights of `pairs` are their log-odds in isolation. After a one-to-one assignment, a duplicate remains unlinked
    although it matches a linked entity about as well as links do. Similar but distinct entities do that too, so their
    number is estimated from the linked entities, and is subtracted with a margin of two standard deviations.
    """
    log_odds = pairs.weight
    link_mask, linked_masks = _assign_greedily(pairs, entity_counts)
    if not link_mask.any():
        return 0.0, 0.0
    typical_log_odds = np.quantile(log_odds[link_mask], MIN_DUPLICATE_QUANTILE)
    strong_mask = ~link_mask & (log_odds > max(DUPLICATE_QUANTILE_RATIO * typical_log_odds, MIN_DUPLICATE_LOG_ODDS))

    def estimate_rate(side: int) -> float:
        entity_ids = pairs[side]
        counterpart_ids = pairs[1 - side]
        linked_mask = linked_masks[1 - side]  # of the counterparts
        link_log_odds = np.zeros(entity_counts[side])
        link_log_odds[entity_ids[link_mask]] = log_odds[link_mask]
        near_link_mask = strong_mask & (log_odds > MIN_DUPLICATE_RATIO * link_log_odds[entity_ids])
        has_near_link = np.bincount(counterpart_ids[near_link_mask], minlength=len(linked_mask)) > 0
        observed_count = has_near_link[~linked_mask].sum()
        if observed_count == 1 and not (near_link_mask & (log_odds > typical_log_odds)).any():
            return 0.0  # one pair that is weaker than the links is no pattern
        background_count = has_near_link[linked_mask].mean() * (~linked_mask).sum()
        return max(observed_count - background_count - 2 * np.sqrt(background_count), 0) / link_mask.sum()

    return estimate_rate(0), estimate_rate(1)


def _assign_greedily(pairs: Pairs, entity_counts: tuple[int, int]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Link mutual best matches one-to-one. Returns a mask of the links, and each side's mask of linked entities."""
    link_mask = np.zeros(pairs.size, bool)
    left_linked_mask = np.zeros(entity_counts[0], bool)
    right_linked_mask = np.zeros(entity_counts[1], bool)
    for _ in range(GREEDY_ROUND_COUNT):
        open_indices = np.flatnonzero(
            (pairs.weight > MIN_GREEDY_LOG_ODDS) & ~left_linked_mask[pairs.left] & ~right_linked_mask[pairs.right]
        )
        open_pairs = pairs.take(open_indices)
        best_per_left = sparse.argmax_per_group(open_pairs.left, open_pairs.weight)
        best_per_right = sparse.argmax_per_group(open_pairs.right, open_pairs.weight)
        mutual_indices = open_indices[np.intersect1d(best_per_left, best_per_right, assume_unique=True)]
        link_mask[mutual_indices] = True
        left_linked_mask[pairs.left[mutual_indices]] = True
        right_linked_mask[pairs.right[mutual_indices]] = True
    return link_mask, [left_linked_mask, right_linked_mask]
