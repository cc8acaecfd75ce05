"""The linear algebra that automata on strings and on trees share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients

_NOISE = 1e-11  # relative; a smaller singular value is not a state


def checked(tensors: dict[str, tg.Tensor]) -> tg.Network:
    """An automaton's weights, in one dtype, once their sizes agree."""
    network = tg.Network(tensors)
    for name, tensor in tensors.items():
        finite = tensor.backend.xp.isfinite(tensor.data).all()
        if 0 in tensor.shape or not tensor.backend.to_host(finite):
            raise ValueError(f"{name} is empty, or holds NaN or infinity")
    return network.to(dtype=np.promote_types(network.dtype, float))


def unscaled(values: np.ndarray, logs: np.ndarray) -> np.ndarray:
    if np.max(logs, initial=0) > 700:
        raise OverflowError("a value is out of the range of float64; use the log_ method")
    return np.asarray((values.T * np.exp(logs)).T)


def inverse_factors(block: tg.Array, rank: int | None) -> tuple[tg.Array, tg.Array]:
    """D^-1 U' and V, of the truncated SVD of a block."""
    refuse_gradients("the factors of a Hankel block", block)
    tg.linalg.check_limits(rank, 0.0)
    backend = tg.backend_of(block)
    left, values, right = (
        tg.linalg.svd(block) if rank is None else tg.linalg.leading_svd(block, rank)
    )
    if not values[0]:
        raise ValueError("the Hankel block is zero: take other prefixes and suffixes")
    kept = tg.linalg.truncate(values, rank, _NOISE)[0]
    inverse = backend.from_host(1 / values[:kept, None])
    return inverse * backend.conj(left[:, :kept]).T, backend.conj(right[:kept]).T


def halves(tree: tg.Tree, count: int, rank: int | None) -> tuple[tg.Network, tg.Network]:
    """The same, of a tree as a matrix with its first `count` sites on the rows.

    Each is a network, whose first output is the state. The tree's sites are numbered from 0.
    """
    refuse_gradients("the factors of a Hankel block", tree)
    tree = _numbered(tree).canonical(0)
    sites, columns = list(range(len(tree.sites))), frozenset(tree.sites[count:])
    bond = next((leg for leg, side in tree.topology.sides().items() if side == columns), None)
    if bond is None:
        raise ValueError(f"no bond of the tree parts its first {count} sites from the others")
    block = next(block for block in tg.walk(tree, count) if block.ahead is bond)
    left, right = inverse_factors(block.tensor.matrix(block.behind), rank)
    far = {node for node, _ in tree.downwards(tree.below[bond])}
    near = set(range(len(tree.tensors))) - far - {tree.centre}
    rows = tg.Tensor(left.reshape(-1, *map(tree.size, block.behind)), ("row", *block.behind))
    first, second = ([tree.tensors[node].conj() for node in sorted(side)] for side in (near, far))
    return (
        tg.Network([rows, *first], ["row", *sites[:count]], -tree.exponent),
        tg.Network([tg.Tensor(right, (bond, "column")), *second], ["column", *sites[count:]]),
    )


def _numbered(tree: tg.Tree) -> tg.Tree:
    return tree.rename({site: at for at, site in enumerate(tree.sites)})


def overlap(
    tree: tg.Tree, names: Sequence[Any], *parts: tg.Network, middle: Sequence[Any] = ()
) -> tg.Array:
    """A tree, its sites renamed, times halves. Its axes are the first's state, then `middle`,
    then the others' states."""
    tensors = [t.rename(dict(zip(tree.sites, names, strict=True))) for t in tree.tensors]
    for part in parts:  # a half may share its bonds' names with the tree, or with another half
        new = {index: tg.Bond() for index in part.sizes if index not in part.output}
        tensors += part.rename(new).values()
    first, *others = (part.output[0] for part in parts)
    exponent = tree.exponent + sum(part.exponent for part in parts)
    return tg.Network(tensors, [first, *middle, *others], exponent).contract().data


def reachable(rows: tg.Array, matrices: tg.Array, tol: float) -> tg.Array:
    """Orthonormal rows that span the given ones, and all that the matrices make of them."""
    backend, size = tg.backend_of(rows), rows.shape[1]
    span = partial(_above, backend)
    basis = new = span(rows, tol * tg.linalg.dot(rows, rows) ** 0.5, least=1)
    floor = tol * tg.linalg.dot(matrices, matrices) ** 0.5
    while len(new) and len(basis) < size:
        found = (new @ matrices).reshape(-1, size)
        for _ in range(2):
            found = found - found @ backend.conj(basis).T @ basis
        basis = backend.xp.concatenate([basis, new := span(found, floor)])
    return basis


def _above(backend: tg.Backend, rows: tg.Array, floor: float, least: int = 0) -> tg.Array:
    _, values, right = tg.linalg.svd(rows)
    return right[: max(int(np.count_nonzero(values > floor)), least)]
