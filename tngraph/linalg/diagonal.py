"""The lowest eigenvector of an operator whose diagonal is known."""

import math
from collections.abc import Callable

import numpy as np

from tngraph.linalg import lapack
from tngraph.linalg.krylov import Operator

_SHIFT = 0.1  # of the energy that the guess owes to entries off the diagonal
# Of a direction, which is left when the known ones are taken out. With less, each step would
# magnify the rounding of the steps before it.
_MOSTLY_NEW = 0.7


def preconditioned_lowest(
    apply: Operator,
    start: np.ndarray,
    diagonal: Callable[[], np.ndarray],
    steps: int = 20,
    reduction: float = 0.0,
) -> tuple[float, np.ndarray]:
    """As `lanczos`, for a flat vector on the host, by Davidson's method.

    A molecule's operator is near its diagonal, and then this takes half as many products or fewer.
    """
    steps, dtype = min(steps, len(start)), start.dtype
    if not 0 < (length := _length(start)) < math.inf:
        raise ValueError("the start vector is zero, or holds NaN or infinity")
    pairs = np.empty((steps, 2, len(start)), dtype)  # each direction, and its image
    directions, rows = pairs[:, 0], pairs.reshape(2 * steps, -1)
    projected, mixture = np.zeros((steps, steps), dtype), np.empty((steps, 2), dtype)
    rounding = 8 * lapack.precision(dtype)
    np.multiply(start, 1 / length, out=directions[0])
    for step in range(steps):
        known = slice(step + 1)
        pairs[step, 1] = apply(directions[step])
        projected[step, known] = pairs[known, 1] @ directions[step].conj()
        values, vectors = lapack.eigh(projected[known, known])
        value, weights = float(values[0]), vectors[:, 0]
        if not math.isfinite(value):
            raise np.linalg.LinAlgError("the operator gave NaN or infinity")
        if step + 1 == steps:
            break
        mixture[known, 0], mixture[known, 1] = -value * weights, weights
        residual = mixture[known].reshape(-1) @ rows[: 2 * step + 2]
        length = _length(residual)
        if not step:
            goal = reduction * length
        if length <= max(goal, -rounding * value, rounding * float(values[-1])):
            break
        if not step:
            inverse = _inverse(diagonal(), directions[0], value, length)
        new = _orthogonal(residual * inverse, directions[known])
        # Where the diagonal is the whole operator, it leads straight back to the guess.
        new = _orthogonal(residual, directions[known]) if new is None else new
        if new is None:
            break
        directions[step + 1] = new
    return value, weights @ directions[known]


def _length(vector: np.ndarray) -> float:
    return math.sqrt(np.vdot(vector, vector).real)


def _inverse(diagonal: np.ndarray, guess: np.ndarray, value: float, residual: float) -> np.ndarray:
    """Of a positive stand-in for the operator less its least eigenvalue, in place."""
    diagonal -= value
    shift = _SHIFT * max(abs(np.vdot(guess, diagonal * guess)), residual)
    np.maximum(diagonal, shift, out=diagonal)
    np.divide(shift, diagonal, out=diagonal)
    return diagonal.astype(guess.real.dtype, copy=False)


def _orthogonal(vector: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """The unit vector of its part beside these orthonormal rows, unless that is only rounding.
    It is formed in place."""
    before = _length(vector)
    for _ in range(2):
        vector -= (known @ vector.conj()).conj() @ known
        before, last = _length(vector), before
        if before > _MOSTLY_NEW * last:
            vector *= 1 / before
            return vector
    return None
