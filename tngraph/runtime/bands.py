"""Arrays of any magnitude, for products that are linear in each of two flat arrays.

A value is a sum of *bands*: arrays with an exponent each, whose entries are so near to 1 that
no product of two can overflow or underflow. Nearly always one band is enough.
"""

import math
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from tngraph.backends import Array, Backend, backend_of, ranges
from tngraph.linalg.scaling import shifted
from tngraph.runtime.magnitude import Scaled

Bands = list[Scaled]
"""The highest first. No two have a real or imaginary part in common."""
_REACH = {4: 44, 8: 480}  # bits on either side of 1, by the bytes of a real number
_OF_ZERO = -(2**60)  # its exponent
_VANISHING = -1100  # a shift that leaves nothing of a mantissa


class SpanError(OverflowError):
    """Autograd cannot follow a value of several bands."""


def of_array(array: Array, exponent: int = 0) -> Bands:
    """The array is not changed. NaN or infinity raises FloatingPointError."""
    backend = backend_of(array)
    least, most = ranges.extremes(array, backend)
    if not most < math.inf:
        raise FloatingPointError("NaN or infinity")
    if not most:
        return [Scaled(array, exponent)]
    low, high, reach = math.frexp(least)[1], math.frexp(most)[1], _reach(array, backend)
    if -reach < low and high < reach:
        return [Scaled(array, exponent)]
    if high - low < 2 * reach:
        middle = (low + high) // 2
        return [Scaled(shifted(array, -middle), exponent + middle)]
    return _regrouped([Scaled(array, exponent)])


def mapped(function: Callable[[Array], Array], value: Bands) -> Bands:
    """By a function that only moves entries and changes their signs."""
    return [Scaled(function(array), exponent) for array, exponent in value]


def product(function: Callable[[Array, Array], Array], left: Bands, right: Bands) -> Bands:
    terms = (Scaled(function(a, b), first + second) for a, first in left for b, second in right)
    return of_array(*next(terms)) if len(left) == len(right) == 1 else _regrouped(terms)


def span(value: Bands) -> tuple[float, float] | None:
    """The binary logarithms of its least and greatest magnitudes but zero, if it has any."""
    backend = backend_of(value[0].array)
    least, most = ranges.extremes(value[0].array, backend)
    if not most:
        return None
    if len(value) > 1:
        least = ranges.extremes(value[-1].array, backend)[0]
    return math.log2(least) + value[-1].exponent, math.log2(most) + value[0].exponent


def as_array(value: Bands, exponent: int) -> Array:
    """A new array of the value times 2**exponent, in which what is too small is rounded."""
    with np.errstate(under="ignore"):
        first, *rest = (shifted(array, own + exponent) for array, own in value)
    return sum(rest, first)


def _reach(array: Array, backend: Backend) -> int:
    return _REACH[np.finfo(backend.dtype(array)).dtype.itemsize]


def _regrouped(terms: Iterable[Scaled]) -> Bands:
    """Their sum, taken on the host with an exponent for every real number."""
    terms = iter(terms)
    first = next(terms)
    backend = backend_of(first.array)
    dtype, reach = backend.dtype(first.array), _reach(first.array, backend)
    mantissas, exponents = np.zeros((), np.finfo(dtype).dtype), np.array(_OF_ZERO)
    for array, exponent in chain([first], terms):
        if backend.tracks_gradient(array):
            raise SpanError(
                "autograd cannot follow this contraction: the entries of one intermediate span "
                "too many powers of ten. Use Network.gradients()"
            )
        reals = np.ascontiguousarray(backend.to_host(array)).view(mantissas.dtype)
        new, own = _parted(reals, np.array(exponent))
        top = np.maximum(exponents, own)
        total = _lowered(mantissas, exponents - top) + _lowered(new, own - top)
        mantissas, exponents = _parted(total, top)
    found = []
    while (highest := int(exponents.max(initial=_OF_ZERO))) > _OF_ZERO:
        middle = highest - reach
        is_inside = exponents > middle - reach
        band = _lowered(mantissas * is_inside, exponents - middle)
        found.append(Scaled(backend.from_host(band.view(dtype)), middle))
        exponents = np.where(is_inside, _OF_ZERO, exponents)
        mantissas = mantissas * ~is_inside
    return found or [Scaled(backend.from_host(mantissas.view(dtype)), 0)]


def _parted(reals: np.ndarray, exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mantissas, own = np.frexp(reals)
    return mantissas, np.where(mantissas != 0, own + exponents, _OF_ZERO)


def _lowered(mantissas: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    with np.errstate(under="ignore"):
        return np.asarray(np.ldexp(mantissas, np.maximum(shifts, _VANISHING).astype(np.int32)))
