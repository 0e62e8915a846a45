"""Formats the attribution of a cell's link as `Evidence`."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from graphweld.alignment.evidence_formatter import COMPETITION_LABEL, format_path, format_text_pairs
from graphweld.alignment.models.feature_priors import CLASS_GROUP, INTERCEPT_GROUP, LOOKALIKE_GROUP, NAME_GROUP
from graphweld.alignment.models.fellegi_sunter import MISSING_LEVEL
from graphweld.evidence import Evidence, Reason
from graphweld.linkage.explanation import MIN_REPORTED_LOG_ODDS, format_runners_up
from graphweld.ml import sparse
from graphweld.rdf.vocabulary import get_local_name
from graphweld.reconciliation.link_context import LinkContext
from graphweld.reconciliation.models.column_linker import ColumnLinker
from graphweld.reconciliation.models.link_estimation import LinkAttribution, ScoredRecords
from graphweld.reconciliation.models.neighbourhood import split_path
from graphweld.reconciliation.models.record_lookup import NO_NAME

_LOOKALIKE_DETAIL = "a value differs that seldom does in a match, so the cell may name an absent homonym"
_CLASS_DETAIL = "the other cells seldom refer to entities of its kind"
_VARIANT_LABEL = "other cells"
_VARIANT_DETAIL = "a cell with a different text refers to this entity"
_AVAILABLE_DETAIL = "no different cell refers to this entity"
_DECISION_LABEL = "decisions"
_DECISION_DETAIL = "on a row with the same cell"


class CellExplainer:
    def __init__(self, context: LinkContext, linker: ColumnLinker) -> None:
        self._context = context
        self._linker = linker

    def format_field(self, column: int, path: str) -> str:
        """Name a context column, and the path that it is compared with if that has another name."""
        iris = self._context.catalogue.iris
        steps = "/".join("^" * (step % 2) + get_local_name(iris[step // 2]) for step in split_path(path))
        return " ~ ".join(dict.fromkeys([format_path(self._context.column_paths[column]), steps]))

    def build_evidence(self, scored: ScoredRecords, indices: np.ndarray) -> list[Evidence]:
        """Return the reasons of the pairs at `indices` by descending absolute weight, then prior and competition."""
        if not len(indices):
            return []
        pairs = scored.pairs.take(indices)
        attribution = scored.attribution.take(indices)
        reason_lists = [
            [Reason(NAME_GROUP, weight, detail)]
            for weight, detail in zip(
                attribution.name_log_odds.tolist(), self._format_names(pairs.left, attribution), strict=True
            )
        ]
        for row, reason in self._list_context_reasons(attribution):
            reason_lists[row].append(reason)
        for label, log_odds, detail in (
            (LOOKALIKE_GROUP, attribution.homonym_log_odds, _LOOKALIKE_DETAIL),
            (CLASS_GROUP, attribution.class_log_odds, _CLASS_DETAIL),
            (_VARIANT_LABEL, attribution.variant_log_odds.clip(max=0), _VARIANT_DETAIL),
            (_VARIANT_LABEL, attribution.variant_log_odds.clip(0), _AVAILABLE_DETAIL),
            (_DECISION_LABEL, attribution.decision_log_odds, _DECISION_DETAIL),
        ):
            for row in np.flatnonzero(np.abs(log_odds) >= MIN_REPORTED_LOG_ODDS).tolist():
                reason_lists[row].append(Reason(label, float(log_odds[row]), detail))

        iris = self._context.catalogue.iris
        # A competitor always shares the record, so the left IRIs are never shown.
        left_iris = pl.repeat("", len(self._linker.record_mentions), eager=True)
        runners_up = format_runners_up(left_iris, iris, pairs, _find_runners_up(scored, indices), scored.pairs)
        return [
            Evidence.from_reasons(
                [
                    *sorted(reasons, key=lambda reason: -abs(reason.weight or 0)),
                    Reason(INTERCEPT_GROUP, prior_log_odds),
                    Reason(COMPETITION_LABEL, competition_log_odds, runner_up),
                ]
            )
            for reasons, prior_log_odds, competition_log_odds, runner_up in zip(
                reason_lists,
                attribution.prior_log_odds.tolist(),
                attribution.competition_log_odds.tolist(),
                runners_up,
                strict=True,
            )
        ]

    def _format_names(self, record_ids: np.ndarray, attribution: LinkAttribution) -> list[str]:
        cells = self._context.cells.mentions["text"].gather(self._linker.record_mentions[record_ids])
        name_rows = pl.Series(attribution.name_rows).replace(NO_NAME, None)
        names = self._context.problem.reference.names["text"].gather(name_rows).fill_null("")
        return format_text_pairs(cells, names, quote='"')

    def _list_context_reasons(self, attribution: LinkAttribution) -> Iterable[tuple[int, Reason]]:
        problem = self._context.problem
        for (column, paths), agreement, log_odds in zip(
            self._linker.paths_by_column.items(), attribution.agreements, attribution.context_log_odds, strict=True
        ):
            labels = [f"value of {self.format_field(column, path)}" for path in paths]
            rows = np.flatnonzero(agreement.levels != MISSING_LEVEL)
            details = format_text_pairs(
                problem.mention_values["text"].gather(agreement.value_rows[rows]),
                problem.steps["text"].gather(agreement.step_rows[rows]),
                quote='"',
            )
            for row, path_rank, weight, detail in zip(
                rows.tolist(), agreement.path_ranks[rows].tolist(), log_odds[rows].tolist(), details, strict=True
            ):
                yield row, Reason(labels[path_rank], weight, detail)


def _find_runners_up(scored: ScoredRecords, indices: np.ndarray) -> np.ndarray:
    """Return the index of the most probable other pair of each pair's record, or -1."""
    record_ids = scored.pairs.left
    top_two = sparse.top_k_per_group(record_ids, scored.attribution.log_odds, 2)
    starts = top_two.indptr[record_ids[indices]]
    entries = starts + (top_two.indices[starts] == indices)
    return np.where(entries < top_two.indptr[record_ids[indices] + 1], np.append(top_two.indices, -1)[entries], -1)
