"""A function moved along a variable, by any distance."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import (
    applied,
    checked_axis,
    digits,
    from_digits,
    to_digits,
)
from tngraph.algorithms.calculus.stencils import interpolation, moved, roughness
from tngraph.algorithms.cross.arithmetic import compressed, peak
from tngraph.algorithms.cross.sampled import F, require_accuracy

_ROUNDING = 2.0**-51  # of a distance, within which it is a whole number of steps
_SAFETY = 2  # times the roughness, for the error of an interpolation


@tg.serial_blas
def shifted(f: F, distance: Any, axis: int, periodic: bool, tol: float) -> F:
    if not np.ndim(distance):
        return _along(f, distance, axis, periodic, tol)
    if np.shape(distance) != (len(f.grid.bounds),):
        raise ValueError(f"give one distance, or one for each variable, not {distance!r}")
    for axis, own in enumerate(distance):
        f = _along(f, own, axis, periodic, tol)
    return f


def _along(f: F, distance: float, axis: int, periodic: bool, tol: float) -> F:
    axis, grid, tree = checked_axis(f.grid, axis), f.grid, to_digits(f)
    if not math.isfinite(distance):
        raise ValueError(f"the distance must be finite, not {distance}")
    steps, place = whole_steps(
        Fraction(float(distance)) / Fraction(grid.steps[axis]), grid.midpoints
    )
    sites, error = digits(axis, grid.bits), f.uncertainty.peak
    if place:
        lost = _SAFETY * peak(applied(tree, sites, roughness(grid.bits, False)))
        cause = (
            "the function jumps between two points, or needs more bits. A shift by whole steps "
            f"is exact, such as one by {float(steps * grid.steps[axis])!r}"
        )
        require_accuracy("the shifted function", lost, f.largest, tol, cause)
        tree, error = (
            compressed(applied(tree, sites, interpolation(grid.bits, place))),
            error + lost,
        )
    found = from_digits(f, moved(tree, sites, steps, periodic), error)
    return found.aliased(f.uncertainty.aliasing)


def whole_steps(distance: Fraction, midpoints: bool) -> tuple[int, float]:
    """A distance in steps, as whole steps less a share of one that stays in a point's own cell."""
    if abs(distance - round(distance)) <= _ROUNDING * abs(distance):
        return round(distance), 0.0
    steps = math.ceil(distance - Fraction(midpoints, 2))
    return steps, float(steps - distance)
