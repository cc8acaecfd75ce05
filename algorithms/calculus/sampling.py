"""What a grid's points leave open: where between two of them a jump lies, for one."""

from collections.abc import Iterable
from functools import lru_cache, reduce

import tngraph as tg
from tngraph.algorithms.calculus.digits import Cores, Digit, applied, digits
from tngraph.algorithms.calculus.stencils import from_rows, roughness
from tngraph.algorithms.cross.arithmetic import added, compressed, peak
from tngraph.algorithms.cross.sampled import Sampled

_ROUGH = 300  # times a function's error, which its roughness reaches at the ends by noise alone
_END_WEIGHT = 16  # since a singularity at a bound hides most of its weight from the nearest point
_TOL = 0.01  # of what only serves as an estimate


def unresolved(
    tree: tg.Tree, variables: Iterable[list[Digit]], error: float, periodic: bool = False
) -> list[tg.Tree]:
    """Functions that are nowhere negative, and whose integrals stand for what sampling has lost.

    There is one for each variable along which the tree is rougher than its error explains.
    """
    parts = []
    for sites in variables:
        rough = compressed(applied(tree, sites, roughness(len(sites), periodic)), error)
        largest = peak(rough)
        if largest <= _ROUGH * error:
            continue
        # The square stands in for the magnitude, which is not of low rank. Nothing cancels in it.
        rough = compressed(rough / largest, _TOL)
        square, _ = rough.multiply(rough.conj(), tol=_TOL)
        if not periodic:
            square = applied(square, sites, _heavy_ends(len(sites)))
        parts.append(square * largest)
    return parts


def along_each_axis(f: Sampled, tree: tg.Tree, periodic: bool) -> list[tg.Tree]:
    """The same of a function, whose digits are this tree."""
    variables = [digits(axis, f.grid.bits) for axis in range(len(f.grid.bounds))]
    return unresolved(tree, variables, f.error, periodic)


def with_errors(tree: tg.Tree, errors: Iterable[tg.Tree]) -> tg.Tree:
    return reduce(added, errors, tree)


@lru_cache
def _heavy_ends(bits: int) -> Cores:
    return from_rows(bits, lambda before, after: {0: 1.0 if before and after else _END_WEIGHT})
