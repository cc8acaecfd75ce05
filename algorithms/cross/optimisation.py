"""Global optima of a black box on a grid, by TTOpt."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import (
    BlackBox,
    BudgetSpent,
    Function,
    on_coordinates,
    opened,
)
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.pivots import Pivots, entries, product

_SEARCHED_BITS = 4  # to a site, in optimisation: fewer make batches too small to pay for a step


class _OptimumFields(NamedTuple):
    point: np.ndarray
    value: float
    evaluations: int = 0
    history: Sequence[dict[str, Any]] = ()


class Optimum(_OptimumFields, tg.io.Result):
    __slots__ = ()


def maximise(f: Function, dims: Sequence[int], *more: Any, **options: Any) -> Optimum:
    """The arguments are those of `minimise`."""
    return minimise(f, dims, *more, sign=-1, **options)


@tg.Iterations.interruptible()
@tg.repeatable()
def minimise(
    f: Function,
    dims: Sequence[int],
    max_evaluations: int = 100_000,
    seed: int | None = 0,
    *,
    max_bond: int = 4,
    topology: Any = None,
    executor: Any = None,
    callback: tg.Callback | None = None,
    sign: int = 1,
) -> Optimum:
    """The least value of `sign * f` that TTOpt meets. `f` is as `tci` takes it."""
    tg.linalg.check_limits(max_bond, 0.0)
    with opened(f, dims, executor, max_evaluations) as box:
        before = len(box)

        def result() -> Optimum:
            return Optimum(search.point, sign * search.best, len(box) - before, run.history)

        with tg.Iterations("minimise", max_evaluations, callback) as run:
            search = _Search(box, sign, max_bond, topology, seed)
            run.result = result
            idle = 0
            for _ in run:
                known, best = len(box), search.best
                try:
                    search.sweep()
                except BudgetSpent:
                    break
                idle = idle + 1 if len(box) == known else 0
                if search.best == best:
                    search.scatter()
                run.record(idle > 20, value=sign * search.best, evaluations=len(box) - before)
            return result()


def minimise_coordinates(grid: Grid, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
    """`Quantics.minimise`."""
    ends = np.unique(np.r_[: grid.bits : _SEARCHED_BITS, grid.bits])
    dims = (2 ** np.diff(ends)).tolist() * len(grid.bounds)
    strides = np.kron(np.diag(grid.steps), 2.0 ** (grid.bits - ends[1:]))
    coordinates = partial(_affine, strides, grid.origin[:, None])

    def on_grid(found: Optimum) -> Optimum:
        return found._replace(point=coordinates(found.point)[:, 0])

    with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
        found = minimise(on_coordinates(f, coordinates, dims), dims, *more, **options)
        return on_grid(found)


def _affine(strides: np.ndarray, low: np.ndarray, points: Any) -> Any:
    return low + strides @ np.atleast_2d(points).T


def _as_it_is(one: np.ndarray) -> tg.linalg.Factors:
    """The frame's tensors are the number 1."""
    return tg.linalg.Factors(one, one)


class _Search:
    def __init__(self, box: BlackBox, sign: int, rank: int, topology: Any, seed: Any) -> None:
        self.box, self.sign, self.rank, self.random = box, sign, rank, np.random.default_rng(seed)
        # Only the pivots matter, so the tree is a bare frame for them.
        self.frame = tg.Tree.product([np.ones(1)] * len(box.dims), topology)
        self.leaf, self.best = cache(partial(Pivots.leaf, box)), math.inf
        self._see(box(points := box.random(1, self.random))[0], points[0])
        self.scatter()

    def scatter(self) -> None:
        """Begin again, from random points and the best."""

        def combine(node: int, incoming: list[Pivots], bond: Any) -> Pivots:
            rows = product(incoming)
            drawn = rows.take(self.random.permutation(len(rows.keys))[: self.rank - 1])
            return Pivots.of(self.box, self.point[None], rows.sites).extended(drawn)

        self.pivots = tg.Messages(self.frame, self.leaf, combine)

    def sweep(self) -> None:
        for block in tg.sweep(self.frame, 1):
            rows = product(self.pivots.into(block.behind))
            if block.ahead is None:  # the only node, so one column that holds no site
                columns = Pivots.of(self.box, self.point[None], rows.sites & False)
            else:
                columns = self.pivots[block.ahead]
            values = entries(self.box, rows, columns)
            row, column = divmod(int((self.sign * values).argmin()), values.shape[1])
            self._see(values[row, column], rows.points[row] + columns.points[column])
            if block.splits:
                bond = block.commit(block.tensor, _as_it_is).bond
                self.pivots[bond] = rows.take(self._promising(self.sign * values))

    def _promising(self, values: np.ndarray) -> np.ndarray:
        """Rows that span the block, once it is mapped so that its least values are its largest."""
        if len(values) <= self.rank:
            return np.arange(len(values))
        gaps = values - values.min()
        unit = np.partition(gaps.ravel(), self.rank)[self.rank] or gaps.max() or 1.0
        basis = tg.linalg.qr(np.exp(-gaps / unit) + 1e-100).left
        best = np.argsort(gaps.min(1))[: self.rank].tolist()
        rows = [best[0], *tg.linalg.maxvol(basis).rows.tolist(), *best]
        return np.array(list(dict.fromkeys(rows))[: self.rank])

    def _see(self, value: Any, point: np.ndarray) -> None:
        if self.box.dtype.kind == "c":
            raise TypeError("the function is complex, so it has no least value")
        if self.sign * value < self.best:
            self.best, self.point = float(self.sign * value), point
