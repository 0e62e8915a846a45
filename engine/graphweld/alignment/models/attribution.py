"""Decomposes the log-odds of pairs into the contributions of feature groups, values and competing candidates."""

from typing import NamedTuple

import numpy as np

from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.feature_priors import CLASS_GROUP, INTERCEPT_GROUP, LOOKALIKE_GROUP, VALUE_GROUP
from graphweld.alignment.models.feature_set import FeatureSet
from graphweld.alignment.models.field_comparison import ValueContributions
from graphweld.alignment.models.inputs import NAME_FIELD_PAIR
from graphweld.alignment.models.neighbour_features import SharedNeighbours
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.selection import find_runners_up
from graphweld.ml.sparse import top_k_per_group

MAX_LISTED_NEIGHBOURS = 3


class PairAttribution(NamedTuple):
    """`group_log_odds`, `value_contributions` and `competition_log_odds` add up to the log-odds of an inferred pair.

    Each array has the shape (size,).
    """

    group_log_odds: dict[str, np.ndarray]  # by feature group, without VALUE_GROUP
    value_contributions: list[ValueContributions]  # in log-odds; 0 for names, which count in their group
    disjoint_mask: np.ndarray  # the entities belong to disjoint classes
    # The rest is None in deduplication.
    competition_log_odds: np.ndarray | None = None
    runner_up_indices: np.ndarray | None = None  # into the scored pairs, or -1
    shared_neighbour_counts: np.ndarray | None = None
    rarest_shared_neighbours: SharedNeighbours | None = None

    @property
    def size(self) -> int:
        return len(self.disjoint_mask)

    def map_value_rows(self, left_rows: np.ndarray, right_rows: np.ndarray) -> "PairAttribution":
        """Translate the rows of the selected values, as `SelectedGraph.source_rows` does."""
        contributions = [
            item._replace(left_rows=left_rows[item.left_rows], right_rows=right_rows[item.right_rows])
            for item in self.value_contributions
        ]
        return self._replace(value_contributions=contributions)


def attribute_log_odds(
    scored: ScoredPairs,
    indices: np.ndarray,
    features: FeatureSet,
    weights: np.ndarray,
    calibration: Calibration,
    link_prior_log_odds: float,
) -> PairAttribution:
    """Attribute the calibrated log-odds of the pairs at `indices` in `scored`."""
    pairs = scored.pairs.take(indices)
    marginals = scored.marginals
    feature_matrix = scored.features[indices]
    slope = calibration.slope
    weight_by_feature = dict(zip(features.feature_priors, slope * weights, strict=True))
    for feature, change in zip(features.feature_priors, calibration.answer_weights, strict=False):
        weight_by_feature[feature] += change

    group_log_odds = {group: np.zeros(pairs.size) for group, _ in features.feature_priors.values()}
    for column, (feature, (group, _)) in zip(feature_matrix.T, features.feature_priors.items(), strict=True):
        group_log_odds[group] += weight_by_feature[feature] * column
    disjoint_mask = features.classes.find_disjoint_pairs(pairs)
    bound_log_odds = slope * (marginals.pair_log_odds[indices] - feature_matrix @ weights)
    group_log_odds[CLASS_GROUP] += bound_log_odds.clip(max=0) * disjoint_mask
    is_lookalike = ~disjoint_mask & (features.compute_max_probabilities(pairs, feature_matrix) < 1)
    group_log_odds[LOOKALIKE_GROUP] = bound_log_odds.clip(max=0) * is_lookalike
    messages = marginals.left_messages[indices] + marginals.right_messages[indices]
    competition_log_odds = slope * (messages - link_prior_log_odds)
    # The prior takes the rest: the link priors, and the effect of the no-match model.
    log_odds = calibration.map_log_odds(
        np.minimum(marginals.pair_log_odds[indices], feature_matrix @ weights) + messages, feature_matrix
    )
    group_log_odds[INTERCEPT_GROUP] += log_odds - sum(group_log_odds.values()) - competition_log_odds
    group_log_odds.pop(VALUE_GROUP, None)

    shared = features.neighbours.find_shared_neighbours(pairs)
    rarest = top_k_per_group(shared.pair_indices, shared.neighbours.weight, MAX_LISTED_NEIGHBOURS).indices
    return PairAttribution(
        group_log_odds=group_log_odds,
        value_contributions=[
            _scale_to_log_odds(item, weight_by_feature) for item in features.list_value_contributions(pairs)
        ],
        competition_log_odds=competition_log_odds,
        shared_neighbour_counts=np.bincount(shared.pair_indices, minlength=pairs.size),
        rarest_shared_neighbours=SharedNeighbours(shared.pair_indices[rarest], shared.neighbours.take(rarest)),
        runner_up_indices=find_runners_up(scored, indices),
        disjoint_mask=disjoint_mask,
    )


def _scale_to_log_odds(contributions: ValueContributions, weight_by_feature: dict[str, float]) -> ValueContributions:
    if contributions.fields == NAME_FIELD_PAIR:
        return contributions._replace(weights=np.zeros_like(contributions.weights))
    prefix = "context" if contributions.is_context else "value"
    factors = np.where(
        contributions.weights > 0,
        weight_by_feature[f"{prefix}_agreement"],
        -weight_by_feature[f"{prefix}_disagreement"],
    )
    return contributions._replace(weights=contributions.weights * factors)
