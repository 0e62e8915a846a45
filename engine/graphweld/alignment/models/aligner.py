"""The default aligner: iterative blocking, scoring and soft assignment.

The links of one round are evidence for their neighbours in the next, and the training data of its features.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import expit

from graphweld.alignment.models.attribution import PairAttribution, attribute_log_odds
from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.candidate_search import CandidateSearch
from graphweld.alignment.models.conditional_logit import build_choice_sets, fit_conditional_logit
from graphweld.alignment.models.feature_set import FeatureSet, TrainingPairs
from graphweld.alignment.models.field_selection import FieldSelector
from graphweld.alignment.models.hyperparameters import AlignerHyperparameters
from graphweld.alignment.models.inputs import AlignmentProblem, EntityArrays, GraphArrays, ValueArrays
from graphweld.alignment.models.link_calibrator import LinkCalibrator
from graphweld.alignment.models.link_model import LinkModel
from graphweld.alignment.models.lookalikes import apply_max_probabilities
from graphweld.alignment.models.no_match import NoMatchEstimate
from graphweld.alignment.models.pair_features import PairFeatures
from graphweld.alignment.models.seed_split import SeedSplit
from graphweld.linkage.models.assignment import (
    CERTAIN_LOG_ODDS,
    MIN_SEED_LOG_ODDS,
    MIN_SOFT_LINK_PROBABILITY,
    SEED_LOG_ODDS_BONUS,
    LinkMarginals,
    ScoredPairs,
    compute_link_marginals,
    estimate_duplication_rates,
)
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import enforce_unique_links
from graphweld.ml import sparse
from graphweld.ml.contract import EventCallback, ProgressEvent, ignore_event
from graphweld.ml.newton import GaussianPrior
from graphweld.statements import MAX_INFERRED_CONFIDENCE

logger = logging.getLogger(__name__)

# Takes the left graph, the right graph, their values and a random generator.
FeatureFactory: TypeAlias = Callable[[GraphArrays, GraphArrays, ValueArrays, np.random.Generator], FeatureSet]


class LinkMultiplicity(NamedTuple):
    """Whether an entity of each graph may have more than one link."""

    left: bool
    right: bool


class Aligner(LinkModel):
    """Aligns two graphs. If `multiplicity` is None, it is estimated from the data."""

    weights: np.ndarray  # (feature_count,), in log-odds
    link_priors: list[LinkPrior]  # of the left and the right graph

    _pairs: Pairs  # the current candidates, sorted, and weighted by their probability
    _feature_matrix: np.ndarray  # of `_pairs`
    _marginals: LinkMarginals  # of `_pairs`

    def __init__(
        self,
        hyperparameters: AlignerHyperparameters | None = None,
        *,
        multiplicity: LinkMultiplicity | None = None,
        seed: int = 0,
        create_features: FeatureFactory = PairFeatures,
        report_event: EventCallback = ignore_event,
    ) -> None:
        self.hyperparameters = hyperparameters or AlignerHyperparameters()
        self._multiplicity = multiplicity
        self._seed = seed
        self._create_features = create_features
        self._report_event = report_event

    def fit(self, data: AlignmentProblem) -> Self:
        self._initialize_state(data)
        self._propagate_links()
        if self._seeds.is_supervised:
            self.calibration = self._create_calibrator().fit_to_held_out_seeds()
            self._seeds.release_held_out()
            self._run_round(fits_weights=False)
        self._refine_links()
        if not self._seeds.is_supervised:
            self._update_link_priors(self.hyperparameters.final_link_odds_inflation)
        self._run_round(fits_weights=not self._seeds.is_supervised)
        if data.constraints.answers.size:
            self._fit_to_answers()
        if not (self._no_match.has_matches or len(self._seeds.get_visible_keys())):
            self.calibration = self.calibration.as_undecided()
        self.has_only_references = self.features.has_only_references
        self.scored_pairs = self._calibrate_pairs(self._pairs, self._feature_matrix, self._marginals)
        logger.debug(
            "Fitted in %d rounds: link priors %s, calibration %s", self._round_index, self.link_priors, self.calibration
        )
        return self

    def generate_candidates(self, queries: None, top_k: int) -> Pairs:
        """Return up to `top_k` candidates from each blocking index for every entity, linked or not."""
        keys = self.features.generate_candidates(self._search.get_full_availability(), top_k, True)
        return self._select_admissible_pairs(keys)

    def select_links(self, threshold: float) -> np.ndarray:
        pairs = self.scored_pairs.pairs
        unique_sides = [pairs[side] for side, prior in enumerate(self.link_priors) if not prior.extra_link_odds]
        return enforce_unique_links(pairs, (pairs.weight > threshold) | (pairs.weight == 1), unique_sides)

    def score_jointly(self, keys: np.ndarray) -> ScoredPairs:
        """Score the pairs with these `keys` together with the fitted candidates, with which they compete."""
        pairs = self._select_admissible_pairs(np.concatenate([self._pairs.keys, keys]))
        feature_matrix = self.features.compute_features(pairs)
        return self._calibrate_pairs(pairs, feature_matrix, self._compute_marginals(pairs, feature_matrix))

    def attribute_scores(self, scored: ScoredPairs, indices: np.ndarray) -> PairAttribution:
        attribution = attribute_log_odds(
            scored, indices, self.features, self.weights, self.calibration, self._compute_link_prior_log_odds()
        )
        return attribution.map_value_rows(*self._source_rows)

    def _initialize_state(self, problem: AlignmentProblem, previous_links: Pairs | None = None) -> None:
        config = self.hyperparameters
        self.problem = problem
        self._rng = np.random.default_rng(self._seed)
        self._seeds = SeedSplit(
            must_link_keys=self._select_admissible_pairs(problem.constraints.must_link.keys).keys,
            seed_keys=self._select_admissible_pairs(problem.constraints.seeds.keys).keys,
        )
        self.field_selector = FieldSelector(problem)
        self.field_selector.revise_roles(previous_links or Pairs.from_keys(self._seeds.get_visible_keys()))
        self.features = self._create_features(*self._select_values(), problem.values, self._rng)
        degrees = self.features.neighbours.left.degree, self.features.neighbours.right.degree
        self._seeds.hold_out(degrees, self._rng, config)
        # Self-training samples the left entities with the lowest keys, so its sample is stable across rounds.
        self._sampling_keys = self._rng.random(len(problem.left))
        self._search = CandidateSearch(problem, config, self._rng)

        multiplicity = self._multiplicity or LinkMultiplicity(left=False, right=False)
        self.link_priors = [LinkPrior(config.initial_link_odds, float(allows_many)) for allows_many in multiplicity]
        self.weights = self.features.prior_weights
        self.calibration = Calibration()
        self._no_match = NoMatchEstimate()
        self._round_index = 0
        self._retained_keys = sparse.sort_unique(self._seeds.get_visible_keys())
        self._pairs = Pairs.from_keys(self._retained_keys)
        self._training_log_odds = np.full(self._pairs.size, SEED_LOG_ODDS_BONUS)

    def _select_values(self) -> tuple[GraphArrays, GraphArrays]:
        left, right = self.field_selector.select_graphs()
        self._source_rows = left.source_rows, right.source_rows
        return left.graph, right.graph

    def _propagate_links(self) -> None:
        """Find links while some seeds are still held out."""
        self._iterate_until_converged(self.hyperparameters.min_growth_factor)

    def _refine_links(self) -> None:
        """Revise the links with all seeds visible, before the last round. Only subclasses do."""

    def _iterate_until_converged(self, min_growth_factor: float) -> None:
        config = self.hyperparameters
        previous_link_count = 0.0
        for round_count in range(1, self.features.max_round_count + 1):
            self._run_round(link_odds_inflation=config.link_odds_inflation)
            self._report_round(self._round_index)
            expected_link_count = self._pairs.weight[self._find_inferred_links()].sum()
            has_converged = expected_link_count < min_growth_factor * previous_link_count + 1
            if round_count >= config.min_round_count and has_converged:
                break
            previous_link_count = expected_link_count

    def _report_round(self, round_number: int) -> None:
        link_count = int((self._pairs.weight > 0.5).sum())
        self._report_event(ProgressEvent("Aligning", round_number, unit="round", metrics={"links": link_count}))

    def _run_round(self, link_odds_inflation: float = 1, fits_weights: bool = True) -> None:
        """Refit the features to the current links, generate and score candidates, and update the parameters."""
        config = self.hyperparameters
        training = self._select_training_pairs()
        if self._round_index == config.field_selection_round and self.field_selector.revise_roles(training.matches):
            self.features.replace_values(*self._select_values())
        self.features.fit(training, self._round_index in config.field_matching_rounds)
        availability = self._compute_availability()
        top_k = self._search.choose_candidate_count(availability)
        self._feature_matrix = np.zeros(0)  # frees its memory for blocking
        new_keys = self.features.generate_candidates(availability, top_k, self._round_index == 0)
        pairs = self._select_admissible_pairs(
            np.concatenate([self._retained_keys, self._seeds.get_visible_keys(), new_keys])
        )
        feature_matrix = self.features.compute_features(pairs)

        if self._multiplicity is None and self._round_index in config.cardinality_rounds:
            self._estimate_cardinality(pairs, feature_matrix)
        marginals = self._fit_lookalikes(pairs, feature_matrix)
        positive_mask = self._select_positives(pairs, feature_matrix, marginals)
        if fits_weights and positive_mask.any() and (self._round_index > 0 or self._seeds.is_supervised):
            self._fit_weights(pairs, feature_matrix, marginals, positive_mask)
            marginals = self._compute_marginals(pairs, feature_matrix)

        self._pairs = pairs._replace(weight=marginals.probability)
        self._feature_matrix = feature_matrix
        self._marginals = marginals
        if not self._seeds.is_supervised:
            self._no_match = self._create_calibrator().fit_no_match()
            self.calibration = self.calibration.with_no_match(self._no_match)
        self._training_log_odds = self._calibrate_log_odds(pairs, feature_matrix, marginals)
        open_mask = self._search.find_open_pairs(self._pairs, positive_mask, self.link_priors)
        open_mask |= self._round_index < config.first_pruning_round
        self._retained_keys = self._search.select_retained_keys(self._pairs, marginals, open_mask, top_k)
        self._update_link_priors(link_odds_inflation)
        self._round_index += 1

    def _create_calibrator(self) -> LinkCalibrator:
        marginals = self._marginals
        if self._has_lookalikes and not self._seeds.is_supervised:  # their bounds would cut off the non-matches' tail
            marginals = self._compute_marginals(self._pairs, self._feature_matrix, bounds_lookalikes=False)
        return LinkCalibrator(
            self.problem,
            self._pairs,
            marginals,
            self.link_priors,
            self._seeds,
            self._search.probe_masks,
            self.hyperparameters,
        )

    def _select_training_pairs(self) -> TrainingPairs:
        config = self.hyperparameters
        pairs = self._pairs._replace(weight=self._training_log_odds)
        matches = pairs.take(pairs.weight > config.min_match_log_odds)
        competitor_mask = np.zeros(pairs.size, bool)
        for side, entity_count in enumerate(self.features.entity_counts):
            competitor_mask |= (np.bincount(matches[side], minlength=entity_count) > 0)[pairs[side]]
        non_matches = pairs.take(competitor_mask & (self._pairs.weight < MIN_SOFT_LINK_PROBABILITY))
        return TrainingPairs(self._get_soft_links(), matches, non_matches)

    def _fit_lookalikes(self, pairs: Pairs, feature_matrix: np.ndarray) -> LinkMarginals:
        """Estimate which of the would-be links are lookalikes, and return the marginals with their bounds."""
        bonus = self._seeds.compute_bonus(pairs)
        marginals = self._compute_marginals(pairs, feature_matrix, bounds_lookalikes=False)
        rows = np.flatnonzero(marginals.log_odds > 0)
        links = pairs.take(rows)._replace(weight=expit(marginals.log_odds[rows]))
        self._has_lookalikes = self.features.fit_lookalikes(links, feature_matrix[rows], bonus[rows] > 0)
        return self._compute_marginals(pairs, feature_matrix) if self._has_lookalikes else marginals

    def _get_soft_links(self) -> Pairs:
        """Return the candidates that are probable enough to be evidence for their neighbours."""
        return self._pairs.take(self._pairs.weight > MIN_SOFT_LINK_PROBABILITY)

    def _find_inferred_links(self) -> np.ndarray:
        """Mask the candidates that are more probable than not, without visible seeds and must-link pairs."""
        return (self._pairs.weight > 0.5) & (self._seeds.compute_bonus(self._pairs) == 0)

    def _compute_availability(self) -> EntityArrays:
        """Let the entities of a seed that the features contradict search again, since the seed may be wrong."""
        probabilities = self._pairs.weight
        if self._round_index >= self.hyperparameters.first_seed_check_round:
            seed_indices = np.flatnonzero(self._seeds.compute_bonus(self._pairs) == SEED_LOG_ODDS_BONUS)
            is_contradicted = self._feature_matrix[seed_indices] @ self.weights < MIN_SEED_LOG_ODDS
            probabilities = probabilities.copy()
            probabilities[seed_indices[is_contradicted]] = 0
        self._search.sample_probes(int(self._find_inferred_links().sum()), Pairs.from_keys(self._seeds.held_out_keys))
        return self._search.compute_availability(self._pairs._replace(weight=probabilities), self.link_priors)

    def _select_admissible_pairs(self, keys: np.ndarray) -> Pairs:
        """Return the distinct pairs in sorted order, without cannot-link pairs."""
        pairs = Pairs.from_keys(sparse.sort_unique(keys))
        return pairs.take(~self.problem.constraints.find_cannot_link(pairs))

    def _estimate_cardinality(self, pairs: Pairs, feature_matrix: np.ndarray) -> None:
        bonus = self._seeds.compute_bonus(pairs).clip(max=SEED_LOG_ODDS_BONUS)
        log_odds = feature_matrix @ self.weights.astype(np.float32) + bonus
        rates = estimate_duplication_rates(pairs._replace(weight=log_odds), self.features.entity_counts)
        self.link_priors = [
            prior._replace(extra_link_odds=rate) for prior, rate in zip(self.link_priors, rates, strict=True)
        ]

    def _compute_link_prior_log_odds(self) -> float:
        """Return what the link priors add to the log-odds of a pair without competing candidates."""
        left_prior, right_prior = self.link_priors
        return np.log(left_prior.first_link_odds * right_prior.first_link_odds)

    def _compute_marginals(
        self, pairs: Pairs, feature_matrix: np.ndarray, bounds_lookalikes: bool = True, bonus: np.ndarray | None = None
    ) -> LinkMarginals:
        """Score each pair in isolation, and then in competition with those that share an entity.

        `bonus` replaces that of the seeds and the must-link pairs.
        """
        config = self.hyperparameters
        prior_log_odds = self._compute_link_prior_log_odds()
        log_odds = feature_matrix @ self.weights.astype(np.float32)
        rows = np.flatnonzero(log_odds + prior_log_odds > config.min_bounded_log_odds)
        disjoint_mask = self.features.classes.find_disjoint_pairs(pairs.take(rows))
        bounds = np.where(disjoint_mask, config.max_disjoint_probability, 1)
        if bounds_lookalikes:
            bounds = np.minimum(bounds, self.features.compute_max_probabilities(pairs.take(rows), feature_matrix[rows]))
        log_odds[rows] = apply_max_probabilities(log_odds[rows] + prior_log_odds, bounds) - prior_log_odds
        if bonus is None:
            bonus = self._seeds.compute_bonus(pairs)
        log_odds = np.where(
            bonus > 0, np.maximum(log_odds, MIN_SEED_LOG_ODDS) + bonus, log_odds.clip(max=config.max_inferred_log_odds)
        )
        return compute_link_marginals(pairs._replace(weight=log_odds), *self.link_priors)

    def _select_positives(self, pairs: Pairs, feature_matrix: np.ndarray, marginals: LinkMarginals) -> np.ndarray:
        """Mask the positive training examples: the held-out seeds, or else a sample of the probable pairs."""
        if self._seeds.is_supervised:
            held_out_indices = sparse.find_sorted_keys(pairs.keys, self._seeds.held_out_keys)[1]
            return np.bincount(held_out_indices, minlength=pairs.size) > 0
        log_odds = self.calibration.map_log_odds(marginals.log_odds, feature_matrix)
        probable_mask = (log_odds > 0) & (self._seeds.compute_bonus(pairs) == 0)
        sampled_mask = self._sampling_keys[pairs.left] * probable_mask.sum() < self.hyperparameters.max_example_count
        return probable_mask & sampled_mask

    def _fit_weights(
        self, pairs: Pairs, feature_matrix: np.ndarray, marginals: LinkMarginals, positive_mask: np.ndarray
    ) -> None:
        config = self.hyperparameters
        negative_mask = ~positive_mask
        prior_precision = config.prior_precision_supervised
        if not self._seeds.is_supervised:
            negative_mask &= marginals.log_odds < 0
            prior_precision = config.prior_precision
        choice_sets = build_choice_sets(
            pairs,
            marginals,
            positive_mask,
            negative_mask,
            self.link_priors,
            negative_count=config.negatives_per_example,
            no_match_weight=config.no_match_weight,
        )
        prior = GaussianPrior(self.features.prior_weights, prior_precision)
        self.weights = fit_conditional_logit(feature_matrix, choice_sets, prior, self.weights, config.newton_step_count)

    def _update_link_priors(self, inflation: float) -> None:
        """Estimate the odds of a first link: the more entities have a counterpart, the likelier the rest have one."""
        constrained_mask = self._seeds.compute_bonus(self._pairs) > 0
        for side, linkable_mask in enumerate(self._search.linkable_masks):
            entity_ids = self._pairs[side]
            entity_count = len(linkable_mask)
            unseeded_mask = linkable_mask & (np.bincount(entity_ids[constrained_mask], minlength=entity_count) == 0)
            unlinked_probability = (1 - np.bincount(entity_ids, self._pairs.weight, entity_count)).clip(0)
            smoothed_odds = (unseeded_mask.sum() + 2) / (unlinked_probability[unseeded_mask].sum() + 1)
            link_odds = min(smoothed_odds, self.hyperparameters.max_link_odds) * inflation
            self.link_priors[side] = self.link_priors[side]._replace(first_link_odds=link_odds)

    def _fit_to_answers(self) -> None:
        """Correct the calibration by how the answered pairs would have scored without their answers."""
        answers = self.problem.constraints.answers
        pairs = Pairs.from_keys(sparse.sort_unique(np.concatenate([self._pairs.keys, answers.keys])))
        rows = np.searchsorted(pairs.keys, answers.keys)
        bonus = self._seeds.compute_bonus(pairs)
        bonus[rows] = 0
        feature_matrix = self.features.compute_features(pairs)
        log_odds = self._compute_marginals(pairs, feature_matrix, bonus=bonus).log_odds
        labels = np.full(pairs.size, np.nan)
        labels[rows] = answers.weight
        self.calibration = self.calibration.with_answers(log_odds, feature_matrix, labels)

    def _calibrate_log_odds(self, pairs: Pairs, feature_matrix: np.ndarray, marginals: LinkMarginals) -> np.ndarray:
        """Seeds are not rescaled."""
        log_odds = marginals.log_odds
        return np.where(
            self._seeds.compute_bonus(pairs) > 0, log_odds, self.calibration.map_log_odds(log_odds, feature_matrix)
        )

    def _calibrate_pairs(self, pairs: Pairs, feature_matrix: np.ndarray, marginals: LinkMarginals) -> ScoredPairs:
        """Weight `pairs` by their final probability. Only must-link pairs get 1."""
        probabilities = expit(self._calibrate_log_odds(pairs, feature_matrix, marginals))
        certain_mask = self._seeds.compute_bonus(pairs) == CERTAIN_LOG_ODDS
        probabilities = np.where(certain_mask, 1, probabilities.clip(max=MAX_INFERRED_CONFIDENCE))
        return ScoredPairs(pairs._replace(weight=probabilities), feature_matrix, marginals)
