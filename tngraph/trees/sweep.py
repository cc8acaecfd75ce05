"""The sweep: a walk of the centre over every bond, one block at a time."""

from collections.abc import Container, Iterator, Sequence
from itertools import combinations
from typing import Any

from tngraph.graph.direct import contract
from tngraph.graph.factoring import MatrixFactoriser as Factoriser
from tngraph.graph.factoring import Split, factor
from tngraph.graph.tensor import Bond, Index, Tensor
from tngraph.linalg import qr
from tngraph.support.lazy import cached_property
from tngraph.trees.skeleton import Skeleton


class Block:
    """The centre, alone or with a neighbour. Solve for a new `tensor`, then `commit` it."""

    def __init__(
        self, tree: Skeleton, nodes: tuple[int, ...], ahead: Index, final: bool = True
    ) -> None:
        self.tree, self.nodes = tree, nodes
        """The node that will be left behind comes first."""
        self.ahead = ahead
        """The leg through which the sweep goes on, or None."""
        self.final = final
        """Whether a sweep of single nodes is done with all that it leaves behind."""
        self.tensors = [tree.tensors[node] for node in nodes]
        inner = tree.up[nodes[0]] or tree.up[nodes[-1]]
        self.legs = tuple([i for tensor in self.tensors for i in tensor.indices if i is not inner])
        """The sites and bonds that join the block to the rest: the indices of `tensor`."""
        self.behind = tuple(
            [i for i in self.tensors[0].indices if i is not inner and i is not ahead]
        )
        """The legs of the node that will be left behind."""
        self.committed = False

    @cached_property
    def tensor(self) -> Tensor:
        return contract(*self.tensors, output=self.legs) if self.nodes[1:] else self.tensors[0]

    @property
    def splits(self) -> bool:
        """Whether a commit makes a new bond, as it does unless the tree is one node."""
        return len(self.behind) < len(self.legs)

    def groupings(self) -> list[tuple[Index, ...]]:
        """Each choice of `behind` that keeps the nodes' numbers of legs, the present first."""
        movable = [leg for leg in self.legs if leg is not self.ahead]
        if len(self.nodes) == 1:
            return [self.behind]
        if self.ahead is None and 2 * len(self.behind) == len(self.legs):
            movable.pop()  # or each would come twice, mirrored
        return list(combinations(movable, len(self.behind)))

    def split(
        self, tensor: Tensor, factoriser: Factoriser = qr, behind: Sequence[Index] | None = None
    ) -> Split:
        """Factor a tensor on the block's legs, without committing it."""
        try:
            return factor(tensor, self.behind if behind is None else behind, factoriser)
        except FloatingPointError as error:
            raise ValueError(f"the tensor of node {self.nodes[0]} holds NaN or infinity") from error

    def commit(
        self,
        new: Tensor | Split,
        factoriser: Factoriser = qr,
        behind: Sequence[Index] | None = None,
    ) -> Split:
        """Split the new tensor, unless it is a split already, and put it in the tree."""
        tree, first = self.tree, self.nodes[0]
        if self.committed:
            raise RuntimeError("the block has been committed already")
        if isinstance(new, Tensor) and not self.splits:
            tree.replace({first: new}, first)
            self.committed = True
            return Split(new, new, 0.0, None)
        split = self.split(new, factoriser, behind) if isinstance(new, Tensor) else new
        *left, bond = split.left.indices
        if self.ahead in left or {*left, *split.right.indices} != {*self.legs, bond}:
            raise ValueError(
                f"the new tensor must have the legs {self.legs}, and keep the one ahead"
            )
        tree.orthogonal &= split.isometric
        if len(self.nodes) == 2:
            second, centre = self.nodes[1], split.right
        else:
            neighbour = tree.tensors[second := tree.below[self.ahead]]
            legs = [bond if i is self.ahead else i for i in neighbour.indices]
            legs += [i for i in split.right.indices[1:] if i is not self.ahead]
            centre = contract(split.right, neighbour, output=legs)
        tree.replace({first: split.left, second: centre}, second)
        self.committed = True
        return split


def sweep(tree: Skeleton, nodes: int = 2) -> Iterator[Block]:
    """Blocks of one or two nodes, such that every bond is crossed. This changes the tree.

    From an end of a chain it is one pass to the other end. On a branching tree it also yields the
    blocks on the way back. A block that the caller does not commit is passed by QR.
    """
    if nodes not in (1, 2):
        raise ValueError(f"a block has 1 or 2 nodes, not {nodes!r}")
    if not tree.below:
        yield Block(tree, (tree.centre,), None)
        return
    targets = _tour(tree)
    # The sweep comes back over the bonds that it started with, except those to its last target.
    again = set(targets).difference(route(tree, targets[0], [tree.centre]))

    def onward(ends: list[int], crossing: Any = None) -> list[Bond]:
        while targets:
            if (target := targets.pop()) is not crossing and target in tree.below:
                return route(tree, target, ends)
        return []

    path: list[Bond] = []
    while path := path or onward([tree.centre]):
        bond, here = path.pop(), tree.centre
        if nodes == 1:
            block = Block(tree, (here,), bond, bond not in again)
        else:
            there = tree.below[bond]
            path = path or onward([here, there], bond)
            ahead = path[-1] if path else None
            turning = ahead is not None and tree.above[ahead] == here
            block = Block(tree, (there, here) if turning else (here, there), ahead)
        yield block
        if not block.committed:
            _pass(block)


def walk(tree: Skeleton, site: Index) -> Iterator[Block]:
    """Blocks of one node, until the centre holds this site. They are passed as in a sweep."""
    tree.size(site)
    for bond in route(tree, site, [tree.centre])[:0:-1]:
        yield (block := Block(tree, (tree.centre,), bond))
        if not block.committed:
            _pass(block)


def _pass(block: Block) -> None:
    tree = block.tree
    if len(block.nodes) == 2 and block.nodes[0] == tree.centre:
        block = Block(tree, block.nodes[:1], tree.up[block.nodes[1]])
    if len(block.nodes) == 1:
        block.commit(block.tensor)


def route(tree: Skeleton, bond: Any, ends: Container[int]) -> list[Bond]:
    """The bonds from this one towards the centre, until one of these nodes."""
    path = [bond]
    while (node := tree.above[path[-1]]) not in ends:
        path.append(tree.up[node])
    return path


def _tour(tree: Skeleton) -> list[Any]:
    """The bonds depth first, with the deepest branch last, in reverse."""
    heights: dict[Any, int] = {}
    children: dict[Any, list[Any]] = {}
    for node, up in reversed(list(tree.downwards())):
        children[up] = [leg for leg in tree.tensors[node].indices if leg in heights]
        children[up].sort(key=heights.__getitem__, reverse=True)
        heights[up] = 1 + heights[children[up][0]] if children[up] else 0
    order, waiting = [], children[None]
    while waiting:
        order.append(bond := waiting.pop())
        waiting += children[bond]
    return order[::-1]
