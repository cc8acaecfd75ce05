"""The shape of a tree, without its tensors."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from tngraph.graph.tensor import Bond, Index
from tngraph.support.lazy import cached_property
from tngraph.trees.sides import Sides, Splits

Visit = tuple[int, Any]
"""A node, and the bond from it towards the root; None at the root."""


class Topology:
    """The legs of each node. A leg is a site, or a `Bond` that joins two nodes.

    `sites` gives the order of the columns of points, and of the axes of dense arrays.
    """

    def __init__(self, nodes: Iterable[Iterable[Index]], sites: Iterable[Index]) -> None:
        self.nodes, self.sites = tuple(map(tuple, nodes)), tuple(sites)
        self.holders: dict[Index, list[int]] = {}
        for node, legs in enumerate(self.nodes):
            for leg in legs:
                self.holders.setdefault(leg, []).append(node)
        if not self.sites:
            raise ValueError("a tree needs at least one site")
        counts = Counter(self.sites)
        for leg in (*self.sites, *self.holders):
            held, wanted = len(self.holders.get(leg, ())), 1 if leg in counts else 2
            if not (leg in counts or isinstance(leg, Bond)):
                raise ValueError(f"the topology has the site {leg!r}, which is unknown here")
            if held != wanted or counts[leg] > 1:
                raise ValueError(
                    f"the topology must hold {leg!r} once, but it holds it {held} times"
                )
        if len(self.holders) - len(self.sites) >= len(self.nodes):
            raise ValueError("the topology has a cycle, so it is not a tree")
        if len(self.downwards(0)) < len(self.nodes):
            raise ValueError("the topology is not connected, so it is not a tree")

    def __repr__(self) -> str:
        return f"Topology of {len(self.sites)} sites on {len(self.nodes)} nodes"

    @cached_property
    def layout(self) -> list[list[object]]:
        """For each leg of each node, its site in a list, or the node at its other end."""
        return [
            [sum(ends) - node if len(ends := self.holders[leg]) == 2 else [leg] for leg in legs]
            for node, legs in enumerate(self.nodes)
        ]

    @cached_property
    def bond_axes(self) -> list[tuple[bool, ...]]:
        """For each leg of each node, whether it is a bond."""
        return [tuple([type(end) is int for end in ends]) for ends in self.layout]

    def rename(self, sites: Mapping[Any, Index]) -> "Topology":
        renamed = [[sites.get(leg, leg) for leg in legs] for legs in (self.sites, *self.nodes)]
        return Topology(renamed[1:], renamed[0])

    def downwards(self, root: int) -> list[Visit]:
        """Every node, each after its parent and with its whole subtree next."""
        visits: list[Visit] = []
        waiting: list[Visit] = [(root, None)]
        while waiting and len(visits) <= len(self.nodes):
            node, up = visit = waiting.pop()
            visits.append(visit)
            for leg in self.nodes[node]:
                if leg is not up and len(ends := self.holders[leg]) == 2:
                    waiting.append((ends[0] + ends[1] - node, leg))
        return visits

    def middle(self) -> int:
        """The node with the fewest nodes on its heaviest branch."""
        behind: dict[Index, int] = {}
        for node, up in reversed(self.downwards(0)):
            behind[up] = 1 + sum(behind.get(leg, 0) for leg in self.nodes[node])
            if 2 * behind[up] > len(self.nodes):
                break
        return node

    def splits(self) -> Splits:
        """For each bond, the sites on the side that lacks the first site."""
        return Splits(self.sides())

    def sides(self) -> Sides:
        """The same, by bond."""
        visits = self.downwards(self.holders[self.sites[0]][0])
        order: list[Index] = []
        starts: dict[Index, int] = {}
        for node, up in visits:  # depth first, so each subtree's sites come together
            starts[up] = len(order)
            order += [leg for leg in self.nodes[node] if len(self.holders[leg]) == 1]
        counts: dict[Index, int] = {}
        for node, up in reversed(visits[1:]):
            counts[up] = sum([counts.get(leg, 1) for leg in self.nodes[node] if leg is not up])
        bonds: list[Any] = [leg for leg in self.holders if leg in counts]
        return Sides(order, {b: range(starts[b], starts[b] + counts[b]) for b in bonds})

    def bond_limits(self, dims: Mapping[Any, int], max_bond: int) -> dict[Index, int]:
        """The size of every leg: for a bond, the most that it can use, up to `max_bond`."""
        sizes = {leg: dims.get(leg, max_bond) for leg in self.holders}
        visits = self.downwards(0)
        for node, _ in (*visits[::-1], *visits):
            for leg in self.nodes[node]:
                if leg not in dims:
                    others = math.prod([sizes[o] for o in self.nodes[node] if o is not leg])
                    sizes[leg] = min(sizes[leg], others)
        return sizes

    def binary(self) -> "Topology":
        """The same tree with three legs on every node, which is what regrouping needs."""
        subtrees: dict[Index, Any] = {}
        builder = Builder()
        for node, up in reversed(self.downwards(self.holders[self.sites[0]][0])):
            legs = [subtrees.get(leg, leg) for leg in self.nodes[node] if leg is not up]
            if up is not None:
                subtrees[up] = builder.join_all(legs)
        return builder.finish(legs, self.sites)

    def matching(
        self, other: "Topology", ignored: Container[Index] = ()
    ) -> tuple[list[int], dict[Index, Index]]:
        """For each node here, the other's; and for each leg here, the other's."""
        nodes, legs = [0] * len(self.nodes), dict(zip(self.sites, self.sites, strict=True))
        holder = {site: other.holders[site][0] for site in self.sites}
        for node, up in reversed(self.downwards(self.holders[self.sites[0]][0])):
            known = [leg for leg in self.nodes[node] if leg is not up]
            nodes[node] = partner = holder[known[0]]
            matched = {legs[leg] for leg in known}
            rest = [i for i in other.nodes[partner] if i not in matched and i not in ignored]
            alike = all(holder[leg] == partner for leg in known) and len(rest) == (up is not None)
            if not alike or (rest and len(other.holders[rest[0]]) < 2):
                raise ValueError("the trees have different topologies")
            if rest:
                legs[up], holder[up] = rest[0], sum(other.holders[rest[0]]) - partner
        return nodes, legs


class Builder:
    """Makes a tree of three-leg nodes from the leaves up."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Index, ...]] = []

    def join(self, first: Index, second: Index) -> Bond:
        self.nodes.append((first, second, bond := Bond()))
        return bond

    def join_all(self, legs: Sequence[Index]) -> Index:
        if len(legs) == 1:
            return legs[0]
        middle = (len(legs) + 1) // 2
        return self.join(self.join_all(legs[:middle]), self.join_all(legs[middle:]))

    def finish(self, legs: Sequence[Index], sites: Iterable[Index]) -> Topology:
        """Join the last legs. The top has no leg upwards, so it is dissolved into a child."""
        top = self.join_all(legs)
        if not self.nodes:
            return Topology([(top,)], sites)
        kept, other, _ = self.nodes.pop()
        if not self.nodes:
            return Topology([(kept, other)], sites)
        kept, other = (other, kept) if kept is self.nodes[-1][2] else (kept, other)
        return Topology([*self.nodes[:-1], (*self.nodes[-1][:2], kept)], sites)
