"""Per-sample messages: a tree contracted with a batch of product states."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg.scaling import floating
from tngraph.runtime.memory import SURELY_FREE
from tngraph.trees.charged_nodes import require_dense_tree
from tngraph.trees.messages import Messages
from tngraph.trees.skeleton import Skeleton

SAMPLE = Bond()
"""The index that runs over the samples."""
Features = Callable[[Any], Array]
"""Gives a site's vectors, as an array of (the site's size, samples)."""
_CHUNK_ELEMENTS = 2**18


class Vectors(NamedTuple):
    """A vector for each sample, each times exp(log_scale), since products of many underflow."""

    tensor: Tensor
    log_scale: Array = 0.0


def join(tensor: Tensor, incoming: Sequence[Vectors], *legs: Index) -> Vectors:
    """A tensor times the vectors on its legs, leaving these legs and the samples."""
    return joined(tensor, incoming, legs)


def joined(
    tensor: Tensor, incoming: Sequence[Vectors], legs: Sequence[Index], floor: float = 0.0
) -> Vectors:
    """The same, with each vector whose entries are all under `floor` set to zero."""
    product = contract(tensor, *[vectors.tensor for vectors in incoming], output=(*legs, SAMPLE))
    log_scale: Any = 0.0
    for vectors in incoming:
        if not isinstance(vectors.log_scale, float):
            log_scale = (
                vectors.log_scale if isinstance(log_scale, float) else log_scale + vectors.log_scale
            )
    backend = product.backend
    if backend.dtype(product.data).char not in "fdFD":  # it may have wrapped or overflowed
        widened = trusted(floating(tensor.data), tensor.indices)
        return joined(widened, incoming, legs, floor)
    squares = contract(product.conj(), product, output=[SAMPLE]).data.real
    reach = 16.0 ** (squares.dtype.itemsize // 4) ** 4  # so that products of several stay in range
    least, most = (squares.min(), squares.max()) if backend is HOST else (0, math.inf)
    if 1 / reach < least and most < reach:
        return Vectors(product, log_scale)
    xp, array = backend.xp, product.data
    if least > 1e-30 and most < 1e30:
        array *= 1 / (sizes := np.sqrt(squares))
    else:  # the squares may be out of range
        sizes = xp.amax(abs(array).reshape(-1, product.shape[-1]), 0)
        if floor:
            array = array * (sizes > floor)
        sizes = xp.where(sizes > floor, sizes, xp.ones_like(sizes))
        array = array / sizes
    logs = xp.log(backend.cast(sizes, np.dtype(float)))
    return Vectors(trusted(array, product.indices), log_scale + logs)


def sample_messages(
    tree: Skeleton, features: Features, samples: int, output: Index = None
) -> Messages[Vectors]:
    """The vectors on every leg, kept as far as the free memory allows.

    The site `output` has no features: it stays open on the messages that come from it.
    """
    require_dense_tree(tree, "sample_messages()")

    def leaf(site: Index) -> Any:
        return None if site == output else Vectors(trusted(features(site), (site, SAMPLE)))

    def combine(node: int, incoming: list[Vectors], bond: Index) -> Vectors:
        given = list(filter(None, incoming))
        carried = len(given) < len(incoming) or any(output in v.tensor.indices for v in given)
        return join(tree.tensors[node], given, *[bond] * (bond is not None), *[output] * carried)

    width = tree.max_bond * (1 if output is None else tree.size(output))
    each = samples * (tree.dtype.itemsize * width + 8)
    if each * len(tree.below) <= SURELY_FREE:
        return Messages(tree, leaf, combine)
    return Messages(tree, leaf, combine, max(int(0.4 * tree.backend.free_bytes() / each), 1))


def one_hot(tree: Skeleton, points: Any) -> Features:
    """The features of rows of integers."""
    backend, dtype, table = tree.backend, tree.dtype, as_points(tree, points)
    columns = dict(zip(tree.sites, backend.from_host(table.T.copy()), strict=True))
    states = backend.from_host(np.arange(max(tree.dims.values()), dtype=table.dtype)[:, None])
    return lambda site: backend.cast(states[: tree.size(site)] == columns[site], dtype)


def as_points(
    tree: Skeleton, points: Any, least: int = 0, extra: Sequence[int] | int = 0
) -> np.ndarray:
    """Checked on the host, since a GPU would wrap an index that is out of range.

    Each site may have `extra` values beyond its size.
    """
    table = np.asarray(tree.backend.to_host(points) if tree.backend.owns(points) else points)
    if table.ndim != 2 or table.shape[1] != len(tree.sites):
        raise ValueError(f"points must have the shape (n, {len(tree.sites)}), not {table.shape}")
    if table.dtype.kind not in "biu" and not (table.dtype.kind == "f" and (table % 1 == 0).all()):
        raise ValueError(f"points must be integers, not {table.dtype}")
    dims = np.array(list(tree.dims.values())) + extra
    if table.size and (
        table.min() < least or (table.max() >= dims.min() and (table >= dims).any())
    ):
        row, column = np.argwhere((table < least) | (table >= dims))[0]
        raise ValueError(
            f"point {row} has the value {table[row, column]} at site {tree.sites[column]!r}, "
            f"whose size is {tree.size(tree.sites[column])}"
        )
    return table.astype(np.min_scalar_type(-dims.max()), copy=False)


def chunks(count: int, elements_each: int, least: int = 1024) -> Iterator[slice]:
    """Runs of samples that stay in cache, and that are alike, so that they share programs."""
    most = max(min(max(_CHUNK_ELEMENTS // elements_each, least), 2**24 // elements_each), 1)
    step = -(-count // max(-(-count // most), 1))
    return (slice(start, start + step) for start in range(0, count, max(step, 1)))
