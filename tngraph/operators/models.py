"""Spin Hamiltonians on any networkx graph, or on a chain of a given length."""

from numbers import Integral
from typing import Any

import numpy as np

from tngraph.operators.opsum import OpSum


def spin_matrices(spin: float = 0.5) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sx, Sy and Sz. The first state has the largest Sz."""
    if spin <= 0 or 2 * spin % 1:
        raise ValueError(f"spin must be a positive multiple of 1/2, not {spin!r}")
    m = np.arange(spin, -spin - 1, -1.0)
    raising = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    return (raising + raising.T) / 2, (raising - raising.T) / 2j, np.diag(m)


def _on_graph(
    graph: Any, pairs: list[tuple[float, np.ndarray]], field: float, along: np.ndarray
) -> OpSum:
    chain = isinstance(graph, Integral)
    sites = range(graph) if chain else graph
    edges = (
        [(site, site + 1, 1) for site in sites[:-1]]
        if chain
        else graph.edges(data="weight", default=1)
    )
    operator = OpSum((field, {site: along}) for site in sites)
    for a, b, weight in edges:
        for coupling, matrix in pairs:
            operator.add(
                weight * coupling, {a: matrix @ matrix} if a == b else {a: matrix, b: matrix}
            )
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
    return _on_graph(graph, [(coupling, x), (coupling, y), (coupling * anisotropy, z)], -field, z)


def ising(graph: Any, coupling: float = 1.0, field: float = 1.0) -> OpSum:
    """The sum over edges of -coupling * weight * Z Z, - field X on each site, in Pauli matrices."""
    x, _, z = spin_matrices()
    return _on_graph(graph, [(-coupling, 2 * z)], -field, 2 * x)
