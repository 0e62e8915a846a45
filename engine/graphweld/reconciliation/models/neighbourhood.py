"""Follows property paths from candidate entities to the values that a row may mention, such as a city's country."""

from collections.abc import Collection

import numpy as np
import polars as pl

MAX_PATH_LENGTH = 4  # steps, including the last one to a value
MAX_VALUES_PER_STEP = 100  # of one property of one term; more are a collection, not a description
MAX_FAN_OUT = 8  # the terms that one path of one entity reaches, for it to continue
MAX_FRONTIER_SIZE = 32  # the terms from which the paths of one entity continue, in each step

_PATH = pl.col("path")


def split_path(path: str) -> list[int]:
    """Return the steps of a path. Step 2p follows the property p, and step 2p + 1 follows it backwards.

    >>> split_path(" 7 12")
    [7, 12]
    """
    return list(map(int, path.split()))


class Neighbourhood:
    """`steps` has the columns start, step, end (a term or null) and value (an id or null).

    Only the first step of a path may go backwards. A later one would lead to the entity's siblings.
    """

    def __init__(self, steps: pl.DataFrame) -> None:
        steps = steps.select("start", "step", "end", "value").with_row_index("step_row")
        self._first_steps = steps.filter(pl.len().over("start", "step") <= MAX_VALUES_PER_STEP)
        self._later_steps = self._first_steps.filter(pl.col("step") % 2 == 0)

    def collect_values(self, terms: np.ndarray, paths: Collection[str] | None = None) -> pl.DataFrame:
        """Return the sorted rows (term, path, value, step_row) of the distinct `terms`, on `paths` or on all paths."""
        prefixes = {"".join(f" {step}" for step in steps[:length]) for steps in map(split_path, paths or ())
                    for length in range(1, len(steps))}  # fmt: skip
        frontier = pl.DataFrame({"term": terms.astype(np.int32)}).with_columns(start="term", path=pl.lit(""))
        tables = []
        for length in range(MAX_PATH_LENGTH):
            reached = frontier.join(self._later_steps if length else self._first_steps, on="start")
            reached = reached.filter(pl.col("end").ne_missing(pl.col("term")))
            reached = reached.with_columns(path=pl.concat_str(_PATH, "step", separator=" "))
            values = reached if paths is None else reached.filter(_PATH.is_in(list(paths)))
            tables.append(values.select("term", "path", "value", "step_row").drop_nulls())
            frontier = reached.select("term", "path", start="end").drop_nulls().unique()
            if paths is not None:
                frontier = frontier.filter(_PATH.is_in(list(prefixes)))
            frontier = frontier.with_columns(fan_out=pl.len().over("term", "path"))
            frontier = frontier.filter(pl.col("fan_out") <= MAX_FAN_OUT).sort("term", "fan_out", "path", "start")
            frontier = frontier.filter(pl.int_range(pl.len()).over("term") < MAX_FRONTIER_SIZE).drop("fan_out")
        return pl.concat(tables).sort(pl.all()).unique(["term", "path", "value"], keep="first", maintain_order=True)
