"""Reads, explains and removes the runs in a store. To score a pair that a run did not store, its model is refitted."""

from dataclasses import replace
from functools import partial

from graphweld.errors import InputError
from graphweld.pipeline.execution import (
    MERGED_INPUT_KEY,
    TRAINING_ALIGNMENTS_KEY,
    UPSTREAM_RUNS_KEY,
    fit_predictor,
)
from graphweld.pipeline.registry import TASKS
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.seeds import Seeds
from graphweld.rdf.terms import parse_iri
from graphweld.results.explanation import Explanation, find_statement
from graphweld.results.mapping_context import read_mapping_context
from graphweld.results.result import Result
from graphweld.runtime.progress import open_progress_reporter
from graphweld.statements import Statement, Status
from graphweld.store import provenance, runs, sources
from graphweld.store.provenance import STEP_RUNS_KEY, Run, Source
from graphweld.tasks.job import TrainingAlignment
from graphweld.tasks.predictor import Predictor


class StoredRuns:
    def __init__(self, runner: TaskRunner) -> None:
        self._runner = runner
        self.database = runner.database

    def list_runs(self) -> list[Run]:
        """Return the runs, oldest first."""
        return provenance.read_runs(self.database.store)

    def find_run(self, run: Run | str | None) -> Run:
        """Look a run up by its id or its graph IRI. None means the latest. Raises InputError."""
        stored_runs = self.list_runs()
        if not stored_runs:
            raise InputError("The store has no runs.")
        if run is None:
            return stored_runs[-1]
        name = run.id if isinstance(run, Run) else run
        for stored_run in stored_runs:
            if name in (stored_run.id, stored_run.graph):
                return stored_run
        raise InputError(f"There is no run {name}. The store has: {', '.join(stored.id for stored in stored_runs)}.")

    def find_task_steps(self, run: Run | str | None, task: str | None) -> tuple[Run, list[Run]]:
        """Return `run`, or else the latest run that includes `task`, and its steps of that task. Raises InputError.

        Without `task`, an integration stands for its steps of `align`, and any other run for itself.
        """
        named_run = self.find_run(run)
        for candidate in self.list_runs()[::-1] if run is None and task else [named_run]:
            step_task = task or ("align" if STEP_RUNS_KEY in candidate.settings else candidate.task)
            if steps := [step for step in self._list_steps(candidate) if step.task == step_task]:
                return candidate, steps
        scope = "The store" if run is None and task else f"The run {named_run.id}"
        raise InputError(f"{scope} has no result of {step_task}. Choose another `task` or `run`.")

    def remove_run(self, run: Run) -> None:
        runs.remove_run(self.database, run)
        self._runner.model_store.remove(run.id)

    def read_result(self, run: Run, statements: list[Statement] | None = None) -> Result:
        """Build a run's result with the decisions applied. `statements`, if given, saves reading them."""
        steps = self._list_steps(run)
        if statements is None:
            statements = [
                statement for step in steps for statement in runs.read_current_statements(self.database, step)
            ]
        drawable_runs = self._filter_drawable([run])
        inputs = self.get_input_sources(run)
        context = read_mapping_context(self.database, inputs)
        context.bind_statements(self.database, inputs, statements)
        return Result(
            [statement for statement in statements if statement.status == Status.ASSERTED],
            review=[statement for statement in statements if statement.status == Status.REVIEW],
            run=run,
            score_pair=partial(self._score_pair, steps),
            draw_statement=partial(self._draw_statement, drawable_runs) if drawable_runs else None,
            context=context,
        )

    def explain_pair(self, first_iri: str, second_iri: str | None) -> Explanation:
        """Explain the decided or stored statement between two IRIs, or else the score that a run gives them."""
        latest_first = self.list_runs()[::-1]
        iris = [parse_iri(first_iri)]
        statements = runs.read_decided_statements(self.database)
        for run in latest_first:
            statements += runs.read_current_statements(self.database, run, iris)
        statements.sort(key=lambda statement: statement.status != Status.ASSERTED)
        if not second_iri:  # a rejected statement is not the best one about an entity
            statements = [statement for statement in statements if statement.confidence]
        statement = find_statement(statements, first_iri, second_iri, partial(self._score_pair, latest_first))
        drawable_runs = self._filter_drawable(latest_first)
        return Explanation(statement, partial(self._draw_statement, drawable_runs) if drawable_runs else None)

    def get_input_sources(self, run: Run) -> list[Source]:
        """Return the current versions of a run's sources, or an empty list if one has been removed."""
        source_by_name = self._read_sources_by_name()
        return [source_by_name[name] for name in run.inputs] if source_by_name.keys() >= set(run.inputs) else []

    def refit_predictor(self, run: Run) -> Predictor:
        """Fit a run's model again, with its settings and seeds, on the current sources and decisions."""
        task = TASKS[run.task]
        options = replace(task.options_class.from_settings(run.settings), top_k=None)
        source_by_name = self._read_sources_by_name()
        seeds = Seeds(
            runs.read_run_seeds(self.database, run), runs.read_run_seeds(self.database, run, is_negative=True)
        )
        with open_progress_reporter(self._runner.progress) as report_progress:
            job = self._runner.create_job(self.get_input_sources(run), options, report_progress, seeds)
            job.allows_download = False
            job.training_alignments = [
                TrainingAlignment(source_by_name[left_name], source_by_name[right_name], pairs)
                for left_name, right_name, pairs in run.settings.get(TRAINING_ALIGNMENTS_KEY, ())
                if left_name in source_by_name and right_name in source_by_name
            ]
            if UPSTREAM_RUNS_KEY in run.settings:
                job.upstream_statements = {
                    upstream.id: runs.read_current_statements(self.database, upstream)
                    for upstream in self.list_runs()
                    if upstream.id in run.settings[UPSTREAM_RUNS_KEY]
                }
            with fit_predictor(task, job, MERGED_INPUT_KEY in run.settings) as predictor:
                return predictor

    def _list_steps(self, run: Run) -> list[Run]:
        """Return the steps of an integration, or else `run` alone."""
        if STEP_RUNS_KEY not in run.settings:
            return [run]
        return [step for step in self.list_runs() if step.id in run.settings[STEP_RUNS_KEY]]

    def _read_sources_by_name(self) -> dict[str, Source]:
        return {source.name: source for source in provenance.read_sources(self.database.store)}

    def _score_pair(self, candidate_runs: list[Run], first_iri: str, second_iri: str) -> Statement:
        """Score with the first of `candidate_runs` that can. Runs on the merged view are tried last."""
        last_error = InputError(
            f"No run in the store has compared {first_iri} with {second_iri}. Check the IRIs, or align their sources."
        )
        for run in sorted(candidate_runs, key=lambda run: MERGED_INPUT_KEY in run.settings):
            if run.task in TASKS and self._covers_pair(run, (first_iri, second_iri)):
                predictor = self.refit_predictor(run)
                try:
                    return predictor.score_pair(first_iri, second_iri)
                except InputError as error:
                    last_error = error
        raise last_error

    def _covers_pair(self, run: Run, iris: tuple[str, str]) -> bool:
        """Whether a run's sources mention both IRIs and, unless it treats its sources as one, each mentions one."""
        iris_by_source = [
            {iri for iri in iris if sources.mentions_iri(self.database, source, iri)}
            for source in self.get_input_sources(run)
        ]
        is_joint = MERGED_INPUT_KEY in run.settings or (run.task == "align" and UPSTREAM_RUNS_KEY in run.settings)
        return set().union(*iris_by_source) == set(iris) and (is_joint or all(iris_by_source))

    def _filter_drawable(self, candidate_runs: list[Run]) -> list[Run]:
        return [
            run
            for run in candidate_runs
            if run.task in TASKS and TASKS[run.task].supports_drawing and self.get_input_sources(run)
        ]

    def _draw_statement(self, drawable_runs: list[Run], statement: Statement) -> str:
        """Draw with the run that stored `statement`, or else with the first."""
        storing_runs = (
            run
            for run in drawable_runs
            if statement in runs.read_current_statements(self.database, run, [statement.subject])
        )
        return self.refit_predictor(next(storing_runs, drawable_runs[0])).draw_statement(statement)
