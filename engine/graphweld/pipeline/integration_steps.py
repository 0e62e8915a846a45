"""Executes the steps of one integration, or reuses their stored runs, and collects them for one atomic write."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

from graphweld.pipeline.execution import INPUT_FINGERPRINT_KEY, compute_task_run_id, execute_job
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.seeds import NO_SEEDS, Seeds
from graphweld.runtime.progress import ProgressCallback
from graphweld.statements import Note, Severity, Statement, Status
from graphweld.store import provenance, runs
from graphweld.store.provenance import Run, Source
from graphweld.store.runs import RunRecord
from graphweld.tasks.option_schema import OptionRole
from graphweld.tasks.options import TaskOptions
from graphweld.tasks.summary import format_count

_OPTIONS_BY_TASK = {"match": {"relations": "all"}}


class Step(NamedTuple):
    task: str
    sources: list[Source]
    options: TaskOptions
    is_merged: bool  # it sees its sources as one graph
    run_id: str


class StepExecutor:
    """A step whose input fingerprint is unchanged reuses its stored run."""

    def __init__(self, runner: TaskRunner, options: IntegrateOptions, report_progress: ProgressCallback) -> None:
        self._runner = runner
        self._report_progress = report_progress
        self._requested_tasks = options.steps
        self._shared_options = options.get_values(OptionRole.COMMON, OptionRole.PARAMETER)
        self._shared_options.pop("steps", None)  # which steps run has no effect on the result of one of them
        self.stored_runs = {run.id: run for run in provenance.read_runs(runner.database.store)}
        self.new_records: dict[str, RunRecord] = {}
        self.statements_by_run: dict[str, list[Statement]] = {}  # of new and of reused runs
        self._unchanged_run_ids: set[str] = set()
        self._feature_cache: dict[Any, Any] = {}

    def create_step(self, task: str, sources: list[Source], is_merged: bool = False) -> Step:
        options = TASKS[task].create_step_options(self._shared_options | _OPTIONS_BY_TASK.get(task, {}))
        run_id = compute_task_run_id(TASKS[task], sources, options, is_merged=is_merged)
        return Step(task, sources, options, is_merged, run_id)

    def compute_fingerprint(self, *inputs: Any) -> str:
        """Hash `inputs` with all else that a step's result depends on."""
        return provenance.compute_fingerprint(version("graphweld"), self._shared_options, *inputs)

    def is_pending(self, step: Step, fingerprint: str) -> bool:
        """Return whether the step is requested, and has no stored run for this input."""
        stored = self.stored_runs.get(step.run_id)
        is_current = stored and not stored.stale and stored.settings.get(INPUT_FINGERPRINT_KEY) == fingerprint
        return step.task in self._requested_tasks and not is_current

    def reuse_run(self, step: Step) -> None:
        """Take the statements of the step's stored run, if there is one."""
        if stored := self.stored_runs.get(step.run_id):
            self.statements_by_run[step.run_id] = runs.read_current_statements(self._runner.database, stored)
            self._unchanged_run_ids.add(step.run_id)

    def renew_run(self, step: Step, fingerprint: str) -> None:
        """Store the statements of the step's stale run again, as those for its current sources."""
        stored = self.stored_runs[step.run_id]
        now = provenance.get_current_time()
        run = replace(
            stored,
            settings=stored.settings | {INPUT_FINGERPRINT_KEY: fingerprint},
            started=now,
            ended=now,
            used=tuple(source.graph for source in step.sources),
        )
        statements = provenance.read_run_statements(self._runner.database.store, stored)
        self.new_records[run.id] = RunRecord(run, statements, [], step.sources, (stored, statements))
        self.reuse_run(step)

    def execute_step(
        self, step: Step, fingerprint: str, upstream: Mapping[str, list[Statement]], seeds: Seeds = NO_SEEDS
    ) -> RunRecord:
        """`upstream` holds the statements of earlier steps, by run id."""
        names = " and ".join(source.name for source in step.sources)
        label = f"{step.task} {names}" if step.task == "match" else step.task

        def report_step_progress(message: str) -> None:
            self._report_progress(type(message)(f"{label}: {message}"))  # a `Notice` stays one

        sources = [replace(source, notes=()) for source in step.sources]  # the whole run reports the notes once
        job = self._runner.create_job(sources, step.options, report_step_progress, seeds)
        job.upstream_statements = dict(upstream)
        job.feature_cache = self._feature_cache
        record, _, _ = execute_job(TASKS[step.task], job, step.is_merged, is_incremental=step.task == "align")
        record.run.settings[INPUT_FINGERPRINT_KEY] = fingerprint
        self.new_records[step.run_id] = record
        self.statements_by_run[step.run_id] = record.statements
        return record

    def list_notes(self) -> list[Note]:
        """Return one note for each step that has a run."""
        return [self._summarize_run(run_id) for run_id in self.statements_by_run]

    def _summarize_run(self, run_id: str) -> Note:
        """Join the run's headline, its review count, and a warning or the reason for an empty result."""
        run: Run = self.new_records[run_id].run if run_id in self.new_records else self.stored_runs[run_id]
        label = run.task
        if run_id in self._unchanged_run_ids:
            label += " (unchanged)" if run.task in self._requested_tasks else " (from before)"
        headline, *details = run.summary
        parts: list[str] = [headline]
        if review_count := sum(statement.status == Status.REVIEW for statement in self.statements_by_run[run_id]):
            parts.append(f"{format_count(review_count, 'review candidate')}.")
        shown_severities = {Severity.WARNING} if run.asserted else {Severity.WARNING, Severity.INFO}
        shown_details = [note for note in details if note.severity in shown_severities][:1]
        severity = shown_details[0].severity if shown_details else Severity.INFO
        return Note(f"{label}: {' '.join(parts + shown_details)}", severity)
