"""Runs `graphweld serve` on a free loopback port, and sends HTTP requests to it."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from typing import NamedTuple
from urllib.parse import urlencode

TOKEN = "token-of-the-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}
TIMEOUT_SECONDS = 120


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.status < 300, self.text
        return json.loads(self.text)


class ServerProcess:
    """A context manager. On exit, it stops the server and checks that its `log` has no traceback."""

    def __init__(self, store, *flags):
        command = [sys.executable, "-m", "graphweld", "serve", str(store), "--port", "0", *map(str, flags)]
        environment = os.environ | {"GRAPHWELD_TOKEN": TOKEN}
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
        self.store = store
        self.log = ""
        while "#token=" not in self.log:
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
        self.port = int(re.search(r"http://127.0.0.1:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        was_running = self.process.poll() is None
        self.process.terminate()
        self.log += self.process.communicate(timeout=30)[1]
        assert "Traceback" not in self.log, self.log
        if was_running:
            assert self.process.returncode == 0, self.log

    def send_request(self, method, path, body=None, headers=None, **parameters):
        target = f"{path}?{urlencode(parameters, doseq=True)}" if parameters else path
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        try:
            connection.request(method, target, body.encode() if isinstance(body, str) else body, headers or {})
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def send_get(self, path, headers=None, **parameters):
        return self.send_request("GET", path, headers=headers, **parameters)

    def post_form(self, path, **fields):
        return self.send_request("POST", path, urlencode(fields), FORM_HEADERS)

    def post_json(self, path, document):
        return self.send_request("POST", path, json.dumps(document), AUTH_HEADERS)

    def post_query(self, query, path="/sparql"):
        return self.send_request("POST", path, query, {"Content-Type": "application/sparql-query"})

    def select_rows(self, query):
        """Return each solution as a tuple of lexical values, with None for an unbound variable."""
        result = self.post_query(query).json
        return [
            tuple(solution.get(variable, {}).get("value") for variable in result["head"]["vars"])
            for solution in result["results"]["bindings"]
        ]

    def has_match(self, pattern, path="/sparql"):
        return self.post_query(f"ASK {{ {pattern} }}", path).json["boolean"]

    def run_update(self, update, expected_status=204):
        """Send an update, check its status, and return the response's text."""
        headers = AUTH_HEADERS | {"Content-Type": "application/sparql-update"}
        response = self.send_request("POST", "/sparql", update, headers)
        assert response.status == expected_status, response.text
        return response.text

    def wait_for_task(self, task, states=("done", "failed")):
        """Poll `task` until it has one of `states`, and return its JSON."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (current_task := self.send_get(f"/tasks/{task['id']}").json)["state"] not in states:
            assert time.monotonic() < deadline, current_task
            time.sleep(0.05)
        return current_task

    def run_task(self, submission):
        """Submit a task, and return its JSON once it has finished."""
        return self.wait_for_task(self.post_json("/tasks", submission).json)
