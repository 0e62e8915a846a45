"""The tuned constants of the aligners. Those that define a single feature are in that feature's module."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class NoMatchHyperparameters:
    """The hyperparameters of `fit_no_match_model`. Scores are in log-odds."""

    # Lower scores depend on blocking more than on the data.
    min_log_odds: float = -3
    # The window ends at the median score of the matches, up to which their density is about exponential.
    window_end_range: tuple[float, float] = (4, 14)
    # With fewer entities between `min_log_odds` and 0, there are no non-matches to extrapolate from.
    min_low_score_count: int = 10
    # The priors of the calibration, around the identity. Wider ones trust the mixture more, and the features less.
    slope_sd: float = 0.25
    intercept_sd: float = 4
    slope_range: tuple[float, float] = (0.2, 3)
    # The prior of the rate at which the log-density of the non-matches falls.
    prior_decay_rate: float = 0.6
    decay_rate_sd: float = 0.3
    decay_rate_range: tuple[float, float] = (0.05, 3)
    # Similarity is bounded, so that rate grows with the score. Without this, the extrapolation swallows weak matches.
    curvature: float = 0.005
    # The prior of the log-factor by which decoys overstate the non-matches.
    decoy_bias_sd: float = 0.3
    # The higher the overlap, the more weak matches there are for the exponential to mistake for non-matches. So the
    # decoys are taken to overstate those by the factor 1 + (overlap / overlap_scale)², up to `max_decoy_discount`.
    overlap_scale: float = 0.35
    max_decoy_discount: float = 4
    # The log-posterior that matches must add, for any pair to be asserted.
    min_match_evidence: float = 0


@dataclass(frozen=True, kw_only=True)
class AlignerHyperparameters:
    """The hyperparameters of `Aligner`. Rounds are numbered from 0."""

    # Blocking
    # Candidates generated for each available entity in a round. More raise recall, and cost time in proportion.
    max_candidates_per_entity: int = 8
    # Bounds the time and memory of a round: in a large graph each entity gets fewer candidates, down to the minimum.
    max_candidates_per_round: int = 1_000_000
    min_candidates_per_entity: int = 2
    # Candidates of each entity that are scored again in the next round, when their neighbours may have been linked.
    retained_candidates_per_entity: int = 4
    # An entity that is linked with this probability generates no further candidates, which makes later rounds cheap.
    linked_probability: float = 0.98
    # From `first_pruning_round`, a pair above this probability drops its competing candidates...
    settled_probability: float = 0.9995
    first_pruning_round: int = 2
    # ...unless the odds of a second link exceed this, in which case a competing candidate may be a link too.
    negligible_extra_link_odds: float = 0.01
    # From this round, the entities of a seed that the features contradict search again: the seed may be wrong.
    first_seed_check_round: int = 3

    # Schedule
    # Iteration ends when a round multiplies the expected link count by less. A lower factor trades time for recall.
    min_growth_factor: float = 1.015
    # The first rounds have too few links for their growth to indicate convergence.
    min_round_count: int = 3
    # Matching the fields of the two graphs is costly, and its result changes little once there are links.
    field_matching_rounds: tuple[int, ...] = (0, 1, 3)
    # The one of those that also looks for shared keys and further names, and if it finds any, indexes all text again.
    field_selection_round: int = 1
    # The rounds that estimate the cardinality. Round 0 has no field comparisons to tell duplicates by.
    cardinality_rounds: tuple[int, ...] = (1, 2)

    # Link priors
    # The odds of an entity's first link, before the overlap of the graphs has been estimated.
    initial_link_odds: float = 2.0
    # Keeps "no match" possible even where nearly every entity is linked.
    max_link_odds: float = 30.0
    # While links propagate, more entities have a counterpart than have found one, so the estimated odds are
    # multiplied by this.
    link_odds_inflation: float = 2.0
    # The same for the last round, unless held-out seeds calibrate it. By then, fewer counterparts remain to be found.
    final_link_odds_inflation: float = 1.4
    # The bound on the probability of a pair from disjoint classes: at most a review candidate.
    max_disjoint_probability: float = 0.38
    # Bounds are not computed for pairs below these log-odds, which they would hardly change.
    min_bounded_log_odds: float = -4
    # Keeps every inferred pair well below the log-odds of a must-link pair.
    max_inferred_log_odds: float = 100

    # Held-out seeds
    # The fraction of seeds that is held out to fit and calibrate the weights. The rest start the propagation.
    held_out_fraction: float = 0.15
    # Fewer held-out seeds are a worse training set than the aligner's own most probable pairs.
    min_held_out_count: int = 100
    # Sampling is stratified if the seeds' degree distribution differs from that of all entities by this factor...
    min_degree_skew: float = 2
    # ...and the expected sample exceeds `min_held_out_count` by this factor, so that the drawn one reaches it.
    held_out_count_margin: float = 1.3
    # Leaves some seeds of every degree to start the propagation.
    max_held_out_probability: float = 0.6
    # Less probable pairs are left out of calibration: they are numerous, and far from any useful threshold.
    min_calibration_probability: float = 0.1

    # Conditional logit
    # Bound the time of fitting the weights, of which there are only a few dozen.
    max_example_count: int = 3000
    negatives_per_example: int = 7
    # Newton steps in each round. Few suffice, because each round starts from the weights of the previous one.
    newton_step_count: int = 3
    # The L2 strength around the prior weights. Held-out seeds are true labels, so they may move the weights further.
    prior_precision: float = 1.0
    prior_precision_supervised: float = 0.3
    # The weight of the examples in which "no match" is correct. A larger one trades recall for precision.
    no_match_weight: float = 0.6

    # Calibration
    no_match: NoMatchHyperparameters = NoMatchHyperparameters()
    # Held-out seeds measure the overlap. The no-match model may lower the log-odds by this, less the overlap's logit.
    max_penalty_at_half_overlap: float = 1.5
    # About this many entities of each graph supply decoys. More make the estimate steadier, and rounds slower.
    probe_count: int = 1500
    # An entity supplies a decoy only if its best candidate has these log-odds. Others tend to be hubs, with many ties.
    min_decoy_limit: float = 2
    # Pairs above these calibrated log-odds teach the field comparisons.
    min_match_log_odds: float = 1


@dataclass(frozen=True, kw_only=True)
class HighEffortHyperparameters(AlignerHyperparameters):
    """The further hyperparameters of `HighEffortAligner`."""

    # The weight of the neighbours' names in dense blocking, where that of the entity's own name is 1.
    neighbour_name_weight: float = 0.8
    # Dense blocking compares all pairs, so it runs only in these rounds, and only up to this number of pairs.
    dense_blocking_rounds: tuple[int, ...] = (0, 2, 4, 6)
    max_dense_comparisons: int = 10**10
    # The embedding would reproduce a wrong anchor, so only links above this probability are anchors.
    min_anchor_probability: float = 0.95
    # With fewer anchors, the embedding does not repay its training time.
    min_anchor_count: int = 500
    # Trades the quality of the embedding against time.
    embedding_epoch_count: int = 8
    # Refinement requires that links above `confident_probability` are this fraction of the expected links.
    # Otherwise further rounds only reinforce errors.
    min_confident_fraction: float = 0.6
    confident_probability: float = 0.9
    # It also requires these odds of a first link, at which two thirds of a graph are linked.
    high_overlap_link_odds: float = 4.5
    # Replaces `min_growth_factor` during refinement, to spend time on the last few links.
    min_refinement_growth_factor: float = 1.003
    # Each restart drops this fraction of the links. A larger one breaks up more errors, and leaves less context.
    restart_count: int = 4
    link_dropout: float = 0.3


@dataclass(frozen=True, kw_only=True)
class IncrementalHyperparameters(AlignerHyperparameters):
    """The further hyperparameters of `IncrementalAligner`."""

    # The second round links new entities that refer to each other.
    update_round_count: int = 2


@dataclass(frozen=True, kw_only=True)
class DeduplicatorHyperparameters:
    """The hyperparameters of `Deduplicator`."""

    # Blocking. A record needs only its best partner, so the first round, which is the largest, takes fewer candidates.
    initial_candidate_count: int = 5
    candidate_count: int = 8

    # Schedule
    # The log-odds that a merge must exceed in the first rounds. Merges are final, so the surest ones come first. The
    # model is estimated again after each of these rounds.
    threshold_margins: tuple[float, ...] = (6, 4, 2)
    # Only in this many rounds may a cluster be joined while it joins a third. That is fast, and safe at high margins.
    chain_round_count: int = 2
    # Rounds end when they merge no more than this fraction of the clusters, or at this count.
    negligible_merge_fraction: float = 0.001
    max_round_count: int = 12
    # After such a round, only the candidates above these log-odds are scored again.
    min_retained_log_odds: float = -8
    # Of a seed, which holds unless a constraint forbids it.
    seed_log_odds: float = 8

    # Estimation. The sample sizes trade the noise of the estimates against time.
    random_pair_count: int = 10_000
    match_sample_size: int = 5000
    dependence_sample_size: int = 1000  # for each field
    em_step_count: int = 3
    # The odds that a record is a duplicate: before they are estimated, and the range of the estimate. The lower limit
    # keeps the few duplicates of a nearly clean table findable.
    initial_duplicate_odds: float = 0.1
    duplicate_odds_range: tuple[float, float] = (0.02, 10)
    # Without decoys, matches are told by their shape: with a slope above the decay rate, their density rises.
    no_match: NoMatchHyperparameters = NoMatchHyperparameters(slope_range=(0.7, 1.1), decay_rate_range=(0.05, 0.5))
    # That shape is a weaker guide than decoys, so the no-match model lowers the log-odds by this at most, and by
    # proportionally less where more than half of the records have a probable duplicate.
    max_no_match_penalty: float = 4.5

    # Output
    # In a larger cluster, each member is linked only to a representative, so that the output stays linear.
    max_complete_cluster_size: int = 5
    # Unmerged candidates above these log-odds are scored for review.
    min_listed_log_odds: float = -3
    # Keeps the evidence of a must-link pair readable.
    max_explained_log_odds: float = 50
