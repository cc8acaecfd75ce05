"""Splits a tensor in two, over a new bond."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import Bond, ChargeError, Index, Indices, Tensor, as_indices, trusted
from tngraph.linalg import Factors, check_limits, qr, svd, truncated_svd, widened
from tngraph.sectors import factors as sector_factors
from tngraph.sectors.arithmetic import Blocks

MatrixFactoriser = Callable[[Array], Factors]


class Split(NamedTuple):
    """A tensor as two, joined by the last index of `left`, which is the first of `right`."""

    left: Tensor
    right: Tensor
    error: float
    values: np.ndarray | None
    isometric: bool = True

    @property
    def bond(self) -> Index:
        return self.left.indices[-1]

    @property
    def rank(self) -> int:
        """The bond's size."""
        return self.left.size(self.bond)

    def widened(self, more: Tensor, count: int | None = None) -> "Split":
        """The same product, with a `left` that also spans `more`, a tensor with the same legs
        but for the bond. The new directions have weight zero.

        With charges, it takes those `count` of them, from any sectors, that add most."""
        rows = self.left.indices[:-1]
        if isinstance(self.right, ChargedTensor):
            (column,) = set(more.indices).difference(rows)
            count = more.size(column) if count is None else count
            if count < 0:
                raise ValueError(f"count must be at least 0, not {count}")
            old, rest = self.left.arranged(rows, [self.bond]), _as_matrix(self.right, [self.bond])
            if not old.dtype.kind == rest.dtype.kind == more.dtype.kind:
                old, rest = old * (1 + 0j), rest * (1 + 0j)
            blocks = [_blocks(tensor) for tensor in (old, rest)]
            added = _blocks(more.arranged(rows, [column]))
            if added.layout.spaces[:-1] != blocks[0].layout.spaces[:-1]:
                raise ChargeError(f"the new directions need the split's spaces on the legs {rows}")
            wider = sector_factors.widened(
                sector_factors.Factors(blocks[0], blocks[1], self.error, self.values), added, count
            )
            return _named(wider, old.indices, rest)
        found = Factors(self.left.matrix(rows), self.right.matrix([self.bond]), *self[2:])
        found = widened(found, more.matrix(rows))
        left = trusted(found.left.reshape(*self.left.shape[:-1], -1), self.left.indices)
        right = trusted(found.right.reshape(-1, *self.right.shape[1:]), self.right.indices)
        return Split(left, right, self.error, self.values)


class Factoriser:
    """A way to split a tensor that sees its legs. Subclass it, and write `split`."""

    def split(self, tensor: Tensor, left: Indices, bond: Index = None) -> Split:
        """With the indices `left` on one side, over this bond or a new one."""
        raise NotImplementedError


@dataclass(frozen=True)
class Truncation(Factoriser):
    """An SVD, cut by the rule of `linalg.truncate`. Its splits report what they discard.

    Args:
        tol: the error that may be made, relative in the Frobenius norm.
        floor: singular values up to this are discarded too, as noise.
        spare: how many directions to keep beyond those that are needed, within `max_bond`.
    """

    max_bond: int | None = None
    tol: float = 0.0
    floor: float = 0.0
    spare: int = 0

    def __post_init__(self) -> None:
        check_limits(self.max_bond, self.tol, self.floor, self.spare)

    def split(self, tensor: Tensor, left: Indices, bond: Index = None) -> Split:
        if isinstance(tensor, ChargedTensor):
            return _by_sectors(tensor, left, bond, lambda matrix: self.of_blocks([matrix])[0])
        return factor(tensor, left, self.of_matrix, bond)

    def of_blocks(self, matrices: Sequence[Blocks]) -> list[sector_factors.Factors]:
        limits = sector_factors.Limits(self.max_bond, self.tol, self.floor, self.spare)
        return sector_factors.truncated_svds(matrices, limits)

    def of_matrix(self, matrix: Array) -> Factors:
        return truncated_svd(matrix, self.max_bond, self.tol, self.floor, self.spare)


def factor(
    tensor: Tensor,
    left: Indices,
    factoriser: Factoriser | MatrixFactoriser = truncated_svd,
    bond: Index = None,
) -> Split:
    """Split a tensor into one on the indices `left` and the rest, over a new or given bond.

    The factoriser is a `Factoriser`, or a function of the matrix whose rows are those indices.
    """
    if isinstance(factoriser, Factoriser):
        return factoriser.split(tensor, left, bond)
    if isinstance(tensor, ChargedTensor):
        if factoriser is truncated_svd:
            return Truncation().split(tensor, left, bond)
        if factoriser is qr:
            return _by_sectors(tensor, left, bond, sector_factors.qr)
        raise ChargeError(
            "a tensor with charges is split by a Truncation or by linalg.qr, and not by a function "
            "of a dense matrix"
        )
    rows, indices, array = as_indices(left), tensor.indices, tensor.data
    columns = indices[len(rows) :]
    if rows != indices[: len(rows)]:
        for index in rows:
            if index not in indices:
                raise ValueError(f"index {index!r} is not one of {indices}")
        columns = tuple([index for index in indices if index not in rows])
        array = tensor.transpose((*rows, *columns)).data
    if 0 in array.shape:
        raise ValueError(f"cannot factor {tensor!r}, which is empty")
    above, below = array.shape[: len(rows)], array.shape[len(rows) :]
    found = factoriser(array.reshape(math.prod(above), -1))
    bond = Bond() if bond is None else bond
    return Split(
        trusted(found.left.reshape(*above, -1), (*rows, bond)),
        trusted(found.right.reshape(-1, *below), (bond, *columns)),
        found.error,
        found.values,
        found.isometric,
    )


def singular_values(tensor: Tensor, left: Indices) -> np.ndarray:
    """Between the indices `left` and the rest, on the host, largest first."""
    if isinstance(tensor, ChargedTensor):
        return sector_factors.singular_values(_as_matrix(tensor, left).blocks)
    return svd(tensor.matrix(left))[1]


def _as_matrix(tensor: ChargedTensor, left: Indices) -> ChargedTensor:
    rows = as_indices(left)
    return tensor.arranged(rows, [index for index in tensor.indices if index not in rows])


def _by_sectors(
    tensor: ChargedTensor,
    left: Indices,
    bond: Index,
    factoriser: Callable[[Blocks], sector_factors.Factors],
) -> Split:
    matrix = _as_matrix(tensor, left)
    rows = matrix.indices[: matrix.layout.split]
    return _named(factoriser(matrix.blocks), (*rows, Bond() if bond is None else bond), matrix)


def _named(found: sector_factors.Factors, left: tuple[Index, ...], like: ChargedTensor) -> Split:
    """The right factor has the columns and the labels of `like`."""
    right = charged(*found.right, (left[-1], *like.indices[like.layout.split :]), like.labels)
    return Split(charged(*found.left, left), right, found.error, found.values)


def _blocks(tensor: Tensor) -> Blocks:
    if not isinstance(tensor, ChargedTensor):
        raise ChargeError("one tensor has charges, and the other has none: use to_dense()")
    return tensor.blocks
