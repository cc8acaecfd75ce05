"""Splits a tensor in two, over a new bond."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array
from tngraph.graph.tensor import Bond, Index, Indices, Tensor, as_indices, trusted
from tngraph.linalg import Factors, check_limits, truncated_svd, widened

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

    def widened(self, more: Tensor) -> "Split":
        """The same product, with a `left` that also spans `more`, a tensor with the same legs
        but for the bond. The new directions have weight zero."""
        rows = self.left.indices[:-1]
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
        return factor(tensor, left, self.of_matrix, bond)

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
