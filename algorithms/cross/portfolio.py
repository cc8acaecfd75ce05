"""The order in which `minimise` tries its searches, each of which suits other landscapes."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tngraph.algorithms.cross.evolution import evolve
from tngraph.algorithms.cross.local_search import line_search_cost, search_lines, walk
from tngraph.algorithms.cross.objective import Objective
from tngraph.algorithms.cross.ttopt import TTOpt

Search = Callable[[], None]

_CONTINUOUS = 64  # positions of a variable, from which it is treated as a real number
_COARSE = 16  # the same, from which it may be a real number on a coarse grid
_SCOUTS, _MOST_SCOUTS = 32, 4096  # in one call
_MOST_SHRUNK = 2  # the power of the number of variables by which scouts near a landmark shrink
_LISTED = 4096  # points in one call, of a grid that is enumerated
_SCANNED, _LEAST_SCANNED = 128, 16  # positions along each variable
_WALK, _AMPLE = 1000, 4000  # evaluations for each variable: of a walk; of a large budget
_EXPLORING = 2 / 3  # of what is left of the budget, so that a find can still be polished
_FOR_LINES = 1 / 5  # of the same, so that a small budget goes to the evolution strategy
_LEAST_GENERATIONS = 100  # that a wide cloud must be able to afford
_NARROW, _MODERATE, _WIDE = 1e-3, 1e-2, 0.2  # first spreads of the evolution strategy
_WORTH_REPEATING = 1e-4  # a gain, as a share of all that has been gained


class Portfolio:
    def __init__(self, objective: Objective, rank: int, topology: Any, seed: int | None) -> None:
        self.objective, self.random = objective, np.random.default_rng(seed)
        self.ttopt = TTOpt(objective, rank, topology, self.random)
        self.variables = len(objective.sizes)
        self.is_continuous = bool(np.median(objective.sizes) >= _CONTINUOUS)
        # The usual population needs fewest evaluations. Twice that needs fewer calls.
        usual = 4 + int(3 * math.log(self.variables))
        self.population = usual * (2 if objective.room > _AMPLE * self.variables else 1)
        self.wide_population = 3 * self.population
        self.swept_best = math.inf
        """What the last sweep found, if that was the best so far."""
        self.listed = 0
        """How many points have been enumerated."""

    def searches(self) -> Iterator[Search]:
        """Without end. Each is to be run before the next is asked for."""
        box = self.objective.box
        if box.size - len(box) <= self.objective.room:
            yield from itertools.repeat(self.list_more)
        yield self.scout
        while self.objective.least == math.inf:
            yield self.scout
        first = self.objective.least
        yield from (self.lines, self.lines, self.polish) if self.is_continuous else [self.lines]
        # Each search keeps its turn for as long as it gains.
        for search in itertools.cycle(self._turns()):
            start, gain = self.objective.least, math.inf
            while gain > _WORTH_REPEATING * (first - self.objective.least):
                before = self.objective.least
                yield search
                gain = before - self.objective.least
            if self.objective.least < start:
                yield self.polish

    def _turns(self) -> list[Search]:
        """A user's own sites may be labels with no order, for which TTOpt is best."""
        if self.is_continuous and len(self.objective.box.dims) > self.variables:
            return [self.walk, self.restart, self.lines, self.walk, self.sweep]
        turns: list[Search] = [self.sweep, self.sweep, self.walk]
        return turns + [self.restart] if np.median(self.objective.sizes) >= _COARSE else turns

    def list_more(self) -> None:
        """The grid's next points in order, going on past those that are already held."""
        box, sizes = self.objective.box, self.objective.sizes
        known, strides = len(box), sizes.cumprod() // sizes
        while len(box) == known and self.listed < box.size:
            numbers = np.arange(self.listed, min(self.listed + _LISTED, box.size))
            self.objective(numbers[:, None] // strides % sizes)
            self.listed += len(numbers)

    def scout(self) -> None:
        """Random points, for as long as none is allowed."""
        sizes, known = self.objective.sizes, len(self.objective.box)
        count = int(np.clip(known, _SCOUTS, _MOST_SCOUTS).clip(1, max(self.objective.room / 4, 1)))
        places = self.random.random((count, self.variables)) * (sizes - 1)
        if known:  # a ball or a simplex in many variables is met only near the centre or a corner
            landmarks = self.random.choice([0, 0.5, 1], (count, 1)) * (sizes - 1)
            shrunk = self.variables ** -self.random.uniform(0, _MOST_SHRUNK, (count, 1))
            places[::2] = (landmarks + shrunk * (places - landmarks))[::2]
        # Rounded at random, so that a small place still sets a few binary sites.
        positions = (places + self.random.random(places.shape)).astype(int)
        self.objective(np.minimum(positions, sizes - 1))

    def lines(self) -> None:
        scanned = _SCANNED
        while line_search_cost(self.objective, scanned) > self.objective.room * _FOR_LINES:
            scanned //= 2
            if scanned < _LEAST_SCANNED:
                return
        search_lines(self.objective, scanned, self.random)

    def polish(self) -> None:
        """Go down to the floor of the best point's valley."""
        if self.is_continuous:
            evolve(self.objective, self.objective.position, _MODERATE, self.population, self.random)
            return
        before = math.inf
        while self.objective.least < before:
            before = self.objective.least
            search_lines(self.objective, _SCANNED, self.random)

    def walk(self) -> None:
        evaluations = min(_WALK * self.variables, self.objective.room * _EXPLORING)
        middle = walk(self.objective, evaluations, self.random)
        if self.is_continuous:
            evolve(self.objective, middle, _NARROW, self.population, self.random)

    def restart(self) -> None:
        """A wide cloud sees past ripples, and the better the more points it has."""
        population = int(
            min(
                self.wide_population, max(self.objective.room / _LEAST_GENERATIONS, self.population)
            )
        )
        self.wide_population *= 2
        evolve(self.objective, self.objective.position, _WIDE, population, self.random)

    def sweep(self) -> None:
        """It goes on from its own pivots for as long as those find better points."""
        before = self.objective.least
        if before != self.swept_best:
            self.ttopt.scatter()
        self.swept_best = math.inf
        with self.objective.allowance(self.objective.room * _EXPLORING):
            self.ttopt.sweep()
            if self.objective.least < before:
                self.swept_best = self.objective.least
