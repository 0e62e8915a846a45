"""DRG+ESGCN, from "Cross-Language Entity Alignment Based on Dual-Relation Graph and Neighbor Entity Screening".

This module trains its two stages, `graph_encoder` and `neighbourhood_matching`. docs/neural.md lists its parts, and
where it departs from the paper.
"""

from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from graphweld.alignment.models.inputs import GraphArrays
from graphweld.alignment.models.neural.dual_graph import PrimalGraph
from graphweld.alignment.models.neural.graph_encoder import DualGraphEncoder, SubgraphOperators
from graphweld.alignment.models.neural.hyperparameters import DualGraphHyperparameters
from graphweld.alignment.models.neural.neighbourhood_matching import NeighbourhoodMatcher
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import training
from graphweld.ml.contract import EventCallback

DEFAULT_HYPERPARAMETERS = DualGraphHyperparameters()
SCORING_BATCH_SIZE = 4096  # pairs
SUBGRAPH_SIZE_PER_CENTRE = 8  # a graph that is embedded in parts gets this much room for each entity's neighbourhood


class _SeedBatch(NamedTuple):
    """Some seeds, and the entity vectors of a forward pass in which those seeds were not anchors."""

    subgraph: SubgraphOperators
    vectors: torch.Tensor  # (subgraph entity count, embedding_dim)
    seed_rows: np.ndarray  # (2, seed_count): the rows of the seeds' left entities, and of their right entities

    def find_hard_negatives(self, side: int, negative_count: int) -> torch.Tensor:
        """Return, for each seed's entity on `side`, the rows of its counterpart and then of its nearest negatives."""
        if side == 0:
            opposite_rows = slice(self.subgraph.right_offset, len(self.vectors))
        else:
            opposite_rows = slice(0, self.subgraph.right_offset)
        vectors = self.vectors.detach()
        cosines = vectors[self.seed_rows[side]] @ vectors[opposite_rows].T
        cosines[np.arange(len(cosines)), self.seed_rows[1 - side] - opposite_rows.start] = 2  # above any cosine
        return cosines.topk(min(negative_count + 1, cosines.shape[1])).indices + opposite_rows.start


class DualGraphNetwork:
    """An `EmbeddingAligner` that uses names and structure.

    `name_vectors` are the text encoder's vectors of the left and then the right entities, with a zero row for an
    entity without a name, or None. `disabled_parts` are values of the option `without`. Raises OptionError if `device`
    is unavailable.
    """

    rescoring_label = "neighbourhood matching"

    # Set by `compute_embeddings`, for all entities of the primal graph.
    _vectors: torch.Tensor
    _neighbour_table: torch.Tensor

    def __init__(
        self,
        left: GraphArrays,
        right: GraphArrays,
        name_vectors: np.ndarray | None,
        disabled_parts: Container[str],
        device: str,
        seed: int,
        hyperparameters: DualGraphHyperparameters = DEFAULT_HYPERPARAMETERS,
    ) -> None:
        self.hyperparameters = hyperparameters
        self._device = training.choose_device(device)
        self._seed = seed
        self._uses_matching = "matching" not in disabled_parts
        self._graph = PrimalGraph.from_graphs(left, right)
        if "screening" not in disabled_parts:
            self._graph = self._graph.screen_neighbours(left, right)
        self._whole_graph_operators: SubgraphOperators | None = None
        rng = np.random.default_rng(seed)
        self._encoder = DualGraphEncoder(
            self._graph, name_vectors, disabled_parts, self._device, seed, rng, hyperparameters
        )
        self._matcher = NeighbourhoodMatcher("sampling" not in disabled_parts, self._device, seed, rng, hyperparameters)

    def fit(
        self, seeds: Pairs, open_checkpoint: Callable[[str], training.CheckpointStorage], report_event: EventCallback
    ) -> None:
        """Train the encoder, and then the matcher on the encoder's fixed vectors. A tenth of `seeds` validates both."""
        config = self.hyperparameters
        seeds = seeds.take(np.random.default_rng(self._seed).permutation(seeds.size))
        validation_count = min(seeds.size // 10 + 1, config.max_batch_size)
        training_seeds = seeds.take(slice(validation_count, None)) if seeds.size > 1 else seeds

        @torch.no_grad()
        def compute_validation_mrr(with_matching: bool) -> float:
            _, rng = self._draw_batch_indices(training_seeds.size, epoch=0)  # the same subgraph in each validation
            batch = self._encode_seed_batch(seeds, np.arange(validation_count), rng)
            scores = self._score_candidate_lists(batch, config.validation_negative_count, with_matching)
            ranks = (scores >= scores[:, :1]).sum(1)
            return float((1 / ranks).mean())

        training.run_training_loop(
            "the embedding",
            self._encoder.parameters,
            partial(self._train_encoder_epoch, training_seeds),
            partial(compute_validation_mrr, with_matching=False),
            config.max_epochs,
            config.validation_interval,
            open_checkpoint("embedding"),
            report_event,
        )
        if self._uses_matching:
            training.run_training_loop(
                "the matching",
                self._matcher.parameters,
                partial(self._train_matcher_epoch, training_seeds),
                partial(compute_validation_mrr, with_matching=True),
                config.max_matching_epochs,
                config.matching_validation_interval,
                open_checkpoint("matching"),
                report_event,
                restore_best=True,
            )

    @torch.no_grad()
    def compute_embeddings(self, anchors: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit vectors of the left and of the right entities. A large graph is embedded in parts."""
        entity_count = self._graph.entity_count
        max_subgraph_size = self.hyperparameters.max_subgraph_size
        part_count = 1
        if entity_count > max_subgraph_size:
            part_count += SUBGRAPH_SIZE_PER_CENTRE * entity_count // max_subgraph_size
        rng = np.random.default_rng(self._seed)
        self._vectors = torch.zeros(entity_count, self.hyperparameters.embedding_dim, device=self._device)
        for centre_ids in np.array_split(np.arange(entity_count), part_count):
            subgraph = self._sample_subgraph(centre_ids, rng)
            centre_rows = np.searchsorted(subgraph.entity_ids, centre_ids)
            self._vectors[centre_ids] = self._encoder.encode_entities(subgraph, anchors)[centre_rows]
        self._neighbour_table = self._matcher.sample_neighbours(self._graph.build_adjacency(), self._vectors)
        left_vectors, right_vectors = np.split(self._vectors.cpu().numpy(), [self._graph.right_offset])
        return left_vectors, right_vectors

    def rescore_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return the neighbourhood matching score of each pair, or zeros if matching is disabled."""
        if not self._uses_matching:
            return np.zeros(pairs.size, np.float32)
        left_rows = torch.as_tensor(pairs.left.astype(np.int64), device=self._device)
        right_rows = torch.as_tensor(pairs.right.astype(np.int64) + self._graph.right_offset, device=self._device)

        def score_batch(batch: slice) -> torch.Tensor:
            return self._matcher.score_pairs(self._vectors, self._neighbour_table, left_rows[batch], right_rows[batch])

        return training.score_in_batches(score_batch, (pairs.size,), SCORING_BATCH_SIZE)

    def _train_encoder_epoch(self, seeds: Pairs, epoch: int) -> None:
        batch = self._encode_seed_batch(seeds, *self._draw_batch_indices(seeds.size, epoch))
        cosines_by_side = []
        for side in (0, 1):
            candidate_rows = batch.find_hard_negatives(side, self.hyperparameters.negative_count)
            candidate_vectors = training.select_rows(batch.vectors, candidate_rows)
            cosines_by_side.append((candidate_vectors @ batch.vectors[batch.seed_rows[side], :, None])[..., 0])
        self._encoder.parameters.step(self._compute_margin_loss(cosines_by_side))

    def _train_matcher_epoch(self, seeds: Pairs, epoch: int) -> None:
        config = self.hyperparameters
        with torch.no_grad():
            batch = self._encode_seed_batch(seeds, *self._draw_batch_indices(seeds.size, epoch))
        step_count = 1 + batch.seed_rows.shape[1] // config.matching_batch_size
        for seed_rows in np.array_split(batch.seed_rows, step_count, axis=1):
            step_batch = batch._replace(seed_rows=seed_rows)
            scores = self._score_candidate_lists(step_batch, config.matching_negative_count, with_matching=True)
            self._matcher.parameters.step(self._compute_margin_loss([scores]))

    def _draw_batch_indices(self, seed_count: int, epoch: int) -> tuple[np.ndarray, np.random.Generator]:
        """Return the indices of the seeds that `epoch` learns from, and the generator for its further draws."""
        config = self.hyperparameters
        rng = np.random.default_rng([self._seed, epoch])
        batch_size = min(int(config.batch_proportion * seed_count) + 1, config.max_batch_size)
        return rng.permutation(seed_count)[:batch_size], rng

    def _encode_seed_batch(self, seeds: Pairs, batch_indices: np.ndarray, rng: np.random.Generator) -> _SeedBatch:
        """Embed the neighbourhood of the seeds at `batch_indices`, with all other `seeds` as anchors."""
        batch_seeds = seeds.take(batch_indices)
        anchors = seeds.take(np.delete(np.arange(seeds.size), batch_indices))
        entity_ids = np.stack([batch_seeds.left, batch_seeds.right + self._graph.right_offset])
        subgraph = self._sample_subgraph(entity_ids.ravel(), rng)
        vectors = self._encoder.encode_entities(subgraph, anchors)
        return _SeedBatch(subgraph, vectors, np.searchsorted(subgraph.entity_ids, entity_ids))

    def _sample_subgraph(self, centre_ids: np.ndarray, rng: np.random.Generator) -> SubgraphOperators:
        """Return the largest neighbourhood of `centre_ids` that fits in memory. The whole graph is built only once."""
        if self._whole_graph_operators is not None:
            return self._whole_graph_operators
        entity_ids = self._graph.sample_neighbourhood(centre_ids, self.hyperparameters.max_subgraph_size, rng)
        subgraph = SubgraphOperators(self._graph, entity_ids, self._device)
        if len(entity_ids) == self._graph.entity_count:
            self._whole_graph_operators = subgraph
        return subgraph

    def _score_candidate_lists(self, batch: _SeedBatch, negative_count: int, with_matching: bool) -> torch.Tensor:
        """Score each seed's left entity against its counterpart, in column 0, and against its hardest negatives."""
        vectors = batch.vectors
        left_rows = batch.seed_rows[0]
        candidate_rows = batch.find_hard_negatives(0, negative_count)
        cosines = (vectors[candidate_rows] @ vectors[left_rows, :, None])[..., 0]
        if not with_matching:
            return cosines
        neighbour_table = self._matcher.sample_neighbours(batch.subgraph.adjacency.matrix, vectors)
        query_rows = torch.as_tensor(left_rows, device=self._device)[:, None].expand_as(candidate_rows)
        return cosines + self._matcher.score_pairs(vectors, neighbour_table, query_rows, candidate_rows)

    def _compute_margin_loss(self, score_lists: list[torch.Tensor]) -> torch.Tensor:
        """Return the mean smooth hinge loss of rows that hold the score of a seed and then those of its negatives."""
        config = self.hyperparameters
        losses = []
        for scores in score_lists:
            violations = config.margin + scores[:, 1:] - scores[:, :1]
            losses.append(functional.softplus((config.hinge_sharpness * violations).logsumexp(1)))
        return torch.cat(losses).mean()
