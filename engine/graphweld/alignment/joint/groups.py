"""Groups of sources whose entities have been linked with each other, and which are compared as one source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph, normalize_term_names
from graphweld.alignment.joint.pooling import PoolPart, pool_graphs
from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.inputs import NAME_FIELD


@dataclass(frozen=True)
class SourceGroup:
    """The sources with `source_indices`. Each of `graphs` has the pooled paths of its fields in `field_paths`."""

    source_indices: tuple[int, ...]
    graphs: tuple[EntityGraph, ...]
    field_paths: tuple[pl.Series, ...]
    key_fields: frozenset[str] = frozenset()  # possible surrogate keys, which are never pooled with another field

    @classmethod
    def from_source(cls, source_index: int, graph: EntityGraph) -> Self:
        return cls((source_index,), (graph,), (graph.fields,))

    def pool_clusters(self, find_representatives: Callable[[pl.Series], pl.Series]) -> Self:
        """Return the group with one graph, which has an entity for each cluster."""
        parts = [
            PoolPart(graph, find_representatives(graph.iris), paths)
            for graph, paths in zip(self.graphs, self.field_paths, strict=True)
        ]
        if len(parts) == 1 and parts[0].iris.equals(self.graphs[0].iris):
            return self
        graph = pool_graphs(parts, sorted(self.key_fields))
        return replace(self, graphs=(graph,), field_paths=(graph.fields,))


def join_groups(groups: Sequence[SourceGroup], aligner: Aligner) -> SourceGroup:
    """Join two pooled groups. The fields that `aligner` found to correspond become one, as do those with one name."""
    left, right = (group.graphs[0] for group in groups)
    selector = aligner.field_selector
    paths = [left.fields.to_list(), right.fields.to_list()]
    key_fields = set(groups[0].key_fields | groups[1].key_fields)
    unpaired_fields = []
    for side, side_paths in enumerate(paths):
        withheld_ids = selector.get_withheld_fields(side).tolist()
        key_fields.update(side_paths[field_id] for field_id in withheld_ids)
        name_ids = selector.get_name_fields(side).tolist()
        for field_id in name_ids:
            side_paths[field_id] = ""
        unpaired_fields.append(set(range(len(side_paths))) - {NAME_FIELD, *name_ids, *withheld_ids})

    _, *equally_named_ids = np.intersect1d(
        normalize_term_names(left.fields).to_numpy(), normalize_term_names(right.fields).to_numpy(), return_indices=True
    )
    for left_id, right_id in [*aligner.features.list_field_pairs(), *zip(*equally_named_ids, strict=True)]:
        if left_id in unpaired_fields[0] and right_id in unpaired_fields[1]:
            unpaired_fields[0].remove(left_id)
            unpaired_fields[1].remove(right_id)
            paths[1][right_id] = paths[0][left_id]
            key_fields.discard(paths[0][left_id])  # a key that the sources share
    return SourceGroup(
        groups[0].source_indices + groups[1].source_indices,
        (left, right),
        tuple(pl.Series(side_paths, dtype=pl.String) for side_paths in paths),
        frozenset(key_fields),
    )
