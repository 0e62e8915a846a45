"""Runs a task from its source arguments to a stored run and a `Result`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Self, TypeVar

from graphweld import plugins
from graphweld.errors import check_choice
from graphweld.pipeline.execution import execute_job
from graphweld.pipeline.registry import TaskDefinition
from graphweld.pipeline.run_writers import DatabaseRunWriter, RunBatch, RunWriter
from graphweld.pipeline.seeds import NO_SEEDS, Seeds, read_seeds
from graphweld.pipeline.source_loader import SourceLoader
from graphweld.rdf.parsing import estimate_triple_count
from graphweld.results.mapping_context import read_mapping_context
from graphweld.results.result import Result
from graphweld.runtime import files, memory, parallel
from graphweld.runtime.progress import ProgressCallback, open_progress_reporter
from graphweld.statements import Status
from graphweld.store import provenance, runs
from graphweld.store.database import Database
from graphweld.store.model_store import ModelStore
from graphweld.store.provenance import Source
from graphweld.tasks.job import Job, TrainingAlignment
from graphweld.tasks.option_schema import OptionKind, list_option_fields
from graphweld.tasks.options import TaskOptions

OptionsT = TypeVar("OptionsT")


@dataclass(frozen=True)
class TaskRunner:
    database: Database
    model_store: ModelStore
    run_writer: RunWriter
    progress: bool | ProgressCallback = True
    cluster_address: str | None = None
    keep_runs: bool = True  # otherwise a task's result is only returned
    is_single_use: bool = False  # nothing uses `database` after the first task, which may therefore close it early

    @classmethod
    def open(cls, path: files.PathLike | None, *, read_only: bool = False, **settings: Any) -> Self:
        """Open the store in the directory `path`, or one in memory. `settings` are the fields with a default."""
        database = Database(path, read_only=read_only)
        run_writer = DatabaseRunWriter(database, stores_cluster_ids=not settings.get("is_single_use"))
        return cls(database, ModelStore(database.content_path, read_only), run_writer, **settings)

    @cached_property
    def source_loader(self) -> SourceLoader:
        return SourceLoader(self.database, self.is_single_use)

    @contextmanager
    def open_session(self) -> Iterator[ProgressCallback]:
        """Connect to the cluster, if there is one, and yield the progress callback."""
        with parallel.use_cluster(self.cluster_address), open_progress_reporter(self.progress) as report_progress:
            yield report_progress

    def create_job(
        self,
        sources: list[Source],
        options: OptionsT,
        report_progress: ProgressCallback,
        seeds: Seeds = NO_SEEDS,
    ) -> Job[OptionsT]:
        decisions = runs.read_decisions(self.database)
        return Job(
            self.database.store,
            sources,
            options,
            list(seeds.positive),
            decisions,
            report_progress,
            model_store=self.model_store,
            negative_seeds=seeds.negative,
        )

    def run_task(self, task: TaskDefinition, source_arguments: list[Any], options: TaskOptions) -> Result:
        """Load the sources, run the method, and store the run in place of the one with the same id."""
        check_choice("method", options.method, plugins.list_plugin_names("methods", f"{task.name}."))
        if self.keep_runs:
            self.run_writer.check_writable()
        source_arguments = source_arguments + _get_option_values(options, OptionKind.SOURCE)
        task_inputs = options.read_task_inputs()
        # The numerical libraries take as long to import as a large file takes to load.
        import_thread = threading.Thread(target=import_module, args=[task.methods_module])
        import_thread.start()
        try:
            seeds = read_seeds(getattr(options, "seeds", None))
            self._require_memory_before_loading(task, source_arguments)
            with self.open_session() as report_progress:
                key_names = getattr(options, "key", ())
                sources = self.source_loader.resolve_distinct_sources(
                    source_arguments, report_progress, key_names, getattr(options, "base", None)
                )
                self.adopt_survivorship_rules(sources, options)
                training_alignments = self._load_training_alignments(options, report_progress)
                job = self.create_job(sources, options, report_progress, seeds)
                job.training_alignments = training_alignments
                job.task_inputs = task_inputs
                job.close_database = self.database.close if self.is_single_use else None
                context = read_mapping_context(self.database, sources)  # before the job may close the database
                import_thread.join()
                record, outcome, predictor = execute_job(task, job, is_incremental=self.keep_runs)
                context.bind_statements(self.database, sources, outcome.statements)
                if self.keep_runs:
                    report_progress("Writing to the store")
                    self.run_writer.write_batch(RunBatch([record]))
        finally:
            import_thread.join()
        asserted = [statement for statement in outcome.statements if statement.status == Status.ASSERTED]
        return Result(
            asserted if outcome.ranking is None else outcome.ranking,
            review=[statement for statement in outcome.statements if statement.status == Status.REVIEW],
            run=record.run,
            score_pair=predictor.score_pair,
            queries=outcome.queries,
            draw_statement=predictor.draw_statement if predictor.supports_drawing else None,
            context=context,
        )

    def adopt_survivorship_rules(self, sources: list[Source], options: object) -> None:
        """Check the rules in the option `config` against the sources, before the work, and keep them in the store."""
        if rules := getattr(options, "survivorship", None):
            from graphweld.consolidation.rule_binding import check_rules

            check_rules(self.database, sources, rules)
            if self.keep_runs or self.is_single_use:
                self.run_writer.write_batch(RunBatch([], survivorship=rules))

    def _require_memory_before_loading(self, task: TaskDefinition, source_arguments: list[Any]) -> None:
        triple_count = sum(map(estimate_triple_count, source_arguments))
        is_empty_in_memory = not (self.database.path or provenance.read_sources(self.database.store))
        memory.require_task_memory(
            task.name,
            task.bytes_per_triple,
            triple_count,
            unloaded_triple_count=triple_count if is_empty_in_memory else 0,
            is_store_released=self.is_single_use and task.releases_store,
        )

    def _load_training_alignments(
        self, options: TaskOptions, report_progress: ProgressCallback
    ) -> list[TrainingAlignment]:
        return [
            TrainingAlignment(
                self.source_loader.resolve_source(left, report_progress),
                self.source_loader.resolve_source(right, report_progress),
                list(read_seeds(reference).positive),
            )
            for training_sets in _get_option_values(options, OptionKind.TRAINING_SETS)
            for left, right, reference in training_sets
        ]


def _get_option_values(options: TaskOptions, kind: OptionKind) -> list[Any]:
    """Return the values of the options of this `kind` that are not None."""
    values = (getattr(options, field.name) for field in list_option_fields(type(options)) if field.kind is kind)
    return [value for value in values if value is not None]
