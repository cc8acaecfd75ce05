"""Between graded products and plain ones with Jordan-Wigner strings.

An odd operator is its matrix, times the parity of every site before it. So in a product in the
order of the sites, a site's matrix is followed by one parity for each odd factor after it.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.table import Part, Table, choices, exchange_sign, require_sites


def with_strings(table: Table, dims: Mapping[Index, int]) -> Table:
    """The same operator on bare sites, which have this order."""
    require_sites(table.dims, dims)
    plain, order = Table(), list(dims)
    for site, size in table.dims.items():
        plain.site_number(site, size)
    places = {table.numbers[site]: at for at, site in enumerate(order) if site in table.numbers}

    @cache
    def part(site: int, matrix: int) -> Part:
        return site, *plain.multiple(table.matrices[matrix]), False

    @cache
    def parity(place: int) -> list[Part]:
        site = order[place]
        if site not in table.dims and dims[site] > 1:
            raise ValueError(
                f"a Jordan-Wigner string passes site {site!r}, which the operator lacks: give "
                "OpSum(sites=...) every site, so that it knows which are fermionic"
            )
        return _parity(plain, site, table)

    for product, weight in table.terms.items():
        parts = [part(site, matrix) for site, matrix in product]
        odd_places = [places[site] for site in table.odd_sites(product)]
        for place in _under_strings(odd_places):
            parts += parity(place)
        plain.add_parts(weight * exchange_sign(odd_places), parts)
    return plain


def add_without_strings(table: Table, plain: Table, order: Sequence[Index]) -> None:
    """Add the operator that has this Jordan-Wigner form, whose site i is `order[i]`."""
    for site, size in zip(order, plain.dims.values(), strict=True):
        table.site_number(site, size)
    parities = [_parity(table, site, table) for site in order]
    for product, weight in plain.terms.items():
        factors = sorted(product)
        parts = [table.parts(order[place], plain.matrices[matrix]) for place, matrix in factors]
        for chosen in choices(parts):
            pairs = zip(factors, chosen, strict=True)
            odd_places = [place for (place, _), (*_, is_odd) in pairs if is_odd]
            strings = [part for place in _under_strings(odd_places) for part in parities[place]]
            table.add_parts(weight, [*chosen, *strings])


def _under_strings(odd_places: list[int]) -> list[int]:
    """The places that have an odd number of these after them."""
    ends = [0] * (len(odd_places) % 2) + sorted(odd_places)
    return [
        at for start, end in zip(ends[::2], ends[1::2], strict=True) for at in range(start, end)
    ]


def _parity(table: Table, site: Index, source: Table) -> list[Part]:
    """As a factor in the table; none, unless the site is fermionic in the source."""
    kind = source.declared.get(site)
    if kind is None or not kind.is_fermionic:
        return []
    return table.parts(site, np.diag(np.where(kind.odd, -1.0, 1.0)))
