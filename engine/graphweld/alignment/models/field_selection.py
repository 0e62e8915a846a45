"""Decides which fields are evidence, and which hold names.

A constant field and a copy of a field are left out. A field that may be a surrogate key is withheld until links that
were found without it show that the sources share it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.models.inputs import NAME_FIELD, AlignmentProblem, GraphArrays, ValueArrays
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.ml.value_kind import ValueKind
from graphweld.runtime.parallel import run_in_threads

MIN_CONSTANT_FRACTION = 0.95  # of the entities that have values; a rarer field is informative by its presence
MIN_KEY_UNIQUENESS = 0.95  # distinct values per value
MIN_KEY_SIZE = 5  # values; fewer are distinct by chance
MIN_KEY_DIGIT_FRACTION = 0.3  # of a key's characters
MAX_SERIAL_GAP = 20  # the median gap between the numbers of a serial key, in multiples of their increment
MIN_SHARED_KEY_FRACTION = 0.002  # of a random key's values, which occur in the other source if the key is shared
MIN_KEY_AGREEMENT = 0.8  # of the links that have a withheld key, for it to be admitted
MIN_KEY_AGREEMENT_COUNT = 3
MIN_NAME_UNIQUENESS = 0.2  # a column `title` with fewer distinct values per value holds a form of address
MIN_ALIAS_AGREEMENT = 0.5  # of the links that have a field, in which it equals the counterpart's name
MIN_ALIAS_AGREEMENT_COUNT = 10
MIN_ALIAS_UNIQUENESS = 0.9
MAX_SAMPLED_LINKS = 3000


class SelectedGraph(NamedTuple):
    graph: GraphArrays  # with only the selected values, and with all names in NAME_FIELD
    source_rows: np.ndarray  # for each of its values, the row in the original `GraphArrays.values`


@dataclass
class _FieldRoles:
    """Masks of shape (field_count,), for one graph."""

    graph: GraphArrays
    redundant_mask: np.ndarray
    withheld_mask: np.ndarray
    name_mask: np.ndarray  # the fields whose values are moved to NAME_FIELD
    possible_name_mask: np.ndarray

    def select_graph(self, is_deduplication: bool) -> SelectedGraph:
        graph = self.graph
        rows = np.flatnonzero(~(self.redundant_mask | self.withheld_mask)[graph.values[:, 1]])
        if is_deduplication:
            return SelectedGraph(replace(graph, values=graph.values[rows]), rows)
        entity_ids, field_ids, value_ids, _ = graph.values[rows].T
        is_name = self.name_mask[field_ids] | (field_ids == NAME_FIELD)
        first_indices = np.unique(Pairs.from_arrays(entity_ids, value_ids).keys[is_name], return_index=True)[1]
        source_rows = np.concatenate([rows[is_name][first_indices], rows[~is_name]])
        values = graph.values[source_rows]
        values[: len(first_indices), 1] = NAME_FIELD
        return SelectedGraph(replace(graph, values=values, name_field_mask=self.name_mask.copy()), source_rows)


class FieldSelector:
    """The roles of the fields of one problem. Sides are numbered 0 (left) and 1 (right)."""

    def __init__(self, problem: AlignmentProblem) -> None:
        self._is_deduplication = problem.is_deduplication
        self._values = problem.values
        if problem.is_deduplication:
            self._roles = [_assign_roles(problem.left, None, problem.values)]
        else:
            graph_pairs = (problem.left, problem.right), (problem.right, problem.left)
            self._roles = run_in_threads(partial(_assign_roles, *graphs, problem.values) for graphs in graph_pairs)

    def select_graphs(self) -> tuple[SelectedGraph, SelectedGraph]:
        """Return the left and the right graph, which are one object in deduplication."""
        selected = [roles.select_graph(self._is_deduplication) for roles in self._roles]
        return selected[0], selected[-1]

    def get_withheld_fields(self, side: int) -> np.ndarray:
        return np.flatnonzero(self._roles[side].withheld_mask)

    def get_name_fields(self, side: int) -> np.ndarray:
        return np.flatnonzero(self._roles[side].name_mask)

    def revise_roles(self, links: Pairs) -> bool:
        """Admit the keys that agree in `links`, and find further names. Returns whether the selection has changed."""
        if links.size < MIN_KEY_AGREEMENT_COUNT:
            return False
        links = links.take(slice(None, None, links.size // MAX_SAMPLED_LINKS + 1))
        has_changed = False
        for roles, other, side_links in zip(
            self._roles, reversed(self._roles), (links, links.swap_sides()), strict=True
        ):
            rows, other_rows = (
                graph.values[(graph.values[:, 3] == 0) & np.isin(graph.values[:, 0], entity_ids)]
                for graph, entity_ids in ((roles.graph, side_links.left), (other.graph, side_links.right))
            )
            field_count = len(roles.name_mask)
            agreeing, total = self._count_agreement(rows, other_rows, side_links, field_count)
            admitted_mask = (agreeing >= MIN_KEY_AGREEMENT * total) & (agreeing >= MIN_KEY_AGREEMENT_COUNT)
            admitted_mask &= roles.withheld_mask
            roles.withheld_mask &= ~admitted_mask

            other_names = other_rows[other.name_mask[other_rows[:, 1]] | (other_rows[:, 1] == NAME_FIELD)]
            agreeing, total = self._count_agreement(rows, other_names, side_links, field_count)
            alias_mask = (agreeing >= MIN_ALIAS_AGREEMENT * total) & (agreeing >= MIN_ALIAS_AGREEMENT_COUNT)
            alias_mask &= roles.possible_name_mask & ~roles.name_mask
            roles.name_mask |= alias_mask
            has_changed |= bool(admitted_mask.any() or alias_mask.any())
        return has_changed

    def _count_agreement(
        self, rows: np.ndarray, other_rows: np.ndarray, links: Pairs, field_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count, for each field, the links in which it has one of the counterpart's values, and all that have it.

        `rows` and `other_rows` are from the `values` of the left and the right entities of `links`.
        """
        normalized = self._values.normalized
        side = pl.DataFrame({"left": rows[:, 0], "field": rows[:, 1], "text": normalized.gather(rows[:, 2])})
        other = pl.DataFrame({"right": other_rows[:, 0], "text": normalized.gather(other_rows[:, 2])})
        compared = side.join(pl.DataFrame({"left": links.left, "right": links.right}), on="left")
        agreeing, total = (
            np.bincount(
                compared.join(other, on=columns, how="semi").unique(["left", "field"])["field"], minlength=field_count
            )
            for columns in (["right", "text"], ["right"])
        )
        return agreeing, total


def _assign_roles(graph: GraphArrays, other_graph: GraphArrays | None, values: ValueArrays) -> _FieldRoles:
    statistics = _compute_field_statistics(graph, values)
    withheld_mask = _find_possible_surrogates(graph, other_graph, values, statistics)
    uniqueness = pl.col("distinct_count") / pl.col("size")
    is_text = (pl.col("field") != NAME_FIELD) & (pl.col("digit_fraction") < MIN_KEY_DIGIT_FRACTION)
    name_mask = (
        statistics.select(is_text & (uniqueness >= MIN_NAME_UNIQUENESS) & (pl.col("named_fraction") < 0.5))
        .to_series()
        .to_numpy()
        & graph.name_field_mask
    )
    # If the entities have names already, a field with repeated values refers to other entities.
    has_names = (pl.col("named_fraction") >= 0.5) | bool(name_mask.any() or graph.name_part_mask.any())
    possible_name_mask = statistics.select(is_text & (~has_names | (uniqueness >= MIN_ALIAS_UNIQUENESS))).to_series()
    redundant_mask = _find_redundant_fields(graph, statistics, withheld_mask)
    return _FieldRoles(graph, redundant_mask, withheld_mask, name_mask, possible_name_mask.to_numpy())


def _compute_field_statistics(graph: GraphArrays, values: ValueArrays) -> pl.DataFrame:
    """Return one row for each field, in the order of their ids."""
    rows = pl.DataFrame(graph.values, ["entity", "field", "value", "depth"], orient="row")
    value_ids = graph.values[:, 2]
    named_ids = graph.values[graph.values[:, 1] == NAME_FIELD, 0]
    rows = rows.with_columns(
        is_named=(np.bincount(named_ids, minlength=len(graph)) > 0)[graph.values[:, 0]],
        digit_count=values.normalized.str.count_matches(r"\d").gather(value_ids),
        length=values.normalized.str.len_bytes().gather(value_ids),
        is_code=(values.kind[value_ids] == ValueKind.TEXT) | (values.coordinates[value_ids, 0] % 1 == 0),
        is_date=values.kind[value_ids] == ValueKind.DATE,
    )
    statistics = rows.group_by("field").agg(
        size=pl.len(),
        entity_count=pl.col("entity").n_unique(),
        distinct_count=pl.col("value").n_unique(),
        digit_fraction=pl.sum("digit_count") / pl.sum("length"),
        code_fraction=(pl.col("is_code") & ~pl.col("is_date")).mean(),
        named_fraction=pl.mean("is_named"),
        depth=pl.min("depth"),
        content_hash=pl.struct("entity", "value").hash().sum(),
    )
    fields = pl.DataFrame({"field": np.arange(len(graph.shared_field_ids), dtype=graph.values.dtype)})
    return fields.join(statistics, on="field", how="left", maintain_order="left").fill_null(0)


def _find_redundant_fields(graph: GraphArrays, statistics: pl.DataFrame, withheld_mask: np.ndarray) -> np.ndarray:
    """Mask the fields that repeat another field, or have one value for all entities, unless no field has more."""
    described_count = np.count_nonzero(graph.value_mask)
    statistics = statistics.with_columns(is_name=graph.name_field_mask, is_withheld=withheld_mask)
    is_name_field = pl.col("field") == NAME_FIELD
    is_constant = (pl.col("distinct_count") == 1) & (pl.col("size") >= MIN_CONSTANT_FRACTION * described_count)
    is_constant &= ((pl.col("distinct_count") >= MIN_KEY_SIZE) & ~pl.col("is_withheld")).any()
    originals = statistics.sort(~is_name_field, ~pl.col("is_name"), "depth", "field").unique(
        "content_hash", keep="first"
    )
    is_copy = ~pl.col("field").is_in(originals["field"].implode())
    return statistics.select((is_constant | is_copy) & ~is_name_field).to_series().to_numpy()


def _find_possible_surrogates(
    graph: GraphArrays, other_graph: GraphArrays | None, values: ValueArrays, statistics: pl.DataFrame
) -> np.ndarray:
    """Mask the fields of unique numbers or codes that are serial, or whose values the other source does not have.

    In deduplication there is no `other_graph`, and a code that is no surrogate has repeated values.
    """
    keys = statistics.filter(
        pl.col("field") != NAME_FIELD,
        pl.col("size") >= MIN_KEY_SIZE,
        pl.col("size") == pl.col("entity_count"),
        pl.col("distinct_count") >= (MIN_KEY_UNIQUENESS if other_graph else 1) * pl.col("size"),
        pl.col("digit_fraction") >= MIN_KEY_DIGIT_FRACTION,
        pl.col("code_fraction") >= MIN_KEY_UNIQUENESS,
        pl.col("depth") == 0,
    )["field"]
    surrogate_mask = np.zeros(len(statistics), bool)
    surrogate_mask[keys] = True
    if other_graph is None or keys.is_empty():
        return surrogate_mask
    other_value_ids = sparse.sort_unique(other_graph.values[:, 2])
    other_texts = values.normalized.gather(other_value_ids)
    other_texts = other_texts.filter(other_texts.str.contains(r"\d"))
    other_codes = pl.concat([other_texts.str.replace_all(" ", ""), other_texts.str.split(" ").explode()])
    other_codes = other_codes.filter(other_codes.str.contains(r"\d")).unique().implode()
    offsets = np.searchsorted(graph.values[:, 1], np.arange(len(statistics) + 1))
    for field_id in keys:
        texts = values.normalized.gather(graph.values[offsets[field_id] : offsets[field_id + 1], 2])
        shared_fraction = texts.str.replace_all(" ", "").is_in(other_codes).sum() / len(texts)
        surrogate_mask[field_id] = shared_fraction < MIN_SHARED_KEY_FRACTION or _is_serial(texts)
    return surrogate_mask


def _is_serial(texts: pl.Series) -> bool:
    """Tell whether `texts` end in numbers that are so dense that another source would have the same ones by chance.

    >>> _is_serial(pl.Series(["c 10", "c 20", "c 40"])), _is_serial(pl.Series(["5821", "90417", "13"]))
    (True, False)
    """
    numbers = texts.str.extract(r"^\D*(\d{1,18})$").cast(pl.Int64).drop_nulls().unique().sort().to_numpy()
    if len(numbers) < MIN_KEY_UNIQUENESS**2 * len(texts):
        return False
    gaps = np.diff(numbers)
    return bool(np.median(gaps) <= MAX_SERIAL_GAP * np.gcd.reduce(gaps))
