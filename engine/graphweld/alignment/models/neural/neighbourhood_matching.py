"""The second stage of DRG+ESGCN: neighbour sampling, and cross-graph matching of the sampled neighbourhoods."""

import numpy as np
import torch

from graphweld.alignment.models.neural.graph_encoder import draw_initial_weights
from graphweld.alignment.models.neural.hyperparameters import DualGraphHyperparameters
from graphweld.alignment.models.neural.sparse_operator import SparseOperator
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix
from graphweld.ml.training import TrainableParameters

PADDING_LOGIT = -30.0  # removes a padding slot from a softmax, which stays defined if all slots are padding


class NeighbourhoodMatcher:
    """Scores a pair of entities by how well their neighbours match, given fixed entity vectors.

    Without `learns_sampling`, neighbours are sampled at random from `seed`, and weighted equally. `rng` initializes
    the parameters.
    """

    def __init__(
        self,
        learns_sampling: bool,
        device: torch.device,
        seed: int,
        rng: np.random.Generator,
        hyperparameters: DualGraphHyperparameters,
    ) -> None:
        self._learns_sampling = learns_sampling
        self._device = device
        self._seed = seed
        self._hyperparameters = hyperparameters
        embedding_dim = hyperparameters.embedding_dim
        matching_dim = hyperparameters.matching_dim
        initial_values = {
            "sampling": np.ones(embedding_dim),  # the diagonal of the bilinear form between an entity and a neighbour
            "sharpness": 3.0,  # the log of the inverse temperature of the cross-graph attention
            # The projections of a neighbour, and of its difference from its match.
            "own": draw_initial_weights(rng, embedding_dim, matching_dim) / 3,
            "difference": draw_initial_weights(rng, embedding_dim, matching_dim),
            "gate": np.zeros((matching_dim, matching_dim)),
        }
        self.parameters = TrainableParameters(initial_values, device, hyperparameters.matching_learning_rate)

    def sample_neighbours(self, adjacency: Matrix, vectors: torch.Tensor) -> torch.Tensor:
        """Return each entity's most relevant neighbours, of shape (entity_count, sampled_count), padded with -1."""
        if self._learns_sampling:
            operator = SparseOperator(adjacency, self._device)
            adjacency = operator.matrix
            pattern = operator.build_csr_tensor(operator.values)
            weighted_vectors = vectors * self.parameters["sampling"].detach()
            logits = torch.sparse.sampled_addmm(pattern, weighted_vectors, vectors.T, beta=0).values()
            relevance = logits.sigmoid().cpu().numpy()
        else:
            relevance = np.random.default_rng(self._seed).random(adjacency.nnz)
        sampled_count = self._hyperparameters.sampled_neighbour_count
        sampled = sparse.top_k_per_row(sparse.replace_data(adjacency, relevance + 1e-6), sampled_count)
        rows = sparse.get_row_indices(sampled)
        neighbour_table = np.full((len(vectors), sampled_count), -1)
        neighbour_table[rows, np.arange(sampled.nnz) - sampled.indptr[rows]] = sampled.indices
        return torch.as_tensor(neighbour_table, device=self._device)

    def score_pairs(
        self, vectors: torch.Tensor, neighbour_table: torch.Tensor, left_rows: torch.Tensor, right_rows: torch.Tensor
    ) -> torch.Tensor:
        """Return the negative, scaled Manhattan distance between the neighbourhood summaries of each pair.

        `left_rows` and `right_rows` index `vectors` and `neighbour_table`. They have one shape, which is also that of
        the result. A summary depends on the pair, since each neighbour attends to those of the opposite entity.
        """
        parameters = self.parameters
        # Each of these lists has one tensor for each side, of shape (pair_count, sampled_count, ...).
        centre_rows = [left_rows.flatten(), right_rows.flatten()]
        neighbour_rows = [neighbour_table[rows] for rows in centre_rows]
        neighbour_vectors = [vectors[rows] for rows in neighbour_rows]
        padding_logits = [(rows < 0) * PADDING_LOGIT for rows in neighbour_rows]
        # Project each distinct neighbour only once.
        distinct_rows, inverse_indices = torch.stack(neighbour_rows).unique(return_inverse=True)
        self_terms = (vectors[distinct_rows] @ parameters["own"])[inverse_indices]
        difference_terms = (vectors[distinct_rows] @ parameters["difference"])[inverse_indices]
        similarities = neighbour_vectors[0] @ neighbour_vectors[1].transpose(1, 2) * parameters["sharpness"].exp()

        summaries = []
        for side, attention_logits in enumerate((similarities, similarities.transpose(1, 2))):
            attention = (attention_logits + padding_logits[1 - side][:, None]).softmax(2)
            differences = difference_terms[side] - attention @ difference_terms[1 - side]
            messages = self_terms[side] + self._hyperparameters.difference_weight * differences
            relevance_logits = self._compute_relevance_logits(vectors[centre_rows[side]], neighbour_vectors[side])
            weights = (relevance_logits + padding_logits[side]).softmax(1) * (neighbour_rows[side] >= 0)
            summaries.append((weights[..., None] * messages * (messages @ parameters["gate"]).sigmoid()).sum(1))
        distances = (summaries[0] - summaries[1]).abs().sum(1).view(left_rows.shape)
        return -distances / self._hyperparameters.matching_dim**0.5

    def _compute_relevance_logits(self, centre_vectors: torch.Tensor, neighbour_vectors: torch.Tensor) -> torch.Tensor:
        logits = (neighbour_vectors @ (centre_vectors * self.parameters["sampling"])[..., None])[..., 0]
        return logits if self._learns_sampling else 0 * logits
