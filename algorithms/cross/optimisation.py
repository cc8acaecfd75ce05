"""Global optima of a black box on a grid."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BudgetSpent, Function, on_coordinates, opened
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.objective import Objective
from tngraph.algorithms.cross.portfolio import Portfolio

_SEARCHED_BITS = 4  # to a site, in optimisation: fewer make batches too small to pay for a step
_MOST_IDLE = 20  # searches in a row that meet no new point


class _OptimumFields(NamedTuple):
    point: np.ndarray
    value: float
    evaluations: int = 0
    history: Sequence[dict[str, Any]] = ()


class Optimum(_OptimumFields, tg.io.Result):
    __slots__ = ()


def maximise(f: Function, dims: Sequence[int], *more: Any, **options: Any) -> Optimum:
    """The arguments are those of `minimise`. Minus infinity marks a point as not allowed."""
    return minimise(f, dims, *more, sign=-1, **options)


@tg.Iterations.interruptible()
@tg.repeatable()
def minimise(
    f: Function,
    dims: Sequence[int],
    max_evaluations: int = 100_000,
    seed: int | None = 0,
    *,
    start: Any = None,
    max_bond: int = 4,
    topology: Any = None,
    executor: Any = None,
    callback: tg.Callback | None = None,
    sign: int = 1,
    digits: int = 1,
) -> Optimum:
    """The least value of `sign * f` that TTOpt and local searches meet.

    A grid that fits `max_evaluations` is enumerated, so its optimum is exact.

    Args:
        f: as `tci` takes it. Infinity marks a point as not allowed.
        start: points to try first.
        digits: how many sites in a row are the digits of one variable, the highest first.
    """
    tg.linalg.check_limits(max_bond, 0.0)
    if not 1 <= max_evaluations < math.inf:
        raise ValueError(f"max_evaluations must be finite and at least 1, not {max_evaluations!r}")
    max_evaluations = int(max_evaluations)
    with opened(f, dims, executor, max_evaluations) as box:
        box.barred = sign * math.inf
        before, objective = len(box), Objective(box, sign, digits)

        def result() -> Optimum | None:
            if objective.least == math.inf:
                return None
            return Optimum(objective.point, sign * objective.least, len(box) - before, run.history)

        with tg.Iterations("minimise", max_evaluations + _MOST_IDLE, callback) as run:
            run.result = result
            searches = Portfolio(objective, max_bond, topology, seed).searches()
            if before:  # go on from the best value that the box holds
                held = objective.signed(box.values)
                objective.see(held.min(), box.points()[held.argmin()].astype(int))
            if start is not None:
                objective(objective.positions(_checked_points(start, box.dims)[:max_evaluations]))
            idle = 0
            for _, search in zip(run, searches, strict=False):
                known = len(box)
                with suppress(BudgetSpent):
                    search()
                idle = idle + 1 if len(box) == known else 0
                is_done = idle == _MOST_IDLE or not objective.room or len(box) == box.size
                run.record(is_done, value=sign * objective.least, evaluations=len(box) - before)
            if found := result():
                return found
        raise ValueError(
            f"no allowed point was met: the function gave {box.barred} at all {len(box):,} points. "
            "Give an allowed point as start, or narrow the grid"
        )


def _checked_points(start: Any, dims: list[int]) -> np.ndarray:
    points = np.atleast_2d(start)
    if points.shape[1:] != (len(dims),) or points.dtype.kind not in "iu" or not len(points):
        raise ValueError(f"start must be (n, {len(dims)}) integers, not {start!r}")
    if (outside := ((points < 0) | (points >= dims)).any(1)).any():
        raise ValueError(f"the start {points[outside][0].tolist()} is outside the dims {dims}")
    return points.astype(int)


def minimise_coordinates(
    grid: Grid, f: Callable[..., Any], *more: Any, start: Any = None, **options: Any
) -> Optimum:
    """`Quantics.minimise`."""
    ends = np.unique(np.r_[: grid.bits : _SEARCHED_BITS, grid.bits])
    radices, units = 2 ** np.diff(ends), 2 ** (grid.bits - ends[1:])
    dims = radices.tolist() * len(grid.bounds)
    coordinates = partial(_coordinates, grid.origin, grid.steps, units)
    if start is not None:
        positions = grid.cells(*np.reshape(start, (-1, len(grid.bounds))).T)
        start = (positions[:, :, None] // units % radices).reshape(-1, len(dims))

    def on_grid(found: Optimum) -> Optimum:
        return found._replace(point=coordinates(found.point)[:, 0])

    with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
        box = on_coordinates(f, coordinates, dims)
        return on_grid(minimise(box, dims, *more, start=start, digits=len(units), **options))


def _coordinates(origin: np.ndarray, steps: np.ndarray, units: np.ndarray, points: Any) -> Any:
    """From (n, sites) digits to (variables, n) coordinates."""
    positions = np.reshape(points, (-1, len(units))).astype(float) @ units
    return (origin + steps * positions.reshape(-1, len(origin))).T
