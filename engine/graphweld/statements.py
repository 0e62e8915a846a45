"""What every task produces: statements with a confidence and evidence, and summary notes."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Self

from graphweld.evidence import Evidence, Origin, Reason, parse_reasons

Triple = tuple[str, str, str]

MAX_INFERRED_CONFIDENCE = 0.9999  # the confidence 1 is reserved for what a source states or a person has accepted


class Status(StrEnum):
    """How a statement is stored."""

    ASSERTED = "asserted"  # above the threshold: part of the graph
    REVIEW = "review"  # a review candidate: stored for a person to decide, but not part of the graph
    CANDIDATE = "candidate"  # listed in a result, and never stored


class Statement(NamedTuple):
    """A triple of IRIs, the probability that it is true, and the evidence for it."""

    subject: str
    predicate: str
    object: str
    confidence: float
    evidence: str = ""  # an `Evidence`, or its serialization
    status: Status = Status.ASSERTED

    @property
    def triple(self) -> Triple:
        return self.subject, self.predicate, self.object

    @property
    def reasons(self) -> list[Reason]:
        """The evidence as a list of `Reason` objects."""
        return list(self.evidence.reasons) if isinstance(self.evidence, Evidence) else parse_reasons(self.evidence)

    @property
    def origin(self) -> Origin | None:
        """The seed, source or decision that the statement rests on; None if a model inferred it."""
        return next((reason.signal for reason in self.reasons if isinstance(reason.signal, Origin)), None)


class Severity(StrEnum):
    """How much attention a summary note needs."""

    INFO = "info"
    REVIEW = "review"  # statements are pending review
    WARNING = "warning"  # the result is degraded, for example because the encoder is unavailable


class Note(str):
    """One line of a run's summary, with its `severity`. It is a `str`, as the items of `Run.summary` have to be."""

    severity: Severity

    def __new__(cls, text: str, severity: Severity = Severity.INFO) -> Self:
        note = super().__new__(cls, text)
        note.severity = severity
        return note


def round_confidence(probability: float) -> float:
    """Round to the four significant digits that results report.

    >>> round_confidence(0.123456), round_confidence(0.000123456)
    (0.1235, 0.0001235)
    """
    return float(f"{probability:.4g}")


def find_connected_components(pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Return the connected components of the undirected graph with the edges `pairs`, each sorted, in sorted order.

    >>> find_connected_components([("c", "a"), ("x", "y"), ("a", "b")])
    [['a', 'b', 'c'], ['x', 'y']]
    """
    component_by_node: dict[str, list[str]] = {}
    for pair in pairs:
        smaller, larger = sorted((component_by_node.setdefault(node, [node]) for node in pair), key=len)
        if smaller is not larger:
            larger += smaller
            component_by_node.update(dict.fromkeys(smaller, larger))
    return sorted(sorted(component) for node, component in component_by_node.items() if node == component[0])
