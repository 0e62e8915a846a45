"""The commands that read, explain, score and remove results."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from graphweld.cli import console
from graphweld.results.formats import check_status_support
from graphweld.results.result import Result, read_result


def explain_pair(arguments: Namespace) -> None:
    location = arguments.location
    is_store = Path(location).is_dir()
    with console.open_for_reading(arguments, location) if is_store else nullcontext(read_result(location)) as explainer:
        explanation = explainer.explain(arguments.first_iri, arguments.second_iri)
        if arguments.svg:
            explanation.save_svg(arguments.svg)
    print(explanation)


def evaluate_result(arguments: Namespace) -> None:
    if Path(arguments.location).is_dir():
        with console.open_for_reading(arguments, arguments.location) as engine:
            result = engine.result()
    else:
        result = read_result(arguments.location)
    scores = result.evaluate(arguments.gold, complete=arguments.complete)
    rows = [
        (name.replace("_at_", "@"), f"{value:.4f}" if isinstance(value, float) else value)
        for name, value in scores._asdict().items()
    ]
    console.print_rows(("measure", "value"), rows)
    if scores.unjudged:
        asserted_count = scores.right + scores.wrong + scores.unjudged
        console.print_status(
            arguments,
            f"Not judged: {scores.unjudged:,} of {asserted_count:,} asserted statements, whose entities the gold "
            f"standard does not name. If it lists every true statement, they are wrong and the precision is "
            f"{scores.min_precision:.4f}; --complete counts them so.",
        )


def list_runs(arguments: Namespace) -> None:
    with console.open_for_reading(arguments) as engine:
        runs = engine.runs()
    rows = []
    for run in runs:
        state = "stale" if run.stale else "current"
        rows.append((run.id, run.method, ", ".join(run.inputs), run.asserted, f"{run.ended:%Y-%m-%dT%H:%M:%SZ}", state))
    console.print_rows(("run", "method", "sources", "asserted", "ended", "state"), rows)


def write_stored_result(arguments: Namespace) -> None:
    if arguments.review and not console.is_terminal_output(arguments):
        check_status_support(arguments.output, arguments.format)
    with console.open_for_reading(arguments) as engine:
        result = engine.result(arguments.run)
    console.write_result(arguments, Result(result.review, run=result.run) if arguments.review else result)


def undo_run(arguments: Namespace) -> None:
    with console.open_for_writing(arguments) as engine:
        removed_run = engine.undo(arguments.run)
    console.print_status(arguments, f"Removed the run {removed_run.id}.")
