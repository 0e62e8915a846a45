"""Records and retracts a settlement, from the arguments that a person gives."""

import polars as pl
import pyoxigraph as ox

from graphweld.consolidation.fields import get_canonical_property
from graphweld.consolidation.rule_binding import find_fields, find_source_indices
from graphweld.consolidation.settlement_store import SettledCell, Settlement, plan_settlement_update
from graphweld.consolidation.settlements import BoundSettlement
from graphweld.consolidation.tables import TableBuilder
from graphweld.errors import InputError, OptionError
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.store import provenance
from graphweld.store.records import RecordReader


def settle_conflict(builder: TableBuilder, entity: str, column: str, value: str | None, source: str | None) -> None:
    """Fix the golden value of one field of one cluster: `value`, or that of `source`. Raises InputError."""
    if (value is None) == (source is None):
        raise InputError(f"Give either a value or `source`; got {value=}, {source=}.")
    for name, text in (("column", column), ("value", value) if source is None else ("source", source)):
        _check_text(name, text)
    clustering = builder.clustering
    cluster = _find_cluster(builder, entity)
    if cluster is None:
        raise InputError(f"{entity} is neither the id of a cluster nor the IRI of one of its records.")
    field = _find_field(builder, column)
    cluster_values = clustering.values.filter(cluster=cluster).sort("record", "text")
    if source is None:
        chosen = cluster_values.filter(
            pl.col("field") == field, pl.lit(value).is_in(pl.concat_list("text", "original_text"))
        )
    else:
        chosen = _select_source_values(builder, cluster_values.filter(field=field), source, column)

    group_fields = next(group.fields for group in builder.field_groups if field in group.fields)
    companion_fields = [index for index in group_fields if index != field] if len(chosen) else []
    if companion_fields:  # of the records with this value, the most complete one supplies the whole group
        group_values = cluster_values.filter(pl.col("field").is_in(group_fields), ~pl.col("is_placeholder"))
        counts = group_values.join(chosen, on="record", how="semi").group_by("record").len()
        chosen = chosen.join(counts, on="record", how="left").sort(
            "len", "record", descending=[True, False], nulls_last=True
        )
        chosen = chosen.filter(record=chosen["record"][0])

    def create_cell(index: int, values: pl.DataFrame) -> SettledCell:
        paths = [*values["path"], *clustering.entity_fields[index].paths]
        return SettledCell(
            clustering.entity_fields[index].name,
            list(dict.fromkeys(clustering.columns[path].property_path for path in paths)),
            values.filter(pl.col("record") == pl.col("record").first())["object"].to_list(),
            cluster_values.filter(field=index)["original_text"].unique().sort().to_list(),
        )

    cells = [create_cell(field, chosen)]
    cells += [
        create_cell(index, cluster_values.filter(field=index, record=chosen["record"][0])) for index in companion_fields
    ]
    if chosen.is_empty() and value:
        cells[0].terms.append(_encode_typed_value(builder, field, value))
    iris = (chosen if len(chosen) else clustering.records.filter(cluster=cluster))["entity"]
    store = clustering.database.store
    reader = RecordReader(store)
    snapshots = {iri: snapshot.to_json() for iri in iris if (snapshot := reader.take_snapshot(iri))}
    time = provenance.get_current_time().isoformat(timespec="microseconds")
    settlement = Settlement(time, cells, snapshots, is_typed=chosen.is_empty())

    # A typed value in a group leaves the settled values of the other fields as they are.
    replaced = [
        item for item in builder.settlements.items if cluster in item.record_by_cluster and field in item.cell_by_field
    ]
    settled_fields = {field, *companion_fields}
    for item in replaced:
        kept_cells = {index: cell for index, cell in item.cell_by_field.items() if index not in settled_fields}
        cells += kept_cells.values()
        settled_fields |= kept_cells.keys()
    clustering.database.commit(plan_settlement_update(store, [item.settlement for item in replaced], [settlement]))


def retract_settlement(builder: TableBuilder, entity: str, column: str) -> None:
    """Remove the settlements of one field of one cluster, suspended ones included. Raises InputError if none."""
    cluster = _find_cluster(builder, entity)

    def is_named(item: BoundSettlement) -> bool:
        if cluster not in item.record_by_cluster and entity.strip("<>") not in item.settlement.snapshots:
            return False
        has_column_name = any(cell.column_name.casefold() == column.casefold() for cell in item.settlement.cells)
        return has_column_name or not item.cell_by_field.keys().isdisjoint(_list_fields(builder, column))

    settlements = [item.settlement for item in builder.settlements.items if is_named(item)]
    if not settlements:
        raise InputError(f"There is no settlement of {column} for {entity}.")
    database = builder.clustering.database
    database.commit(plan_settlement_update(database.store, settlements, []))


def _check_text(name: str, text: object) -> None:
    if not isinstance(text, str) or text != text.encode(errors="replace").decode():
        raise OptionError(name, "a string of valid Unicode", text)


def _find_cluster(builder: TableBuilder, entity: str) -> int | None:
    _check_text("entity", entity)
    is_iri = ":" in entity
    records = (
        builder.clustering.records.filter(entity=entity.strip("<>"))
        if is_iri
        else builder.records.filter(cluster_id=entity)
    )
    return next(iter(records["cluster"]), None)


def _list_fields(builder: TableBuilder, column: str) -> list[int]:
    """Return the field whose name or canonical property is `column`, or else those with a column of that name."""
    clustering = builder.clustering
    return [
        index
        for index, field in enumerate(clustering.entity_fields)
        if column
        in (field.name, get_canonical_property(clustering.columns[field.paths[0]], clustering.canonical_terms))
    ] or find_fields(clustering, [column])


def _find_field(builder: TableBuilder, column: str) -> int:
    field_names = [field.name for field in builder.clustering.entity_fields]
    indices = _list_fields(builder, column)
    if not indices:
        raise InputError(f"There is no column {column}. {suggest_similar_names(column, field_names)}.")
    if len(indices) > 1:
        raise InputError(
            f"The column {column} is ambiguous. Name one of {', '.join(field_names[index] for index in indices)}."
        )
    return indices[0]


def _select_source_values(builder: TableBuilder, values: pl.DataFrame, source: str, column: str) -> pl.DataFrame:
    """Return those of a cluster's `values` of one field that are of `source`: a source's name or a record's IRI."""
    source_indices = find_source_indices(builder.clustering.scope.sources, [source])
    chosen = values.filter(pl.col("source_index").is_in(source_indices) | (pl.col("entity") == source))
    if chosen.is_empty():
        source_names = builder.clustering.records["source"].gather(values["record"]).unique(maintain_order=True)
        expected = f"a source or a record that has a value of {column} in this cluster"
        raise OptionError("source", expected, source, f"These have one: {', '.join(source_names) or 'none'}.")
    if chosen.group_by("record").agg("text")["text"].n_unique() > 1:
        iris = ", ".join(chosen["entity"].unique(maintain_order=True))
        raise InputError(
            f"The records of {source} disagree on {column}. Give the value, or one of these as `source`: {iris}."
        )
    return chosen


def _encode_typed_value(builder: TableBuilder, field: int, value: str) -> str:
    """Return a literal, or an IRI if `value` is a record and the field holds references."""
    clustering = builder.clustering
    is_reference = clustering.values.filter(field=field)["is_iri"].any() and value in clustering.records["entity"]
    return str(ox.NamedNode(value) if is_reference else ox.Literal(value))
