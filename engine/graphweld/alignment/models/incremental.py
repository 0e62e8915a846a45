"""Updates the result of a previous alignment after a few entities have changed."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.hyperparameters import IncrementalHyperparameters
from graphweld.alignment.models.inputs import AlignmentProblem, EntityArrays
from graphweld.linkage.models.assignment import MIN_SOFT_LINK_PROBABILITY, LinkMarginals, ScoredPairs
from graphweld.linkage.models.messages import LinkPrior
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.statements import MAX_INFERRED_CONFIDENCE


class AlignerState(NamedTuple):
    """The result and the parameters of a fitted aligner."""

    soft_links: Pairs  # sorted, and weighted by their probability
    weights: np.ndarray  # (feature_count,)
    link_priors: np.ndarray  # (2, 2): a LinkPrior for each graph
    calibration: np.ndarray  # see `Calibration.to_array`

    @classmethod
    def from_aligner(cls, aligner: Aligner) -> Self:
        """Capture the parameters of `aligner`, and the soft links among its final pairs."""
        pairs = aligner.scored_pairs.pairs
        soft_links = pairs.take(pairs.weight > MIN_SOFT_LINK_PROBABILITY)
        return cls(soft_links, aligner.weights, np.array(aligner.link_priors), aligner.calibration.to_array())


class WarmStart(NamedTuple):
    """A previous state in the current entity ids, and the entities that were added or changed since."""

    state: AlignerState
    changed_masks: EntityArrays


class IncrementalAligner(Aligner):
    """Generates candidates only for changed entities, and keeps the previous weights and calibration.

    A pair keeps its previous probability unless a path of soft links connects it to a changed entity. Further keywords
    are those of `Aligner`.
    """

    hyperparameters: IncrementalHyperparameters

    def __init__(
        self, warm_start: WarmStart, hyperparameters: IncrementalHyperparameters | None = None, **keywords: Any
    ) -> None:
        super().__init__(hyperparameters or IncrementalHyperparameters(), **keywords)
        self._previous_state = warm_start.state
        self._changed_masks = warm_start.changed_masks

    def fit(self, data: AlignmentProblem) -> Self:
        soft_links = self._previous_state.soft_links
        self._initialize_state(data, soft_links.take(soft_links.weight > 0.5))
        self._seeds.release_held_out()
        self._pairs = soft_links
        self.weights = self._previous_state.weights
        self.calibration = Calibration.from_array(self._previous_state.calibration)
        self.link_priors = [LinkPrior(*odds) for odds in self._previous_state.link_priors.tolist()]
        self.features.query_masks = self._changed_masks
        for round_index in range(self.hyperparameters.update_round_count):
            self._run_update_round(is_first_round=round_index == 0)
            self._report_round(round_index + 1)
        self.features.query_masks = None
        return self

    def find_unaffected_pairs(self, pairs: Pairs) -> np.ndarray:
        """Mask the pairs that no path of soft links connects to a changed entity."""
        left_mask, right_mask = self._affected_masks
        return ~left_mask[pairs.left] & ~right_mask[pairs.right]

    def _run_update_round(self, is_first_round: bool) -> None:
        self._training_log_odds = logit(self._pairs.weight.clip(max=MAX_INFERRED_CONFIDENCE))
        self.features.fit(self._select_training_pairs(), is_first_round)
        new_keys = self.features.generate_candidates(
            self._search.get_full_availability(), self.hyperparameters.max_candidates_per_entity, is_first_round
        )
        pairs = self._select_admissible_pairs(
            np.concatenate([self._pairs.keys, self._seeds.get_visible_keys(), new_keys])
        )
        feature_matrix = self.features.compute_features(pairs)
        marginals = self._fit_lookalikes(pairs, feature_matrix)
        self._pairs = pairs._replace(weight=marginals.probability)
        self._affected_masks = self._find_affected_entities()
        self.scored_pairs = self._calibrate_pairs(pairs, feature_matrix, marginals)
        self._pairs = self.scored_pairs.pairs

    def _find_affected_entities(self) -> EntityArrays:
        """Mask the entities that a path of current or previous soft links connects to a changed entity."""
        links = self._get_soft_links().concatenate(self._previous_state.soft_links)
        left_count, right_count = self.features.entity_counts
        node_count = left_count + right_count
        adjacency = sparse.build_incidence_matrix(links.left, left_count + links.right, (node_count, node_count))
        _, component_ids = connected_components(adjacency, directed=False)
        left_components = component_ids[:left_count]
        right_components = component_ids[left_count:]
        left_changed_mask, right_changed_mask = self._changed_masks
        changed_components = np.concatenate([left_components[left_changed_mask], right_components[right_changed_mask]])
        return np.isin(left_components, changed_components), np.isin(right_components, changed_components)

    def _calibrate_pairs(self, pairs: Pairs, feature_matrix: np.ndarray, marginals: LinkMarginals) -> ScoredPairs:
        scored = super()._calibrate_pairs(pairs, feature_matrix, marginals)
        previous_links = self._previous_state.soft_links
        unaffected_links = previous_links.take(self.find_unaffected_pairs(previous_links))
        is_present, indices = sparse.find_sorted_keys(pairs.keys, unaffected_links.keys)
        scored.pairs.weight[indices] = unaffected_links.weight[is_present]
        return scored
