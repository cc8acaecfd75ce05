"""QR, singular value and eigenvalue decompositions that never fail silently."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, backend_of
from tngraph.linalg import derivatives, lapack
from tngraph.linalg.krylov import dot
from tngraph.linalg.scaling import floating
from tngraph.linalg.tracking import detached, require_untracked, tracked
from tngraph.linalg.truncation import check_limits, rank_and_error, truncate
from tngraph.support.blas_threads import THREADED_WORK, serial_blas

_GRAM_SIDE, _GRAM_TOLERANCE = 4, 1e-7
_DOUBLE = {"f": np.dtype(float), "c": np.dtype(complex)}
_SMALL = 2**10  # entries, which no thread would be woken for
_WORTH_THREADS = 2**28  # multiplications
_EXACT_TOLERANCE = 1e-7  # under which autograd takes a split to be exact
_ROUNDING = 8  # units of precision, under which a singular value is noise


class Factors(NamedTuple):
    """A matrix as `left @ right`."""

    left: Array
    right: Array
    error: float = 0.0
    """What was discarded, relative to the matrix, in the Frobenius norm."""
    values: np.ndarray | None = None
    """The singular values, on the host, with those that were discarded."""
    isometric: bool = True
    """Whether `left` has orthonormal columns."""


def _prepared(matrix: Array, host_side: int) -> tuple[Array, Backend, Backend]:
    """A floating matrix where it is best factored, that back end, and the matrix's own.

    A GPU's solvers take many dependent launches, so the host is faster up to `host_side`.
    """
    home, matrix = backend_of(matrix), floating(matrix)
    small = min(matrix.shape) ** 2 * max(matrix.shape) <= host_side**3
    if home.speedup > 1 and small and not home.tracks_gradient(matrix):
        return home.to_host(matrix), HOST, home
    return matrix, home, home


def _solving(matrix: Array, solver: Backend) -> AbstractContextManager[Any]:
    rows, columns = matrix.shape
    stalls = (
        solver is HOST and THREADED_WORK <= rows * columns * min(rows, columns) < _WORTH_THREADS
    )
    return serial_blas if stalls else solver.solving()


def _returned(array: Array, solver: Backend, home: Backend) -> Array:
    return array if solver is home else home.from_host(np.ascontiguousarray(array))


def _require_finite(matrix: Array, backend: Backend) -> None:
    if backend is HOST and math.isfinite(np.vdot(flat := matrix.ravel("K"), flat).real):
        return  # the quickest test, but squares can overflow
    if not backend.to_host(backend.xp.isfinite(matrix).all()):
        raise FloatingPointError("the matrix holds NaN or infinity")


def qr(matrix: Array) -> Factors:
    if type(matrix) is np.ndarray and matrix.size <= _SMALL and matrix.dtype.char in "fdFD":
        _require_finite(matrix, HOST)
        return Factors(*lapack.qr(matrix))
    matrix, solver, home = _prepared(matrix, 48)
    with _solving(matrix, solver):
        _require_finite(matrix, solver)
        if solver is HOST:
            q, r = lapack.qr(matrix)
        else:
            q, r = derivatives.qr(matrix) if tracked(matrix) else solver.xp.linalg.qr(matrix)
    return Factors(_returned(q, solver, home), _returned(r, solver, home))


def triangle(matrix: Array) -> Array:
    """The right factor of `qr` alone, of a finite floating matrix."""
    if HOST.owns(matrix):
        return lapack.triangle(matrix)
    return derivatives.triangle(matrix) if tracked(matrix) else qr(matrix).right


def svd(matrix: Array) -> tuple[Array, np.ndarray, Array]:
    """The thin decomposition u * values @ vh. The values are on the host, largest first."""
    require_untracked("svd(), whose values are on the host", matrix)
    matrix, solver, home = _prepared(matrix, 256)
    with _solving(matrix, solver):
        _require_finite(matrix, solver)
        try:
            u, spectrum, vh = solver.xp.linalg.svd(matrix, full_matrices=False)
            values = solver.to_host(spectrum)
            sound = bool(values[-1] >= 0 and (values[:-1] >= values[1:]).all())
        except (np.linalg.LinAlgError, RuntimeError):
            sound = False
    if not sound:  # QR iteration is slower than divide and conquer, but it converges
        import scipy.linalg

        u, values, vh = scipy.linalg.svd(solver.to_host(matrix), False, lapack_driver="gesvd")
        solver = HOST
    return _returned(u, solver, home), values, _returned(vh, solver, home)


def eigh(matrix: Array) -> tuple[np.ndarray, Array]:
    """The eigenvalues of a Hermitian matrix, on the host and ascending, and its eigenvectors."""
    require_untracked("eigh(), whose values are on the host", matrix)
    matrix, solver, home = _prepared(matrix, 128)
    with _solving(matrix, solver):
        _require_finite(matrix, solver)
        if solver is not HOST:  # as in `svd`, a failure is left to the host
            with suppress(np.linalg.LinAlgError, RuntimeError):
                spectrum, vectors = solver.xp.linalg.eigh(matrix)
                if (np.diff(values := solver.to_host(spectrum)) >= 0).all():
                    return values, vectors
            matrix, solver = solver.to_host(matrix), HOST
        values, vectors = lapack.eigh(matrix)
    return values, _returned(vectors, solver, home)


def truncated_svd(
    matrix: Array, max_bond: int | None = None, tol: float = 0.0, floor: float = 0.0, spare: int = 0
) -> Factors:
    """The best factors of the rank that `truncate` gives. Mere rounding is not needed, unless
    gradients are tracked."""
    check_limits(max_bond, tol, floor, spare)
    if tracked(matrix):
        return _tracked_svd(floating(matrix), max_bond, tol, floor, spare)
    side, length = sorted(matrix.shape)
    coarse = is_coarse(max_bond, tol, side, spare)
    worth_trying = (coarse and side >= _GRAM_SIDE) or length >= max(8 * side, 128)
    if worth_trying and (found := _by_gram(matrix, max_bond, tol, floor, spare)):
        return found
    u, values, vh = svd(matrix)
    rank, error = truncate(values, max_bond, max(tol, noise(values.dtype, side)), floor, spare)
    backend = backend_of(u)
    with backend.active():
        right = backend.from_host(values[:rank, None]) * vh[:rank]
    return Factors(u if rank == side else backend.copy(u[:, :rank]), right, error, values)


def _tracked_svd(
    matrix: Array, max_bond: int | None, tol: float, floor: float, spare: int
) -> Factors:
    u, values, vh = svd(detached(matrix))
    side = len(values)
    if floor or tol >= max(_EXACT_TOLERANCE, noise(values.dtype, side)):
        rank, error = truncate(values, max_bond, tol, floor, spare)
    else:  # a direction of weight zero still has a gradient
        rank, error = min(side, max_bond or side), truncate(values, max_bond, 0.0)[1]
    left = derivatives.leading_vectors(matrix, u, values, vh, rank)
    return Factors(left, left.conj().T @ matrix, error, values)


@lru_cache(256)
def noise(dtype: DType, side: int) -> float:
    return _ROUNDING * float(np.finfo(dtype).eps) * math.sqrt(side)


def is_coarse(max_bond: int | None, tol: float, side: int, spare: int) -> bool:
    """Whether a cut of so many values may not need the small ones."""
    return (tol >= _GRAM_TOLERANCE and not spare) or (max_bond or side) < side


def suits_gram(values: np.ndarray, tol: float, error: float, spare: int) -> bool:
    """Whether a cut owes nothing to values that are lost when they are squared."""
    clear = 100 * _GRAM_TOLERANCE
    is_loose = tol >= _GRAM_TOLERANCE and not spare
    return bool(is_loose or error >= clear or values[-1] >= clear * values[0])


def _by_gram(
    matrix: Array, max_bond: int | None, tol: float, floor: float, spare: int
) -> Factors | None:
    """From the eigenvectors of the smaller Gram matrix, at a third of an SVD's time.

    That squares the singular values, so it is done in double precision, and it declines where the
    small ones matter.
    """
    backend, wide = backend_of(matrix), matrix.shape[0] <= matrix.shape[1]
    if (dtype := backend.dtype(matrix)).char not in "fdFD":
        return None
    with _solving(matrix, backend):
        double = backend.cast(matrix if wide else matrix.conj().T, _DOUBLE[dtype.kind])
        if not 1e-200 < dot(double, double) < 1e200:
            return None
        squares, leading = _gram_eigh(double, backend)
        values, tol = np.sqrt(np.maximum(squares[::-1], 0)), max(tol, noise(dtype, len(squares)))
        rank, error = rank_and_error(values, max_bond, tol, floor, spare)
        if not suits_gram(values, tol, error, spare):
            return None
        left = backend.copy(leading(rank), dtype)
        left = left if wide else qr(backend.dot(matrix, left)).left
        return Factors(left, backend.dot(left.conj().T, matrix), error, values)


def _gram_eigh(rows: Array, backend: Backend) -> tuple[np.ndarray, Callable[[int], Array]]:
    if backend is HOST:
        return lapack.gram_eigh(rows)
    values, vectors = eigh(rows @ rows.conj().T)
    return values, lambda count: backend.xp.flip(vectors[:, -count:], (1,))


def widened(found: Factors, more: Array) -> Factors:
    """The same product in a basis that also spans the columns of `more`. The basis can then hold
    what the product does not need yet."""
    backend, rank = backend_of(more), found.left.shape[1]
    basis, triangle = qr(backend.xp.concatenate([found.left, more], 1))[:2]
    right = triangle[:, :rank] @ backend.cast(found.right, backend.dtype(triangle))
    return found._replace(left=basis, right=right, isometric=True)


def leading_svd(matrix: Array, rank: int) -> tuple[Array, np.ndarray, Array]:
    """`svd`, cut to this rank. Far under the full rank it works within a sketch of the range, which
    is exact if the matrix has no higher rank, and otherwise close."""
    require_untracked("leading_svd(), whose values are on the host", matrix)
    backend, matrix, width = backend_of(matrix), floating(matrix), rank + 10
    if 3 * width < min(matrix.shape):
        probes = np.random.default_rng(0).standard_normal((matrix.shape[1], width))
        image = matrix @ backend.from_host(
            probes.astype(np.result_type(backend.dtype(matrix), "f"))
        )
        for _ in range(2):
            image = matrix @ qr(matrix.conj().T @ qr(image).left).left
        basis = qr(image).left
        u, values, vh = svd(basis.conj().T @ matrix)
        return basis @ u[:, :rank], values[:rank], vh[:rank]
    u, values, vh = svd(matrix)
    return u[:, :rank], values[:rank], vh[:rank]
