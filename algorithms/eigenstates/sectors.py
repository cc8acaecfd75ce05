"""Which charges a run keeps, and the sectors that it must search."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

import tngraph as tg

PARITY = "parity"
Sector = Mapping[str, float]
_LEAST_PART = 1e-7  # of a state's norm, under which its part in a sector is rounding


def site_spaces(
    H: tg.OpSum, sector: Sector | None, start: tg.Tree | None, lower: Sequence[tg.Tree]
) -> dict[Any, tg.Space] | None:
    """Those of the sector's charges, or else of the start's. Fermions keep their parity in any
    case, since their signs are then local on every tree. None stands for a dense run."""
    if sector is not None:
        if not isinstance(sector, Mapping):
            raise TypeError(
                f'sector must map charges to values, as {{"Sz": 0}} does: not {sector!r}'
            )
        spaces = H.spaces([name for name in sector if name != PARITY])
    elif start is not None and start.sector is not None:
        spaces = H.spaces([name for name in start.sector if name != PARITY])
    elif all(tree.is_charged for tree in (start, *lower) if tree is not None) and _has_fermions(H):
        spaces = H.spaces([]) if H.is_even else {}
    else:
        return None
    is_charged = any(space.moduli or space.is_fermionic for space in spaces.values())
    if not is_charged and sector and sector[PARITY] != 0:
        raise tg.ChargeError("no state has an odd parity, since no site is fermionic")
    return spaces if is_charged else None


def _has_fermions(H: tg.OpSum) -> bool:
    return any(site.space.is_fermionic for site in H.declared.values())


def legs_like(spaces: Mapping[Any, tg.Space], like: tg.Tree) -> dict[Any, Any]:
    """For each of a tree's sites, which may be more than the operator's."""
    symmetry = next(iter(spaces.values())).symmetry
    own = (
        {s: space.under(symmetry) for s, space in like.spaces.items()}
        if like.is_charged
        else like.dims
    )
    return {site: spaces.get(site, leg) for site, leg in own.items()}


def random_starts(
    legs: Mapping[Any, Any],
    sector: Sector,
    bond: int,
    topology: tg.Topology,
    dtype: np.dtype[Any],
    random: np.random.Generator,
) -> list[tg.Tree]:
    """One in the sector; or two, if it has both even and odd states."""
    starts = [tg.Tree.random(legs, bond, topology, dtype, random, sector)]
    own = starts[0].sector or {}
    if PARITY in own and PARITY not in sector:
        with suppress(tg.ChargeError):
            other = own | {PARITY: 1 - own[PARITY]}
            starts.append(tg.Tree.random(legs, bond, topology, dtype, random, other))
    return starts


def part_like(tree: tg.Tree, like: tg.Tree) -> tg.Tree | None:
    """The tree's part in the other's sector, with the other's charges, unless it has none."""
    if not like.is_charged:
        return tree.without_charges() if tree.is_charged else tree
    if tree.is_charged and tree.spaces == like.spaces:
        return tree if tree.sector == like.sector else None
    part = tree.normalised().with_charges(like.spaces, like.sector)
    return part if part.norm() > _LEAST_PART else None
