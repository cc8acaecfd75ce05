"""The terms of an operator, with its sites and matrices numbered so that equal products meet."""

import cmath
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.linalg.scaling import rounded

Factors = frozenset[tuple[int, int]]
"""A product, as pairs of a site's number and a matrix's."""
MOST_KEPT_ENTRIES = 2**12  # of a matrix for which a cache keeps what was found
_TIE = 1e-9  # entries this close to the largest count as it, so that rounding picks no other


class Multiple(NamedTuple):
    """A scale times one of a table's matrices, or times the identity if `matrix` is None."""

    scale: complex
    matrix: int | None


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


class Table:
    """Equal products are one term, and identities are left out of them. It checks no input."""

    def __init__(self) -> None:
        self.dims: dict[Index, int] = {}
        self.numbers: dict[Index, int] = {}
        self.matrices: list[np.ndarray] = []
        self.terms: dict[Factors, complex] = {}
        self._units: dict[tuple[np.dtype, bytes], int] = {}
        self._given: dict[tuple[np.dtype, bytes], Multiple] = {}

    def with_terms(self, terms: Iterable[tuple[Factors, complex]]) -> "Table":
        """A table of the same sites and matrices, and these distinct products."""
        other = Table()
        other.dims, other.numbers = self.dims.copy(), self.numbers.copy()
        other.matrices, other._units = self.matrices.copy(), self._units.copy()
        other.terms = {product: weight for product, weight in terms if weight}
        if not all(map(cmath.isfinite, other.terms.values())):
            raise OverflowError("a coefficient is out of the range of float64")
        return other

    def copy(self) -> "Table":
        return self.with_terms(self.terms.items())

    def site_number(self, site: Index, size: int) -> int:
        self.dims[site] = size
        return self.numbers.setdefault(site, len(self.numbers))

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

    def add(self, weight: complex, arrays: Mapping[Index, np.ndarray]) -> None:
        multiples = list(map(self.multiple, arrays.values()))
        weight, factors = multiplied(weight, [scale for scale, _ in multiples]), []
        for (site, array), (_, matrix) in zip(arrays.items(), multiples, strict=True):
            number = self.site_number(site, len(array))
            if matrix is not None:
                factors.append((number, matrix))
        self._accumulate(frozenset(factors), weight)

    def renumbered(
        self, other: "Table", sites: Sequence[Index] | None = None
    ) -> dict[Factors, complex]:
        """The other's terms in this table's numbers. `sites` are new names for its sites."""
        sizes = zip(other.dims if sites is None else sites, other.dims.values(), strict=True)
        numbers = [self.site_number(site, size) for site, size in sizes]
        used = sorted({matrix for product in other.terms for _, matrix in product})
        matrices = {matrix: self.matrix_number(other.matrices[matrix]) for matrix in used}
        return {
            frozenset([(numbers[site], matrices[matrix]) for site, matrix in product]): weight
            for product, weight in other.terms.items()
        }

    def extend(self, other: "Table", sites: Sequence[Index] | None = None) -> None:
        for product, weight in self.renumbered(other, sites).items():
            self._accumulate(product, weight)

    def _accumulate(self, product: Factors, weight: complex) -> None:
        total = self.terms.get(product, 0) + weight
        if not cmath.isfinite(total):
            raise OverflowError("a sum of coefficients is out of the range of float64")
        if total:
            self.terms[product] = total
        else:
            self.terms.pop(product, None)
