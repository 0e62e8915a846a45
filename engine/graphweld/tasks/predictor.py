"""The contract of a method plugin: a function that fits a model to a job, and returns a `Predictor`."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

from graphweld.errors import InputError
from graphweld.statements import Statement, Triple
from graphweld.tasks.job import Job, Outcome

UNKNOWN_TERM = "?"  # in a query triple, the term to predict


class QueryAnswer(NamedTuple):
    iri: str  # the predicted term, or the object if the query has no unknown term
    probability: float  # of the completed triple


class Predictor(ABC):
    """A fitted model, at the level of IRIs and statements.

    A run calls `predict` once. `explain` and the SPARQL functions call only the other methods, possibly without
    `predict` and after the store was closed, so those must not read `job.store`.
    """

    supports_drawing: ClassVar[bool] = False

    @abstractmethod
    def predict(self) -> Outcome:
        """Produce the job's statements and summary."""

    @abstractmethod
    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        """Return the most probable statement between two IRIs. Raises InputError if they cannot be compared."""

    def answer_queries(self, queries: list[Triple]) -> dict[Triple, QueryAnswer]:
        """Score triples that contain UNKNOWN_TERM at most once. Those that the model cannot answer are omitted."""
        return {}

    def draw_statement(self, statement: Statement) -> str:
        """Render a statement's evidence as SVG, if `supports_drawing`."""
        raise InputError("The method of this run does not draw its evidence.")


class OutcomePredictor(Predictor):
    """Adapts a method that returns a finished `Outcome`."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def predict(self) -> Outcome:
        return self._outcome

    def score_pair(self, first_iri: str, second_iri: str) -> Statement:
        if self._outcome.judge is None:
            raise InputError(f"The method of this run cannot score {first_iri} against {second_iri}.")
        return self._outcome.judge(first_iri, second_iri)


class Method(Protocol):
    """An entry point of `graphweld.methods`. `keywords` repeat the task's own options, which `job.options` holds."""

    def __call__(self, job: Job[Any], **keywords: Any) -> Predictor | Outcome: ...
