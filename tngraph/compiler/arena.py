"""Places a program's buffers in one arena, so that those never alive together share memory."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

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
