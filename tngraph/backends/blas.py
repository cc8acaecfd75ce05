"""Arranges a step as a stack of matrix products, copying only what BLAS cannot read as it lies."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tngraph.backends.kernels import Choice, Request, Strides, dense, innermost_first, merged
from tngraph.support.units import as_float

LONGEST_CALL = 0.5  # predicted seconds; Ctrl-C goes unheard until a library's call returns
Block = tuple[slice, ...]


class Gemm(NamedTuple):
    """A method: out = left[batch, rows, depth] @ right[batch, depth, columns]."""

    swapped: bool  # the left operand is the instruction's `b`
    batch: int
    rows: int
    columns: int
    depth: int
    left: tuple[int, ...]  # strides in elements
    right: tuple[int, ...]


def blocks(a: Sequence[int], b: Sequence[int], parts: int) -> Iterator[tuple[Block, Block, Block]]:
    """Cut a product of matrices of these shapes, or of stacks of them, into about so many calls.

    Gives what each call takes of the two operands and of the result.
    """
    shape = (*(a if len(a) >= len(b) else b)[:-2], a[-2], b[-1])
    counts = [1] * len(shape)
    while math.prod(counts) < min(parts, math.prod(shape)):
        lengths = [size / count for size, count in zip(shape, counts, strict=True)]
        stacked = len(shape) == 3 and lengths[0] > 1  # a stack is cut at no cost
        counts[0 if stacked else lengths.index(max(lengths))] += 1
    cuts = [
        [slice(size * at // count, size * (at + 1) // count) for at in range(count)]
        for size, count in zip(shape, counts, strict=True)
    ]
    for *stack, rows, columns in itertools.product(*cuts):
        in_a, in_b = (*stack, rows, slice(None)), (*stack, slice(None), columns)
        yield in_a[-len(a) :], in_b[-len(b) :], (*stack, rows, columns)


def _as_matrices(
    strides: Strides, groups: Sequence[Sequence[int]], sizes: Sequence[int]
) -> tuple[int, ...] | None:
    """The strides of the three groups of indices, if BLAS can follow them."""
    loops = [merged(reversed(group), sizes, strides, {}, {}) for group in groups]
    if any(len(nest) > 1 or (nest and nest[0][1] <= 0) for nest in loops):
        return None
    (_, batch), (rows, down), (columns, across) = (
        nest[0][:2] if nest else (1, 0) for nest in loops
    )
    if columns == 1 or (across == 1 and (rows == 1 or down >= columns)):
        return batch, down or columns, 1
    if rows == 1 or (down == 1 and across >= rows):
        return batch, 1, across
    return None


def arrange(request: Request, multiply_seconds: float, copy_seconds: float) -> Choice:
    sizes, a, b, kept = request.sizes, request.a, request.b, request.kept
    assert b is not None

    def span(indices: Sequence[int] | Strides) -> int:
        return math.prod(sizes[index] for index in indices)

    # Shared indices follow the larger operand, whose copy would cost more.
    shared = [i for i in innermost_first(max(a, b, key=span))[::-1] if i in a and i in b]
    batch, depth = [i for i in shared if i in kept], [i for i in shared if i not in kept]
    free = [
        [i for i in innermost_first(one)[::-1] if i not in other] for one, other in ((a, b), (b, a))
    ]
    swapped = bool(kept) and kept[-1] in free[0]
    reorder: list[tuple[int, ...] | None] = [None, None]
    found, copied = [], 0
    for side, strides in enumerate((a, b)):
        own = free[side]
        groups = (batch, own, depth) if side == swapped else (batch, depth, own)
        matrices = _as_matrices(strides, groups, sizes)
        if matrices is None:
            own.sort(key=kept.index)
            inner = innermost_first(strides)[0]
            reorder[side] = order = (
                (*batch, *own, *depth) if inner in depth else (*batch, *depth, *own)
            )
            matrices = _as_matrices(dense(order, sizes), groups, sizes)
            copied += span(strides)
        assert matrices is not None
        found.append(matrices)
    rows, columns = free[swapped], free[not swapped]
    out = (*batch, *rows, *columns)
    copied += span(out) if request.fixed and out != kept else 0
    method = Gemm(
        swapped,
        span(batch),
        span(rows),
        span(columns),
        span(depth),
        found[swapped],
        found[not swapped],
    )
    seconds = multiply_seconds * as_float(span(out) * span(depth)) + copy_seconds * as_float(copied)
    return Choice(out, method, seconds, 0, *reorder)
