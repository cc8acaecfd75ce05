"""The one thread pool that the planner and the kernels share."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ContextDecorator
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


@cache
def _blas_libraries(_with_scipy: bool) -> list[Any]:
    """SciPy brings a BLAS of its own, so they are looked for again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas(ContextDecorator):
    """Keeps BLAS to one thread. Its idle threads spin, which halves the speed of our own; and one
    that wakes on the caller's core holds up a product of microseconds for milliseconds.
    """

    def __init__(self) -> None:
        self.lock, self.runs = threading.Lock(), 0
        self.before: dict[str, tuple[Any, int]] = {}

    def __enter__(self) -> None:
        with self.lock:  # runs may overlap: the first sets the limit, and the last lifts it
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                if library.filepath not in self.before:
                    self.before[library.filepath] = library, library.get_num_threads()
                    library.set_num_threads(1)
            self.runs += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.runs -= 1
            while self.before and not self.runs:
                library, threads = self.before.popitem()[1]
                library.set_num_threads(threads)


serial_blas = _SerialBlas()
THREADED_WORK, WORTH_THREADS = 2**15, 2**25
"""The multiplications from which BLAS wakes its threads, and from which that is sure to pay."""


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
