"""How an option is declared: as a dataclass field annotated with `Option`.

    depth: Annotated[int, Option("the depth of a boundary graph", bounds=(1, 3))] = 2

Validation, the command's flags, the HTTP schema and the stored settings all derive from that declaration. This module
imports nothing heavy, since `graphweld --help` needs it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import Enum, auto
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from graphweld.errors import OptionError, check_choice

BUILT_IN_ENCODERS = "auto", "none"


class OptionRole(Enum):
    """What the runner does with an option's value."""

    COMMON = auto()  # shared by all tasks; a method reads it from `job.options`
    IDENTITY = auto()  # a method keyword that is part of the run id: another value makes another run
    PARAMETER = auto()  # a method keyword that is not part of the run id: another value replaces the run
    INPUT = auto()  # data or a destination, which is neither a method keyword nor stored in the settings


class OptionKind(Enum):
    """The shape of an option's value, which decides how each front end accepts it."""

    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    FLAG = auto()
    NAMES = auto()  # a string or several; a repeatable flag
    NAME_LIST = auto()  # like NAMES, but one comma-separated flag
    ENCODER = auto()  # one of BUILT_IN_ENCODERS, or a directory
    ROWS = auto()  # a file or rows of IRIs; only rows over HTTP
    SOURCE = auto()  # a further source; only a source's name over HTTP
    CONFIG = auto()  # a TOML file or the equivalent mapping; only a mapping over HTTP
    # The remaining kinds name files, so they are not offered over HTTP.
    FILE = auto()
    FILES = auto()
    TEXT_FILE = auto()  # normalized to (path, content), so that a stored run does not depend on the file
    TRAINING_SETS = auto()  # triples of two sources and their reference alignment
    ASSIGNMENTS = auto()  # a mapping; a repeatable KEY=VALUE flag


_KIND_BY_TYPE = {bool: OptionKind.FLAG, int: OptionKind.INTEGER, float: OptionKind.NUMBER}


@dataclass(frozen=True)
class Option:
    """The part of an option's declaration that its type and default do not express."""

    help: str
    role: OptionRole = OptionRole.PARAMETER
    kind: OptionKind | None = None  # inferred for str, bool, int, float and Literal
    bounds: tuple[float, float | None] | None = None  # inclusive
    remedy: str = ""  # appended to the message for a value outside `bounds`
    flag: str | None = None  # if it is not the name with dashes
    metavar: str | None = None
    is_required: bool = False
    # A keyword with its default value is normally omitted, so that a new option neither breaks the signature of an
    # existing plugin nor changes existing run ids. The keywords that plugins may rely on are always passed.
    is_always_passed: bool = False


@dataclass(frozen=True)
class OptionField:
    """One resolved declaration."""

    name: str
    default: Any
    kind: OptionKind
    choices: tuple[str, ...]  # from a Literal type; empty if any value is allowed
    option: Option

    def normalize_value(self, value: Any) -> Any:
        """Return `value` in a canonical form, which for a stored option is JSON-serializable. Raises OptionError."""
        if value is None and self.default is None:
            return None
        match self.kind:
            case OptionKind.INTEGER | OptionKind.NUMBER:
                return self._normalize_number(value)
            case OptionKind.FLAG:
                return bool(value)
            case OptionKind.TEXT:
                return self._normalize_text(value)
            case OptionKind.NAMES | OptionKind.NAME_LIST:
                if not isinstance(value, Iterable):
                    raise OptionError(self.name, "a string or a list of strings", value)
                return tuple(sorted(map(self._normalize_text, [value] if isinstance(value, str) else value)))
            case OptionKind.ENCODER:
                return value if value in BUILT_IN_ENCODERS else str(Path(value).absolute())
            case OptionKind.TEXT_FILE:
                return _read_text_file(value)
            case OptionKind.FILES:
                return tuple(value) if isinstance(value, list | tuple) else (value,)
        return value

    def _normalize_text(self, value: Any) -> str:
        if self.choices:
            check_choice(self.name, value, self.choices)
        return str(value)

    def _normalize_number(self, value: Any) -> float:
        is_integer = self.kind is OptionKind.INTEGER
        expected = "an integer" if is_integer else "a number"
        is_valid = isinstance(value, Integral if is_integer else Real)
        if self.option.bounds:
            minimum, maximum = self.option.bounds
            expected += f" of at least {minimum}" if maximum is None else f" from {minimum} to {maximum}"
            is_valid = is_valid and minimum <= value and (maximum is None or value <= maximum)
        if not is_valid:
            raise OptionError(self.name, expected, value, self.option.remedy)
        return int(value) if is_integer else float(value)  # NumPy scalars are not JSON-serializable


def list_option_fields(options_class: Any) -> tuple[OptionField, ...]:
    """Resolve the declarations of an options dataclass, in the order of its fields."""
    option_fields = []
    for field in fields(options_class):
        annotation, option = get_args(field.type)
        value_type = next(iter(get_args(annotation)), annotation)  # `int` of `int | None`, or a sequence's item type
        literal = annotation if get_origin(annotation) is Literal else value_type
        choices = get_args(literal) if get_origin(literal) is Literal else ()
        kind = option.kind or _KIND_BY_TYPE.get(value_type, OptionKind.TEXT)
        option_fields.append(OptionField(field.name, field.default, kind, choices, option))
    return tuple(option_fields)


def _read_text_file(value: Any) -> tuple[str, ...] | None:
    from graphweld.runtime.files import read_text

    if isinstance(value, list | tuple):
        return tuple(value)
    return (str(value), read_text(value)) if value else None
