"""The message of belief propagation for an assignment, and its application to a small dense matrix of odds.

`assignment` compiles the same message for large sparse problems. This module does not import numba, which would add
about half to the time of a short command.
"""

from typing import Any, NamedTuple

import numpy as np

MAX_ODDS_SUM = 1e120  # keeps products of odds within the range of float64


class LinkPrior(NamedTuple):
    """The factors by which an entity of one side multiplies the odds of its links. The default is one-to-one."""

    first_link_odds: float = 1.0
    extra_link_odds: float = 0.0  # for each link after the first; 0 forbids a second link


def compute_message(odds: Any, largest: Any, remainder: Any, first_link_odds: float, extra_link_odds: float) -> Any:
    """Return the factor that an entity sends to a pair with the incoming `odds`. Takes scalars or arrays.

    For the odds x of an entity's pairs and e = `extra_link_odds`, its non-empty sets of links have the total weight
    (Π(1 + e·x) - 1) / e, which is Σx if e is 0. `largest` is the largest x, and `remainder` the total of the remaining
    pairs: subtracting the largest x from a single total would lose its competitors to rounding.
    """
    # The total of the entity's other pairs is competitor_total / scale. That division is folded into the next one.
    scale = 1 + extra_link_odds * odds
    competitor_total = remainder * scale + (largest - odds) * (1 + extra_link_odds * remainder)
    return first_link_odds * (scale + extra_link_odds * competitor_total) / (scale + first_link_odds * competitor_total)


def compute_row_messages(odds: np.ndarray, prior: LinkPrior) -> np.ndarray:
    """Return the message for each cell of `odds`, whose rows are the incoming odds of one entity each.

    >>> compute_row_messages(np.array([[3.0, 1.0]]), LinkPrior()).tolist()
    [[0.5, 0.25]]
    """
    extra_link_odds = prior.extra_link_odds
    remaining_odds = odds.copy()
    np.put_along_axis(remaining_odds, odds.argmax(1, keepdims=True), 0, axis=1)
    if extra_link_odds:
        log_product = np.log1p(extra_link_odds * remaining_odds).sum(1, keepdims=True)
        remainder = np.expm1(np.minimum(log_product, np.log(MAX_ODDS_SUM))) / extra_link_odds
    else:
        remainder = remaining_odds.sum(1, keepdims=True)
    return compute_message(odds, odds.max(1, keepdims=True), remainder, *prior)
