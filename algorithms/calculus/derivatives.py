"""Derivatives, taken at the scale where a function is resolved.

A learned function has errors that jump from one point to the next, so a difference over one step
is noise. Instead the variable is cut into 2**level cells, each cell takes the polynomial that best
fits it and its two neighbours, and that is differentiated. The lower digits go into a cell's
Legendre moments and come out of its coefficients exactly (Lindsey, 2023).
"""

import operator
from bisect import bisect_left
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

import tngraph as tg
from tngraph.algorithms.calculus.digits import (
    Digit,
    applied,
    checked_axis,
    digits,
    from_digits,
    to_digits,
)
from tngraph.algorithms.calculus.stencils import Pair, banded
from tngraph.algorithms.cross.arithmetic import compressed, distance, peak
from tngraph.algorithms.cross.sampled import F, require_accuracy

_DEGREE, _CHECK_DEGREE = 16, 12
_MODES = _DEGREE + 1
_WINDOW = 3  # cells
_COARSEST_LEVEL, _LEAST_CELL_BITS = 2, 3  # so that a window fits, and has more points than modes
_NOISE_GAIN = 3  # of a fit, whose residual is so many times the function's error at most
_ROUNDING = 1e-12  # of a fit, relative to the largest value
_NEGLIGIBLE = 0.5  # of that error, to which the moments are compressed
_SAFETY, _UNSEEN_SAFETY = 4, 2  # times the gap between two degrees; times what both may miss
_WAVENUMBER = 32  # per cell: how much each derivative raises what a fit cannot tell from noise


class _Estimate(NamedTuple):
    error: float
    level: int


@tg.serial_blas
def derivative(f: F, axis: int, order: int, tol: float) -> F:
    axis, bits = checked_axis(f.grid, axis), f.grid.bits
    if not 0 <= operator.index(order) < _CHECK_DEGREE:
        raise ValueError(f"order must be from 0 to {_CHECK_DEGREE - 1}, not {order}")
    if bits < _COARSEST_LEVEL + _LEAST_CELL_BITS:
        raise ValueError(f"a derivative needs {_COARSEST_LEVEL + _LEAST_CELL_BITS} bits or more")
    tree, sites = compressed(to_digits(f)), digits(axis, bits)
    if not order:
        return f
    fit = cache(lambda level: _Fit(tree, sites, level, _NEGLIGIBLE * f.error))
    residual = cache(lambda level: distance(fit(level).derivative(0), tree, bounded=True))

    def estimate(level: int) -> _Estimate:
        """In units of the variable's length."""
        unseen = max(residual(level), f.error) * float(_WAVENUMBER) ** order
        in_cells = _SAFETY * fit(level).disagreement(order) + _UNSEEN_SAFETY * unseen
        return _Estimate(in_cells * 2.0 ** (level * order), level)

    # A finer level fits at least as well, but raises the noise more.
    noise = _NOISE_GAIN * f.error + _ROUNDING * f.largest
    levels = range(_COARSEST_LEVEL, bits - _LEAST_CELL_BITS + 1)
    first = bisect_left(levels[:-1], True, key=lambda level: residual(level) <= noise)
    error, level = min(map(estimate, levels[first : first + 2]))
    found = compressed(fit(level).derivative(order), bounded=True) * 2.0 ** (level * order)
    largest = peak(found)
    if largest <= error:  # it may be zero, which has no scale of its own
        largest = f.largest
    unit = float(f.grid.lengths[axis]) ** -order
    cause = _cause(level, bits, is_resolved=residual(level) <= noise)
    require_accuracy(f"the derivative of order {order}", error * unit, largest * unit, tol, cause)
    return from_digits(f, found * unit, error * unit)


def _cause(level: int, bits: int, is_resolved: bool) -> str:
    if not is_resolved:
        return "the function has a jump, a kink or a singularity, or needs more bits"
    return (
        f"the function is smooth only over 2**{bits - level} points, where its own error is too "
        "large for this order. It has a kink or a singularity, or must be learned to a smaller tol"
    )


class _Fit:
    """Polynomials on the cells of one level. Lengths are in cells."""

    def __init__(self, tree: tg.Tree, sites: list[Digit], level: int, atol: float) -> None:
        self._level, self._cell_bits = level, len(sites) - level
        self._coarse, self._fine = sites[: level + 1], sites[level:]
        # The highest of the fine sites now counts the modes, and the others have one value.
        self._moments = compressed(
            applied(tree, self._fine, _analysis(self._cell_bits)), atol, bounded=True
        )

    def derivative(self, order: int) -> tg.Tree:
        coefficients = compressed(
            self._mapped(_from_moments(self._cell_bits, _DEGREE, order)), bounded=True
        )
        return applied(coefficients, self._fine, _synthesis(self._cell_bits))

    def disagreement(self, order: int) -> float:
        """The largest difference from the derivative of a fit of lower degree."""
        high, low = (_from_moments(self._cell_bits, d, order) for d in (_DEGREE, _CHECK_DEGREE))
        ends = 1 - 2.0**-self._cell_bits  # the outermost points
        return peak(
            self._mapped(_basis(ends * np.polynomial.chebyshev.chebpts2(_MODES)) @ (high - low))
        )

    def _mapped(self, matrices: np.ndarray) -> tg.Tree:
        """`matrices[i, j]` takes the moments of a window's cell j to the modes of its cell i."""

        def weight(pair: Pair) -> np.ndarray:
            own = 0 if not pair.before else _WINDOW - 1 if not pair.after else 1
            other = own + pair.offset
            return np.asarray(matrices[own, other] if 0 <= other < _WINDOW else 0 * matrices[0, 0])

        cores = banded(self._level, range(1 - _WINDOW, _WINDOW), 1, weight)
        return applied(self._moments, self._coarse, cores)


_NORMS = np.sqrt(2 * np.arange(_MODES) + 1)


def _basis(places: np.ndarray) -> np.ndarray:
    """Legendre's polynomials, of mean square 1 on [-1, 1], with a row for each place."""
    return np.asarray(legendre.legvander(places, _DEGREE) * _NORMS)


@cache
def _parts(count: int) -> np.ndarray:
    """[part, k, l]: polynomial k on one of so many equal parts, by that part's polynomials l."""
    nodes, weights = legendre.leggauss(_MODES)
    places = (nodes + 2 * np.arange(count)[:, None] + 1) / count - 1
    return np.asarray(np.tril(_basis(places).mT @ (weights[:, None] / 2 * _basis(nodes))))


def _synthesis(bits: int) -> list[np.ndarray]:
    """From a cell's coefficients to its values. Each digit picks a half, and last its middle."""
    halves = _parts(2)
    cores = [halves[None], *[halves.transpose(1, 0, 2)[:, :, None]] * (bits - 1)]
    cores[-1] = cores[-1] @ _basis(np.zeros(1)).T
    return cores


def _analysis(bits: int) -> list[np.ndarray]:
    """From a cell's values to the means of their products with the polynomials."""
    return [core.transpose(0, 2, 1, 3) / 2 for core in _synthesis(bits)]


@lru_cache
def _from_moments(bits: int, degree: int, order: int) -> np.ndarray:
    """The matrices of a derivative of the least-squares fit, for cells of 2**bits points."""
    middle = _basis(np.zeros(1))
    gram = middle.T @ middle
    for _ in range(bits):
        gram = (_parts(2) @ gram @ _parts(2).mT).mean(0)
    cells = _parts(_WINDOW)[:, : degree + 1]
    fitted = np.linalg.solve((cells @ gram @ cells.mT).sum(0), cells)
    slopes = legendre.legder(np.diag(_NORMS), order, scl=2 / _WINDOW)
    slopes = (slopes / _NORMS[: len(slopes), None])[:, : degree + 1]
    return np.asarray((_parts(_WINDOW)[:, : len(slopes)].mT @ slopes)[:, None] @ fitted)
