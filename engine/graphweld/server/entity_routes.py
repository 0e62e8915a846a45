"""The routes that download the tables of clusters and golden records, and that settle conflicts."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from graphweld.server.entity_handlers import MEDIA_TYPE_BY_FORMAT, TableRequest
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import format_value, read_json_body
from graphweld.server.responses import create_body_response
from graphweld.server.security import check_write_access
from graphweld.server.service import get_store_service

TABLE_NAMES = "clusters", "entities", "lineage", "changes", "conflicts", "settlements"
_SETTLEMENT_KEYS = "entity", "column", "value", "source"


async def get_table(request: Request) -> Response:
    table_name = request.url.path.rpartition("/")[2]
    format_name = request.query_params.get("format", "tsv").lower()
    if format_name not in MEDIA_TYPE_BY_FORMAT:
        expected = ", ".join(MEDIA_TYPE_BY_FORMAT)
        raise HTTPError(400, f"format must be one of {expected}; got {format_value(format_name)}.")
    table_request = TableRequest(table_name, format_name, request.query_params.get("run") or None)
    reply = await get_store_service(request).model_pool.send_request(table_request)
    response = create_body_response(reply.body)
    response.headers["Content-Disposition"] = f'attachment; filename="{table_name}.{format_name}"'
    for note in reply.notes:
        response.headers.append("Graphweld-Warning", note.encode("unicode_escape").decode())
    return response


async def record_settlement(request: Request) -> Response:
    check_write_access(request)
    body = await read_json_body(request)
    for key, value in body.items():
        if key not in _SETTLEMENT_KEYS or not isinstance(value, str):
            expected = ", ".join(_SETTLEMENT_KEYS)
            raise HTTPError(400, f"A settlement has the strings {expected}; got {format_value({key: value})}.")
    if not {"entity", "column"} <= body.keys():
        raise HTTPError(400, "A settlement needs entity and column.")
    await get_store_service(request).modify_store(lambda engine: engine.settle(**body))
    return Response(status_code=204)


async def retract_settlement(request: Request) -> Response:
    check_write_access(request)
    entity = request.query_params.get("entity")
    column = request.query_params.get("column")
    if not (entity and column):
        raise HTTPError(400, "The parameters entity and column must name the settlement.")
    await get_store_service(request).modify_store(lambda engine: engine.unsettle(entity, column))
    return Response(status_code=204)


ROUTES = [
    *(Route(f"/{name}", get_table) for name in TABLE_NAMES),
    Route("/settlements", record_settlement, methods=["POST"]),
    Route("/settlements", retract_settlement, methods=["DELETE"]),
]
