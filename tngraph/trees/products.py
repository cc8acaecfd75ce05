"""Many products of one-site matrices, read into one table of factors."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.trees.measures import checked
from tngraph.trees.skeleton import Skeleton

_ROUNDING = 4 * np.finfo(float).eps


class Factors(NamedTuple):
    """Three columns, with a row for each factor. A product's rows are next to each other."""

    product: np.ndarray
    site: np.ndarray  # its place in the tree's `sites`
    matrix: np.ndarray  # its number

    def where(self, kept: np.ndarray) -> "Factors":
        return Factors(*[column[kept] for column in self])


class Products(NamedTuple):
    """Each product is its factors, times a phase, times a power of two."""

    factors: Factors
    matrices: list[np.ndarray]
    """All differ, none is the identity, and none has a norm over 1."""
    phases: np.ndarray
    exponents: np.ndarray
    dtype: DType
    """What the given matrices promote to."""


def read(tree: Skeleton, products: Sequence[Mapping[Any, Any]], given: list[Any]) -> Products:
    """`given` lists all the products' matrices in turn. Each object is looked at once."""
    sites = list(chain.from_iterable(products))
    place = {site: at for at, site in enumerate(tree.sites)}
    try:
        places = np.fromiter(map(place.__getitem__, sites), int, len(sites))
    except KeyError as error:
        raise ValueError(f"the tree has no site {error.args[0]!r}") from None
    addresses = np.fromiter(map(id, given), np.uint64, len(given))
    _, firsts, objects = np.unique(addresses, return_index=True, return_inverse=True)
    arrays = [checked(tree, sites[at], given[at]) for at in firsts.tolist()]
    sizes = np.array(list(map(len, arrays)), int)
    for at in np.flatnonzero(sizes[objects] != np.array(list(tree.dims.values()))[places]):
        checked(tree, sites[at], given[at])  # it raises

    matrices: list[np.ndarray] = []
    known: dict[bytes, int] = {}
    numbers, exponents = np.zeros((2, len(arrays)), int)
    phases = np.ones(len(arrays), complex)
    for size in set(sizes.tolist()):
        members = np.flatnonzero(sizes == size)
        stack = np.array([arrays[member] for member in members], complex)
        for member in members[~np.isfinite(stack).all(axis=(1, 2))]:
            site = sites[firsts[member]]
            raise ValueError(f"the matrix on site {site!r} must hold finite numbers")
        units, phases[members], exponents[members] = _standard(stack)
        known[np.eye(size, dtype=complex).tobytes()] = -1
        for member, unit in zip(members.tolist(), units, strict=True):
            numbers[member] = number = known.setdefault(unit.tobytes(), len(matrices))
            if number == len(matrices):
                matrices.append(unit)

    owners = np.repeat(np.arange(len(products)), list(map(len, products)))
    phase = np.ones(len(products), complex)
    np.multiply.at(phase, owners, phases[objects])
    exponent = np.bincount(owners, exponents[objects], len(products)).astype(int)
    factors = Factors(owners, places, numbers[objects])
    dtype = np.result_type(np.float32, *{array.dtype for array in arrays})
    return Products(factors.where(factors.matrix >= 0), matrices, phase, exponent, dtype)


def _standard(stack: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each matrix as one of norm at most 1, a phase and a power of two.

    So multiples of a matrix often become equal, and Sy and exp(i pi Sz) become real.
    """
    exponents = np.frexp(abs(stack.view(float)).max(axis=(1, 2)))[1]
    stack = np.ldexp(stack.view(float), -exponents[:, None, None]).view(complex)
    sizes = abs(stack)
    leading = sizes.reshape(len(stack), -1).argmax(axis=1)
    largest = stack.reshape(len(stack), -1)[np.arange(len(stack)), leading]
    phases = np.where(largest == 0, 1, np.sign(largest))
    bounds = np.maximum(sizes.sum(axis=1), sizes.sum(axis=2)).max(axis=1)
    shifts = np.frexp(bounds * (1 - _ROUNDING))[1]
    units = stack * (phases.conj() * 2.0**-shifts)[:, None, None]
    units.imag[abs(units.imag) <= _ROUNDING * abs(units.real)] = 0
    return units + 0.0, phases, exponents + shifts  # adding zero takes the sign from -0.0
