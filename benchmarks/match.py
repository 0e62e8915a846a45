"""Scores and times `graphweld match`, also on taxonomies. With --etr, runs the ablations of ETR on Conference."""

import os
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import graphweld
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES
from graphweld.results.evaluation import compute_calibration_error
from harness import (
    GRAPHWELD,
    Case,
    compute_f1,
    create_parser,
    measure_command,
    print_header,
    print_row,
    read_cases,
    read_columns,
    time_call,
)

SPECIFICITIES = ["horizontal", "vertical", "informational"]
ABLATIONS = {"all": []} | {f"no {name}": [name] for name in SPECIFICITIES} | {"labels only": SPECIFICITIES}
TRAINING_ALIGNMENT_COUNT = 4


class PooledScores(NamedTuple):
    f1: float
    precision: float
    recall: float
    mean_confidence: float
    calibration_error: float


def pool_scores(results: list[graphweld.Result], cases: list[Case]) -> PooledScores:
    """Micro-average over all pairs of ontologies."""
    scores = [result.evaluate(case.gold_path, complete=True) for result, case in zip(results, cases, strict=True)]
    correct_count = sum(score.right for score in scores)
    predicted_count = max(correct_count + sum(score.wrong for score in scores), 1)
    expected_count = correct_count + sum(score.missed for score in scores)
    labelled_confidences = []
    for result, case in zip(results, cases, strict=True):
        gold_pairs = set(read_columns(case.gold_path, "subject", "object"))
        labelled_confidences += [(item.confidence, (item.subject, item.object) in gold_pairs) for item in result]
    return PooledScores(
        f1=2 * correct_count / (predicted_count + expected_count),
        precision=correct_count / predicted_count,
        recall=correct_count / expected_count,
        mean_confidence=sum(statement.confidence for result in results for statement in result) / predicted_count,
        calibration_error=compute_calibration_error(labelled_confidences),
    )


def select_training_alignments(test_case: Case, cases: list[Case]) -> list[tuple[str, str, Path]]:
    """Sample evenly from the cases that share no ontology with `test_case`."""
    disjoint_cases = [case for case in cases if set(case.sources).isdisjoint(test_case.sources)]
    stride = len(disjoint_cases) // TRAINING_ALIGNMENT_COUNT
    return [(*case.sources, case.gold_path) for case in disjoint_cases[::stride][:TRAINING_ALIGNMENT_COUNT]]


def benchmark_etr_ablations(cases: list[Case]) -> None:
    print_header("Training data", "Classifier", *ABLATIONS)
    with graphweld.Engine(progress=False, keep_runs=False) as engine:
        for training_data, classifier in (("references", "trees"), ("references", "neural"), ("itself", "trees")):
            f1_scores = []
            for disabled_groups in ABLATIONS.values():
                results = [
                    engine.match(
                        *case.sources,
                        train=select_training_alignments(case, cases) if training_data == "references" else [],
                        method="etr",
                        classifier=classifier,
                        without=disabled_groups,
                    )
                    for case in cases
                ]
                f1_scores.append(pool_scores(results, cases).f1)
            print_row(training_data, classifier, *f1_scores)


def benchmark_task(name: str, cases: list[Case]) -> None:
    """The command and the API each start with an empty cache of vectors."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_path = Path(temporary_directory, "out.tsv")
        os.environ["GRAPHWELD_CACHE"] = str(Path(temporary_directory, "command"))
        command_seconds = sum(
            measure_command(*GRAPHWELD, *case.arguments, "-q", "-o", output_path).seconds for case in cases
        )
        os.environ["GRAPHWELD_CACHE"] = str(Path(temporary_directory, "api"))
        results, api_seconds = time_call(lambda: [graphweld.match(*case.sources) for case in cases])
    results_without_encoder = [graphweld.match(*case.sources, encoder="none") for case in cases]
    times = (f"{seconds / len(cases):.1f}" for seconds in (command_seconds, api_seconds))
    print_row(name, len(cases), *pool_scores(results, cases), pool_scores(results_without_encoder, cases).f1, *times)


def benchmark_taxonomies(name: str, cases: list[Case]) -> None:
    """Print the F1 of each pair of class hierarchies, and the mean. The gold's relations are = and <."""
    rows = []
    for case in cases:
        expected = set(read_columns(case.gold_path, "subject", "relation", "object"))
        result, seconds = time_call(graphweld.match, *case.sources, relations="all")
        predicted = {
            (item.subject, "=" if item.predicate in EQUIVALENCE_PREDICATES else "<", item.object) for item in result
        }
        f1_scores = [
            compute_f1(*({row for row in triples if row[1] in relations} for triples in (predicted, expected)))
            for relations in ("=<", "=", "<")
        ]
        rows.append([*f1_scores, seconds])
        print_row(case.gold_path.stem, *rows[-1])
    print_row(f"{name}, mean", *map(fmean, zip(*rows, strict=True)))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--etr", action="store_true")
    arguments = parser.parse_args()
    if arguments.etr:
        benchmark_etr_ablations(read_cases(arguments.data_directory / "match")["conference"])
        return
    print_header(
        "Task",
        "Pairs",
        "F1",
        "Precision",
        "Recall",
        "Mean confidence",
        "Calibration error",
        "No encoder: F1",
        "Command (s)",
        "API (s)",
    )
    for name, cases in read_cases(arguments.data_directory / "match", arguments.prefix).items():
        benchmark_task(name, cases)
    print_header("Pair", "F1", "Equivalences: F1", "Subsumptions: F1", "API (s)")
    for name, cases in read_cases(arguments.data_directory / "taxonomy", arguments.prefix).items():
        benchmark_taxonomies(name, cases)


if __name__ == "__main__":
    main()
