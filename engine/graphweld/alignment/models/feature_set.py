"""The interface between the aligner and its pair features."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graphweld.alignment.models.class_features import ClassFeatures
from graphweld.alignment.models.field_comparison import ValueContributions
from graphweld.alignment.models.inputs import EntityArrays, GraphArrays
from graphweld.alignment.models.neighbour_features import NeighbourFeatures
from graphweld.linkage.models.pairs import Pairs


class TrainingPairs(NamedTuple):
    """The sorted pairs that features learn from."""

    soft_links: Pairs  # weighted by their probability
    matches: Pairs  # weighted by their calibrated log-odds
    non_matches: Pairs  # the rejected competitors of those


class FeatureSet(ABC):
    """The features of candidate pairs, which `fit` adapts to the links found so far.

    The methods on values and lookalikes do nothing here, which suits features that compare no values.
    """

    feature_priors: dict[str, tuple[str, float]]  # the group and the prior weight of each column of the features
    prior_weights: np.ndarray  # adjusted to the problem
    max_round_count: int  # of one propagation
    has_only_references = False  # the would-be links agree only in what they refer to, so they are bounded
    query_masks: EntityArrays | None = None  # if set, only these entities generate candidates

    def __init__(self, left: GraphArrays, right: GraphArrays) -> None:
        self.entity_counts = len(left), len(right)
        self.neighbours = NeighbourFeatures(left, right)
        self.classes = ClassFeatures(left, right)

    @abstractmethod
    def fit(self, training: TrainingPairs, matches_fields: bool, /) -> None:
        """With `matches_fields`, also decide again which fields of the two graphs correspond."""

    @abstractmethod
    def generate_candidates(self, availability: EntityArrays, top_k: int, uses_all_indexes: bool, /) -> np.ndarray:
        """Return the keys of about `top_k` candidates for each entity whose `availability` is not 0.

        With `uses_all_indexes`, the search is wider. Keys may repeat.
        """

    @abstractmethod
    def compute_features(self, pairs: Pairs) -> np.ndarray:
        """Return the float32 feature matrix of the sorted `pairs`, of shape (pairs.size, feature_count)."""

    def replace_values(self, left: GraphArrays, right: GraphArrays) -> None:
        """Take the same graphs with another selection of values. `fit` must follow, and match the fields."""
        return

    def fit_lookalikes(self, links: Pairs, features: np.ndarray, labelled_mask: np.ndarray) -> bool:
        """Estimate the bounds of `compute_max_probabilities`, and return whether there are any.

        `links` are weighted by their probability without the bounds. Those in `labelled_mask` are known to be links.
        """
        return False

    def compute_max_probabilities(self, pairs: Pairs, features: np.ndarray) -> np.ndarray:
        """Return an upper bound on the probability of each pair, which is below 1 if it may be a lookalike."""
        return np.ones(pairs.size)

    def list_field_pairs(self) -> list[tuple[int, int]]:
        """Return the ids of the left and the right fields that were found to correspond, the strongest pair first."""
        return []

    def list_value_contributions(self, pairs: Pairs) -> Iterable[ValueContributions]:
        """Return what each compared value contributes to the field features of `pairs`."""
        return ()
