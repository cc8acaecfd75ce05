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
_SCOUTS, _MOST_SCOUTS = 32, 4096  # in one call
_SCANNED, _LEAST_SCANNED = 128, 16  # positions along each variable
_WALK = 1000  # evaluations for each variable
_EXPLORING = 2 / 3  # of what is left of the budget, so that a find can still be polished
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
        self.population = usual * (2 if objective.room > _WALK * 4 * self.variables else 1)
        self.wide_population = 3 * self.population
        self.swept_best = math.inf

    def searches(self) -> Iterator[Search]:
        """Without end. Each is to be run before the next is asked for."""
        yield self.scout
        while self.objective.least == math.inf:
            yield self.scout
        first = self.objective.least
        if self.is_continuous:
            yield from (self.lines, self.lines, self.polish)
            turns = [self.walk, self.restart, self.lines, self.walk, self.sweep]
        else:
            yield self.lines
            turns = [self.sweep, self.sweep, self.walk]
        for search in itertools.cycle(turns):
            start = self.objective.least
            gain = math.inf
            while gain > _WORTH_REPEATING * (first - self.objective.least):
                before = self.objective.least
                yield search
                gain = before - self.objective.least
            if start - self.objective.least > 0:
                yield self.polish

    def scout(self) -> None:
        """Random points. If none was allowed so far, also some near the centre and the corners."""
        sizes, known = self.objective.sizes, len(self.objective.box)
        count = int(max(min(max(_SCOUTS, known), _MOST_SCOUTS, self.objective.room / 4), 1))
        places = self.random.random((count, self.variables)) * sizes
        if known:
            landmarks = self.random.choice([0, 0.5, 1], (count, 1)) * (sizes - 1)
            nearness = sizes.sum() ** -(self.random.uniform(-1, 1, (count, 1)).clip(0) ** 2)
            near = (
                landmarks + nearness * (places - 0.5 - landmarks) + self.random.random(places.shape)
            )
            places = np.where(nearness < 1, near, places)
        self.objective(places.astype(int).clip(0, sizes - 1))

    def lines(self) -> None:
        scanned = _SCANNED
        while line_search_cost(self.objective, scanned) > self.objective.room / 5:
            scanned //= 2
            if scanned < _LEAST_SCANNED:
                return
        search_lines(self.objective, scanned, self.random)

    def polish(self) -> None:
        if self.is_continuous:
            evolve(self.objective, self.objective.position, _MODERATE, self.population, self.random)
        before = math.inf
        while not self.is_continuous and self.objective.least < before:
            before = self.objective.least
            search_lines(self.objective, _SCANNED, self.random)

    def walk(self) -> None:
        evaluations = min(_WALK * self.variables, self.objective.room * _EXPLORING)
        middle = walk(self.objective, evaluations, self.random)
        if self.is_continuous:
            evolve(self.objective, middle, _NARROW, self.population, self.random)

    def restart(self) -> None:
        """A wide cloud sees past ripples, and the better the more points it has."""
        population = int(min(self.wide_population, max(self.objective.room / 100, self.population)))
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
