"""The tables of clusters and entities: as outputs of `align` and `integrate`, and from a store.

The server imports this module at its start, so the modules that need polars are imported on use.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from graphweld.consolidation.scope import ClusterScope, find_scope
from graphweld.consolidation.stored_rules import read_stored_rules
from graphweld.consolidation.table_files import (
    OUTPUT_NAMES,
    EntityTable,
    Target,
    check_distinct_outputs,
    choose_table_format,
    save_tables,
)
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.results.result import Result
from graphweld.runtime import files
from graphweld.runtime.progress import Notice, open_progress_reporter
from graphweld.store import provenance
from graphweld.store.database import Database
from graphweld.store.model_store import ModelStore
from graphweld.store.provenance import Run
from graphweld.store.runs import RunRecord
from graphweld.store.staleness import issue_warning
from graphweld.tasks.record_options import read_config
from graphweld.tasks.survivorship_options import SurvivorshipRules

if TYPE_CHECKING:
    from graphweld.consolidation.tables import TableBuilder


def run_with_tables(
    runner: TaskRunner,
    arguments: Mapping[str, Any],
    source_arguments: Iterable[Any],
    options: Any,
    execute_task: Callable[[TaskRunner], Result],
) -> Result:
    """Call `execute_task`, and write the tables that the keywords OUTPUT_NAMES among `arguments` ask for."""
    targets = {name: arguments[name] for name in OUTPUT_NAMES if arguments.get(name) is not None}
    if not targets:
        return execute_task(runner)
    database = runner.database
    check_distinct_outputs(targets.values())
    for target in targets.values():
        check_table_output(database, target, [*source_arguments, arguments.get("seeds"), arguments.get("config")])

    result = execute_task(replace(runner, is_single_use=False))  # the tables need the sources after the task
    assert result.run
    is_stored = runner.keep_runs or provenance.STEP_RUNS_KEY in result.run.settings
    pending_records = [] if is_stored else [RunRecord(result.run, result.asserted, [], [])]
    builder = create_table_builder(database, find_scope(database, result.run, pending_records), options.survivorship)
    with open_progress_reporter(runner.progress) as report_progress:
        report_progress("Writing the tables")
        tables = {name: builder.build_table(name) for name in targets}
        save_tables(tables, targets)
        for note in dict.fromkeys(note for table in tables.values() for note in table.list_warnings()):
            report_progress(Notice(note))
    return result


def read_table(
    stored_runs: StoredRuns,
    name: str,
    output: Target | None = None,
    format: str | None = None,
    run: Run | str | None = None,
    config: Any = None,
) -> EntityTable:
    """Build the table `name` of a store, and write it to `output` if that is given."""
    database = stored_runs.database
    if output is not None:
        check_table_output(database, output, [config], format)
    rules = None if config is None else read_config(config).survivorship
    scope = find_scope(database, None if run is None else stored_runs.find_run(run))
    table = create_table_builder(database, scope, rules).build_table(name)
    if table.staleness_notice:
        issue_warning(table.staleness_notice)
    if output is not None:
        table.save(output, format)
    return table


def settle_value(database: Database, entity: str, column: str, value: str | None, source: str | None) -> None:
    from graphweld.consolidation.settling import settle_conflict

    database.check_writable()
    settle_conflict(create_table_builder(database, find_scope(database)), entity, column, value, source)


def unsettle_value(database: Database, entity: str, column: str) -> None:
    from graphweld.consolidation.settling import retract_settlement

    database.check_writable()
    retract_settlement(create_table_builder(database, find_scope(database)), entity, column)


@contextmanager
def open_golden_runner(runner: TaskRunner, parent_directory: Path | None = None) -> Iterator[TaskRunner]:
    """Yield a runner on a temporary copy of the store, whose merged view has only the surviving values."""
    from graphweld.consolidation.golden_view import open_golden_database

    runner.database.get_merged_graph()  # raises InputError if there is none
    builder = create_table_builder(runner.database, find_scope(runner.database))
    with open_golden_database(builder, parent_directory) as database:
        yield replace(runner, database=database, model_store=ModelStore(None))  # its models fit no stored source


def create_table_builder(
    database: Database, scope: ClusterScope, rules: SurvivorshipRules | None = None
) -> "TableBuilder":
    """Without `rules`, those of the store apply. Raises InputError if `rules` do not fit the sources."""
    from graphweld.consolidation.clustering import get_clustering
    from graphweld.consolidation.rule_binding import check_rules
    from graphweld.consolidation.tables import TableBuilder

    clustering = get_clustering(database, scope)
    if rules:
        check_rules(database, scope.sources, rules)
    return TableBuilder(clustering, rules or read_stored_rules(database.store))


def check_table_output(database: Database, target: Target, inputs: Iterable[Any], format: str | None = None) -> None:
    """Raise InputError if `target` has no table format, or is one of `inputs` or the file of a stored source."""
    choose_table_format(target, format)
    if files.is_path(target):
        locations = [urlsplit(source.location or "") for source in provenance.read_sources(database.store)]
        source_paths = [url2pathname(location.path) for location in locations if location.scheme == "file"]
        files.check_output_path(target, [*filter(files.is_path, inputs), *source_paths])
