"""The operator that drives an evolution, at any of its times."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.compositions import Composition, Stage
from tngraph.algorithms.dynamics.course import Course

Hamiltonian = tg.OpSum | Callable[[float], tg.OpSum]

_SCAN = 128  # equal intervals, in each of which an operator is looked at beforehand
_GOLDEN = (math.sqrt(5) - 1) / 2  # whose multiples fall in step with no period
_MORE_POINTS = 5  # than a step's order, for a polynomial that follows a smooth operator better
_REPEATED = 1e-10  # within which two calls for one time must agree


class Steps(NamedTuple):
    stages: list[Stage]
    scalar: complex
    """The logarithm of the factor that the operator's constant gives, which the stages lack."""


class Generator:
    """Its times are those that have passed, so they are positive in a run backwards too.

    Args:
        stops: the times at which steps must end, of which the last ends the run.
    """

    def __init__(
        self, H: Hamiltonian, stops: Sequence[float], direction: float, imaginary: bool
    ) -> None:
        if not (isinstance(H, tg.OpSum) or callable(H)):
            kind = type(H).__name__
            raise TypeError(
                f"H must be an OpSum, or a function of time that gives one, not a {kind}"
            )
        self._H, self.direction = H, direction
        self._factor = direction * (-1.0 if imaginary else -1j)
        self.is_constant = isinstance(H, tg.OpSum)
        self._first = self._parted(0.0)
        self.mixture = self._first[0]
        """It has all the terms that the operator ever has, and only the symmetries that last."""
        self.typical = self.mixture
        """The operator at a time when it is of its median size."""
        self._constants = [self._first[1]]
        self._course = Course(self._at)
        if not self.is_constant and stops:
            self._scan(stops)
        self.is_unitary = not imaginary and _is_hermitian(self.mixture)

    @property
    def summary(self) -> list[object]:
        """What tells it from another operator."""
        return [self.mixture, np.array(self._constants)]

    def _at(self, time: float) -> tg.OpSum:
        H = self._H if isinstance(self._H, tg.OpSum) else self._H(self.direction * float(time))
        if not isinstance(H, tg.OpSum):
            raise TypeError(f"H({time:g}) must give an OpSum, not a {type(H).__name__}")
        return H

    def _parted(self, time: float) -> tuple[tg.OpSum, complex]:
        """Without its constant, which would only cost precision; and that constant. A function's
        operator is copied in any case, since it may give one object again, changed."""
        H = self._at(time)
        constant = H.constant
        return (H if self.is_constant and not constant else H - constant), constant

    def _scan(self, stops: Sequence[float]) -> None:
        spacing = stops[-1] / _SCAN
        times = [(at + 0.25 + at * _GOLDEN % 0.5) * spacing for at in range(_SCAN)]
        times += [
            (start + end) / 2 for start, end in pairwise([0, *stops]) if end - start < 2 * spacing
        ]
        traces, sizes = [], []
        for at, time in enumerate(times):
            H, constant = self._parted(time)
            sizes.append(abs(H.flat.weights).sum())
            self.mixture += H * ((1 + at * _GOLDEN % 1) / len(times))
            self._constants.append(constant)
            traces.append(self._course.traces(H) + constant)
        again = self._course.traces(self._at(times[0]))
        if not np.allclose(again, traces[0], atol=_REPEATED * max(sizes), rtol=_REPEATED):
            raise ValueError("H gives different operators for one time: draw any noise beforehand")
        self._course.remember(times, traces)
        self.typical = self._parted(times[np.argsort(sizes)[len(times) // 2]])[0]

    def within(self, start: float, end: float) -> list[tg.OpSum]:
        """At a few times between these."""
        return [self._parted(start + share * (end - start))[0] for share in (0.1, 0.5, 0.9)]

    def smooth_until(
        self, start: float, end: float, composition: Composition, error: float
    ) -> float:
        """The latest time, up to `end`, to which a span may go, if the operator's jumps, kinks and
        pulses are to add no more than this error."""
        points = composition.order + _MORE_POINTS
        return end if self.is_constant else self._course.smooth_until(start, end, points, error)

    def steps(self, composition: Composition, times: list[float]) -> Steps:
        """One from each of these times to the next."""
        stages, scalar = [], 0j
        for start, end in pairwise(times):
            factor = self._factor * (end - start)
            for forward, backward, share in composition.stages:
                time = start + share * (end - start)
                operator, constant = self._first if self.is_constant else self._parted(time)
                stages.append(Stage(operator, factor * forward, factor * backward))
                scalar += factor * (forward + backward) * constant
        return Steps(stages, scalar)


def _is_hermitian(H: tg.OpSum) -> bool:
    try:
        H.require_hermitian()
    except ValueError:
        return False
    return True
