"""Derives a command's flags from an options dataclass, and the task's keywords from the parsed arguments."""

import argparse
from collections.abc import Iterator
from itertools import chain
from typing import Any

from graphweld.errors import OptionError
from graphweld.tasks.option_schema import OptionField, OptionKind, list_option_fields
from graphweld.tasks.options import DeclaredOptions


def _split_name_list(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


_ARGPARSE_SETTINGS: dict[OptionKind, dict[str, Any]] = {
    OptionKind.TEXT: {},
    OptionKind.INTEGER: {"type": int, "metavar": "N"},
    OptionKind.NUMBER: {"type": float, "metavar": "X"},
    OptionKind.FLAG: {"action": "store_true"},
    OptionKind.NAMES: {"action": "append", "metavar": "NAME"},
    OptionKind.NAME_LIST: {"type": _split_name_list, "metavar": "LIST"},
    OptionKind.ENCODER: {"metavar": "DIR"},
    OptionKind.ROWS: {"metavar": "FILE"},
    OptionKind.SOURCE: {"metavar": "GRAPH"},
    OptionKind.CONFIG: {"metavar": "FILE"},
    OptionKind.FILE: {"metavar": "FILE"},
    OptionKind.FILES: {"action": "extend", "nargs": "+", "metavar": "FILE"},
    OptionKind.TEXT_FILE: {"metavar": "FILE"},
    OptionKind.TRAINING_SETS: {"action": "append", "nargs": 3, "metavar": ("A", "B", "ALIGNMENT")},
    OptionKind.ASSIGNMENTS: {"action": "append"},
}


def add_option_flags(
    parser: argparse.ArgumentParser, options_class: type[DeclaredOptions], **help_overrides: str
) -> None:
    """Add a flag for each option. One that is not given is absent from the namespace, so its default applies."""
    for field in list_option_fields(options_class):
        settings = dict(_ARGPARSE_SETTINGS[field.kind])
        if field.option.metavar:
            settings["metavar"] = field.option.metavar
        if field.choices and field.kind is OptionKind.TEXT:
            settings["choices"] = field.choices
        help_text = help_overrides.get(field.name, field.option.help)
        if settings.get("action") == "append":
            help_text += "; may be repeated"
        parser.add_argument(
            field.option.flag or "--" + field.name.replace("_", "-"),
            dest=field.name,
            default=argparse.SUPPRESS,
            required=field.option.is_required,
            help=(help_text + _describe_default(field)).replace("%", "%%"),
            **settings,
        )


def get_option_keywords(arguments: argparse.Namespace, options_class: type[DeclaredOptions]) -> dict[str, Any]:
    """Return the options that were given, as keywords of the task's `Engine` method."""
    return {
        field.name: _parse_assignments(field, value) if field.kind is OptionKind.ASSIGNMENTS else value
        for field, value in _iter_given_options(arguments, options_class)
    }


def list_input_paths(arguments: argparse.Namespace, options_class: type[DeclaredOptions]) -> list[str]:
    """Return the files that the options name, which an output must not overwrite."""
    paths = []
    for field, value in _iter_given_options(arguments, options_class):
        match field.kind:
            case OptionKind.ROWS | OptionKind.SOURCE | OptionKind.CONFIG | OptionKind.FILE | OptionKind.TEXT_FILE:
                paths.append(value)
            case OptionKind.FILES:
                paths.extend(value)
            case OptionKind.TRAINING_SETS:
                paths.extend(chain.from_iterable(value))
    return paths


def _iter_given_options(
    arguments: argparse.Namespace, options_class: type[DeclaredOptions]
) -> Iterator[tuple[OptionField, Any]]:
    for field in list_option_fields(options_class):
        if field.name in arguments:
            yield field, getattr(arguments, field.name)


def _parse_assignments(field: OptionField, assignments: list[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        key, separator, value = assignment.rpartition("=")
        if not separator:
            raise OptionError(field.name, f"of the form {field.option.metavar}", assignment)
        values[key] = value
    return values


def _describe_default(field: OptionField) -> str:
    if field.kind is OptionKind.FLAG or field.default in (None, ()):
        return ""
    return f" (default: {','.join(field.default) if isinstance(field.default, tuple) else field.default})"
