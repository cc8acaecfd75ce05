"""Sums over all of a tree's entries: with weights on its sites, or with another tree.

Each first tries one plain pass, which needs no plan, and keeps its result only if that is sure.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.backends import HOST, ranges
from tngraph.graph import gauging
from tngraph.graph.network import Network
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.scaling import rounded
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import algebra, grading
from tngraph.trees.brackets import bracket
from tngraph.trees.partners import beside, require_alike
from tngraph.trees.skeleton import Skeleton, branches

_MOST_PLAIN = 2**13  # entries of a node, past which the planned kernels are quicker


def total(tree: Skeleton, weights: Mapping[Any, Any]) -> Any:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must map sites to vectors, unlike a {type(weights).__name__}")
    tree, ends = grading.without_charges(tree, "sum()"), {}
    for site, vector in weights.items():
        end = Tensor(vector.data if isinstance(vector, Tensor) else vector, [site])
        if end.shape != (tree.size(site),):
            raise ValueError(f"site {site!r} has size {tree.size(site)}, but weights {end.shape}")
        ends[site] = beside(tree, end)
    if tree.backend is HOST and (value := _plain_total(tree, ends)) is not None:
        return rounded(value, tree.exponent, "the sum")
    return algebra.number(Network([*tree.values(), *ends.values()], (), tree.exponent), "the sum")


def _plain_total(tree: Skeleton, ends: Mapping[Index, Tensor]) -> float | complex | None:
    """Unless a partial sum is so near the end of the range that underflow may have mattered."""
    limits, dims = np.finfo(tree.dtype), tree.dims
    ones = {size: np.ones(size, limits.dtype) for size in set(dims.values())}
    vectors = dict(zip(dims, map(ones.__getitem__, dims.values()), strict=True))
    vectors.update({site: end.data for site, end in ends.items()})
    partial_sums: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for node, up, _ in reversed(branches(tree, tree.centre)):
            vectors[up] = gauging.with_vectors(tree[node], vectors, partial_sums)
        sizes = abs(np.concatenate(partial_sums))
    if limits.tiny / limits.eps < sizes.min() and sizes.max() < limits.max:
        return vectors[None].item()  # type: ignore[no-any-return]
    return None


def inner(bra: Skeleton, ket: Skeleton) -> Any:
    """The two need not have one topology: the planner then finds the order."""
    require_alike(bra, ket)
    if bra.is_charged or ket.is_charged:
        bra, ket = grading.in_common(bra, ket, "inner()")
        if bra.is_charged and bra.flux != ket.flux:
            return np.promote_types(bra.dtype, ket.dtype).type(0).item()
        if bra.is_charged and _have_one_topology(bra, ket):
            return rounded(*bracket(bra, ket), "the inner product")
    exponent = bra.exponent + ket.exponent
    is_plain = bra.backend is HOST and not bra.is_charged
    if is_plain and (value := _plain_inner(bra, ket)) is not None:
        return rounded(value, exponent, "the inner product")
    bras = [gauging.bra_of(tensor, bra.below) for tensor in bra.values()]
    return algebra.number(Network([*bras, *ket.values()], (), exponent), "the inner product")


def _have_one_topology(first: Skeleton, second: Skeleton) -> bool:
    try:
        first.topology.matching(second.topology)
    except ValueError:
        return False
    return True


def _plain_inner(bra: Skeleton, ket: Skeleton) -> float | complex | None:
    """No part of a network can magnify an underflow by more than the product of its norms."""
    arrays, limits = bra.arrays + ket.arrays, np.finfo(float)
    is_double = np.finfo(bra.dtype).bits == np.finfo(ket.dtype).bits == limits.bits
    if not is_double or max([array.size for array in arrays]) > _MOST_PLAIN:
        return None
    if bra.topology.layout != ket.topology.layout:
        return None
    with np.errstate(all="ignore"):
        gain = np.log2(np.maximum(ranges.squared_norms(arrays, HOST), 1)).sum() / 2
    if not gain < limits.maxexp // 2:
        return None
    messages: dict[Index, Tensor] = {}
    with serial_blas, np.errstate(under="ignore"):
        for node, up, _ in reversed(branches(ket, ket.centre)):
            tensor = ket[node]
            for leg in tensor.indices:
                if leg in messages:
                    tensor = gauging.absorbed(tensor, messages.pop(leg))
            if up is not None:
                messages[up] = gauging.overlap(bra[node], tensor, up)
        value: float | complex = np.vdot(bra.arrays[ket.centre], tensor.data).item()
    underflows = len(arrays) * _MOST_PLAIN**2  # at most
    return value if abs(value) > underflows * 2.0**gain * float(limits.tiny) else None
