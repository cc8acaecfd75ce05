"""Each of many pairs of arrays as one array, axis by axis.

A pair's `axes` say of each axis whether it is joined. The others have one size, and are shared.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType

Shape = tuple[int, ...]
Axes = tuple[bool, ...]
Pair = tuple[Array, Array, Axes]
_MOST_CARVED = 2**24  # bytes
_WORTH_REPEATING = 2**9  # entries of a product


class _Blocks(NamedTuple):
    shape: Shape
    upper: tuple[slice, ...]
    lower: tuple[slice, ...]


class _Spread(NamedTuple):
    """With each joined axis as two, which the first array and the second fill in turn."""

    shape: Shape
    first: Shape
    second: Shape
    both: Shape


def direct_sums(pairs: Sequence[Pair], backend: Backend, dtype: DType) -> list[Array]:
    """The two as blocks along the diagonal of the joined axes."""
    layouts = [_blocks(upper.shape, lower.shape, axes) for upper, lower, axes in pairs]
    shapes = [blocks.shape for blocks in layouts]
    carved = _carved(np.zeros, shapes, dtype) if backend is HOST else None
    sums = []
    for at, ((upper, lower, axes), blocks) in enumerate(zip(pairs, layouts, strict=True)):
        # A large one is filled as soon as it is cleared, while it is still in the cache.
        array = carved[at] if carved else backend.zeros(blocks.shape, dtype)
        array[blocks.upper] = upper
        array[blocks.lower] = lower if True in axes else upper + lower
        sums.append(array)
    return sums


def kroneckers(pairs: Sequence[Pair], backend: Backend, dtype: DType) -> list[Array]:
    """The product entry by entry, with each joined axis fused. The second varies fastest."""
    layouts = [_spread(first.shape, second.shape, axes) for first, second, axes in pairs]
    if backend is not HOST:
        return [
            (first.reshape(spread.first) * second.reshape(spread.second)).reshape(spread.shape)
            for (first, second, _), spread in zip(pairs, layouts, strict=True)
        ]
    shapes = [spread.shape for spread in layouts]
    products = _carved(np.empty, shapes, dtype) or [np.empty(shape, dtype) for shape in shapes]
    for array, (first, second, axes), spread in zip(products, pairs, layouts, strict=True):
        slow, fast = first.reshape(spread.first), second.reshape(spread.second)
        if axes[-1] and array.size > _WORTH_REPEATING:
            # NumPy's inner loop then runs over the last two axes, and not over one short one.
            slow, fast = slow.repeat(spread.both[-1], -1), fast.repeat(spread.both[-2], -2)
        np.multiply(slow, fast, array.reshape(spread.both))
    return products


def _carved(
    allocate: Callable[[int, DType], Array], shapes: list[Shape], dtype: DType
) -> list[Array] | None:
    """Arrays in one buffer, or None if it would be very large. Fresh pages cost more than the
    arithmetic, and the allocator reuses one buffer more readily than many."""
    bounds = [0, *accumulate(map(math.prod, shapes))]
    if bounds[-1] * dtype.itemsize > _MOST_CARVED:
        return None
    buffer = allocate(bounds[-1], dtype)
    spans = zip(pairwise(bounds), shapes, strict=True)
    return [buffer[start:stop].reshape(shape) for (start, stop), shape in spans]


@lru_cache(4096)
def _blocks(first: Shape, second: Shape, axes: Axes) -> _Blocks:
    starts = [size if joined else 0 for size, joined in zip(first, axes, strict=True)]
    shape = tuple([start + size for start, size in zip(starts, second, strict=True)])
    return _Blocks(shape, tuple(map(slice, first)), tuple([slice(at, None) for at in starts]))


@lru_cache(4096)
def _spread(first: Shape, second: Shape, axes: Axes) -> _Spread:
    shape, outer, inner = list[int](), list[int](), list[int]()
    for ours, theirs, joined in zip(first, second, axes, strict=True):
        outer += (ours, 1) if joined else (ours,)
        inner += (1, theirs) if joined else (theirs,)
        shape.append(ours * theirs if joined else ours)
    return _Spread(tuple(shape), tuple(outer), tuple(inner), tuple(map(max, outer, inner)))
