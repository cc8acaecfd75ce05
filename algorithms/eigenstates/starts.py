"""The states from which descents begin: one for each sector that is to be searched."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates import sectors
from tngraph.algorithms.eigenstates.configurations import lowest_configuration
from tngraph.algorithms.eigenstates.sectors import PARITY, Sector

_MOST_ORBITALS, _TERMS_AN_ORBITAL = 200, 50


def first_states(
    H: tg.OpSum,
    bond: int,
    topology: Any,
    seed: int | None,
    start: tg.Tree | None,
    lower: Sequence[tg.Tree],
    regroup: bool,
    sector: Sector | None,
) -> list[tg.Tree]:
    spaces = sectors.site_spaces(H, sector, start, lower)
    # Each excited state needs its own start, or a degenerate one would be missed.
    random = np.random.default_rng(None if seed is None else [seed, len(lower)])
    if start is not None:
        if spaces is None:
            return [start.without_charges() if start.is_charged else start]
        return _from_start(start, sectors.legs_like(spaces, start), sector, bond, random)
    legs: Mapping[Any, Any]
    if lower:
        legs = lower[0].dims if spaces is None else sectors.legs_like(spaces, lower[0])
    else:
        legs = {site: (spaces or H.dims)[site] for site in H.sites}
    if topology is None:
        topology = lower[0].topology if lower else H.chain_order()
    shape = tg.topologies.resolve(topology, list(legs), seed)
    shape = shape.binary() if regroup else shape
    if spaces is None:
        return [tg.Tree.random(legs, bond, shape, H.dtype, random)]
    if sector and not lower and (guess := _determinant(H, spaces, sector, shape)):
        return [guess]
    return sectors.random_starts(legs, sector or {}, bond, shape, H.dtype, random)


def _determinant(
    H: tg.OpSum, spaces: Mapping[Any, tg.Space], sector: Sector, topology: tg.Topology
) -> tg.Tree | None:
    """For an operator like a molecule's, if its lowest basis state lies in the sector.

    That state also keeps the file's point group, which speeds the descent and is no loss to it.
    """
    if len(spaces) > _MOST_ORBITALS or len(H.flat.weights) < _TERMS_AN_ORBITAL * len(spaces):
        return None
    states = lowest_configuration(H, spaces, sector)
    spins = [spaces[site].charges["Sz"][state] for site, state in states.items() if "Sz" in sector]
    if min(spins, default=0) < 0 < max(spins, default=0):
        return None  # as in localised orbitals, where hopping and not the diagonal orders the spins
    if set(H.sector or ()) > set(sector):
        spaces = H.spaces(list(H.sector or ()))
    vectors = {site: np.eye(H.dims[site], dtype=H.dtype)[states[site]] for site in H.sites}
    guess = tg.Tree.product(vectors, topology).with_charges(spaces)
    own = guess.sector or {}
    fits = all(own.get(name) == value for name, value in sector.items())
    return guess if fits and (PARITY in sector or PARITY not in own) else None


def _from_start(
    start: tg.Tree,
    legs: Mapping[Any, Any],
    sector: Sector | None,
    bond: int,
    random: np.random.Generator,
) -> list[tg.Tree]:
    """The start's part in each sector, or a random state in any that it misses."""
    if sector is None:
        start = start if start.spaces == legs else start.with_charges(legs)
        sector = {name: value for name, value in (start.sector or {}).items() if name != PARITY}
    drawn = sectors.random_starts(legs, sector, bond, start.topology, start.dtype, random)
    parts = [sectors.part_like(start, like) for like in drawn]
    if not any(parts):
        raise tg.ChargeError(f"the start has no part in the sector {dict(sector)}")
    return [(part or like).to(start.backend) for part, like in zip(parts, drawn, strict=True)]
