"""The dispatch of worker requests, and the mapping from errors to HTTP statuses."""

import errno
import subprocess
import sys

import pytest

from graphweld.errors import OptionError, ParseError, ProtectedError, ResourceLimitError, StoreError
from graphweld.server.http_errors import FatalStoreError, HTTPError, JournalWriteError, convert_to_http_error
from graphweld.server.worker import HANDLER_BY_REQUEST_TYPE
from graphweld.server.worker_requests import WorkerRequest


def test_every_request_type_has_a_handler():
    assert set(HANDLER_BY_REQUEST_TYPE) == set(WorkerRequest.__subclasses__())


@pytest.mark.parametrize(
    ("error", "expected_status"),
    [
        (HTTPError(404, "There is no such graph."), 404),
        (ParseError("The query", 2, "a brace is missing"), 400),
        (OptionError("top_k", "an integer", "x"), 400),
        (ResourceLimitError("The query is nested too deeply."), 400),
        (ProtectedError("The graph belongs to a run."), 403),
        (StoreError("The store is closed."), 500),
        (FatalStoreError("The server has stopped."), 500),
        (OSError(errno.EIO, "Input/output error"), 500),
        (JournalWriteError("No space left on device"), 507),
    ],
)
def test_expected_error_has_a_status_and_is_not_logged(error, expected_status, caplog):
    assert convert_to_http_error(error).status == expected_status
    assert caplog.records == []


def test_unexpected_error_is_logged_and_not_disclosed(caplog):
    http_error = convert_to_http_error(KeyError("internal detail"))
    assert http_error.status == 500
    assert "internal detail" not in http_error.message
    assert "KeyError: 'internal detail'" in caplog.text


@pytest.mark.parametrize("module", ["graphweld.server.main", "graphweld.server.worker"])
def test_startup_imports_no_numerical_library(module):
    script = f"import sys, {module}; print(*sys.modules)"
    imported_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert imported_modules & {"numpy", "scipy", "polars", "numba", "sklearn", "torch", "xgboost"} == set()
