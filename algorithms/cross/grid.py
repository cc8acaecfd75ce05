"""Grids of 2**bits points along each variable, with the binary digits as a tree's sites."""

import operator
from typing import Any

import numpy as np

import tngraph as tg

_MOST_BITS, _MOST_FUSED = 52, 10


def checked_bounds(bounds: Any) -> np.ndarray:
    table = np.atleast_2d(np.array(bounds, float))
    if table.shape[1:] != (2,) or not (table.size and np.isfinite(table).all()):
        raise ValueError(f"bounds must be a finite (low, high) for each variable, not {bounds!r}")
    if (empty := table[:, 0] >= table[:, 1]).any():
        raise ValueError(f"variable {empty.argmax()} has the bounds {table[empty][0].tolist()}")
    return table


class Grid:
    """A grid's points and their digits. `Quantics` adds what is learned on it."""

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
        self.origin = self.bounds[:, 0]
        """The coordinates of the first point."""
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
        return np.asarray(self.origin[:, None] + self.steps[:, None] * places)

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
