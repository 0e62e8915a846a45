"""A worker's handler for tasks. It runs one on a snapshot, and returns the runs for the server to store."""

from dataclasses import replace

from graphweld.engine import create_engine
from graphweld.errors import InputError
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS
from graphweld.pipeline.run_writers import BufferedRunWriter
from graphweld.server.response_bodies import buffer_response_body
from graphweld.server.worker_context import OpenSnapshot, WorkerContext
from graphweld.server.worker_requests import JsonObject, MappingExportRequest, ResponseBody, TaskReply, TaskRequest
from graphweld.store.provenance import Source
from graphweld.store.sources import find_source
from graphweld.tasks.option_schema import OptionKind, list_option_fields


def handle_task(context: WorkerContext, request: TaskRequest) -> TaskReply:
    snapshot = context.snapshot
    run_buffer = BufferedRunWriter()
    runner = replace(snapshot.runner, run_writer=run_buffer)
    sources = [_get_source(snapshot, name) for name in request.source_names]
    if request.task_name == "integrate":
        options = _resolve_source_options(snapshot, IntegrateOptions, request.options)
        result = create_engine(runner).integrate(*sources, **options)
    else:
        task = TASKS[request.task_name]
        options = _resolve_source_options(snapshot, task.options_class, request.options)
        result = runner.run_task(task, sources, task.options_class.from_mapping(options))
    result.save(request.result_path, "tsv")
    assert result.run
    return TaskReply(run_buffer.batches, result.run.id, result.summary)


def handle_mapping_export(context: WorkerContext, request: MappingExportRequest) -> ResponseBody:
    """Serialize a run as the store has it now, with the decisions applied."""
    result = context.snapshot.engine.result(request.run_id)
    media_type = "text/tab-separated-values" if request.format_name == "sssom" else "application/rdf+xml"
    return buffer_response_body(media_type, context.directory, lambda file: result.save(file, request.format_name))


def _resolve_source_options(snapshot: OpenSnapshot, options_class: type, options: JsonObject) -> JsonObject:
    """Return `options` with a Source in place of each source's name."""
    return options | {
        field.name: _get_source(snapshot, options[field.name])
        for field in list_option_fields(options_class)
        if field.kind is OptionKind.SOURCE and field.name in options
    }


def _get_source(snapshot: OpenSnapshot, name: str) -> Source:
    """Look `name` up in the store. The runner must never get a client's string, since it would try it as a path."""
    if source := find_source(snapshot.database, name):
        return source
    stored_names = ", ".join(source.name for source in snapshot.engine.sources())
    raise InputError(f"There is no source {name}. The store has: {stored_names}.")
