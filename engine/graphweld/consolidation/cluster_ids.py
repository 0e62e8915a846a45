"""Cluster ids that are stable across runs.

Every record has an id of its own and a seniority, and a cluster has the id of its most senior record. So a merge keeps
the older id, a split leaves the id with that record, and undoing either restores the ids. When the senior record is
deleted, the next one of its cluster inherits the id. The ids depend only on the registry of the last run and on the
current clusters, so a decision changes them at once, and needs no write.
"""

import hashlib
from collections.abc import Sequence

import polars as pl

from graphweld.consolidation.recent_decisions import RecentDecisions
from graphweld.statements import find_connected_components

# One row for each record. The order and the meaning of the columns are part of the store format.
REGISTRY_SCHEMA = pl.Schema(
    {
        "source": pl.String,
        "entity": pl.String,
        "serial": pl.Int64,  # identifies the record, also after its IRI has changed
        "seniority": pl.Int64,  # the lowest is the most senior
        "record_id": pl.String,
        "cluster_id": pl.String,
        "digest": pl.String,  # of the record's values
    }
)
_ID_BYTES = 8
_SERIALS_PER_GENERATION = 10**10


def assign_cluster_ids(
    records: pl.DataFrame, previous: pl.DataFrame, generation: int, decisions: RecentDecisions
) -> pl.DataFrame:
    """Return the registry for `records` (source, entity, digest, is_replaced, canonical), in their order.

    `previous` is the registry of the last run, and `is_replaced` says that an IRI held another record then. New
    records are less senior than the previous ones, in the order of `records`.
    `generation` must be new, so that an IRI that returns for another record does not get its former id.
    """
    records = records.with_row_index("index")
    matches = _match_records(records, previous)
    records = records.join(matches, on="index", how="left")
    identities = _pass_on_deleted_ids(previous, records.select("serial", "canonical").drop_nulls(), decisions)
    records = records.join(identities, on="serial", how="left").sort("index")

    new_records = records.filter(pl.col("serial").is_null())
    serials = pl.int_range(pl.len(), dtype=pl.Int64) + generation * _SERIALS_PER_GENERATION
    record_ids = [_create_id(generation, *names) for names in new_records.select("source", "entity").iter_rows()]
    new_records = new_records.with_columns(
        serial=serials, seniority=serials, record_id=pl.Series(record_ids, dtype=pl.String)
    )
    records = pl.concat([records.filter(pl.col("serial").is_not_null()), new_records])
    cluster_ids = (
        records.sort("seniority").unique("canonical", keep="first").select("canonical", cluster_id="record_id")
    )
    return records.join(cluster_ids, on="canonical").sort("index").select(REGISTRY_SCHEMA.names())


def _create_id(generation: int, source_name: str, entity: str) -> str:
    """The leading letter keeps a spreadsheet from reading the id as a number."""
    return "c" + hashlib.blake2b(f"{generation} {source_name} {entity}".encode(), digest_size=_ID_BYTES).hexdigest()


def _match_records(records: pl.DataFrame, previous: pl.DataFrame) -> pl.DataFrame:
    """Return (index, serial) for each of `records` that is a record of `previous`."""
    unchanged_pairs = records.join(previous, on=["source", "entity", "digest"]).select("index", "serial")
    if len(unchanged_pairs) in (len(records), len(previous)):
        return unchanged_pairs
    is_distinct = pl.len().over("source", "digest") == 1
    unmatched = records.with_columns(is_distinct=is_distinct)
    candidates = previous.with_columns(is_distinct=is_distinct, is_replaced=False)
    is_source_removed = ~pl.col("source").is_in(records["source"].unique().implode())
    passes = (
        (["source", "digest", "is_distinct"], pl.col("is_distinct")),  # under another key
        (["source", "entity", "is_replaced"], pl.lit(True)),  # edited
        (["digest"], is_source_removed),  # in a source with another name
    )
    matches = [unchanged_pairs]
    for columns, condition in passes:
        unmatched = unmatched.join(matches[-1], on="index", how="anti", maintain_order="left")
        candidates = candidates.join(matches[-1], on="serial", how="anti", maintain_order="left")
        occurrence = pl.int_range(pl.len()).over(columns).alias("occurrence")
        eligible = candidates.filter(condition).select(*columns, "serial", occurrence)
        pairs = unmatched.with_columns(occurrence).join(eligible, on=[*columns, "occurrence"]).select("index", "serial")
        matches.append(pairs)
    return pl.concat(matches)


def _pass_on_deleted_ids(
    previous: pl.DataFrame, kept_records: pl.DataFrame, decisions: RecentDecisions
) -> pl.DataFrame:
    """Return the identity of each of `kept_records` (serial, canonical).

    Where a cluster has lost its senior record, the next one gets its id. A record that a person may have separated from
    that cluster is no heir, since the id would pass to another entity.
    """
    previous = _join_clusters(previous, decisions.joined_pairs)
    previous = previous.with_columns(cluster_seniority=pl.col("seniority").min().over("cluster_id"))
    kept = previous.join(kept_records, on="serial")
    separated_iris = [iri for pair in decisions.separated_pairs for iri in pair]
    is_eligible = ~pl.col("entity").is_in(separated_iris).any().over("canonical")
    kept = kept.with_columns(eligible_seniority=pl.when(is_eligible).then("seniority"))
    has_lost_senior = pl.col("seniority").min().over("cluster_id") != pl.col("cluster_seniority")
    is_heir = has_lost_senior & (pl.col("seniority") == pl.col("eligible_seniority").min().over("cluster_id"))
    return kept.select(
        "serial",
        seniority=pl.when(is_heir).then("cluster_seniority").otherwise("seniority"),
        record_id=pl.when(is_heir).then("cluster_id").otherwise("record_id"),
    )


def _join_clusters(registry: pl.DataFrame, iri_pairs: Sequence[tuple[str, str]]) -> pl.DataFrame:
    """Merge the clusters of each pair of records, under the id of the most senior one."""
    ends = registry.filter(pl.col("entity").is_in([iri for pair in iri_pairs for iri in pair]))
    id_by_iri = dict(ends.select("entity", "cluster_id").iter_rows())
    seniors = registry.join(ends, on="cluster_id", how="semi").group_by("cluster_id").agg(pl.min("seniority"))
    seniority_by_id = dict(seniors.iter_rows())
    id_pairs = [(id_by_iri[left], id_by_iri[right]) for left, right in iri_pairs if id_by_iri.keys() >= {left, right}]
    new_ids: dict[str, str] = {}
    for cluster_ids in find_connected_components(id_pairs):
        new_ids |= dict.fromkeys(cluster_ids, min(cluster_ids, key=seniority_by_id.__getitem__))
    return registry.with_columns(pl.col("cluster_id").replace(new_ids))


def compare_registries(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    """Return (change, cluster_id, previous_id) for the clusters that are new, merged, split or removed.

    `merged` and `split` have a row for each pair of a previous and a current cluster that share a record and differ in
    their id. Records that moved from one cluster to another are both.
    """
    pairs = (
        after.select("serial", "cluster_id")
        .join(before.select("serial", previous_id="cluster_id"), on="serial", how="full")
        .select("cluster_id", "previous_id")
        .unique()
    )
    current_id = pl.col("cluster_id")
    previous_id = pl.col("previous_id")
    has_existed = current_id.is_in(before["cluster_id"].implode())
    still_exists = previous_id.is_in(after["cluster_id"].implode())
    is_merged = has_existed | (previous_id.count().over("cluster_id") > 1)
    is_split = still_exists | ~is_merged | (current_id.count().over("previous_id") > 1)
    is_moved = current_id != previous_id
    changes = {
        "new": ~has_existed & (previous_id.count().over("cluster_id") == 0),
        "merged": is_moved & is_merged,
        "split": is_moved & is_split,
        "removed": ~still_exists & (current_id.count().over("previous_id") == 0),
    }
    return pl.concat(
        pairs.filter(condition).select(pl.lit(change).alias("change"), pl.all()).sort("cluster_id", "previous_id")
        for change, condition in changes.items()
    )
