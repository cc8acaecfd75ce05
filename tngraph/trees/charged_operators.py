"""An `OpSum` along a tree with charges: its sparse cores, and those as tensors where needed."""

from collections.abc import Sequence

import numpy as np

from tngraph.backends import DType
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.tensor import ChargeError, Index, Tensor
from tngraph.operators import cores
from tngraph.operators.cores import Core, Cores
from tngraph.operators.opsum import OpSum
from tngraph.operators.strengths import Strengths
from tngraph.operators.table import require_sites
from tngraph.sectors import dense, dummies
from tngraph.sectors.arithmetic import Blocks
from tngraph.sectors.layout import layout_of
from tngraph.sectors.space import Space
from tngraph.support.lazy import cached_property
from tngraph.trees.samples import SAMPLE
from tngraph.trees.skeleton import Skeleton

_FIELD = 1.5  # so that an outer factor, whose entries are at most 1, is often outdone


class ChargedCut:
    """As a dense `Cut`. Its tensors are made only if they are asked for."""

    def __init__(self, cut: cores.Cut, channels: "ChargedChannels") -> None:
        self.cut, self.index, self._channels = cut, cut.index, channels

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(map(self._channels.tensor, self.cut.cores))


class ChargedChannels:
    """As dense `Channels`, of the terms that change the charge by the code `flux`."""

    def __init__(self, operator: OpSum, tree: Skeleton, flux: int = 0) -> None:
        require_sites(operator.dims, tree.dims)
        spaces = tree.spaces
        require_same_parities(operator, spaces)
        given = operator.flat, operator.matrices, operator.numbers
        self.cores = Cores(*given, spaces, tree.topology.nodes, flux)
        self.backend, self.dtype = tree.backend, tree.dtype
        if self.cores.dtype.kind == "c":
            self.dtype = np.promote_types(self.dtype, np.complex64)
        self.unit = float(abs(operator.flat.weights).max(initial=0))
        self._cuts: dict[cores.Cut, ChargedCut] = {}
        self._tensors: dict[Core, ChargedTensor] = {}
        self._strengths = Strengths()

    @cached_property
    def is_conserving(self) -> bool:
        """Whether no term changes a charge."""
        return self.cores.resolution.is_neutral()

    def leaf(self, site: Index) -> ChargedCut:
        return self._wrapped(self.cores.leaf(site))

    def join(self, parts: Sequence[ChargedCut], closing: bool = False) -> ChargedCut:
        return self._wrapped(self.cores.join([part.cut for part in parts], closing))

    def random_fields(self, cut: ChargedCut, count: int, random: np.random.Generator) -> Tensor:
        """As of dense channels, on `SAMPLE` and the cut's. The ones with a charge get none."""
        space, sizes, identity, whole = self._strengths.beyond(cut.cut)
        fields = _FIELD * random.standard_normal((count, space.size)) * sizes
        fields[0] = fields[:, space.codes != 0] = 0
        for channel, value in ((identity, 1), (whole, 0)):
            if channel is not None:
                fields[:, channel] = value
        return ChargedTensor(fields, {SAMPLE: count, cut.index: space})

    def random_message(
        self, cut: ChargedCut, ket: Space, bra: Space, random: np.random.Generator
    ) -> Blocks:
        """From one space to another, with each of the cut's channels as large as it is beyond."""
        space, sizes, _, whole = self._strengths.beyond(cut.cut)
        layout = layout_of(space.symmetry, (space, ket.dual, bra), 1, 0)
        buffer = random.random(layout.size, "f") - 0.5
        weights = sizes / (self.unit or 1)
        if whole is not None:  # it would give only what the bond has already
            weights[whole] = 0
        matrices = layout.table.groups["matrix"][space.sector_of]
        channels = np.argsort(matrices, kind="stable")[np.count_nonzero(matrices < 0) :]
        scales = np.repeat(weights[channels], layout.matrices["columns"][matrices[channels]])
        return Blocks(layout, buffer * scales)

    def tensor(self, core: Core) -> ChargedTensor:
        if core not in self._tensors:
            self._tensors[core] = as_tensor(core, self.dtype).to(self.backend)
        return self._tensors[core]

    def _wrapped(self, cut: cores.Cut) -> ChargedCut:
        if not cut.cores and cut.site is None:  # which is made anew for each call
            return ChargedCut(cut, self)
        if cut not in self._cuts:
            self._cuts[cut] = ChargedCut(cut, self)
        return self._cuts[cut]


def as_tensor(core: Core, dtype: DType) -> ChargedTensor:
    """An odd one has the label of operators."""
    sparse, symmetry, flux = core.sparse, core.sparse.spaces[0].symmetry, 0
    for space, state in zip(sparse.spaces, sparse.states[:1].ravel(), strict=False):
        flux = int(symmetry.add(flux, space.codes[state]))
    layout = layout_of(symmetry, sparse.spaces, len(core.legs) // 2, flux)
    buffer = dense.from_entries(layout, sparse.states, sparse.values.astype(dtype))
    return charged(layout, buffer, core.legs, (dummies.OPERATOR,) * (flux & 1))


def in_plain_order(tensor: Tensor) -> Tensor:
    """Of a product of any of a bra, an operator or its adjoint, and a ket: that product in this
    order, as a number or a state. Its odd factors had dummy legs, which now go."""
    if not isinstance(tensor, ChargedTensor) or tensor.labels in ((), (dummies.STATE,)):
        return tensor
    is_negated = dummies.joined([(label,) for label in tensor.labels])[1]
    is_negated ^= sum(label < 0 for label in tensor.labels) % 2 == 1  # as `of_adjoint` gave them
    buffer = -tensor.buffer if is_negated else tensor.buffer
    return charged(tensor.layout, buffer, tensor.indices, (dummies.STATE,) * tensor.is_odd)


def require_same_parities(operator: OpSum, spaces: dict[Index, Space]) -> None:
    """The signs of a product of odd matrices follow from the operator's own sites."""
    doubtful = []
    for site, number in operator.numbers.items():
        declared, space = operator.declared.get(site), spaces[site]
        if declared is None:
            doubtful += [(site, number)] * space.is_fermionic
        elif (declared.space.is_fermionic or space.is_fermionic) and (
            declared.space.odd != space.odd
        ).any():
            raise ChargeError(
                f"site {site!r} has other odd states in the operator than in the tree"
            )
    for site, number in doubtful:
        flips = spaces[site].odd[:, None] != spaces[site].odd
        for matrix in set(operator.flat.matrix[operator.flat.site == number].tolist()):
            if operator.matrices[matrix][flips].any():
                raise ChargeError(
                    f"the operator changes the parity of the fermionic site {site!r}, so the order "
                    "of its factors matters: make it with OpSum(sites=...)"
                )
