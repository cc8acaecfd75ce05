"""Chooses the steps of an evolution, so that its error ends within a goal."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_AIM = 0.7  # of the goal, at which the steps' error should end
_CUT_SHARE = 0.5  # of the goal, for all cuts together
_MOST_GROWTH, _MOST_SHRINKAGE = 3.0, 5.0  # of the step, from one span to the next
_SAFETY = 0.8  # of the step that would just do, for a span that is taken again
_OVERRUN = 4.0  # times its allowance of squared error, from which a span is rejected
_JUMP = 1.5  # and times the error before it, which may merely have been amplified
_STEADY = 1.2  # times an error past the goal, up to which a span may add to it
_RESERVE = 16.0  # how far accepted spans may drive their error under that of the longest step
_STRETCH = 1.1  # of a step, to reach a stop


class Errors(NamedTuple):
    """Of the steps, before a span and after it."""

    before: float
    after: float
    forced: float
    """What `max_bond` made the span lose, which shorter steps would not save."""
    noise: float
    """What rounding alone may add, however short the span."""


class Pace(NamedTuple):
    """A run goes on in spans of two steps."""

    goal: float
    order: int
    duration: float
    step: float
    longest: float
    """Of the steps since a span was last rejected."""

    def span(self, now: float, stops: Sequence[float]) -> list[float]:
        """The three times of the next span. None of the stops, which ascend, is passed over."""
        first, reach = stops[0] - now, _STRETCH * self.step
        second = stops[1] - stops[0] if len(stops) > 1 else math.inf
        if first <= reach and first / _STRETCH < second < first * _STRETCH:
            return [now, stops[0], stops[1]]
        spans = self._spans(first)
        end = stops[0] if spans == 1 else now + first / spans
        return [now, (now + end) / 2, end]

    def _spans(self, time: float) -> int:
        return max(math.ceil(time / (2 * _STRETCH * self.step)), 1)

    def steps_through(self, stops: Sequence[float]) -> int:
        """About how many it takes, from time 0."""
        gaps = [end - start for start, end in pairwise([0, *stops])]
        return max(sum(1 if gap <= self.step else 2 * self._spans(gap) for gap in gaps), 2)

    def cut_tolerance(self, span: float, stages: int, bonds: int) -> float:
        """Such that `Track.loss` ends at its share of the goal, if all spans are this long."""
        cuts = 2 * stages * self.duration / span
        return float(_CUT_SHARE * self.goal / (math.sqrt(bonds) * cuts**0.75))

    def after(self, times: list[float], errors: Errors, safe: float) -> tuple[bool, "Pace"]:
        """Whether a span stands, and the pace from then on. Forced cuts hide the steps' error, so
        after those the step grows only up to one that is likely to be `safe`."""
        start, _, end = times
        step, aim = (end - start) / 2, _AIM * self.goal
        # What is left of the squared error is spread over the time that is left.
        rate = max(aim**2 - errors.before**2, 0.0) / (self.duration - start)
        allowed = (end - start) * max(rate, aim**2 / (4 * self.duration))
        unavoidable = errors.forced + errors.noise
        allowed += unavoidable * (2 * errors.before + unavoidable)
        growth = errors.after**2 - errors.before**2
        is_over = growth > _OVERRUN * allowed or (errors.after > self.goal and not errors.forced)
        if is_over and errors.after > _JUMP * errors.before:
            factor = _SAFETY * min(self._factor(allowed / growth), 1)
            step *= max(factor, 1 / _MOST_SHRINKAGE)
            return False, self._replace(step=step, longest=step)

        if errors.forced:
            following = max(min(_MOST_GROWTH * step, safe), self.step)
        elif errors.after > self.goal:  # an earlier error has grown, which no step can undo
            following = self.step * (_JUMP if errors.after < _STEADY * errors.before else 1)
        elif step < self.step / 2 and growth <= allowed:  # cut short, so it says little
            following = self.step
        else:
            ratio = allowed / abs(growth) if growth else math.inf
            if errors.after > errors.noise:
                # Part of an error does not add up, but follows the step at once.
                ratio = min(ratio, max((aim / errors.after) ** 2, 1))
            following = min(step * self._factor(ratio), max(_MOST_GROWTH * step, self.step))
            following = max(following, self.longest / _RESERVE ** (1 / self.order))
        return True, self._replace(step=following, longest=max(self.longest, min(following, step)))

    def _factor(self, ratio: float) -> float:
        """Of the step, for this ratio of squared errors."""
        return float(ratio ** (0.5 / self.order))
