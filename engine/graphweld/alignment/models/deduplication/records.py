"""The distinct records of one source, and the fields by which they are compared."""

from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.models.inputs import NAME_FIELD, GraphArrays
from graphweld.linkage.models.pairs import Pairs

MAX_FIELD_COUNT = 40
MIN_DEPENDENT_FRACTION = 0.98  # of the sibling pairs, which share the value of a field that their parent determines
MIN_SIBLING_FRACTION = 0.5  # of the entities with a field, which must have a sibling to show such a dependency


class FieldDescription(NamedTuple):
    field_id: int
    is_name: bool  # the field holds a name, or part of one
    is_context: bool  # the field describes a related entity, such as the customer of an invoice


def describe_fields(graph: GraphArrays) -> list[FieldDescription]:
    """Return the fields that several entities have, with an entity's own and the most frequent fields first."""
    rows = pl.DataFrame(graph.values, ["entity", "field", "value", "depth"], orient="row")
    fields = rows.group_by("field").agg(pl.min("depth"), size=pl.col("entity").n_unique()).filter(pl.col("size") > 1)
    fields = fields.sort("depth", -pl.col("size").cast(pl.Int64), "field").head(MAX_FIELD_COUNT)
    descriptions = []
    for field_id, depth, _ in fields.iter_rows():
        is_name = field_id == NAME_FIELD or bool((graph.name_field_mask | graph.name_part_mask)[field_id])
        is_context = depth > 0 or (not is_name and _is_determined_by_parent(graph, field_id))
        descriptions.append(FieldDescription(field_id, is_name, is_context))
    return descriptions


def _is_determined_by_parent(graph: GraphArrays, field_id: int) -> bool:
    """Tell whether the target of some relation determines the field, as a customer does an invoice's address."""
    if not len(graph.edges):
        return False
    start, stop = np.searchsorted(graph.values[:, 1], [field_id, field_id + 1])
    value_ids = np.full(len(graph), -1)
    value_ids[graph.values[start:stop, 0]] = graph.values[start:stop, 2]
    heads, relations, tails = graph.edges[value_ids[graph.edges[:, 0]] >= 0].T
    parent_keys = Pairs.from_arrays(relations, tails).keys
    order = np.argsort(parent_keys, kind="stable")
    is_sibling = np.diff(parent_keys[order]) == 0
    is_equal = np.diff(value_ids[heads[order]]) == 0
    sibling_counts = np.bincount(relations[order][1:], is_sibling)
    equal_counts = np.bincount(relations[order][1:], is_sibling & is_equal)
    has_siblings = sibling_counts >= MIN_SIBLING_FRACTION * np.count_nonzero(value_ids >= 0)
    return bool((has_siblings & (equal_counts >= MIN_DEPENDENT_FRACTION * sibling_counts)).any())
