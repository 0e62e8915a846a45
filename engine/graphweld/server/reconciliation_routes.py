"""The routes of the Reconciliation API 0.2, which OpenRefine uses."""

from html import escape
from importlib.metadata import version
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from graphweld.rdf.vocabulary import RDF, RDFS
from graphweld.runtime.display import format_html_table
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import is_string_list, parse_integer, parse_json_object, read_parameters
from graphweld.server.security import SCRIPTLESS_POLICY
from graphweld.server.service import get_store_service
from graphweld.server.worker_requests import (
    DataExtensionRequest,
    EntityRequest,
    JsonObject,
    ProposePropertiesRequest,
    ReconcileRequest,
    ReplyT,
    SuggestRequest,
    WorkerRequest,
)

MAX_BATCH_QUERIES = 1000
MAX_QUERY_VALUES = 100
DEFAULT_CANDIDATE_COUNT = 10
MAX_CANDIDATE_COUNT = 100  # a higher limit is lowered to this
DEFAULT_PROPOSED_PROPERTY_COUNT = 50
MAX_EXTENSION_CELLS = 100_000
MAX_INTEGER_PARAMETER = 10**6

_MAX_PREVIEW_ROWS = 20
_MAX_PREVIEW_VALUES = 5  # in one row
_MAX_PREVIEW_VALUE_LENGTH = 200
_PREVIEW_STYLE = "body{font:13px system-ui,sans-serif}th{font-size:15px}td:first-child{color:#5d6877;padding-right:8px}"

_QUERY_KEYS = "query", "type", "limit", "properties", "type_strict"
_SUGGESTION_KINDS = "entity", "type", "property"


async def serve_reconciliation(request: Request) -> Response:
    """Answer a batch of `queries` or an `extend` request. A GET without either returns the service manifest."""
    parameters = dict(await read_parameters(request))
    if "queries" in parameters:
        return JSONResponse(await _reconcile_batch(request, parse_json_object(parameters["queries"])))
    if "extend" in parameters:
        extension_request = _parse_data_extension(parse_json_object(parameters["extend"]))
        return JSONResponse(await _send_to_worker(request, extension_request))
    if request.method == "POST":
        raise HTTPError(400, "Post a form with queries or extend.")
    return JSONResponse(await _build_manifest(request))


async def get_suggestions(request: Request) -> Response:
    kind = request.path_params["kind"]
    if kind not in _SUGGESTION_KINDS:
        raise HTTPError(404, "There are suggestions for entity, type and property.")
    prefix = request.query_params.get("prefix", "")
    cursor = parse_integer(request.query_params.get("cursor", 0), "cursor", 0, MAX_INTEGER_PARAMETER)
    return JSONResponse({"result": await _send_to_worker(request, SuggestRequest(kind, prefix, cursor))})


async def get_proposed_properties(request: Request) -> Response:
    type_name = request.query_params.get("type", "")
    requested_limit = request.query_params.get("limit", DEFAULT_PROPOSED_PROPERTY_COUNT)
    limit = parse_integer(requested_limit, "limit", 1, MAX_INTEGER_PARAMETER)
    properties = await _send_to_worker(request, ProposePropertiesRequest(type_name, limit))
    return JSONResponse({"type": type_name, "limit": limit, "properties": properties})


async def get_preview(request: Request) -> Response:
    entity_request = EntityRequest(request.query_params.get("id", ""))
    entity = await get_store_service(request).query_pool.send_request(entity_request)
    rows = [_format_preview_row(property_) for property_ in entity["properties"] if not property_["inward"]]
    head = f"<!doctype html><title>{escape(entity['text'])}</title><style>{_PREVIEW_STYLE}</style>"
    table = format_html_table(["", entity["text"]], rows[:_MAX_PREVIEW_ROWS])
    return HTMLResponse(head + table, headers={"Content-Security-Policy": SCRIPTLESS_POLICY})


def _format_preview_row(property_: JsonObject) -> tuple[str, str]:
    path = " / ".join(step["text"] for step in property_["path"])
    values = property_["values"][:_MAX_PREVIEW_VALUES]
    return path, "; ".join(value["text"][:_MAX_PREVIEW_VALUE_LENGTH] for value in values)


async def _send_to_worker(request: Request, worker_request: WorkerRequest[ReplyT]) -> ReplyT:
    return await get_store_service(request).reconciliation_pool.send_request(worker_request)


async def _build_manifest(request: Request) -> JsonObject:
    base_url = str(request.base_url)
    service_url = base_url + "reconcile"
    limit_setting = {
        "name": "limit",
        "label": "Limit",
        "type": "number",
        "default": 0,
        "help_text": "Most values; 0 for all",
    }
    return {
        "versions": ["0.2"],
        "name": f"Graphweld: {get_store_service(request).settings.store.resolve().name}",
        "serviceVersion": version("graphweld"),
        "identifierSpace": RDFS + "Resource",
        "schemaSpace": RDF + "Property",
        "defaultTypes": await _send_to_worker(request, SuggestRequest("type")),
        "view": {"url": base_url + "#entity/{{id}}"},
        "preview": {"url": service_url + "/preview?id={{id}}", "width": 420, "height": 260},
        "suggest": {
            kind: {"service_url": service_url, "service_path": f"/suggest/{kind}"} for kind in _SUGGESTION_KINDS
        },
        "extend": {
            "propose_properties": {"service_url": service_url, "service_path": "/properties"},
            "property_settings": [limit_setting],
        },
    }


async def _reconcile_batch(request: Request, query_by_key: JsonObject) -> JsonObject:
    if len(query_by_key) > MAX_BATCH_QUERIES:
        raise HTTPError(413, f"One request may hold {MAX_BATCH_QUERIES:,} queries; got {len(query_by_key):,}.")
    queries = [_parse_query(key, query) for key, query in query_by_key.items()]
    candidate_lists = await _send_to_worker(request, ReconcileRequest(queries))
    return {key: {"result": candidates} for key, candidates in zip(query_by_key, candidate_lists, strict=True)}


def _parse_query(key: str, query: Any) -> JsonObject:
    """Validate one query of a batch, and convert it to what `ReconciliationService.reconcile` takes."""

    def check_requirement(is_met: bool, requirement: str) -> None:
        if not is_met:
            raise HTTPError(400, f"The query {key[:40]!r} needs {requirement}.")

    check_requirement(
        isinstance(query, dict) and query.keys() <= set(_QUERY_KEYS),
        f"to be an object with some of {', '.join(_QUERY_KEYS)}",
    )
    name = query.get("query", "")
    type_names = _wrap_in_list(query.get("type") or [])
    type_strictness = query.get("type_strict", "any")
    properties = query.get("properties", [])
    check_requirement(isinstance(name, str), "a string as its query")
    check_requirement(is_string_list(type_names), "strings as its types")
    check_requirement(type_strictness in ("any", "should", "all"), "any, should or all as its type_strict")
    check_requirement(
        isinstance(properties, list) and ("query" in query or bool(properties)), "a query or a list of properties"
    )
    check_requirement(all(map(_is_query_property, properties)), "a pid and a v in each property")
    values = [(property_["pid"], value) for property_ in properties for value in _wrap_in_list(property_["v"])]
    check_requirement(len(values) <= MAX_QUERY_VALUES, f"at most {MAX_QUERY_VALUES} values")
    check_requirement(all(_is_property_value(value) for _, value in values), "plain values or ids")
    limit = parse_integer(query.get("limit", DEFAULT_CANDIDATE_COUNT), "limit", 0, MAX_INTEGER_PARAMETER)
    return {
        "name": name,
        "types": type_names,
        "requires_all_types": type_strictness == "all",
        "values": values,
        "limit": min(limit, MAX_CANDIDATE_COUNT),
    }


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_query_property(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("pid"), str) and "v" in value


def _is_property_value(value: Any) -> bool:
    """Whether `value` is a literal or a reference to an entity."""
    return isinstance(value.get("id"), str) if isinstance(value, dict) else isinstance(value, str | int | float)


def _parse_data_extension(body: JsonObject) -> DataExtensionRequest:
    entity_iris: Any = body.get("ids")
    properties = body.get("properties")
    if not (
        is_string_list(entity_iris) and isinstance(properties, list) and all(map(_is_extension_property, properties))
    ):
        raise HTTPError(400, "extend needs a list of ids, and a list of properties that each have an id.")
    cell_count = len(entity_iris) * len(properties)
    if cell_count > MAX_EXTENSION_CELLS:
        raise HTTPError(413, f"One request may ask for {MAX_EXTENSION_CELLS:,} cells; got {cell_count:,}.")
    property_limits = []
    for property_ in properties:
        requested_limit = property_.get("settings", {}).get("limit") or 0
        property_limits.append((property_["id"], parse_integer(requested_limit, "limit", 0, MAX_INTEGER_PARAMETER)))
    return DataExtensionRequest(entity_iris, property_limits)


def _is_extension_property(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("id"), str) and isinstance(value.get("settings", {}), dict)


ROUTES = [
    Route("/reconcile", serve_reconciliation, methods=["GET", "POST"]),
    Route("/reconcile/", serve_reconciliation, methods=["GET", "POST"]),
    Route("/reconcile/suggest/{kind}", get_suggestions),
    Route("/reconcile/properties", get_proposed_properties),
    Route("/reconcile/preview", get_preview),
]
