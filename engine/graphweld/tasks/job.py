"""What a method receives (`Job`), and the statements that it produces (`Outcome`)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import pyoxigraph as ox

from graphweld.runtime import memory
from graphweld.runtime.progress import ProgressCallback
from graphweld.statements import Statement, Status, Triple
from graphweld.store import provenance
from graphweld.store.model_store import ModelStore
from graphweld.store.provenance import Run, Source

if TYPE_CHECKING:
    from graphweld.ml.contract import ProgressEvent

MIN_RELEASED_TRIPLES = 2_000_000  # freeing a smaller in-memory store takes longer than it is worth

OptionsT = TypeVar("OptionsT", covariant=True)


class RunIdentity(NamedTuple):
    """Identifies a run that will be stored."""

    id: str
    started: datetime
    previous_run: Run | None  # the stale run that it replaces, if only the content of the sources differs


class TrainingAlignment(NamedTuple):
    """Two further sources, and the IRI pairs of their reference alignment."""

    left: Source
    right: Source
    pairs: list[tuple[str, str]]


@dataclass
class Job(Generic[OptionsT]):
    """The input of one method call. `options` is an instance of the task's options class."""

    store: ox.Store
    sources: list[Source]
    options: OptionsT
    seeds: list[tuple[str, str]]
    decisions: dict[Triple, bool]  # True if a person accepted the triple, False if they rejected it
    report_progress: ProgressCallback
    training_alignments: Sequence[TrainingAlignment] = ()
    task_inputs: dict[str, Any] = field(default_factory=dict)  # from `TaskOptions.read_task_inputs`; not stored
    model_store: ModelStore = field(default_factory=lambda: ModelStore(None))
    upstream_statements: dict[str, list[Statement]] | None = None  # in `integrate`: those of earlier steps, by run id
    run_identity: RunIdentity | None = None  # None if the run cannot be continued incrementally
    close_database: Callable[[], None] | None = None  # set if nothing uses the store after this job
    allows_download: bool = True  # False while a query or an explanation refits a stored run
    feature_cache: dict[Any, Any] = field(default_factory=dict)  # shared by the steps of one integration
    negative_seeds: Sequence[tuple[str, str]] = ()  # pairs that are known to differ

    def report_event(self, event: "ProgressEvent") -> None:
        """Format a model's progress event, and report it."""
        text = event.stage
        if event.step is not None:
            text += f": {event.unit} {event.step:,}" if event.unit else f": {event.step:,}"
        if event.max_steps is not None:
            text += f" of {event.max_steps:,}"
        for name, value in event.metrics.items():
            text += f", {name} {value:.3f}" if isinstance(value, float) else f", {value:,} {name}"
        self.report_progress(text)

    def release_store(self) -> None:
        """Free a large single-use store, for a method that has extracted all its features."""
        if self.close_database and sum(source.triples for source in self.sources) > MIN_RELEASED_TRIPLES:
            self.detach_store()
            self.close_database()
            memory.release_free_memory()

    def detach_store(self) -> None:
        """Drop the reference to the store, which holds Oxigraph's lock for as long as this job is reachable."""
        self.store = ox.Store()

    def read_previous_statements(self) -> list[Statement]:
        """Read the statements of `run_identity.previous_run`, which must exist."""
        assert self.run_identity
        assert self.run_identity.previous_run
        return provenance.read_run_statements(self.store, self.run_identity.previous_run)

    def get_upstream_assertions(self) -> list[Statement]:
        """Return the statements that earlier steps of `integrate` asserted."""
        return [
            statement
            for statements in (self.upstream_statements or {}).values()
            for statement in statements
            if statement.status == Status.ASSERTED
        ]


@dataclass
class Outcome:
    """The statements of a run."""

    statements: list[Statement]  # asserted statements and review candidates, by descending confidence
    summary: Sequence[str]  # `Note` objects, the headline first; a plain string has the severity INFO
    judge: Callable[[str, str], Statement] | None = None  # scores any two IRIs, for a method without a `Predictor`
    ranking: list[Statement] | None = None  # what the result lists, if not the asserted statements
    queries: list[int] | None = None  # for each statement of `ranking`, the 1-based number of its query
    device_used: bool = False  # whether `options.device` had any effect
    previous_statements: list[Statement] | None = None  # those of the previous run, after an incremental update

    def set_ranking(self, candidates: list[Statement], top_k: int) -> None:
        """List the first `top_k` statements of each subject: the stored ones, then `candidates`.

        An asserted statement is listed even beyond `top_k`.
        """
        asserted_first = sorted(self.statements, key=lambda statement: statement.status != Status.ASSERTED)
        statements_by_subject: dict[str, dict[Triple, Statement]] = defaultdict(dict)
        for statement in asserted_first + candidates:
            statements_by_subject[statement.subject].setdefault(statement.triple, statement)
        self.ranking = [
            statement
            for subject in sorted(statements_by_subject)
            for rank, statement in enumerate(statements_by_subject[subject].values())
            if rank < top_k or statement.status == Status.ASSERTED
        ]


def assign_statuses(statement_count: int, asserted_mask: Iterable[bool] | None) -> list[Status]:
    """Return ASSERTED or REVIEW for each item of `asserted_mask`, or CANDIDATE throughout if it is None."""
    if asserted_mask is None:
        return [Status.CANDIDATE] * statement_count
    return [Status.ASSERTED if is_asserted else Status.REVIEW for is_asserted in asserted_mask]
