"""The options of `align`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import MethodOption, SeedsOption, TaskOptions
from graphweld.tasks.record_options import RecordOptions

Cardinality = Literal["auto", "one-to-one", "one-to-many", "many-to-one", "many-to-many"]


@dataclass(frozen=True, kw_only=True)
class AlignOptions(RecordOptions, TaskOptions):
    method: MethodOption = "sparse"
    seeds: SeedsOption = None
    classes: Annotated[
        Sequence[str],
        Option(
            "link only entities of this class, by IRI or name",
            OptionRole.IDENTITY,
            OptionKind.NAMES,
            flag="--class",
            metavar="CLASS",
            is_always_passed=True,
        ),
    ] = ()
    cardinality: Annotated[
        Cardinality,
        Option("whether an entity may have several links; auto estimates it from the data", is_always_passed=True),
    ] = "auto"
    encoder: Annotated[
        str,
        Option("for drg-esgcn and --effort high: a text encoder's directory, none, or auto", kind=OptionKind.ENCODER),
    ] = "auto"
    without: Annotated[
        Sequence[str], Option("disable this component of a neural method", kind=OptionKind.NAMES, metavar="PART")
    ] = ()
