"""Estimates the memory that a job needs, and refuses a job that cannot fit.

The estimates are at the low end of what benchmarks/scale.py measures, so that a job that may fit is attempted.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

from graphweld.errors import InputError, ResourceLimitError

GIB = 2**30
STORED_BYTES_PER_TRIPLE = 430  # in an in-memory store
PEAK_BYTES_PER_FILE_BYTE = 3  # while a file is read
MAX_UNCHECKED_BYTES = 2**24  # a smaller requirement is not compared with the available memory

# A container's memory limit, in cgroup v2 and v1
_CGROUP_LIMIT_PATHS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def get_available_bytes() -> float:
    """Return how much more memory this process can allocate. GRAPHWELD_MEMORY overrides its limit, in GiB."""
    import psutil

    resident_bytes = psutil.Process().memory_info().rss
    if limit_gib := os.environ.get("GRAPHWELD_MEMORY"):
        try:
            return float(limit_gib) * GIB - resident_bytes
        except ValueError as error:
            raise InputError(f"GRAPHWELD_MEMORY must be a number of GiB, such as 7.5; got {limit_gib!r}.") from error
    available_bytes = psutil.virtual_memory().available
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):  # the file is absent, or holds "max"
            available_bytes = min(available_bytes, int(Path(path).read_text()) - resident_bytes)
    return available_bytes + psutil.swap_memory().free


def require_memory(required_bytes: float, job_description: str, remedy: str) -> None:
    """Raise ResourceLimitError unless this process can allocate `required_bytes` more.

    `job_description` is the subject of the message's first sentence, and `remedy` the start of its second.
    """
    if required_bytes <= MAX_UNCHECKED_BYTES or required_bytes <= get_available_bytes():
        return
    release_free_memory()
    available_bytes = get_available_bytes()
    if required_bytes > available_bytes:
        raise ResourceLimitError(
            f"{job_description} needs at least {required_bytes / GIB:.2f} GiB more memory, "
            f"and {max(available_bytes, 0) / GIB:.2f} GiB are free. "
            f"{remedy}, or use a machine with more. GRAPHWELD_MEMORY=GIB overrides the measured limit."
        )


def require_task_memory(
    task_name: str,
    bytes_per_triple: int,
    triple_count: int,
    unloaded_triple_count: int = 0,
    is_store_released: bool = False,
) -> None:
    """Check the memory for a task on `triple_count` triples, of which some have yet to be loaded into memory.

    If `is_store_released`, the task can reuse the store's memory. Raises ResourceLimitError.
    """
    unloaded_bytes = STORED_BYTES_PER_TRIPLE * unloaded_triple_count
    required_bytes = bytes_per_triple * triple_count + unloaded_bytes
    remedy = "Split the sources, for example by class"
    if is_store_released:
        required_bytes -= STORED_BYTES_PER_TRIPLE * triple_count
    elif unloaded_triple_count:
        remedy = f"`store` keeps {unloaded_bytes / GIB:.2f} GiB of that on disk. Otherwise split the sources"
    require_memory(required_bytes, f"{task_name} on {triple_count:,} triples", remedy)


def release_free_memory() -> None:
    """Return freed heap memory to the system. glibc keeps it for small objects, where arrays cannot use it."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)
