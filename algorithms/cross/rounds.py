"""The rounds of an adaptive integral. Each has three steps:

1. Refine each variable's panels along a few fibres, which is cheap. With one variable, that is all.
2. Learn the function on the grid of all the panels' nodes, as a tree, and sum that.
3. Estimate the error, from the tree's marginals and from random points between the nodes.
   Panels whose marginals are rough are split, and the worst points give the next fibres.

A jump or a ridge that is slanted has no low rank. With few variables the rounds then begin again,
and evaluate whole grids.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BudgetSpent
from tngraph.algorithms.cross.cubature import Cubature
from tngraph.algorithms.cross.fibres import MAY_DIVERGE, Fibres
from tngraph.algorithms.cross.gauss import CHEAPER_RULES, RULE
from tngraph.algorithms.cross.integrand import InfiniteValue, Integrand
from tngraph.algorithms.cross.panels import Panels
from tngraph.algorithms.cross.scouting import DECADES, heavy_points

_EPSILON = float(np.finfo(float).eps)
_CANCELLED = 1e-13  # of the integral of |f|: no integral that cancels can be much more exact
_LOOSEST = 1e-4  # a relative error over which slow divergence could pass for convergence
_SHARE = 1 / 4  # of the goal, for each source of error
_ANCHORS = 2  # of the fibres, in each round
_FOR_FIBRES = 1 / 16  # of the budget, since a grid costs many times what its fibres do
_SHALLOW = 4  # decades from a bound, to which a formula that cancels there is still sound
_LOST_DIGITS = 1e-7  # of the mass: as much as rounding may do to such a formula's integral
_SWEEP_COST = 64  # evaluations for each node, to learn a tree of small bonds
_SMALL_GRID = 2**17  # entries, which are quicker to evaluate than to interpolate
_TABLE_SPEED = 4  # the entries of a whole grid that are worth one evaluation by tci
_CROSS_OPTIONS = {"max_bond": 128, "max_sweeps": 12}
_CROSS_TOL = 1e-2  # of the integral's, at first
_LEAST_CROSS_TOL, _MOST_CROSS_TOL = 2e-15, 1e-2
_NOISE_PEAKS = 30  # the largest error of noisy values, over that of their integral
_SAFETY, _MOST_CANCELLED = 3, 10  # times the change between whole grids; of their estimated error
_SLANTED_BOND, _SLANTED_ERROR = 24, 1e-2  # a plane's tree that is over both has met a curve
_FAINT_NOISE = 1e-11  # of the mass
_SOUND_CROSS = 1e-11  # an error within this has been left by rounding, and not for lack of rank


class _Estimate(NamedTuple):
    """What one grid gives. All errors are absolute."""

    value: Any
    mass: float
    """The integral of |f|."""
    of_panels: np.ndarray
    """Each panel's error, by the marginals."""
    of_fibres: float
    """What the fibres have left unresolved."""
    of_tree: float
    """The error of the interpolant."""
    misses: np.ndarray


class Rounds:
    """An integral's `value` and `error` so far, and what the next round starts from."""

    def __init__(
        self, f: Integrand, tol: float, places: np.ndarray, seed: Any, options: dict[str, Any]
    ) -> None:
        """`places` must not be missed. The options are those of `tci`."""
        self.f, self.tol, self.places, self.variables = f, tol, places, len(f.bounds)
        self.random = np.random.default_rng(seed)
        self.options = _CROSS_OPTIONS | {"seed": seed} | options
        self.value: Any = math.nan
        self.error = math.inf
        # These are relative to the integral of |f|.
        self.rounding = _EPSILON * (8 + 2 * self.variables)
        self.floor = max(_CANCELLED, self.rounding / _SHARE)
        self.fibre_tol = max(min(tol, _LOOSEST), self.floor)
        self.cross_tol = max(min(tol, _LOOSEST) * _CROSS_TOL, _LEAST_CROSS_TOL)

        self.panels = Panels.covering(f.bounds)
        self.anchors = places[:0]
        """The points through which the next fibres go."""
        self.depth = DECADES
        """How near the bounds are probed."""
        self.whole_grids = False
        self.values: list[Any] = []
        """Of the grids so far."""

    def advance(self) -> str:
        """One round. Gives the reason to stop, or an empty string."""
        if not len(self.anchors):
            found = heavy_points(self.f, _ANCHORS, self.random)
            self.anchors = self.places = np.concatenate([found, self.places])
        if not len(self.anchors):
            reason = "only zeros"
        else:
            reason = self._on_a_line() if self.variables == 1 else self._on_a_grid()
        if not self.f.largest:
            self.value, self.error, reason = 0.0, math.inf, "only zeros"
        return reason

    def _goal(self, value: Any, mass: float) -> float:
        return float(max(self.tol * abs(value), self.floor * mass))

    def _fibres(self, of_integral: float, of_mass: float) -> tuple[Fibres, str]:
        """Refined as far as they can be, and what `Fibres.refine` gave."""
        is_line = self.variables == 1
        anchors = self.anchors[:1] if is_line else self.anchors
        reserve = 0 if is_line else self.f.room * (1 - _FOR_FIBRES)

        def refined(depth: int) -> tuple[Fibres, str]:
            given = self.f, self.panels, anchors, self.places, self.random
            fibres = Fibres(*given, depth=depth, only_unseen=self.whole_grids)
            return fibres, fibres.refine(of_integral, of_mass, reserve)

        deep, obstacle = refined(self.depth)
        may_be_rounding = obstacle == "noise" or not (obstacle == "converged" or deep.has_heavy_end)
        if may_be_rounding and self.depth > _SHALLOW:
            # Near 0, (1 - cos(x)) / x**2 loses its digits. Keep away, if that is all there is.
            with suppress(BudgetSpent):
                shallow, reason = refined(_SHALLOW)
                agrees = abs(shallow.integrals - deep.integrals) <= _LOST_DIGITS * deep.masses
                if reason == "converged" and agrees.all():
                    self.depth = _SHALLOW
                    return shallow, reason
        return deep, obstacle

    def _on_a_line(self) -> str:
        line, reason = self._fibres(min(self.tol, _LOOSEST) / 2, self.floor / 2)
        self.value, mass = line.integrals.item(), line.masses.item()
        self.error = _or_infinity((line.unresolved + self.rounding) * mass)
        may_diverge = reason in MAY_DIVERGE and self.error > _LOOSEST * mass
        reached = self.error <= self._goal(self.value, mass) < math.inf
        return "converged" if reached and not may_diverge else self._named(reason, mass)

    def _named(self, obstacle: str, mass: float) -> str:
        """Faint noise is only the rounding of x, as in cos(1e4 * x), and no fault of f."""
        return "rounding" if obstacle == "noise" and self.error <= _FAINT_NOISE * mass else obstacle

    def _on_a_grid(self) -> str:
        share = _SHARE * self.fibre_tol / self.variables
        fibres, obstacle = self._fibres(0, share)
        self.panels, unresolved = fibres.panels, fibres.unresolved
        if obstacle != "converged":  # so the tree need not be more exact than that
            self.cross_tol = max(self.cross_tol, min(_NOISE_PEAKS * unresolved, _MOST_CROSS_TOL))
        grid = Cubature(fibres, self._with_rule(fibres, share))
        if self.whole_grids and grid.size > self.f.room - grid.checks:
            return "max_evaluations"
        try:
            tree, failure = self._learn(grid)
            found = self._estimate(grid, tree, unresolved)
        except InfiniteValue:
            if obstacle in MAY_DIVERGE:
                return obstacle
            if self.error < math.inf:
                return "singularity"
            raise
        if self._accept(found, failure):
            return "converged"
        if failure or self._looks_slanted(tree, found):
            return self._turn_to_whole_grids(failure or "max_evaluations")
        if obstacle != "converged" and not self.error > found.of_fibres / _SHARE**2:
            # It causes much of the error, so further rounds would gain little.
            return self._named(obstacle, found.mass)
        return self._prepare_next(found)

    def _with_rule(self, fibres: Fibres, share: float) -> Panels:
        """The first grid has fewer nodes if they seem enough, or if the budget is small."""
        if self.values or RULE.order**self.variables <= min(_SMALL_GRID, self.f.room / 2):
            return fibres.panels
        if self.f.room < _SWEEP_COST * RULE.order * len(fibres.panels):
            return replace(fibres.panels, rule=CHEAPER_RULES[0])
        return fibres.cheapest_panels(share)

    def _learn(self, grid: Cubature) -> tuple[tg.Tree, str]:
        """The tree, and why it is not to be trusted, if it is not."""
        room = self.f.room - grid.checks
        if self.whole_grids or grid.size <= min(_SMALL_GRID, room / 2):
            return grid.tabulate(), ""
        budget = max(room / 2 if self._can_afford_whole_grids() else room, 1)
        can_tabulate = grid.size <= room / 2
        if can_tabulate:
            budget = min(budget, max(grid.size / _TABLE_SPEED, _SMALL_GRID))
        cross = grid.interpolate(self.cross_tol, self.places, budget, self.options)
        if can_tabulate and not cross.converged:
            return grid.tabulate(), ""
        sound = cross.converged or cross.reason == "noise" or cross.error <= _SOUND_CROSS
        return cross.tree, "" if sound else cross.reason

    def _estimate(self, grid: Cubature, tree: tg.Tree, unresolved: float) -> _Estimate:
        value = grid.value(tree)
        if np.isnan(self.value):
            self.value = value  # for a Ctrl-C
        marginals = grid.marginals(tree, self.random)
        check = grid.check(tree, marginals, self.depth, self.random)
        mass = max(check.mass, abs(value))
        # Points that met only a part of the mass have met only a part of the error.
        of_tree = check.error * (mass / check.mass) if check.mass else mass
        of_panels = grid.panels.errors(marginals).max(1)
        return _Estimate(value, mass, of_panels, unresolved * mass, of_tree, check.misses)

    def _accept(self, found: _Estimate, failure: str) -> bool:
        """Take the estimate, unless it is a failed tree's and worse. Has it reached the goal?"""
        error = found.of_panels.sum() + found.of_fibres + found.of_tree + self.rounding * found.mass
        error = _or_infinity(error) if found.mass else math.inf
        self.values.append(found.value)
        changes = abs(np.diff(self.values[-3:]))
        if self.whole_grids and len(changes) == 2:
            # The errors along a slanted jump mostly cancel, which only finer grids can show.
            error = float(np.clip(_SAFETY * changes.max(), error / _MOST_CANCELLED, error))
        if not failure or error < self.error or self.error == math.inf:
            self.value, self.error = found.value, error
        goal = self._goal(found.value, found.mass)
        may_diverge = error > _LOOSEST * found.mass and not (len(changes) and changes[-1] <= goal)
        return error <= goal < math.inf and not (may_diverge or failure)

    def _looks_slanted(self, tree: tg.Tree, found: _Estimate) -> bool:
        """In a plane, where whole grids reach far, there is no need to wait for a tree to fail."""
        is_rough = found.of_panels.sum() > _SLANTED_ERROR * found.mass
        return bool(self.variables == 2 and tree.max_bond > _SLANTED_BOND and is_rough)

    def _can_afford_whole_grids(self) -> bool:
        return bool((2 * RULE.order) ** self.variables <= self.f.room / 2)

    def _turn_to_whole_grids(self, failure: str) -> str:
        if (2 * RULE.order) ** self.variables > self.f.room:
            return failure
        self.panels, self.whole_grids, self.values = Panels.covering(self.f.bounds), True, []
        self.anchors = self.places  # so that all that has been found is found again
        return ""

    def _prepare_next(self, found: _Estimate) -> str:
        """Attend to each source of error that is over its share."""
        goal = max(self._goal(found.value, found.mass), found.of_fibres)
        chosen = self.panels.worst(found.of_panels, _SHARE * goal / self.variables)
        chosen &= self.panels.divisible
        if self.whole_grids:
            chosen = self._affordable(chosen, found.of_panels)
        self.panels = self.panels.split(chosen)[0]

        self.anchors = found.misses[:_ANCHORS]
        self.places = np.concatenate([self.places, self.anchors])
        if found.mass:
            self.fibre_tol = min(self._goal(found.value, found.mass) / found.mass, _LOOSEST)

        if found.of_tree > max(_SHARE * goal, found.of_panels.sum()):
            is_last_try = self.cross_tol == _LEAST_CROSS_TOL and not self.whole_grids
            if is_last_try and found.of_tree < _SOUND_CROSS * found.mass / _CROSS_TOL:
                return "rounding"
            self.cross_tol = max(self.cross_tol * _CROSS_TOL, _LEAST_CROSS_TOL)
        return ""

    def _affordable(self, chosen: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The worst of the chosen panels, as many as the budget allows a whole grid to have."""
        rows = np.flatnonzero(chosen)[np.argsort(-errors[chosen])]
        added = np.eye(self.variables)[self.panels.variable[rows]].cumsum(0)
        sizes = (RULE.order * (np.diff(self.panels.starts) + added)).prod(1)
        fitting = rows[sizes <= self.f.room * (1 - _SHARE)]
        return np.isin(np.arange(len(chosen)), fitting) if len(fitting) else chosen


def _or_infinity(error: Any) -> float:
    """In place of the NaN that overflow leaves."""
    return math.inf if math.isnan(error) else float(error)
