"""Generates the candidate answers to queries, and extracts their features."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from graphweld.completion.models.embeddings import Embedding
from graphweld.completion.models.feature_columns import MARGIN_BY_FEATURE, Feature
from graphweld.completion.models.graph_features import EXTRA_CANDIDATE_COUNT, EdgeAttributes, compute_graph_features
from graphweld.completion.models.rule_mining import PathRules
from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.ml.dense import normalize_vectors
from graphweld.runtime.parallel import parallel_map

# The number of candidates that are selected by base score. Stored models were trained on features that depend on it.
BASE_CANDIDATE_COUNT = 60
TRIPLE_BASE_CANDIDATE_COUNT = 12  # for a complete triple, whose competing candidates only determine ranks and margins

MAX_BATCH_CELLS = 2**22  # queries times entities
MIN_BATCH_SIZE = 16
MAX_BATCH_SIZE = 128
EMPTY_SLOT_SCORE = -1e4
MIN_COMPETITOR_SCORE = -1e2  # bounds the margin of a candidate without competitors
FREQUENCY_PSEUDOCOUNT = 0.01  # keeps the logarithm finite

ResultT = TypeVar("ResultT")


class CandidateTable(NamedTuple):
    """The candidates of a batch of queries. If a query has a tail, that is its candidate in slot 0."""

    queries: Triples
    candidate_ids: np.ndarray  # (query_count, slot_count); -1 in an empty slot
    features: np.ndarray  # (query_count, slot_count, feature_count)

    @property
    def candidate_mask(self) -> np.ndarray:
        """Whether each slot holds a candidate."""
        return self.candidate_ids >= 0

    def get_feature(self, feature: Feature) -> np.ndarray:
        """Return one feature, as a view of shape (query_count, slot_count)."""
        return self.features[:, :, feature]

    def set_feature(self, feature: Feature, values: np.ndarray) -> None:
        self.features[:, :, feature] = values

    def take(self, index: np.ndarray) -> "CandidateTable":
        return CandidateTable(self.queries.take(index), self.candidate_ids[index], self.features[index])

    def to_triples(self) -> Triples:
        """Return a triple for every slot, in row-major order."""
        slot_count = self.candidate_ids.shape[1]
        heads = np.repeat(self.queries.head, slot_count)
        relations = np.repeat(self.queries.relation, slot_count)
        return Triples.from_arrays(heads, relations, self.candidate_ids.ravel())


class FeatureExtractor:
    """Builds candidate tables from one graph.

    `excluded` holds the triples that are never candidates. It must include those of `graph`, which is its default.
    """

    def __init__(
        self, graph: TripleIndex, embedding: Embedding | None, rules: PathRules, excluded: TripleIndex | None = None
    ) -> None:
        self.graph = graph
        self.embedding = embedding
        self.rules = rules
        self.excluded = excluded or graph
        attribute_keys = graph.edges.tail.astype(np.int64) * graph.directed_relation_count + graph.edges.relation
        _, attribute_ids, frequencies = np.unique(attribute_keys, return_inverse=True, return_counts=True)
        self._attributes = EdgeAttributes(attribute_ids, frequencies)
        # The index computes these on first use, which should not be repeated by every worker.
        self._answer_frequencies = graph.answer_frequencies
        self._relation_sizes = graph.relation_sizes
        if embedding:
            self._unit_vectors = normalize_vectors(embedding.entity_vectors)

    def map_tables(
        self,
        queries: Triples,
        process_table: Callable[[CandidateTable], ResultT],
        base_candidate_count: int = BASE_CANDIDATE_COUNT,
    ) -> list[ResultT]:
        """Build the tables of `queries` in parallel batches, and return the result of `process_table` for each."""
        batch_size = int(np.clip(MAX_BATCH_CELLS // self.graph.entity_count, MIN_BATCH_SIZE, MAX_BATCH_SIZE))
        batches = (queries.take(slice(start, start + batch_size)) for start in range(0, queries.size, batch_size))
        return list(parallel_map(lambda batch: process_table(self._build_batch(batch, base_candidate_count)), batches))

    def build_table(self, queries: Triples) -> CandidateTable:
        """Return one table for all `queries`, of which there must be at least one."""
        tables = self.map_tables(queries, lambda table: table)
        candidate_ids = np.concatenate([table.candidate_ids for table in tables])
        return CandidateTable(queries, candidate_ids, np.concatenate([table.features for table in tables]))

    def extract_tail_features(self, triples: Triples) -> np.ndarray:
        """Return the features of each triple's tail as an answer, of shape (triples.size, feature_count)."""
        batches = self.map_tables(triples, lambda table: table.features[:, 0].copy(), TRIPLE_BASE_CANDIDATE_COUNT)
        return np.concatenate([np.zeros((0, len(Feature)), np.float32), *batches])

    def extract_triple_features(self, triples: Triples) -> np.ndarray:
        """Return the features of each tail and then of each head, of shape (triples.size, 2 * feature_count)."""
        tail_features = self.extract_tail_features(triples)
        head_features = self.extract_tail_features(triples.invert())
        return np.concatenate([tail_features, head_features], axis=1)

    def _build_batch(self, queries: Triples, base_candidate_count: int) -> CandidateTable:
        """Build one table. A query that is a triple of the graph is masked from the rules."""
        base_scores = self._compute_base_scores(queries)
        candidate_ids = self._select_base_candidates(queries, base_scores, base_candidate_count)
        features = np.zeros((*candidate_ids.shape, len(Feature)), np.float32)
        compute_graph_features(
            self.graph.csr_arrays,
            self._attributes,
            self.rules,
            queries.stack_ids(),
            base_scores,
            candidate_ids,
            features,
        )
        rows = np.arange(queries.size)[:, None]
        candidate_ids[np.isinf(base_scores[rows, candidate_ids])] = -1
        table = CandidateTable(queries, candidate_ids, features)
        _add_base_score_features(table, base_scores)
        if self.embedding:
            self._add_embedding_features(table, self.embedding)
        self._add_relation_features(table)
        _add_margin_features(table)
        return table

    def _compute_base_scores(self, queries: Triples) -> np.ndarray:
        """Score every entity as the answer to each query: (query_count, entity_count)."""
        if self.embedding:
            return self.embedding.score_all_tails(queries.head, queries.relation)
        relations, relation_indices = np.unique(queries.relation, return_inverse=True)
        return np.log(self._answer_frequencies[relations].toarray() + FREQUENCY_PSEUDOCOUNT)[relation_indices]

    def _select_base_candidates(self, queries: Triples, base_scores: np.ndarray, count: int) -> np.ndarray:
        """Return the `count` best entities for each query, followed by empty slots for the extra candidates.

        Sets `base_scores` to -inf for the excluded triples, except for a query's own tail.
        """
        rows = np.arange(queries.size)[:, None]
        complete_queries = np.flatnonzero(queries.tail >= 0)
        tail_cells = complete_queries, queries.tail[complete_queries]
        tail_scores = base_scores[tail_cells]
        base_scores[self.excluded.find_tails(queries)] = -np.inf
        base_scores[tail_cells] = np.inf
        count = min(count, self.graph.entity_count)
        if self.embedding:
            best_ids = np.argpartition(base_scores, -count)[:, -count:]
            best_ids = best_ids[rows, np.argsort(-base_scores[rows, best_ids], axis=1, kind="stable")]
        else:  # most frequencies are tied
            best_ids = sparse.top_k_dense_columns(base_scores, count)
        base_scores[tail_cells] = tail_scores
        candidate_ids = np.full((queries.size, count + 2 * EXTRA_CANDIDATE_COUNT), -1, np.int32)
        candidate_ids[:, :count] = np.where(np.isfinite(base_scores[rows, best_ids]), best_ids, -1)
        return candidate_ids

    def _add_embedding_features(self, table: CandidateTable, embedding: Embedding) -> None:
        queries = table.queries
        candidate_mask = table.candidate_mask
        inverse = table.to_triples().take(candidate_mask.ravel()).invert()
        inverse_scores = embedding.score(inverse.head, inverse.relation, inverse.tail)
        table.get_feature(Feature.INVERSE_SCORE)[candidate_mask] = inverse_scores

        query_indices, answer_ids = self.graph.find_tails(queries)
        visible_mask = answer_ids != queries.tail[query_indices]
        known_answers = sparse.build_incidence_matrix(
            query_indices[visible_mask], answer_ids[visible_mask], (queries.size, self.graph.entity_count)
        )
        centroids = sparse.scale_rows(known_answers, 1 / sparse.sum_rows(known_answers).clip(1)) @ self._unit_vectors
        reference_vectors = np.stack([centroids, self._unit_vectors[queries.head]], 2)
        cosines = self._unit_vectors[table.candidate_ids] @ reference_vectors
        table.set_feature(Feature.KNOWN_ANSWER_COSINE, cosines[:, :, 0])
        table.set_feature(Feature.HEAD_COSINE, cosines[:, :, 1])

    def _add_relation_features(self, table: CandidateTable) -> None:
        relations = table.queries.relation[:, None]
        table.set_feature(Feature.FUNCTIONALITY, self.graph.functionality[relations])
        table.set_feature(Feature.INVERSE_FUNCTIONALITY, self.graph.functionality[relations ^ 1])
        table.set_feature(Feature.RELATION_SIZE, self._relation_sizes[relations])
        table.set_feature(Feature.RELATION_ID, relations)


def _add_base_score_features(table: CandidateTable, base_scores: np.ndarray) -> None:
    """Add the features of `base_scores` (query_count, entity_count), which is overwritten to save memory."""
    rows = np.arange(table.queries.size)[:, None]
    scores = np.where(table.candidate_mask, base_scores[rows, table.candidate_ids], EMPTY_SLOT_SCORE)
    max_scores = scores.max(1, keepdims=True)
    exp_scores = np.exp((base_scores - max_scores).clip(-30, 30, out=base_scores), out=base_scores)
    ranks = (-scores).argsort(axis=1, kind="stable").argsort(axis=1)
    table.get_feature(Feature.MAX_NEIGHBOUR_BASE_SCORE)[:] -= max_scores
    table.set_feature(Feature.BASE_SCORE, scores)
    table.set_feature(Feature.BASE_LOG_PROBABILITY, scores - max_scores - np.log(exp_scores.sum(1, keepdims=True)))
    table.set_feature(Feature.BASE_RANK, np.minimum(ranks, BASE_CANDIDATE_COUNT))


def _add_margin_features(table: CandidateTable) -> None:
    candidate_mask = table.candidate_mask
    for feature, margin_feature in MARGIN_BY_FEATURE.items():
        values = np.where(candidate_mask, table.get_feature(feature), EMPTY_SLOT_SCORE)
        sorted_values = np.sort(values, axis=1)
        best = sorted_values[:, -1:]
        second_best = sorted_values[:, -2:-1]
        best_competitor = np.where(values == best, second_best, best)
        table.set_feature(margin_feature, values - np.maximum(best_competitor, MIN_COMPETITOR_SCORE))


def compress_features(features: Any, backend: Any = np) -> Any:
    """Bound the features for a linear layer: each one clipped, then each one's signed logarithm.

    The last axis doubles in length. `backend` is the module of the array type: numpy or torch.
    """
    features = features.clip(-30, 1e4)
    signed_logarithms = backend.sign(features) * backend.log1p(10 * backend.abs(features))
    return backend.concatenate([features.clip(-12, 12), signed_logarithms], -1)
