"""Fits the feature weights with a conditional logit: each entity chooses one of its candidates, or "no match".

The log-odds of a pair are linear in its features, so every link can be explained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphweld.linkage.models.assignment import LinkMarginals
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.newton import GaussianPrior, minimize_newton

MIN_POSITIVE_OFFSET = -6  # a positive whose partner appears to be linked already must not force huge weights
DUPLICATE_DISCOUNT = 200  # per unit of extra link odds: where there are duplicates, a negative may be a true link
MAX_UNMATCHED_PROBABILITY = 0.997  # keeps the weight of the "no match" examples finite
MAX_UTILITY = 300  # keeps exp() within a double


class ChoiceSets(NamedTuple):
    """One row for each choosing entity. Column 0 is the positive, and the others are negatives or padding."""

    pair_indices: np.ndarray  # (set_count, 1 + negative_count): -1 for padding
    offsets: np.ndarray  # the same shape: the log-odds that each candidate is available, or -inf for padding
    match_weights: np.ndarray  # (set_count,)
    no_match_weights: np.ndarray  # (set_count,): of the same set without its positive, where "no match" is correct


def build_choice_sets(
    pairs: Pairs,
    marginals: LinkMarginals,
    positive_mask: np.ndarray,
    negative_mask: np.ndarray,
    link_priors: Sequence[LinkPrior],
    *,
    negative_count: int,
    no_match_weight: float,
) -> ChoiceSets:
    """Build a choice set for both entities of each positive pair, with their `negative_count` hardest negatives.

    `no_match_weight` scales the examples in which the positive is removed.
    """
    sides = []
    for entity_ids, partner_messages, prior in zip(
        (pairs.left, pairs.right), (marginals.right_messages, marginals.left_messages), link_priors, strict=True
    ):
        scores = marginals.pair_log_odds + partner_messages
        pair_indices = _list_alternatives(entity_ids, scores, positive_mask, negative_mask, negative_count)
        offsets = np.where(pair_indices >= 0, partner_messages[pair_indices] + np.log(prior.first_link_odds), -np.inf)
        offsets[:, 0] = offsets[:, 0].clip(MIN_POSITIVE_OFFSET)
        match_weights = np.full(len(pair_indices), 0.5 / (1 + DUPLICATE_DISCOUNT * prior.extra_link_odds))
        unmatched_probability = min(1 / prior.first_link_odds, MAX_UNMATCHED_PROBABILITY)
        no_match_weights = match_weights * no_match_weight * unmatched_probability / np.sqrt(1 - unmatched_probability)
        sides.append(ChoiceSets(pair_indices, offsets, match_weights, no_match_weights))
    return ChoiceSets(*map(np.concatenate, zip(*sides, strict=True)))


def _list_alternatives(
    entity_ids: np.ndarray, scores: np.ndarray, positive_mask: np.ndarray, negative_mask: np.ndarray, top_k: int
) -> np.ndarray:
    """Return `ChoiceSets.pair_indices` for the entities of one graph. Each entity's first positive counts."""
    positives = np.flatnonzero(positive_mask)
    positives = positives[np.unique(entity_ids[positives], return_index=True)[1]]
    row_by_entity = np.full(entity_ids.max() + 1, -1)
    row_by_entity[entity_ids[positives]] = np.arange(len(positives))
    negatives = np.flatnonzero(negative_mask & (row_by_entity[entity_ids] >= 0))
    hardest = sparse.top_k_per_group(row_by_entity[entity_ids[negatives]], scores[negatives], top_k)
    rows = sparse.get_row_indices(hardest)
    pair_indices = np.full((len(positives), 1 + top_k), -1)
    pair_indices[:, 0] = positives
    pair_indices[rows, 1 + np.arange(hardest.nnz) - hardest.indptr[rows]] = negatives[hardest.indices]
    return pair_indices


def fit_conditional_logit(
    feature_matrix: np.ndarray,
    choice_sets: ChoiceSets,
    prior: GaussianPrior,
    initial_weights: np.ndarray,
    step_count: int,
) -> np.ndarray:
    """Return the MAP weights of `feature_matrix` (pair_count, feature_count). "No match" has the utility 0."""
    loss = _ConditionalLogitLoss(feature_matrix, choice_sets)
    return minimize_newton(
        loss.compute_derivatives, prior, step_count, initial_weights=initial_weights, compute_loss=loss.compute_loss
    )


class _ForwardPass(NamedTuple):
    weights: np.ndarray
    loss: float
    match_probabilities: np.ndarray  # of each alternative
    no_match_probabilities: np.ndarray  # of each alternative, with the positive removed


class _ConditionalLogitLoss:
    """The weighted negative log-likelihood of choice sets.

    The latest forward pass is cached, because Newton's method asks for the loss and the derivatives at each point.
    """

    def __init__(self, feature_matrix: np.ndarray, choice_sets: ChoiceSets) -> None:
        self._choice_sets = choice_sets
        self._features = feature_matrix[choice_sets.pair_indices].astype(np.float64)  # (sets, alternatives, features)
        self._flat_features = self._features.reshape(-1, self._features.shape[2])
        self._latest_pass: _ForwardPass | None = None

    def compute_loss(self, weights: np.ndarray) -> float:
        return self._run_forward_pass(weights).loss

    def compute_derivatives(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian."""
        forward_pass = self._run_forward_pass(weights)
        terms = (
            (forward_pass.match_probabilities, self._choice_sets.match_weights),
            (forward_pass.no_match_probabilities, self._choice_sets.no_match_weights),
        )
        alternative_weights = np.add(*(probabilities * set_weights[:, None] for probabilities, set_weights in terms))
        alternative_weights = alternative_weights.ravel()
        gradient = alternative_weights @ self._flat_features - self._choice_sets.match_weights @ self._features[:, 0]
        hessian = (self._flat_features * alternative_weights[:, None]).T @ self._flat_features
        for probabilities, set_weights in terms:
            mean_features = (probabilities[:, None] @ self._features)[:, 0]
            hessian -= (mean_features * set_weights[:, None]).T @ mean_features
        return gradient, hessian

    def _run_forward_pass(self, weights: np.ndarray) -> _ForwardPass:
        if self._latest_pass is not None and np.array_equal(self._latest_pass.weights, weights):
            return self._latest_pass
        _, offsets, match_weights, no_match_weights = self._choice_sets
        utilities = ((self._flat_features @ weights).reshape(offsets.shape) + offsets).clip(-MAX_UTILITY, MAX_UTILITY)
        odds = np.exp(utilities)
        no_match_partition = odds[:, 1:].sum(1) + 1
        match_partition = no_match_partition + odds[:, 0]
        match_loss = match_weights @ (np.log(match_partition) - utilities[:, 0])
        no_match_loss = no_match_weights @ np.log(no_match_partition)
        no_match_probabilities = odds / no_match_partition[:, None]
        no_match_probabilities[:, 0] = 0
        self._latest_pass = _ForwardPass(
            weights, match_loss + no_match_loss, odds / match_partition[:, None], no_match_probabilities
        )
        return self._latest_pass
