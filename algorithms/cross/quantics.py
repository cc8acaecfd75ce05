"""Functions of real variables, learned and held as trees on a quantics grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus import convolution, derivatives, integrals, shifts
from tngraph.algorithms.cross import fourier, plotting
from tngraph.algorithms.cross.arithmetic import mean
from tngraph.algorithms.cross.black_box import on_coordinates
from tngraph.algorithms.cross.extremes import extremes
from tngraph.algorithms.cross.features import greatest_cell
from tngraph.algorithms.cross.grid import Grid, checked_bounds
from tngraph.algorithms.cross.interpolation import Alternatives, Cross, tci
from tngraph.algorithms.cross.operands import Operand
from tngraph.algorithms.cross.optimisation import Optimum, minimise_coordinates
from tngraph.algorithms.cross.sampled import TOL
from tngraph.algorithms.cross.uncertainty import Uncertainty
from tngraph.algorithms.saving import Saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Quantics(Grid):
    """The points low + (high - low) * j / 2**bits of each variable.

    Args:
        bounds: (low, high), or a list of those.
        layout: "interleaved" for a chain of all the variables' bits, by scale; "fused" for one
            site to each scale; "branches" for a branch of the tree to each variable; "auto" for
            "branches" or "interleaved", whichever suits each function.
        midpoints: use j + 1/2, so that no point lies on a bound.
    """

    @tg.Iterations.interruptible()
    def interpolate(
        self, f: Callable[..., Any], tol: float = 1e-10, start: Any = None, **options: Any
    ) -> "GridFunction":
        """Learn `f(x)`, `f(x, y)` and so on, which takes (n,) arrays, and gives (n,) or (n, k).

        `start` is a list of places that must not be missed, or a `GridFunction` to go on from.
        The options are those of `tci`.
        """
        if isinstance(start, GridFunction | Cross):
            start = start.tree
        elif start is not None and not isinstance(start, tg.Tree):
            start = self.points(*np.reshape(start, (-1, len(self.bounds))).T)
        box = on_coordinates(f, self.coordinates, self.dims, vectors=True)
        if box.dims == self.dims:
            box.lattice = self.lattice
        topology: Any = self.topology
        if topology is None and self.layout == "auto" and len(self.bounds) > 1:
            topology = Alternatives([self.branches(), "chain"])

        def on_grid(found: Cross) -> GridFunction:
            return GridFunction(self, found.tree, found)

        with tg.Iterations.interruptible(lambda found: found and on_grid(found)):
            found = tci(box, self.dims, tol, topology=topology, start=start, **options)
            return on_grid(found)

    @tg.Iterations.interruptible()
    def minimise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        """With the options of `minimise`. The point is given as coordinates."""
        return minimise_coordinates(self, f, *more, **options)

    def maximise(self, f: Callable[..., Any], *more: Any, **options: Any) -> Optimum:
        return self.minimise(f, *more, sign=-1, **options)


@dataclass(frozen=True, eq=False)
class GridFunction(Operand, Saved):
    """A function on a `Quantics` grid. It takes `+`, `-`, `*`, `/`, `**`, `abs` and NumPy's ufuncs.

    A method with a `tol` raises `ValueError` if its error may pass that share of its largest value.
    """

    grid: Quantics

    @property
    def components(self) -> tuple["GridFunction", ...]:
        """Of a function that gives vectors, each as a function. Any other has only itself."""
        if not self.is_vector:
            return (self,)
        tree, (*sites, component) = self.tree, self.tree.sites
        found = []
        for number in range(tree.size(component)):
            tensors = [tensor.select({component: number}) for tensor in tree.tensors]
            part = tg.Tree(tensors, sites, tree.centre, tree.exponent)
            found.append(self.derived(part, self.uncertainty))
        return tuple(found)

    def __call__(self, *coordinates: Any) -> Any:
        """At the nearest points of the grid. The arguments broadcast, and components come last."""
        if self.is_vector:
            return np.stack([part(*coordinates) for part in self.components], axis=-1)
        self.check()
        values = self.tree.backend.to_host(self.tree.evaluate(self.grid.points(*coordinates)))
        return values.reshape(np.broadcast(*coordinates).shape)[()]

    def integrate(self, axis: int | Sequence[int] | None = None, tol: float = TOL) -> Any:
        """The sum over the grid, times a cell's volume; or the integral over one axis or several,
        to eighth order in the step, as a function of any other variables."""
        if axis is not None:
            return integrals.integral(self, np.ravel(axis).tolist(), tol)
        if self.is_vector:
            return np.array([part.integrate() for part in self.components])
        self.check()
        return mean(self.tree) * math.prod(self.grid.lengths.tolist())

    @tg.Iterations.interruptible()
    def extremes(self, beam: int = 4096) -> tuple[Optimum, Optimum]:
        """The least value and the greatest, with their coordinates."""
        self.check()
        least, greatest = extremes(self.tree, beam)
        return self._placed(least, -1), self._placed(greatest, 1)

    def _placed(self, found: Optimum, sign: int) -> Optimum:
        """At its coordinates. A beam goes by weight, so it may miss a narrow peak; and on branches
        it fixes one variable before it has seen the next, so it may end on the wrong hill."""
        grid, tree = self.grid, self.tree.to("numpy")
        guess = grid.lattice.cells(found.point[None])
        (point,) = grid.lattice.points(greatest_cell(grid, tree * sign, guess)[None])
        value = tree.evaluate([point]).item()
        return found._replace(point=grid.coordinates(point)[:, 0], value=value)

    # Calculus

    @tg.Iterations.interruptible()
    def derivative(self, axis: int = 0, order: int = 1, tol: float = TOL) -> "GridFunction":
        """Along one variable, at the scale where the function is resolved."""
        return derivatives.derivative(self, axis, order, tol)

    @tg.Iterations.interruptible()
    def cumulative(self, axis: int = 0, tol: float = TOL) -> "GridFunction":
        """The integral along one variable, from its lower bound to each point."""
        return integrals.cumulative(self, axis, tol)

    @tg.Iterations.interruptible()
    def shift(
        self, distance: Any, axis: int = 0, periodic: bool = False, tol: float = TOL
    ) -> "GridFunction":
        """f(x - distance) along one axis, or with a distance for each variable. Beyond its bounds
        the function is zero, unless it is periodic."""
        return shifts.shifted(self, distance, axis, periodic, tol)

    @tg.Iterations.interruptible()
    def convolve(
        self, other: "GridFunction", periodic: bool = False, tol: float = TOL
    ) -> "GridFunction":
        """The integral of f(y) other(x - y) over y. Beyond their bounds both functions are zero,
        unless they are periodic."""
        return convolution.convolved(self, other, periodic, tol)

    @tg.Iterations.interruptible()
    def fft(self, inverse: bool = False) -> "GridFunction":
        """What `numpy.fft.fftn` or `ifftn` gives, as a function of the integer frequencies."""
        self.check()
        return fourier.discrete(self, inverse)

    @tg.Iterations.interruptible()
    def fourier(self, inverse: bool = False) -> "GridFunction":
        """The integral of f(x) exp(-2 pi i k x), as a function of k, on a grid centred on 0.

        With `inverse` the sign is +, and a transform returns to the grid that it came from.
        """
        self.check()
        return fourier.continuous(self, inverse)

    # Pictures and files

    def plot(self, axes: "Axes | None" = None, bounds: Any = None) -> "Figure":
        """A curve or a map of the real part, over `bounds` or the whole grid.

        It shows each pixel's least and greatest value, so a narrow peak has its true height.
        """
        self.check()
        window = self.grid.bounds if bounds is None else checked_bounds(bounds)
        if len(window) > 2:
            raise ValueError(f"a plot shows one or two variables, not {len(window)}")
        axes = axes or tg.new_axes()
        plotting.plot(self.grid, self.tree.to("numpy"), window, axes)
        return axes.figure  # type: ignore[return-value]

    def _fields(self) -> dict[str, Any]:
        grid = self.grid
        return {
            "grid": [grid.bounds, grid.bits, grid.layout],
            "midpoints": [grid.midpoints, grid.dual_midpoints],
            "dual": grid.dual,
            "tree": self.tree,
            "error": self.learning_error,
            "uncertainty": self.carried and list(self.carried),
            "frequencies": grid.holds_frequencies,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "GridFunction":
        midpoints, dual_midpoints = fields.get("midpoints", (False, False))
        grid = Quantics(*fields["grid"], midpoints=midpoints)
        grid.dual, grid.dual_midpoints = fields["dual"], dual_midpoints
        grid.holds_frequencies = fields.get("frequencies", False)
        carried = Uncertainty(*fields["uncertainty"]) if fields.get("uncertainty") else None
        found = cls(grid, fields["tree"], inherited_error=fields.get("error", 0.0), carried=carried)
        if grid.layout != "auto":  # a Fourier transform has reversed its bits
            grid.topology = found.components[0].tree.topology
        return found
