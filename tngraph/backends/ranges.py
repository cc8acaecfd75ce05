"""Measures the magnitudes in arrays of any dtype, with few transfers and little working space."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType
from tngraph.backends.kernels import DRIFT

_BLOCK, _DEVICE_BLOCK = 2**14, 2**22  # elements measured at a time
_ROW = 2**13  # BLAS would wake its threads for a longer vector, and they linger
_FEW = 2**7  # elements, and arrays of no more, that make a block
_DOUBLE = np.dtype(float)


def workspace(elements: int) -> int:
    return 3 * min(elements, _BLOCK)


def _readable(arrays: Sequence[Array], backend: Backend) -> tuple[Sequence[Array], Backend]:
    if backend is HOST:
        return arrays, HOST
    arrays = list(map(backend.readable, arrays))
    if any(map(HOST.owns, arrays)):
        return [a if HOST.owns(a) else backend.to_host(a) for a in arrays], HOST
    return arrays, backend


def _measured_in(dtype: DType) -> DType:
    """Integers would wrap, and half precision overflow."""
    return dtype if dtype.char in "fdFD" else _DOUBLE


def _blocks(array: Array, backend: Backend) -> Iterable[Array]:
    """The entries of a readable array, as floats."""
    dtype, size = _measured_in(backend.dtype(array)), math.prod(array.shape)
    if size <= (_BLOCK if backend is HOST else _DEVICE_BLOCK):
        return [backend.cast(array, dtype)] if size else []
    if backend is HOST:
        flags = "external_loop", "buffered"
        return np.nditer(array, flags, op_dtypes=[dtype], buffersize=_BLOCK)  # type: ignore[arg-type]
    rows = _DEVICE_BLOCK * len(array) // size
    parts = (array[at : at + rows] if rows else array[at] for at in range(0, len(array), rows or 1))
    return (block for part in parts for block in _blocks(part, backend))


def extremes(array: Array, backend: Backend) -> tuple[float, float]:
    """The smallest magnitude that is not zero, and the largest, among real and imaginary parts."""
    (array,), backend = _readable([array], backend)
    parts = (array.real, array.imag) if backend.dtype(array).kind == "c" else (array,)
    least, most = math.inf, 0.0
    for part in parts:
        for block in _blocks(part, backend):
            size = abs(block)
            top, low = float(backend.to_host(size.max())), float(backend.to_host(size.min()))
            if low == 0:
                low = float(backend.to_host(backend.xp.where(size > 0, size, math.inf).min()))
            least, most = min(least, low), math.inf if math.isnan(top) else max(most, top)
    return least, most


def has_zero(array: Array, backend: Backend) -> bool:
    (array,), backend = _readable([array], backend)
    if backend is HOST and array.size <= _BLOCK:
        return bool(np.count_nonzero(array) < array.size)
    return any(backend.to_host((block == 0).any()) for block in _blocks(array, backend))


def any_negative(arrays: Sequence[Array], backend: Backend) -> bool:
    """Among real arrays."""
    arrays, backend = _readable(arrays, backend)
    signed = [a for a in arrays if backend.dtype(a).kind in "if" and 0 not in a.shape]
    if backend is HOST:  # small ones together, since there may be thousands
        small = [array.ravel() for array in signed if array.size <= _FEW]
        batches = (np.concatenate(small[at : at + _FEW]) for at in range(0, len(small), _FEW))
        large = (array for array in signed if array.size > _FEW)
        return any(array.min() < 0 for array in chain(batches, large))
    return any(backend.to_host(array.min()) < 0 for array in signed)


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
            flats = [arrays[p].reshape(-1) for p in positions]
            if backend is not HOST:  # PyTorch would join int64 and float16 as float16
                flats = [backend.cast(flat, _measured_in(backend.dtype(flat))) for flat in flats]
            flat = backend.to_host(backend.xp.concatenate(flats))
            reals = flat.view(flat.real.dtype).astype(float, copy=False)
            yield positions, abs(reals), np.array(starts[:-1]) * (len(reals) // len(flat))
            positions, starts = [], [0]


def all_extremes(arrays: Sequence[Array], backend: Backend) -> list[tuple[float, float]]:
    arrays, backend = _readable(arrays, backend)
    found: dict[int, tuple[float, float]] = {}
    for positions, reals, starts in _small_batches(arrays, backend):
        least = np.minimum.reduceat(np.where(reals > 0, reals, np.inf), starts)
        most = np.maximum.reduceat(np.where(np.isnan(reals), np.inf, reals), starts)
        found.update(zip(positions, zip(least.tolist(), most.tolist(), strict=True), strict=True))
    return [found.get(at) or extremes(array, backend) for at, array in enumerate(arrays)]


def _squared_norm(array: np.ndarray) -> float:
    if array.dtype.char not in "fdFD" or not (array.flags.c_contiguous or array.flags.f_contiguous):
        return sum(_squared_norm(np.ascontiguousarray(block)) for block in _blocks(array, HOST))
    flat = array.ravel("K")
    rest, rows = flat[: len(flat) % _ROW], flat[len(flat) % _ROW :].reshape(-1, _ROW)
    return float((np.vdot(rest, rest) + np.vecdot(rows, rows).sum()).real)


def squared_norms(arrays: Sequence[Array], backend: Backend) -> list[float]:
    """Infinite where they overflow."""
    arrays, backend = _readable(arrays, backend)
    if backend is HOST:
        return [
            float(np.vdot(array, array).real)
            if array.size <= _ROW and array.dtype.char in "fdFD"
            else _squared_norm(array)
            for array in arrays
        ]
    found: dict[int, float] = {}
    for positions, reals, starts in _small_batches(arrays, backend):
        found.update(zip(positions, np.add.reduceat(reals**2, starts).tolist(), strict=True))
    large = [at for at in range(len(arrays)) if at not in found]
    if large:
        flats = ((block.reshape(-1) for block in _blocks(arrays[at], backend)) for at in large)
        sums = [sum(backend.xp.vdot(flat, flat).real for flat in blocks) for blocks in flats]
        found.update(zip(large, backend.to_host(backend.xp.stack(sums)).tolist(), strict=True))
    return [found[at] for at in range(len(arrays))]
