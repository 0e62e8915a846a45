"""Structured evidence for a statement, and its one-line serialization.

Tasks build `Evidence` from `Reason` objects. Text is parsed only when it was read from a file or a store, or was
supplied by a plugin.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, Self

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_REASON_SEPARATOR = " | "
_NO_BREAK_SPACE = "\u00a0"
_SERIALIZED_REASON = re.compile(r"(.*?)(?: ([+-]\d+\.\d+))?(?:: (.*))?", re.DOTALL)
# The positions in a signal that would be read as the start of its detail or of its weight.
_AMBIGUOUS_SPACE = re.compile(r"(?<=:)(?: |$)| (?=[+-]\d+\.\d+$)")
_GRAPH_PATTERN = re.compile(r"(\?\w+ |<\S+> <|\[] <|FILTER ).*[.})]$")


class Origin(StrEnum):
    """Where a statement comes from, if not from a model alone. The values are stored as evidence labels."""

    SEED = "given as a seed"
    PSEUDO_SEED = "one of the default aligner's surest pairs"
    LABEL_PROPERTIES = "both name the entities"
    STATED = "stated in a source"
    IMPLIED = "follows from links in the sources"
    STATED_DIFFERENT = "stated to be different"
    NEGATIVE_SEED = "given as a negative seed"
    KEY = "equal in a declared key"
    DECLARED_DIFFERENT = "forbidden by a declaration"
    DISAGREEMENT = "different in a field that must agree"
    ACCEPTED = "accepted by a person"
    REJECTED = "rejected by a person"


_ORIGIN_BY_LABEL: dict[str, str] = {origin.value: origin for origin in Origin}


class GraphPattern(str):
    """A `Reason.detail` that is a SPARQL graph pattern over the variables ?subject and ?object."""

    __slots__ = ()


class Reason(NamedTuple):
    """One piece of evidence.

    `signal` is a feature's label or an `Origin`. `weight` is in log-odds: positive for the statement, negative against
    it, or None if the reason has no additive contribution.
    """

    signal: str
    weight: float | None = None
    detail: str = ""


class Evidence(str):
    """A tuple of `reasons` that is also the `str` of their serialization, as `Statement.evidence` has to be.

    >>> Evidence.from_reasons([Reason("name", 4.25, '"Rome" ~ "Roma"'), Reason(Origin.SEED)])
    'name +4.2: "Rome" ~ "Roma" | given as a seed'
    """

    __slots__ = ("reasons",)
    reasons: tuple[Reason, ...]

    @classmethod
    def from_reasons(cls, reasons: Iterable[Reason]) -> Self:
        reasons = tuple(reasons)
        evidence = cls(replace_control_characters(_REASON_SEPARATOR.join(map(_serialize_reason, reasons))))
        evidence.reasons = reasons
        return evidence

    def __reduce__(self) -> tuple[object, ...]:
        return self.from_reasons, (self.reasons,)


def parse_reasons(text: str) -> list[Reason]:
    """Deserialize evidence. Weights have one decimal, and a `|` in a signal or a detail has become `¦`.

    >>> parse_reasons(str(Evidence.from_reasons([Reason("value of Price: EUR", 2.0, "12: 13")])))
    [Reason(signal='value of Price: EUR', weight=2.0, detail='12: 13')]
    """
    reasons = []
    for serialized in filter(None, text.split(_REASON_SEPARATOR)):
        if match := _SERIALIZED_REASON.fullmatch(serialized):
            escaped_signal, weight, detail = match.groups("")
            signal = escaped_signal.removesuffix(_NO_BREAK_SPACE).replace(_NO_BREAK_SPACE, " ")
            if _GRAPH_PATTERN.match(detail):
                detail = GraphPattern(detail)
            reasons.append(Reason(_ORIGIN_BY_LABEL.get(signal, signal), float(weight) if weight else None, detail))
    return reasons


def replace_control_characters(text: str) -> str:
    """Replace with spaces the characters that break lines, are invalid in XML or control a terminal."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def _serialize_reason(reason: Reason) -> str:
    signal, weight, detail = reason
    text = _escape_signal(signal)
    if weight is not None:
        text = f"{text} {weight:+.1f}"
    return f"{text}: {detail.replace('|', '¦')}" if detail else text


@lru_cache(4096)
def _escape_signal(signal: str) -> str:
    """Keep a user's column or property name from containing a separator, without changing how it is displayed."""
    return _AMBIGUOUS_SPACE.sub(_NO_BREAK_SPACE, replace_control_characters(signal).replace("|", "¦"))
