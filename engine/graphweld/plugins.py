"""Readers, transforms, labelers, methods and exporters, found through the entry-point groups `graphweld.<group>`.

Each group has a `Protocol` beside the code that calls it: `tables.reading.Reader`, `conversion.transforms.Transform`,
`semantic_modeling.labelers.Labeler`, `tasks.predictor.Method` and `results.formats.Exporter`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import metadata
from typing import Any, Literal, NamedTuple, get_args

from graphweld.errors import GraphweldError, InputError

PluginGroup = Literal["readers", "transforms", "labelers", "methods", "exporters"]


class PluginError(GraphweldError):
    """A plugin cannot be imported, or has raised an exception. `cause` describes that exception."""

    def __init__(self, plugin: str, cause: str) -> None:
        super().__init__(plugin, cause)
        self.plugin = plugin
        self.cause = cause

    def __str__(self) -> str:
        return f"The {self.plugin} is broken: {self.cause}"


class PluginDescription(NamedTuple):
    """One row of `graphweld plugins`."""

    kind: str
    name: str
    package: str
    state: str


def list_plugin_names(group: PluginGroup, prefix: str = "") -> list[str]:
    """Return the names in `group` that start with `prefix`, without the prefix."""
    return [name.removeprefix(prefix) for name in _get_active_entry_points(group) if name.startswith(prefix)]


@cache
def load_plugin(group: PluginGroup, name: str) -> Callable[..., Any]:
    """Import a plugin's function. Raises InputError if there is none of this name.

    A third-party function is wrapped, so that any exception from it becomes a PluginError that names its package.
    """
    entry_points = _get_active_entry_points(group)
    kind = group.removesuffix("s")
    if name not in entry_points:
        raise InputError(f"There is no {kind} {name}. There are: {', '.join(entry_points)}.")
    entry_point = entry_points[name]
    if _is_built_in(entry_point):
        return entry_point.load()

    def wrap_error(error: BaseException) -> PluginError:
        return PluginError(f"{kind} {name} of {_get_package_name(entry_point)}", f"{type(error).__name__}: {error}")

    try:
        function = entry_point.load()
        if not callable(function):
            raise TypeError(f"{entry_point.value} is not callable")
    except (Exception, SystemExit) as error:
        raise wrap_error(error) from error

    def call_plugin(*arguments: Any, **keywords: Any) -> Any:
        try:
            returned = function(*arguments, **keywords)
            return list(returned) if isinstance(returned, Iterator) else returned
        except GraphweldError:
            raise
        except Exception as error:
            raise wrap_error(error) from error

    return call_plugin


def describe_plugins() -> Iterator[PluginDescription]:
    """Yield every installed plugin. Third-party plugins are imported, to report whether they are broken."""
    for group in get_args(PluginGroup):
        for entry_point in _read_entry_points().select(group=f"graphweld.{group}"):
            is_active = _get_active_entry_points(group)[entry_point.name].value == entry_point.value
            state = "ok" if is_active else "hidden by another of its name"
            try:
                if not _is_built_in(entry_point):
                    load_plugin(group, entry_point.name)
            except PluginError as error:
                state = f"broken: {error.cause}"
            yield PluginDescription(group.removesuffix("s"), entry_point.name, _get_package_name(entry_point), state)


@cache
def _read_entry_points() -> metadata.EntryPoints:
    return metadata.entry_points()  # type: ignore[return-value]


@cache
def _get_active_entry_points(group: PluginGroup) -> dict[str, metadata.EntryPoint]:
    """Map names to entry points. A built-in one takes precedence, so that installing a package changes no result."""
    installed = _read_entry_points().select(group=f"graphweld.{group}")
    entry_points: dict[str, metadata.EntryPoint] = {}
    for entry_point in sorted(installed, key=_is_built_in, reverse=True):
        entry_points.setdefault(entry_point.name, entry_point)
    return entry_points


def _is_built_in(entry_point: metadata.EntryPoint) -> bool:
    return entry_point.module.startswith("graphweld.")


def _get_package_name(entry_point: metadata.EntryPoint) -> str:
    return entry_point.dist.name if entry_point.dist else ""
