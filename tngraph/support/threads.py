"""The one thread pool that the planner and the kernels share."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")


@cache
def count() -> int:
    """The number of threads to use: TNGRAPH_THREADS, else OMP_NUM_THREADS, else every core."""
    for name in ("TNGRAPH_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "")
        if setting.isdigit() and int(setting) > 0:
            return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(count(), thread_name_prefix="tngraph")


_serial_runs: list[Any] = []
_lock = threading.Lock()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own, which must be found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Its idle threads spin, which halves the speed of our own."""
    with _lock:  # runs may overlap: the first sets the limit, and the last lifts it
        _serial_runs.append(_serial_runs[0] if _serial_runs else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limits = _serial_runs.pop()
            if not _serial_runs:
                limits.restore_original_limits()


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on the pool, with few results waiting at a time."""
    if count() == 1:
        yield from map(function, items)
        return
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool().submit(function, item))
            if len(running) > 4 * count():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=pool.cache_clear)
    os.register_at_fork(after_in_child=count.cache_clear)
