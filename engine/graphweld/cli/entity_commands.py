"""The commands that write a store's clusters and golden records, and settle its conflicts."""

import sys
from argparse import Namespace
from typing import Any

from graphweld.cli import console
from graphweld.consolidation.table_files import OUTPUT_NAMES, check_distinct_outputs
from graphweld.runtime import display


def get_table_outputs(arguments: Namespace) -> dict[str, Any]:
    """Return a task's flags --clusters, --entities and --lineage as keywords. Raises InputError if outputs collide."""
    outputs = {name: path for name in OUTPUT_NAMES if (path := getattr(arguments, name, None)) is not None}
    check_distinct_outputs([arguments.output, getattr(arguments, "report", None), *outputs.values()])
    return outputs


def write_table(arguments: Namespace) -> None:
    """Handles the commands clusters, entities, lineage, changes and settlements."""
    is_terminal_output = console.is_terminal_output(arguments)
    output = None if is_terminal_output else arguments.output or sys.stdout.buffer
    keywords = {name: getattr(arguments, name) for name in ("run", "config") if name in arguments}
    with console.open_for_reading(arguments) as engine:
        table = getattr(engine, arguments.command)(output, arguments.format, **keywords)
    if is_terminal_output:
        display.print_table(table.columns, table.format_rows(console.MAX_TERMINAL_ROWS), sys.stdout)
        if len(table) > console.MAX_TERMINAL_ROWS:
            console.print_status(arguments, f"Shown: {console.MAX_TERMINAL_ROWS} of {len(table):,}. -o FILE saves all.")
    for note in table.notes:
        console.print_status(arguments, note)


def settle_conflict(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        engine.settle(arguments.entity, arguments.column, arguments.value, source=arguments.source)
    console.print_status(arguments, f"Settled {arguments.column} of {arguments.entity}.")


def retract_settlement(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        engine.unsettle(arguments.entity, arguments.column)
    console.print_status(arguments, f"The rules decide {arguments.column} of {arguments.entity} again.")
