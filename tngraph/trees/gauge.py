"""Canonical form, norms and compression."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tngraph.graph import gauging
from tngraph.graph.gauging import shifted
from tngraph.graph.graph import Rewrite
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg import scaling
from tngraph.linalg.tracking import GradientError, detached
from tngraph.support.blas_threads import serial_blas
from tngraph.trees.brackets import bracket
from tngraph.trees.equilibration import equilibrated, may_have_lost
from tngraph.trees.passes import Pass, in_range, shared
from tngraph.trees.skeleton import Skeleton, T, branches, commit, rebuilt, spanned

R = TypeVar("R")


def _whole(tree: Skeleton, root: int) -> Pass:
    return Pass(tree, branches(tree, root), tree.dtype)


def _run(tree: Skeleton, root: int, job: Callable[[Pass], R]) -> tuple[Pass, R]:
    """A job on the whole tree. It is done again, on even scales, if it may have lost a term."""
    with serial_blas, tree.backend.active():
        work = _whole(tree, root)
        result = job(work)
        if tree.is_canonical or tree.tracks_gradient or tree.is_charged:
            return work, result
        if may_have_lost(tree.values(), work.matrices, tree.backend, tree.dtype):
            tensors, exponent = equilibrated(tree, work.branches, tree.dtype)
            work = Pass(tensors, work.branches, tree.dtype)
            work.exponent += exponent
            result = job(work)
    return work, result


def _pointed(tree: T, root: int) -> T:
    return tree if root == tree.centre else tree.rooted(root)


def canonical(tree: T, site: Index = None) -> T:
    if site is not None:
        tree.size(site)
    return canonical_at(tree, tree.centre if site is None else tree.above[site])


def canonical_at(tree: T, node: int) -> T:
    """A copy with its centre at this node. If it is canonical, only the way there changes."""
    if not tree.is_canonical:
        work, _ = _run(tree, node, Pass.canonicalise)
        tensors = work.tensors.values()
        return rebuilt(_pointed(tree, node), "canonical", tensors, work.exponent, canonical=True)
    if node == tree.centre:
        return tree.copy()
    with serial_blas, tree.backend.active():
        way = branches(tree, node, spanned(tree, [node, tree.centre]))
        work = Pass({branch.node: tree[branch.node] for branch in way}, way, tree.dtype)
        work.canonicalise()
    tree = tree.copy()
    rewrite = Rewrite("canonical", tuple(work.tensors), work.tensors, exponent=work.exponent)
    commit(tree, rewrite, {branch.node: branch.up for branch in way}, isometric=True)
    return tree


def balanced(tree: T) -> T:
    """The same value, with each node scaled so that what lies behind its bond has a norm near 1.

    It keeps messages in range as canonical form does, but has a derivative at any rank.
    """
    with serial_blas, tree.backend.active():
        work, behind = _whole(tree, tree.centre), dict[Index, Tensor]()
        for node, up, _ in reversed(work.branches):
            tensor, shift = work.weighted(node, behind)
            tensor = tensor.with_buffer(detached(tensor.buffer))
            more = math.frexp(tensor.norm())[1]
            work.tensors[node] = shifted(work.tensors[node], -shift - more)
            work.exponent += shift + more
            if up is not None:
                behind[up] = gauging.environment(shifted(tensor, -more), up, work.bases)
    return rebuilt(tree, "balance", work.tensors.values(), work.exponent)


def centred(tree: T) -> T:
    """The same value, with all of its scale at the centre."""
    return balanced(tree) if tree.tracks_gradient else canonical(tree)


def with_centre(tree: T, rule: str, tensor: Tensor, exponent: int) -> T:
    """A copy with this tensor, on the same legs, at its centre, and with this exponent."""
    tree, node = tree.copy(), tree.centre
    rewrite = Rewrite(rule, (node,), {node: tensor}, exponent=exponent - tree.exponent)
    commit(tree, rewrite, {node: None}, isometric=True)
    return tree


def centre_norm(tree: Skeleton) -> tuple[Tensor, Any, int]:
    """Of a canonical tree: its centre brought in range, the norm of that, and the exponent."""
    centre, shift = in_range(tree[tree.centre], tree.centre)
    return centre, centre.norm(), tree.exponent + shift


def norm(tree: Skeleton) -> tuple[Any, int]:
    """As a number, or an array of no axes if gradients are tracked, and a power of two."""
    if tree.is_canonical:
        return centre_norm(tree)[1:]
    if tree.is_charged and tree.tracks_gradient:  # autograd cannot follow its factorisations
        square, exponent = bracket(tree, tree)
        return (square.real * 2 ** (exponent % 2)) ** 0.5, exponent // 2

    def measured(work: Pass) -> tuple[Any, int]:
        behind, exponent = work.environments(work.branches[1:])
        centre, shift = work.weighted(tree.centre, behind)
        return centre.norm(), tree.exponent + work.exponent + exponent + shift

    return _run(tree, tree.centre, measured)[1]


def normalised(tree: T) -> T:
    """Of norm 1, and canonical unless autograd cannot follow that."""
    with suppress(GradientError):
        tree = tree if tree.is_canonical else canonical(tree)
        return _divided(tree, *centre_norm(tree)[:2])
    return unit(tree)


def unit(tree: T) -> T:
    """Of norm 1, and canonical unless gradients are tracked."""
    if not tree.tracks_gradient:
        return normalised(tree)
    tree = balanced(tree)
    size, exponent = norm(tree)
    return _divided(tree, tree[tree.centre], scaling.shifted(size, exponent - tree.exponent))


def _divided(tree: T, centre: Tensor, size: Any) -> T:
    if not size:
        raise ValueError("the tree is zero, so it cannot be normalised")
    return with_centre(tree, "normalise", centre / size, 0)


def compress(tree: T, max_bond: int | None, tol: float) -> tuple[T, float]:
    truncation = shared(max_bond, tol, len(tree) - 1)
    root, to_centre = tree.centre, {}
    if tree.is_canonical:  # from the farthest node, the most nodes need no environment
        depths = {root: 0}
        for node, _, parent in branches(tree, root)[1:]:
            depths[node] = depths[parent] + 1
        root = max(depths, key=depths.__getitem__)
        to_centre = spanned(tree, [root, tree.centre])
    work, error = _run(tree, root, lambda work: work.compress(truncation, to_centre))
    tensors = work.tensors.values()
    return rebuilt(_pointed(tree, root), "compress", tensors, work.exponent, True, error), error
