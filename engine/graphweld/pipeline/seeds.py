"""Reads the option `seeds`: pairs that are known to be the same, and pairs that are known to differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from graphweld.errors import InputError
from graphweld.results.relations import RELATION_BY_PREDICATE, MappingRelation
from graphweld.results.result import read_result
from graphweld.runtime import files
from graphweld.statements import Statement


class Seeds(NamedTuple):
    """Sorted, distinct pairs of IRIs. A negative pair with `NO_TERM_FOUND` says that its other IRI has no match."""

    positive: Sequence[tuple[str, str]] = ()
    negative: Sequence[tuple[str, str]] = ()


NO_SEEDS = Seeds()


def read_seeds(source: Any) -> Seeds:
    """Read None, or what `read_result` takes. Raises InputError for a file or rows without seeds."""
    if source is None:
        return NO_SEEDS
    result = read_result(source)
    asserted = result.asserted
    positive_pairs = _select_pairs(asserted, MappingRelation.EQUIVALENT)
    negative_pairs = _select_pairs(asserted, MappingRelation.INCOMPATIBLE)
    negative_pairs |= _select_pairs(result.context.negations, MappingRelation.EQUIVALENT)
    negative_pairs |= _select_related_pairs(asserted, positive_pairs)
    if not (positive_pairs or negative_pairs) and (files.is_path(source) or len(result)):
        label = source if files.is_path(source) else "`seeds`"
        raise InputError(f"{label} holds no pairs that are asserted to be the same, or to be different.")
    return Seeds(sorted(positive_pairs), sorted(negative_pairs))


def _select_pairs(statements: Sequence[Statement], relation: MappingRelation) -> set[tuple[str, str]]:
    return {(item.subject, item.object) for item in statements if RELATION_BY_PREDICATE.get(item.predicate) is relation}


def _select_related_pairs(
    statements: Sequence[Statement], positive_pairs: set[tuple[str, str]]
) -> set[tuple[str, str]]:
    """Return the pairs whose subsumption or inversion rules out an equivalence. A mutual subsumption does not."""
    narrower_pairs = _select_pairs(statements, MappingRelation.NARROWER)
    narrower_pairs |= {(second, first) for first, second in _select_pairs(statements, MappingRelation.BROADER)}
    related_pairs = {(first, second) for first, second in narrower_pairs if (second, first) not in narrower_pairs}
    related_pairs |= _select_pairs(statements, MappingRelation.INVERSE)
    return {
        (first, second)
        for first, second in related_pairs
        if positive_pairs.isdisjoint([(first, second), (second, first)])
    }
