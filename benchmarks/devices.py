"""Runs each method that trains a torch model on the CPU and on a GPU, and compares the results and the times.

The prefix selects among the jobs. A time is the whole task through the API, after a warm-up on the examples. Agreement
is the Dice coefficient between a run's statements and those of the job's first run: the asserted links of `align`, and
the best answer to each query otherwise. A device may be given twice, to check that its results are reproducible.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import graphweld
from complete import rank_test_facts
from harness import (
    Case,
    LinkGold,
    Triple,
    compute_f1,
    create_parser,
    print_header,
    print_row,
    read_cases,
    read_triples,
    time_call,
)

EXAMPLES = Path(__file__).parent.parent / "examples"
DEVICES = "cpu", "cuda"
ALIGN_DATASET = "dbp15k-zh-en-structure"
AGREEMENT_QUERY_COUNT = 2000  # of `complete`
# The task, the data set and the options of each job.
JOBS = {
    "fusion-codex-s": ("complete", "codex-s", {"method": "fusion"}),
    "fusion-fb15k-237": ("complete", "fb15k-237", {"method": "fusion"}),
    **{method: ("complete", "codex-s", {"method": method}) for method in ("complex", "rescal", "transe", "hole")},
    "relate": ("relate", "umls", {}),
    "ntn": ("align", ALIGN_DATASET, {"method": "ntn"}),
    "drg-esgcn": ("align", ALIGN_DATASET, {"method": "drg-esgcn", "encoder": "none"}),
    "high-effort": ("align", ALIGN_DATASET, {"effort": "high", "encoder": "none"}),
}


class JobResult(NamedTuple):
    score: float  # the MRR of `complete`, the accuracy of `relate`, or the F1 of `align`
    seconds: float
    statements: set[Triple]


def run_complete(engine: graphweld.Engine, case: Case, **options: object) -> JobResult:
    ranks, seconds = rank_test_facts(engine, case.directory, **options)
    test_facts = read_triples(case.directory / "test.nt.gz")
    queries = list(dict.fromkeys((head, relation, "?") for head, relation, _ in test_facts))[:AGREEMENT_QUERY_COUNT]
    answers = engine.complete(  # the engine has cached the model
        engine.sources()[0], valid=case.directory / "valid.nt.gz", queries=queries, top_k=1, **options
    )
    return JobResult(float(np.mean(1 / ranks)), seconds, {answer.triple for answer in answers})


def run_relate(engine: graphweld.Engine, case: Case, **options: object) -> JobResult:
    test_facts = set(read_triples(case.directory / "test.nt.gz"))
    training_pairs = {(head, tail) for head, _, tail in read_triples(case.directory / "train.nt.gz")}
    pairs = sorted({(head, tail) for head, _, tail in test_facts} - training_pairs)
    answers, seconds = time_call(engine.relate, case.directory / "train.nt.gz", pairs=pairs, **options)
    best_answers = set({(answer.subject, answer.object): answer.triple for answer in reversed(answers)}.values())
    return JobResult(len(best_answers & test_facts) / len(pairs), seconds, best_answers)


def run_align(engine: graphweld.Engine, case: Case, **options: object) -> JobResult:
    links, seconds = time_call(engine.align, *case.sources, seeds=case.get_flag_value("--seeds"), **options)
    return JobResult(LinkGold(case).compute_f1(links), seconds, {link.triple for link in links})


def run_job(name: str, data_directory: Path, device: str) -> JobResult:
    task, dataset, options = JOBS[name]
    (case,) = read_cases(data_directory / ("align" if task == "align" else "complete"))[dataset]
    run_task = {"complete": run_complete, "relate": run_relate, "align": run_align}[task]
    with graphweld.Engine(progress=False, keep_runs=False) as engine:
        return run_task(engine, case, device=device, **options)


def benchmark_job(name: str, data_directory: Path, devices: list[str]) -> None:
    results = []
    for device in devices:
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        result = run_job(name, data_directory, device)
        results.append(result)
        agreement = compute_f1(result.statements, results[0].statements)
        peak_gib = f"{torch.cuda.max_memory_allocated() / 2**30:.2f}" if device == "cuda" else ""
        print_row(name, device, f"{result.score:.4f}", f"{agreement:.4f}", f"{result.seconds:.1f}", peak_gib)


def warm_up_kernels(device: str) -> None:
    """Start the device and compile the numba kernels, which should not be timed."""
    graphweld.align(EXAMPLES / "library.ttl", EXAMPLES / "shop.ttl")
    graphweld.complete(EXAMPLES / "families.ttl", device=device)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=DEVICES)
    arguments = parser.parse_args()
    for device in dict.fromkeys(arguments.devices):
        warm_up_kernels(device)
    print_header("Job", "Device", "MRR, accuracy or F1", "Agreement", "API (s)", "GPU GiB")
    for name in JOBS:
        if name.startswith(arguments.prefix):
            benchmark_job(name, arguments.data_directory, arguments.devices)


if __name__ == "__main__":
    main()
