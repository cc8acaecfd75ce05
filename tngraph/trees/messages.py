"""A cached fold over the subtree behind each bond."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from tngraph.graph.tensor import Bond, Index
from tngraph.trees.skeleton import Skeleton, branches

M = TypeVar("M")


class Messages(Generic[M]):
    """`messages[leg]` is what flows along a leg towards the tree's centre.

    From a site that is `leaf(site)`. From a bond it is `combine(node, incoming, bond)`, where
    `node` is the number of the node behind it and `incoming` the messages on its other legs.
    Messages are kept until their bond goes, so a sweep computes one for each step.

    With `most`, about that many are kept: evenly spaced ones, from which the rest are made again.
    """

    def __init__(
        self,
        tree: Skeleton,
        leaf: Callable[[Any], M],
        combine: Callable[[int, list[M], Bond], M],
        most: int | None = None,
    ) -> None:
        self.tree, self.leaf, self.combine = tree, leaf, combine
        self._below = tree.below
        self._known: dict[Index, M] = {}
        self._spacing = 1
        if most is not None and most < len(tree.below):
            self._spacing = -(-2 * len(tree.below) // max(most, 1))
        self._room = max((most or 0) // 2, 4)
        self._passing: dict[Index, int] = {}  # kept for now, with the work to make each again
        self._used: dict[Index, None] = {}  # those of them that a later message was made from
        tree.watch(self.forget)

    def __getitem__(self, leg: Index) -> M:
        if leg in self._known:
            return self._known[leg]
        if leg not in self._below:
            return self.leaf(leg)
        for node, bond in self._missing(leg):
            legs = [i for i in self.tree[node].indices if i is not bond]
            self._known[bond] = self.combine(node, [self[i] for i in legs], bond)
            if self._spacing > 1:
                self._thin_out(bond, legs)
        return self._known[leg]

    def __setitem__(self, bond: Index, message: M) -> None:
        """For a message that a split gave, such as its pivots."""
        self._known[bond] = message

    def into(self, legs: Iterable[Index]) -> list[M]:
        return [self[leg] for leg in legs]

    def _missing(self, bond: Index) -> list[tuple[int, Any]]:
        """The nodes whose messages this one needs and lacks, the deepest first."""
        below, found, waiting = self._below, [], [bond]
        while waiting:
            found.append((node := below[up := waiting.pop()], up))
            legs = self.tree[node].indices
            waiting += [i for i in legs if i is not up and i not in self._known and i in below]
        return found[::-1]

    def _thin_out(self, bond: Bond, legs: list[Index]) -> None:
        work = 1 + sum(self._passing.get(leg, 0) for leg in legs)
        for leg in legs:
            if leg in self._passing:
                self._used[leg] = None
        if work < self._spacing:
            self._passing[bond] = work
        while len(self._used) > self._room:
            self.forget(next(iter(self._used)))

    def forget(self, bond: Index) -> None:
        """Free its message, which is made again if it is asked for."""
        self._known.pop(bond, None)
        self._passing.pop(bond, None)
        self._used.pop(bond, None)


class ThinnedMessages(Messages[M]):
    """Of the large messages it keeps every third, so a sweep computes five for three steps."""

    def __init__(
        self,
        tree: Skeleton,
        leaf: Callable[[Any], M],
        combine: Callable[[int, list[M], Bond], M],
        is_large: Callable[[M], bool],
    ) -> None:
        super().__init__(tree, leaf, combine)
        self._spacing, self._room, self._is_large = 3, 0, is_large

    def _thin_out(self, bond: Bond, legs: list[Index]) -> None:
        super()._thin_out(bond, legs)
        if not self._is_large(self._known[bond]):
            self._passing.pop(bond, None)


def fold(tree: Skeleton, leaf: Callable[[Any], M], combine: Callable[[int, list[M], Any], M]) -> M:
    """The same fold, once, to the centre, whose bond is None. Each message is freed when used."""
    waiting: dict[Index, M] = {}
    for node, up, _ in reversed(branches(tree, tree.centre)):
        legs = [leg for leg in tree[node].indices if leg is not up]
        waiting[up] = combine(node, [waiting.pop(i) if i in waiting else leaf(i) for i in legs], up)
    return waiting[None]
