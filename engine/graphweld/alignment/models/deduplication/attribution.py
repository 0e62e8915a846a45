"""Decomposes the log-odds of two records into what their own fields say, and what their clusters add."""

import numpy as np

from graphweld.alignment.models.attribution import PairAttribution
from graphweld.alignment.models.deduplication.cluster_scorer import INCOMPATIBLE_LOG_ODDS, ClusterScorer
from graphweld.alignment.models.feature_priors import (
    CLASS_GROUP,
    CLUSTER_GROUP,
    INTERCEPT_GROUP,
    LOOKALIKE_GROUP,
    NAME_GROUP,
    RELATION_GROUP,
)
from graphweld.alignment.models.field_comparison import ValueContributions
from graphweld.alignment.models.inputs import NAME_FIELD
from graphweld.alignment.models.lookalikes import apply_max_probabilities
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse


def attribute_record_pairs(scorer: ClusterScorer, pairs: Pairs, log_odds: np.ndarray) -> PairAttribution:
    """Attribute the final `log_odds` of `pairs`. The difference from their score as records goes to the cluster.

    Where both records are alone in their clusters, that difference is the calibration, and goes to the prior.
    """
    comparisons = scorer.records.compare_fields(pairs)
    scores = scorer.score_comparisons(pairs, comparisons)
    record_log_odds = apply_max_probabilities(scores.unbounded_log_odds, scores.max_probabilities)
    remainder = log_odds - record_log_odds
    sizes = np.bincount(scorer.cluster_ids)[scorer.cluster_ids]
    is_linked = scorer.cluster_ids[pairs.left] == scorer.cluster_ids[pairs.right]
    has_cluster_mates = np.maximum(sizes[pairs.left], sizes[pairs.right]) > 1 + is_linked
    disjoint_mask = scorer.find_disjoint_pairs(pairs)
    group_log_odds = {
        CLASS_GROUP: INCOMPATIBLE_LOG_ODDS * disjoint_mask,
        RELATION_GROUP: INCOMPATIBLE_LOG_ODDS * (scores.incompatible_mask & ~disjoint_mask),
        LOOKALIKE_GROUP: record_log_odds - scores.unbounded_log_odds,
        CLUSTER_GROUP: remainder * has_cluster_mates,
        INTERCEPT_GROUP: scores.prior_log_odds + remainder * ~has_cluster_mates,
    }
    contributions = []
    for description, field, weights in zip(scorer.descriptions, comparisons, scores.fields.weights, strict=True):
        field_id = description.field_id
        if field_id == NAME_FIELD:
            group_log_odds[NAME_GROUP] = weights
        best = sparse.argmax_per_group(field.pair_indices, field.levels.astype(float))
        pair_indices = field.pair_indices[best]
        contributions.append(
            ValueContributions(
                fields=(field_id, field_id),
                pair_indices=pair_indices,
                left_rows=scorer.field_index.find_rows(field_id, pairs.left[pair_indices], field.left_values[best]),
                right_rows=scorer.field_index.find_rows(field_id, pairs.right[pair_indices], field.right_values[best]),
                weights=weights[pair_indices] * (field_id != NAME_FIELD),
                is_context=description.is_context,
            )
        )
    return PairAttribution(group_log_odds, contributions, disjoint_mask)
