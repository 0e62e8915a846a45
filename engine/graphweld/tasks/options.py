"""The base classes of each task's options, and the declarations that several tasks share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from graphweld.statements import Status
from graphweld.tasks.option_schema import Option, OptionKind, OptionRole, list_option_fields

MIN_REVIEW_CONFIDENCE = 0.2  # a statement between this confidence and the threshold is a review candidate
MAX_TOP_K = 1000

MethodOption = Annotated[str, Option("the method", OptionRole.COMMON)]
SeedsOption = Annotated[
    Any, Option("known pairs: a TSV with subject and object, or any link format", OptionRole.INPUT, OptionKind.ROWS)
]
EncoderOption = Annotated[
    str, Option("a text encoder's directory, none, or auto", kind=OptionKind.ENCODER, is_always_passed=True)
]
ClassifierOption = Annotated[
    Literal["trees", "neural"], Option("the classifier of the methods etr and boundary", is_always_passed=True)
]


@dataclass(frozen=True, kw_only=True)
class DeclaredOptions:
    """Validates and normalizes every field on construction. Raises OptionError."""

    def __post_init__(self) -> None:
        for field in list_option_fields(type(self)):
            object.__setattr__(self, field.name, field.normalize_value(getattr(self, field.name)))

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Build the options from those items of `values` that this class declares."""
        return cls(**{field.name: values[field.name] for field in list_option_fields(cls) if field.name in values})

    def get_values(self, *roles: OptionRole) -> dict[str, Any]:
        """Return the options that have one of `roles`, as they are stored and passed to a method."""
        values = {}
        for field in list_option_fields(type(self)):
            value = getattr(self, field.name)
            if field.option.role not in roles:
                continue
            if field.option.role is OptionRole.COMMON or field.option.is_always_passed or value != field.default:
                values[field.name] = list(value) if field.kind in (OptionKind.NAMES, OptionKind.NAME_LIST) else value
        return values


@dataclass(frozen=True, kw_only=True)
class RunOptions(DeclaredOptions):
    """The options of everything that produces statements, `integrate` included."""

    threshold: Annotated[
        float, Option("assert statements with a higher confidence", OptionRole.COMMON, bounds=(0, 1), metavar="P")
    ] = 0.5
    device: Annotated[Literal["auto", "cpu", "cuda"], Option("for methods that can use a GPU", OptionRole.COMMON)] = (
        "auto"
    )
    seed: Annotated[
        int, Option("the random seed", OptionRole.COMMON, bounds=(0, None), remedy="Known pairs go in `seeds`.")
    ] = 0
    effort: Annotated[Literal["normal", "high"], Option("high takes minutes, for more accuracy", OptionRole.COMMON)] = (
        "normal"
    )

    def get_status(self, confidence: float) -> Status:
        """Return the status that `threshold` gives a statement with this confidence."""
        if confidence > self.threshold:
            return Status.ASSERTED
        return Status.REVIEW if confidence >= MIN_REVIEW_CONFIDENCE else Status.CANDIDATE

    status = get_status  # the name in the plugin API


@dataclass(frozen=True, kw_only=True)
class TaskOptions(RunOptions):
    """The options of a task that has method plugins. A subclass gives `method` its default."""

    method: MethodOption
    top_k: Annotated[
        int | None,
        Option(
            "also list the K best candidates for each entity, without asserting them",
            OptionRole.COMMON,
            bounds=(1, MAX_TOP_K),
            metavar="K",
        ),
    ] = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Restore the options from a run's settings. Options with the role INPUT are not stored."""
        return cls.from_mapping(settings["options"] | settings["task"])

    def to_settings(self) -> dict[str, Any]:
        """Return the options as they are stored in `gw:settings`."""
        return {"options": self.get_values(OptionRole.COMMON), "task": self.get_method_keywords()}

    def get_method_keywords(self) -> dict[str, Any]:
        return self.get_values(OptionRole.IDENTITY, OptionRole.PARAMETER)

    def read_task_inputs(self) -> dict[str, Any]:
        """Read the task's own input files for `Job.task_inputs`. A DataFrame under "queries" is part of the run id."""
        return {}
