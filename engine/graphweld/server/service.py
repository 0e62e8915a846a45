"""The state of a running server: the single writer of its store, and the worker pools that read snapshots of it."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.requests import Request

from graphweld.engine import Engine, create_engine
from graphweld.errors import StoreError
from graphweld.pipeline.run_writers import RunBatch
from graphweld.pipeline.runner import TaskRunner
from graphweld.server.http_errors import FatalStoreError, JournalWriteError
from graphweld.server.pool import WorkerPool
from graphweld.server.settings import FITTING_TIMEOUT_SECONDS, ServerSettings
from graphweld.server.worker_requests import EditReply, WorkerRequest
from graphweld.store import snapshots

QUERY_WORKER_COUNT = 8
FITTING_MEMORY_FACTOR = 4  # the memory limit of a worker with models or an index, relative to `settings.memory`


class StoreService:
    """Serializes the writes to a store, and publishes a snapshot after each. Raises StoreError if the store is in use.

    This process never evaluates a client's query or update, so it never has to be killed. Once a write method has
    returned, the change is on disk and every later request sees it.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.fatal_error: FatalStoreError | None = None  # if it is set, the server has to stop
        self._runner = TaskRunner.open(settings.store, progress=False)
        self._engine = create_engine(self._runner)
        self._write_lock = asyncio.Lock()
        self._write_thread = ThreadPoolExecutor(1)
        self.snapshot_name = self._publish_snapshot()

        create_pool = partial(WorkerPool, settings, lambda: self.snapshot_name)
        self.query_pool = create_pool(
            max_worker_count=QUERY_WORKER_COUNT,
            memory_limit_mib=settings.memory,
            queue_timeout_seconds=settings.timeout,
        )
        # These pools have one worker each, so that every request finds its fitted models or its index.
        create_fitting_pool = partial(
            create_pool,
            max_worker_count=1,
            memory_limit_mib=FITTING_MEMORY_FACTOR * settings.memory,
            queue_timeout_seconds=FITTING_TIMEOUT_SECONDS,
        )
        self.model_pool = create_fitting_pool()
        self.reconciliation_pool = create_fitting_pool()

    def write_connection_files(self, url: str) -> None:
        """Write the server's `url` for other commands, and the token to a file that only its owner can read."""
        directory = self.settings.serving_directory
        with open(directory / "token", "w", opener=partial(os.open, mode=0o600)) as file:
            file.write(self.settings.token)
        (directory / snapshots.ADDRESS_FILE).write_text(url)

    async def close(self) -> None:
        await asyncio.gather(self.query_pool.close(), self.model_pool.close(), self.reconciliation_pool.close())
        self._write_thread.shutdown()
        snapshots.clear_snapshots(self.settings.store)
        self._engine.close()

    async def apply_edit(self, request: WorkerRequest[EditReply]) -> EditReply:
        """Have a worker compute a change, and commit it. No other write can occur between the two."""
        async with self._write_lock:
            reply = await self.query_pool.send_request(request)
            if reply.change.dropped_graphs or reply.change.sparql_updates:
                await self._execute_write(partial(self._runner.database.commit, reply.change))
        return reply

    async def write_runs(self, batch: RunBatch) -> None:
        async with self._write_lock:
            await self._execute_write(partial(self._runner.run_writer.write_batch, batch))

    async def modify_store(self, modify: Callable[[Engine], object]) -> None:
        """Call `modify` with the Engine that has the store open for writing."""
        async with self._write_lock:
            await self._execute_write(partial(modify, self._engine))

    async def _execute_write(self, write: Callable[[], object]) -> None:
        """Run `write` on the writer's thread. The caller holds the write lock."""
        try:
            await asyncio.get_running_loop().run_in_executor(self._write_thread, self._write_and_publish, write)
        except (StoreError, OSError) as error:
            self.fatal_error = FatalStoreError(f"The server has stopped, since the store cannot be written. {error}")
            raise self.fatal_error from error

    def _write_and_publish(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError as error:  # once the journal is written, the database raises StoreError instead
            raise JournalWriteError(error.strerror) from error
        self.snapshot_name = self._publish_snapshot()

    def _publish_snapshot(self) -> str:
        database = self._runner.database
        assert database.path
        return snapshots.publish_snapshot(database.store, database.path)


def get_store_service(request: Request) -> StoreService:
    return request.app.state.store_service
