"""The part of a tree that a sweep offers at one stop, and the rewrite that puts it back."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import combinations

from tngraph.graph import charged_products, gauging
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.direct import contract
from tngraph.graph.factoring import Factoriser, MatrixFactoriser, Split, factor
from tngraph.graph.graph import Rewrite
from tngraph.graph.tensor import Bond, ChargeError, Index, Tensor
from tngraph.linalg import qr
from tngraph.support.lazy import cached_property
from tngraph.trees.charged_nodes import as_charged, as_state, require_spaces
from tngraph.trees.passes import Pass
from tngraph.trees.skeleton import Branch, Skeleton, commit, in_precision_of

_SMALL = 2**12  # entries


class Block:
    """The centre, alone or with a neighbour; or, with no `nodes`, a bond's own matrix.

    Solve for a new `tensor`, then `commit` it. `first` and `final` say whether this is the
    sweep's first and last visit to it: to the bond, for two nodes or none. A block is `between`
    if it is what the blocks before and after it have in common.
    """

    first = True
    between = False

    def __init__(
        self, tree: Skeleton, nodes: tuple[int, ...], ahead: Index, final: bool = True
    ) -> None:
        self.tree, self.final, self.committed = tree, final, False
        self.nodes = nodes
        """The node that will be left behind comes first."""
        self.ahead = ahead
        """The leg through which the sweep goes on, or None."""
        self._edits = tree._edits
        self._held = held = nodes or (tree.centre,)
        if tree.centre not in held:
            raise ValueError(f"a block must hold the tree's centre, node {tree.centre}")
        self.tensors = [tree[node] for node in held]
        self._inner = inner = tree.up[held[held[0] == tree.centre]] if held[1:] else None
        if held[1:] and (held[2:] or inner not in tree[tree.centre].indices):
            raise ValueError(f"a block is one node or two neighbours, unlike {nodes}")
        self.legs = tuple([i for tensor in self.tensors for i in tensor.indices if i is not inner])
        """The sites and bonds that join the block to the rest: the indices of `tensor`."""
        self.behind = tuple(
            [i for i in self.tensors[0].indices if i is not inner and i is not ahead]
        )
        """The legs of the node that will be left behind."""
        if (
            self.tensors[0].is_charged and nodes
        ):  # its tensor is the matrix that a commit will split
            others = [leg for leg in self.legs if leg not in self.behind]
            self.behind = _sites_first(tree, self.behind)
            self.legs = self.behind + _sites_first(tree, others)

    @cached_property
    def tensor(self) -> Tensor:
        if self.tensors[0].is_charged and self.nodes:
            rows = len(self.behind)
            if self.nodes[1:]:
                return charged_products.contract(self.tensors, self.legs, rows)
            return self.tensors[0].arranged(self.legs[:rows], self.legs[rows:])
        return contract(*self.tensors, output=self.legs) if self.nodes[1:] else self.tensors[0]

    @property
    def splits(self) -> bool:
        """Whether a commit makes a new bond, as it does unless the tree is one node."""
        return len(self.behind) < len(self.legs)

    def holding(self, tensor: Tensor) -> "Block":
        """A copy with another tensor on its legs. Given one of another charge, `Environments` makes
        the operator for that sector."""
        other = copy(self)
        other.tensor = tensor.arranged_as(self.tensor)
        return other

    def groupings(self) -> list[tuple[Index, ...]]:
        """Each choice of `behind` that keeps the nodes' numbers of legs, the present first."""
        movable = [leg for leg in self.legs if leg is not self.ahead]
        if len(self.nodes) < 2:
            return [self.behind]
        if self.ahead is None and 2 * len(self.behind) == len(self.legs):
            movable.pop()  # or each would come twice, mirrored
        return list(combinations(movable, len(self.behind)))

    def split(
        self,
        tensor: Tensor,
        factoriser: Factoriser | MatrixFactoriser = qr,
        behind: Sequence[Index] | None = None,
    ) -> Split:
        """Factor a tensor on the block's legs, without committing it."""
        try:
            return factor(tensor, self.behind if behind is None else behind, factoriser)
        except FloatingPointError as error:
            raise ValueError(f"the tensor of node {self._held[0]} holds NaN or infinity") from error

    def commit(
        self,
        new: Tensor | Split,
        factoriser: Factoriser | MatrixFactoriser = qr,
        behind: Sequence[Index] | None = None,
    ) -> Split:
        """Split the new tensor, unless it is a split already, and put it in the tree."""
        self._require_current(new)
        if self.tensors[0].is_charged:
            new = self._with_checked_spaces(new)
        if isinstance(new, Tensor) and (not self.splits or (not self.nodes and factoriser is qr)):
            self._require_legs(new.indices)
            self._put_whole(new)
            split = Split(new, new, 0.0, None)
        else:
            split = self.split(new, factoriser, behind) if isinstance(new, Tensor) else new
            *left, bond = split.left.indices
            self._require_legs((*left, *split.right.indices[1:]))
            is_new = isinstance(bond, Bond) and bond not in self.legs
            if self.ahead in left or split.right.indices[0] is not bond or not is_new:
                raise ValueError(
                    "a split's two tensors must be joined by a new Bond, and the right one must "
                    "keep the leg ahead"
                )
            self._put(split)
        self.committed = True
        return split

    def _require_current(self, new: object) -> None:
        if not isinstance(new, Tensor | Split):
            raise TypeError(
                f"commit takes a Tensor or a Split, not a {type(new).__name__}: "
                "for a bare array, write Tensor(array, block.legs)"
            )
        if self.committed:
            raise RuntimeError("the block has been committed already")
        tree = self.tree
        if tree._edits != self._edits:
            raise RuntimeError("the tree has changed since this block was made")
        given = new if isinstance(new, Tensor) else new.right
        if not tree.backend.owns(given.buffer):
            raise ValueError(
                f"mixed devices: the tree is on {tree.backend}, the new tensor on {given.backend}"
            )
        if given.is_charged != tree.is_charged:
            raise ChargeError("of the tree and the new tensor, only one has charges")

    def _with_checked_spaces(self, new: Tensor | Split) -> Tensor | Split:
        """And with the label of states, if it is odd."""
        spaces = as_charged(self.tensors[0]).spaces | as_charged(self.tensors[-1]).spaces
        spaces.pop(self._inner, None)
        for tensor in [new] if isinstance(new, Tensor) else new[:2]:
            require_spaces(as_charged(tensor).spaces, spaces, "the new tensor", "the tree")
        if isinstance(new, Tensor):
            return as_state(new)
        right = as_state(new.right)
        return new if right is new.right else new._replace(right=right)

    def _require_legs(self, legs: Sequence[Index]) -> None:
        if len(legs) != len(self.legs) or {*legs} != {*self.legs}:
            raise ValueError(f"the new tensor must have the legs {self.legs}, not {tuple(legs)}")

    def _put_whole(self, tensor: Tensor) -> None:
        node, tensor = self.tree.centre, in_precision_of(self.tree, tensor)
        commit(self.tree, Rewrite("update", (node,), {node: tensor}), {node: None}, isometric=True)

    def _put(self, split: Split) -> None:
        tree, first = self.tree, self._held[0]
        if self.nodes[1:]:
            second, centre = self.nodes[1], split.right
        else:
            second, centre = self._neighbour_with(split.right, split.bond)
        rewrite = Rewrite(
            "update", (first, second), {first: split.left, second: centre}, split.error
        )
        commit(tree, rewrite, {first: split.bond, second: None}, split.isometric)

    def _neighbour_with(self, rest: Tensor, bond: Index) -> tuple[int, Tensor]:
        """The node ahead, and its tensor times the rest, whose `bond` takes the old one's place."""
        if self.ahead is None:
            raise ValueError("the block has no leg ahead, so it takes a Tensor and not a Split")
        neighbour = self.tree[node := self.tree.below[self.ahead]]
        if isinstance(rest, ChargedTensor):  # in whatever order spares a move
            others = [i for i in neighbour.indices if i is not self.ahead]
            legs = [*[i for i in rest.indices if i is not self.ahead], *others]
            return node, charged_products.contract([rest, neighbour], legs)
        is_small = math.prod(neighbour.shape) <= _SMALL and rest.dtype == neighbour.dtype
        if is_small and rest.indices == (bond, self.ahead):  # one product, which needs no program
            return node, gauging.absorbed(neighbour, rest).rename({self.ahead: bond})
        legs = [bond if i is self.ahead else i for i in neighbour.indices]
        legs += [i for i in rest.indices if i is not self.ahead and i is not bond]
        return node, contract(rest, neighbour, output=legs)

    def _pass(self) -> None:
        """Move the centre as a commit would, but change only the gauge."""
        tree, here = self.tree, self.tree.centre
        bond = self._inner or self.ahead
        if self._held[0] != here or bond is None:
            return
        there, new = tree.below[bond], Bond()
        pair = {node: tree[node].rename({bond: new}) for node in (here, there)}
        work = Pass(pair, [Branch(there, None, there), Branch(here, new, there)], tree.dtype)
        work.canonicalise()
        if work.exponent:  # a sweep leaves the tree's exponent alone
            work.tensors[there] = gauging.shifted(work.tensors[there], work.exponent)
        commit(tree, Rewrite("shift", (here, there), work.tensors), {here: new, there: None}, True)


def _sites_first(tree: Skeleton, legs: Iterable[Index]) -> tuple[Index, ...]:
    return tuple(sorted(legs, key=tree.below.__contains__))


class BetweenPairs(Block):
    """The node that two pairs share. Its tensor stays the matrix that the last split left."""

    def __init__(self, tree: Skeleton, final: bool) -> None:
        super().__init__(tree, (tree.centre,), None, final)
        self.tensor = self.tensors[0]
        self.legs = self.behind = self.tensor.indices


class BeforeBond(Block):
    """One node, whose commit leaves the rest of its split on the bond ahead, as a new last node."""

    def _put(self, split: Split) -> None:
        (node,), added = self.nodes, len(self.tree)
        rewrite = Rewrite("update", (node,), {node: split.left, added: split.right}, split.error)
        commit(self.tree, rewrite, {node: split.bond, added: None}, split.isometric)

    def _pass(self) -> None:
        self._put(self.split(self.tree[self.tree.centre]))


class OnBond(Block):
    """That new node. Its commit takes it away again."""

    def __init__(self, tree: Skeleton, ahead: Index, final: bool) -> None:
        super().__init__(tree, (), ahead, final)
        self._back = self.legs[0]  # the bond to the node that was left behind

    def _put_whole(self, tensor: Tensor) -> None:
        node, centre = self._neighbour_with(tensor, self._back)
        rewrite = Rewrite("absorb", (*self._held, node), {node: centre})
        commit(self.tree, rewrite, {node: None}, isometric=True)

    def _put(self, split: Split) -> None:
        tree = self.tree
        before = tree.below[self._back]
        left = contract(tree[before], split.left)
        after, centre = self._neighbour_with(split.right, split.bond)
        new = {before: left, after: centre}
        rewrite = Rewrite("absorb", (*self._held, *new), new, split.error)
        commit(tree, rewrite, {before: split.bond, after: None}, split.isometric)

    def _pass(self) -> None:
        self._put_whole(self.tree[self.tree.centre])
        self.committed = True
