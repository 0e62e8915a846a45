"""The commands that record decisions."""

import sys
from argparse import Namespace
from functools import partial

from graphweld.cli import console
from graphweld.cli.review_prompt import prompt_for_decisions
from graphweld.engine import Engine
from graphweld.errors import InputError
from graphweld.results.result import Result
from graphweld.results.workbooks import escape_formula
from graphweld.store.review import ReviewItem


def review_statements(arguments: Namespace) -> None:
    if arguments.run is not None and arguments.size is None:
        raise InputError(f"`run` needs `size`; got run={arguments.run!r}. The queue can be restricted with `task`.")
    with console.open_for_writing(arguments) if _is_interactive() else console.open_for_reading(arguments) as engine:
        if arguments.size is None:
            _review_queue(engine, arguments)
        else:
            _review_sample(engine, arguments)


def _is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _review_queue(engine: Engine, arguments: Namespace) -> None:
    items = engine.review(arguments.limit, task=arguments.task)
    _present_items(engine, items)
    if not items:
        console.print_status(arguments, "No statement needs review.")


def _review_sample(engine: Engine, arguments: Namespace) -> None:
    draw_sample = partial(engine.review_sample, arguments.size, run=arguments.run, task=arguments.task)
    sample = draw_sample()
    _present_items(engine, sample.questions)
    if _is_interactive():
        print(f"\n{draw_sample().summary}")
    else:
        print(sample.summary, file=sys.stderr)  # also with --quiet, since it is the result


def _present_items(engine: Engine, items: list[ReviewItem]) -> None:
    if _is_interactive():
        prompt_for_decisions(engine, items)
    else:
        Result(item.statement for item in items).save(sys.stdout.buffer, "tsv")


def list_decisions(arguments: Namespace) -> None:
    with console.open_for_reading(arguments) as engine:
        decisions = engine.decisions()
    format_label = str if sys.stdout.isatty() else escape_formula
    rows = [
        (
            "accept" if decision.is_accepted else "reject",
            "suspended" if decision.is_suspended else "active",
            decision.subject,
            decision.predicate,
            decision.object,
            f"{decision.time:%Y-%m-%dT%H:%M:%SZ}",
            format_label(decision.subject_label),
            format_label(decision.object_label),
            decision.reason,
        )
        for decision in decisions
        if decision.is_suspended or not arguments.suspended
    ]
    header = "decision", "status", "subject", "predicate", "object", "time", "subject_label", "object_label", "reason"
    console.print_rows(header, rows)


def accept_statement(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        engine.accept(arguments.subject, arguments.object, predicate=arguments.predicate)
    console.print_status(arguments, "Accepted. It is asserted now, and later runs use it.")


def reject_statement(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        engine.reject(arguments.subject, arguments.object, predicate=arguments.predicate)
    console.print_status(arguments, "Rejected. No run asserts it now or later.")


def retract_decision(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        engine.retract(arguments.subject, arguments.object, predicate=arguments.predicate)
    console.print_status(arguments, "Retracted. The results of the runs apply again.")
