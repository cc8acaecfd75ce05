"""The one thread pool that the planner and the kernels share."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from tngraph.support import cgroups, forks

T = TypeVar("T")
R = TypeVar("R")


@cache
def count() -> int:
    """TNGRAPH_THREADS, else OMP_NUM_THREADS, else every core that the process may use."""
    for name in ("TNGRAPH_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "")
        if setting.isdecimal() and int(setting) > 0:
            return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cores()))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count(), thread_name_prefix="tngraph")


def submit(function: Callable[[T], R], item: T) -> Future[R]:
    try:
        return _pool().submit(function, item)
    except RuntimeError:  # once the main thread has ended, Python's pools take no work
        done: Future[R] = Future()
        done.set_result(function(item))
        return done


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on the pool, with few results waiting at a time."""
    if count() == 1:
        yield from map(function, items)
        return
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(submit(function, item))
            if len(running) > 4 * count():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


forks.in_child(_pool.cache_clear)
forks.in_child(count.cache_clear)
