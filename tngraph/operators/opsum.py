"""An operator as a sum of products of single-site matrices."""

import cmath
import math
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import DType
from tngraph.graph.tensor import Index, Tensor, is_scalar
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import refusal, require_untracked, tracked

Factors = frozenset[tuple[int, int]]
"""A product, as pairs of a site's number and a matrix's."""
Term = tuple[complex, Mapping[Any, Any]]
_PROBES, _ASYMMETRY = 12, 1e-10
_MOST_BITS = 60  # of the scale of coefficients that single precision takes as they are
_lock = threading.RLock()


class _Summands:
    """The terms of a run of additions. It only grows, so each partial sum is a prefix of it."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.dims: dict[Index, int] = {}

    def extend(self, operator: "OpSum") -> None:
        for site, size in operator.dims.items():
            if self.dims.get(site, size) != size:
                raise ValueError(
                    f"site {site!r} has size {self.dims[site]} in one operator, "
                    f"and {size} in the other"
                )
        self.terms += list(operator)
        self.dims.update(operator.dims)


def _product(weight: complex, scales: list[complex]) -> complex:
    """Whatever the magnitudes on the way."""
    product = weight
    for scale in scales:
        product *= scale
        if not 1e-300 < abs(product.real) + abs(product.imag) < 1e300:
            break
    else:
        return product
    if not (weight and all(scales)):
        return 0j
    mantissa, exponent = complex(1), 0
    for number in (weight, *scales):
        shift = math.frexp(max(abs(number.real), abs(number.imag)))[1]
        mantissa *= complex(math.ldexp(number.real, -shift), math.ldexp(number.imag, -shift))
        more = math.frexp(abs(mantissa))[1]
        mantissa, exponent = mantissa * 2.0**-more, exponent + shift + more
    return complex(rounded(mantissa, exponent, "a coefficient times its matrices' scales"))


class OpSum:
    """`H.add(1.0, {0: Sz, 1: Sz})` adds a term. Sites are any hashable names, of any sizes."""

    _pending: tuple[_Summands, int]

    def __init__(self, terms: Iterable[Term] = ()) -> None:
        self.dims: dict[Index, int] = {}
        self.numbers: dict[Index, int] = {}
        self.matrices: list[np.ndarray] = []
        self.terms: dict[Factors, complex] = {}
        """Equal products are one term, and identities are left out of them."""
        self._known: dict[Any, tuple[complex, int | None]] = {}
        self._compiled: Any = None
        for coefficient, matrices in terms:
            self.add(coefficient, matrices)

    def __getstate__(self) -> dict[str, Any]:
        self._gather()
        return {**vars(self), "_compiled": None}

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            """A sum has no tables until they are read, so that `sum` takes linear time."""
            self._gather()
            return object.__getattribute__(self, name)

    def _gather(self) -> None:
        with _lock:
            if "_pending" in vars(self):
                summands, count = self._pending
                vars(self).update(vars(OpSum(summands.terms[:count])))
                del self._pending

    def add(self, coefficient: complex, matrices: Mapping[Any, Any]) -> "OpSum":
        """Add the coefficient times each matrix on its site. With no matrices, it is a constant."""
        if not isinstance(matrices, Mapping):
            raise TypeError("a term is a coefficient, and a mapping from sites to matrices")
        for given in (coefficient, *matrices.values()):
            if tracked(given.data if isinstance(given, Tensor) else given):
                raise refusal("the coefficients and matrices of an OpSum")
        if not cmath.isfinite(weight := complex(coefficient)):
            raise ValueError(f"the coefficient on the sites {list(matrices)} is {coefficient}")
        arrays = {site: np.asarray(matrix) for site, matrix in matrices.items()}
        for site, array in arrays.items():
            if (
                array.ndim != 2
                or not array.size
                or array.shape != (self.dims.get(site, len(array)),) * 2
            ):
                wanted = f"of the site's size, {self.dims[site]}" if site in self.dims else "square"
                raise ValueError(
                    f"the matrix on site {site!r} has shape {array.shape}; it must be {wanted}"
                )
            if (array.dtype, array.tobytes()) in self._known:
                continue
            if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
                raise ValueError(f"the matrix on site {site!r} must hold finite numbers")
        standard = list(map(self._standard, arrays.values()))
        weight, factors = _product(weight, [scale for scale, _ in standard]), []
        for (site, array), (_, matrix) in zip(arrays.items(), standard, strict=True):
            self.dims[site] = len(array)
            number = self.numbers.setdefault(site, len(self.numbers))
            factors += [] if matrix is None else [(number, matrix)]
        product = frozenset(factors)
        self.terms[product] = self.terms.get(product, 0) + weight
        if not self.terms[product]:
            del self.terms[product]
        return self

    def _standard(self, array: np.ndarray) -> tuple[complex, int | None]:
        """A matrix as a scale times one whose largest entry is 1. So Sy Sy becomes real."""
        if (key := (array.dtype, array.tobytes())) not in self._known:
            array = array.astype(complex)
            scale = complex(array.flat[abs(array).argmax()])
            unit = array / scale + 0.0 if scale else np.eye(len(array), dtype=complex)
            if unit.tobytes() not in self._known:
                self._known[unit.tobytes()] = 1, len(self.matrices)
                self.matrices.append(unit if unit.imag.any() else unit.real.copy())
            identity = np.array_equal(unit, np.eye(len(unit)))
            self._known[key] = scale, None if identity else self._known[unit.tobytes()][1]
        return self._known[key]

    def __iter__(self) -> Any:
        """The terms, as `add` takes them."""
        sites = list(self.numbers)
        yield from ((0.0, {site: np.eye(size)}) for site, size in self.dims.items())
        for product, weight in self.terms.items():
            yield weight, {sites[site]: self.matrices[matrix] for site, matrix in sorted(product)}

    def __add__(self, other: "OpSum") -> "OpSum":
        if not isinstance(other, OpSum):
            return NotImplemented
        with _lock:
            summands, count = vars(self).get("_pending", (None, 0))
            if summands is None or count < len(summands.terms):  # another sum has gone on from it
                summands = _Summands()
                summands.extend(self)
            summands.extend(other)
            total = object.__new__(OpSum)
            total._pending = summands, len(summands.terms)
        return total

    def __radd__(self, zero: int) -> "OpSum":
        """For `sum`, which starts from 0."""
        return self + OpSum() if isinstance(zero, int) and zero == 0 else NotImplemented

    def __mul__(self, number: complex) -> "OpSum":
        if not is_scalar(number) or isinstance(number, str):
            return NotImplemented
        require_untracked("the coefficients of an OpSum", number)
        return OpSum((weight * complex(number), matrices) for weight, matrices in self)

    __rmul__ = __mul__

    def __sub__(self, other: "OpSum") -> "OpSum":
        return self + other * -1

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
        """An order of the sites in which few terms cross each bond; `sites`, if none is better."""
        orders = [sites := self.sites]
        if all(isinstance(site, tuple) for site in sites):  # a lattice, the other way round
            with suppress(TypeError):
                orders.append(sorted(sites, key=lambda site: site[::-1]))  # type: ignore[index]

        def crossings(order: list[Index]) -> int:
            place = {self.numbers[site]: at for at, site in enumerate(order)}
            spans = ([place[site] for site, _ in product] for product in self.terms if product)
            return sum(max(span) - min(span) for span in spans)

        return min(orders, key=crossings)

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
        values = np.ones((len(self.terms), _PROBES), complex)
        groups: dict[frozenset[int], Any] = {}
        for row, (product, weight) in zip(values, self.terms.items(), strict=True):
            row *= weight
            for pair in product:
                row *= traces[pair]
            support = frozenset(site for site, _ in product)
            groups[support] = groups.get(support, 0) + row.imag
        if (abs(values.imag.sum(axis=0)) > _ASYMMETRY * abs(values).sum(axis=0)).any():
            worst, sites = max(groups, key=lambda s: abs(groups[s]).max()), list(self.numbers)
            raise ValueError(
                "the operator is not Hermitian: look at its terms on the sites "
                f"{[sites[site] for site in sorted(worst)]}"
            )


def rescaled(operator: OpSum) -> tuple[OpSum, int]:
    """With coefficients that any dtype holds, and the power of two that was taken out."""
    shift = math.frexp(max(map(abs, operator.terms.values()), default=0.0))[1]
    if abs(shift) <= _MOST_BITS:
        return operator, 0
    half = shift // 2  # the whole factor may be out of range
    return operator * 2.0**-half * 2.0 ** (half - shift), shift
