"""The linear algebra that automata on strings and on trees share."""

from collections.abc import Sequence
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


def inverse_factors(block: tg.Tensor, rows: Any, rank: int | None) -> tuple[tg.Tensor, tg.Tensor]:
    """U' / S on the rows and then "a", and V on the columns and then "b", of a block's SVD."""
    refuse_gradients("the factors of a Hankel block", block.data)
    split = tg.factor(block, rows, tg.RandomisedSVD(rank, _NOISE), "a")
    if split.values is None or not split.values[0]:
        raise ValueError("the Hankel block is zero: take other prefixes and suffixes")
    left, right = tg.inverse_factors(split)
    return left, right.rename({"a": "b"}).transpose((*right.indices[1:], "b"))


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
    left, right = inverse_factors(block.tensor, block.behind, rank)
    far = {node for node, _ in tree.downwards(tree.below[bond])}
    near = set(range(len(tree.tensors))) - far - {tree.centre}
    first, second = ([tree.tensors[node].conj() for node in sorted(side)] for side in (near, far))
    return (
        tg.Network([left, *first], ["a", *sites[:count]], -tree.exponent),
        tg.Network([right, *second], ["b", *sites[count:]]),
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


def reachable(ends: tg.Tensor, core: tg.Tensor, tol: float) -> tg.Tensor:
    """An orthonormal basis on "a n", of the vectors on the leg "a" of `ends` and of all that a
    core on "a s b" makes of them."""
    basis = new = tg.factor(ends, "a", tg.Truncation(floor=tol * ends.norm()), "n").left
    above_noise = tg.Truncation(floor=tol * core.norm())
    while basis.size("n") < basis.size("a"):
        found = tg.contract(new.rename({"n": "m"}), core, output="b s m").rename({"b": "a"})
        for _ in range(2):  # the second removes the rounding of the first
            found -= tg.contract(tg.contract(basis.conj(), found), basis)
        split = tg.factor(found, "a", above_noise, "n")
        if split.values is None or split.values[0] <= above_noise.floor:
            break
        new = split.left
        basis = basis.direct_sum(new, "n")
    return basis
