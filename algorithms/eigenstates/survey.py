"""The test of a descent: an independent search for the lowest few levels, at a small bond.

A descent that has stalled, in the wrong sector or behind a barrier or between two close levels,
looks settled from inside. The survey's bond grows only until the order of its levels is clear.
"""

import math
from collections.abc import Iterator
from operator import add

import numpy as np

from tngraph.algorithms.eigenstates.descent import FIRST_BOND, Descent
from tngraph.algorithms.eigenstates.levels import Levels
from tngraph.algorithms.eigenstates.problem import Problem
from tngraph.algorithms.eigenstates.renormalisation import renormalised_basis

_GUARDS = 3  # levels above the wanted ones, which may yet sink below them
_MOST_GUARDS = 15
_CLOSE = 1e-4  # of a site's energy, within which levels are a cluster
_ROUGH = 0.05  # of the levels' range: truncations that lose more may have lost a level
_TOLERATED = 20  # times a negligible energy: a doubt up to that is only reported, at a large bond
_TOP_BOND = 64  # from which a survey is costly, and it may grow to twice that for any max_bond
_MOST_SWEEPS = 20  # at one bond
_STEADY = 0.05  # of a gap, by which a sweep may still move a level
_LOPSIDED = 4  # times the loss of the sweep before
_CLEAR = 2  # times its uncertainty, from which a gap tells which level is lower


class Survey:
    def __init__(self, problem: Problem, descent: Descent, wanted: int) -> None:
        self.problem, self.wanted = problem, wanted
        self._found, self._negligible = descent.best, descent.negligible
        self._count = self._with_guards(_GUARDS)
        self._bond = max(FIRST_BOND, 2 * self._count)
        self.levels = self._new_levels()
        self._doubts = np.zeros(0)  # of the gap above each wanted level

    def run(self) -> Iterator[str]:
        """It gives its phase's name each time that its levels are steady."""
        while True:
            self._doubts = self._unclear(self._settle())
            yield "survey"
            if self._is_crowded():
                self.levels.count = self._count = self._with_guards(2 * self._guards + 1)
                self._bond = max(self._bond, 2 * self._count)
            elif self._needs_a_wider_bond():
                self._bond *= 2
                if (
                    self.levels.loss > _ROUGH * np.ptp(self.levels.energies)
                    and self._bond <= _TOP_BOND
                ):
                    self.levels = self._new_levels()
            else:
                return

    def error(self, level: int, energy: float, own_error: float) -> float:
        """Of a descent's energy for a level, which may have been confused with its neighbours."""
        doubt = self._doubts[max(level - 1, 0) : level + 1].max(initial=0)
        # The survey's levels are never under the exact ones.
        excess = energy - self.levels.energies[level : level + 1].min(initial=math.inf)
        return float(max(own_error + doubt, excess))

    def disputes(self) -> bool:
        """Whether its lowest level may lead lower than the descent has come."""
        energies = self.levels.energies
        weights = abs(self.levels.overlaps(self._found.state)) ** 2
        unexplained = 1 - weights.sum()  # by the small bond, if that is little
        excitation = weights @ (energies - energies[0])
        is_lower = energies[0] < self._found.energy - self._negligible
        is_mixed = excitation > self._negligible and weights[1:].sum() > unexplained
        return bool(is_lower or is_mixed or unexplained > weights.sum())

    def _new_levels(self) -> Levels:
        state = self._found.state.compress(self._bond)[0]
        basis = renormalised_basis(self.problem, state, 2 * self._bond, self._count)
        joined = (map(add, state[node].shape, basis[node].shape) for node in state)
        fits = max(map(math.prod, joined)) <= self.problem.most_entries(state)
        return Levels(self.problem, [basis, state] if fits else [state], self._count)

    @property
    def _guards(self) -> int:
        return self._count - self.wanted

    def _with_guards(self, guards: int) -> int:
        return min(self.wanted + guards, self.problem.states_left(self._found.state))

    def _is_crowded(self) -> bool:
        """Whether a cluster of close levels, which sweeps sort only whole, may pass the guards."""
        energies = self.levels.energies
        if len(energies) <= self.wanted or self._count >= self._with_guards(_MOST_GUARDS):
            return False
        if self.wanted == 1 and not self.disputes():
            return False  # two searches have found the same state
        if not self._is_affordable(self._bond, 2 * self._count):
            return False
        width = energies[-1] - energies[self.wanted - 1]
        per_site = self.problem.spread / len(self._found.state.sites)
        return bool(max(self._negligible, _CLEAR * self.levels.loss) < width < _CLOSE * per_site)

    def _needs_a_wider_bond(self) -> bool:
        tolerated = _TOLERATED * self._negligible if self._bond >= _TOP_BOND else 0
        if self._doubts.max(initial=0) <= tolerated or not self.levels.loss:
            return False
        return self._is_affordable(2 * self._bond, self._count)

    def _is_affordable(self, bond: int, count: int) -> bool:
        """A sweep's work goes as the count times the bond cubed."""
        found = self._found.state.max_bond
        top = max(2 * _TOP_BOND, found // 2 if self.wanted == 1 else 2 * found)
        return count * bond**3 <= 2 * (self.wanted + _GUARDS) * top**3

    def _gaps(self, energies: np.ndarray) -> np.ndarray:
        return np.diff(energies)[: self.wanted]

    def _settle(self) -> np.ndarray:
        """Sweep until the levels are steady. Returns the last change at each gap."""
        levels, earlier, last_loss = self.levels, [self.levels.energies], 0.0
        change: np.ndarray = np.full(self.wanted, math.inf)
        for _ in range(_MOST_SWEEPS):
            levels.sweep(self._bond)
            # The levels share a bond better from one side than from the other, so a sweep is
            # also compared with the last in its own direction, and the better one ends the run.
            is_better_way = levels.loss <= _LOPSIDED * last_loss + self._negligible
            for before in earlier[-2:]:
                if len(before) == len(levels.energies):  # the first block may not hold them all
                    change = self._change(before)
                    if is_better_way and self._is_steady(before, change):
                        return change
            earlier.append(levels.energies)
            last_loss = levels.loss
        return change[: len(levels.energies) - 1]

    def _change(self, before: np.ndarray) -> np.ndarray:
        """The larger move of the two levels at each gap."""
        moves = abs(self.levels.energies - before)
        return np.asarray(np.maximum(moves[:-1], moves[1:])[: self.wanted])

    def _is_steady(self, before: np.ndarray, change: np.ndarray) -> bool:
        energies = self.levels.energies
        noise = max(self._negligible, self.levels.loss)  # no sweep wins back what it truncates
        has_drifted = abs(energies - before).max() > _STEADY * np.ptp(energies) + noise
        return not has_drifted and bool((change <= _STEADY * self._gaps(energies) + noise).all())

    def _unclear(self, change: np.ndarray) -> np.ndarray:
        gaps, uncertainty = self._gaps(self.levels.energies), change + self.levels.loss
        # Levels that seem equal need not be: truncation is apt to cut the tunnelling between them.
        is_unclear = (gaps < _CLEAR * uncertainty) & (uncertainty > self._negligible)
        return np.where(is_unclear, uncertainty, 0)
