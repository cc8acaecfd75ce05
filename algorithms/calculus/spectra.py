"""Functions as Fourier series, on branches. A fixed boundary becomes a mirror."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.digits import Digit, applied, digits, each_site, without
from tngraph.algorithms.calculus.stencils import interpolation, moved
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.arithmetic import added, compressed
from tngraph.algorithms.cross.fourier import TRANSFORM_TOL, transformed
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.sampled import F, require_function

_MOST_MOVED_BOND = 128
_FLIP = [[0, 1], [1, 0]]


def on_branches(f: F) -> F:
    """On a chain of several variables, a transform would pass through very large bonds."""
    require_function(f)
    if len(f.grid.bounds) == 1 or f.layout == "branches":
        return f
    grid = f.grid if f.grid.layout == "auto" else f.grid.with_layout("auto")
    found = algebra.relearned(f, grid, grid.branches(), max_bond=_MOST_MOVED_BOND)
    if found.reason not in algebra.AS_GOOD_AS_IT_GETS:
        raise ValueError(
            f"on a branch for each variable this function needs bonds over {_MOST_MOVED_BOND}, as "
            "a jump or a narrow ridge along a curve does: smooth it, or use fewer bits"
        )
    return replace(algebra.from_cross(f, found, f.uncertainty), grid=grid)


def is_periodic(boundary: str) -> bool:
    if boundary not in ("fixed", "periodic"):
        raise ValueError(f'boundary must be "fixed" or "periodic", not {boundary!r}')
    return boundary == "periodic"


class Torus(NamedTuple):
    """One period of a function: its grid, or twice that along each variable.

    The doubling is one more digit, of scale -1, which shares the node of the highest.
    """

    grid: Grid
    periodic: bool

    @property
    def axes(self) -> range:
        return range(len(self.grid.bounds))

    @property
    def bits(self) -> int:
        return self.grid.bits + (not self.periodic)

    @property
    def wavenumbers(self) -> np.ndarray:
        """Of the first mode along each variable."""
        return np.asarray((2 if self.periodic else 1) * np.pi / self.grid.lengths)

    @property
    def least_decay(self) -> float:
        """The least |k|**2 that the boundary allows."""
        return 0.0 if self.periodic else float((self.wavenumbers**2).sum())

    def digits(self, axis: int) -> list[Digit]:
        """The highest first. In a spectrum they hold the frequency's digits, the lowest first."""
        return [Digit(axis, scale) for scale in range(self.grid.bits - self.bits, self.grid.bits)]

    def padded(self, tree: tg.Tree) -> tg.Tree:
        """With zeros beyond the upper bounds."""
        for axis in () if self.periodic else self.axes:
            tree = _in_half(tree, axis, 0)
        return tree

    def mirrored(self, tree: tg.Tree, odd: bool = True) -> tg.Tree:
        """With its images in the walls."""
        bits = self.grid.bits
        for axis in () if self.periodic else self.axes:
            sites, image = digits(axis, bits), tree
            # Without midpoints, the image begins on the upper wall, where the grid has no point.
            if odd and not self.grid.midpoints:
                image = compressed(moved(tree, sites, -1))
                tree = compressed(moved(image, sites, 1))
            elif not self.grid.midpoints:
                image = compressed(applied(tree, sites, interpolation(bits, 1.0)))
            image = each_site(image, sites, _FLIP) * (-1 if odd else 1)
            tree = added(_in_half(tree, axis, 0), _in_half(image, axis, 1))
        return tree

    def spectrum(self, tree: tg.Tree, tol: float = TRANSFORM_TOL) -> tg.Tree:
        """The coefficients of the series, whose phases are those at the first point."""
        for axis in self.axes:
            tree = transformed(tree, self.digits(axis), 0, -1, tol) * 2.0**-self.bits
        return tree

    def series(self, spectrum: tg.Tree, tol: float = TRANSFORM_TOL) -> tg.Tree:
        tree = spectrum
        for axis in self.axes:
            tree = transformed(tree, self.digits(axis)[::-1], 0, 1, tol)
        return tree

    def on_grid(self, tree: tg.Tree) -> tg.Tree:
        """The part within the bounds."""
        return without(tree, [Digit(axis, -1) for axis in self.axes])


def _in_half(tree: tg.Tree, axis: int, half: int) -> tg.Tree:
    """In one half of a variable that is twice as long."""
    node, top = tree.above[Digit(axis, 0)], Digit(axis, -1)
    tensors = list(tree.tensors)
    tensors[node] = tg.contract(tensors[node], tg.Tensor(np.eye(2)[half], [top]))
    return tg.Tree(tensors, [*tree.sites, top], tree.centre, tree.exponent)
