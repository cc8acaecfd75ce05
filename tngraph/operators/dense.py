"""Between sums of products and matrices on several sites, which are in `numpy.kron`'s order."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.backends import HOST, DType
from tngraph.graph.tensor import Index
from tngraph.operators.rounding import Representatives
from tngraph.operators.table import MOST_KEPT_ENTRIES, Table, scale_and_unit
from tngraph.runtime.memory import TooLargeError, limit_for

_BYTES_A_TERM_ENTRY = 64  # its place and value, and the copies that adding them makes


# Sites and sizes


def ordered_sites(sites: Iterable[Index]) -> list[Index]:
    if isinstance(sites, str | set | frozenset) or not isinstance(sites, Iterable):
        raise TypeError(f"sites must be a list, in the matrix's order, not {sites!r:.80}")
    order = list(sites)
    for site, count in Counter(order).items():
        if count > 1:
            raise ValueError(f"site {site!r} is listed {count} times")
    return order


def _checked_size(site: Index, size: object, known: Mapping[Index, int]) -> int:
    if not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"site {site!r} needs a size that is an integer >= 1, not {size!r}")
    if site in known and known[site] != int(size):
        raise ValueError(f"site {site!r} has size {known[site]} in the operator, not {size}")
    return int(size)


def sizes_for_matrix(
    rows: int,
    sites: list[Index],
    dims: Sequence[int] | Mapping[Any, int] | None,
    known: Mapping[Index, int],
) -> tuple[int, ...]:
    """The sites' sizes: those given, else those known, else equal shares of what is left."""
    if dims is not None and not isinstance(dims, Mapping):
        if not isinstance(dims, Iterable) or len(dims) != len(sites):
            raise ValueError(f"dims must list a size for each of the sites {sites}, not {dims!r}")
        dims = dict(zip(sites, dims, strict=True))
    sizes = {site: known[site] for site in sites if site in known}
    if dims is not None:
        sizes |= {site: _checked_size(site, dims[site], known) for site in sites if site in dims}
    unknown = len(sites) - len(sizes)
    share = round((rows / math.prod(sizes.values())) ** (1 / unknown)) if unknown else 1
    found = tuple(sizes.get(site, share) for site in sites)
    if math.prod(found) != rows:
        stated = f", with the sizes {sizes}" if sizes else ""
        hint = ": give their sizes as dims" if unknown > 1 else ""
        raise ValueError(f"a matrix of {rows} rows does not fit the sites {sites}{stated}{hint}")
    return found


def sizes_for_operator(
    sites: Iterable[Index] | Mapping[Any, int], known: Mapping[Index, int]
) -> dict[Index, int]:
    given = sites if isinstance(sites, Mapping) else known
    dims = {}
    for site in ordered_sites(sites):
        if site not in given:
            raise ValueError(
                f"the operator has no site {site!r}: give a mapping from sites to their sizes"
            )
        dims[site] = _checked_size(site, given[site], known)
    for site in known:
        if site not in dims:
            raise ValueError(f"the sites must include all of the operator's, but lack {site!r}")
    return dims


# A matrix as products


def decomposed(matrix: np.ndarray, sizes: tuple[int, ...]) -> Table:
    """Its terms on the sites 0, 1, 2 and so on. The table is shared, and must not be changed."""
    decompose = _decomposed if matrix.size <= MOST_KEPT_ENTRIES else _decomposed.__wrapped__
    return decompose(matrix.astype(complex).tobytes(), sizes)


@lru_cache(maxsize=32)
def _decomposed(entries: bytes, sizes: tuple[int, ...]) -> Table:
    table = Table()
    for site, size in enumerate(sizes):
        table.site_number(site, size)
    # The last site takes whole blocks, so the terms are fewest if it is the largest.
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    axes = [axis for site in order for axis in (site, site + len(sizes))]
    array = np.frombuffer(entries, complex).reshape(sizes + sizes).transpose(axes)
    if not sizes:
        table.add(complex(array), [])
    else:
        for matrices in _products(array):
            table.add(1 + 0j, zip(order, matrices, strict=True))
    return table


def _products(array: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For an array with the axes (row, column) of each site in turn.

    It is a matrix of blocks, and those that are multiples of one block make one product with it.
    Unlike an SVD, that mixes no entries: zeros, weak couplings and conserved charges all stay.
    """
    if array.ndim == 2:
        yield [array]
        return
    alike = Representatives()
    groups: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for place in np.ndindex(array.shape[:2]):
        scale, unit = scale_and_unit(array[place])
        if scale:
            block = alike.of(unit)
            scales, _ = groups.setdefault(id(block), (np.zeros(array.shape[:2], complex), block))
            scales[place] = scale
    for scales, block in groups.values():
        for rest in _products(block):
            yield [scales, *rest]


# Products as a matrix


def matrix_of(table: Table, dims: Mapping[Index, int], dtype: DType) -> np.ndarray:
    """A term costs as much as it has entries that are not zero."""
    rows = math.prod(dims.values())
    _require_room(rows**2 * dtype.itemsize, rows)
    numbers = [table.numbers.get(site, -1) for site in dims]
    identities = [np.eye(size, dtype=bool) for size in dims.values()]
    terms = []
    for product, weight in table.terms.items():
        own = {site: table.matrices[matrix] for site, matrix in product}
        terms.append((weight, list(map(own.get, numbers, identities))))
    fullest = max((math.prod(map(_entries, factors)) for _, factors in terms), default=0)
    _require_room(rows**2 * dtype.itemsize + fullest * _BYTES_A_TERM_ENTRY, rows)
    flat = np.zeros(rows**2, dtype)
    for weight, factors in terms:
        places, values = np.zeros(1, int), np.array([weight if dtype.kind == "c" else weight.real])
        for factor in factors:
            row, column = factor.nonzero()
            places = np.add.outer(places * len(factor), row * rows + column).ravel()
            values = np.outer(values, factor[row, column]).ravel()
        flat[places] += values
    return flat.reshape(rows, rows)


def _entries(matrix: np.ndarray) -> int:
    return int(np.count_nonzero(matrix))


def _require_room(needed: int, rows: int) -> None:
    if needed > limit_for(needed, None, HOST):
        count = f"{rows:,}" if rows < 10**12 else f"about 10^{math.log10(rows):.0f}"
        raise TooLargeError(
            f"the operator's matrix has {count} rows, too many for the memory; "
            "tree.operator(H) holds it as a tree"
        )
