"""The entity encoder of DRG+ESGCN: dual-graph attention, followed by graph convolutions with highway gates."""

from collections.abc import Container
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional

from graphweld.alignment.models.neural.dual_graph import HEAD, TAIL, PrimalGraph, generate_anchor_vectors
from graphweld.alignment.models.neural.hyperparameters import DualGraphHyperparameters
from graphweld.alignment.models.neural.sparse_operator import SparseOperator
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.dense import whiten_vectors
from graphweld.ml.sparse import Matrix
from graphweld.ml.training import TrainableParameters, add_to_rows

MAX_ATTENTION_LOGIT = 20  # keeps the exponentials of a softmax within the range of float32


class SubgraphOperators:
    """The subgraph on the sorted `entity_ids`, as the tensors that a forward pass needs.

    An entity's row is its index in `entity_ids`. The rows from `right_offset` on belong to the right graph.
    """

    def __init__(self, graph: PrimalGraph, entity_ids: np.ndarray, device: torch.device) -> None:
        subgraph = graph.extract_subgraph(entity_ids)
        self.entity_ids = entity_ids
        self.right_offset = subgraph.right_offset

        adjacency = subgraph.build_adjacency()
        with_self_loops = sparse.replace_data((adjacency + sp.eye_array(subgraph.entity_count)).tocsr(), 1)
        self.adjacency = SparseOperator(adjacency, device)
        self.neighbour_mean = _build_mean_operator(with_self_loops, device)
        self.normalized_adjacency = SparseOperator(sparse.normalize_adjacency(with_self_loops), device)
        self.head_mean = _build_mean_operator(subgraph.build_relation_incidence(HEAD), device)
        self.tail_mean = _build_mean_operator(subgraph.build_relation_incidence(TAIL), device)
        self.log_degrees = torch.as_tensor(np.log(sparse.sum_rows(with_self_loops)), device=device)

        # For each edge, forwards and then backwards: its entry in `adjacency`, and its directed relation.
        heads, relations, tails = subgraph.edges.T
        edge_keys = Pairs.from_arrays(np.append(heads, tails), np.append(tails, heads)).keys
        entry_keys = Pairs.from_arrays(
            sparse.get_row_indices(self.adjacency.matrix), self.adjacency.matrix.indices
        ).keys
        directed_relations = np.append(relations, relations + subgraph.relation_count)
        self.edge_entries = torch.as_tensor(np.searchsorted(entry_keys, edge_keys), device=device)
        self.edge_relations = torch.as_tensor(directed_relations.astype(np.int64), device=device)


class DualGraphEncoder:
    """Embeds the entities of `graph`, from their names and their positions relative to the anchors.

    `rng` initializes the parameters, and `seed` determines the anchors' vectors. See `DualGraphNetwork` for the other
    arguments.
    """

    def __init__(
        self,
        graph: PrimalGraph,
        name_vectors: np.ndarray | None,
        disabled_parts: Container[str],
        device: torch.device,
        seed: int,
        rng: np.random.Generator,
        hyperparameters: DualGraphHyperparameters,
    ) -> None:
        self._right_offset = graph.right_offset
        self._disabled_parts = disabled_parts
        self._device = device
        self._seed = seed
        self._hyperparameters = hyperparameters
        dual_graph = sparse.top_k_per_row(graph.build_dual_graph(), hyperparameters.dual_neighbour_count)
        self._dual_graph = SparseOperator(dual_graph, device)
        if name_vectors is None:
            name_vectors = np.zeros((graph.entity_count, 1), np.float32)
        whitened_names = whiten_vectors(name_vectors, graph.right_offset, hyperparameters.name_dim)
        self._name_vectors = torch.as_tensor(whitened_names, device=device)
        self.parameters = TrainableParameters(self._draw_initial_values(rng), device, hyperparameters.learning_rate)

    def _draw_initial_values(self, rng: np.random.Generator) -> dict[str, Any]:
        config = self._hyperparameters
        dim = config.embedding_dim
        values = {
            # The projection of the names, which starts as a truncation. It is multiplied by the factor when it is used.
            "names": np.eye(self._name_vectors.shape[1], config.name_dim) / config.name_learning_rate_factor,
            "anchors": 1.0,  # the scale of the anchor vectors
            "hubs": 0.5,  # the exponent by which an anchor's degree reduces that scale
            "dual": draw_initial_weights(rng, 2 * dim, 2),  # attention logits of a relation as source and as target
            "primal": np.zeros((2 * dim, 2)),  # attention logits of a relation's edges, forwards and backwards
        }
        for layer in range(config.layer_count):
            values[f"filter {layer}"] = np.ones(dim)  # the diagonal weights of the convolution
            # The bias and the two low-rank factors of the highway gate.
            values[f"bias {layer}"] = np.zeros(dim)
            values[f"sense {layer}"] = draw_initial_weights(rng, dim, config.gate_dim)
            values[f"gate {layer}"] = np.zeros((config.gate_dim, dim))
        return values

    def encode_entities(self, subgraph: SubgraphOperators, anchors: Pairs) -> torch.Tensor:
        """Return a unit vector for each entity of `subgraph`, of shape (entity_count, embedding_dim)."""
        vectors = self._build_input_vectors(subgraph, anchors)
        attended = None if "dual-graph" in self._disabled_parts else self._apply_dual_attention(subgraph, vectors)
        for layer in range(self._hyperparameters.layer_count):
            aggregated = subgraph.neighbour_mean.multiply_dense(vectors)
            if attended is not None:
                dual_input = attended if layer == 0 else vectors
                aggregated = torch.maximum(aggregated, subgraph.normalized_adjacency.multiply_dense(dual_input))
            convolved = functional.normalize((aggregated * self.parameters[f"filter {layer}"]).relu())
            if "highway" in self._disabled_parts:
                vectors = convolved
            else:
                vectors = torch.lerp(vectors, convolved, self._compute_highway_gate(vectors, layer))
        return functional.normalize(vectors - vectors.mean(0))

    def _build_input_vectors(self, subgraph: SubgraphOperators, anchors: Pairs) -> torch.Tensor:
        """Concatenate name and anchor vectors. Both entities of an anchor get the same random vector."""
        config = self._hyperparameters
        anchor_vectors = np.zeros((len(subgraph.entity_ids), config.anchor_dim), np.float32)
        if "anchors" not in self._disabled_parts:
            for entity_ids in (anchors.left, anchors.right + self._right_offset):
                present_mask, rows = sparse.find_sorted_keys(subgraph.entity_ids, entity_ids)
                anchor_vectors[rows] = generate_anchor_vectors(
                    anchors.left[present_mask], config.anchor_dim, self._seed
                )
        anchor_scales = self.parameters["anchors"] * (-self.parameters["hubs"] * (subgraph.log_degrees - 2)).exp()
        name_projection = config.name_learning_rate_factor * self.parameters["names"]
        name_part = self._name_vectors[subgraph.entity_ids] @ name_projection
        anchor_part = torch.as_tensor(anchor_vectors, device=self._device) * anchor_scales[:, None]
        return torch.cat([name_part, anchor_part], 1)

    def _apply_dual_attention(self, subgraph: SubgraphOperators, input_vectors: torch.Tensor) -> torch.Tensor:
        """Add to each entity's input vector those of its neighbours, weighted by the connecting relations."""
        adjacency = subgraph.adjacency
        vectors = input_vectors
        for round_weight in self._hyperparameters.attention_weights:
            relation_vectors = self._encode_relations(subgraph, vectors.detach())
            relation_logits = functional.leaky_relu(relation_vectors @ self.parameters["primal"], 0.3).T.flatten()
            relation_weights = _exponentiate_logits(relation_logits)  # by directed relation
            entry_weights = relation_weights.new_zeros(len(adjacency.values))
            add_to_rows(entry_weights, subgraph.edge_entries, relation_weights[subgraph.edge_relations])
            attention = round_weight * adjacency.normalize_by_row(entry_weights)
            vectors = input_vectors + adjacency.multiply_dense(vectors, attention)
        return vectors

    def _encode_relations(self, subgraph: SubgraphOperators, entity_vectors: torch.Tensor) -> torch.Tensor:
        """Represent each relation by its mean head and tail, and let it attend to its neighbours in the dual graph."""
        dual_graph = self._dual_graph
        mean_heads = subgraph.head_mean.multiply_dense(entity_vectors)
        mean_tails = subgraph.tail_mean.multiply_dense(entity_vectors)
        relation_vectors = torch.cat([mean_heads, mean_tails], 1)
        scores = relation_vectors @ self.parameters["dual"]
        logits = functional.leaky_relu(dual_graph.values * (scores[dual_graph.rows, 0] + scores[dual_graph.columns, 1]))
        attention = dual_graph.normalize_by_row(_exponentiate_logits(logits))
        return dual_graph.multiply_dense(relation_vectors, attention).relu()

    def _compute_highway_gate(self, vectors: torch.Tensor, layer: int) -> torch.Tensor:
        """Return the proportion of each component that the layer's convolution replaces."""
        hidden = (vectors @ self.parameters[f"sense {layer}"]).tanh()
        return torch.addmm(self.parameters[f"bias {layer}"], hidden, self.parameters[f"gate {layer}"]).sigmoid()


def draw_initial_weights(rng: np.random.Generator, input_dim: int, output_dim: int) -> np.ndarray:
    """Draw normal weights with the variance 1 / `input_dim`."""
    return rng.standard_normal((input_dim, output_dim)) / input_dim**0.5


def _build_mean_operator(incidence: Matrix, device: torch.device) -> SparseOperator:
    """Build the operator that averages the vectors that each row of a binary matrix marks."""
    return SparseOperator(sparse.scale_rows(incidence, 1 / sparse.sum_rows(incidence).clip(1)), device)


def _exponentiate_logits(logits: torch.Tensor) -> torch.Tensor:
    return logits.clamp(-MAX_ATTENTION_LOGIT, MAX_ATTENTION_LOGIT).exp()
