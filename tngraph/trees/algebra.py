"""Sums and products of trees."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.trees import gauge
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.topology import Topology

T = TypeVar("T", bound=Skeleton)


def _require_alike(tree: Skeleton, other: Skeleton, inputs: Mapping[Index, Index]) -> None:
    if tree.backend is not other.backend:
        raise ValueError(
            f"mixed devices: one tree is on {tree.backend}, the other on {other.backend}"
        )
    ours, theirs = tree.dims, other.dims
    for site, name in inputs.items():  # an operator may change a site's size
        ours[name], ours[site] = ours[site], theirs.get(site, ours[site])
    for site in () if ours == theirs else (*ours, *theirs):
        if ours.get(site) != theirs.get(site):
            raise ValueError(
                f"site {site!r} has size {ours.get(site)} in one tree, "
                f"and {theirs.get(site)} in the other"
            )


def aligned(
    tree: Skeleton, other: Skeleton, inputs: Mapping[Index, Index] | None = None
) -> tuple[list[Tensor], dict[Index, Index]]:
    """The other's tensor for each node of this tree, and its leg for each leg, under new names.

    If the other is an operator, `inputs` are its further sites.
    """
    _require_alike(tree, other, inputs or {})
    extra = set((inputs or {}).values())
    shape = Topology([[i for i in t.indices if i not in extra] for t in other.tensors], tree.sites)
    nodes, legs = tree.topology.matching(shape)
    new: dict[Index, Index] = {bond: Bond() for bond in other.below}
    tensors = [other.tensors[node].rename(new) for node in nodes]
    return tensors, {ours: new.get(theirs, theirs) for ours, theirs in legs.items()}


def add(first: T, second: Skeleton) -> T:
    # In canonical form all of each term's scale is at its centre, where the two can be compared.
    first, second = gauge.canonical(first), gauge.canonical(second)
    scales = [gauge.centre_norm(tree) for tree in (first, second)]
    exponent = max((power for _, norm, power in scales if norm), default=0)
    backend, dtype = first.backend, np.result_type(first.dtype, second.dtype)
    terms: list[Skeleton] = [first, second]
    for tree, (centre, _, power) in zip(terms, scales, strict=True):
        scaled = tree.backend.scale(tree.backend.copy(centre.data), power - exponent)
        tree.replace({tree.centre: trusted(scaled, centre.indices)}, tree.centre)
    others, legs = aligned(first, second)
    tensors = []
    for ours, theirs in zip(first.tensors, others, strict=True):
        other = theirs.transpose([legs[leg] for leg in ours.indices]).data
        starts = [size * (leg in first.below) for leg, size in ours.sizes.items()]
        array = backend.zeros(
            [start + size for start, size in zip(starts, other.shape, strict=True)], dtype
        )
        array[tuple(map(slice, ours.shape))] = ours.data
        array[tuple(slice(start, None) for start in starts)] += other
        tensors.append(trusted(array, ours.indices))
    return type(first)(tensors, first.sites, first.centre, exponent)


def zipped(
    tree: T,
    others: Sequence[Tensor],
    legs: Mapping[Index, Index],
    exponent: int,
    into: Mapping[Index, Index] | None = None,
) -> T:
    """Each tensor times its partner, with each bond and its partner fused into one.

    With `into`, the tree's sites are renamed so, and summed against the partners'.
    """
    tensors = []
    for node, pair in enumerate(zip(tree.tensors, others, strict=True)):
        (ours, first), (theirs, second) = (gauge.in_range(tensor, node) for tensor in pair)
        groups = [(leg, legs[leg]) if leg in tree.below else (leg,) for leg in ours.indices]
        product = contract(ours.rename(into or {}), theirs, output=[i for g in groups for i in g])
        shape = [math.prod([product.sizes[index] for index in group]) for group in groups]
        tensors.append(trusted(product.data.reshape(shape), ours.indices))
        exponent += first + second
    return type(tree)(tensors, tree.sites, tree.centre, tree.exponent + exponent)


def inner(bra: Skeleton, ket: Skeleton) -> Network:
    """The planner finds the order, so the two need not have one topology."""
    _require_alike(bra, ket, {})
    new: dict[Index, Index] = {bond: Bond() for bond in bra.below}
    tensors = [
        trusted(t.conj().data, tuple([new.get(i, i) for i in t.indices])) for t in bra.tensors
    ]
    return Network([*tensors, *ket.tensors], (), bra.exponent + ket.exponent)
