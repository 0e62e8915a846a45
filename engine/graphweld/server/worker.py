"""The entry point of a worker process, which handles the requests on its stdin until the server closes that.

Usage: python -m graphweld.server.worker STORE DIRECTORY LOG_LEVEL
"""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from graphweld.server import (
    entity_handlers,
    page_handlers,
    reconciliation_handlers,
    sparql_handlers,
    task_handlers,
    worker_requests,
)
from graphweld.server.http_errors import convert_to_http_error
from graphweld.server.ipc import ProgressMessage, RequestEnvelope, encode_message, read_envelope
from graphweld.server.worker_context import WorkerContext

logger = logging.getLogger("graphweld.server.worker")  # `__name__` is "__main__" here

HANDLER_BY_REQUEST_TYPE: dict[type, Callable[[WorkerContext, Any], object]] = {
    worker_requests.QueryRequest: sparql_handlers.handle_query,
    worker_requests.UpdateRequest: sparql_handlers.handle_update,
    worker_requests.ReadGraphRequest: sparql_handlers.handle_read_graph,
    worker_requests.WriteGraphRequest: sparql_handlers.handle_write_graph,
    worker_requests.ReconcileRequest: reconciliation_handlers.handle_reconcile,
    worker_requests.SuggestRequest: reconciliation_handlers.handle_suggest,
    worker_requests.ProposePropertiesRequest: reconciliation_handlers.handle_propose_properties,
    worker_requests.DataExtensionRequest: reconciliation_handlers.handle_data_extension,
    worker_requests.TaskRequest: task_handlers.handle_task,
    worker_requests.MappingExportRequest: task_handlers.handle_mapping_export,
    worker_requests.OverviewRequest: page_handlers.handle_overview,
    worker_requests.EntityRequest: page_handlers.handle_entity,
    worker_requests.ReviewQueueRequest: page_handlers.handle_review_queue,
    worker_requests.ReviewSampleRequest: page_handlers.handle_review_sample,
    worker_requests.ReportRequest: page_handlers.handle_report,
    entity_handlers.TableRequest: entity_handlers.handle_table,
}


def run_worker(store_path: Path, directory: Path, log_level: int) -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _configure_logging(log_level)
    # The messages get a private copy of stdout, so that a library's output cannot corrupt them.
    message_stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send_message(message: object) -> None:
        try:
            message_stream.write(encode_message(message))
            message_stream.flush()
        except BrokenPipeError:  # the server has exited
            os._exit(0)

    context = WorkerContext(store_path, directory, lambda text: send_message(ProgressMessage(str(text))))
    while envelope := read_envelope(sys.stdin.buffer):
        send_message(handle_envelope(context, envelope))
        del envelope  # a large request must not stay in memory while the worker is idle
    os._exit(0)


def handle_envelope(context: WorkerContext, envelope: RequestEnvelope) -> object:
    """Handle one request within its timeout. Returns the reply, or the HTTPError of a failure."""
    request_type = type(envelope.request)
    logger.debug("Handling %s on the snapshot %s", request_type.__name__, envelope.snapshot_name)
    context.watchdog.set_timeout(envelope.timeout_seconds)
    try:
        context.open_snapshot(envelope.snapshot_name)
        return HANDLER_BY_REQUEST_TYPE[request_type](context, envelope.request)
    except Exception as error:
        return convert_to_http_error(error)
    finally:
        context.watchdog.set_timeout(None)


def _configure_logging(log_level: int) -> None:
    """Log to stderr, which the worker shares with the server."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s [worker %(process)d]: %(message)s"))
    package_logger = logging.getLogger("graphweld")
    package_logger.addHandler(handler)
    package_logger.setLevel(log_level)


if __name__ == "__main__":
    run_worker(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
