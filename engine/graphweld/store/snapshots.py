"""Read-only snapshots of a store that a server is writing to, and the file locks that protect stores and snapshots.

A snapshot shares the store's data files, so creating one takes milliseconds. A reader holds a shared lock on its
snapshot, and the server deletes only the snapshots that are not locked.
"""

import shutil
import time
from pathlib import Path
from typing import IO, NamedTuple

import pyoxigraph as ox

# These names are part of the store format.
DATA_DIRECTORY = "oxigraph"  # in a store and in a snapshot
LOCK_FILE = "lock"  # in a store and in a snapshot
SERVING_DIRECTORY = "serving"  # in a store
ADDRESS_FILE = "address"  # in SERVING_DIRECTORY; holds the server's URL
_STAGING_DIRECTORY = "draft"
_SNAPSHOT_PREFIX = "copy-"

_RETRY_DELAY_SECONDS = 0.001


class LockedSnapshot(NamedTuple):
    """A snapshot that is not deleted until `lock_file` is closed."""

    lock_file: IO[str]
    data_directory: Path


def try_lock(path: Path, exclusive: bool, create: bool = False) -> IO[str] | None:
    """Lock the file `path` without blocking. Returns the open file, which holds the lock until it is closed.

    Returns None if a conflicting lock is held. A shared lock needs write permission only with `create`.
    """
    import portalocker

    lock_file = open(path, "a" if exclusive or create else "r")  # noqa: SIM115
    lock_mode = portalocker.LOCK_EX if exclusive else portalocker.LOCK_SH
    try:
        portalocker.lock(lock_file, lock_mode | portalocker.LOCK_NB)
    except portalocker.LockException:
        lock_file.close()
        return None
    return lock_file


def read_server_url(store_directory: Path) -> str | None:
    """Return the URL at which the store is served, or None if it is not."""
    try:
        return (store_directory / SERVING_DIRECTORY / ADDRESS_FILE).read_text()
    except FileNotFoundError:
        return None


def publish_snapshot(store: ox.Store, store_directory: Path) -> str:
    """Create the snapshot that readers open from now on, delete the unlocked older ones, and return its name."""
    older_snapshots = _list_snapshots(store_directory)
    staging_directory = store_directory / SERVING_DIRECTORY / _STAGING_DIRECTORY
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    store.backup(staging_directory / DATA_DIRECTORY)
    (staging_directory / LOCK_FILE).touch()

    sequence_number = int(older_snapshots[-1].name.removeprefix(_SNAPSHOT_PREFIX)) + 1 if older_snapshots else 0
    snapshot_name = f"{_SNAPSHOT_PREFIX}{sequence_number:016}"
    staging_directory.rename(staging_directory.with_name(snapshot_name))
    for snapshot in older_snapshots:
        if lock_file := try_lock(snapshot / LOCK_FILE, exclusive=True):
            with lock_file:
                shutil.rmtree(snapshot)
    return snapshot_name


def acquire_latest_snapshot(store_directory: Path) -> LockedSnapshot | None:
    """Take a shared lock on the latest snapshot. Returns None if the store is not being served."""
    while read_server_url(store_directory) and (snapshots := _list_snapshots(store_directory)):
        lock_path = snapshots[-1] / LOCK_FILE
        try:
            lock_file = try_lock(lock_path, exclusive=False)
        except FileNotFoundError:  # the server has replaced the snapshot since it was listed
            lock_file = None
        if lock_file:
            if lock_path.exists():
                return LockedSnapshot(lock_file, snapshots[-1] / DATA_DIRECTORY)
            lock_file.close()
        time.sleep(_RETRY_DELAY_SECONDS)
    return None


def clear_snapshots(store_directory: Path) -> None:
    """Delete the server's directory. The address is deleted first, so that no reader starts to open a snapshot."""
    (store_directory / SERVING_DIRECTORY / ADDRESS_FILE).unlink(missing_ok=True)
    shutil.rmtree(store_directory / SERVING_DIRECTORY, ignore_errors=True)


def _list_snapshots(store_directory: Path) -> list[Path]:
    """Return the snapshot directories, oldest first."""
    return sorted((store_directory / SERVING_DIRECTORY).glob(f"{_SNAPSHOT_PREFIX}*"))
