"""Places a program's buffers in one arena, so that those never alive together share memory."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend

_MOST_PACKED = 400  # buffers that are placed with care, which takes quadratic time


class Buffer(NamedTuple):
    bytes: int
    first: int  # the instructions between which it is alive, inclusive
    last: int


def place(buffers: Sequence[Buffer], start: int) -> tuple[list[int], int]:
    """Each buffer's offset, from `start` on, and the end of the arena."""
    offsets, end = [0] * len(buffers), start
    by_size = sorted(range(len(buffers)), key=lambda at: -buffers[at].bytes)
    large = [
        at for at in by_size[:_MOST_PACKED] if 2000 * buffers[at].bytes >= buffers[by_size[0]].bytes
    ]
    # Large ones, largest first, each in the lowest gap among those that it meets.
    placed: list[tuple[int, int, int, int]] = []
    for at in large:
        size, first, last = buffers[at]
        offset = start
        for low, high in sorted([p[:2] for p in placed if p[2] <= last and first <= p[3]]):
            if low - offset >= size:
                break
            offset = max(offset, high)
        placed.append((offset, offset + size, first, last))
        offsets[at], end = offset, max(end, offset + size)
    # The rest in time order, each in a free slot of its size class.
    free: dict[int, list[int]] = defaultdict(list)
    events = sorted(
        event
        for at in by_size[len(large) :]
        for event in ((buffers[at].first, False, at), (buffers[at].last, True, at))
    )
    for _, ending, at in events:
        grain = 1 << max(buffers[at].bytes.bit_length() - 3, 0)
        size = -(-buffers[at].bytes // grain) * grain
        if ending:
            free[size].append(offsets[at])
        elif free[size]:
            offsets[at] = free[size].pop()
        else:
            offsets[at], end = end, end + size
    return offsets, end


class Spare:
    """Arenas kept for the next run, since fresh pages are written at half speed."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes, self.lock = most_bytes, threading.Lock()
        self.idle: list[np.ndarray] = []

    def take(self, size: int, backend: Backend) -> Array:
        if backend.xp is HOST.xp:  # a GPU's allocator keeps its own spares
            with self.lock:
                while self.idle:
                    if len(self.idle[-1]) >= size:
                        return self.idle.pop()
                    self.idle.pop()
        return backend.xp.empty(size, np.uint8)

    def give_back(self, arena: Array) -> None:
        with self.lock:
            if HOST.owns(arena) and len(arena) + sum(map(len, self.idle)) <= self.most_bytes:
                self.idle.append(arena)


BETWEEN_CALLS = Spare(2**28)
