"""SPARQL endpoints as sources, tested on Oxigraph's server and on a mock with injected faults."""

import base64
import io
import json
import shutil
import socket
import subprocess
import sysconfig
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import parse_qs

import pyoxigraph as ox
import pytest

from graphweld import Engine, InputError
from graphweld.rdf import endpoint_client
from tests.support import GOLD, LIBRARY, PREFIXES, SHOP, canonicalize_quads

# It has literals with equal lexical forms, a blank node, and a subject whose triples span several pages.
MOCK_GRAPH = (
    PREFIXES + ':a :p 1, "1", "1"@en, "1"@de, 1.0, <a:1> . :é :p [] . :hub :p ' + ", ".join(map(str, range(40))) + " ."
)
SECRET = "s3cret"


class MockResponse(NamedTuple):
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    is_truncated: bool = False
    times_out: bool = False


class MockEndpoint(ThreadingHTTPServer):
    """Serves `MOCK_GRAPH` on the loopback interface. Each request consumes one of `queued_responses`, if any."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/sparql"
        self.store = ox.Store()
        self.store.load(MOCK_GRAPH, ox.RdfFormat.TURTLE)
        self.max_row_count = 7
        self.rewrite_query = lambda query: query
        self.queued_responses = []
        self.requests = []  # (path, Authorization header)


class MockRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server
        query = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["query"][0]
        endpoint.requests.append((self.path, self.headers["Authorization"]))
        response = endpoint.queued_responses.pop(0) if endpoint.queued_responses else MockResponse()
        solutions = endpoint.store.query(endpoint.rewrite_query(query))
        results = json.loads(solutions.serialize(format=ox.QueryResultsFormat.JSON))
        del results["results"]["bindings"][endpoint.max_row_count :]
        if response.times_out:
            time.sleep(0.5)
            return
        self.send_response(response.status, self.path)  # echoes the URL's parameters, as a real server may
        for name, value in ({"Content-Type": "application/sparql-results+json"} | dict(response.headers)).items():
            self.send_header(name, value)
        self.end_headers()
        body = json.dumps(results).encode()
        self.wfile.write(body[:-9] if response.is_truncated else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint():
    with MockEndpoint() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays, in seconds, that the client has requested. It does not sleep."""
    delays = []
    monkeypatch.setattr(endpoint_client, "time", SimpleNamespace(sleep=delays.append))
    return delays


@pytest.fixture(scope="module")
def expected_quads():
    store = ox.Store()  # normalizes literals, as the endpoint's store does
    store.load(MOCK_GRAPH, ox.RdfFormat.TURTLE)
    return canonicalize_quads(store.dump(format=ox.RdfFormat.N_QUADS))


def load_canonical_quads(location):
    engine = Engine()
    engine.load(location)
    file = io.BytesIO()
    engine.export(file, "nt")
    return canonicalize_quads(file.getvalue())


def test_oxigraph_server_is_downloaded_completely(tmp_path, monkeypatch):
    executable = shutil.which("oxigraph", path=sysconfig.get_path("scripts"))
    subprocess.run([executable, "load", "-l", tmp_path / "db", "-f", LIBRARY], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        address = f"127.0.0.1:{free_socket.getsockname()[1]}"
    url = f"http://{address}/query"
    monkeypatch.setattr(endpoint_client, "INITIAL_PAGE_SIZE", 10)
    with subprocess.Popen(
        [executable, "serve", "-l", tmp_path / "db", "-b", address], stderr=subprocess.PIPE
    ) as server:
        try:
            server.stderr.readline()  # blocks until the server listens
            assert load_canonical_quads(url) == load_canonical_quads(LIBRARY)
            assert Engine().align(url, SHOP).evaluate(GOLD).f1 == 1
        finally:
            server.kill()


@pytest.mark.parametrize("max_row_count", [1, 7, 1000])
def test_endpoint_with_row_limit_is_downloaded_completely(endpoint, expected_quads, max_row_count):
    endpoint.max_row_count = max_row_count
    assert load_canonical_quads(endpoint.url) == expected_quads


def test_endpoint_that_ignores_paging_is_rejected(endpoint):
    endpoint.rewrite_query = lambda query: query.partition(" ORDER BY")[0]
    with pytest.raises(InputError, match="truncates its results"):
        load_canonical_quads(endpoint.url)


def test_endpoint_that_changes_during_download_is_rejected(endpoint):
    def insert_triple(query):
        endpoint.store.update(f"INSERT DATA {{ <a:0> <a:p> {len(endpoint.requests)} }}")
        return query

    endpoint.rewrite_query = insert_triple
    with pytest.raises(InputError, match="changed during the download"):
        load_canonical_quads(endpoint.url)


def test_blank_nodes_beyond_row_limit_are_rejected(endpoint):
    endpoint.store.update("INSERT DATA { [] <a:p> 1, 2, 3, 4, 5, 6, 7 }")
    with pytest.raises(InputError, match="7 of its 8 triples with blank nodes"):
        load_canonical_quads(endpoint.url)


def test_transient_failures_are_retried_with_backoff(endpoint, expected_quads, retry_delays, monkeypatch):
    monkeypatch.setattr(endpoint_client, "TIMEOUT_SECONDS", 0.3)
    retry_date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    endpoint.queued_responses = [
        MockResponse(429, (("Retry-After", "17"),)),
        MockResponse(503, (("Retry-After", retry_date),)),
        MockResponse(),
        MockResponse(),
        MockResponse(is_truncated=True),
        MockResponse(times_out=True),
    ]
    assert load_canonical_quads(endpoint.url) == expected_quads
    assert retry_delays[:4] == [17, pytest.approx(95, abs=6), 1, 2]


@pytest.mark.usefixtures("retry_delays")
@pytest.mark.parametrize(
    ("response", "expected_message", "expected_request_count"),
    [
        (MockResponse(500), "500, after 5 attempts", 5),
        (MockResponse(429, (("Retry-After", "86400"),)), "86,400 seconds", 1),
        (MockResponse(401), "a password", 1),
        (MockResponse(302, (("Location", "/elsewhere"),)), "not followed", 1),
        (MockResponse(200, (("Content-Type", "text/html"),)), "not a SPARQL endpoint", 1),
    ],
)
def test_error_output_omits_credentials(
    endpoint, run_cli, tmp_path, response, expected_message, expected_request_count
):
    endpoint.queued_responses = [response] * 9
    url = endpoint.url.replace("//", f"//me:{SECRET}@") + f"?key={SECRET}"
    _, stderr = run_cli("load", tmp_path / "store", url, status=1)
    assert expected_message in stderr
    assert SECRET not in stderr
    assert len(endpoint.requests) == expected_request_count


def test_credentials_are_sent_but_never_stored_or_printed(endpoint, run_cli, tmp_path):
    store_directory = tmp_path / "store"
    parameters = f"?key={SECRET}&default-graph-uri=a%3Ag"
    url = endpoint.url.replace("//", f"//me:{SECRET}%2F@") + parameters
    load_stdout, load_stderr = run_cli("load", store_directory, url)
    assert endpoint.url + "?default-graph-uri" in load_stderr
    expected_authorization = "Basic " + base64.b64encode(f"me:{SECRET}/".encode()).decode()
    assert set(endpoint.requests) == {("/sparql" + parameters, expected_authorization)}

    outputs = [load_stdout, load_stderr]
    outputs += run_cli("sources", store_directory)
    outputs += run_cli("query", store_directory, "SELECT * { GRAPH ?g { ?s ?p ?o } }")
    for invalid_url in (url.replace("%2F", "/"), url.replace("/sparql", "/data.ttl")):
        outputs += run_cli("load", store_directory, invalid_url, status=1)
    assert SECRET not in "".join(outputs)
