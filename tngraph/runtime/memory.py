"""How much memory a job may take, and the arenas that are kept between runs."""

import math

import numpy as np

from tngraph.backends import HOST, Array, Backend
from tngraph.support import forks

SURELY_FREE = 2**24  # bytes that are taken to be free without asking
_lock = forks.lock()


class TooLargeError(MemoryError, ValueError):
    """A job that cannot fit in its memory, or would take years. Nothing has been started."""


def usable(free_bytes: float) -> float:
    """Most of what is free, rounded down so that small changes do not change a plan."""
    return float(2 ** (math.floor(2 * math.log2(0.85 * free_bytes)) / 2))


def limit_for(needed: float, memory: float | None, backend: Backend) -> float:
    """The stated limit, or else what is free, which is asked only if the need is large."""
    if memory is not None:
        return memory
    return SURELY_FREE if needed <= SURELY_FREE else usable(backend.free_bytes())


class Arenas:
    """Those kept for the next run, since fresh pages are written at half speed."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes = most_bytes
        self.idle: list[np.ndarray] = []

    def take(self, size: int, backend: Backend) -> Array:
        if backend.xp is HOST.xp:  # a GPU's allocator keeps its own spares
            with _lock:
                while self.idle:
                    if len(self.idle[-1]) >= size:
                        return self.idle.pop()
                    self.idle.pop()
        return backend.xp.empty(size, np.uint8)

    def give_back(self, arena: Array) -> None:
        with _lock:
            if HOST.owns(arena) and len(arena) + sum(map(len, self.idle)) <= self.most_bytes:
                self.idle.append(arena)


BETWEEN_CALLS = Arenas(2**28)
