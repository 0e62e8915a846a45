"""The options of `type`."""

from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.ontology_matching.options import DisabledFeaturesOption
from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import ClassifierOption, EncoderOption, MethodOption, TaskOptions


@dataclass(frozen=True, kw_only=True)
class TypeOptions(TaskOptions):
    method: MethodOption = "evidence"
    reference: Annotated[
        Any, Option("take the classes from this graph or ontology", OptionRole.INPUT, OptionKind.SOURCE)
    ] = None
    encoder: EncoderOption = "auto"
    classifier: ClassifierOption = "trees"
    without: DisabledFeaturesOption = ()
