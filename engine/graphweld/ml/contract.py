"""The contract of every model: arrays in, probabilities out. `tests/ml/test_contract.py` checks each implementation.

A constructor only stores its configuration: a frozen `…Hyperparameters` dataclass, the random seed and, where needed,
a device, a checkpoint and a progress callback. All learning happens in `fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

ModelState: TypeAlias = dict[str, np.ndarray]


class ProgressEvent(NamedTuple):
    """A model's progress, which `Job.report_event` formats."""

    stage: str  # a constant label, such as "Training ComplEx"
    step: int | None = None
    max_steps: int | None = None
    unit: str = ""  # of `step`, such as "epoch"
    metrics: Mapping[str, float] = {}


EventCallback: TypeAlias = Callable[[ProgressEvent], None]


def ignore_event(event: ProgressEvent) -> None:
    """The default `EventCallback`."""


class RowArrays(Protocol):
    """Parallel arrays with one row for each item, such as pairs of entities or triples."""

    @property
    def size(self) -> int: ...

    def take(self, index: Any, /) -> Self:
        """Return the rows that an index array, a Boolean mask or a slice selects."""


DataT = TypeVar("DataT")
QueriesT = TypeVar("QueriesT")
CandidatesT = TypeVar("CandidatesT", bound=RowArrays)
AttributionT = TypeVar("AttributionT")


class Model(ABC, Generic[DataT, QueriesT, CandidatesT, AttributionT]):
    """Equal data, hyperparameters and seed give equal results. The other methods require `fit`."""

    @abstractmethod
    def fit(self, data: DataT) -> Self:
        """Learn from `data`, and return this model."""

    @abstractmethod
    def generate_candidates(self, queries: QueriesT, top_k: int) -> CandidatesT:
        """Return the candidates worth scoring: about `top_k` for each of `queries`.

        A transductive model, whose queries are all the entities that it was fitted to, takes None.
        """

    @abstractmethod
    def score(self, candidates: CandidatesT) -> np.ndarray:
        """Return the probability of each candidate, of shape (candidates.size,). `candidates` may be empty."""

    @abstractmethod
    def explain(self, candidates: CandidatesT) -> AttributionT:
        """Attribute the score of each candidate to features. The result has a `size` equal to `candidates.size`."""


class StoredModel(Model[DataT, QueriesT, CandidatesT, AttributionT]):
    """A model that is kept in the store. The keys of its state are a file format, and never change."""

    @abstractmethod
    def get_state(self) -> ModelState:
        """Return all that `fit` has learned, as arrays that can be saved without pickling."""

    @abstractmethod
    def from_state(self, state: ModelState) -> Self:
        """Take `state` in place of `fit`, and return this model. It must be configured like the one that was saved."""
