"""Chooses the namespaces, classes and key columns of a source's tables. A new version keeps those of the stored one."""

from collections.abc import Mapping, Sequence
from itertools import count

from graphweld.conversion.key_inference import KEY_COLUMN_PATTERN, infer_key_column
from graphweld.conversion.row_identity import encode_keys
from graphweld.conversion.stored_version import StoredVersion
from graphweld.conversion.table_content import RowSet, TableContent
from graphweld.store.provenance import TableSchema
from graphweld.store.row_iris import extend_namespace, get_class_iri, get_column_iri

MIN_SHARED_FRACTION = 0.5  # of the columns of a renamed table, and of the values of a renamed key column


class TableLayout:
    """`namespaces` are by table name. `stored` is the version that `content` replaces, if there is one."""

    def __init__(self, content: TableContent, source_name: str, base: str, stored: StoredVersion | None) -> None:
        self._content = content
        self._source_name = source_name
        self._stored = stored
        self._stored_schemas = stored.source.tables if stored else ()
        self.namespaces = self._choose_namespaces(extend_namespace(base, source_name))

    def get_row_namespace(self, row_set: RowSet) -> str:
        return extend_namespace(self.namespaces[row_set.table.name], *row_set.path)

    def find_stored_schema(self, row_set: RowSet) -> TableSchema | None:
        row_namespace = self.get_row_namespace(row_set)
        return next((schema for schema in self._stored_schemas if schema.row_namespace == row_namespace), None)

    def create_schema(self, row_set: RowSet, requested_key: Sequence[str] = ()) -> TableSchema:
        namespace = self.namespaces[row_set.table.name]
        name = row_set.name if row_set.part or row_set.path else self._source_name
        stored_schema = self.find_stored_schema(row_set)
        return TableSchema(
            name=name,
            class_iri=stored_schema.class_iri if stored_schema else get_class_iri(namespace, name),
            key_columns=list(requested_key or self._choose_key_columns(row_set, stored_schema)),
            columns={column_name: get_column_iri(namespace, column_name) for column_name in row_set.column_names},
            part=row_set.part,
            namespace=namespace,
            row_namespace=self.get_row_namespace(row_set),
            digest=self._content.digest,
        )

    def _choose_namespaces(self, source_namespace: str) -> dict[str, str]:
        stored_namespaces = {schema.part: schema.namespace for schema in self._stored_schemas}
        parts = {table.name: self._content.get_part(table) for table in self._content.tables}
        namespaces = {name: stored_namespaces[part] for name, part in parts.items() if part in stored_namespaces}
        new_names = [name for name in parts if name not in namespaces]
        lost_parts = [part for part in stored_namespaces if part not in parts.values()]
        if len(new_names) == len(lost_parts) == 1 and (not namespaces or self._is_renamed(lost_parts[0], new_names[0])):
            return namespaces | {new_names[0]: stored_namespaces[lost_parts[0]]}
        for name in new_names:
            part = parts[name]
            segments = ([f"{part}-{number}" if number > 1 else part] if part else [] for number in count(1))
            candidates = (extend_namespace(source_namespace, *segment) for segment in segments)
            namespaces[name] = next(namespace for namespace in candidates if namespace not in namespaces.values())
        return namespaces

    def _is_renamed(self, stored_part: str, table_name: str) -> bool:
        return any(
            share_columns(schema, row_set)
            for schema in self._stored_schemas
            for row_set in self._content.row_sets
            if (schema.part, row_set.table.name) == (stored_part, table_name)
        )

    def _choose_key_columns(self, row_set: RowSet, stored_schema: TableSchema | None) -> list[str]:
        stored = self._stored
        # A table without rows had nothing to infer a key from.
        if stored and stored_schema and (stored_schema.key_columns or stored.has_instances(stored_schema.class_iri)):
            return self._find_stored_key(stored, row_set, stored_schema)
        if row_set.table.primary_key:
            return row_set.table.primary_key
        columns = [row_set.frame[name] for name in row_set.column_names]
        foreign_key_names = [name for foreign_key in row_set.table.foreign_keys for name in foreign_key.columns]
        key_column = infer_key_column(columns, row_set.name, foreign_key_names)
        return [key_column] if key_column else []

    @staticmethod
    def _find_stored_key(stored: StoredVersion, row_set: RowSet, schema: TableSchema) -> list[str]:
        """Find the key columns by name, or else a new column that has most of the keys in the stored IRIs."""
        names: Mapping[str, str] = {name.casefold(): name for name in row_set.column_names}
        key_columns = [
            name if name in row_set.column_names else names.get(name.casefold()) for name in schema.key_columns
        ]
        if key_columns and all(key_columns):
            return list(filter(None, key_columns))
        new_names = [name for name in row_set.column_names if name not in schema.columns]
        if not new_names:
            return []
        stored_keys = stored.list_rows(schema.row_namespace)["key"].drop_nulls()
        for new_name in sorted(new_names, key=lambda name: not KEY_COLUMN_PATTERN.search(name)):
            candidate = [name or new_name for name in key_columns] or [new_name]
            shared_count = stored_keys.is_in(encode_keys(row_set, candidate).implode()).sum()
            if shared_count > MIN_SHARED_FRACTION * len(stored_keys):
                return candidate
        return []


def share_columns(schema: TableSchema, row_set: RowSet) -> bool:
    """Return whether a stored table and a new one have mostly the same columns."""
    old_names = {name.casefold() for name in schema.columns}
    new_names = {name.casefold() for name in row_set.column_names}
    return len(old_names & new_names) >= MIN_SHARED_FRACTION * len(old_names | new_names)
