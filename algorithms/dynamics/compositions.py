"""Steps of high order, made of a step of first order and its reverse, in turn."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import tngraph as tg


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


def _of_splitting(outer: list[float], inner: list[float]) -> list[Shares]:
    """From the first coefficients of a symmetric product A B A ... B A, in which each kind sums
    to 1. Time passes with A."""
    middle = 0.5 - sum(inner)
    a = [*outer, 1 - 2 * sum(outer), *reversed(outer)]
    b = [*inner, middle, middle, *reversed(inner)]
    spans = zip(accumulate(a[:-1]), pairwise([0.0, *accumulate(b)]), strict=True)
    return [Shares(time - before, after - time, time) for time, (before, after) in spans]


# S6 and S10 of Blanes and Moan, J. Comput. Appl. Math. 142, 313 (2002). They have more stages than
# their orders need, and errors hundreds of times smaller for that.
_S6 = _of_splitting(
    [0.0792036964311957, 0.353172906049774, -0.0420650803577195],
    [0.209515106613362, -0.143851773179818],
)
_S10 = _of_splitting(
    [
        0.0502627644003922,
        0.413514300428344,
        0.0450798897943977,
        -0.188054853819569,
        0.54196067845078,
    ],
    [0.148816447901042, -0.132385865767784, 0.067307604692185, 0.432666402578175],
)
SECOND = Composition(2, [Shares(0.5, 0.5, 0.5)], 6e-2, 0.5)
FOURTH = Composition(4, _S6, 2e-4, 1.2)
SIXTH = Composition(6, _S10, 2e-5, 1.6)
