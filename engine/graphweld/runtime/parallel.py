"""Distributes work over this machine's cores, or over the nodes of a Ray cluster."""

import logging
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from graphweld.errors import GraphweldError, InputError

logger = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_RETRIES = 5  # of a partition whose worker or node has died
PENDING_PARTITIONS_PER_WORKER = 2  # keeps the workers busy, and bounds the memory of unconsumed results
CONNECT_TIMEOUT_SECONDS = 10
_PICKLE_PROTOCOL = 5

_is_cluster_active: ContextVar[bool] = ContextVar("is_cluster_active", default=False)
# Within a partition, nested parallel calls run serially, since the other cores are processing other partitions.
_is_in_partition: ContextVar[bool] = ContextVar("is_in_partition", default=False)


def split_range(size: int, count: int) -> list[slice]:
    """Split `range(size)` into `count` slices of nearly equal length, and at least one.

    >>> split_range(5, 2)
    [slice(0, 2, None), slice(2, 5, None)]
    """
    slice_count = max(count, 1)
    boundaries = (size * index // slice_count for index in range(slice_count + 1))
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def get_worker_count() -> int:
    """Return the number of partitions that `parallel_map` processes concurrently."""
    if _is_in_partition.get():
        return 1
    if not _is_cluster_active.get():
        return CORE_COUNT
    import ray

    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def run_in_threads(jobs: Iterable[Callable[[], Any]]) -> list[Any]:
    """Call each of `jobs` on this machine's cores, and return the results in order."""
    if _is_in_partition.get():
        return [job() for job in jobs]
    with _open_thread_pool() as pool:
        jobs_with_context = [partial(copy_context().run, job) for job in jobs]
        return list(pool.map(lambda job: job(), jobs_with_context))


def parallel_map(
    function: Callable[..., ResultT], partitions: Iterable[Any], *shared_arguments: Any
) -> Iterator[ResultT]:
    """Yield `function(partition, *shared_arguments)` for each partition in order, computed on the cluster or threads.

    `function` must have no side effects, since it may receive copies and may run twice. `partitions` is consumed
    lazily, only a few items ahead of the results.
    """
    if _is_in_partition.get() or (isinstance(partitions, list) and len(partitions) == 1):
        yield from (function(partition, *shared_arguments) for partition in partitions)
    elif _is_cluster_active.get():
        yield from _map_on_cluster(function, partitions, shared_arguments)
    else:
        with _open_thread_pool() as pool:
            yield from _collect_results(
                pool.submit(copy_context().run, _process_partition, function, partition, shared_arguments).result
                for partition in partitions
            )


@contextmanager
def _open_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that, after a KeyboardInterrupt, does not wait for its running jobs."""
    pool = ThreadPoolExecutor(CORE_COUNT)
    try:
        yield pool
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _process_partition(function: Callable[..., ResultT], partition: Any, shared_arguments: tuple[Any, ...]) -> ResultT:
    _is_in_partition.set(True)
    return function(partition, *shared_arguments)


def _collect_results(result_getters: Iterable[Callable[[], ResultT]]) -> Iterator[ResultT]:
    """Yield the results in order. Advancing `result_getters` submits a partition; calling an item waits for it."""
    max_pending_count = PENDING_PARTITIONS_PER_WORKER * get_worker_count()
    pending = deque[Callable[[], ResultT]]()
    for get_result in result_getters:
        pending.append(get_result)
        if len(pending) > max_pending_count:
            yield pending.popleft()()
    while pending:
        yield pending.popleft()()


# Ray


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Make `parallel_map` use the Ray cluster at `address` within the block. Raises InputError.

    If the program has already connected to a cluster, that connection is used and stays open.
    """
    if address is None:
        yield
        return
    try:
        import ray
    except ImportError as error:
        raise InputError("A cluster needs Ray. Install it with: pip install 'graphweld[cluster]'") from error
    was_connected = ray.is_initialized()
    reset_token = _is_cluster_active.set(True)
    try:
        if not was_connected:
            _connect_to_cluster(address)
        _check_cluster_version()
        yield
    except ray.exceptions.RayError as error:
        raise InputError(f"The cluster cannot run Graphweld. Install it on every node. Ray reports: {error}") from error
    finally:
        _is_cluster_active.reset(reset_token)
        if not was_connected:
            ray.shutdown()


def _connect_to_cluster(address: str) -> None:
    import socket

    import ray

    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":  # Ray would retry an unreachable address for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}; `cluster` must be HOST:PORT or auto: {error}"
        ) from error
    logger.debug("Connected to the Ray cluster at %s", address)


def _check_cluster_version() -> None:
    import ray

    cluster_version = ray.get(ray.remote(_get_installed_version).remote())
    local_version = _get_installed_version()
    if cluster_version != local_version:
        raise InputError(
            f"The cluster has Graphweld {cluster_version}, and this machine {local_version}. Install the same version."
        )


def _get_installed_version() -> str:
    from importlib.metadata import version

    return version("graphweld")


def _map_on_cluster(
    function: Callable[..., ResultT], partitions: Iterable[Any], shared_arguments: tuple[Any, ...]
) -> Iterator[ResultT]:
    """Run one Ray task per partition. Values are sent as pickles, since Ray's zero-copy arrays are read-only."""
    import ray
    from ray import cloudpickle

    try:
        ray_task = ray.remote(max_retries=MAX_RETRIES)(_process_remote_partition)
        closure_ref = ray.put(cloudpickle.dumps((function, shared_arguments), _PICKLE_PROTOCOL))
        # Ray would dereference a top-level argument for every task. Inside a list, the reference stays a cache key.
        result_getters = (
            partial(ray.get, ray_task.remote([closure_ref], pickle.dumps(partition, _PICKLE_PROTOCOL)))
            for partition in partitions
        )
        for pickled_result in _collect_results(result_getters):
            yield pickle.loads(pickled_result)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, GraphweldError):
            raise cause from error
        raise GraphweldError(f"The cluster could not process a partition: {str(cause or error).strip()}") from error


def _process_remote_partition(closure_refs: list[Any], pickled_partition: bytes) -> bytes:
    function, shared_arguments = _fetch_closure(closure_refs[0])
    result = copy_context().run(_process_partition, function, pickle.loads(pickled_partition), shared_arguments)
    return pickle.dumps(result, _PICKLE_PROTOCOL)


@lru_cache(1)
def _fetch_closure(closure_ref: Any) -> Any:
    """Return the function and its shared arguments, which each Ray worker unpickles only once."""
    import ray

    return pickle.loads(ray.get(closure_ref))
