"""Passes from the leaves of a tree, or of a region of one, to a root."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.backends import Array, DType, backend_of, ranges
from tngraph.graph import gauging
from tngraph.graph.factoring import Truncation, factor
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.bases import Bases
from tngraph.trees.skeleton import Branch
from tngraph.trees.topology import Visit


def in_range(tensor: Tensor, node: int) -> tuple[Tensor, int]:
    try:
        return gauging.in_range(tensor)
    except FloatingPointError:
        raise ValueError(f"the tensor of node {node} holds NaN or infinity") from None


def all_in_range(tensors: Mapping[Any, Tensor]) -> tuple[dict[int, Tensor], int]:
    """The same of many nodes, which are measured together."""
    found, exponent = dict(tensors.items()), 0
    arrays = [tensor.buffer for tensor in found.values()]
    with np.errstate(all="ignore"):
        squares = ranges.squared_norms(arrays, backend_of(arrays[0]))
    for node, square in zip(tensors, squares, strict=True):
        if not gauging.LEAST_SQUARE < square < gauging.MOST_SQUARE:
            found[node], shift = in_range(found[node], node)
            exponent += shift
    return found, exponent


def shared(max_bond: int | None, tol: float, bonds: int) -> Truncation:
    """For each of so many bonds, such that their errors together are within `tol`."""
    whole = Truncation(max_bond, tol)
    return whole if bonds <= 1 or not tol else Truncation(max_bond, tol / math.sqrt(bonds))


def _total(errors: Iterable[float]) -> float:
    """Each is relative to what the earlier cuts left, and orthogonal to their errors."""
    return math.sqrt(abs(math.expm1(sum([math.log1p(-(error**2)) for error in errors]))))


class Pass:
    """Tensors at work, each in range and all of one dtype. `branches` lists them from the root."""

    def __init__(
        self, tensors: Mapping[Any, Tensor], branches: Sequence[Branch], dtype: DType
    ) -> None:
        self.branches, self.bases = branches, Bases()
        self.matrices: list[Array] = []
        """All that it has taken off bonds."""
        self.tensors, self.exponent = all_in_range(tensors)
        for node, tensor in self.tensors.items():
            if tensor.dtype != dtype:
                self.tensors[node] = tensor.to(dtype=dtype)

    def canonicalise(self) -> None:
        """Make every node but the root an isometry."""
        tensors, bases = self.tensors, self.bases
        for node, up, parent in self.branches[:0:-1]:
            tensors[node], rest = gauging.isometry(tensors[node], up, bases)
            self.matrices.append(rest.buffer)
            tensors[parent], shift = gauging.in_range(gauging.absorbed(tensors[parent], rest))
            self.exponent += shift

    def weighted(self, node: int, environments: Mapping[Index, Tensor]) -> tuple[Tensor, int]:
        """The node's tensor with any of these on its legs, and the power of two taken out."""
        tensor, exponent = self.tensors[node], 0
        for leg in tensor.indices:
            if leg in environments:
                tensor, shift = gauging.in_range(gauging.absorbed(tensor, environments[leg]))
                exponent += shift
        return tensor, exponent

    def environments(self, branches: Sequence[Branch]) -> tuple[dict[Index, Tensor], int]:
        """Of all that lies behind the bond of each of these, and the sum of their scales."""
        found, exponent = dict[Index, Tensor](), 0
        for node, up, _ in reversed(branches):
            tensor, shift = self.weighted(node, found)
            found[up] = self._environment(tensor, up)
            exponent += shift
        return found, exponent

    def _environment(self, tensor: Tensor, leg: Index) -> Tensor:
        found = gauging.environment(tensor, leg, self.bases)
        self.matrices.append(found.buffer)
        return found

    def compress(self, truncation: Truncation, to_centre: Container[int] = ()) -> float:
        """`canonicalise`, in which each node keeps the leading directions of the whole as it then
        is. Returns the relative error.

        If the tensors are canonical already, `to_centre` are the nodes from the root to their
        centre. That way is taken first, while all that lies beside it is an isometry.
        """
        tensors, errors = self.tensors, []
        waiting: dict[int, list[Branch]] = {node: [] for node in tensors}  # the next comes last
        for branch in self.branches[1:]:
            siblings = waiting[branch.parent]
            siblings.insert(len(siblings) if branch.node in to_centre else 0, branch)
        # Seen from the node at work: for its bond up, all outside; and for each that waits, all
        # behind it. An isometry needs none.
        around = {} if to_centre else self.environments(self._beside_first_way(waiting))[0]
        way = [self.branches[0]]
        while len(way) > 1 or waiting[way[0].node]:
            node, up, parent = way[-1]
            if waiting[node]:
                way.append(child := waiting[node].pop())
                around.pop(child.up, None)
                if child.node not in to_centre:
                    weighted, _ = self.weighted(node, around)
                    around[child.up] = self._environment(weighted, child.up)
                continue
            cut = gauging.truncated(tensors[node], up, around.pop(up, None), truncation)
            tensors[node], rest, error = cut
            self.matrices.append(rest.buffer)
            tensors[parent], shift = gauging.in_range(gauging.absorbed(tensors[parent], rest))
            self.exponent += shift
            errors.append(error)
            way.pop()
        return _total(errors)

    def _beside_first_way(self, children: Mapping[int, list[Branch]]) -> list[Branch]:
        """The branches that wait while others are cut."""
        way = {node := self.branches[0].node}
        while children[node]:
            way.add(node := children[node][-1].node)
        return [branch for branch in self.branches if branch.node not in way]


def taken_apart(
    whole: Tensor,
    legs: Mapping[int, Sequence[Index]],
    visits: Sequence[Visit],
    truncation: Truncation,
) -> tuple[dict[int, Tensor], float]:
    """One tensor as nodes with these legs, split off one leaf after another, and the error."""
    tensors, errors = {}, []
    for node, up in visits[:0:-1]:
        split = factor(whole, [leg for leg in legs[node] if leg is not up], truncation, up)
        tensors[node], whole = split.left, split.right
        errors.append(split.error)
    root, _ = visits[0]
    tensors[root] = whole
    return tensors, _total(errors)
