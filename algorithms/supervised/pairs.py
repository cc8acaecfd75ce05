"""Which columns matter only together with another, as the additive model's errors show."""

import math

import numpy as np

_MOST_COLUMNS, _MOST_DIRECTIONS = 1000, 3
_CLEAR = 10.0  # a squared z-score, over the largest of chance, from which a pair counts in full


def strengths(columns: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For each of (rows, columns), from 0 to 1: how clearly its product with another column goes
    with the errors of (outputs, rows), beside the clearest."""
    count = columns.shape[1]
    squares = np.zeros(count)
    if not 1 < count <= _MOST_COLUMNS:
        return squares
    variances, directions = np.linalg.eigh(errors @ errors.T)
    for direction in directions.T[variances > 1e-6 * variances.max()][-_MOST_DIRECTIONS:]:
        weighted = columns * (direction @ errors).astype(columns.dtype)[:, None]
        sums, spreads = weighted.T @ columns, np.square(weighted).T @ np.square(columns)
        z_squares = sums**2 / (spreads + 1e-20)
        np.fill_diagonal(z_squares, 0)
        squares = np.maximum(squares, z_squares.max(1))
    excess = (squares - 4 * math.log(count)).clip(0)
    return np.sqrt(excess / max(excess.max(), _CLEAR))  # type: ignore[no-any-return]
