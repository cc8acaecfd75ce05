"""The spaces of a charged tensor's legs: fused, joined end to end, and named in errors."""

from collections.abc import Iterable

import numpy as np

from tngraph.graph.tensor import ChargeError, Index
from tngraph.sectors.layout import fused
from tngraph.sectors.space import Space, of_codes, plain
from tngraph.sectors.symmetry import Symmetry

_LISTED = 8


def as_space(symmetry: Symmetry, leg: Space | int) -> Space:
    return leg.under(symmetry) if isinstance(leg, Space) else plain(symmetry, leg)


def fused_space(spaces: tuple[Space, ...]) -> Space:
    symmetry = spaces[0].symmetry
    if is_bra(spaces):
        return fused(symmetry, tuple([space.dual for space in spaces])).dual
    return fused(symmetry, spaces)


def is_bra(spaces: Iterable[Space]) -> bool:
    return next((space.is_dual for space in spaces if not space.is_plain), False)


def summed_space(index: Index, first: Space, second: Space) -> Space:
    """Of a direct sum: the first one's states, and then the second's."""
    is_dual = first.is_dual or second.is_dual
    if any(not space.is_plain and space.is_dual != is_dual for space in (first, second)):
        raise ChargeError(f"index {index!r} is a ket's on one tensor, and a bra's on the other")
    kets = [space.dual if is_dual else space for space in (first, second)]
    both = of_codes(first.symmetry, np.concatenate([ket.codes for ket in kets]))
    return both.dual if is_dual else both


def described(space: Space) -> str:
    """For an error: spaces of the same size may differ in nothing but their states' order."""
    if space.is_plain:
        return f"{space.size} states without charge"
    ket = space.dual if space.is_dual else space
    shown = {**ket.charges, "odd": ket.odd} if ket.is_fermionic else ket.charges
    lists = ", ".join(
        f"{name} = [{', '.join(f'{float(value):g}' for value in values[:_LISTED])}]"
        for name, values in shown.items()
    )
    start = "that start with" if space.size > _LISTED else "with"
    return f"{'the dual of ' * space.is_dual}{space.size} states {start} {lists}"
