"""Manages the worker processes. Oxigraph cannot cancel a query, so a worker that exceeds a limit is killed."""

import asyncio
import contextlib
import logging
import shutil
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self, TypeAlias

import psutil

from graphweld.runtime.progress import ProgressCallback
from graphweld.server.http_errors import CLIENT_CLOSED_REQUEST, HTTPError
from graphweld.server.ipc import ProgressMessage, RequestEnvelope, encode_message, receive_message
from graphweld.server.settings import MIB, ServerSettings
from graphweld.server.worker_requests import ReplyT, WorkerRequest

logger = logging.getLogger(__name__)

DisconnectCheck: TypeAlias = Callable[[], Awaitable[bool]]  # returns whether the client has disconnected

WORKER_MODULE = "graphweld.server.worker"
POLL_INTERVAL_SECONDS = 0.05
RESERVED_MEMORY_BYTES = 256 * MIB  # of the machine's memory, for the server process
_TIMEOUT_EXIT_STATUS = 1  # with which faulthandler ends a worker
_STACK_OVERFLOW_EXIT_STATUSES = -signal.SIGABRT, -signal.SIGSEGV


class WorkerProcess:
    """The server's handle on one worker, which processes one request at a time."""

    def __init__(self, process: asyncio.subprocess.Process, directory: Path) -> None:
        self._process = process
        self._directory = directory
        self.is_idle = True  # it has replied to every request

    @classmethod
    async def spawn_process(cls, settings: ServerSettings) -> Self:
        """Start a worker with a temporary directory of its own. It logs at the level of this process."""
        directory = Path(tempfile.mkdtemp(dir=settings.serving_directory, prefix="worker-"))
        log_level = logging.getLogger("graphweld").getEffectiveLevel()
        command = [sys.executable, "-Pm", WORKER_MODULE, str(settings.store.absolute()), str(directory), str(log_level)]
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=4 * MIB,
            start_new_session=True,  # so that Ctrl-C reaches only the server
        )
        return cls(process, directory)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def terminate_process(self) -> None:
        """Kill the worker, wait for its exit, and remove its directory."""
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()
        shutil.rmtree(self._directory, ignore_errors=True)

    def get_resident_bytes(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:
            return 0

    async def send_request(
        self,
        request: WorkerRequest[ReplyT],
        snapshot_name: str,
        timeout_seconds: float | None,
        report_progress: ProgressCallback = lambda message: None,
    ) -> ReplyT:
        """Return the worker's reply. Raises HTTPError if the request fails or the worker exits."""
        assert self._process.stdin and self._process.stdout
        self.is_idle = False
        try:
            self._process.stdin.write(encode_message(RequestEnvelope(request, snapshot_name, timeout_seconds)))
            while isinstance(message := await receive_message(self._process.stdout), ProgressMessage):
                report_progress(message.text)
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            raise _create_exit_error(await self._process.wait(), timeout_seconds) from error
        self.is_idle = True
        if isinstance(message, HTTPError):
            raise message
        return message


def _create_exit_error(exit_status: int, timeout_seconds: float | None) -> HTTPError:
    logger.debug("A worker exited with the status %d", exit_status)
    if exit_status == _TIMEOUT_EXIT_STATUS and timeout_seconds:
        return HTTPError(503, f"Stopped at the limit of {timeout_seconds:g} seconds. Nothing was changed.")
    if exit_status in _STACK_OVERFLOW_EXIT_STATUSES:
        return HTTPError(400, "The request is nested too deeply. Nothing was changed.")
    return HTTPError(500, f"A worker exited with the status {exit_status}. Nothing was changed.")


class WorkerPool:
    """Up to `max_worker_count` workers, started on demand and reused last in, first out, for their warm caches.

    A request waits at most `queue_timeout_seconds` for a worker, and then runs for at most `settings.timeout`.
    """

    def __init__(
        self,
        settings: ServerSettings,
        get_snapshot_name: Callable[[], str],
        *,
        max_worker_count: int,
        memory_limit_mib: int,
        queue_timeout_seconds: float,
    ) -> None:
        self._settings = settings
        self._get_snapshot_name = get_snapshot_name
        self._memory_limit_bytes = memory_limit_mib * MIB
        self._queue_timeout_seconds = queue_timeout_seconds
        self._free_slots = asyncio.Semaphore(max_worker_count)
        self._workers: set[WorkerProcess] = set()
        self._idle_workers: list[WorkerProcess] = []

    async def close(self) -> None:
        await asyncio.gather(*(worker.terminate_process() for worker in self._workers))

    async def send_request(
        self, request: WorkerRequest[ReplyT], is_disconnected: DisconnectCheck | None = None
    ) -> ReplyT:
        """Return a worker's reply. Raises HTTPError if the request fails, exceeds a limit or loses its client."""
        try:
            async with asyncio.timeout(self._queue_timeout_seconds):
                await self._free_slots.acquire()
        except TimeoutError as error:
            raise HTTPError(503, "The server is busy with other requests. Try again.") from error
        try:
            return await self._supervise_request(await self._acquire_worker(), request, is_disconnected)
        finally:
            self._free_slots.release()

    async def _acquire_worker(self) -> WorkerProcess:
        while self._idle_workers:
            worker = self._idle_workers.pop()
            if worker.is_alive:
                return worker
            await self._remove_worker(worker)
        worker = await WorkerProcess.spawn_process(self._settings)
        self._workers.add(worker)
        return worker

    async def _remove_worker(self, worker: WorkerProcess) -> None:
        self._workers.discard(worker)
        await worker.terminate_process()

    async def _supervise_request(
        self, worker: WorkerProcess, request: WorkerRequest[ReplyT], is_disconnected: DisconnectCheck | None
    ) -> ReplyT:
        """Poll the worker's memory and the client until the reply arrives. The worker enforces the timeout itself."""
        reply = asyncio.create_task(worker.send_request(request, self._get_snapshot_name(), self._settings.timeout))
        resident_bytes = 0
        try:
            await asyncio.wait([reply], timeout=POLL_INTERVAL_SECONDS)
            while not reply.done():
                resident_bytes = worker.get_resident_bytes()
                self._check_memory(resident_bytes)
                if is_disconnected and await is_disconnected():
                    raise HTTPError(CLIENT_CLOSED_REQUEST, "The client has disconnected.")
                await asyncio.wait([reply], timeout=POLL_INTERVAL_SECONDS)
            return reply.result()
        finally:
            if reply.cancel():
                await asyncio.wait([reply])
            # A worker that has grown beyond half of its limit would leave too little for the next request.
            if worker.is_idle and resident_bytes <= self._memory_limit_bytes / 2:
                self._idle_workers.append(worker)
            else:
                await self._remove_worker(worker)

    def _check_memory(self, resident_bytes: int) -> None:
        if resident_bytes > self._memory_limit_bytes:
            limit_mib = self._memory_limit_bytes // MIB
            raise HTTPError(503, f"Stopped at the limit of {limit_mib:,} MiB of memory. Nothing was changed.")
        if psutil.virtual_memory().available < min(RESERVED_MEMORY_BYTES, resident_bytes):
            raise HTTPError(503, "Stopped, since the machine is out of memory. Nothing was changed.")
