"""A neural model as the aligner's only pair features. Weighting, assignment and calibration remain the aligner's."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from graphweld.alignment.models.feature_set import FeatureSet, TrainingPairs
from graphweld.alignment.models.inputs import GraphArrays, ValueArrays
from graphweld.linkage.models.blocking import EmbeddingSpace
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml.contract import EventCallback
from graphweld.ml.training import CheckpointStorage

MIN_ANCHOR_PROBABILITY = 0.9  # in bootstrapping, a more probable link becomes an anchor
FEATURE_SCALE = 10  # brings differences between cosines to the scale of the aligner's other features
MAX_ROUNDS_WITH_BOOTSTRAPPING = 4
MAX_ROUNDS_WITHOUT_BOOTSTRAPPING = 2


class EmbeddingAligner(Protocol):
    """A network that embeds the entities of two graphs in one space, and rescores candidate pairs."""

    rescoring_label: str  # the evidence label for the score of `rescore_pairs`

    def fit(
        self, seeds: Pairs, open_checkpoint: Callable[[str], CheckpointStorage], report_event: EventCallback
    ) -> None:
        """Train on at least one seed. `open_checkpoint` returns the storage for the stage that it is given."""

    def compute_embeddings(self, anchors: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Return unit vectors of the left and of the right entities, taking `anchors` as links. Requires `fit`."""

    def rescore_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return a term to add to the cosine of each of the sorted `pairs`. Requires `compute_embeddings`."""


class EmbeddingFeatures(FeatureSet):
    """Replaces the features of `PairFeatures` with the cosine, the hubness and the rescoring of `model`.

    The first call of `fit` passes its anchors to `train_model`. They are the seeds that the aligner has not held out.
    The anchors are always the links among `seed_keys`; with `bootstraps`, they also include other high-confidence
    links. The arguments from `left` on are those that the aligner passes to any factory of pair features.
    """

    _space: EmbeddingSpace  # set by `fit`

    def __init__(
        self,
        model: EmbeddingAligner,
        train_model: Callable[[Pairs], None],
        seed_keys: np.ndarray,
        bootstraps: bool,
        left: GraphArrays,
        right: GraphArrays,
        values: ValueArrays,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(left, right)
        self.feature_priors = {  # in the order of the columns: the evidence label and the prior weight
            "similarity": ("embedding", 3),
            "hubness": ("embedding", -2.5),
            "rescoring": (model.rescoring_label, 1),
            "class": ("class", 0),  # always 0; it only gives the aligner's class constraint a label
            "prior": ("prior", -4),
        }
        self.prior_weights = np.array([weight for _, weight in self.feature_priors.values()], float)
        self.max_round_count = MAX_ROUNDS_WITH_BOOTSTRAPPING if bootstraps else MAX_ROUNDS_WITHOUT_BOOTSTRAPPING
        self._model = model
        self._train_model = train_model
        self._seed_keys = seed_keys
        self._bootstraps = bootstraps
        self._anchor_keys: np.ndarray | None = None  # those of the current embedding

    def fit(self, training: TrainingPairs, matches_fields: bool) -> None:
        """Recompute the embedding if the soft links contain a new anchor."""
        links = training.soft_links
        self.neighbours.fit(links)  # only for the evidence of each link
        self.classes.fit(links)
        anchor_mask = np.isin(links.keys, self._seed_keys)
        if self._bootstraps:
            anchor_mask |= links.weight > MIN_ANCHOR_PROBABILITY
        anchors = links.take(anchor_mask)
        if self._anchor_keys is None:
            self._train_model(anchors)
        elif np.isin(anchors.keys, self._anchor_keys).all():
            return
        self._anchor_keys = anchors.keys
        self._space = EmbeddingSpace(*self._model.compute_embeddings(anchors))

    def generate_candidates(
        self, availability: tuple[np.ndarray, np.ndarray], top_k: int, uses_all_indexes: bool
    ) -> np.ndarray:
        """Return the keys of the pairs of each available entity with its 2 * `top_k` nearest neighbours."""
        return self._space.generate_candidates(availability, 2 * top_k)

    def compute_features(self, pairs: Pairs) -> np.ndarray:
        """Return a float32 array of shape (pair_count, feature_count), in the column order of `feature_priors`."""
        columns = [
            FEATURE_SCALE * self._space.compute_similarity(pairs),
            FEATURE_SCALE * self._space.compute_hubness(pairs),
            FEATURE_SCALE * self._model.rescore_pairs(pairs),
            np.zeros(pairs.size),
            np.ones(pairs.size),
        ]
        return np.column_stack(columns).astype(np.float32)
