"""What the commands share. Results go to stdout or `--output`; progress and summaries go to stderr."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence

from graphweld.engine import Engine
from graphweld.evidence import replace_control_characters
from graphweld.rdf.vocabulary import abbreviate_iri
from graphweld.results.result import Result
from graphweld.runtime import display

REPORT_FILE_NAME = "report.html"
MAX_TERMINAL_ROWS = 200


def open_for_reading(arguments: Namespace, path: str | None = None) -> Engine:
    """Open the store at `path`, by default that of `arguments.store`, read-only."""
    return Engine(path or arguments.store, read_only=True, progress=not arguments.quiet)


def open_for_writing(arguments: Namespace) -> Engine:
    """Open an existing store. A mistyped path raises StoreError, and does not become a new store."""
    open_for_reading(arguments).close()
    return Engine(arguments.store)


def print_status(arguments: Namespace, text: str) -> None:
    if not arguments.quiet:
        print("\n".join(map(replace_control_characters, text.split("\n"))), file=sys.stderr)


def is_terminal_output(arguments: Namespace) -> bool:
    """Whether the result is shown as a table, and not serialized."""
    return not arguments.output and (arguments.format == "table" or (not arguments.format and sys.stdout.isatty()))


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table on a terminal, and TSV elsewhere."""
    if sys.stdout.isatty():
        display.print_table(header, rows, sys.stdout)
        return
    for row in (header, *rows):
        print(*(replace_control_characters(str(cell)) for cell in row), sep="\t")


def write_result(arguments: Namespace, result: Result) -> None:
    if not is_terminal_output(arguments):
        result.save(arguments.output or sys.stdout.buffer, arguments.format)
    elif result:
        rows = [
            (statement.subject, abbreviate_iri(statement.predicate), statement.object, f"{statement.confidence:.3f}")
            for statement in result[:MAX_TERMINAL_ROWS]
        ]
        display.print_table(("subject", "predicate", "object", "confidence"), rows, sys.stdout)
        if len(result) > MAX_TERMINAL_ROWS:
            print_status(
                arguments, f"Shown: {MAX_TERMINAL_ROWS} of {len(result):,}. -o FILE saves all, with their evidence."
            )
