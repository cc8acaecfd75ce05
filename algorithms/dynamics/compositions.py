"""Steps of high order, made of a step of first order and its reverse, in turn."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import tngraph as tg
from tngraph.algorithms.splittings import S6, S10, Splitting


class Stage(NamedTuple):
    """exp(forward H) with its parts in one order, and then exp(backward H) with them in reverse."""

    operator: tg.OpSum
    forward: complex
    backward: complex


class Shares(NamedTuple):
    """A stage, in units of its step."""

    forward: float
    backward: float
    time: float
    """At which it takes an operator that depends on time."""


class Composition(NamedTuple):
    order: int
    stages: list[Shares]
    error_constant: float
    """Roughly, the error of one bond in a unit of time, if the terms and the step are of size 1.
    It is from spin chains, and gives only a run's first step."""
    longest: float
    """A step times the terms' size, up to which errors fall with this order."""


def _stages(splitting: Splitting) -> list[Shares]:
    """Time passes with the outer factors."""
    times, ends = accumulate(splitting.outer[:-1]), [0.0, *accumulate(splitting.inner)]
    spans = zip(times, pairwise(ends), strict=True)
    return [Shares(time - before, after - time, time) for time, (before, after) in spans]


SECOND = Composition(2, [Shares(0.5, 0.5, 0.5)], 6e-2, 0.5)
FOURTH = Composition(4, _stages(S6), 2e-4, 1.2)
SIXTH = Composition(6, _stages(S10), 2e-5, 1.6)
