"""How an operator changes in time: where it is smooth, and where it jumps, kinks or pulses.

A step has its order, and its error can be measured, only over a time in which the operator is
nearly a polynomial. A step that saw nothing of a pulse would report no error at all.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

import tngraph as tg

_PROBES = 4
_ROUNDING = 1e-14  # of the operator's size
_CLOSE = 4.0  # times the error allowed: a misfit that has grown steadily, so no jump is near
_UNBOUNDED = 1e6  # times the greatest size that was seen beforehand
_MOST_HALVINGS = 60


class Course:
    """It sees an operator by its traces with a few random products, whatever its terms' form."""

    def __init__(self, at: Callable[[float], tg.OpSum]) -> None:
        self._at = at
        self._probes: dict[Any, np.ndarray] = {}
        self._times, self._values = np.zeros(0), np.zeros((0, _PROBES))
        self._size = 0.0

    def traces(self, H: tg.OpSum) -> np.ndarray:
        sites, flat, matrices = list(H.numbers), H.flat, H.matrices
        factors = list(zip(flat.site.tolist(), flat.matrix.tolist(), strict=True))
        distinct = {own: self._trace(sites[own[0]], matrices[own[1]]) for own in set(factors)}
        traces = np.reshape([distinct[factor] for factor in factors], (-1, _PROBES))
        products = np.ones((len(flat.weights), _PROBES), complex)
        np.multiply.at(products, flat.term, traces)
        return np.asarray(flat.weights @ products)

    def _trace(self, site: Any, matrix: np.ndarray) -> np.ndarray:
        """With random matrices of trace 1, and entries of about that size."""
        side = len(matrix)
        if (site, side) not in self._probes:
            random = np.random.default_rng(len(self._probes))
            probes = np.exp(2j * np.pi * random.random((_PROBES, side, side))) / side**0.5
            probes += (1 - probes.trace(axis1=1, axis2=2))[:, None, None] * np.eye(side) / side
            self._probes[site, side] = probes.reshape(_PROBES, -1)
        return np.asarray(self._probes[site, side] @ matrix.ravel())

    def remember(self, times: Sequence[float], traces: Sequence[np.ndarray]) -> None:
        """What was seen at these times must be followed too."""
        self._times, self._values = np.array(times), np.array(traces)
        self._size = float(abs(self._values).max())

    def smooth_until(self, start: float, end: float, points: int, allowed: float) -> float:
        """The latest time, up to `end`, before which a polynomial through so many points would do
        for the operator, within this error of the state."""
        # What happens within so short a time of either end cannot matter.
        size = max(self._size, allowed / (end - start))
        margin = max(allowed / size, 4 * float(np.spacing(end)))
        good, bad = start, end
        misfit = self._misfit(start, end, points, margin)
        if misfit <= allowed:
            return end
        for _ in range(_MOST_HALVINGS):
            if good > start and (bad - good <= margin / 2 or misfit <= _CLOSE * allowed):
                break
            middle = (good + bad) / 2
            if (found := self._misfit(start, middle, points, margin)) <= allowed:
                good = middle
            else:
                bad, misfit = middle, found
        return good if good > start else bad

    def _misfit(self, start: float, end: float, points: int, margin: float) -> float:
        """How far the operator is from a polynomial, times the length of this time."""
        middle, length = (start + end) / 2, end - start
        if length <= 8 * np.spacing(end):
            return 0.0
        radius, nodes = length / 2 - min(margin, length / 100), chebyshev.chebpts2(points)
        values = np.array([self.traces(self._at(middle + radius * node)) for node in nodes])
        if abs(values).max() > _UNBOUNDED * max(self._size, 1 / self._times.max()):
            raise ValueError(f"H grows without bound, {middle:.9g} after the start")
        series = chebyshev.chebfit(nodes, values, points - 1)
        within = abs(self._times - middle) < radius
        fitted = chebyshev.chebval((self._times[within] - middle) / radius, series).T
        # A jump spreads itself over all the coefficients.
        tail = points * abs(series[-2:]).max() / 2
        misfit = max(tail, abs(fitted - self._values[within]).max(initial=0))
        return float(max(misfit - points * _ROUNDING * abs(values).max(), 0) * length)
