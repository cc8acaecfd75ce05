"""The Hamiltonian of electrons in real orbitals, built from its integrals all at once."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tngraph.operators import sites
from tngraph.operators.entries import entries_of
from tngraph.operators.flat import Flat, by_runs
from tngraph.operators.site import Site
from tngraph.operators.table import Table

POINT_GROUP = 2, 2, 2  # D2h, which holds the other abelian ones
# A term's ladder operators on one site are a set of these, in this order: one bit for each.
_LADDERS = "cdag_up", "cdag_down", "c_down", "c_up"
_CREATE_UP, _CREATE_DOWN, _REMOVE_DOWN, _REMOVE_UP = 1, 2, 4, 8
_MOST_ORDERED = 500  # orbitals: the time is cubic
_SPINS = (_CREATE_UP, _REMOVE_UP), (_CREATE_DOWN, _REMOVE_DOWN)


class Integrals(NamedTuple):
    """Each is listed once, for all those that symmetry makes equal to it."""

    orbitals: np.ndarray
    """A row for each index: two of h_pq, or four of the chemists' (pq|rs)."""
    values: np.ndarray


def hamiltonian(
    count: int, constant: float, one: Integrals, two: Integrals, irreps: Sequence[int] | None
) -> Table:
    """constant + sum h_pq p+ q + 1/2 sum (pq|rs) p+ r+ s q, where p and q have one spin, and r
    and s have one."""
    table = Table()
    kinds = [sites.electron()] * count if irreps is None else map(_orbital, irreps)
    table.declare(dict(enumerate(kinds)))
    multiples = [table.multiple(matrix) for matrix in _products()]
    scales = np.array([multiple.scale.real for multiple in multiples])
    numbers = np.array([multiple.matrix or 0 for multiple in multiples])

    (p, q), values = _unfolded(one, count, [(0, 1), (1, 0)])
    batches = [_terms(values, [p, q], ladders) for ladders in _SPINS]
    pairs = [(*a, *b) for a in [(0, 1), (1, 0)] for b in [(2, 3), (3, 2)]]
    (p, q, r, s), values = _unfolded(two, count, pairs + [(*o[2:], *o[:2]) for o in pairs])
    ladders = _CREATE_UP, _CREATE_DOWN, _REMOVE_DOWN, _REMOVE_UP
    batches.append(_terms(values, [p, r, s, q], ladders))
    # With equal spins, the direct and the exchange integral make one term.
    kept = (p < r) & (q != s)
    p, q, r, s, values = p[kept], q[kept], r[kept], s[kept], values[kept]
    orbitals = np.array([p, r, np.maximum(q, s), np.minimum(q, s)])
    _, first, group = np.unique(_keys(orbitals, count), return_index=True, return_inverse=True)
    values = np.bincount(group, np.where(q < s, values, -values))
    for create, remove in _SPINS:
        batches.append(_terms(values, list(orbitals[:, first]), (create, create, remove, remove)))

    weights, lengths, site, ladder_sets = map(np.concatenate, zip(*batches, strict=True))
    weights = np.append(weights * by_runs(np.multiply, scales[ladder_sets], lengths), constant)
    term = np.arange(len(lengths)).repeat(lengths)
    return table.with_flat(Flat(weights.astype(complex), term, site, numbers[ladder_sets]))


@cache
def _orbital(irrep: int) -> Site:
    site = sites.electron()
    charges = {**site.charges, "irrep": (0, irrep, irrep, 0)}
    return Site(site.operators, charges, {"irrep": POINT_GROUP}, site.odd)


@cache
def _products() -> list[np.ndarray]:
    """For each set of ladder operators."""
    ladders = [sites.electron()[name] for name in _LADDERS]
    chosen = ([m for bit, m in enumerate(ladders) if bits >> bit & 1] for bits in range(16))
    return [reduce(np.matmul, matrices, np.eye(4)) for matrices in chosen]


def _keys(orbitals: np.ndarray, count: int) -> np.ndarray:
    return np.asarray(np.ravel_multi_index(tuple(orbitals), (count,) * len(orbitals)))


def _unfolded(integrals: Integrals, count: int, orders: Sequence[Sequence[int]]) -> Integrals:
    """With every distinct one of these orders of the indices."""
    orbitals = np.hstack([integrals.orbitals[list(order)] for order in orders])
    _, first = np.unique(_keys(orbitals, count), return_index=True)
    return Integrals(orbitals[:, first], np.tile(integrals.values, len(orders))[first])


class _Batch(NamedTuple):
    weights: np.ndarray
    lengths: np.ndarray
    site: np.ndarray
    ladder_sets: np.ndarray


def _terms(values: np.ndarray, orbitals: list[np.ndarray], ladders: Sequence[int]) -> _Batch:
    """Products of these ladder operators, each on its row of orbitals, sorted by site."""
    is_negated = reduce(np.logical_xor, [a > b for a, b in combinations(orbitals, 2)])
    keys = np.sort(np.column_stack(orbitals) << 4 | np.array(ladders), axis=1)
    site, is_first = keys >> 4, np.ones(keys.shape, bool)
    is_first[:, 1:] = site[:, 1:] != site[:, :-1]
    starts = np.flatnonzero(is_first)
    ladder_sets = by_runs(np.add, keys.ravel() & 15, np.diff(starts, append=keys.size))
    lengths = np.bincount(starts // len(ladders), minlength=len(values))
    return _Batch(np.where(is_negated, -values, values), lengths, site.ravel()[starts], ladder_sets)


def exchange_matrix(table: Table) -> np.ndarray | None:
    """A multiple of the integrals (pq|qp), if the operator is like a molecule's; else None.

    They are the weights of the terms that swap two orbitals' spins, or move a pair between them.
    """
    if not 0 < len(table.parities) == len(table.dims) <= _MOST_ORDERED:
        return None
    flat, entries = table.flat, entries_of(table)
    if entries.lengths.max(initial=0) < 4:  # as in a lattice model
        return None
    moves = by_runs(np.add, (entries.row != entries.column).astype(np.int64), entries.counts) > 0
    swaps = moves & ~entries.odd_locals()
    terms = np.flatnonzero(entries.lengths == 2)
    first = np.cumsum(entries.lengths)[terms] - 2
    kept = swaps[entries.local[first]] & swaps[entries.local[first + 1]]
    exchange = np.zeros((len(table.dims),) * 2)
    pairs = flat.site[first[kept]], flat.site[first[kept] + 1]
    np.add.at(exchange, pairs, abs(flat.weights[terms[kept]]))
    exchange = exchange + exchange.T
    return exchange if exchange.any(axis=1).all() else None
