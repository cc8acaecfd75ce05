"""The steps of a run of cross interpolation: sweep, check, and decide what to do about it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross import candidates
from tngraph.algorithms.cross.black_box import BudgetSpent
from tngraph.algorithms.cross.evidence import Evidence, Misses, Samples, errors_at
from tngraph.algorithms.cross.noise import LEAST_SIDE, is_widespread, noise_floor, rounding_floor
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.cross.search import SCOUTS, Search
from tngraph.algorithms.cross.sweeper import Entries, Sweeper

_ROUNDING = 2e-15  # relative; a smaller pivot is noise
_MARGIN = 10  # a tree's errors are up to so many times the pivots that it leaves out
_SETTLED = 1.02  # the most that the bonds' sum grows in a sweep that has found nothing new
_RUNAWAY = 3  # such growth, when every block has full rank
_PROGRESS = 4  # the least factor by which a sweep that is not stalled cuts the error
_FAR_OFF = 100
_FIRST_PROBES, _LEAST_PROBES = 5, 4
_NEAR_PIVOTS = 100
_NOISY_BOND, _NOISE_SIDE, _DECISIVE_SIDE, _MOST_NOISE_SIDE = 16, 256, 512, 1024
_ROUNDED_VALUES = 4000  # that are tested for single precision
_NEAR_FLOOR = 1000  # times the least pivot, within which an error may be due to noise
_FAINT = 1e-3  # of the largest value
_ABOVE_NOISE = 1.5  # the least pivot, over those that were found to be noise
# The first of several topologies loses only if it is so many times larger, or larger by so much.
_PREFERENCE, _HEAD_START = 4, 40_000


class Best(NamedTuple):
    tree: tg.Tree
    error: float
    """Absolute."""


class _Attempt:
    """The progress on one topology."""

    def __init__(self, sweeper: Sweeper, tol: float, probes: np.ndarray, scouts: Samples) -> None:
        self.sweeper = sweeper
        self.pivot_tol = tol / _MARGIN
        self.probes, self.earlier_probes = probes, probes[:0]
        self.suspects = Samples(scouts.points[:0], scouts.values[:0])
        """Where the tree was last found wrong."""
        self.bond_sum, self.error = 0, math.inf
        self.growth = math.nan
        """Of the bonds' sum in the last sweep. The first has none."""
        self.is_stalled = self.has_met_floor = False

    @property
    def is_settled(self) -> bool:
        return self.growth <= _SETTLED


class Learning:
    """Given several starts, it always sweeps the smallest tree, so the cheapest topology wins."""

    def __init__(self, evidence: Evidence, given: np.ndarray, tol: float, first: tg.Tree) -> None:
        self.evidence, self.box, self.tol = evidence, evidence.box, tol
        corners = evidence.lattice.points(candidates.corners(evidence.lattice))
        self.given, self.search = np.concatenate([corners, given]), Search(evidence, given)
        self.best = Best(first, math.inf)
        self.noise = 0.0
        """The absolute size of pivots that have been found to be noise."""
        self._reserve = int(max(min(SCOUTS, evidence.room / 10), 1))  # to measure the last tree
        self._first_held = len(self.box)
        self._next_noise_test = 0
        self._has_swept = False

    def scout(self) -> None:
        """The first values, which also tell whether they are vectors."""
        self.scouts = self.search.scout(self._reserve)
        self.function = Entries(self.evidence)
        self.highest = self.function.of(*self.scouts)[0]

    def begin(self, starts: Sequence[tg.Tree], max_bond: int) -> None:
        self._starts, self._max_bond = starts, max_bond
        others = self.evidence.random.permutation(self.function.of(*self.scouts))[:_FIRST_PROBES]
        probes = np.vstack([self.highest, others])
        sweepers = [Sweeper(self.function, start, max_bond) for start in starts]
        self._attempts = [_Attempt(sweeper, self.tol, probes, self.scouts) for sweeper in sweepers]
        self._preferred = self._attempts[0]

    @property
    def error(self) -> float:
        """Relative."""
        return self.best.error / (self.box.largest or 1)

    def step(self) -> str:
        """One sweep. Returns the reason to stop, if there is one."""
        attempt = min(self._attempts, key=self._cost)
        try:
            self._sweep(attempt)
        except BudgetSpent:
            if not self._has_swept:  # part of a sweep is better than nothing
                self._keep_if_better(attempt.sweeper.tree, self._quick_check(attempt))
            return "max_evaluations"
        self._has_swept = True
        found, is_thorough = self._check(attempt)
        self._keep_if_better(attempt.sweeper.tree, found)
        if is_thorough and (reason := self._verdict(attempt, found)):
            return reason
        self._plan_next_sweep(attempt, found)
        return ""

    def measure(self) -> None:
        """After a run that was cut short, the best tree has not met the latest values."""
        if self.best.error < math.inf:
            with suppress(BudgetSpent):
                self.search.around(self.scouts.points, int(min(SCOUTS, self.evidence.room)))
            self.best = self.best._replace(error=self.evidence.misses(self.best.tree).worst)

    @property
    def _least_pivot(self) -> float:
        return max(_ABOVE_NOISE * self.noise, _ROUNDING * self.box.largest)

    @property
    def _goal(self) -> float:
        """The absolute error that is asked for, or the least that noise allows."""
        return max(self.tol * self.box.largest, _MARGIN * self._least_pivot)

    def _cost(self, attempt: _Attempt) -> float:
        size = attempt.sweeper.tree.parameters
        return max(size / _PREFERENCE, size - _HEAD_START) if attempt is self._preferred else size

    def _sweep(self, attempt: _Attempt) -> None:
        self.box.budget -= self._reserve
        try:
            given = self.function.of(*self.evidence.samples(self.given))
            probes = np.concatenate([given, attempt.probes, attempt.earlier_probes])
            attempt.sweeper.sweep(probes, max(attempt.pivot_tol, _ROUNDING), self._least_pivot)
        finally:
            self.box.budget += self._reserve
        bond_sum = sum(attempt.sweeper.tree.bond_sizes())
        attempt.growth = max(bond_sum, 1) / attempt.bond_sum if attempt.bond_sum else math.nan
        attempt.bond_sum = max(bond_sum, 1)

    def _check(self, attempt: _Attempt) -> tuple[Misses, bool]:
        """Also whether it was thorough, as it is when the end is near or progress is slow."""
        found, sweeper = self._quick_check(attempt), attempt.sweeper
        attempt.is_stalled = found.worst > attempt.error / _PROGRESS
        wanted = self._probe_count(attempt) if attempt.is_stalled else 1
        has_misses = len(found.above(self._goal / 2).points) >= wanted
        if has_misses and not attempt.is_settled:
            return found, False
        return self.search.misses(sweeper.tree, sweeper.pivot_points(), self._goal, wanted), True

    def _quick_check(self, attempt: _Attempt) -> Misses:
        """Random points may all lie where the function is faint, so some are near the pivots."""
        count = int(min(_NEAR_PIVOTS, self.evidence.room / 2))
        near = self.search.around(attempt.sweeper.pivot_points(), count)
        batches = [self.scouts, near, attempt.suspects]
        return self.evidence.misses_among(attempt.sweeper.tree, batches)

    def _keep_if_better(self, tree: tg.Tree, found: Misses) -> None:
        """A larger error may mean that pivots of noise did harm, or that new points reveal more."""
        if found.worst > max(2 * self.best.error, self._goal):
            error = max(self.best.error, float(errors_at(self.best.tree, found.samples).max()))
            self.best = self.best._replace(error=error)
        if found.worst <= max(2 * self.best.error, self._goal):
            self.best = Best(tree.copy(), found.worst)

    def _verdict(self, attempt: _Attempt, found: Misses) -> str:
        """After a thorough check."""
        if not self.box.largest and len(self.box) < self.box.size:
            return "only zeros"
        if found.worst <= self.tol * self.box.largest:
            return "converged"
        if found.worst <= self._goal:
            # One more sweep mostly gets nearer the floor. The bonds may never settle there.
            is_final = attempt.is_settled or attempt.has_met_floor
            attempt.has_met_floor = True
            return "noise" if is_final else ""
        if attempt.is_settled and attempt.sweeper.capped:
            self._attempts.remove(attempt)
            return "" if self._attempts else "max_bond"
        return ""

    def _plan_next_sweep(self, attempt: _Attempt, found: Misses) -> None:
        missed = found.above(self._goal / 2)
        attempt.earlier_probes, attempt.probes = attempt.probes, self._probes(attempt, missed)
        attempt.suspects = missed.samples
        attempt.error = found.worst
        if attempt.is_settled and found.worst > self._goal:
            # An error far over the goal is more likely a missed feature than pivots left out.
            attempt.pivot_tol /= 2 if found.worst > _FAR_OFF * self._goal else 4
        if len(missed.points):
            self._look_for_noise(attempt)

    def _probe_count(self, attempt: _Attempt) -> int:
        bond = attempt.sweeper.tree.max_bond
        return 4 * _LEAST_PROBES + bond if attempt.is_stalled else _LEAST_PROBES + bond // 4

    def _probes(self, attempt: _Attempt, missed: Misses) -> np.ndarray:
        """The worst misses often lie together, so half are drawn from all."""
        tree, half = attempt.sweeper.tree, self._probe_count(attempt) // 2
        others = self.evidence.random.permutation(np.arange(half, len(missed.points)))
        chosen = np.r_[: min(half, len(missed.points)), others[:half]]
        return self._entries_missed(tree, Samples(missed.points[chosen], missed.values[chosen]))

    def _entries_missed(self, tree: tg.Tree, samples: Samples) -> np.ndarray:
        points, values = samples
        is_vector = self.function.components and len(points)
        return self.function.of(points, values - predict(tree, points) if is_vector else values)

    def _look_for_noise(self, attempt: _Attempt) -> None:
        noise = self._noise_seen(attempt)
        if noise > self._pivot_threshold(attempt):
            self.noise = noise
            self.begin(self._starts, self._max_bond)  # pivots of noise make later ones unstable

    def _pivot_threshold(self, attempt: _Attempt) -> float:
        return max(attempt.pivot_tol * self.box.largest, self._least_pivot)

    def _noise_seen(self, attempt: _Attempt) -> float:
        """The size of the pivots that seem to be noise, by the cheapest test that tells."""
        atol = self._pivot_threshold(attempt)
        rounding = rounding_floor(self.box.values[:: len(self.box) // _ROUNDED_VALUES + 1])
        is_wide = attempt.sweeper.tree.max_bond >= _NOISY_BOND
        if rounding > atol and (
            is_wide or attempt.is_stalled or attempt.error <= _MARGIN * rounding
        ):
            return rounding
        if attempt.growth >= _RUNAWAY and len(self.box) - self._first_held >= _NOISE_SIDE**2:
            return self._measured_noise(attempt, atol)  # the next sweep would cost far more
        if not (attempt.is_stalled and (is_wide or attempt.is_settled)):
            return 0.0
        is_at_floor = atol == self._least_pivot
        if is_at_floor and attempt.error <= _NEAR_FLOOR * atol:
            return _ABOVE_NOISE * atol  # the floor was set too low
        return self._measured_noise(attempt, atol) if is_wide else 0.0

    def _measured_noise(self, attempt: _Attempt, atol: float) -> float:
        """It costs many values, so it waits each time until the run has doubled them."""
        spent = len(self.box) - self._first_held
        side = min(max(_NOISE_SIDE, math.isqrt(spent // 4)), _MOST_NOISE_SIDE)
        side = int(min(side, math.sqrt(self.evidence.room / 8)))
        if spent < self._next_noise_test or side < LEAST_SIDE:
            return 0.0
        self._next_noise_test, tree = 2 * spent, attempt.sweeper.tree
        near = self.search.around(attempt.sweeper.pivot_points(), 8 * side)
        is_wrong_by = partial(is_widespread, tree, [self.scouts, near], self.box.largest)
        if side < _DECISIVE_SIDE and not is_wrong_by(atol):
            return 0.0
        loudest = self.evidence.misses_among(tree, [self.scouts, near]).above(atol)
        points = self._entries_missed(tree, loudest.samples)[: 4 * side]
        # Where a tree is unstable, noise that is even near the known floor shows it to be too low.
        is_unstable = self.noise and attempt.is_stalled and attempt.error > _FAR_OFF * self._goal
        noise = noise_floor(
            self.function, tree, points, side, atol / _MARGIN if is_unstable else atol
        )
        is_faint_and_sure = side >= _DECISIVE_SIDE and noise < _FAINT * self.box.largest
        if noise and (is_faint_and_sure or is_wrong_by(noise / _NEAR_FLOOR)):  # or it is a jump
            return max(noise, _ABOVE_NOISE * atol)
        return 0.0
