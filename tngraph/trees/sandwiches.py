"""Lowers the blocks and messages of a charged chain to `sectors.sandwich`.

That serves any node, of any tree, whose legs on each side are at most one site and one bond.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import Index, Tensor, primed
from tngraph.operators.cores import Core
from tngraph.sectors.hops import terms_of
from tngraph.sectors.layout import layout_of
from tngraph.sectors.sandwich import Sandwich, Side
from tngraph.sectors.sandwich_records import Terms
from tngraph.sectors.space import Space
from tngraph.sectors.sparse import Sparse
from tngraph.trees.charged_operators import ChargedChannels, ChargedCut
from tngraph.trees.samples import SAMPLE

_MOST_KEPT = (
    2**18
)  # entries of a message, past which memory counts for more than making a side again


class Behind(NamedTuple):
    """What lies behind a leg."""

    leg: Index
    cut: ChargedCut
    tensors: Sequence[Tensor]


class Joined(NamedTuple):
    side: Side
    cut: ChargedCut
    message: Tensor | None
    """Held, so that its address can be a key."""


class Sandwiches:
    def __init__(self, channels: ChargedChannels) -> None:
        self.channels = channels
        self._terms: dict[tuple[Sparse, tuple[int, ...], DType], Terms] = {}
        self._kept: dict[str, tuple[object, Joined]] = {}

    def _dtype(self, tensor: Tensor, parts: Sequence[Behind]) -> DType:
        """A node that has become complex since the channels were made shows in its message."""
        dtype = np.promote_types(tensor.dtype, self.channels.dtype)
        for part in parts:
            for message in part.tensors:
                dtype = np.promote_types(dtype, message.buffer.dtype)
        return dtype

    def _side(self, parts: Sequence[Behind], dtype: DType) -> Joined | None:
        """Of a site, a bond, or both in that order; None for any other legs."""
        site = parts[0] if parts and not parts[0].tensors else None
        bonds = parts[1:] if site else parts
        if len(bonds) > 1 or not parts or (bonds and len(bonds[0].tensors) != 1):
            return None
        return self._new_side(site, bonds[0] if bonds else None, dtype)

    def _kept_side(self, name: str, parts: Sequence[Behind], dtype: DType) -> Joined | None:
        """The last of the rows serves for a block's solve, expansion and message, and the last of
        the columns for the node that its split leaves."""
        key = dtype, [(part.cut, *map(id, part.tensors)) for part in parts]
        if name not in self._kept or self._kept[name][0] != key:
            self._kept.pop(name, None)  # first, so that the two are never in memory together
            if (found := self._side(parts, dtype)) is None:
                return None
            if name == "columns" and found.message and found.message.entries > _MOST_KEPT:
                return found
            self._kept[name] = key, found
        return self._kept[name][1]

    def _new_side(self, site: Behind | None, bond: Behind | None, dtype: DType) -> Joined | None:
        message = blocks = None
        if bond is not None:
            (message,) = bond.tensors
            assert isinstance(message, ChargedTensor)
            blocks = message.arranged([bond.cut.index], [bond.leg, primed(bond.leg)]).blocks
            if blocks.layout.flux or blocks.layout.spaces[2].is_dual:
                return None
            if site is None:
                return Joined(Side(blocks.layout.spaces[0], blocks, None, dtype), bond.cut, message)
        assert site is not None
        cut = self.channels.join([site.cut, bond.cut] if bond else [site.cut])
        if len(cut.cut.cores) != 1 or cut.index not in (core := cut.cut.cores[0]).legs:
            return None
        legs = cut.index, primed(site.leg), site.leg, *([bond.cut.index] if bond else [])
        space = core.sparse.spaces[core.legs.index(cut.index)]
        terms = self._core_terms(core, legs, bond.cut.cut.identity if bond else None, dtype)
        return Joined(Side(space, blocks, terms, dtype), cut, message)

    def _core_terms(
        self, core: Core, legs: Sequence[Index], identity: int | None, dtype: DType
    ) -> Terms:
        axes = tuple(map(core.legs.index, legs))
        if (key := (core.sparse, axes, dtype)) not in self._terms:
            self._terms[key] = terms_of(core.sparse.transposed(axes), identity, dtype)
        return self._terms[key]

    def operator(self, tensor: Tensor, parts: Sequence[Behind]) -> Sandwich | None:
        """On a block with these legs."""
        assert isinstance(tensor, ChargedTensor)
        layout, dtype = tensor.layout, self._dtype(tensor, parts)
        if not 0 < layout.split < len(parts):
            return None
        left = self._kept_side("rows", parts[: layout.split], dtype)
        right = left and self._kept_side("columns", parts[layout.split :], dtype)
        if not (left and right and left.cut.index is right.cut.index):
            return None
        return Sandwich(left.side, right.side, layout, layout)

    def mixed(
        self,
        tensor: ChargedTensor,
        parts: Sequence[Behind],
        sample: Space,
        random: np.random.Generator,
    ) -> ChargedTensor | None:
        """As `mixtures.of_charged`, by a random message on the one leg of the columns."""
        layout, dtype = tensor.layout, self._dtype(tensor, parts)
        if (left := self._kept_side("rows", parts, dtype)) is None:
            return None
        mixing = self.channels.random_message(left.cut, layout.spaces[-1], sample, random)
        right = Side(mixing.layout.spaces[0], mixing, None, dtype)
        spaces = (*layout.spaces[:-1], sample)
        target = layout_of(layout.symmetry, spaces, layout.split, layout.flux)
        images = Sandwich(left.side, right, layout, target)(tensor.buffer)
        return charged(target, images, (*tensor.indices[:-1], SAMPLE))

    def message(
        self, tensor: Tensor, parts: Sequence[Behind], bond: Index
    ) -> tuple[ChargedCut, Tensor] | None:
        """Through a node that points at this bond, as an isometry does."""
        assert isinstance(tensor, ChargedTensor)
        if tensor.layout.flux or tensor.space(bond).dual.is_dual:
            return None
        parts = sorted(parts, key=lambda part: len(part.tensors))
        joined = self._kept_side("rows", parts, self._dtype(tensor, parts))
        if joined is None:
            return None
        basis = tensor.arranged([part.leg for part in parts], [bond])
        found = joined.side.projected(basis.blocks)
        del self._kept["rows"]
        return joined.cut, charged(*found, (joined.cut.index, bond, primed(bond)))
