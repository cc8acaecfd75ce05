"""A tensor's gauge on one leg: the steps of which canonical forms and compressions are made.

What a step takes off a leg is a matrix with the indices (`primed(leg)`, leg). Once the tensor on
the bond's other side has absorbed it, the bond has its old name, and perhaps a new size.
"""

import math
from collections.abc import Container, Mapping

import numpy as np

from tngraph.backends import Array, backend_of, ranges
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.charged_products import contract
from tngraph.graph.factoring import Factoriser, MatrixFactoriser, Truncation, factor
from tngraph.graph.tensor import Index, Tensor, primed, trusted
from tngraph.linalg import dot, qr, scaling
from tngraph.linalg.bases import Bases
from tngraph.linalg.tracking import detached

LEAST_SQUARE, MOST_SQUARE = 2.0**-24, 2.0**24
"""Of the norm of a tensor that is in range, so that products of several stay finite."""


def isometry(tensor: Tensor, leg: Index, bases: Bases) -> tuple[Tensor, Tensor]:
    """Of a tensor in range: an isometry towards the leg, and the matrix that it lacks."""
    if tensor.is_charged:
        return _by_split(tensor, leg, qr)[:2]
    axis = tensor.indices.index(leg)
    basis, rest = bases.qr(_unfolded(tensor.data, axis))
    array = _folded(basis, tensor.data.shape, axis)
    return trusted(array, tensor.indices), trusted(rest, (primed(leg), leg))


def environment(tensor: Tensor, leg: Index, bases: Bases) -> Tensor:
    """That matrix alone, at half the cost. It is all that a norm or a cut needs to know."""
    if tensor.is_charged:
        return isometry(tensor, leg, bases)[1]
    matrix = _unfolded(tensor.data, tensor.indices.index(leg))
    return trusted(bases.triangle(matrix), (primed(leg), leg))


def truncated(
    tensor: Tensor, leg: Index, outside: Tensor | None, truncation: Truncation
) -> tuple[Tensor, Tensor, float]:
    """`isometry`, of only the directions that weigh most in the whole network, and the error.

    The tensor's other legs must be isometries. `outside` is the `environment` of all that lies
    beyond this one, or None for an isometry.
    """
    if tensor.is_charged:
        return _truncated_by_sectors(tensor, leg, outside, truncation)
    axis = tensor.indices.index(leg)
    matrix = _unfolded(tensor.data, axis)
    cut = truncation.of_matrix(matrix if outside is None else _dot(matrix, outside.data.T))
    rest = cut.right if outside is None else _dot(cut.left.conj().T, matrix)
    array = _folded(cut.left, tensor.data.shape, axis)
    return trusted(array, tensor.indices), trusted(rest, (primed(leg), leg)), cut.error


def absorbed(tensor: Tensor, matrix: Tensor) -> Tensor:
    """The tensor with a matrix of its dtype on the leg that the matrix names."""
    if isinstance(tensor, ChargedTensor):
        new, leg = matrix.indices
        output = [new if index == leg else index for index in tensor.indices]
        return contract([tensor, matrix], output, tensor.layout.split).rename({new: leg})
    array, axis = tensor.data, tensor.indices.index(matrix.indices[1])
    shape = array.shape
    if axis == 0:
        product = _dot(matrix.data, array.reshape(shape[0], -1)).reshape((-1,) + shape[1:])
    elif axis == len(shape) - 1:
        product = _dot(array.reshape(-1, shape[-1]), matrix.data.T).reshape(shape[:-1] + (-1,))
    else:
        product = _folded(_dot(_unfolded(array, axis), matrix.data.T), shape, axis)
    return trusted(product, tensor.indices)


def overlap(bra: Tensor, ket: Tensor, leg: Index) -> Tensor:
    """The two summed over all their legs but this one, which come in the same order."""
    axis = ket.indices.index(leg)
    matrix = _dot(_unfolded(bra.data, axis).T.conj(), _unfolded(ket.data, axis))
    return trusted(matrix, (primed(leg), leg))


def bra_of(tensor: Tensor, apart: Container[Index]) -> Tensor:
    """The adjoint, with these legs `primed`, whose product with the tensor over all the others is
    positive. For that, the odd states of the bras among those need a sign."""
    if isinstance(tensor, ChargedTensor):
        spaces = tensor.spaces.items()
        tensor = tensor.twisted([i for i, space in spaces if space.is_dual and i not in apart])
    return tensor.adjoint(apart)


def with_vectors(tensor: Tensor, vectors: Mapping[Index, Array], steps: list[Array]) -> Array:
    """The entries that are left when all legs but one or none are summed against their vectors.

    The result of each step is appended to `steps`.
    """
    array, legs = tensor.data, tensor.indices
    for leg in reversed(legs):
        if leg not in vectors:
            break
        vector = vectors[leg]
        steps.append(array := _dot(array.reshape(-1, len(vector)), vector))
    else:
        return array
    for leg in legs:
        if leg not in vectors:
            break
        vector = vectors[leg]
        steps.append(array := _dot(vector, array.reshape(len(vector), -1)))
    return array


def in_range(tensor: Tensor) -> tuple[Tensor, int]:
    """The tensor with a norm not far from 1, and the power of two that was taken out.

    It raises FloatingPointError for NaN or infinity.
    """
    plain = tensor.buffer
    if type(plain) is np.ndarray:  # spelled out, since it is asked at every step
        plain = plain.ravel("K")
        square = float(np.vdot(plain, plain).real)
    else:
        plain = detached(plain)
        square = dot(plain, plain)
    if LEAST_SQUARE < square < MOST_SQUARE:
        return tensor, 0
    if LEAST_SQUARE**4 < square < MOST_SQUARE**4:
        shift = math.frexp(square)[1] // 2
        return tensor.with_buffer(tensor.buffer * 2.0**-shift), shift
    if not (most := ranges.extremes(plain, tensor.backend)[1]) < math.inf:
        raise FloatingPointError("the tensor holds NaN or infinity")
    shift = math.frexp(most)[1]
    return shifted(tensor, -shift), shift


def shifted(tensor: Tensor, exponent: int) -> Tensor:
    """Times 2**exponent."""
    return tensor.with_buffer(scaling.shifted(tensor.buffer, exponent))


def _by_split(
    tensor: Tensor, leg: Index, factoriser: Factoriser | MatrixFactoriser
) -> tuple[Tensor, Tensor, float]:
    """Of a tensor with charges, which go into the matrix. The isometry's leg is a bra's."""
    split = factor(tensor, [i for i in tensor.indices if i != leg], factoriser, primed(leg))
    return split.left.rename({primed(leg): leg}).arranged_as(tensor), split.right, split.error


def _truncated_by_sectors(
    tensor: Tensor, leg: Index, outside: Tensor | None, truncation: Truncation
) -> tuple[Tensor, Tensor, float]:
    if outside is None:
        return _by_split(tensor, leg, truncation)
    kept, _, error = _by_split(absorbed(tensor, outside), leg, truncation)
    return kept, contract([bra_of(kept, [leg]), tensor], (primed(leg), leg), 1), error


def _dot(a: Array, b: Array) -> Array:
    return a.dot(b) if type(a) is np.ndarray else a @ b  # half the time, for small matrices


def _unfolded(array: Array, axis: int) -> Array:
    """A matrix with this axis on its columns."""
    if axis == 0:
        return array.reshape(len(array), -1).T
    if axis < array.ndim - 1:
        order = [*range(axis), *range(axis + 1, array.ndim), axis]
        array = backend_of(array).transpose(array, order)
    return array.reshape(-1, array.shape[-1])


def _folded(matrix: Array, shape: tuple[int, ...], axis: int) -> Array:
    """The inverse, for an array of this shape. The axis may have a new length."""
    if axis == 0:
        return matrix.T.reshape((-1,) + shape[1:])
    array, last = matrix.reshape(shape[:axis] + shape[axis + 1 :] + (-1,)), len(shape) - 1
    if axis == last:
        return array
    return backend_of(array).transpose(array, [*range(axis), last, *range(axis, last)])
