"""A bra, an operator and a ket, as the centre of a tree sees them."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.direct import bind, contract
from tngraph.graph.tensor import ChargeError, Index, Tensor, primed, trusted
from tngraph.linalg.scaling import rounded
from tngraph.operators.channels import Channels, channels_of
from tngraph.operators.opsum import OpSum
from tngraph.sectors.sandwich import Sandwich
from tngraph.sectors.space import Space
from tngraph.trees import mixtures, operators
from tngraph.trees.blocks import Block
from tngraph.trees.charged_nodes import as_charged, require_spaces
from tngraph.trees.charged_operators import ChargedChannels, in_plain_order
from tngraph.trees.messages import Messages, ThinnedMessages
from tngraph.trees.partners import Layer, input_of, layer, require_alike, require_tree
from tngraph.trees.samples import SAMPLE
from tngraph.trees.sandwiches import Behind, Sandwiches
from tngraph.trees.skeleton import Skeleton

_SINGLE = {"d": np.float32, "D": np.complex64}
_WORTH_CASTING = 2**14  # entries of a block
_ROOMY_BYTES = 2**28  # of all a tree's messages
_NONE = Layer({}, {})


class _Side(NamedTuple):
    """What lies behind a leg."""

    cut: Any  # the channels of an OpSum: a Cut, a ChargedCut or None
    tensors: tuple[Tensor, ...] = ()  # the bra, operator and ket behind a bond, contracted


class Environments:
    """The messages of <bra| operator |ket>, which follow sweeps and regrouping of `tree`.

    The tree is both the bra and the ket, unless a fixed tree of its topology is given for one.
    The operator is an `OpSum`, a tree as `Tree.operator` makes, or None for the identity.
    All results leave out the exponent of `tree`, and take in those of the others.

    With charges, all the trees must have one symmetry. A block's arrays are then like
    `block.tensor.vector()`, and only what leads from the ket's sector to the bra's counts.
    """

    def __init__(
        self,
        tree: Skeleton,
        operator: OpSum | Skeleton | None = None,
        *,
        bra: Skeleton | None = None,
        ket: Skeleton | None = None,
    ) -> None:
        _check_types(tree, operator, bra, ket)
        self.tree, self._is_bra, self._is_ket = tree, bra is None, ket is None
        fixed = ket if bra is None else bra
        self._channels: Channels | ChargedChannels | None = None
        self._operator = self._fixed = _NONE
        self._sandwiches: Sandwiches | None = None
        if isinstance(operator, OpSum) and tree.is_charged:
            self._channels = ChargedChannels(operator, tree, _flux(bra or tree, ket or tree))
            if fixed is None and tree.backend is HOST:
                self._sandwiches = Sandwiches(self._channels)
        elif isinstance(operator, OpSum):
            self._channels = channels_of(operator, tree.dims, tree.backend, tree.dtype)
        elif operator is not None:
            self._operator = operators.of_tree(tree, operator, None if ket is None else ket.dims)
        # With no operator between them, the bra's sites are the ket's.
        self._primed = tree.below if operator is None else None
        if isinstance(operator, Skeleton):
            outputs = {site: operator.size(site) for site in tree.sites}
            require_alike(tree, tree if bra is None else bra, outputs)
        if fixed is not None:
            require_alike(tree, fixed, fixed.dims if isinstance(operator, Skeleton) else None)
            self._fixed = layer(tree, fixed, {})
        self._dual_sites: set[Index] = set()  # such as the inputs of an operator tree
        if tree.is_charged:
            _require_same_spaces(bra or tree, operator, ket or tree)
            self._dual_sites = set(_odd_bras((bra or tree).spaces))
        if bra is not None:
            for node, (tensor,) in self._fixed.tensors.items():
                self._fixed.tensors[node] = (self._as_bra(tensor),)
        self._has_flux = isinstance(operator, Skeleton) and tree.is_charged and operator.flux != 0
        self._exponent = self._operator.exponent + self._fixed.exponent
        self.messages = self._new_messages()

    def _new_messages(self) -> Messages[_Side]:
        tree = self.tree
        if self._sandwiches:  # which make a message in a fraction of a step's time
            return ThinnedMessages(tree, self._leaf, self._combine, partial(_is_large, len(tree)))
        return Messages(tree, self._leaf, self._combine)

    def of(self, tree: Skeleton) -> "Environments":
        """The same `OpSum`, compiled only once, on another tree that differs only in its bonds."""
        require_tree(tree, "the argument")
        if self._channels is None or self._fixed.tensors:
            raise ValueError("of() needs an OpSum, with no fixed bra or ket")
        if _kind(tree) != _kind(self.tree):
            raise ValueError("the tree must have the same sites, spaces, back end and precision")
        self.tree.topology.matching(tree.topology)
        other = copy(self)
        other.tree = tree
        other.messages = other._new_messages()
        return other

    def _as_bra(self, tensor: Tensor) -> Tensor:
        if self._dual_sites:  # or their sum would be a supertrace
            tensor = as_charged(tensor).twisted(self._dual_sites)
        return tensor.adjoint(self._primed)

    def _twists(self, block: Block) -> list[Index]:
        """The legs of a result whose odd states lack a sign: the block's adjoint would meet them
        ket before bra, and a product of arrays does not know that. A canonical state has none."""
        if not isinstance(block.tensor, ChargedTensor):
            return []
        legs = _odd_bras(block.tensor.spaces)
        return [leg for leg in legs if not (self._is_bra and leg in self._dual_sites)]

    def _leaf(self, site: Index) -> _Side:
        return _Side(self._channels.leaf(site) if self._channels else None)

    def _gathered(self, sides: Sequence[_Side], closing: bool = False) -> _Side:
        tensors = [tensor for side in sides for tensor in side.tensors]
        if self._channels is None:
            return _Side(None, tuple(tensors))
        cut = self._channels.join([side.cut for side in sides if side.cut], closing)
        return _Side(cut, (*tensors, *cut.tensors))

    def _layers(self, nodes: Sequence[int]) -> list[Tensor]:
        """The tensors of the fixed trees on these nodes."""
        layers = self._operator.tensors, self._fixed.tensors
        return [tensor for own in layers if own for node in nodes for tensor in own.get(node, ())]

    def _combine(self, node: int, incoming: list[_Side], bond: Any) -> _Side:
        own = self.tree[node]
        if self._sandwiches and bond is not None:
            legs = [leg for leg in own.indices if leg is not bond]
            if found := self._sandwiches.message(own, _behind(legs, incoming), bond):
                return _Side(found[0], found[1:])
        cut, around = self._gathered(incoming, closing=bond is None)
        kets = [own] if self._is_ket else []
        bras = [self._as_bra(own)] if self._is_bra else []
        return _Side(cut, (contract(*kets, *around, *self._layers([node]), *bras),))

    def _around(self, block: Block) -> tuple[Tensor, ...]:
        sides = self.messages.into(block.legs)
        if len(block.nodes) == 2:
            sides = [self._gathered(sides[: len(block.behind)]), *sides[len(block.behind) :]]
        return *self._gathered(sides, closing=True).tensors, *self._layers(block.nodes)

    def _bra_legs(self, legs: Sequence[Index]) -> list[Index]:
        return [primed(i) if self._primed is None or i in self._primed else i for i in legs]

    def _scaled(self, array: Array) -> Array:
        return rounded(array, self._exponent, "the product of the trees' scales")

    def expectation(self) -> Tensor:
        """The whole product. It is not divided by any norm."""
        centre = self.tree.centre
        (value,) = self._combine(
            centre, self.messages.into(self.tree[centre].indices), None
        ).tensors
        return trusted(self._scaled(in_plain_order(value).to_dense().data), ())

    def effective(self, block: Block) -> Callable[[Array], Array]:
        """The operator on the block, as a function of arrays with the axes of `block.legs`.

        On a charged chain on the host, that function also has a method `diagonal()`."""
        self._require_operator()
        if sandwich := self._sandwich(block):
            return sandwich
        apply = bind(block.tensor, *self._around(block), output=self._bra_legs(block.legs))
        if twists := self._twists(block):
            like = as_charged(block.tensor)
            return lambda array: self._scaled(like.with_buffer(apply(array)).twisted(twists).buffer)
        return (lambda array: self._scaled(apply(array))) if self._exponent else apply

    def effective_on_many(self, block: Block) -> Callable[[Array], Array]:
        """`effective`, of any number of such arrays, stacked along a first axis."""
        self._require_operator()
        if sandwich := self._sandwich(block):
            return sandwich
        if self.tree.is_charged:
            on_one, stack = self.effective(block), self.tree.backend.xp.stack
            return lambda arrays: stack([on_one(arrays[at]) for at in range(len(arrays))])
        around, legs = self._around(block), (SAMPLE, *block.legs)
        output = SAMPLE, *self._bra_legs(block.legs)

        def apply(arrays: Array) -> Array:
            images = contract(trusted(arrays, legs), *around, output=output).data
            return self._scaled(images) if self._exponent else images

        return apply

    def _sandwich(self, block: Block) -> Sandwich | None:
        if self._sandwiches is None or not block.nodes:
            return None
        for node in set(block.nodes) - {self.tree.centre}:
            self.messages.forget(self.tree.up[node])  # the bond within a pair is about to go
        parts = _behind(block.legs, self.messages.into(block.legs))
        return self._sandwiches.operator(block.tensor, parts)

    def _require_operator(self) -> None:
        if not (self._is_bra and self._is_ket):
            raise ValueError("with a fixed bra or ket there is no operator: use projection()")
        channels = self._channels
        if self._has_flux or (isinstance(channels, ChargedChannels) and not channels.is_conserving):
            raise ChargeError(
                "the operator leads out of the tree's sector, so it is no operator on a block: "
                "give the tree only the charges that it conserves"
            )

    def projection(self, block: Block) -> Tensor:
        """In the block's basis, the operator times the ket; or its adjoint times a fixed bra.

        With charges it is zero, if that lies in another sector than the tree."""
        around = self._around(block)
        if self._is_bra:
            kets = [block.tensor] if self._is_ket else []
            found = contract(*kets, *around, output=self._bra_legs(block.legs))
        else:
            found = contract(*around, output=block.legs).conj()
        found = in_plain_order(found.rename(dict(zip(found.indices, block.legs, strict=True))))
        found = found.arranged_as(block.tensor)
        if isinstance(found, ChargedTensor):
            if found.layout is not as_charged(block.tensor).layout:
                return block.tensor.with_buffer(
                    found.backend.zeros((block.tensor.entries,), found.dtype)
                )
            found = found.twisted(self._twists(block))
        return found.with_buffer(self._scaled(found.buffer))

    def rough(self, block: Block) -> Callable[[Array], Array] | None:
        """`effective` in single precision, if that would be faster, and is in range."""
        tensor, single = block.tensor, _SINGLE.get(block.tensor.dtype.char)
        if tensor.is_charged:  # its blocks are too small to gain what the casts would cost
            return None
        if single is None or tensor.backend is not HOST or tensor.entries < _WORTH_CASTING:
            return None
        if self._fixed.tensors or not (self._channels and 1e-12 < self._channels.unit < 1e12):
            return None
        around = self._around(block)
        if any(part.dtype.kind == "c" for part in around):
            single = np.complex64
        fixed = (part.to(dtype=single) for part in around)
        apply = bind(tensor.to(dtype=single), *fixed, output=map(primed, block.legs))
        return lambda array: apply(array.astype(single))

    def subsystem(self, legs: Sequence[Index], count: int, random: "np.random.Generator") -> Array:
        """An `OpSum` on what lies behind these legs alone, as `count` Hermitian matrices.

        The first leaves out the terms that reach beyond. In the others, those terms have random
        numbers of about their own size in place of their outer factors.
        """
        cut, tensors = self._gathered(self.messages.into(legs))
        if cut is None or self._channels is None or self._fixed.tensors:
            raise ValueError("a subsystem needs an OpSum, with no fixed bra or ket")
        if isinstance(self._channels, ChargedChannels):
            fields = self._channels.random_fields(cut, count, random)
        else:
            fields = Tensor(self._channels.random_fields(cut, count, random), (SAMPLE, cut.index))
        fields = fields.to(self.tree.backend, self._channels.dtype)
        # A fermionic operator's bras stand in the reverse of its kets' order.
        found = contract(*tensors, fields, output=(SAMPLE, *self._bra_legs(legs), *legs[::-1]))
        if isinstance(found, ChargedTensor):
            twists = _odd_bras({leg: self.tree.space(leg) for leg in legs})
            found = found.twisted([*twists, *self._bra_legs(twists)])
        found = found.to_dense().transpose((SAMPLE, *self._bra_legs(legs), *legs))
        side = math.prod(found.shape[1 : len(legs) + 1])
        matrices = found.data.reshape(count, side, side)
        return (matrices + self.tree.backend.transpose(matrices, (0, 2, 1)).conj()) / 2

    def lacking(
        self, tensor: Tensor, behind: Sequence[Index], count: int, random: "np.random.Generator"
    ) -> Array:
        """Directions that the bond around the legs `behind` may lack, as columns: random
        mixtures of all that crosses there. A block's `tensor` is the ket, unless that is fixed."""
        return self._directions(tensor, behind, count, random).matrix(behind)

    def _directions(
        self,
        tensor: Tensor,
        behind: Sequence[Index],
        count: int,
        random: "np.random.Generator",
    ) -> Tensor:
        """The same, on the legs `behind` and `SAMPLE`."""
        if tensor.is_charged:
            raise ChargeError("lacking() gives a dense matrix: with charges, use an Expansion")
        parts, rows = self._up_to_the_bond(tensor, behind)
        found = mixtures.of_dense(parts, rows, count, tensor, random)
        return trusted((found if self._is_bra else found.conj()).data, (*behind, SAMPLE))

    def _charged_directions(
        self, matrix: ChargedTensor, sample: Space, random: "np.random.Generator"
    ) -> Tensor:
        """The same of a tensor with one leg on its columns, with so many in each sector."""
        behind, flux = matrix.indices[:-1], matrix.layout.flux
        if self._sandwiches:
            sides = _behind(behind, self.messages.into(behind))
            if found := self._sandwiches.mixed(matrix, sides, sample, random):
                return found
        parts, rows = self._up_to_the_bond(matrix, behind)
        if not self._is_bra:
            opposite = int(sample.symmetry.negated(flux))
            return mixtures.of_charged(parts, rows, sample.dual, opposite, random).conj()
        images = mixtures.of_charged(parts, rows, sample, flux, random)
        return images.rename(dict(zip(rows, behind, strict=True)))

    def _up_to_the_bond(
        self, tensor: Tensor, behind: Sequence[Index]
    ) -> tuple[list[Tensor], list[Index]]:
        """All that lies on these legs and their node, and the names that it gives the legs."""
        nodes = list(dict.fromkeys(map(self.tree.above.__getitem__, behind)))
        parts = [*self._gathered(self.messages.into(behind)).tensors, *self._layers(nodes)]
        parts += [tensor] if self._is_bra and self._is_ket else []
        return parts, self._bra_legs(behind) if self._is_bra else list(behind)


def _kind(tree: Skeleton) -> tuple[object, ...]:
    legs = tree.spaces if tree.is_charged else tree.dims
    return list(legs.items()), tree.backend, np.finfo(tree.dtype).bits


def _behind(legs: Sequence[Index], sides: Sequence[_Side]) -> list[Behind]:
    return [Behind(leg, *side) for leg, side in zip(legs, sides, strict=True)]


def _is_large(nodes: int, side: _Side) -> bool:
    return nodes * sum(tensor.buffer.nbytes for tensor in side.tensors) > _ROOMY_BYTES


def _odd_bras(spaces: Mapping[Index, Space]) -> list[Index]:
    return [leg for leg, space in spaces.items() if space.is_dual and space.is_fermionic]


def _require_same_spaces(bra: Skeleton, operator: object, ket: Skeleton) -> None:
    """Of trees with charges."""
    if isinstance(operator, Skeleton):
        inputs = {site: operator.space(input_of(site)).dual for site in ket.sites}
        require_spaces(inputs, ket.spaces, "the operator's input", "the ket")
        require_spaces(operator.spaces, bra.spaces, "the operator", "the bra")
    elif bra is not ket:
        require_spaces(ket.spaces, bra.spaces, "the ket", "the bra")


def _flux(bra: Skeleton, ket: Skeleton) -> int:
    """The code of the charge that an operator between them must have."""
    if bra is ket:
        return 0
    symmetry = ket.space(ket.sites[0]).symmetry
    return int(symmetry.add(bra.flux, symmetry.negated(ket.flux)))


def _check_types(tree: object, operator: object, bra: object, ket: object) -> None:
    require_tree(tree, "the first argument")
    if not isinstance(operator, OpSum | Skeleton | None):
        raise TypeError(
            f"the operator must be an OpSum, a Tree or None, not a {type(operator).__name__}"
        )
    if bra is not None and ket is not None:
        raise ValueError("give a fixed bra or a fixed ket, not both: the tree is the other")
    for what, fixed in (("bra", bra), ("ket", ket)):
        if fixed is not None:
            require_tree(fixed, what)
    others = [other for other in (operator, bra, ket) if isinstance(other, Skeleton)]
    if isinstance(tree, Skeleton) and any(other.is_charged != tree.is_charged for other in others):
        raise ChargeError("one tree has charges and another has none: convert one of them")


class Overlaps(Environments):
    """The messages of <tree|other>, for a fixed other tree of the same topology.

    Its results leave out the other's exponent too.
    """

    def __init__(self, tree: Skeleton, other: Skeleton) -> None:
        super().__init__(tree, ket=other)
        self._exponent = 0
