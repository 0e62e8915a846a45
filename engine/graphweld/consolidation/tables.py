"""Builds the tables of a clustering."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from graphweld.consolidation import id_registry
from graphweld.consolidation.cluster_ids import compare_registries
from graphweld.consolidation.clustering import Clustering
from graphweld.consolidation.conflicts import find_open_conflicts
from graphweld.consolidation.fields import Field, assign_fields
from graphweld.consolidation.records import decode_objects
from graphweld.consolidation.rule_binding import FieldGroup, bind_rules
from graphweld.consolidation.settlements import SettlementIndex
from graphweld.consolidation.survivorship import SurvivingValues, select_surviving_values
from graphweld.consolidation.table_files import EntityTable
from graphweld.store.staleness import describe_staleness
from graphweld.tasks.survivorship_options import SurvivorshipRules

VALUE_SEPARATOR = " | "


class TableBuilder:
    def __init__(self, clustering: Clustering, rules: SurvivorshipRules) -> None:
        self.clustering = clustering
        self._rules = rules

    @cached_property
    def field_groups(self) -> list[FieldGroup]:
        return bind_rules(self.clustering, self._rules)

    @cached_property
    def surviving_values(self) -> SurvivingValues:
        values, notes = select_surviving_values(self.clustering, self.field_groups)
        return SurvivingValues(self.settlements.apply_to_values(values), notes + self.settlements.list_notes())

    @cached_property
    def settlements(self) -> SettlementIndex:
        return SettlementIndex(self.clustering)

    @cached_property
    def _registry(self) -> id_registry.StoredRegistry:
        return id_registry.read_registry(self.clustering)

    @cached_property
    def _registry_rows(self) -> pl.DataFrame:
        return id_registry.compute_current_rows(self.clustering, self._registry)

    @cached_property
    def records(self) -> pl.DataFrame:
        """`Clustering.records`, with `cluster_id`."""
        return self.clustering.records.with_columns(self._registry_rows["cluster_id"])

    def build_table(self, name: str) -> EntityTable:
        """`name` is clusters, entities, lineage, changes, conflicts or settlements."""
        builders = {
            "clusters": self._build_clusters,
            "entities": self._build_entities,
            "lineage": self._build_lineage,
            "changes": self._build_changes,
            "conflicts": self._build_conflicts,
            "settlements": self._build_settlements,
        }
        return builders[name]()

    def _build_clusters(self) -> EntityTable:
        fields = self.clustering.record_fields
        rows = self.records.sort("cluster", "record")
        cells = _pivot_values(assign_fields(self.clustering.raw_values, fields), "record", rows["record"], fields)
        return self._create_table(rows.select("cluster_id", "entity", "source").hstack(cells))

    def _build_entities(self) -> EntityTable:
        values, notes = self.surviving_values
        rows = self.records.group_by("cluster", "cluster_id", entity="canonical").len("record_count").sort("cluster")
        cells = _pivot_values(values, "cluster", rows["cluster"], self.clustering.entity_fields)
        return self._create_table(rows.drop("cluster").cast({"record_count": pl.Int64}).hstack(cells), notes)

    def _build_lineage(self) -> EntityTable:
        values, notes = self.surviving_values
        values = values.sort("cluster", "field", "text", "record")
        field_names = pl.Series([field.name for field in self.clustering.entity_fields], dtype=pl.String)
        frame = values.select(
            cluster_id=self.records["cluster_id"].gather(values["cluster"]),
            column=field_names.gather(values["field"]),
            value="text",
            source=self.records["source"].gather(values["record"]),
            entity=self.records["entity"].gather(values["record"]),
            rule="rule",
        )
        return self._create_table(frame, notes)

    def _build_changes(self) -> EntityTable:
        baseline = self._registry.read_baseline(self.clustering.database.store)
        return self._create_table(compare_registries(baseline, self._registry_rows))

    def _build_conflicts(self) -> EntityTable:
        return self._create_table(find_open_conflicts(self.clustering, self._rules, self.settlements))

    def _build_settlements(self) -> EntityTable:
        rows = []
        for settlement, status, record_by_cluster, _ in self.settlements.items:
            locations = [
                self.records.select("cluster_id", "entity").row(record) for record in record_by_cluster.values()
            ]
            for cluster_id, iri in locations or [(None, next(iter(settlement.snapshots), None))]:
                rows += [
                    (cluster_id, iri, cell.column_name, _format_terms(cell.terms), status, settlement.time)
                    for cell in settlement.cells
                ]
        schema = dict.fromkeys(["cluster_id", "entity", "column", "value", "status", "time"], pl.String)
        return self._create_table(pl.DataFrame(rows, schema, orient="row"))

    def _create_table(self, frame: pl.DataFrame, notes: Sequence[str] = ()) -> EntityTable:
        scope = self.clustering.scope
        staleness_notice = None
        if scope.is_merged_view:
            staleness_notice = describe_staleness(self.clustering.database.store)
        elif scope.run.stale:
            staleness_notice = f"The run {scope.run.id} is stale: a source has changed since it. Run align again."
        return EntityTable(frame, notes, staleness_notice)


def _format_terms(terms: list[str]) -> str | None:
    texts = decode_objects(pl.DataFrame({"object": terms}, {"object": pl.String}))["text"]
    return VALUE_SEPARATOR.join(texts.sort()) or None


def _pivot_values(values: pl.DataFrame, id_column: str, row_ids: pl.Series, fields: Sequence[Field]) -> list[pl.Series]:
    """Return a column for each field, with a row for each of `row_ids`. Several values are sorted and joined."""
    values = values.select("field", id_column, "text", has_siblings=pl.len().over("field", id_column) > 1)
    multiple_values = values.filter("has_siblings").unique().sort("text")
    joined_values = multiple_values.group_by("field", id_column).agg(pl.col("text").str.join(VALUE_SEPARATOR))
    cells = pl.concat([values.filter(~pl.col("has_siblings")).drop("has_siblings"), joined_values])
    cells_by_field = cells.partition_by("field", as_dict=True)
    rows = row_ids.to_frame(id_column)
    return [
        rows.join(cells_by_field.get((index,), cells.clear()), on=id_column, how="left", maintain_order="left")[
            "text"
        ].alias(field.name)
        for index, field in enumerate(fields)
    ]
