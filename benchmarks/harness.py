"""What the benchmarks share: the layout of the data directory, measuring a command, and printing a Markdown table."""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

GRAPHWELD = sys.executable, "-m", "graphweld"
Triple = tuple[str, ...]
Pair = tuple[str, ...]
ResultT = TypeVar("ResultT")

# A child process inherits its parent's peak memory, so a small intermediate process does the measuring.
_MEASURING_SCRIPT = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(status, usage.ru_maxrss)"""


class Case(NamedTuple):
    """One command of a benchmark task, with absolute paths, and its gold standard."""

    directory: Path
    arguments: list[str]
    gold_path: Path

    @property
    def sources(self) -> list[str]:
        """The two sources of `align` or `match`."""
        return self.arguments[1:3]

    def get_flag_values(self, flag: str) -> list[str]:
        return [value for name, value in zip(self.arguments, self.arguments[1:], strict=False) if name == flag]

    def get_flag_value(self, flag: str) -> str | None:
        return next(iter(self.get_flag_values(flag)), None)


class Measurement(NamedTuple):
    seconds: float
    peak_gib: float


class LinkGold:
    """The gold links of an `align` case. A link is evaluated if one of its entities has a gold link, or has none."""

    def __init__(self, case: Case) -> None:
        self.pairs = set(read_columns(case.gold_path, "subject", "object"))
        self.pair_count = len(self.pairs)
        self._evaluated_iris = {iri for pair in self.pairs for iri in pair}
        if (case.directory / "unmatched.tsv").exists():
            self._evaluated_iris |= {iri for (iri,) in read_columns(case.directory / "unmatched.tsv", "entity")}

    def is_evaluated(self, link) -> bool:
        return link.predicate.endswith("sameAs") and not self._evaluated_iris.isdisjoint((link.subject, link.object))

    def get_label(self, link) -> bool | None:
        return (link.subject, link.object) in self.pairs if self.is_evaluated(link) else None

    def compute_f1(self, links: Iterable) -> float:
        return compute_f1({(link.subject, link.object) for link in links if self.is_evaluated(link)}, self.pairs)


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data_directory", type=Path, help="docs/benchmarks.md describes it")
    parser.add_argument("prefix", nargs="?", default="", help="run only the tasks whose name starts with this")
    return parser


def read_cases(directory: Path, prefix: str = "") -> dict[str, list[Case]]:
    """Return the cases of each task in `directory` whose name starts with `prefix`."""
    cases_by_task = {}
    for task_directory in sorted(directory.resolve().glob(f"{prefix}*/")):
        cases_by_task[task_directory.name] = [
            Case(
                task_directory,
                [str(task_directory / word) if (task_directory / word).is_file() else word for word in run["args"]],
                task_directory / run["gold"],
            )
            for run in json.loads((task_directory / "task.json").read_text())["runs"]
        ]
    return cases_by_task


def read_columns(path: Path, *columns: str) -> list[tuple[str, ...]]:
    with open(path, encoding="utf-8", newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file, delimiter="\t")]


def read_lines(path: str | Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return list(file)


def read_triples(path: Path) -> list[Triple]:
    """Read gzipped N-Triples whose terms are all IRIs."""
    return [tuple(term[1:-1] for term in line.split()[:3]) for line in read_lines(path)]


def compute_f1(predicted: set, expected: set) -> float:
    return 2 * len(predicted & expected) / (len(predicted) + len(expected))


def measure_command(*command: str | os.PathLike[str]) -> Measurement:
    start_time = time.perf_counter()
    process = subprocess.run([sys.executable, "-Sc", _MEASURING_SCRIPT, *command], stdout=subprocess.PIPE, check=True)
    exit_status, peak_kib = map(int, process.stdout.split()[-2:])
    if exit_status:
        raise RuntimeError(f"The command failed with the wait status {exit_status}: {command}")
    return Measurement(time.perf_counter() - start_time, peak_kib / 2**20)


def time_call(function: Callable[..., ResultT], *arguments: object, **keywords: object) -> tuple[ResultT, float]:
    """Return the function's result, and the seconds that it took."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start_time


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
