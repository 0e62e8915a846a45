"""The driver and the predictor of `type`, which predicts classes from the graph's own ontology or a reference's."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from graphweld.entity_typing import prediction
from graphweld.entity_typing.explanation import TypeFormatter
from graphweld.entity_typing.inputs import TypingInputs, read_typing_inputs
from graphweld.entity_typing.joint_typing import SourceTypes, combine_types
from graphweld.entity_typing.models.typer import EntityTyper, TypeCandidates, TypeQueries
from graphweld.entity_typing.options import TypeOptions
from graphweld.entity_typing.summary import summarize_types
from graphweld.errors import InputError
from graphweld.features.sparql_frames import encode_ids
from graphweld.ontology_matching.features import ProblemBuilder
from graphweld.statements import Note, Statement, Status, Triple, round_confidence
from graphweld.store.table_schemas import read_table_schemas
from graphweld.tasks.job import Job, Outcome
from graphweld.tasks.merged_job import MergedJob
from graphweld.tasks.predictor import UNKNOWN_TERM, Predictor, QueryAnswer

logger = logging.getLogger(__name__)


class FittedTyper(NamedTuple):
    typer: EntityTyper[Any]
    notes: Sequence[Note] = ()  # for the summary


TyperFitter: TypeAlias = Callable[[Job[TypeOptions], TypingInputs, ProblemBuilder], FittedTyper]


def fit_typer(job: Job[TypeOptions], fit_model: TyperFitter) -> "TypePredictor":
    """Read the job's sources, and call `fit_model`, which may compare their terms through the `ProblemBuilder`."""
    job.report_progress("Extracting features")
    return _fit_predictor(job, read_typing_inputs(job), fit_model)


def _fit_predictor(job: Job[TypeOptions], inputs: TypingInputs, fit_model: TyperFitter) -> "TypePredictor":
    job.report_progress("Learning")
    builder = ProblemBuilder(job, job.options.encoder)
    typer, method_notes = fit_model(job, inputs, builder)
    logger.debug("Fitted %s for %d classes", type(typer).__name__, len(inputs.problem.taxonomy))
    return TypePredictor(job, inputs, typer, [*builder.list_notes(), *method_notes], fit_model)


def _type_separate_sources(job: Job[TypeOptions], fit_model: TyperFitter) -> list[SourceTypes]:
    """Type each graph of `job` alone, in its own classes. An unedited table has none."""
    results = []
    for source in job.sources:
        if source.edited or not read_table_schemas(job.store, source):
            source_job = replace(job, sources=[source], upstream_statements=None)
            inputs = read_typing_inputs(source_job)
            is_open = len(prediction.find_open_entities(inputs)) > 0
            statements = _fit_predictor(source_job, inputs, fit_model).select_statements() if is_open else []
            results.append(SourceTypes(inputs, statements))
    return results


class TypePredictor(Predictor):
    """Turns the probabilities of a fitted typer into rdf:type statements. `notes` end the summary."""

    def __init__(
        self,
        job: Job[TypeOptions],
        inputs: TypingInputs,
        typer: EntityTyper[Any],
        notes: Sequence[str],
        fit_model: TyperFitter,
    ) -> None:
        self._job = job
        self._inputs = inputs
        self._typer = typer
        self._notes = notes
        self._fit_model = fit_model
        self._class_iris = inputs.class_iris
        self._formatter = TypeFormatter(inputs, self._class_iris, typer)

    def predict(self) -> Outcome:
        self._job.report_progress("Typing")
        options = self._job.options
        statements = self.select_statements()
        if isinstance(self._job, MergedJob) and self._job.original_job and len(self._class_iris):
            source_types = _type_separate_sources(self._job.original_job, self._fit_model)
            statements = combine_types(self._job, SourceTypes(self._inputs, statements), source_types)
        outcome = Outcome(statements, [*summarize_types(self._job.sources, self._inputs, statements), *self._notes])
        if options.top_k:
            queries = TypeQueries(prediction.find_open_entities(self._inputs))
            candidates = self._typer.generate_candidates(queries, options.top_k)
            outcome.set_ranking(self._formatter.build_statements(candidates, Status.CANDIDATE), options.top_k)
        return outcome

    def select_statements(self) -> list[Statement]:
        """Return the types that the model asserts, followed by its review candidates."""
        entity_ids = prediction.find_open_entities(self._inputs)
        asserted, review_candidates = prediction.select_types(self._typer, entity_ids, self._job.options.threshold)
        statements = self._formatter.build_statements(asserted, Status.ASSERTED)
        return statements + self._formatter.build_statements(review_candidates, Status.REVIEW)

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        """Score an entity and a class, which may be given in either order."""
        nodes = self._inputs.graph.nodes
        entity_iri, class_iri = (first_iri, second_iri) if f"<{first_iri}>" in nodes else (second_iri, first_iri)
        entity_id = nodes.index_of(f"<{entity_iri}>")
        class_id = self._class_iris.index_of(class_iri)
        if entity_id is None or class_id is None:
            raise InputError(
                f"Cannot score {first_iri} against {second_iri}: expected an entity of the graph and a candidate class."
            )
        if statement := self._formatter.build_determined_statement(entity_id, class_id):
            return statement
        candidate = TypeCandidates(np.array([entity_id]), np.array([class_id]), np.zeros(1))
        candidate = candidate._replace(probabilities=self._typer.score(candidate))
        return self._formatter.build_statements(candidate, Status.CANDIDATE)[0]

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        if self._class_iris.is_empty():
            return {}
        subjects = pl.Series([f"<{subject}>" for subject, _, _ in queries], dtype=pl.String)
        objects = pl.Series([class_iri for _, _, class_iri in queries], dtype=pl.String)
        entity_ids = encode_ids(subjects, self._inputs.graph.nodes).fill_null(-1).to_numpy()
        class_ids = encode_ids(objects, self._class_iris).fill_null(-1).to_numpy()
        indices = np.flatnonzero((entity_ids >= 0) & ((class_ids >= 0) | (objects == UNKNOWN_TERM).to_numpy()))
        answers = prediction.answer_type_queries(self._typer, entity_ids[indices], class_ids[indices])
        return {
            queries[index]: QueryAnswer(self._class_iris[class_id], round_confidence(probability))
            for index, (class_id, probability) in zip(indices.tolist(), answers, strict=True)
        }
