"""Reads and validates the body and the parameters of an HTTP request. Invalid input raises HTTPError."""

import json
from typing import Any
from urllib.parse import parse_qsl

import pyoxigraph as ox
from starlette.requests import Request

from graphweld.server.http_errors import HTTPError
from graphweld.server.security import has_valid_token
from graphweld.server.service import get_store_service
from graphweld.server.settings import MAX_ANONYMOUS_REQUEST_BYTES, MIB
from graphweld.server.worker_requests import JsonObject

FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"
MAX_PARAMETER_COUNT = 1000
_MAX_INTEGER_DIGITS = 9


def get_media_type(request: Request) -> str:
    """Return the request's Content-Type in lower case, without its parameters."""
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def get_request_iri(request: Request) -> str:
    """Return the request's URL without its query string, and percent-encoded as the client sent it."""
    url = f"{request.url.scheme}://{request.headers['host']}{request.scope['raw_path'].decode('latin-1')}"
    try:
        return ox.NamedNode(url).value
    except ValueError as error:
        raise HTTPError(400, "The request's URL is not an IRI.") from error


async def read_body(request: Request) -> bytes:
    """Read the body up to the size limit, which is lower without the token."""
    max_bytes = get_store_service(request).settings.max_request * MIB
    if not has_valid_token(request):
        max_bytes = min(max_bytes, MAX_ANONYMOUS_REQUEST_BYTES)
    size_error = HTTPError(413, f"The request is larger than {max_bytes // MIB:,} MiB.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise size_error
    return bytes(body)


async def read_text_body(request: Request) -> str:
    return _decode_utf8(await read_body(request))


async def read_json_body(request: Request) -> JsonObject:
    return parse_json_object(await read_text_body(request))


async def read_parameters(request: Request) -> list[tuple[str, str]]:
    """Return the names and values of the URL's query string, followed by those of a posted form."""
    encoded_parts = [request.scope["query_string"]]
    if request.method == "POST" and get_media_type(request) == FORM_MEDIA_TYPE:
        encoded_parts.append(await read_body(request))
    parameters = []
    try:
        for encoded_part in encoded_parts:
            parameters += parse_qsl(
                _decode_utf8(encoded_part), keep_blank_values=True, errors="strict", max_num_fields=MAX_PARAMETER_COUNT
            )
    except ValueError as error:
        raise HTTPError(
            400, f"The parameters are not in UTF-8, or there are more than {MAX_PARAMETER_COUNT:,}."
        ) from error
    return parameters


def parse_json_object(text: str) -> JsonObject:
    """Parse a JSON object. NaN, infinities and lone surrogates are rejected, since no response could hold them."""
    try:
        value = json.loads(text, parse_constant=int)  # `int` raises ValueError for "NaN" and "Infinity"
        json.dumps(value, ensure_ascii=False).encode()  # raises for a lone surrogate
    except (ValueError, RecursionError) as error:
        raise HTTPError(400, f"The request is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise HTTPError(400, "Expected a JSON object.")
    return value


def parse_integer(value: Any, name: str, minimum: int, maximum: int) -> int:
    """Convert the parameter `name`, a JSON number or a string of digits, to an integer within inclusive bounds.

    >>> parse_integer("20", "limit", 1, 1000), parse_integer(20.0, "limit", 1, 1000)
    (20, 20)
    """
    digits = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not (digits.isdecimal() and len(digits) <= _MAX_INTEGER_DIGITS and minimum <= int(digits) <= maximum):
        raise HTTPError(400, f"{name} must be an integer from {minimum} to {maximum:,}; got {format_value(value)}.")
    return int(digits)


def format_value(value: object, max_length: int = 60) -> str:
    """Format a client's JSON value for an error message, truncated to `max_length` characters."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _decode_utf8(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise HTTPError(400, "The request is not in UTF-8.") from error
