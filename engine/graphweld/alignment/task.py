"""The driver of `align`, which links the entities of two sources, or the duplicates within one."""

from functools import cached_property

import numpy as np

from graphweld.alignment.class_filter import ClassFilter
from graphweld.alignment.context import AlignmentContext
from graphweld.alignment.explanation import LinkExplainer
from graphweld.alignment.incremental import AlignerStateCache
from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.models.incremental import AlignerState, IncrementalAligner
from graphweld.alignment.models.link_model import LinkModel
from graphweld.alignment.summary import summarize_alignment
from graphweld.linkage.models.assignment import ScoredPairs
from graphweld.linkage.models.pairs import Pairs
from graphweld.linkage.models.selection import select_top_k
from graphweld.linkage.pair_queries import answer_pair_queries
from graphweld.statements import Statement, Triple
from graphweld.tasks.job import Outcome, assign_statuses
from graphweld.tasks.options import MIN_REVIEW_CONFIDENCE
from graphweld.tasks.predictor import Predictor, QueryAnswer

QUERY_CANDIDATE_COUNT = 3  # for each entity, to answer a query for its counterpart


def fit_alignment(
    context: AlignmentContext,
    aligner: LinkModel,
    state_cache: AlignerStateCache | None = None,
    device_used: bool = False,
) -> Predictor:
    """Fit `aligner` to `context.problem`.

    `state_cache` receives the result, for a later incremental run. `device_used` is True if the aligner's features use
    `options.device`.
    """
    class_filter = ClassFilter(context.left, context.right, context.job.options.classes)  # fails before the work
    aligner.fit(context.problem)
    return AlignmentPredictor(context, aligner, class_filter, state_cache, device_used or aligner.device_used)


class AlignmentPredictor(Predictor):
    """Produces owl:sameAs statements from a fitted aligner."""

    def __init__(
        self,
        context: AlignmentContext,
        aligner: LinkModel,
        class_filter: ClassFilter,
        state_cache: AlignerStateCache | None,
        device_used: bool,
    ) -> None:
        self._context = context
        self._aligner = aligner
        self._class_filter = class_filter
        self._state_cache = state_cache
        self._device_used = device_used
        self._explainer = LinkExplainer(context, aligner)

    def predict(self) -> Outcome:
        context = self._context
        job = context.job
        scored = self._aligner.scored_pairs
        link_mask = self._aligner.select_links(job.options.threshold)
        pairs = scored.pairs
        reported_mask = self._find_reportable_pairs(pairs) & (link_mask | (pairs.weight >= MIN_REVIEW_CONFIDENCE))

        job.report_progress("Gathering the evidence")
        previous_statements = job.read_previous_statements() if isinstance(self._aligner, IncrementalAligner) else None
        indices = np.flatnonzero(reported_mask)
        statuses = assign_statuses(len(indices), link_mask[indices])
        statements = self._explainer.build_statements(scored, indices, statuses, previous_statements)
        summary = summarize_alignment(context, self._aligner, link_mask, reported_mask)
        outcome = Outcome(statements, summary, device_used=self._device_used, previous_statements=previous_statements)
        if self._state_cache and isinstance(self._aligner, Aligner):
            self._state_cache.save_state(AlignerState.from_aligner(self._aligner))
        if top_k := job.options.top_k:
            outcome.set_ranking(self._list_candidates(top_k), top_k)
        return outcome

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        return self._explainer.explain_pair(first_iri, second_iri)

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        graphs = self._context.left, self._context.right
        return answer_pair_queries(
            graphs, self._context.constraints, self._aligner.score_jointly, lambda: self._query_candidates, queries
        )

    @cached_property
    def _query_candidates(self) -> ScoredPairs:
        return self._score_top_candidates(QUERY_CANDIDATE_COUNT)

    def _score_top_candidates(self, top_k: int) -> ScoredPairs:
        return self._aligner.score_jointly(self._aligner.generate_candidates(None, top_k).keys)

    def _list_candidates(self, top_k: int) -> list[Statement]:
        scored = self._score_top_candidates(top_k)
        indices = select_top_k(scored, self._find_reportable_pairs(scored.pairs), top_k)
        return self._explainer.build_statements(scored, indices, assign_statuses(len(indices), None))

    def _find_reportable_pairs(self, pairs: Pairs) -> np.ndarray:
        """Mask the pairs that pass the class filter, and do not join an IRI to itself."""
        return self._class_filter.test_pairs(pairs) & (
            self._context.constraints.same_iri_index[pairs.left] != pairs.right
        )
