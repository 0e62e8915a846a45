"""The array computations of column labeling: learning the labelers' weights, and the joint assignment of types."""

import numpy as np
from scipy.special import softmax

from graphweld.linkage.models.messages import LinkPrior, compute_row_messages
from graphweld.ml.newton import GaussianPrior, minimize_newton

NEWTON_STEP_COUNT = 12
BELIEF_PROPAGATION_SWEEPS = 30
REQUIRED_LINK_ODDS = 1e30  # practically infinite, so that every column gets a semantic type
# Added to an example's score when the shortlist is selected.
CORRECT_EXAMPLE_BONUS = 3
BEST_CORRECT_EXAMPLE_BONUS = 100  # so that every shortlist contains a correct example


def fit_labeler_weights(
    similarities: np.ndarray, offsets: np.ndarray, correct_mask: np.ndarray, prior: GaussianPrior, shortlist_size: int
) -> np.ndarray:
    """Fit a conditional logit in which each training column chooses any example of its own semantic type.

    `similarities` has the shape (column_count, example_count, labeler_count). `offsets` and `correct_mask` have the
    shape (column_count, example_count), and an offset of -inf excludes an example. Each column is trained on the
    `shortlist_size` examples that score highest under `prior`.
    """
    rows = np.flatnonzero((correct_mask & np.isfinite(offsets)).any(1))
    if not len(rows):
        return prior.mean
    prior_scores = similarities[rows] @ prior.mean + offsets[rows]
    is_best_correct = prior_scores == np.where(correct_mask[rows], prior_scores, -np.inf).max(1, keepdims=True)
    priorities = (
        prior_scores + CORRECT_EXAMPLE_BONUS * correct_mask[rows] + BEST_CORRECT_EXAMPLE_BONUS * is_best_correct
    )
    shortlist = rows[:, None], np.argsort(-priorities, axis=1)[:, :shortlist_size]
    features = similarities[shortlist]
    shortlist_offsets = offsets[shortlist]
    shortlist_correct_mask = correct_mask[shortlist]
    labeler_count = len(prior.mean)

    def compute_derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = features @ weights + shortlist_offsets
        probabilities = softmax(scores, axis=1)
        targets = softmax(np.where(shortlist_correct_mask, scores, -np.inf), axis=1)
        gradient = np.einsum("ce,cel->l", probabilities - targets, features)
        # The Hessian with `targets` held fixed, which is positive semi-definite.
        mean_features = np.einsum("ce,cel->cl", probabilities, features)
        weighted_features = (features * probabilities[..., None]).reshape(-1, labeler_count)
        hessian = weighted_features.T @ features.reshape(-1, labeler_count) - mean_features.T @ mean_features
        return gradient, hessian

    return minimize_newton(compute_derivatives, prior, NEWTON_STEP_COUNT, max_step=1)


def compute_type_marginals(odds: np.ndarray, repeated_type_odds: float) -> np.ndarray:
    """Return the marginals of assigning exactly one semantic type to each column, by belief propagation.

    `odds` and the result have the shape (column_count, type_count). Each further column of one type multiplies the
    odds by `repeated_type_odds`, except for type 0, which any number of columns may have.
    """
    type_messages = np.ones(odds.shape)
    for _ in range(BELIEF_PROPAGATION_SWEEPS):
        column_messages = compute_row_messages(odds * type_messages, LinkPrior(REQUIRED_LINK_ODDS, 0.0))
        type_messages = compute_row_messages((odds * column_messages).T, LinkPrior(1.0, repeated_type_odds)).T
        type_messages[:, 0] = 1
    # Normalizing each column's beliefs makes them sum to 1 even before the messages have converged.
    beliefs = odds * type_messages
    return beliefs / beliefs.sum(1, keepdims=True)
