"""Access control: the Host and Origin headers, CORS, the token, and the security headers of a response."""

import base64
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphweld.server.http_errors import HTTPError
from graphweld.server.responses import create_error_response
from graphweld.server.service import get_store_service
from graphweld.server.settings import ServerSettings

LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"
# Content security policies
DEFAULT_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
SCRIPTLESS_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class SecurityMiddleware:
    """Rejects an unknown Host, which prevents DNS rebinding, and adds the security and CORS headers."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app = app
        self._allowed_origins = {origin.rstrip("/").lower() for origin in settings.allow_origin}
        self._allowed_hosts = {*LOOPBACK_HOSTS, *(name.lower() for name in (settings.host, *settings.allow_host))}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_headers = Headers(scope=scope)
        origin = request_headers.get("origin", "")
        may_read = self._may_origin_read(origin, scope["path"])

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", DEFAULT_POLICY)
                headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
                if may_read:
                    headers.update({"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Headers": "*"})
            await send(message)

        app = self._app
        local_address = scope["server"][0]
        if _parse_hostname("//" + request_headers.get("host", "")) not in {*self._allowed_hosts, local_address}:
            app = create_error_response(HTTPError(403, "The server is not known by this name. --allow-host adds one."))
        elif scope["method"] == "OPTIONS" and may_read:  # a CORS preflight
            app = Response(status_code=204)
        await app(scope, receive, send_with_headers)

    def _may_origin_read(self, origin: str, path: str) -> bool:
        if origin in self._allowed_origins:
            return True
        # OpenRefine serves its page from another port of this machine.
        return path.startswith("/reconcile") and _parse_hostname(origin) in LOOPBACK_HOSTS


def has_valid_token(request: Request) -> bool:
    """Whether the request has the token: as a bearer token, or as the Basic password of any user."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() == "basic":
            _, _, token = base64.b64decode(credentials).partition(b":")
        else:
            token = credentials.strip().encode()
    except ValueError:
        return False
    return secrets.compare_digest(token, get_store_service(request).settings.token.encode())


def check_write_access(request: Request) -> None:
    """Raise HTTPError if the request comes from a page of another origin, or lacks the token."""
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2].lower() != request.headers["host"].lower():
        raise HTTPError(403, "A page from another origin may not write.")
    if not has_valid_token(request):
        raise HTTPError(401, "Writing needs the token that the server printed: send Authorization: Bearer TOKEN.")


def _parse_hostname(url: str) -> str | None:
    """Return the host name of `url`, or None if it is malformed or has a user or a path."""
    try:
        parts = urlsplit(url)
        return None if parts.username is not None or parts.path else parts.hostname
    except ValueError:
        return None
