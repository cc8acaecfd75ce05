"""Which sectors a tree's bonds can have, given its sites' spaces and its whole charge.

A bond's sectors are the charges that the sites behind it can have. On a long chain those are too
many to list, so each bond keeps the ones nearest to an even filling. If the whole charge is then
out of reach, more are kept.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import ChargeError, Index
from tngraph.sectors.layout import bond
from tngraph.sectors.space import Space
from tngraph.sectors.symmetry import PARITY, Symmetry
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.topology import Topology

_FIRST_BEAM, _MOST_BEAM = 32, 2**15  # sectors of a bond
_MOST_COUNT = 1e100
_LISTED = 6
_TIE = 0.1  # of a squared distance, within which chance decides


class _Reach(NamedTuple):
    """What some sites can have together."""

    codes: np.ndarray
    """Ascending."""
    counts: np.ndarray
    """Of the states with each, up to `_MOST_COUNT`."""
    values: np.ndarray
    """A row for each, of its U(1) charges."""
    least: np.ndarray
    most: np.ndarray
    """Of each U(1) charge, among all the sectors, whether kept or not."""


class _Join(NamedTuple):
    """A leg, joined to the reach of the earlier legs of its node."""

    leg: Index
    before: _Reach
    after: _Reach
    sums: np.ndarray
    """For each pair of sectors, the number of their sum in `after`, or -1 if it was not kept."""


class Fillings:
    """From the leaves to node 0, for one whole charge, whose parity may be left open."""

    def __init__(
        self, spaces: Mapping[Index, Space], topology: Topology, charge: Mapping[str, float]
    ) -> None:
        self.spaces, self.topology, self.charge = spaces, topology, dict(charge)
        self.symmetry: Symmetry = next(iter(spaces.values())).symmetry
        for name in self.symmetry.moduli:
            if name not in charge:
                raise ChargeError(f"the sector needs a value for {name!r}, which the sites carry")
        named = {name: value for name, value in charge.items() if name != PARITY}
        if charge.get(PARITY, 0) not in (0, 1):
            raise ChargeError(f"the parity must be 0 or 1, not {charge[PARITY]!r}")
        parities = [charge[PARITY]] if PARITY in charge else [0, 1]
        self._wanted = self.symmetry.encode(named, np.array(parities))
        self._additive = [name for name, modulus in self.symmetry.moduli.items() if not modulus]
        self._sites = {space: self._of_site(space) for space in dict.fromkeys(spaces.values())}
        least = sum(self._sites[space].least for space in spaces.values())
        most = sum(self._sites[space].most for space in spaces.values())
        total = np.array([charge[name] for name in self._additive], float)
        if np.max(abs(np.array([least, most])), initial=0) >= self.symmetry.largest():
            raise ChargeError(
                f"with the charges {self.symmetry}, their sums must stay under "
                f"{self.symmetry.largest():.0f}: conserve fewer"
            )
        self._above_least, self._under_most = total - least, most - total
        self._filling = self._above_least / np.maximum(most - least, 1e-9)
        self._beam, self._is_whole = _FIRST_BEAM, True
        self._walk(aimed=True)

    def fluxes(self) -> list[int]:
        """The codes of that charge, even or odd, that some state has. It raises if none has."""
        while not self._found() and self._widen():
            pass
        if not self._found():
            raise ChargeError(f"no state has the charges {self.charge}; {self._what_exists()}")
        return self._found()

    def count(self, flux: int, enough: int) -> float:
        """How many states have this code; or a lower bound, if that is enough."""
        while (found := self._root.counts[self._root.codes == flux].sum()) < enough:
            if not self._widen():
                break
        return float(found)

    def bonds(self, flux: int, size: int, random: np.random.Generator) -> dict[Index, Space]:
        """A space of at most this size for each, as the node towards the root sees it. All of its
        sectors lead on to the leaves."""
        found: dict[Index, Space] = {}
        is_whole = self._root.codes == flux
        # For each sector of a bond, how many states the rest has to match it. One sector of every
        # bond lies on a spine that is sure to be joined, whatever else is chosen.
        outside: dict[Index, np.ndarray] = {None: is_whole.astype(float)}
        spines: dict[Index, int] = {None: int(is_whole.argmax())}
        for node, up in self.topology.downwards(0):
            beyond, spine = outside.pop(up), spines.pop(up)
            for leg, before, _, sums in reversed(self._joins[node]):
                own, pairs = self._reach[leg], np.append(beyond, 0)[sums]
                costs = self._distances(own) + _TIE * random.random(len(own.codes))
                both = np.where(sums == spine, self._distances(before)[:, None] + costs, math.inf)
                spine, spines[leg] = divmod(int(both.argmin()), len(costs))
                sizes = own.counts
                if leg not in self.spaces:
                    matches = before.counts @ pairs
                    sizes = _shared_out(np.minimum(sizes, matches), costs, spines[leg], size)
                    found[leg] = bond(self.symmetry, own.codes, sizes)
                    outside[leg] = np.minimum(matches, sizes)
                beyond = np.minimum(pairs @ sizes, _MOST_COUNT)
        return found

    def _distances(self, reach: _Reach) -> np.ndarray:
        """Of each sector from an even filling, squared."""
        even = reach.least + self._filling * (reach.most - reach.least)
        return np.asarray(((reach.values - even) ** 2).sum(1))

    def _found(self) -> list[int]:
        return [int(code) for code in self._wanted if code in self._root.codes]

    def _widen(self) -> bool:
        if self._is_whole or self._beam >= _MOST_BEAM:
            return False
        self._beam *= 4
        self._walk(aimed=True)
        return True

    def _of_site(self, space: Space) -> _Reach:
        codes, sizes = space.sectors.T
        charges = self.symmetry.decode(codes)
        values = np.array([charges[name] for name in self._additive]).reshape(-1, len(codes)).T
        return _Reach(codes, sizes.astype(float), values, values.min(0), values.max(0))

    def _walk(self, aimed: bool) -> None:
        self._reach = {site: self._sites[space] for site, space in self.spaces.items()}
        self._joins: dict[int, list[_Join]] = {}
        self._is_whole, nothing = True, np.zeros(len(self._additive))
        empty = _Reach(np.zeros(1, np.int64), np.ones(1), nothing[None], nothing, nothing)
        for node, up in reversed(self.topology.downwards(0)):
            reach, joins = empty, self._joins.setdefault(node, [])
            legs = [leg for leg in self.topology.nodes[node] if leg is not up]
            for leg in sorted(legs, key=lambda leg: leg not in self.spaces):
                joins.append(self._joined(reach, leg, aimed))
                reach = joins[-1].after
            self._reach[up] = reach
        self._root = self._reach[None]

    def _joined(self, before: _Reach, leg: Index, aimed: bool) -> _Join:
        own = self._reach[leg]
        if before.codes.tolist() == [0] and before.counts[0] == 1 and leg in self.spaces:
            return _Join(leg, before, own, np.arange(len(own.codes))[None])
        pairs = self.symmetry.add(before.codes[:, None], own.codes)
        codes, firsts, sums = np.unique(pairs, return_index=True, return_inverse=True)
        counts = np.bincount(sums.ravel(), np.outer(before.counts, own.counts).ravel(), len(codes))
        values = before.values[firsts // len(own.codes)] + own.values[firsts % len(own.codes)]
        least, most = before.least + own.least, before.most + own.most
        after = _Reach(codes, np.minimum(counts, _MOST_COUNT), values, least, most)
        if len(codes) > self._beam:
            kept, numbers = self._nearest(after, aimed), np.full(len(codes), -1)
            numbers[kept] = range(len(kept))
            after = _Reach(codes[kept], after.counts[kept], values[kept], least, most)
            sums = numbers[sums]
        return _Join(leg, before, after, sums.reshape(pairs.shape))

    def _nearest(self, reach: _Reach, aimed: bool) -> np.ndarray:
        """The numbers of the sectors to keep."""
        distances = self._distances(reach)
        if aimed:  # the other sites must be able to make up the whole charge
            too_high = reach.values - reach.least > self._above_least
            too_low = reach.most - reach.values > self._under_most
            distances[(too_high | too_low).any(1)] = math.inf
        order = np.argsort(distances, kind="stable")
        self._is_whole &= bool(distances[order[self._beam]] == math.inf)
        return np.sort(order[: self._beam])

    def _what_exists(self) -> str:
        """The range of each charge, and the nearest sectors that do have a state."""
        self._beam, self._filling = 4 * _FIRST_BEAM, self._filling.clip(0, 1)
        self._walk(aimed=False)
        root, total = self._root, [self.charge[name] for name in self._additive]
        ranges = zip(self._additive, root.least, root.most, strict=True)
        order = np.argsort(((root.values - total) ** 2).sum(1), kind="stable")
        nearest = dict.fromkeys(str(self.symmetry.named(code)) for code in root.codes[order])
        spans = [f"{name} runs from {least:g} to {most:g}" for name, least, most in ranges]
        return "; ".join(
            [*spans, f"the nearest that exist are {', '.join(list(nearest)[:_LISTED])}"]
        )


def count_states(tree: Skeleton, enough: int) -> int:
    """How many states the tree's sites have, in its sector if it has one. With charges it may be
    a lower bound, if that is at least `enough`."""
    if tree.sector is None:
        return math.prod(tree.dims.values())
    return int(Fillings(tree.spaces, tree.topology, tree.sector).count(tree.flux, enough))


def _shared_out(limits: np.ndarray, costs: np.ndarray, first: int, size: int) -> np.ndarray:
    """Sizes within these limits that add up to at most `size`, and fall off as exp(-cost / 2)."""
    ranks = np.arange(1, int(min(size, limits.max())) + 1)
    priorities = np.where(ranks <= limits[:, None], costs[:, None] / 2 + np.log(ranks), math.inf)
    priorities[first, 0] = -math.inf
    chosen = np.argsort(priorities, axis=None)[: int(min(size, limits.sum()))]
    return np.bincount(chosen // len(ranks), minlength=len(limits))
