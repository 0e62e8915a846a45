"""The state that a worker's request handlers share: the open snapshot, the caches and the timeout."""

import faulthandler
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from graphweld.engine import create_engine
from graphweld.pipeline.run_writers import BufferedRunWriter
from graphweld.pipeline.runner import TaskRunner
from graphweld.pipeline.sparql_functions import FunctionEvaluator
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.runtime.progress import ProgressCallback
from graphweld.server.settings import FITTING_TIMEOUT_SECONDS
from graphweld.store import default_graph, provenance
from graphweld.store.database import Database
from graphweld.store.entity_description import EntityDescriber
from graphweld.store.model_store import ModelStore

if TYPE_CHECKING:
    from graphweld.reconciliation.service import ReconciliationService

_MIN_TIMEOUT_SECONDS = 0.01  # faulthandler needs a positive timeout


class Watchdog:
    """Exits the process at a deadline. faulthandler's C thread needs neither the GIL nor a running server for that."""

    def __init__(self) -> None:
        self._null_descriptor = os.open(os.devnull, os.O_WRONLY)
        self._deadline: float | None = None

    def set_timeout(self, seconds: float | None) -> None:
        """Replace the deadline. None removes it."""
        faulthandler.cancel_dump_traceback_later()
        self._deadline = None
        if seconds is not None:
            self._deadline = time.monotonic() + seconds
            faulthandler.dump_traceback_later(seconds, file=self._null_descriptor, exit=True)

    @contextmanager
    def use_fitting_timeout(self) -> Iterator[None]:
        """Suspend the current timeout within the block, which gets FITTING_TIMEOUT_SECONDS instead."""
        remaining_seconds = None
        if self._deadline is not None:
            remaining_seconds = max(self._deadline - time.monotonic(), _MIN_TIMEOUT_SECONDS)
        self.set_timeout(FITTING_TIMEOUT_SECONDS)
        try:
            yield
        finally:
            self.set_timeout(remaining_seconds)


class OpenSnapshot:
    """A read-only view of the latest snapshot of the store in `store_path`."""

    def __init__(self, store_path: Path, report_progress: ProgressCallback) -> None:
        self.database = Database(store_path, read_only=True)
        # Models are files beside the database, so a worker may write them itself.
        self.runner = TaskRunner(self.database, ModelStore(self.database.path), BufferedRunWriter(), report_progress)
        self.engine = create_engine(self.runner)
        self.stored_runs = StoredRuns(self.runner)

    @cached_property
    def entity_describer(self) -> EntityDescriber:
        return EntityDescriber(self.database.store)

    @cached_property
    def content_fingerprint(self) -> str:
        """A hash that changes with the content of the default graph."""
        member_graphs = default_graph.get_member_graphs(self.database.store)
        return provenance.compute_fingerprint([list(map(str, item)) for item in member_graphs.items()])


class WorkerContext:
    """Lives as long as the worker, so its fitted models and its index outlast a snapshot.

    `directory` is for the worker's temporary files.
    """

    def __init__(self, store_path: Path, directory: Path, report_progress: ProgressCallback) -> None:
        self.directory = directory
        self.watchdog = Watchdog()
        self.function_evaluator = FunctionEvaluator(self.watchdog.use_fitting_timeout)
        self._store_path = store_path
        self._report_progress = report_progress
        self._snapshot: OpenSnapshot | None = None
        self._snapshot_name: str | None = None
        self._reconciliation_service: ReconciliationService | None = None
        self._indexed_fingerprint: str | None = None

    @property
    def snapshot(self) -> OpenSnapshot:
        assert self._snapshot is not None, "open_snapshot precedes every request"
        return self._snapshot

    def open_snapshot(self, snapshot_name: str) -> None:
        """Reopen the store, unless `snapshot_name` is that of the previous request."""
        if self._snapshot is not None:
            if snapshot_name == self._snapshot_name:
                return
            self._snapshot.engine.close()
            self._snapshot = None
        self._snapshot = OpenSnapshot(self._store_path, self._report_progress)
        self._snapshot_name = snapshot_name

    def get_reconciliation_service(self) -> "ReconciliationService":
        """Return the service for the current snapshot. Its index is rebuilt if the content has changed."""
        with self.watchdog.use_fitting_timeout():
            from graphweld.reconciliation.service import ReconciliationService

            if self._reconciliation_service is None or self._indexed_fingerprint != self.snapshot.content_fingerprint:
                self._reconciliation_service = None  # frees the previous index before the next is built
                self._reconciliation_service = ReconciliationService(self.snapshot.database)
                self._indexed_fingerprint = self.snapshot.content_fingerprint
        return self._reconciliation_service
