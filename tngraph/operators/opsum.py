"""An operator as a sum of products of single-site matrices."""

import cmath
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

from tngraph.backends import DType
from tngraph.graph.tensor import Index, is_scalar
from tngraph.linalg.tracking import require_untracked
from tngraph.operators import (
    charges,
    dense,
    hermitian,
    inputs,
    molecules,
    ordering,
    products,
    strings,
)
from tngraph.operators.charges import Charge
from tngraph.operators.flat import Factors, Flat, by_runs
from tngraph.operators.inputs import Product
from tngraph.operators.site import Site
from tngraph.operators.sums import PartialSum, added
from tngraph.operators.table import Table
from tngraph.sectors.space import Space

Term = tuple[complex, Product]
_MOST_BITS = 60  # of the scale of coefficients that single precision takes as they are
_lock = threading.RLock()


class OpSum:
    """`H.add(1.0, {0: Sz, 1: Sz})` adds a term. Sites are any hashable names, of any sizes.

    With `sites`, a mapping from sites to their kinds from `tngraph.sites`, operators go by name,
    as in `H.add(-1.0, [("cdag", 0), ("c", 5)])`, and those of fermions anticommute.

    `+`, `-`, `@` (or `*`), `/` and `**` give new operators. A number is a multiple of the identity.
    """

    __array_ufunc__ = None  # so that NumPy leaves arithmetic to the operator

    def __init__(self, terms: Iterable[Term] = (), sites: Mapping[Any, Site] | None = None) -> None:
        self._content: Table | PartialSum = Table()
        self._compiled: Any = None
        self._sector: dict[str, float] | None = None
        if sites is not None:
            self._table.declare(inputs.checked_sites(sites))
        for coefficient, matrices in terms:
            self.add(coefficient, matrices)

    def __getstate__(self) -> dict[str, Any]:
        return {"_content": self._table.copy(), "_compiled": None, "_sector": self._sector}

    # Its terms

    @property
    def _table(self) -> Table:
        """A sum has none until it is read, so that many additions take linear time."""
        if isinstance(self._content, Table):
            return self._content
        with _lock:
            if isinstance(self._content, PartialSum):
                self._content = self._content.table()
            return self._content

    @property
    def dims(self) -> dict[Index, int]:
        """The size of each site."""
        return self._table.dims

    @property
    def numbers(self) -> dict[Index, int]:
        """The number of each site, as `terms` has it."""
        return self._table.numbers

    @property
    def matrices(self) -> list[np.ndarray]:
        """The distinct matrices, each scaled so that its largest entry is 1."""
        return self._table.matrices

    @property
    def terms(self) -> dict[Factors, complex]:
        """The coefficient of each product: a set of pairs of a site's number and a matrix's."""
        return self._table.terms

    @property
    def flat(self) -> Flat:
        """The terms as arrays. Each is the graded product of its factors, in their order there."""
        return self._table.flat

    @property
    def declared(self) -> Mapping[Index, Site]:
        """The kind of each site that was given one."""
        return MappingProxyType(self._table.declared)

    @property
    def constant(self) -> complex:
        """The coefficient of the term that has no factor."""
        return complex(self.flat.weights[self.flat.lengths() == 0].sum())

    @property
    def sector(self) -> dict[str, float] | None:
        """The charges that a molecule's file states for its ground state; else None."""
        return None if self._sector is None else dict(self._sector)

    def __iter__(self) -> Iterator[tuple[complex, dict[Index, np.ndarray]]]:
        """The terms, as `add` takes them."""
        sites, matrices, declared = list(self.numbers), self.matrices, self._table.declared
        for site, size in self.dims.items():
            yield 0.0, inputs.declaring({site: np.eye(size)}, declared)
        for product, weight in self.terms.items():
            factors = {sites[site]: matrices[matrix] for site, matrix in sorted(product)}
            yield weight, inputs.declaring(factors, declared)

    def add(self, coefficient: complex, matrices: Product) -> "OpSum":
        """Add the coefficient times a product, whose last factor acts first.

        The product is a list of pairs of an operator and its site, in which sites may repeat, or
        a mapping from sites to operators. An operator is a matrix, or a name on a declared site.
        With no factors, the term is a constant.
        """
        if isinstance(matrices, inputs.Declaring):
            self._declare(matrices.declared)
        table, known = self._open_table()
        factors = inputs.checked_factors(matrices, known.dims, known.declared, table)
        weight = inputs.checked_weight(coefficient, factors)
        if table is not known:
            table.declare(inputs.among([site for site, _ in factors], known.declared))
        table.add(weight, factors)
        return self._including(table)

    def _declare(self, sites: Mapping[Index, Site]) -> None:
        if any(self._content.declared.get(site) is not kind for site, kind in sites.items()):
            table = Table()
            table.declare(sites)
            self._including(table)

    def add_matrix(
        self,
        matrix: Any,
        sites: Iterable[Index],
        dims: Sequence[int] | Mapping[Any, int] | None = None,
    ) -> "OpSum":
        """Add a matrix on several sites, in `numpy.kron`'s order of them.

        `dims` gives their sizes. Without it, those that are new here are taken to be of one size.
        For fermions it is the Jordan-Wigner matrix of these sites alone, in this order.
        """
        inputs.refuse_gradients(matrix)
        array, order = np.asarray(matrix), dense.ordered_sites(sites)
        if array.ndim != 2 or not array.size or array.shape[0] != array.shape[1]:
            raise ValueError(
                f"the matrix on the sites {order} has shape {array.shape}; it must be square"
            )
        inputs.require_finite(array, f"the sites {order}")
        table, known = self._open_table()
        terms = dense.decomposed(array, dense.sizes_for_matrix(len(array), order, dims, known.dims))
        declared = inputs.among(order, known.declared)
        if any(kind.is_fermionic for kind in declared.values()):
            table.declare(declared)
            strings.add_without_strings(table, terms, order)
        else:
            table.extend(terms, order)
        return self._including(table)

    def _open_table(self) -> tuple[Table, Table | PartialSum]:
        """A table for new terms, which `_including` then takes, and what knows the sites."""
        content = self._content
        if isinstance(content, PartialSum) and content.is_latest:
            return Table(), content
        table = self._table
        return table, table

    def _including(self, table: Table) -> "OpSum":
        if table is not self._content:
            with _lock:
                self._content = added(self._content, table)
        return self

    # Algebra

    def __add__(self, other: "OpSum | complex") -> "OpSum":
        return _sum(self, other)

    def __radd__(self, other: complex) -> "OpSum":
        return _sum(other, self)

    def __neg__(self) -> "OpSum":
        return self * -1

    def __sub__(self, other: "OpSum | complex") -> "OpSum":
        if isinstance(other, OpSum):
            return self + -other
        number = _as_number(other)
        return NotImplemented if number is None else self + (0j - number)

    def __rsub__(self, other: complex) -> "OpSum":
        return _sum(other, -self)

    def __mul__(self, other: "OpSum | complex") -> "OpSum":
        if isinstance(other, OpSum):
            return self @ other
        if (number := _as_number(other)) is None:
            return NotImplemented
        return from_table(self._table.with_weights(lambda weight: weight * number), self._sector)

    __rmul__ = __mul__

    def __truediv__(self, other: complex) -> "OpSum":
        if (number := _as_number(other)) is None:
            return NotImplemented
        if not number:
            raise ZeroDivisionError("an OpSum cannot be divided by zero")
        return from_table(self._table.with_weights(lambda weight: weight / number), self._sector)

    def __matmul__(self, other: "OpSum") -> "OpSum":
        """The other acts first."""
        if not isinstance(other, OpSum):
            return NotImplemented
        return from_table(products.product(self._table, other._table))

    def __pow__(self, exponent: int) -> "OpSum":
        if not isinstance(exponent, Integral) or exponent < 0:
            raise ValueError(f"the power of an OpSum must be an integer >= 0, not {exponent!r}")
        return from_table(products.power(self._table, int(exponent)))

    def adjoint(self) -> "OpSum":
        """The conjugate transpose."""
        return from_table(products.adjoint(self._table))

    def commutator(self, other: "OpSum") -> "OpSum":
        """self @ other - other @ self, without the terms that cancel up to rounding."""
        if not isinstance(other, OpSum):
            raise TypeError(f"a commutator is with an OpSum, not a {type(other).__name__}")
        return from_table(products.commutator(self._table, other._table))

    def to_dense(self, sites: Iterable[Index] | Mapping[Any, int] | None = None) -> np.ndarray:
        """The matrix, in `numpy.kron`'s order of these sites, or of its own.

        A mapping from sites to sizes, such as a tree's `dims`, may hold sites that have no term.
        Fermions get their Jordan-Wigner strings in that order.
        """
        dims = dense.sizes_for_operator(self.sites if sites is None else sites, self.dims)
        return dense.matrix_of(with_strings(self, dims)._table, dims, self.dtype)

    # What it is like

    def __repr__(self) -> str:
        return f"OpSum of {len(self._table)} terms on {len(self.dims)} sites"

    @property
    def sites(self) -> list[Index]:
        """Sorted, if they can be; else in the order of their first terms."""
        try:
            return sorted(self.dims)  # type: ignore[type-var]
        except TypeError:
            return list(self.dims)

    @property
    def dtype(self) -> DType:
        flat, is_complex = self.flat, [matrix.dtype.kind == "c" for matrix in self.matrices]
        has_complex_matrix = any(is_complex) and np.array(is_complex)[flat.matrix].any()
        return np.dtype(complex if has_complex_matrix or flat.weights.imag.any() else float)

    def chain_order(self) -> list[Index]:
        """An order in which few terms cross each bond; `sites`, if none is clearly better.

        A molecule's orbitals are put close to those with which they have a large exchange integral.
        """
        orders = [sites := self.sites]
        if all(isinstance(site, tuple) for site in sites):  # a lattice, the other way round
            with suppress(TypeError):
                orders.append(sorted(sites, key=lambda site: site[::-1]))  # type: ignore[index]
        numbers, names = self.numbers, list(self.numbers)
        natural = [[numbers[site] for site in order] for order in orders]
        if (exchange := molecules.exchange_matrix(self._table)) is not None:
            return [names[site] for site in ordering.closest(natural[0], exchange)]
        supports = [[site for site, _ in product] for product in self.terms if len(product) > 1]
        return [names[site] for site in ordering.shortest(natural, supports)]

    def spread(self) -> float:
        """A bound on half the width of the spectrum."""
        flat, lengths = self.flat, self.flat.lengths()
        norms = np.array([np.linalg.svd(matrix, compute_uv=False)[0] for matrix in self.matrices])
        sizes = abs(flat.weights) * by_runs(np.multiply, norms[flat.matrix], lengths)
        return float(sizes[lengths > 0].sum())

    def require_hermitian(self) -> None:
        """Raise a `ValueError`, which names some sites, unless it is Hermitian."""
        hermitian.require_hermitian(self._table)

    # Its charges

    @property
    def is_even(self) -> bool:
        """Whether it conserves the fermionic parity."""
        return self._table.derived(charges.is_even)

    def conserved(self) -> list[Charge]:
        """The declared charges that it conserves, and all further ones that its terms allow.

        Those are the U(1) and Z_n charges that are diagonal in the sites' states, and add up over
        the sites. On sites that are not declared, "Sz" is s, s - 1, ..., -s, and "N" is 0, 1, ....
        """
        return list(self._table.derived(charges.conserved))

    def spaces(self, names: Iterable[str]) -> dict[Index, Space]:
        """Each site's space under these charges and the fermionic parity.

        A `ValueError` names a term that breaks one of them.
        """
        if isinstance(names, str):
            raise TypeError(f"spaces takes a list of names, such as [{names!r}]")
        return dict(self._table.derived(charges.spaces, tuple(names)))


def from_table(content: Table | PartialSum, sector: dict[str, float] | None = None) -> OpSum:
    operator = OpSum()
    operator._content, operator._sector = content, sector
    return operator


def with_strings(operator: OpSum, dims: Mapping[Index, int]) -> OpSum:
    """As it acts on a dense state: with Jordan-Wigner strings in the order of these sites."""
    table = operator._table
    if not table.parities:
        return operator
    return table.derived(_with_strings, list(dims.items()))


def _with_strings(table: Table, dims: list[tuple[Index, int]]) -> OpSum:
    return from_table(strings.with_strings(table, dict(dims)))


def _as_number(value: Any) -> complex | None:
    if not is_scalar(value) or isinstance(value, str | bytes):
        return None
    require_untracked("the coefficients of an OpSum", value)
    if not cmath.isfinite(number := complex(value)):
        raise ValueError(f"arithmetic on an OpSum needs a finite number, not {value}")
    return number


def _as_operator(value: object) -> OpSum | None:
    if isinstance(value, OpSum):
        return value
    number = _as_number(value)
    return None if number is None else OpSum([(number, {})])


def _sum(first: object, second: object) -> OpSum:
    left, right = _as_operator(first), _as_operator(second)
    if left is None or right is None:
        return NotImplemented  # type: ignore[no-any-return]
    adds_number = not isinstance(second, OpSum)
    of_operators = isinstance(first, OpSum) and not adds_number
    sector = None if of_operators else left._sector or right._sector
    if adds_number and isinstance(left._content, Table) and left._content.has_arrays:
        return from_table(left._content.with_flat(left.flat.shifted(right.constant)), sector)
    with _lock:
        return from_table(added(left._content, right._content), sector)


def rescaled(operator: OpSum) -> tuple[OpSum, int]:
    """With coefficients that any dtype holds, and the power of two that was taken out."""
    shift = math.frexp(abs(operator.flat.weights).max(initial=0))[1]
    if abs(shift) <= _MOST_BITS:
        return operator, 0
    half = shift // 2  # the whole factor may be out of range
    return operator * 2.0**-half * 2.0 ** (half - shift), shift
