"""Trains an embedding by sampled softmax cross-entropy and Adagrad, with the N3 penalty of Lacroix et al. (2018)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from graphweld.completion.models.embeddings import SCORING_FUNCTIONS, Embedding, EmbeddingHyperparameters
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import training
from graphweld.ml.contract import EventCallback
from graphweld.runtime import memory

VECTOR_COPY_COUNT = 5  # in memory at once: the vectors, their Adagrad accumulators, a snapshot, and the result
MAX_VALIDATION_CELLS = 2**24  # queries times entities in one batch
ADAGRAD_EPSILON = 1e-10


class _AdagradTable:
    """A table of vectors, with Adagrad's sum of squared gradients for each value."""

    def __init__(self, vectors: np.ndarray, accumulators: np.ndarray, device: torch.device) -> None:
        self.vectors = torch.tensor(vectors, device=device)
        self.accumulators = torch.tensor(accumulators, device=device)

    def apply_gradients(self, ids: torch.Tensor, gradients: Sequence[torch.Tensor], learning_rate: float) -> None:
        """Take one step. `ids`, which may repeat, gives the table row for each row of the stacked `gradients`."""
        rows, row_indices = ids.unique(return_inverse=True)
        total = torch.zeros(len(rows), self.vectors.shape[1], device=self.vectors.device)
        for gradient, indices in zip(gradients, row_indices.split(list(map(len, gradients))), strict=True):
            training.add_to_rows(total, indices, gradient)
        accumulators = self.accumulators.index_select(0, rows).addcmul_(total, total)
        self.accumulators.index_copy_(0, rows, accumulators)
        self.vectors.index_add_(0, rows, total.div_(accumulators.sqrt_().add_(ADAGRAD_EPSILON)), alpha=-learning_rate)


class _SoftmaxGradients(NamedTuple):
    queries: torch.Tensor
    tails: torch.Tensor
    negatives: torch.Tensor


class EmbeddingTrainer:
    """Trains the embedding `name`, a key of SCORING_FUNCTIONS, on `graph`.

    Random numbers come from numpy and are seeded for each epoch, so they are the same on any device and after resuming.
    """

    def __init__(
        self,
        name: str,
        graph: TripleIndex,
        device: str,
        seed: int,
        hyperparameters: EmbeddingHyperparameters | None = None,
    ) -> None:
        self.hyperparameters = hyperparameters or EmbeddingHyperparameters()
        self.device = training.choose_device(device)
        self._name = name
        self._scoring_function = SCORING_FUNCTIONS[name]
        self._graph = graph
        self._seed = seed
        self._n3_weight = self._compute_n3_weight()

        entity_shape = graph.entity_count, self._scoring_function.entity_dimension
        relation_shape = graph.directed_relation_count, self._scoring_function.relation_dimension
        byte_count = VECTOR_COPY_COUNT * np.dtype(np.float32).itemsize * math.prod(entity_shape)
        memory.require_memory(byte_count, f"An embedding of {graph.entity_count:,} entities", "Choose `method` paths")
        rng = np.random.default_rng(seed)
        self._entities = self._create_table(entity_shape, rng)
        self._relations = self._create_table(relation_shape, rng)

    @property
    def steps_per_epoch(self) -> int:
        return self._count_batches(self._graph.edges)

    def copy_state(self) -> dict[str, np.ndarray]:
        """Copy the training state. Its keys are the format of a stored checkpoint."""
        return {
            "entities": _copy_to_numpy(self._entities.vectors),
            "roles": _copy_to_numpy(self._relations.vectors),
            "entities seen": _copy_to_numpy(self._entities.accumulators),
            "roles seen": _copy_to_numpy(self._relations.accumulators),
        }

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        """Continue from a result of `copy_state`."""
        self._entities = _AdagradTable(state["entities"], state["entities seen"], self.device)
        self._relations = _AdagradTable(state["roles"], state["roles seen"], self.device)

    def copy_embedding(self) -> Embedding:
        """Return a copy of the current vectors."""
        return Embedding(self._name, _copy_to_numpy(self._entities.vectors), _copy_to_numpy(self._relations.vectors))

    def fit(self, held_out: Triples, checkpoint: training.CheckpointStorage, report_event: EventCallback) -> None:
        """Train until the MRR on the `held_out` triples stops rising, or the step budget is spent."""
        config = self.hyperparameters
        epoch_count = int(np.clip(config.step_budget // self.steps_per_epoch, config.min_epochs, config.max_epochs))
        epochs_per_validation = math.ceil(config.min_validation_interval / self.steps_per_epoch)
        known = self._graph.build_index_for(self._graph.triples.concatenate(held_out))
        queries = held_out.concatenate(held_out.invert())
        sample = np.random.default_rng(self._seed).permutation(queries.size)[: config.max_validation_queries]
        training.run_training_loop(
            "the embedding",
            self,
            partial(self.train_epoch, self._graph.edges),
            partial(self.compute_mrr, queries.take(sample), known),
            epoch_count * config.epoch_multiplier,
            epochs_per_validation * config.epoch_multiplier,
            checkpoint,
            report_event,
        )

    def train_epoch(self, edges: Triples, epoch: int) -> None:
        """Train on `edges` once. `epoch` seeds their order and the negatives."""
        rng = np.random.default_rng([self._seed, epoch])
        entity_count = self._graph.entity_count
        negative_count = self.hyperparameters.negative_count
        previous_precision = torch.get_float32_matmul_precision()
        if self.device.type == "cpu":
            # A processor with bfloat16 then multiplies twice as fast, and softmax scores need no more digits.
            torch.set_float32_matmul_precision("medium")
        try:
            for batch_indices in np.array_split(rng.permutation(edges.size), self._count_batches(edges)):
                if entity_count > negative_count:
                    negative_ids = rng.choice(entity_count, negative_count, replace=False)
                else:
                    negative_ids = np.arange(entity_count)
                self._train_batch(edges.take(batch_indices), negative_ids)
        finally:
            torch.set_float32_matmul_precision(previous_precision)

    def compute_mrr(self, triples: Triples, known: TripleIndex) -> float:
        """Return the filtered mean reciprocal rank of the tails of `triples`, which `known` must include."""
        entity_vectors = self._entities.vectors
        batch_count = 1 + triples.size * len(entity_vectors) // MAX_VALIDATION_CELLS
        ranks = []
        for batch_indices in np.array_split(np.arange(triples.size), batch_count):
            batch = triples.take(batch_indices)
            queries = self._scoring_function.compute_query(
                torch, entity_vectors[batch.head], self._relations.vectors[batch.relation]
            )
            scores = queries @ entity_vectors.T + self._scoring_function.compute_bias(entity_vectors)
            tail_scores = scores[np.arange(batch.size), batch.tail]
            scores[known.find_tails(batch)] = -math.inf
            ranks.append(1 + (scores >= tail_scores[:, None]).sum(1))
        return float((1 / torch.cat(ranks)).mean())

    def _compute_n3_weight(self) -> float:
        config = self.hyperparameters
        weight = config.n3_scale * self._graph.entity_count / self._graph.edges.size
        bounded_weight = float(np.clip(weight, config.min_n3_weight, config.max_n3_weight))
        return self._scoring_function.relative_n3_weight * bounded_weight

    def _create_table(self, shape: tuple[int, int], rng: np.random.Generator) -> _AdagradTable:
        vectors = rng.standard_normal(shape, np.float32) * self._scoring_function.initial_scale
        return _AdagradTable(vectors, np.zeros(shape, np.float32), self.device)

    def _count_batches(self, edges: Triples) -> int:
        config = self.hyperparameters
        batch_size = np.clip(edges.size // config.min_steps_per_epoch, config.min_batch_size, config.max_batch_size)
        return math.ceil(edges.size / int(batch_size))

    def _train_batch(self, batch: Triples, negative_ids: np.ndarray) -> None:
        """Take one step. It reads and writes only the rows in use, so it does not slow down as the graph grows."""
        entity_ids = torch.as_tensor(np.concatenate([batch.head, batch.tail, negative_ids]), device=self.device)
        relation_ids = torch.as_tensor(batch.relation.astype(np.int64), device=self.device)
        entity_vectors = self._entities.vectors.index_select(0, entity_ids)
        heads, tails, negatives = entity_vectors.split([batch.size, batch.size, len(negative_ids)])
        relations = self._relations.vectors[relation_ids]
        queries = self._scoring_function.compute_query(torch, heads.requires_grad_(), relations.requires_grad_())
        with torch.no_grad():
            gradients = self._compute_softmax_gradients(batch, negative_ids, queries, tails, negatives)
            head_gradient, relation_gradient = (
                gradient.clone() for gradient in torch.autograd.grad(queries, (heads, relations), gradients.queries)
            )
            self._add_n3_gradient(head_gradient, heads)
            self._add_n3_gradient(relation_gradient, relations)
            self._add_n3_gradient(gradients.tails, tails)
            learning_rate = self.hyperparameters.learning_rate
            entity_gradients = head_gradient, gradients.tails, gradients.negatives
            self._entities.apply_gradients(entity_ids, entity_gradients, learning_rate)
            self._relations.apply_gradients(relation_ids, [relation_gradient], learning_rate)

    def _compute_softmax_gradients(
        self,
        batch: Triples,
        negative_ids: np.ndarray,
        queries: torch.Tensor,
        tails: torch.Tensor,
        negatives: torch.Tensor,
    ) -> _SoftmaxGradients:
        """Differentiate the cross-entropy, weighted by confidence, in closed form: autograd takes many more passes."""
        compute_bias = self._scoring_function.compute_bias
        tail_scores = (queries * tails).sum(1) + compute_bias(tails)
        sampling_correction = math.log(self._graph.entity_count / len(negative_ids))
        negative_scores = torch.addmm(compute_bias(negatives) + sampling_correction, queries, negatives.T)

        # A triple's own tail may have been sampled, and must not count as a negative.
        column_by_entity = np.full(self._graph.entity_count, -1)
        column_by_entity[negative_ids] = np.arange(len(negative_ids))
        hit_rows = np.flatnonzero(column_by_entity[batch.tail] >= 0)
        negative_scores[hit_rows, column_by_entity[batch.tail[hit_rows]]] = -1e9

        max_scores = torch.maximum(negative_scores.amax(1), tail_scores)
        exp_scores = negative_scores.sub_(max_scores[:, None]).clamp_(min=-30).exp_()
        negative_sums = exp_scores.sum(1)
        confidences = torch.as_tensor(batch.confidence, device=self.device)
        row_weights = confidences / (negative_sums + (tail_scores - max_scores).exp())
        residuals = (negative_sums * row_weights)[:, None]  # confidence * (1 - the tail's probability)

        query_gradient = (exp_scores @ negatives).mul_(row_weights[:, None]).addcmul_(residuals, tails, value=-1)
        tail_gradient = -residuals * queries
        negative_gradient = exp_scores.T @ (queries * row_weights[:, None])
        if self._scoring_function.is_distance_based:
            tail_gradient = tail_gradient + residuals * tails
            negative_gradient = negative_gradient - (row_weights @ exp_scores)[:, None] * negatives
        return _SoftmaxGradients(query_gradient, tail_gradient, negative_gradient)

    def _add_n3_gradient(self, gradient: torch.Tensor, vectors: torch.Tensor) -> None:
        """Add to `gradient` that of Σ |z|³, where the two halves of a vector are the real and imaginary parts of z."""
        halves = vectors.unflatten(1, (2, -1))
        moduli = halves[:, 0].square().addcmul_(halves[:, 1], halves[:, 1]).sqrt_()[:, None]
        gradient.unflatten(1, (2, -1)).addcmul_(moduli, halves, value=3 * self._n3_weight)


def _copy_to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy().copy()
