"""A tensor with many sites, held as an acyclic network. A matrix product state is a path."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import Array, Backend
from tngraph.graph.network import Network
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Index, is_scalar
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.operators.opsum import OpSum
from tngraph.support import figures
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import (
    acyclic,
    algebra,
    construction,
    entries,
    expectation,
    gates,
    gauge,
    grading,
    operators,
    sampling,
    summation,
    variational,
)
from tngraph.trees.construction import Dims, Spaces
from tngraph.trees.partners import input_of
from tngraph.trees.skeleton import as_canonical, in_one_precision, rebuilt
from tngraph.trees.state import State

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike


class Tree(State):
    """Its value is its tensors' contraction, times 2**exponent. Only a sweep and `replace` change a
    tree.

    A `topology` is "chain" (the default), "balanced", "random", one of `tngraph.topologies`,
    a networkx tree, or the sites in the order of a chain.

    Where autograd tracks its tensors, the methods that give numbers give arrays of no axes.
    """

    __array_ufunc__ = None  # so that a NumPy number leaves `*` to the tree

    # Making one

    @classmethod
    def random(
        cls,
        dims: "Dims | Spaces",
        bond: int,
        topology: Any = None,
        dtype: "DTypeLike" = float,
        seed: Seed = 0,
        sector: Mapping[str, float] | None = None,
    ) -> "Tree":
        """Of norm 1. `dims` lists the sites' sizes, or maps sites to them.

        With a `Space` for each site, the tree has charges, and `sector` gives their sums."""
        tensors, shape = construction.random(dims, bond, topology, np.dtype(dtype), seed, sector)
        return cls(tensors, shape.sites).normalised()

    @classmethod
    def product(cls, vectors: Iterable[Any], topology: Any = None) -> "Tree":
        """From a vector for each site: a list, or a mapping."""
        tensors, shape, exponent = construction.product(vectors, topology)
        return cls(tensors, shape.sites, exponent=exponent)

    @classmethod
    def from_dense(
        cls, array: Any, topology: Any = None, max_bond: int | None = None, tol: float = 0.0
    ) -> "Tree":
        """From an array or a `Tensor`, within the relative error `tol` (TT-SVD, on any tree)."""
        tensors, shape = construction.from_dense(array, topology, max_bond, tol)
        return as_canonical(cls(tensors, shape.sites))

    @classmethod
    def from_network(cls, network: Network) -> "Tree":
        """Of any acyclic network, whose outputs become the sites.

        Hyperedges become nodes of their own, and branches that lead to no site are summed.
        """
        tensors, exponent = acyclic.as_nodes(network)
        return cls(tensors, network.output, exponent=exponent)

    @classmethod
    def from_cores(cls, cores: Sequence[Any], sites: Iterable[Index] | None = None) -> "Tree":
        """A chain, from arrays with the axes (left, site, right)."""
        tensors, shape = construction.from_cores(cores, sites)
        return cls(tensors, shape.sites)

    # Other forms

    def to_cores(self) -> list[Array]:
        """A chain's arrays, along it, with the axes (left, site, right)."""
        return construction.to_cores(grading.without_charges(self, "to_cores()"))

    def to_network(self) -> Network:
        return Network(self, self.sites, self.exponent)

    def to_dense(self) -> Array:
        """With an axis for each of `sites`, which is the Jordan-Wigner order for fermions."""
        return algebra.dense(self)

    def without_charges(self) -> "Tree":
        """A dense tree of the same entries.

        For fermions, its bonds are wider where a branch's sites are not together in `sites`.
        """
        return grading.without_charges(self).copy()

    def with_charges(self, spaces: Spaces, sector: Mapping[str, float] | None = None) -> "Tree":
        """The part in this sector, with a `Space` or a `Site` for each site. It is not normalised.

        Without `sector`, the whole tree must lie in one.
        """
        return grading.with_charges(self, spaces, sector)

    def to(self, backend: str | Backend | None = None, dtype: "DTypeLike | None" = None) -> "Tree":
        """On another back end, or in another dtype."""
        moved = [tensor.to(backend, dtype) for tensor in self.tensors]
        arrays = in_one_precision([tensor.buffer for tensor in moved], moved[0].backend)
        tensors = [tensor.with_buffer(array) for tensor, array in zip(moved, arrays, strict=True)]
        # Isometries of single precision are not isometries to double, nor are rounded ones.
        unrounded = moved[0].dtype == tensors[0].dtype
        coarser = np.finfo(tensors[0].dtype).eps >= np.finfo(self.dtype).eps
        real_part = self.dtype.kind == "c" and dtype is not None and np.dtype(dtype).kind != "c"
        canonical = self.is_canonical and unrounded and bool(coarser) and not real_part
        return rebuilt(self, "convert", tensors, canonical=canonical)

    def rename(self, sites: Mapping[Any, Index]) -> "Tree":
        tensors = [tensor.rename(sites) for tensor in self.values()]
        tree = Tree(tensors, [sites.get(s, s) for s in self.sites], self.centre, self.exponent)
        return as_canonical(tree) if self.is_canonical else tree

    def splits(self) -> Sequence[frozenset[Index]]:
        """For each bond, the sites on the side that lacks the first site."""
        return self.topology.splits()

    def bond_sizes(self) -> list[int]:
        """In the order of `splits`."""
        return [self.size(leg) for leg in self.topology.holders if leg in self.below]

    @property
    def parameters(self) -> int:
        return sum(tensor.entries for tensor in self.tensors)

    def __repr__(self) -> str:
        place = f"{self.backend}, sector {self.sector}" if self.is_charged else self.backend
        return (
            f"Tree of {len(self.sites):,} sites on {len(self.tensors):,} nodes, bonds up to "
            f"{self.max_bond}, {self.parameters:,} parameters, {self.dtype} on {place}"
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def draw(
        self,
        axes: "Axes | None" = None,
        groups: Mapping[Any, Any] | None = None,
        weights: Sequence[float] | Mapping[Any, float] | None = None,
        legend: str = "bond size",
        positions: Mapping[Any, Sequence[float]] | None = None,
    ) -> "Figure":
        """Sites are coloured by `groups`, and bonds by `weights`, in the order of `splits`.
        `positions` maps sites to points, in place of the layout that suits the tree."""
        return figures.draw(self, axes, groups or {}, weights, legend, positions)

    # Gauge and size

    def canonical(self, site: Index = None) -> "Tree":
        """The same value, with every tensor an isometry towards the centre, or a site's node."""
        return gauge.canonical(self, site)

    def normalised(self) -> "Tree":
        return gauge.normalised(self)

    def log_norm(self) -> Any:
        """The logarithm of the norm, which never overflows."""
        norm, exponent = gauge.norm(self)
        if tracked(norm):
            return self.backend.xp.log(norm) + exponent * math.log(2)
        return math.log(norm) + exponent * math.log(2) if norm else -math.inf

    def norm(self) -> Any:
        return rounded(*gauge.norm(self), "the norm", "use log_norm()")

    def compress(self, max_bond: int | None = None, tol: float = 0.0) -> tuple["Tree", float]:
        """A smaller tree, and its error relative to this one's norm, which is within `tol`
        unless `max_bond` prevents that."""
        return gauge.compress(self, max_bond, tol)

    # Algebra. The bonds of a sum add, and those of a product multiply; compress afterwards.

    def __add__(self, other: "Tree") -> "Tree":
        return algebra.add(self, other) if isinstance(other, Tree) else NotImplemented

    def __mul__(self, other: "Tree | complex") -> "Tree":
        """By a number, or entry by entry."""
        if isinstance(other, Tree):
            return algebra.multiply(self, other)
        return algebra.scaled(self, other) if is_scalar(other) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, number: complex | Array) -> "Tree":
        return algebra.scaled(self, number, divide=True) if is_scalar(number) else NotImplemented

    def __neg__(self) -> "Tree":
        return self * -1

    def __sub__(self, other: "Tree") -> "Tree":
        return self + -other if isinstance(other, Tree) else NotImplemented

    def multiply(
        self, other: "Tree", max_bond: int | None = None, tol: float = 0.0
    ) -> tuple["Tree", float]:
        """The product entry by entry, compressed, and its error relative to the exact one's norm.

        The error is within `tol`, unless `max_bond` or rounding prevents that. A large product is
        never formed, and a part of its error is then estimated from a sketch.
        """
        return variational.product(self, other, max_bond, tol)

    @staticmethod
    def sum_of(
        trees: Iterable["Tree"], max_bond: int | None = None, tol: float = 0.0
    ) -> tuple["Tree", float]:
        """The sum of trees of one topology, compressed as by `multiply`, and the error."""
        return variational.total(trees, max_bond, tol)

    def conj(self) -> "Tree":
        """With the conjugate entries, and the same charges."""
        tensors = list(self.values())
        for node, tensor in enumerate(tensors):
            if tensor.dtype.kind == "c":
                tensors[node] = tensor.with_buffer(self.backend.conj(tensor.buffer))
        return rebuilt(self, "conjugate", tensors, canonical=self.is_canonical)

    def inner(self, other: "Tree") -> Any:
        """<self|other>, as a number. The topologies may differ."""
        return summation.inner(self, other)

    def apply(self, operator: "OpSum | Tree | Mapping[Any, Any]") -> "Tree":
        """An operator times this tree, exactly. It widens only the bonds that it crosses.

        It is an `OpSum`; a tree of this topology, as `operator` makes; or one product, as a
        mapping from sites to matrices.
        """
        if isinstance(operator, Tree):
            tree, other = grading.for_operator(self, operator, "apply()")
            return operators.applied(tree, operators.of_tree(tree, other, None))
        if isinstance(operator, OpSum):
            with serial_blas:
                tree, layer = operators.for_sum(self, operator, "apply()")
            return operators.applied(tree, layer)
        if expectation.is_product(operator):
            return gates.apply_product(self, operator)
        raise TypeError(
            "apply takes an OpSum, a Tree, or a mapping from sites to matrices, not a "
            f"{type(operator).__name__}: for a matrix on several sites use apply_gate"
        )

    def apply_operator(
        self, operator: "OpSum | Tree", max_bond: int | None = None, tol: float = 0.0
    ) -> tuple["Tree", float]:
        """An operator times this tree, compressed as by `multiply`, and the error."""
        return variational.image(self, operator, max_bond, tol)

    def apply_gate(
        self, matrix: Any, sites: Sequence[Index], max_bond: int | None = None, tol: float = 0.0
    ) -> tuple["Tree", float]:
        """A matrix on any sites times this tree, and the error relative to the exact result.

        The matrix is in `numpy.kron`'s order of those sites. Only the bonds between them change,
        and they are cut as by `compress`. The result is not normalised.
        """
        return gates.apply_gate(self, matrix, sites, max_bond, tol)

    @serial_blas
    def operator(self, terms: OpSum) -> "Tree":
        """An `OpSum` on this topology. It takes each site ("input", x) to the site x."""
        if not isinstance(terms, OpSum):
            raise TypeError(f"operator needs an OpSum, not a {type(terms).__name__}")
        tensors, exponent = operators.as_nodes(self, terms)
        return Tree(tensors, (*self.sites, *map(input_of, self.sites)), self.centre, exponent)

    # Entries

    def evaluate(self, points: Any) -> Array:
        """The entries at rows of integers, with a column for each of `sites`."""
        result = entries.evaluate(self, points)
        if not self.backend.to_host(self.backend.xp.isfinite(result).all()):
            self.detached().log_norm()  # it names a tensor that holds NaN
            raise OverflowError(f"an entry is out of the range of {self.dtype}; use log_evaluate()")
        return result

    def log_evaluate(self, points: Any) -> tuple[Array, Array]:
        """The same as values and logarithms of scales, for entries of any magnitude."""
        values, logs = entries.amplitudes(self, points)
        return values.data, logs

    def sum(self, weights: Mapping[Any, Any] | None = None) -> Any:
        """The sum of all entries, with a vector of weights on any of the sites."""
        return summation.total(self, {} if weights is None else weights)

    def sample(
        self, count: int, given: Mapping[Any, int] | None = None, seed: Seed = None
    ) -> np.ndarray:
        """Rows drawn exactly from |psi|^2, given the values of any sites."""
        return sampling.sample(sampling.conditioned(self.detached(), given or {}), count, seed)
