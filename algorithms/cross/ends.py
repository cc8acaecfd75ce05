"""The mass that lies nearer to the ends of a range than any node or scan goes.

A term like 1e-7 / x is faint at every node, and yet diverges. So a ladder of points goes towards
each end, as far as floats allow. A rung's level is minus the logarithm of its distance from a
finite end, or the logarithm of its distance on the way to an infinite one. Its density is the mass
per unit of level. Between two rungs, and beyond the last, the density is taken to be geometric.
"""

from collections.abc import Callable

import numpy as np

from tngraph.algorithms.cross.gauss import RULE, rounding_errors
from tngraph.algorithms.cross.panels import Panels
from tngraph.algorithms.cross.scouting import DECADES

RUNGS = 8
_SPACING = np.linspace(0, 1, RUNGS) ** 2  # closest at first, since many formulas soon fail
_NEAREST, _FARTHEST = 1e-300, 1e140  # a tail's dx/dt is the square of its distance
_LEAST_FLOATS = 16  # from a bound: nearer to it, f is mostly rounding
_LEAST_SPAN = 2.0**12  # the ratio of a ladder's first and last distances
_NEAR = 1 / 16  # of a range: a ladder that must start farther out says nothing of its end
_LEAST_FALL = 0.03  # between the last rungs: less may be only the smooth part of f fading out
_LEAST_GROWTH = 1.001  # of f along a ladder, if it is singular
_SAFETY = 3  # since the density of 1 / (x log(x)**2) falls ever more slowly
_EPSILON, _TINY = np.finfo(float).eps, np.finfo(float).tiny


class Ends:
    """A ladder for each of the `watched` ends, a mask in the shape of the bounds.

    `along` takes the variables and coordinates of (ends, rungs) to (ends, rungs, anchors) values.
    """

    def __init__(
        self,
        bounds: np.ndarray,
        watched: np.ndarray,
        along: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        origins, first, last, fits = _spans(bounds)
        ends = np.nonzero(watched & fits)
        (variable, side), is_infinite = ends, np.isinf(bounds[ends])
        directions = np.where(is_infinite == side, 1, -1)[:, None]
        first, last = np.log(first[ends])[:, None], np.log(last[ends])[:, None]
        x = origins[ends][:, None] + directions * np.exp(first + (last - first) * _SPACING)
        values = along(variable, x)

        # Most ends hide nothing: f does not grow towards a bound, or is zero far out.
        ceilings = np.where(is_infinite[:, None, None], 0, _LEAST_GROWTH * abs(values[:, :1]))
        kept = (abs(values) > ceilings).any((1, 2))
        self.variable, self.side, self.is_infinite = variable[kept], side[kept], is_infinite[kept]
        self._x, self._values, self._origins = x[kept], values[kept], origins[ends][kept, None]
        if kept.any():
            self._fit()

    def _fit(self) -> None:
        self._levels = self._level(self._x)[..., None]

        # A ladder stops where the formula first overflows.
        is_sound = np.logical_and.accumulate(np.isfinite(self._values), axis=1)
        logs = np.log(abs(self._values)) + np.log(abs(self._x - self._origins))[..., None]
        logs = np.where(is_sound, logs, np.nan)
        # Each stretch between two rungs is known by the rung that is nearer to the end.
        self._log_densities = logs[:, 1:]
        self._falls = -np.diff(logs, axis=1)
        self._rates = self._falls / np.diff(self._levels, axis=1)
        self._last = np.maximum(is_sound.sum(1, keepdims=True) - 2, 0)

    def _level(self, x: np.ndarray) -> np.ndarray:
        signs = np.where(self.is_infinite, 1, -1)[:, None]
        return np.asarray(signs * np.log(abs(x - self._origins)))

    def rows(self, panels: Panels) -> np.ndarray:
        """Of the panel at each end."""
        return np.asarray(panels.starts[self.variable + self.side] - self.side)

    def missed(self, panels: Panels, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mass that the nodes miss along each ladder, and beyond it: (ends, anchors).

        Splits can lower the first. The second is infinite if the density does not fall.
        """
        if not len(self.variable):
            nothing = np.zeros((0, values.shape[2]))
            return nothing, nothing
        rows = self.rows(panels)
        outermost = panels.nodes[0][rows, self.side * (RULE.order - 1)]
        reached = self._level(outermost[:, None])[..., None]
        starts, stops = self._levels[:, :-1], self._levels[:, 1:]
        shares = np.where(stops > reached, self._unexplained(panels, values), 1)

        lengths = np.maximum(stops - np.maximum(starts, reached), 0)
        highest = np.exp(self._log_densities + np.maximum(self._rates * lengths, 0))
        falls = np.maximum(abs(self._rates) * lengths, _TINY)
        along = np.nansum(shares * highest * lengths * (-np.expm1(-falls) / falls), axis=1)

        passed = np.maximum(reached - stops, 0)
        densities = shares * np.exp(self._log_densities - self._rates * passed)
        density, rate = self._at_last(densities), self._at_last(self._rates)
        beyond = np.where(
            self._at_last(self._falls) > _LEAST_FALL, _SAFETY * density / rate, np.inf
        )
        # Where f vanishes at a bound, what is left of it is rounding, which need not fall.
        masses = panels.totals(np.nan_to_num(RULE.weights @ abs(values), posinf=0))
        beyond = np.where(density > _EPSILON * masses[self.variable], beyond, 0)
        return np.where(np.isinf(beyond), 0, along), beyond  # no split helps a divergent end

    def _at_last(self, of_stretches: np.ndarray) -> np.ndarray:
        return np.take_along_axis(of_stretches, self._last, 1)[:, 0]

    def _unexplained(self, panels: Panels, values: np.ndarray) -> np.ndarray:
        """The share of f at each rung but the first that the end's interpolant does not give."""
        rows, x = self.rows(panels), self._x[:, 1:]
        predicted = RULE.lagrange(panels.own_coordinate(rows[:, None], x)) @ values[rows]
        known = self._values[:, 1:] * panels.slopes(rows[:, None], x)[..., None]
        misses = abs(known - predicted) - rounding_errors(values[rows])[:, None]
        # A formula like sin(pi * x) shifts x by a float, which is much of its distance from 1.
        shifts = np.spacing(abs(self._origins)) / abs(x - self._origins)
        return np.asarray(np.fmin(np.maximum(misses / abs(known) - shifts[..., None], 0), 1))


def _spans(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each end: whence distances are measured, its first and last, and whether those fit."""
    is_finite, widths = np.isfinite(bounds), np.diff(bounds)
    origins = np.where(is_finite, bounds, np.clip(0, bounds[:, :1], bounds[:, 1:]))
    units = np.where(np.isfinite(widths), widths, np.maximum(abs(origins), 1))
    nearest = np.maximum(_LEAST_FLOATS * np.spacing(abs(origins)), _NEAREST)
    near = np.maximum(units * 10.0**-DECADES, _LEAST_SPAN * nearest)
    far = units * 10.0**DECADES
    fits = np.where(is_finite, near <= _NEAR * widths, _LEAST_SPAN * far <= _FARTHEST)
    return origins, np.where(is_finite, near, far), np.where(is_finite, nearest, _FARTHEST), fits
