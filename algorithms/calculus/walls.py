"""A smooth function that takes given values on a grid's boundary."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from tngraph.algorithms.convergence import inner_runs
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.quantics import GridFunction

Values = complex | Sequence[complex] | Callable[..., Any]
"""On a fixed boundary: a number; a function of the coordinates; or for one variable a pair."""
_TOL = 1e-11  # since it is then differentiated twice
_NUDGE, _JUMP = 1e-12, 1e-5  # a share of a length; of the largest value, over that distance


def are_zero(values: Values, periodic: bool) -> bool:
    """It raises if they are not, and the boundary is periodic."""
    is_zero = not callable(values) and not np.any(values)
    if periodic and not is_zero:
        raise ValueError("a periodic boundary takes no values")
    return is_zero


def lifted(like: GridFunction, values: Values) -> GridFunction:
    """On the grid and the topology of another function, where it is learned here."""
    bounds = like.grid.bounds
    if isinstance(values, GridFunction):
        algebra.require_one_grid(like, values)
        return values
    if callable(values):
        _refuse_jumps_at_corners(values, bounds)
        smooth = partial(_blended, values, bounds)
    elif np.shape(values) not in [(), (2,)][: 1 + (len(bounds) == 1)]:
        raise ValueError(
            "values must be a number, a function of the coordinates, or for one variable a pair, "
            f"not {values!r}"
        )
    elif not np.isfinite(values).all():
        raise ValueError(f"values must be finite, not {values!r}")
    else:
        ends = np.broadcast_to(values, 2)
        smooth = partial(_blended, lambda x, *_: np.where(x == bounds[0, 0], *ends), bounds)
    with inner_runs():
        return like.grid.with_layout("branches").interpolate(smooth, _TOL)


def _blended(values: Callable[..., Any], bounds: np.ndarray, *coordinates: np.ndarray) -> Any:
    """Coons' patch, which asks only for values on the boundary: the linear interpolants between
    opposite faces, less what they share on edges, and so on."""
    total = 0
    for sides in product((None, 0, 1), repeat=len(bounds)):
        fixed = [axis for axis, side in enumerate(sides) if side is not None]
        places, weight = list(coordinates), (-1) ** (len(fixed) + 1)
        for axis in fixed:
            wall, (low, high) = bounds[axis, sides[axis]], bounds[axis]
            weight = weight * (1 - abs(coordinates[axis] - wall) / (high - low))
            places[axis] = np.full_like(coordinates[axis], wall)
        if fixed:
            total = total + weight * np.asarray(values(*places))
    return total


def _refuse_jumps_at_corners(values: Callable[..., Any], bounds: np.ndarray) -> None:
    """No grid point need lie on a corner or an edge, so nothing else would show such a jump."""
    marks = np.array(list(product(*np.linspace(bounds[:, 0], bounds[:, 1], 3).T)))
    walls = ((marks == bounds[:, 0]) | (marks == bounds[:, 1])).sum(1)
    corners = marks[walls > 1]
    if not len(corners):
        return
    largest = np.max(np.abs(values(*marks[walls > 0].T)))
    for axis, (low, high) in enumerate(bounds):
        near = corners.copy()
        nudge = max(_NUDGE * (high - low), np.spacing(max(-low, high)))
        near[:, axis] = corners[:, axis].clip(low + nudge, high - nudge)
        jumps = np.abs(np.subtract(values(*near.T), values(*corners.T)))
        if jumps.max() > _JUMP * largest:
            raise ValueError(
                f"the boundary values jump at {corners[jumps.argmax()].tolist()}, where no "
                "solution is accurate at every point: smooth them"
            )
