"""Runs the submitted tasks one at a time, each in a worker of its own, while queries and updates continue."""

import asyncio
import secrets
from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path

from graphweld.server.http_errors import HTTPError, convert_to_http_error
from graphweld.server.pool import WorkerProcess
from graphweld.server.service import StoreService
from graphweld.server.task_schema import TaskSubmission
from graphweld.server.worker_requests import JsonObject, TaskReply, TaskRequest

MAX_UNFINISHED_TASKS = 20
MAX_FINISHED_TASKS = 100  # older ones are removed with their results


class TaskState(StrEnum):
    WAITING = auto()
    RUNNING = auto()
    STORING = auto()
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()


@dataclass
class SubmittedTask:
    id: str
    task_name: str
    source_names: list[str]
    result_path: Path
    state: TaskState = TaskState.WAITING
    progress_message: str | None = None
    run_id: str | None = None
    summary: str | None = None
    error_message: str | None = None

    def set_progress(self, message: str) -> None:
        self.progress_message = message

    def to_json(self) -> JsonObject:
        """Return the task as `GET /tasks/ID` reports it, without the fields that are not set."""
        fields = {
            "id": self.id,
            "task": self.task_name,
            "sources": self.source_names,
            "state": self.state,
            "step": self.progress_message,
            "run": self.run_id,
            "summary": self.summary,
            "error": self.error_message,
        }
        return {key: value for key, value in fields.items() if value is not None}


class TaskQueue:
    def __init__(self, service: StoreService) -> None:
        self._service = service
        self._run_lock = asyncio.Lock()
        self._task_by_id: dict[str, SubmittedTask] = {}
        self._future_by_id: dict[str, asyncio.Task[None]] = {}  # of the unfinished tasks

    def list_tasks(self) -> list[SubmittedTask]:
        """Return the tasks, oldest first."""
        return list(self._task_by_id.values())

    def get_task(self, task_id: str) -> SubmittedTask:
        if task_id not in self._task_by_id:
            raise HTTPError(404, "There is no such task.")
        return self._task_by_id[task_id]

    def submit_task(self, submission: TaskSubmission) -> SubmittedTask:
        """Enqueue a task, and return at once. Raises HTTPError if the queue is full."""
        if len(self._future_by_id) >= MAX_UNFINISHED_TASKS:
            raise HTTPError(429, f"{MAX_UNFINISHED_TASKS} tasks are already waiting. Try again later.")
        self._remove_old_tasks()
        task_id = secrets.token_hex(6)
        result_path = (self._service.settings.serving_directory / f"task-{task_id}.tsv").absolute()
        task = SubmittedTask(task_id, submission.task_name, submission.source_names, result_path)
        future = asyncio.create_task(self._run_task(task, submission.options))
        future.add_done_callback(lambda _: self._future_by_id.pop(task_id))
        self._task_by_id[task_id] = task
        self._future_by_id[task_id] = future
        return task

    async def cancel_task(self, task: SubmittedTask) -> None:
        """Cancel `task`, and wait until its worker has exited. Raises HTTPError if it is too late for that."""
        if task.state not in (TaskState.WAITING, TaskState.RUNNING):
            raise HTTPError(409, f"The task is {task.state}, so it cannot be cancelled.")
        task.state = TaskState.CANCELLED
        future = self._future_by_id[task.id]
        future.cancel()
        await asyncio.wait([future])

    async def close(self) -> None:
        """Cancel the unfinished tasks, except that one which is storing its runs is allowed to finish."""
        for task_id, future in self._future_by_id.items():
            if self._task_by_id[task_id].state != TaskState.STORING:
                future.cancel()
        await asyncio.gather(*self._future_by_id.values(), return_exceptions=True)

    def _remove_old_tasks(self) -> None:
        finished_tasks = [task for task in self.list_tasks() if task.id not in self._future_by_id]
        for task in finished_tasks[:-MAX_FINISHED_TASKS]:
            del self._task_by_id[task.id]
            task.result_path.unlink(missing_ok=True)

    async def _run_task(self, task: SubmittedTask, options: JsonObject) -> None:
        async with self._run_lock:
            try:
                task.state = TaskState.RUNNING
                reply = await self._run_in_new_worker(task, options)
                task.state = TaskState.STORING
                for batch in reply.batches:
                    await self._service.write_runs(batch)
                task.state = TaskState.DONE
                task.run_id = reply.run_id
                task.summary = reply.summary
            except Exception as error:
                task.state = TaskState.FAILED
                task.error_message = convert_to_http_error(error).message
            finally:
                task.progress_message = None

    async def _run_in_new_worker(self, task: SubmittedTask, options: JsonObject) -> TaskReply:
        request = TaskRequest(task.task_name, task.source_names, options, task.result_path)
        worker = await WorkerProcess.spawn_process(self._service.settings)
        try:
            return await worker.send_request(
                request, self._service.snapshot_name, timeout_seconds=None, report_progress=task.set_progress
            )
        finally:
            await worker.terminate_process()
