"""How far a tree is from a target, by a sketch of their difference alone.

From the leaves up, each bond carries the target in the tree's own basis, and random mixtures of
the rest. No squared norms are subtracted, so a distance is seen down to the rounding. The mixtures
are scaled to the norm of what they stand for, or it would drift away along a long chain.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from tngraph.backends import Array
from tngraph.graph import gauging
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.linalg import qr
from tngraph.linalg.scaling import norm
from tngraph.trees.messages import fold
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.targets import Side, Target

MIXTURES = 48
"""On each bond. The estimate is exact if no bond leaves out more directions than these."""


def distance(fit: Skeleton, target: Target, random: np.random.Generator) -> float:
    """Of a canonical tree, relative to the target's norm."""
    side = fold(fit, lambda _: Side(), partial(_sketched, fit, target, random))
    (whole,) = side.terms
    if not (size := whole.norm()):
        return 0.0
    centre = gauging.shifted(fit[fit.centre], fit.exponent - side.exponent)
    return float((whole - _padded(centre, whole.sizes)).norm() / size)


def _sketched(
    fit: Skeleton,
    target: Target,
    random: np.random.Generator,
    node: int,
    incoming: list[Side],
    up: Any,
) -> Side:
    """Its leg has the directions of the fit's bond first, and then the mixtures."""
    rows = [leg for leg in fit[node].indices if leg is not up]
    if up is None:
        whole, exponent = target.projection(node, incoming, rows)
        return Side([whole], exponent)
    terms, exponent = target.on_node(node, incoming, rows)
    xp = fit.backend.xp
    matrices = [term.to(dtype=target.dtype).matrix(rows) for term in terms]
    matrix = xp.concatenate(matrices, 1) if matrices[1:] else matrices[0]
    basis = _padded(fit[node], terms[0].sizes).to(dtype=target.dtype).matrix(rows)
    kept = basis.conj().T @ matrix
    sketch = xp.concatenate([kept, _mixed(matrix - basis @ kept, basis, random)])
    found, start = [], 0
    for term, own in zip(terms, matrices, strict=True):
        columns = sketch[:, start : start + own.shape[1]]
        array = columns.reshape(-1, *term.shape[len(rows) :])
        found.append(trusted(array, (up, *term.indices[len(rows) :])))
        start += own.shape[1]
    return Side(found, exponent)


def _mixed(rest: Array, basis: Array, random: np.random.Generator) -> Array:
    """A few rows with about the Gram matrix of `rest`, whose columns lie outside the basis."""
    rows, rank = basis.shape
    count = min(MIXTURES, rows - rank)
    if not count:
        return rest[:0]
    if rest.shape[1] <= count:
        return qr(rest).right
    like = trusted(basis, (0, 1))
    noise = Tensor.random({0: rows, 1: count}, like.dtype, random).to(like.backend)
    outside = qr(like.direct_sum(noise, [1]).data).left[:, rank:]
    mixed = outside.conj().T @ rest
    size = norm(mixed)
    return mixed * min(norm(rest) / size, math.sqrt(rows)) if size else mixed


def _padded(tensor: Tensor, sizes: dict[Index, int]) -> Tensor:
    """With zeros, up to these sizes on any of its legs."""
    shape = tuple([sizes.get(leg, size) for leg, size in tensor.sizes.items()])
    array = tensor.backend.zeros(shape, tensor.dtype)
    array[tuple(map(slice, tensor.shape))] = tensor.data
    return trusted(array, tensor.indices)
