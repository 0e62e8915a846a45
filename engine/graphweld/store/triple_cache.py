"""A compressed copy of a source's N-Triples beside the store. Reading it is far faster than dumping the graph.

A file starts with a line that holds `Source.version`. It is ignored for any other version, and may be deleted.
"""

import zlib
from contextlib import suppress
from pathlib import Path

import pyoxigraph as ox

from graphweld.runtime import files
from graphweld.store.database import Database
from graphweld.store.provenance import Source, compute_fingerprint

_COMPRESSION_LEVEL = 1


def read_source_triples(database: Database, source: Source) -> bytes:
    """Return the triples of `source` as N-Triples, in which a line may be repeated."""
    path = _get_cache_path(database, source)
    if path and path.exists():
        version, _, compressed_data = path.read_bytes().partition(b"\n")
        if version == source.version.encode():
            with suppress(zlib.error):
                return zlib.decompress(compressed_data)
    return database.store.dump(format=ox.RdfFormat.N_TRIPLES, from_graph=ox.NamedNode(source.graph)) or b""


def write_source_triples(database: Database, source: Source, data: bytes) -> None:
    """Cache `data` as the triples of this version of `source`, which need not be committed yet."""
    database.check_writable()
    if path := _get_cache_path(database, source):
        with files.open_atomic_writer(path) as file:
            file.writelines([f"{source.version}\n".encode(), zlib.compress(data, _COMPRESSION_LEVEL)])


def _get_cache_path(database: Database, source: Source) -> Path | None:
    return database.path and database.path / f"triples-{compute_fingerprint(source.graph)}.cache"
