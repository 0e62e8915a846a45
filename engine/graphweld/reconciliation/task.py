"""The driver of `link`, which links the cells of a column to the entities that they name."""

from collections import defaultdict

import numpy as np

from graphweld.errors import InputError
from graphweld.evidence import Evidence, Origin, Reason
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.reconciliation.explanation import CellExplainer
from graphweld.reconciliation.link_context import LinkContext
from graphweld.reconciliation.models.column_linker import ColumnLinker
from graphweld.reconciliation.models.joins import join_sorted_keys
from graphweld.reconciliation.models.link_estimation import ScoredRecords
from graphweld.reconciliation.summary import summarize_links
from graphweld.statements import Statement, Status, round_confidence
from graphweld.tasks.job import Outcome
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE
from graphweld.tasks.predictor import Predictor


class LinkPredictor(Predictor):
    """Produces a statement for each row and entity, from the pairs of records and terms of a fitted linker."""

    def __init__(self, context: LinkContext, linker: ColumnLinker) -> None:
        self._context = context
        self._linker = linker
        self._explainer = CellExplainer(context, linker)
        self._rows = context.cells.mentions["row"]

    def predict(self) -> Outcome:
        job = self._context.job
        job.report_progress("Gathering the evidence")
        scored = self._linker.scored
        pairs = scored.pairs
        link_mask = np.zeros(pairs.size, bool)
        link_mask[sparse.argmax_per_group(pairs.left, scored.attribution.log_odds)] = True
        link_mask &= pairs.weight > job.options.threshold
        indices = np.flatnonzero(link_mask | (pairs.weight >= MIN_REVIEW_CONFIDENCE))
        statuses = [Status.ASSERTED if is_link else Status.REVIEW for is_link in link_mask[indices]]
        statements = self._apply_decisions(self._build_statements(scored, indices, statuses))
        outcome = Outcome(statements, summarize_links(self._context, self._linker, statements))
        if top_k := job.options.top_k:
            outcome.set_ranking(self._list_candidates(top_k), top_k)
        return outcome

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        catalogue = self._context.catalogue
        for row, entity in ((first_iri, second_iri), (second_iri, first_iri)):
            mention_ids = (self._rows == row).arg_true().to_numpy()
            terms = (catalogue.iris == entity).arg_true()
            if len(mention_ids) and len(terms) and row != entity:
                break
        else:
            raise InputError(
                f"Expected a row with a cell in {self._context.column.name}, and an entity of "
                f"{self._context.job.sources[-1].name}; got {first_iri} and {second_iri}."
            )
        term = terms.item()
        if (is_accepted := self._context.decisions.get((row, term))) is not None:
            return self._build_decided_statement(row, term, is_accepted)
        if not self._context.eligible_mask[term]:
            evidence = Evidence.from_reasons([Reason("not an entity of the requested classes")])
            return Statement(row, self._context.column.link_property, entity, 0.0, evidence, Status.CANDIDATE)
        pairs = Pairs.from_arrays(self._linker.mention_records[mention_ids], np.full(len(mention_ids), term))
        scored = self._linker.score_jointly(pairs)
        indices = np.searchsorted(scored.pairs.keys, np.sort(pairs.keys))
        statements = self._build_statements(scored, indices, [Status.CANDIDATE] * len(indices))
        return next(statement for statement in statements if statement.subject == row)

    def _list_candidates(self, top_k: int) -> list[Statement]:
        scored = self._linker.score_jointly(self._linker.generate_candidates(None, top_k))
        indices = np.sort(sparse.top_k_per_group(scored.pairs.left, scored.attribution.log_odds, top_k).indices)
        return self._build_statements(scored, indices, [Status.CANDIDATE] * len(indices))

    def _build_statements(self, scored: ScoredRecords, indices: np.ndarray, statuses: list[Status]) -> list[Statement]:
        """Repeat the pairs at the sorted `indices` for each row of their records, by descending confidence.

        Pairs with a decision are left out, and so is a link from a row to itself.
        """
        context = self._context
        pairs = scored.pairs.take(indices)
        evidences = self._explainer.build_evidence(scored, indices)
        confidences = list(map(round_confidence, pairs.weight.tolist()))
        entities = context.catalogue.iris.gather(pairs.right).to_list()
        terms = pairs.right.tolist()
        mention_ids, pair_indices = join_sorted_keys(pairs.left, self._linker.mention_records)
        order = np.lexsort((-scored.attribution.log_odds[indices][pair_indices], -pairs.weight[pair_indices]))
        statement_by_pair: dict[tuple[str, int], Statement] = {}
        for row, index in zip(self._rows.gather(mention_ids[order]), pair_indices[order].tolist(), strict=True):
            pair = row, terms[index]
            if pair not in statement_by_pair and pair not in context.decisions and row != entities[index]:
                statement_by_pair[pair] = Statement(
                    row,
                    context.column.link_property,
                    entities[index],
                    confidences[index],
                    evidences[index],
                    statuses[index],
                )
        return list(statement_by_pair.values())

    def _apply_decisions(self, statements: list[Statement]) -> list[Statement]:
        """Add the accepted links. They replace the other statements of a row with one cell."""
        mention_counts = defaultdict(int, self._rows.value_counts().iter_rows() if self._context.decisions else ())
        accepted = [
            self._build_decided_statement(row, term, is_accepted)
            for (row, term), is_accepted in self._context.decisions.items()
            if is_accepted and mention_counts[row]
        ]
        settled_rows = {link.subject for link in accepted if mention_counts[link.subject] == 1}
        return accepted + [statement for statement in statements if statement.subject not in settled_rows]

    def _build_decided_statement(self, row: str, term: int, is_accepted: bool) -> Statement:
        return Statement(
            row,
            self._context.column.link_property,
            self._context.catalogue.iris[term],
            float(is_accepted),
            Evidence.from_reasons([Reason(Origin.ACCEPTED if is_accepted else Origin.REJECTED)]),
            Status.ASSERTED if is_accepted else Status.CANDIDATE,
        )
