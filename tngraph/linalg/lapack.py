"""LAPACK on the host, called directly: NumPy's wrappers cost as much as a small factorisation."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

_RECURSIVE_SIDE = 48  # from which QR by recursive blocks is faster, by up to 2.5 times
_MOST_BLOCK = 256  # columns, up to which all their reflections are best applied as one
_BLOCK = 32  # columns in each block of reflections, where there are several
_STAGED_SIDE = 48  # from which it pays to find only the eigenvectors that are wanted
_ADJOINT = 2  # BLAS's code for a conjugate transpose
_MOST_CONDITION = {"f": 24, "F": 24, "d": 64, "D": 64}  # whose square multiplies the rounding
_LEAST_SQUARE = {"f": 1e-28, "F": 1e-28, "d": 1e-280, "D": 1e-280}  # far above any underflow


@cache
def routine(name: str, letter: str) -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=np.dtype(letter))


@cache
def _blas(name: str, letter: str) -> Any:
    from scipy.linalg import get_blas_funcs

    return get_blas_funcs(name, dtype=np.dtype(letter))


@cache
def precision(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).eps)


@lru_cache(64)
def _upper(rows: int, columns: int, letter: str) -> np.ndarray:
    return np.tri(columns, rows, dtype=letter).T


def _upper_part(packed: np.ndarray, side: int) -> np.ndarray:
    if packed.shape[1] > _MOST_BLOCK:  # too large a mask to keep
        return np.tril(packed[:side].T).T
    return packed[:side] * _upper(side, packed.shape[1], packed.dtype.char)  # type: ignore[no-any-return]


def triangle(matrix: np.ndarray) -> np.ndarray:
    """The R of a QR."""
    side, letter = min(matrix.shape), matrix.dtype.char
    if side < _RECURSIVE_SIDE:
        return _upper_part(routine("geqrf", letter)(matrix)[0], side)
    return _upper_part(routine("geqrt", letter)(_BLOCK, matrix)[0], side)


def basis(matrix: np.ndarray) -> np.ndarray:
    """The Q of a QR, for a small matrix that is not wide."""
    letter = matrix.dtype.char
    packed, scales, _, _ = routine("geqrf", letter)(matrix)
    return routine("orgqr", letter)(packed, scales, overwrite_a=True)[0]  # type: ignore[no-any-return]


def qr(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    side, letter = min(matrix.shape), matrix.dtype.char
    if side < _RECURSIVE_SIDE:
        packed, scales, _, _ = routine("geqrf", letter)(matrix)
        return routine("orgqr", letter)(packed[:, :side], scales)[0], _upper_part(packed, side)
    packed, block, _ = routine("geqrt", letter)(side if side <= _MOST_BLOCK else _BLOCK, matrix)
    r, reflections = _upper_part(packed, side), packed[:, :side]
    if side > _MOST_BLOCK:
        start = np.eye(len(matrix), side, dtype=matrix.dtype, order="F")
        return routine("gemqrt", letter)(reflections, block, start, overwrite_c=True)[0], r
    # Q is 1 - V T V', of which only the first columns are wanted. All but V are triangles.
    times = partial(_blas("trmm", letter), side=1, overwrite_b=True)
    reflections[:side] -= r[:, :side]
    np.fill_diagonal(reflections, 1)
    weights = times(1, reflections[:side], _upper_part(block, side), lower=1, trans_a=_ADJOINT)
    q = times(-1, weights, reflections)
    np.einsum("ii->i", q[:side])[...] += 1
    return q, r


def gram(matrix: np.ndarray) -> np.ndarray:
    """The upper triangle of matrix' matrix."""
    is_complex, letter = matrix.dtype.kind == "c", matrix.dtype.char
    update = _blas("herk" if is_complex else "syrk", letter)
    if matrix.flags.f_contiguous:
        return update(1, matrix, trans=_ADJOINT)  # type: ignore[no-any-return]
    return update(1, matrix.T).conj()  # type: ignore[no-any-return]


def cholesky_triangle(matrix: np.ndarray) -> np.ndarray | None:
    """`triangle` from the Gram matrix, in half the time. It declines unless the columns are so far
    from dependent that this is as accurate."""
    letter, squares = matrix.dtype.char, gram(matrix)
    r, failed = routine("potrf", letter)(squares)
    lengths = squares.diagonal().real
    if failed or not min(lengths.tolist()) > _LEAST_SQUARE[letter]:
        return None
    # The columns' own lengths do no harm. Of unit ones, this estimates 1 / |inverse of R|.
    unit = r / np.sqrt(lengths)
    least = routine("trcon", letter)(unit)[0] * routine("lange", letter)("1", unit)
    return r if least * _MOST_CONDITION[letter] > 1 else None


def divided(matrix: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Times the inverse of a well-conditioned upper triangle."""
    letter = matrix.dtype.char
    inverse, times = routine("trtri", letter)(r)[0], _blas("trmm", letter)
    if matrix.flags.f_contiguous:
        return times(1, inverse, matrix, side=1)  # type: ignore[no-any-return]
    return times(1, inverse, matrix.T, trans_a=1).T  # type: ignore[no-any-return]


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """It reads the lower triangle."""
    if len(matrix) < _RECURSIVE_SIDE:
        name = "heevd" if matrix.dtype.kind == "c" else "syevd"
        values, vectors, failed = routine(name, matrix.dtype.char)(matrix, 1, 1)
        if not failed:
            return values, vectors
    return np.linalg.eigh(matrix)


def gram_eigh(rows: np.ndarray) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
    """The eigenvalues of rows rows', ascending, and a function that gives so many eigenvectors,
    from the largest down. Only those are transformed back from the tridiagonal form."""
    side, letter, is_complex = len(rows), rows.dtype.char, rows.dtype.kind == "c"
    matrix = gram(rows.T).T  # its lower triangle
    if side >= _STAGED_SIDE:
        reduce = routine("hetrd" if is_complex else "sytrd", letter)
        packed, diagonal, beside, scales, _ = reduce(matrix, lower=1, lwork=12 * side)
        values, rotation, failed = routine("stevd", "d")(diagonal, beside)
    if side < _STAGED_SIDE or failed:
        values, vectors = eigh(matrix)
        return values, lambda count: vectors[:, : -count - 1 : -1]

    def leading(count: int) -> np.ndarray:
        found = rotation[:, : -count - 1 : -1].astype(matrix.dtype)
        reflect = routine("unmqr" if is_complex else "ormqr", letter)
        found[1:] = reflect("L", "N", packed[1:, :-1], scales, found[1:], 64 * (count + 65))[0]
        return found  # type: ignore[no-any-return]

    return values, leading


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
