"""NtnEA: a joint translation embedding of two graphs, and a neural tensor network that rescores short lists.

The score is u · tanh(e₁ᵀ W e₂ + V (e₁ + e₂) + b). Each slice of W is symmetric, so the score is too.
"""

from collections.abc import Callable, Container

import numpy as np
import torch

from graphweld.alignment.models.inputs import GraphArrays
from graphweld.alignment.models.neural.hyperparameters import TensorNetworkHyperparameters
from graphweld.alignment.models.neural.transe import TransE
from graphweld.linkage.models import blocking
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import training
from graphweld.ml.contract import EventCallback

DEFAULT_HYPERPARAMETERS = TensorNetworkHyperparameters()
COSINE_SCALE = 10  # the network's score is a correction to this multiple of the embedding's cosine
VALIDATION_STRIDE = 5  # every fifth held-out seed validates the tensor network
IGNORED_LEAD = -9  # of a candidate that is no negative: it adds neither to the hinge loss nor to a rank
CANDIDATES_PER_LIST = 8  # in rescoring; the tensor is applied to a left entity once for each list
LISTS_PER_BATCH = 256


class TensorNetwork:
    """An `EmbeddingAligner` that uses only structure. Both graphs must have edges.

    `disabled_parts` are values of the option `without`. Raises OptionError if `device` is unavailable.
    """

    rescoring_label = "tensor network"

    # Set by `fit`.
    _principal_axes: np.ndarray  # (embedding_dim, projection_dim)
    _left_projections: torch.Tensor  # (entity_count, projection_dim)
    _right_projections: torch.Tensor

    def __init__(
        self,
        left: GraphArrays,
        right: GraphArrays,
        disabled_parts: Container[str],
        device: str,
        seed: int,
        hyperparameters: TensorNetworkHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        self.hyperparameters = hyperparameters
        self._embedding = TransE(left, right, disabled_parts, device, seed, hyperparameters.embedding)
        self._device = self._embedding.device
        self._seed = seed
        self._uses_tensor = "tensor" not in disabled_parts
        dim = hyperparameters.projection_dim
        slice_count = hyperparameters.slice_count
        initial_values = {
            "W": 0.02 * np.random.default_rng(seed).standard_normal((dim, slice_count, dim)),
            "V": np.zeros((dim, slice_count)),
            "b": np.zeros(slice_count),
            "u": np.zeros(slice_count),
        }
        self._parameters = training.TrainableParameters(
            initial_values, self._device, hyperparameters.tensor_learning_rate, hyperparameters.tensor_weight_decay
        )

    def fit(
        self, seeds: Pairs, open_checkpoint: Callable[[str], training.CheckpointStorage], report_event: EventCallback
    ) -> None:
        """Train the embedding on most of `seeds`, and then the tensor network on the held-out ones."""
        config = self.hyperparameters
        seeds = seeds.take(np.random.default_rng(self._seed).permutation(seeds.size))
        held_out_count = min(int(config.held_out_proportion * seeds.size) + 1, config.max_held_out_count)
        held_out_seeds = seeds.take(slice(held_out_count))
        anchors = seeds.take(slice(held_out_count, None)) if seeds.size > 1 else seeds
        self._fit_embedding(anchors, held_out_seeds, open_checkpoint("embedding"), report_event)

        left_vectors, right_vectors = self._embedding.get_embeddings()
        _, eigenvectors = np.linalg.eigh((left_vectors.T @ left_vectors).astype(float))
        self._principal_axes = eigenvectors[:, ::-1][:, : config.projection_dim].astype(np.float32)
        self._update_projections(left_vectors, right_vectors)
        if self._uses_tensor and held_out_seeds.size > 1:
            self._fit_tensor(held_out_seeds, left_vectors, right_vectors, open_checkpoint("tensor"), report_event)

    def compute_embeddings(self, anchors: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit vectors of the left and of the right entities, after training on any new `anchors`."""
        config = self.hyperparameters
        if not np.isin(anchors.keys, self._embedding.anchor_keys).all():
            self._embedding.set_anchors(anchors)
            # An epoch's number seeds its batches, so these differ from those of `fit`, and by the number of anchors.
            first_epoch = config.max_embedding_epochs + 1 + config.bootstrap_epochs * anchors.size
            for epoch in range(first_epoch, first_epoch + config.bootstrap_epochs):
                self._embedding.train_epoch(epoch)
        left_vectors, right_vectors = self._embedding.get_embeddings()
        self._update_projections(left_vectors, right_vectors)
        return left_vectors, right_vectors

    def rescore_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return the network's correction to the cosine of each of the sorted `pairs`, or zeros if it is disabled."""
        if not self._uses_tensor or not pairs.size:
            return np.zeros(pairs.size, np.float32)
        # Pack the pairs of each left entity into lists of a fixed length, padded with the right entity 0.
        columns = (np.arange(pairs.size) - np.searchsorted(pairs.left, pairs.left)) % CANDIDATES_PER_LIST
        rows = np.cumsum(columns == 0) - 1
        left_ids = pairs.left[columns == 0]
        candidate_ids = np.zeros((len(left_ids), CANDIDATES_PER_LIST), np.int64)
        candidate_ids[rows, columns] = pairs.right

        def score_batch(batch: slice) -> torch.Tensor:
            return self._score_candidate_lists(left_ids[batch], candidate_ids[batch])

        scores = training.score_in_batches(score_batch, candidate_ids.shape, LISTS_PER_BATCH)
        return scores[rows, columns] / COSINE_SCALE

    def _fit_embedding(
        self, anchors: Pairs, held_out_seeds: Pairs, checkpoint: training.CheckpointStorage, report_event: EventCallback
    ) -> None:
        def compute_validation_mrr() -> float:
            left_vectors, right_vectors = self._embedding.get_embeddings()
            cosines = left_vectors[held_out_seeds.left] @ right_vectors[held_out_seeds.right].T
            ranks = (cosines >= cosines.diagonal()[:, None]).sum(axis=1)
            return float((1 / ranks).mean())

        self._embedding.initialize_training(anchors)
        training.run_training_loop(
            "the embedding",
            self._embedding.parameters,
            self._embedding.train_epoch,
            compute_validation_mrr,
            self.hyperparameters.max_embedding_epochs,
            self.hyperparameters.validation_interval,
            checkpoint,
            report_event,
        )

    def _fit_tensor(
        self,
        seeds: Pairs,
        left_vectors: np.ndarray,
        right_vectors: np.ndarray,
        checkpoint: training.CheckpointStorage,
        report_event: EventCallback,
    ) -> None:
        """Learn a correction to the embedding's cosine, from `seeds` that the embedding was not trained on."""
        config = self.hyperparameters
        neighbours = blocking.find_nearest_neighbours(
            left_vectors[seeds.left], right_vectors, config.negative_pool_size
        )
        neighbour_ids = neighbours.right.reshape(seeds.size, -1)
        candidate_ids = np.column_stack([seeds.right, neighbour_ids])
        cosines = torch.as_tensor(
            np.einsum("nd,nkd->nk", left_vectors[seeds.left], right_vectors[candidate_ids]), device=self._device
        )
        negative_mask = torch.as_tensor(neighbour_ids != seeds.right[:, None], device=self._device)
        hard_negative_count = min(config.hard_negative_count, neighbour_ids.shape[1])
        validation_mask = np.arange(seeds.size) % VALIDATION_STRIDE == 0

        def compute_leads(seed_indices: np.ndarray) -> torch.Tensor:
            """Return the score of each negative minus that of the seed's counterpart."""
            corrections = self._score_candidate_lists(seeds.left[seed_indices], candidate_ids[seed_indices])
            scores = corrections + COSINE_SCALE * cosines[seed_indices]
            return torch.where(negative_mask[seed_indices], scores[:, 1:] - scores[:, :1], IGNORED_LEAD)

        def train_epoch(epoch: int) -> None:
            seed_indices = np.random.default_rng([self._seed, epoch]).permutation(np.flatnonzero(~validation_mask))
            for batch_indices in np.array_split(seed_indices, 1 + len(seed_indices) // config.tensor_batch_size):
                hinge_losses = (1 + compute_leads(batch_indices).topk(hard_negative_count).values).relu()
                self._parameters.step(hinge_losses.sum() / config.tensor_batch_size)

        @torch.no_grad()
        def compute_validation_mrr() -> float:
            ranks = 1 + (compute_leads(np.flatnonzero(validation_mask)) >= 0).sum(1)
            return float((1 / ranks).mean())

        training.run_training_loop(
            "the tensor network",
            self._parameters,
            train_epoch,
            compute_validation_mrr,
            config.max_tensor_epochs,
            config.validation_interval,
            checkpoint,
            report_event,
            restore_best=True,
        )

    def _update_projections(self, left_vectors: np.ndarray, right_vectors: np.ndarray) -> None:
        self._left_projections = torch.as_tensor(left_vectors @ self._principal_axes, device=self._device)
        self._right_projections = torch.as_tensor(right_vectors @ self._principal_axes, device=self._device)

    def _score_candidate_lists(self, left_ids: np.ndarray, candidate_ids: np.ndarray) -> torch.Tensor:
        """Score each of `left_ids` against its row of `candidate_ids`. The result has the shape of `candidate_ids`."""
        parameters = self._parameters
        queries = self._left_projections[left_ids]  # (list_count, dim)
        candidates = self._right_projections[candidate_ids]  # (list_count, candidate_count, dim)
        symmetric_tensor = parameters["W"] + parameters["W"].transpose(0, 2)  # (dim, slice_count, dim)
        query_slices = (queries @ symmetric_tensor.flatten(1)).unflatten(1, symmetric_tensor.shape[1:])
        bilinear_terms = candidates @ query_slices.transpose(1, 2)
        linear_terms = (queries[:, None] + candidates) @ parameters["V"]
        return (bilinear_terms + linear_terms + parameters["b"]).tanh() @ parameters["u"]
