"""What the registry of cluster ids keeps of each record's content, to recognize the record in a later run."""

import hashlib
from collections import defaultdict

import polars as pl

from graphweld.consolidation.clustering import Clustering
from graphweld.store.record_comparison import WeightedValue, measure_agreement
from graphweld.store.records import MIN_AGREEMENT

# An excerpt has a record's rarest values, since those tell it from other records.
MAX_EXCERPT_VALUES = 8
MAX_EXCERPT_VALUE_LENGTH = 48

_DIGEST_BYTES = 8
_VALUE_SEPARATOR = "\x1e"
_PART_SEPARATOR = "\x1f"  # between a value's column name, its text and its frequency


class RecordContents:
    """The literals of the records of `clustering`, without their keys."""

    def __init__(self, clustering: Clustering) -> None:
        self._clustering = clustering
        key_paths = [path for path, column in enumerate(clustering.columns) if column.is_key]
        literals = clustering.raw_values.select("record", "path", "text", "is_iri")
        self._literals = literals.filter(~pl.col("is_iri"), ~pl.col("path").is_in(key_paths))

    def compute_digests(self) -> pl.Series:
        """Hash each record. The hashes of polars would differ between its versions."""
        contents = self._literals.group_by("record").agg("text")
        contents = contents.with_columns(pl.col("text").list.sort().list.join(_VALUE_SEPARATOR))
        records = self._clustering.records.join(contents, on="record", how="left", maintain_order="left")
        texts = records.select(pl.coalesce("text", "entity").cast(pl.Binary)).to_series().to_list()
        digests = [hashlib.blake2b(text, digest_size=_DIGEST_BYTES).hexdigest() for text in texts]
        return pl.Series(digests, dtype=pl.String)

    def create_excerpts(self, records: pl.Series) -> pl.DataFrame:
        """Return (record, excerpt) for those of `records` that have a literal."""
        literals = self._literals.with_columns(frequency=pl.len().over("path", "text"))
        rarest_first = self._shorten_values(literals, records).sort("frequency", "path", "text")
        parts = pl.concat_str("name", "text", "frequency", separator=_PART_SEPARATOR)
        excerpts = rarest_first.select("record", excerpt=parts).group_by("record").agg("excerpt")
        return excerpts.with_columns(pl.col("excerpt").list.head(MAX_EXCERPT_VALUES).list.join(_VALUE_SEPARATOR))

    def find_replaced_records(self, old_excerpts: pl.DataFrame) -> list[int]:
        """Return each `record` of `old_excerpts` that is not the one that its `excerpt` was made of."""
        values_by_record: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        literals = self._shorten_values(self._literals, old_excerpts["record"])
        for record, name, text in literals.select("record", "name", "text").iter_rows():
            values_by_record[record][name].append(text)
        return [
            record
            for record, excerpt in old_excerpts.select("record", "excerpt").iter_rows()
            if not _is_same_record(excerpt, values_by_record[record])
        ]

    def _shorten_values(self, literals: pl.DataFrame, records: pl.Series) -> pl.DataFrame:
        literals = literals.filter(pl.col("record").is_in(records.implode()))
        names = pl.Series([column.name for column in self._clustering.columns], dtype=pl.String)
        literals = literals.with_columns(
            pl.col("text").str.head(MAX_EXCERPT_VALUE_LENGTH), name=names.gather(literals["path"])
        )
        return literals.with_columns(pl.col("name", "text").str.replace_all(r'[\x00-\x1f"\\]', " "))


def _is_same_record(excerpt: str, values_by_name: dict[str, list[str]]) -> bool:
    """Where no value of the old record was its own, only its IRI can tell, and that is the same."""
    parts = (value.split(_PART_SEPARATOR) for value in excerpt.split(_VALUE_SEPARATOR) if value)
    old_values = [WeightedValue(name, text, 1 / int(frequency)) for name, text, frequency in parts]
    if all(value.weight < 1 for value in old_values):
        return True
    return measure_agreement(old_values, values_by_name) >= MIN_AGREEMENT
