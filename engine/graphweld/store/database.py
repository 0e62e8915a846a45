"""An Oxigraph store, in memory or in a directory, with atomic and durable changes.

Oxigraph's transactions are too slow for whole graphs, and its bulk loader has none. A change is therefore written to
a write-ahead journal first, and then applied in idempotent steps. Opening a store replays a journal that is present.
"""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyoxigraph as ox

from graphweld.errors import InputError, StoreError
from graphweld.rdf.vocabulary import MERGED_GRAPH
from graphweld.runtime import files
from graphweld.store import decisions, default_graph, merged_refresh, snapshots, staleness
from graphweld.store.change import MAX_INCREMENTAL_TRIPLES, Change
from graphweld.store.provenance import PRIVATE_GRAPH
from graphweld.store.quads import add_quads
from graphweld.store.snapshots import DATA_DIRECTORY, LOCK_FILE

__all__ = ["MAX_INCREMENTAL_TRIPLES", "Change", "Database"]

logger = logging.getLogger(__name__)

STORE_FORMAT_VERSION = 2
DISK_BYTES_PER_JOURNAL_BYTE = 3  # the disk space that applying a change needs, relative to its N-Quads

# These names and keys are part of the store format.
TEMPORARY_FILE_SUFFIX = ".draft"  # of `files.open_atomic_writer`
_FORMAT_FILE = "graphweld.json"
_MIGRATING_KEY = "migrating"  # in _FORMAT_FILE, from before the first write of a migration until after its last
_JOURNAL_FILE = "journal"
_JOURNAL_KEY_BY_FIELD = {
    "dropped_graphs": "drop",
    "sparql_updates": "updates",
    "removed_quads": "remove",
    "changed_triples": "touched",
    "modifies_sources": "sources",
}


class _GraphLists(NamedTuple):
    default_graphs: list[ox.NamedNode]
    named_graphs: list[ox.NamedNode]


class Database:
    """The store in the directory `path`, or in memory if `path` is None.

    A directory admits one writer or any number of readers. While a server writes to it, a reader opens its latest
    snapshot. Raises StoreError if the directory is locked, is not a store, or has a newer format.

    A writer migrates a store of an older format. A reader leaves it unchanged, and reads a migrated temporary copy.
    """

    def __init__(self, path: files.PathLike | None = None, *, read_only: bool = False) -> None:
        self.path = None if path is None else Path(path).absolute()  # the working directory may change
        self.read_only = read_only
        self._migrated_copy: tempfile.TemporaryDirectory[str] | None = None
        self._lock_file: IO[str] | None = None
        self._store: ox.Store | None = None
        self._views_are_current = self.path is not None
        self._graph_lists: _GraphLists | None = None
        try:
            if self.path is None:
                self._store = ox.Store()
            else:
                self._open_directory(self.path)
        except BaseException as error:
            self.close()
            if not isinstance(error, OSError | RuntimeError):
                raise
            message = f"The store {path} cannot be opened: {error}"
            if "No space left" in str(error):
                message += ". Free some disk space; no data is lost"
            raise StoreError(message) from error

    @property
    def store(self) -> ox.Store:
        """The Oxigraph store. Raises StoreError after `close`."""
        if self._store is None:
            raise StoreError("The store is closed.")
        return self._store

    @property
    def content_path(self) -> Path | None:
        """The directory whose files are read: `path`, or that of its migrated copy."""
        return Path(self._migrated_copy.name) if self._migrated_copy else self.path

    def close(self) -> None:
        """Release the store and its lock. Oxigraph closes its files when the last reference to it is dropped."""
        self._store = None
        if self._lock_file:
            self._lock_file.close()
        if self._migrated_copy:
            self._migrated_copy.cleanup()

    def create_working_copy(self, directory: Path) -> "Database":
        """Return a writable copy in `directory`, without a journal, for changes that may be discarded."""
        self.store.backup(directory / DATA_DIRECTORY)
        working_copy = Database()
        working_copy._store = ox.Store(directory / DATA_DIRECTORY)
        working_copy._views_are_current = True
        return working_copy

    def get_default_graphs(self) -> list[ox.NamedNode]:
        """Return disjoint graphs whose union holds the triples of the sources and the asserted results."""
        return self._get_graph_lists().default_graphs

    def get_named_graphs(self) -> list[ox.NamedNode]:
        """Return the graphs that a query can name, which excludes the internal ones of the default graph."""
        return self._get_graph_lists().named_graphs

    def get_merged_graph(self) -> str:
        """Return the IRI of the merged view. Raises InputError if the store has none."""
        if ox.NamedNode(MERGED_GRAPH) not in self.get_named_graphs():
            raise InputError("The store has no merged view. To create one, run integrate with this store as `store`.")
        return MERGED_GRAPH

    def check_writable(self) -> None:
        """Raise StoreError if the store was opened read-only."""
        if self.read_only:
            raise StoreError(f"The store {self.path} was opened read-only.")

    @contextmanager
    def stage_graph(self, graph: str) -> Iterator[None]:
        """Let the block write directly to the new graph `graph`. The block has to end with a call of `commit`.

        Until then the journal holds a change that drops the graph, so an exception or a crash rolls it back.
        """
        rollback = Change(dropped_graphs=[graph])
        self._journal_change(rollback)
        try:
            yield
        except BaseException:
            if self._store is not None:
                self.commit(rollback)
            raise

    def commit(self, change: Change) -> None:
        """Apply `change` durably. After an interruption, the reopened store has all of the change or none of it."""
        record_marks = staleness.serialize_changed_records(self.store, change)
        change = replace(change, added_quad_blocks=[*change.added_quad_blocks, record_marks])
        self._journal_change(change)
        try:
            self._apply_change(change)
        except BaseException as error:
            self.close()  # a partly applied change must not be readable
            if isinstance(error, OSError):
                raise StoreError(
                    f"{self.path}: {error}. The change will be completed when the store is next opened."
                ) from error
            raise

    def _open_directory(self, directory: Path) -> None:
        if not (directory / _FORMAT_FILE).exists():
            _check_can_create_store(directory, self.read_only)
            directory.mkdir(parents=True, exist_ok=True)
        needs_recovery = (directory / _JOURNAL_FILE).exists() or not (directory / DATA_DIRECTORY / "CURRENT").exists()
        needs_write_access = needs_recovery or not self.read_only
        lock_path = directory / LOCK_FILE
        self._lock_file = snapshots.try_lock(lock_path, exclusive=needs_write_access, create=not lock_path.exists())
        if not self._lock_file:
            self._open_latest_snapshot(directory)
        elif not (directory / _FORMAT_FILE).exists():
            _write_format(directory)
        needs_migration = _check_format_version(directory)
        if self._store is None and needs_write_access:
            self._open_with_recovery(directory)
        elif self._store is None:
            self._store = ox.Store.read_only(str(directory / DATA_DIRECTORY))
        if needs_migration and self.read_only:
            self._open_migrated_copy(directory)
        elif needs_migration:
            self._migrate_store(directory)

    def _migrate_store(self, directory: Path) -> None:
        from graphweld.store.migration import Migration

        logger.debug("Migrating %s to format %d", directory, STORE_FORMAT_VERSION)
        migration = Migration(self)
        _check_disk_space(directory, migration.renaming)
        _write_format(directory, is_migrating=True)  # from here on, earlier versions refuse the store
        migration.modify_store(directory)
        _write_format(directory)

    def _open_migrated_copy(self, directory: Path) -> None:
        from graphweld.store.model_store import MODELS_DIRECTORY

        self._migrated_copy = tempfile.TemporaryDirectory(prefix="graphweld-", ignore_cleanup_errors=True)
        copy_directory = Path(self._migrated_copy.name)
        self.store.backup(copy_directory / DATA_DIRECTORY)
        (copy_directory / MODELS_DIRECTORY).mkdir()
        for model_path in (directory / MODELS_DIRECTORY).glob("*.npz"):
            shutil.copyfile(model_path, copy_directory / MODELS_DIRECTORY / model_path.name)
        _write_format(copy_directory, is_migrating=True)
        Database(copy_directory).close()
        self._store = ox.Store.read_only(str(copy_directory / DATA_DIRECTORY))
        self._graph_lists = None

    def _open_latest_snapshot(self, directory: Path) -> None:
        """Open a locked store, which is possible only for a reader and only if a server holds the lock."""
        snapshot = snapshots.acquire_latest_snapshot(directory) if self.read_only else None
        if snapshot is None:
            raise _create_lock_error(directory)
        self._lock_file = snapshot.lock_file
        self._store = ox.Store.read_only(str(snapshot.data_directory))

    def _open_with_recovery(self, directory: Path) -> None:
        """Open for writing, after deleting the temporary files of a killed process, and replay its journal."""
        orphaned_files = [
            *directory.glob(f".*{TEMPORARY_FILE_SUFFIX}"),
            *directory.glob(f"{DATA_DIRECTORY}/bulk-*.sst"),
        ]
        for orphaned_file in orphaned_files:
            orphaned_file.unlink()
        snapshots.clear_snapshots(directory)
        self._store = ox.Store(directory / DATA_DIRECTORY)
        if (directory / _JOURNAL_FILE).exists():
            logger.debug("Replaying the journal of %s", directory)
            self._apply_change(_read_journal(directory / _JOURNAL_FILE))

    def _get_graph_lists(self) -> _GraphLists:
        if not self._views_are_current:
            self._refresh_views(None)
        if self._graph_lists is None:
            named_graphs: list[Any] = [
                graph
                for graph in self.store.named_graphs()
                if not graph.value.startswith((default_graph.VIEW_NAMESPACE, PRIVATE_GRAPH))
            ]
            self._graph_lists = _GraphLists(default_graph.list_partitions(self.store), named_graphs)
        return self._graph_lists

    def _journal_change(self, change: Change) -> None:
        self.check_writable()
        if self.path and self.store is not None:  # `store` raises if the lock has been released
            _check_disk_space(self.path, change)
            _write_journal(self.path / _JOURNAL_FILE, change)

    def _apply_change(self, change: Change) -> None:
        for graph in change.dropped_graphs:
            self.store.remove_graph(ox.NamedNode(graph))
        for update in change.sparql_updates:
            self.store.update(update)
        for quad in ox.parse(change.removed_quads, ox.RdfFormat.N_QUADS):
            self.store.remove(quad)
        added_quads = chain.from_iterable(ox.parse(block, ox.RdfFormat.N_QUADS) for block in change.added_quad_blocks)
        add_quads(self.store, added_quads, sum(block.count(b"\n") for block in change.added_quad_blocks))

        self._graph_lists = None
        changed_triples = None
        if change.changed_triples is not None:
            changed_quads = ox.parse(change.changed_triples, ox.RdfFormat.N_TRIPLES)
            changed_triples = list({quad.triple for quad in changed_quads})
        if self.path or (changed_triples is not None and self._views_are_current):
            self._refresh_views(changed_triples)
        else:
            self._views_are_current = False  # in memory, the views are recomputed lazily
        if self.path:
            self.store.flush()
        if change.modifies_sources and (status_change := decisions.build_status_change(self.store, changed_triples)):
            if self.path:  # it replaces the journal, so that the store has one until both changes are applied
                _write_journal(self.path / _JOURNAL_FILE, status_change)
            self._apply_change(status_change)
        elif self.path:
            (self.path / _JOURNAL_FILE).unlink()

    def _refresh_views(self, changed_triples: list[ox.Triple] | None) -> None:
        default_graph.refresh_default_graph(self.store, changed_triples)
        merged_refresh.refresh_merged_view(self.store, changed_triples)
        self._views_are_current = True


def _write_journal(path: Path, change: Change) -> None:
    """Write one line of JSON, followed by the N-Quads to add."""
    header = {key: getattr(change, field_name) for field_name, key in _JOURNAL_KEY_BY_FIELD.items()}
    with files.open_atomic_writer(path) as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.writelines(change.added_quad_blocks)


def _read_journal(path: Path) -> Change:
    header_line, _, added_quads = path.read_bytes().partition(b"\n")
    header = json.loads(header_line)
    field_values = {field_name: header[key] for field_name, key in _JOURNAL_KEY_BY_FIELD.items() if key in header}
    return Change(**field_values, added_quad_blocks=[added_quads])


def _check_disk_space(directory: Path, change: Change) -> None:
    required_bytes = DISK_BYTES_PER_JOURNAL_BYTE * sum(map(len, change.added_quad_blocks))
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise StoreError(
            f"{directory}: the change needs about {required_bytes / 2**20:,.1f} MiB of disk space, and "
            f"{free_bytes / 2**20:,.1f} MiB are free. The store was not modified."
        )


def _create_lock_error(directory: Path) -> StoreError:
    if server_url := snapshots.read_server_url(directory):
        return StoreError(
            f"The store {directory} is being served, so commands can only read it. "
            f"Make the change at {server_url}, or stop the server and try again."
        )
    return StoreError(
        f"The store {directory} is in use by another command or Engine. Wait for it, or close it, and try again."
    )


def _check_can_create_store(path: Path, read_only: bool) -> None:
    if path.is_file():
        raise StoreError(f"{path} is a file, but a store is a directory. Create one with: graphweld load STORE {path}")
    if path.exists() and any(
        name != LOCK_FILE and not name.endswith(TEMPORARY_FILE_SUFFIX) for name in os.listdir(path)
    ):
        raise StoreError(f"{path} is not a Graphweld store, and holds other files. Give a new or empty directory.")
    if read_only:
        raise StoreError(f"There is no store at {path}. Create one with: graphweld load {path} FILE")


def _write_format(directory: Path, is_migrating: bool = False) -> None:
    content = {"format": STORE_FORMAT_VERSION} | ({_MIGRATING_KEY: True} if is_migrating else {})
    with files.open_atomic_writer(directory / _FORMAT_FILE) as file:
        file.write(json.dumps(content).encode())


def _check_format_version(directory: Path) -> bool:
    """Return whether the store has to be migrated. Raises StoreError if its format is newer or unknown."""
    format_path = directory / _FORMAT_FILE
    try:
        content = json.loads(format_path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"{format_path} is damaged: it does not state the store's format.") from error
    if version > STORE_FORMAT_VERSION:
        raise StoreError(
            f"The store {directory} has format {version}, and this Graphweld reads formats up to "
            f"{STORE_FORMAT_VERSION}. Upgrade Graphweld to open it."
        )
    return version < STORE_FORMAT_VERSION or _MIGRATING_KEY in content
