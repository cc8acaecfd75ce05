"""The hard cases again, in a sector of whatever charges `OpSum.conserved` finds in their terms.

The sector is the ground state's. A case that can be diagonalised wants its levels there. Any other
wants the ground state alone, and a dense run tells the sector.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks.spectra import oracles, verdicts
from benchmarks.spectra.cases import drawn
from tngraph.algorithms import dmrg

_MOST_CHARGES = 6  # a classical operator has one for each site, and then only their sum is kept


class Target(NamedTuple):
    sector: dict
    exact: verdicts.Exact


def _charges(H):
    found = {charge.name: charge for charge in H.conserved()}
    if "Sz" in found:
        found.pop("N", None)  # the same charge, counted the other way
    additive = [charge for charge in found.values() if not charge.modulus]
    return (
        list(found.values()) if len(found) <= _MOST_CHARGES and len(additive) < 4 else additive[:1]
    )


def _sum(charge, total):
    return total % charge.modulus if charge.modulus else total


@cache
def target(kind, seed):
    """None if the case has no charge."""
    case = drawn(kind, seed)
    H, (levels, matrix, vectors) = tg.OpSum(case.terms), verdicts.exact(kind, seed)
    if not (charges := _charges(H)):
        return None
    if matrix is None:
        (point,) = dmrg(H, case.bond, case.topology).state.sample(1, seed=0)
        totals = [sum(charge.values[site][point[site]] for site in H.sites) for charge in charges]
        sector = {
            charge.name: _sum(charge, total) for charge, total in zip(charges, totals, strict=True)
        }
        return Target(sector, verdicts.Exact(levels[:1], None, None))
    sector, is_inside = {}, True
    for charge in charges:
        totals = _sum(
            charge, reduce(np.add.outer, [charge.values[site] for site in H.sites]).ravel()
        )
        sector[charge.name] = totals[abs(vectors[0]).argmax()]
        is_inside &= totals == sector[charge.name]
    inside = np.flatnonzero(is_inside)
    levels, own = oracles.diagonalised(matrix[inside][:, inside], min(case.count, len(inside)))
    vectors = np.zeros((len(own), matrix.shape[0]), own.dtype)
    vectors[:, inside] = own
    return Target(sector, verdicts.Exact(levels, matrix, vectors))


def ours(kind, seed):
    """A case's start is dropped if it has no part in the sector."""
    case, (sector, exact) = drawn(kind, seed), target(kind, seed)
    if case.start:
        spaces = tg.OpSum(case.terms).spaces(list(sector))
        if not tg.Tree.product(case.start).with_charges(spaces, sector).norm():
            case = case._replace(start=None)
    return verdicts.ours(case._replace(count=len(exact.levels)), seed, sector)
