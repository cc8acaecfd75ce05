"""QR of one matrix after another, as a pass over a tree needs it."""

import numpy as np

from tngraph.backends import Array
from tngraph.linalg import factors, lapack

_GRAM_SIDE, _GRAM_ENTRIES = 16, 2000  # from which a Cholesky factor is quicker than reflections


class Bases:
    """For finite floating matrices of moderate norm. On the host it tries the quick way through
    the Gram matrix, but less and less often while that is declined: neighbours are alike."""

    def __init__(self) -> None:
        self._pause = self._skips = 0

    def qr(self, matrix: Array) -> tuple[Array, Array]:
        """An isometry, and the rest, which may have rounding under its diagonal."""
        if type(matrix) is not np.ndarray:
            return factors.qr(matrix)[:2]
        rows, columns = matrix.shape
        if columns <= rows and (columns < _GRAM_SIDE or matrix.size < _GRAM_ENTRIES):
            q = lapack.basis(matrix)
            return q, q.T.conj().dot(matrix)  # quicker than to clear that rounding
        if (r := self._quick_triangle(matrix)) is not None:
            return lapack.divided(matrix, r), r
        return lapack.qr(matrix)

    def triangle(self, matrix: Array) -> Array:
        """The second factor alone."""
        if type(matrix) is not np.ndarray:
            return factors.triangle(matrix)
        # Reflections cost half as much without their product, so they are good for longer.
        is_large = matrix.shape[1] >= _GRAM_SIDE and matrix.size >= 2 * _GRAM_ENTRIES
        if is_large and (r := self._quick_triangle(matrix)) is not None:
            return r
        return lapack.triangle(matrix)

    def _quick_triangle(self, matrix: np.ndarray) -> np.ndarray | None:
        if matrix.shape[0] <= matrix.shape[1]:
            return None
        if self._skips:
            self._skips -= 1
            return None
        found = lapack.cholesky_triangle(matrix)
        self._skips = self._pause = 2 * self._pause + 1 if found is None else 0
        return found
