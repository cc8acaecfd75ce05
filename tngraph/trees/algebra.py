"""Sums and products of trees."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from tngraph.backends import Array, Backend, DType, ranges
from tngraph.graph import gauging
from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor, trusted
from tngraph.linalg import pairing
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.trees import charges, gauge, grading
from tngraph.trees.charged_nodes import require_dense_tree
from tngraph.trees.orders import Walk
from tngraph.trees.partners import beside, partners
from tngraph.trees.passes import all_in_range
from tngraph.trees.skeleton import Skeleton, T, rebuilt

_MOST_GAP = 2.0**16  # between the squared norms of two nodes that are joined as they are


def add(first: T, second: Skeleton) -> T:
    """The direct sum on every bond."""
    if first.is_charged or second.is_charged:
        first, second = grading.in_common(first, second, "a sum")
        if first.is_charged:
            return _add_charged(first, second)
    others = partners(first, second)
    if first.tracks_gradient or second.tracks_gradient or not _fit(first, others, second.exponent):
        first, second = _at_one_scale(first, second)
        others = partners(first, second)
    elif shift := second.exponent - first.exponent:
        others[first.centre] = gauging.shifted(others[first.centre], shift)
    tensors = _paired(pairing.direct_sums, first, first.values(), others, second.dtype)
    return rebuilt(first, "add", tensors)


def _add_charged(first: T, second: Skeleton) -> T:
    """Of trees with the same spaces, which are first brought to one gauge."""
    if first.flux != second.flux:
        if not gauge.norm(second.detached())[0]:
            return first.copy()
        if not gauge.norm(first.detached())[0]:
            return _on_legs_of(first, second)
        fewer = charges.surviving(first, [[first.flux, second.flux]], "this sum")
        return add(fewer, second)
    if first.tracks_gradient or second.tracks_gradient:
        first, second = (
            charges.with_nodes(tree, "gauge", {}, 0) for tree in (first, _on_legs_of(first, second))
        )
    else:
        partner = first.topology.matching(second.topology)[0][first.centre]
        second = gauge.canonical_at(second, partner)
    first, second = _at_one_scale(first, second)
    pairs = zip(first.values(), _on_legs_of(first, second).values(), strict=True)
    tensors = [a.direct_sum(b, list(filter(first.below.__contains__, a.indices))) for a, b in pairs]
    return rebuilt(first, "add", tensors)


def _on_legs_of(tree: T, other: Skeleton) -> T:
    """The other's value, with the tree's nodes, bonds and order of sites."""
    pairs = zip(tree.values(), partners(tree, other), strict=True)
    tensors = [b.rename(dict(zip(b.indices, a.indices, strict=True))) for a, b in pairs]
    return rebuilt(tree, "rename", tensors, other.exponent - tree.exponent)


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


def _fit(tree: Skeleton, others: list[Tensor], exponent: int) -> bool:
    """Whether a second term can be joined as it is, with its exponent put into the centre.

    The terms' scales may then part slowly, which passes and evaluations notice, but not at a leap.
    """
    backend, centre = tree.backend, others[tree.centre]
    with np.errstate(all="ignore"):
        squares = np.array(ranges.squared_norms([*tree.arrays, *[t.data for t in others]], backend))
        gaps = squares[: len(tree)] / squares[len(tree) :]
    gaps[tree.centre] = 1
    if not (np.isfinite(squares).all() and 1 / _MOST_GAP < gaps.min() <= gaps.max() < _MOST_GAP):
        return False
    if not (shift := exponent - tree.exponent):
        return True
    limits = np.finfo(centre.dtype)
    least, most = (math.frexp(size)[1] for size in ranges.extremes(centre.data, backend))
    return limits.minexp < least + shift and most + shift < limits.maxexp // 4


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
    for tree in first, second:
        require_dense_tree(tree, "a product entry by entry")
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


def dense(tree: Skeleton) -> Array:
    """All entries, with an underflow rounded to the nearest float."""
    if charges.is_fermionic(tree):
        walk = Walk(tree, tree.spaces)
        array = dense(walk.plain(tree))
        if not walk.has_signs:
            return array
        states = dict(zip(tree.sites, np.indices(array.shape, sparse=True), strict=True))
        return array * tree.backend.from_host(walk.signs(states))
    tree = charges.unsigned(tree)
    value, exponent = _contracted(Network(tree, tree.sites, tree.exponent))
    return rounded(value.data, exponent, "an entry", "use log_evaluate()")


def number(network: Network, what: str) -> Any:
    """The same of a closed network: a number, or an array of no axes if gradients are tracked."""
    value, exponent = _contracted(network)
    is_tracked = tracked(value.buffer)
    return rounded(value.to_dense().data if is_tracked else value.item(), exponent, what)


def _contracted(network: Network) -> tuple[Tensor, int]:
    """A value and a power of two."""
    # The gradient of a zero must be scaled too, so a tracked value keeps its exponent apart.
    if not any(map(tracked, network.arrays)):
        with suppress(OverflowError):
            return network.contract(), 0
    value, log_scale = network.contract_scaled()
    return value, round(log_scale / math.log(2))
