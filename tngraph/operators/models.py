"""Hamiltonians on any networkx graph, or on a chain of a given length."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators import sites
from tngraph.operators.opsum import OpSum
from tngraph.operators.site import Site
from tngraph.operators.sites import spin_matrices

__all__ = ["bose_hubbard", "heisenberg", "hubbard", "ising", "spin_matrices", "t_j"]


def _on_sites(graph: Any, kind: Site, terms: list[tuple[float, np.ndarray]]) -> OpSum:
    """The same terms on each site."""
    names = range(graph) if isinstance(graph, Integral) else graph
    operator = OpSum(sites=dict.fromkeys(names, kind))
    for coefficient, matrix in terms:
        for site in names if coefficient else ():
            operator.add(coefficient, {site: matrix})
    return operator


def _edges(graph: Any) -> Iterable[tuple[Index, Index, Any]]:
    if isinstance(graph, Integral):
        return [(site - 1, site, 1) for site in range(1, graph)]
    return graph.edges(data="weight", default=1)  # type: ignore[no-any-return]


def _spins(
    graph: Any, spin: float, pairs: list[tuple[float, np.ndarray]], field: float, along: np.ndarray
) -> OpSum:
    operator = _on_sites(graph, sites.spin(spin), [(field, along)])
    for a, b, weight in _edges(graph):
        for coupling, matrix in pairs:
            operator.add(
                weight * coupling, {a: matrix @ matrix} if a == b else {a: matrix, b: matrix}
            )
    return operator


def _add_hopping(operator: OpSum, graph: Any, t: complex, ladders: list[tuple[str, str]]) -> OpSum:
    for a, b, weight in _edges(graph):
        amplitude = -t * weight
        for creator, annihilator in ladders:
            operator.add(amplitude, [(creator, a), (annihilator, b)])
            operator.add(amplitude.conjugate(), [(creator, b), (annihilator, a)])
    return operator


def heisenberg(
    graph: Any,
    spin: float = 0.5,
    coupling: float = 1.0,
    anisotropy: float = 1.0,
    field: float = 0.0,
) -> OpSum:
    """The sum over edges of coupling * weight * (Sx Sx + Sy Sy + anisotropy Sz Sz), - field Sz."""
    x, y, z = spin_matrices(spin)
    return _spins(
        graph, spin, [(coupling, x), (coupling, y), (coupling * anisotropy, z)], -field, z
    )


def ising(graph: Any, coupling: float = 1.0, field: float = 1.0) -> OpSum:
    """The sum over edges of -coupling * weight * Z Z, - field X on each site, in Pauli matrices."""
    x, _, z = spin_matrices()
    return _spins(graph, 0.5, [(-coupling, 2 * z)], -field, 2 * x)


_ELECTRON_LADDERS = [("cdag_up", "c_up"), ("cdag_down", "c_down")]


def hubbard(graph: Any, t: complex = 1.0, U: float = 4.0, mu: float = 0.0) -> OpSum:
    """The sum over edges and spins of -t * weight * cdag c + h.c., and U n_up n_down - mu n."""
    site = sites.electron()
    operator = _on_sites(graph, site, [(U, site["n_up"] @ site["n_down"]), (-mu, site["n"])])
    return _add_hopping(operator, graph, t, _ELECTRON_LADDERS)


def t_j(graph: Any, t: complex = 1.0, J: float = 0.4, mu: float = 0.0) -> OpSum:
    """Hubbard's hopping with no double occupation, + J * weight * (S.S - n n / 4) on each edge,
    - mu n. Of a complex weight, the exchange takes the magnitude."""
    site = sites.t_j()
    operator = _on_sites(graph, site, [(-mu, site["n"])])
    exchange = [(0.5, "S+", "S-"), (0.5, "S-", "S+"), (1.0, "Sz", "Sz"), (-0.25, "n", "n")]
    for a, b, weight in _edges(graph):
        strength = J * (abs(weight) if weight.imag else weight.real)
        for share, first, second in exchange:
            operator.add(strength * share, [(first, a), (second, b)])
    return _add_hopping(operator, graph, t, _ELECTRON_LADDERS)


def bose_hubbard(
    graph: Any, t: complex = 1.0, U: float = 4.0, mu: float = 0.0, most: int = 3
) -> OpSum:
    """The sum over edges of -t * weight * bdag b + h.c., and U n (n - 1) / 2 - mu n on each site,
    which holds up to `most` bosons."""
    site = sites.boson(most)
    n = site["n"]
    operator = _on_sites(graph, site, [(U / 2, n @ n - n), (-mu, n)])
    return _add_hopping(operator, graph, t, [("bdag", "b")])
