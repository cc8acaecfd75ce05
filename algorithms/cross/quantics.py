"""Functions of real variables, learned and held as trees on a quantics grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.convergence import inner_runs, warn_unless_converged
from tngraph.algorithms.cross import plotting
from tngraph.algorithms.cross.arithmetic import added, multiplied
from tngraph.algorithms.cross.black_box import BlackBox, on_coordinates
from tngraph.algorithms.cross.extremes import extremes
from tngraph.algorithms.cross.features import features, greatest_cell
from tngraph.algorithms.cross.fourier import transformed
from tngraph.algorithms.cross.grid import Grid, checked_bounds
from tngraph.algorithms.cross.interpolation import Alternatives, Cross, tci
from tngraph.algorithms.cross.optimisation import Optimum, minimise_coordinates
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.saving import Saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TOL = 1e-13  # to which a Fourier transform is compressed
_MOST_PRODUCT_BOND = 256  # past which a product is interpolated, since its exact form is too large
_FINEST_TOL, _COARSEST_PRODUCT_TOL = 1e-12, 1e-6  # of such interpolations
_TOL_PER_ERROR = 4  # a learned function's error is about so much under its tolerance
_MOST_BRANCHED_BOND = 48  # for a function that was not learned on branches to be moved to them
_AS_GOOD_AS_IT_GETS = "converged", "noise", "only zeros"  # for what is made of learned functions
_MOVED_FEATURES = 16  # at each scale, which a move to another topology must not miss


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
class GridFunction(Saved):
    grid: Quantics
    tree: tg.Tree
    cross: Cross | None = None
    """How it was learned, with its error, unless it was derived or loaded."""
    inherited_error: float = field(default=0.0, kw_only=True)
    """The largest relative error among the learned functions that it was derived from."""

    __array_priority__ = 100

    @property
    def layout(self) -> str:
        """The grid's, or the one that "auto" has picked."""
        if self.grid.layout != "auto":
            return self.grid.layout
        last = frozenset(self.grid.sites[-1].tolist())
        return "branches" if last in self.tree.splits() else "interleaved"

    @property
    def components(self) -> tuple["GridFunction", ...]:
        """Of a function that gives vectors, each as a function. Any other has only itself."""
        if not self._is_vector:
            return (self,)
        tree, (*sites, component) = self.tree, self.tree.sites
        found = []
        for number in range(tree.size(component)):
            tensors = [tensor.select({component: number}) for tensor in tree.tensors]
            found.append(self._derived(tg.Tree(tensors, sites, tree.centre, tree.exponent)))
        return tuple(found)

    def __call__(self, *coordinates: Any) -> Any:
        """At the nearest points of the grid. The arguments broadcast, and components come last."""
        if self._is_vector:
            return np.stack([part(*coordinates) for part in self.components], axis=-1)
        self._check()
        values = self.tree.backend.to_host(self.tree.evaluate(self.grid.points(*coordinates)))
        return values.reshape(np.broadcast(*coordinates).shape)[()]

    def integrate(self) -> Any:
        """The sum over the grid, times a cell's volume."""
        if self._is_vector:
            return np.array([part.integrate() for part in self.components])
        self._check()
        means = {site: np.full(size, 1 / size) for site, size in self.tree.dims.items()}
        return self.tree.sum(means) * math.prod(np.diff(self.grid.bounds)[:, 0].tolist())

    @tg.Iterations.interruptible()
    def extremes(self, beam: int = 4096) -> tuple[Optimum, Optimum]:
        """The least value and the greatest, with their coordinates."""
        self._check()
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

    @property
    def _is_vector(self) -> bool:
        return len(self.tree.sites) > len(self.grid.dims)

    @property
    def _error(self) -> float:
        return max(self.inherited_error, self.cross.error if self.cross else 0.0)

    def _check(self) -> None:
        refuse_gradients("a GridFunction", self.tree)
        if self._is_vector:
            raise TypeError("this function gives vectors: use each of its `components`")

    def _derived(self, tree: tg.Tree, *others: "GridFunction") -> "GridFunction":
        return GridFunction(self.grid, tree, inherited_error=max(f._error for f in (self, *others)))

    # Arithmetic

    @tg.Iterations.interruptible()
    def __add__(self, other: Any) -> "GridFunction":
        first, second = self._alike(other)
        return first._derived(added(first.tree, second.tree), second)

    @tg.Iterations.interruptible()
    def __mul__(self, other: Any) -> "GridFunction":
        self._check()
        if isinstance(other, Number):
            return self._derived(self.tree * other)  # type: ignore[operator]
        first, second = self._alike(other)
        if first.tree.max_bond * second.tree.max_bond <= _MOST_PRODUCT_BOND:
            return first._derived(multiplied(first.tree, second.tree), second)
        error = max(first._error, second._error)
        tol = min(max(error, _FINEST_TOL), _COARSEST_PRODUCT_TOL)
        left, right = first.tree.to("numpy"), second.tree.to("numpy")
        box = BlackBox(lambda at: predict(left, at) * predict(right, at), self.grid.dims)
        with inner_runs():
            found = self.grid.interpolate(box, tol, first + second)
        assert found.cross is not None
        _warn_of_limits("a product of functions", found.cross)
        return replace(found, inherited_error=error)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "GridFunction":
        return self * -1

    def __sub__(self, other: Any) -> "GridFunction":
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> "GridFunction":
        return (-self).__add__(other)

    def _alike(self, other: Any) -> tuple["GridFunction", "GridFunction"]:
        """This and a number or a function, as functions of one topology."""
        self._check()
        if not isinstance(other, GridFunction):
            refuse_gradients("a GridFunction", other)
            return self, self._derived(self._waves([0] * len(self.grid.bounds)) * other)
        other._check()
        if not self.grid.has_points_of(other.grid):
            raise ValueError(f"the functions are on different grids: {self.grid} and {other.grid}")
        if set(self.tree.splits()) == set(other.tree.splits()):
            return self, other
        if self.layout != "branches" and other.layout == "branches":
            second, first = other._alike(self)
            return replace(first, grid=self.grid), second
        # Branches are better where both functions suit them. A chain is a fair home for any.
        moved = other._relearned(self.tree.topology, max_bond=_MOST_BRANCHED_BOND)
        if moved.reason in _AS_GOOD_AS_IT_GETS:
            return self, other._derived(moved.tree.to(other.tree.backend))
        moved = self._relearned(other.tree.topology)
        _warn_of_limits("a change of layout", moved)
        return self._derived(moved.tree.to(self.tree.backend)), other

    def _relearned(self, topology: tg.Topology, **options: Any) -> Cross:
        grid, tree = self.grid, self.tree.to("numpy")
        box = BlackBox(partial(predict, tree), grid.dims)
        box.lattice, last = grid.lattice, grid.lattice.sizes - 1
        cells = features(grid, tree, 0 * last, last, 2**grid.bits, _MOVED_FEATURES)
        start, tol = grid.lattice.points(cells), max(_TOL_PER_ERROR * self._error, _FINEST_TOL)
        with inner_runs():
            return tci(box, grid.dims, tol, topology=topology, start=start, **options)

    # Fourier transforms

    @tg.Iterations.interruptible()
    def fft(self, inverse: bool = False) -> "GridFunction":
        """What `numpy.fft.fftn` or `ifftn` gives, as a function of the integer frequencies."""
        self._check()
        count, size = len(self.grid.bounds), 2**self.grid.bits
        found = self._summed([(0, size)] * count, 1 if inverse else -1)
        return found * float(size) ** -count if inverse else found

    @tg.Iterations.interruptible()
    def fourier(self, inverse: bool = False) -> "GridFunction":
        """The integral of f(x) exp(-2 pi i k x), as a function of k, on a grid centred on 0.

        With `inverse` the sign is +, and a transform returns to the grid that it came from.
        """
        self._check()
        grid, sign = self.grid, 1 if inverse else -1
        shares = grid.bounds[:, 0] / np.diff(grid.bounds)[:, 0]
        ours = _first_places(shares, grid.midpoints, grid.bits)
        theirs = _first_places(grid.dual, grid.dual_midpoints, grid.bits)
        shifted = self._derived(self.tree * self._waves([sign * place for place in theirs]))
        bounds = (grid.dual[:, None] + [0, 1]) / grid.steps[:, None]
        found = shifted._summed(bounds, sign, grid.dual_midpoints)
        found.grid.dual, found.grid.dual_midpoints = shares, grid.midpoints
        turns = sum(a * b for a, b in zip(ours, theirs, strict=True))
        phase = np.exp(sign * 2j * np.pi * float(turns * 2**grid.bits % 1))
        tree = found.tree * found._waves([sign * place for place in ours]) * phase
        for step in grid.steps:
            tree = tree * step
        return found._derived(tree)

    def _summed(self, bounds: Any, sign: int, midpoints: bool = False) -> "GridFunction":
        tree = self.tree
        grid = Quantics(bounds, self.grid.bits, self.layout, midpoints=midpoints)
        for sites, shifts in zip(grid.sites.tolist(), grid.shifts.tolist(), strict=True):
            tree = transformed(tree, sites, shifts[0], sign, _TOL)
        reverse = dict(
            zip(*(s.ravel().tolist() for s in (grid.sites, grid.sites[:, ::-1])), strict=True)
        )
        tensors = [tensor.rename(reverse) for tensor in tree.tensors]
        tree = tg.Tree(tensors, tree.sites, tree.centre, tree.exponent)
        grid.topology = tree.topology
        return GridFunction(grid, tree, inherited_error=self._error)

    def _waves(self, turns: Sequence[Fraction | int]) -> tg.Tree:
        """exp(2 pi i turns . j), where j counts the grid's points along each variable."""
        vectors: list[Any] = [np.ones(size) for size in self.grid.dims]
        for rate, sites, shifts in zip(turns, self.grid.sites, self.grid.shifts, strict=True):
            for bit, site in enumerate(sites[::-1] if rate else ()):
                ones = np.arange(len(vectors[site])) >> shifts[0] & 1
                vectors[site] = vectors[site] * np.exp(2j * np.pi * float(rate * 2**bit % 1) * ones)
        return tg.Tree.product(vectors, self.tree.topology).to(self.tree.backend)

    # Pictures and files

    def plot(self, axes: "Axes | None" = None, bounds: Any = None) -> "Figure":
        """A curve or a map of the real part, over `bounds` or the whole grid.

        It shows each pixel's least and greatest value, so a narrow peak has its true height.
        """
        self._check()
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
            "error": self._error,
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "GridFunction":
        midpoints, dual_midpoints = fields.get("midpoints", (False, False))
        grid = Quantics(*fields["grid"], midpoints=midpoints)
        grid.dual, grid.dual_midpoints = fields["dual"], dual_midpoints
        found = cls(grid, fields["tree"], inherited_error=fields.get("error", 0.0))
        if grid.layout != "auto":  # a Fourier transform has reversed its bits
            grid.topology = found.components[0].tree.topology
        return found


def _first_places(shares: np.ndarray, midpoints: bool, bits: int) -> list[Fraction]:
    """From each lower bound to each first point, both as exact shares of the grid's length."""
    return [Fraction(share) + Fraction(midpoints, 2 ** (bits + 1)) for share in shares]


def _warn_of_limits(what: str, found: Cross) -> None:
    if found.reason not in _AS_GOOD_AS_IT_GETS:
        advice = f"its error is {found.error:.1e}; learn its parts with a larger tol, or fewer bits"
        warn_unless_converged(what, found.reason, advice)
