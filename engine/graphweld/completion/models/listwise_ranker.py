"""A small neural network that ranks a query's candidates against each other. It trains in torch, and runs in numpy."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from graphweld.completion.models.boosted_classifier import MIN_FEATURE_SCALE
from graphweld.completion.models.candidate_features import EMPTY_SLOT_SCORE, CandidateTable, compress_features
from graphweld.ml.contract import ModelState


@dataclass(frozen=True)
class ListwiseHyperparameters:
    hidden_size: int = 64  # small, because the network runs on every candidate of every query
    batch_size: int = 64  # queries; trades gradient noise against the time of a step
    epoch_count: int = 6  # converted to steps, within the next two bounds
    min_steps: int = 200  # so that a small graph still gets enough updates
    max_steps: int = 1200  # bounds the time for a large graph
    peak_learning_rate: float = 6e-3  # it rises linearly from 0, and then decays linearly to 0
    warmup_slope: int = 10  # the warm-up takes about a tenth of the steps
    weight_decay: float = 0.1  # the weights of a rare relation have few examples
    standardization_query_count: int = 500  # enough for the means and deviations of the features


class ListwiseWeights(NamedTuple):
    """Numpy arrays, or torch tensors during training."""

    first_layer: Any  # (input_size, hidden_size)
    second_layer: Any  # (hidden_size, hidden_size)
    context_layer: Any  # (hidden_size, hidden_size), on the first layer's maximum over the candidates
    output_layer: Any  # (hidden_size,)
    relation_scales: Any  # (directed_relation_count, hidden_size); with the shifts, they modulate the first layer
    relation_shifts: Any
    second_bias: Any  # (hidden_size,)
    skip_connection: Any  # (input_size,), from the input to the output
    input_means: Any  # (input_size,); this and the scales are not trained
    input_scales: Any


_STORED_KEY_BY_FIELD = {
    "first_layer": "first",
    "second_layer": "second",
    "context_layer": "field",
    "output_layer": "last",
    "relation_scales": "scale",
    "relation_shifts": "shift",
    "second_bias": "bias",
    "skip_connection": "direct",
    "input_means": "mean",
    "input_scales": "spread",
}


def _compute_scores(weights: ListwiseWeights, features: Any, candidate_mask: Any, relations: Any, backend: Any) -> Any:
    """The forward pass: (query_count, slot_count). `backend` is the module of the array type, numpy or torch."""
    inputs = (compress_features(features, backend) - weights.input_means) / weights.input_scales
    scales = 1 + weights.relation_scales[relations][:, None]
    first_hidden = (inputs @ weights.first_layer * scales + weights.relation_shifts[relations][:, None]).clip(0)
    context = backend.amax(first_hidden * candidate_mask[..., None], 1) @ weights.context_layer
    second_hidden = (first_hidden @ weights.second_layer + context[:, None] + weights.second_bias).clip(0)
    scores = second_hidden @ weights.output_layer + inputs @ weights.skip_connection
    return backend.where(candidate_mask, scores, EMPTY_SLOT_SCORE)


class ListwiseNetwork:
    def __init__(
        self, directed_relation_count: int, seed: int, hyperparameters: ListwiseHyperparameters | None = None
    ) -> None:
        self.hyperparameters = hyperparameters or ListwiseHyperparameters()
        self._directed_relation_count = directed_relation_count
        self._seed = seed

    def fit(self, table: CandidateTable, labels: np.ndarray, query_indices: np.ndarray) -> Self:
        """Train on the rows `query_indices` of `table`. The loss sets each true answer against all the false ones."""
        import torch

        from graphweld.ml.training import choose_device

        # The network is too small to gain from a GPU. The call also limits torch's threads to what OpenMP may start.
        device = choose_device("cpu")
        config = self.hyperparameters
        rng = np.random.default_rng(self._seed)
        candidate_mask = table.candidate_mask
        sample_rows = query_indices[: config.standardization_query_count]
        initial_weights = self._initialize_weights(table.features[sample_rows][candidate_mask[sample_rows]], rng)
        weights = ListwiseWeights(
            *(torch.tensor(array, dtype=torch.float32, device=device) for array in initial_weights)
        )
        parameters = [
            tensor.requires_grad_()
            for tensor in weights
            if tensor is not weights.input_means and tensor is not weights.input_scales
        ]
        optimizer = torch.optim.AdamW(parameters, weight_decay=config.weight_decay, fused=True)

        batches = self._sample_batches(query_indices, rng)
        step_count = len(batches)
        for step, batch in enumerate(batches, 1):
            features, batch_mask, relations, true_mask = (
                torch.as_tensor(column[batch], device=device)
                for column in (table.features, candidate_mask, table.queries.relation, labels)
            )
            scores = _compute_scores(weights, features, batch_mask, relations, torch)
            negative_scores = scores.masked_fill(true_mask, EMPTY_SLOT_SCORE).logsumexp(1, keepdim=True)
            loss = (torch.nn.functional.softplus(negative_scores - scores) * true_mask).sum()
            optimizer.zero_grad()
            loss.backward()
            schedule = min(config.warmup_slope * step / step_count, 1 - step / step_count)
            optimizer.param_groups[0]["lr"] = config.peak_learning_rate * schedule
            optimizer.step()
        self._weights = ListwiseWeights(*(tensor.detach().cpu().numpy() for tensor in weights))
        return self

    def score(self, table: CandidateTable) -> np.ndarray:
        """Return scores of shape (query_count, slot_count), which are comparable only within a query."""
        return _compute_scores(self._weights, table.features, table.candidate_mask, table.queries.relation, np)

    def get_state(self) -> ModelState:
        return {key: getattr(self._weights, field) for field, key in _STORED_KEY_BY_FIELD.items()}

    def from_state(self, state: ModelState) -> Self:
        self._weights = ListwiseWeights(**{field: state[key] for field, key in _STORED_KEY_BY_FIELD.items()})
        return self

    def _initialize_weights(self, sample_features: np.ndarray, rng: np.random.Generator) -> ListwiseWeights:
        def sample_layer(*shape: int) -> np.ndarray:
            return rng.uniform(-1, 1, shape) / shape[0] ** 0.5

        inputs = compress_features(sample_features)
        input_size = inputs.shape[1]
        hidden_size = self.hyperparameters.hidden_size
        return ListwiseWeights(
            first_layer=sample_layer(input_size, hidden_size),
            second_layer=sample_layer(hidden_size, hidden_size),
            context_layer=sample_layer(hidden_size, hidden_size),
            output_layer=sample_layer(hidden_size),
            relation_scales=np.zeros((self._directed_relation_count, hidden_size)),
            relation_shifts=np.zeros((self._directed_relation_count, hidden_size)),
            second_bias=np.zeros(hidden_size),
            skip_connection=np.zeros(input_size),
            input_means=inputs.mean(0),
            input_scales=inputs.std(0).clip(MIN_FEATURE_SCALE),
        )

    def _sample_batches(self, query_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the queries of every step, of shape (step_count, batch_size), shuffled for each epoch."""
        config = self.hyperparameters
        planned_steps = config.epoch_count * len(query_indices) // config.batch_size
        step_count = int(np.clip(planned_steps, config.min_steps, config.max_steps))
        sample_count = step_count * config.batch_size
        epochs = [rng.permutation(query_indices) for _ in range(math.ceil(sample_count / len(query_indices)))]
        return np.concatenate(epochs)[:sample_count].reshape(step_count, config.batch_size)
