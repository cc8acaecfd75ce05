"""An operator as a sum of products of single-site matrices."""

import cmath
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.backends import DType
from tngraph.graph.tensor import Index, Tensor, is_scalar
from tngraph.linalg.tracking import refusal, require_untracked, tracked
from tngraph.operators import dense, ordering, products
from tngraph.operators.sums import PartialSum, added
from tngraph.operators.table import Factors, Table

Term = tuple[complex, Mapping[Any, Any]]
_PROBES, _ASYMMETRY = 12, 1e-10
_MOST_BITS = 60  # of the scale of coefficients that single precision takes as they are
_lock = threading.RLock()


class OpSum:
    """`H.add(1.0, {0: Sz, 1: Sz})` adds a term. Sites are any hashable names, of any sizes.

    `+`, `-`, `@` (or `*`), `/` and `**` give new operators. A number is a multiple of the identity.
    """

    __array_ufunc__ = None  # so that NumPy leaves arithmetic to the operator

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self._content: Table | PartialSum = Table()
        self._compiled: Any = None
        for coefficient, matrices in terms:
            self.add(coefficient, matrices)

    def __getstate__(self) -> dict[str, Any]:
        return {"_content": self._table.copy(), "_compiled": None}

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

    def __iter__(self) -> Iterator[Term]:
        """The terms, as `add` takes them."""
        sites, matrices = list(self.numbers), self.matrices
        yield from ((0.0, {site: np.eye(size)}) for site, size in self.dims.items())
        for product, weight in self.terms.items():
            yield weight, {sites[site]: matrices[matrix] for site, matrix in sorted(product)}

    def add(self, coefficient: complex, matrices: Mapping[Any, Any]) -> "OpSum":
        """Add the coefficient times each matrix on its site. With no matrices, it is a constant."""
        if not isinstance(matrices, Mapping):
            raise TypeError(
                "a term is a coefficient, and a mapping from sites to matrices; "
                "for one matrix on several sites, use add_matrix"
            )
        _refuse_gradients(coefficient, *matrices.values())
        if not cmath.isfinite(weight := complex(coefficient)):
            raise ValueError(f"the coefficient on the sites {list(matrices)} is {coefficient}")
        arrays = {site: np.asarray(matrix) for site, matrix in matrices.items()}
        table, dims = self._open_table()
        for site, array in arrays.items():
            if (
                array.ndim != 2
                or not array.size
                or array.shape != (dims.get(site, len(array)),) * 2
            ):
                wanted = f"of the site's size, {dims[site]}" if site in dims else "square"
                found = f"has shape {array.shape}"
                if array.dtype == object:
                    found, wanted = f"is a {type(matrices[site]).__name__}", "a dense array"
                raise ValueError(f"the matrix on site {site!r} {found}; it must be {wanted}")
            if not table.knows(array):
                _require_finite(array, f"site {site!r}")
        table.add(weight, arrays)
        return self._including(table)

    def add_matrix(
        self,
        matrix: Any,
        sites: Iterable[Index],
        dims: Sequence[int] | Mapping[Any, int] | None = None,
    ) -> "OpSum":
        """Add a matrix on several sites, in `numpy.kron`'s order of them.

        `dims` gives their sizes. Without it, those that are new here are taken to be of one size.
        """
        _refuse_gradients(matrix)
        array, order = np.asarray(matrix), dense.ordered_sites(sites)
        if array.ndim != 2 or not array.size or array.shape[0] != array.shape[1]:
            raise ValueError(
                f"the matrix on the sites {order} has shape {array.shape}; it must be square"
            )
        _require_finite(array, f"the sites {order}")
        table, known = self._open_table()
        sizes = dense.sizes_for_matrix(len(array), order, dims, known)
        table.extend(dense.decomposed(array, sizes), order)
        return self._including(table)

    def _open_table(self) -> tuple[Table, Mapping[Index, int]]:
        """A table to write new terms in, which `_including` then takes, and the sites' sizes."""
        content = self._content
        if isinstance(content, PartialSum) and content.is_latest:
            return Table(), content.dims
        table = self._table
        return table, table.dims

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
        operand = _as_operator(other)
        return NotImplemented if operand is None else self + -operand

    def __rsub__(self, other: complex) -> "OpSum":
        return _sum(other, -self)

    def __mul__(self, other: "OpSum | complex") -> "OpSum":
        if isinstance(other, OpSum):
            return self @ other
        if (number := _as_number(other)) is None:
            return NotImplemented
        return from_table(self._table.with_terms((p, w * number) for p, w in self.terms.items()))

    __rmul__ = __mul__

    def __truediv__(self, other: complex) -> "OpSum":
        if (number := _as_number(other)) is None:
            return NotImplemented
        if not number:
            raise ZeroDivisionError("an OpSum cannot be divided by zero")
        return from_table(self._table.with_terms((p, w / number) for p, w in self.terms.items()))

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
        """
        dims = dense.sizes_for_operator(self.sites if sites is None else sites, self.dims)
        return dense.matrix_of(self._table, dims, self.dtype)

    # What it is like

    def __repr__(self) -> str:
        return f"OpSum of {len(self.terms)} terms on {len(self.dims)} sites"

    @property
    def sites(self) -> list[Index]:
        """Sorted, if they can be; else in the order of their first terms."""
        try:
            return sorted(self.dims)  # type: ignore[type-var]
        except TypeError:
            return list(self.dims)

    @property
    def dtype(self) -> DType:
        used = {matrix for product in self.terms for _, matrix in product}
        real = all(self.matrices[matrix].dtype.kind == "f" for matrix in used)
        return np.dtype(float if real and not any(w.imag for w in self.terms.values()) else complex)

    def chain_order(self) -> list[Index]:
        """An order in which few terms cross each bond; `sites`, if none is clearly better."""
        orders = [sites := self.sites]
        if all(isinstance(site, tuple) for site in sites):  # a lattice, the other way round
            with suppress(TypeError):
                orders.append(sorted(sites, key=lambda site: site[::-1]))  # type: ignore[index]
        numbers, names = self.numbers, list(self.numbers)
        natural = [[numbers[site] for site in order] for order in orders]
        supports = [[site for site, _ in product] for product in self.terms if len(product) > 1]
        return [names[site] for site in ordering.shortest(natural, supports)]

    def spread(self) -> float:
        """A bound on half the width of the spectrum."""
        norms = [float(np.linalg.norm(matrix, 2)) for matrix in self.matrices]
        terms = ((sorted(product), weight) for product, weight in self.terms.items() if product)
        return float(sum(abs(w) * np.prod([norms[m] for _, m in p]) for p, w in terms))

    def require_hermitian(self) -> None:
        """An operator is Hermitian just if tr(H rho) is real for all Hermitian products rho."""
        random, probes = np.random.default_rng(0), []
        for size in self.dims.values():
            probe = (
                random.standard_normal((_PROBES, size, 2 * size)).view(complex) / (2 * size) ** 0.5
            )
            probe = probe + probe.conj().mT
            probes.append(
                probe + np.eye(size) * (1 - np.trace(probe, 0, 1, 2))[:, None, None] / size
            )
        traces = {
            pair: probes[pair[0]].reshape(_PROBES, -1) @ self.matrices[pair[1]].T.ravel()
            for pair in frozenset().union(*self.terms)
        }
        # A real constant is Hermitian, and its size must not hide the rest.
        terms = dict(self.terms)
        if abs(constant := self.terms.get(frozenset(), 0j)) * _ASYMMETRY > abs(constant.imag):
            terms.pop(frozenset())
        values = np.ones((len(terms), _PROBES), complex)
        groups: dict[frozenset[int], Any] = {}
        for row, (product, weight) in zip(values, terms.items(), strict=True):
            row *= weight
            for pair in product:
                row *= traces[pair]
            support = frozenset(site for site, _ in product)
            groups[support] = groups.get(support, 0) + row.imag
        if (abs(values.imag.sum(axis=0)) > _ASYMMETRY * abs(values).sum(axis=0)).any():
            worst, sites = max(groups, key=lambda s: abs(groups[s]).max()), list(self.numbers)
            where = f"terms on the sites {[sites[site] for site in sorted(worst)]}"
            raise ValueError(
                f"the operator is not Hermitian: look at its {where if worst else 'constant'}"
            )


def from_table(content: Table | PartialSum) -> OpSum:
    operator = OpSum()
    operator._content = content
    return operator


def _refuse_gradients(*values: object) -> None:
    for value in values:
        if tracked(value.data if isinstance(value, Tensor) else value):
            raise refusal("the coefficients and matrices of an OpSum")


def _require_finite(array: np.ndarray, where: str) -> None:
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"the matrix on {where} must hold finite numbers")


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
    with _lock:
        return from_table(added(left._content, right._content))


def rescaled(operator: OpSum) -> tuple[OpSum, int]:
    """With coefficients that any dtype holds, and the power of two that was taken out."""
    shift = math.frexp(max(map(abs, operator.terms.values()), default=0.0))[1]
    if abs(shift) <= _MOST_BITS:
        return operator, 0
    half = shift // 2  # the whole factor may be out of range
    return operator * 2.0**-half * 2.0 ** (half - shift), shift
