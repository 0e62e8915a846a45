"""Triples as integer arrays, and an index that follows them in both directions.

Relations are directed: the id 2r is the relation r from subject to object, and 2r + 1 is its inverse.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, Matrix, compile_kernel

MIN_FUNCTIONALITY = 0.9  # a directed relation with at least this functionality is treated as functional
MIN_FUNCTIONAL_HEAD_COUNT = 10  # fewer heads do not show whether a directed relation is functional


class Triples(NamedTuple):
    """Parallel arrays of entity ids, directed relation ids and confidences.

    A row also serves as a query (head, relation, ?), with the tail -1.
    """

    head: np.ndarray
    relation: np.ndarray
    tail: np.ndarray
    confidence: np.ndarray

    @classmethod
    def from_arrays(
        cls, head: object = (), relation: object = (), tail: object = -1, confidence: object = 1.0
    ) -> "Triples":
        """Convert the ids to int32 and `confidence` to float32. Scalars are broadcast to the length of `head`."""
        head_ids = np.array(head, np.int32)
        row_count = len(head_ids)
        return cls(
            head_ids,
            np.full(row_count, relation, np.int32),
            np.full(row_count, tail, np.int32),
            np.full(row_count, confidence, np.float32),
        )

    @property
    def size(self) -> int:
        return len(self.head)

    def take(self, index: np.ndarray | slice) -> "Triples":
        return Triples(*(column[index] for column in self))

    def concatenate(self, *batches: "Triples") -> "Triples":
        return Triples(*map(np.concatenate, zip(self, *batches, strict=True)))

    def invert(self) -> "Triples":
        """Return the same facts, read from tail to head."""
        return Triples(self.tail, self.relation ^ 1, self.head, self.confidence)

    def orient_forward(self) -> "Triples":
        """Return the same facts, each with its subject as the head."""
        inverse_mask = self.relation % 2 == 1
        return Triples(
            np.where(inverse_mask, self.tail, self.head),
            self.relation & ~1,
            np.where(inverse_mask, self.head, self.tail),
            self.confidence,
        )

    def stack_ids(self) -> np.ndarray:
        """Return rows of (head, relation, tail), of shape (size, 3), as the compiled kernels take them."""
        return np.stack([self.head, self.relation, self.tail], axis=1)


class TripleIndex:
    """A graph in compressed sparse row form.

    `edges` holds each of `triples` and its inverse, sorted by head, relation and tail. `csr_arrays` is the same for
    compiled kernels: (edge offset of each head, relations, tails, confidences).
    """

    def __init__(self, triples: Triples, entity_count: int, relation_count: int) -> None:
        self.triples = triples
        self.entity_count = entity_count
        self.relation_count = relation_count
        self.directed_relation_count = 2 * relation_count
        edges = triples.concatenate(triples.invert())
        keys = self.compute_keys(edges)
        order = np.argsort(keys)
        self.edges = edges.take(order)
        self._sorted_keys = keys[order]
        edge_offsets = np.searchsorted(self.edges.head, np.arange(entity_count + 1))
        self.csr_arrays = edge_offsets, self.edges.relation, self.edges.tail, self.edges.confidence

    def build_index_for(self, triples: Triples) -> "TripleIndex":
        """Index other `triples` over the same entities and relations."""
        return TripleIndex(triples, self.entity_count, self.relation_count)

    def compute_keys(self, triples: Triples) -> np.ndarray:
        """Encode each triple as one int64 that sorts by head, relation and tail."""
        query_keys = triples.head.astype(np.int64) * self.directed_relation_count + triples.relation
        return query_keys * self.entity_count + triples.tail

    def contains(self, triples: Triples) -> np.ndarray:
        """Return a mask of the triples that are edges. A triple with a negative entity id is not."""
        present_mask, _ = sparse.find_sorted_keys(self._sorted_keys, self.compute_keys(triples))
        return present_mask & (triples.head >= 0) & (triples.tail >= 0)

    def get_confidences(self, triples: Triples) -> np.ndarray:
        """Return the indexed confidence of `triples`, all of which must be edges."""
        return self.edges.confidence[self.find_edge_indices(triples)]

    def find_edge_indices(self, triples: Triples) -> np.ndarray:
        """Return the index of each triple in `edges`, or its insertion point if it is absent."""
        return np.searchsorted(self._sorted_keys, self.compute_keys(triples))

    def find_tails(self, queries: Triples) -> tuple[np.ndarray, np.ndarray]:
        """Return every known answer to `queries`, as parallel arrays of query indices and entity ids."""
        first_keys = self.compute_keys(queries._replace(tail=np.zeros_like(queries.tail)))
        starts = np.searchsorted(self._sorted_keys, first_keys)
        stops = np.searchsorted(self._sorted_keys, first_keys + self.entity_count)
        query_indices, edge_indices = sparse.expand_ranges(starts, (stops - starts) * (queries.head >= 0))
        return query_indices, self.edges.tail[edge_indices]

    def count_tails(self, queries: Triples) -> np.ndarray:
        """Return the number of known answers to each query."""
        return sparse.get_entries(self.tail_counts, queries.head, queries.relation)

    @cached_property
    def tail_counts(self) -> Matrix:
        """The number of known answers, of shape (entity_count, directed_relation_count)."""
        shape = self.entity_count, self.directed_relation_count
        return sparse.build_matrix(self.edges.head, self.edges.relation, 1, shape)

    @cached_property
    def answer_frequencies(self) -> Matrix:
        """How often each entity is the tail of each relation, of shape (directed_relation_count, entity_count)."""
        return self.tail_counts.T.tocsr()[np.arange(self.directed_relation_count) ^ 1]

    @cached_property
    def relation_sizes(self) -> np.ndarray:
        """The number of edges of each directed relation."""
        return np.bincount(self.edges.relation, minlength=self.directed_relation_count)

    @cached_property
    def functionality(self) -> np.ndarray:
        """For each directed relation, the proportion of its heads that have exactly one tail."""
        counts = self.tail_counts
        single_tail_counts = np.bincount(counts.indices, counts.data == 1, self.directed_relation_count)
        return single_tail_counts / sparse.count_per_column(counts).clip(1)

    @cached_property
    def functional_mask(self) -> np.ndarray:
        """Whether nearly all heads of each directed relation have exactly one tail."""
        head_counts = sparse.count_per_column(self.tail_counts)
        return (self.functionality >= MIN_FUNCTIONALITY) & (head_counts >= MIN_FUNCTIONAL_HEAD_COUNT)


@compile_kernel
def find_edge_range(edge_offsets: KernelArray, relations: KernelArray, node: int, relation: int) -> tuple[int, int]:
    """Binary-search the edges of `node` for those of the directed `relation`, and return their (start, stop)."""
    node_stop = edge_offsets[node + 1]
    low = edge_offsets[node]
    high = node_stop
    while low < high:
        middle = (low + high) >> 1
        if relations[middle] < relation:
            low = middle + 1
        else:
            high = middle
    if low == node_stop or relations[low] != relation:
        return low, low
    start = low
    high = node_stop
    while low < high:
        middle = (low + high) >> 1
        if relations[middle] <= relation:
            low = middle + 1
        else:
            high = middle
    return start, low
