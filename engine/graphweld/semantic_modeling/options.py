"""The options of `model`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import DeclaredOptions


@dataclass(frozen=True, kw_only=True)
class ModelOptions(DeclaredOptions):
    ontology: Annotated[
        Sequence[Any], Option("the classes and properties to use", OptionRole.INPUT, OptionKind.FILES)
    ] = ()
    known: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "a directory of mappings and their tables, to train on", OptionRole.INPUT, OptionKind.FILE, metavar="DIR"
        ),
    ] = None
    pins: Annotated[
        Mapping[str, str | None] | None,
        Option(
            "fix a column's semantic type: Class.property, any or none",
            kind=OptionKind.ASSIGNMENTS,
            flag="--pin",
            metavar="COLUMN=TYPE",
        ),
    ] = None
