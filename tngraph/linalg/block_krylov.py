"""Several eigenvectors together, so that close and equal eigenvalues are not missed."""

import math

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg import lapack
from tngraph.linalg.factors import qr
from tngraph.linalg.krylov import Operator
from tngraph.linalg.scaling import floating
from tngraph.linalg.tracking import require_untracked

_MOST_DENSE = 128  # entries of a vector, up to which the whole matrix costs less than iterating
_CANCELLATION = 1e4  # units of rounding, under which a new direction is noise


def block_lanczos(
    apply: Operator,
    starts: Array,
    count: int,
    steps: int = 10,
    seed: "int | np.random.Generator | None" = 0,
) -> tuple[np.ndarray, Array]:
    """The `count` least eigenvalues of a Hermitian operator, on the host, and their unit vectors.

    Guesses and results are stacked along a first axis, and `apply` takes any such stack. Guesses
    that are missing or dependent are drawn at random. It takes `steps` products, or diagonalises
    a small operator whole. No value is under the true one.
    """
    require_untracked("block_lanczos()", starts)
    starts = floating(starts)
    backend, shape = backend_of(starts), starts.shape[1:]
    dtype, size, random = backend.dtype(starts), math.prod(shape), np.random.default_rng(seed)
    if size <= max(_MOST_DENSE, steps * count):
        basis = backend.from_host(np.eye(size, dtype=dtype))
        values, vectors = _ritz(backend.to_host(apply(basis.reshape(-1, *shape))).reshape(size, -1))
        return values[:count], backend.from_host(vectors[:count].astype(dtype)).reshape(-1, *shape)

    basis = backend.zeros((steps * count, size), dtype)
    projected = np.zeros((len(basis), len(basis)), np.promote_types(dtype, float))
    given = min(len(starts), count)
    basis[:given] = starts.reshape(-1, size)[:given]
    basis[:count] = _orthonormal(basis[:count], basis[:0], 1.0, random)
    for step in range(1, steps + 1):
        latest, known = slice((step - 1) * count, step * count), basis[: step * count]
        images = backend.cast(apply(basis[latest].reshape(-1, *shape)), dtype).reshape(-1, size)
        couplings = images @ known.conj().T
        projected[latest, : latest.stop] = backend.to_host(couplings)
        if step < steps:
            scale, rest = float(abs(projected[latest]).max()), images - couplings @ known
            basis[latest.stop : latest.stop + count] = _orthonormal(rest, known, scale, random)
    values, vectors = _ritz(projected)
    mixtures = backend.from_host(np.ascontiguousarray(vectors[:count], dtype))
    return values[:count], (mixtures @ basis).reshape(-1, *shape)


def _ritz(projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the lower triangle of <column|operator|row>, the eigenvalues, and vectors as rows."""
    if not np.isfinite(projected).all():
        raise np.linalg.LinAlgError("the operator gave NaN or infinity")
    values, vectors = lapack.eigh(projected)
    return values.astype(float), vectors.conj().T


def _orthonormal(rows: Array, known: Array, scale: float, random: np.random.Generator) -> Array:
    """A basis for rows that were made orthogonal to the known ones."""
    backend, dtype = backend_of(rows), backend_of(rows).dtype(rows)
    columns, triangle = qr(rows.T)[:2]
    triangle, rows = backend.to_host(triangle), columns.T
    lengths, rounding = abs(triangle.diagonal()), float(np.finfo(dtype).eps)
    if (spent := lengths <= _CANCELLATION * rounding * scale).any():
        noise = spent[:, None] * random.standard_normal(rows.shape) / rows.shape[1] ** 0.5
        rows = rows + backend.from_host(noise.astype(dtype))
    # Dividing by a short length has magnified what rounding left of the known rows.
    rows = rows - (rows @ known.conj().T) @ known
    if lengths.min() <= scale * _CANCELLATION * math.sqrt(rounding):
        rows = qr(rows.T).left.T
    return rows
