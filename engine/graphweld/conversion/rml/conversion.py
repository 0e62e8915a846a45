"""Executes a mapping: resolves its logical sources to tables, and streams their batches through the serializer."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from graphweld.conversion.rml.batches import Batch, FlatBatch, NestedBatch, ReferencePresence, iter_table_batches
from graphweld.conversion.rml.definitions import LogicalSource, RmlMapping
from graphweld.conversion.rml.serializer import BatchSerializer, SerializedBatch
from graphweld.conversion.rml.terms import TermConstraint
from graphweld.errors import ParseError
from graphweld.runtime import files
from graphweld.runtime.locations import is_url, split_location
from graphweld.runtime.parallel import parallel_map
from graphweld.tables import reading
from graphweld.tables.databases import SqlDatabase
from graphweld.tables.table import Table

logger = logging.getLogger(__name__)

_READER_BY_FORMULATION = {"CSV": "csv", "JSONPath": "json", "XPath": "xml"}


class SourceResolver:
    """Opens the tables of a mapping's logical sources.

    `table_argument` is the table that the user has passed, or None. It is the database of a mapping that reads one.
    Otherwise it replaces the mapping's only file, or the file of the same name.
    """

    def __init__(self, mapping: RmlMapping, table_argument: Any) -> None:
        self.input_paths: list[str] = []  # of the tables that have been opened
        self._mapping = mapping
        self._table_argument = table_argument
        self._declared_paths = {logical_source.path for logical_source in mapping.logical_sources}
        self._tables: dict[LogicalSource, Table] = {}
        self._presence_by_source: dict[LogicalSource, ReferencePresence] = defaultdict(dict)
        if table_argument is not None and not any(map(self._uses_table_argument, self._declared_paths)):
            paths = ", ".join(sorted(self._declared_paths))
            raise ParseError(mapping.label, None, f"it reads {paths}. A given table must have one of these names")

    def get_table(self, logical_source: LogicalSource) -> Table:
        """Return the table, which is opened on first use. Raises InputError if it is missing or not permitted."""
        if logical_source not in self._tables:
            source = self._resolve_source(logical_source.path)
            tables = reading.read_tables(source, _READER_BY_FORMULATION.get(logical_source.formulation))
            self._tables[logical_source] = self._select_table(tables, logical_source, source)
            if files.is_path(source):
                self.input_paths.append(split_location(source).location)
        return self._tables[logical_source]

    def iter_batches(self, logical_source: LogicalSource) -> Iterator[Batch]:
        """Yield the batches of a logical source, from its start."""
        table = self.get_table(logical_source)
        presence = self._presence_by_source[logical_source]
        if logical_source.formulation == "Karma":
            from graphweld.conversion.karma.commands import replay_history

            nested_table = replay_history(table, self._mapping)
            yield NestedBatch(table.label, nested_table, uses_cross_product=True, presence=presence)
            return
        yield from iter_table_batches(table, logical_source, presence)
        # A reference that matches nothing is an error in legacy RML, but a missing value in RML-Core.
        if logical_source.is_legacy:
            for reference, is_present in presence.items():
                if not is_present and reference != logical_source.iterator:
                    raise ParseError(table.label, None, f"no record has {reference}")

    def collect_notes(self) -> list[str]:
        """Return the readers' notes, and a note on each source's references that have matched nothing."""
        notes = [f"{table.label}: {note}." for table in self._tables.values() for note in table.notes]
        for logical_source, presence in self._presence_by_source.items():
            if missing_references := [reference for reference, is_present in presence.items() if not is_present]:
                notes.append(f"{self._tables[logical_source].label} has nothing for: {', '.join(missing_references)}.")
        return list(dict.fromkeys(notes))

    def _uses_table_argument(self, declared_path: str) -> bool:
        """An empty `declared_path` denotes a database."""
        if self._table_argument is None:
            return False
        if not declared_path or len(self._declared_paths) == 1:
            return True
        return files.is_path(self._table_argument) and Path(str(self._table_argument)).name == Path(declared_path).name

    def _resolve_source(self, declared_path: str) -> Any:
        """Return the table argument, or a file relative to the mapping or else to the working directory.

        A mapping is untrusted, so it may not name a server, a hidden file, or a file outside these two directories.
        """
        if self._uses_table_argument(declared_path):
            return self._table_argument
        if not declared_path:
            cause = "it reads a database. Give a SQLite file or a PostgreSQL URL as the table"
            raise ParseError(self._mapping.label, None, cause)
        directories = (Path(self._mapping.label).parent, Path())
        candidates = [directory / declared_path for directory in directories]
        path = next((path for path in candidates if os.path.exists(split_location(path).location)), candidates[0])
        if is_url(declared_path) or not any(_is_visible_in_directory(path, directory) for directory in directories):
            cause = "it names a source outside its own directory and the current one. Give that source as the table"
            raise ParseError(self._mapping.label, None, cause)
        return str(path)

    def _select_table(self, tables: list[Table], logical_source: LogicalSource, source: Any) -> Table:
        if not logical_source.path and isinstance(tables, SqlDatabase):
            return tables.create_query_table(logical_source.query or f"SELECT * FROM {logical_source.table}")
        if logical_source.query:
            cause = "it contains an SQL query, so the table must be a whole database"
            raise ParseError(self._mapping.label, None, cause)
        part_name = split_location(logical_source.path).part
        if len(tables) > 1 and (part_name or logical_source.table):
            table_name = part_name or logical_source.table.strip('"')
            return reading.get_table_by_name(tables, table_name, reading.get_location_iri(source))
        return reading.get_single_table(tables, source)


class MappingExecutor:
    """Streams a mapping's output. It keeps in memory a few batches, and the subjects and keys of each join's parent.

    `base` overrides the mapping's base IRI. `triple_count` and `skipped_counts` accumulate as the output is consumed.
    """

    def __init__(
        self,
        mapping: RmlMapping,
        iter_batches: Callable[[LogicalSource], Iterator[Batch]],
        base: str | None,
        skip_invalid: bool = False,
    ) -> None:
        self.triple_count = 0
        self.skipped_counts = Counter[TermConstraint]()
        self._mapping = mapping
        self._iter_batches = iter_batches
        self._serializer = BatchSerializer(mapping, base or mapping.base, skip_invalid)

    def generate_nquads(self) -> Iterator[bytes]:
        """Yield chunks of complete lines. A triple that several batches or maps generate is repeated."""
        for logical_source in self._mapping.logical_sources:
            self._index_join_parents(logical_source)
            for serialized in self._serialize_source(logical_source):
                self.triple_count += serialized.triple_count
                self.skipped_counts += serialized.skipped_counts
                yield serialized.nquads
        logger.debug("Generated %d triples from %d triples maps", self.triple_count, len(self._mapping.triples_maps))

    def _index_join_parents(self, logical_source: LogicalSource) -> None:
        for triples_map in self._mapping.list_triples_maps(logical_source):
            for predicate_object_map in triples_map.predicate_object_maps:
                if predicate_object_map.join_conditions:
                    parent = self._mapping.triples_maps[predicate_object_map.parent_name]
                    self._serializer.index_join_parent(predicate_object_map, self._iter_batches(parent.logical_source))

    def _serialize_source(self, logical_source: LogicalSource) -> Iterator[SerializedBatch]:
        serialize_batch = partial(self._serializer.serialize_batch, logical_source=logical_source)
        for is_flat, batches in groupby(self._iter_batches(logical_source), lambda batch: isinstance(batch, FlatBatch)):
            # A document's nodes cannot be sent to a worker, and a transform plugin may not be thread-safe.
            if is_flat and not self._mapping.has_transforms:
                yield from parallel_map(serialize_batch, batches)
            else:
                yield from map(serialize_batch, batches)


def _is_visible_in_directory(path: Path, directory: Path) -> bool:
    """Return whether `path` resolves to a location below `directory`, with no hidden component in between."""
    path = path.resolve()
    directory = directory.resolve()
    if not path.is_relative_to(directory):
        return False
    return not any(component.startswith(".") for component in path.relative_to(directory).parts)
