"""The exceptions that Graphweld raises for conditions that a user can correct.

A message refers to an option by its Python keyword in backticks, such as `top_k`. Only the front ends translate that:
`cli` into a flag and an exit status, `server` into an HTTP status.
"""

from collections.abc import Collection
from typing import Any


class GraphweldError(Exception):
    """Base class. The message states the cause and, where there is one, the remedy."""


class InputError(GraphweldError, ValueError):
    """A file, query or argument is invalid."""


class ParseError(InputError):
    """An input cannot be read or parsed.

    `path` is a file path, a URL without credentials, or a description such as "The query". `line` is 1-based, or None
    if the error has no position.

    >>> str(ParseError("links.tsv", 3, "the subject is missing"))
    'links.tsv, line 3: the subject is missing.'
    """

    def __init__(self, path: object, line: int | None, cause: str) -> None:
        self.path = str(path)
        self.line = line
        self.cause = " ".join(cause.split()).rstrip(".")
        location = f"{path}, line {line}" if line else self.path
        super().__init__(f"{location}: {self.cause}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.line, self.cause)


class OptionError(InputError):
    """The option `name` has the value `actual`, which is not what `expected` describes.

    >>> str(OptionError("top_k", "an integer from 1 to 1000", 0))
    '`top_k` must be an integer from 1 to 1000; got 0.'
    """

    def __init__(self, name: str, expected: str, actual: object, remedy: str = "") -> None:
        self.name = name
        self.expected = expected
        self.actual = actual
        self.remedy = remedy
        super().__init__(f"`{name}` must be {expected}; got {actual!r}. {remedy}".rstrip())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.expected, self.actual, self.remedy)


class ResourceLimitError(InputError):
    """An input exceeds a documented limit of size or nesting, or a job needs more memory than is available."""


class ProtectedError(InputError):
    """A request would modify a graph that only Graphweld may write."""


class StoreError(GraphweldError):
    """A store cannot be opened or modified."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise OptionError unless `value`, of the option `name`, is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise OptionError(name, f"one of {', '.join(choices)}", value)
