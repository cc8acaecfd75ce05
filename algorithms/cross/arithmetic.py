"""Sums and products of trees that are right at every point.

A peak of one cell has no weight among 2**100 others, so an SVD would drop it, and even a QR would
round it away. Elimination with pivots goes by the largest entry instead.
"""

import math
from functools import partial

import numpy as np

import tngraph as tg

_ROUNDING = 500  # units of precision of the largest value, within which a result is compressed


def added(first: tg.Tree, second: tg.Tree) -> tg.Tree:
    return _compressed(_levelled(first) + _levelled(second))


def multiplied(first: tg.Tree, second: tg.Tree) -> tg.Tree:
    return _compressed(_levelled(first) * _levelled(second))


def _levelled(tree: tg.Tree) -> tg.Tree:
    """With every node's largest entry near 1, so that a sum joins the nodes as they are."""
    shifts = [_power_of_two(array) for array in tree.arrays]
    arrays = [array / 2.0**shift for array, shift in zip(tree.arrays, shifts, strict=True)]
    return tree.with_arrays(arrays, tree.exponent + sum(shifts))


def _compressed(tree: tg.Tree) -> tg.Tree:
    """The first sweep cuts nothing. After it, the centre holds some of the function's own values,
    and so tells what is small."""
    shift, limits = 0, np.finfo(tree.dtype)
    least_pivot = float(limits.tiny / limits.eps)  # to divide by less could overflow
    for block in tg.sweep(tree, 1):
        shift += (power := _power_of_two(block.tensor.data))
        block.commit(block.tensor / 2.0**power, partial(_interpolated, least_pivot))
    largest = 0.0
    for block in tg.sweep(tree, 1):
        largest = max(largest, _largest(block.tensor.data))
        atol = _ROUNDING * float(limits.eps) * largest
        block.commit(block.tensor, partial(_interpolated, atol))
    return tree.with_arrays(tree.arrays, tree.exponent + shift)


def _interpolated(atol: float, matrix: tg.Array) -> tg.linalg.Factors:
    backend = tg.backend_of(matrix)
    found = tg.linalg.pivoted_lu(matrix, atol=atol)
    left = backend.cast(found.left, backend.dtype(matrix))
    return tg.linalg.Factors(left, matrix[backend.from_host(found.rows)], isometric=False)


def _largest(array: tg.Array) -> float:
    return float(tg.backend_of(array).to_host(abs(array).max()))


def _power_of_two(array: tg.Array) -> int:
    """That of the largest entry."""
    return math.frexp(_largest(array) or 1.0)[1] - 1
