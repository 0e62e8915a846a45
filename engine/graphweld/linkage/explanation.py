"""The parts of a link's evidence that `align` and `match` share."""

import numpy as np
import polars as pl

from graphweld.linkage.models.pairs import Pairs

MIN_REPORTED_LOG_ODDS = 0.05  # a smaller contribution would be printed as 0.0


def format_runners_up(
    left_iris: pl.Series, right_iris: pl.Series, pairs: Pairs, runner_up_indices: np.ndarray, candidates: Pairs
) -> list[str]:
    """Describe the strongest competitor of each of `pairs`, by the IRI in which it differs and its probability.

    `runner_up_indices` holds, for each pair, an index into `candidates`, or -1 if the pair has no competitor. The
    weights of `pairs` and `candidates` are probabilities.
    """
    competitors = candidates.take(runner_up_indices)
    shares_left_entity = pl.Series(competitors.left == pairs.left)
    competitor_iris = pl.select(
        pl.when(shares_left_entity)
        .then(right_iris.gather(competitors.right))
        .otherwise(left_iris.gather(competitors.left))
    ).to_series()
    descriptions = []
    for index, iri, competitor_probability, pair_probability in zip(
        runner_up_indices.tolist(), competitor_iris, competitors.weight.tolist(), pairs.weight.tolist(), strict=True
    ):
        if index < 0:
            descriptions.append("none")
        else:
            label = "beaten by" if competitor_probability > pair_probability else "runner-up"
            descriptions.append(f"{label} {iri} ({competitor_probability:.2f})")
    return descriptions
