"""`integrate`: the tasks in sequence, each using the statements of the previous ones.

Every step is a run of its own, and all are stored in one atomic change.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import pyoxigraph as ox

from graphweld.errors import InputError
from graphweld.pipeline.execution import INPUT_FINGERPRINT_KEY, MERGED_INPUT_KEY, compute_run_id, list_source_notes
from graphweld.pipeline.integration_steps import StepExecutor
from graphweld.pipeline.match_plan import MatchPlan
from graphweld.pipeline.merged_input import discard_merged_input, has_inference_input
from graphweld.pipeline.options import INTEGRATION_STEPS, IntegrateOptions
from graphweld.pipeline.run_writers import RunBatch
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.seeds import Seeds, read_seeds
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, SAME_AS
from graphweld.runtime.progress import ProgressCallback
from graphweld.statements import Statement, Status, Triple, find_connected_components
from graphweld.store import provenance, runs
from graphweld.store.provenance import STEP_RUNS_KEY, Run, Source
from graphweld.store.runs import RunRecord
from graphweld.store.sources import mentions_iri
from graphweld.store.table_schemas import read_table_schemas

# A key of `gw:settings`, and so part of the store format: the fingerprint of a match between tables, without the rows.
SCHEMA_FINGERPRINT_KEY = "schema"


def integrate_sources(
    runner: TaskRunner, source_arguments: list[Any], options: IntegrateOptions
) -> tuple[Run, list[Statement]]:
    """Return the run that represents the whole integration, and the statements of all its steps."""
    runner.run_writer.check_writable()
    seeds = read_seeds(options.seeds)
    with runner.open_session() as report_progress:
        sources = runner.source_loader.resolve_distinct_sources(
            source_arguments, report_progress, options.key, options.base
        )
        if len(sources) < 2:
            raise InputError("Name two or more different sources. The task align finds the duplicates in one.")
        runner.adopt_survivorship_rules(sources, options)
        return _Integration(runner, sources, options, report_progress).run(seeds)


class _Integration:
    def __init__(
        self, runner: TaskRunner, sources: list[Source], options: IntegrateOptions, report_progress: ProgressCallback
    ) -> None:
        self._runner = runner
        self._database = runner.database
        self._sources = sources
        self._options = options
        self._report_progress = report_progress
        self._executor = StepExecutor(runner, options, report_progress)
        self._decisions = runs.read_decisions(self._database)
        self._schemas = [read_table_schemas(self._database.store, source) for source in sources]

    def run(self, seeds: Seeds) -> tuple[Run, list[Statement]]:
        started = provenance.get_current_time()
        sources = self._sources
        executor = self._executor
        if seeds.positive and not any(self._mentions_pair(sources, *seed) for seed in seeds.positive):
            raise InputError(
                f"No seed joins two entities of the sources. The first is {' and '.join(seeds.positive[0])}."
            )
        self._match_vocabularies(*self._link_entities(seeds))
        if has_inference_input(self._database.store, sources, self._decisions):
            for task in ("type", "complete"):
                self._enrich_merged_view(task)
            discard_merged_input(self._runner.model_store)

        source_names = tuple(source.name for source in sources)
        # A run that the user started separately is reused, but does not become a step that `undo` would remove.
        step_ids = [
            run_id
            for run_id in executor.statements_by_run
            if run_id in executor.new_records or INPUT_FINGERPRINT_KEY in executor.stored_runs[run_id].settings
        ]
        run = Run(
            id=compute_run_id("integrate", sorted(source_names)),
            task="integrate",
            method="+".join(step for step in INTEGRATION_STEPS if step in self._options.steps),
            inputs=source_names,
            settings={STEP_RUNS_KEY: sorted(step_ids)},
            started=started,
            ended=provenance.get_current_time(),
            summary=(*executor.list_notes(), *list_source_notes(sources)),
            used=tuple(source.graph for source in sources),
        )
        self._write_if_changed(run)
        return run, [statement for statements in executor.statements_by_run.values() for statement in statements]

    def _link_entities(self, seeds: Seeds) -> tuple[str, str]:
        """Run the step `align`, and return its run id and its input fingerprint."""
        executor = self._executor
        step = executor.create_step("align", self._sources)
        decisions = self._list_decisions(self._sources, lambda predicate: predicate in EQUIVALENCE_PREDICATES)
        fingerprint = executor.compute_fingerprint(_list_versions(self._sources), seeds, decisions)
        if executor.is_pending(step, fingerprint):
            executor.execute_step(step, fingerprint, self._match_labels(), seeds)
        else:
            executor.reuse_run(step)
        return step.run_id, fingerprint

    def _match_labels(self) -> dict[str, list[Statement]]:
        """Match each source with the first one before any entity is linked. The results are not stored.

        Between two tables, the aligner finds by itself all that this could tell it.
        """
        executor = StepExecutor(self._runner, self._options, self._report_progress)
        for source, schemas in zip(self._sources[1:], self._schemas[1:], strict=True):
            if not (schemas and self._schemas[0]):
                step = executor.create_step("match", [self._sources[0], source])
                if "match" in self._options.steps:
                    executor.execute_step(step, "", {})
                else:
                    executor.reuse_run(step)
        return executor.statements_by_run

    def _match_vocabularies(self, link_run_id: str, link_fingerprint: str) -> None:
        """Run the steps `match`, with the linked entities as instances.

        If few enough rows have changed for the links to be updated, the matches between tables are kept.
        """
        executor = self._executor
        link_record = executor.new_records.get(link_run_id)
        is_update = bool(link_record and link_record.previous)
        statements = executor.statements_by_run.get(link_run_id, [])
        list_cluster_members = cache(partial(_list_cluster_members, self._database.store, _find_clusters(statements)))
        plan = MatchPlan(self._schemas)
        for indices in plan.iter_pairs():
            sources = [self._sources[index] for index in indices]
            schemas = [[(schema.class_iri, schema.columns) for schema in self._schemas[index]] for index in indices]
            step = executor.create_step("match", sources)
            decisions = self._list_decisions(sources, lambda predicate: predicate != SAME_AS)
            schema_fingerprint = executor.compute_fingerprint(schemas, decisions)
            fingerprint = executor.compute_fingerprint(link_fingerprint, bool(statements), decisions)
            stored = executor.stored_runs.get(step.run_id)
            has_same_schemas = (
                all(schemas) and stored and stored.settings.get(SCHEMA_FINGERPRINT_KEY) == schema_fingerprint
            )
            if not executor.is_pending(step, fingerprint):
                executor.reuse_run(step)
            elif is_update and has_same_schemas:
                executor.renew_run(step, fingerprint)
            else:
                left_members, right_members = (list_cluster_members(source.graph) for source in sources)
                links = [
                    Statement(left_iri, SAME_AS, right_members[cluster_index], 1.0)
                    for cluster_index, left_iri in left_members.items()
                    if cluster_index in right_members
                ]
                record = executor.execute_step(step, fingerprint, {link_run_id: links})
                record.run.settings[SCHEMA_FINGERPRINT_KEY] = schema_fingerprint
            plan.add_matches(indices[1], executor.statements_by_run.get(step.run_id, []))

    def _enrich_merged_view(self, task: str) -> None:
        executor = self._executor
        asserted_triples = sorted(
            statement.triple
            for statements in executor.statements_by_run.values()
            for statement in statements
            if statement.status == Status.ASSERTED
        )
        fingerprint = executor.compute_fingerprint(
            _list_versions(self._sources), asserted_triples, list(self._decisions.items())
        )
        step = executor.create_step(task, self._sources, is_merged=True)
        if executor.is_pending(step, fingerprint):
            executor.execute_step(step, fingerprint, executor.statements_by_run)
        else:
            executor.reuse_run(step)

    def _write_if_changed(self, run: Run) -> None:
        executor = self._executor
        stored = executor.stored_runs.get(run.id)
        is_current = stored and not stored.stale and (stored.inputs, stored.settings) == (run.inputs, run.settings)
        if is_current and not executor.new_records:
            return
        replaced_runs = [
            other
            for other in executor.stored_runs.values()
            if other.id not in executor.statements_by_run and self._is_superseded(other, run)
        ]
        self._report_progress("Writing the merged view")
        records = [*executor.new_records.values(), RunRecord(run, [], [], self._sources)]
        self._runner.run_writer.write_batch(RunBatch(records, replaced_runs))

    def _is_superseded(self, other: Run, run: Run) -> bool:
        """Return whether `other` belongs to an earlier integration, and `run` covers what it stated."""
        if STEP_RUNS_KEY in other.settings or MERGED_INPUT_KEY in other.settings:
            return True
        is_repeated_step = INPUT_FINGERPRINT_KEY in other.settings and other.task in self._options.steps
        return is_repeated_step and len(set(other.inputs) & set(run.inputs)) > 1

    def _list_decisions(
        self, sources: Sequence[Source], is_selected: Callable[[str], bool]
    ) -> list[tuple[Triple, bool]]:
        """Return the decisions on two IRIs of `sources`, with a predicate for which `is_selected` holds."""
        return [
            ((subject, predicate, object_), is_accepted)
            for (subject, predicate, object_), is_accepted in self._decisions.items()
            if is_selected(predicate) and self._mentions_pair(sources, subject, object_)
        ]

    def _mentions_pair(self, sources: Sequence[Source], *iris: str) -> bool:
        return all(any(mentions_iri(self._database, source, iri) for source in sources) for iri in iris)


def _list_versions(sources: Sequence[Source]) -> list[tuple[str, str]]:
    return [(source.name, source.version) for source in sources]


def _find_clusters(statements: Sequence[Statement]) -> dict[str, int]:
    """Return the index of the cluster of each linked IRI."""
    links = ((statement.subject, statement.object) for statement in statements if statement.status == Status.ASSERTED)
    return {iri: index for index, cluster in enumerate(find_connected_components(links)) for iri in cluster}


def _list_cluster_members(store: ox.Store, cluster_index_by_iri: dict[str, int], graph: str) -> dict[int, str]:
    """Return one member that occurs in `graph` for each cluster that has any, by the cluster's index."""
    pattern = "{ ?entity ?p ?o } UNION { ?s ?p ?entity FILTER isIRI(?entity) }"
    rows = provenance.select_rows(store, "DISTINCT ?entity", pattern, graph)
    return {cluster_index_by_iri[iri]: iri for (iri,) in sorted(rows) if iri in cluster_index_by_iri}
