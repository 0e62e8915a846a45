"""The options of `relate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import ClassifierOption, MethodOption, TaskOptions


@dataclass(frozen=True, kw_only=True)
class RelateOptions(TaskOptions):
    method: MethodOption = "profile"
    pairs: Annotated[
        Any,
        Option(
            "a TSV with subject and object, or any link format", OptionRole.INPUT, OptionKind.ROWS, is_required=True
        ),
    ] = None
    among: Annotated[Sequence[str], Option("a candidate relation", kind=OptionKind.NAMES, is_always_passed=True)] = ()
    classifier: ClassifierOption = "trees"
    depth: Annotated[int, Option("the depth of a boundary graph", bounds=(1, 3), is_always_passed=True)] = 2
    degree: Annotated[
        int, Option("the maximum node degree in a boundary graph", bounds=(2, 20), is_always_passed=True)
    ] = 10

    def read_task_inputs(self) -> dict[str, Any]:
        from graphweld.relation_prediction.queries import read_pairs

        return {"queries": read_pairs(self.pairs)}
