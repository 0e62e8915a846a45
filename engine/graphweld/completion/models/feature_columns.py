"""The features of a candidate answer to a query (head, relation, ?).

The base score is the embedding's score or, without an embedding, the log frequency of the answer. Each edge of the head
defines a peer group: the other entities that have the same relation to the same tail.
"""

from enum import IntEnum


class Feature(IntEnum):
    """Column indices. Stored rankers refer to features by index, so the values are a file format and never change."""

    # From the path rules that lead from the head to the candidate
    BEST_RULE_CONFIDENCE = 0
    SECOND_RULE_CONFIDENCE = 1
    THIRD_RULE_CONFIDENCE = 2
    RULE_NOISY_OR = 3  # the sum of -log(1 - confidence)
    RULE_COUNT = 4
    RULE_WALK_PROBABILITY = 5  # the sum of confidence times random-walk probability
    PRA_SCORE = 6
    BEST_RULE_NUMBER = 7  # 1-based; 0 if no rule applies
    BEST_RULE_LENGTH = 8

    # From the proportion of each peer group that has the candidate as an answer
    MAX_PEER_PROPORTION = 9
    SQUARED_PEER_PROPORTIONS = 10
    MEAN_PEER_PROPORTION = 11

    COMMON_NEIGHBOUR_SCORE = 12  # common neighbours of the head and the candidate, normalized by degree
    DIRECT_EDGE_COUNT = 13  # between the head and the candidate

    # From the (relation, tail) pairs that the candidate shares with the query's known answers
    MAX_ANSWER_OVERLAP = 14
    SQUARED_ANSWER_OVERLAPS = 15
    MEAN_ANSWER_OVERLAP = 16

    CANDIDATE_DEGREE = 17
    CANDIDATE_FREQUENCY = 18  # the number of other heads that have this answer
    HEAD_DEGREE = 19
    KNOWN_ANSWER_COUNT = 20
    IS_SELF_LOOP = 21
    CANDIDATE_MEAN_CONFIDENCE = 22  # of the edges that CANDIDATE_FREQUENCY counts; -1 if there are none
    KNOWN_ANSWER_MEAN_CONFIDENCE = 23  # -1 if there are none

    MAX_NEIGHBOUR_BASE_SCORE = 24  # among the candidate's neighbours, relative to the best candidate
    BASE_LOG_PROBABILITY = 25  # the log-softmax of the base score over all entities
    BASE_SCORE = 26
    BASE_RANK = 27

    # From the embedding; 0 without one
    INVERSE_SCORE = 28  # of the inverse triple
    KNOWN_ANSWER_COSINE = 29  # the mean cosine similarity to the known answers
    HEAD_COSINE = 30

    # Of the query's directed relation
    FUNCTIONALITY = 31
    INVERSE_FUNCTIONALITY = 32
    RELATION_SIZE = 33
    RELATION_ID = 34

    # A feature's value minus its highest value among the competing candidates
    BASE_LOG_PROBABILITY_MARGIN = 35
    RULE_NOISY_OR_MARGIN = 36
    PRA_SCORE_MARGIN = 37
    PEER_PROPORTION_MARGIN = 38
    ANSWER_OVERLAP_MARGIN = 39
    INVERSE_SCORE_MARGIN = 40
    COMMON_NEIGHBOUR_MARGIN = 41
    KNOWN_ANSWER_COSINE_MARGIN = 42


MARGIN_BY_FEATURE = {
    Feature.BASE_LOG_PROBABILITY: Feature.BASE_LOG_PROBABILITY_MARGIN,
    Feature.RULE_NOISY_OR: Feature.RULE_NOISY_OR_MARGIN,
    Feature.PRA_SCORE: Feature.PRA_SCORE_MARGIN,
    Feature.SQUARED_PEER_PROPORTIONS: Feature.PEER_PROPORTION_MARGIN,
    Feature.SQUARED_ANSWER_OVERLAPS: Feature.ANSWER_OVERLAP_MARGIN,
    Feature.INVERSE_SCORE: Feature.INVERSE_SCORE_MARGIN,
    Feature.COMMON_NEIGHBOUR_SCORE: Feature.COMMON_NEIGHBOUR_MARGIN,
    Feature.KNOWN_ANSWER_COSINE: Feature.KNOWN_ANSWER_COSINE_MARGIN,
}
