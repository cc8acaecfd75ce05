"""Reduced density matrices, and what follows from them."""

from collections.abc import Collection, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import Array
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.trees.messages import fold
from tngraph.trees.skeleton import Skeleton

_BRA = Bond()


def primed(leg: Index) -> Index:
    """The conjugate side's copy of a leg."""
    return _BRA, leg


def mirrored(tensor: Tensor, legs: Collection[Index] | None = None) -> Tensor:
    """The conjugate, with these legs (by default, all) renamed to be `primed`."""
    names = [primed(leg) if legs is None or leg in legs else leg for leg in tensor.indices]
    return trusted(tensor.conj().data, tuple(names))


def densities(tree: Skeleton, sites: bool = True) -> dict[Index, Tensor]:
    """Of a normalised tree: the reduced density matrix on each bond, and perhaps each site."""
    found: dict[Index, Tensor] = {}
    for node, up in tree.downwards():
        ket = tensor = tree.tensors[node]
        if up is not None:
            ket = contract(
                tensor, found[up], output=[primed(i) if i is up else i for i in tensor.indices]
            )
        for leg in tensor.indices:
            if leg is not up and (sites or leg in tree.below):
                bra = mirrored(tensor, [leg, up] if up else [leg])
                found[leg] = contract(ket, bra, output=(leg, primed(leg)))
    return found


def entropy(weights: np.ndarray) -> float:
    """Of weights >= 0, in nats."""
    shares = weights[weights > 0] / weights[weights > 0].sum()
    return abs(float(shares @ np.log(shares)))


def checked(tree: Skeleton, site: Index, matrix: Any) -> np.ndarray:
    array = np.asarray(matrix)
    if array.shape != (tree.size(site),) * 2:
        raise ValueError(f"site {site!r} has size {tree.size(site)}, but its matrix {array.shape}")
    return array


class _Stacks(NamedTuple):
    """For each site behind a leg, the first operator there as seen on the leg; and the second."""

    leg: Index
    places: list[int]
    operators: tuple[Tensor, ...]


def correlations(tree: Skeleton, first: Any, second: Any) -> np.ndarray:
    """Of a normalised tree, in one pass: two sites are measured at the node where they meet."""
    density, backend = densities(tree), tree.backend
    position, rows = {site: at for at, site in enumerate(tree.sites)}, (Bond(), Bond())
    table = np.zeros(
        (len(position),) * 2, np.result_type(tree.dtype, *map(np.asarray, (first, second)))
    )

    def leaf(site: Index) -> _Stacks:
        a, b = checked(tree, site, first), checked(tree, site, second)
        table[position[site], position[site]] = np.trace(np.asarray(density[site]) @ a @ b)
        stacks = (
            Tensor(matrix[None], (row, primed(site), site)).to(backend)
            for matrix, row in zip((a, b), rows, strict=True)
        )
        return _Stacks(site, [position[site]], tuple(stacks))

    def combine(node: int, incoming: Sequence[_Stacks], up: Any) -> _Stacks:
        ket, outside = tree.tensors[node], [] if up is None else [density[up]]
        for a, b in permutations(incoming, 2):
            bra = mirrored(ket, [a.leg, b.leg, up])
            block = contract(ket, a.operators[0], b.operators[1], bra, *outside, output=rows)
            table[np.ix_(a.places, b.places)] = np.asarray(block)
        stacks = []
        for which, row in enumerate(rows if outside else ()):
            legs = row, primed(up), up
            parts: list[Array] = [
                contract(ket, a.operators[which], mirrored(ket, [a.leg, up]), output=legs).data
                for a in incoming
            ]
            stacks.append(trusted(backend.xp.concatenate(parts), legs))
        return _Stacks(up, [place for a in incoming for place in a.places], tuple(stacks))

    fold(tree, leaf, combine)
    return table
