"""The routes of the web page: its static files, and the JSON that it reads and writes."""

from importlib import resources

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from graphweld.engine import Engine
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import format_value, parse_integer, read_json_body
from graphweld.server.responses import create_body_response
from graphweld.server.security import SCRIPTLESS_POLICY, check_write_access, has_valid_token
from graphweld.server.service import get_store_service
from graphweld.server.worker_requests import (
    EntityRequest,
    OverviewRequest,
    ReportRequest,
    ReviewQueueRequest,
    ReviewSampleRequest,
)

DEFAULT_REVIEW_LIMIT = 20
DEFAULT_SAMPLE_SIZE = 100
MAX_REVIEW_LIMIT = 1000

# A request selects a file by its key, so no client's path reaches the file system.
PAGE_FILES = {file.name: file for file in resources.files("graphweld.server").joinpath("page").iterdir()}
PAGE_FILES["style.css"] = resources.files("graphweld.results").joinpath("style.css")

_MEDIA_TYPE_BY_EXTENSION = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ENGINE_METHOD_BY_VERDICT = {"accept": Engine.accept, "reject": Engine.reject, "retract": Engine.retract}


async def get_page_file(request: Request) -> Response:
    file_name = request.path_params.get("file_name", "index.html")
    if file_name not in PAGE_FILES:
        raise HTTPError(404, "There is no such page.")
    extension = file_name.rpartition(".")[2]
    return Response(PAGE_FILES[file_name].read_bytes(), media_type=_MEDIA_TYPE_BY_EXTENSION[extension])


async def get_report(request: Request) -> Response:
    response = create_body_response(await get_store_service(request).model_pool.send_request(ReportRequest()))
    response.headers["Content-Security-Policy"] = SCRIPTLESS_POLICY
    return response


async def get_overview(request: Request) -> Response:
    overview = await get_store_service(request).query_pool.send_request(OverviewRequest())
    return JSONResponse(overview | {"writer": has_valid_token(request)})


async def get_entity(request: Request) -> Response:
    parameters = request.query_params
    entity_request = EntityRequest(parameters.get("iri", ""), includes_linked_entities="alone" not in parameters)
    return JSONResponse(await get_store_service(request).query_pool.send_request(entity_request))


async def get_review_queue(request: Request) -> Response:
    limit = parse_integer(request.query_params.get("limit", DEFAULT_REVIEW_LIMIT), "limit", 1, MAX_REVIEW_LIMIT)
    queue_request = ReviewQueueRequest(limit, request.query_params.get("task") or None)
    return JSONResponse(await get_store_service(request).query_pool.send_request(queue_request))


async def get_review_sample(request: Request) -> Response:
    parameters = request.query_params
    size = parse_integer(parameters.get("size", DEFAULT_SAMPLE_SIZE), "size", 1, MAX_REVIEW_LIMIT)
    sample_request = ReviewSampleRequest(size, parameters.get("run") or None, parameters.get("task") or None)
    return JSONResponse(await get_store_service(request).query_pool.send_request(sample_request))


async def record_decision(request: Request) -> Response:
    check_write_access(request)
    body = await read_json_body(request)
    verdict = body.get("verdict")
    subject = body.get("subject")
    predicate = body.get("predicate")
    object_ = body.get("object")
    if not isinstance(verdict, str) or verdict not in _ENGINE_METHOD_BY_VERDICT:
        raise HTTPError(400, f"verdict must be accept, reject or retract; got {format_value(verdict)}.")
    if not (isinstance(subject, str) and isinstance(object_, str) and isinstance(predicate, str | None)):
        raise HTTPError(400, "subject, object and any predicate must be IRIs.")
    apply_verdict = _ENGINE_METHOD_BY_VERDICT[verdict]
    await get_store_service(request).modify_store(
        lambda engine: apply_verdict(engine, subject, object_, predicate=predicate)
    )
    return Response(status_code=204)


async def undo_run(request: Request) -> Response:
    check_write_access(request)
    await get_store_service(request).modify_store(lambda engine: engine.undo(request.path_params["run_id"]))
    return Response(status_code=204)


ROUTES = [
    Route("/", get_page_file),
    Route("/page/{file_name}", get_page_file),
    Route("/report", get_report),
    Route("/overview", get_overview),
    Route("/entity", get_entity),
    Route("/review", get_review_queue),
    Route("/review/sample", get_review_sample),
    Route("/decisions", record_decision, methods=["POST"]),
    Route("/runs/{run_id}", undo_run, methods=["DELETE"]),
]
