"""Exact simplifications. Each leaves fewer tensors, fewer indices or fewer entries."""

import math
from itertools import combinations, islice

import numpy as np

from tngraph.backends import ranges
from tngraph.graph import fusion
from tngraph.graph.direct import contract
from tngraph.graph.graph import Graph, Name, Rewrite, outer_indices
from tngraph.graph.rewrite import Rule
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.scaling import shifted

_MOST_PARTNERS = 8  # looked at on one hyperedge, so that a hub does not cost quadratic time
_MOST_INSPECTED = 2**16  # entries of a tensor whose zeros are looked at


def sum_within(network: Graph, name: Name) -> Rewrite | None:
    """Take traces and diagonals, and sum the indices that nothing else holds."""
    kept = outer_indices(network, [name])
    if len(kept) == len(network[name].indices):
        return None
    return _product("sum_within", network, [name], kept)


def absorb(network: Graph, name: Name) -> Rewrite | None:
    """Fuse with a neighbour, where the result is no larger than the larger of the two."""
    tensor = network[name]
    sizes, size = tensor.sizes, math.prod(tensor.shape)
    near = [o for i in tensor.indices for o in islice(network.holders(i), _MOST_PARTNERS)]
    for other in dict.fromkeys(near) if near else islice(network, 2):
        smaller, larger = sorted((size, math.prod((partner := network[other]).shape)))
        shared = math.prod([sizes[index] for index in partner.indices if index in sizes])
        if other != name and smaller <= shared**2:  # or else it would surely grow
            kept = outer_indices(network, [other, name])
            if math.prod([network.sizes[index] for index in kept]) <= larger and (
                found := _product("absorb", network, [other, name], kept)
            ):
                return found
    return None


def fix_index(network: Graph, name: Name) -> Rewrite | None:
    """Where a tensor is zero for all values of an index but one, fix the index everywhere."""
    if (support := _support(network[name])) is None:
        return None
    for axis, index in enumerate(network[name].indices):
        values = support[axis]
        if (values == values[0]).all() and index not in network.output:
            holders = tuple(network.holders(index))
            fixed = {holder: network[holder].select({index: values[0]}) for holder in holders}
            return Rewrite("fix_index", holders, fixed)
    return None


def merge_diagonal(network: Graph, name: Name) -> Rewrite | None:
    """Where a tensor is diagonal in two indices, make them one index: a hyperedge."""
    tensor = network[name]
    if (support := _support(tensor)) is None:
        return None
    for first, second in combinations(range(len(tensor.indices)), 2):
        kept, gone = tensor.indices[first], tensor.indices[second]
        if kept == gone or tensor.shape[first] != tensor.shape[second]:
            continue
        if (support[first] == support[second]).all():
            kept, gone = (gone, kept) if gone in network.output else (kept, gone)
            if gone not in network.output:
                holders = tuple(network.holders(gone))
                merged = {holder: network[holder].rename({gone: kept}) for holder in holders}
                return Rewrite("merge_diagonal", holders, merged)
    return None


RULES: tuple[Rule, ...] = (sum_within, fix_index, merge_diagonal, absorb)


def _support(tensor: Tensor) -> tuple[np.ndarray, ...] | None:
    """The coordinates of the entries that are not zero, if it is worth looking."""
    if tensor.is_charged:  # its zeros are not stored, and its legs cannot be hyperedges
        return None
    if not tensor.indices or not 0 < math.prod(tensor.shape) <= _MOST_INSPECTED:
        return None
    if tensor.backend.tracks_gradient(tensor.data):  # a zero has a gradient too
        return None
    if (array := np.asarray(tensor)).size == np.count_nonzero(array) and 1 not in array.shape:
        return None
    support = np.nonzero(array)
    return support if len(support[0]) else None


def _product(rule: str, network: Graph, names: list[Name], kept: list[Index]) -> Rewrite | None:
    """The tensors' product as a rewrite, unless an entry could overflow or underflow in it."""
    if any(network[name].is_charged for name in names):
        return _charged_product(rule, network, names, kept)
    backend, dtype = network.backend, network.dtype
    whole = network.is_whole
    working = np.dtype(np.int64) if whole and dtype != np.uint64 else dtype
    tensors, exponent = [network[name].to(dtype=working) for name in names], 0
    if all(0 not in tensor.shape for tensor in tensors):
        bottom, top = (0, 62) if whole else (np.finfo(dtype).minexp, np.finfo(dtype).maxexp - 2)
        summed = {index for tensor in tensors for index in tensor.indices}.difference(kept)
        low, high = 0.0, math.log2(math.prod([network.sizes[index] for index in summed]))
        for at, tensor in enumerate(tensors):
            least, most = ranges.extremes(
                network[names[at]].data if whole else tensor.data, backend
            )
            if not most < math.inf:
                return None
            if not most:
                continue
            shift = 0 if whole or abs(math.log2(most)) < top / 8 else math.frexp(most)[1]
            if shift:
                tensors[at] = Tensor(shifted(tensor.data, -shift), tensor.indices)
            exponent += shift
            low += min(math.log2(least) - shift, 0)
            high += max(math.log2(most) - shift, 0)
        if low < bottom or high >= top:
            return None
    product = contract(*tensors, output=kept)
    if dtype.kind == "b":  # marginals count the terms, which a truth value would forget
        if ranges.extremes(product.data, backend)[1] > 1:
            return None
        product = product.to(dtype=dtype)
    return Rewrite(rule, tuple(names), {names[0]: product}, 0.0, exponent)


def _charged_product(
    rule: str, network: Graph, names: list[Name], kept: list[Index]
) -> Rewrite | None:
    if not all(ranges.extremes(network[n].buffer, network.backend)[1] < math.inf for n in names):
        return None
    try:
        product, exponent = fusion.product(network, names, kept)
    except OverflowError:
        return None
    return Rewrite(rule, tuple(names), {names[0]: product}, 0.0, exponent)
