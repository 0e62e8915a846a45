"""Snapshots of the records that a person has seen, and the test of whether an IRI still holds such a record.

    snapshot = RecordReader(store).take_snapshot(iri)      # keep `snapshot.to_json()` with the person's input
    RecordReader(store).check_snapshot(iri, RecordSnapshot.from_json(text)) is RecordStatus.SAME

A record consists of the literal values of an IRI in one source, including those behind blank nodes.
"""

import json
from collections import defaultdict
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple, Self

import pyoxigraph as ox

from graphweld.rdf.vocabulary import get_local_name
from graphweld.store import provenance
from graphweld.store.quads import has_any_quad, iter_mentions
from graphweld.store.record_comparison import (
    MAX_COMPARED_VALUES,
    NAME_WEIGHT,
    WeightedValue,
    list_name_values,
    measure_agreement,
)
from graphweld.store.row_iris import is_row_iri
from graphweld.store.source_graphs import INFERRED_GRAPH_SUFFIX

MIN_AGREEMENT = 0.5  # the IRI is the same, so a tie counts as an edit
MAX_COUNTED_RECORDS = 20  # bounds the time to weight a value


class RecordStatus(StrEnum):
    """What has become of a record. The values are part of the store format."""

    SAME = "same"  # unchanged, or edited
    GONE = "gone"
    REPLACED = "replaced"  # its IRI now holds another record
    UNVERIFIED = "unverified"  # it is not known which record the person saw


class RecordSnapshot(NamedTuple):
    """A record as it was at one time. It has no values if the IRI is, for example, a column or only an object."""

    graph: str  # of the source that describes it
    values: list[WeightedValue]

    @classmethod
    def from_json(cls, text: str) -> Self:
        graph, values = json.loads(text)
        return cls(graph, [WeightedValue(*value) for value in values])

    def to_json(self) -> str:
        return json.dumps(self, ensure_ascii=False)

    def format_label(self) -> str:
        """Return the record's name and its rarest other values, for a person to recognize it."""
        rarest_first = sorted(self.values, key=lambda value: -value.weight)
        return ", ".join(islice(dict.fromkeys([*list_name_values(self.values), *(v.value for v in rarest_first)]), 3))


class _Record(NamedTuple):
    graph: ox.NamedNode
    quads: list[Any]  # those with a literal, except for the key of a row


class RecordReader:
    """Reads records from `store`. An instance is valid until a source changes."""

    def __init__(self, store: ox.Store) -> None:
        self._store = store
        sources = provenance.read_sources(store)
        self._graphs = [ox.NamedNode(source.graph) for source in sources]
        self._tables = [(ox.NamedNode(source.graph), table) for source in sources for table in source.tables]

    def contains_iri(self, iri: str) -> bool:
        """Return whether a source has `iri`. A row must be in its own table."""
        return self._read_record(iri, "") is not None

    def take_snapshot(self, iri: str) -> RecordSnapshot | None:
        """Return the current record of `iri`, or None if no source has the IRI."""
        record = self._read_record(iri, "")
        return record and self._create_snapshot(record)

    def check_snapshot(self, iri: str, snapshot: RecordSnapshot) -> RecordStatus:
        """Return whether `iri` still holds the record of `snapshot`, possibly edited."""
        record = self._read_record(iri, snapshot.graph)
        if record is None or (snapshot.values and not record.quads):
            return RecordStatus.GONE
        if not snapshot.values:
            return RecordStatus.SAME
        values_by_property = defaultdict(set)
        for quad in record.quads:
            values_by_property[get_local_name(quad.predicate.value)].add(quad.object.value)
        # An identifier with digits may be a serial number, which systems reuse.
        identifier_weight = 0 if any(map(str.isdigit, get_local_name(iri))) else NAME_WEIGHT
        agreement = measure_agreement(snapshot.values, values_by_property, identifier_weight)
        return RecordStatus.SAME if agreement >= MIN_AGREEMENT else RecordStatus.REPLACED

    def update_snapshot(self, iri: str, snapshot: RecordSnapshot) -> RecordSnapshot:
        """Return `snapshot` with the edits of its record, so that successive edits do not add up to a replacement.

        The record must have the status SAME. A property that it has lost keeps its last values.
        """
        record = self._read_record(iri, snapshot.graph)
        assert record
        current_cells = {(get_local_name(quad.predicate.value), quad.object.value) for quad in record.quads}
        if current_cells == {(value.property_name, value.value) for value in snapshot.values}:
            return snapshot
        current = self._create_snapshot(record)
        current_properties = {value.property_name for value in current.values}
        current_texts = {value.value for value in current.values}  # a renamed property is not a lost one
        lost_values = [
            value
            for value in snapshot.values
            if value.property_name not in current_properties and value.value not in current_texts
        ]
        return current._replace(values=sorted(current.values + lost_values))

    def _read_record(self, iri: str, preferred_graph: str) -> _Record | None:
        """Read a row from its table, and any other IRI from `preferred_graph` or else from its longest description."""
        node = ox.NamedNode(iri)
        for graph, table in self._tables:
            if is_row_iri(iri, table.row_namespace):
                if not has_any_quad(self._store.quads_for_pattern(node, None, None, graph)):
                    return None
                key_properties = {table.columns[name] for name in table.key_columns}
                quads = read_literal_quads(self._store, node, graph)
                return _Record(graph, [quad for quad in quads if quad.predicate.value not in key_properties])
        records = [_Record(graph, read_literal_quads(self._store, node, graph)) for graph in self._graphs]
        if described_records := [record for record in records if record.quads]:
            return max(described_records, key=lambda record: (record.graph.value == preferred_graph, len(record.quads)))
        for record in records:
            for graph in (record.graph, ox.NamedNode(record.graph.value + INFERRED_GRAPH_SUFFIX)):
                if has_any_quad(iter_mentions(self._store, node, graph)):
                    return record
        return None

    def _create_snapshot(self, record: _Record) -> RecordSnapshot:
        quads_by_property = defaultdict(list)
        for quad in record.quads:
            quads_by_property[get_local_name(quad.predicate.value)].append(quad)
        values = {
            WeightedValue(property_name, quad.object.value, round(1 / self._count_records(quad), 3))
            for property_name, quads in quads_by_property.items()
            for quad in sorted(quads, key=lambda quad: quad.object.value)[:MAX_COMPARED_VALUES]
        }
        return RecordSnapshot(record.graph.value, sorted(values))

    def _count_records(self, quad: ox.Quad) -> int:
        quads = self._store.quads_for_pattern(None, quad.predicate, quad.object, quad.graph_name)
        return sum(1 for _ in islice(quads, MAX_COUNTED_RECORDS))


def read_literal_quads(store: ox.Store, node: ox.NamedNode, graph: ox.NamedNode) -> list[Any]:
    """Return the quads of `graph` with a non-empty literal, of `node` and of the blank nodes that it reaches."""
    literal_quads = []
    subjects: list[Any] = [node]
    visited = set()
    for subject in subjects:
        for quad in store.quads_for_pattern(subject, None, None, graph):
            if isinstance(quad.object, ox.Literal) and quad.object.value:
                literal_quads.append(quad)
            elif isinstance(quad.object, ox.BlankNode) and quad.object not in visited:
                visited.add(quad.object)
                subjects.append(quad.object)
    return literal_quads
