"""Adaptive quadrature along fibres: the lines through a few points, parallel to each axis.

It finds the panels that an integrand needs for far fewer evaluations than a whole grid would take.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tngraph.algorithms.cross.black_box import BudgetSpent, Function
from tngraph.algorithms.cross.ends import RUNGS, Ends
from tngraph.algorithms.cross.gauss import CHEAPER_RULES, RULE, rounding_errors
from tngraph.algorithms.cross.integrand import InfiniteValue, Integrand
from tngraph.algorithms.cross.panels import Panels
from tngraph.algorithms.cross.scouting import DECADES, scan

MAY_DIVERGE = "singularity", "slow tail"
"""Among the reasons why refinement ends."""
_FOR_ENDS = 1 / 2  # of the budget, at most
_SCANNED, _LEAST_SCANNED = 2**14, 48  # on a line; on each of many fibres
_SCANNED_IF_INFINITE = 8  # times as many
_MOST_ENTRIES = 2**21  # in the points of one call
_MOST_SPLITS = 200  # one after another
_MOST_PANELS, _MOST_GRID_PANELS = 2**16, 2**10  # of the only variable; of each among several
_ZOOM = 2.0**-16  # of a panel: on so short a stretch, only noise is rough
_NOISE_MARGIN = 4  # an error within this factor of the noise is put down to it
_SEEN = 4  # the nodes have seen a feature if their error is within this factor of the probes'
_UNDERFLOW = np.finfo(float).tiny  # fainter values have lost digits


class _Probes(NamedTuple):
    """Known values that are not at nodes. Each panel's interpolant must agree with its own."""

    rows: np.ndarray
    """Of the panels that hold them."""
    x: np.ndarray
    lengths: np.ndarray
    """Of the stretches that they stand for."""
    values: np.ndarray


class Fibres:
    """The integrand along every variable through each of the `anchors`, on shared panels.

    The coordinates of `places` are among those that are probed, and `depth` is as `scan` takes it.
    With `only_unseen`, errors are only of what the probes see and the nodes do not, which leaves
    the rest to a grid of the nodes.
    """

    def __init__(
        self,
        f: Integrand,
        panels: Panels,
        anchors: np.ndarray,
        places: np.ndarray,
        random: np.random.Generator,
        *,
        depth: int,
        only_unseen: bool,
    ) -> None:
        self.f, self.panels, self.anchors, self.only_unseen = f, panels, anchors, only_unseen
        self.values = self._at_nodes(panels, np.arange(len(panels)))
        """f dx/dt, of the shape (panels, order, anchors)."""
        self._ends = Ends(panels.bounds, self._watched_ends(depth), self._on_ladders)
        self.has_heavy_end = False
        """Whether too much mass lies beyond the reach of floats, once it is refined."""
        self._probes = self._scanned(places, depth, random)
        self._noisy = np.zeros(len(panels), bool)
        self._missed = self._missed_in(np.ones(len(panels), bool))
        self._estimate_errors()

    @property
    def integrals(self) -> np.ndarray:
        """Of the shape (variables, anchors), as is `masses`."""
        return self.panels.totals(RULE.weights @ self.values)

    @property
    def masses(self) -> np.ndarray:
        """The integrals of the magnitude, or of what the probes have seen and the nodes missed."""
        seen = np.maximum(RULE.weights @ abs(self.values), self._errors)
        return np.asarray(self.panels.totals(seen) + _UNDERFLOW)

    def _error_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the masses: the errors of the rules, and those of noise, which add in squares."""
        shares = self._errors / self.masses[self.panels.variable]
        noise = shares * self._noisy[:, None]
        return self.panels.totals(shares - noise), np.sqrt(self.panels.totals(noise**2))

    @property
    def unresolved(self) -> float:
        """The error that all variables bring, as a share of the mass. They meet the same noise."""
        of_rules, of_noise = self._error_shares()
        of_ends = self._beyond / self.masses[self._ends.variable]
        return float(of_rules.mean(1).sum() + of_noise.mean(1).max() + of_ends.mean(1).sum())

    def refine(self, of_integral: float, of_mass: float, reserve: float = 0) -> str:
        """Split panels until each fibre's error is within either share. Gives why it ended.

        It leaves `reserve` evaluations of the budget.
        """
        reason = self._split_until(of_integral, of_mass, reserve)
        goals = np.nan_to_num(self._goals(of_integral, of_mass), posinf=0)
        is_heavy = (self._beyond > goals[self._ends.variable]).any(1)
        self.has_heavy_end = bool(is_heavy.any())
        if self.has_heavy_end and reason in ("converged", "singularity"):
            heaviest = self._beyond.max(1).argmax()
            return "slow tail" if self._ends.is_infinite[heaviest] else "singularity"
        return reason

    def _goals(self, of_integral: float, of_mass: float) -> np.ndarray:
        return np.asarray(np.maximum(of_integral * abs(self.integrals), of_mass * self.masses))

    def _split_until(self, of_integral: float, of_mass: float, reserve: float) -> str:
        most = _MOST_PANELS if len(self.panels.bounds) == 1 else _MOST_GRID_PANELS
        for _ in range(_MOST_SPLITS):
            goals = self._goals(of_integral, of_mass)
            if not np.isfinite(goals).all():
                break
            if (np.add(*self._error_shares()) * self.masses <= goals).all():
                return "converged"
            excess = (self._errors / goals[self.panels.variable]).max(1)
            settled = self._noisy | ~self.panels.divisible
            # There is no use in going far below the errors that no split can lower.
            lasting = self.panels.totals(excess * settled)
            chosen = self.panels.worst(excess * ~settled, np.maximum(lasting, 1) / 2)
            if not chosen.any():
                return "noise" if self.panels.divisible[excess.argmax()] else "singularity"
            if self.panels.totals(1 + chosen).max() > most:
                return "too many panels"
            # A split evaluates one stretch for its noise, and two new panels.
            if 3 * RULE.order * len(self.anchors) * chosen.sum() > self.f.room - reserve:
                return "max_evaluations"
            try:
                self._noisy[chosen] = self._is_noise(np.flatnonzero(chosen))
                self._split(chosen & ~self._noisy)
            except BudgetSpent:
                return "max_evaluations"
            except InfiniteValue:
                break
        return "singularity"

    def heaviest_slopes(self) -> np.ndarray:
        """For each variable, dx/dt at the node that has most mass."""
        heights = (abs(self.values) / self.masses[self.panels.variable, None]).sum(2)
        slopes = self.panels.nodes[1]
        return np.array([slopes[rows].flat[heights[rows].argmax()] for rows in self.panels.rows])

    def cheapest_panels(self, of_mass: float) -> Panels:
        """The panels with the rule of fewest nodes that keeps each error within this share."""
        for rule in CHEAPER_RULES:
            panels = replace(self.panels, rule=rule)
            errors = panels.errors(RULE.lagrange(rule.nodes) @ self.values)
            if (panels.totals(errors) <= of_mass * self.masses).all():
                return panels
        return self.panels

    def _split(self, chosen: np.ndarray) -> None:
        """The nodes that go become probes, so that nothing which was once seen is lost."""
        old = self.panels
        panels, parent = old.split(chosen)
        values, fresh = self.values[parent], np.flatnonzero(chosen[parent])
        values[fresh] = self._at_nodes(panels, fresh)
        x, slopes = (column[chosen] for column in old.nodes)
        retired = _Probes(
            np.repeat(np.flatnonzero(chosen), RULE.order),
            x.ravel(),
            (slopes * RULE.weights).ravel(),
            (self.values[chosen] / slopes[..., None]).reshape(-1, len(self.anchors)),
        )
        probes = _Probes(*map(np.concatenate, zip(self._probes, retired, strict=True)))
        in_second = chosen[probes.rows] & (probes.x > old.cuts[probes.rows])
        first_child = np.searchsorted(parent, np.arange(len(old)))
        self._probes = probes._replace(rows=first_child[probes.rows] + in_second)
        self.panels, self.values, self._noisy = panels, values, self._noisy[parent]
        self._missed = self._missed[parent]
        self._missed[fresh] = self._missed_in(chosen[parent])[fresh]
        self._estimate_errors()

    def _estimate_errors(self) -> None:
        """Those of the panels have the shape (panels, anchors)."""
        seen = self.panels.errors(self.values)
        if self.only_unseen:
            self._errors = np.where(self._missed > _SEEN * seen, self._missed, 0)
        else:
            self._errors = np.maximum(seen, self._missed)
        on_ladders, self._beyond = self._ends.missed(self.panels, self.values)
        np.add.at(self._errors, self._ends.rows(self.panels), on_ladders)

    def _watched_ends(self, depth: int) -> np.ndarray:
        """A shallow scan keeps away from the finite bounds, and so do the ladders."""
        bounds = self.panels.bounds
        is_affordable = RUNGS * bounds.size * len(self.anchors) <= _FOR_ENDS * self.f.room
        return np.asarray((np.isinf(bounds) | (depth == DECADES)) & is_affordable)

    def _on_ladders(self, variables: np.ndarray, x: np.ndarray) -> np.ndarray:
        """So far out, Python's own arithmetic may raise. Then keep the rungs before that."""
        values = np.full((*x.shape, len(self.anchors)), np.nan)
        for rungs in range(RUNGS, 1, -1):
            with suppress(ArithmeticError, ValueError, BudgetSpent):
                found = self._along(variables.repeat(rungs), x[:, :rungs].ravel(), self.f.as_given)
                values = values.astype(found.dtype)
                values[:, :rungs] = found.reshape(len(x), rungs, len(self.anchors))
                break
        return values

    def _missed_in(self, wanted: np.ndarray) -> np.ndarray:
        """The integral of |f - interpolant| by the probes, in the panels of a mask."""
        held = wanted[self._probes.rows]
        rows, x, lengths, known = (column[held] for column in self._probes)
        t, slopes = self.panels.own_coordinate(rows, x), self.panels.slopes(rows, x)
        predicted = np.einsum("pn,pna->pa", RULE.lagrange(t), self.values[rows])
        misses = abs(known * slopes[:, None] - predicted) - rounding_errors(self.values)[rows]
        missed = np.zeros((len(self.panels), len(self.anchors)))
        np.add.at(missed, rows, np.fmax(misses * np.minimum(lengths / slopes, 1)[:, None], 0))
        return missed

    def _is_noise(self, rows: np.ndarray) -> np.ndarray:
        """Is a tiny stretch of each of these panels as rough as the whole?"""
        t = RULE.nodes[RULE.order // 2] + _ZOOM * RULE.nodes
        noise = RULE.interpolation_errors(self._at_nodes(self.panels, rows, t))
        noise = np.maximum(noise, self.f.precision * abs(self.values[rows]).max(1))
        masses = self.masses[self.panels.variable[rows]]
        worst = (self._errors[rows] / masses).max(1)
        return np.asarray(worst <= _NOISE_MARGIN * (noise / masses).max(1))

    def _scanned(self, places: np.ndarray, depth: int, random: np.random.Generator) -> _Probes:
        bounds = self.panels.bounds
        count = max(_SCANNED // len(bounds) ** 3, _LEAST_SCANNED)
        affordable = self.f.room // (4 * self.anchors.size)
        parts = []
        for variable, (low, high) in enumerate(bounds.tolist()):
            wanted = count * (1 if np.isfinite(high - low) else _SCANNED_IF_INFINITE)
            x = scan(low, high, int(min(wanted, affordable)), depth, random)
            x = np.union1d(x, places[:, variable])
            lengths = np.gradient(x) if len(x) > 1 else np.zeros(1)
            parts.append((self.panels.holding(variable, x), x, lengths))
        rows, x, lengths = map(np.concatenate, zip(*parts, strict=True))
        values = self._along(self.panels.variable[rows], x, partial(self.f, probing=True))
        return _Probes(rows, x, lengths, values)

    def _at_nodes(self, panels: Panels, rows: np.ndarray, t: Any = RULE.nodes) -> np.ndarray:
        x, slopes = panels.at(rows[:, None], t)
        values = self._along(np.repeat(panels.variable[rows], RULE.order), x.ravel(), self.f)
        return np.asarray(values.reshape(*x.shape, len(self.anchors)) * slopes[..., None])

    def _along(self, variables: np.ndarray, x: np.ndarray, f: Function) -> np.ndarray:
        """The values at each anchor, with each of these variables in turn moved to its x."""
        parts = [np.zeros((0, len(self.anchors)))]
        step = max(_MOST_ENTRIES // self.anchors.size, 1)
        for start in range(0, len(x), step):
            moved, places = variables[start : start + step], x[start : start + step]
            points = np.tile(self.anchors, (len(moved), 1, 1))
            points[np.arange(len(moved)), :, moved] = places[:, None]
            values = f(points.reshape(-1, points.shape[2]))
            parts.append(values.reshape(len(moved), -1))
        return np.concatenate(parts)
