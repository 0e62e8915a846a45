"""Weighted first-order rules, and their grounding into a program of Łukasiewicz logic."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.completion.models.psl import GroundProgram
from graphweld.completion.models.triple_index import Triples
from graphweld.errors import ResourceLimitError
from graphweld.ml import sparse

MAX_GROUNDINGS = 5_000_000  # of one rule
VARIABLE_PREFIX = "?"
_HEAD_COLUMN = "head_atom"


class Atom(NamedTuple):
    """relation(subject, object), with an undirected relation id. A term is a variable such as "?a", or an entity id."""

    relation: int
    subject: str | int
    object: str | int

    @classmethod
    def from_directed_relation(cls, directed_relation: int, head: str, tail: str) -> "Atom":
        relation, is_inverse = divmod(directed_relation, 2)
        return cls(relation, tail, head) if is_inverse else cls(relation, head, tail)


class WeightedRule(NamedTuple):
    """body → head. Without a head it is a constraint: the body must not hold.

    Different variables are bound to different entities.
    """

    text: str  # as evidence shows it
    weight: float
    body: tuple[Atom, ...]
    head: Atom | None = None
    is_squared: bool = True  # whether its distance to satisfaction is squared


def create_functionality_constraint(directed_relation: int, text: str, weight: float) -> WeightedRule:
    """Return the constraint that no entity has two tails for `directed_relation`."""
    body = tuple(Atom.from_directed_relation(directed_relation, "?a", tail) for tail in ("?b", "?c"))
    return WeightedRule(text, weight, body)


class Grounder:
    """Grounds rules over `observed` triples, and `targets` whose truth values are to be inferred.

    Both must be oriented forward. A ground atom is identified by its index in their concatenation. The methods raise
    ResourceLimitError for a rule with more than MAX_GROUNDINGS groundings.
    """

    def __init__(self, observed: Triples, targets: Triples) -> None:
        atoms = observed.concatenate(targets)
        self._observed_count = observed.size
        self._target_count = targets.size
        self._truth_values = atoms.confidence
        columns = {"relation": atoms.relation // 2, "subject": atoms.head, "object": atoms.tail}
        self._atom_table = pl.DataFrame(columns).with_row_index("atom_index")

    def derive_heads(self, rule: WeightedRule) -> Triples:
        """Return the head of each grounding of the body, with the body's truth value: max(0, Σ truths - (n - 1))."""
        assert rule.head
        bindings = self._bind_body(rule)
        truth_values = self._truth_values[bindings.select(_list_body_columns(rule)).to_numpy()]
        subjects, objects = (
            bindings[term].to_numpy() if isinstance(term, str) else np.full(len(bindings), term)
            for term in (rule.head.subject, rule.head.object)
        )
        body_truth_values = (truth_values.sum(1) - len(rule.body) + 1).clip(0)
        return Triples.from_arrays(subjects, 2 * rule.head.relation, objects, body_truth_values)

    def find_groundings(self, rule: WeightedRule) -> np.ndarray:
        """Return a row of atom indices for each grounding: those of the body, then that of the head.

        A grounding whose head is neither observed nor a target is omitted.
        """
        bindings = self._bind_body(rule)
        atom_columns = _list_body_columns(rule)
        if rule.head:
            bindings = _join_bindings(bindings, self._match_atom(rule.head, _HEAD_COLUMN)).sort(pl.all())
            atom_columns.append(_HEAD_COLUMN)
        return bindings.select(atom_columns).to_numpy().astype(np.int64)

    def ground_rules(self, rules: Sequence[WeightedRule]) -> list[GroundProgram]:
        """Return a program for each rule, with the distance to satisfaction max(0, truth(body) - truth(head))."""
        return [self._ground_rule(rule, rule_index) for rule_index, rule in enumerate(rules)]

    def _ground_rule(self, rule: WeightedRule, rule_index: int) -> GroundProgram:
        groundings = self.find_groundings(rule)
        groundings = groundings[(groundings >= self._observed_count).any(1)]
        target_mask = groundings >= self._observed_count
        atom_signs = [1] * len(rule.body)
        if rule.head:
            atom_signs.append(-1)
        signs = np.broadcast_to(atom_signs, groundings.shape)
        constants = (signs * self._truth_values[groundings] * ~target_mask).sum(1) - len(rule.body) + 1
        row_count = len(groundings)
        coefficients = sparse.build_matrix(
            np.nonzero(target_mask)[0],
            groundings[target_mask] - self._observed_count,
            signs[target_mask],
            (row_count, self._target_count),
        )
        return GroundProgram(
            coefficients, constants, np.full(row_count, rule_index), np.full(row_count, rule.is_squared)
        )

    def _match_atom(self, atom: Atom, index_column: str) -> pl.DataFrame:
        """Return the ground atoms that match `atom`: their index in `index_column`, and a column for each variable."""
        matches = self._atom_table.filter(relation=atom.relation)
        position_by_variable = {}
        for position, term in (("subject", atom.subject), ("object", atom.object)):
            if isinstance(term, str):
                position_by_variable[term] = position
            else:
                matches = matches.filter(pl.col(position) == term)
        if atom.subject == atom.object:
            matches = matches.filter(pl.col("subject") == pl.col("object"))
        return matches.select(**{index_column: "atom_index"}, **position_by_variable)

    def _bind_body(self, rule: WeightedRule) -> pl.DataFrame:
        """Return a row for each grounding of the body, with a column for each variable and each atom's index."""
        bindings, *pending = map(self._match_atom, rule.body, _list_body_columns(rule))
        while pending:
            # The atom that shares the most variables is joined next, to keep the intermediate result small.
            pending.sort(key=lambda matches: len(_list_shared_variables(bindings, matches)))
            matches = pending.pop()
            grounding_count = _count_joined_rows(bindings, matches)
            if grounding_count > MAX_GROUNDINGS:
                raise ResourceLimitError(
                    f"The rule {rule.text} has more than {MAX_GROUNDINGS:,} groundings: {grounding_count:,.0f}. "
                    "Make its conditions more selective."
                )
            bindings = _join_bindings(bindings, matches)
        variables = [column for column in bindings.columns if column.startswith(VARIABLE_PREFIX)]
        inequalities = [pl.col(left) != pl.col(right) for left, right in combinations(variables, 2)]
        if inequalities:
            bindings = bindings.filter(inequalities)
        return bindings.sort(pl.all())


def _list_body_columns(rule: WeightedRule) -> list[str]:
    return [f"body_atom_{index}" for index in range(len(rule.body))]


def _list_shared_variables(left: pl.DataFrame, right: pl.DataFrame) -> list[str]:
    return [column for column in right.columns if column in left.columns]


def _join_bindings(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    variables = _list_shared_variables(left, right)
    return left.join(right, on=variables) if variables else left.join(right, how="cross")


def _count_joined_rows(left: pl.DataFrame, right: pl.DataFrame) -> float:
    """Return the size of `_join_bindings(left, right)` without building it."""
    variables = _list_shared_variables(left, right)
    if not variables:
        return len(left) * len(right)
    group_sizes = left.group_by(variables).len().join(right.group_by(variables).len(), on=variables)
    return float((group_sizes["len"].cast(pl.Float64) * group_sizes["len_right"]).sum())
