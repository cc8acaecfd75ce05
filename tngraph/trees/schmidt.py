"""Schmidt values, from QR and singular value decompositions, which keep the small ones."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Flag
from itertools import filterfalse
from numbers import Integral
from typing import Any

import numpy as np

from tngraph.graph.direct import contract
from tngraph.graph.factoring import factor, singular_values
from tngraph.graph.tensor import Bond, Index, Tensor, trusted
from tngraph.linalg import qr
from tngraph.linalg.factors import svd, triangle
from tngraph.trees import gauge, measures
from tngraph.trees.skeleton import Skeleton, branches, spanned

_ROUNDING = 16  # units of precision, under which a value is noise
_COPIES = 4  # of its matrix, that a factorisation holds
_CHEAP_ENTRIES = 2**24  # up to which no density matrix is tried in place of a factorisation
_WHAT = "the Schmidt values of these sites"


class _Side(Flag):
    """Where the sites behind a leg lie."""

    INSIDE = 1
    OUTSIDE = 2
    BOTH = 3


def sites_of(tree: Skeleton, bond: Any) -> list[Index]:
    """The sites on one side, from a position on a chain or from those sites."""
    if isinstance(bond, Integral) and not isinstance(bond, bool):
        order = _along_chain(tree)
        if not 0 < int(bond) < len(order):
            raise ValueError(
                f"a chain of {len(order)} sites has no bond {bond}: bond k follows the first k "
                f"sites, so 0 < k < {len(order)}"
            )
        return order[: int(bond)]
    if isinstance(bond, str) or not isinstance(bond, Iterable):
        raise TypeError(
            f"a bond is a position on a chain, or the set of sites on one side, not {bond!r}"
        )
    return measures.distinct_sites(tree, bond)


def _along_chain(tree: Skeleton) -> list[Index]:
    """From the end that comes first in `sites`, as in `to_cores`."""
    held = {tree.above[site]: site for site in tree.sites}
    nodes = tree.topology.nodes
    ends = [node for node in held if len(nodes[node]) < 3]
    if not len(held) == len(nodes) == len(tree.sites) or len(ends) > 2:
        raise ValueError(
            "only a chain, with one site on each node, has numbered bonds: "
            "give the set of sites on one side, as in splits()"
        )
    return [held[node] for node, _ in tree.topology.downwards(ends[0])]


class _Cut:
    """Which part of a tree matters to a cut between some sites and the rest.

    Behind a bond with sites of one side there is an isometry, which changes no Schmidt value.
    On the `path` from the centre to the node `top`, all that is passed lies on one side too.
    That leaves the top, and the nodes under it that have both sides behind them.
    """

    def __init__(self, tree: Skeleton, inside: list[Index]) -> None:
        self.tree = tree
        sides = defaultdict(lambda: _Side.OUTSIDE, dict.fromkeys(inside, _Side.INSIDE))
        region = spanned(tree, [tree.centre, *map(tree.above.__getitem__, inside)])
        visits = [(node, up) for node, up, _ in branches(tree, tree.centre, region)[:0:-1]]
        for node, up in visits:
            behind = {sides[leg] for leg in tree.tensors[node].indices if leg is not up}
            sides[up] = behind.pop() if len(behind) == 1 else _Side.BOTH
        self.sides, self.top, self.path = sides, tree.centre, list[Index]()
        while True:
            legs = tree.tensors[self.top].indices
            mixed = [leg for leg in legs if sides[leg] is _Side.BOTH]
            passed = {sides[leg] for leg in legs} - {_Side.BOTH}
            if len(mixed) != 1 or len(passed) != 1:
                break
            sides[mixed[0]], self.top = passed.pop(), tree.below[mixed[0]]
            self.path.append(mixed[0])
        self.visits = [(node, up) for node, up in visits if sides[up] is _Side.BOTH]
        self.visits.append((self.top, None))

    def largest(self) -> int:
        """The most entries that `values` holds in one tensor."""
        sizes: dict[Index, tuple[int, int]] = {}
        most = 1
        for node, up in self.visits:
            inside = outside = 1
            for leg, size in self.tree.tensors[node].sizes.items():
                if leg is not up:
                    own = (size, 1) if self.sides[leg] is _Side.INSIDE else (1, size)
                    more_inside, more_outside = sizes.get(leg, own)
                    inside, outside = inside * more_inside, outside * more_outside
            width = 1 if up is None else self.tree.size(up)
            most = max(most, inside * outside * width)
            sizes[up] = min(inside, outside * width), min(outside, inside * width)
        top = self.tree.tensors[self.top]  # with charges, only a share of the entries is held
        return most * top.entries // math.prod(top.shape)

    def values(self) -> np.ndarray:
        """Of a canonical tree."""
        tree, sides = self.tree, self.sides.copy()
        top = gauge.normalised(tree).tensors[tree.centre]
        for bond in self.path:
            weight = reduced(top, [leg for leg in top.indices if leg is not bond])
            sides[weight.indices[0]] = sides[bond]
            top = contract(weight, tree.tensors[tree.below[bond]])
        messages: dict[Index, Tensor] = {}
        for node, up in self.visits:
            tensor = top if up is None else tree.tensors[node]
            if incoming := [messages.pop(leg) for leg in tensor.indices if leg in messages]:
                tensor = contract(tensor, *incoming)
            for side in _Side.INSIDE, _Side.OUTSIDE:
                legs = [leg for leg in tensor.indices if sides[leg] is side]
                if math.prod(map(tensor.size, legs)) ** 2 > math.prod(tensor.shape):
                    tensor = reduced(tensor, legs)
                    sides[tensor.indices[0]] = side
                elif len(legs) > 1:
                    tensor = tensor.fuse({(fused := Bond()): legs})
                    sides[fused] = side
            messages[up] = tensor
        rows = [leg for leg in tensor.indices if sides[leg] is _Side.INSIDE]
        return _singular_values(tensor, rows)


def reduced(tensor: Tensor, legs: list[Index]) -> Tensor:
    """With an isometry taken off these legs, which leaves one new leg, in front: the R of a QR."""
    if tensor.is_charged:
        return factor(tensor, legs, qr).right
    rest = {leg: size for leg, size in tensor.sizes.items() if leg not in legs}
    columns = Bond()
    return trusted(triangle(tensor.matrix(legs)), (Bond(), columns)).unfuse(columns, rest)


def _singular_values(tensor: Tensor, rows: list[Index]) -> np.ndarray:
    if tensor.is_charged:
        return singular_values(tensor, rows)
    matrix = tensor.backend.to_host(tensor.matrix(rows))
    try:
        return np.linalg.svd(matrix, compute_uv=False)
    except np.linalg.LinAlgError:
        return svd(matrix)[1]  # which has a second way


def values(tree: Skeleton, inside: list[Index]) -> np.ndarray:
    """Between these sites and the rest, of the normalised tree, largest first."""
    if 2 * len(inside) > len(tree.sites):  # the fewer take less time to trace
        inside = _others(tree, inside)
    cut = _Cut(tree, inside)
    if (entries := cut.largest()) > _CHEAP_ENTRIES:
        fewer = min(inside, _others(tree, inside), key=lambda side: measures.states(tree, side))
        if cut.visits[1:] and measures.states(tree, fewer) ** 2 < entries:
            return _by_density(tree, fewer)
        measures.require_room(tree, _COPIES * entries, _WHAT)
    if not tree.is_canonical:
        cut = _Cut(gauge.canonical_at(tree, cut.top), inside)
    with tree.backend.active():
        return cut.values()


def _others(tree: Skeleton, sites: list[Index]) -> list[Index]:
    return list(filterfalse(set(sites).__contains__, tree.sites))


def _by_density(tree: Skeleton, sites: list[Index]) -> np.ndarray:
    measures.require_room(tree, _COPIES * measures.states(tree, sites) ** 2, _WHAT)
    weights = np.linalg.eigvalsh(measures.density(tree, sites))[::-1]
    return np.sqrt(np.where(_above_noise(weights), weights, 0))


def on_every_bond(tree: Skeleton) -> dict[Index, np.ndarray]:
    """Of a canonical tree of norm 1."""
    with tree.backend.active():
        return {bond: _singular_values(weight, [bond]) for bond, weight in bond_weights(tree)}


def bond_weights(tree: Skeleton) -> Iterator[tuple[Index, Tensor]]:
    """Of a canonical tree: each bond, and all that is outside it, `reduced` to a matrix."""
    weights: dict[Index, Tensor] = {}
    for node, up in tree.downwards():
        tensor = tree.tensors[node]
        if up is not None:
            tensor = contract(weights.pop(up), tensor)
        for bond in filter(tree.below.__contains__, tensor.indices):
            weights[bond] = reduced(tensor, [i for i in tensor.indices if i is not bond])
            yield bond, weights[bond]


def entropy(values: np.ndarray, order: float) -> float:
    """Rounding is left out, since an order near 0 would count it."""
    return measures.renyi(values[_above_noise(values)].astype(float) ** 2, order)


def _above_noise(values: np.ndarray) -> np.ndarray:
    noise = _ROUNDING * np.finfo(values.dtype).eps * math.sqrt(len(values))
    return np.asarray(values > noise * values[0])
