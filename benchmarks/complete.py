"""Scores and times `graphweld complete`: filtered ranking, triple classification, fact discovery and uncertainty."""

import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import graphweld
from harness import Triple, create_parser, print_header, print_row, read_cases, read_lines, read_triples, time_call

RANKED_CANDIDATE_COUNT = 100  # a correct answer with a worse rank counts as missed


def write_facts(path: Path, confidence_by_fact: dict[Triple, float | None]) -> Path:
    """Write Turtle, with an RDF 1.2 annotation for each confidence that is not None."""
    with open(path, "w", encoding="utf-8") as file:
        for fact, confidence in confidence_by_fact.items():
            annotation = "" if confidence is None else f" {{| <urn:graphweld:vocabulary#confidence> {confidence} |}}"
            file.write(f"<{'> <'.join(fact)}>{annotation} .\n")
    return path


def rank_test_facts(engine: graphweld.Engine, task_directory: Path, **options: object) -> tuple[np.ndarray, float]:
    """Query each test fact from both ends. Return the filtered ranks, infinite where missed, and the seconds."""
    test_facts = set(read_triples(task_directory / "test.nt.gz"))
    queries = sorted(
        {query for head, relation, tail in test_facts for query in ((head, relation, "?"), ("?", relation, tail))}
    )
    result, seconds = time_call(
        engine.complete,
        task_directory / "train.nt.gz",
        valid=task_directory / "valid.nt.gz",
        queries=queries,
        top_k=RANKED_CANDIDATE_COUNT,
        **options,
    )
    wrong_answer_counts = Counter()
    ranks = []
    for statement, query_number in zip(result, result.queries, strict=True):
        if statement.triple in test_facts:
            ranks.append(wrong_answer_counts[query_number] + 1)
        else:
            wrong_answer_counts[query_number] += 1
    return np.append(ranks, np.full(2 * len(test_facts) - len(ranks), np.inf)), seconds


def benchmark_ranking(task_directory: Path, method: str) -> None:
    head, relation, _ = read_triples(task_directory / "test.nt.gz")[0]
    with graphweld.Engine(progress=False, keep_runs=False) as engine:
        ranks, seconds = rank_test_facts(engine, task_directory, method=method)
        _, later_query_seconds = time_call(
            engine.complete, engine.sources()[0], queries=[(head, relation, "?")], method=method
        )
    mrr = float(np.mean(1 / ranks))
    hits = (float(np.mean(ranks <= cutoff)) for cutoff in (1, 3, 10))
    print_row(task_directory.name, method, mrr, *hits, f"{seconds:.0f}", f"{later_query_seconds:.2f}")


def benchmark_triple_classification(data_directory: Path, temporary_directory: Path) -> None:
    codex = data_directory / "complete/codex-s"
    positives = read_triples(codex / "test.nt.gz")
    negatives = read_triples(codex / "test-false.nt.gz")
    labelled_facts = dict.fromkeys(read_triples(codex / "valid.nt.gz"))
    labelled_facts |= dict.fromkeys(read_triples(codex / "valid-false.nt.gz"), 0.0)
    validation_paths = {
        "true and false": write_facts(temporary_directory / "valid.ttl", labelled_facts),
        "true": codex / "valid.nt.gz",
    }
    for description, validation_path in validation_paths.items():
        result = graphweld.complete(codex / "train.nt.gz", valid=validation_path, queries=positives + negatives)
        is_correct = [(item.confidence > 0.5) == (index < len(positives)) for index, item in enumerate(result)]
        print_row(f"CoDEx-S accuracy, with {description} validation facts", float(np.mean(is_correct)))


def benchmark_fact_discovery(data_directory: Path, temporary_directory: Path) -> None:
    codex = data_directory / "complete/codex-s"
    facts = [fact for split in ("train", "valid", "test") for fact in read_triples(codex / f"{split}.nt.gz")]
    held_out_facts = set(random.Random(0).sample(facts, len(facts) // 10))
    training_facts = dict.fromkeys(fact for fact in facts if fact not in held_out_facts)
    result = graphweld.complete(write_facts(temporary_directory / "train.ttl", training_facts), top_k=1000)
    for cutoff in (100, 1000):
        best = result[:cutoff]
        print_row(f"Held-out facts among the best {cutoff}", sum(item.triple in held_out_facts for item in best))
        print_row("Their mean confidence", float(np.mean([item.confidence for item in best])))


def benchmark_proposal_calibration(data_directory: Path, temporary_directory: Path) -> None:
    """Compare the mean confidence of the facts that `paths` asserts with the proportion of them that was held out.

    UMLS is complete, so that proportion is the precision. For CoDEx-S it is a lower bound.
    """
    for task_name, held_out_fraction in (("umls", 0.02), ("umls", 0.1), ("umls", 0.3), ("codex-s", 0.1)):
        directory = data_directory / "complete" / task_name
        facts = [fact for split in ("train", "valid", "test") for fact in read_triples(directory / f"{split}.nt.gz")]
        held_out_facts = set(random.Random(0).sample(facts, int(held_out_fraction * len(facts))))
        training_facts = dict.fromkeys(fact for fact in facts if fact not in held_out_facts)
        result = graphweld.complete(write_facts(temporary_directory / "train.ttl", training_facts), method="paths")
        precision = np.mean([item.triple in held_out_facts for item in result])
        confidence = np.mean([item.confidence for item in result])
        label = f"{task_name} without {held_out_fraction:.0%}: asserted facts, mean confidence, precision"
        print_row(label, f"{len(result)}, {confidence:.2f}, {precision:.2f}")


def benchmark_uncertain_facts(data_directory: Path, temporary_directory: Path) -> None:
    def read_split(name: str) -> dict[Triple, float]:
        rows = map(str.split, read_lines(data_directory / f"other/nl27k/{name}.tsv.gz"))
        return {tuple(f"urn:{term}" for term in cells[:3]): float(cells[3]) for cells in rows}

    training_facts = read_split("train")
    test_facts, expected_confidences = zip(
        *read_split("test").items(), *read_split("test_negatives").items(), strict=True
    )
    result = graphweld.complete(
        write_facts(temporary_directory / "train.ttl", training_facts),
        valid=write_facts(temporary_directory / "valid.ttl", read_split("valid")),
        queries=list(test_facts),
    )
    squared_errors = np.array(
        [
            (statement.confidence - expected_confidences[query_number - 1]) ** 2
            for statement, query_number in zip(result, result.queries, strict=True)
        ]
    )
    training_mask = np.array([statement.triple in training_facts for statement in result])
    print_row("NL27k mean squared error", f"{squared_errors.mean():.4f}")
    label = f"… without the {training_mask.sum()} negatives that are training facts"
    print_row(label, f"{squared_errors[~training_mask].mean():.4f}")


FURTHER_BENCHMARKS = {
    "classification": benchmark_triple_classification,
    "discovery": benchmark_fact_discovery,
    "calibration": benchmark_proposal_calibration,
    "uncertainty": benchmark_uncertain_facts,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--methods", nargs="*", default=["fusion"])
    parser.add_argument("--also", nargs="*", default=[], choices=FURTHER_BENCHMARKS)
    arguments = parser.parse_args()
    print_header("Task", "Method", "MRR", "Hits@1", "Hits@3", "Hits@10", "API (s)", "A later query (s)")
    for cases in read_cases(arguments.data_directory / "complete", arguments.prefix).values():
        for method in arguments.methods:
            benchmark_ranking(cases[0].directory, method)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.also:
            print_header("Measure", "Value")
            FURTHER_BENCHMARKS[name](arguments.data_directory, Path(temporary_directory))


if __name__ == "__main__":
    main()
