"""An evolution from its start to its end, one span at a time."""

import math
from functools import cache

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics import observables, spans
from tngraph.algorithms.dynamics.arguments import Problem
from tngraph.algorithms.dynamics.bricks import NotLocal
from tngraph.algorithms.dynamics.control import Errors, Pace
from tngraph.algorithms.dynamics.method import Method
from tngraph.algorithms.dynamics.progress import Progress, Reading
from tngraph.algorithms.dynamics.spans import Span
from tngraph.algorithms.dynamics.tracks import MOST_DISTANCE, Track, Tracks, in_parallel

_SHORTEST = 1e-13  # of the duration: a step that stands whatever its error
_MOST_ATTEMPTS = 6
_LOG_NORM_SLACK = 10  # times the goal: an error in the norm's logarithm that is worth another one
_UNDER_FORCED = 0.01  # of the error that `max_bond` has forced: all that is then asked of the rest


class Run:
    def __init__(self, problem: Problem, saved: Progress | None) -> None:
        self.problem, self.method = problem, Method(problem)
        self.progress = saved or self._at_the_start(problem.goal, attempt=1)

    def _at_the_start(self, goal: float, attempt: int) -> Progress:
        method, error = self.method, self.method.start_error
        pace, state = method.first_pace(goal), method.integrator.prepared(method.start)
        track = Track(state, self.problem.log_norm, error, error)
        readings = [self._reading(track, error)] if 0 in self.problem.times else []
        tracks = Tracks(track, track, ratio=2.0**pace.order)
        return Progress(0.0, tracks, pace, error, 0.0, readings, attempt)

    def goes_on(self) -> bool:
        """Whether there is more to do. If the error has grown past what any span could see, and
        less is to be had, it starts again with a tighter goal."""
        now, goal, duration = self.progress, self.problem.goal, self.problem.duration
        is_midway = now.time < duration
        # Both runs may end in one state by different ways, which only their norms then show.
        error = max(now.error, now.tracks.log_norm_error / _LOG_NORM_SLACK)
        if is_midway and error <= MOST_DISTANCE:
            return True
        error = max(error, now.worst_error)
        is_limited = now.forced > goal / 4 or now.pace.goal <= self.method.rounding(duration)
        if error <= goal or is_limited or now.attempt == _MOST_ATTEMPTS:
            return is_midway
        self.progress = self._at_the_start(now.pace.goal * goal / error / 2, now.attempt + 1)
        return True

    def advance(self) -> None:
        """By one span."""
        now, generator = self.progress, self.problem.generator
        try:
            span, pace = self._standing_span()
        except (tg.ChargeError, NotLocal) as cause:
            if generator.is_constant:
                raise
            raise ValueError(
                f"H changes in kind for a moment after the time {now.time:g} ({cause}): put the "
                "start and the end of so short a pulse in `times`"
            ) from cause
        time, newly_forced = max(span.arrivals), float(np.linalg.norm(span.forced))
        forced = math.hypot(now.forced, newly_forced)
        lately = max(float(span.cuts.max(initial=0)), newly_forced)
        error = span.tracks.error(generator.is_unitary, forced > 0, lately)
        error = math.hypot(error, self.method.rounding(time))
        if now.error > MOST_DISTANCE:  # runs that have lost each other may meet again by chance
            error = max(error, now.error)
        wanted = [track for at, track in span.arrivals.items() if at in self.problem.times]
        readings = now.readings + [self._reading(track, error) for track in wanted]
        self.progress = Progress(time, span.tracks, pace, error, forced, readings, now.attempt)

    def _standing_span(self) -> tuple[Span, Pace]:
        """It is taken again, with shorter steps, until its error is small enough."""
        now, method = self.progress, self.method
        goal = max(now.pace.goal, _UNDER_FORCED * min(now.forced, now.error))
        likely = method.likely_pace(goal, method.compositions[now.pace.order])
        pace, noise = now.pace._replace(goal=likely.goal), method.rounding(0.0) / now.tracks.ratio
        while True:
            times, pace = method.next_span(now.time, pace)
            span = spans.taken(self.problem, method, now.tracks, times, pace)
            forced = in_parallel(span.forced, len(method.start))
            errors = Errors(now.tracks.step_error, span.tracks.step_error, forced, noise)
            stands, pace = pace.after(times, errors, likely.step)
            if stands or times[1] - times[0] < _SHORTEST * pace.duration:
                return span, pace._replace(goal=now.pace.goal)

    def _reading(self, track: Track, error: float) -> Reading:
        as_given = cache(lambda: self.problem.as_given(track.state, error)[0])
        values = observables.measured(self.problem.observables, track.state, as_given)
        return Reading(values, error, track.log_norm)
