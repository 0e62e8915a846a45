"""Tasks over HTTP: the schema that derives from the option declarations, and the queue."""

import shutil
import time
from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from graphweld import Engine
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS
from graphweld.runtime import files
from graphweld.server.http_errors import HTTPError
from graphweld.server.ipc import RequestEnvelope
from graphweld.server.task_schema import build_task_schemas, parse_task_submission
from graphweld.server.worker import handle_envelope
from graphweld.server.worker_context import WorkerContext
from graphweld.server.worker_requests import TaskRequest
from graphweld.tasks.option_schema import Option, OptionKind, list_option_fields
from tests.server.client import AUTH_HEADERS, ServerProcess
from tests.support import EX, LIBRARY_NS, format_records, generate_people

OPTIONS_CLASS_BY_TASK = {"integrate": IntegrateOptions} | {name: task.options_class for name, task in TASKS.items()}
DECLARED_OPTIONS = [
    pytest.param(task_name, field, id=f"{task_name}-{field.name}")
    for task_name, options_class in OPTIONS_CLASS_BY_TASK.items()
    for field in list_option_fields(options_class)
]


def make_submission(task_name, **options):
    """Return a valid request body for the example store, with `options` added."""
    source_count = build_task_schemas()[task_name].min_source_count
    required_options = {
        "relate": {"pairs": [[LIBRARY_NS + "b1", LIBRARY_NS + "p1"]]},
        "link": {"column": "label"},
    }.get(task_name, {})
    return {"task": task_name, "sources": ["library", "shop"][:source_count]} | required_options | options


def test_schema_offers_the_documented_options():
    common_options = {"threshold", "device", "seed", "effort"}
    task_options = common_options | {"method", "top_k"}
    expected = {
        "integrate": (2, 100, common_options | {"steps", "seeds", "encoder"}),
        "align": (1, 2, task_options | {"seeds", "classes", "cardinality", "encoder", "without"}),
        "match": (2, 2, task_options | {"seeds", "encoder", "classifier", "without"}),
        "type": (1, 1, task_options | {"reference", "encoder", "classifier", "without"}),
        "complete": (1, 1, task_options | {"queries", "valid", "relations", "entity", "check"}),
        "relate": (1, 1, task_options | {"pairs", "among", "classifier", "depth", "degree"}),
    }
    for task_name, (min_source_count, max_source_count, option_names) in expected.items():
        schema = build_task_schemas()[task_name]
        assert (schema.min_source_count, schema.max_source_count) == (min_source_count, max_source_count)
        assert option_names <= schema.field_by_name.keys()


def test_schema_follows_a_new_task_and_its_options(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class RankOptions(TASKS["type"].options_class):
        walk_length: Annotated[int, Option("the length of a walk")] = 3
        weights: Annotated[str | None, Option("a file of weights", kind=OptionKind.FILE)] = None

    monkeypatch.setitem(TASKS, "rank", replace(TASKS["type"], name="rank", options_class=RankOptions))
    assert parse_task_submission(make_submission("rank", walk_length=5)).options == {"walk_length": 5}
    with pytest.raises(HTTPError, match="rank has no option 'weights' over HTTP"):
        parse_task_submission(make_submission("rank", weights="weights.txt"))


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ({"task": "convert", "sources": ["a"]}, "task must be one of integrate, align, "),
        ({"task": "align", "sources": []}, "the names of 1 to 2 of the store's sources; got []"),
        ({"task": "match", "sources": ["a"]}, "the names of 2 of the store's sources"),
        ({"task": "relate", "sources": ["a"]}, "relate needs pairs"),
        ({"task": "align", "sources": ["a"], "top_k": 1.5}, "top_k must be an integer; got 1.5"),
        ({"task": "align", "sources": ["a"], "classes": "Book"}, "classes must be a list of strings"),
        ({"task": "complete", "sources": ["a"], "check": 1}, "check must be true or false"),
    ],
)
def test_invalid_submission_is_rejected(body, expected_message):
    with pytest.raises(HTTPError) as error_info:
        parse_task_submission(body)
    assert error_info.value.status == 400
    assert expected_message in error_info.value.message


@pytest.fixture(scope="module")
def worker_context(integrated_store, tmp_path_factory):
    store = shutil.copytree(integrated_store, tmp_path_factory.mktemp("worker") / "books")
    context = WorkerContext(store, tmp_path_factory.mktemp("temporary"), lambda message: None)
    context.open_snapshot("initial")
    yield context
    context.snapshot.engine.close()


@pytest.mark.parametrize(("task_name", "field"), DECLARED_OPTIONS)
def test_no_option_is_taken_for_a_path(task_name, field, worker_context, write_file, tmp_path, monkeypatch):
    """In every JSON shape, a path is rejected by the schema, or else the worker fails without reading the file."""
    path = str(write_file("private.ttl", ":a owl:sameAs :b ."))
    opened_paths = []

    def record_open(file, *arguments, **keywords):
        opened_paths.append(str(file))
        return open(file, *arguments, **keywords)

    monkeypatch.setattr(files, "open", record_open, raising=False)
    for value in (path, [path], [[path, path]], [[path, path, path]], {path: path}):
        try:
            submission = parse_task_submission(make_submission(task_name, **{field.name: value}))
        except HTTPError as error:
            assert error.status == 400
            continue
        request = TaskRequest(*submission, tmp_path / "result.tsv")
        reply = handle_envelope(worker_context, RequestEnvelope(request, "initial", timeout_seconds=None))
        assert path not in opened_paths
        if field.name == "pairs" and value == [[path, path, path]]:  # a triple of names, which the graph lacks
            assert not reply.batches[0].records[0].statements
            continue
        assert isinstance(reply, HTTPError)
        assert reply.status == 400, reply.message


def test_tasks_run_beside_writes_and_can_be_cancelled(tmp_path, write_file):
    with Engine(tmp_path / "store") as engine:
        for name in "ab":
            engine.load(write_file(f"{name}.ttl", format_records(name, generate_people(300))))
    with ServerProcess(tmp_path / "store") as server:

        def cancel_task(task):
            return server.send_request("DELETE", f"/tasks/{task['id']}", None, AUTH_HEADERS)

        submission = {"task": "align", "sources": ["a", "b"], "seeds": [[EX + "a0", EX + "b0"]]}
        first_task, second_task, third_task = (server.post_json("/tasks", submission).json for _ in range(3))
        assert cancel_task(second_task).json["state"] == "cancelled"
        server.wait_for_task(first_task, ["running"])
        assert cancel_task(first_task).json["state"] == "cancelled"
        assert server.send_get(f"/tasks/{first_task['id']}/result").status == 409
        assert server.send_get("/overview").json["runs"] == []

        while "step" not in server.wait_for_task(third_task, ["running"]):
            time.sleep(0.01)
        server.run_update(f"INSERT DATA {{ GRAPH <urn:graphweld:source:a> {{ <{EX}a1> <{EX}p> 1 }} }}")
        rejection = {"subject": EX + "a5", "object": EX + "b5", "verdict": "reject"}
        assert server.post_json("/decisions", rejection).status == 204
        assert server.wait_for_task(third_task)["summary"].startswith(("300 links", "299 links"))
        assert len(server.select_rows("SELECT * { ?a owl:sameAs ?b }")) == 299
        assert [run["stale"] for run in server.send_get("/overview").json["runs"]] == [True]
        result_tsv = server.send_get(f"/tasks/{third_task['id']}/result").text
        assert result_tsv.startswith("subject\tpredicate\tobject\tconfidence")
        assert cancel_task(third_task).status == 409

        assert server.run_task({"task": "integrate", "sources": ["b", "a"], "encoder": "none"})["state"] == "done"
        assert server.has_match(f"<{EX}b1> <{EX}p> 1", "/merged/sparql")
        failed_task = server.run_task(submission | {"threshold": 7})
        assert failed_task["state"] == "failed"
        assert failed_task["error"] == "`threshold` must be a number from 0 to 1; got 7."
