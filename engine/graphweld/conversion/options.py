"""The options of `convert`."""

from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import DeclaredOptions


@dataclass(frozen=True, kw_only=True)
class ConvertOptions(DeclaredOptions):
    mapping: Annotated[
        Any, Option("an R2RML, RML or Karma mapping", OptionRole.INPUT, OptionKind.FILE, is_required=True)
    ] = None
    base: Annotated[str | None, Option("the base of relative IRIs (default: the mapping's)", metavar="IRI")] = None
    skip_invalid: Annotated[bool, Option("skip and count the values that make no valid IRI")] = False
