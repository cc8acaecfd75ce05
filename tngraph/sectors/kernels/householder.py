"""Householder's reductions of a real matrix, to a tridiagonal or a bidiagonal one.

A reflection is 1 - u u.T, with a `u` of squared length 2, or 0. Matrices are flat, with rows that
zeros pad to whole vectors, and a spare row of zeros. Each step reads the matrix only once: it makes
the last step's update on the way, two rows at a time.
"""

import math
from typing import Any

from tngraph.sectors.kernels.lanes import LANES, item, load, store, total, zeros
from tngraph.support.jit import general_helper as helper

Array = Any
_NEGLIGIBLE = 1e-290  # a squared length, whose digits may have been lost


@helper
def padded(length: int) -> int:
    return (length + LANES - 1) & -LANES


@helper
def clear(array: Array, length: int) -> None:
    """As far as the end of a vector."""
    for at in range(0, length, LANES):
        store(array, at, zeros())


@helper
def _dot(x: Array, y: Array, first: int, stop: int) -> float:
    sums = zeros()
    for at in range(first & -LANES, stop, LANES):
        sums = sums + load(x, at) * load(y, at)
    return total(sums)  # type: ignore[no-any-return]


@helper
def make_reflection(x: Array, first: int, stop: int) -> tuple[float, float]:
    """x becomes the `u` that takes its entries from `first` on to the first of them.

    Returns what that one becomes, and the factor by which the later ones were multiplied.
    """
    start = first & -LANES
    clear(x, start)
    for at in range(start, first):
        store(x, at, 0.0)
    square, head = _dot(x, x, first, stop), item(x, first)
    image = -math.copysign(math.sqrt(square), head)
    factor = 1 / math.sqrt(square - image * head) if square > _NEGLIGIBLE else 0.0
    for at in range(start, stop, LANES):
        store(x, at, factor * load(x, at))
    store(x, first, factor * (head - image))
    return image, factor


@helper
def tridiagonalise(
    matrix: Array, side: int, diagonal: Array, beside: Array, reflections: Array, work: Array
) -> None:
    """Of a symmetric matrix, of which it reads the squares of `LANES` rows on and above the
    diagonal. Row k of `reflections` acts from the place k + 1 on."""
    stride = padded(side)
    clear(work, 3 * stride)
    v, w, product = work, work[stride:], work[2 * stride :]  # v w.T + w v.T is yet to be subtracted
    for step in range(side):
        u, start = reflections[step * stride :], step & -LANES
        v_0, w_0 = item(v, step), item(w, step)
        for at in range(start, stride, LANES):
            store(u, at, load(matrix, step * stride + at) - v_0 * load(w, at) - w_0 * load(v, at))
            store(product, at, zeros())
        diagonal[step] = u[step]
        if step == side - 1:
            return
        beside[step], _ = make_reflection(u, step + 1, stride)

        for row in range((step + 1) & -2, side, 2):
            upper, lower, square = row * stride, (row + 1) * stride, row & -LANES
            u_0, v_0, w_0 = item(u, row), item(v, row), item(w, row)
            u_1, v_1, w_1 = item(u, row + 1), item(v, row + 1), item(w, row + 1)
            sums_0 = sums_1 = zeros()
            for at in range(square, stride, LANES):
                us, vs, ws = load(u, at), load(v, at), load(w, at)
                row_0 = load(matrix, upper + at) - v_0 * ws - w_0 * vs
                row_1 = load(matrix, lower + at) - v_1 * ws - w_1 * vs
                store(matrix, upper + at, row_0)
                store(matrix, lower + at, row_1)
                sums_0, sums_1 = sums_0 + row_0 * us, sums_1 + row_1 * us
                if at > square:  # for the mirror image, under the diagonal
                    store(product, at, load(product, at) + u_0 * row_0 + u_1 * row_1)
            store(product, row, item(product, row) + total(sums_0))
            store(product, row + 1, item(product, row + 1) + total(sums_1))

        v, half = u, _dot(u, product, step, stride) / 2
        for at in range(start, stride, LANES):
            store(w, at, load(product, at) - half * load(u, at))


@helper
def bidiagonalise(
    matrix: Array,
    side: int,
    length: int,
    diagonal: Array,
    beside: Array,
    reflections: Array,
    of_rows: bool,
    work: Array,
) -> None:
    """Of `side` rows of no smaller a length, to a lower bidiagonal matrix. Row k of `reflections`
    acts along the rows, from the place k on; or else along the columns, from k + 1 on."""
    stride, height = padded(length), padded(side + 1)
    clear(work, 4 * stride + 2 * height)
    u, v, y, mixed = work, work[stride:], work[2 * stride :], work[3 * stride :]
    p, q = work[4 * stride :], work[4 * stride + height :]  # p v.T + q y.T is yet to be subtracted
    for step in range(side):
        start, p_0, q_0 = step & -LANES, item(p, step), item(q, step)
        for at in range(start, stride, LANES):
            store(u, at, load(matrix, step * stride + at) - p_0 * load(v, at) - q_0 * load(y, at))
            store(mixed, at, zeros())
        diagonal[step], _ = make_reflection(u, step, stride)
        for at in range(0, stride if of_rows else 0, LANES):
            store(reflections, step * stride + at, load(u, at))
        if step == side - 1:
            return

        # p becomes the rows' products with u, and q their first entries after that reflection.
        for row in range(step + 1, side, 2):
            upper, lower = row * stride, (row + 1) * stride
            p_0, q_0, p_1, q_1 = item(p, row), item(q, row), item(p, row + 1), item(q, row + 1)
            sums_0 = sums_1 = zeros()
            for at in range(start, stride, LANES):
                us, vs, ys = load(u, at), load(v, at), load(y, at)
                row_0 = load(matrix, upper + at) - p_0 * vs - q_0 * ys
                row_1 = load(matrix, lower + at) - p_1 * vs - q_1 * ys
                store(matrix, upper + at, row_0)
                store(matrix, lower + at, row_1)
                sums_0, sums_1 = sums_0 + row_0 * us, sums_1 + row_1 * us
            p_0, p_1 = total(sums_0), total(sums_1)
            q_0 = item(matrix, upper + step) - p_0 * item(u, step)
            q_1 = item(matrix, lower + step) - p_1 * item(u, step)
            store(p, row, p_0)
            store(p, row + 1, p_1)
            store(q, row, q_0)
            store(q, row + 1, q_1)
            for at in range(start, stride, LANES):
                rows = q_0 * load(matrix, upper + at) + q_1 * load(matrix, lower + at)
                store(mixed, at, load(mixed, at) + rows)

        image, factor = make_reflection(q, step + 1, side)
        beside[step], overlap, below = image, _dot(q, p, step, side), (step + 1) * stride
        for at in range(start, stride, LANES):
            along = load(mixed, at) - image * load(matrix, below + at)
            store(y, at, factor * along - overlap * load(u, at))
        for at in range(0, 0 if of_rows else side, LANES):
            store(reflections, step * padded(side) + at, load(q, at))
        u, v = v, u
