"""Buffers a response body in a worker until it is complete.

Nothing is sent earlier, so a client cannot mistake the output of an interrupted query for a complete result.
"""

import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from graphweld.server.http_errors import HTTPError
from graphweld.server.settings import MAX_RESPONSE_BYTES, MIB
from graphweld.server.worker_requests import ResponseBody

MAX_IN_MEMORY_BYTES = MIB


def buffer_response_body(media_type: str, worker_directory: Path, write_body: Callable[[Any], object]) -> ResponseBody:
    """Call `write_body` with a binary file, and return what it wrote. Raises HTTPError beyond MAX_RESPONSE_BYTES."""
    buffer = _SpooledBuffer(worker_directory)
    try:
        write_body(buffer)
    except BaseException:
        buffer.discard_content()
        raise
    return ResponseBody(media_type, buffer.detach_content())


class _SpooledBuffer(io.RawIOBase):
    """Holds up to MAX_IN_MEMORY_BYTES in memory, and any larger content in a file in `worker_directory`."""

    def __init__(self, worker_directory: Path) -> None:
        self._worker_directory = worker_directory
        self._file: IO[bytes] = io.BytesIO()
        self._byte_count = 0

    def write(self, data: Any) -> int:
        self._byte_count += len(data)
        if self._byte_count > MAX_RESPONSE_BYTES:
            raise HTTPError(
                413, f"The result is larger than {MAX_RESPONSE_BYTES // MIB:,} MiB. Use LIMIT, or graphweld query."
            )
        if self._byte_count > MAX_IN_MEMORY_BYTES and isinstance(self._file, io.BytesIO):
            buffered_bytes = self._file.getvalue()
            self._file = tempfile.NamedTemporaryFile(dir=self._worker_directory, delete=False)  # noqa: SIM115
            self._file.write(buffered_bytes)
        return self._file.write(data)

    def discard_content(self) -> None:
        if not isinstance(self._file, io.BytesIO):
            self._file.close()
            os.unlink(self._file.name)

    def detach_content(self) -> bytes | Path:
        """Return the bytes, or else move the file out of the worker's directory, which is removed with the worker."""
        if isinstance(self._file, io.BytesIO):
            return self._file.getvalue()
        self._file.close()
        path = Path(self._file.name)
        return path.rename(self._worker_directory.with_name(f"response-{path.name}"))
