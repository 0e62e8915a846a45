"""Combines entity graphs into one, in which the members of a cluster are a single entity with all their values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from graphweld.alignment.features import EntityGraph
from graphweld.features.sparql_frames import encode_ids

MAX_POOLED_VALUES = 2  # of one field of a cluster, unless a single member has more


class PoolPart(NamedTuple):
    """A graph, and the names that its entities and fields have in the pool."""

    graph: EntityGraph
    iris: pl.Series  # for each entity; null omits it
    fields: pl.Series  # for each field


def pool_graphs(parts: Sequence[PoolPart], key_fields: Sequence[str] = ()) -> EntityGraph:
    """Merge the entities and the fields that have equal names in `parts`.

    A cluster keeps its most frequent values, so comparing it costs no more however many members it has. It keeps one
    value of each of `key_fields`, which therefore remain recognizable as keys.
    """
    graphs = [part.graph for part in parts]
    iris = _list_distinct([part.iris for part in parts])
    entity_ids = [encode_ids(part.iris, iris) for part in parts]
    relations = _list_distinct([graph.relations for graph in graphs])
    classes = _list_distinct([graph.classes for graph in graphs])
    # A field that was renamed to the names stays listed, since it determines which other fields may be names.
    fields = _list_distinct([part.fields for part in parts] + [p.graph.fields.filter(p.fields == "") for p in parts])

    entities = []
    edges = []
    types = []
    for graph, ids in zip(graphs, entity_ids, strict=True):
        columns = {"linkable": graph.linkable_mask, "described": graph.described_mask, "label": graph.labels}
        entities.append(pl.DataFrame({"entity": ids, **columns}))
        relation_ids = encode_ids(graph.relations, relations)[graph.edges["relation"]]
        edges.append(
            pl.DataFrame({"head": ids[graph.edges["head"]], "relation": relation_ids, "tail": ids[graph.edges["tail"]]})
        )
        class_ids = encode_ids(graph.classes, classes)[graph.types["class"]]
        types.append(pl.DataFrame({"entity": ids[graph.types["entity"]], "class": class_ids}))
    summary = pl.concat(entities).drop_nulls("entity").group_by("entity")
    columns_by_entity = summary.agg(pl.all("linkable"), pl.any("described"), pl.col("label").drop_nulls().first())
    columns_by_entity = columns_by_entity.sort("entity")
    values, literals = _pool_values(parts, entity_ids, fields, key_fields)
    return EntityGraph(
        iris=iris,
        linkable_mask=columns_by_entity["linkable"].to_numpy(),
        described_mask=columns_by_entity["described"].to_numpy(),
        labels=columns_by_entity["label"],
        edges=pl.concat(edges).drop_nulls().unique().sort(pl.all()),
        relations=relations,
        types=pl.concat(types).drop_nulls().unique().sort(pl.all()),
        classes=classes,
        subclass_pairs=[pair for graph in graphs for pair in graph.subclass_pairs],
        values=values,
        literals=literals,
        fields=fields,
        identity_statements=pl.concat(_rename_iris(part.graph.identity_statements, part) for part in parts),
        distinct_groups=pl.concat(_rename_iris(part.graph.distinct_groups, part) for part in parts),
        blank_record_count=sum(graph.blank_record_count for graph in graphs),
        declaration_hash=graphs[0].declaration_hash,
    )


def select_entities(graph: EntityGraph, entity_mask: np.ndarray) -> EntityGraph:
    """Return the subgraph of the entities in `entity_mask`."""
    iris = pl.select(pl.when(pl.Series(entity_mask)).then(graph.iris)).to_series()
    return pool_graphs([PoolPart(graph, iris, graph.fields)])


def _list_distinct(names: list[pl.Series]) -> pl.Series:
    return pl.concat([series.alias("") for series in names]).drop_nulls().unique().sort()


def _pool_values(
    parts: Sequence[PoolPart], entity_ids: list[pl.Series], fields: pl.Series, key_fields: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `EntityGraph.values` and `EntityGraph.literals`."""
    literals = pl.concat(part.graph.literals for part in parts)
    tables = []
    literal_offset = 0
    for part, ids in zip(parts, entity_ids, strict=True):
        rows = part.graph.values
        tables.append(
            rows.select(
                entity=ids[rows["entity"]],
                field=encode_ids(part.fields, fields)[rows["field"]],
                depth="depth",
                literal=pl.col("literal") + literal_offset,
                member_value_count=pl.len().over("entity", "field"),
            ).drop_nulls()
        )
        literal_offset += len(part.graph.literals)
    rows = pl.concat(tables)
    rows = rows.with_columns(literals["canonical_form"][rows["literal"]])
    rows = rows.group_by("entity", "field", "canonical_form").agg(
        pl.min("depth", "literal"), pl.max("member_value_count"), frequency=pl.len()
    )
    is_key = pl.col("field").is_in(fields.is_in(list(key_fields)).arg_true().cast(pl.Int32).implode())
    max_count = pl.when(is_key).then(1).otherwise(pl.max("member_value_count").clip(MAX_POOLED_VALUES))
    rows = rows.sort("frequency", "literal", "entity", "field", descending=[True, False, False, False])
    rows = rows.filter((pl.int_range(pl.len()) < max_count).over("entity", "field"))
    literal_ids = rows["literal"].unique().sort()
    values = rows.select("entity", "field", "depth", literal=pl.col("literal").rank("dense") - 1)
    return values, literals[literal_ids]


def _rename_iris(table: pl.DataFrame, part: PoolPart) -> pl.DataFrame:
    """Rename the entities in `identity_statements` or `distinct_groups`. An omitted entity keeps its IRI."""
    if table.is_empty():
        return table
    iris = pl.col("^(subject|object|member)$")
    return table.with_columns(iris.replace(part.graph.iris, part.iris.fill_null(part.graph.iris)))
