"""Lists the values on which the records of a cluster disagree."""

from typing import NamedTuple

from graphweld.pipeline.entity_tables import read_table
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.store.provenance import Run


class Conflict(NamedTuple):
    """One of the values in conflict. `entity` and `property` are IRIs of the merged view.

    For a value below blank nodes, `property` is a path: several IRIs, separated by spaces.
    """

    entity: str
    property: str
    value: str
    source: str


def find_conflicts(stored_runs: StoredRuns, run: Run | str | None = None) -> list[Conflict]:
    return list(map(Conflict._make, read_table(stored_runs, "conflicts", run=run).to_polars().rows()))
