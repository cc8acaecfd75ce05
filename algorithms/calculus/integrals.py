"""Integrals along some variables, of the polynomials through neighbouring points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import (
    Digit,
    applied,
    checked_axis,
    digits,
    each_site,
    from_digits,
    to_digits,
    without,
)
from tngraph.algorithms.calculus.sampling import unresolved
from tngraph.algorithms.calculus.stencils import quadrature
from tngraph.algorithms.cross.arithmetic import added, compressed, peak
from tngraph.algorithms.cross.sampled import F, Sampled, require_accuracy

_SUM = [[1, 1]]
_CAUSE = "the function jumps or is singular between two points, so use more bits"


@tg.serial_blas
def cumulative(f: F, axis: int, tol: float) -> F:
    axis, grid, tree = checked_axis(f.grid, axis), f.grid, to_digits(f)
    sites = digits(axis, grid.bits)
    found = compressed(applied(_over_cells(f, tree, axis), sites, _earlier(grid.bits)))
    if grid.midpoints:
        found = added(found, applied(tree, sites, quadrature(grid.bits, -0.5, 0.0)))
    found = found * grid.steps[axis]
    lost = _lost(f, tree, [axis])
    require_accuracy("the cumulative integral", lost, peak(found), tol, _CAUSE)
    return from_digits(f, found, lost + f.error * grid.lengths[axis])


@tg.serial_blas
def integral(f: F, axes: Sequence[int], tol: float) -> F | complex:
    """A function of the other variables, or a number if there are none."""
    grid, tree = f.grid, to_digits(f)
    axes = [checked_axis(grid, axis) for axis in axes]
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {axes} name a variable twice")
    lost = _lost(f, tree, axes)
    for axis in axes:
        tree = _total(f, _over_cells(f, tree, axis), [axis])
    volume = float(grid.lengths[axes].prod())
    # An integral may cancel to zero, so the scale is that of the integrand.
    require_accuracy("the integral", lost, max(peak(tree), f.rms * volume), tol, _CAUSE)
    kept = [axis for axis in range(len(grid.bounds)) if axis not in axes]
    if not kept:
        number: complex = tree.sum()
        return number
    tree = without(tree, [digit for axis in axes for digit in digits(axis, grid.bits)])
    names = {
        digit: Digit(new, digit.scale)
        for new, axis in enumerate(kept)
        for digit in digits(axis, grid.bits)
    }
    smaller = type(grid)(grid.bounds[kept], grid.bits, grid.layout, midpoints=grid.midpoints)
    return from_digits(replace(f, grid=smaller), tree.rename(names), lost + f.error * volume)


def _over_cells(f: Sampled, tree: tg.Tree, axis: int) -> tg.Tree:
    """The mean over each point's cell."""
    start = -0.5 if f.grid.midpoints else 0.0
    cores = quadrature(f.grid.bits, start, start + 1)
    return compressed(applied(tree, digits(axis, f.grid.bits), cores))


def _total(f: Sampled, tree: tg.Tree, axes: Sequence[int]) -> tg.Tree:
    for axis in axes:
        tree = each_site(tree, digits(axis, f.grid.bits), _SUM) * f.grid.steps[axis]
    return tree


def _lost(f: Sampled, tree: tg.Tree, axes: Sequence[int]) -> float:
    """What sampling may have taken from an integral over these axes."""
    parts = unresolved(tree, [digits(axis, f.grid.bits) for axis in axes], f.error)
    return sum(peak(_total(f, part, axes)) for part in parts)


def _earlier(bits: int) -> list[np.ndarray]:
    """The sum over all earlier points. A link says whether the input is known to be earlier."""
    core = np.zeros((2, 2, 2, 2))
    core[0, :, :, 0] = np.eye(2)
    core[0, 1, 0, 1] = 1
    core[1, :, :, 1] = 1
    return [core[:1], *[core] * (bits - 2), core[..., 1:]]
