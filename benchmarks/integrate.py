"""What `integrate` gains over the separate tasks, and what review gains.

The prefix selects among the parts `links`, `three_sources`, `recovery` and `review`.
"""

import random
import re
import statistics
import tempfile
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

import graphweld
from harness import (
    Case,
    LinkGold,
    compute_f1,
    create_parser,
    print_header,
    print_row,
    read_cases,
    read_lines,
    time_call,
)

RDF_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
LINKING_TASKS = (
    "restaurants",
    "dblp-acm",
    "abt-buy",
    "spimbench",
    "doremus",
    "srprs-en-fr-unsupervised",
    "dbp15k-zh-en-unsupervised",
)
THREE_SOURCE_TASKS = "dblp-acm", "abt-buy", "restaurants"
RECOVERY_STEP_BY_TASK = {"spimbench": "type", "doremus": "type", "srprs-en-fr": "complete", "dbp15k-fr-en": "complete"}
REVIEW_TASKS = "abt-buy", "dblp-acm", "srprs-en-fr-structure"
DECISION_COUNTS = 20, 50, 100
DECISION_BATCH_SIZE = 10
CLUSTER_PAIRS_QUERY = """SELECT ?a ?b {
    GRAPH <urn:graphweld:merged:names> { { ?b ?p ?a } UNION { ?a ?p ?c . ?b ?p ?c } } }"""


def create_engine() -> graphweld.Engine:
    return graphweld.Engine(progress=False)


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(lines), encoding="utf-8")
    return path


def benchmark_links(cases: dict[str, Case], _: Path) -> None:
    print_header("Links", "F1 of align", "F1 of integrate", "align and match (s)", "Those steps of integrate (s)")
    for name in LINKING_TASKS:
        sources = cases[name].sources
        gold = LinkGold(cases[name])
        engine = create_engine()
        separate_result, align_seconds = time_call(engine.align, *sources)
        match_seconds = time_call(engine.match, *sources)[1]
        joint_result, joint_seconds = time_call(create_engine().integrate, *sources, steps=["match", "align"])
        times = f"{align_seconds + match_seconds:.1f}", f"{joint_seconds:.1f}"
        print_row(name, gold.compute_f1(separate_result), gold.compute_f1(joint_result), *times)


def move_to_source(text: str, source_number: int) -> str:
    """Replace the host of the right graph's IRIs with that of another source."""
    return text.replace("//g2.", f"//g{source_number}.")


def benchmark_three_sources(cases: dict[str, Case], temporary_directory: Path) -> None:
    """Split the right graph into two, each with a random two thirds of its triples and with its own IRIs."""
    print_header("Three sources", "F1 of three aligns", "F1 of the merged view")
    for name in THREE_SOURCE_TASKS:
        left_path, right_path = cases[name].sources
        rng = random.Random(0)
        sources = [left_path]
        for number in (2, 3):
            sampled_lines = (move_to_source(line, number) for line in read_lines(right_path) if rng.random() < 2 / 3)
            sources.append(write_lines(temporary_directory / f"{number}.nt", sampled_lines))
        expected_pairs = {
            pair
            for left_iri, right_iri in LinkGold(cases[name]).pairs
            for pair in combinations((left_iri, right_iri, move_to_source(right_iri, 3)), 2)
        }
        evaluated_iris = {iri for pair in expected_pairs for iri in pair}
        separate_pairs = {
            (link.subject, link.object)
            for source_pair in combinations(sources, 2)
            for link in create_engine().align(*source_pair)
        }
        engine = create_engine()
        engine.integrate(*sources, steps=["match", "align"])
        host_length = len("http://g1")
        merged_pairs = {
            (first, second)
            for first, second in engine.query(CLUSTER_PAIRS_QUERY).format_rows()
            if first[:host_length] < second[:host_length]
        }
        f1_scores = (
            compute_f1({pair for pair in pairs if not evaluated_iris.isdisjoint(pair)}, expected_pairs)
            for pairs in (separate_pairs, merged_pairs)
        )
        print_row(name, *f1_scores)


def sample_held_out_lines(lines: list[str], step: str) -> set[str]:
    """For `type`, sample the classes of a third of the entities; otherwise a tenth of the facts."""
    rng = random.Random(0)
    facts = [line for line in lines if re.fullmatch(r"<\S+> <\S+> <\S+> \.\n", line)]
    if step != "type":
        return set(rng.sample(facts, len(facts) // 10))
    type_facts = [line for line in facts if line.split()[1] == RDF_TYPE]
    typed_subjects = sorted({line.split()[0] for line in type_facts})
    untyped_subjects = set(rng.sample(typed_subjects, len(typed_subjects) // 3))
    return {line for line in type_facts if line.split()[0] in untyped_subjects}


def compute_recall(engine: graphweld.Engine, expected_lines: set[str], is_merged: bool) -> float:
    actual_lines = {f"{triple} .\n" for triple in engine.query("CONSTRUCT WHERE { ?s ?p ?o }", merged=is_merged)}
    return len(expected_lines & actual_lines) / len(expected_lines)


def benchmark_recovery(cases: dict[str, Case], temporary_directory: Path) -> None:
    """Measure the recall of triples that were held out of the left graph."""
    print_header("Held out", "Count", "Recall of the task alone", "Recall in the merged view")
    for name, step in RECOVERY_STEP_BY_TASK.items():
        left_path, right_path = cases[name].sources
        lines = read_lines(left_path)
        held_out = sample_held_out_lines(lines, step)
        reduced_path = write_lines(temporary_directory / "rest.nt", (line for line in lines if line not in held_out))
        separate_engine = create_engine()
        if step == "type":
            separate_engine.type(reduced_path)
        else:
            separate_engine.complete(reduced_path, method="paths")
        joint_engine = create_engine()
        joint_engine.integrate(reduced_path, right_path, steps=["match", "align", step])
        recalls = compute_recall(separate_engine, held_out, False), compute_recall(joint_engine, held_out, True)
        print_row(f"{name}, {'classes' if step == 'type' else 'facts'}", len(held_out), *recalls)


def simulate_review(case: Case, shuffle_seed: int | None) -> list[float]:
    """Return F1 at the start and after each of DECISION_COUNTS. Without `shuffle_seed`, follow the review queue."""
    gold = LinkGold(case)
    engine = create_engine()
    seeds = case.get_flag_value("--seeds")
    result = engine.align(*case.sources, seeds=seeds)
    shuffled_links = list(filter(gold.is_evaluated, (*result, *result.review)))
    random.Random(shuffle_seed).shuffle(shuffled_links)
    f1_scores = [gold.compute_f1(result)]
    for decided_count in range(0, DECISION_COUNTS[-1], DECISION_BATCH_SIZE):
        if shuffle_seed is None:
            pending_links = [item.statement for item in engine.review(100) if gold.is_evaluated(item.statement)]
        else:
            pending_links = shuffled_links[decided_count:]
        for link in pending_links[:DECISION_BATCH_SIZE]:
            record_decision = engine.accept if (link.subject, link.object) in gold.pairs else engine.reject
            record_decision(link.subject, link.object)
        if decided_count + DECISION_BATCH_SIZE in DECISION_COUNTS:
            f1_scores.append(gold.compute_f1(engine.align(*case.sources, seeds=seeds)))
    return f1_scores


def benchmark_review(cases: dict[str, Case], _: Path) -> None:
    """The gold standard makes the decisions. The random order is the mean of three seeds."""
    print_header("Review", "Statements", "No decisions", *map(str, DECISION_COUNTS))
    for name in REVIEW_TASKS:
        for order, shuffle_seeds in {"From the queue": [None], "At random": [1, 2, 3]}.items():
            trials = [simulate_review(cases[name], seed) for seed in shuffle_seeds]
            print_row(name, order, *(f"{statistics.mean(column):.4f}" for column in zip(*trials, strict=True)))


PARTS = {
    "links": benchmark_links,
    "three_sources": benchmark_three_sources,
    "recovery": benchmark_recovery,
    "review": benchmark_review,
}


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    cases = {name: case for name, (case,) in read_cases(arguments.data_directory / "align").items()}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, run_benchmark in PARTS.items():
            if name.startswith(arguments.prefix):
                run_benchmark(cases, Path(temporary_directory))


if __name__ == "__main__":
    main()
