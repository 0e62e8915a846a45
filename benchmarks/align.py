"""Scores and times `graphweld align`, ranks by the papers' protocol, and runs Splink beside it."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import graphweld
from graphweld.results.evaluation import Scores
from harness import (
    GRAPHWELD,
    Case,
    LinkGold,
    create_parser,
    measure_command,
    print_header,
    print_row,
    read_cases,
    read_columns,
    time_call,
)

SPLINK_TASKS = "abt-buy", "dblp-acm"
RANKED_TASK_PREFIXES = "dbp15k", "srprs"
RANKED_CANDIDATE_COUNT = 100  # a correct answer with a worse rank counts as missed


def score_links(links: Iterable[graphweld.Statement], case: Case) -> Scores:
    return graphweld.evaluate(list(filter(LinkGold(case).is_evaluated, links)), case.gold_path, complete=True)


def score_ranking(candidates: Iterable[graphweld.Statement], case: Case) -> Scores:
    """The papers rank only the test entities of the right graph."""
    test_iris = {iri for (iri,) in read_columns(case.gold_path, "object")}
    return graphweld.evaluate([candidate for candidate in candidates if candidate.object in test_iris], case.gold_path)


def benchmark_links(cases: dict[str, Case], output_path: Path) -> None:
    print_header("Task", "F1", "Precision", "Calibration error", "Command (s)", "API (s)", "GiB")
    for name, case in cases.items():
        _, api_seconds = time_call(graphweld.align, *case.sources, seeds=case.get_flag_value("--seeds"))
        seconds, peak_gib = measure_command(*GRAPHWELD, *case.arguments, "-q", "-o", output_path)
        scores = score_links(graphweld.read_result(output_path), case)
        costs = (f"{value:.1f}" for value in (seconds, api_seconds, peak_gib))
        print_row(name, scores.f1, scores.precision, scores.calibration_error, *costs)


def benchmark_splink(cases: dict[str, Case], interpreter: str, output_directory: Path) -> None:
    print_header("Splink on", "F1", "F1, best link of each", "Command (s)")
    script = Path(__file__).with_name("splink_peer.py")
    output_paths = output_directory / "all.tsv", output_directory / "best.tsv"
    for name, case in cases.items():
        if name in SPLINK_TASKS:
            seconds, _ = measure_command(interpreter, script, name, *case.sources, *output_paths)
            f1_scores = (score_links(graphweld.read_result(path), case).f1 for path in output_paths)
            print_row(name, *f1_scores, f"{seconds:.1f}")


def benchmark_ranking(cases: dict[str, Case]) -> None:
    print_header("Task", "Hits@1", "Hits@10", "MRR")
    for name, case in cases.items():
        if name.startswith(RANKED_TASK_PREFIXES):
            result = graphweld.align(*case.sources, seeds=case.get_flag_value("--seeds"), top_k=RANKED_CANDIDATE_COUNT)
            scores = score_ranking(result, case)
            print_row(name, scores.hits_at_1, scores.hits_at_10, scores.mrr)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--splink", metavar="PYTHON", help="an interpreter that has splink, pandas and pyoxigraph")
    arguments = parser.parse_args()
    cases = {name: case for name, (case,) in read_cases(arguments.data_directory / "align", arguments.prefix).items()}
    with tempfile.TemporaryDirectory() as output_directory:
        benchmark_links(cases, Path(output_directory, "links.tsv"))
        if arguments.splink:
            benchmark_splink(cases, arguments.splink, Path(output_directory))
    benchmark_ranking(cases)


if __name__ == "__main__":
    main()
