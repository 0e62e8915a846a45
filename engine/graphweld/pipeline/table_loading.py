"""Stores tables as a source, writing only what differs from its stored version."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl
import pyoxigraph as ox

from graphweld.conversion.direct_mapping import IdentifiedRows, map_tables
from graphweld.conversion.row_identity import assign_row_iris, describe_keys, encode_keys
from graphweld.conversion.row_matching import match_rows
from graphweld.conversion.stored_version import StoredVersion, split_lines
from graphweld.conversion.table_content import RowSet, TableContent
from graphweld.conversion.table_layout import TableLayout, share_columns
from graphweld.rdf.parsing import RdfDocument
from graphweld.store import provenance, sources
from graphweld.store.database import Database
from graphweld.store.provenance import Source, TableSchema
from graphweld.store.renaming import build_renaming
from graphweld.store.row_iris import create_hashed_iri, extend_namespace
from graphweld.store.triple_cache import write_source_triples


class TableLoader:
    """Loads `content` as `source`, which has its name, graph and base. `requested_keys` are from the option `key`."""

    def __init__(
        self, database: Database, content: TableContent, source: Source, requested_keys: Mapping[RowSet, Sequence[str]]
    ) -> None:
        assert source.base
        self._database = database
        self._content = content
        stored_source = sources.find_source(database, source.graph)
        self._stored = StoredVersion(database, stored_source) if stored_source else None
        self._layout = TableLayout(content, source.name, source.base, self._stored)
        self._schemas = {
            row_set: self._layout.create_schema(row_set, requested_keys.get(row_set, ()))
            for row_set in content.row_sets
        }
        self._keys = {row_set: encode_keys(row_set, schema.key_columns) for row_set, schema in self._schemas.items()}
        self._source = replace(source, tables=tuple(self._schemas.values()), notes=tuple(self._collect_notes()))

    def load_tables(self, keep_edits: bool) -> Source:
        """With `keep_edits`, a source that SPARQL updates have changed is kept, or InputError is raised."""
        if self._stored:
            stored_source = self._stored.source
            is_same_content = bool(stored_source.tables) and stored_source.tables == self._source.tables
            if is_same_content and (keep_edits or not stored_source.edited):
                return sources.keep_triples(self._database, stored_source, self._source)
            if keep_edits:
                sources.check_unedited(stored_source, self._content.label)
            self._rename_rekeyed_rows(self._stored)
        identified_rows = {
            row_set: IdentifiedRows(
                schema, assign_row_iris(row_set, self._keys[row_set], schema.row_namespace, self._stored)
            )
            for row_set, schema in self._schemas.items()
        }
        return self._store_triples(map_tables(self._content, self._layout.namespaces, identified_rows))

    def _store_triples(self, data: bytes) -> Source:
        document = RdfDocument(self._content.label, data, ox.RdfFormat.N_TRIPLES)
        sources.require_document_memory(self._database, document)
        source = replace(self._source, digest=hashlib.sha256(data).hexdigest())
        if not self._stored and not self._content.documents:  # the bulk loader would rename blank nodes
            write_source_triples(self._database, source, data)
            return sources.store_document(self._database, document, source, is_new=True)
        lines = split_lines(data).unique(maintain_order=True)
        source = replace(source, triples=len(lines))
        difference = self._stored.compute_difference(lines) if self._stored else None
        if self._stored and difference and not any(difference) and not self._stored.source.edited:
            write_source_triples(self._database, self._stored.source, data)
            return sources.keep_triples(self._database, self._stored.source, source)
        write_source_triples(self._database, source, data)
        sources.store_lines(self._database, source, difference or data)
        return source

    def _list_rekeyed_tables(self) -> list[tuple[RowSet, TableSchema]]:
        """Return the tables whose key columns have changed, each with its stored schema."""
        stored_schemas = ((row_set, self._layout.find_stored_schema(row_set)) for row_set in self._schemas)
        return [
            (row_set, stored_schema)
            for row_set, stored_schema in stored_schemas
            if stored_schema and stored_schema.key_columns != self._schemas[row_set].key_columns
        ]

    def _rename_rekeyed_rows(self, stored: StoredVersion) -> None:
        """Where the user has chosen another key, give the stored rows their new IRIs, in runs and decisions too."""
        new_iris: dict[str, str] = {}
        schemas = list(stored.source.tables)
        for row_set, stored_schema in self._list_rekeyed_tables():
            key_columns = self._schemas[row_set].key_columns
            is_key_kept = not key_columns or self._layout.create_schema(row_set).key_columns == key_columns
            if not is_key_kept:
                new_iris |= _map_rekeyed_rows(stored, row_set, self._keys[row_set], stored_schema.row_namespace)
                known_key = key_columns if set(key_columns) <= stored_schema.columns.keys() else []
                schemas[schemas.index(stored_schema)] = replace(stored_schema, key_columns=known_key, digest="")
        if new_iris:
            renamed_source = _commit_renaming(self._database, replace(stored.source, tables=tuple(schemas)), new_iris)
            self._stored = StoredVersion(self._database, renamed_source)

    def _collect_notes(self) -> list[str]:
        notes_by_table = {table.name: list(table.notes) for table in self._content.tables}
        for row_set, schema in self._schemas.items():
            notes_by_table[row_set.table.name] += describe_keys(row_set, schema.key_columns, self._keys[row_set])
        for row_set, stored_schema in self._list_rekeyed_tables():
            old_key = " and ".join(stored_schema.key_columns) or "their content"
            notes_by_table[row_set.table.name].append(
                f"they were named by {old_key} before; the decisions on each row stay with that row"
            )
        if len(notes_by_table) == 1:
            return next(iter(notes_by_table.values()))
        return [f"{table_name}: {note}" for table_name, notes in notes_by_table.items() for note in notes]


def rebase_tables(database: Database, source: Source, base: str) -> Source:
    """Move the IRIs of the stored tables of `source` to `base`, in runs and decisions too."""
    assert source.base
    old_namespace = extend_namespace(source.base, source.name)

    def rebase_iri(iri: str) -> str:
        return extend_namespace(base, source.name) + iri.removeprefix(old_namespace)

    schemas = tuple(
        replace(
            schema,
            class_iri=rebase_iri(schema.class_iri),
            columns={name: rebase_iri(iri) for name, iri in schema.columns.items()},
            namespace=rebase_iri(schema.namespace),
            row_namespace=rebase_iri(schema.row_namespace),
        )
        for schema in source.tables
    )
    old_iris = sources.list_iris(database.store, source, old_namespace, provenance.list_reified_iris(database.store))
    new_iris = {iri: rebase_iri(iri) for iri in old_iris}
    return _commit_renaming(database, replace(source, base=base, tables=schemas), new_iris)


def measure_row_overlap(database: Database, source: Source, content: TableContent, is_exact: bool) -> float:
    """Return the fraction of the stored rows of `source` that `content` has, under the same keys."""
    assert source.base
    stored = StoredVersion(database, source)
    layout = TableLayout(content, source.name, source.base, stored)
    matched_count = 0
    for row_set in content.row_sets:
        schema = layout.find_stored_schema(row_set)
        if schema and share_columns(schema, row_set):
            matches = _match_all_rows(stored, row_set, schema.row_namespace, is_exact).filter("is_present")
            keys = encode_keys(row_set, layout.create_schema(row_set).key_columns)
            matched_count += int((keys.gather(matches["new_row"]) == matches["key"]).fill_null(True).sum())
    if not matched_count:
        return 0
    return matched_count / sum(
        int(stored.list_rows(table.row_namespace)["is_present"].sum()) for table in source.tables
    )


def _match_all_rows(stored: StoredVersion, row_set: RowSet, row_namespace: str, is_exact: bool = False) -> pl.DataFrame:
    """Return the rows of `StoredVersion.list_rows` that `row_set` has, with their indices there in new_row."""
    stored_rows = stored.list_rows(row_namespace)
    new_rows = pl.int_range(len(row_set.frame), eager=True)
    matches = match_rows(stored.read_cells(stored_rows), stored_rows["row"], row_set.cells, new_rows, is_exact)
    return stored_rows.join(matches, left_on="row", right_on="old_row")


def _map_rekeyed_rows(stored: StoredVersion, row_set: RowSet, keys: pl.Series, row_namespace: str) -> dict[str, str]:
    """Return a new IRI for every stored row. One that `row_set` lacks gets an IRI that no key can take."""
    iris = assign_row_iris(row_set, keys, row_namespace, None)
    matches = _match_all_rows(stored, row_set, row_namespace)
    new_iris = dict(zip(matches["iri"], iris.gather(matches["new_row"]), strict=True))
    taken_iris = set(iris)
    for iri in stored.list_rows(row_namespace)["iri"]:
        if iri not in new_iris:
            new_iris[iri] = create_hashed_iri(row_namespace, iri, None, 0, taken_iris)
    return new_iris


def _commit_renaming(database: Database, source: Source, new_iris: Mapping[str, str]) -> Source:
    """The digest changes, since a stored model has the old IRIs."""
    source = replace(source, digest=hashlib.sha256(f"{source.digest} {sorted(new_iris.items())}".encode()).hexdigest())
    database.commit(build_renaming(database.store, {source.graph: new_iris}, [source]))
    return source
