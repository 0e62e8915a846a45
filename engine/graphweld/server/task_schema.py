"""The JSON schema of `POST /tasks`, derived from the task registry and the option declarations.

Only the JSON types are checked here. The worker builds the options, which validates their values. No client's string
may reach a task as a path: rows must be lists, sources are looked up by name, and file options are not offered.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS, TaskDefinition
from graphweld.server.http_errors import HTTPError
from graphweld.server.request_parsing import format_value, is_string_list
from graphweld.server.worker_requests import JsonObject
from graphweld.tasks.option_schema import BUILT_IN_ENCODERS, OptionField, OptionKind, list_option_fields

MAX_INTEGRATED_SOURCES = 100


class TaskSubmission(NamedTuple):
    task_name: str
    source_names: list[str]
    options: JsonObject


class TaskSchema(NamedTuple):
    min_source_count: int
    max_source_count: int
    field_by_name: dict[str, OptionField]  # the options that are offered over HTTP


class _JsonType(NamedTuple):
    description: str
    is_valid: Callable[[Any], bool]


_STRING = _JsonType("a string", lambda value: isinstance(value, str))
_STRING_LIST = _JsonType("a list of strings", is_string_list)
# An allowlist: the kinds that name files are absent, and so is any kind that is added later.
_JSON_TYPE_BY_KIND = {
    OptionKind.TEXT: _STRING,
    OptionKind.INTEGER: _JsonType("an integer", lambda value: isinstance(value, int)),
    OptionKind.NUMBER: _JsonType("a number", lambda value: isinstance(value, int | float)),
    OptionKind.FLAG: _JsonType("true or false", lambda value: isinstance(value, bool)),
    OptionKind.NAMES: _STRING_LIST,
    OptionKind.NAME_LIST: _STRING_LIST,
    OptionKind.ENCODER: _JsonType(
        f"{' or '.join(BUILT_IN_ENCODERS)}, since a request cannot name a directory",
        lambda value: value in BUILT_IN_ENCODERS,
    ),
    OptionKind.ROWS: _JsonType(
        "a list of rows of IRIs", lambda value: isinstance(value, list) and all(map(is_string_list, value))
    ),
    OptionKind.SOURCE: _STRING._replace(description="the name of a source"),
    OptionKind.CONFIG: _JsonType(
        "an object, since a request cannot name a file", lambda value: isinstance(value, dict)
    ),
}


def build_task_schemas() -> dict[str, TaskSchema]:
    """Return the schema of `integrate` and of each registered task, by name."""
    integrate_schema = TaskSchema(2, MAX_INTEGRATED_SOURCES, _select_http_fields(IntegrateOptions))
    return {"integrate": integrate_schema} | {name: _build_task_schema(task) for name, task in TASKS.items()}


def parse_task_submission(body: JsonObject) -> TaskSubmission:
    """Validate a request body, which holds `task`, `sources` and the options. Raises HTTPError."""
    options = dict(body)
    task_name = options.pop("task", None)
    source_names = options.pop("sources", None)
    schemas = build_task_schemas()
    if not isinstance(task_name, str) or task_name not in schemas:
        raise HTTPError(400, f"task must be one of {', '.join(schemas)}; got {format_value(task_name)}.")
    _check_source_names(task_name, schemas[task_name], source_names)
    _check_options(task_name, schemas[task_name], options)
    return TaskSubmission(task_name, source_names, options)


def _build_task_schema(task: TaskDefinition) -> TaskSchema:
    required_count = sum(not argument.is_optional for argument in task.source_arguments)
    return TaskSchema(required_count, len(task.source_arguments), _select_http_fields(task.options_class))


def _select_http_fields(options_class: type) -> dict[str, OptionField]:
    return {field.name: field for field in list_option_fields(options_class) if field.kind in _JSON_TYPE_BY_KIND}


def _check_source_names(task_name: str, schema: TaskSchema, source_names: Any) -> None:
    if is_string_list(source_names) and schema.min_source_count <= len(source_names) <= schema.max_source_count:
        return
    expected_count = str(schema.min_source_count)
    if schema.max_source_count > schema.min_source_count:
        expected_count += f" to {schema.max_source_count}"
    raise HTTPError(
        400,
        f"For {task_name}, sources must list the names of {expected_count} of the store's sources; "
        f"got {format_value(source_names)}.",
    )


def _check_options(task_name: str, schema: TaskSchema, options: JsonObject) -> None:
    for name, value in options.items():
        if name not in schema.field_by_name:
            raise HTTPError(
                400, f"{task_name} has no option {name!r} over HTTP. It has: {', '.join(schema.field_by_name)}."
            )
        json_type = _JSON_TYPE_BY_KIND[schema.field_by_name[name].kind]
        if not json_type.is_valid(value):
            raise HTTPError(400, f"{name} must be {json_type.description}; got {format_value(value)}.")
    for name, field in schema.field_by_name.items():
        if field.option.is_required and name not in options:
            raise HTTPError(400, f"{task_name} needs {name}.")
