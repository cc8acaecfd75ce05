"""Functions of real variables, learned and held as trees on a quantics grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.cross.black_box import on_coordinates
from tngraph.algorithms.cross.fourier import transformed
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.interpolation import Alternatives, Cross, tci
from tngraph.algorithms.cross.optimisation import Optimum, extremes, minimise_coordinates
from tngraph.algorithms.saving import Saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TOL = 1e-13  # to which the results of arithmetic are compressed
_MOST_PRODUCT_BOND = 256  # past which a product is interpolated, since its exact form is too large


class Quantics(Grid):
    """The points low + (high - low) * j / 2**bits of each variable.

    Args:
        bounds: (low, high), or a list of those.
        layout: "interleaved" for a chain of all the variables' bits, by scale; "fused" for one
            site to each scale; "branches" for a branch of the tree to each variable.
    """

    @tg.Iterations.interruptible()
    def interpolate(
        self, f: Callable[..., Any], tol: float = 1e-10, start: Any = None, **options: Any
    ) -> "GridFunction":
        """Learn `f(x)`, `f(x, y)` and so on, which takes and gives arrays.

        `start` is a list of places that must not be missed, or a `GridFunction` to go on from.
        The options are those of `tci`.
        """
        if isinstance(start, GridFunction):
            start = start.tree
        elif start is not None:
            start = self.points(*np.reshape(start, (-1, len(self.bounds))).T)
        box = on_coordinates(f, self.coordinates, self.dims, vectors=True)
        box.lattice = self.lattice
        topology = self.topology
        if topology is None and self.layout == "auto" and len(self.bounds) > 1:
            topology = Alternatives([self._branches(), "chain"])

        def on_grid(found: Cross) -> GridFunction:
            return GridFunction(self, found.tree, found)

        with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
            found = tci(box, self.dims, tol, topology=topology, start=start, **options)
            return on_grid(found)

    @tg.Iterations.interruptible()
    def minimise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        """By TTOpt, with the options of `minimise`. The point is given as coordinates."""
        return minimise_coordinates(self, f, *more, **options)

    def maximise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        return self.minimise(f, *more, sign=-1, **options)


@dataclass(frozen=True, eq=False)
class GridFunction(Saved):
    grid: Quantics
    tree: tg.Tree
    cross: Cross | None = None
    """How it was learned, with its error, unless it was derived or loaded."""

    __array_priority__ = 100

    def __call__(self, *coordinates: Any) -> Any:
        """At the nearest points of the grid. The arguments broadcast."""
        self._refuse_gradients()
        values = self.tree.backend.to_host(self.tree.evaluate(self.grid.points(*coordinates)))
        return values.reshape(np.broadcast(*coordinates).shape)[()]

    def integrate(self) -> Any:
        """The sum over the grid, times a cell's volume."""
        self._refuse_gradients()
        means = {site: np.full(size, 1 / size) for site, size in self.tree.dims.items()}
        return self.tree.sum(means) * math.prod(np.diff(self.grid.bounds)[:, 0].tolist())

    def extremes(self, beam: int = 4096) -> tuple[Optimum, Optimum]:
        """The least value and the greatest, with their coordinates."""
        least, greatest = (
            found._replace(point=self.grid.coordinates(found.point)[:, 0])
            for found in extremes(self.tree, beam)
        )
        return least, greatest

    def _refuse_gradients(self) -> None:
        refuse_gradients("a GridFunction", self.tree)

    # Arithmetic

    def __add__(self, other: Any) -> "GridFunction":
        return GridFunction(self.grid, (self.tree + self._alike(other)).compress(tol=_TOL)[0])

    @tg.Iterations.interruptible()
    def __mul__(self, other: Any) -> "GridFunction":
        self._refuse_gradients()
        if isinstance(other, Number):
            return GridFunction(self.grid, self.tree * other)  # type: ignore[operator]
        tree = self._alike(other)
        if self.tree.max_bond * tree.max_bond <= _MOST_PRODUCT_BOND:
            return GridFunction(self.grid, (self.tree * tree).compress(tol=_TOL)[0])
        tol = max(f.cross.error if f.cross else 0 for f in (self, other))
        return self.grid.interpolate(
            lambda *at: self(*at) * other(*at), min(max(tol, 1e-12), 1e-6), start=self + other
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "GridFunction":
        return self * -1

    def __sub__(self, other: Any) -> "GridFunction":
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> "GridFunction":
        return (-self).__add__(other)

    def _alike(self, other: Any) -> tg.Tree:
        self._refuse_gradients()
        if not isinstance(other, GridFunction):
            refuse_gradients("a GridFunction", other)
            return self._waves(np.zeros(len(self.grid.bounds))) * other  # type: ignore[no-any-return]
        other._refuse_gradients()
        ours, theirs = self.grid, other.grid
        same = (ours.bits, ours.layout, ours.dims) == (theirs.bits, theirs.layout, theirs.dims)
        if not (same and (ours.steps / 4 >= abs(ours.bounds - theirs.bounds).T).all()):
            raise ValueError(f"the functions are on different grids: {ours} and {theirs}")
        return other.tree

    # Fourier transforms

    @tg.Iterations.interruptible()
    def fft(self, inverse: bool = False) -> "GridFunction":
        """What `numpy.fft.fftn` or `ifftn` gives, as a function of the integer frequencies."""
        self._refuse_gradients()
        count, size = len(self.grid.bounds), 2**self.grid.bits
        found = self._summed([(0, size)] * count, 1 if inverse else -1)
        return found * float(size) ** -count if inverse else found

    @tg.Iterations.interruptible()
    def fourier(self, inverse: bool = False) -> "GridFunction":
        """The integral of f(x) exp(-2 pi i k x), as a function of k, on a grid centred on 0.

        With `inverse` the sign is +, and a transform returns to the grid that it came from.
        """
        self._refuse_gradients()
        grid, sign = self.grid, 1 if inverse else -1
        ours, theirs = grid.bounds[:, 0] / np.diff(grid.bounds)[:, 0], grid.dual
        shifted = GridFunction(grid, self.tree * self._waves(sign * theirs))
        found = shifted._summed((theirs[:, None] + [0, 1]) / grid.steps[:, None], sign)
        found.grid.dual = ours
        turns = sum(Fraction(a) * Fraction(b) for a, b in zip(ours, theirs, strict=True))
        phase = np.exp(sign * 2j * np.pi * float(turns * 2**grid.bits % 1))
        tree = found.tree * found._waves(sign * ours) * phase
        for step in grid.steps:
            tree = tree * step
        return GridFunction(found.grid, tree)

    def _summed(self, bounds: Any, sign: int) -> "GridFunction":
        tree, grid = self.tree, Quantics(bounds, self.grid.bits, self.grid.layout)
        for sites, shifts in zip(grid.sites.tolist(), grid.shifts.tolist(), strict=True):
            tree = transformed(tree, sites, shifts[0], sign, _TOL)
        reverse = dict(
            zip(*(s.ravel().tolist() for s in (grid.sites, grid.sites[:, ::-1])), strict=True)
        )
        tensors = [tensor.rename(reverse) for tensor in tree.tensors]
        tree = tg.Tree(tensors, tree.sites, tree.centre, tree.exponent)
        grid.topology = tree.topology
        return GridFunction(grid, tree)

    def _waves(self, turns: np.ndarray) -> tg.Tree:
        """exp(2 pi i turns . j), where j counts the grid's points along each variable."""
        vectors: list[Any] = [np.ones(size) for size in self.grid.dims]
        for rate, sites, shifts in zip(turns, self.grid.sites, self.grid.shifts, strict=True):
            for bit, site in enumerate(sites[::-1] if rate else ()):
                ones = np.arange(len(vectors[site])) >> shifts[0] & 1
                vectors[site] = vectors[site] * np.exp(2j * np.pi * (rate * 2**bit % 1) * ones)
        return tg.Tree.product(vectors, self.tree.topology).to(self.tree.backend)

    # Pictures and files

    def plot(self, axes: "Axes | None" = None, bounds: Any = None) -> "Figure":
        """A curve or a map of the real part, over `bounds` or the whole grid."""
        window = self.grid.bounds if bounds is None else np.atleast_2d(bounds)
        if len(window) > 2:
            raise ValueError(f"a plot shows one or two variables, not {len(window)}")
        axes = axes or tg.new_axes()
        lines = [np.linspace(a, b, 4096 if len(window) == 1 else 400) for a, b in window]
        values = self(*np.meshgrid(*lines)).real
        if len(window) == 1:
            axes.plot(lines[0], values)
        else:
            extent = tuple(window.ravel())
            image = axes.imshow(values, origin="lower", extent=extent, aspect="auto")
            axes.figure.colorbar(image, ax=axes)
        return axes.figure  # type: ignore[return-value]

    def _fields(self) -> dict[str, Any]:
        grid = [self.grid.bounds, self.grid.bits, self.grid.layout]
        return {"grid": grid, "dual": self.grid.dual, "tree": self.tree}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "GridFunction":
        grid = Quantics(*fields["grid"])
        grid.dual, grid.topology = fields["dual"], fields["tree"].topology
        return cls(grid, fields["tree"])
