"""Norms and powers of two that neither depend on an array's storage dtype nor overflow in it."""

import math
from typing import Any

import numpy as np

from tngraph.backends import Array, DType, backend_of, ranges
from tngraph.linalg.tracking import tracked

_LEAST_SQUARE = {"f": 1e-20, "F": 1e-20, "d": 1e-200, "D": 1e-200}  # far above any underflow


def working_dtype(dtype: DType) -> DType:
    """Half precision is computed in single, and bool and integers in double."""
    return np.promote_types(dtype, np.float32) if dtype.kind in "fc" else np.dtype(float)


def floating(array: Array) -> Array:
    """In its `working_dtype`."""
    backend = backend_of(array)
    dtype = backend.dtype(array)
    return array if dtype.char in "fdFD" else backend.copy(array, working_dtype(dtype))


def shifted(array: Array, exponent: int) -> Array:
    """A new array, times 2**exponent."""
    backend = backend_of(array)
    return backend.scale(backend.copy(array), exponent)


def norm(array: Array) -> Any:
    """The Frobenius norm: a float, or an array of no axes if gradients are tracked."""
    if type(array) is np.ndarray and (least := _LEAST_SQUARE.get(array.dtype.char)):
        entries = array.ravel("K")
        square = float(np.vdot(entries, entries).real)
        return math.sqrt(square) if least < square < math.inf else _rescaled_norm(array)
    backend, flat = backend_of(array), floating(array).reshape(-1)
    if not tracked(flat):
        square = float(backend.to_host(backend.xp.vdot(flat, flat)).real)
        if _LEAST_SQUARE[backend.dtype(flat).char] < square < math.inf:
            return math.sqrt(square)
    return _rescaled_norm(flat)


def _rescaled_norm(array: Array) -> Any:
    backend, flat = backend_of(array), array.reshape(-1)
    most = ranges.extremes(flat, backend)[1] if len(flat) else 0.0
    shift = math.frexp(most)[1]
    if tracked(flat):
        return rounded(backend.xp.linalg.vector_norm(shifted(flat, -shift)), shift, "the norm")
    flat = shifted(backend.cast(flat, np.promote_types(backend.dtype(flat), float)), -shift)
    size = math.sqrt(backend.to_host(backend.xp.vdot(flat, flat)).real)
    return rounded(size, shift, "the norm")


def rounded(value: Any, exponent: int, what: str, hint: str = "") -> Any:
    """A number or an array times 2**exponent. An underflow rounds to the nearest float."""
    if not exponent:
        return value
    if isinstance(value, float | complex):
        return rounded(np.array(value), exponent, what, hint).item()
    backend = backend_of(value)
    dtype, most = backend.dtype(value), ranges.extremes(value, backend)[1]
    if 0 < most < math.inf and math.frexp(most)[1] + exponent > np.finfo(dtype).maxexp:
        raise OverflowError(f"{what} is out of the range of {dtype}{hint and '; '}{hint}")
    with np.errstate(under="ignore"):
        return shifted(value, exponent)
