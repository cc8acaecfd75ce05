"""Many matrices as tensors on one tree's sites. What their spaces decide is worked out once."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import DType
from tngraph.graph.charged import charged
from tngraph.graph.tensor import ChargeError, Index, Tensor, primed, trusted
from tngraph.linalg.tracking import require_untracked
from tngraph.sectors import dense
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.space import Space
from tngraph.trees import charges
from tngraph.trees.skeleton import Skeleton

_ROUNDING = 64  # units of precision of a matrix's norm, under which its entries count as zero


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
        self._dtype: DType = tree.dtype
        self._blocks: dict[tuple[Space, ...], _Blocks] = {}

    def of(self, matrix: Any, sites: Sequence[Index]) -> Tensor:
        """From the sites to the `primed` ones."""
        sizes, array = self._sizes(sites), self._on_host(matrix)
        side = math.prod(sizes)
        if array.shape != (side, side):
            raise ValueError(
                f"the sites {list(sites)} need a matrix of shape {(side, side)}, not {array.shape}"
            )
        entries = array.ravel()
        if not math.isfinite(square := np.vdot(entries, entries).real):
            raise ValueError(f"the matrix on the sites {list(sites)} holds NaN or infinity")
        if self._spaces is None:
            tensor = self._backend.from_host(array.reshape(*sizes, *sizes))
            return trusted(tensor, (*map(primed, sites), *sites))
        blocks = self._blocks_on(tuple([self._spaces[site] for site in sites]))
        lost = entries[blocks.forbidden]
        if np.vdot(lost, lost).real > (_ROUNDING * np.finfo(array.dtype).eps) ** 2 * square:
            raise ChargeError(f"the matrix on the sites {list(sites)} breaks the tree's charges")
        buffer = self._backend.from_host(entries[blocks.sources] * blocks.signs)
        return charged(blocks.layout, buffer, (*map(primed, sites), *reversed(sites)))

    def _sizes(self, sites: Sequence[Index]) -> list[int]:
        if not sites or len({*sites}) < len(sites) or not self._dims.keys() >= {*sites}:
            raise ValueError(f"a gate needs distinct sites of the tree, not {list(sites)}")
        return [self._dims[site] for site in sites]

    def _on_host(self, matrix: Any) -> np.ndarray:
        """In the tree's precision. Once one is complex, all are, which spares casts later."""
        if type(matrix) is not np.ndarray:
            require_untracked("apply_layers()", matrix)
            matrix = np.asarray(Tensor(matrix, range(np.ndim(matrix))))
        if matrix.dtype.kind == "c":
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
