"""Grids of 2**bits points along each variable, with the binary digits as a tree's sites."""

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BlackBox
from tngraph.algorithms.cross.interpolation import Cross, tci
from tngraph.algorithms.cross.optimisation import Optimum, minimise

if TYPE_CHECKING:
    from tngraph.algorithms.cross.functions import GridFunction

_MOST_BITS, _MOST_FUSED = 52, 10
_SEARCHED_BITS = 4  # to a site, in optimisation: fewer make batches too small to pay for a step


def checked_bounds(bounds: Any) -> np.ndarray:
    table = np.atleast_2d(np.array(bounds, float))
    if table.shape[1:] != (2,) or not (table.size and np.isfinite(table).all()):
        raise ValueError(f"bounds must be a finite (low, high) for each variable, not {bounds!r}")
    if (empty := table[:, 0] >= table[:, 1]).any():
        raise ValueError(f"variable {empty.argmax()} has the bounds {table[empty][0].tolist()}")
    return table


class Quantics:
    """The points low + (high - low) * j / 2**bits of each variable.

    Args:
        bounds: (low, high), or a list of those.
        layout: "interleaved" for a chain of all the variables' bits, by scale; "fused" for one
            site to each scale; "branches" for a branch of the tree to each variable.
    """

    def __init__(self, bounds: Any, bits: int = 30, layout: str = "interleaved") -> None:
        self.bounds, self.bits, self.layout = checked_bounds(bounds), operator.index(bits), layout
        if not 1 <= bits <= _MOST_BITS:
            raise ValueError(f"bits must be from 1 to {_MOST_BITS}, as float64 has, not {bits}")
        if layout not in ("interleaved", "fused", "branches"):
            raise ValueError(f"layout must be 'interleaved', 'fused' or 'branches', not {layout!r}")
        count, fused = len(self.bounds), layout == "fused"
        if fused and count > _MOST_FUSED:
            raise ValueError(f"at most {_MOST_FUSED} variables can be fused, not {count}")
        variable, scale = np.indices((count, bits))
        self.sites = scale if fused else scale * count + variable
        """For each variable, the site of each of its bits, the highest first."""
        self.shifts = variable * fused
        """Which bit of that site it is."""
        self.dims = [2**count] * bits if fused else [2] * (count * bits)
        self.steps = np.diff(self.bounds)[:, 0] / 2**bits
        self._values = np.kron(2.0 ** np.arange(bits)[::-1], np.eye(count))
        self.topology = self._branches() if layout == "branches" else None
        self.dual = np.full(count, -0.5)
        """Where the grid of a Fourier transform begins, as a share of its length."""

    def __repr__(self) -> str:
        return f"Quantics({self.bounds.tolist()}, {self.bits}, {self.layout!r})"

    def _branches(self) -> tg.Topology:
        import networkx as nx

        graph = nx.path_graph(self.sites[:, 0].tolist())
        for sites in self.sites.tolist():
            nx.add_path(graph, sites)
        return tg.topologies.from_networkx(graph, len(self.dims))

    def coordinates(self, points: Any) -> np.ndarray:
        """From (n, sites) integers to (variables, n) coordinates."""
        bits, count = np.atleast_2d(points), len(self.bounds)
        if self.layout == "fused":
            bits = (bits[:, :, None] >> np.arange(count) & 1).reshape(-1, count * self.bits)
        places = self._values @ bits.T
        return np.asarray(self.bounds[:, :1] + self.steps[:, None] * places)

    def points(self, *coordinates: Any) -> np.ndarray:
        """From each variable's coordinates to the nearest points, as (n, sites) integers."""
        if len(coordinates) != len(self.bounds):
            raise ValueError(f"there are {len(self.bounds)} variables, not {len(coordinates)}")
        columns = [np.ravel(values) for values in np.broadcast_arrays(*coordinates)]
        points = np.zeros((len(self.dims), len(columns[0])), np.min_scalar_type(-max(self.dims)))
        for at, (values, (low, high)) in enumerate(zip(columns, self.bounds, strict=True)):
            if len(outside := values[~((low <= values) & (values <= high))]):
                raise ValueError(f"variable {at} is {outside[0]}, outside [{low}, {high}]")
            places = np.rint((values - low) / self.steps[at]).clip(0, 2**self.bits - 1).astype(int)
            for bit, site in enumerate(self.sites[at, ::-1]):
                points[site] += (places >> bit & 1) << self.shifts[at, 0]
        return points.T

    @tg.Iterations.interruptible()
    def interpolate(
        self, f: Callable[..., Any], tol: float = 1e-10, start: Any = None, **options: Any
    ) -> "GridFunction":
        """Learn `f(x)`, `f(x, y)` and so on, which takes and gives arrays.

        `start` is a list of places that must not be missed, or a `GridFunction` to go on from.
        The options are those of `tci`.
        """
        from tngraph.algorithms.cross.functions import GridFunction

        if isinstance(start, GridFunction):
            start = start.tree
        elif start is not None:
            start = self.points(*np.reshape(start, (-1, len(self.bounds))).T)
        box = _boxed(f, self.coordinates, self.dims)

        def on_grid(found: Cross) -> GridFunction:
            return GridFunction(self, found.tree, found)

        with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
            found = tci(box, self.dims, tol, topology=self.topology, start=start, **options)
            return on_grid(found)

    @tg.Iterations.interruptible()
    def minimise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        """By TTOpt, with the options of `minimise`. The point is given as coordinates."""
        ends = np.unique(np.r_[: self.bits : _SEARCHED_BITS, self.bits])
        dims = (2 ** np.diff(ends)).tolist() * len(self.bounds)
        strides = np.kron(np.diag(self.steps), 2.0 ** (self.bits - ends[1:]))
        coordinates = partial(_affine, strides, self.bounds[:, :1])

        def on_grid(found: Optimum) -> Optimum:
            return found._replace(point=coordinates(found.point)[:, 0])

        with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
            found = minimise(_boxed(f, coordinates, dims), dims, *more, **options)
            return on_grid(found)

    def maximise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        return self.minimise(f, *more, sign=-1, **options)


def _boxed(f: Callable[..., Any], coordinates: Callable[[Any], Any], dims: list[int]) -> BlackBox:
    if isinstance(f, BlackBox):
        return f
    return BlackBox(partial(_spread, f, coordinates), dims, describe=partial(_place, coordinates))


# Functions of the module, unlike closures, can be sent to other processes.


def _spread(f: Callable[..., Any], coordinates: Callable[[Any], Any], points: Any) -> Any:
    return f(*coordinates(points))


def _place(coordinates: Callable[[Any], Any], point: Any) -> Any:
    return coordinates(point).ravel().tolist()


def _affine(strides: np.ndarray, low: np.ndarray, points: Any) -> Any:
    return low + strides @ np.atleast_2d(points).T
