"""Products in Fourier space, and their errors in the continuum."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import tngraph as tg
from tngraph.algorithms.calculus.digits import Cores, applied, digits, to_digits
from tngraph.algorithms.calculus.sampling import along_each_axis, with_errors
from tngraph.algorithms.calculus.spectra import Torus
from tngraph.algorithms.calculus.stencils import from_rows, lagrange, nearest
from tngraph.algorithms.cross.arithmetic import compressed, distance, mean, real_part
from tngraph.algorithms.cross.fourier import TRANSFORM_TOL
from tngraph.algorithms.cross.sampled import Sampled

_MOST_BOND = 320
_LOOSER = 100  # the tolerance of the second run, which shows what truncation does
_SAFETY = 2  # times the difference between the two runs
_UNDER_SAMPLING, _LOOSEST_TOL = 1e-4, 1e-8
_WALL_SHARE = 1 / 8  # of the step at a mirror, which stands for the error of sampling it


def filtered(
    f: Sampled, torus: Torus, multiplier: Callable[[tg.Tree], tg.Tree]
) -> tuple[tg.Tree, float]:
    """The digits of a function whose modes have been multiplied, and the error that this adds.

    Args:
        multiplier: gives the factors, on the topology of another tree.
    """
    tree, grid = to_digits(f), f.grid
    errors = along_each_axis(f, tree, torus.periodic)
    tol = tolerance(f, errors)
    for axis in () if torus.periodic else torus.axes:
        errors.append(applied(tree, digits(axis, grid.bits), _walls(grid.bits, grid.midpoints)))
    exact = torus.mirrored(tree)
    perturbed = torus.mirrored(with_errors(tree, errors)) if errors else exact
    factors = multiplier(exact)

    def solve(tol: float, source: tg.Tree) -> tg.Tree:
        product = multiplied(torus.spectrum(source, tol), factors, tol)
        return torus.on_grid(torus.series(product, tol))

    return run_twice(solve, tol, [exact], [perturbed])


def tolerance(f: Sampled, unresolved: Sequence[tg.Tree]) -> float:
    """For truncation. A jump costs large bonds, for digits that its sampling has lost already."""
    lost = f.error + sum(abs(mean(part)) for part in unresolved)
    return min(max(_UNDER_SAMPLING * lost / (f.largest or 1), TRANSFORM_TOL), _LOOSEST_TOL)


def run_twice(
    solve: Callable[..., tg.Tree],
    tol: float,
    exact: Sequence[tg.Tree],
    perturbed: Sequence[tg.Tree],
) -> tuple[tg.Tree, float]:
    """`solve(tol, *exact)`, and its error. That is judged by a second run, which truncates more
    and has inputs that are as far off as sampling may have left them."""
    found = solve(tol, *exact)
    if all(tree.dtype.kind != "c" for tree in exact):
        found = compressed(real_part(found))
    return found, _SAFETY * distance(found, solve(_LOOSER * tol, *perturbed))


def multiplied(first: tg.Tree, second: tg.Tree, tol: float) -> tg.Tree:
    product, error = first.multiply(second, _MOST_BOND, tol)
    if error > tol and product.max_bond == _MOST_BOND:
        raise ValueError(
            f"the result needs bonds over {_MOST_BOND}: use fewer bits, or learn to a larger tol"
        )
    return product


@lru_cache
def _walls(bits: int, midpoints: bool) -> Cores:
    """Beside each wall, a share of how far the function is from being odd about it."""
    gap = 0.5 if midpoints else 1.0

    def row(before: int, after: int) -> dict[int, float]:
        if after and before != math.floor(gap):
            return {}
        wall = -gap if after else gap
        return lagrange(nearest(before, after, 0), [wall - gap, wall + gap], [_WALL_SHARE] * 2)

    return from_rows(bits, row)
