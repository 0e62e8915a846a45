"""The default ontology matcher: a linear model over label, structure and instance features, applied iteratively.

The correspondences of each round update the structure features and the word similarities of the next.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from graphweld.linkage.models.assignment import MIN_SOFT_LINK_PROBABILITY, ScoredPairs
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml.logistic import fit_logistic_regression
from graphweld.ontology_matching.models.evidence_features import FEATURES, EvidenceFeatures
from graphweld.ontology_matching.models.label_similarity import LabelComparison, find_exact_label_matches
from graphweld.ontology_matching.models.matcher import OntologyMatcher
from graphweld.ontology_matching.models.problem import find_mutual_best_pairs
from graphweld.ontology_matching.models.word_omissions import estimate_optionality


@dataclass(frozen=True)
class EvidenceMatcherHyperparameters:
    # Each round carries the correspondences one step further through the structure, and scores all pairs again.
    round_count: int = 4
    # Candidates for each term: more raise the recall of blocking, and the time of each round.
    label_candidate_count: int = 10
    # Likewise by definitions and instances, and by structure, which only supplement the labels.
    supplementary_candidate_count: int = 5
    # The factor on the odds of a term's first link, until a round has estimated the overlap of the ontologies.
    initial_first_link_odds: float = 1.5
    # Bounds that estimate, which otherwise grows with the ontology's size when nearly every term is matched.
    max_first_link_odds: float = 6.0
    # Added to each side's terms in that estimate, so that a small ontology's last terms are not paired by elimination.
    unmatched_pseudo_count: int = 10
    # A mutual best pair above it may teach a word substitution. It is low, because the substitution must also recur.
    min_tentative_link_probability: float = 0.02
    # Divides the final positive log-odds. Labels, parents and competitors are dependent, so their sum overstates.
    temperature: float = 1.35
    # In log-odds, in the order of FEATURES, which gives their reasons.
    feature_weights: tuple[float, ...] = tuple(feature.weight for feature in FEATURES.values())
    # The L2 strength around `feature_weights` in training, so that a small reference alignment changes them little.
    prior_precision: float = 3.0
    # Bounds the offset from competing pairs in training, so that no single outranked pair dominates the loss.
    min_competition_log_odds: float = -6.0


class EvidenceMatcher(OntologyMatcher):
    """The features of `disabled_groups` get the weight 0. With training examples, `fit` adjusts the weights first."""

    feature_groups = tuple(dict.fromkeys(feature.group for feature in FEATURES.values()))

    def __init__(
        self, disabled_groups: Collection[str] = (), hyperparameters: EvidenceMatcherHyperparameters | None = None
    ) -> None:
        self.disabled_groups = disabled_groups
        self.hyperparameters = hyperparameters or EvidenceMatcherHyperparameters()

    def _fit_and_score(self) -> ScoredPairs:
        config = self.hyperparameters
        self._features = EvidenceFeatures(self.problem)
        self.label_similarity = self._features.label_similarity
        self._group_weights = self._fit_weights()[:, None] * self._build_group_incidence()
        self._link_priors = [LinkPrior(config.initial_first_link_odds)] * 2

        keys = self._generate_initial_keys()
        for round_number in range(1, config.round_count + 1):
            structure_keys = self.problem.generate_candidate_keys(
                self._features.structure.build_blocking_vectors(), config.supplementary_candidate_count
            )
            pairs = self.problem.select_admissible_pairs(keys, structure_keys)
            keys = pairs.keys
            comparison = self.label_similarity.compare_terms(pairs)
            scored = self._score_compared_pairs(pairs, comparison)
            if round_number < config.round_count:
                self._update_features(scored, comparison)
                self._update_link_priors(scored.pairs)
        return self._calibrate_probabilities(scored)

    def _score_jointly(self, pairs: Pairs) -> ScoredPairs:
        scored = self._score_compared_pairs(pairs, self.label_similarity.compare_terms(pairs))
        return self._calibrate_probabilities(scored)

    def _calibrate_probabilities(self, scored: ScoredPairs) -> ScoredPairs:
        """Apply temperature scaling to the probabilities between 0.5 and 1, which keeps their order and that range."""
        probabilities = scored.pairs.weight
        tempered = expit(scored.marginals.log_odds / self.hyperparameters.temperature)
        calibrated = np.where(probabilities == 1, 1, np.minimum(probabilities, tempered))
        return scored._replace(pairs=scored.pairs._replace(weight=calibrated))

    def _score_compared_pairs(self, pairs: Pairs, comparison: LabelComparison) -> ScoredPairs:
        group_log_odds = self._features.compute_matrix(pairs, comparison) @ self._group_weights
        return self.problem.assign_probabilities(pairs, group_log_odds, self._link_priors)

    def _build_group_incidence(self) -> np.ndarray:
        """Return the Boolean array (feature_count, group_count) that assigns the enabled features to their groups."""
        return np.array(
            [
                [feature.group == group and group not in self.disabled_groups for group in self.feature_groups]
                for feature in FEATURES.values()
            ]
        )

    def _fit_weights(self) -> np.ndarray:
        """Return the feature weights: the MAP estimate from the training examples, or without any the defaults."""
        config = self.hyperparameters
        default_weights = np.array(config.feature_weights)
        if not self.problem.training_examples:
            return default_weights
        feature_blocks = []
        target_blocks = []
        offset_blocks = []
        for example in self.problem.training_examples:
            matcher = EvidenceMatcher(hyperparameters=config).fit(example.problem)
            pairs = matcher.fitted_candidates
            marginals = matcher.explain(pairs).marginals
            feature_blocks.append(
                matcher._features.compute_matrix(pairs, matcher.label_similarity.compare_terms(pairs))
            )
            target_blocks.append(np.isin(pairs.keys, example.reference_pairs.keys))
            offset_blocks.append(marginals.left_messages + marginals.right_messages)
        features = np.concatenate(feature_blocks)
        targets = np.concatenate(target_blocks)
        offsets = np.concatenate(offset_blocks).clip(config.min_competition_log_odds)
        sample_weights = np.ones(len(targets))
        return fit_logistic_regression(
            features, targets, sample_weights, default_weights, config.prior_precision, offsets
        )

    def _generate_initial_keys(self) -> np.ndarray:
        """Return the keys of the candidate pairs that need no correspondences: by labels, definitions and instances."""
        problem = self.problem
        config = self.hyperparameters
        label_vectors = self.label_similarity.build_blocking_vectors()
        keys = [
            problem.generate_candidate_keys(label_vectors, config.label_candidate_count),
            find_exact_label_matches(problem.ontologies, problem.labels.labels).keys,
            problem.cross_references.keys,
            problem.generate_candidate_keys([problem.labels.definitions], config.supplementary_candidate_count),
        ]
        if problem.instance_features:
            keys.append(problem.instance_features.generate_candidate_keys(config.supplementary_candidate_count))
        if self._features.cross_lingual:
            keys.append(self._features.cross_lingual.candidates.keys)
        return np.concatenate(keys)

    def _update_features(self, scored: ScoredPairs, comparison: LabelComparison) -> None:
        """Pass a round's correspondences to the structure features, and to what is learned about words."""
        pairs = scored.pairs
        must_link = self.problem.constraints.must_link
        # An imported term that both ontologies use is no candidate, but is evidence for its neighbours.
        unscored_links = must_link.take(~np.isin(must_link.keys, pairs.keys))
        soft_links = pairs.take(pairs.weight > MIN_SOFT_LINK_PROBABILITY)
        self._features.structure.set_links(soft_links.concatenate(unscored_links))

        self.label_similarity.optionality = estimate_optionality(self.problem, pairs, comparison)
        different_words_mask = ~comparison.same_words_mask
        tentative_mask = (pairs.weight > self.hyperparameters.min_tentative_link_probability) & different_words_mask
        mutual_best_indices = find_mutual_best_pairs(pairs, scored.marginals.log_odds)
        self.label_similarity.learn_substitutions(
            links=pairs.take((pairs.weight > 0.5) & different_words_mask),
            tentative_links=pairs.take(mutual_best_indices[tentative_mask[mutual_best_indices]]),
        )

    def _update_link_priors(self, pairs: Pairs) -> None:
        """Set each side's odds of a first link to the inverse of the proportion of its terms that are unmatched."""
        expected_link_count = pairs.weight.sum()
        self._link_priors = []
        for terms in self.problem.ontologies:
            smoothed_term_count = terms.native_mask.sum() + self.hyperparameters.unmatched_pseudo_count
            first_link_odds = smoothed_term_count / max(smoothed_term_count - expected_link_count, 1)
            self._link_priors.append(LinkPrior(min(first_link_odds, self.hyperparameters.max_first_link_odds)))
