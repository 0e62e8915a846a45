"""The integer-encoded input of the relation classifiers: a graph with classes, its literals, and entity pairs.

Relation r has two directed relations: 2r from subject to object, and 2r + 1 from object to subject.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphweld.completion.models.triple_index import TripleIndex, Triples
from graphweld.ml import sparse
from graphweld.ml.sparse import Matrix

SUBJECT_SIDE = 0
OBJECT_SIDE = 1


class EntityPairs(NamedTuple):
    """Ordered pairs of entity ids, as int32 arrays of shape (pair_count,).

    The features of `head` ignore its edges to `head_masked_neighbour`, and likewise for `tail`. The masked neighbour is
    normally the other entity of the pair, so that the relation to predict is not among the features.
    """

    head: np.ndarray
    tail: np.ndarray
    head_masked_neighbour: np.ndarray
    tail_masked_neighbour: np.ndarray

    @classmethod
    def from_arrays(cls, head: np.ndarray, tail: np.ndarray) -> "EntityPairs":
        """Build pairs in which the edges between `head` and `tail` are masked."""
        return cls(*(np.asarray(column, np.int32) for column in (head, tail, tail, head)))

    @property
    def size(self) -> int:
        return len(self.head)

    def take(self, index: np.ndarray | slice) -> "EntityPairs":
        return EntityPairs(*(column[index] for column in self))

    def concatenate(self, *batches: "EntityPairs") -> "EntityPairs":
        return EntityPairs(*map(np.concatenate, zip(self, *batches, strict=True)))

    def assign_folds(self, fold_count: int) -> np.ndarray:
        """Hash each pair to an id below `fold_count`. Duplicates and the reversed pair get the same id."""
        smaller_ids = np.minimum(self.head, self.tail).astype(np.int64)
        larger_ids = np.maximum(self.head, self.tail).astype(np.int64)
        return (smaller_ids * 2_654_435_761 + larger_ids * 40_503) % 1_000_003 % fold_count


@dataclass
class TypedGraph:
    """The triples between entities, and the classes of the entities. Classes have entity ids too."""

    index: TripleIndex  # without the rdf:type triples
    types: Matrix  # (entity_count, entity_count): 1 where the column is a stated class of the row

    @property
    def unknown_entity_id(self) -> int:
        """The last entity id. It has no triples, and represents every IRI that is not in the graph."""
        return self.index.entity_count - 1

    @property
    def relation_count(self) -> int:
        return self.index.directed_relation_count // 2

    def count_triples_per_relation(self) -> np.ndarray:
        """Return the number of triples of each relation, of shape (relation_count,)."""
        return np.bincount(self.index.edges.relation, minlength=self.index.directed_relation_count)[::2]

    def find_connecting_relations(self, pairs: EntityPairs) -> Matrix:
        """Return a (pair_count, directed_relation_count) matrix with 1 for each edge from the head to the tail."""
        tail_counts = self.index.tail_counts
        pair_indices, entry_indices = sparse.find_row_entries(tail_counts, pairs.head)
        relations = tail_counts.indices[entry_indices]
        is_edge = self.index.contains(
            Triples.from_arrays(pairs.head[pair_indices], relations, pairs.tail[pair_indices])
        )
        shape = pairs.size, self.index.directed_relation_count
        return sparse.build_incidence_matrix(pair_indices[is_edge], relations[is_edge], shape)

    def has_known_entity(self, pairs: EntityPairs) -> np.ndarray:
        """Return a mask of the pairs of which at least one entity is in the graph."""
        return np.minimum(pairs.head, pairs.tail) != self.unknown_entity_id


class LiteralFeatures(NamedTuple):
    """The literal values of a subset of the entities. Each matrix has a row for every entity id."""

    properties: Matrix  # (entity_count, property_count): 1 where the entity has a value
    tokens: Matrix  # 1 in column token_id * property_count + property_id where a value contains the token
    numbers: np.ndarray  # (entity_count, numeric_property_count); NaN if missing; a date is its ordinal, in days
    numeric_property_ids: np.ndarray  # the property of each column of `numbers`
    is_date: np.ndarray  # for each column of `numbers`
