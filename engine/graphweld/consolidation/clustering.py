"""The clusters of a scope, with their records, values and fields."""

import weakref
from functools import cached_property

import polars as pl

from graphweld.consolidation import fields
from graphweld.consolidation.column_agreement import ColumnAgreements
from graphweld.consolidation.fields import Field, SourceColumn
from graphweld.consolidation.records import read_source_records
from graphweld.consolidation.scope import ClusterScope, compute_canonical_terms
from graphweld.features.placeholders import find_placeholders
from graphweld.features.sparql_frames import strip_angle_brackets
from graphweld.rdf.vocabulary import LABEL_PROPERTY_NAMES, OWL, RDF_TYPE
from graphweld.store import provenance
from graphweld.store.database import Database

# Columns that agree in fewer of their clusters hold different things, such as two numberings or two units.
MIN_AGREEING_PROPORTION = 0.2
# Agreeing values join two columns. More agreement is needed where a matcher has left them apart.
MIN_KAPPA = 0.5
MIN_KAPPA_AFTER_MATCHER = 0.75
MIN_LABEL_KAPPA = 0.1  # for two columns such as title and name, whose values often differ in wording


class Clustering:
    """Computes each part on first use. An instance is valid until a source, a run or a decision changes."""

    def __init__(self, database: Database, scope: ClusterScope) -> None:
        self._database_reference = weakref.ref(database)  # a strong one would keep it in the cache forever
        self.scope = scope
        self.source_records = [read_source_records(database, source) for source in scope.sources]

    @property
    def database(self) -> Database:
        database = self._database_reference()
        assert database, "the caller holds the database"
        return database

    @cached_property
    def canonical_terms(self) -> dict[str, str]:
        return compute_canonical_terms(self.database, self.scope)

    @cached_property
    def _canonical_iris(self) -> pl.DataFrame:
        columns = {"entity": list(self.canonical_terms), "canonical": list(self.canonical_terms.values())}
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).select(strip_angle_brackets(pl.all()))

    def get_canonical_iris(self, iris: pl.Expr) -> pl.Expr:
        return iris.replace(self._canonical_iris["entity"], self._canonical_iris["canonical"])

    @cached_property
    def records(self) -> pl.DataFrame:
        """One row for each entity of each source, by source and then by IRI, in which 9 precedes 10.

        `record` is the row's index, `canonical` the IRI of its cluster, and `cluster` the cluster's first record.
        """
        frames = [
            self._list_entities(index).to_frame("entity").with_columns(source_index=index, source=pl.lit(source.name))
            for index, source in enumerate(self.scope.sources)
        ]
        entity = pl.col("entity")
        records = pl.concat(frames).sort(
            "source_index", entity.str.strip_chars_end("0123456789"), entity.str.len_bytes(), entity
        )
        records = records.with_row_index("record").with_columns(canonical=self.get_canonical_iris(entity))
        return records.with_columns(cluster=pl.col("record").min().over("canonical"))

    def _list_entities(self, source_index: int) -> pl.Series:
        """Return the entities that a source describes, and the linked ones that are only values in all sources."""
        entities, values = self.source_records[source_index]
        objects = values.filter("is_iri", pl.col("predicate") != f"<{RDF_TYPE}>")["text"].unique()
        for other_records in self.source_records:
            objects = objects.filter(~objects.is_in(other_records.entities.implode()))
        linked_iris = pl.concat(self._canonical_iris.get_columns())
        return pl.concat([entities, objects.filter(objects.is_in(linked_iris.implode()))])

    @cached_property
    def columns(self) -> list[SourceColumn]:
        return fields.list_columns(self.scope.sources, self.source_records)

    @cached_property
    def raw_values(self) -> pl.DataFrame:
        """The columns of `SourceRecords.values`, with `source_index`, `record`, `cluster` and `path`."""
        paths = pl.DataFrame(
            [(column.source_index, column.property_path, path) for path, column in enumerate(self.columns)],
            {"source_index": pl.Int32, "property": pl.String, "path": pl.Int32},
            orient="row",
        )
        values = pl.concat(
            records.values.with_columns(source_index=index) for index, records in enumerate(self.source_records)
        )
        records = self.records.select("source_index", "entity", "record", "cluster")
        return values.join(records, on=["source_index", "entity"]).join(paths, on=["source_index", "property"])

    @cached_property
    def _canonical_values(self) -> pl.DataFrame:
        text = pl.col("text")
        values = self.raw_values.with_columns(original_text=text)
        references = values.filter("is_iri").with_columns(self.get_canonical_iris(text))
        literals = values.filter(~pl.col("is_iri"))
        stripped_literals = literals.select("path", text.str.strip_chars())
        placeholders = find_placeholders(stripped_literals).select("path", stripped="text", is_placeholder=True)
        literals = literals.with_columns(stripped=stripped_literals["text"])
        literals = literals.join(placeholders, on=["path", "stripped"], how="left").drop("stripped")
        values = pl.concat([literals, references], how="diagonal")
        return values.with_columns(pl.col("is_placeholder").fill_null(False))

    @cached_property
    def values(self) -> pl.DataFrame:
        """`raw_values` with canonical IRIs in `text`, and `original_text`, `is_placeholder` and `field`."""
        return fields.assign_fields(self._canonical_values, self.entity_fields)

    @cached_property
    def _agreements(self) -> ColumnAgreements:
        return ColumnAgreements(self.records, self._canonical_values.filter(~pl.col("is_placeholder")))

    def _is_disagreeing(self, left_path: int, right_path: int) -> bool:
        compared_count, agreeing_count = self._agreements.get_agreement(left_path, right_path)
        return agreeing_count < MIN_AGREEING_PROPORTION * compared_count

    @cached_property
    def record_fields(self) -> list[Field]:
        """The fields of the table of records.

        Columns are joined by asserted matches, then by equal names, and then by agreeing values. Where a matcher has
        left two columns apart, an equal name does not override values that disagree.
        """
        columns = self.columns
        pairs = fields.list_equal_name_pairs(columns)
        has_matcher = any(run.task == "match" for run in self.scope.linking_runs)
        if has_matcher:
            pairs = [pair for pair in pairs if columns[pair[0]].is_identifier or not self._is_disagreeing(*pair)]
        if len(self.scope.sources) > 1:
            pairs += self._agreements.list_matching_pairs(MIN_KAPPA_AFTER_MATCHER if has_matcher else MIN_KAPPA)
        label_paths = {path for path, column in enumerate(columns) if column.name.lower() in LABEL_PROPERTY_NAMES}
        if not has_matcher and len(self.scope.sources) > 1:
            pairs += filter(label_paths.issuperset, self._agreements.list_matching_pairs(MIN_LABEL_KAPPA))
        rejected_pairs = {
            frozenset((subject, object_))
            for (subject, predicate, object_), is_accepted in provenance.read_decisions(self.database.store).items()
            if predicate == OWL + "equivalentProperty" and not is_accepted
        }
        return fields.name_fields(columns, fields.group_columns(columns, self.canonical_terms, pairs, rejected_pairs))

    @cached_property
    def surrogate_paths(self) -> set[int]:
        """The identifiers that mean something only within their source: no other source's column agrees with them."""
        return {
            path
            for field in self.record_fields
            for path in field.paths
            if self.columns[path].is_identifier and not any(self._is_agreeing(path, other) for other in field.paths)
        }

    def _is_agreeing(self, left_path: int, right_path: int) -> bool:
        has_shared_value = self._agreements.get_agreement(left_path, right_path).agreeing_count > 0
        return has_shared_value and not self._is_disagreeing(left_path, right_path)

    @cached_property
    def entity_fields(self) -> list[Field]:
        """The fields of the table of entities: `record_fields`, with a field of its own for each surrogate key."""
        groups = []
        for field in self.record_fields:
            groups += [[path] for path in field.paths if path in self.surrogate_paths]
            if shared_paths := [path for path in field.paths if path not in self.surrogate_paths]:
                groups.append(shared_paths)
        return fields.name_fields(self.columns, groups)


# One command often assigns the ids, writes the tables and finds the conflicts of the same clustering.
_CLUSTERING_CACHE: weakref.WeakKeyDictionary[Database, tuple[object, Clustering]] = weakref.WeakKeyDictionary()


def get_clustering(database: Database, scope: ClusterScope) -> Clustering:
    """Return the clustering of `scope`: the last one of `database` if none of its inputs has changed."""
    inputs = (
        scope.run.id,
        sorted((run.id, run.ended, run.stale) for run in scope.linking_runs),
        [(source.graph, source.version, source.loaded) for source in scope.sources],
        provenance.read_decisions(database.store),
    )
    if database not in _CLUSTERING_CACHE or _CLUSTERING_CACHE[database][0] != inputs:
        _CLUSTERING_CACHE[database] = inputs, Clustering(database, scope)
    clustering = _CLUSTERING_CACHE[database][1]
    clustering.scope = scope  # its pending runs may have been stored since
    return clustering
