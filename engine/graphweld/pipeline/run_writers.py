"""Where finished runs go."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from graphweld.consolidation.scope import find_scope, select_clustering_run
from graphweld.consolidation.stored_rules import write_rules
from graphweld.store import runs
from graphweld.store.database import Change, Database
from graphweld.store.provenance import Run
from graphweld.store.runs import RunRecord
from graphweld.tasks.survivorship_options import SurvivorshipRules


class RunBatch(NamedTuple):
    """Runs to store in one atomic change, and the runs that they supersede beside those with the same ids."""

    records: Sequence[RunRecord]
    replaced_runs: Sequence[Run] = ()
    survivorship: SurvivorshipRules | None = None  # replaces the rules of the store


class RunWriter(Protocol):
    def check_writable(self) -> None:
        """Raise StoreError, before any work is done, if `write_batch` would be refused."""

    def write_batch(self, batch: RunBatch) -> None: ...


class DatabaseRunWriter:
    """Commits each batch to `database`. Cluster ids need not be stored if no later run will follow."""

    def __init__(self, database: Database, stores_cluster_ids: bool = True) -> None:
        self._stores_cluster_ids = stores_cluster_ids
        self._database = database

    def check_writable(self) -> None:
        self._database.check_writable()

    def write_batch(self, batch: RunBatch) -> None:
        if batch.survivorship:
            write_rules(self._database, batch.survivorship)
        if batch.records:
            runs.write_runs(self._database, batch.records, batch.replaced_runs, self._plan_cluster_ids(batch))

    def _plan_cluster_ids(self, batch: RunBatch) -> Change | None:
        """The ids are assigned here, and not by a server's worker, since decisions arrive while a task runs."""
        run = select_clustering_run([record.run for record in batch.records])
        if run is None or not self._stores_cluster_ids:
            return None
        from graphweld.consolidation.id_registry import plan_registry_update  # polars would slow a server's start

        return plan_registry_update(self._database, find_scope(self._database, run, batch.records, batch.replaced_runs))


class BufferedRunWriter:
    """Collects `batches` for another process to commit, so that a task can run on a read-only snapshot."""

    def __init__(self) -> None:
        self.batches: list[RunBatch] = []

    def check_writable(self) -> None:
        """A buffer accepts every batch."""

    def write_batch(self, batch: RunBatch) -> None:
        self.batches.append(batch)
