"""Sums and products of trees."""

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from tngraph.backends import Array
from tngraph.graph.direct import contract
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg.scaling import rounded, shifted
from tngraph.linalg.tracking import GradientError, tracked
from tngraph.trees import gauge
from tngraph.trees.axes import in_range
from tngraph.trees.skeleton import Skeleton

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
    nodes, legs = tree.topology.matching(other.topology, set((inputs or {}).values()))
    new: dict[Index, Index] = {bond: Bond() for bond in other.below}
    tensors = [_renamed(other.tensors[node], new) for node in nodes]
    return tensors, {ours: new.get(theirs, theirs) for ours, theirs in legs.items()}


def _renamed(tensor: Tensor, new: Mapping[Index, Index]) -> Tensor:
    return trusted(tensor.data, tuple(map(new.get, tensor.indices, tensor.indices)))


def add(first: T, second: Skeleton) -> T:
    # All of each term's scale goes to its centre, where the two can be compared.
    first, second = gauge.centred(first), gauge.centred(second)
    scales = [gauge.centre_norm(tree) for tree in (first, second)]
    exponent = max((power for _, norm, power in scales if norm), default=0)
    backend, dtype = first.backend, np.result_type(first.dtype, second.dtype)
    terms: list[Skeleton] = [first, second]
    for tree, (centre, _, power) in zip(terms, scales, strict=True):
        scaled = shifted(centre.data, power - exponent)
        tree.replace({tree.centre: trusted(scaled, centre.indices)}, tree.centre)
    others, legs = aligned(first, second)
    arrays = []
    for ours, theirs in zip(first.tensors, others, strict=True):
        other = theirs.transpose([legs[leg] for leg in ours.indices]).data
        starts = [size * (leg in first.below) for leg, size in ours.sizes.items()]
        arrays.append(array := backend.zeros(list(map(operator.add, starts, other.shape)), dtype))
        array[tuple(map(slice, ours.shape))] = ours.data
        array[tuple([slice(start, None) for start in starts])] += other
    return first.with_arrays(arrays, exponent)


def scaled(tree: T, factor: Any, divide: bool = False) -> T:
    """Times a number, or an array of no axes, or divided by it. Its power of two is kept apart."""
    plain = factor.item() if hasattr(factor, "item") else factor
    factor = beside(tree, Tensor(factor)).data if tracked(factor) else plain
    shift = math.frexp(abs(plain))[1] - 1
    mantissa = factor / 2.0**shift
    if divide:
        mantissa, shift = 1 / mantissa, -shift
    tree = tree.copy()
    tree.replace({tree.centre: tree.tensors[tree.centre] * mantissa}, tree.centre)
    tree.exponent += shift
    return tree


def beside(tree: Skeleton, tensor: Tensor) -> Tensor:
    """The tensor on the tree's back end."""
    moved = tensor.to(tree.backend)
    if tracked(tensor.data) and not tracked(moved.data):
        raise GradientError(
            f"autograd cannot follow a tensor into a tree on {tree.backend}: detach() the tensor, "
            f"or move the tree to {tensor.backend}"
        )
    return moved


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
    arrays, exponent = [], tree.exponent + exponent
    for node, (ours, theirs) in enumerate(zip(tree.tensors, others, strict=True)):
        (first, shift), (second, more) = in_range(ours.data, node), in_range(theirs.data, node)
        output, shape, sizes = list[Index](), [], theirs.sizes
        for leg, size in zip(ours.indices, first.shape, strict=True):
            output += (leg, legs[leg]) if leg in tree.below else (leg,)
            shape.append(sizes[legs[leg]] * (size if leg in tree.below else 1))
        pair = _renamed(trusted(first, ours.indices), into or {}), trusted(second, theirs.indices)
        arrays.append(contract(*pair, output=output).data.reshape(shape))
        exponent += shift + more
    return tree.with_arrays(arrays, exponent)


def inner(bra: Skeleton, ket: Skeleton) -> Network:
    """The planner finds the order, so the two need not have one topology."""
    _require_alike(bra, ket, {})
    new: dict[Index, Index] = {bond: Bond() for bond in bra.below}
    tensors = [_renamed(tensor.conj(), new) for tensor in bra.tensors]
    return Network([*tensors, *ket.tensors], (), bra.exponent + ket.exponent)


def dense(network: Network) -> Array:
    """The network's value, with an underflow rounded to the nearest float."""
    value, exponent = _contracted(network)
    return rounded(value.data, exponent, "an entry", "use log_evaluate()")


def number(network: Network, what: str) -> Any:
    """The same of a closed network: a number, or an array of no axes if gradients are tracked."""
    value, exponent = _contracted(network)
    return rounded(value.data if tracked(value.data) else value.item(), exponent, what)


def _contracted(network: Network) -> tuple[Tensor, int]:
    """A value and a power of two."""
    # The gradient of a zero must be scaled too, so a tracked value keeps its exponent apart.
    if not any(map(tracked, network.arrays)):
        with suppress(OverflowError):
            return network.contract(), 0
    value, log_scale = network.contract_scaled()
    return value, round(log_scale / math.log(2))
