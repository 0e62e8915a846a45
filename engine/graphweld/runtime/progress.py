"""Reports the progress of long work on stderr."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from graphweld.evidence import replace_control_characters

ProgressCallback: TypeAlias = Callable[[str], None]

LOG_INTERVAL_SECONDS = 5
_ERASE_LINE = "\r\x1b[K"


class Notice(str):
    """A progress message that is shown immediately, and is not overwritten by the next one."""


@contextmanager
def open_progress_reporter(progress: bool | ProgressCallback) -> Iterator[ProgressCallback]:
    """Yield the callback for progress messages: `progress` itself, one that ignores them, or one that writes to stderr.

    A terminal shows one status line, which is erased at the end. Any other stream gets a line every few seconds.
    """
    if not progress:
        yield lambda message: None
    elif not isinstance(progress, bool):
        yield progress
    elif sys.stderr.isatty():
        try:
            yield _update_status_line
        finally:
            _update_status_line("")
    else:
        yield _ThrottledReporter().report_progress


def _update_status_line(message: str) -> None:
    if isinstance(message, Notice):
        _write_stderr(f"{_ERASE_LINE}{message}\n")
    else:
        max_length = shutil.get_terminal_size().columns - 1
        _write_stderr(_ERASE_LINE + replace_control_characters(message)[:max_length])


class _ThrottledReporter:
    """Writes every Notice, and of the other messages at most one in LOG_INTERVAL_SECONDS."""

    def __init__(self) -> None:
        self._last_report_time = time.monotonic()

    def report_progress(self, message: str) -> None:
        if isinstance(message, Notice):
            _write_stderr(f"{message}\n")
        elif time.monotonic() - self._last_report_time >= LOG_INTERVAL_SECONDS:
            self._last_report_time = time.monotonic()
            _write_stderr(f"{replace_control_characters(message)}\n")


def _write_stderr(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
