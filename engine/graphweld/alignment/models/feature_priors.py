"""The aligner's features and their prior weights, which the record lookup shares.

Weights are in log-odds, and a feature is about 1 at its strongest. A feature with the prior weight 0 only refines the
others, in a direction that depends on the data. The order is that of the stored weights.
"""

import numpy as np

# The feature groups, which are also their evidence labels.
NAME_GROUP = "name"
TEXT_GROUP = "text"
VALUE_GROUP = "value"
NEIGHBOUR_GROUP = "neighbours"
TWO_HOP_GROUP = "two steps away"
RELATION_GROUP = "relations"
CLASS_GROUP = "class"
INTERCEPT_GROUP = "prior"
LOOKALIKE_GROUP = "lookalike"  # the bound of `LookalikeModel`
CLUSTER_GROUP = "cluster"  # in deduplication, what the other records of the clusters add
EMBEDDING_GROUP = "embedding"  # of the neural methods and the high effort

_PRIOR_WEIGHTS_BY_GROUP: dict[str, dict[str, float]] = {
    NAME_GROUP: {
        "name_trigram_cosine": 5,
        "name_word_cosine": 2,
        "name_match_weight": 4,
        "name_cosine_cubed": 0,
        "name_missing": 2,
        "name_containment": 0,
        "name_residue": 0,
        "name_hubness": -2,
        "translation_cosine": 2,
        "translation_cosine_sqrt": 0,
        "transliteration_cosine": 2,
        "number_conflict": -4,
    },
    TEXT_GROUP: {
        "text_trigram_cosine": 4,
        "text_word_cosine": 3,
        "text_hubness": -8,
        "code_conflict": -3,
        "code_match": 2.5,
    },
    VALUE_GROUP: {"value_agreement": 8, "value_disagreement": -8, "context_agreement": 8, "context_disagreement": -8},
    NEIGHBOUR_GROUP: {
        "overlap_of_linked_neighbours": 3,
        "overlap_of_all_neighbours": 0,
        "shared_neighbour_count": 0,
        "log_overlap": 0,
        "overlap_coefficient": 0,
        "relational_overlap": 2,
        "log_relational_overlap": 0,
        "log_likelihood_ratio": 4,
        "likelihood_ratio_per_neighbour": 0,
        "min_unshared_idf": 0,
        "max_unshared_idf": 0,
        "missing_edge_surprisal": -1,
        "min_missing_edge_surprisal": 0,
    },
    TWO_HOP_GROUP: {"two_hop_overlap": 2, "log_two_hop_overlap": 0},
    RELATION_GROUP: {"relation_profile_cosine": 0, "degree_log_ratio": 0},
    CLASS_GROUP: {"class_log_lift": 5},
    INTERCEPT_GROUP: {"intercept": -2.5},
}
# The group and the prior weight of each feature.
FEATURE_PRIORS = {
    feature: (group, weight)
    for group, weights in _PRIOR_WEIGHTS_BY_GROUP.items()
    for feature, weight in weights.items()
}
PRIOR_WEIGHTS = {feature: weight for feature, (_, weight) in FEATURE_PRIORS.items()}

SIZE_PENALTY_SLOPE = 0.7


def compute_size_penalty(mean_entity_count: float) -> float:
    """Return the log-odds to subtract from the intercept: the more entities, the more are similar by coincidence.

    `mean_entity_count` is the smoothed geometric mean of the sizes of the two sides.
    """
    return SIZE_PENALTY_SLOPE * np.log(mean_entity_count)


def compute_prior_weights(entity_counts: tuple[int, int]) -> np.ndarray:
    """Return the weights of FEATURE_PRIORS, adjusted to the sizes of two graphs."""
    weights = dict(PRIOR_WEIGHTS)
    left_count, right_count = entity_counts
    weights["intercept"] -= compute_size_penalty(np.sqrt(left_count * right_count) + 10)
    return np.array(list(weights.values()), float)
