"""A tensor's gauge on one leg: the steps of which canonical forms and compressions are made.

What a step takes off a leg is a matrix with the indices (`primed(leg)`, leg). Once the tensor on
the bond's other side has absorbed it, the bond has its old name, and perhaps a new size.
"""

import math
from collections.abc import Sequence

from tngraph.backends import Array, backend_of, ranges
from tngraph.graph.factoring import Truncation
from tngraph.graph.tensor import Index, Tensor, primed, trusted
from tngraph.linalg import dot, factors, scaling
from tngraph.linalg.tracking import detached

_LEAST, _MOST = 2.0**-24, 2.0**24  # of a squared norm, so that products of several stay in range


def isometry(tensor: Tensor, leg: Index) -> tuple[Tensor, Tensor]:
    """Of a finite floating tensor: an isometry towards the leg, and the matrix that it lacks."""
    axis = tensor.indices.index(leg)
    basis, rest = factors.basis(_unfolded(tensor.data, axis))
    array = _folded(basis, tensor.data.shape, axis)
    return trusted(array, tensor.indices), trusted(rest, (primed(leg), leg))


def environment(tensor: Tensor, leg: Index) -> Tensor:
    """That matrix alone, at half the cost. It is all that a norm or a cut needs to know."""
    matrix = _unfolded(tensor.data, tensor.indices.index(leg))
    return trusted(factors.triangle(matrix), (primed(leg), leg))


def truncated(
    tensor: Tensor, leg: Index, outside: Tensor | None, truncation: Truncation
) -> tuple[Tensor, Tensor, float]:
    """`isometry`, of only the directions that weigh most in the whole network, and the error.

    The tensor's other legs must be isometries. `outside` is the `environment` of all that lies
    beyond this one, or None for an isometry.
    """
    axis = tensor.indices.index(leg)
    matrix = _unfolded(tensor.data, axis)
    cut = truncation.of_matrix(matrix if outside is None else matrix @ outside.data.T)
    rest = cut.right if outside is None else cut.left.conj().T @ matrix
    array = _folded(cut.left, tensor.data.shape, axis)
    return trusted(array, tensor.indices), trusted(rest, (primed(leg), leg)), cut.error


def absorbed(tensor: Tensor, matrix: Tensor) -> Tensor:
    """The tensor with a matrix of its dtype on the leg that the matrix names."""
    array, axis = tensor.data, tensor.indices.index(matrix.indices[1])
    if axis == 0:
        product = (matrix.data @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])
    else:
        product = _folded(_unfolded(array, axis) @ matrix.data.T, array.shape, axis)
    return trusted(product, tensor.indices)


def in_range(tensor: Tensor) -> tuple[Tensor, int]:
    """The tensor with a norm not far from 1, and the power of two that was taken out.

    It raises FloatingPointError for NaN or infinity.
    """
    plain = detached(tensor.data)
    square = dot(plain, plain)
    if _LEAST < square < _MOST:
        return tensor, 0
    if _LEAST**4 < square < _MOST**4:
        shift = math.frexp(square)[1] // 2
        return trusted(tensor.data * 2.0**-shift, tensor.indices), shift
    if not (most := ranges.extremes(plain, tensor.backend)[1]) < math.inf:
        raise FloatingPointError("the tensor holds NaN or infinity")
    shift = math.frexp(most)[1]
    return shifted(tensor, -shift), shift


def shifted(tensor: Tensor, exponent: int) -> Tensor:
    """Times 2**exponent."""
    return trusted(scaling.shifted(tensor.data, exponent), tensor.indices)


def _unfolded(array: Array, axis: int) -> Array:
    """A matrix with this axis on its columns."""
    if axis == 0:
        return array.reshape(len(array), -1).T
    if axis < array.ndim - 1:
        order = [*range(axis), *range(axis + 1, array.ndim), axis]
        array = backend_of(array).transpose(array, order)
    return array.reshape(-1, array.shape[-1])


def _folded(matrix: Array, shape: Sequence[int], axis: int) -> Array:
    """The inverse, for an array of this shape. The axis may have a new length."""
    if axis == 0:
        return matrix.T.reshape(-1, *shape[1:])
    array, last = matrix.reshape(*shape[:axis], *shape[axis + 1 :], -1), len(shape) - 1
    order = [*range(axis), last, *range(axis, last)]
    return array if axis == last else backend_of(array).transpose(array, order)
