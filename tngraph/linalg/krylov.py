"""Iterative solvers, for operators given as functions of bare arrays."""

import math
from collections.abc import Callable

import numpy as np

from tngraph.backends import Array, DType, backend_of
from tngraph.linalg import lapack
from tngraph.linalg.scaling import floating, norm, shifted
from tngraph.linalg.tracking import require_untracked

Operator = Callable[[Array], Array]
_MOST_BITS = 30  # of the scale of a vector whose squares are taken as they are
_LEAST_SQUARE = 1e-30  # that has surely lost nothing to underflow, in any precision
_CANCELLED = 1e-2  # of a squared norm, under which one pass of Gram-Schmidt is not enough


def dot(a: Array, b: Array) -> float:
    """The real part of <a|b>, on the host."""
    if type(a) is np.ndarray and a.dtype.char in "fdFD":
        if a is b:  # in the order of memory, which spares a copy
            a = b = a.ravel("K")
        return float(np.vdot(a, b).real)
    require_untracked("dot(), or a solver that is built on it", a, b)
    backend, a, b = backend_of(a), floating(a), floating(b)
    if backend.dtype(a) != backend.dtype(b):  # PyTorch does not promote them
        dtype = np.promote_types(backend.dtype(a), backend.dtype(b))
        a, b = backend.cast(a, dtype), backend.cast(b, dtype)
    return float(backend.to_host(backend.xp.vdot(a.reshape(-1), b.reshape(-1))).real)


def _in_range(vector: Array) -> tuple[Array, float, int]:
    """A floating vector whose squares are in range, its norm, and the power of two taken out."""
    vector = floating(vector)
    length = math.sqrt(dot(vector, vector))
    if 2.0**-_MOST_BITS < length < 2.0**_MOST_BITS:
        return vector, length, 0
    length, shift = math.frexp(norm(vector))
    return shifted(vector, -shift), length, shift


def as_complex(dtype: DType) -> DType:
    """Of the same precision: what a real start needs under a complex operator."""
    return np.promote_types(dtype, np.complex64)


def orthogonalised(vector: Array, known: Array) -> tuple[Array, float, np.ndarray]:
    """Without its parts along these rows; its norm; and those parts, on the host."""
    to_host = backend_of(vector).to_host
    overlaps = (known @ vector.conj()).conj()
    vector = vector - overlaps @ known
    square, parts = dot(vector, vector), to_host(overlaps)
    if square < _CANCELLED * dot(parts, parts):
        # Most has cancelled, so rounding shows in what is left.
        overlaps = (known @ vector.conj()).conj()
        vector = vector - overlaps @ known
        square, parts = dot(vector, vector), parts + to_host(overlaps)
    return vector, math.sqrt(square) if _LEAST_SQUARE < square < math.inf else norm(vector), parts


def lanczos(
    apply: Operator,
    start: Array,
    steps: int = 20,
    tol: float = 0.0,
    reduction: float = 0.0,
    rough: Operator | None = None,
) -> tuple[float, Array]:
    """The least eigenvalue of a Hermitian operator, and its unit vector, from a guess.

    It stops after `steps` products, or once the residual is within `tol` or has fallen to
    `reduction` times the guess's. The value is never under the true one.

    `rough` is the operator in less precision, for all products but the first. Those act only on a
    correction, so the value's error is theirs times the correction's square.
    """
    start, length, _ = _in_range(start)
    backend, shape = backend_of(start), start.shape
    dtype, size = backend.dtype(start), math.prod(shape)
    steps, rounding = min(steps, size), 8 * float(np.finfo(dtype).eps)
    basis, (diagonal, beside) = backend.zeros((steps, size), dtype), np.zeros((2, steps))
    vector = start.reshape(-1)
    if not 0 < length < math.inf:
        raise ValueError("the start vector is zero, or holds NaN or infinity")
    for step in range(steps):
        basis[step] = vector / length
        product = rough if step and rough else apply
        vector = product(basis[step].reshape(shape))
        if dtype.kind != "c" and backend.dtype(vector).kind == "c":
            basis = backend.cast(basis, dtype := as_complex(dtype))
        known, vector = basis[: step + 1], backend.cast(vector, dtype).reshape(-1)
        diagonal[step] = own = dot(basis[step], vector)
        values, vectors = lapack.tridiagonal(diagonal[: step + 1], beside)
        if step + 1 == steps:
            break
        # The recurrence first, and then all of the basis, against the loss of orthogonality.
        vector = vector - own * basis[step]
        if step:
            vector -= length * basis[step - 1]
        vector -= (known @ vector.conj()).conj() @ known
        beside[step] = length = math.sqrt(dot(vector, vector))
        tol = tol if step else max(tol, reduction * length)
        if length * abs(vectors[-1, 0]) <= max(tol, -rounding * values[0], rounding * values[-1]):
            break
    return float(values[0]), (backend.from_host(vectors[:, 0].astype(dtype)) @ known).reshape(shape)


class Directions:
    """Conjugate directions of descent, after Polak and Ribiere, for any loss."""

    def __init__(self) -> None:
        self.size = 0.0
        """The last slope's squared length."""
        self._slope: Array = None
        self._direction: Array = None

    def after(self, downhill: Array, preconditioned: Array = None) -> Array:
        """The next direction, from the loss's negative gradient."""
        direction = downhill if preconditioned is None else preconditioned
        size = dot(downhill, direction)
        if self.size > 0 and (memory := (size - dot(self._slope, direction)) / self.size) > 0:
            direction = direction + memory * self._direction
        self.size, self._slope, self._direction = size, downhill, direction
        return direction


def conjugate_gradient(
    apply: Operator,
    target: Array,
    steps: int = 20,
    reduction: float = 0.0,
    precondition: Operator | None = None,
) -> Array:
    """Solve apply(x) = target for a positive definite operator, starting from zero.

    It stops after `steps` products, or once the residual has fallen by the factor `reduction`.
    """
    target, _, shift = _in_range(target)
    solution, residual, directions, goal = target * 0, target, Directions(), 0.0
    reduction = max(reduction, float(np.finfo(backend_of(target).dtype(target)).eps))
    for _ in range(steps):
        direction = directions.after(residual, precondition and precondition(residual))
        goal = goal or reduction**2 * directions.size
        if not directions.size > goal:
            break
        if not (curvature := dot(direction, image := apply(direction))) > 0:
            break
        stride = directions.size / curvature
        solution, residual = solution + stride * direction, residual - stride * image
    return shifted(solution, shift) if shift else solution
