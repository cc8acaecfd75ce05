"""LAPACK on the host, called directly: NumPy's wrappers cost as much as a small factorisation."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

_RECURSIVE_SIDE = 48  # from which QR by recursive blocks is faster, by up to 2.5 times


@cache
def routine(name: str, letter: str) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=np.dtype(letter))


@lru_cache(64)
def _upper(rows: int, columns: int) -> np.ndarray:
    return np.triu(np.ones((rows, columns), np.float32))


def _packed(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The reflections, their scales, and R."""
    (rows, columns), letter = matrix.shape, matrix.dtype.char
    if (side := min(rows, columns)) < _RECURSIVE_SIDE:
        packed, scales, *_ = routine("geqrf", letter)(matrix)
    else:
        packed, scales, _ = routine("geqrt", letter)(32, matrix)
    small = columns < _RECURSIVE_SIDE
    return (
        packed,
        scales,
        packed[:side] * _upper(side, columns) if small else np.triu(packed[:side]),
    )


def triangle(matrix: np.ndarray) -> np.ndarray:
    return _packed(matrix)[2]


def qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (packed, scales, r), letter = _packed(matrix), matrix.dtype.char
    if (side := len(r)) < _RECURSIVE_SIDE:
        return routine("orgqr", letter)(packed[:, :side], scales)[0], r
    start = np.eye(len(matrix), side, dtype=matrix.dtype, order="F")
    return routine("gemqrt", letter)(packed[:, :side], scales, start, overwrite_c=True)[0], r


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(matrix) < _RECURSIVE_SIDE:
        name = "heevd" if matrix.dtype.kind == "c" else "syevd"
        values, vectors, failed = routine(name, matrix.dtype.char)(matrix, 1, 1)
        if not failed:
            return values, vectors
    return np.linalg.eigh(matrix)


def tridiagonal(diagonal: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of a real symmetric tridiagonal matrix."""
    values, vectors, failed = routine("stev", "d")(diagonal, beside[: max(len(diagonal) - 1, 1)])
    if failed or not math.isfinite(values[0]):
        raise np.linalg.LinAlgError("the operator gave NaN or infinity")
    return values, vectors


@cache
def blas(name: str) -> Any:
    from scipy.linalg import blas

    return getattr(blas, name)
