"""Each variable's range, cut into panels that carry a Gauss rule, and the errors of those rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tngraph.algorithms.cross.gauss import RULE, Rule, rounding_errors

# A panel's nodes are Gauss's in u, where x = pole +- u**power.
_LINEAR = 1
_AT_BOUND = 2  # makes 1 / sqrt(x) smooth, and keeps nodes off the coarse floats at a bound
_GRADED = 8  # almost geometric, for the decades on the way to a bound or to infinity
_TAIL = -1

_GRADING = 16  # the ratio of a graded panel's distances from its pole
_NEAR_BOUND = 1 / 4  # of a variable's range: a narrower panel at a bound is graded, not halved
_LEAST_FLOATS = 128  # in a panel
_EXTRAPOLATION = 4  # an interpolant's error at a panel's end, over its last coefficients


def inside(x: Any, low: Any, high: Any) -> np.ndarray:
    """Move what rounding has put on a bound."""
    return np.asarray(np.clip(x, np.nextafter(low, high), np.nextafter(high, low)))


@dataclass(frozen=True)
class Panels:
    """A table with a row for each panel, sorted by variable and then by place."""

    bounds: np.ndarray
    variable: np.ndarray
    low: np.ndarray
    high: np.ndarray
    pole: np.ndarray
    power: np.ndarray
    rule: Rule = RULE

    @classmethod
    def covering(cls, bounds: np.ndarray) -> "Panels":
        """One panel for each variable, and one more for each infinite bound."""
        rows = []
        for variable, (low, high) in enumerate(bounds.tolist()):
            pole = low if low > -np.inf else high if high < np.inf else 0.0
            unit = max(1.0, abs(pole) / _GRADING)
            first = low if low > -np.inf else pole - unit
            last = high if high < np.inf else pole + unit
            if low < first:
                rows.append((variable, low, first, pole, _TAIL))
            rows.append((variable, first, last, first, _LINEAR))
            if last < high:
                rows.append((variable, last, high, pole, _TAIL))
        variables, lows, highs, poles, powers = map(np.array, zip(*rows, strict=True))
        return cls(bounds, variables, lows, highs, poles, powers)

    def __len__(self) -> int:
        return len(self.variable)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each variable's first row, and then the number of rows."""
        return np.searchsorted(self.variable, np.arange(len(self.bounds) + 1))

    @cached_property
    def rows(self) -> list[slice]:
        """Of each variable."""
        return list(map(slice, self.starts[:-1].tolist(), self.starts[1:].tolist()))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """From a row for each panel to their sum for each variable."""
        return np.add.reduceat(values, self.starts[:-1])

    def holding(self, variable: int, x: np.ndarray) -> np.ndarray:
        """The rows of the panels in which these coordinates lie."""
        rows = self.rows[variable]
        return np.asarray(rows.start + np.searchsorted(self.high[rows], x))

    # The map from t to x

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """u at t = 0, and its change up to t = 1."""
        first, last = abs(np.array([self.low, self.high]) - self.pole) ** (1 / self.power)
        return first, last - first

    def at(self, rows: Any, t: Any) -> tuple[np.ndarray, np.ndarray]:
        """x and dx/dt in these panels. The arguments broadcast."""
        first, change = (column[rows] for column in self._ends)
        low, high, pole, power = (c[rows] for c in (self.low, self.high, self.pole, self.power))
        x = inside(pole + np.where(high > pole, 1, -1) * (first + change * t) ** power, low, high)
        return x, self.slopes(rows, x)

    def slopes(self, rows: Any, x: np.ndarray) -> np.ndarray:
        """dx/dt. It is taken from x as rounded, since that is where a singular f is evaluated."""
        power, change = self.power[rows], self._ends[1][rows]
        return np.asarray(abs(power * change) * abs(x - self.pole[rows]) ** (1 - 1 / power))

    def own_coordinate(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The t of each x."""
        first, change = (column[rows] for column in self._ends)
        u = abs(x - self.pole[rows]) ** (1 / self.power[rows])
        return np.asarray((u - first) / change).clip(0, 1)

    @cached_property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """x and dx/dt, of the shape (panels, order)."""
        return self.at(np.arange(len(self))[:, None], self.rule.nodes)

    # Errors

    def errors(self, values: np.ndarray) -> np.ndarray:
        """Of each panel's integral, from f dx/dt at its nodes: (panels, order, functions)."""
        own = self.rule.interpolation_errors(values)
        errors = np.maximum(own - rounding_errors(values), 0)
        # A jump between the nodes of two panels shows only in that their interpolants do not meet.
        left = np.flatnonzero(self.variable[:-1] == self.variable[1:])
        if len(left):
            rows, t = np.array([left, left + 1]), np.array([[1], [0]])
            slopes = self.at(rows, t)[1][..., None]
            ends = (self.rule.to_ends @ values)[rows, t] / slopes
            doubt = _EXTRAPOLATION * (own + rounding_errors(values))[rows] / slopes
            jumps = np.maximum(abs(ends[0] - ends[1]) - doubt.sum(0), 0)
            np.add.at(errors, rows, jumps * slopes * self.rule.nodes[0])
        return np.asarray(errors)

    def worst(self, errors: np.ndarray, goal: Any) -> np.ndarray:
        """A mask of the panels to split, so that each variable's errors come to sum to `goal`."""
        largest = np.maximum.reduceat(errors, self.starts[:-1])
        threshold = np.maximum(goal / np.diff(self.starts), largest / 64)
        threshold[self.totals(errors) <= goal] = np.inf
        return np.asarray(errors > threshold[self.variable])

    # Refinement

    @cached_property
    def _bound_ahead(self) -> np.ndarray:
        """The bound towards which each panel is graded when it is split, or NaN if it is halved."""
        low, high = self.bounds[self.variable].T
        near = np.isinf(high - low) | (self.high - self.low <= _NEAR_BOUND * (high - low))
        touched = np.where(self.low == low, low, np.where(self.high == high, high, np.nan))
        return np.where(near, touched, np.nan)

    @cached_property
    def cuts(self) -> np.ndarray:
        """Where each panel would be split."""
        bound = self._bound_ahead
        other = np.where(self.low == bound, self.high, self.low)
        cuts = self.at(np.arange(len(self)), 0.5)[0]
        finite, tail = np.isfinite(bound), np.isinf(bound)
        cuts[finite] = bound[finite] + (other - bound)[finite] / _GRADING
        cuts[tail] = self.pole[tail] + (other - self.pole)[tail] * _GRADING
        return cuts

    @property
    def divisible(self) -> np.ndarray:
        """A mask of the panels whose parts would hold enough floats."""
        room = np.minimum(self.cuts - self.low, self.high - self.cuts)
        return np.asarray(room >= _LEAST_FLOATS * np.spacing(abs(self.cuts)))

    def split(self, chosen: np.ndarray) -> tuple["Panels", np.ndarray]:
        """The table with the panels of a mask cut in two, and the row that each came from."""
        parent = np.repeat(np.arange(len(self)), 1 + chosen)
        low, high, pole, power = (c[parent] for c in (self.low, self.high, self.pole, self.power))
        second = np.flatnonzero(parent[1:] == parent[:-1]) + 1
        high[second - 1] = low[second] = self.cuts[chosen]

        bound = np.where(chosen, self._bound_ahead, np.nan)[parent]
        finite, touching = np.isfinite(bound), (low == bound) | (high == bound)
        pole[finite] = bound[finite]
        power[~np.isnan(bound) & ~touching] = _GRADED
        power[finite & touching] = _AT_BOUND
        # Once a panel is narrower than its distance from the pole, a map only adds rounding.
        narrow = (power == _GRADED) & (high - low < np.minimum(abs(low - pole), abs(high - pole)))
        power[narrow] = _LINEAR
        pole = np.where(power == _LINEAR, low, pole)
        return Panels(self.bounds, self.variable[parent], low, high, pole, power, self.rule), parent
