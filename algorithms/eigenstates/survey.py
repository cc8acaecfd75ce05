"""The test of a descent: an independent search for the lowest few levels, at a small bond.

A descent that has stalled, in the wrong sector or behind a barrier or between two close levels,
looks settled from inside. The survey's bond grows only until the order of its levels is clear.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

import tngraph as tg
from tngraph.algorithms.checkpoints import Progress
from tngraph.algorithms.eigenstates import exchanges
from tngraph.algorithms.eigenstates.annealing import annealed_states
from tngraph.algorithms.eigenstates.descent import FIRST_BOND, Descent
from tngraph.algorithms.eigenstates.levels import Levels
from tngraph.algorithms.eigenstates.problem import Problem
from tngraph.algorithms.eigenstates.renormalisation import renormalised_basis

_GUARDS = 3  # levels above the wanted ones, which may yet sink below them
_MOST_SWEEPS = 20  # at one bond
_STEADY = 0.05  # of a gap, by which a sweep may still move a level
_LOPSIDED = 4  # times the loss of the sweep before
_CLEAR = 2  # times its uncertainty, from which a gap tells which level is lower
_ROUGH = 0.05  # of the levels' range: truncations that lose more may have lost a level
_COSTLY_BOND = 64  # whatever max_bond is, it may grow to twice that
_COSTLY_WITH_CHARGES = 256
_TOLERATED = 20  # times a negligible energy: at a costly bond, such a doubt is only reported


class Survey:
    """If the descent's charge `is_frozen` on some bond, higher levels start from exchanges.

    With what an earlier one has `saved` as its progress, it goes on from there.
    """

    def __init__(
        self,
        problem: Problem,
        descent: Descent,
        wanted: int,
        is_frozen: bool,
        saved: Progress | None = None,
    ) -> None:
        self.problem, self.wanted = problem, wanted
        self._found = descent.best._replace(state=problem.as_asked(descent.best.state))
        self._negligible = descent.negligible
        self._count = problem.states_left(self._found.state, wanted + _GUARDS)
        self._is_new = saved is None
        if saved is None:
            self._bond = max(FIRST_BOND, 2 * self._count)
            self._guesses = self._first_guesses(is_frozen)
            self.levels = self._new_levels()
            self._doubts = np.zeros(0)  # of the gap above each wanted level
        else:
            backend = self._found.state.backend
            self._bond, self._doubts = saved["bond"], saved["doubts"]
            self._guesses = [guess.to(backend) for guess in saved["guesses"]]
            self.levels = Levels.restored(problem, saved["levels"], backend)

    def progress(self) -> Progress:
        return {
            "bond": self._bond,
            "doubts": self._doubts,
            "guesses": self._guesses,
            "levels": self.levels.progress(),
        }

    def run(self) -> Iterator[str]:
        """It gives its phase's name after each bond."""
        while self._is_new or self._needs_a_wider_bond():
            if not self._is_new:
                self._widen()
            self._doubts, self._is_new = self._unclear(self._settle()), False
            yield "survey"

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
        is_clear = excitation > max(self._negligible, self._doubts[:1].sum())
        is_mixed = is_clear and weights[1:].sum() > unexplained
        return bool(is_lower or is_mixed or unexplained > weights.sum())

    def _first_guesses(self, is_frozen: bool) -> list[tg.Tree]:
        problem, found = self.problem, self._found.state
        guesses = annealed_states(problem, found, len(problem.lower) + self.wanted + 1)
        if is_frozen and (above := self.wanted - 1 + len(problem.lower)):
            ground = problem.lower[0] if problem.lower else found
            guesses += exchanges.excitations(problem, ground, above + 1)
        return guesses

    def _widen(self) -> None:
        self._bond *= 2
        is_rough = self.levels.loss > _ROUGH * np.ptp(self.levels.energies)
        if is_rough and self._bond <= _COSTLY_BOND:
            self.levels = self._new_levels()

    def _new_levels(self) -> Levels:
        state = self._found.state.compress(self._bond)[0]
        basis = renormalised_basis(self.problem, state, 2 * self._bond, self._count)
        most = self.problem.most_entries(state)
        choices = [basis, state, *self._guesses], [basis, state], [state, *self._guesses]
        fitting = (trees for trees in choices if _largest_node_of_sum(trees) <= most)
        return Levels.spanning(self.problem, next(fitting, [state]), self._count)

    def _needs_a_wider_bond(self) -> bool:
        tolerated = _TOLERATED * self._negligible if self._bond >= _COSTLY_BOND else 0
        is_capped = self.levels.loss and self.levels.rank >= self._bond
        if self._doubts.max(initial=0) <= tolerated or not is_capped:
            return False
        # For one state it must cost no more than the descent did; for several, hold them all.
        found = self._found.state.max_bond
        most = max(2 * _COSTLY_BOND, found // 2 if self.wanted == 1 else 2 * found)
        if self._found.state.is_charged:  # whose wide bonds cost less
            most = max(most, min(found, _COSTLY_WITH_CHARGES))
        return self._bond < most

    def _settle(self) -> np.ndarray:
        """Sweep until the levels are steady. Returns how far they last moved, at each gap."""
        levels, earlier, last_loss = self.levels, [self.levels.energies], 0.0
        while True:
            levels.sweep(self._bond)
            # Levels share a bond better from one side than from the other. So a sweep is also
            # compared with the last in its own direction, and only the better way ends the run.
            moves = min(map(self._moves_since, earlier[-2:]), key=np.max)
            at_gaps = np.maximum(moves[:-1], moves[1:])[: self.wanted]
            is_better_way = levels.loss <= _LOPSIDED * last_loss + self._negligible
            if is_better_way and (self._is_steady(moves, at_gaps) or len(earlier) >= _MOST_SWEEPS):
                return np.asarray(at_gaps)
            earlier.append(levels.energies)
            last_loss = levels.loss

    def _moves_since(self, before: np.ndarray) -> np.ndarray:
        energies = self.levels.energies
        if len(before) != len(energies):  # a block was too small to hold them all
            return np.full(len(energies), math.inf)
        return np.asarray(abs(energies - before))

    def _is_steady(self, moves: np.ndarray, at_gaps: np.ndarray) -> bool:
        noise = max(self._negligible, self.levels.loss)  # no sweep wins back what it truncates
        is_drifting = moves.max() > _STEADY * np.ptp(self.levels.energies) + noise
        # As a test it needs only their order. As starts they must be as good as it can make them.
        allowed = _STEADY * self._gaps() if self.wanted == 1 else 0
        return not is_drifting and bool((at_gaps <= allowed + noise).all())

    def _gaps(self) -> np.ndarray:
        return np.diff(self.levels.energies)[: self.wanted]

    def _unclear(self, moves: np.ndarray) -> np.ndarray:
        # Levels that seem equal need not be: truncation is apt to cut the tunnelling between them.
        uncertainty = moves + self.levels.loss
        is_unclear = (self._gaps() < _CLEAR * uncertainty) & (uncertainty > self._negligible)
        return np.where(is_unclear, uncertainty, 0)


def _largest_node_of_sum(trees: Sequence[tg.Tree]) -> int:
    """In entries. The trees' bonds add, and their sites do not."""
    first, largest = trees[0], 0
    for node in first:
        sites = sum(leg not in first.below for leg in first[node].indices)
        shape = np.sum([tree[node].shape for tree in trees], axis=0).tolist()
        largest = max(largest, math.prod(shape) // len(trees) ** sites)
    return largest
