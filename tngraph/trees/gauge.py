"""Canonical form, norms and compression."""

import math
from functools import partial
from typing import TypeVar

from tngraph.compiler import ranges
from tngraph.graph.direct import contract, factor
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.linalg import qr, truncated_svd
from tngraph.linalg.truncation import check_limits
from tngraph.support.threads import serial_blas
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.sweep import sweep, walk

T = TypeVar("T", bound=Skeleton)


def in_range(tensor: Tensor, node: int) -> tuple[Tensor, int]:
    """The tensor with a norm not far from 1, and the power of two that was taken out."""
    backend, array = tensor.backend, tensor.data
    if 2.0**-12 < tensor.norm() < 2.0**12:
        return tensor, 0
    if not (most := ranges.extremes(array, backend)[1]) < math.inf:
        raise ValueError(f"the tensor of node {node} holds NaN or infinity")
    shift = math.frexp(most)[1]
    return trusted(backend.scale(backend.copy(array), -shift), tensor.indices), shift


@serial_blas()
def canonical(tree: T, site: Index = None) -> T:
    if site is not None:
        tree.size(site)
    centre = tree.centre if site is None else tree.above[site]
    if tree.orthogonal:
        tree = tree.copy()
        for block in walk(tree, site) if site is not None else ():
            block.commit(block.tensor)
        return tree
    tensors, exponent, topology = tree.tensors.copy(), tree.exponent, tree.topology
    for node, up in reversed(topology.downwards(centre)):
        tensors[node], shift = in_range(tensors[node], node)
        exponent += shift
        if up is not None:
            rows = [leg for leg in tensors[node].indices if leg is not up]
            tensors[node], rest, *_ = factor(tensors[node], rows, qr)
            parent = sum(topology.holders[up]) - node
            above, shift = in_range(tensors[parent], parent)
            legs = [rest.indices[0] if leg is up else leg for leg in above.indices]
            tensors[parent], exponent = contract(rest, above, output=legs), exponent + shift
    tree = type(tree)(tensors, tree.sites, centre, exponent)
    tree.orthogonal = True
    return tree


def centre_norm(tree: Skeleton) -> tuple[Tensor, float, int]:
    """Of a canonical tree: its centre brought in range, the norm of that, and the exponent."""
    centre, shift = in_range(tree.tensors[tree.centre], tree.centre)
    return centre, centre.norm(), tree.exponent + shift


def normalised(tree: T) -> T:
    tree = canonical(tree)
    centre, norm, _ = centre_norm(tree)
    if not norm:
        raise ValueError("the tree is zero, so it cannot be normalised")
    tree.replace({tree.centre: centre / norm}, tree.centre)
    tree.exponent = 0
    return tree


@serial_blas()
def compress(tree: T, max_bond: int | None, tol: float) -> tuple[T, float]:
    check_limits(max_bond, tol)
    tree, kept = canonical(tree), 0.0
    cut = partial(truncated_svd, max_bond=max_bond, tol=tol / math.sqrt(max(len(tree.below), 1)))
    for block in sweep(tree, 1):
        # Cut only where the sweep will not return: then the errors are orthogonal, and add exactly.
        if block.final:
            kept += math.log1p(-(block.commit(block.tensor, cut).error ** 2))
    return tree, math.sqrt(abs(math.expm1(kept)))
