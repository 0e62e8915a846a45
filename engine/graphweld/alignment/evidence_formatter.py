"""Formats the aligner's attribution of each pair as `Reason` objects."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph
from graphweld.alignment.models.attribution import PairAttribution
from graphweld.alignment.models.feature_priors import (
    CLASS_GROUP,
    EMBEDDING_GROUP,
    INTERCEPT_GROUP,
    LOOKALIKE_GROUP,
    NAME_GROUP,
    NEIGHBOUR_GROUP,
)
from graphweld.alignment.models.field_comparison import ValueContributions
from graphweld.alignment.models.inputs import NAME_FIELD_PAIR
from graphweld.evidence import Reason
from graphweld.linkage.explanation import MIN_REPORTED_LOG_ODDS, format_runners_up
from graphweld.linkage.models.pairs import Pairs
from graphweld.rdf.vocabulary import get_local_name

MAX_VALUE_LENGTH = 80  # characters
COMPETITION_LABEL = "rivals"
LOOKALIKE_DETAIL = "an identifying field differs, which it seldom does in a match"


class LinkEvidenceFormatter:
    """`lexical_forms` holds the source's text of each row of the left and the right `GraphArrays.values`."""

    def __init__(self, left: EntityGraph, right: EntityGraph, lexical_forms: tuple[pl.Series, pl.Series]) -> None:
        self._left = left
        self._right = right
        self._lexical_forms = lexical_forms

    def list_reasons(self, pairs: Pairs, attribution: PairAttribution, scored_pairs: Pairs) -> list[list[Reason]]:
        """Return each pair's reasons by descending absolute weight, followed by the prior and the competition.

        `scored_pairs` are those that `attribution.runner_up_indices` refers to.
        """
        reason_lists: list[list[Reason]] = [[] for _ in range(pairs.size)]

        def append_reasons(label: str, rows: Iterable[int], weights: np.ndarray, details: Iterable[str]) -> None:
            for row, reason in zip(rows, _create_shared_reasons(label, weights, details), strict=True):
                reason_lists[row].append(reason)

        for contributions in attribution.value_contributions:
            if contributions.fields != NAME_FIELD_PAIR:
                label = self._format_field_label(*contributions.fields)
                details = self._format_values(contributions)
                append_reasons(label, contributions.pair_indices.tolist(), contributions.weights, details)
        details_by_group = self._format_group_details(pairs, attribution)
        for group, log_odds in attribution.group_log_odds.items():
            if group != INTERCEPT_GROUP:
                rows = _find_reported_rows(log_odds).tolist()
                detail_by_row = details_by_group.get(group, {})
                append_reasons(group, rows, log_odds[rows], (detail_by_row.get(row, "") for row in rows))
        for reasons in reason_lists:
            reasons.sort(key=lambda reason: -abs(reason.weight or 0))

        all_rows = range(pairs.size)
        append_reasons(INTERCEPT_GROUP, all_rows, attribution.group_log_odds[INTERCEPT_GROUP], [""] * pairs.size)
        if attribution.competition_log_odds is not None and attribution.runner_up_indices is not None:
            runners_up = format_runners_up(
                self._left.iris, self._right.iris, pairs, attribution.runner_up_indices, scored_pairs
            )
            append_reasons(COMPETITION_LABEL, all_rows, attribution.competition_log_odds, runners_up)
        return reason_lists

    def _format_group_details(self, pairs: Pairs, attribution: PairAttribution) -> dict[str, dict[int, str]]:
        """Return the details of the feature groups that have any, by row of `pairs`."""
        details_by_group = {CLASS_GROUP: self._format_classes(pairs, attribution)}
        lookalike_rows = _find_reported_rows(attribution.group_log_odds[LOOKALIKE_GROUP]).tolist()
        details_by_group[LOOKALIKE_GROUP] = dict.fromkeys(lookalike_rows, LOOKALIKE_DETAIL)
        neighbour_details = self._format_neighbours(attribution)
        if NEIGHBOUR_GROUP in attribution.group_log_odds:
            details_by_group[NEIGHBOUR_GROUP] = neighbour_details
        else:  # a neural method, whose embedding stands for the neighbourhood
            details_by_group[EMBEDDING_GROUP] = {
                row: f"linked neighbours: {detail}" for row, detail in neighbour_details.items()
            }
        for contributions in attribution.value_contributions:
            if contributions.fields == NAME_FIELD_PAIR:
                rows = contributions.pair_indices.tolist()
                details_by_group[NAME_GROUP] = dict(zip(rows, self._format_values(contributions), strict=True))
        return details_by_group

    def _format_field_label(self, left_field: int, right_field: int) -> str:
        field_names = format_path(self._left.fields[left_field]), format_path(self._right.fields[right_field])
        return "value of " + " ~ ".join(dict.fromkeys(field_names))

    def _format_values(self, contributions: ValueContributions) -> list[str]:
        left_forms, right_forms = self._lexical_forms
        return format_text_pairs(
            left_forms.gather(contributions.left_rows), right_forms.gather(contributions.right_rows), quote='"'
        )

    def _format_neighbours(self, attribution: PairAttribution) -> dict[int, str]:
        if attribution.rarest_shared_neighbours is None or attribution.shared_neighbour_counts is None:
            return {}
        rows, neighbours = attribution.rarest_shared_neighbours
        left_names, right_names = self._display_names
        names = format_text_pairs(left_names.gather(neighbours.left), right_names.gather(neighbours.right))
        table = pl.DataFrame({"row": rows, "name": pl.Series(names, dtype=pl.String)})
        names_by_row = dict(table.group_by("row").agg(pl.col("name").str.join("; ")).iter_rows())
        return {
            row: f"{count} in common ({names_by_row[row]})" if count else "none in common"
            for row, count in enumerate(attribution.shared_neighbour_counts.tolist())
        }

    def _format_classes(self, pairs: Pairs, attribution: PairAttribution) -> dict[int, str]:
        rows = _find_reported_rows(attribution.group_log_odds[CLASS_GROUP])
        if not len(rows):
            return {}
        left_names, right_names = self._class_names
        details = format_text_pairs(left_names.gather(pairs.left[rows]), right_names.gather(pairs.right[rows]))
        return {
            row: f"{detail}, which are kept apart" if attribution.disjoint_mask[row] else detail
            for row, detail in zip(rows.tolist(), details, strict=True)
        }

    @cached_property
    def _display_names(self) -> list[pl.Series]:
        """Each entity's label, or else the last segment of its IRI."""
        return [
            graph.labels.fill_null(graph.iris.str.extract(r"([^/#]*)[/#]*$")) for graph in (self._left, self._right)
        ]

    @cached_property
    def _class_names(self) -> list[pl.Series]:
        return [_list_rarest_class_names(graph) for graph in (self._left, self._right)]


def _create_shared_reasons(label: str, weights: np.ndarray, details: Iterable[str]) -> Iterator[Reason]:
    """Yield a reason for each weight and detail. Equal details and equal reasons are one object, to save memory."""
    shared_details: dict[str, str] = {}
    shared_reasons: dict[Reason, Reason] = {}
    for weight, detail in zip(weights.tolist(), details, strict=True):
        reason = Reason(label, weight, shared_details.setdefault(detail, detail))
        yield shared_reasons.setdefault(reason, reason) if weight else reason  # 0.0 equals -0.0, but prints differently


def _find_reported_rows(log_odds: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.abs(log_odds) >= MIN_REPORTED_LOG_ODDS)


def _list_rarest_class_names(graph: EntityGraph) -> pl.Series:
    rarest_types = graph.types.sort(pl.len().over("class"), "class").unique("entity", keep="first")
    class_names = pl.Series([get_local_name(iri) for iri in graph.classes], dtype=pl.String)
    entity_class_names = pl.repeat("none", len(graph.iris), eager=True)
    return entity_class_names.scatter(rarest_types["entity"], class_names.gather(rarest_types["class"]))


def _truncate_texts(texts: pl.Series) -> pl.Series:
    is_long = texts.str.len_chars() > MAX_VALUE_LENGTH
    return pl.select(pl.when(is_long).then(texts.str.head(MAX_VALUE_LENGTH) + "…").otherwise(texts)).to_series()


def format_text_pairs(left_texts: pl.Series, right_texts: pl.Series, quote: str = "") -> list[str]:
    """Return `left ~ right` for each pair of texts, or the one text if both are equal."""
    left_quoted = quote + _truncate_texts(left_texts) + quote
    right_quoted = quote + _truncate_texts(right_texts) + quote
    formatted = pl.when(left_texts == right_texts).then(left_quoted).otherwise(left_quoted + " ~ " + right_quoted)
    return pl.select(formatted).to_series().to_list()


def format_path(path: str) -> str:
    """Abbreviate a property path to its local names.

    >>> format_path("^<http://example.org/author> <http://example.org/title>"), format_path("")
    ('^author/title', 'name')
    """
    steps = (("^" if step.startswith("^") else "") + get_local_name(step.strip("^<>")) for step in path.split())
    return "/".join(steps) or "name"
