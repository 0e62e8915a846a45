"""The explanation of a statement: its evidence as a table, as SPARQL queries and as a drawing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import IO

from graphweld.errors import InputError
from graphweld.evidence import GraphPattern, Reason, replace_control_characters
from graphweld.rdf.terms import parse_iri
from graphweld.rdf.vocabulary import abbreviate_iri
from graphweld.runtime import display, files
from graphweld.statements import Statement, Status

_TABLE_HEADER = ("log-odds", "", "evidence", "detail")
_MAX_BAR_LENGTH = 10  # characters, for the reason with the largest absolute weight
_STATUS_DESCRIPTIONS = {
    Status.ASSERTED: "Asserted",
    Status.REVIEW: "Not asserted; it waits for review",
    Status.CANDIDATE: "Not asserted",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """A statement with its reasons. It is displayed as a table, in a terminal and in a notebook.

    `draw` renders a statement as SVG, and is None if the task has no drawings.
    """

    statement: Statement
    draw: Callable[[Statement], str] | None = field(default=None, compare=False)

    @property
    def reasons(self) -> list[Reason]:
        return self.statement.reasons

    @property
    def queries(self) -> list[str]:
        """For each reason that is a graph pattern, a SPARQL query for its matches at the statement's two entities."""
        bindings = f"VALUES (?subject ?object) {{ (<{self.statement.subject}> <{self.statement.object}>) }}"
        return [
            f"SELECT * WHERE {{ {bindings} {reason.detail} }}"
            for reason in self.reasons
            if isinstance(reason.detail, GraphPattern)
        ]

    def save_svg(self, target: files.PathLike | IO[bytes]) -> None:
        """Draw the boundary graph of a statement of `relate`, with the pattern of the largest weight highlighted."""
        if self.draw is None:
            raise InputError(
                "Only the answers of relate can be drawn, and only from a store or from the Result of the run."
            )
        svg = self.draw(self.statement).encode()
        with files.open_output(target) as file:
            file.write(svg)

    def __repr__(self) -> str:
        lines = [replace_control_characters(line) for line in self._format_heading()]
        if self.reasons:
            lines.append(display.format_text_table(_TABLE_HEADER, self._format_rows()))
        else:
            lines.append("No evidence was saved with it.")
        if queries := self.queries:
            lines.append(f"To run a pattern: {replace_control_characters(queries[0])}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        table = display.format_html_table(_TABLE_HEADER, self._format_rows(), self._format_heading())
        return table + self.draw(self.statement) if self.draw else table

    def _format_heading(self) -> list[str]:
        statement = self.statement
        return [
            f"{statement.subject} {abbreviate_iri(statement.predicate)} {statement.object}",
            f"{_STATUS_DESCRIPTIONS[statement.status]}. Confidence {statement.confidence:.4g}.",
        ]

    def _format_rows(self) -> list[tuple[str, str, str, str]]:
        max_weight = max((abs(reason.weight or 0) for reason in self.reasons), default=0) or 1
        rows = []
        for signal, weight, detail in self.reasons:
            if weight is None:
                rows.append(("", "", signal, detail))
            else:
                bar_character = "-" if weight < 0 else "+"
                bar_length = round(_MAX_BAR_LENGTH * abs(weight) / max_weight)
                rows.append((f"{weight:+8.1f}", bar_character * bar_length, signal, detail))
        return rows


def find_statement(
    statements: Iterable[Statement],
    first_iri: str,
    second_iri: str | None,
    score_pair: Callable[[str, str], Statement] | None,
) -> Statement:
    """Return the first statement between two entities, in either direction, or else the result of `score_pair`.

    Without `second_iri`, return the first statement about `first_iri`. Raises InputError if there is none to return.
    """
    requested_iris = {parse_iri(iri) for iri in (first_iri, second_iri) if iri is not None}
    for statement in statements:
        if requested_iris <= {statement.subject, statement.object}:
            return statement
    if second_iri is None:
        raise InputError(
            f"There is no statement about {first_iri}. Name a second entity to learn why the two are not linked."
        )
    if score_pair is None:
        raise InputError(
            f"No statement joins {first_iri} and {second_iri}. To learn why not, align with `store`, and explain "
            "from that store."
        )
    return score_pair(parse_iri(first_iri), parse_iri(second_iri))
