"""The arrays that an aligner is fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from graphweld.linkage.models.pairs import PairConstraints
from graphweld.ml.sparse import Matrix, get_row_indices

NAME_FIELD = 0  # the id of the field that holds an entity's names, in every graph
NAME_FIELD_PAIR = NAME_FIELD, NAME_FIELD

# One array for the left graph and one for the right, each of shape (entity_count,).
EntityArrays: TypeAlias = tuple[np.ndarray, np.ndarray]
# One matrix for the left graph and one for the right, with the same columns.
MatrixPair: TypeAlias = tuple[Matrix, Matrix]


@dataclass
class ValueArrays:
    """The distinct literal values of both graphs. A value id is a row index."""

    normalized: pl.Series  # lower-case ASCII words
    kind: np.ndarray  # (value_count,): a ValueKind
    coordinates: np.ndarray  # (value_count, 2): a number or a day in column 0, or latitude and longitude
    trigrams: Matrix  # values × character trigrams
    words: Matrix  # values × words
    numeric_word_mask: np.ndarray  # (word_count,): the word is a number
    code_word_mask: np.ndarray  # (word_count,): the word mixes letters and digits, as a model number does
    vocabulary: pl.Series  # the words, sorted


@dataclass
class GraphArrays:
    """One graph, whose length is its entity count.

    A field is a property path from an entity to its values. A value's depth is the number of other entities on that
    path. The `shared_…_ids` map this graph's ids to ids that are equal in both graphs for terms with the same name.
    """

    linkable_mask: np.ndarray  # (entity_count,)
    edges: np.ndarray  # rows of (head, relation, tail)
    types: Matrix  # entities × classes
    values: np.ndarray  # rows of (entity, field, value id, depth), sorted by field, entity and value id
    shared_relation_ids: np.ndarray
    shared_field_ids: np.ndarray
    shared_class_ids: np.ndarray
    name_field_mask: np.ndarray  # (field_count,): the field is a property with a name such as `name` or `title`
    name_part_mask: np.ndarray  # (field_count,): likewise for a part of a name, such as `surname`

    def __len__(self) -> int:
        return len(self.linkable_mask)

    @cached_property
    def original_ids(self) -> np.ndarray:
        """For each entity, the lowest id among the entities with the same values, classes and outgoing edges."""
        type_rows = np.column_stack([get_row_indices(self.types), self.types.indices])
        hashes = self.linkable_mask.astype(np.uint64)
        for salt, rows in enumerate((self.values, self.edges, type_rows)):
            np.add.at(hashes, rows[:, 0], pl.DataFrame(rows[:, 1:], orient="row").hash_rows(salt).to_numpy())
        _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return first_indices[inverse].astype(np.int32)

    @cached_property
    def value_mask(self) -> np.ndarray:
        """The entities that have any value."""
        return np.bincount(self.values[:, 0], minlength=len(self)) > 0

    @cached_property
    def connected_fraction(self) -> float:
        """The fraction of the entities that have an edge."""
        return np.count_nonzero(np.bincount(self.edges[:, [0, 2]].ravel())) / max(len(self), 1)

    @cached_property
    def distinct_mask(self) -> np.ndarray:
        """The first of each set of identical entities. Counting only those, copies do not make a value look common."""
        return self.original_ids == np.arange(len(self))


@dataclass(frozen=True)
class AlignmentProblem:
    """Two graphs to align, or one to deduplicate if `left is right`."""

    left: GraphArrays
    right: GraphArrays
    values: ValueArrays
    constraints: PairConstraints

    @property
    def is_deduplication(self) -> bool:
        return self.left is self.right

    @property
    def has_mostly_values(self) -> bool:
        """Whether most linkable entities of both graphs have a name or another value."""
        return all(
            2 * graph.value_mask[graph.linkable_mask].sum() > graph.linkable_mask.sum()
            for graph in (self.left, self.right)
        )
