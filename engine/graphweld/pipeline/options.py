"""The options of `integrate`. Each step receives those that its own options class declares under the same name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from graphweld.tasks.option_schema import Option, OptionKind
from graphweld.tasks.options import EncoderOption, RunOptions, SeedsOption
from graphweld.tasks.record_options import RecordOptions

IntegrationStep = Literal["match", "align", "type", "complete"]
INTEGRATION_STEPS: tuple[IntegrationStep, ...] = get_args(IntegrationStep)


@dataclass(frozen=True, kw_only=True)
class IntegrateOptions(RecordOptions, RunOptions):
    steps: Annotated[Sequence[IntegrationStep], Option("the tasks to run", kind=OptionKind.NAME_LIST)] = (
        INTEGRATION_STEPS
    )
    seeds: SeedsOption = None
    encoder: EncoderOption = "auto"
