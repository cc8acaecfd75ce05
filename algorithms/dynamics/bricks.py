"""An operator as matrices on pairs of neighbouring nodes, in layers that share no node."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg

_MOST_STATES = 512  # of a brick's sites, past which its exponential costs more than a sweep
_KEPT_PRODUCTS = 256


class NotLocal(ValueError):
    """An operator has a term that no gate can hold."""


class Brick(NamedTuple):
    """Two neighbouring nodes that a term joins, or one node that none joins to another."""

    nodes: frozenset[int]
    sites: tuple[Any, ...]
    layer: int


class _Term(NamedTuple):
    weight: complex
    factors: list[tuple[np.ndarray, Any]]
    """As `OpSum.add` takes them."""


class Bricks:
    """The places of the terms of an operator, on one tree."""

    def __init__(self, tree: tg.Tree, H: tg.OpSum) -> None:
        self._dims, self._node_of = tree.dims, dict(tree.above.items())
        self._order = tree.sites
        self._places = {site: place for place, site in enumerate(tree.sites)}
        self._has_strings = not tree.is_charged and _has_fermions(H)
        self._spaces = tree.spaces if tree.is_charged else None
        self._touched: dict[int, set[Any]] = defaultdict(set)
        self.couplings: dict[frozenset[int], float] = defaultdict(float)
        """The size of the terms that join some nodes."""
        for term in _terms(H):
            if len(nodes := self._nodes(term)) > 1:
                self.couplings[nodes] += abs(term.weight)
            for _, site in term.factors:
                self._touched[self._node_of[site]].add(site)
        self.all = list(self._laid(tree))
        self._holders: dict[frozenset[int], list[int]] = defaultdict(list)
        for number, brick in enumerate(self.all):
            for nodes in {brick.nodes, *[frozenset([node]) for node in brick.nodes]}:
                self._holders[nodes].append(number)
        self._products: dict[object, np.ndarray] = {}

    def _nodes(self, term: _Term) -> frozenset[int]:
        return frozenset([self._node_of[site] for _, site in term.factors])

    def _laid(self, tree: tg.Tree) -> Iterator[Brick]:
        """From the centre outwards, each in the first layer in which both its nodes are free."""
        layers: dict[int, set[int]] = defaultdict(set)
        for child, up in tree.downwards():
            parent = self._node_of.get(up, child)
            if (pair := frozenset([child, parent])) not in self.couplings:
                continue
            layer = next(layer for layer in count() if layer not in layers[parent])
            layers[parent].add(layer)
            layers[child].add(layer)
            yield Brick(pair, self._sites(pair), layer)
        for node in sorted(self._touched.keys() - layers.keys()):
            yield Brick(frozenset([node]), self._sites(frozenset([node])), 0)

    def _sites(self, nodes: frozenset[int]) -> tuple[Any, ...]:
        places = sorted(self._places[site] for node in nodes for site in self._touched[node])
        if self._has_strings:  # they pass every site in between
            places = list(range(places[0], places[-1] + 1))
        sites = tuple(map(self._order.__getitem__, places))
        if any(self._node_of[site] not in nodes for site in sites):
            raise NotLocal(f"a string between {sites[0]!r} and {sites[-1]!r} passes other nodes")
        if math.prod(map(self._dims.__getitem__, sites)) > _MOST_STATES:
            raise NotLocal(f"the sites {list(sites)} have over {_MOST_STATES} states together")
        return sites

    def matrices(self, H: tg.OpSum) -> list[np.ndarray]:
        """For each brick. A term within one node is shared among the bricks on that."""
        self._require_plain_signs(H)
        sides = [math.prod(map(self._dims.__getitem__, brick.sites)) for brick in self.all]
        found = [np.zeros((side, side), H.dtype) for side in sides]
        for term in _terms(H):
            holders, sites = self._holders.get(self._nodes(term)), [s for _, s in term.factors]
            if not holders or not {*sites} <= {*self.all[holders[0]].sites}:
                raise NotLocal(f"the term on {sites} is not on one node or two neighbours")
            for number in holders:
                product = self._product(H, term, self.all[number].sites)
                found[number] += term.weight / len(holders) * product
        return found

    def _require_plain_signs(self, H: tg.OpSum) -> None:
        if not H.is_even:
            raise NotLocal("a term has an odd number of fermions")
        for site, space in (self._spaces or {}).items():
            kind = H.declared.get(site)
            if site in H.dims and space.is_fermionic != (kind is not None and kind.is_fermionic):
                raise NotLocal(f"site {site!r} is fermionic in only one of the state and H")

    def _product(self, H: tg.OpSum, term: _Term, sites: tuple[Any, ...]) -> np.ndarray:
        """Of a term's factors, on these sites. Most bricks have the same few."""
        dims, kinds = [self._dims[site] for site in sites], list(map(H.declared.get, sites))
        factors = [(matrix.tobytes(), sites.index(site)) for matrix, site in term.factors]
        if (key := (*dims, *kinds, *factors)) not in self._products:
            if len(self._products) >= _KEPT_PRODUCTS:  # as matrices that change in time would be
                self._products.clear()
            declared = {site: kind for site, kind in zip(sites, kinds, strict=True) if kind}
            alone = tg.OpSum([(1.0, term.factors)], declared)
            self._products[key] = alone.to_dense(dict(zip(sites, dims, strict=True)))
        return self._products[key]


def _terms(H: tg.OpSum) -> Iterator[_Term]:
    sites, matrices, is_real = list(H.numbers), H.matrices, H.dtype.kind != "c"
    for product, weight in H.terms.items():
        if product and weight:
            factors = [(matrices[matrix], sites[site]) for site, matrix in sorted(product)]
            yield _Term(weight.real if is_real else weight, factors)


def _has_fermions(H: tg.OpSum) -> bool:
    return any(kind.is_fermionic for kind in H.declared.values())
