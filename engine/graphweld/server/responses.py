"""Builds HTTP responses from the replies of workers and from errors."""

import os
from functools import partial

from starlette.background import BackgroundTask
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from graphweld.server.http_errors import HTTPError
from graphweld.server.settings import MIB
from graphweld.server.worker_requests import ResponseBody

WARNING_HEADER = "Graphweld-Warning"
_ERROR_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": 'Bearer realm="Graphweld"'},
    413: {"Connection": "close"},  # the rest of the request body is never read
}


def create_body_response(body: ResponseBody) -> Response:
    """Send `body`. If it is in a file, that is streamed and deleted."""
    headers = {"Vary": "Accept"}
    if body.warning:
        headers |= {WARNING_HEADER: body.warning, "Access-Control-Expose-Headers": WARNING_HEADER}
    if isinstance(body.content, bytes):
        return Response(body.content, headers=headers, media_type=body.media_type)
    file = body.content.open("rb")
    body.content.unlink()  # now, so that no file remains however the response ends
    headers["Content-Length"] = str(os.fstat(file.fileno()).st_size)
    chunks = iter(partial(file.read, MIB), b"")
    return StreamingResponse(chunks, headers=headers, media_type=body.media_type, background=BackgroundTask(file.close))


def create_error_response(error: HTTPError) -> Response:
    content = f"{error.message}\n".encode(errors="replace")  # the message may quote a lone surrogate
    return PlainTextResponse(content, error.status, _ERROR_HEADERS_BY_STATUS.get(error.status))
