"""A joint TransE embedding of two graphs: head + relation ≈ tail for each edge, with sameAs as one more relation."""

import math
from collections.abc import Container

import numpy as np
import torch
from torch.nn import functional

from graphweld.alignment.models.inputs import GraphArrays
from graphweld.alignment.models.neural.dual_graph import HEAD, TAIL, PrimalGraph, generate_anchor_vectors
from graphweld.alignment.models.neural.hyperparameters import TransEHyperparameters
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse, training
from graphweld.ml.dense import normalize_vectors

DEFAULT_HYPERPARAMETERS = TransEHyperparameters()


class TransE:
    """Call `initialize`, then `train_epoch` repeatedly, then `get_embeddings`.

    The loss is a sampled softmax over cosines, and each relation has a separate vector for its inverse.
    `disabled_parts` may contain "anchors" and "swapping". Raises OptionError if `device` is unavailable.
    """

    # Set by `initialize`.
    parameters: training.TrainableParameters
    anchor_keys: np.ndarray  # of the anchors in the training triples
    _triples: np.ndarray  # (triple_count, 3): head, directed relation and tail

    def __init__(
        self,
        left: GraphArrays,
        right: GraphArrays,
        disabled_parts: Container[str],
        device: str,
        seed: int,
        hyperparameters: TransEHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        self.hyperparameters = hyperparameters
        self.device = training.choose_device(device)
        self._graph = PrimalGraph.from_graphs(left, right)
        self._disabled_parts = disabled_parts
        self._seed = seed
        self._same_as_relation = self._graph.relation_count
        self._inverse_offset = self._graph.relation_count + 1  # from a relation's id to that of its inverse

    def initialize_training(self, anchors: Pairs) -> None:
        """Create the parameters and the training triples for `anchors`, the links that are taken as given."""
        initial_values = {
            "entities": self._draw_initial_vectors(anchors),
            "relations": np.zeros((2 * self._inverse_offset, self.hyperparameters.embedding_dim)),
        }
        self.parameters = training.TrainableParameters(
            initial_values, self.device, self.hyperparameters.learning_rate, sparse_gradients=True
        )
        self.set_anchors(anchors)

    def _draw_initial_vectors(self, anchors: Pairs) -> np.ndarray:
        """Blend the vectors of the anchors within two hops of each entity. From noise, training takes far longer."""
        graph = self._graph
        dim = self.hyperparameters.embedding_dim
        noise = np.random.default_rng(self._seed).standard_normal((graph.entity_count, dim), np.float32) / dim**0.5
        if "anchors" in self._disabled_parts:
            return noise
        anchor_vectors = generate_anchor_vectors(anchors.left, dim, self._seed)
        zero_hops = np.zeros_like(noise)
        zero_hops[anchors.left] = anchor_vectors
        zero_hops[anchors.right + graph.right_offset] = anchor_vectors
        adjacency = sparse.normalize_adjacency(graph.build_adjacency())
        one_hop = normalize_vectors(adjacency @ zero_hops)
        two_hops = normalize_vectors(adjacency @ (one_hop + zero_hops))
        return normalize_vectors(2 * zero_hops + one_hop + two_hops + 0.01 * noise)

    def set_anchors(self, anchors: Pairs) -> None:
        """Rebuild the training triples: the edges, sameAs for each anchor, the swapped edges, and all inverses."""
        left_ids = anchors.left
        right_ids = anchors.right + self._graph.right_offset
        same_as_triples = np.column_stack([left_ids, np.full(anchors.size, self._same_as_relation), right_ids])
        triple_sets = [self._graph.edges, np.tile(same_as_triples, (self.hyperparameters.same_as_repeats, 1))]
        if "swapping" not in self._disabled_parts:
            triple_sets += self._swap_anchor_entities(left_ids, right_ids)
        triples = np.concatenate(triple_sets).astype(np.int64)
        inverse_triples = triples[:, ::-1] + np.array([0, self._inverse_offset, 0])
        self._triples = np.concatenate([triples, inverse_triples])
        self.anchor_keys = anchors.keys

    def _swap_anchor_entities(self, left_ids: np.ndarray, right_ids: np.ndarray) -> list[np.ndarray]:
        """Copy the edges whose head is in an anchor, with its counterpart as the head; and likewise for tails."""
        edges = self._graph.edges
        counterpart_ids = np.full(self._graph.entity_count, -1)
        counterpart_ids[left_ids] = right_ids
        counterpart_ids[right_ids] = left_ids
        swapped_edge_sets = []
        for column in (HEAD, TAIL):
            swapped_edges = edges[counterpart_ids[edges[:, column]] >= 0]
            swapped_edges[:, column] = counterpart_ids[swapped_edges[:, column]]
            swapped_edge_sets.append(swapped_edges)
        return swapped_edge_sets

    def train_epoch(self, epoch: int) -> None:
        """Train once on each triple. The number `epoch` seeds the batches and their negatives.

        The negatives of a tail come from its own graph, since one from the opposite graph might be its counterpart.
        """
        config = self.hyperparameters
        graph = self._graph
        rng = np.random.default_rng([self._seed, epoch])
        tails = self._triples[:, TAIL]
        batches = []
        for start_id, stop_id in ((0, graph.right_offset), (graph.right_offset, graph.entity_count)):
            triple_indices = rng.permutation(np.flatnonzero((tails >= start_id) & (tails < stop_id)))
            triple_count = len(triple_indices)
            batch_count = max(
                math.ceil(triple_count / config.max_batch_size), min(triple_count, config.min_batch_count)
            )
            for batch_indices in np.array_split(triple_indices, batch_count):
                batches.append((batch_indices, rng.integers(start_id, stop_id, config.negative_count)))
        for batch_number in rng.permutation(len(batches)):
            batch_indices, negative_ids = batches[batch_number]
            self.parameters.step(self._compute_loss(self._triples[batch_indices], negative_ids))

    def _compute_loss(self, triples: np.ndarray, negative_ids: np.ndarray) -> torch.Tensor:
        """Return the summed cross-entropy of each triple's tail against the shared negatives."""
        head_ids, relation_ids, tail_ids = triples.T
        entity_ids = np.concatenate([head_ids, tail_ids, negative_ids])
        entity_vectors = functional.normalize(self.parameters.gather_rows("entities", entity_ids))
        heads, tails, negatives = entity_vectors.split([len(triples), len(triples), len(negative_ids)])
        relations = self.parameters.gather_rows("relations", relation_ids)
        queries = self.hyperparameters.inverse_temperature * functional.normalize(heads + relations)
        positive_logits = (queries * tails).sum(1)
        log_partitions = torch.logaddexp((queries @ negatives.T).logsumexp(1), positive_logits)
        return (log_partitions - positive_logits).sum()

    def get_embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """Return unit vectors of the left entities, translated by sameAs, and of the right entities."""
        entity_vectors = self.parameters["entities"].detach().cpu().numpy()
        same_as_vector = self.parameters["relations"][self._same_as_relation].detach().cpu().numpy()
        left_vectors, right_vectors = np.split(normalize_vectors(entity_vectors), [self._graph.right_offset])
        return normalize_vectors(left_vectors + same_as_vector), right_vectors
