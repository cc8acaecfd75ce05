"""A matrix through a few of its own rows. Each choice depends on the last, so the host makes it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg import lapack
from tngraph.linalg.tracking import require_untracked
from tngraph.linalg.truncation import check_limits

_FAVOUR = 4.0  # how much smaller a favoured row's pivot may be
_ROOK_MOVES, _ROOK_GUESSES = 4, 2


class Interpolation(NamedTuple):
    """The matrix is near `left @ matrix[rows]`, and equal to it on these rows and columns."""

    left: Array
    rows: np.ndarray
    columns: np.ndarray
    error: float
    """A bound on the entries of what is left out."""


def pivoted_lu(
    matrix: Array, max_bond: int | None = None, atol: float = 0.0, favoured: Any = False
) -> Interpolation:
    """Eliminate the largest entry until all are within `atol`. At least one row is taken.

    `favoured` marks rows that win a close contest.
    """
    check_limits(max_bond, atol)
    require_untracked("pivoted_lu()", matrix)
    backend = backend_of(matrix)
    weights = np.where(favoured, _FAVOUR, np.ones(len(matrix)))[:, None]
    residual = np.multiply(backend.to_host(matrix), weights, order="F")
    if not np.isfinite(residual).all():
        raise FloatingPointError("the matrix holds NaN or infinity")
    flat, real = residual.ravel("F"), residual.dtype.kind == "f"
    largest, update, solve = map(
        lapack.blas, ("idamax", "dger", "dtrsm") if real else ("izamax", "zgeru", "ztrsm")
    )
    most = min(*residual.shape, max_bond or len(residual))
    lower, rows, columns = np.zeros((most, len(residual)), residual.dtype), list[int](), []
    for multipliers in lower:
        column, row = divmod(largest(flat), len(residual))
        if abs(pivot := residual[row, column]) <= atol and rows:
            break
        if pivot:
            np.divide(residual[:, column], pivot, multipliers)
        else:
            row = int(weights.argmax())
        multipliers[row] = 1
        update(-1.0, multipliers, residual[row].copy(), 1, 1, residual, 1, 1, 1)
        residual[:, column] = 0
        rows.append(row)
        columns.append(column)
    factor = lower[: len(rows)].T
    left = solve(1.0, factor[rows], factor, side=1, lower=1, diag=1) * (weights[rows].T / weights)
    error = float(abs(flat[largest(flat)]))
    return Interpolation(backend.from_host(left), np.array(rows), np.array(columns), error)


def rook(
    entries: Callable[[Any, Any], np.ndarray],
    shape: tuple[int, int],
    columns: np.ndarray,
    factorise: Callable[[np.ndarray, Any], Interpolation],
    random: "np.random.Generator",
) -> Interpolation:
    """The same from a few whole columns and rows, chosen in turn, beginning with these columns.

    `entries(rows, columns)` gives a submatrix. `factorise(submatrix, axis)` is `pivoted_lu`, of a
    submatrix whose rows are all of that axis.
    """
    everything, guesses = slice(None), _ROOK_GUESSES
    for _ in range(_ROOK_MOVES):
        columns = np.union1d(columns, random.integers(shape[1], size=guesses))
        found = factorise(entries(everything, columns), 0)
        found = found._replace(columns=columns[found.columns])
        rows = np.union1d(found.rows, random.integers(shape[0], size=guesses))
        across = factorise(entries(rows, everything).T, 1)
        if len(across.rows) <= len(found.rows):
            break
        columns, guesses = np.union1d(columns, across.rows), 2 * guesses
    return found


def maxvol(matrix: Array, tol: float = 1.05) -> Interpolation:
    """Rows of a tall matrix, in which every row has coefficients of at most `tol`."""
    require_untracked("maxvol()", matrix)
    backend = backend_of(matrix)
    left, rows, columns, error = pivoted_lu(backend.to_host(matrix))
    for _ in range(100):
        row, column = divmod(int(abs(left).argmax()), len(rows))
        if abs(pivot := left[row, column]) <= tol:
            break
        change = left[row] / pivot
        change[column] -= 1 / pivot
        left -= left[:, [column]] * change
        rows[column] = row
    return Interpolation(backend.from_host(left), rows, columns, error)
