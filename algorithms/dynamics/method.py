"""Chooses how a problem is run: its charges, its integrator, and the times of its steps."""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics import symmetries
from tngraph.algorithms.dynamics.arguments import Problem
from tngraph.algorithms.dynamics.bricks import NotLocal
from tngraph.algorithms.dynamics.compositions import Composition
from tngraph.algorithms.dynamics.control import Pace
from tngraph.algorithms.dynamics.integrator import Integrator
from tngraph.algorithms.dynamics.tdvp import Tdvp
from tngraph.algorithms.dynamics.tracks import MOST_DISTANCE
from tngraph.algorithms.dynamics.trotter import Trotter

_MOST_DAMPING = 2.0  # the step times the operator's strength, where the norm changes
_LEAST_TURN = 4.0  # that an operator which changes in time is taken to make over the whole run
_SURPRISE = 10  # by which the first step's error may pass the guess
_ROUGHNESS = 0.003  # of the goal, for each jump or kink of the operator
_DROPPED = 0.1  # of the goal, for the start's parts in other sectors
_EPSILON = float(np.finfo(float).eps)


class Method:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._generator = problem, problem.generator
        self._duration = problem.duration or 1.0
        self.start, self.start_error = _with_charges(problem)
        self.integrator = self._chosen_integrator()
        self.compositions = {own.order: own for own in self.integrator.compositions}
        self._strength = self.integrator.strength(self._generator.typical)
        if not self._generator.is_constant:
            self._strength = max(self._strength, _LEAST_TURN / self._duration)

    def _chosen_integrator(self) -> Integrator:
        asked, generator = self._problem.method, self._generator
        if asked == "tdvp":
            return Tdvp(self.start, generator)
        try:
            gates = Trotter(self.start, generator)
        except NotLocal as error:
            if asked == "gates":
                raise ValueError(f'gates cannot apply H, since {error}: use "tdvp"') from None
            return Tdvp(self.start, generator)
        may_change = asked == "auto" and generator.is_constant and generator.is_unitary
        is_stiff = may_change and gates.is_stiff(generator.typical, self._duration)
        return Tdvp(self.start, generator) if is_stiff else gates

    def rounding(self, time: float) -> float:
        """The error that no step can lessen."""
        return _rounding(len(self.start), self._strength * time)

    def first_pace(self, goal: float) -> Pace:
        paces = [self.likely_pace(goal, own) for own in self.compositions.values()]
        return min(paces, key=self._likely_cost)

    def likely_pace(self, goal: float, composition: Composition) -> Pace:
        """From the operator's strength alone, for a goal that can be both reached and measured."""
        duration, strength, order = self._duration, self._strength, composition.order
        goal = min(max(goal, self.rounding(duration)), MOST_DISTANCE / 2 / 2**order)
        step = min(self._longest_step(composition, strength), duration / 2)
        if error := composition.error_constant * strength * duration * len(self.start) ** 0.5:
            step = min(step, (goal / 2 / error) ** (1 / order) / strength)
        return Pace(goal, order, duration, step, step)

    def _likely_cost(self, pace: Pace) -> float:
        """In stages. If the first step proves too long, a low order has to shorten it most."""
        steps = pace.steps_through(self._problem.stops)
        stages = steps * len(self.compositions[pace.order].stages)
        return float(stages * _SURPRISE ** (1 / pace.order))

    def _longest_step(self, composition: Composition, strength: float) -> float:
        damping = math.inf if self._generator.is_unitary else _MOST_DAMPING
        return min(composition.longest, damping) / strength if strength else math.inf

    def next_span(self, now: float, pace: Pace) -> tuple[list[float], Pace]:
        """Its three times; and the pace, with a step that suits the operator's strength there."""
        times, strength = self._smooth_span(now, pace), self._strength
        if not self._generator.is_constant:
            operators = self._generator.within(now, times[-1])
            strength = max(map(self.integrator.strength, operators))
        if (longest := self._longest_step(self.compositions[pace.order], strength)) >= pace.step:
            return times, pace
        pace = pace._replace(step=longest)
        return self._smooth_span(now, pace), pace

    def _smooth_span(self, now: float, pace: Pace) -> list[float]:
        _, middle, end = pace.span(now, self._problem.stops_after(now))
        composition, allowed = self.compositions[pace.order], _ROUGHNESS * pace.goal
        if (smooth := self._generator.smooth_until(now, end, composition, allowed)) == end:
            return [now, middle, end]
        end = min(smooth, middle) if middle > now and middle in self._problem.times else smooth
        return [now, (now + end) / 2, end]


def _with_charges(problem: Problem) -> tuple[tg.Tree, float]:
    """The start with those that the run keeps, and the error of that."""
    state, H = problem.start, problem.generator.mixture
    if state.is_charged:
        return symmetries.with_surviving_charges(state, H).normalised(), 0.0
    # Where the norm changes, a part that is dropped might have grown.
    slack = _DROPPED * problem.goal if problem.generator.is_unitary else 0.0
    noise = _rounding(len(state), 0.0) if state.max_bond > 1 else 0.0
    return symmetries.with_found_charges(state, H, slack + noise)


def _rounding(nodes: int, angle: float) -> float:
    """Once each node has turned by this angle."""
    return 8 * _EPSILON * (4 * math.sqrt(nodes) + nodes * angle)
