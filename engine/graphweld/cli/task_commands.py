"""The commands that run a task.

While a task runs, stdout is redirected, so that what Ray or a plugin prints does not end up in the result.
"""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

from graphweld.cli import console
from graphweld.cli.entity_commands import get_table_outputs
from graphweld.cli.option_flags import get_option_keywords, list_input_paths
from graphweld.conversion.options import ConvertOptions
from graphweld.engine import Engine, create_single_task_engine
from graphweld.errors import InputError, OptionError
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS
from graphweld.plugins import PluginDescription, describe_plugins
from graphweld.results.formats import choose_format
from graphweld.runtime import files
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.store.export import get_rdf_format


def run_task(arguments: Namespace) -> None:
    task = TASKS[arguments.command]
    sources = [getattr(arguments, source.name) for source in task.source_arguments]
    if arguments.output:
        files.check_output_path(arguments.output, [*sources, *list_input_paths(arguments, task.options_class)])
    if not console.is_terminal_output(arguments):
        choose_format(arguments.output, arguments.format)  # fails before the work
    tables = get_table_outputs(arguments)
    engine = create_single_task_engine(arguments.store, progress=not arguments.quiet, cluster_address=arguments.cluster)
    with _close_if_on_disk(arguments, engine), redirect_stdout(sys.stderr):
        result = getattr(engine, task.name)(*sources, **get_option_keywords(arguments, task.options_class), **tables)
    arguments.retained_result = result  # the process is about to exit, and freeing a large result takes time
    if arguments.output or arguments.format or not tables:
        console.write_result(arguments, result)
    console.print_status(arguments, result.summary)
    if arguments.store:
        console.print_status(arguments, f"Stored as the run {result.run.id} in {arguments.store}.")


def integrate_sources(arguments: Namespace) -> None:
    report_path = arguments.report or (arguments.store and str(Path(arguments.store) / console.REPORT_FILE_NAME))
    for target in filter(None, (arguments.output, arguments.report)):
        is_in_store = arguments.store and Path(target).parent.resolve() == Path(arguments.store).resolve()
        if not is_in_store:  # the store's directory may not exist yet
            files.check_output_path(target, [*arguments.sources, *list_input_paths(arguments, IntegrateOptions)])
    if arguments.output or arguments.format:
        get_rdf_format(arguments.format or files.get_extension(arguments.output))  # fails before the work
    tables = get_table_outputs(arguments)
    engine = create_single_task_engine(arguments.store, progress=not arguments.quiet, cluster_address=arguments.cluster)
    with _close_if_on_disk(arguments, engine):
        with redirect_stdout(sys.stderr):
            result = engine.integrate(*arguments.sources, **get_option_keywords(arguments, IntegrateOptions), **tables)
        if arguments.output or not (arguments.store or (tables and not arguments.format)):
            engine.export(arguments.output or sys.stdout.buffer, arguments.format, merged=True)
        if report_path:
            engine.report(report_path)
    console.print_status(arguments, result.summary)
    if report_path:
        console.print_status(arguments, f"The report is {report_path}.")
    if arguments.store:
        store = shlex.quote(arguments.store)
        console.print_status(
            arguments,
            f"Next: graphweld query {store} --merged 'SELECT …', or graphweld serve {store} to browse and review.",
        )


def model_table(arguments: Namespace) -> None:
    for target in filter(None, (arguments.output, arguments.svg)):
        files.check_output_path(target, [arguments.table, *list_input_paths(arguments, ModelOptions)])
    if arguments.output and files.get_extension(arguments.output) != "ttl":
        raise OptionError("output", "a file with the extension .ttl", arguments.output, "A mapping is Turtle.")
    keywords = get_option_keywords(arguments, ModelOptions)
    with console.open_for_reading(arguments) if arguments.store else Engine(progress=not arguments.quiet) as engine:
        proposal = engine.model(arguments.table, **keywords)
    if arguments.output:
        proposal.save(arguments.output)
    if arguments.svg:
        proposal.save_svg(arguments.svg)
    print(proposal)
    for note in proposal.notes:
        console.print_status(arguments, f"Note: {note}.")


def convert_table(arguments: Namespace) -> None:
    if arguments.store and arguments.output:
        raise InputError("`output` cannot be combined with `store`.")
    output = None if arguments.store else arguments.output or sys.stdout.buffer
    keywords = get_option_keywords(arguments, ConvertOptions)
    engine = Engine(arguments.store, progress=not arguments.quiet, cluster=arguments.cluster)
    with engine, redirect_stdout(sys.stderr):
        result = engine.convert(arguments.table, output=output, format=arguments.format, **keywords)
    if result.source:
        headline = f"Loaded {result.source.name}. Triples: {result.source.triples:,}."
    else:
        headline = f"Triples: {result.triples:,}."
    console.print_status(arguments, "\n".join([headline, *result.notes]))


def write_context(arguments: Namespace) -> None:
    if arguments.output:
        files.check_output_path(arguments.output, [arguments.source])
    is_stored_source = arguments.store and not os.path.isfile(arguments.source)
    with console.open_for_reading(arguments) if is_stored_source else Engine(progress=not arguments.quiet) as engine:
        engine.context(arguments.source, arguments.output or sys.stdout.buffer, of=arguments.of)


def list_plugins(arguments: Namespace) -> None:
    console.print_rows(PluginDescription._fields, describe_plugins())


@contextmanager
def _close_if_on_disk(arguments: Namespace, engine: Engine) -> Iterator[None]:
    """An in-memory store stays open: the process is about to exit, and freeing it takes time."""
    if arguments.store:
        with closing(engine):
            yield
    else:
        arguments.retained_engine = engine
        yield
