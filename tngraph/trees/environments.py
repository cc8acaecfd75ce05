"""An operator as the centre of a tree sees it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.direct import bind, contract
from tngraph.graph.tensor import Index, Tensor, primed
from tngraph.operators.channels import Channels, Cut, channels_of
from tngraph.operators.opsum import OpSum
from tngraph.trees import algebra
from tngraph.trees.messages import Messages, fold
from tngraph.trees.samples import SAMPLE
from tngraph.trees.skeleton import Skeleton
from tngraph.trees.sweep import Block

_SINGLE = {"d": np.float32, "D": np.complex64}
_WORTH_CASTING = 2**14  # entries of a block


class _Side(NamedTuple):
    cut: Cut
    tensors: tuple[Tensor, ...] = ()  # the bra, operator and ket behind a bond, contracted


class Environments:
    """The messages of <tree| operator |tree>, which follow sweeps and regrouping."""

    def __init__(self, tree: Skeleton, operator: OpSum) -> None:
        self.tree, self.channels = tree, channels_of(operator, tree.dims, tree.backend, tree.dtype)
        self.messages = Messages(tree, lambda site: _Side(self.channels.leaf(site)), self._combine)

    def _gathered(self, sides: Sequence[_Side], closing: bool = False) -> _Side:
        cut = self.channels.join([side.cut for side in sides], closing)
        return _Side(cut, (*[tensor for side in sides for tensor in side.tensors], cut.tensor))

    def _combine(self, node: int, incoming: list[_Side], bond: Any) -> _Side:
        ket, (cut, tensors) = self.tree.tensors[node], self._gathered(incoming, bond is None)
        legs = () if bond is None else (bond, cut.index, primed(bond))
        return _Side(cut, (contract(ket, *tensors, ket.adjoint(), output=legs),))

    def expectation(self) -> Tensor:
        """Without the tree's exponent, and not divided by its norm."""
        centre = self.tree.centre
        return self._combine(
            centre, self.messages.into(self.tree.tensors[centre].indices), None
        ).tensors[0]

    def effective(self, block: Block) -> Callable[[Array], Array]:
        """The operator on the block, as a function of arrays with the axes of `block.legs`."""
        return bind(block.tensor, *self._around(block), output=map(primed, block.legs))

    def rough(self, block: Block) -> Callable[[Array], Array] | None:
        """The same in single precision, if that would be faster, and is in range."""
        tensor, single = block.tensor, _SINGLE.get(block.tensor.dtype.char)
        if single is None or tensor.backend is not HOST or tensor.data.size < _WORTH_CASTING:
            return None
        if not 1e-12 < self.channels.unit < 1e12:
            return None
        fixed = (part.to(dtype=single) for part in self._around(block))
        apply = bind(tensor.to(dtype=single), *fixed, output=map(primed, block.legs))
        return lambda array: apply(array.astype(single))

    def _around(self, block: Block) -> tuple[Tensor, ...]:
        sides = self.messages.into(block.legs)
        if len(block.nodes) == 2:
            sides = [self._gathered(sides[: len(block.behind)]), *sides[len(block.behind) :]]
        return self._gathered(sides, True).tensors

    def lacking(
        self, tensor: Tensor, behind: Sequence[Index], count: int, random: "np.random.Generator"
    ) -> Array:
        """Directions that the bond around the legs `behind` may lack, as columns: random
        mixtures of the operator's channels there, applied to a block's tensor."""
        cut, tensors = self._gathered(self.messages.into(behind))
        rest = {leg: size for leg, size in tensor.sizes.items() if leg not in behind}
        # A product of two random factors costs far less to draw and to apply than a full one.
        first, second = (
            Tensor(random.random((*sizes.values(), count), "f") - 0.5, (*sizes, SAMPLE))
            for sizes in ({cut.index: cut.width}, rest)
        )
        mixing = (factor.to(tensor.backend, tensor.dtype) for factor in (first, second))
        applied = contract(tensor, *mixing, *tensors, output=(*map(primed, behind), SAMPLE))
        return applied.data.reshape(-1, count)


def compiled(operator: OpSum, tree: Skeleton) -> list[Tensor]:
    """The operator's tensor for each node of a tree. It takes each site to the `primed` one."""
    channels = Channels(operator, tree.dims, tree.backend, tree.dtype)
    tensors = tree.tensors.copy()

    def combine(node: int, incoming: list[Cut], up: Any) -> Cut:
        cut = channels.join(incoming, closing=up is None)
        tensors[node] = cut.tensor
        return cut

    fold(tree, channels.leaf, combine)
    return tensors


class Overlaps:
    """The messages of <tree|other>, for a fixed other tree of the same topology."""

    def __init__(self, tree: Skeleton, other: Skeleton) -> None:
        self.tree, self.others = tree, algebra.aligned(tree, other)[0]
        self.messages: Messages[tuple[Tensor, ...]] = Messages(tree, lambda _: (), self._combine)

    def _combine(self, node: int, incoming: list[tuple[Tensor, ...]], _: Any) -> tuple[Tensor]:
        return (contract(self.tree.tensors[node].conj(), *sum(incoming, ()), self.others[node]),)

    def projection(self, block: Block) -> Tensor:
        """The other tree in the block's basis, without its exponent."""
        around = sum(self.messages.into(block.legs), ())
        return contract(*around, *[self.others[node] for node in block.nodes], output=block.legs)
