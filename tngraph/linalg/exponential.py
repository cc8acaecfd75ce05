"""The exponential of an operator, applied to a vector, by Arnoldi's method."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg.krylov import Operator, as_complex, dot, orthogonalised
from tngraph.linalg.scaling import floating, norm
from tngraph.linalg.tracking import require_untracked

_MOST_VECTORS = 30  # after which the time is taken in parts
_ROUNDING = 4  # units of precision, under which no tolerance is met


class Exponential(NamedTuple):
    vector: Array
    """Of norm 1."""
    log_norm: float
    """Of the result, which may be out of the range of floats."""
    error: float
    """An estimate, relative to the result."""


class _Projection(NamedTuple):
    """An operator within a Krylov space."""

    basis: Array
    """Orthonormal rows. The first is the start."""
    matrix: np.ndarray
    residual: float
    """The norm of what the operator takes out of the space, from its last vector."""


def exponential(apply: Operator, start: Array, factor: complex, tol: float = 0.0) -> Exponential:
    """exp(factor * operator) times the start, within the relative error `tol`.

    The operator is a function of arrays like `start`, and need not be Hermitian.
    """
    require_untracked("exponential()", start)
    vector = floating(start)
    backend, length = backend_of(vector), float(norm(vector))
    if not 0 < length < math.inf:
        raise ValueError("the start vector is zero, or holds NaN or infinity")
    if not cmath.isfinite(factor):
        raise ValueError(f"the factor must be a finite number, not {factor!r}")
    dtype = backend.dtype(vector)
    tol = max(tol, _ROUNDING * float(np.finfo(dtype).eps))
    if factor.imag:
        vector = backend.cast(vector, as_complex(dtype))
    else:
        factor = factor.real

    vector, log_norm, error, left = vector / length, math.log(length), 0.0, 1.0
    while left > 0:
        projection, share = _arnoldi(apply, vector, abs(factor) * left, tol * left), left
        while (part := _within(projection, factor * share)).error > tol * share:
            share *= 0.75
        weights = backend.from_host(part.vector.astype(backend.dtype(projection.basis)))
        vector = (weights @ projection.basis).reshape(start.shape)
        log_norm, error, left = log_norm + part.log_norm, error + part.error, left - share
    return Exponential(vector, log_norm, error)


def _arnoldi(apply: Operator, start: Array, time: float, tol: float) -> _Projection:
    """With as many vectors as a unitary evolution needs, for which the next Taylor term bounds the
    error."""
    backend, shape = backend_of(start), start.shape
    dtype, size = backend.dtype(start), math.prod(shape)
    most, rounding = min(_MOST_VECTORS, size), _ROUNDING * float(np.finfo(dtype).eps)
    basis, matrix = backend.zeros((most, size), dtype), np.zeros((most, most), complex)
    basis[0], taylor_term = start.reshape(-1), 1.0
    for count in range(1, most + 1):
        vector = apply(basis[count - 1].reshape(shape)).reshape(-1)
        if dtype.kind != "c" and backend.dtype(vector).kind == "c":
            dtype = as_complex(dtype)
            basis = backend.cast(basis, dtype)
        known, vector = basis[:count], backend.cast(vector, dtype)
        vector, residual, overlaps = orthogonalised(vector, known)
        if not math.isfinite(residual):
            raise np.linalg.LinAlgError("the operator gave NaN or infinity")
        matrix[:count, count - 1] = overlaps
        if count == size or residual <= rounding * abs(overlaps[-1]):
            residual = 0.0
        taylor_term *= time * residual / count
        if count == most or taylor_term <= tol:
            break
        matrix[count, count - 1], basis[count] = residual, vector * (1 / residual)
    matrix = matrix[:count, :count]
    return _Projection(known, matrix if dtype.kind == "c" else matrix.real, residual)


def _within(projection: _Projection, factor: complex) -> Exponential:
    """The exponential in the Krylov basis, and the weight that would have left that."""
    from scipy.linalg import expm

    count = len(projection.matrix)
    exponent = factor * projection.matrix
    shift = exponent[0, 0]  # which takes out most of any growth
    # One more row integrates the last vector's amplitude, which is the rate of the loss.
    extended = np.zeros((count + 1, count + 1), exponent.dtype)
    extended[:count, :count] = exponent - shift * np.eye(count)
    extended[count, count - 1] = abs(factor) * projection.residual
    with np.errstate(over="ignore", invalid="ignore"):
        column = expm(extended)[:, 0]
        length = math.sqrt(dot(column[:count], column[:count]))
    if not 0 < length < math.inf:
        return Exponential(None, 0.0, math.inf)
    phase = cmath.exp(1j * shift.imag) if shift.imag else 1.0
    weights = column[:count] * (phase / length)
    return Exponential(weights, shift.real + math.log(length), abs(column[count]) / length)
