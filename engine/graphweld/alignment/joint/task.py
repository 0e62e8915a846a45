"""The driver and the predictor of the joint linking."""

from collections.abc import Callable
from contextlib import suppress

import polars as pl

from graphweld.alignment.context import AlignmentContext, extract_features
from graphweld.alignment.joint.clusters import CLUSTER_LABEL
from graphweld.alignment.joint.linker import JointLinker, Stage
from graphweld.alignment.joint.summary import summarize_joint_links
from graphweld.alignment.joint.update import open_update_cache
from graphweld.alignment.models.aligner import Aligner
from graphweld.alignment.options import AlignOptions
from graphweld.errors import InputError
from graphweld.evidence import Evidence, Reason
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Statement, Status, Triple
from graphweld.store.provenance import sort_by_confidence
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer


class JointPredictor(Predictor):
    """Links the entities of all the job's sources. `create_aligner` builds the model for two groups of them.

    If the job updates a stored run, only the entities of that update's subproblem can be scored.
    """

    def __init__(self, job: Job[AlignOptions], create_aligner: Callable[[AlignmentContext], Aligner]) -> None:
        features = extract_features(job)
        self._job = job
        self._graphs = features.graphs
        self._cache = open_update_cache(job, features.graphs)
        self._update = self._cache.plan_update() if self._cache else None
        if self._update:
            features = features._replace(graphs=self._update.graphs)
        self._linker = JointLinker(job, features, create_aligner)
        self._linker.fit()

    def predict(self) -> Outcome:
        linker = self._linker
        if update := self._update:
            statements = update.merge_statements(linker)
            summary = summarize_joint_links(self._job, self._graphs, statements, [], update.changed_count)
        else:
            statements = [*linker.clusters.links, *linker.clusters.list_review_candidates()]
            summary = summarize_joint_links(self._job, self._graphs, statements, linker.stages)
        statements = sort_by_confidence(statements)
        if self._cache:
            self._cache.save_state(statements)
        return Outcome(
            statements,
            summary,
            device_used=any(stage.outcome.device_used for stage in linker.stages),
            previous_statements=update.previous_statements if update else None,
        )

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        if confidence := self._linker.clusters.get_cluster_confidence(first_iri, second_iri):
            reason = Reason(CLUSTER_LABEL, None, "other links join them; this is the least probable one of those")
            return Statement(
                first_iri, SAME_AS, second_iri, confidence, Evidence.from_reasons([reason]), Status.CANDIDATE
            )
        for stage in self._linker.stages:
            if self._is_compared_in(stage, first_iri, second_iri):
                with suppress(InputError):
                    statement = stage.predictor.score_pair(*self._find_representatives(stage, [first_iri, second_iri]))
                    return statement._replace(subject=first_iri, object=second_iri)
        raise InputError(f"{first_iri} or {second_iri} is not an entity of the aligned sources.")

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        answers: dict[Triple, QueryAnswer] = {}
        for stage in self._linker.stages:
            subjects = self._find_representatives(stage, [subject for subject, _, _ in queries])
            objects = self._find_representatives(stage, [object_ for _, _, object_ in queries])
            stage_queries = [(subject, SAME_AS, object_) for subject, object_ in zip(subjects, objects, strict=True)]
            stage_answers = stage.predictor.answer_queries(stage_queries)
            for query, stage_query in zip(queries, stage_queries, strict=True):
                answer = stage_answers.get(stage_query)
                if query[2] == UNKNOWN_TERM and len(stage.source_indices) == 1:
                    continue  # it asks for a counterpart in another source
                if answer and (query not in answers or answer.probability > answers[query].probability):
                    answers[query] = answer if query[2] == UNKNOWN_TERM else answer._replace(iri=query[2])
        return answers

    def _find_representatives(self, stage: Stage, iris: list[str]) -> list[str]:
        return self._linker.clusters.find_representatives(pl.Series(iris, dtype=pl.String), stage.cluster_ids).to_list()

    def _is_compared_in(self, stage: Stage, first_iri: str, second_iri: str) -> bool:
        """Return whether the stage has one of the IRIs in its first group, and the other in its last."""

        def is_in_group(iri: str, side: int) -> bool:
            return any(iri in self._graphs[index].iris for index in stage.source_indices[side])

        return any(is_in_group(first_iri, side) and is_in_group(second_iri, -1 - side) for side in (0, -1))
