"""Graphweld turns separate RDF graphs into one queryable graph.

import graphweld
links = graphweld.align("left.ttl", "right.ttl")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphweld.api import align, complete, convert, integrate, link, match, model, relate
    from graphweld.api import type as type
    from graphweld.engine import Engine
    from graphweld.errors import GraphweldError, InputError, OptionError, ParseError, ResourceLimitError, StoreError
    from graphweld.results.explanation import Explanation
    from graphweld.results.result import Result, evaluate, read_result
    from graphweld.statements import Statement

__all__ = [
    "Engine",
    "Explanation",
    "GraphweldError",
    "InputError",
    "OptionError",
    "ParseError",
    "ResourceLimitError",
    "Result",
    "StaleViewWarning",
    "Statement",
    "StoreError",
    "align",
    "complete",
    "convert",
    "evaluate",
    "integrate",
    "link",
    "match",
    "model",
    "read_result",
    "relate",
]

# The modules that define the public names, the cheapest to import first.
_MODULES = ("errors", "statements", "store.staleness", "results.explanation", "results.result", "engine", "api")


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the command starts without the heavy dependencies."""
    if name in __dir__():
        modules = (import_module(f"graphweld.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module 'graphweld' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "type"]  # not in `__all__`, since `import *` would shadow the built-in
