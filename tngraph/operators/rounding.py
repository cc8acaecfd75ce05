"""Tells what cancels up to rounding from what is merely small.

Each number is judged against the sizes of those that it was summed from, never against the whole
operator. So a weak coupling stays.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tngraph.operators.flat import Factors

ROUNDING = 8 * float(np.finfo(float).eps)
_RANK_TOLERANCE = 8 * ROUNDING
_OFF_GRID = 1 / math.e  # times this, no simple number lies where single precision's rounding jumps
_MOST_PRODUCTS = 2**14  # into which the terms on one set of sites are expanded
_MOST_ENTRIES = 2**24  # of those products times those terms

Amount = tuple[complex, float]
"""A coefficient, and the sum of the magnitudes that went into it, which bounds its rounding."""


def total(amounts: list[Amount]) -> Amount:
    """Summed from the largest down, so that a weak one outlives strong ones that cancel."""
    value, bound = 0j, 0.0
    for weight, size in sorted(amounts, key=itemgetter(1), reverse=True):
        value, bound = value + weight, bound + size
        if abs(value) <= ROUNDING * bound < math.inf:
            value, bound = 0j, 0.0
    return value, bound


def totals(amounts: Mapping[Factors, list[Amount]]) -> dict[Factors, Amount]:
    """Of the products that do not cancel."""
    summed = zip(amounts, map(total, amounts.values()), strict=True)
    return {product: amount for product, amount in summed if amount[0]}


def without_residues(array: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """In place, with zeros for the entries that are only the rounding of sums of these sizes."""
    for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
        part[abs(part) <= ROUNDING / 2 * bound] = 0
    return array


class Representatives:
    """Gives one array for all that are equal up to the rounding of each entry."""

    def __init__(self, arrays: Iterable[np.ndarray] = ()) -> None:
        self._first: dict[bytes, np.ndarray] = {}
        for array in arrays:
            self.of(array)

    def of(self, unit: np.ndarray) -> np.ndarray:
        key = (unit * _OFF_GRID).astype(np.complex64).tobytes()
        first = self._first.setdefault(key, unit)
        close = first is unit or (abs(first - unit) <= ROUNDING / 2 * abs(unit)).all()
        return first if close else unit


# Terms can also cancel because the matrices of a site are linearly dependent.


class _Basis(NamedTuple):
    members: list[int | None]
    """Numbers of matrices. The first is None, the identity."""
    coordinates: dict[int, np.ndarray]
    """Of each of the site's matrices."""


def in_independent_matrices(
    terms: dict[Factors, Amount], matrices: Sequence[np.ndarray]
) -> dict[Factors, Amount]:
    """The same sum in a basis of each site's matrices, where distinct products cannot cancel."""
    held: dict[int, set[int]] = defaultdict(set)
    by_sites: dict[tuple[int, ...], list[Factors]] = defaultdict(list)
    for product in terms:
        for site, matrix in product:
            held[site].add(matrix)
        by_sites[tuple(sorted([site for site, _ in product]))].append(product)
    basis_of = cache(lambda numbers: _basis(numbers, matrices))
    bases = {site: basis_of(tuple(sorted(numbers))) for site, numbers in held.items()}
    dependent = {site for site, basis in bases.items() if len(basis.members) <= len(held[site])}
    amounts: dict[Factors, list[Amount]] = defaultdict(list)
    for sites, products in by_sites.items():
        group = {product: terms[product] for product in products}
        if not dependent.isdisjoint(sites):
            group = _expanded(group, {site: bases[site] for site in sites})
        for product, amount in group.items():
            amounts[product].append(amount)
    return totals(amounts)


def _basis(numbers: Sequence[int], matrices: Sequence[np.ndarray]) -> _Basis:
    """The identity, and then each time the matrix that is furthest from those chosen."""
    identity = np.eye(len(matrices[numbers[0]]))
    rows = np.array([identity, *[matrices[n] for n in numbers]]).reshape(len(numbers) + 1, -1)
    rest = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    chosen: list[int] = []
    furthest, distances = 0, np.ones(len(rows))
    while distances[furthest] > _RANK_TOLERANCE and len(chosen) < identity.size:
        chosen.append(furthest)
        direction = rest[furthest] / distances[furthest]
        rest = rest - np.outer(rest @ direction.conj(), direction)
        distances = np.linalg.norm(rest, axis=1)
        furthest = int(distances.argmax())
    found = np.linalg.lstsq(rows[chosen].T, rows.T, rcond=0)[0].T
    found[abs(found) <= _RANK_TOLERANCE * abs(found).max(axis=1, keepdims=True)] = 0
    found[chosen] = np.eye(len(chosen))
    members = [None, *[numbers[row - 1] for row in chosen[1:]]]
    return _Basis(members, dict(zip(numbers, found[1:], strict=True)))


def _expanded(terms: dict[Factors, Amount], bases: dict[int, _Basis]) -> dict[Factors, Amount]:
    """Terms on the same sites, as products of the bases' members, unless those are too many."""
    matrices = list(map(dict, terms))
    coordinates, choices = [], []
    for site, basis in bases.items():
        rows = np.array([basis.coordinates[term[site]] for term in matrices])
        used = np.flatnonzero(rows.any(axis=0))
        coordinates.append(rows[:, used])
        choices.append([(site, basis.members[member]) for member in used])
    products = math.prod(map(len, choices))
    if products > _MOST_PRODUCTS or len(terms) * products > _MOST_ENTRIES:
        return terms
    weights, sizes = map(np.array, zip(*terms.values(), strict=True))
    # A small coordinate is no more exact than the largest beside it.
    reaches = [(rows != 0) * abs(rows).max(axis=1, keepdims=True) for rows in coordinates]
    values, bounds = _outer_sum(weights, coordinates), _outer_sum(sizes, reaches)
    expanded = {}
    for at in np.flatnonzero(values).tolist():
        factors, rest = [], at
        for options in reversed(choices):
            rest, choice = divmod(rest, len(options))
            site, member = options[choice]
            if member is not None:
                factors.append((site, member))
        expanded[frozenset(factors)] = complex(values[at]), float(bounds[at])
    return expanded


def _outer_sum(weights: np.ndarray, vectors: list[np.ndarray]) -> np.ndarray:
    """The sum over terms of a weight times the Kronecker product of a row of each array."""
    rows = weights[:, None]
    for part in vectors[:-1]:
        rows = (rows[:, :, None] * part[:, None]).reshape(len(rows), -1)
    flat: np.ndarray = (rows.T @ vectors[-1]).ravel()
    return flat
