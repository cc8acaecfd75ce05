"""Passes from the leaves of a tree, or of a region of one, to a root."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from tngraph.backends import DType
from tngraph.graph import gauging
from tngraph.graph.factoring import Truncation, factor
from tngraph.graph.tensor import Index, Tensor
from tngraph.support.recursion import Descent, descend
from tngraph.trees.skeleton import Branch


def in_range(tensor: Tensor, node: int) -> tuple[Tensor, int]:
    try:
        return gauging.in_range(tensor)
    except FloatingPointError:
        raise ValueError(f"the tensor of node {node} holds NaN or infinity") from None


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
        self.branches, self.exponent = branches, 0
        self.tensors: dict[int, Tensor] = {}
        for node, tensor in tensors.items():
            self._put(node, tensor if tensor.dtype == dtype else tensor.to(dtype=dtype))

    def _put(self, node: int, tensor: Tensor) -> None:
        self.tensors[node], shift = in_range(tensor, node)
        self.exponent += shift

    def canonicalise(self) -> None:
        """Make every node but the root an isometry."""
        tensors = self.tensors
        for node, up, parent in self.branches[:0:-1]:
            tensors[node], rest = gauging.isometry(tensors[node], up)
            self._put(parent, gauging.absorbed(tensors[parent], rest))

    def weighted(self, node: int, environments: Mapping[Index, Tensor]) -> tuple[Tensor, int]:
        """The node's tensor with any of these on its legs, and the power of two taken out."""
        tensor, exponent = self.tensors[node], 0
        for leg in tensor.indices:
            if leg in environments:
                tensor, shift = in_range(gauging.absorbed(tensor, environments[leg]), node)
                exponent += shift
        return tensor, exponent

    def environments(self, branches: Sequence[Branch]) -> tuple[dict[Index, Tensor], int]:
        """Of all that lies behind the bond of each of these, and the sum of their scales."""
        found, exponent = dict[Index, Tensor](), 0
        for node, up, _ in reversed(branches):
            tensor, shift = self.weighted(node, found)
            found[up] = gauging.environment(tensor, up)
            exponent += shift
        return found, exponent

    def compress(self, truncation: Truncation, to_centre: Container[int] = ()) -> float:
        """`canonicalise`, in which each node keeps the leading directions of the whole as it then
        is. Returns the relative error.

        If the tensors are canonical already, `to_centre` are the nodes from the root to their
        centre. That way is taken first, while all that lies beside it is an isometry.
        """
        children: dict[int, list[Branch]] = {node: [] for node in self.tensors}
        for branch in self.branches[1:]:
            siblings = children[branch.parent]
            siblings.insert(0 if branch.node in to_centre else len(siblings), branch)
        waiting = {} if to_centre else self.environments(self._beside_first_way(children))[0]
        errors = []

        def visit(branch: Branch, outside: Tensor | None) -> Descent:
            node, up, parent = branch
            for child in children[node]:
                waiting.pop(child.up, None)
                if child.node in to_centre:
                    yield visit(child, None)
                    continue
                around = {c.up: waiting[c.up] for c in children[node] if c.up in waiting}
                if outside is not None:
                    around[up] = outside
                yield visit(child, gauging.environment(self.weighted(node, around)[0], child.up))
            if up is not None:
                cut = gauging.truncated(self.tensors[node], up, outside, truncation)
                self.tensors[node], rest, error = cut
                self._put(parent, gauging.absorbed(self.tensors[parent], rest))
                errors.append(error)

        descend(visit(self.branches[0], None))
        return _total(errors)

    def _beside_first_way(self, children: Mapping[int, list[Branch]]) -> list[Branch]:
        """The branches that wait while others are cut."""
        way = {node := self.branches[0].node}
        while children[node]:
            way.add(node := children[node][0].node)
        return [branch for branch in self.branches if branch.node not in way]


def taken_apart(
    whole: Tensor,
    legs: Mapping[int, Sequence[Index]],
    branches: Sequence[Branch],
    truncation: Truncation,
) -> tuple[dict[int, Tensor], float]:
    """One tensor as nodes with these legs, split off one leaf after another, and the error."""
    tensors, errors = {}, []
    for node, up, _ in branches[:0:-1]:
        split = factor(whole, [leg for leg in legs[node] if leg is not up], truncation, up)
        tensors[node], whole = split.left, split.right
        errors.append(split.error)
    tensors[branches[0].node] = whole
    return tensors, _total(errors)
