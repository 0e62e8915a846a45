"""The server's configuration and its fixed limits."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphweld.errors import OptionError
from graphweld.store import snapshots

MIB = 2**20
MAX_ANONYMOUS_REQUEST_BYTES = 8 * MIB  # of a body that is sent without the token
MAX_HEADER_BYTES = MIB // 4  # including the URL
MAX_RESPONSE_BYTES = 2048 * MIB
FITTING_TIMEOUT_SECONDS = 600  # for fitting a model or building an index, which does not count against `timeout`

_BOUNDS_BY_SETTING = {"port": (0, 65535), "timeout": (0.1, 10**6), "memory": (128, 10**6), "max_request": (1, 10**6)}


def _create_token() -> str:
    return os.environ.get("GRAPHWELD_TOKEN") or secrets.token_urlsafe(24)


@dataclass(frozen=True)
class ServerSettings:
    """The options of `graphweld serve`. Raises OptionError for a value that is out of bounds."""

    store: Path
    host: str = "127.0.0.1"
    port: int = 7878
    allow_host: Sequence[str] = ()  # further names that the Host header may have
    allow_origin: Sequence[str] = ()  # the origins whose pages may read
    timeout: float = 30  # seconds for one query or update
    memory: int = 2048  # MiB for one worker
    max_request: int = 64  # MiB for one request body
    token: str = field(default_factory=_create_token, repr=False)  # authorizes writes

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _BOUNDS_BY_SETTING.items():
            value = getattr(self, name)
            if not minimum <= value <= maximum:
                raise OptionError(name, f"from {minimum} to {maximum}", value)

    @property
    def serving_directory(self) -> Path:
        """The directory of the snapshots and temporary files, which is removed when the server stops."""
        return self.store / snapshots.SERVING_DIRECTORY
