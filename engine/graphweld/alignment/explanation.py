"""Turns scored pairs of entities into owl:sameAs statements with their evidence."""

import numpy as np

from graphweld.alignment.context import AlignmentContext
from graphweld.alignment.evidence_formatter import LinkEvidenceFormatter
from graphweld.alignment.models.incremental import IncrementalAligner
from graphweld.alignment.models.link_model import LinkModel
from graphweld.errors import InputError
from graphweld.evidence import Evidence, Origin, Reason
from graphweld.linkage.constraints import encode_iri_pairs
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.runtime.parallel import split_range
from graphweld.statements import Statement, Status, round_confidence

BATCH_SIZE = 50_000  # links whose attribution is in memory at once
_REASON_BY_ORIGIN = {origin: Reason(origin) for origin in Origin}


class LinkExplainer:
    """Builds the statements of a fitted aligner."""

    def __init__(self, context: AlignmentContext, aligner: LinkModel) -> None:
        self._left = context.left
        self._right = context.right
        self._constraints = context.constraints
        self._aligner = aligner
        self._formatter = LinkEvidenceFormatter(context.left, context.right, context.lexical_forms)

    def build_statements(
        self,
        scored: ScoredPairs,
        indices: np.ndarray,
        statuses: list[Status],
        previous_statements: list[Statement] | None = None,
    ) -> list[Statement]:
        """Return the statements of the pairs at `indices` in `scored`, by descending confidence.

        An incremental run reuses its `previous_statements` for the pairs that no change affects.
        """
        statement_by_row: dict[int, Statement] = {}
        if previous_statements:
            statement_by_row = self._find_reusable_statements(scored.pairs.take(indices), statuses, previous_statements)
        new_rows = np.setdiff1d(np.arange(len(indices)), list(statement_by_row))
        for batch in split_range(len(new_rows), len(new_rows) // BATCH_SIZE):
            if rows := new_rows[batch].tolist():
                statements = self._build_batch(scored, indices[rows], [statuses[row] for row in rows])
                statement_by_row.update(zip(rows, statements, strict=True))
        confidences = np.array([statement_by_row[row].confidence for row in range(len(indices))])
        order = np.lexsort((-scored.marginals.log_odds[indices], -confidences))
        return [statement_by_row[row] for row in order.tolist()]

    def explain_pair(self, first_iri: str, second_iri: str) -> Statement:
        """Score any two entities. Raises InputError unless the aligner could have linked them."""
        pair, is_encoded = encode_iri_pairs(self._left, self._right, [(first_iri, second_iri)])
        if not is_encoded[0]:
            for iri in (first_iri, second_iri):
                if iri not in self._left.iris and iri not in self._right.iris:
                    raise InputError(f"{iri} is not an entity of the aligned sources.")
            raise InputError(
                f"{first_iri} and {second_iri} are in the same source. Align that source alone to find its duplicates."
            )
        if first_iri == second_iri:
            evidence = Evidence.from_reasons([Reason("the same IRI")])
            return Statement(first_iri, SAME_AS, second_iri, 1.0, evidence, Status.CANDIDATE)
        if self._constraints.pairs.find_cannot_link(pair)[0]:
            evidence = Evidence.from_reasons(self._constraints.explain_cannot_link(pair))
            return Statement(first_iri, SAME_AS, second_iri, 0.0, evidence, Status.CANDIDATE)
        scored = self._aligner.score_jointly(pair.keys)
        return self._build_batch(scored, np.searchsorted(scored.pairs.keys, pair.keys), [Status.CANDIDATE])[0]

    def _find_reusable_statements(
        self, pairs: Pairs, statuses: list[Status], previous_statements: list[Statement]
    ) -> dict[int, Statement]:
        """Return, by row of `pairs`, the previous statement of each unaffected pair whose status is unchanged."""
        assert isinstance(self._aligner, IncrementalAligner)
        previous_by_key = {
            (statement.subject, statement.object, statement.status): statement for statement in previous_statements
        }
        rows = np.flatnonzero(self._aligner.find_unaffected_pairs(pairs))
        left_iris = self._left.iris.gather(pairs.left[rows])
        right_iris = self._right.iris.gather(pairs.right[rows])
        return {
            row: statement
            for row, left_iri, right_iri in zip(rows.tolist(), left_iris, right_iris, strict=True)
            if (statement := previous_by_key.get((left_iri, right_iri, statuses[row])))
        }

    def _build_batch(self, scored: ScoredPairs, indices: np.ndarray, statuses: list[Status]) -> list[Statement]:
        pairs = scored.pairs.take(indices)
        reason_lists = self._formatter.list_reasons(
            pairs, self._aligner.attribute_scores(scored, indices), scored.pairs
        )
        for reasons, key in zip(reason_lists, pairs.keys.tolist(), strict=True):
            origin = self._constraints.origins.get(key)
            if origin is Origin.KEY:
                reasons.insert(0, Reason(origin, None, self._constraints.rules.key_links[key]))
            elif origin:
                reasons.insert(0, _REASON_BY_ORIGIN[origin])
        left_iris = self._left.iris.gather(pairs.left)
        right_iris = self._right.iris.gather(pairs.right)
        confidences = map(round_confidence, pairs.weight.tolist())
        return [
            Statement(left_iri, SAME_AS, right_iri, confidence, Evidence.from_reasons(reasons), status)
            for left_iri, right_iri, confidence, reasons, status in zip(
                left_iris, right_iris, confidences, reason_lists, statuses, strict=True
            )
        ]
