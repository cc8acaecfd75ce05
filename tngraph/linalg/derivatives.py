"""Factors that autograd can follow, also where singular values are zero or equal.

The library's own derivatives divide by those values and their gaps, and then give NaN or noise.
"""

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg.tracking import GradientError


def qr(matrix: Array) -> tuple[Array, Array]:
    q, r = backend_of(matrix).xp.linalg.qr(matrix)
    if _has_full_rank(r, _resolution(matrix)):
        return q, r
    if matrix.shape[0] > matrix.shape[1]:
        raise GradientError(
            f"autograd cannot follow the QR of a {tuple(matrix.shape)} matrix of deficient rank, "
            "whose isometry has no derivative: detach() it, or truncate it to its rank"
        )
    unitary = q.detach()  # it spans every change of the matrix, so it need not move
    return unitary, unitary.conj().T @ matrix


def triangle(matrix: Array) -> Array:
    """A factor with the matrix's Gram matrix, and with the derivative of that at any rank."""
    from tngraph.linalg.differential import differential

    q, r = backend_of(matrix).xp.linalg.qr(matrix)
    if _has_full_rank(r, _resolution(matrix) ** 0.5):
        return r
    return r.detach() + q.detach().conj().T @ differential(matrix)


def leading_vectors(matrix: Array, u: Array, values: np.ndarray, vh: Array, rank: int) -> Array:
    """The first columns of `u`, from the SVD of the detached matrix, with their derivative."""
    from tngraph.linalg.differential import differential

    backend, largest = backend_of(matrix), float(values[0]) or 1.0
    shares, resolution = values / largest, _resolution(matrix)
    next_share = shares[rank] if rank < len(shares) else 0.0
    if rank < len(matrix) and shares[rank - 1] - next_share <= resolution:
        raise GradientError(
            f"autograd cannot follow the SVD of a {tuple(matrix.shape)} matrix to rank {rank}, "
            "which ends among zero or equal singular values: detach() it, or give a max_bond or "
            "tol that cuts at a gap"
        )
    change = differential(matrix) @ vh.conj().T / largest
    inner = u.conj().T @ change
    # A rotation among equal values leaves the product as it is, so it is left out.
    kept, every = shares[None, :rank], shares[:, None]
    gaps = np.where(abs(kept - every) > resolution, (kept - every) * (kept + every), np.inf)
    rotation = inner[:, :rank] * backend.from_host(kept / gaps)
    rotation = rotation + inner.conj().T[:, :rank] * backend.from_host(every / gaps)
    vectors = u[:, :rank] + u @ rotation
    if len(matrix) > len(shares):
        outside = change[:, :rank] - u @ inner[:, :rank]
        vectors = vectors + outside / backend.from_host(kept)
    return _with_fixed_phases(vectors) if backend.dtype(matrix).kind == "c" else vectors


def _with_fixed_phases(vectors: Array) -> Array:
    """Each column's largest entry is made positive, since a solver's phases have no derivative."""
    pivots = vectors.gather(0, abs(vectors).argmax(0)[None])
    return vectors * (abs(pivots) / pivots)


def _resolution(matrix: Array) -> float:
    """The least relative gap to divide by: it leaves a derivative a third of its digits."""
    return float(np.finfo(backend_of(matrix).dtype(matrix)).eps ** (2 / 3))


def _has_full_rank(r: Array, resolution: float) -> bool:
    """Of the leading square, which the derivative of a QR inverts."""
    r = r.detach()
    values = backend_of(r).xp.linalg.svdvals(r[:, : len(r)])
    return bool(values[-1] > resolution * abs(r).max())
