"""Decides which entities search for candidates in a round of the aligner, and which pairs are scored again."""

import numpy as np

from graphweld.alignment.models.hyperparameters import AlignerHyperparameters
from graphweld.alignment.models.inputs import AlignmentProblem, EntityArrays
from graphweld.linkage.models.assignment import MIN_SOFT_LINK_PROBABILITY, LinkMarginals
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse

# The availability of a linked entity that searches on: it retrieves candidates, and is hardly ever retrieved.
PROBE_AVAILABILITY = 1e-8


class CandidateSearch:
    """Linked entities stop searching, except for a sample of probes, whose runners-up are decoys.

    All `pairs` are weighted by their probability.
    """

    probe_masks: EntityArrays  # set by `sample_probes`

    def __init__(self, problem: AlignmentProblem, config: AlignerHyperparameters, rng: np.random.Generator) -> None:
        self.linkable_masks = problem.left.linkable_mask, problem.right.linkable_mask
        self._config = config
        self._probe_count = config.probe_count if problem.has_mostly_values else 0
        self._probe_keys = [rng.random(len(mask)) for mask in self.linkable_masks]

    def sample_probes(self, link_count: int, held_out: Pairs) -> None:
        """Take the entities with the lowest keys, which is stable across rounds, and those of the `held_out` seeds."""
        max_key = self._probe_count / (link_count + 1)
        left_mask, right_mask = (
            mask & (keys < max_key) for mask, keys in zip(self.linkable_masks, self._probe_keys, strict=True)
        )
        left_mask[held_out.left] = True
        right_mask[held_out.right] = True
        self.probe_masks = left_mask, right_mask

    def get_full_availability(self) -> EntityArrays:
        left_mask, right_mask = self.linkable_masks
        return left_mask.astype(float), right_mask.astype(float)

    def compute_availability(self, pairs: Pairs, link_priors: list[LinkPrior]) -> EntityArrays:
        """Return the probability that each entity can take a further link, or 0 if that is negligible."""
        availabilities = []
        for side, linkable_mask in enumerate(self.linkable_masks):
            unlinked_probability = 1 - np.bincount(pairs[side], pairs.weight, len(linkable_mask))
            availability = unlinked_probability.clip(min(link_priors[side].extra_link_odds, 1)) * linkable_mask
            is_available = availability > 1 - self._config.linked_probability
            availabilities.append(np.where(is_available, availability, PROBE_AVAILABILITY * self.probe_masks[side]))
        return availabilities[0], availabilities[1]

    def choose_candidate_count(self, availability: EntityArrays) -> int:
        config = self._config
        affordable_count = config.max_candidates_per_round // (sum(map(np.count_nonzero, availability)) + 1)
        return int(np.clip(affordable_count, config.min_candidates_per_entity, config.max_candidates_per_entity))

    def find_open_pairs(self, pairs: Pairs, positive_mask: np.ndarray, link_priors: list[LinkPrior]) -> np.ndarray:
        """Mask the pairs that do not compete with a settled link, or that are decoys or negative examples."""
        open_mask = np.ones(pairs.size, bool)
        training_mask = np.zeros(pairs.size, bool)
        settled_mask = pairs.weight > self._config.settled_probability
        for side, probe_mask in enumerate(self.probe_masks):
            entity_ids = pairs[side]
            if link_priors[side].extra_link_odds <= self._config.negligible_extra_link_odds:
                open_mask &= (np.bincount(entity_ids[settled_mask], minlength=len(probe_mask)) == 0)[entity_ids]
            has_positive = np.bincount(entity_ids[positive_mask], minlength=len(probe_mask)) > 0
            training_mask |= (probe_mask | has_positive)[entity_ids]
        return open_mask | training_mask

    def select_retained_keys(
        self, pairs: Pairs, marginals: LinkMarginals, open_mask: np.ndarray, top_k: int
    ) -> np.ndarray:
        """Return the keys that the next round scores again: the soft links, and each entity's `top_k` open pairs."""
        top_k = min(top_k, self._config.retained_candidates_per_entity)
        open_indices = np.flatnonzero(open_mask)
        priorities = ((marginals.pair_log_odds + marginals.log_odds) / 2)[open_indices]
        retained_mask = pairs.weight > MIN_SOFT_LINK_PROBABILITY
        for entity_ids in (pairs.left, pairs.right):
            best = sparse.top_k_per_group(entity_ids[open_indices], priorities, top_k)
            retained_mask[open_indices[best.indices]] = True
        return pairs.keys[retained_mask]
