"""Fits the `Calibration` of two aligned graphs to the marginals of their candidate pairs."""

import numpy as np
from scipy.special import expit, logit

from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.hyperparameters import AlignerHyperparameters
from graphweld.alignment.models.inputs import AlignmentProblem, EntityArrays
from graphweld.alignment.models.no_match import NoMatchEstimate, RankedScores, fit_no_match_model, rank_candidates
from graphweld.alignment.models.seed_split import SeedSplit
from graphweld.linkage.models.assignment import LinkMarginals
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.logistic import fit_platt_scaling

MAX_SIZE_RATIO = 2
OVERLAP_MARGIN = 2  # standard errors


class LinkCalibrator:
    """One round's `pairs` and their `marginals`. The entities in `probe_masks` searched in it, linked or not."""

    def __init__(
        self,
        problem: AlignmentProblem,
        pairs: Pairs,
        marginals: LinkMarginals,
        link_priors: list[LinkPrior],
        seeds: SeedSplit,
        probe_masks: EntityArrays,
        config: AlignerHyperparameters,
    ) -> None:
        self._pairs = pairs
        self._marginals = marginals
        self._seeds = seeds
        self._connected_fraction = min(problem.left.connected_fraction, problem.right.connected_fraction)
        self._config = config
        visible = Pairs.from_keys(seeds.get_visible_keys())
        held_out = Pairs.from_keys(seeds.held_out_keys)
        side_scores = []
        held_out_scores = [np.zeros(0)]
        # Where an entity may have several links, its runner-up is no decoy.
        unique_sides = [
            side for side in (0, 1) if link_priors[side].extra_link_odds <= config.negligible_extra_link_odds
        ]
        if not problem.has_mostly_values:  # by structure alone, only entities near links have similar candidates
            unique_sides = []
        entity_counts = [graph.linkable_mask.sum() for graph in (problem.left, problem.right)]
        if len(unique_sides) == 2:  # the linked entities of a much larger graph are no fair sample of it
            unique_sides = [side for side in unique_sides if entity_counts[side] <= MAX_SIZE_RATIO * min(entity_counts)]
        for side in unique_sides:
            prior = link_priors[side]
            partner_messages = (marginals.right_messages, marginals.left_messages)[side]
            entity_mask = (problem.left, problem.right)[side].linkable_mask.copy()
            log_odds = marginals.pair_log_odds + partner_messages
            ranked = rank_candidates(pairs[side], log_odds, -np.log(prior.first_link_odds), len(entity_mask))
            held_out_scores.append(ranked.best[held_out[side]])
            # A seed always has a counterpart, so it says nothing about how many entities do.
            entity_mask[visible[side]] = False
            decoy_mask = entity_mask & probe_masks[side] & (ranked.decoy_limits > config.min_decoy_limit)
            entity_mask[held_out[side]] = False
            unmatched_count = expit(-ranked.best[entity_mask]).sum() + 1
            shares = np.full(np.count_nonzero(decoy_mask), 1 / (unmatched_count * len(unique_sides)))
            side_scores.append(
                (ranked.best[entity_mask], ranked.decoys[decoy_mask], ranked.decoy_limits[decoy_mask], shares)
            )
        self._scores = RankedScores(*map(np.concatenate, zip(*side_scores, strict=True))) if side_scores else None
        self._held_out_scores = np.concatenate(held_out_scores)

    def fit_no_match(self) -> NoMatchEstimate:
        if self._scores is None:
            return NoMatchEstimate()
        return fit_no_match_model(self._scores, self._config.no_match, self._connected_fraction)

    def fit_to_held_out_seeds(self) -> Calibration:
        """Fit Platt scaling to the pairs that share an entity with a held-out seed, whose labels are thus known.

        That gives the probability if the entities have counterparts. The no-match model lowers it where they may not.
        """
        pairs = self._pairs
        held_out = Pairs.from_keys(self._seeds.held_out_keys)
        sample_weights = np.isin(pairs.left, held_out.left) / 2 + np.isin(pairs.right, held_out.right) / 2
        sample_mask = (sample_weights > 0) & (pairs.weight > self._config.min_calibration_probability)
        labels = sparse.find_sorted_keys(self._seeds.seed_keys, pairs.keys)[0]
        slope, intercept = fit_platt_scaling(
            self._marginals.log_odds[sample_mask], labels[sample_mask], sample_weights[sample_mask]
        )
        max_penalty = max(self._config.max_penalty_at_half_overlap - logit(self._estimate_max_overlap()), 0)
        calibration = Calibration(slope, intercept, max_no_match_penalty=max_penalty)
        return calibration.with_no_match(self.fit_no_match())._replace(log_odds_sd=0.0)

    def _estimate_max_overlap(self) -> float:
        """Compare how often the unlabelled entities and the held-out seeds find a probable counterpart."""
        found_count = np.count_nonzero(self._held_out_scores > 0)
        if not (self._scores and len(self._scores.best) and found_count):
            return 1.0
        recall = found_count / len(self._held_out_scores)
        relative_error = np.sqrt((1 - recall) / found_count)
        return min((self._scores.best > 0).mean() / recall * (1 + OVERLAP_MARGIN * relative_error), 1.0)
