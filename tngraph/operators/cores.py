"""Compiles an operator into sparse graded cores along a tree, which may be regrouped under it.

The cores form a tree of their own, whose bonds are splits of the sites. Both directions of a sweep
share it, and a regrouping replaces only the cores that it must.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tngraph.graph.tensor import Bond, Index, primed
from tngraph.operators.alphabets import Alphabet, letters_by_site, spelling
from tngraph.operators.remainder import NONE, Reduction, Remainder
from tngraph.operators.resolved import Products, Resolution, Terms
from tngraph.sectors.space import Space
from tngraph.sectors.sparse import Sparse

_MOST_LEGS = 4  # of one core, with a site as one leg. A larger node gets a chain of cores.
_MOST_SITE_STATES = 256  # of one core's sites together: the identity has that many entries

Nodes = Sequence[Sequence[Index]]


@dataclass(frozen=True, eq=False, slots=True)
class Core:
    legs: tuple[Index, ...]
    sparse: Sparse


class _Side:
    """A site, or one end of a bond: what a core sees behind one of its legs."""

    __slots__ = ("alphabet", "identity", "index", "opposite", "sites", "vertex")
    opposite: "_Side"
    """The other end of a bond."""

    def __init__(
        self, sites: int, index: Index, identity: int, alphabet: Alphabet | None = None
    ) -> None:
        self.sites, self.index, self.alphabet = sites, index, alphabet
        self.identity = identity
        """The state for which all behind is the identity."""
        self.vertex: Vertex | None = None
        """That has the leg; None once a regrouping has removed the bond."""


@dataclass(eq=False, slots=True)
class Vertex:
    """A core, with one leg of letters for each site."""

    sides: Sequence[_Side]
    tensor: Sparse
    terms: np.ndarray
    """Those whose weights are its first entries."""
    core: Core | None = None
    joins: list[Hashable] = field(default_factory=list)
    """The keys of the cached cuts that go with it."""

    @property
    def alphabets(self) -> list[Alphabet | None]:
        return [side.alphabet for side in self.sides]

    @property
    def legs(self) -> tuple[Index, ...]:
        pairs = [(primed(s.index), s.index) if s.alphabet else (s.index,) for s in self.sides]
        return sum(pairs, ())


@dataclass(frozen=True, eq=False, slots=True)
class Cut:
    """The sites behind a leg, and the cores that make its channels from those of its parts."""

    sites: int
    """A bit for each."""
    index: Index
    """The channels' leg. No core has it if this is a site, or has all the sites or none."""
    cores: tuple[Core, ...] = ()
    site: Index = None
    _side: _Side | None = None

    @property
    def identity(self) -> int | None:
        """The channel that is just the identity on those sites, if it has one."""
        if self._side is None or self._side.alphabet or self._side.identity == NONE:
            return None
        return self._side.identity


class Cores:
    """The terms whose total code is `flux`, on the tree whose nodes have these legs."""

    _reduction = Reduction.WHERE_CHEAP

    def __init__(
        self,
        flat: Terms,
        matrices: Sequence[np.ndarray],
        numbers: Mapping[Index, int],
        spaces: Mapping[Index, Space],
        nodes: Nodes,
        flux: int = 0,
    ) -> None:
        self.resolution = resolution = Resolution(flat, matrices, numbers, spaces)
        self._build(resolution.products(flux), resolution, numbers, spaces, nodes)

    def leaf(self, site: Index) -> Cut:
        return self._leaves[site]

    def join(self, parts: Sequence[Cut], closing: bool = False) -> Cut:
        """The cut around several. Its cores have the channels of each part that is a bond, the
        legs of each that is a site, and its own channels, unless it is `closing` the whole tree.

        If the parts are not one side of a bond yet, they are made so. The bonds that ran between
        them are then gone, and cuts across those must not be used again.
        """
        key = closing, *[part._side or part.sites for part in parts]
        if (cut := self._joined.get(key)) is None:
            cut, holders = self._new_cut(parts, closing)
            for vertex in holders:
                vertex.joins.append(key)
            self._joined[key] = cut
        return cut

    # The first build

    def _build(
        self,
        products: Products,
        resolution: Resolution,
        numbers: Mapping[Index, int],
        spaces: Mapping[Index, Space],
        nodes: Nodes,
    ) -> None:
        visits = _upwards(nodes, spaces)
        order = _sites_in_order(visits, spaces)
        letters = letters_by_site(products, resolution, numbers, spaces)
        dtypes = {own.alphabet.values.dtype for own in letters.values()}
        self.dtype = np.result_type(products.weights, *dtypes)
        self._all_sites = (1 << len(spaces)) - 1
        self._vertices: dict[Vertex, None] = {}
        self._joined: dict[Hashable, Cut] = {}
        self._spelt: dict[Hashable, Sparse] = {}
        self._leaves: dict[Index, Cut] = {}

        place = np.zeros(max(numbers.values(), default=0) + 1, np.int64)
        for at, site in enumerate(order):
            if site in numbers:
                place[numbers[site]] = at
        signs = _signs(products, resolution.codes, place)
        remainder = Remainder(products.weights * signs, self._reduction)
        behind: dict[Index, _Side] = {}
        for at, (site, own) in enumerate(letters.items()):
            behind[site] = side = _Side(1 << at, site, 0, own.alphabet)
            self._leaves[site] = Cut(side.sites, Bond(), (), site, side)
            remainder.add_leg(side, own.alphabet.space, 0, own.terms, own.letters)
        for legs, up in visits:
            sides = [behind.pop(leg) for leg in legs if leg in behind]
            if up is None:
                self._close(remainder, sides)
            elif len(sides) == 1 and not sides[0].alphabet:
                behind[up] = sides[0]
            elif sides:
                behind[up] = self._split(remainder, self._chained(remainder, sides, bonds=1))

    def _chained(self, remainder: Remainder, sides: list[_Side], bonds: int) -> list[_Side]:
        """The legs of a node's last core, once any others have been split off."""
        if _fit_one_core(sides, bonds) or len(sides) + bonds <= 3:
            return sides
        last = len(sides) + bonds - 2
        gathered = sides[0]
        for side in sides[1:last]:
            gathered = self._split(remainder, [gathered, side])
        return [gathered, *sides[last:]]

    def _split(self, remainder: Remainder, sides: list[_Side]) -> _Side:
        """Split them off as a core. The result is the new bond, as the remainder sees it."""
        split, terms = remainder.split(sides)
        sites, index = sum([side.sites for side in sides]), Bond()
        inside = _Side(sites, index, split.identity)
        outside = _Side(self._all_sites ^ sites, index, split.whole)
        inside.opposite, outside.opposite = outside, inside
        remainder.go_on(inside, split, terms)
        self._add(Vertex([*sides, outside], split.core, terms[split.landed]))
        return inside

    def _close(self, remainder: Remainder, sides: list[_Side]) -> None:
        sides = self._chained(remainder, sides, bonds=0)
        self._add(Vertex(sides, *remainder.root(sides)))

    def _add(self, vertex: Vertex) -> None:
        self._vertices[vertex] = None
        for side in vertex.sides:
            side.vertex = vertex

    # Cuts

    def _new_cut(self, parts: Sequence[Cut], closing: bool) -> tuple[Cut, list[Vertex]]:
        """Also the vertices whose removal would make it stale."""
        sites = sum(part.sites for part in parts)
        if sites.bit_count() != sum(part.sites.bit_count() for part in parts):
            raise ValueError("the cuts to join have a site in common")
        if closing and sites != self._all_sites:
            raise ValueError("the cuts that close a tree must hold all its sites")
        sides = [part._side for part in parts if part._side]
        holders = [self._vertex(side) for side in sides]
        if len(sides) == 1 and not sides[0].alphabet:
            return Cut(sites, sides[0].index, _side=sides[0]), holders
        if not sides or (len(sides) == 2 and sides[0].index is sides[1].index):
            return Cut(sites, Bond()), holders

        region, others = self._region(sides, sites)
        if len(others) > 1 or (others and others[0].alphabet):
            self._regroup(region, sides, others)
        elif len(region) > 1 and _fit_one_core(sides, len(others)):
            self._regroup(region, [], sides + others)
        region, others = self._region(sides, sites)
        cores = tuple([self._core(vertex) for vertex in region])
        if not others:
            return Cut(sites, Bond(), cores), region
        return Cut(sites, others[0].index, cores, _side=others[0].opposite), region

    def _vertex(self, side: _Side) -> Vertex:
        if side.vertex is None:
            raise ValueError("a cut to join is across a bond that a regrouping has removed")
        if side.vertex not in self._vertices:
            raise ValueError("a cut to join is from another operator")
        return side.vertex

    def _region(self, sides: list[_Side], sites: int) -> tuple[list[Vertex], list[_Side]]:
        """The least connected cores that have those legs, and their other open legs."""
        region, others, seen = [self._vertex(sides[0])], [], set(sides)
        for vertex in region:
            for side in vertex.sides:
                if side in seen:
                    continue
                if side.sites & sites:
                    seen.add(side.opposite)
                    region.append(self._vertex(side.opposite))
                else:
                    others.append(side)
        return region, others

    def _core(self, vertex: Vertex) -> Core:
        if vertex.core is None:
            key = vertex.tensor, *vertex.alphabets  # a lattice repeats its cores
            if key not in self._spelt:
                values = vertex.tensor.values.astype(self.dtype, copy=False)
                spelt = spelling(vertex.tensor, vertex.alphabets).of(values)
                self._spelt[key] = spelt.without_zeros()
            vertex.core = Core(vertex.legs, self._spelt[key])
        return vertex.core

    # Regrouping

    def _regroup(self, region: list[Vertex], inner: list[_Side], outer: list[_Side]) -> None:
        """Merge the cores, and split the inner legs off again, if there are any."""
        sides = inner + outer
        merged = _merged(region, sides)
        remainder = Remainder(merged.values, Reduction.EVERYWHERE)
        for side, space, states in zip(sides, merged.spaces, merged.states.T, strict=True):
            terms = (states != side.identity).nonzero()[0]
            remainder.add_leg(side, space, side.identity, terms, states[terms])
        for vertex in region:
            del self._vertices[vertex]
            self._spelt.pop((vertex.tensor, *vertex.alphabets), None)
            for key in vertex.joins:
                self._joined.pop(key, None)
            for side in vertex.sides:
                side.vertex = None
        if inner:
            outer = [self._split(remainder, self._chained(remainder, inner, bonds=1)), *outer]
        self._close(remainder, outer)


def _fit_one_core(sides: Sequence[_Side], bonds: int) -> bool:
    """With that many more bonds."""
    if len(sides) + bonds > _MOST_LEGS:
        return False
    return math.prod([s.alphabet.site.size for s in sides if s.alphabet]) <= _MOST_SITE_STATES


def _merged(region: list[Vertex], order: list[_Side]) -> Sparse:
    """Each core must have a bond to an earlier one."""
    tensor, sides = region[0].tensor, list(region[0].sides)
    for vertex in region[1:]:
        shared = next(s for s in vertex.sides if not s.alphabet and s.opposite in sides)
        axis = sides.index(shared.opposite)
        tensor = tensor.contracted(axis, vertex.tensor, vertex.sides.index(shared))
        sides = sides[:axis] + sides[axis + 1 :] + [s for s in vertex.sides if s is not shared]
    return tensor.transposed([sides.index(side) for side in order])


def _upwards(nodes: Nodes, spaces: Mapping[Index, Space]) -> list[tuple[list[Index], Index]]:
    """For each node, children first: its other legs, and its bond towards a root with a site."""
    holders: dict[Index, list[int]] = {}
    for node, legs in enumerate(nodes):
        for leg in legs:
            holders.setdefault(leg, []).append(node)
    for leg in (*spaces, *holders):
        if len(holders.get(leg, ())) != (1 if leg in spaces else 2):
            raise ValueError(f"{leg!r} is neither a site of one node, nor a bond between two")
    waiting: list[tuple[int, Index]] = [(max(holders[site][0] for site in spaces), None)]
    visits: list[tuple[list[Index], Index]] = []
    while waiting and len(visits) <= len(nodes):
        node, up = waiting.pop()
        below = [leg for leg in nodes[node] if up is None or leg != up]
        visits.append((below, up))
        waiting += [(sum(holders[leg]) - node, leg) for leg in below if leg not in spaces]
    if len(visits) != len(nodes) or waiting:
        raise ValueError("the nodes do not form a tree")
    return visits[::-1]


def _sites_in_order(
    visits: list[tuple[list[Index], Index]], spaces: Mapping[Index, Space]
) -> Iterator[Index]:
    """Such that the legs below each node are neighbours, in the node's own order."""
    below = {up: legs for legs, up in visits}
    waiting = visits[-1][0][::-1]
    while waiting:
        if (leg := waiting.pop()) in spaces:
            yield leg
        else:
            waiting += reversed(below[leg])


def _signs(products: Products, codes: np.ndarray, place: np.ndarray) -> np.ndarray:
    """What each product gains when its factors are sorted by their sites' places."""
    odd = (codes[products.matrix] & 1).nonzero()[0]
    term, places = products.term[odd], place[products.site[odd]]
    swaps = np.zeros(len(products.weights), np.int64)
    if (np.diff(place) > 0).all():
        return swaps + 1
    term, first = np.append(term, -1), np.arange(len(odd))
    distance = 1
    while len(first := first[term[first + distance] == term[first]]):
        np.add.at(swaps, term[first[places[first] > places[first + distance]]], 1)
        distance += 1
    return 1 - 2 * (swaps & 1)
