"""The heat equation, solved mode by mode, with no steps in time."""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus import walls
from tngraph.algorithms.calculus.digits import from_digits
from tngraph.algorithms.calculus.filters import filtered
from tngraph.algorithms.calculus.gaussians import MULTIPLIER_ERROR, gaussians
from tngraph.algorithms.calculus.poisson import poisson
from tngraph.algorithms.calculus.spectra import Torus, is_periodic, on_branches
from tngraph.algorithms.cross.arithmetic import peak
from tngraph.algorithms.cross.quantics import GridFunction
from tngraph.algorithms.cross.sampled import TOL, require_accuracy, require_function

_LOWEST_MODE = 4 / math.pi  # of a constant between two walls
_CAUSE = "the start has a jump, inside or against a wall, that needs more bits at so short a time"


@tg.Iterations.interruptible()
@tg.serial_blas
def heat(
    start: GridFunction,
    time: float,
    boundary: str = "fixed",
    values: walls.Values = 0.0,
    diffusivity: float = 1.0,
    tol: float = TOL,
) -> GridFunction:
    """The u at this time, where du/dt is the diffusivity times the Laplacian of u. Its `error`
    covers the distance from the solution in the continuum.

    Args:
        boundary: "fixed" or "periodic".
        values: of u on a fixed boundary, at all times, as `poisson` takes them.
        tol: the error, relative to the largest value, past which it raises `ValueError`.

    Example:
        u = heat(Quantics((0, 1)).interpolate(np.exp), 0.01)
    """
    periodic, spread = is_periodic(boundary), float(time) * float(diffusivity)
    has_values = not walls.are_zero(values, periodic)
    if not (0 <= time < math.inf and 0 <= diffusivity < math.inf):
        raise ValueError(
            f"time and diffusivity must be finite and at least 0, not {time} and {diffusivity}: "
            "backwards, the heat equation raises any error without bound"
        )
    require_function(start)
    if not spread:
        return start
    start = on_branches(start)
    if has_values:
        steady = poisson(0 * start, boundary, values, tol)
        return steady + heat(start - steady, spread, boundary, tol=tol)

    torus = Torus(start.grid, periodic)
    times, weights = np.array([spread]), np.ones(1)
    tree, sampling = filtered(start, torus, lambda like: gaussians(like, torus, times, weights))
    decay = math.exp(-spread * torus.least_decay)
    # A solution may die away, so the start counts towards the scale.
    scale = max(peak(tree), start.rms)
    require_accuracy("the solution", sampling * decay, scale * decay, tol, _CAUSE)
    inherited = (start.error + MULTIPLIER_ERROR * start.largest) * _LOWEST_MODE ** len(torus.axes)
    return from_digits(start, tree, sampling + inherited).scaled(decay)
