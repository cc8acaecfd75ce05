"""A function's values on a quantics grid, with their uncertainty."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.cross.arithmetic import ROUNDING, eliminated, peak, root_mean_square
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.interpolation import Cross
from tngraph.algorithms.cross.uncertainty import Uncertainty

TOL = 1e-3
"""The error, relative to the largest value, past which a result is refused by default."""
_UNSEEN = 2  # times the largest error that a cross has seen, for the points that it has not
_LEAST_ERROR = 64  # units of precision of the largest value
_CUTS_THAT_ADD = 2  # of the roundings of a compression, at one point

F = TypeVar("F", bound="Sampled")


@dataclass(frozen=True, eq=False)
class Sampled:
    """What the operations of a `GridFunction` work on."""

    grid: Grid
    tree: tg.Tree
    cross: Cross | None = None
    """How it was learned, with its error, unless it was derived or loaded."""
    inherited_error: float = field(default=0.0, kw_only=True)
    """The largest relative error among the learned functions that it was derived from."""
    carried: Uncertainty | None = field(default=None, kw_only=True, repr=False)
    """What the operations that made it have estimated."""

    @property
    def error(self) -> float:
        """An estimate from above of the largest error at any point, in the function's units."""
        return self.uncertainty.peak + self.uncertainty.aliasing

    @property
    def layout(self) -> str:
        """The grid's, or the one that "auto" has picked."""
        if self.grid.layout != "auto":
            return self.grid.layout
        last = frozenset(self.grid.sites[-1].tolist())
        return "branches" if last in self.tree.splits() else "interleaved"

    @cached_property
    def uncertainty(self) -> Uncertainty:
        if self.carried is not None:
            return self.carried
        share = _UNSEEN * self.learning_error + _LEAST_ERROR * _precision(self.tree)
        return Uncertainty.uniform(share * self.largest)

    @cached_property
    def largest(self) -> float:
        """About the largest magnitude."""
        return peak(self.tree.detached())

    @cached_property
    def rms(self) -> float:
        return root_mean_square(self.tree)

    @cached_property
    def learning_error(self) -> float:
        return max(self.inherited_error, self.cross.error if self.cross else 0.0)

    @cached_property
    def is_vector(self) -> bool:
        return len(self.tree.sites) > len(self.grid.dims)

    def check(self) -> None:
        refuse_gradients("a GridFunction", self.tree)
        if self.is_vector:
            raise TypeError("this function gives vectors: use each of its `components`")

    def derived(self, tree: tg.Tree, uncertainty: Uncertainty, *others: "Sampled") -> Self:
        """A function on the same grid, which was made of this one and the others."""
        inherited = max([self.learning_error, *(other.learning_error for other in others)])
        return replace(self, tree=tree, cross=None, inherited_error=inherited, carried=uncertainty)

    def rounded(
        self, tree: tg.Tree, uncertainty: Uncertainty, *others: "Sampled", atol: float = 0.0
    ) -> Self:
        """The same, compressed, which adds to the uncertainty."""
        tree, largest = eliminated(tree, atol)
        cut = atol + _CUTS_THAT_ADD * ROUNDING * _precision(tree) * largest
        return self.derived(tree, uncertainty.plus(Uncertainty.uniform(cut)), *others)

    def aliased(self, aliasing: float) -> Self:
        return replace(self, carried=self.uncertainty._replace(aliasing=aliasing))

    def scaled(self, factor: complex) -> Self:
        return self.derived(self.tree * factor, self.uncertainty.scaled(float(abs(factor))))


def _precision(tree: tg.Tree) -> float:
    return float(np.finfo(tree.dtype).eps)


def require_function(f: object) -> None:
    if not isinstance(f, Sampled):
        raise TypeError(
            f"a GridFunction is needed, not a {type(f).__name__}: Quantics.interpolate makes one"
        )
    f.check()


def require_accuracy(what: str, error: float, scale: float, tol: float, cause: str) -> None:
    """Refuse a result whose error is over `tol` times its scale."""
    if error and not error <= tol * scale:
        raise ValueError(
            f"{what} may be off by {error:.1e} on a scale of {scale:.1e}, which is "
            f"more than tol={tol:g} allows: {cause}"
        )
