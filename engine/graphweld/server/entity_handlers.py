"""A worker's side of the golden records: the handler for their tables, and the view with only surviving values."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from graphweld.pipeline.entity_tables import open_golden_runner, read_table
from graphweld.pipeline.sparql_functions import FunctionEvaluator
from graphweld.pipeline.stored_runs import StoredRuns
from graphweld.server.response_bodies import buffer_response_body
from graphweld.server.worker_context import OpenSnapshot, WorkerContext
from graphweld.server.worker_requests import ResponseBody, WorkerRequest

MEDIA_TYPE_BY_FORMAT = {
    "tsv": "text/tab-separated-values",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}


class TableReply(NamedTuple):
    body: ResponseBody
    notes: list[str]


@dataclass(frozen=True)
class TableRequest(WorkerRequest[TableReply]):
    table_name: str
    format_name: str  # a key of MEDIA_TYPE_BY_FORMAT
    run_id: str | None


def handle_table(context: WorkerContext, request: TableRequest) -> TableReply:
    with context.watchdog.use_fitting_timeout():
        table = read_table(context.snapshot.stored_runs, request.table_name, run=request.run_id)
        write_body = partial(table.save, format=request.format_name)
        body = buffer_response_body(MEDIA_TYPE_BY_FORMAT[request.format_name], context.directory, write_body)
    return TableReply(body, table.list_warnings())


class GoldenView(NamedTuple):
    stored_runs: StoredRuns
    function_evaluator: FunctionEvaluator


class _GoldenViewCache:
    """Holds the golden view of a worker's latest snapshot."""

    def __init__(self) -> None:
        self._exit_stack = ExitStack()
        self._view_by_snapshot: dict[OpenSnapshot, GoldenView] = {}

    def get_view(self, context: WorkerContext) -> GoldenView:
        if context.snapshot not in self._view_by_snapshot:
            self._view_by_snapshot.clear()
            self._exit_stack.close()
            with context.watchdog.use_fitting_timeout():
                runner = self._exit_stack.enter_context(open_golden_runner(context.snapshot.runner, context.directory))
                runner.database.get_merged_graph()  # brings the view up to date within this timeout
            evaluator = FunctionEvaluator(context.watchdog.use_fitting_timeout)
            self._view_by_snapshot[context.snapshot] = GoldenView(StoredRuns(runner), evaluator)
        return self._view_by_snapshot[context.snapshot]


get_golden_view = _GoldenViewCache().get_view
