"""The options of `match`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import ClassifierOption, EncoderOption, MethodOption, SeedsOption, TaskOptions

DisabledFeaturesOption = Annotated[
    Sequence[str],
    Option("disable this group of features", kind=OptionKind.NAMES, metavar="EVIDENCE", is_always_passed=True),
]


@dataclass(frozen=True, kw_only=True)
class MatchOptions(TaskOptions):
    method: MethodOption = "evidence"
    relations: Annotated[
        Literal["equivalent", "all"], Option("all also asserts the most specific subsumptions, and inverse properties")
    ] = "equivalent"
    seeds: SeedsOption = None
    train: Annotated[
        Iterable[tuple[Any, Any, Any]],
        Option("train on the reference alignment of two other ontologies", OptionRole.INPUT, OptionKind.TRAINING_SETS),
    ] = ()
    encoder: EncoderOption = "auto"
    classifier: ClassifierOption = "trees"
    without: DisabledFeaturesOption = ()
