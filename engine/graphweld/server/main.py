"""Assembles the ASGI application, and runs it under uvicorn."""

import asyncio
import ipaddress
import signal
import socket
from collections.abc import Callable
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from graphweld.errors import GraphweldError, InputError
from graphweld.server import (
    entity_routes,
    graph_store_routes,
    page_routes,
    reconciliation_routes,
    sparql_routes,
    task_routes,
)
from graphweld.server.http_errors import CLIENT_CLOSED_REQUEST, HTTPError, JournalWriteError, convert_to_http_error
from graphweld.server.responses import create_error_response
from graphweld.server.security import SecurityMiddleware
from graphweld.server.service import StoreService
from graphweld.server.settings import MAX_HEADER_BYTES, ServerSettings
from graphweld.server.task_queue import TaskQueue
from graphweld.server.worker_requests import OverviewRequest

MAX_CONNECTIONS = 256
KEEP_ALIVE_SECONDS = 75
SHUTDOWN_TIMEOUT_SECONDS = 3  # for the requests that are in progress

ROUTES = [
    *sparql_routes.ROUTES,
    *graph_store_routes.ROUTES,
    *reconciliation_routes.ROUTES,
    *task_routes.ROUTES,
    *entity_routes.ROUTES,
    *page_routes.ROUTES,
]


def run_server(settings: ServerSettings, print_status: Callable[[str], None]) -> None:
    """Serve until Ctrl-C or SIGTERM. A store that does not exist is created. Raises InputError or StoreError."""
    with _open_listener(settings) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # After its own shutdown, uvicorn raises the signal again. That must not interrupt the cleanup.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: None)
        asyncio.run(_serve_requests(settings, listener, print_status))


def _open_listener(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]  # the remainder repeats the address
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port}: {cause}. Try another `port`."
        ) from error


async def _serve_requests(
    settings: ServerSettings, listener: socket.socket, print_status: Callable[[str], None]
) -> None:
    host, port = listener.getsockname()[:2]
    url = _format_base_url(host, port)
    service = StoreService(settings)
    task_queue = TaskQueue(service)
    try:
        service.write_connection_files(url)
        await service.query_pool.send_request(OverviewRequest())  # so that the first query finds a running worker
        print_status(f"Serving {settings.store} at {url}sparql. Stop with Ctrl-C.")
        print_status(f"The page, with the token that allows writing: {url}#token={quote(settings.token, safe='')}")
        if not ipaddress.ip_address(host).is_loopback:
            print_status("Whoever can reach this address can read the whole store, and the token is sent unencrypted.")
        await _UvicornServer(_create_application(service, task_queue), service).serve([listener])
    finally:
        await task_queue.close()
        await service.close()
    if service.fatal_error:
        raise service.fatal_error


def _format_base_url(host: str, port: int) -> str:
    """Return the URL under which this machine reaches a listener.

    >>> _format_base_url("::1", 7878), _format_base_url("0.0.0.0", 7878)
    ('http://[::1]:7878/', 'http://localhost:7878/')
    """
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        host = "localhost"
    elif address.version == 6:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def _create_application(service: StoreService, task_queue: TaskQueue) -> Starlette:
    # Any other exception is a bug: Starlette responds with 500, and uvicorn logs the traceback.
    handled_errors = HTTPError, GraphweldError, JournalWriteError, ClientDisconnect
    application = Starlette(
        routes=ROUTES,
        middleware=[Middleware(SecurityMiddleware, service.settings)],
        exception_handlers=dict.fromkeys(handled_errors, _handle_error),
    )
    application.state.store_service = service
    application.state.task_queue = task_queue
    return application


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_CLOSED_REQUEST)
    return create_error_response(convert_to_http_error(error))


class _UvicornServer(uvicorn.Server):
    """Also shuts down once the service has a fatal error."""

    def __init__(self, application: Starlette, service: StoreService) -> None:
        config = uvicorn.Config(
            application,
            http="h11",
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            server_header=False,
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._service = service

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._service.fatal_error is not None
