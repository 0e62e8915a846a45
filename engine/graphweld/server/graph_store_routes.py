"""The routes of the SPARQL 1.1 Graph Store HTTP Protocol."""

import uuid

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message

from graphweld.rdf.parsing import RDF_FORMATS
from graphweld.runtime import files
from graphweld.server.content_negotiation import RDF_MEDIA_TYPES, format_primary_media_types
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import get_media_type, get_request_iri, read_body
from graphweld.server.responses import create_body_response
from graphweld.server.security import check_write_access
from graphweld.server.service import get_store_service
from graphweld.server.worker_requests import RdfPayload, ReadGraphRequest, WriteGraphRequest


async def serve_graph_store(request: Request) -> Response:
    graph_iri = _identify_graph(request)
    if request.method in ("GET", "HEAD"):
        return await _read_graph(request, graph_iri)
    return await _write_graph(request, graph_iri)


def _identify_graph(request: Request) -> str | None:
    """Return the IRI of the requested graph, or None for the default graph. A POST without one gets a new IRI."""
    request_iri = get_request_iri(request)
    graph_iris = [
        value if name == "graph" else None
        for name, value in request.query_params.multi_items()
        if name in ("graph", "default")
    ]
    if request.path_params.get("path"):  # direct graph identification
        graph_iris.append(request_iri)
    if not graph_iris and request.method == "POST":
        return f"{request_iri.rstrip('/')}/{uuid.uuid4().hex}"
    if len(graph_iris) != 1:
        raise HTTPError(400, "Name one graph: by ?graph=IRI, by ?default, or by a path below /store/.")
    return graph_iris[0]


async def _read_graph(request: Request, graph_iri: str | None) -> Response:
    is_head = request.method == "HEAD"
    read_request = ReadGraphRequest(graph_iri, request.headers.get("accept", ""), omits_triples=is_head)
    body = await get_store_service(request).query_pool.send_request(read_request, request.is_disconnected)
    response = create_body_response(body)
    if is_head:
        del response.headers["content-length"]  # it is that of an empty graph
    return response


async def _write_graph(request: Request, graph_iri: str | None) -> Response:
    check_write_access(request)
    payloads = [] if request.method == "DELETE" else await _read_payloads(request)
    write_request = WriteGraphRequest(graph_iri, request.method, payloads, get_request_iri(request))
    reply = await get_store_service(request).apply_edit(write_request)
    if not reply.creates_graph:
        return Response(status_code=204)
    return Response(status_code=201, headers={"Location": graph_iri} if graph_iri and graph_iri.isascii() else None)


async def _read_payloads(request: Request) -> list[RdfPayload]:
    """Return the request's RDF documents: its body, or the files of a multipart form."""
    body = await read_body(request)
    media_type = get_media_type(request)
    if media_type == "multipart/form-data":
        payloads = await _parse_multipart_form(request, body)
    else:
        payloads = [RdfPayload(media_type, body)]
    if not payloads or any(payload.media_type not in RDF_MEDIA_TYPES for payload in payloads):
        raise HTTPError(415, f"Send RDF with its Content-Type: {format_primary_media_types(RDF_MEDIA_TYPES)}.")
    return payloads


async def _parse_multipart_form(request: Request, body: bytes) -> list[RdfPayload]:
    async def replay_body() -> Message:  # `read_body` has consumed the stream, to enforce the size limit
        return {"type": "http.request", "body": body}

    payloads = []
    async with Request(request.scope, replay_body).form() as form:
        for _, upload in form.multi_items():
            if not isinstance(upload, UploadFile):
                raise HTTPError(400, "Every part of the form must be a file.")
            payloads.append(RdfPayload(_get_upload_media_type(upload), await upload.read()))
    return payloads


def _get_upload_media_type(upload: UploadFile) -> str:
    """Return the declared media type or, if that is not one of RDF, the media type of the file extension."""
    declared_type = (upload.content_type or "").partition(";")[0]
    rdf_format = RDF_FORMATS.get(files.get_extension(upload.filename or ""))
    return rdf_format.media_type if rdf_format and declared_type not in RDF_MEDIA_TYPES else declared_type


ROUTES = [
    Route(path, serve_graph_store, methods=["GET", "PUT", "POST", "DELETE"])
    for path in ("/store", "/store/{path:path}")
]
