"""Measures the magnitudes in arrays, with few transfers and little working space."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tngraph.backends import HOST, Array, Backend
from tngraph.backends.kernels import DRIFT

_BLOCK = 2**14
_ROW = 2**13  # BLAS would wake its threads for a longer vector, and they linger


def workspace(elements: int) -> int:
    return 3 * min(elements, _BLOCK)


def extremes(array: Array, backend: Backend) -> tuple[float, float]:
    """The smallest magnitude that is not zero, and the largest, among real and imaginary parts."""
    parts = (array.real, array.imag) if backend.dtype(array).kind == "c" else (array,)
    least, most = math.inf, 0.0
    for part in parts:
        for block in _blocks(part) if backend is HOST else (part,):
            size = abs(block)
            top, low = float(backend.to_host(size.max())), float(backend.to_host(size.min()))
            if low == 0:
                low = float(backend.to_host(backend.xp.where(size > 0, size, math.inf).min()))
            least, most = min(least, low), math.inf if math.isnan(top) else max(most, top)
    return least, most


def _blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    if array.size <= _BLOCK:
        return iter([array] if array.size else [])
    return np.nditer(array, ["external_loop", "buffered"], buffersize=_BLOCK)  # type: ignore[return-value]


def shift_for(most: float, real_bytes: int) -> int:
    """The power of two to take out of a tensor whose largest magnitude this is."""
    shift = math.frexp(most)[1]
    return shift if abs(shift) > DRIFT[real_bytes] else 0


def rescaled(array: Array, backend: Backend) -> tuple[Array, tuple[float, float, int]]:
    """What the `Rescale` kernel does, on a back end's own operations."""
    least, most = extremes(array, backend)
    shift = shift_for(most, np.finfo(backend.dtype(array)).dtype.itemsize)
    return backend.scale(array, -shift) if shift else array, (least, most, shift)


def _small_batches(
    arrays: Sequence[Array], backend: Backend
) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    """Small arrays, joined on the host: their positions, their parts' magnitudes, their starts."""
    positions: list[int] = []
    starts = [0]
    for at, array in enumerate(arrays):
        if (size := math.prod(array.shape)) <= _BLOCK // 8:
            positions.append(at)
            starts.append(starts[-1] + size)
        if positions and (starts[-1] > _BLOCK // 2 or at == len(arrays) - 1):
            flat = backend.to_host(
                backend.xp.concatenate([arrays[p].reshape(-1) for p in positions])
            )
            reals = abs(flat.view(flat.real.dtype)).astype(float, copy=False)
            yield positions, reals, np.array(starts[:-1]) * (len(reals) // len(flat))
            positions, starts = [], [0]


def all_extremes(arrays: Sequence[Array], backend: Backend) -> list[tuple[float, float]]:
    found: dict[int, tuple[float, float]] = {}
    for positions, reals, starts in _small_batches(arrays, backend):
        least = np.minimum.reduceat(np.where(reals > 0, reals, np.inf), starts)
        most = np.maximum.reduceat(np.where(np.isnan(reals), np.inf, reals), starts)
        found.update(zip(positions, zip(least.tolist(), most.tolist(), strict=True), strict=True))
    return [found.get(at) or extremes(array, backend) for at, array in enumerate(arrays)]


def _squared_norm(array: np.ndarray) -> float:
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        return sum(map(_squared_norm, map(np.ascontiguousarray, _blocks(array))))
    flat = array.ravel("K")
    rest, rows = flat[: len(flat) % _ROW], flat[len(flat) % _ROW :].reshape(-1, _ROW)
    return float((np.vdot(rest, rest) + np.vecdot(rows, rows).sum()).real)


def squared_norms(arrays: Sequence[Array], backend: Backend) -> list[float]:
    """Infinite where they overflow."""
    if backend is HOST:
        return [
            float(np.vdot(array, array).real) if array.size <= _ROW else _squared_norm(array)
            for array in arrays
        ]
    found: dict[int, float] = {}
    for positions, reals, starts in _small_batches(arrays, backend):
        found.update(zip(positions, np.add.reduceat(reals**2, starts).tolist(), strict=True))
    large = [at for at in range(len(arrays)) if at not in found]
    if large:
        flats = (arrays[at].reshape(-1) for at in large)
        sums = backend.xp.stack([backend.xp.vdot(flat, flat).real for flat in flats])
        found.update(zip(large, backend.to_host(sums).tolist(), strict=True))
    return [found[at] for at in range(len(arrays))]
