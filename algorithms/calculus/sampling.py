"""What a grid's points leave open: where between two of them a jump lies, for one."""

from collections.abc import Iterable
from functools import lru_cache, reduce

import tngraph as tg
from tngraph.algorithms.calculus.digits import Cores, Digit, applied
from tngraph.algorithms.calculus.stencils import from_rows, roughness
from tngraph.algorithms.cross.arithmetic import added, compressed, peak

_ROUGH = 300  # times a function's error, which its roughness reaches at the ends by noise alone
_END_WEIGHT = 16  # since a singularity at a bound hides most of its weight from the nearest point
_TOL = 0.01  # of what only serves as an estimate


def unresolved(
    tree: tg.Tree, sites: list[Digit], error: float, periodic: bool = False
) -> tg.Tree | None:
    """A function that is nowhere negative, and whose integral over any part of one variable stands
    for what sampling has lost there. None if the tree is smooth there, to within its error."""
    rough = compressed(applied(tree, sites, roughness(len(sites), periodic)), error)
    largest = peak(rough)
    if largest <= _ROUGH * error:
        return None
    # The square stands in for the magnitude, which is not of low rank. Nothing can cancel in it.
    rough = compressed(rough / largest, _TOL)
    square, _ = rough.multiply(rough.conj(), tol=_TOL)
    return (square if periodic else applied(square, sites, _heavy_ends(len(sites)))) * largest


@lru_cache
def _heavy_ends(bits: int) -> Cores:
    return from_rows(bits, lambda before, after: {0: 1.0 if before and after else _END_WEIGHT})


def with_errors(tree: tg.Tree, errors: Iterable[tg.Tree | None]) -> tg.Tree:
    return reduce(added, [error for error in errors if error is not None], tree)
