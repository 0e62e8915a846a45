"""Splits the seeds into those that start the propagation and those that are held out as training labels."""

import numpy as np

from graphweld.alignment.models.hyperparameters import AlignerHyperparameters
from graphweld.alignment.models.inputs import EntityArrays
from graphweld.linkage.models.assignment import CERTAIN_LOG_ODDS, SEED_LOG_ODDS_BONUS
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse


class SeedSplit:
    """The sorted keys of the must-link pairs and the seeds. A held-out seed is scored as if it were unknown."""

    def __init__(self, must_link_keys: np.ndarray, seed_keys: np.ndarray) -> None:
        self.must_link_keys = must_link_keys
        self.seed_keys = seed_keys
        self.held_out_keys = seed_keys[:0]
        self.is_supervised = False  # stays True after the held-out seeds are released

    def hold_out(self, degrees: EntityArrays, rng: np.random.Generator, config: AlignerHyperparameters) -> None:
        """Hold out a random sample of the seeds, unless it is too small."""
        probabilities = compute_held_out_probabilities(Pairs.from_keys(self.seed_keys), degrees, config)
        sampled_mask = rng.random(len(self.seed_keys)) < probabilities
        if sampled_mask.sum() >= config.min_held_out_count:
            self.held_out_keys = self.seed_keys[sampled_mask]
            self.is_supervised = True

    def release_held_out(self) -> None:
        """Make all seeds visible."""
        self.held_out_keys = self.seed_keys[:0]

    def get_visible_keys(self) -> np.ndarray:
        """Return the keys of the must-link pairs and the seeds that are not held out, unsorted."""
        return self._drop_held_out(np.concatenate([self.must_link_keys, self.seed_keys]))

    def compute_bonus(self, sorted_pairs: Pairs) -> np.ndarray:
        """Return the log-odds that each pair gains as a visible seed or must-link pair, or 0."""
        pair_keys = sorted_pairs.keys
        bonus = np.zeros(sorted_pairs.size, np.float32)
        bonus[sparse.find_sorted_keys(pair_keys, self._drop_held_out(self.seed_keys))[1]] = SEED_LOG_ODDS_BONUS
        bonus[sparse.find_sorted_keys(pair_keys, self._drop_held_out(self.must_link_keys))[1]] = CERTAIN_LOG_ODDS
        return bonus

    def _drop_held_out(self, keys: np.ndarray) -> np.ndarray:
        return keys[~sparse.find_sorted_keys(self.held_out_keys, keys)[0]]


def compute_held_out_probabilities(seeds: Pairs, degrees: EntityArrays, config: AlignerHyperparameters) -> np.ndarray:
    """Return the probability of holding out each seed, given the degree of each entity.

    Seeds are often well-known entities of high degree. In that case, importance weights prefer those of low degree:
    they resemble the pairs that remain to be found, and fewer neighbours depend on them.
    """
    uniform = np.full(seeds.size, min(config.held_out_fraction, config.max_example_count / max(seeds.size, 1)))
    importance = np.ones(seeds.size)
    for entity_ids, degree in zip((seeds.left, seeds.right), degrees, strict=True):
        entity_bins = np.log2(degree.clip(1)).astype(int)
        seed_bins = entity_bins[entity_ids]
        entity_proportions = np.bincount(entity_bins) / max(len(entity_bins), 1)
        seed_proportions = np.bincount(seed_bins) / max(len(seed_bins), 1)
        importance *= np.sqrt(entity_proportions[seed_bins] / seed_proportions[seed_bins])
    stratified = (uniform * importance).clip(max=config.max_held_out_probability)
    is_large_enough = stratified.sum() > config.held_out_count_margin * config.min_held_out_count
    if is_large_enough and np.abs(np.log(importance)).mean() > np.log(config.min_degree_skew):
        return stratified
    return uniform
