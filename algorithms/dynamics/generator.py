"""The operator that drives an evolution, at any of its times."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.compositions import Composition, Stage

Hamiltonian = tg.OpSum | Callable[[float], tg.OpSum]

_SCAN = 128  # equal intervals, in the middle of which an operator is looked at beforehand
_GOLDEN = (math.sqrt(5) - 1) / 2  # whose multiples fall in step with no period
_ROUNDING = 1e-10  # of a coefficient, within which it is taken to be constant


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
        self._first = self._at(0.0)
        self.mixture = self._first[0]
        """It has all the terms that the operator ever has, and only the symmetries that last."""
        self.strongest = self.mixture
        self._constants = [self._first[1]]
        self._time_scale = math.inf
        if not self.is_constant and stops:
            self._scan(stops)
        self.is_unitary = not imaginary and _is_hermitian(self.mixture)

    @property
    def summary(self) -> list[object]:
        """What tells it from another operator."""
        return [self.mixture, np.array(self._constants)]

    def _at(self, time: float) -> tuple[tg.OpSum, complex]:
        """Without its constant, which would only cost precision; and that constant."""
        H = self._H if isinstance(self._H, tg.OpSum) else self._H(self.direction * float(time))
        if not isinstance(H, tg.OpSum):
            raise TypeError(f"H({time:g}) must give an OpSum, not a {type(H).__name__}")
        constant = H.constant
        return (H if self.is_constant and not constant else H - constant), constant

    def _scan(self, stops: Sequence[float]) -> None:
        """A step that saw nothing of a pulse would report no error, so look for pulses first."""
        spacing = stops[-1] / _SCAN
        times = [(at + 0.5) * spacing for at in range(_SCAN)]
        times += [
            (start + end) / 2 for start, end in pairwise([0, *stops]) if end - start < spacing
        ]
        courses: dict[object, np.ndarray] = {}
        greatest = 0.0
        for at, time in enumerate(times):
            H, constant = self._at(time)
            weights = _weights(H)
            self._constants.append(constant)
            if (size := sum(map(abs, weights.values()))) > greatest:
                self.strongest, greatest = H, size
            self.mixture += H * ((1 + at * _GOLDEN % 1) / len(times))
            for term, weight in [*weights.items(), (None, constant)] if at < _SCAN else ():
                courses.setdefault(term, np.zeros(_SCAN, complex))[at] = weight
        self._time_scale = spacing * min(map(_resolution, courses.values()))

    def steps(self, composition: Composition, times: list[float]) -> Steps:
        """One from each of these times to the next."""
        stages, scalar = [], 0j
        for start, end in pairwise(times):
            factor = self._factor * (end - start)
            for forward, backward, share in composition.stages:
                time = start + share * (end - start)
                operator, constant = self._first if self.is_constant else self._at(time)
                stages.append(Stage(operator, factor * forward, factor * backward))
                scalar += factor * (forward + backward) * constant
        return Steps(stages, scalar)

    def longest_step(self, composition: Composition) -> float:
        """Whose stages still follow the operator's changes."""
        return self._time_scale * len(composition.stages)


def _weights(H: tg.OpSum) -> dict[object, complex]:
    """By keys that are the same for the same term of another operator."""
    sites, matrices = list(H.numbers), [matrix.tobytes() for matrix in H.matrices]
    return {
        frozenset([(sites[site], matrices[matrix]) for site, matrix in product]): weight
        for product, weight in H.terms.items()
    }


def _resolution(course: np.ndarray) -> float:
    """Within how many of its samples a coefficient is still nearly straight."""
    bend = abs(np.diff(course, 2)).max()
    if bend <= _ROUNDING * abs(course).max():
        return math.inf
    return max(math.sqrt(abs(course - course[0]).max() / bend) / 4, 1.0)


def _is_hermitian(H: tg.OpSum) -> bool:
    try:
        H.require_hermitian()
    except ValueError:
        return False
    return True
