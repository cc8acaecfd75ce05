"""The whole search for one eigenstate: a descent, its test, and a second descent if need be."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import tngraph as tg
from tngraph.algorithms.eigenstates import exchanges
from tngraph.algorithms.eigenstates.descent import Descent
from tngraph.algorithms.eigenstates.droplets import lower_droplet
from tngraph.algorithms.eigenstates.problem import CUTOFF, Problem
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.eigenstates.survey import Survey

_ROUNDS_ALONE = 2  # of probing, after which a slow descent is better served by the survey


class Origin(NamedTuple):
    """The level of an earlier survey, from which a search starts."""

    survey: Survey
    level: int


class Search:
    """Its phases are those of `Descent` and of `Survey`.

    Args:
        surveyed: how many of the lowest levels a survey must put in order. With 0, as for a start
            that a survey gave, there is none unless the descent is slow.
        ceiling: the search ends early if its growth does not get under this energy.
    """

    def __init__(
        self,
        problem: Problem,
        start: tg.Tree,
        surveyed: int = 0,
        ceiling: float = math.inf,
        origin: Origin | None = None,
    ) -> None:
        self.problem, self.surveyed, self.ceiling = problem, surveyed, ceiling
        self.origin = origin
        self.survey: Survey | None = None
        self._descents = [Descent(problem, start)]

    def run(self, max_sweeps: int, callback: tg.Callback | None) -> Eigenstate:
        with tg.Iterations("dmrg", max_sweeps, callback) as run:
            run.result = partial(self._result, run)
            phases = self._phases()
            for _ in run:
                if phase := next(phases, None):
                    self._record(run, phase)
                else:
                    run.reason = "converged"
            return self._result(run)

    def _record(self, run: tg.Iterations, phase: str) -> None:
        best = self._leader.best
        energy, bond = self.problem.users_energy(best.energy), best.state.max_bond
        run.record(phase=phase, energy=energy, bond=bond, truncation_error=best.discarded)

    def _phases(self) -> Iterator[str]:
        first = self._descents[0]
        yield from first.grow()
        if self.problem.users_energy(first.best.energy) >= self.ceiling:
            return
        yield from first.settle(self._rounds_alone())
        if self.surveyed or not first.is_settled:
            yield from self._test(first)
        while not self._leader.is_settled:
            yield from self._leader.settle()

    def _rounds_alone(self) -> float:
        if self.problem.regroup:
            return math.inf  # the survey is to have the final topology
        return _ROUNDS_ALONE if self.surveyed else 2 * _ROUNDS_ALONE

    def _test(self, first: Descent) -> Iterator[str]:
        is_frozen = exchanges.has_weak_link(first.best.state)
        if is_frozen and not self.problem.lower:
            yield from self._exchange(first)
        self.survey = Survey(self.problem, self._leader, max(self.surveyed, 1), is_frozen)
        yield from self.survey.run()
        if self.survey.disputes():
            yield from self._descend(self.survey.levels.lowest())

    def _exchange(self, first: Descent) -> Iterator[str]:
        problem, (state, energy, *_) = replace(self.problem, regroup=False), first.best
        droplet = lower_droplet(problem, state, energy - first.negligible)
        lowest = exchanges.lowest_state(problem, droplet or state, first.negligible) or droplet
        yield "exchange"
        if lowest is not None:
            yield from self._descend(lowest)

    def _descend(self, start: tg.Tree) -> Iterator[str]:
        # Higher levels will start from the survey too, so they need its topology.
        regroup = self.problem.regroup and self.surveyed == 1
        descent = Descent(replace(self.problem, schedule=(), regroup=regroup), start)
        self._descents.append(descent)
        yield from descent.grow()
        yield from descent.settle(_ROUNDS_ALONE)

    @property
    def _leader(self) -> Descent:
        return min(self._descents, key=lambda descent: descent.best.energy)

    def _result(self, run: tg.Iterations) -> Eigenstate:
        problem, best, error = self.problem, self._leader.best, self._leader.error
        state, energy = best.state, best.energy
        # A run that may be taken up again keeps its spare directions, which do no harm.
        must_shrink = state.max_bond > problem.max_bond or (best.is_padded and run.converged)
        if must_shrink:
            state = state.compress(problem.max_bond, math.sqrt(CUTOFF * len(state)))[0]
        if must_shrink or problem.lower or energy == math.inf:
            energy = state.expectation(problem.H).real
        if self.survey:
            error = self.survey.error(0, energy, error)
        elif self.surveyed:
            error = math.inf
        if self.origin:
            error = self.origin.survey.error(self.origin.level, energy, error)
        energy = problem.users_energy(energy)
        return Eigenstate(
            energy,
            state.normalised(),
            best.discarded,
            run.converged,
            run.reason,
            run.history,
            error * problem.unit + math.ulp(energy),
        )
