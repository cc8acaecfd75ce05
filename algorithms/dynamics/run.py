"""An evolution from its start to its end, one span at a time."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics import observables, symmetries
from tngraph.algorithms.dynamics.arguments import Problem
from tngraph.algorithms.dynamics.bricks import NotLocal
from tngraph.algorithms.dynamics.compositions import Composition
from tngraph.algorithms.dynamics.control import Errors, Pace
from tngraph.algorithms.dynamics.integrator import Advance, Integrator
from tngraph.algorithms.dynamics.progress import Progress, Reading
from tngraph.algorithms.dynamics.tdvp import Tdvp
from tngraph.algorithms.dynamics.tracks import (
    MOST_DISTANCE,
    Track,
    Tracks,
    coarse_tolerance,
    distance,
    in_parallel,
)
from tngraph.algorithms.dynamics.trotter import Trotter

_MOST_DAMPING = 2.0  # the step times the operator's strength, where the norm changes
_SHORTEST = 1e-13  # of the duration: a step that stands whatever its error
_SURPRISE = 10  # by which the first step's error may pass the guess
_MOST_ATTEMPTS = 6
_LOG_NORM_SLACK = 10  # times the goal: an error in the norm's logarithm that is worth another one
_FAINT_DIRECTIONS = 8  # that a bond keeps beyond its need where the norm changes, as they may grow
_UNDER_FORCED = 0.01  # of the error that `max_bond` has forced: all that is then asked of the rest
_EPSILON = float(np.finfo(float).eps)


class _Span(NamedTuple):
    """Two steps of the fine run, and one of the coarse."""

    tracks: Tracks
    arrivals: dict[float, Track]
    """Of the fine run, by time: at the end, and in the middle if that is a stop."""
    cuts: np.ndarray
    forced: np.ndarray
    """The errors of the cuts, with 0 for each that `max_bond` did not force."""


class Run:
    def __init__(self, problem: Problem, saved: Progress | None) -> None:
        self.problem, self.generator = problem, problem.generator
        self._start, self._start_error = self._with_charges(problem.start)
        self.integrator = self._integrator(self._start)
        self._by_order = {own.order: own for own in self.integrator.compositions}
        self.progress = saved or self._at_the_start(problem.goal, attempt=1)

    def _with_charges(self, state: tg.Tree) -> tuple[tg.Tree, float]:
        """With those that the run keeps, and the error of that."""
        H = self.generator.mixture
        if state.is_charged:
            return symmetries.with_surviving_charges(state, H).normalised(), 0.0
        # Where the norm changes, a part that is dropped might have grown.
        slack = self.problem.goal / 10 if self.generator.is_unitary else 0.0
        return symmetries.with_found_charges(state, H, slack + _rounding(len(state), 0.0))

    def _integrator(self, state: tg.Tree) -> Integrator:
        method = self.problem.method
        if method != "tdvp":
            try:
                return Trotter(state, self.generator)
            except NotLocal as error:
                if method == "gates":
                    raise ValueError(f'gates cannot apply H, since {error}: use "tdvp"') from None
        return Tdvp(state, self.generator)

    def _at_the_start(self, goal: float, attempt: int) -> Progress:
        problem, error = self.problem, self._start_error
        paces = [self._first_pace(goal, own) for own in self.integrator.compositions]
        pace = min(paces, key=self._likely_cost)
        track = Track(self.integrator.prepared(self._start), problem.log_norm, error, error)
        readings = [self._reading(track, error)] if 0 in problem.times else []
        tracks = Tracks(track, track, ratio=2.0**pace.order)
        return Progress(0.0, tracks, pace, error, 0.0, readings, attempt)

    def _first_pace(self, goal: float, composition: Composition) -> Pace:
        problem, strength, order = self.problem, self.integrator.strength, composition.order
        duration = problem.duration or 1.0
        goal = min(max(goal, self._rounding(duration)), MOST_DISTANCE / 2 / 2**order)
        step = min(self._longest_step(order), duration / 2)
        if strength:
            error = composition.error_constant * strength * duration * len(problem.start) ** 0.5
            step = min(step, (goal / 2 / error) ** (1 / order) / strength)
        return Pace(goal, order, duration, step, step)

    def _likely_cost(self, pace: Pace) -> float:
        """In stages. If the first step proves too long, a low order has to shorten it most."""
        stages = pace.steps_through(self.problem.stops) * len(self._by_order[pace.order].stages)
        return float(stages * _SURPRISE ** (1 / pace.order))

    def _longest_step(self, order: int) -> float:
        longest = self.generator.longest_step(self._by_order[order])
        if self.generator.is_unitary or not self.integrator.strength:
            return longest
        return min(longest, _MOST_DAMPING / self.integrator.strength)

    def goes_on(self) -> bool:
        """Whether there is more to do. At the end, if the error has grown past what any span could
        see, and less is to be had, it starts again with a tighter goal."""
        now, goal = self.progress, self.problem.goal
        if now.time < self.problem.duration:
            return True
        is_limited = now.forced > goal / 4 or now.pace.goal <= self._rounding(now.time)
        # Both runs may end in one state by different ways, which only their norms then show.
        error = max(now.worst_error, now.tracks.log_norm_error / _LOG_NORM_SLACK)
        if error <= goal or is_limited or now.attempt == _MOST_ATTEMPTS:
            return False
        tighter = now.pace.goal * goal / error / 2
        self.progress = self._at_the_start(tighter, now.attempt + 1)
        return True

    def advance(self) -> None:
        """By one span, which is taken again with shorter steps until it stands."""
        now = self.progress
        goal = max(now.pace.goal, _UNDER_FORCED * min(now.forced, now.error))
        safe = self._first_pace(goal, self._by_order[now.pace.order])
        pace = now.pace._replace(goal=safe.goal)
        while True:
            pace = pace._replace(step=min(pace.step, self._longest_step(pace.order)))
            times = pace.span(now.time, self.problem.stops_after(now.time))
            span = self._span(times, pace)
            forced = in_parallel(span.forced, len(self._start))
            noise = self._rounding(0.0) / span.tracks.ratio
            errors = Errors(now.tracks.step_error, span.tracks.step_error, forced, noise)
            stands, pace = pace.after(times, errors, safe.step)
            if stands or times[1] - times[0] < _SHORTEST * pace.duration:
                break
        forced = math.hypot(now.forced, np.linalg.norm(span.forced))
        last_cut = float(span.cuts.max(initial=0))
        error = span.tracks.error(self.generator.is_unitary, forced > 0, last_cut)
        error = math.hypot(error, self._rounding(times[-1]))
        wanted = [track for time, track in span.arrivals.items() if time in self.problem.times]
        readings = now.readings + [self._reading(track, error) for track in wanted]
        pace = pace._replace(goal=now.pace.goal)
        self.progress = Progress(times[-1], span.tracks, pace, error, forced, readings, now.attempt)

    def _span(self, times: list[float], pace: Pace) -> _Span:
        (fine, coarse, ratio, _), (start, middle, end) = self.progress.tracks, times
        composition = self._by_order[pace.order]
        tol = pace.cut_tolerance(middle - start, len(composition.stages), len(self._start))
        spare = 0 if self.generator.is_unitary else _FAINT_DIRECTIONS
        cut, arrivals, errors = tg.Truncation(self.problem.max_bond, tol, spare=spare), {}, []
        for part in (times[:2], times[1:]) if middle in self.problem.times else (times,):
            found = self._steps(fine.state, composition, part, cut)
            arrivals[part[-1]] = fine = fine.after(found)
            errors.append(found.errors)
        cuts = np.concatenate(errors)
        cut = tg.Truncation(self.problem.max_bond, coarse_tolerance(cuts, ratio))
        found = self._steps(coarse.state, composition, [start, end], cut)
        tracks = Tracks(fine, coarse.after(found), ratio, distance(fine.state, found.state))
        is_forced = cuts > max(2 * tol, self._rounding(0.0))
        return _Span(tracks, arrivals, cuts, cuts * is_forced)

    def _steps(
        self, state: tg.Tree, composition: Composition, times: list[float], cut: tg.Truncation
    ) -> Advance:
        stages, scalar = self.generator.steps(composition, times)
        try:
            return self.integrator.advance(state, stages, cut).times_exp(scalar)
        except (tg.ChargeError, NotLocal) as error:
            if self.generator.is_constant:
                raise
            raise ValueError(
                f"H changes in kind for a moment after the time {times[0]:g} ({error}): put the "
                "start and the end of so short a pulse in `times`"
            ) from error

    def _rounding(self, time: float) -> float:
        return _rounding(len(self._start), self.integrator.strength * time)

    def _reading(self, track: Track, error: float) -> Reading:
        as_given = cache(lambda: self.problem.as_given(track.state, error)[0])
        values = observables.measured(self.problem.observables, track.state, as_given)
        return Reading(values, error, track.log_norm)


def _rounding(nodes: int, angle: float) -> float:
    """The error that no step can lessen, once each node has turned by this angle."""
    return 8 * _EPSILON * (4 * math.sqrt(nodes) + nodes * angle)
