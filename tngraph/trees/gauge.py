"""Canonical form, norms and compression."""

import math
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from tngraph.backends import Array
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.linalg import check_limits, qr, scaling, truncated_svd
from tngraph.linalg.factors import triangle
from tngraph.linalg.tracking import GradientError, detached
from tngraph.support.blas_threads import serial_blas
from tngraph.support.recursion import Descent, descend
from tngraph.trees.axes import folded, in_range, times, unfolded
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.sweep import walk

T = TypeVar("T", bound=Skeleton)


class _Pass:
    """A tree's bare arrays, each in range and all of one dtype, seen from a root."""

    def __init__(self, tree: Skeleton, root: int) -> None:
        self.tree, dtype = tree.rooted(root), np.promote_types(tree.dtype, np.float32)
        self.arrays: list[Array] = []
        self.exponent = tree.exponent
        for node, tensor in enumerate(tree.tensors):
            self.arrays.append(self.scaled(tree.backend.cast(tensor.data, dtype), node))

    def scaled(self, array: Array, node: int) -> Array:
        array, shift = in_range(array, node)
        self.exponent += shift
        return array

    def axis(self, node: int, leg: Index) -> int:
        return self.tree.tensors[node].indices.index(leg)

    def settle(self, node: int, basis: Array, rest: Array) -> None:
        """The node becomes an isometry, and its parent takes the rest."""
        up = self.tree.up[node]
        self.arrays[node] = folded(basis, self.arrays[node].shape, self.axis(node, up))
        parent = self.tree.above[up]
        self.arrays[parent] = self.scaled(
            times(rest, self.arrays[parent], self.axis(parent, up)), parent
        )

    def weighted(self, node: int, triangles: Mapping[Index, Array]) -> tuple[Array, int]:
        """The node's array with any of these on its legs, and the power of two taken out."""
        array, exponent = self.arrays[node], 0
        for axis, leg in enumerate(self.tree.tensors[node].indices):
            if leg in triangles:
                array, shift = in_range(times(triangles[leg], array, axis), node)
                exponent += shift
        return array, exponent

    def triangles(self, skipped: Container[int] = ()) -> tuple[dict[Index, Array], int]:
        """For each bond, the R of a QR of all that lies behind it, and the sum of their scales.

        That is all that a norm or a cut needs to know of it, at half the cost of canonical form.
        """
        found, exponent = dict[Index, Array](), 0
        for node, up in reversed(list(self.tree.downwards())[1:]):
            if node not in skipped:
                array, shift = self.weighted(node, found)
                found[up] = triangle(unfolded(array, self.axis(node, up)))
                exponent += shift
        return found, exponent

    def finished(self) -> Any:
        tree = self.tree.with_arrays(self.arrays, self.exponent)
        tree.orthogonal = True
        return tree


def canonical(tree: T, site: Index = None) -> T:
    if site is not None:
        tree.size(site)
    if tree.is_canonical:
        tree = tree.copy()
        for block in walk(tree, site) if site is not None else ():
            block.commit(block.tensor)
        return tree
    with serial_blas, tree.backend.active():
        work = _Pass(tree, tree.centre if site is None else tree.above[site])
        for node, up in reversed(list(work.tree.downwards())[1:]):
            work.settle(node, *qr(unfolded(work.arrays[node], work.axis(node, up)))[:2])
    return work.finished()  # type: ignore[no-any-return]


def balanced(tree: T) -> T:
    """The same value, with each node scaled so that what lies behind its bond has a norm near 1.

    It keeps messages in range as canonical form does, but has a derivative at any rank.
    """
    with serial_blas, tree.backend.active():
        work, triangles = _Pass(tree, tree.centre), dict[Index, Array]()
        for node, up in reversed(list(tree.downwards())):
            array, shift = work.weighted(node, triangles)
            array = detached(array)
            more = math.frexp(scaling.norm(array))[1]
            work.arrays[node] = scaling.shifted(work.arrays[node], -shift - more)
            work.exponent += shift + more
            if up is not None:
                matrix = unfolded(scaling.shifted(array, -more), work.axis(node, up))
                triangles[up] = triangle(matrix)
    return tree.with_arrays(work.arrays, work.exponent)


def centred(tree: T) -> T:
    """The same value, with all of its scale at the centre."""
    return balanced(tree) if tree.tracks_gradient else canonical(tree)


def centre_norm(tree: Skeleton) -> tuple[Tensor, Any, int]:
    """Of a canonical tree: its centre brought in range, the norm of that, and the exponent."""
    centre = tree.tensors[tree.centre]
    array, shift = in_range(centre.data, tree.centre)
    return trusted(array, centre.indices), scaling.norm(array), tree.exponent + shift


def norm(tree: Skeleton) -> tuple[Any, int]:
    """As a number, or an array of no axes if gradients are tracked, and a power of two."""
    if tree.is_canonical:
        return centre_norm(tree)[1:]
    with serial_blas, tree.backend.active():
        work = _Pass(tree, tree.centre)
        behind, exponent = work.triangles()
        array, shift = work.weighted(tree.centre, behind)
        return scaling.norm(array), work.exponent + exponent + shift


def normalised(tree: T) -> T:
    """Of norm 1, and canonical unless autograd cannot follow that."""
    with suppress(GradientError):
        tree = canonical(tree)
        return _divided(tree, *centre_norm(tree)[:2])
    return unit(tree)


def unit(tree: T) -> T:
    """Of norm 1, and canonical unless gradients are tracked."""
    if not tree.tracks_gradient:
        return normalised(tree)
    tree = balanced(tree)
    size, exponent = norm(tree)
    return _divided(
        tree, tree.tensors[tree.centre], scaling.shifted(size, exponent - tree.exponent)
    )


def _divided(tree: T, centre: Tensor, size: Any) -> T:
    if not size:
        raise ValueError("the tree is zero, so it cannot be normalised")
    tree.replace({tree.centre: centre / size}, tree.centre)
    tree.exponent = 0
    return tree


def compress(tree: T, max_bond: int | None, tol: float) -> tuple[T, float]:
    """From the leaves up, each node keeps the leading directions of the whole tree as it then is.

    So the errors are orthogonal, and add exactly.
    """
    check_limits(max_bond, tol)
    each, kept = tol / math.sqrt(max(len(tree.below), 1)), 0.0
    depths, orthogonal = {tree.centre: 0}, tree.is_canonical
    for node, up in list(tree.downwards())[1:]:
        depths[node] = depths[tree.above[up]] + 1
    root = max(depths, key=depths.__getitem__)
    # The way to the old centre is taken first: what lies beside it may be isometries already.
    spine = {node := root}
    while node != tree.centre:
        spine.add(node := tree.above[tree.up[node]])

    def visit(node: int, outside: Array | None) -> Descent:
        """`outside` is the triangle of the rest of the tree, or None for an isometry."""
        nonlocal kept
        up, below = work.tree.up[node], work.tree.below
        legs = [leg for leg in tree.tensors[node].indices if leg in below and leg is not up]
        for leg in sorted(legs, key=lambda leg: below[leg] not in spine):
            waiting.pop(leg, None)
            if orthogonal and below[leg] in spine:
                yield visit(below[leg], None)
                continue
            around = {i: waiting[i] for i in legs if i in waiting}
            array = work.weighted(node, around if outside is None else {up: outside, **around})[0]
            yield visit(below[leg], triangle(unfolded(array, work.axis(node, leg))))
        if up is not None:
            matrix = unfolded(work.arrays[node], work.axis(node, up))
            cut = truncated_svd(matrix if outside is None else matrix @ outside.T, max_bond, each)
            work.settle(node, cut.left, cut.left.conj().T @ matrix)
            kept += math.log1p(-(cut.error**2))

    with serial_blas, tree.backend.active():
        work = _Pass(tree, root)
        waiting = {} if orthogonal else work.triangles(spine)[0]
        descend(visit(root, None))
    return work.finished(), math.sqrt(abs(math.expm1(kept)))
