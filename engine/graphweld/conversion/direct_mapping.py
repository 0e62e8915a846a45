"""The direct mapping, by which every task accepts a table: an entity for each row, and a property for each column."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from graphweld.conversion.rml.batches import Batch, FlatBatch, NestedBatch
from graphweld.conversion.rml.conversion import MappingExecutor
from graphweld.conversion.rml.definitions import (
    JoinCondition,
    LogicalSource,
    PredicateObjectMap,
    RmlMapping,
    TermMap,
    TriplesMap,
)
from graphweld.conversion.table_content import RowSet, TableContent, is_scalar_list, list_child_paths
from graphweld.rdf.vocabulary import RDF_TYPE
from graphweld.store.provenance import TableSchema
from graphweld.store.row_iris import get_column_iri, get_link_iri
from graphweld.tables.nested import VALUES_COLUMN, ColumnPath, NestedTable, get_row_index_column
from graphweld.tables.table import DATATYPE_PREFIX, Table

_SUBJECT_COLUMN = "\x1fsubject"  # the IRI of a row, or the id of its blank node


class IdentifiedRows(NamedTuple):
    schema: TableSchema
    iris: pl.Series


def map_tables(
    content: TableContent, namespaces: Mapping[str, str], identified_rows: Mapping[RowSet, IdentifiedRows]
) -> bytes:
    """Convert `content` to N-Triples. `namespaces` are by table name.

    The label of a blank node depends only on the row that it is nested in and on its position there.
    """
    builder = _DirectMappingBuilder(namespaces, identified_rows)
    for row_set in content.row_sets:
        if row_set.nested_table is None:
            builder.add_flat_table(row_set)
    for table in content.tables:
        if table.name in content.documents:
            builder.add_document(table, content.documents[table.name])
        builder.add_foreign_keys(table, content.tables)
    mapping = RmlMapping("", builder.triples_maps)
    executor = MappingExecutor(mapping, lambda logical_source: iter([builder.batches[logical_source]]), base=None)
    return b"".join(executor.generate_nquads())


class _DirectMappingBuilder:
    """Generates the triples maps for the tables of one source, and one batch for each table."""

    def __init__(self, namespaces: Mapping[str, str], identified_rows: Mapping[RowSet, IdentifiedRows]) -> None:
        self.batches: dict[LogicalSource, Batch] = {}
        self.triples_maps: dict[str, TriplesMap] = {}
        self._namespaces = namespaces
        self._rows_by_path = {(row_set.table.name, row_set.path): rows for row_set, rows in identified_rows.items()}

    def add_flat_table(self, row_set: RowSet) -> None:
        table = row_set.table
        schema, iris = self._rows_by_path[table.name, ()]
        property_maps = [
            _create_type_map(schema),
            *(self._create_column_map(table, name, name) for name in table.columns),
        ]
        logical_source = LogicalSource(table.name)
        self.triples_maps[table.name] = TriplesMap(logical_source, _create_iri_map(_SUBJECT_COLUMN), property_maps)
        frame = row_set.frame.hstack([iris.alias(_SUBJECT_COLUMN)])
        column_names = [*table.columns, _SUBJECT_COLUMN]
        self.batches[logical_source] = FlatBatch(table.label, column_names, frame, 0, logical_source)

    def add_foreign_keys(self, table: Table, tables: list[Table]) -> None:
        """A foreign key is skipped if its parent table, or one of its parent columns, is not in the source."""
        for foreign_key in table.foreign_keys:
            parent_name = foreign_key.parent_table.lower()
            parents = sorted(tables, key=lambda candidate: candidate.name != foreign_key.parent_table)
            parent = next((candidate for candidate in parents if candidate.name.lower() == parent_name), None)
            if parent is None:
                continue
            parent_columns = foreign_key.parent_columns or parent.primary_key
            is_known = {name.lower() for name in parent_columns} <= {name.lower() for name in parent.columns}
            if not is_known or len(parent_columns) != len(foreign_key.columns):
                continue
            join_conditions = [
                JoinCondition(TermMap.from_reference(column), TermMap.from_reference(parent_column))
                for column, parent_column in zip(foreign_key.columns, parent_columns, strict=True)
            ]
            predicate = TermMap.from_constant(get_link_iri(self._namespaces[table.name], foreign_key.columns))
            link_map = PredicateObjectMap(predicate, parent_name=parent.name, join_conditions=join_conditions)
            self.triples_maps[table.name].predicate_object_maps.append(link_map)

    def add_document(self, table: Table, nested_table: NestedTable) -> None:
        self._add_nested_level(table, nested_table, (), is_inside_row=False)
        self.batches[LogicalSource(table.name)] = NestedBatch(table.label, nested_table)

    def _create_predicate_map(self, table: Table, column_name: str) -> TermMap:
        return TermMap.from_constant(get_column_iri(self._namespaces[table.name], column_name))

    def _create_column_map(self, table: Table, column_name: str, reference: str) -> PredicateObjectMap:
        return PredicateObjectMap(self._create_predicate_map(table, column_name), TermMap.from_reference(reference))

    def _add_nested_level(self, table: Table, nested_table: NestedTable, path: ColumnPath, is_inside_row: bool) -> None:
        """Add the triples maps of the nested table at `path` and of its descendants.

        The rows of the outermost lists are entities with IRIs. Their descendants and wrappers are blank nodes.
        """

        def register_column(column_path: ColumnPath) -> str:
            reference = repr(column_path)  # a dotted name may be ambiguous
            nested_table.columns[reference] = column_path
            return reference

        column_names = nested_table.list_column_names(path)
        property_maps = [self._create_column_map(table, name, register_column((*path, name))) for name in column_names]
        subject_reference = register_column((*path, _SUBJECT_COLUMN))
        rows = self._rows_by_path.get((table.name, path))
        if rows:
            subjects = rows.iris
            subject_map = _create_iri_map(subject_reference)
            property_maps.insert(0, _create_type_map(rows.schema))
        else:
            subjects = _compute_blank_node_ids(nested_table, path, self._namespaces[table.name])
            subject_map = TermMap("BlankNode", ("", subject_reference, ""))
        no_datatypes = pl.repeat(None, len(subjects), dtype=pl.String, eager=True)
        nested_table.frames[path] = nested_table.frames[path].hstack(
            [subjects.alias(_SUBJECT_COLUMN), no_datatypes.alias(DATATYPE_PREFIX + _SUBJECT_COLUMN)]
        )

        is_inside_row = is_inside_row or rows is not None
        for child_path in list_child_paths(nested_table, path):
            if is_scalar_list(nested_table, child_path):
                reference = register_column((*child_path, VALUES_COLUMN))
                property_maps.append(self._create_column_map(table, child_path[-1], reference))
                continue
            self._add_nested_level(table, nested_table, child_path, is_inside_row)
            if is_inside_row:
                predicate = self._create_predicate_map(table, child_path[-1])
                property_maps.append(PredicateObjectMap(predicate, parent_name=repr((table.name, child_path))))
        self.triples_maps[repr((table.name, path))] = TriplesMap(LogicalSource(table.name), subject_map, property_maps)


def _create_iri_map(reference: str) -> TermMap:
    return TermMap("UnsafeIRI", ("", reference, ""))  # the IRIs are valid by construction


def _create_type_map(schema: TableSchema) -> PredicateObjectMap:
    return PredicateObjectMap(TermMap.from_constant(RDF_TYPE), TermMap.from_constant(schema.class_iri))


def _compute_blank_node_ids(nested_table: NestedTable, path: ColumnPath, namespace: str) -> pl.Series:
    """Hash the subject of each row's parent, `path`, and the row's position among its siblings."""
    frame = nested_table.frames[path]
    if path:
        parents = nested_table.frames[path[:-1]][_SUBJECT_COLUMN].gather(frame[get_row_index_column(path[:-1])])
    else:
        parents = pl.repeat(namespace, len(frame), eager=True)
    position = pl.col("parent").cum_count().over("parent")
    node_id = pl.concat_str("parent", pl.lit(repr(path)), position).hash().cast(pl.String)
    return parents.to_frame("parent").select(node_id).to_series()
