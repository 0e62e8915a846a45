"""What `align` needs of a model, whether it aligns two graphs or deduplicates one."""

from abc import abstractmethod

import numpy as np

from graphweld.alignment.models.attribution import PairAttribution
from graphweld.alignment.models.calibration import Calibration
from graphweld.alignment.models.field_selection import FieldSelector
from graphweld.alignment.models.inputs import AlignmentProblem
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.contract import Model


class LinkModel(Model[AlignmentProblem, None, Pairs, PairAttribution]):
    """`fit` sets the attributes."""

    problem: AlignmentProblem
    field_selector: FieldSelector
    calibration: Calibration
    scored_pairs: ScoredPairs  # the links, and at least the other pairs that are worth reviewing
    has_only_references = False  # see `FeatureSet`
    device_used = False

    @abstractmethod
    def select_links(self, threshold: float) -> np.ndarray:
        """Mask a consistent set of the `scored_pairs` above `threshold`."""

    @abstractmethod
    def score_jointly(self, keys: np.ndarray) -> ScoredPairs:
        """Score the pairs with these `keys`, other than cannot-link pairs. The result may hold further pairs."""

    @abstractmethod
    def attribute_scores(self, scored: ScoredPairs, indices: np.ndarray) -> PairAttribution:
        """Attribute the log-odds of the pairs at `indices` in `scored`."""

    def score(self, candidates: Pairs) -> np.ndarray:
        """Return the probabilities that `score_jointly` gives `candidates`, and 0 for a cannot-link pair."""
        scored_pairs = self.score_jointly(candidates.keys).pairs
        is_admissible, indices = sparse.find_sorted_keys(scored_pairs.keys, candidates.keys)
        probabilities = np.zeros(candidates.size)
        probabilities[is_admissible] = scored_pairs.weight[indices]
        return probabilities

    def explain(self, candidates: Pairs) -> PairAttribution:
        scored = self.score_jointly(candidates.keys)
        is_scored, indices = sparse.find_sorted_keys(scored.pairs.keys, candidates.keys)
        if not is_scored.all():
            raise ValueError(f"candidates must be admissible pairs; {np.count_nonzero(~is_scored)} of them are not.")
        return self.attribute_scores(scored, indices)
