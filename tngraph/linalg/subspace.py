"""Several eigenvectors together, so that close and equal eigenvalues are not missed."""

import math

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.linalg import lapack
from tngraph.linalg.factors import qr
from tngraph.linalg.krylov import Operator, as_complex
from tngraph.linalg.scaling import floating
from tngraph.linalg.tracking import require_untracked

_MOST_DENSE = 128  # entries of a vector, up to which the whole matrix costs less than iterating
_MOSTLY_NEW = 0.1  # of a unit row, which is left when the known ones are taken out


def davidson(
    apply: Operator,
    starts: Array,
    count: int,
    steps: int = 10,
    precondition: Operator | None = None,
    seed: "int | np.random.Generator | None" = 0,
) -> tuple[np.ndarray, Array]:
    """The `count` least eigenvalues of a Hermitian operator, on the host, and their unit vectors.

    Guesses and results are stacked along a first axis, and `apply` takes any such stack. Guesses
    that are missing or dependent are drawn at random. `precondition` is a positive operator on
    such stacks, like the inverse of the operator less its least eigenvalue. It takes `steps`
    products, or diagonalises a small operator whole. No value is under the true one.
    """
    require_untracked("davidson()", starts)
    starts = floating(starts)
    backend, shape = backend_of(starts), starts.shape[1:]
    dtype, size, random = backend.dtype(starts), math.prod(shape), np.random.default_rng(seed)
    if size <= max(_MOST_DENSE, 2 * steps * count):
        basis = backend.from_host(np.eye(size, dtype=dtype))
        values, vectors = _ritz(backend.to_host(apply(basis.reshape(-1, *shape))).reshape(size, -1))
        dtype = as_complex(dtype) if vectors.dtype.kind == "c" else dtype
        return values[:count], backend.from_host(vectors[:count].astype(dtype)).reshape(-1, *shape)

    def from_complex_starts() -> tuple[np.ndarray, Array]:
        promoted = backend.cast(starts, as_complex(dtype))
        return davidson(apply, promoted, count, steps, precondition, random)

    basis, images = (backend.zeros((steps * count, size), dtype) for _ in range(2))
    projected = np.zeros((len(basis), len(basis)), np.promote_types(dtype, float))
    given = min(len(starts), count)
    basis[:given] = starts.reshape(-1, size)[:given]
    basis[:count] = _orthonormal(basis[:count], basis[:0], random)
    for end in range(count, len(basis) + 1, count):
        latest, known = slice(end - count, end), basis[:end]
        product = apply(basis[latest].reshape(-1, *shape))
        if dtype.kind != "c" and backend.dtype(product).kind == "c":
            return from_complex_starts()
        images[latest] = backend.cast(product, dtype).reshape(-1, size)
        projected[latest, :end] = backend.to_host(images[latest] @ known.conj().T)
        values, vectors = _ritz(projected[:end, :end])
        mixtures = backend.from_host(np.ascontiguousarray(vectors[:count], dtype))
        found = mixtures @ known
        if end < len(basis):
            eigenvalues = backend.from_host(values[:count, None].astype(dtype))
            residuals = mixtures @ images[:end] - eigenvalues * found
            if precondition is not None:
                residuals = precondition(residuals.reshape(-1, *shape)).reshape(-1, size)
                if dtype.kind != "c" and backend.dtype(residuals).kind == "c":
                    return from_complex_starts()
            basis[end : end + count] = _orthonormal(residuals, known, random)
    return values[:count], found.reshape(-1, *shape)


def _ritz(projected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the lower triangle of <column|operator|row>, the eigenvalues, and vectors as rows."""
    if not np.isfinite(projected).all():
        raise np.linalg.LinAlgError("the operator gave NaN or infinity")
    values, vectors = lapack.eigh(projected)
    return values.astype(float), vectors.conj().T


def _orthonormal(rows: Array, known: Array, random: np.random.Generator) -> Array:
    """New directions from these rows, or random ones in place of those that are not new."""
    backend, dtype = backend_of(rows), backend_of(rows).dtype(rows)
    rows, least = qr(rows.T).left.T, float(np.finfo(dtype).eps) ** 0.5
    while True:
        columns, triangle = qr((rows - (rows @ known.conj().T) @ known).T)[:2]
        rows, lengths = columns.T, abs(backend.to_host(triangle).diagonal())
        if lengths.min() > _MOSTLY_NEW:  # else dividing by a length has magnified the rounding
            return rows
        if (is_spent := lengths < least).any():
            noise = is_spent[:, None] * random.standard_normal(rows.shape) / rows.shape[1] ** 0.5
            rows = rows + backend.from_host(noise.astype(dtype))
