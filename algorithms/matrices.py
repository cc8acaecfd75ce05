"""Tensor-train matrices: a large matrix, such as a layer's weights, as a chain of small tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.saving import Saved

_PAIR = 64  # about the size of a node's row and column together
_LARGEST_PRIME = 7  # a side with a larger factor is padded with zeros


@dataclass(frozen=True, eq=False)
class TTMatrix(Saved):
    """Node k holds the sites ("row", k) and ("column", k): a digit of each index, highest first."""

    tree: tg.Tree
    shape: tuple[int, int]
    error: float = 0.0
    """Relative, in the Frobenius norm."""

    __array_ufunc__ = None  # so that `array @ self` comes here

    @classmethod
    @tg.Iterations.interruptible()
    def from_dense(
        cls,
        matrix: Any,
        tol: float = 0.0,
        max_bond: int | None = None,
        dims: tuple[Sequence[int], Sequence[int]] | None = None,
    ) -> "TTMatrix":
        """Within the relative error `tol`. `dims` gives the digits' sizes, of rows and columns."""
        dense = tg.Tensor(matrix, "row column")
        refuse_gradients("TTMatrix.from_dense", dense.data)
        nodes = max(round(math.log(max(math.prod(dense.shape), 1), _PAIR)), 1)
        rows, columns = dims or (_digits(side, nodes) for side in dense.shape)
        sides = math.prod(rows), math.prod(columns)
        if (
            len(rows) != len(columns)
            or 0 in dense.shape
            or min(np.subtract(sides, dense.shape)) < 0
        ):
            raise ValueError(f"the digits {rows} and {columns} do not cover a {dense.shape} matrix")
        chain = tg.topologies.chain(len(rows))
        sites = [(kind, at) for kind in ("row", "column") for at in chain.sites]
        legs = [
            [*(i for i in own if i != at), ("row", at), ("column", at)]
            for at, own in enumerate(chain.nodes)
        ]
        whole = tg.Tensor(_padded(dense.data, sides), dense.indices)
        for kind, digits in (("row", rows), ("column", columns)):
            whole = whole.unfuse(kind, {(kind, at): size for at, size in enumerate(digits)})
        tree = tg.Tree.from_dense(whole, tg.Topology(legs, sites), max_bond, tol)
        found = cls(tree, (dense.shape[0], dense.shape[1]))
        lost = (tg.Tensor(found.to_dense(), dense.indices) - dense).norm()
        return cls(tree, found.shape, lost and lost / dense.to(dtype=tree.dtype).norm())

    @property
    def parameters(self) -> int:
        return self.tree.parameters

    def to_dense(self) -> tg.Array:
        rows = math.prod(self._sizes("row").values())
        return self.tree.to_dense().reshape(rows, -1)[: self.shape[0], : self.shape[1]]

    def __matmul__(self, vectors: Any) -> tg.Array:
        """Times a vector, or a matrix whose columns are a batch."""
        return self._applied(vectors.T, "column", "row", self.shape).T

    def __rmatmul__(self, vectors: Any) -> tg.Array:
        """A batch of rows, of any leading shape, times this."""
        return self._applied(vectors, "row", "column", self.shape[::-1])

    def _sizes(self, kind: str) -> dict[Any, int]:
        return {(kind, at): self.tree.size((kind, at)) for at in range(len(self.tree.tensors))}

    def _applied(self, batch: Any, summed: str, kept: str, shape: tuple[int, int]) -> tg.Array:
        if batch.shape[-1] != shape[1]:
            raise ValueError(f"the vectors have {batch.shape[-1]} entries, not {shape[1]}")
        inner, outer, count = self._sizes(summed), self._sizes(kept), math.prod(batch.shape[:-1])
        rows = _padded(batch.reshape(count, shape[1]), (count, math.prod(inner.values())))
        given = tg.Tensor(rows, (tg.SAMPLE, summed)).unfuse(summed, inner)
        found = tg.contract(given, *self.tree.tensors, output=(tg.SAMPLE, *outer))
        found = found.fuse({kept: list(outer)}).data
        found = self.tree.backend.scale(found, self.tree.exponent)[:, : shape[0]]
        return found.reshape(*batch.shape[:-1], shape[0])


def _padded(matrix: tg.Array, shape: tuple[int, int]) -> tg.Array:
    if tuple(matrix.shape) == shape:
        return matrix
    padded = (backend := tg.backend_of(matrix)).zeros(shape, backend.dtype(matrix))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded


def _digits(side: int, count: int) -> list[int]:
    """Sizes as even as can be, whose product is the side or a little more."""
    digits, rest = [1] * count, max(side, 1)
    for prime in (_LARGEST_PRIME, 5, 3, 2):
        while rest % prime == 0:
            digits[digits.index(min(digits))] *= prime
            rest //= prime
    return digits if rest == 1 else _digits(side + 1, count)
