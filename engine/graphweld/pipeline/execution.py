"""Calls a task's method plugin on a job, and describes the result as a run."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from graphweld import plugins
from graphweld.pipeline.registry import TaskDefinition
from graphweld.runtime import memory
from graphweld.statements import Note, Status
from graphweld.store import provenance
from graphweld.store.provenance import Run, Source
from graphweld.store.runs import RunRecord
from graphweld.tasks.job import Job, Outcome, RunIdentity
from graphweld.tasks.option_schema import OptionRole
from graphweld.tasks.options import TaskOptions
from graphweld.tasks.predictor import Method, OutcomePredictor, Predictor

logger = logging.getLogger(__name__)

# Keys of `gw:settings`, beside those of `TaskOptions.to_settings`. Their values are part of the store format.
TRAINING_ALIGNMENTS_KEY = "train"
UPSTREAM_RUNS_KEY = "fed"
MERGED_INPUT_KEY = "merged"
INPUT_FINGERPRINT_KEY = "basis"


def compute_run_id(task_name: str, source_names: Iterable[str], *identity: Any) -> str:
    return f"{task_name}-{provenance.compute_fingerprint(list(source_names), *identity)[:10]}"


def compute_task_run_id(
    task: TaskDefinition, sources: list[Source], options: TaskOptions, queries: Any = None, is_merged: bool = False
) -> str:
    """Derive the id that a run shares with those that it replaces. `queries` is a DataFrame, or None."""
    source_names = [source.name for source in sources]
    if not task.is_source_order_significant:
        source_names.sort()
    if is_merged:
        return compute_run_id(task.name, source_names, MERGED_INPUT_KEY)
    identity: list[Any] = [options.get_values(OptionRole.IDENTITY)]
    if queries is not None:
        identity.append(queries.write_csv())
    return compute_run_id(task.name, source_names, *identity)


@contextmanager
def fit_predictor(task: TaskDefinition, job: Job[TaskOptions], is_merged: bool = False) -> Iterator[Predictor]:
    """Call the job's method. Its predictor can read the store until the block ends, and stays usable afterwards.

    With `is_merged`, the method sees the job's sources as one graph, joined by `job.upstream_statements`.
    """
    triple_count = sum(source.triples for source in job.sources)
    is_store_released = task.releases_store and job.close_database is not None
    memory.require_task_memory(task.name, task.bytes_per_triple, triple_count, is_store_released=is_store_released)
    if is_merged:
        from graphweld.pipeline.merged_input import create_merged_job

        job = create_merged_job(job)
    method: Method = plugins.load_plugin("methods", f"{task.name}.{job.options.method}")
    logger.debug("Fitting %s on %d triples with %s", task.name, triple_count, job.options.get_values(OptionRole.COMMON))
    # A result or a traceback that the caller keeps refers to the job, and must not keep Oxigraph's lock through it.
    try:
        returned = method(job, **job.options.get_method_keywords())
        yield returned if isinstance(returned, Predictor) else OutcomePredictor(returned)
    except BaseException:
        job.detach_store()
        raise
    if isinstance(returned, Predictor):  # an outcome's `judge` may still query the store
        job.detach_store()


def execute_job(
    task: TaskDefinition, job: Job[TaskOptions], is_merged: bool = False, is_incremental: bool = False
) -> tuple[RunRecord, Outcome, Predictor]:
    """Fit and predict, without writing to the store.

    With `is_incremental`, the method may continue from the stale run that this one replaces.
    """
    started = provenance.get_current_time()
    options = job.options
    source_names = tuple(source.name for source in job.sources)
    settings = _collect_settings(job, is_merged)
    run_id = compute_task_run_id(task, job.sources, options, job.task_inputs.get("queries"), is_merged)
    previous_run = None
    if is_incremental:
        previous_run = _find_stale_run(job, run_id, source_names, settings)
        job.run_identity = RunIdentity(run_id, started, previous_run)
    with fit_predictor(task, job, is_merged) as predictor:
        outcome = predictor.predict()

    notes = [note if isinstance(note, Note) else Note(note) for note in outcome.summary]
    if options.device == "cuda" and not outcome.device_used:
        notes.append(Note(f"The {options.method} method ran on the CPU: it does not use a GPU."))
    run = Run(
        id=run_id,
        task=task.name,
        method=options.method,
        inputs=source_names,
        settings=settings,
        started=started,
        ended=provenance.get_current_time(),
        summary=(*notes, *list_source_notes(job.sources)),
        asserted=sum(statement.status == Status.ASSERTED for statement in outcome.statements),
        used=tuple(source.graph for source in job.sources),
    )
    logger.debug("Run %s asserted %d statements in %s", run.id, run.asserted, run.ended - started)
    previous = None
    if previous_run and outcome.previous_statements is not None:
        previous = previous_run, outcome.previous_statements
    return RunRecord(run, outcome.statements, job.seeds, job.sources, previous, job.negative_seeds), outcome, predictor


def list_source_notes(sources: Iterable[Source]) -> list[Note]:
    """Return a note for each repair that was made while reading `sources`."""
    return [Note(f"{source.name}: {note}.") for source in sources for note in source.notes]


def _collect_settings(job: Job[TaskOptions], is_merged: bool) -> dict[str, Any]:
    settings = job.options.to_settings()
    if job.training_alignments:
        settings[TRAINING_ALIGNMENTS_KEY] = [
            (left.name, right.name, pairs) for left, right, pairs in job.training_alignments
        ]
    if job.upstream_statements is not None:
        settings[UPSTREAM_RUNS_KEY] = list(job.upstream_statements)
    if is_merged:
        settings[MERGED_INPUT_KEY] = True
    return settings


def _find_stale_run(
    job: Job[TaskOptions], run_id: str, source_names: tuple[str, ...], settings: dict[str, Any]
) -> Run | None:
    """Return the stored run that differs from this one only in the content of its sources."""
    expected = run_id, source_names, json.loads(json.dumps(settings))
    for run in provenance.read_runs(job.store):
        run_settings = {key: value for key, value in run.settings.items() if key != INPUT_FINGERPRINT_KEY}
        if run.stale and (run.id, run.inputs, run_settings) == expected:
            return run
    return None
