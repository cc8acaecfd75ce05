"""Grids of 2**bits points along each variable, with the binary digits as a tree's sites."""

import operator
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.lattice import Digits

_MOST_BITS, _MOST_FUSED = 52, 10
_LAYOUTS = "auto", "interleaved", "fused", "branches"


def checked_bounds(bounds: Any) -> np.ndarray:
    table = np.atleast_2d(np.array(bounds, float))
    if table.shape[1:] != (2,) or not (table.size and np.isfinite(table).all()):
        raise ValueError(f"bounds must be a finite (low, high) for each variable, not {bounds!r}")
    if (empty := table[:, 0] >= table[:, 1]).any():
        found = table[empty][0].tolist()
        raise ValueError(
            f"variable {empty.argmax()} has the bounds {found}; low must be under high"
        )
    return table


class Grid:
    """A grid's points and their digits. `Quantics` adds what is learned on it."""

    def __init__(
        self, bounds: Any, bits: int = 30, layout: str = "auto", *, midpoints: bool = False
    ) -> None:
        self.bounds, self.bits, self.layout = checked_bounds(bounds), operator.index(bits), layout
        if not 1 <= bits <= _MOST_BITS:
            raise ValueError(f"bits must be from 1 to {_MOST_BITS}, as float64 has, not {bits}")
        if layout not in _LAYOUTS:
            raise ValueError(f"layout must be one of {_LAYOUTS}, not {layout!r}")
        self.midpoints = bool(midpoints)
        count, fused = len(self.bounds), layout == "fused"
        if fused and count > _MOST_FUSED:
            raise ValueError(f"at most {_MOST_FUSED} variables can be fused, not {count}")
        variable, scale = np.indices((count, bits))
        self.sites = scale if fused else scale * count + variable
        """For each variable, the site of each of its bits, the highest first."""
        self.shifts = variable * fused
        """Which bit of that site it is."""
        self.dims = [2**count] * bits if fused else [2] * (count * bits)
        self.lengths = np.diff(self.bounds)[:, 0]
        self.steps = self.lengths / 2**bits
        self.origin = self.bounds[:, 0] + self.midpoints * self.steps / 2
        """The coordinates of the first point."""
        last = self.origin + (2**bits - 1) * self.steps
        if midpoints and ((self.origin <= self.bounds[:, 0]) | (last >= self.bounds[:, 1])).any():
            raise ValueError(f"with {bits} bits, float64 rounds a midpoint onto a bound: use fewer")
        self.lattice = Digits(count, self.bits, fused)
        self.topology = self.branches() if layout == "branches" else None
        self.dual = np.full(count, -0.5)
        """Where the grid of a Fourier transform begins, as a share of its length."""
        self.dual_midpoints = False
        self.holds_frequencies = False
        """Whether it is the grid of a Fourier transform."""

    def __repr__(self) -> str:
        midpoints = ", midpoints=True" * self.midpoints
        return f"Quantics({self.bounds.tolist()}, {self.bits}, {self.layout!r}{midpoints})"

    def branches(self) -> tg.Topology:
        """A chain of each variable's bits, and one that joins the highest bits."""
        legs: list[list[Any]] = [[site] for site in range(len(self.dims))]
        for path in (self.sites[:, 0], *self.sites):
            for first, second in pairwise(path):
                bond = tg.Bond()
                legs[first].append(bond)
                legs[second].append(bond)
        return tg.Topology(legs, range(len(self.dims)))

    def with_layout(self, layout: str) -> Self:
        """The same points."""
        other = type(self)(self.bounds, self.bits, layout, midpoints=self.midpoints)
        other.dual, other.dual_midpoints = self.dual, self.dual_midpoints
        other.holds_frequencies = self.holds_frequencies
        return other

    def waves(self, turns: Sequence[Fraction | int], like: tg.Tree) -> tg.Tree:
        """exp(2 pi i turns . j), where j counts the points along each variable, with the topology
        and back end of another tree."""
        vectors: list[Any] = [np.ones(size) for size in self.dims]
        for rate, sites, shifts in zip(turns, self.sites, self.shifts, strict=True):
            for bit, site in enumerate(sites[::-1] if rate else ()):
                ones = np.arange(len(vectors[site])) >> shifts[0] & 1
                vectors[site] = vectors[site] * np.exp(2j * np.pi * float(rate * 2**bit % 1) * ones)
        return tg.Tree.product(vectors, like.topology).to(like.backend)

    def has_points_of(self, other: "Grid") -> bool:
        """To within rounding."""
        same_size = (self.bits, len(self.bounds)) == (other.bits, len(other.bounds))
        if not same_size or self.midpoints != other.midpoints:
            return False
        return bool((self.steps / 4 >= abs(self.bounds - other.bounds).T).all())

    def coordinates(self, points: Any) -> np.ndarray:
        """From (n, sites) integers to (variables, n) coordinates."""
        cells = self.lattice.cells(np.atleast_2d(points))
        return np.asarray(self.origin[:, None] + self.steps[:, None] * cells.T)

    def points(self, *coordinates: Any) -> np.ndarray:
        """From each variable's coordinates to the nearest points, as (n, sites) integers."""
        return self.lattice.points(self.cells(*coordinates))

    def cells(self, *coordinates: Any) -> np.ndarray:
        """The same, as (n, variables) counts of steps from the first point."""
        if len(coordinates) != len(self.bounds):
            raise ValueError(f"there are {len(self.bounds)} variables, not {len(coordinates)}")
        places = np.array([np.ravel(values) for values in np.broadcast_arrays(*coordinates)])
        for at, (values, (low, high)) in enumerate(zip(places, self.bounds, strict=True)):
            if len(outside := values[~((low <= values) & (values <= high))]):
                raise ValueError(f"variable {at} is {outside[0]}, outside [{low}, {high}]")
        cells = np.rint((places.T - self.origin) / self.steps)
        return np.asarray(cells.clip(0, 2**self.bits - 1), np.int64)
