"""The whole search for one eigenstate: a descent, its test, and a second descent if need be."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import tngraph as tg
from tngraph.algorithms.checkpoints import Progress
from tngraph.algorithms.eigenstates import exchanges
from tngraph.algorithms.eigenstates.descent import Descent
from tngraph.algorithms.eigenstates.droplets import lower_droplet
from tngraph.algorithms.eigenstates.problem import CUTOFF, Problem
from tngraph.algorithms.eigenstates.result import Eigenstate
from tngraph.algorithms.eigenstates.survey import Survey

_ROUNDS_ALONE = 2  # of probing, after which a slow descent is better served by the survey
_Stage = Literal["descent", "exchange", "survey", "dispute", "settle"]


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
        self._stage: _Stage = "descent"
        self._is_frozen = False

    def sweeps(self, run: tg.Iterations) -> Iterator[None]:
        """It pauses after each, where its `progress` is whole."""
        phases = self._phases()
        for _ in run:
            if phase := next(phases, None):
                self._record(run, phase)
                yield
            else:
                run.reason = "converged"

    def _record(self, run: tg.Iterations, phase: str) -> None:
        best = self._leader.best
        energy, bond = self.problem.users_energy(best.energy), best.state.max_bond
        run.record(phase=phase, energy=energy, bond=bond, truncation_error=best.discarded)

    def _phases(self) -> Iterator[str]:
        """The stages come in this order, and a restored search skips those that are done."""
        first = self._descents[0]
        if self._stage == "descent":
            yield from first.grow()
            if self.problem.users_energy(first.best.energy) >= self.ceiling:
                return
            yield from first.settle(self._rounds_alone())
            self._stage = "exchange" if self.surveyed or not first.is_settled else "settle"
        if self._stage == "exchange":
            self._stage = "survey"  # already, since the exchange is done when it pauses
            self._is_frozen = exchanges.has_weak_link(first.best.state)
            if self._is_frozen and not self.problem.lower:
                self._exchange(first)
                yield "exchange"
        if self._stage == "survey":
            yield from self._descend()
            self.survey = self.survey or self._new_survey()
            yield from self.survey.run()
            if self.survey.disputes():
                self._descents.append(Descent(self._rivals_problem, self.survey.levels.lowest()))
            self._stage = "dispute"
        if self._stage == "dispute":
            yield from self._descend()
            self._stage = "settle"
        while not self._leader.is_settled:
            yield from self._leader.settle()

    def _rounds_alone(self) -> float:
        if self.problem.regroup:
            return math.inf  # the survey is to have the final topology
        return _ROUNDS_ALONE if self.surveyed else 2 * _ROUNDS_ALONE

    def _new_survey(self, saved: Progress | None = None) -> Survey:
        return Survey(self.problem, self._leader, max(self.surveyed, 1), self._is_frozen, saved)

    def _exchange(self, first: Descent) -> None:
        problem, (state, energy, *_) = replace(self.problem, regroup=False), first.best
        droplet = lower_droplet(problem, state, energy - first.negligible)
        lowest = exchanges.lowest_state(problem, droplet or state, first.negligible) or droplet
        if lowest is not None:
            self._descents.append(Descent(self._rivals_problem, lowest))

    def _descend(self) -> Iterator[str]:
        """The latest descent, unless it has had its turn."""
        yield from self._descents[-1].grow()
        yield from self._descents[-1].settle(_ROUNDS_ALONE)

    @property
    def _rivals_problem(self) -> Problem:
        """That of each descent after the first."""
        # Higher levels will start from the survey too, so they need its topology.
        regroup = self.problem.regroup and self.surveyed == 1
        return replace(self.problem, schedule=(), regroup=regroup)

    @property
    def _leader(self) -> Descent:
        return min(self._descents, key=lambda descent: descent.best.energy)

    def result(self, run: tg.Iterations) -> Eigenstate:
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

    # Checkpoints

    def progress(self, run: tg.Iterations) -> Progress:
        return {
            "descents": [descent.progress() for descent in self._descents],
            "stage": self._stage,
            "is_frozen": self._is_frozen,
            "history": run.history,
            **self._legacy(self.survey),
        }

    def restore(self, saved: Progress) -> None:
        first, *rivals = saved["descents"]
        backend = self._leader.best.state.backend
        self._descents = [Descent.restored(self.problem, first, backend)]
        self._descents += [Descent.restored(self._rivals_problem, own, backend) for own in rivals]
        self._stage, self._is_frozen = saved["stage"], saved["is_frozen"]
        self._restore_legacy(saved)

    def outcome(self, result: Eigenstate) -> Progress:
        """What is kept of a search that has converged."""
        return {"result": result, **self._legacy(self.survey if self.surveyed > 1 else None)}

    def restore_outcome(self, saved: Progress) -> Eigenstate:
        self._restore_legacy(saved)
        result: Eigenstate = saved["result"]
        return replace(result, state=result.state.to(self._leader.best.state.backend))

    def _legacy(self, survey: Survey | None) -> Progress:
        """What later searches take from this one, beside its result."""
        random = self.problem.random.bit_generator.state
        return {"survey": survey.progress() if survey else None, "random": random}

    def _restore_legacy(self, saved: Progress) -> None:
        self.problem.random.bit_generator.state = saved["random"]
        if saved["survey"]:
            self.survey = self._new_survey(saved["survey"])
