"""Sums and products of functions on a grid, whose layouts may differ."""

from dataclasses import replace
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.convergence import inner_runs, warn_unless_converged
from tngraph.algorithms.cross import arithmetic
from tngraph.algorithms.cross.arithmetic import levelled
from tngraph.algorithms.cross.black_box import BlackBox, Function
from tngraph.algorithms.cross.features import features
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.interpolation import Cross, tci
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.cross.sampled import F, Sampled, require_function
from tngraph.algorithms.cross.uncertainty import Uncertainty

AS_GOOD_AS_IT_GETS = "converged", "noise", "only zeros"  # for what is made of learned functions
FINEST_TOL = 1e-12  # of an interpolation of such functions
_COARSEST_PRODUCT_TOL = 1e-6
_MOST_PRODUCT_BOND = 256  # past which a product is interpolated, since its exact form is too large
_TOL_PER_ERROR = 4  # a learned function's error is about so much under its tolerance
_MOST_BRANCHED_BOND = 48  # for a function that was not learned on branches to be moved to them
_MOVED_FEATURES = 16  # at each scale, which a move to another topology must not miss


def added(f: F, other: Any) -> F:
    first, second = alike(f, other)
    tree = levelled(first.tree) + levelled(second.tree)
    return first.rounded(tree, first.uncertainty.plus(second.uncertainty), second)


def multiplied(f: F, other: Any) -> F:
    first, second = alike(f, other)
    uncertainty = first.uncertainty.times(second.largest + second.error, second.rms + second.error)
    uncertainty = uncertainty.plus(second.uncertainty.times(first.largest, first.rms))
    if first.tree.max_bond * second.tree.max_bond <= _MOST_PRODUCT_BOND:
        found = first.rounded(levelled(first.tree) * levelled(second.tree), uncertainty, second)
    else:
        found = _interpolated_product(first, second, uncertainty)
    # The product would be this large if one factor lay where the other is largest.
    overlapping = min(first.largest * second.rms, second.largest * first.rms)
    gain = uncertainty.gain * max(overlapping / found.rms, 1.0) if found.rms else 1.0
    return replace(found, carried=found.uncertainty._replace(gain=gain))


def _interpolated_product(first: F, second: F, uncertainty: Uncertainty) -> F:
    error = max(first.learning_error, second.learning_error)
    tol = min(max(error, FINEST_TOL), _COARSEST_PRODUCT_TOL)
    left, right = first.tree.to("numpy"), second.tree.to("numpy")
    start = arithmetic.added(left, right)
    found = learned(first.grid, lambda at: predict(left, at) * predict(right, at), tol, start=start)
    _warn_of_limits("a product of functions", found)
    return replace(from_cross(first, found, uncertainty, second), cross=found)


def constant(like: F, number: Any) -> F:
    refuse_gradients("a GridFunction", number)
    ones = like.grid.waves([0] * len(like.grid.bounds), like.tree)
    return like.derived(ones, Uncertainty.uniform(0.0)).scaled(number)


def alike(f: F, other: Any) -> tuple[F, F]:
    """A function, and a number or a function, as functions of one topology."""
    f.check()
    if not isinstance(other, Sampled):
        return f, constant(f, other)
    g: Any = other
    require_one_grid(f, g)
    if f.grid.dims == g.grid.dims and set(f.tree.splits()) == set(g.tree.splits()):
        return f, g
    if f.layout != "branches" and g.layout == "branches":
        second, first = alike(g, f)
        return (replace(first, grid=f.grid) if f.grid.layout == "auto" else first), second
    # Branches are better where both functions suit them. A chain is a fair home for any.
    moved = relearned(g, f.grid, f.tree.topology, max_bond=_MOST_BRANCHED_BOND)
    if moved.reason in AS_GOOD_AS_IT_GETS:
        return f, replace(from_cross(g, moved, g.uncertainty), grid=f.grid)
    moved = relearned(f, g.grid, g.tree.topology)
    _warn_of_limits("a change of layout", moved)
    grid = f.grid if f.grid.layout == g.grid.layout == "auto" else g.grid
    return replace(from_cross(f, moved, f.uncertainty), grid=grid), g


def require_one_grid(f: Sampled, g: Sampled) -> None:
    require_function(g)
    if not f.grid.has_points_of(g.grid):
        raise ValueError(f"the functions are on different grids: {f.grid} and {g.grid}")


def relearned(f: Sampled, grid: Grid, topology: tg.Topology, **options: Any) -> Cross:
    """On another topology of the same points, to about its own tolerance."""
    tree, last = f.tree.to("numpy"), grid.lattice.sizes - 1

    def values(points: np.ndarray) -> np.ndarray:
        if grid.dims != f.grid.dims:
            points = f.grid.lattice.points(grid.lattice.cells(points))
        return predict(tree, points)

    cells = features(f.grid, tree, 0 * last, last, 2**grid.bits, _MOVED_FEATURES)
    start, tol = grid.lattice.points(cells), max(_TOL_PER_ERROR * f.learning_error, FINEST_TOL)
    return learned(grid, values, tol, topology=topology, start=start, **options)


def learned(grid: Grid, values: Function, tol: float, **options: Any) -> Cross:
    """`tci` of a function of a grid's points, with no warning."""
    box = BlackBox(values, grid.dims)
    box.lattice = grid.lattice
    with inner_runs():
        return tci(box, grid.dims, tol, **options)


def from_cross(f: F, found: Cross, uncertainty: Uncertainty, *others: Sampled) -> F:
    """What has been learned from values of these functions that had this uncertainty."""
    own = Sampled(f.grid, found.tree, found).uncertainty
    return f.derived(found.tree.to(f.tree.backend), uncertainty.plus(own), *others)


def _warn_of_limits(what: str, found: Cross) -> None:
    if found.reason not in AS_GOOD_AS_IT_GETS:
        advice = f"its error is {found.error:.1e}; learn its parts with a larger tol, or fewer bits"
        warn_unless_converged(what, found.reason, advice)
