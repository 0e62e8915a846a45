"""Stores settlements: a person's choice of a value for a golden record, with the records that they saw."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, RESERVED_NAMESPACE
from graphweld.store.database import Change
from graphweld.store.provenance import PRIVATE_GRAPH, compute_fingerprint
from graphweld.store.quads import serialize_lines, serialize_properties
from graphweld.store.records import RecordReader, RecordSnapshot, RecordStatus

_SETTLEMENT = ox.NamedNode(GW + "settlement")


class SettledCell(NamedTuple):
    """The settled content of one field. The order of the fields is part of the store format."""

    column_name: str  # as it was shown
    property_paths: list[str]  # of the field's columns; the first that still exists identifies the field
    terms: list[str]  # the values in N-Triples syntax; none for an empty cell
    seen_texts: list[str]  # the cluster's values at the time


class Settlement(NamedTuple):
    """The order of the fields is part of the store format."""

    time: str  # in ISO 8601, in UTC
    cells: list[SettledCell]  # the named field, and then those that stay together with it
    snapshots: dict[str, str]  # by IRI: of the records that had the value, or of all if `is_typed`
    is_typed: bool  # no record had the value

    @property
    def iri(self) -> str:
        return f"{RESERVED_NAMESPACE}settlement:{compute_fingerprint(self.time, sorted(self.snapshots))}"

    def check_records(self, reader: RecordReader) -> dict[str, RecordStatus]:
        """Return what has become of each of the records, by IRI."""
        return {iri: reader.check_snapshot(iri, RecordSnapshot.from_json(text)) for iri, text in self.snapshots.items()}


def read_settlements(store: ox.Store) -> list[Settlement]:
    """Return the settlements, oldest first."""
    return sorted((_parse_settlement(quad) for quad in _list_quads(store)), key=lambda settlement: settlement.time)


def plan_settlement_update(store: ox.Store, removed: Iterable[Settlement], added: Iterable[Settlement]) -> Change:
    removed_iris = {settlement.iri for settlement in removed}
    removed_quads = serialize_lines(quad for quad in _list_quads(store) if quad.subject.value in removed_iris)
    added_quads = "".join(serialize_properties(item.iri, PRIVATE_GRAPH, (_SETTLEMENT.value, item)) for item in added)
    return Change(removed_quads=removed_quads, added_quad_blocks=[added_quads.encode()], changed_triples="")


def plan_snapshot_update(store: ox.Store) -> Change:
    """Bring the snapshots of edited records up to date, so that weeks of edits do not add up to a replacement."""
    reader = RecordReader(store)
    updated_settlements = []
    for settlement in read_settlements(store):
        snapshots = settlement.snapshots | {
            iri: reader.update_snapshot(iri, RecordSnapshot.from_json(settlement.snapshots[iri])).to_json()
            for iri, status in settlement.check_records(reader).items()
            if status is RecordStatus.SAME
        }
        if snapshots != settlement.snapshots:
            updated_settlements.append(settlement._replace(snapshots=snapshots))
    return plan_settlement_update(store, updated_settlements, updated_settlements)


def _list_quads(store: ox.Store) -> Sequence[Any]:
    return list(store.quads_for_pattern(None, _SETTLEMENT, None, ox.NamedNode(PRIVATE_GRAPH)))


def _parse_settlement(quad: Any) -> Settlement:
    time, cells, snapshots, is_typed = json.loads(quad.object.value)
    return Settlement(time, [SettledCell(*cell) for cell in cells], snapshots, is_typed)
