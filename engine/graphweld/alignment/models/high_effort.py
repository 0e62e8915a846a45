"""The aligner of `effort="high"`: it adds name embeddings, a TransE embedding, and restarts with link dropout."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.feature_priors import EMBEDDING_GROUP
from graphweld.alignment.models.hyperparameters import HighEffortHyperparameters
from graphweld.alignment.models.inputs import EntityArrays
from graphweld.alignment.models.pair_features import PairFeatures
from graphweld.linkage.models.blocking import EmbeddingSpace
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml.dense import normalize_vectors, whiten_vectors

# The feature groups of the embedding spaces, which are also their evidence labels.
NAME_EMBEDDING_GROUP = "meaning"
NEIGHBOUR_NAME_EMBEDDING_GROUP = "meaning of the neighbours"
# The prior weights of each space's two features: the pair's cosine similarity, and the hubness of its entities.
SPACE_PRIOR_WEIGHTS = {
    NAME_EMBEDDING_GROUP: (5, -3.5),
    NEIGHBOUR_NAME_EMBEDDING_GROUP: (4, -2.8),
    EMBEDDING_GROUP: (6, -6),
}

# Returns a row for each left and then each right entity, which is zero if it has no name; or None without an encoder.
NameEncoder: TypeAlias = Callable[[], np.ndarray | None]


class DensePairFeatures(PairFeatures):
    """Adds features and candidates from embedding spaces. The features of a missing space are 0.

    `arguments` are those of `PairFeatures`.
    """

    def __init__(self, config: HighEffortHyperparameters, encode_names: NameEncoder, *arguments: Any) -> None:
        name_embeddings = encode_names()
        super().__init__(*arguments)
        self._config = config
        self._spaces: dict[str, EmbeddingSpace] = {}
        self._blocking_spaces: list[EmbeddingSpace] = []
        self._blocking_round_index = 0
        self.feature_priors = dict(self.feature_priors)
        for group, (similarity_weight, hubness_weight) in SPACE_PRIOR_WEIGHTS.items():
            self.feature_priors[f"{group} similarity"] = group, similarity_weight
            self.feature_priors[f"{group} hubness"] = group, hubness_weight
        self.prior_weights = np.append(self.prior_weights, list(SPACE_PRIOR_WEIGHTS.values()))
        if name_embeddings is not None:
            self._add_name_embeddings(name_embeddings)

    def _add_name_embeddings(self, embeddings: np.ndarray) -> None:
        """Add the spaces of names and of neighbours' names, if both graphs have names."""
        left_count = self.entity_counts[0]
        if not (embeddings[:left_count].any() and embeddings[left_count:].any()):
            return
        name_vectors = np.split(whiten_vectors(embeddings, left_count, embeddings.shape[1]), [left_count])
        adjacencies = self.neighbours.left.weighted_adjacency, self.neighbours.right.weighted_adjacency
        neighbour_vectors = [
            normalize_vectors(adjacency @ vectors) for adjacency, vectors in zip(adjacencies, name_vectors, strict=True)
        ]
        self._spaces[NAME_EMBEDDING_GROUP] = EmbeddingSpace(*name_vectors)
        self._spaces[NEIGHBOUR_NAME_EMBEDDING_GROUP] = EmbeddingSpace(*neighbour_vectors)
        blocking_vectors = (
            np.hstack([names, self._config.neighbour_name_weight * neighbour_names])
            for names, neighbour_names in zip(name_vectors, neighbour_vectors, strict=True)
        )
        self._blocking_spaces.append(EmbeddingSpace(*blocking_vectors))

    def add_graph_embeddings(self, left_embeddings: np.ndarray, right_embeddings: np.ndarray) -> None:
        """Add the space of a graph embedding, and restart the schedule of dense blocking."""
        self._spaces[EMBEDDING_GROUP] = EmbeddingSpace(left_embeddings, right_embeddings)
        self._blocking_spaces.append(self._spaces[EMBEDDING_GROUP])
        self._blocking_round_index = 0

    def generate_candidates(self, availability: EntityArrays, top_k: int, uses_all_indexes: bool, /) -> np.ndarray:
        is_scheduled = self._blocking_round_index in self._config.dense_blocking_rounds
        self._blocking_round_index += 1
        comparison_count = np.count_nonzero(availability[0]) * np.count_nonzero(availability[1])
        dense_keys = []
        if is_scheduled and comparison_count <= self._config.max_dense_comparisons:
            dense_keys = [space.generate_candidates(availability, top_k) for space in self._blocking_spaces]
        return np.concatenate([super().generate_candidates(availability, top_k, uses_all_indexes), *dense_keys])

    def compute_features(self, pairs: Pairs) -> np.ndarray:
        zeros = np.zeros(pairs.size, np.float32)
        columns = []
        for group in SPACE_PRIOR_WEIGHTS:
            if space := self._spaces.get(group):
                columns += [space.compute_similarity(pairs), space.compute_hubness(pairs)]
            else:
                columns += [zeros, zeros]
        return np.column_stack([super().compute_features(pairs), *columns])


class HighEffortAligner(Aligner):
    """Aligns two graphs.

    `device` is where TransE is trained. Further keywords are those of `Aligner`.
    """

    hyperparameters: HighEffortHyperparameters
    features: DensePairFeatures

    def __init__(
        self,
        hyperparameters: HighEffortHyperparameters | None = None,
        *,
        encode_names: NameEncoder = lambda: None,
        device: str = "cpu",
        **keywords: Any,
    ) -> None:
        config = hyperparameters or HighEffortHyperparameters()
        super().__init__(config, create_features=partial(DensePairFeatures, config, encode_names), **keywords)
        self._device = device

    def _propagate_links(self) -> None:
        super()._propagate_links()
        self._is_refinable = self._has_reliable_links()
        if self._is_refinable:
            self._train_graph_embedding()
            self._iterate_until_converged(self.hyperparameters.min_refinement_growth_factor)

    def _has_reliable_links(self) -> bool:
        """Tell whether to build on the links. With few edges or confident links, more rounds only reinforce errors."""
        config = self.hyperparameters
        has_enough_edges = all(len(graph.edges) >= len(graph) for graph in (self.problem.left, self.problem.right))
        probabilities = self._pairs.weight[self._seeds.compute_bonus(self._pairs) == 0]
        confident_count = (probabilities > config.confident_probability).sum()
        is_mostly_confident = confident_count > config.min_confident_fraction * probabilities.sum()
        has_high_overlap = max(prior.first_link_odds for prior in self.link_priors) > config.high_overlap_link_odds
        return bool(has_enough_edges and is_mostly_confident and has_high_overlap)

    def _train_graph_embedding(self) -> None:
        config = self.hyperparameters
        # An embedding that had seen the training examples would get too large a weight.
        positive_mask = self._select_positives(self._pairs, self._feature_matrix, self._marginals)
        anchors = self._pairs.take((self._pairs.weight > config.min_anchor_probability) & ~positive_mask)
        if anchors.size < config.min_anchor_count:
            return
        from graphweld.alignment.models.neural.transe import TransE

        embedding = TransE(self.problem.left, self.problem.right, (), self._device, self._seed)
        embedding.initialize_training(anchors)
        for epoch in range(config.embedding_epoch_count):
            embedding.train_epoch(epoch)
        self.features.add_graph_embeddings(*embedding.get_embeddings())
        self.device_used = True

    def _refine_links(self) -> None:
        """Drop the uncertain links and a random sample of the others, and infer them again.

        A wrong link causes wrong links among its neighbours, which then confirm it. Dropout breaks such cycles.
        """
        if not self._is_refinable:
            return
        config = self.hyperparameters
        for _ in range(config.restart_count):
            probabilities = self._pairs.weight
            dropped_mask = self._rng.random(len(probabilities)) < config.link_dropout
            dropped_mask |= probabilities < config.confident_probability
            dropped_mask &= self._seeds.compute_bonus(self._pairs) == 0
            self._pairs = self._pairs._replace(weight=probabilities * ~dropped_mask)
            self._iterate_until_converged(config.min_refinement_growth_factor)
