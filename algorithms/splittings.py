"""Products of exp(A) and exp(B) that stand for exp(A + B), to a high order."""

from typing import NamedTuple


class Splitting(NamedTuple):
    """The shares of a step in the product A B A ... B A. Each kind sums to 1."""

    outer: list[float]
    inner: list[float]


def _symmetric(outer: list[float], inner: list[float]) -> Splitting:
    """From the first shares of each kind."""
    middle = 0.5 - sum(inner)
    return Splitting(
        [*outer, 1 - 2 * sum(outer), *reversed(outer)],
        [*inner, middle, middle, *reversed(inner)],
    )


# Of orders 4 and 6, from Blanes and Moan, J. Comput. Appl. Math. 142, 313 (2002). They have more
# stages than their orders need, and errors hundreds of times smaller for that.
S6 = _symmetric(
    [0.0792036964311957, 0.353172906049774, -0.0420650803577195],
    [0.209515106613362, -0.143851773179818],
)
S10 = _symmetric(
    [
        0.0502627644003922,
        0.413514300428344,
        0.0450798897943977,
        -0.188054853819569,
        0.54196067845078,
    ],
    [0.148816447901042, -0.132385865767784, 0.067307604692185, 0.432666402578175],
)
