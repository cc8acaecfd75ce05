"""A tensor whose legs carry charges, of which only the blocks that they allow are held."""

from collections.abc import Container, Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import Array, Backend, DType, backend_of, move
from tngraph.graph import charged_entries
from tngraph.graph.randomness import Seed, random_array
from tngraph.graph.tensor import (
    ChargeError,
    Index,
    Indices,
    Tensor,
    as_indices,
    as_position,
    is_scalar,
    primed,
    set_buffer,
    set_indices,
    trusted,
)
from tngraph.linalg import scaling
from tngraph.sectors import arithmetic, dense, dummies
from tngraph.sectors.arithmetic import Blocks, Move
from tngraph.sectors.dummies import Labels, reserve
from tngraph.sectors.layout import Layout, fused, layout_of
from tngraph.sectors.space import Space, of_codes, plain
from tngraph.sectors.symmetry import Symmetry

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Legs = Mapping[Any, Space | int]
"""The space of each index; or its size, if it has no charge."""
_LISTED = 8


class ChargedTensor(Tensor):
    """A tensor that is zero unless the charges of its legs' states add up to its own `charge`.

    If legs have odd states it is fermionic: an exchange of two odd states gives -1.

    Args:
        array: its dense entries.
        legs: each index, in the order of the axes, with its `Space` or its size.
        charge: by name. By default, that of the array's entries.
    """

    __slots__ = ("labels", "layout")
    is_charged = True
    layout: Layout
    labels: Labels

    def __init__(self, array: Any, legs: Legs, charge: Mapping[str, float] | None = None) -> None:
        charged_entries.require_legs(legs)
        given = Tensor(array, list(legs))
        entries = scaling.floating(given.backend.to_host(given.backend.detached(given.data)))
        layout = charged_entries.fitting_layout(entries, legs, charge)
        buffer = charged_entries.allowed(layout, scaling.floating(given.data))
        _fill(self, layout, buffer, given.indices, (dummies.new_label(),) * (layout.flux & 1))

    @staticmethod
    def random(
        legs: Legs,
        dtype: "DTypeLike" = float,
        seed: Seed = 0,
        charge: Mapping[str, float] | None = None,
    ) -> "ChargedTensor":
        """Standard normal entries in every block that this charge allows; by default, zero."""
        layout = charged_entries.layout_for(legs, charge or {})
        buffer = random_array([layout.size], _precise(dtype), np.random.default_rng(seed))
        return charged(layout, buffer, tuple(legs), (dummies.new_label(),) * (layout.flux & 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.layout, self.buffer, self.indices, self.labels)

    def __repr__(self) -> str:
        axes = ", ".join(f"{index!r}: {size}" for index, size in self.sizes.items())
        if not axes:
            return f"ChargedTensor({self.item()!r})"
        return f"ChargedTensor({{{axes}}}, {self.dtype}, charge {self.charge})"

    # What it is like

    @property
    def data(self) -> Array:
        raise ChargeError(
            "this needs a dense array, but the tensor has charges: to_dense() gives one"
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def spaces(self) -> dict[Index, Space]:
        return dict(zip(self.indices, self.layout.spaces, strict=True))

    def space(self, index: Index) -> Space:
        return self.layout.spaces[self._axis(index)]

    @property
    def charge(self) -> dict[str, float]:
        return self.layout.symmetry.named(self.layout.flux)

    @property
    def is_odd(self) -> bool:
        return bool(self.layout.flux & 1)

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.layout, self.buffer)

    def size(self, index: Index) -> int:
        return self.layout.spaces[self._axis(index)].size

    @property
    def sizes(self) -> dict[Index, int]:
        return dict(zip(self.indices, self.layout.shape, strict=True))

    # Other forms

    def to_dense(self) -> Tensor:
        """A plain tensor with the same entries. It has no fermionic signs of its own."""
        return trusted(charged_entries.as_array(self.layout, self.buffer), self.indices)

    def item(self) -> Any:
        return np.asarray(self).item()

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> np.ndarray:
        on_host = self.backend.to_host(self.buffer)
        return np.asarray(charged_entries.as_array(self.layout, on_host), dtype)

    def matrix(self, rows: Indices) -> Array:
        first = as_indices(rows)
        rest = [index for index in self.indices if index not in first]
        return self.arranged(first, rest).to_dense().matrix(first)

    def to(
        self, backend: str | Backend | None = None, dtype: "DTypeLike | None" = None
    ) -> "ChargedTensor":
        dtype = None if dtype is None else _precise(dtype)
        return self.with_buffer(trusted(self.buffer, (0,)).to(backend, dtype).data)

    def with_vector(self, vector: Array) -> "ChargedTensor":
        flat = scaling.floating(Tensor(vector.reshape(-1), (0,)).data)
        if len(flat) != self.layout.size:
            raise ValueError(f"the tensor holds {self.layout.size} entries, not {len(flat)}")
        backend = backend_of(flat)
        return self.with_buffer(flat if backend.is_contiguous(flat) else backend.copy(flat))

    def with_buffer(self, buffer: Array) -> "ChargedTensor":
        return charged(self.layout, buffer, self.indices, self.labels)

    def labelled(self, label: int) -> "ChargedTensor":
        """With this place among odd tensors: a network is their product by descending label."""
        if not isinstance(label, Integral) or label < 1:
            raise ValueError(f"a label is an integer >= 1, not {label!r}")
        reserve((int(label),))
        return charged(self.layout, self.buffer, self.indices, (int(label),) * self.is_odd)

    # Its legs

    def rename(self, names: Mapping[Any, Index]) -> "ChargedTensor":
        indices = tuple(map(names.get, self.indices, self.indices))
        return charged(self.layout, self.buffer, indices, self.labels)

    def transpose(self, indices: Indices) -> "ChargedTensor":
        order, split = as_indices(indices), self.layout.split
        return self.arranged(order[:split], order[split:])

    def arranged(self, rows: Iterable[Index], columns: Iterable[Index]) -> "ChargedTensor":
        rows = tuple(rows)
        order = (*rows, *columns)
        if order == self.indices and len(rows) == self.layout.split:
            return self
        if len(order) != len(self.indices) or not len(order) == len({*order} & {*self.indices}):
            raise ValueError(f"{order} is not an order of the distinct indices {self.indices}")
        step = arithmetic.arrangement(self.layout, list(map(self.indices.index, order)), len(rows))
        return charged(step.target, step(self.buffer), order, self.labels)

    def arranged_as(self, other: Tensor) -> "ChargedTensor":
        if not isinstance(other, ChargedTensor):
            raise ChargeError("one tensor has charges, and the other has none: use to_dense()")
        split = other.layout.split
        return self.arranged(other.indices[:split], other.indices[split:])

    def twisted(self, indices: Container[Index]) -> "ChargedTensor":
        """Times -1 for each odd state on these legs."""
        indices = as_indices(indices) if isinstance(indices, str) else indices
        pairs = zip(self.indices, self.layout.spaces, strict=True)
        mask = sum(
            [(i in indices and space.is_fermionic) << at for at, (i, space) in enumerate(pairs)]
        )
        if not mask:
            return self
        step = Move(self.layout, self.layout, range(len(self.indices)), mask)
        return self.with_buffer(step(self.buffer))

    def conj(self) -> "ChargedTensor":
        """The adjoint, on the dual spaces, with its indices named and ordered as they were."""
        layout, (labels, is_negated) = self.layout, dummies.of_adjoint(self.labels)
        symmetry, duals = layout.symmetry, tuple([space.dual for space in layout.spaces])
        target = layout_of(symmetry, duals, layout.split, int(symmetry.negated(layout.flux)))
        # The move takes a stored sign out by the old direction, and puts one in by the new.
        buffer = Move(layout, target, range(len(duals)), 0, True, is_negated)(self.buffer)
        buffer = self.backend.conj(buffer) if self.dtype.kind == "c" else buffer
        return charged(target, buffer, self.indices, labels)

    def adjoint(self, indices: Container[Index] | None = None) -> "ChargedTensor":
        names = {i: primed(i) for i in self.indices if indices is None or i in indices}
        return self.conj().rename(names)

    def select(self, values: Mapping[Any, int]) -> "ChargedTensor":
        if not any(index in values for index in self.indices):
            return self
        # By the numbers of the axes, since an index may be repeated.
        tensor = charged(self.layout, self.buffer, tuple(range(len(self.indices))), self.labels)
        kept = {axis: index for axis, index in enumerate(self.indices) if index not in values}
        for axis, (index, space) in enumerate(zip(self.indices, self.layout.spaces, strict=True)):
            if axis in kept:
                continue
            state = as_position(values[index], space.size, f"index {index!r}")
            if space.odd[state]:
                raise ChargeError(
                    f"state {state} of index {index!r} is odd, so it has no sign until it is "
                    "contracted with an odd tensor"
                )
            layout = layout_of(space.symmetry, (space.dual,), 0, int(space.dual.codes[state]))
            tensor = tensor._times(axis, layout, np.array([[state]]), ())
        return tensor.transpose(list(kept)).rename(kept)

    def _times(
        self, index: Index, layout: Layout, ones: np.ndarray, names: tuple[Index, ...]
    ) -> "ChargedTensor":
        """An even matrix with these ones, whose column is on the index, times the tensor."""
        rest = [other for other in self.indices if other != index]
        entries = dense.from_entries(layout, ones, np.ones(len(ones), self.dtype))
        matrix = Blocks(layout, move(abs(entries).astype(self.dtype), self.backend))
        found = arithmetic.product(matrix, self.arranged([index], rest).blocks)
        return charged(*found, (*names, *rest), self.labels)

    def fuse(self, groups: Mapping[Any, Indices]) -> "ChargedTensor":
        """A fused leg has the direction of the first of its group that has one. So two tensors
        that fuse the same legs keep their product."""
        names = Tensor(np.empty((1,) * len(self.indices)), self.indices).fuse(groups).indices
        tensor, spare = self, [(name, self) for name in groups]  # a new name may be an old one
        for name, group in zip(spare, map(as_indices, groups.values()), strict=True):
            spaces = tuple(map(tensor.space, group))
            tensor = tensor._regrouped(group, {name: fused_space(spaces)})
        return tensor.rename({name: name[0] for name in spare}).transpose(names)

    def unfuse(self, index: Index, legs: Legs) -> "ChargedTensor":
        charged_entries.require_legs(legs)
        parts = {name: as_space(self.layout.symmetry, leg) for name, leg in legs.items()}
        if not parts or fused_space(tuple(parts.values())) is not self.space(index):
            raise ValueError(f"index {index!r} was not fused from the spaces {dict(legs)}")
        axis = self._axis(index)
        names = (*self.indices[:axis], *parts, *self.indices[axis + 1 :])
        if len({*names}) < len(names):
            raise ValueError(f"the unfused tensor would have an index twice: {names}")
        return self._regrouped((index,), parts).transpose(names)

    def _regrouped(self, old: tuple[Index, ...], new: dict[Any, Space]) -> "ChargedTensor":
        """As a matrix's rows, or a bra's as its columns, legs are fused by their names alone."""
        rest, spaces = [index for index in self.indices if index not in old], self.spaces
        others, symmetry = [spaces[index] for index in rest], self.layout.symmetry
        if _is_bra(new.values()) or _is_bra(map(spaces.__getitem__, old)):
            layout = layout_of(symmetry, (*others, *new.values()), len(rest), self.layout.flux)
            return charged(layout, self.arranged(rest, old).buffer, (*rest, *new), self.labels)
        layout = layout_of(symmetry, (*new.values(), *others), len(new), self.layout.flux)
        return charged(layout, self.arranged(old, rest).buffer, (*new, *rest), self.labels)

    def direct_sum(self, other: Tensor, indices: Indices) -> "ChargedTensor":
        first, second = self, other.arranged_as(self)
        assert isinstance(second, ChargedTensor)
        _require_same_charge(first, second)
        for index in as_indices(indices):
            ours, theirs = first.space(index), second.space(index)
            is_bra = ours.is_dual or theirs.is_dual
            if any(not space.is_plain and space.is_dual != is_bra for space in (ours, theirs)):
                raise ChargeError(
                    f"index {index!r} is a ket's on one tensor, and a bra's on the other"
                )
            kets = [space.dual if is_bra else space for space in (ours, theirs)]
            both = of_codes(ours.symmetry, np.concatenate([ket.codes for ket in kets]))
            both = both.dual if is_bra else both
            first = first._embedded(index, both, 0)
            second = second._embedded(index, both, ours.size)
        return (first + second).arranged_as(self)

    def _embedded(self, index: Index, larger: Space, first: int) -> "ChargedTensor":
        space = self.space(index)
        layout = layout_of(space.symmetry, (larger, space.dual), 1, 0)
        return self._times(index, layout, np.arange(space.size)[:, None] + [first, 0], (index,))

    # Arithmetic

    def __mul__(self, number: complex | Array) -> "ChargedTensor":
        if not is_scalar(number):
            return NotImplemented
        return self._with_numbers(self.buffer * number)

    __rmul__ = __mul__

    def __truediv__(self, number: complex | Array) -> "ChargedTensor":
        if not is_scalar(number):
            return NotImplemented
        return self._with_numbers(self.buffer / number)

    def _with_numbers(self, buffer: Array) -> "ChargedTensor":
        """A number of another kind, such as a fraction, gives what no compiled loop can read."""
        if type(buffer) is np.ndarray and buffer.dtype.char not in "fdFD":
            _precise(buffer.dtype)
        return charged(self.layout, buffer, self.indices, self.labels)

    def __add__(self, other: Tensor) -> "ChargedTensor":
        other = other.arranged_as(self)
        assert isinstance(other, ChargedTensor)
        if other.layout is not self.layout:
            _require_same_charge(self, other)
            spaces = self.layout.spaces, other.layout.spaces
            for index, ours, theirs in zip(self.indices, *spaces, strict=True):
                if ours is not theirs:
                    raise ChargeError(
                        f"cannot add: index {index!r} has {described(ours)} on one tensor, and "
                        f"{described(theirs)} on the other"
                    )
        return self.with_buffer(self.buffer + other.buffer)


_set_labels, _set_layout = (vars(ChargedTensor)[name].__set__ for name in ChargedTensor.__slots__)


def _fill(
    tensor: ChargedTensor, layout: Layout, buffer: Array, indices: tuple[Index, ...], labels: Labels
) -> None:
    set_buffer(tensor, buffer)
    set_indices(tensor, indices)
    _set_layout(tensor, layout)
    _set_labels(tensor, labels)


def charged(
    layout: Layout, buffer: Array, indices: tuple[Index, ...], labels: Labels = ()
) -> ChargedTensor:
    """One of the engine's own making, which needs no checks."""
    tensor = object.__new__(ChargedTensor)
    _fill(tensor, layout, buffer, indices, labels)
    return tensor


def _unpickled(
    layout: Layout, buffer: Array, indices: tuple[Index, ...], labels: Labels
) -> ChargedTensor:
    reserve(labels)
    return charged(layout, buffer, indices, labels)


def _precise(dtype: "DTypeLike") -> DType:
    if (char := np.dtype(dtype).char) not in "fdFD":
        raise ChargeError(
            f"a tensor with charges is of single or double precision, not {np.dtype(dtype)}"
        )
    return np.dtype(char)


def _require_same_charge(first: ChargedTensor, second: ChargedTensor) -> None:
    ours, theirs = first.layout, second.layout
    if ours.symmetry is not theirs.symmetry or ours.flux != theirs.flux:
        one, other = (f"an {('even', 'odd')[t.is_odd]} one of {t.charge}" for t in (first, second))
        raise ChargeError(f"cannot add tensors of different charges or moduli: {one}, and {other}")


def described(space: Space) -> str:
    """For an error: spaces of the same size may differ in nothing but their states' order."""
    if space.is_plain:
        return f"{space.size} states without charge"
    ket = space.dual if space.is_dual else space
    shown = {**ket.charges, "odd": ket.odd} if ket.is_fermionic else ket.charges
    lists = ", ".join(
        f"{name} = [{', '.join(f'{float(value):g}' for value in values[:_LISTED])}]"
        for name, values in shown.items()
    )
    start = "that start with" if space.size > _LISTED else "with"
    return f"{'the dual of ' * space.is_dual}{space.size} states {start} {lists}"


def lifted(tensor: Tensor, symmetry: Symmetry) -> ChargedTensor:
    """A dense tensor as one whose legs have no charge."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"give Tensors, each as an argument of its own, not a {type(tensor).__name__}"
        )
    if 0 in tensor.shape:
        raise ChargeError(f"{tensor!r} is empty, which no tensor beside a charged one may be")
    layout = layout_of(symmetry, tuple([plain(symmetry, size) for size in tensor.shape]), 0, 0)
    array = scaling.floating(tensor.data)
    return charged(layout, backend_of(array).copy(array).reshape(-1), tensor.indices)


def as_space(symmetry: Symmetry, leg: Space | int) -> Space:
    return leg.under(symmetry) if isinstance(leg, Space) else plain(symmetry, leg)


def fused_space(spaces: tuple[Space, ...]) -> Space:
    symmetry = spaces[0].symmetry
    if _is_bra(spaces):
        return fused(symmetry, tuple([space.dual for space in spaces])).dual
    return fused(symmetry, spaces)


def _is_bra(spaces: Iterable[Space]) -> bool:
    return next((space.is_dual for space in spaces if not space.is_plain), False)
