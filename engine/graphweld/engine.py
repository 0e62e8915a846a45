"""The Python API. `Engine` converts its arguments, and delegates to `pipeline` and `store`."""

import traceback
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import IO, TYPE_CHECKING, Any, Self

import pyoxigraph as ox

from graphweld.consolidation.table_files import EntityTable, Target
from graphweld.conversion.options import ConvertOptions
from graphweld.errors import GraphweldError, InputError, OptionError, check_choice
from graphweld.pipeline.conflicts import Conflict, find_conflicts
from graphweld.pipeline.decisions import apply_decision
from graphweld.pipeline.entity_tables import (
    open_golden_runner,
    read_table,
    run_with_tables,
    settle_value,
    unsettle_value,
)
from graphweld.pipeline.integration import integrate_sources
from graphweld.pipeline.options import INTEGRATION_STEPS, IntegrateOptions
from graphweld.pipeline.precision_sample import draw_precision_sample
from graphweld.pipeline.registry import TASKS
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.source_loader import LoadOptions
from graphweld.pipeline.sparql_functions import FunctionEvaluator
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.results import query_results
from graphweld.results.explanation import Explanation
from graphweld.results.precision import PrecisionSample
from graphweld.results.result import Result
from graphweld.runtime import files, parallel
from graphweld.runtime.progress import ProgressCallback, open_progress_reporter
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.store.decisions import Decision, list_decisions
from graphweld.store.export import export_store, get_rdf_format
from graphweld.store.provenance import Run, Source, read_sources
from graphweld.store.review import ReviewItem

if TYPE_CHECKING:
    from graphweld.conversion.task import ConversionResult
    from graphweld.semantic_modeling.proposal import Proposal


class Engine:
    """Sources, results and their provenance: in the directory `path`, or in memory.

    One Engine at a time may write to a directory; any number may read it with `read_only`. `progress` is whether long
    work reports to stderr, or a callback for each message. Without `keep_runs`, results are only returned. Tasks run
    their parallel steps on the Ray `cluster` at that address, if one is given.
    """

    def __init__(
        self,
        path: files.PathLike | None = None,
        *,
        read_only: bool = False,
        progress: bool | ProgressCallback = True,
        keep_runs: bool = True,
        cluster: str | None = None,
    ) -> None:
        self._attach_runner(
            TaskRunner.open(path, read_only=read_only, progress=progress, keep_runs=keep_runs, cluster_address=cluster)
        )

    def _attach_runner(self, runner: TaskRunner) -> None:
        self._runner = runner
        self._database = runner.database
        self._stored_runs = StoredRuns(runner)
        self._function_evaluator = FunctionEvaluator()

    def close(self) -> None:
        """Release the store's lock. Every change is on disk already."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, error_traceback: TracebackType | None) -> None:
        # A notebook keeps the last traceback, whose local variables would keep Oxigraph's lock.
        while isinstance(error, KeyboardInterrupt | OSError | GraphweldError):
            traceback.clear_frames(error.__traceback__)
            error = error.__context__
        self.close()

    def __repr__(self) -> str:
        return f"Engine({str(self._database.path)!r})" if self._database.path else "Engine()"

    # Tasks. Each passes `locals()`, from which its options class takes the arguments that it declares.

    def _run_task(self, task_name: str, arguments: Mapping[str, Any]) -> Result:
        task = TASKS[task_name]
        source_arguments = [
            arguments[source.name]
            for source in task.source_arguments
            if not (source.is_optional and arguments[source.name] is None)
        ]
        options = task.options_class.from_mapping(arguments)
        return run_with_tables(
            self._runner,
            arguments,
            source_arguments,
            options,
            lambda runner: runner.run_task(task, source_arguments, options),
        )

    def align(
        self,
        left: Any,
        right: Any = None,
        *,
        seeds: Any = None,
        classes: str | Iterable[str] = (),
        cardinality: str = "auto",
        key: str | Iterable[str] = (),
        base: str | None = None,
        ignore: str | Iterable[str] = (),
        must_agree: str | Iterable[str] = (),
        config: files.PathLike | Mapping[str, Any] | None = None,
        encoder: files.PathLike = "auto",
        without: str | Iterable[str] = (),
        method: str = "sparse",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
        clusters: Target | None = None,
        entities: Target | None = None,
        lineage: Target | None = None,
    ) -> Result:
        """Link the entities that are the same in two sources with owl:sameAs, or the duplicates in one.

        A source is what `load` takes, or the name of one in the store. `seeds` are known pairs, as `read_result`
        takes them. `classes` limits the links to entities of these classes. `cardinality` is `auto`, `one-to-one`,
        `one-to-many`, `many-to-one` or `many-to-many`. A link needs a confidence above `threshold`. `top_k` also
        lists that many candidates for each entity. The same input and `seed` give the same result. The `effort` `high`
        takes minutes, for more accuracy. `without` disables components of the methods `drg-esgcn` and `ntn`.

        `key` names the column that identifies a table's rows. The columns or properties in `ignore` are no evidence,
        and a difference in one of `must_agree` forbids a link. `SOURCE:NAME` limits a name to one source. `config`
        holds the same three settings and the survivorship rules, as a TOML file or a mapping. `base` is that of
        `load`.

        `clusters`, `entities` and `lineage` are files for the tables that the methods of those names return.
        """
        return self._run_task("align", locals())

    def match(
        self,
        left: Any,
        right: Any,
        *,
        relations: str = "equivalent",
        seeds: Any = None,
        train: Iterable[tuple[Any, Any, Any]] = (),
        encoder: files.PathLike = "auto",
        classifier: str = "trees",
        without: str | Iterable[str] = (),
        method: str = "evidence",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
    ) -> Result:
        """Find the classes, properties and concepts that are the same in two sources.

        With `relations="all"`, the most specific subsumptions and the inverse properties are asserted too.
        Each item of `train` is two other ontologies and their reference alignment, to train on. `encoder` is `auto`,
        `none` or a directory. `without` disables groups of features. The `method` `etr` has a `classifier`: `trees` or
        `neural`. The other arguments are those of `align`.
        """
        return self._run_task("match", locals())

    def type(
        self,
        graph: Any,
        *,
        reference: Any = None,
        encoder: files.PathLike = "auto",
        classifier: str = "trees",
        without: str | Iterable[str] = (),
        method: str = "evidence",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
    ) -> Result:
        """Give untyped and vaguely typed entities their most specific probable classes, with rdf:type.

        With `reference`, the classes are that source's, which may be a graph or an ontology without instances. The
        other arguments are those of `match`.
        """
        return self._run_task("type", locals())

    def complete(
        self,
        graph: Any,
        *,
        queries: Any = None,
        relations: str | Iterable[str] = (),
        entity: str | None = None,
        check: bool = False,
        valid: Any = None,
        rules: files.PathLike | None = None,
        method: str = "fusion",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
    ) -> Result:
        """Predict the facts that a source lacks: in all of it, or only for some `relations` or one `entity`.

        `queries` are triples to rank answers for, with ? or None for the unknown end; or complete triples, to get their
        probability. `check` reports the facts that are probably wrong instead. `valid` holds validation facts: true
        ones outside the source. `rules` is a file of weighted rules. The model is stored, for later queries.
        """
        return self._run_task("complete", locals())

    def relate(
        self,
        graph: Any,
        *,
        pairs: Any,
        among: str | Iterable[str] = (),
        classifier: str = "trees",
        depth: int = 2,
        degree: int = 10,
        method: str = "profile",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
    ) -> Result:
        """Predict the relation from each pair's subject to its object, or that it is none of the candidates.

        `pairs` is what `read_result` takes. The candidates are `among`, or else those that fit the pair's classes.
        The `method` `boundary` has a `classifier`, and the `depth` and `degree` of its boundary graphs.
        """
        return self._run_task("relate", locals())

    def link(
        self,
        table: Any,
        graph: Any,
        *,
        column: str,
        property: str | None = None,
        classes: str | Iterable[str] = (),
        name_properties: str | Iterable[str] = (),
        ignore: str | Iterable[str] = (),
        key: str | Iterable[str] = (),
        base: str | None = None,
        method: str = "lookup",
        threshold: float = 0.5,
        top_k: int | None = None,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
    ) -> Result:
        """Link each row of `table` to the entity of `graph` that its cell in `column` names, if there is one.

        The links have the `property`, by default `ref/COLUMN` in the table's namespace. The other columns are context,
        except those in `ignore`. `classes` limits the entities. `name_properties` are the properties of `graph` to look
        the cells up in. The other arguments are those of `align`.
        """
        return self._run_task("link", locals())

    def integrate(
        self,
        *sources: Any,
        steps: str | Iterable[str] = INTEGRATION_STEPS,
        seeds: Any = None,
        key: str | Iterable[str] = (),
        base: str | None = None,
        ignore: str | Iterable[str] = (),
        must_agree: str | Iterable[str] = (),
        config: files.PathLike | Mapping[str, Any] | None = None,
        encoder: files.PathLike = "auto",
        threshold: float = 0.5,
        device: str = "auto",
        seed: int = 0,
        effort: str = "normal",
        clusters: Target | None = None,
        entities: Target | None = None,
        lineage: Target | None = None,
    ) -> Result:
        """Match, align, type and complete two or more sources, and store a merged view of them.

        Earlier sources give the view its IRIs and its vocabulary. Of the `steps`, those are skipped whose input has
        not changed. The result holds the statements of all of them. The other arguments are those of `align`.
        """
        arguments = dict(locals())
        options = IntegrateOptions.from_mapping(arguments)

        def execute_integration(runner: TaskRunner) -> Result:
            return self._stored_runs.read_result(*integrate_sources(runner, list(sources), options))

        return run_with_tables(self._runner, arguments, sources, options, execute_integration)

    def model(
        self,
        table: Any,
        *,
        ontology: Any = (),
        known: files.PathLike | None = None,
        pins: Mapping[str, str | None] | None = None,
    ) -> "Proposal":
        """Propose a semantic model for a table, from one `ontology` or a list, `known` mappings, and the sources.

        `pins` fix the types of some columns, as `Class.property`, or as None to omit one. Nothing is stored.
        """
        from graphweld.semantic_modeling.task import propose_semantic_model

        options = ModelOptions.from_mapping(locals())
        with open_progress_reporter(self._runner.progress) as report_progress:
            return propose_semantic_model(self._runner.create_job(self.sources(), options, report_progress), table)

    def convert(
        self,
        table: Any = None,
        *,
        mapping: Any,
        output: files.PathLike | IO[bytes] | None = None,
        format: str | None = None,
        base: str | None = None,
        skip_invalid: bool = False,
    ) -> "ConversionResult":
        """Run a mapping in R2RML, RML or Karma's format: to an `output`, or without one into a source of the store.

        `table` replaces the mapping's own source. `base` is the base of relative IRIs. A value that makes an invalid
        IRI is an error, unless `skip_invalid` is set.
        """
        from graphweld.conversion.task import convert_tables

        options = ConvertOptions.from_mapping(locals())
        with parallel.use_cluster(self._runner.cluster_address):
            return convert_tables(table, options, output, format, self._runner.source_loader.load_document)

    def context(self, source: Any, target: files.PathLike | IO[bytes], *, of: str = "classes") -> None:
        """Write a source's three-valued FCA context, of `classes` or of `entities`, as TSV or CSV."""
        from graphweld.ontology_matching.fca_context import write_fca_context

        with open_progress_reporter(self._runner.progress) as report_progress:
            resolved_source = self._runner.source_loader.resolve_source(source, report_progress)
            write_fca_context(self._database.store, resolved_source, of, target)

    # Sources

    def load(
        self, source: Any, *, name: str | None = None, key: str | Sequence[str] = (), base: str | None = None
    ) -> Source:
        """Load RDF or a table: a file, the URL of an endpoint or a database, a Graph, a Store or a DataFrame.

        The load is atomic. The same file, or the same `name`, replaces the earlier source, and marks the runs on it as
        stale. `key` names the column that identifies a table's rows, and `base` starts their IRIs. Both are kept.
        """
        options = LoadOptions(name, key, base)
        with open_progress_reporter(self._runner.progress) as report_progress:
            return next(self._runner.source_loader.iter_sources([source], report_progress, options))

    def sources(self) -> list[Source]:
        """Return the sources in the store, in the order of loading."""
        return read_sources(self._database.store)

    # Runs and decisions

    def runs(self) -> list[Run]:
        """Return the runs in the store, oldest first."""
        return self._stored_runs.list_runs()

    def result(self, run: Run | str | None = None) -> Result:
        """Return what a run stored, by default the latest, with the decisions applied."""
        return self._stored_runs.read_result(self._stored_runs.find_run(run))

    def undo(self, run: Run | str | None = None) -> Run:
        """Remove a run, by default the latest, with all that it wrote. Decisions are kept."""
        removed_run = self._stored_runs.find_run(run)
        self._stored_runs.remove_run(removed_run)
        return removed_run

    def review(self, limit: int = 20, *, task: str | None = None) -> list[ReviewItem]:
        """Return the statements whose review is most valuable, from all runs or from those of one `task`."""
        from graphweld.pipeline.review_queue import build_review_queue

        _check_review_arguments("limit", limit, task)
        self._database.get_named_graphs()  # in memory, this brings the merged view up to date
        return build_review_queue(self._database, limit, task)

    def review_sample(self, size: int, *, run: Run | str | None = None, task: str | None = None) -> PrecisionSample:
        """Draw `size` of a run's asserted statements at random, and measure its precision from the decisions on them.

        Decide its `questions`, and call this again. The run is `run`, or else the latest, or the latest of `task`. Of
        an integration, the steps of `task` are sampled, by default those of `align`.
        """
        _check_review_arguments("size", size, task)
        sampled_run, steps = self._stored_runs.find_task_steps(run, task)
        return draw_precision_sample(self._database, sampled_run, steps, size)

    def accept(self, subject: str, object: str, *, predicate: str | None = None) -> None:
        """Assert a statement as a person's decision. Later runs keep it, and use it."""
        apply_decision(self._database, subject, predicate, object, is_accepted=True)

    def reject(self, subject: str, object: str, *, predicate: str | None = None) -> None:
        """Withdraw a statement as a person's decision. No later run asserts it."""
        apply_decision(self._database, subject, predicate, object, is_accepted=False)

    def retract(self, subject: str, object: str, *, predicate: str | None = None) -> None:
        """Remove the decision on a statement, so that the results of the runs apply again."""
        apply_decision(self._database, subject, predicate, object, is_accepted=None)

    def decisions(self) -> list[Decision]:
        """Return the decisions, oldest first. One is suspended while a record that it is about is gone or replaced."""
        return list_decisions(self._database.store)

    def explain(self, a: str, b: str | None = None) -> Explanation:
        """Explain why `a` and `b` were linked, or why not. For a pair that was not stored, the model is refitted."""
        return self._stored_runs.explain_pair(a, b)

    # Clusters and golden records. Each table is of `run`; by default of the merged view, or else of the latest
    # run of `align`. It is also written to `output`, in the `format` or that of the file extension.

    def clusters(
        self, output: Target | None = None, format: str | None = None, *, run: Run | str | None = None
    ) -> EntityTable:
        """Return a row for each entity of each source: `cluster_id`, `entity`, `source`, and its own values."""
        return read_table(self._stored_runs, "clusters", output, format, run)

    def entities(
        self,
        output: Target | None = None,
        format: str | None = None,
        *,
        run: Run | str | None = None,
        config: Any = None,
    ) -> EntityTable:
        """Return the golden record of each cluster, by the survivorship rules of the store or else of `config`."""
        return read_table(self._stored_runs, "entities", output, format, run, config)

    def lineage(
        self,
        output: Target | None = None,
        format: str | None = None,
        *,
        run: Run | str | None = None,
        config: Any = None,
    ) -> EntityTable:
        """Return a row for each value of `entities`, with the source, the record and the rule that it comes from."""
        return read_table(self._stored_runs, "lineage", output, format, run, config)

    def changes(
        self, output: Target | None = None, format: str | None = None, *, run: Run | str | None = None
    ) -> EntityTable:
        """Return the clusters that the last run, and what has happened since, made new, merged, split or removed."""
        return read_table(self._stored_runs, "changes", output, format, run)

    def conflicts(self, *, run: Run | str | None = None) -> list[Conflict]:
        """Return the values on which the records of a cluster disagree, each with its source, unless settled."""
        return find_conflicts(self._stored_runs, run)

    def settle(self, entity: str, column: str, value: str | None = None, *, source: str | None = None) -> None:
        """Fix a golden record's `column` to `value`, or to that of `source`. `entity` is a cluster's id or an IRI."""
        settle_value(self._database, entity, column, value, source)

    def unsettle(self, entity: str, column: str) -> None:
        """Remove a settlement, so that the survivorship rules apply again."""
        unsettle_value(self._database, entity, column)

    def settlements(self, output: Target | None = None, format: str | None = None) -> EntityTable:
        """Return the settled values, each with its `status`: active, or why it does not apply."""
        return read_table(self._stored_runs, "settlements", output, format)

    # Reading the store

    def _execute_query(self, query: str, is_merged: bool) -> Any:
        default_graph = self._database.get_merged_graph() if is_merged else None
        return self._function_evaluator.execute_query(self._stored_runs, query, default_graph=default_graph)

    def query(
        self, query: str, *, merged: bool = False, golden: bool = False
    ) -> query_results.SolutionRows | bool | list[ox.Triple]:
        """Return rows for SELECT, a bool for ASK, and triples for CONSTRUCT and DESCRIBE.

        The default graph holds the sources and the asserted results, each triple once; or else the `merged` view,
        which with `golden` has only the surviving values.
        """
        if golden:
            with open_golden_runner(self._runner) as runner:
                return create_engine(runner).query(query, merged=True)
        return query_results.materialize_result(self._execute_query(query, merged))

    def save_query(
        self,
        query: str,
        target: files.PathLike | IO[bytes],
        format: str | None = None,
        *,
        merged: bool = False,
        golden: bool = False,
    ) -> None:
        """Stream a query's result to a path or a binary file, in the `format` or that of the file extension."""
        if golden:
            with open_golden_runner(self._runner) as runner:
                return create_engine(runner).save_query(query, target, format, merged=True)
        result = self._execute_query(query, merged)
        if not format and files.is_path(target):
            format = files.get_extension(target)
        with files.open_output(target) as file:
            query_results.write_query_result(result, file, format)

    def report(self, target: files.PathLike | IO[bytes]) -> None:
        """Write an HTML page on the merged view: its links, their confidences, the conflicts and the review queue."""
        from graphweld.results.report import MAX_LISTED_ROWS, render_report

        self._database.get_merged_graph()  # raises InputError if there is none
        page = render_report(self._database, self.conflicts(), self.review(MAX_LISTED_ROWS))
        with files.open_output(target) as file:
            file.write(page.encode())

    def export(
        self,
        target: files.PathLike | IO[bytes],
        format: str | None = None,
        *,
        graph: str | None = None,
        merged: bool = False,
        golden: bool = False,
        provenance: bool = True,
    ) -> None:
        """Write the store as RDF, or only the source or run `graph`, or the `merged` view.

        `golden` is the merged view with only the surviving values. Without `provenance`, inferred triples cannot be
        told from stated ones.
        """
        if (merged or golden) and graph is not None:
            raise InputError(f"`graph` cannot be combined with `merged` or `golden`; got graph={graph!r}.")
        if golden:
            with open_golden_runner(self._runner) as runner:
                return create_engine(runner).export(target, format, merged=True, provenance=provenance)
        default_format = "ttl" if merged else "trig"
        rdf_format = get_rdf_format(
            format or (files.get_extension(target) if files.is_path(target) else default_format)
        )
        graph_iri = self._database.get_merged_graph() if merged else self._resolve_graph_iri(graph)
        with files.open_output(target) as file:
            export_store(self._database, file, rdf_format, graph_iri, provenance)

    def _resolve_graph_iri(self, name: str | None) -> str | None:
        graph_by_name = {source.name: source.graph for source in self.sources()}
        graph_by_name |= {run.id: run.graph for run in self.runs()}
        if name in graph_by_name:
            return graph_by_name[name]
        if name is None or any(graph.value == name for graph in self._database.get_named_graphs()):
            return name
        raise InputError(
            f"The store has no graph {name}. Its sources and runs are: {', '.join(graph_by_name) or 'none'}."
        )


def _check_review_arguments(count_name: str, count: int, task: str | None) -> None:
    if task is not None:
        check_choice("task", task, TASKS)
    if not isinstance(count, int) or count < 1:
        raise OptionError(count_name, "an integer of at least 1", count)


def create_engine(runner: TaskRunner) -> Engine:
    """Build an Engine around a runner that the caller has configured. Closing it closes the runner's database."""
    engine = Engine.__new__(Engine)
    engine._attach_runner(runner)
    return engine


def create_single_task_engine(store: files.PathLike | None, **settings: Any) -> Engine:
    """Build an Engine for one task. Without a `store`, it keeps no run, and the task may free the sources early."""
    return create_engine(TaskRunner.open(store, keep_runs=store is not None, is_single_use=store is None, **settings))
