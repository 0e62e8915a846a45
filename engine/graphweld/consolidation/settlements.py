"""Applies the stored settlements to the current clusters."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import polars as pl

from graphweld.consolidation.clustering import Clustering
from graphweld.consolidation.records import decode_objects
from graphweld.consolidation.settlement_store import SettledCell, Settlement, read_settlements
from graphweld.store.records import RecordReader, RecordStatus

SETTLED = "settled"  # the rule, and for a typed value the source, of a value that a person chose
ACTIVE = "active"

_STATUS_BY_RECORD_STATUS = {
    RecordStatus.GONE: "suspended: the record is gone",
    RecordStatus.REPLACED: "suspended: its key now holds another record",
}
_OUT_OF_SCOPE = "suspended: the record is in none of these clusters"
_SPLIT = "suspended: the records are no longer one cluster"
_COLUMN_REMOVED = "suspended: the column is gone"
_SUPERSEDED = "superseded by a later settlement"


class BoundSettlement(NamedTuple):
    settlement: Settlement
    status: str  # ACTIVE, or why it does not apply
    record_by_cluster: dict[int, int]  # the clusters that have one of its records
    cell_by_field: dict[int, SettledCell]


class SettlementIndex:
    """The settlements of a store, each with the clusters and the fields that it applies to."""

    def __init__(self, clustering: Clustering) -> None:
        self._clustering = clustering
        settlements = read_settlements(clustering.database.store)
        self.items = self._bind_settlements(settlements) if settlements else []

    def _bind_settlements(self, settlements: Sequence[Settlement]) -> list[BoundSettlement]:
        clustering = self._clustering
        reader = RecordReader(clustering.database.store)
        iris = [iri for settlement in settlements for iri in settlement.snapshots]
        records = clustering.records.filter(pl.col("entity").is_in(iris)).select("entity", "cluster", "record")
        location_by_iri = {iri: (cluster, record) for iri, cluster, record in records.reverse().iter_rows()}
        field_by_property = {
            clustering.columns[path].property_path: index
            for index, field in enumerate(clustering.entity_fields)
            for path in field.paths
        }
        settled_slots: set[tuple[int, int]] = set()
        items = []
        for settlement in reversed(settlements):
            record_statuses = settlement.check_records(reader)
            same_iris = [iri for iri, status in record_statuses.items() if status is RecordStatus.SAME]
            record_by_cluster = dict(location_by_iri[iri] for iri in reversed(same_iris) if iri in location_by_iri)
            cell_by_field: dict[int, SettledCell] = {}
            for cell in settlement.cells:
                if paths := [path for path in cell.property_paths if path in field_by_property]:
                    cell_by_field.setdefault(field_by_property[paths[0]], cell)
            slots = {(cluster, field) for cluster in record_by_cluster for field in cell_by_field}
            if not same_iris:
                status = _STATUS_BY_RECORD_STATUS[max(record_statuses.values())]
            elif not record_by_cluster:
                status = _OUT_OF_SCOPE
            elif settlement.is_typed and len(record_by_cluster) > 1:
                status = _SPLIT
            elif settlement.cells[0] not in cell_by_field.values():
                status = _COLUMN_REMOVED
            elif not settled_slots.isdisjoint(slots):
                status = _SUPERSEDED
            else:
                status = ACTIVE
                settled_slots |= slots
            items.append(BoundSettlement(settlement, status, record_by_cluster, cell_by_field))
        return items[::-1]

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A row for each settled field of a cluster. `record` had the value, unless `is_typed`."""
        rows = [
            (cluster, field, record, item.settlement.is_typed, cell.terms, cell.seen_texts)
            for item in self.items
            if item.status == ACTIVE
            for cluster, record in item.record_by_cluster.items()
            for field, cell in item.cell_by_field.items()
        ]
        schema = {"cluster": pl.UInt32, "field": pl.Int32, "record": pl.UInt32, "is_typed": pl.Boolean}
        lists = {"object": pl.List(pl.String), "seen_texts": pl.List(pl.String)}
        return pl.DataFrame(rows, {**schema, **lists}, orient="row")

    @cached_property
    def values(self) -> pl.DataFrame:
        """The settled values: cluster, field, object, text, is_iri, language, and `record`, or null if typed."""
        rows = self.cells.filter(pl.col("object").list.len() > 0).explode("object")
        rows = decode_objects(
            rows.select("cluster", "field", "object", record=pl.when(~pl.col("is_typed")).then("record"))
        )
        text = pl.col("text")
        return rows.with_columns(text=pl.when("is_iri").then(self._clustering.get_canonical_iris(text)).otherwise(text))

    @cached_property
    def reopened_slots(self) -> pl.DataFrame:
        """The settled (cluster, field) that have since got a value that the person has not seen."""
        values = self._clustering.values.filter(~pl.col("is_placeholder")).join(self.cells, on=["cluster", "field"])
        unseen_values = values.filter(~pl.col("seen_texts").list.contains(pl.col("original_text")))
        unseen_values = unseen_values.join(self.values, on=["cluster", "field", "text"], how="anti")
        return unseen_values.select("cluster", "field").unique()

    def apply_to_values(self, surviving_values: pl.DataFrame) -> pl.DataFrame:
        unsettled_values = surviving_values.join(self.cells, on=["cluster", "field"], how="anti")
        return pl.concat([unsettled_values, self.values.with_columns(rule=pl.lit(SETTLED))], how="diagonal")

    def list_notes(self) -> list[str]:
        notes = []
        if inactive_count := sum(item.status not in (ACTIVE, _OUT_OF_SCOPE) for item in self.items):
            notes.append(f"Settlements that do not apply: {inactive_count:,}. `settlements` lists them with the cause.")
        if self.items and (reopened_count := len(self.reopened_slots)):
            notes.append(f"Settled values that a newer value contradicts: {reopened_count:,}. `conflicts` lists them.")
        return notes
