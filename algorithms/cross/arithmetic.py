"""Sums and products of trees that are right at every point.

A peak of one cell has no weight among 2**100 others, so an SVD would drop it, and even a QR would
round it away. Elimination with pivots goes by the largest entry instead.
"""

import math
from functools import partial

import numpy as np

import tngraph as tg

ROUNDING = 500  # units of precision of the largest value, within which a result is compressed
_FIRST_ROUNDING = 8  # the same, for the first sweep of a bounded tree


def added(first: tg.Tree, second: tg.Tree) -> tg.Tree:
    return compressed(levelled(first) + levelled(second))


def multiplied(first: tg.Tree, second: tg.Tree) -> tg.Tree:
    return compressed(levelled(first) * levelled(second))


def compressed(tree: tg.Tree, atol: float = 0.0, bounded: bool = False) -> tg.Tree:
    """To about this error at every point, or to `ROUNDING`.

    Args:
        bounded: whether what lies behind each bond is of one size in all its directions, as in what
            this returns, and in its image under a modest operator. That is faster on wide bonds.
    """
    return eliminated(tree, atol, bounded)[0]


def peak(tree: tg.Tree, bounded: bool = False) -> float:
    """The largest magnitude among the pivots, which is near the largest of all."""
    return eliminated(tree, bounded=bounded)[1]


def distance(first: tg.Tree, second: tg.Tree, bounded: bool = False) -> float:
    """The `peak` of the difference."""
    return peak(levelled(first) - levelled(second), bounded)


def mean(tree: tg.Tree) -> complex:
    found: complex = tree.sum({site: np.full(size, 1 / size) for site, size in tree.dims.items()})
    return found


def root_mean_square(tree: tg.Tree) -> float:
    log_points = sum(map(math.log, tree.dims.values()))
    with np.errstate(over="ignore"):
        return float(np.exp(tree.log_norm() - log_points / 2))


def real_part(tree: tg.Tree) -> tg.Tree:
    """With real tensors. Each bond doubles, to carry both parts of what lies behind it."""
    if tree.dtype.kind != "c":
        return tree
    tensors = []
    for node, tensor in enumerate(tree.to("numpy").tensors):
        array, up = tensor.data, tree.up[node]
        for axis, leg in enumerate(tensor.indices):
            if leg in tree.below and leg is not up:
                array = np.concatenate([array, 1j * array], axis)
        if up is not None:
            array = np.concatenate([array.real, array.imag], tensor.indices.index(up))
        tensors.append(tg.Tensor(array.real, tensor.indices))
    return tg.Tree(tensors, tree.sites, tree.centre, tree.exponent).to(tree.backend)


def levelled(tree: tg.Tree) -> tg.Tree:
    """With every node's largest entry near 1, so that a sum joins the nodes as they are."""
    shifts = [_power_of_two(array) for array in tree.arrays]
    arrays = [array / 2.0**shift for array, shift in zip(tree.arrays, shifts, strict=True)]
    return tree.with_arrays(arrays, tree.exponent + sum(shifts))


@tg.serial_blas
def eliminated(tree: tg.Tree, atol: float = 0.0, bounded: bool = False) -> tuple[tg.Tree, float]:
    """The compressed tree, and the largest value seen.

    The first sweep cuts at most rounding. After it, the centre holds some of the function's own
    values, and so tells what is small.
    """
    tree, shift, limits = levelled(tree), 0, np.finfo(tree.dtype)
    least_pivot = float(limits.tiny / limits.eps)  # to divide by less could overflow
    first_cut = _FIRST_ROUNDING * float(limits.eps) if bounded else least_pivot
    for block in tg.sweep(tree, 1):
        shift += (power := _power_of_two(block.tensor.data))
        block.commit(block.tensor / 2.0**power, partial(_interpolated, first_cut))
    exponent, largest = tree.exponent + shift, 0.0
    bond_atol = _times_power_of_two(atol / math.sqrt(len(tree)), -exponent)
    for block in tg.sweep(tree, 1):
        largest = max(largest, _largest(block.tensor.data))
        cut = max(min(bond_atol, largest), ROUNDING * float(limits.eps) * largest, least_pivot)
        block.commit(block.tensor, partial(_interpolated, cut))
    return tree.with_arrays(tree.arrays, exponent), _times_power_of_two(largest, exponent)


def _times_power_of_two(number: float, power: int) -> float:
    with np.errstate(over="ignore", under="ignore"):
        return float(np.ldexp(number, power))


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
