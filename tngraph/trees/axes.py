"""A node's bare array, one axis at a time. A pass over small nodes would spend more on names."""

import math
from collections.abc import Sequence

from tngraph.backends import Array, backend_of, ranges
from tngraph.linalg import dot
from tngraph.linalg.scaling import shifted
from tngraph.linalg.tracking import detached


def unfolded(array: Array, axis: int) -> Array:
    """A matrix with this axis on its columns."""
    if axis == 0:
        return array.reshape(len(array), -1).T
    if axis < array.ndim - 1:
        order = [*range(axis), *range(axis + 1, array.ndim), axis]
        array = backend_of(array).transpose(array, order)
    return array.reshape(-1, array.shape[-1])


def folded(matrix: Array, shape: Sequence[int], axis: int) -> Array:
    """The inverse, for an array of this shape. The axis may have a new length."""
    if axis == 0:
        return matrix.T.reshape(-1, *shape[1:])
    array, last = matrix.reshape(*shape[:axis], *shape[axis + 1 :], -1), len(shape) - 1
    order = [*range(axis), last, *range(axis, last)]
    return array if axis == last else backend_of(array).transpose(array, order)


def times(matrix: Array, array: Array, axis: int) -> Array:
    """The matrix applied along one axis."""
    if axis == 0:
        return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])
    return folded(unfolded(array, axis) @ matrix.T, array.shape, axis)


def in_range(array: Array, node: int) -> tuple[Array, int]:
    """The array with a norm not far from 1, and the power of two that was taken out."""
    plain = detached(array)
    if 2.0**-24 < dot(plain, plain) < 2.0**24:
        return array, 0
    backend = backend_of(array)
    if not (most := ranges.extremes(array, backend)[1]) < math.inf:
        raise ValueError(f"the tensor of node {node} holds NaN or infinity")
    shift = math.frexp(most)[1]
    return shifted(array, -shift), shift
