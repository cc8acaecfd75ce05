"""Poisson's equation, solved mode by mode."""

import math
from functools import partial

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus import walls
from tngraph.algorithms.calculus.digits import from_digits, to_digits
from tngraph.algorithms.calculus.filters import filtered
from tngraph.algorithms.calculus.gaussians import MULTIPLIER_ERROR, gaussians
from tngraph.algorithms.calculus.sampling import along_each_axis
from tngraph.algorithms.calculus.spectra import Torus, is_periodic, on_branches
from tngraph.algorithms.cross.arithmetic import added, mean, peak
from tngraph.algorithms.cross.quantics import GridFunction
from tngraph.algorithms.cross.sampled import TOL, require_accuracy

# 1 / k**2 is the integral of exp(-t k**2), taken by the trapezoid rule in log t.
_LOG_TIMES, _LOG_STEP = (-28.0, 3.6), 0.33
_QUADRATURE_ERROR = 1e-11  # of that rule, relative to each factor


@tg.Iterations.interruptible()
@tg.serial_blas
def poisson(
    source: GridFunction, boundary: str = "fixed", values: walls.Values = 0.0, tol: float = TOL
) -> GridFunction:
    """The u for which minus the Laplacian of u is the source. Its `error` covers the distance from
    the solution in the continuum.

    Args:
        boundary: "fixed", or "periodic", where the source must have no mean, and u has none.
        values: of u on a fixed boundary: a number; a function of the coordinates, which is called
            only there; or for one variable the pair at its ends.
        tol: the error, relative to the largest value, past which it raises `ValueError`.

    Example:
        u = poisson(Quantics((0, 1)).interpolate(np.exp), values=(0, 1))
    """
    periodic = is_periodic(boundary)
    has_values = not walls.are_zero(values, periodic)
    source = on_branches(source)
    if periodic:
        source = _without_mean(source)
    if has_values:
        lifted = on_branches(walls.lifted(source, values))
        for axis in range(len(source.grid.bounds)):
            source = source + lifted.derivative(axis, 2, tol=math.inf)
    torus = Torus(source.grid, periodic)
    tree, sampling = filtered(source, torus, partial(_inverse_squares, torus))
    # By the maximum principle, an error in the source does no more than a constant of its size.
    span = source.grid.lengths.max() if periodic else source.grid.lengths.min()
    inherited = (source.error + MULTIPLIER_ERROR * source.largest) * span**2 / 8
    found = from_digits(source, tree, sampling + inherited + _QUADRATURE_ERROR * peak(tree))
    found = found + lifted if has_values else found
    if sampling > inherited:
        cause = "the source jumps or is singular between two points, so use more bits"
    else:
        cause = "the source is learned too coarsely, or oscillates so fast that its error prevails"
        cause += "; or the boundary values are not smooth" * has_values
    require_accuracy("the solution", found.error, found.largest, tol, cause)
    return found


def _inverse_squares(torus: Torus, like: tg.Tree) -> tg.Tree:
    slowest = torus.wavenumbers.min() ** 2 if torus.periodic else torus.least_decay
    times = np.exp(np.arange(*_LOG_TIMES, _LOG_STEP))
    weights = _LOG_STEP * times * np.exp(-times * torus.least_decay / slowest)
    weights[0] /= 1 - math.exp(-_LOG_STEP)  # it stands for all shorter times too
    factors = gaussians(like, torus, times / slowest, weights)
    if torus.periodic:  # the mean is dropped
        constant = tg.Tree.product(dict.fromkeys(like.sites, [1.0, 0.0]), like.topology)
        factors = added(factors, constant * -weights.sum())
    return factors / slowest


def _without_mean(source: GridFunction) -> GridFunction:
    """Which may only be as large as the source's error and its sampling explain."""
    tree = to_digits(source)
    found = mean(tree)
    lost = sum(abs(mean(part)) for part in along_each_axis(source, tree, periodic=True))
    if abs(found) > source.error + lost:
        raise ValueError(
            f"the source has a mean of {found:.3g}, so there is no periodic solution: subtract it"
        )
    return source - found
