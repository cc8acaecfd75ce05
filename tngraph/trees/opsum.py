"""An operator as a sum of products of single-site matrices."""

import cmath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from tngraph.backends import DType
from tngraph.graph.tensor import Index

Factors = frozenset[tuple[int, int]]
"""A product, as pairs of a site's number and a matrix's."""
_PROBES, _ASYMMETRY = 12, 1e-10


class OpSum:
    """`H.add(1.0, {0: Sz, 1: Sz})` adds a term. Sites are any hashable names, of any sizes."""

    def __init__(self, terms: Iterable[tuple[complex, Mapping[Any, Any]]] = ()) -> None:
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
        return {**vars(self), "_compiled": None}

    def add(self, coefficient: complex, matrices: Mapping[Any, Any]) -> "OpSum":
        """Add the coefficient times each matrix on its site. With no matrices, it is a constant."""
        if not isinstance(matrices, Mapping):
            raise TypeError("a term is a coefficient, and a mapping from sites to matrices")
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
            if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
                raise ValueError(f"the matrix on site {site!r} must hold finite numbers")
        factors = []
        for site, array in arrays.items():
            self.dims[site] = len(array)
            number = self.numbers.setdefault(site, len(self.numbers))
            scale, matrix = self._standard(array)
            weight *= scale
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
            yield weight, {sites[site]: self.matrices[matrix] for site, matrix in product}

    def __add__(self, other: "OpSum") -> "OpSum":
        return OpSum([*self, *other])

    def __mul__(self, number: complex) -> "OpSum":
        if not isinstance(number, Number):
            return NotImplemented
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
        return float(
            sum(abs(w) * np.prod([norms[m] for _, m in p]) for p, w in self.terms.items() if p)
        )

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
