"""Instance-based schema matching: how often two columns of different sources agree in the records of one cluster."""

from typing import NamedTuple

import polars as pl

from graphweld.consolidation.comparison import add_comparison_keys

SAMPLED_CLUSTERS_PER_SOURCE = 150
MAX_VALUES_PER_CELL = 8
MIN_SHARED_VALUE_COUNT = 2  # distinct values; a single one may be equal by chance
_HASH_MULTIPLIER = 2_654_435_761  # of Knuth's multiplicative hash


class ColumnAgreement(NamedTuple):
    compared_count: int  # the clusters in which both columns have a value
    agreeing_count: int  # those in which they share one


class ColumnAgreements:
    """Compares the columns on a pseudo-random sample of the clusters that span several sources.

    `values` has the columns cluster, record, source_index, path, text and is_iri.
    """

    def __init__(self, records: pl.DataFrame, values: pl.DataFrame) -> None:
        linked_records = records.unique(["cluster", "source_index"], keep="first", maintain_order=True)
        linked_records = linked_records.filter(pl.col("cluster").is_duplicated())
        cluster_hash = pl.col("cluster").cast(pl.UInt64) * _HASH_MULTIPLIER % 2**32
        is_sampled = cluster_hash.rank("ordinal").over("source_index") <= SAMPLED_CLUSTERS_PER_SOURCE
        sampled_records = linked_records.join(linked_records.filter(is_sampled), on="cluster", how="semi")
        sample = values.join(sampled_records, on="record", how="semi").sort("record", "path", "text")
        sample = sample.filter(pl.int_range(pl.len()).over("record", "path") < MAX_VALUES_PER_CELL)
        self._sample = add_comparison_keys(sample, values).select("cluster", "source_index", "path", "key").unique()
        self._clusters_by_path = {
            path: set(clusters) for path, clusters in self._sample.group_by("path").agg("cluster").iter_rows()
        }
        shared_values = _join_sources(self._sample, ["cluster", "key"])
        counts = shared_values.group_by("path", "path_right").agg(pl.col("cluster", "key").n_unique())
        self._agreeing_counts = {(left, right): count for left, right, count, _ in counts.iter_rows()}
        self._candidate_pairs = counts.filter(pl.col("key") >= MIN_SHARED_VALUE_COUNT).select("path", "path_right")

    def get_agreement(self, left_path: int, right_path: int) -> ColumnAgreement:
        pair = min(left_path, right_path), max(left_path, right_path)
        left_clusters, right_clusters = (self._clusters_by_path.get(path, set()) for path in pair)
        return ColumnAgreement(len(left_clusters & right_clusters), self._agreeing_counts.get(pair, 0))

    def list_matching_pairs(self, min_kappa: float) -> list[tuple[int, int]]:
        """Return the pairs of paths whose agreement has a Cohen's kappa of at least `min_kappa`, the best first."""
        frequencies = self._sample.group_by("source_index", "path", "key").len()
        frequencies = frequencies.with_columns(proportion=pl.col("len") / pl.col("len").sum().over("path"))
        chance_agreements = (
            _join_sources(frequencies, ["key"])
            .join(self._candidate_pairs, on=["path", "path_right"], how="semi")
            .group_by("path", "path_right")
            .agg((pl.col("proportion") * pl.col("proportion_right")).sum())
        )
        scored_pairs = []
        for left_path, right_path, chance in chance_agreements.iter_rows():
            compared_count, agreeing_count = self.get_agreement(left_path, right_path)
            kappa = (agreeing_count / compared_count - chance) / (1 - chance)
            if kappa >= min_kappa:
                scored_pairs.append((-round(kappa, 9), left_path, right_path))
        return [(left_path, right_path) for _, left_path, right_path in sorted(scored_pairs)]


def _join_sources(rows: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Pair the rows that are equal in `columns`, with the earlier source on the left."""
    return rows.join(rows, on=columns).filter(pl.col("source_index") < pl.col("source_index_right"))
