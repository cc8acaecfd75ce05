"""The states from which descents begin: one for each sector that is to be searched."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates import sectors
from tngraph.algorithms.eigenstates.sectors import PARITY, Sector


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
    return sectors.random_starts(legs, sector or {}, bond, shape, H.dtype, random)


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
