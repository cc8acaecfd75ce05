"""The lowest several states: one survey puts them in order, and each then descends alone."""

import math
from dataclasses import replace
from operator import attrgetter

import tngraph as tg
from tngraph.algorithms.eigenstates.journal import Journal
from tngraph.algorithms.eigenstates.problem import START_BOND, Problem
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.eigenstates.search import Origin, Search
from tngraph.algorithms.eigenstates.survey import Survey


class Ladder:
    def __init__(self, problem: Problem, count: int, journal: Journal) -> None:
        self.problem, self.count, self._run = problem, count, journal.run
        self._found: list[Eigenstate] = []

    def so_far(self, unfinished: Eigenstate | None = None) -> list[Eigenstate]:
        found = [*self._found, unfinished] if unfinished else self._found
        return found[: self.count]

    def climb(self, start: tg.Tree) -> list[Eigenstate]:
        if not self.count:
            return []
        ground = Search(self.problem, start, surveyed=self.count)
        latest = self._run(ground)
        self._found = [latest]
        while len(self._found) < self.count and latest.reason != "callback":
            latest = self._next_level(ground.survey)
            self._insert(latest)
        if self.count > 1 and all(level.converged for level in self._found):
            self._search_again()
        return self._found

    def _next_level(self, survey: Survey | None) -> Eigenstate:
        problem = self._above_those_found()
        if survey is None:  # the ground state's sweeps ran out before it
            return self._run(Search(problem, self._random_start(), surveyed=1))
        start, origin = survey.levels.lowest(problem.lower), Origin(survey, len(self._found))
        level = self._run(Search(problem, start, origin=origin))
        # What the lower states lack of their levels, this one gains.
        inherited = max(lower.error for lower in self._found)
        return replace(level, error=max(level.error, inherited))

    def _search_again(self) -> None:
        """From random starts, for a level that the survey had no trace of."""
        surveyed = 0
        while self.problem.states_left(self._found[0].state, self.count + 1) > self.count:
            ceiling = self._found[-1].energy - self._found[-1].error
            problem, start = self._above_those_found(), self._random_start()
            level = self._run(Search(problem, start, surveyed, math.inf if surveyed else ceiling))
            if level.energy >= ceiling:
                return
            self._insert(level)
            if not level.converged:
                return
            surveyed = 1  # where one was missed there may be more, so look harder

    def _insert(self, level: Eigenstate) -> None:
        self._found = sorted([*self._found, level], key=attrgetter("energy"))[: self.count]

    def _above_those_found(self) -> Problem:
        lower = [*self.problem.lower, *(level.state for level in self._found)]
        return replace(self.problem, lower=lower, regroup=False)

    def _random_start(self) -> tg.Tree:
        return self.problem.random_tree(
            self._found[0].state, min(START_BOND, self.problem.max_bond)
        )
