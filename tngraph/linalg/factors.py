"""QR, singular value and eigenvalue decompositions that never fail silently."""

import math
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, Array, Backend, backend_of
from tngraph.linalg import lapack
from tngraph.linalg.krylov import dot
from tngraph.linalg.truncation import check_limits, truncate

_GRAM_SIDE, _GRAM_TOLERANCE = 24, 1e-7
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
    home = backend_of(matrix)
    if (dtype := home.dtype(matrix)).char not in "fdFD":
        matrix = home.cast(matrix, np.dtype("f" if dtype.char == "e" else "d"))
    small = min(matrix.shape) ** 2 * max(matrix.shape) <= host_side**3
    if home.speedup > 1 and small and not home.tracks_gradient(matrix):
        return home.to_host(matrix), HOST, home
    return matrix, home, home


def _returned(array: Array, solver: Backend, home: Backend) -> Array:
    return array if solver is home else home.from_host(np.ascontiguousarray(array))


def _require_finite(matrix: Array, backend: Backend) -> None:
    if backend is HOST and math.isfinite(np.vdot(flat := matrix.ravel("K"), flat).real):
        return  # the quickest test, but squares can overflow
    if not backend.to_host(backend.xp.isfinite(matrix).all()):
        raise FloatingPointError("the matrix holds NaN or infinity")


def qr(matrix: Array) -> Factors:
    matrix, solver, home = _prepared(matrix, 48)
    with solver.active():
        _require_finite(matrix, solver)
        q, r = lapack.qr(matrix) if solver is HOST else solver.xp.linalg.qr(matrix)
    return Factors(_returned(q, solver, home), _returned(r, solver, home))


def svd(matrix: Array) -> tuple[Array, np.ndarray, Array]:
    """The thin decomposition u * values @ vh. The values are on the host, largest first."""
    matrix, solver, home = _prepared(matrix, 256)
    with solver.active():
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
    matrix, solver, home = _prepared(matrix, 128)
    with solver.active():
        _require_finite(matrix, solver)
        values, vectors = solver.xp.linalg.eigh(matrix)
    return solver.to_host(values), _returned(vectors, solver, home)


def truncated_svd(matrix: Array, max_bond: int | None = None, tol: float = 0.0) -> Factors:
    """The best factors of least rank within `tol`. What is mere rounding is always dropped."""
    check_limits(max_bond, tol)
    side = min(matrix.shape)
    coarse = tol >= _GRAM_TOLERANCE or (max_bond or side) < side
    if coarse and side >= _GRAM_SIDE and (found := _by_gram(matrix, max_bond, tol)):
        return found
    u, values, vh = svd(matrix)
    noise = _ROUNDING * float(np.finfo(values.dtype).eps) * len(values) ** 0.5
    rank, error = truncate(values, max_bond, max(tol, noise))
    backend = backend_of(u)
    with backend.active():
        right = backend.from_host(values[:rank, None]) * vh[:rank]
    return Factors(backend.copy(u[:, :rank]), right, error, values)


def _by_gram(matrix: Array, max_bond: int | None, tol: float) -> Factors | None:
    """From the eigenvectors of the smaller Gram matrix, at a third of an SVD's time.

    That squares the singular values, so it declines where the small ones matter.
    """
    backend, wide = backend_of(matrix), matrix.shape[0] <= matrix.shape[1]
    dtype = backend.dtype(matrix)
    if dtype.char not in "dD" or not 1e-200 < dot(matrix, matrix) < 1e200:
        return None
    with backend.active():
        squares, vectors = eigh(matrix @ matrix.conj().T if wide else matrix.conj().T @ matrix)
        values = np.sqrt(np.maximum(squares[::-1], 0))
        rank, error = truncate(values, max_bond, tol)
        if tol < _GRAM_TOLERANCE and error < 100 * _GRAM_TOLERANCE:
            return None
        left = vectors[:, -rank:] if wide else qr(matrix @ vectors[:, -rank:]).left
        return Factors(backend.copy(left), left.conj().T @ matrix, error, values)


def widened(found: Factors, more: Array) -> Factors:
    """The same product in a basis that also spans the columns of `more`. The basis can then hold
    what the product does not need yet."""
    backend, rank = backend_of(more), found.left.shape[1]
    basis, triangle = qr(backend.xp.concatenate([found.left, more], 1))[:2]
    return found._replace(left=basis, right=triangle[:, :rank] @ found.right, isometric=True)


def leading_svd(matrix: Array, rank: int) -> tuple[Array, np.ndarray, Array]:
    """`svd`, cut to this rank. Far under the full rank it works within a sketch of the range, which
    is exact if the matrix has no higher rank, and otherwise close."""
    backend, width = backend_of(matrix), rank + 10
    if 3 * width < min(matrix.shape):
        noise = np.random.default_rng(0).standard_normal((matrix.shape[1], width))
        image = matrix @ backend.from_host(noise.astype(np.result_type(backend.dtype(matrix), "f")))
        for _ in range(2):
            image = matrix @ qr(matrix.conj().T @ qr(image).left).left
        basis = qr(image).left
        u, values, vh = svd(basis.conj().T @ matrix)
        return basis @ u[:, :rank], values[:rank], vh[:rank]
    u, values, vh = svd(matrix)
    return u[:, :rank], values[:rank], vh[:rank]
