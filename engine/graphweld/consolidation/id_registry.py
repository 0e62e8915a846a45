"""Stores the registry of `cluster_ids`, with one quad for each record, so that a run writes only what has changed.

Each scope has a graph. Its name starts with `VIEW_NAMESPACE`, which hides it from queries and exports.
"""

from typing import Any, NamedTuple

import polars as pl
import pyoxigraph as ox

from graphweld.consolidation.cluster_ids import REGISTRY_SCHEMA, assign_cluster_ids
from graphweld.consolidation.clustering import Clustering, get_clustering
from graphweld.consolidation.recent_decisions import RecentDecisions, find_recent_decisions, serialize_link_decisions
from graphweld.consolidation.record_contents import RecordContents
from graphweld.consolidation.scope import ClusterScope
from graphweld.consolidation.settlement_store import plan_snapshot_update
from graphweld.rdf.vocabulary import GW
from graphweld.store.database import Change, Database
from graphweld.store.default_graph import VIEW_NAMESPACE
from graphweld.store.quads import serialize_lines, serialize_properties

# These names are part of the store format. The subject of each quad is its graph.
_GRAPH_NAMESPACE = VIEW_NAMESPACE + "-clusters:"
_GENERATION = ox.NamedNode(GW + "clusterGeneration")  # counts the runs that have written any registry of the store
_DECISIONS = ox.NamedNode(GW + "clusterDecisions")  # those that the rows reflect
_ROW = ox.NamedNode(GW + "clusterMember")  # a row of the registry, the generation that wrote it, and an excerpt
_SUPERSEDED_ROW = ox.NamedNode(GW + "formerClusterMember")  # a row that the last run replaced or removed

_STORED_SCHEMA = pl.Schema([*REGISTRY_SCHEMA.items(), ("generation", pl.Int64), ("excerpt", pl.String)])
_SEPARATOR = " "  # only the last column may hold one, since the name of the source is stored in hexadecimal


class StoredRegistry(NamedTuple):
    """The registry of a scope. Until it has its own, a scope continues from the one that was written last."""

    graph: ox.NamedNode
    generation: int  # 0 if the scope has no registry of its own
    next_generation: int
    rows: pl.DataFrame  # with the columns `generation` and `excerpt`
    recent_decisions: RecentDecisions

    def read_baseline(self, store: ox.Store) -> pl.DataFrame:
        """Return the registry as it was before the scope's last run."""
        older_rows = self.rows.filter(pl.col("generation") < self.generation)
        return pl.concat([older_rows, _read_rows(store, self.graph, _SUPERSEDED_ROW)])


def read_registry(clustering: Clustering) -> StoredRegistry:
    store = clustering.database.store
    graph = ox.NamedNode(_GRAPH_NAMESPACE + clustering.scope.key)
    quads: Any = store.quads_for_pattern(None, _GENERATION, None)
    generation_by_graph = {
        quad.graph_name: int(quad.object.value) for quad in quads if quad.graph_name.value.startswith(_GRAPH_NAMESPACE)
    }
    next_generation = max(generation_by_graph.values(), default=0) + 1
    if graph in generation_by_graph:
        rows = _read_rows(store, graph, _ROW)
        return StoredRegistry(graph, generation_by_graph[graph], next_generation, rows, _find_decisions(store, graph))

    for other_graph in sorted(generation_by_graph, key=generation_by_graph.__getitem__, reverse=True):
        other_rows = _read_rows(store, other_graph, _ROW)
        rows = other_rows.filter(pl.col("source").is_in([source.name for source in clustering.scope.sources]))
        if len(rows):
            return StoredRegistry(graph, 0, next_generation, rows, _find_decisions(store, other_graph))
    return StoredRegistry(graph, 0, next_generation, pl.DataFrame(schema=_STORED_SCHEMA), RecentDecisions([], []))


def _find_decisions(store: ox.Store, graph: ox.NamedNode) -> RecentDecisions:
    quads: Any = store.quads_for_pattern(graph, _DECISIONS, None, graph)
    return find_recent_decisions(store, next(quads).object.value)


def compute_current_rows(clustering: Clustering, registry: StoredRegistry) -> pl.DataFrame:
    """Return the registry of the current clusters, with a row for each of `clustering.records`, in their order."""
    contents = RecordContents(clustering)
    records = clustering.records.with_columns(digest=contents.compute_digests())
    changed_records = records.join(registry.rows, on=["source", "entity"]).filter(
        pl.col("digest") != pl.col("digest_right")
    )
    is_replaced = pl.col("record").is_in(contents.find_replaced_records(changed_records))
    records = records.with_columns(is_replaced=is_replaced)
    return assign_cluster_ids(records, registry.rows, registry.next_generation, registry.recent_decisions)


def plan_registry_update(database: Database, scope: ClusterScope) -> Change:
    """Return the change that stores the ids of `scope`, to be committed together with its pending runs.

    It also updates the snapshots of the settlements.
    """
    store = database.store
    clustering = get_clustering(database, scope)
    registry = read_registry(clustering)
    rows = compute_current_rows(clustering, registry).with_columns(
        clustering.records["record"], generation=registry.next_generation
    )
    columns = REGISTRY_SCHEMA.names()
    superseded_rows = registry.rows
    if registry.generation:
        superseded_rows = registry.rows.join(rows, on=columns, how="anti")
        rows = rows.join(registry.rows, on=columns, how="anti")
    excerpts = RecordContents(clustering).create_excerpts(rows["record"])
    rows = rows.join(excerpts, on="record", how="left").with_columns(pl.col("excerpt").fill_null(""))

    graph = registry.graph
    obsolete_quads = [
        quad
        for predicate in (_GENERATION, _DECISIONS, _SUPERSEDED_ROW)
        for quad in store.quads_for_pattern(graph, predicate, None, graph)
    ]
    removed_quads = serialize_lines(obsolete_quads) + _serialize_rows(superseded_rows, graph, _ROW)
    added_quads = (
        _serialize_rows(rows, graph, _ROW)
        + _serialize_rows(superseded_rows.with_columns(excerpt=pl.lit("")), graph, _SUPERSEDED_ROW)
        + serialize_properties(
            graph.value,
            graph.value,
            (_GENERATION.value, registry.next_generation),
            (_DECISIONS.value, serialize_link_decisions(store)),
        )
    )
    change = plan_snapshot_update(store)
    change.removed_quads += removed_quads
    change.added_quad_blocks.append(added_quads.encode())
    return change


def _serialize_rows(rows: pl.DataFrame, graph: ox.NamedNode, predicate: ox.NamedNode) -> str:
    cells = rows.select(_STORED_SCHEMA.names()).with_columns(pl.col("source").cast(pl.Binary).bin.encode("hex"))
    literal = pl.concat_str(pl.all(), separator=_SEPARATOR)
    lines = pl.concat_str(pl.lit(f'{graph} {predicate} "'), literal, pl.lit(f'" {graph} .\n'))
    return cells.select(lines.str.join("")).item()


def _read_rows(store: ox.Store, graph: ox.NamedNode, predicate: ox.NamedNode) -> pl.DataFrame:
    quads: Any = store.quads_for_pattern(graph, predicate, None, graph)
    lines = pl.Series([quad.object.value for quad in quads], dtype=pl.String)
    cells = (
        lines.str.splitn(_SEPARATOR, len(_STORED_SCHEMA)).struct.rename_fields(_STORED_SCHEMA.names()).struct.unnest()
    )
    return cells.with_columns(pl.col("source").str.decode("hex")).cast(_STORED_SCHEMA).sort("serial")
