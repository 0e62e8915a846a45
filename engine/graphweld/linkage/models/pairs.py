"""Batches of entity pairs, and the constraints on which of them may be links."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """Parallel arrays of shape (size,), with one row for each pair of a left and a right entity.

    `pairs[0]` and `pairs[1]` select a side by its index. `len(pairs)` counts the fields; `size` counts the pairs.
    "Sorted" pairs are in ascending order of `keys`.

    >>> pairs = Pairs.from_arrays([1, 0], [2, 5])
    >>> Pairs.from_keys(np.sort(pairs.keys)).right.tolist()
    [5, 2]
    """

    left: np.ndarray  # int32 entity ids
    right: np.ndarray  # int32 entity ids
    weight: np.ndarray  # the match probability, unless a function documents another meaning

    @classmethod
    def from_arrays(cls, left: object = (), right: object = (), weight: object = 1.0) -> "Pairs":
        """Convert two sequences of ids, which are empty by default. `weight` is a scalar or a sequence."""
        left_ids = np.asarray(left, np.int32)
        return cls(left_ids, np.asarray(right, np.int32), np.full(len(left_ids), weight, np.float64))

    @classmethod
    def from_keys(cls, keys: np.ndarray, weight: object = 1.0) -> "Pairs":
        """Unpack the `keys` of pairs."""
        return cls.from_arrays(keys >> 32, keys & 0xFFFFFFFF, weight)

    @property
    def keys(self) -> np.ndarray:
        """Each pair packed into an int64, which orders by left and then by right id. The ids must be non-negative."""
        return self.left.astype(np.int64) << 32 | self.right

    @property
    def unordered_keys(self) -> np.ndarray:
        """The `keys` with the lower id of each pair on the left, for pairs within one source."""
        return np.minimum(self.keys, self.swap_sides().keys)

    @property
    def size(self) -> int:
        return len(self.left)

    def take(self, index: np.ndarray | slice) -> "Pairs":
        """Return the pairs that an index array, a Boolean mask or a slice selects."""
        return Pairs(self.left[index], self.right[index], self.weight[index])

    def swap_sides(self) -> "Pairs":
        return Pairs(self.right, self.left, self.weight)

    def concatenate(self, *batches: "Pairs") -> "Pairs":
        """Append `batches`, without sorting or removing duplicates."""
        return Pairs(*map(np.concatenate, zip(self, *batches, strict=True)))


def _allow_all_pairs(pairs: Pairs) -> np.ndarray:
    return np.zeros(pairs.size, bool)


@dataclass
class PairConstraints:
    """The prior knowledge that a linkage model receives. By default there is none."""

    must_link: Pairs = field(default_factory=Pairs.from_arrays)  # certain links
    seeds: Pairs = field(default_factory=Pairs.from_arrays)  # very probable links, which strong evidence can overrule
    answers: Pairs = field(default_factory=Pairs.from_arrays)  # review decisions, sorted: 1 if accepted, 0 if rejected
    find_cannot_link: Callable[[Pairs], np.ndarray] = _allow_all_pairs  # returns a mask of the forbidden pairs
    # In deduplication, an id for each entity. Those with equal ids may be linked, and are forbidden the same others.
    # None if no pair is forbidden.
    constraint_ids: np.ndarray | None = None
