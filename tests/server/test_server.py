"""The server's access control, its limits, and the durability of its writes."""

import http.client
import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from graphweld import Engine
from tests.server.client import AUTH_HEADERS, FORM_HEADERS, TOKEN, ServerProcess
from tests.support import EX, LIBRARY, LIBRARY_NS, SHOP_NS, count_matches

ALLOWED_ORIGIN = "https://a.example"
INSERT_UPDATE = f"INSERT DATA {{ <{EX}a> <{EX}p> 1 }}"
CROSS_PRODUCT = "?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l . ?m ?n ?o"  # too large to evaluate within any timeout
SLOW_QUERY = f"SELECT (COUNT(*) AS ?count) {{ {CROSS_PRODUCT} }}"
# Each BIND makes a string ten times as long as the previous one.
TENFOLD_BINDS = " ".join(f"BIND (CONCAT({','.join([f'?x{index}'] * 10)}) AS ?x{index + 1})" for index in range(8))


@pytest.fixture(scope="module")
def server(integrated_store, tmp_path_factory):
    store = shutil.copytree(integrated_store, tmp_path_factory.mktemp("served") / "books")
    flags = "--timeout", 3, "--memory", 300, "--max-request", 1, "--allow-origin", ALLOWED_ORIGIN
    with ServerProcess(store, *flags) as server:
        yield server


# Access control


def test_server_listens_on_loopback_only(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]


def test_token_file_is_readable_only_by_its_owner(server):
    assert (server.store / "serving" / "token").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "localhost@other.example", "192.0.2.1", ""]
)
def test_unknown_host_header_is_rejected(server, host):
    for path in ("/", "/sparql", "/reconcile"):
        assert server.send_get(path, {"Host": host}).status == 403


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/sparql", "update=CLEAR+ALL"),
        ("PUT", "/store?default", ""),
        ("DELETE", "/store?graph=urn:graphweld:source:shop", ""),
        ("POST", "/tasks", '{"task": "align", "sources": ["shop"]}'),
        ("POST", "/decisions", '{"subject": "a:b", "object": "a:c", "verdict": "accept"}'),
        ("DELETE", "/runs/any", ""),
    ],
)
def test_write_requires_token_and_same_origin(server, method, path, body):
    invalid_credentials = {}, {"Authorization": "Bearer x"}, {"Authorization": "Basic ?é"}, {"Cookie": f"token={TOKEN}"}
    for credentials in invalid_credentials:
        assert server.send_request(method, path, body, FORM_HEADERS | credentials).status == 401
    for origin in (ALLOWED_ORIGIN, "null", "http://127.0.0.1:1"):
        assert server.send_request(method, path, body, FORM_HEADERS | AUTH_HEADERS | {"Origin": origin}).status == 403


@pytest.mark.parametrize(
    ("path", "origin", "is_allowed"),
    [
        ("/sparql", ALLOWED_ORIGIN, True),
        ("/reconcile", "http://127.0.0.1:3333", True),
        ("/sparql", "http://127.0.0.1:3333", False),
        ("/reconcile", "https://b.example", False),
    ],
)
def test_cors_allows_only_configured_origins_and_local_reconciliation(server, path, origin, is_allowed):
    actual = server.send_get(path, {"Origin": origin}).headers["Access-Control-Allow-Origin"]
    assert actual == (origin if is_allowed else None)


def test_jsonp_is_not_offered(server):
    assert server.send_get("/reconcile", callback="f").headers.get_content_type() == "application/json"


def test_sparql_cannot_reach_the_network_or_a_file(server):
    with socket.create_server(("127.0.0.1", 0)) as mock_endpoint:
        mock_endpoint.setblocking(False)
        iri = f"<http://127.0.0.1:{mock_endpoint.getsockname()[1]}/x>"
        for keyword in ("SERVICE ", "SERVICESILENT", "?a ?b 1sErViCe", r"\u0053ERVICE ", "FILTER(1<2)SERVICE#>\n"):
            assert server.post_query(f"SELECT * {{ {keyword}{iri} {{ ?s ?p ?o }} }}").status == 400
            server.run_update(f"INSERT {{ ?s ?p ?o }} WHERE {{ {keyword}{iri} {{ ?s ?p ?o }} }}", 400)
        for keyword in ("LOAD ", "loadSILENT", r"\u004COAD ", INSERT_UPDATE + ";LOAD"):
            server.run_update(keyword + iri, 400)
        assert "LOAD is off" in server.run_update(f"LOAD <{LIBRARY.as_uri()}>", 400)
        assert server.select_rows(f"SELECT * FROM {iri} {{ ?s ?p ?o }}") == []
        with pytest.raises(BlockingIOError):
            mock_endpoint.accept()
    assert server.has_match('BIND ("load the service" AS ?service)')


@pytest.mark.parametrize("path", ["/page/..%2Fmain.py", "/page/../main.py", "/page/%00"])
def test_page_route_serves_no_other_file(server, path):
    assert server.send_get(path).status == 404


@pytest.mark.parametrize(
    "fields", [{"seeds": str(LIBRARY)}, {"encoder": "."}, {"rules": "a"}, {"sources": str(LIBRARY)}]
)
def test_task_rejects_a_path(server, fields):
    assert server.post_json("/tasks", {"task": "match", "sources": ["library", "shop"]} | fields).status == 400


@pytest.mark.parametrize("fields", [{"sources": [str(LIBRARY)]}, {"sources": ["shop"], "reference": str(LIBRARY)}])
def test_task_looks_a_path_up_as_a_source_name(server, fields):
    assert "There is no source" in server.run_task({"task": "type"} | fields)["error"]


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"task": "\\ud800"}',
        '{"task": []}',
        '{"verdict": "close"}',
        '{"verdict": []}',
        b"\xff",
    ],
    ids=["empty", "array", "depth", "surrogate", "task type", "verdict", "verdict type", "encoding"],
)
def test_invalid_json_is_a_client_error(server, body):
    assert server.send_request("POST", "/tasks", body, AUTH_HEADERS).status == 400
    assert server.send_request("POST", "/decisions", body, AUTH_HEADERS).status == 400
    assert server.post_form("/reconcile", queries=body).status == 400
    decision = {"subject": json.dumps(str(body)), "object": "a:b", "verdict": "accept"}
    assert server.post_json("/decisions", decision).status == 400


# Limits


@pytest.mark.parametrize(
    ("query", "expected_status", "expected_cause"),
    [
        ("SELECT *\n{ ?s ?p }", 400, "line 2"),
        ("ASK " + "{" * 5000 + "}" * 5000, 400, "nested deeper"),
        ("ASK { FILTER(1<" + "(" * 50_000 + "1" + ")" * 50_000 + "&&2>1) }", 400, "nested"),
        ("ASK { {} " + "UNION {} " * 20_000 + "}", 400, "2,000 patterns"),
        ("ASK { FILTER <a:b>(1) }", 400, "a:b"),
        (INSERT_UPDATE, 400, "only reads"),
        (SLOW_QUERY, 503, "limit of 3 seconds"),
        (f'ASK {{ BIND ("aaaaaaaaaa" AS ?x0) {TENFOLD_BINDS} }}', 503, "300 MiB"),
    ],
    ids=["syntax", "depth", "hidden depth", "length", "function", "update", "time", "memory"],
)
def test_failed_query_reports_its_cause_and_server_continues(server, query, expected_status, expected_cause):
    response = server.post_query(query)
    assert response.status == expected_status, response.text
    assert expected_cause in response.text
    assert server.has_match("?s ?p ?o")


def test_large_request_is_rejected_before_it_is_read(server):
    headers = AUTH_HEADERS | {"Content-Type": "application/sparql-update", "Content-Length": str(2**40)}
    assert server.send_request("POST", "/sparql", None, headers).status == 413


def test_response_is_complete_or_an_error(server):
    assert len(server.select_rows("SELECT * { ?a ?b ?c . ?d ?e ?f } LIMIT 20000")) == 20_000
    assert server.post_query(f"SELECT * {{ {CROSS_PRODUCT} }}").status in (413, 503)
    assert [path for path in server.store.glob("serving/**/*") if path.stat().st_size > 2**20] == []


def test_timed_out_update_changes_nothing_and_blocks_no_query(server):
    with ThreadPoolExecutor() as pool:
        slow_update = pool.submit(server.run_update, f"{INSERT_UPDATE}; INSERT {{}} WHERE {{ {SLOW_QUERY} }}", 503)
        while not slow_update.done():
            assert not server.has_match(f"<{EX}a> ?p ?o")
        slow_update.result()


def test_worker_is_killed_when_its_client_disconnects(store_copy):
    with ServerProcess(store_copy) as server:
        workers = psutil.Process(server.process.pid).children()
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/sparql", SLOW_QUERY, {"Content-Type": "application/sparql-query"})
        time.sleep(0.3)
        connection.close()
        _, running_workers = psutil.wait_procs(workers, timeout=20)
        assert running_workers == []


# The store and the processes


def test_review_sample_measures_the_posted_decisions(store_copy):
    with ServerProcess(store_copy) as server:
        questions = server.send_get("/review/sample", size=2).json["questions"]
        for question, verdict in zip(questions, ("accept", "reject"), strict=True):
            decision = {position: question[position]["iri"] for position in ("subject", "object")}
            server.post_json("/decisions", decision | {"verdict": verdict})
        sample = server.send_get("/review/sample", size=2).json
        assert sample["precision"] == 0.5
        assert sample["interval"][0] < 0.5 < sample["interval"][1]
        assert sample["questions"] == []
        assert "no run unknown" in server.send_get("/review/sample", run="unknown").text


def test_model_functions_are_available(server):
    assert server.select_rows(f"SELECT (gw:bestMatch(<{SHOP_NS}104>) AS ?x) {{}}") == [(LIBRARY_NS + "p3",)]
    ((probability,),) = server.select_rows(f"SELECT (gw:similarity(<{SHOP_NS}104>, <{LIBRARY_NS}p6>) AS ?x) {{}}")
    assert float(probability) < 0.01


def test_commands_read_a_served_store_and_cannot_write_it(store_copy, run_cli):
    with ServerProcess(store_copy) as server:
        server.run_update(INSERT_UPDATE)
        assert run_cli("query", store_copy, f"SELECT ?o {{ <{EX}a> ?p ?o }}")[0].split() == ["?o", "1"]
        with Engine(store_copy, read_only=True) as reader:
            for value in range(2, 5):
                server.run_update(INSERT_UPDATE.replace("1", str(value)))
            assert count_matches(reader, f"<{EX}a> ?p ?o") == 1
        assert server.url in run_cli("load", store_copy, LIBRARY, status=1)[1]
        assert "being served" in run_cli("serve", store_copy, "--port", 0, status=1)[1]
        assert "another --port" in run_cli("serve", store_copy, "--port", server.port, status=1)[1]
    assert not (store_copy / "serving").exists()
    run_cli("load", store_copy, LIBRARY)


def test_serve_rejects_a_setting_out_of_bounds(run_cli, tmp_path):
    _, stderr = run_cli("serve", tmp_path / "store", "--max-request", 0, status=1)
    assert "--max-request must be from 1 to 1000000; got 0." in stderr


def test_workers_log_at_debug_level_only_with_debug_flag(tmp_path):
    with ServerProcess(tmp_path / "store", "--debug") as debug_server:
        debug_server.has_match("")
    assert "Handling QueryRequest" in debug_server.log
    with ServerProcess(tmp_path / "store") as default_server:
        default_server.has_match("")
    assert "DEBUG" not in default_server.log


def insert_until_disconnected(server, acknowledged_subjects, has_progressed, subject_prefix):
    """Insert two triples per update, and record the subject of each update that the server acknowledges."""
    for index in range(1000):
        subject = f"{subject_prefix}-{index}"
        try:
            server.run_update(f"INSERT DATA {{ <{subject}> <{EX}p> 1, 2 }}")
            acknowledged_subjects.add(subject)
            assert server.has_match(f"<{subject}> <{EX}p> 1, 2")
        except (OSError, http.client.HTTPException):
            return
        if index == 3:
            has_progressed.set()


def test_acknowledged_writes_survive_sigkill(store_copy):
    client_count = 8
    acknowledged_subjects = set()
    for round_index in range(2):
        has_progressed = threading.Event()
        with ServerProcess(store_copy) as server, ThreadPoolExecutor(client_count) as pool:
            run_client = partial(insert_until_disconnected, server, acknowledged_subjects, has_progressed)
            client_results = pool.map(run_client, [f"{EX}{round_index}-{index}" for index in range(client_count)])
            assert has_progressed.wait(60)
            workers = psutil.Process(server.process.pid).children()
            server.process.kill()
            list(client_results)  # raises a client's failed assertion
        _, remaining_workers = psutil.wait_procs(workers, timeout=5)
        assert [worker for worker in remaining_workers if worker.status() != "zombie"] == []
        with Engine(store_copy, read_only=True) as engine:
            rows = engine.query(f"SELECT ?s (COUNT(*) AS ?n) {{ ?s <{EX}p> ?o }} GROUP BY ?s").format_rows()
        assert acknowledged_subjects <= {subject for subject, _ in rows}
        assert {triple_count for _, triple_count in rows} == {"2"}
