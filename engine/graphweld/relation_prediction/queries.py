"""The query pairs of `relate`."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from graphweld.errors import InputError
from graphweld.results.result import read_result
from graphweld.runtime import files


def build_pair_frame(pairs: Iterable[tuple[str, str]]) -> pl.DataFrame:
    """Return the distinct IRI `pairs` in their original order, as the columns subject and object."""
    return pl.DataFrame(list(dict.fromkeys(pairs)), ["subject", "object"], orient="row")


def read_pairs(source: Any) -> pl.DataFrame:
    """Read the distinct pairs from a file or from rows. Raises InputError if there are none."""
    pairs = build_pair_frame((statement.subject, statement.object) for statement in read_result(source))
    if pairs.is_empty():
        origin = source if files.is_path(source) else "The list"
        raise InputError(f"{origin} contains no pairs to relate. `pairs` needs at least one subject and object.")
    return pairs
