"""The routes below /tasks, which submit, inspect and cancel tasks."""

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import read_json_body
from graphweld.server.responses import create_body_response
from graphweld.server.security import check_write_access
from graphweld.server.service import get_store_service
from graphweld.server.task_queue import TaskQueue, TaskState
from graphweld.server.task_schema import parse_task_submission
from graphweld.server.worker_requests import MappingExportRequest


async def list_or_submit_tasks(request: Request) -> Response:
    queue = _get_task_queue(request)
    if request.method != "POST":
        return JSONResponse([task.to_json() for task in queue.list_tasks()])
    check_write_access(request)
    task = queue.submit_task(parse_task_submission(await read_json_body(request)))
    return JSONResponse(task.to_json(), 202, {"Location": f"/tasks/{task.id}"})


async def get_or_cancel_task(request: Request) -> Response:
    queue = _get_task_queue(request)
    task = queue.get_task(request.path_params["task_id"])
    if request.method == "DELETE":
        check_write_access(request)
        await queue.cancel_task(task)
    return JSONResponse(task.to_json())


async def get_task_result(request: Request) -> Response:
    task = _get_task_queue(request).get_task(request.path_params["task_id"])
    if task.state != TaskState.DONE:
        raise HTTPError(409, f"The task is {task.state}, so it has no result.")
    format_name = request.query_params.get("format", "tsv")
    if format_name in ("sssom", "alignment"):
        export_request = MappingExportRequest(task.run_id, format_name)
        return create_body_response(await get_store_service(request).model_pool.send_request(export_request))
    if format_name != "tsv":
        raise HTTPError(400, f"format must be tsv, sssom or alignment; got {format_name!r}.")
    return FileResponse(task.result_path, media_type="text/tab-separated-values")


def _get_task_queue(request: Request) -> TaskQueue:
    return request.app.state.task_queue


ROUTES = [
    Route("/tasks", list_or_submit_tasks, methods=["GET", "POST"]),
    Route("/tasks/{task_id}", get_or_cancel_task, methods=["GET", "DELETE"]),
    Route("/tasks/{task_id}/result", get_task_result),
]
