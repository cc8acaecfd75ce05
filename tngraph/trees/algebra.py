"""Sums and products of trees."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from tngraph.backends import Array, Backend, DType, ranges
from tngraph.graph import gauging
from tngraph.graph.network import Network
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg import pairing
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.trees import gauge
from tngraph.trees.partners import beside, partners, renamed, require_alike
from tngraph.trees.passes import all_in_range
from tngraph.trees.skeleton import Skeleton, T, branches, rebuilt

_DRIFT = 0.25  # of a dtype's range of exponents: how far the scales of two terms may part


def add(first: T, second: Skeleton) -> T:
    """The direct sum on every bond."""
    others = partners(first, second)
    if not _run_alike(first, others, second.exponent):
        first, second = _at_one_scale(first, second)
        others = partners(first, second)
    elif shift := second.exponent - first.exponent:
        others[0] = gauging.shifted(others[0], shift)
    return rebuilt(
        first, "add", _paired(pairing.direct_sums, first, first.values(), others, second.dtype)
    )


def _paired(
    combine: Callable[[list[pairing.Pair], Backend, DType], list[Array]],
    tree: Skeleton,
    ours: Iterable[Tensor],
    theirs: Iterable[Tensor],
    their_dtype: DType,
) -> Iterable[Tensor]:
    """For each of a tree's nodes, two tensors as one, with their bonds joined."""
    nodes = zip(ours, theirs, tree.topology.bond_axes, strict=True)
    pairs = [(first.data, second.data, axes) for first, second, axes in nodes]
    dtype = np.promote_types(tree.dtype, their_dtype)
    with tree.backend.active():
        return map(trusted, combine(pairs, tree.backend, dtype), tree.topology.nodes)


def _run_alike(tree: Skeleton, others: list[Tensor], exponent: int) -> bool:
    """Whether the two terms' scales keep close on every bond, as far as their nodes' norms tell.

    A sum has one scale on each bond. A term that is out of its range there would be lost.
    """
    backend, shift = tree.backend, exponent - tree.exponent
    arrays = [*tree.arrays, *[tensor.data for tensor in others]]
    room = _DRIFT * min(np.finfo(dtype).maxexp for dtype in (tree.dtype, others[0].dtype))
    with np.errstate(all="ignore"):
        norms = np.log2(ranges.squared_norms(arrays, backend)) / 2
        # A bond's size is shared by its two ends: an isometry's squared norm is that size.
        growths = norms - np.log2([math.prod(array.shape) for array in arrays]) / 4
        gaps = growths[len(tree) :] - growths[: len(tree)]
        gaps[0] += shift
        # Depth first, the sum over any subtree is a difference of two running sums.
        running = gaps[[node for node, _, _ in branches(tree, tree.centre)]].cumsum()
        drift = max(running.max(), 0) - min(running.min(), 0)
    if not (drift < room and abs(norms).max() < room and abs(shift) < room):
        return False
    least = ranges.extremes(others[0].data, backend)[0] if shift < 0 else 1.0
    return bool(least * 2.0**shift > np.finfo(others[0].dtype).tiny)


def _at_one_scale(first: T, second: Skeleton) -> tuple[T, Skeleton]:
    """All of each term's scale goes to its centre, where the two can be compared."""
    first, second = gauge.centred(first), gauge.centred(second)
    scales = [gauge.centre_norm(tree) for tree in (first, second)]
    exponent = max((power for _, norm, power in scales if norm), default=0)
    ours, theirs = (gauging.shifted(centre, power - exponent) for centre, _, power in scales)
    return (
        gauge.with_centre(first, "scale", ours, exponent),
        gauge.with_centre(second, "scale", theirs, exponent),
    )


def multiply(first: T, second: Skeleton) -> T:
    """Entry by entry: the Kronecker product on every bond."""
    ours, shift = all_in_range(first)
    theirs, more = all_in_range(dict(enumerate(partners(first, second))))
    tensors = _paired(pairing.kroneckers, first, ours.values(), theirs.values(), second.dtype)
    return rebuilt(first, "multiply", tensors, second.exponent + shift + more)


def scaled(tree: T, factor: Any, divide: bool = False) -> T:
    """Times a number, or an array of no axes, or divided by it. Its power of two is kept apart."""
    plain = factor.item() if hasattr(factor, "item") else factor
    factor = beside(tree, Tensor(factor)).data if tracked(factor) else plain
    shift = math.frexp(abs(plain))[1] - 1
    mantissa = factor / 2.0**shift
    if divide:
        mantissa, shift = 1 / mantissa, -shift
    return gauge.with_centre(tree, "scale", tree[tree.centre] * mantissa, tree.exponent + shift)


def inner(bra: Skeleton, ket: Skeleton) -> Network:
    """The planner finds the order, so the two need not have one topology."""
    require_alike(bra, ket)
    new: dict[Index, Index] = {bond: Bond() for bond in bra.below}
    tensors = [renamed(tensor.conj(), new) for tensor in bra.values()]
    return Network([*tensors, *ket.values()], (), bra.exponent + ket.exponent)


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
