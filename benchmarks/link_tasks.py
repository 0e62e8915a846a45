"""Reads, runs and scores the tasks of `align`: two graphs, two tables, or the duplicates of one table."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import graphweld
from graphweld import Statement
from graphweld.results.evaluation import compute_calibration_error
from graphweld.statements import find_connected_components
from harness import Case, LinkGold, Pair, compute_f1, read_cases, read_columns


class Gold(Protocol):
    pair_count: int  # the number of true pairs

    def get_label(self, link: Statement) -> bool | None:
        """Return whether `link` is true, or None if the gold standard does not say."""

    def compute_f1(self, links: Iterable[Statement]) -> float: ...


class RowGold:
    """Pairs of keys of two tables. If `is_partial`, a link is evaluated only if one of its rows is in a pair."""

    def __init__(self, case: Case, is_partial: bool) -> None:
        self.pairs = set(read_columns(case.gold_path, "subject", "object"))
        self.pair_count = len(self.pairs)
        self._is_partial = is_partial
        self._left_keys = {left_key for left_key, _ in self.pairs}
        self._right_keys = {right_key for _, right_key in self.pairs}

    def get_label(self, link: Statement) -> bool | None:
        left_key, right_key = get_row_keys(link)
        if self._is_partial and left_key not in self._left_keys and right_key not in self._right_keys:
            return None
        return (left_key, right_key) in self.pairs

    def compute_f1(self, links: Iterable[Statement]) -> float:
        return compute_f1({get_row_keys(link) for link in links if self.get_label(link) is not None}, self.pairs)


class ClusterGold:
    """The cluster of each row of one table. F1 is over the pairs within the connected components of the links."""

    def __init__(self, case: Case) -> None:
        self._cluster_by_key = dict(read_columns(case.gold_path, "key", "cluster_id"))
        self.pair_count = count_pairs(self._cluster_by_key.values())

    def get_label(self, link: Statement) -> bool:
        left_key, right_key = get_row_keys(link)
        return self._cluster_by_key[left_key] == self._cluster_by_key[right_key]

    def compute_f1(self, links: Iterable[Statement]) -> float:
        components = find_connected_components(map(get_row_keys, links))
        true_count = sum(count_pairs(self._cluster_by_key[key] for key in component) for component in components)
        predicted_count = sum(math.comb(len(component), 2) for component in components)
        return 2 * true_count / (predicted_count + self.pair_count)


class LinkTask(NamedTuple):
    name: str  # such as overlap/abt-buy-10
    case: Case
    gold: Gold

    def run_align(self, engine: graphweld.Engine) -> graphweld.Result:
        return engine.align(*self.case.sources, seeds=self.case.get_flag_value("--seeds"))

    def label_confidences(self, links: Iterable[Statement]) -> list[tuple[float, bool]]:
        """Return the confidence and the label of each of `links` that the gold standard evaluates."""
        return [(link.confidence, label) for link in links if (label := self.gold.get_label(link)) is not None]

    def compute_calibration_error(self, links: Iterable[Statement]) -> float:
        return compute_calibration_error(self.label_confidences(links))


def read_link_tasks(data_directory: Path, kinds: Sequence[str], prefix: str) -> list[LinkTask]:
    """Return the tasks in the subdirectories `kinds` whose name starts with `prefix`. Exits if there are none."""
    tasks = [
        LinkTask(f"{kind}/{name}", case, read_gold(case))
        for kind in kinds
        for name, (case,) in read_cases(data_directory / kind, prefix).items()
    ]
    if not tasks:
        raise SystemExit(f"{data_directory} has no task that starts with {prefix!r} in {', '.join(kinds)}.")
    return tasks


def read_gold(case: Case) -> Gold:
    """Read the gold standard in the format that `score` names in the task's `task.json`."""
    settings = json.loads((case.directory / "task.json").read_text())
    match settings.get("score", "links"):
        case "links":
            return LinkGold(case)
        case "rows":
            return RowGold(case, settings.get("partial_gold", False))
        case "duplicates":
            return ClusterGold(case)
        case score:
            raise SystemExit(f"{case.directory}: score must be links, rows or duplicates; got {score!r}.")


def get_row_keys(link: Statement) -> Pair:
    """A row's IRI ends with a slash and its key."""
    return link.subject.rpartition("/")[2], link.object.rpartition("/")[2]


def count_pairs(cluster_ids: Iterable[str]) -> int:
    """Count the pairs of equal items."""
    return sum(math.comb(size, 2) for size in Counter(cluster_ids).values())
