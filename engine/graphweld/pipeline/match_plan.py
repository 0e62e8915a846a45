"""Chooses the pairs of sources whose vocabularies `integrate` matches, so that their number stays linear."""

from collections.abc import Iterable, Iterator, Sequence

from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, get_local_name
from graphweld.statements import Statement, Status
from graphweld.store.provenance import TableSchema

MAX_PARTNER_COUNT = 3  # of one source; so up to four sources can be matched in all pairs


class MatchPlan:
    """Each source is matched with the first one. While it has unmatched terms, it is matched with further earlier ones.

    `schemas_by_source` is empty for an RDF source, which always counts as having unmatched terms.
    """

    def __init__(self, schemas_by_source: Sequence[Sequence[TableSchema]]) -> None:
        self._is_rdf = [not schemas for schemas in schemas_by_source]
        self._unmatched_columns = [
            {iri for schema in schemas for name, iri in schema.columns.items() if name not in schema.key_columns}
            for schemas in schemas_by_source
        ]

    def iter_pairs(self) -> Iterator[tuple[int, int]]:
        """Yield the indices of an earlier and a later source. Call `add_matches` after each pair."""
        for index in range(1, len(self._is_rdf)):
            yield 0, index
            partners = [partner for partner in range(1, index) if self._has_unmatched_terms(partner)]
            for _ in range(MAX_PARTNER_COUNT - 1):
                if not (partners and self._has_unmatched_terms(index)):
                    break
                shared_counts = [len(self._list_names(index) & self._list_names(partner)) for partner in partners]
                yield partners.pop(shared_counts.index(max(shared_counts))), index

    def add_matches(self, later_index: int, statements: Iterable[Statement]) -> None:
        """Record that the columns of the later source in `statements` are represented by those of an earlier one."""
        for statement in statements:
            if statement.status == Status.ASSERTED and statement.predicate in EQUIVALENCE_PREDICATES:
                self._unmatched_columns[later_index] -= {statement.subject, statement.object}

    def _has_unmatched_terms(self, index: int) -> bool:
        return self._is_rdf[index] or bool(self._unmatched_columns[index])

    def _list_names(self, index: int) -> set[str]:
        return {get_local_name(iri).casefold() for iri in self._unmatched_columns[index]}
