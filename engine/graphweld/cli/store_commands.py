"""The commands that load, query, export and serve a store."""

import os
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from graphweld.cli import console
from graphweld.engine import create_engine
from graphweld.errors import InputError
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.source_loader import LoadOptions
from graphweld.results.query_results import SolutionRows
from graphweld.results.workbooks import escape_formula
from graphweld.runtime import display, files
from graphweld.runtime.locations import is_url
from graphweld.runtime.progress import open_progress_reporter


def serve_store(arguments: Namespace) -> None:
    from graphweld.server.main import run_server
    from graphweld.server.settings import ServerSettings

    names = "host", "port", "allow_host", "allow_origin", "timeout", "memory", "max_request"
    settings = ServerSettings(Path(arguments.store), **{name: getattr(arguments, name) for name in names})
    run_server(settings, partial(console.print_status, arguments))


def load_sources(arguments: Namespace) -> None:
    if arguments.name and len(arguments.files) > 1:
        raise InputError(f"`name` applies to one source; got {len(arguments.files)} files.")
    options = LoadOptions(arguments.name, arguments.key, arguments.base)
    runner = TaskRunner.open(arguments.store)
    with create_engine(runner):
        sources = runner.source_loader.iter_sources(arguments.files, lambda text: report_progress(text), options)
        for path in arguments.files:
            try:
                with open_progress_reporter(not arguments.quiet) as report_progress:
                    source = next(sources)
            except InputError as error:
                raise InputError(f"{error} Nothing was loaded from it.") from error
            label = source.location if is_url(path) else path  # the stored location has no password
            headline = f"Loaded {label} as {source.name}. Triples: {source.triples:,}."
            console.print_status(arguments, "\n  ".join([headline, *source.notes]))


def run_query(arguments: Namespace) -> None:
    query = arguments.sparql
    if query == "-":
        query = files.decode_text(sys.stdin.buffer.read(), "stdin")
    elif os.path.isfile(query) or files.get_extension(query) in ("rq", "sparql"):
        query = files.read_text(query)
    if arguments.output:
        files.check_output_path(arguments.output, [arguments.sparql])
    view = {"merged": arguments.merged, "golden": arguments.golden}
    with console.open_for_reading(arguments) as engine:
        if not console.is_terminal_output(arguments):
            engine.save_query(query, arguments.output or sys.stdout.buffer, arguments.format, **view)
            return
        result = engine.query(query, **view)
    if isinstance(result, SolutionRows):
        display.print_table(result.variables, result.format_rows(), sys.stdout)
    elif isinstance(result, bool):
        print(str(result).lower())
    else:
        display.print_table(("subject", "predicate", "object"), map(tuple, result), sys.stdout)


def export_store(arguments: Namespace) -> None:
    with console.open_for_reading(arguments) as engine:
        engine.export(
            arguments.output or sys.stdout.buffer,
            arguments.format,
            graph=arguments.graph,
            merged=arguments.merged,
            golden=arguments.golden,
            provenance=not arguments.no_provenance,
        )


def list_sources(arguments: Namespace) -> None:
    with console.open_for_reading(arguments) as engine:
        rows = [
            (source.name, source.triples, f"{source.loaded:%Y-%m-%dT%H:%M:%SZ}", source.graph, source.location or "")
            for source in engine.sources()
        ]
    console.print_rows(("source", "triples", "loaded", "graph", "file"), rows)


def list_conflicts(arguments: Namespace) -> None:
    with console.open_for_reading(arguments) as engine:
        conflicts = engine.conflicts()
    if not sys.stdout.isatty():
        conflicts = [conflict._replace(value=escape_formula(conflict.value)) for conflict in conflicts]
    console.print_rows(("entity", "property", "value", "source"), conflicts)


def write_report(arguments: Namespace) -> None:
    report_path = arguments.output or Path(arguments.store) / console.REPORT_FILE_NAME
    with console.open_for_reading(arguments) as engine:
        engine.report(report_path)
    console.print_status(arguments, f"The report is {report_path}.")
