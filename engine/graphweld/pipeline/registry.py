"""The tasks that produce statements through method plugins. The CLI, the server and the runner iterate over `TASKS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphweld.alignment.options import AlignOptions
from graphweld.completion.options import CompleteOptions
from graphweld.entity_typing.options import TypeOptions
from graphweld.ontology_matching.options import MatchOptions
from graphweld.reconciliation.options import LinkOptions
from graphweld.relation_prediction.options import RelateOptions
from graphweld.tasks.options import TaskOptions

SOURCE_HELP = "an RDF file, a table, a SPARQL endpoint, or the name of a source in the store"


class SourceArgument(NamedTuple):
    """A positional source of a task, named as in the signature of its `Engine` method."""

    name: str
    help: str = SOURCE_HELP
    is_optional: bool = False


@dataclass(frozen=True)
class TaskDefinition:
    name: str
    description: str
    options_class: type[TaskOptions]
    source_arguments: tuple[SourceArgument, ...]
    bytes_per_triple: int  # working memory beside the store: the low end of what benchmarks/scale.py measures
    is_pairwise: bool = False  # it links two sources
    is_source_order_significant: bool = False  # for the run id
    releases_store: bool = False  # its methods call `Job.release_store`
    supports_drawing: bool = False
    step_method_by_effort: Mapping[str, str] = field(default_factory=dict)  # where it differs from the default method

    @property
    def methods_module(self) -> str:
        """The module of the built-in methods, beside that of the options."""
        return self.options_class.__module__.rpartition(".")[0] + ".methods"

    def create_step_options(self, shared_options: Mapping[str, Any]) -> TaskOptions:
        """Build the options with which the task runs as a step of `integrate`, or for a SPARQL function."""
        values = dict(shared_options)
        if method := self.step_method_by_effort.get(values.get("effort", TaskOptions.effort)):
            values["method"] = method
        return self.options_class.from_mapping(values)


_DEFINITIONS = (
    TaskDefinition(
        "align",
        "link the entities that are the same in two graphs, or the duplicates in one",
        AlignOptions,
        (SourceArgument("left"), SourceArgument("right", "likewise; without it, deduplicate LEFT", is_optional=True)),
        bytes_per_triple=700,
        is_pairwise=True,
        releases_store=True,
    ),
    TaskDefinition(
        "match",
        "find the classes, properties and concepts that are the same in two graphs",
        MatchOptions,
        (SourceArgument("left"), SourceArgument("right", "likewise")),
        bytes_per_triple=600,
        is_pairwise=True,
    ),
    TaskDefinition(
        "type",
        "predict the classes of untyped and vaguely typed entities",
        TypeOptions,
        (SourceArgument("graph"),),
        bytes_per_triple=900,
        is_source_order_significant=True,
    ),
    TaskDefinition(
        "complete",
        "predict the facts that a graph lacks, or find those that are wrong",
        CompleteOptions,
        (SourceArgument("graph"),),
        bytes_per_triple=150,
        step_method_by_effort={"normal": "paths"},  # trains no embedding, so it takes seconds
    ),
    TaskDefinition(
        "relate",
        "predict the relation between the two entities of each pair",
        RelateOptions,
        (SourceArgument("graph"),),
        bytes_per_triple=400,
        supports_drawing=True,
    ),
    TaskDefinition(
        "link",
        "link the cells of a table's column to the entities that they name",
        LinkOptions,
        (SourceArgument("table", "a table, or the name of a source in the store"), SourceArgument("graph")),
        bytes_per_triple=600,
        is_source_order_significant=True,
    ),
)
TASKS = {task.name: task for task in _DEFINITIONS}
