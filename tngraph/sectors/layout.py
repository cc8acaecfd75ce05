"""Which blocks a tensor has, and where they lie in its one buffer."""

import math
from typing import Any, NamedTuple

import numpy as np

from tngraph.sectors.loading import kernel
from tngraph.sectors.records import EVERY_FLUX, MOST_GROUPS, MOST_LEGS, Table, unpacked
from tngraph.sectors.space import Space, of_codes, of_sectors
from tngraph.sectors.symmetry import Symmetry
from tngraph.support.cache import Cache
from tngraph.support.lazy import cached_property

_CACHED_BYTES, _BYTES_A_LAYOUT = 2**24, 2048


class Layout:
    """Of a tensor whose legs' charges add up to `flux`, as a block-diagonal matrix with its first
    `split` legs on the rows. It has every block that the charges allow. `layout_of` makes one."""

    def __init__(
        self, symmetry: Symmetry, spaces: tuple[Space, ...], split: int, flux: int
    ) -> None:
        self.symmetry, self.spaces, self.split, self.flux = symmetry, spaces, split, flux
        packed, build = b"".join([space.packed for space in spaces]), kernel("tables", "build")
        self.words, self.matrices, self.size = build(
            symmetry.rules, packed, len(spaces), split, flux
        )
        if not len(self.words) or len(spaces) > MOST_LEGS:
            counts = [len(space.sectors) for space in spaces]
            groups = math.prod(counts[:split]) + math.prod(counts[split:])
            raise MemoryError(
                f"a tensor of {len(spaces)} charged legs, with {groups:,} choices of their "
                f"sectors, is past the limits of {MOST_LEGS} legs and {MOST_GROUPS:,} choices"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, (self.symmetry, self.spaces, self.split, self.flux)

    @cached_property
    def table(self) -> Table:
        return unpacked(self.words, self.matrices, self.size)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple([space.size for space in self.spaces])

    @cached_property
    def is_fermionic(self) -> bool:
        return any(space.is_fermionic for space in self.spaces)


_layouts: Cache[Layout] = Cache(_CACHED_BYTES)


def layout_of(symmetry: Symmetry, spaces: tuple[Space, ...], split: int, flux: int) -> Layout:
    key = spaces, split, flux, symmetry
    if (layout := _layouts.get(key)) is None:
        layout = Layout(symmetry, spaces, split, flux)
        _layouts.put(key, layout, _BYTES_A_LAYOUT + layout.words.nbytes)
    return layout


def joint_sectors(symmetry: Symmetry, spaces: tuple[Space, ...]) -> np.ndarray:
    """Those of several legs together, as rows of an ascending code and a size."""
    matrices = layout_of(symmetry, spaces, len(spaces), EVERY_FLUX).matrices
    return np.column_stack([matrices["code"], matrices["rows"]])


def fused(symmetry: Symmetry, spaces: tuple[Space, ...]) -> Space:
    """One ket's space for several legs, with their states in `numpy.kron`'s order. Its sectors
    list them as the rows of a layout do."""
    layout = layout_of(symmetry, spaces, len(spaces), EVERY_FLUX)
    matrix, offset, _ = places(layout, every_state(spaces))
    return of_codes(symmetry, layout.matrices["code"][matrix], np.lexsort((offset, matrix)))


def bond(symmetry: Symmetry, codes: np.ndarray, sizes: np.ndarray) -> Space:
    """Of those of these ascending codes that have a size."""
    sectors = np.empty((len(codes), 2), np.int64)
    sectors[:, 0], sectors[:, 1] = codes, sizes
    return of_sectors(symmetry, sectors.compress(sizes, 0))


class Places(NamedTuple):
    """Of rows, or of columns, which are given by the state of each of their legs."""

    matrix: np.ndarray
    """Its number, or -1 where the charges allow no entry."""
    offset: np.ndarray
    sign: np.ndarray
    """What a stored entry has beside the tensor's own."""


def every_state(spaces: tuple[Space, ...]) -> list[np.ndarray]:
    """For each leg its states, on an axis of their own."""
    return list(np.indices([space.size for space in spaces], sparse=True))


def places(layout: Layout, states: list[np.ndarray], of_columns: bool = False) -> Places:
    """The arrays of states are broadcast against each other, and the results flattened."""
    spaces = layout.spaces[layout.split :] if of_columns else layout.spaces[: layout.split]
    group, offset, odd, negative = np.zeros((4, 1), np.int64)
    for space, state in zip(spaces, states, strict=True):
        sector, (codes, sizes) = space.sector_of[state], space.sectors.T
        group = group * len(sizes) + sector
        offset = offset * sizes[sector] + space.ranks[state] - (sizes.cumsum() - sizes)[sector]
        if of_columns and space.is_fermionic:
            negative = negative ^ (codes[sector] & (odd ^ (not space.is_dual)))
            odd = odd ^ (codes[sector] & 1)
    found = layout.table.groups[group.ravel() + of_columns * layout.table.row_groups]
    sign = np.broadcast_to(1 - 2 * negative.astype(np.int8), group.shape).ravel()
    return Places(found["matrix"], found["offset"] + offset.ravel(), sign)
