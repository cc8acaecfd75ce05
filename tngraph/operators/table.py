"""The terms of an operator, with its sites and matrices numbered so that equal products meet."""

import cmath
import itertools
import math
from bisect import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.linalg.scaling import rounded
from tngraph.operators.flat import Factors, Flat, flattened
from tngraph.operators.rounding import without_residues
from tngraph.operators.site import Site, merged

Factor = tuple[Index, str | np.ndarray]
"""A site, and a matrix or the name of one."""
_Derived = TypeVar("_Derived")
MOST_KEPT_ENTRIES = 2**12  # of a matrix for which a cache keeps what was found
_MOST_MIXED = 20
_TIE = 1e-9  # entries this close to the largest count as it, so that rounding picks no other


class Multiple(NamedTuple):
    """A scale times one of a table's matrices, or times the identity if `matrix` is None."""

    scale: complex
    matrix: int | None


Part = tuple[int, complex, int | None, bool]
"""A site's number, the scale and matrix of a `Multiple`, and whether that changes the parity.
It is a plain tuple, since making named ones would take a fifth of the time of adding a term."""


def choices(factors: list[list[Part]]) -> Iterable[tuple[Part, ...]]:
    """Each way to take one part of every factor."""
    if len(factors) > _MOST_MIXED and sum(len(parts) > 1 for parts in factors) > _MOST_MIXED:
        raise ValueError(
            f"a product has over {_MOST_MIXED} matrices on fermionic sites that are neither odd "
            "nor even, and each doubles its number of terms"
        )
    return itertools.product(*factors)


def exchange_sign(numbers: Iterable[int]) -> int:
    """Of sorting odd operators on the sites of these numbers. Those on one site stay in order."""
    passed: list[int] = []
    exchanges = 0
    for number in numbers:
        at = bisect(passed, number)
        exchanges += len(passed) - at
        passed.insert(at, number)
    return -1 if exchanges % 2 else 1


def multiplied(weight: complex, scales: Sequence[complex]) -> complex:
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


def leading_entry(array: np.ndarray) -> int:
    """The flat position of the first of its largest entries."""
    sizes = abs(array)
    return int((sizes >= (1 - _TIE) * sizes.max()).argmax())


def scale_and_unit(array: np.ndarray) -> tuple[complex, np.ndarray]:
    """An array as a scale times one whose leading entry is 1. So Sy Sy becomes real."""
    array = np.ascontiguousarray(array, complex)
    scale = complex(array.flat[leading_entry(array)])
    if not scale:
        return scale, array.real
    size = abs(scale)
    turned = array * complex(scale.real / size, -scale.imag / size)
    unit = (turned.view(float) / size + 0.0).view(complex)  # complex division is less exact
    unit[array == scale] = 1
    return scale, unit if unit.imag.any() else unit.real.copy()


@lru_cache(maxsize=128)
def _standard(dtype: np.dtype, entries: bytes, size: int) -> tuple[complex, np.ndarray | None]:
    """With None for the identity. Many small operators are made of the same few matrices."""
    scale, unit = scale_and_unit(np.frombuffer(entries, dtype).reshape(size, size))
    return scale, None if not scale or np.array_equal(unit, np.eye(size)) else unit


def require_alike(ours: Mapping[Index, int], theirs: Mapping[Index, int]) -> None:
    """In time that depends on the second's sites alone."""
    for site, size in theirs.items():
        if ours.get(site, size) != size:
            raise ValueError(
                f"site {site!r} has size {ours[site]} in one operator, and {size} in the other"
            )


def require_sites(ours: Mapping[Index, int], dims: Mapping[Index, int]) -> None:
    """That a tree of these sizes has an operator's sites."""
    for site, size in ours.items():
        if dims.get(site) != size:
            found = f"has size {dims[site]} in" if site in dims else "is not in"
            raise ValueError(f"site {site!r} has matrices of size {size}, but {found} the tree")


def require_even(table: "Table", declared: Mapping[Index, Site]) -> None:
    """Of its bare matrices on sites that another operator declares fermionic. Whether odd ones
    were meant to anticommute, or come with their strings, cannot be told."""
    bare = [site for site in table.dims if site in declared and site not in table.declared]
    odd = {table.numbers[site]: declared[site].odd for site in bare if declared[site].is_fermionic}
    for number, matrix in sorted(frozenset().union(*table.terms)) if odd else ():
        if number in odd and table.matrices[matrix][parity_changes(odd[number])].any():
            raise ValueError(
                f"site {list(table.dims)[number]!r} is fermionic in one operator, but the other "
                "does not declare it, and changes its parity: give both OpSum(sites=...)"
            )


def parity_changes(odd: Sequence[bool]) -> np.ndarray:
    """Which entries of a matrix change the parity."""
    return np.not_equal.outer(odd, odd)


class Table:
    """Equal products are one term, and identities are left out of them. It checks no input.

    A term is its weight times the graded product of its factors, by ascending site number. It has
    no Jordan-Wigner strings, and a matrix on a fermionic site is either odd or even.

    The terms are held as a dict, as arrays, or as both: each is made from the other when needed.
    """

    def __init__(self) -> None:
        self.dims: dict[Index, int] = {}
        self.numbers: dict[Index, int] = {}
        self.declared: dict[Index, Site] = {}
        self.parities: dict[int, tuple[bool, ...]] = {}
        """Of the states of each fermionic site, by its number."""
        self.matrices: list[np.ndarray] = []
        self._terms: dict[Factors, complex] | None = {}
        self._flat: Flat | None = None
        self._derived: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}
        self._units: dict[tuple[np.dtype, bytes], int] = {}
        self._given: dict[tuple[np.dtype, bytes], Multiple] = {}
        self._named: dict[tuple[Index, str], list[Part]] = {}
        self._products: dict[tuple[int, int], Multiple] = {}
        self._entries: dict[int, tuple[int, int]] = {}

    # Its terms

    @property
    def terms(self) -> dict[Factors, complex]:
        if self._terms is None:
            self._terms = self.flat.terms()
        return self._terms

    @property
    def flat(self) -> Flat:
        if self._flat is None:
            self._flat = flattened(self.terms)
        return self._flat

    @property
    def has_arrays(self) -> bool:
        return self._flat is not None

    def __len__(self) -> int:
        return len(self.flat.weights if self._terms is None else self._terms)

    def derived(self, function: Callable[..., _Derived], *arguments: Any) -> _Derived:
        """`function(self, *arguments)`, whose last result is kept until the table changes."""
        last = self._derived.get(function)
        if last is None or last[0] != arguments:
            last = self._derived[function] = arguments, function(self, *arguments)
        return last[1]

    def with_terms(self, terms: Iterable[tuple[Factors, complex]]) -> "Table":
        """A table of the same sites and matrices, and these distinct products."""
        other = self._without_terms()
        other._terms = {product: weight for product, weight in terms if weight}
        if not all(map(cmath.isfinite, other._terms.values())):
            raise OverflowError("a coefficient is out of the range of float64")
        return other

    def with_flat(self, flat: Flat) -> "Table":
        """The same, from arrays."""
        if not np.isfinite(flat.weights).all():
            raise OverflowError("a coefficient is out of the range of float64")
        other = self._without_terms()
        other._terms, other._flat = None, flat.where(flat.weights != 0)
        return other

    def with_weights(self, function: Callable[[complex], complex]) -> "Table":
        """With a function of each weight."""
        if self._terms is not None:
            return self.with_terms((p, function(weight)) for p, weight in self._terms.items())
        weights = np.fromiter(map(function, self.flat.weights.tolist()), complex, len(self))
        return self.with_flat(self.flat._replace(weights=weights))

    def copy(self) -> "Table":
        other = self._without_terms()
        other._terms = None if self._terms is None else self._terms.copy()
        other._flat = self._flat
        return other

    def _without_terms(self) -> "Table":
        other = Table()
        other.dims, other.numbers = self.dims.copy(), self.numbers.copy()
        other.declared, other.parities = self.declared.copy(), self.parities.copy()
        other.matrices, other._units = self.matrices.copy(), self._units.copy()
        return other

    # Its sites and matrices

    def site_number(self, site: Index, size: int) -> int:
        if site not in self.dims:
            self.dims[site], self.numbers[site] = size, len(self.numbers)
            self._derived.clear()
        return self.numbers[site]

    def declare(self, sites: Mapping[Index, Site]) -> None:
        for site, kind in sites.items():
            self.declared[site] = merged(site, self.declared.get(site, kind), kind)
            number = self.site_number(site, kind.size)
            if kind.is_fermionic:
                self.parities[number] = kind.odd
        self._derived.clear()

    def matrix_number(self, unit: np.ndarray) -> int:
        """Of a matrix that `scale_and_unit` gave."""
        number = self._units.setdefault((unit.dtype, unit.tobytes()), len(self.matrices))
        if number == len(self.matrices):
            self.matrices.append(unit)
        return number

    def knows(self, array: np.ndarray) -> bool:
        return (array.dtype, array.tobytes()) in self._given

    def multiple(self, array: np.ndarray) -> Multiple:
        key = array.dtype, array.tobytes()
        if key not in self._given:
            standard = _standard if array.size <= MOST_KEPT_ENTRIES else _standard.__wrapped__
            scale, unit = standard(*key, len(array))
            number = None if unit is None else self.matrix_number(unit.copy())
            self._given[key] = Multiple(scale, number)
        return self._given[key]

    def is_odd(self, site: int, matrix: int) -> bool:
        """Of a term's factor. Any entry that is not zero tells."""
        if (odd := self.parities.get(site)) is None:
            return False
        if matrix not in self._entries:
            self._entries[matrix] = divmod(leading_entry(self.matrices[matrix]), len(odd))
        row, column = self._entries[matrix]
        return odd[row] != odd[column]

    def odd_sites(self, product: Factors) -> list[int]:
        """Those of a term's odd factors, in ascending order."""
        if not self.parities:
            return []
        return sorted([site for site, matrix in product if self.is_odd(site, matrix)])

    def parts(self, site: Index, operator: str | np.ndarray) -> list[Part]:
        """A factor as a sum: of its even and its odd part, if it has both."""
        if isinstance(operator, str):
            if (parts := self._named.get((site, operator))) is None:
                parts = self._named[site, operator] = self.parts(
                    site, self.declared[site][operator]
                )
            return parts
        number = self.site_number(site, len(operator))
        if number not in self.parities:
            return [(number, *self.multiple(operator), False)]
        halves = _halves if operator.size <= MOST_KEPT_ENTRIES else _halves.__wrapped__
        found = halves(operator.dtype, operator.tobytes(), self.parities[number])
        return [(number, *self.multiple(half), is_odd) for half, is_odd in found]

    # Adding to it

    def add(self, weight: complex, factors: Iterable[Factor]) -> None:
        """An ordered product, whose sites may repeat."""
        for parts in choices([self.parts(site, factor) for site, factor in factors]):
            self.add_parts(weight, parts)

    def add_parts(self, weight: complex, parts: Iterable[Part]) -> None:
        scales, odd_sites = [], []
        matrices: dict[int, int] = {}
        for site, scale, matrix, is_odd in parts:
            scales.append(scale)
            if is_odd:
                odd_sites.append(site)
            if matrix is not None and site in matrices:
                scale, matrix = self._product(matrices.pop(site), matrix)
                scales.append(scale)
            if matrix is not None:
                matrices[site] = matrix
        if odd_sites and exchange_sign(odd_sites) < 0:
            weight = -weight
        self._accumulate(frozenset(matrices.items()), multiplied(weight, scales))

    def _product(self, first: int, second: int) -> Multiple:
        if (first, second) not in self._products:
            a, b = self.matrices[first], self.matrices[second]
            self._products[first, second] = self.multiple(without_residues(a @ b, abs(a) @ abs(b)))
        return self._products[first, second]

    def renumbered(
        self, other: "Table", sites: Sequence[Index] | None = None
    ) -> dict[Factors, complex]:
        """The other's terms in this table's numbers. `sites` are new names for bare sites."""
        sizes = zip(other.dims if sites is None else sites, other.dims.values(), strict=True)
        numbers = [self.site_number(site, size) for site, size in sizes]
        if other.declared:
            self.declare(other.declared)
        used = sorted({matrix for product in other.terms for _, matrix in product})
        matrices = {matrix: self.matrix_number(other.matrices[matrix]) for matrix in used}
        weights: Iterable[complex] = other.terms.values()
        if other.parities and numbers != sorted(numbers):
            weights = [
                weight * exchange_sign([numbers[site] for site in other.odd_sites(product)])
                for product, weight in other.terms.items()
            ]
        return {
            frozenset([(numbers[site], matrices[matrix]) for site, matrix in product]): weight
            for product, weight in zip(other.terms, weights, strict=True)
        }

    def extend(self, other: "Table", sites: Sequence[Index] | None = None) -> None:
        for product, weight in self.renumbered(other, sites).items():
            self._accumulate(product, weight)

    def _accumulate(self, product: Factors, weight: complex) -> None:
        terms = self.terms
        total = terms.get(product, 0) + weight
        if not cmath.isfinite(total):
            raise OverflowError("a sum of coefficients is out of the range of float64")
        self._flat = None
        self._derived.clear()
        if total:
            terms[product] = total
        else:
            terms.pop(product, None)


@lru_cache(maxsize=128)
def _halves(
    dtype: np.dtype, entries: bytes, odd: tuple[bool, ...]
) -> list[tuple[np.ndarray, bool]]:
    """A matrix's even and odd parts, unless they are zero, and which of the two each is."""
    matrix, changes = np.frombuffer(entries, dtype).reshape(len(odd), -1), parity_changes(odd)
    halves = [(matrix * (changes == is_odd), is_odd) for is_odd in (False, True)]
    return [(half, is_odd) for half, is_odd in halves if half.any()]
