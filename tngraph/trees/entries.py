"""A tree's entries at rows of integers, at any magnitude."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg.tracking import GradientError
from tngraph.trees import wide
from tngraph.trees.messages import fold
from tngraph.trees.orders import Walk
from tngraph.trees.samples import SAMPLE, Vectors, as_points, chunks, joined
from tngraph.trees.skeleton import Skeleton

_MOST_ONE_HOT = 16  # a larger site is cheaper to look up than to multiply by zeros
_BETWEEN_CHECKS = 4  # nodes
_LARGEST_LOG = 709.0  # of a finite double
_Step = Callable[[Tensor, list[Vectors], tuple[Index, ...]], Vectors]


def amplitudes(tree: Skeleton, points: Any) -> Vectors:
    """The tree's values at rows of integers."""
    table, backend, limits = as_points(tree, points), tree.backend, np.finfo(tree.dtype)
    if tree.is_charged:
        return _charged_amplitudes(tree, table)
    if tree.tracks_gradient:
        return _tracked_amplitudes(tree, table)
    floor = float(limits.tiny / limits.eps)
    with backend.active(), np.errstate(all="ignore"):
        values, logs = _contracted(tree, table, partial(_guarded, floor, count(1)))
        sizes = abs(backend.to_host(values))
        doubtful = np.flatnonzero(~((sizes > 0) & (sizes < math.inf)))
        if len(doubtful):
            doubtful = doubtful[_supported(tree, table[doubtful]) | (sizes[doubtful] != 0)]
        if len(doubtful):
            rows = backend.from_host(doubtful)
            values[rows], logs[rows] = _in_wider_range(tree, table[doubtful])
        return Vectors(trusted(values, (SAMPLE,)), logs + tree.exponent * math.log(2))


def _charged_amplitudes(tree: Skeleton, table: np.ndarray) -> Vectors:
    walk = Walk(tree, tree.spaces)
    values, logs = amplitudes(walk.plain(tree), table)
    if walk.has_signs:
        signs = walk.signs(dict(zip(tree.sites, table.T, strict=True)))
        values = values.with_buffer(values.data * tree.backend.from_host(signs))
    return Vectors(values, logs)


def _guarded(
    floor: float, steps: Iterator[int], tensor: Tensor, incoming: list[Vectors], legs: Any
) -> Vectors:
    """A vector in which underflow may cost digits is spoiled, so that its row is done again."""
    found = joined(tensor, incoming, legs, floor)
    # One entry can sink beside the others, and rise later. Along a chain that takes several steps.
    forks = sum([type(leg) is Bond for leg in tensor.indices]) > 2
    if legs and (forks or next(steps) % _BETWEEN_CHECKS == 0):
        sizes, backend = abs(found.tensor.data), tensor.backend
        if backend is not HOST or not sizes.min() > floor:
            sinking = ((sizes > 0) & (sizes < floor)).any(0)
            spoiled = backend.xp.where(sinking, math.nan, found.tensor.data)
            return found._replace(tensor=trusted(spoiled, found.tensor.indices))
    return found


def _in_wider_range(tree: Skeleton, table: np.ndarray) -> tuple[Array, Array]:
    """Values in the tree's dtype, and logarithms of scales without the tree's exponent."""
    backend, double = tree.backend, np.promote_types(tree.dtype, float)
    if double != tree.dtype:
        wider = tree.with_arrays([backend.cast(array, double) for array in tree.arrays], 0)
        found = amplitudes(wider, table)
        mantissas, powers = wide.widened(np.asarray(found.tensor))
        logs = found.log_scale + backend.from_host(powers * math.log(2))
    else:
        mantissas, powers = wide.entries(tree, table)
        logs = backend.from_host(powers * math.log(2))
    return backend.from_host(mantissas.astype(tree.dtype)), logs


def evaluate(tree: Skeleton, points: Any) -> Array:
    """The same as plain numbers. An underflow rounds to zero, and an overflow is not finite."""
    (values, logs), backend = amplitudes(tree, points), tree.backend
    with backend.active(), np.errstate(all="ignore"):
        # The whole scale may be out of range where the entry is not.
        root = backend.xp.exp((logs / 2).clip(None, _LARGEST_LOG))
        return backend.cast(values.data * root * root, tree.dtype)


def _tracked_amplitudes(tree: Skeleton, table: np.ndarray) -> Vectors:
    values, logs = _contracted(tree, table, joined)
    logs = logs + tree.exponent * math.log(2)
    sizes = abs(tree.backend.to_host(values))
    doubtful = ~((sizes > 0) & (sizes < math.inf))
    if doubtful.any():
        # The terms' magnitudes cannot cancel, so a zero among their sums is an underflow.
        magnitudes = tree.with_arrays([abs(tensor.data.detach()) for tensor in tree.tensors], 0)
        bounds = tree.backend.to_host(_contracted(magnitudes, table[doubtful], joined)[0])
        lost = (bounds == 0) & _supported(tree, table[doubtful])
        if lost.any() or sizes[doubtful].any():
            raise GradientError(
                "autograd cannot follow an entry whose terms are out of range or NaN: "
                "detach() the tree's tensors"
            )
    return Vectors(trusted(values, (SAMPLE,)), logs)


def _supported(tree: Skeleton, table: np.ndarray) -> np.ndarray:
    """Whether each entry has a term with no zero factor. Most zeros have none, and are exact."""
    backend, single = tree.backend, np.dtype(np.float32)

    def step(tensor: Tensor, incoming: list[Vectors], legs: tuple[Index, ...]) -> Vectors:
        counts = contract(tensor, *[vectors.tensor for vectors in incoming], output=(*legs, SAMPLE))
        return Vectors(trusted(backend.cast(counts.data != 0, single), counts.indices))

    pattern = tree.with_arrays([backend.cast(t.data != 0, single) for t in tree.tensors], 0)
    return backend.to_host(_contracted(pattern, table, step)[0]).astype(bool)


def _contracted(tree: Skeleton, table: np.ndarray, step: _Step) -> tuple[Array, Array]:
    """Values and logarithms of scales, without the tree's exponent."""
    backend, dtype, dims = tree.backend, tree.dtype, tree.dims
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
        return step(tensor, vectors, () if up is None else (up,))

    values = backend.zeros([len(table)], dtype)
    logs = backend.zeros([len(table)], np.dtype(float))
    for rows in chunks(len(table), 2 * widest):
        columns = dict(zip(tree.sites, backend.from_host(table[rows].T.copy()), strict=True))
        found = fold(tree, lambda _: None, partial(combine, columns))
        values[rows], logs[rows] = found.tensor.data, found.log_scale
    return values, logs
