"""The protocol between the server and a worker: length-prefixed pickles on the worker's stdin and stdout.

The server sends a `RequestEnvelope`. The worker sends any number of `ProgressMessage`s, and then the request's reply
or an `HTTPError`. Both processes run Graphweld's own code, so each trusts the other's pickles.
"""

import asyncio
import pickle
from typing import IO, Any, NamedTuple

from graphweld.server.worker_requests import WorkerRequest

_LENGTH_PREFIX_BYTES = 8


class RequestEnvelope(NamedTuple):
    request: WorkerRequest[Any]
    snapshot_name: str  # of the latest snapshot; the worker reopens the store when it changes
    timeout_seconds: float | None


class ProgressMessage(NamedTuple):
    text: str


def encode_message(message: object) -> bytes:
    payload = pickle.dumps(message)
    return len(payload).to_bytes(_LENGTH_PREFIX_BYTES) + payload


def read_envelope(stream: IO[bytes]) -> RequestEnvelope | None:
    """Block until the next request arrives. Returns None at the end of `stream`."""
    payload_size = int.from_bytes(stream.read(_LENGTH_PREFIX_BYTES))
    return pickle.loads(stream.read(payload_size)) if payload_size else None


async def receive_message(stream: asyncio.StreamReader) -> Any:
    """Wait for a worker's next message. Raises asyncio.IncompleteReadError at the end of `stream`."""
    payload_size = int.from_bytes(await stream.readexactly(_LENGTH_PREFIX_BYTES))
    return pickle.loads(await stream.readexactly(payload_size))
