"""Chooses the node towards which partial products are carried.

Products that share a part share its messages, so the direction matters. For <A_0 B_j> on a chain,
one message carries A_0 past every j, where the other way each B_j would need its own.
"""

from typing import NamedTuple

import numpy as np

from tngraph.trees.products import Factors
from tngraph.trees.skeleton import Skeleton, branches


class _Ends(NamedTuple):
    """For each product, its outermost factor in one direction along the spine."""

    place: np.ndarray
    factor: np.ndarray  # equal factors have equal numbers

    def where(self, kept: np.ndarray) -> "_Ends":
        return _Ends(self.place[kept], self.factor[kept])

    def sharing(self) -> np.ndarray:
        """How many products end as each does."""
        return np.bincount(self.factor).take(self.factor)


def roots(tree: Skeleton, factors: Factors) -> list[tuple[int, Factors]]:
    """One or two batches of the products, each with the root that suits it."""
    spine, places = _spine(tree)
    place = places[factors.site]
    names = factors.matrix * len(tree.sites) + factors.site
    order = np.argsort((factors.product * len(spine) + place) * len(places) + factors.site)
    counts = np.unique(factors.product, return_counts=True)[1]
    stops = counts.cumsum()
    first, last = (
        _Ends(place[ends], np.unique(names[ends], return_inverse=True)[1])
        for ends in (order[stops - counts], order[stops - 1])
    )
    cost, root = _cheapest(first, last, len(spine))
    # Correlations with a site in the middle are best carried outwards from it, both ways.
    forwards = first.sharing() >= last.sharing()
    halves = forwards, ~forwards
    apart = [_cheapest(first.where(half), last.where(half), len(spine)) for half in halves]
    if 2 * (apart[0][0] + apart[1][0]) >= cost:
        return [(spine[root], factors)]
    return [
        (spine[root], factors.where(np.repeat(half, counts)))
        for (_, root), half in zip(apart, halves, strict=True)
    ]


def _spine(tree: Skeleton) -> tuple[list[int], np.ndarray]:
    """The nodes of a longest path, and for each site the place on it from which the site hangs."""
    start = tree.centre
    for _ in range(2):  # the farthest node from any is an end of a longest path
        parents = {node: parent for node, _, parent in branches(tree, start)[1:]}
        depths = {start: 0}
        for node, parent in parents.items():
            depths[node] = depths[parent] + 1
        start = max(depths, key=depths.__getitem__)
    spine = [start]
    while spine[-1] in parents:
        spine.append(parents[spine[-1]])
    places = {node: at for at, node in enumerate(spine)}
    for node, parent in parents.items():
        places.setdefault(node, places[parent])
    return spine, np.array([places[tree.above[site]] for site in tree.sites])


def _cheapest(first: _Ends, last: _Ends, length: int) -> tuple[int, int]:
    """An estimate of the fewest messages along the spine, and the place of the root for that."""
    forwards = _crossings(first, last.place, length)
    mirrored = _Ends(length - 1 - last.place, last.factor)
    backwards = _crossings(mirrored, length - 1 - first.place, length)[::-1]
    costs = backwards.sum() + np.concatenate([[0], (forwards - backwards).cumsum()])
    return int(costs.min()), int(costs.argmin())


def _crossings(starts: _Ends, stops: np.ndarray, length: int) -> np.ndarray:
    """For each bond, how many different starts have a product that goes on past it."""
    begins, reaches = np.zeros((2, starts.factor.max(initial=0) + 1), int)
    begins[starts.factor] = starts.place
    np.maximum.at(reaches, starts.factor, stops)
    changes = np.bincount(begins, minlength=length) - np.bincount(reaches, minlength=length)
    return changes.cumsum()[:-1]
