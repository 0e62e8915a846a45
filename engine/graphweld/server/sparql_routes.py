"""The routes of the SPARQL 1.1 Protocol, and the service description."""

from collections import defaultdict

import pyoxigraph as ox
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from graphweld.pipeline import sparql_functions
from graphweld.rdf.vocabulary import GW
from graphweld.server.content_negotiation import RDF_FORMAT_BY_MEDIA_TYPE, RDF_MEDIA_TYPES, select_media_type
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import (
    FORM_MEDIA_TYPE,
    get_media_type,
    get_request_iri,
    read_parameters,
    read_text_body,
)
from graphweld.server.responses import create_body_response
from graphweld.server.security import check_write_access
from graphweld.server.service import get_store_service
from graphweld.server.worker_requests import ProtocolDataset, QueryRequest, ResponseBody, UpdateRequest

# The body of a direct POST is the value of this parameter.
_PARAMETER_BY_MEDIA_TYPE = {"application/sparql-query": "query", "application/sparql-update": "update"}
# Local names in http://www.w3.org/ns/formats/
_RESULT_FORMAT_NAMES = (
    *("SPARQL_Results_JSON", "SPARQL_Results_XML", "SPARQL_Results_CSV", "SPARQL_Results_TSV"),
    *("Turtle", "N-Triples", "RDF_XML", "JSON-LD"),
)

_Parameters = defaultdict[str, list[str]]  # the values of each name


async def serve_sparql_endpoint(request: Request) -> Response:
    """Run the request's one query or update. A GET without either returns the service description."""
    endpoint_iri = get_request_iri(request)
    parameters = await _read_protocol_parameters(request)
    operation_count = len(parameters["query"]) + len(parameters["update"])
    if operation_count == 0 and request.method != "POST":
        return create_body_response(_describe_service(request, endpoint_iri))
    if operation_count != 1:
        raise HTTPError(400, f"Send one query or one update; got {operation_count}.")
    if parameters["query"]:
        return await _run_query(request, parameters, endpoint_iri)
    return await _run_update(request, parameters, endpoint_iri)


async def _read_protocol_parameters(request: Request) -> _Parameters:
    media_type = get_media_type(request)
    is_post = request.method == "POST"
    if is_post:
        _check_content_type(request)
    parameters: _Parameters = defaultdict(list)
    for name, value in await read_parameters(request):
        parameters[name].append(value)
    if is_post and media_type in _PARAMETER_BY_MEDIA_TYPE:
        parameters[_PARAMETER_BY_MEDIA_TYPE[media_type]].append(await read_text_body(request))
    return parameters


def _check_content_type(request: Request) -> None:
    if get_media_type(request) not in (FORM_MEDIA_TYPE, *_PARAMETER_BY_MEDIA_TYPE):
        raise HTTPError(415, f"The Content-Type must be {FORM_MEDIA_TYPE}, {' or '.join(_PARAMETER_BY_MEDIA_TYPE)}.")
    content_type = request.headers["content-type"].lower()
    if "charset=" in content_type and "utf-8" not in content_type:
        raise HTTPError(415, "Send the request in UTF-8.")


def _is_merged_endpoint(request: Request) -> bool:
    return request.url.path.startswith(("/merged", "/golden"))


async def _run_query(request: Request, parameters: _Parameters, base_iri: str) -> Response:
    (query,) = parameters["query"]
    query_request = QueryRequest(
        query,
        accept_header=request.headers.get("accept", ""),
        base_iri=base_iri,
        dataset=ProtocolDataset(parameters["default-graph-uri"], parameters["named-graph-uri"]),
        uses_merged_view=_is_merged_endpoint(request),
        escapes_formulas=bool(parameters["spreadsheet"]),
        uses_golden_view=request.url.path.startswith("/golden"),
    )
    service = get_store_service(request)
    needs_cache = query_request.uses_golden_view or sparql_functions.may_call_functions(query)
    pool = service.model_pool if needs_cache else service.query_pool
    return create_body_response(await pool.send_request(query_request, request.is_disconnected))


async def _run_update(request: Request, parameters: _Parameters, base_iri: str) -> Response:
    if request.method != "POST":
        raise HTTPError(400, "An update must be sent with POST.")
    check_write_access(request)
    if _is_merged_endpoint(request):
        raise HTTPError(403, "The merged view is derived from its sources. Send updates to /sparql.")
    (update,) = parameters["update"]
    dataset = ProtocolDataset(parameters["using-graph-uri"], parameters["using-named-graph-uri"])
    await get_store_service(request).apply_edit(UpdateRequest(update, base_iri, dataset))
    return Response(status_code=204)


def _describe_service(request: Request, endpoint_iri: str) -> ResponseBody:
    languages = "sd:SPARQL11Query" if _is_merged_endpoint(request) else "sd:SPARQL11Query, sd:SPARQL11Update"
    turtle = f"""
        PREFIX sd: <http://www.w3.org/ns/sparql-service-description#>
        PREFIX formats: <http://www.w3.org/ns/formats/>
        [] a sd:Service;
            sd:endpoint <{endpoint_iri}>;
            sd:supportedLanguage {languages};
            sd:feature sd:EmptyGraphs;
            sd:resultFormat {", ".join(f"formats:{name}" for name in _RESULT_FORMAT_NAMES)};
            sd:defaultEntailmentRegime <http://www.w3.org/ns/entailment/Simple>;
            sd:extensionFunction {", ".join(f"<{GW}{name}>" for name in sparql_functions.FUNCTIONS)} ."""
    media_type = select_media_type(request.headers.get("accept", ""), RDF_MEDIA_TYPES)
    triples = (quad.triple for quad in ox.parse(turtle, ox.RdfFormat.TURTLE))
    return ResponseBody(media_type, ox.serialize(triples, format=RDF_FORMAT_BY_MEDIA_TYPE[media_type]) or b"")


ROUTES = [
    Route(path, serve_sparql_endpoint, methods=["GET", "POST"])
    for path in ("/sparql", "/sparql/", "/merged/sparql", "/golden/sparql")
]
