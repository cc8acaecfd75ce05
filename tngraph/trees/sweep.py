"""The sweep: a tour of the centre over every bond, one block at a time."""

from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from tngraph.graph.tensor import Bond, Index
from tngraph.trees.blocks import BeforeBond, BetweenPairs, Block, OnBond
from tngraph.trees.partners import require_tree
from tngraph.trees.skeleton import Skeleton, branches


class _Stop(NamedTuple):
    """One node or two, as a block takes them."""

    nodes: tuple[int, ...]
    ahead: Any
    first: bool
    final: bool
    next_is_first: bool
    arrival: int  # the centre before the stop


class Sweep(Iterator[Block]):
    """What `sweep` gives: an iterator of blocks."""

    def __init__(self, tree: Skeleton, stops: Iterator[_Stop], nodes: int, between: bool) -> None:
        self._tree, self._nodes, self._between = tree, nodes, between
        self._offers_bonds = not nodes or (nodes == 1 and between)
        self._visited: list[_Stop] = []
        self._end: int | None = None
        self._stops = stops
        self._open: Block | None = None  # the block that the caller has

    def __iter__(self) -> Iterator[Block]:
        # Python drops a Ctrl-C that falls in a generator's clean-up, so have one only if needed.
        return self._with_clean_up() if self._offers_bonds else self

    def _with_clean_up(self) -> Iterator[Block]:
        try:
            yield from iter(self.__next__, None)
        finally:  # a loop that is left early leaves no node on a bond
            while self._open is not None and _holds_a_bond(self._open):
                self._close()

    def __next__(self) -> Block:
        while True:
            self._close()
            block = self._open = self._open or self._next_stop()
            if self._nodes or not block.nodes:
                return block

    def _close(self) -> None:
        """Pass the open block unless it was committed, and open what it shares with the next."""
        if (block := self._open) is None:
            return
        if not block.committed:
            block._pass()
        self._open, tree = None, self._tree
        if block.between or block.ahead is None or not (self._between or not self._nodes):
            return
        if self._nodes == 2:
            self._open = BetweenPairs(tree, block.final)
        else:
            self._open = OnBond(tree, block.ahead, block.final)
        self._open.first, self._open.between = self._visited[-1].next_is_first, True

    def _next_stop(self) -> Block:
        tree = self._tree
        for stop in self._stops:
            self._visited.append(stop)
            closing = self._nodes < 2 and stop.ahead is None
            if closing and not self._between and len(tree) > 1:
                continue  # the next sweep begins with that node
            before_bond = self._offers_bonds and not closing
            block = (BeforeBond if before_bond else Block)(tree, stop.nodes, stop.ahead, stop.final)
            block.first = stop.first
            return block
        if self._end is None:
            self._end = tree.centre
        raise StopIteration

    def backwards(self) -> "Sweep":
        """The same blocks in reverse, once this sweep has ended. It ends where this one began."""
        if self._end != self._tree.centre:
            raise RuntimeError(
                "a sweep can go backwards only from its end: finish it, and leave the centre there"
            )
        return Sweep(self._tree, _retraced(self._tree, self._visited), self._nodes, self._between)


def _holds_a_bond(block: Block) -> bool:
    """Whether the tree has a node on a bond, which closing this block leads to the end of."""
    return (
        block.committed if isinstance(block, BeforeBond) else not (block.nodes or block.committed)
    )


def sweep(tree: Skeleton, nodes: int = 2, between: bool = False) -> Sweep:
    """Blocks of two nodes, of one, or with 0 the bonds, such that every bond is crossed. This
    changes the tree. It keeps a canonical tree so, and makes no other canonical.

    From an end of a chain it is one pass to the other end. On a branching tree it also yields the
    blocks on the way back. A block that the caller does not commit is passed by QR.

    With `between`, it also yields what each block shares with the next: the node between two
    pairs, or the bond between two nodes. A sweep of single nodes then has the last node too.
    """
    require_tree(tree, "what is swept")
    if nodes not in (0, 1, 2) or (between and not nodes):
        raise ValueError(f"a block has 1 or 2 nodes, or 0 with nothing between, not {nodes!r}")
    return Sweep(tree, _tour(tree, pairs=nodes == 2), nodes, between)


def walk(tree: Skeleton, site: Index) -> Iterator[Block]:
    """Blocks of one node, until the centre holds this site. They are passed as in a sweep."""
    require_tree(tree, "what is swept")
    tree.size(site)
    for bond in _route(tree, site, [tree.centre])[:0:-1]:
        yield (block := Block(tree, (tree.centre,), bond))
        if not block.committed:
            block._pass()


def _tour(tree: Skeleton, pairs: bool) -> Iterator[_Stop]:
    """Each stop is found when it is reached, since a regrouping moves bonds between nodes."""
    if len(tree) == 1:
        yield _Stop((tree.centre,), None, True, True, False, tree.centre)
        return
    targets, below, above = _bonds_in_order(tree), tree.below, tree.above
    # A bond gets a new name when it is crossed. All but those to the last target are crossed back.
    uncrossed = set(targets)
    again = uncrossed.difference(_route(tree, targets[0], [tree.centre]))

    def onward(ends: list[int], crossing: Any = None) -> list[Bond]:
        while targets:
            if (target := targets.pop()) is not crossing and target in below:
                return _route(tree, target, ends)
        return []

    path: list[Bond] = []
    new_node = True
    while path := path or onward([tree.centre]):
        bond, here = path.pop(), tree.centre
        first, final = bond in uncrossed, bond not in again
        uncrossed.discard(bond)
        if not pairs:
            yield _Stop((here,), bond, new_node, final, first, here)
            new_node = first
            continue
        there = below[bond]
        path = path or onward([here, there], bond)
        ahead = path[-1] if path else None
        turning = ahead is not None and above[ahead] == here
        nodes = (there, here) if turning else (here, there)
        yield _Stop(nodes, ahead, first, final or turning, ahead in uncrossed, here)
    if not pairs:
        yield _Stop((tree.centre,), None, new_node, True, False, tree.centre)


def _retraced(tree: Skeleton, stops: Sequence[_Stop]) -> Iterator[_Stop]:
    for at in reversed(range(len(stops))):
        stop, here, ahead = stops[at], tree.centre, None
        nodes = (*[node for node in stop.nodes if node != stop.arrival], stop.arrival)
        if len(nodes) == 2:
            _bond_between(tree, *nodes)
        if at:
            following = stops[at - 1].nodes
            ahead = _bond_between(tree, *(following if following[1:] else (here, *following)))
        yield _Stop(nodes, ahead, stop.final, stop.first, at > 0 and stops[at - 1].final, here)


def _bond_between(tree: Skeleton, first: int, second: int) -> Index:
    for leg in tree[first].indices:
        if second in tree.holders(leg):
            return leg
    raise RuntimeError("the tree has been regrouped, so the sweep cannot go back the same way")


def _route(tree: Skeleton, leg: Any, ends: Container[int]) -> list[Bond]:
    """This leg, and the bonds from it towards the centre, until one of these nodes."""
    path, above = [leg], tree.above
    while (node := above[path[-1]]) not in ends:
        path.append(tree.up[node])
    return path


def _bonds_in_order(tree: Skeleton) -> list[Any]:
    """Depth first, with the deepest branch last, in reverse."""
    heights: dict[Any, int] = {}
    children: dict[Any, list[Any]] = {}
    for node, up, _ in reversed(branches(tree, tree.centre)):
        children[up] = [leg for leg in tree[node].indices if leg in heights]
        children[up].sort(key=heights.__getitem__, reverse=True)
        heights[up] = 1 + heights[children[up][0]] if children[up] else 0
    order, waiting = [], children[None]
    while waiting:
        order.append(bond := waiting.pop())
        waiting += children[bond]
    return order[::-1]
