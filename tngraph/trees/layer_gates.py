"""Many matrices as tensors on one tree's sites. What their spaces decide is worked out once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import ChargeError, Index, Tensor, primed, trusted
from tngraph.linalg.tracking import require_untracked
from tngraph.sectors import dense
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.space import Space
from tngraph.support.cache import Cache
from tngraph.trees import charges
from tngraph.trees.skeleton import Skeleton

_ROUNDING = 64  # units of precision of the largest entry, under which another counts as zero
_RECENT_BYTES, _LEAST_BYTES = 2**22, 2**10


class _Blocks(NamedTuple):
    """Where the entries of a matrix go, in a neutral operator whose bras come in reverse."""

    layout: Layout
    sources: np.ndarray
    signs: np.ndarray
    forbidden: np.ndarray


class GateForms:
    def __init__(self, tree: Skeleton) -> None:
        if tree.is_charged:
            charges.require_kets(tree, "apply_layers()")
        self._dims, self._backend = tree.dims, tree.backend
        self._spaces = tree.spaces if tree.is_charged else None
        self._legs: Mapping[Index, Space | int] = self._spaces or self._dims
        self._recent: Cache[Tensor] = Cache(_RECENT_BYTES)
        self._dtype: DType = tree.dtype
        self._blocks: dict[tuple[Space, ...], _Blocks] = {}

    def of(self, matrix: Any, sites: Sequence[Index]) -> Tensor:
        """From the sites to the `primed` ones."""
        try:
            legs = tuple([self._legs[site] for site in sites])
        except KeyError:
            legs = ()
        if not legs or len({*sites}) < len(sites):
            raise ValueError(f"a gate needs distinct sites of the tree, not {list(sites)}")
        array = self._on_host(matrix)
        key = legs, array.shape, array.tobytes()  # most gates are the same as one just before
        if (gate := self._recent.get(key)) is None:
            gate = self._recent.put(key, self._new(array, sites), array.nbytes + _LEAST_BYTES)
        if isinstance(gate, ChargedTensor):
            return charged(gate.layout, gate.buffer, (*map(primed, sites), *reversed(sites)))
        return trusted(gate.data, (*map(primed, sites), *sites))

    def _new(self, array: np.ndarray, sites: Sequence[Index]) -> Tensor:
        sizes, entries = [self._dims[site] for site in sites], array.flatten()
        side, axes = math.prod(sizes), tuple(range(2 * len(sites)))
        if array.shape != (side, side):
            raise ValueError(
                f"the sites {list(sites)} need a matrix of shape {(side, side)}, not {array.shape}"
            )
        if not math.isfinite(largest := abs(entries).max()):
            raise ValueError(f"the matrix on the sites {list(sites)} holds NaN or infinity")
        if self._spaces is None:
            return trusted(self._backend.from_host(entries.reshape(*sizes, *sizes)), axes)
        blocks = self._blocks_on(tuple([self._spaces[site] for site in sites]))
        noise = _ROUNDING * np.finfo(array.dtype).eps * largest
        if abs(entries[blocks.forbidden]).max(initial=0) > noise:
            raise ChargeError(f"the matrix on the sites {list(sites)} breaks the tree's charges")
        buffer = self._backend.from_host(entries[blocks.sources] * blocks.signs)
        return charged(blocks.layout, buffer, axes)

    def _on_host(self, matrix: Any) -> np.ndarray:
        """In the tree's precision. Once one is complex, all are, which spares casts later."""
        if type(matrix) is not np.ndarray:
            require_untracked("apply_layers()", matrix)
            matrix = np.asarray(Tensor(matrix, range(np.ndim(matrix))))
        if matrix.dtype.kind == "c" and self._dtype.kind != "c":
            self._dtype = np.promote_types(self._dtype, np.complex64)
        return np.asarray(matrix, self._dtype)

    def _blocks_on(self, kets: tuple[Space, ...]) -> _Blocks:
        if kets not in self._blocks:
            count, sizes = len(kets), [space.size for space in kets]
            bras = [space.dual for space in reversed(kets)]
            layout = layout_of(kets[0].symmetry, (*kets, *bras), count, 0)
            numbers = np.arange(1, math.prod(sizes) ** 2 + 1).reshape(*sizes, *sizes)
            axes = [*range(count), *reversed(range(count, 2 * count))]
            stored = dense.from_array(layout, numbers.transpose(axes))
            sources = abs(stored) - 1
            forbidden = np.setdiff1d(np.arange(numbers.size), sources)
            self._blocks[kets] = _Blocks(
                layout, sources, np.sign(stored).astype(np.int8), forbidden
            )
        return self._blocks[kets]
