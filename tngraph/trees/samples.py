"""Per-sample messages: a tree contracted with a batch of product states."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.runtime.memory import SURELY_FREE
from tngraph.trees.messages import Messages, fold
from tngraph.trees.skeleton import Skeleton

SAMPLE = Bond()
"""The index that runs over the samples."""
Features = Callable[[Any], Array]
"""Gives a site's vectors, as an array of (the site's size, samples)."""
_MOST_ONE_HOT = 16  # a larger site is cheaper to look up than to multiply by zeros
_CHUNK_ELEMENTS = 2**18


class Vectors(NamedTuple):
    """A vector for each sample, each times exp(log_scale), since products of many underflow."""

    tensor: Tensor
    log_scale: Array = 0.0


def join(tensor: Tensor, incoming: Sequence[Vectors], *legs: Index) -> Vectors:
    """A tensor times the vectors on its legs, leaving these legs and the samples."""
    product = contract(tensor, *[vectors.tensor for vectors in incoming], output=(*legs, SAMPLE))
    log_scale: Any = 0.0
    for vectors in incoming:
        if not isinstance(vectors.log_scale, float):
            log_scale = (
                vectors.log_scale if isinstance(log_scale, float) else log_scale + vectors.log_scale
            )
    backend = product.backend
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
        array = array / (sizes := xp.where(sizes > 0, sizes, xp.ones_like(sizes)))
    logs = xp.log(backend.cast(sizes, np.dtype(float)))
    return Vectors(trusted(array, product.indices), log_scale + logs)


def sample_messages(
    tree: Skeleton, features: Features, samples: int, output: Index = None
) -> Messages[Vectors]:
    """The vectors on every leg, kept as far as the free memory allows.

    The site `output` has no features: it stays open on the messages that come from it.
    """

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


def as_points(tree: Skeleton, points: Any, least: int = 0) -> np.ndarray:
    """Checked on the host, since a GPU would wrap an index that is out of range."""
    table = np.asarray(tree.backend.to_host(points) if tree.backend.owns(points) else points)
    if table.ndim != 2 or table.shape[1] != len(tree.sites):
        raise ValueError(f"points must have the shape (n, {len(tree.sites)}), not {table.shape}")
    if table.dtype.kind not in "biu" and not (table.dtype.kind == "f" and (table % 1 == 0).all()):
        raise ValueError(f"points must be integers, not {table.dtype}")
    dims = np.array(list(tree.dims.values()))
    if table.size and (
        table.min() < least or (table.max() >= dims.min() and (table >= dims).any())
    ):
        row, column = np.argwhere((table < least) | (table >= dims))[0]
        raise ValueError(
            f"point {row} has the value {table[row, column]} at site {tree.sites[column]!r}, "
            f"whose size is {dims[column]}"
        )
    return table.astype(np.min_scalar_type(-dims.max()), copy=False)


def chunks(count: int, elements_each: int, least: int = 1024) -> Iterator[slice]:
    """Runs of samples that stay in cache, and that are alike, so that they share programs."""
    most = max(min(max(_CHUNK_ELEMENTS // elements_each, least), 2**24 // elements_each), 1)
    step = -(-count // max(-(-count // most), 1))
    return (slice(start, start + step) for start in range(0, count, max(step, 1)))


def amplitudes(tree: Skeleton, points: Any) -> Vectors:
    """The tree's values at rows of integers."""
    table, backend, dtype = as_points(tree, points), tree.backend, tree.dtype
    dims = tree.dims
    widest = tree.max_bond ** (2 if max(dims.values()) > _MOST_ONE_HOT else 1)
    states = {
        size: backend.from_host(np.arange(size, dtype=table.dtype)[:, None])
        for size in set(dims.values())
    }

    def combine(columns: dict[Index, Array], node: int, incoming: list[Any], up: Any) -> Vectors:
        tensor = tree.tensors[node]
        vectors = [found for found in incoming if found is not None]
        for axis, leg in enumerate(tensor.indices):
            if leg not in dims:
                continue
            if dims[leg] > _MOST_ONE_HOT and SAMPLE not in tensor.indices:
                taken = tensor.data[
                    (*[slice(None)] * axis, backend.cast(columns[leg], np.dtype(int)))
                ]
                tensor = trusted(
                    taken, (*tensor.indices[:axis], SAMPLE, *tensor.indices[axis + 1 :])
                )
            else:
                hot = backend.cast(states[dims[leg]] == columns[leg], dtype)
                vectors.append(Vectors(trusted(hot, (leg, SAMPLE))))
        return join(tensor, vectors, *[up] * (up is not None))

    values = backend.zeros([len(table)], dtype)
    scales = backend.zeros([len(table)], np.dtype(float))
    with backend.active():
        for rows in chunks(len(table), 2 * widest):
            columns = dict(zip(tree.sites, backend.from_host(table[rows].T.copy()), strict=True))
            found = fold(tree, lambda _: None, partial(combine, columns))
            values[rows], scales[rows] = found.tensor.data, found.log_scale
        return Vectors(trusted(values, (SAMPLE,)), scales + tree.exponent * math.log(2))
