"""Rules that decide pairs by their values: keys, which link them, and exclusions, which forbid links."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.evidence import Origin, Reason
from graphweld.features.sparql_frames import encode_ids
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.sparse import KernelArray, compile_kernel
from graphweld.statements import Note

_NO_CONFLICT = -1
_HASH_BITS = 40  # a value's key is its field's id, followed by this many bits of its hash
_MAX_EXPLAINED_VALUE_COUNT = 3


class RuleValues(NamedTuple):
    """The values of one source. Entities with the same values may share a row."""

    table: pl.DataFrame  # row; field and value, which are compared; label and text, which show them in evidence
    row_by_entity: np.ndarray  # (entity_count,): non-negative. A row need not occur in `table`.


class ExclusionRule:
    """Forbids a pair whose entities both have values in some field, and share none of them.

    Where `left` and `right` are the same source, the rule is symmetric.
    """

    def __init__(self, origin: Origin, left: RuleValues, right: RuleValues) -> None:
        self.origin = origin
        self._sides = left, right
        self._fields = pl.concat([side.table["field"].unique() for side in self._sides]).unique().sort()
        self._kernel_arrays = []  # each side's row offsets, and its value keys, sorted within each row
        for table, row_by_entity in self._sides:
            field_ids = encode_ids(table["field"], self._fields).to_numpy().astype(np.int64)
            value_hashes = (table["value"].hash().to_numpy() >> np.uint64(64 - _HASH_BITS)).astype(np.int64)
            entries = table.select("row", key=field_ids << _HASH_BITS | value_hashes).sort("row", "key")
            offsets = np.searchsorted(entries["row"].to_numpy(), np.arange(row_by_entity.max(initial=0) + 2))
            self._kernel_arrays += [
                sparse.require_kernel_array(array, np.int64) for array in (offsets, entries["key"].to_numpy())
            ]

    def find_violations(self, pairs: Pairs) -> np.ndarray:
        """Return a mask of the forbidden `pairs`."""
        return self._find_conflicting_fields(pairs) != _NO_CONFLICT

    def hash_left_entities(self) -> np.ndarray:
        """Return a uint64 for each left entity, which is equal for entities with the same values."""
        offsets, keys = self._kernel_arrays[:2]
        cumulative_hashes = np.cumsum(np.append(np.uint64(0), pl.Series(keys).hash().to_numpy()))
        return np.diff(cumulative_hashes[offsets])[self._sides[0].row_by_entity]

    def explain_violation(self, pair: Pairs) -> Reason:
        """Name the field and the values by which the one pair in `pair` is forbidden."""
        field_name = self._fields[int(self._find_conflicting_fields(pair)[0])]
        tables = [
            table.filter(row=int(row_by_entity[pair[side][0]]), field=field_name)
            for side, (table, row_by_entity) in enumerate(self._sides)
        ]
        texts = (", ".join(table["text"].unique().sort().head(_MAX_EXPLAINED_VALUE_COUNT)) for table in tables)
        return Reason(self.origin, None, f"{tables[0]['label'][0]} ({' against '.join(texts)})")

    def _find_conflicting_fields(self, pairs: Pairs) -> np.ndarray:
        field_indices = np.full(pairs.size, _NO_CONFLICT, np.int32)
        rows = (
            sparse.require_kernel_array(values.row_by_entity[pairs[side]], np.int32)
            for side, values in enumerate(self._sides)
        )
        sparse.run_kernel_in_chunks(_fill_conflicting_fields, pairs.size, *rows, *self._kernel_arrays, field_indices)
        return field_indices


@dataclass
class LinkRules:
    """The rules that apply to two sources. By default there are none."""

    exclusions: list[ExclusionRule] = field(default_factory=list)
    key_links: dict[int, str] = field(default_factory=dict)  # by pair key: the declaration and the equal values
    descriptions: list[str] = field(default_factory=list)  # for the summary, such as "2 functional properties"
    notes: Sequence[Note] = ()


@compile_kernel
def _fill_conflicting_fields(
    start: int,
    stop: int,
    left_rows: KernelArray,
    right_rows: KernelArray,
    left_offsets: KernelArray,
    left_keys: KernelArray,
    right_offsets: KernelArray,
    right_keys: KernelArray,
    field_indices: KernelArray,
) -> None:
    """Merge each pair's sorted value keys, and store the first field that both rows have without a common value."""
    for pair in range(start, stop):
        left_entry = left_offsets[left_rows[pair]]
        left_stop = left_offsets[left_rows[pair] + 1]
        right_entry = right_offsets[right_rows[pair]]
        right_stop = right_offsets[right_rows[pair] + 1]
        shared_field = _NO_CONFLICT
        has_agreement = True  # in `shared_field`
        while left_entry < left_stop and right_entry < right_stop:
            left_key = left_keys[left_entry]
            right_key = right_keys[right_entry]
            left_field = left_key >> _HASH_BITS
            if left_field == right_key >> _HASH_BITS and left_field != shared_field:
                if not has_agreement:
                    break
                shared_field = left_field
                has_agreement = False
            if left_key == right_key:
                has_agreement = True
            if left_key <= right_key:
                left_entry += 1
            else:
                right_entry += 1
        if not has_agreement:
            field_indices[pair] = shared_field
