"""The options of `complete`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.errors import InputError
from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import MethodOption, TaskOptions


@dataclass(frozen=True, kw_only=True)
class CompleteOptions(TaskOptions):
    method: MethodOption = "fusion"
    queries: Annotated[
        Any,
        Option("a TSV of subject, predicate and object, with ? for an unknown end", OptionRole.INPUT, OptionKind.ROWS),
    ] = None
    relations: Annotated[
        Sequence[str],
        Option(
            "only facts with this relation",
            OptionRole.IDENTITY,
            OptionKind.NAMES,
            flag="--relation",
            is_always_passed=True,
        ),
    ] = ()
    entity: Annotated[
        str | None,
        Option(
            "only facts about this entity, by IRI or name", OptionRole.IDENTITY, metavar="NAME", is_always_passed=True
        ),
    ] = None
    check: Annotated[
        bool,
        Option("report the facts that are in conflict or probably wrong", OptionRole.IDENTITY, is_always_passed=True),
    ] = False
    valid: Annotated[
        Any,
        Option(
            "validation facts: true ones outside the graph (default: hold some out)", OptionRole.INPUT, OptionKind.ROWS
        ),
    ] = None
    rules: Annotated[
        tuple[str, str] | None, Option("a file of weighted rules", kind=OptionKind.TEXT_FILE, is_always_passed=True)
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.queries is not None and (self.relations or self.entity or self.check):
            raise InputError(
                "`queries` cannot be combined with `relations`, `entity` or `check`; "
                f"got relations={list(self.relations)}, entity={self.entity!r}, check={self.check}."
            )

    def read_task_inputs(self) -> dict[str, Any]:
        from graphweld.completion.queries import read_triples

        task_inputs = {}
        if self.queries is not None:
            task_inputs["queries"] = read_triples(self.queries, allow_unknown=True)
        if self.valid is not None:
            task_inputs["valid"] = read_triples(self.valid, allow_unknown=False)
        return task_inputs
