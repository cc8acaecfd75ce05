"""Named tensors, joined wherever they share an index, and the one edit that changes them."""

from collections import Counter
from collections.abc import (
    Callable,
    Container,
    Hashable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    ValuesView,
)
from contextvars import ContextVar
from operator import attrgetter
from operator import index as as_integer
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, common_backend
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices
from tngraph.planner.problem import Problem, number_indices
from tngraph.support.lazy import cached_property

Name = Hashable
Tensors = Mapping[Any, Tensor] | Iterable[Tensor]
_IS_CHARGED = attrgetter("is_charged")


class Rewrite(NamedTuple):
    """Take out the tensors named in `old`, and put in those of `new`."""

    rule: str
    old: tuple[Name, ...]
    new: Mapping[Any, Tensor]
    error: float = 0.0
    """Of the new tensors' product against the old, relative, in the Frobenius norm."""
    exponent: int = 0
    """The power of two that was taken out of the new tensors."""


class _Observer(Protocol):
    def _copied(self, graph: "Graph", copy: "Graph") -> None: ...

    def _editing(self, graph: "Graph", rewrite: Rewrite) -> None: ...


OBSERVERS: ContextVar[tuple[_Observer, ...]] = ContextVar("observers", default=())
"""Those who trace the rewrites."""
_Holders = dict[Name, None]
"""The names of the tensors that hold an index, as an ordered set."""


class _Change(NamedTuple):
    """What a checked rewrite does to a graph's tables. To do it twice is to do it once."""

    rewrite: Rewrite
    released: list[tuple[Index, Name]]
    taken: list[tuple[Index, Name]]
    sizes: dict[Index, int]
    exponent: int


class Graph(Mapping[Name, Tensor]):
    """What a `Network` and a `Tree` both are. Only `_edit` changes one, and never a network that
    a user holds."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would compare tensors

    def __init__(self, tensors: Tensors, output: Indices | None = None, exponent: int = 0) -> None:
        self._tensors: dict[Name, Tensor] = dict(
            tensors.items() if isinstance(tensors, Mapping) else enumerate(tensors)
        )
        self._sizes = _checked_sizes(self._tensors)
        self._holders: dict[Index, _Holders] = {index: {} for index in self._sizes}
        is_charged = False
        for name, tensor in self._tensors.items():
            is_charged |= tensor.is_charged
            for index in tensor.indices:
                self._holders[index][name] = None
        self._unshared: set[Index] = set()  # the indices whose holders no copy can see
        self._exponent = as_integer(exponent)
        if output is None:
            counts = Counter(index for tensor in self.values() for index in tensor.indices)
            output = [index for index, count in counts.items() if count == 1]
        self._output = as_indices(output)
        for index, count in Counter(self._output).items():
            if index not in self._sizes:
                raise ValueError(f"output index {index!r} is not held by any tensor")
            if count > 1:
                raise ValueError(f"output index {index!r} is listed twice")
        self._open = frozenset(self._output)
        self.backend  # noqa: B018  (it refuses mixed devices)
        vars(self)["is_charged"] = is_charged
        if is_charged:
            self._check_charges()

    def _check_charges(self) -> None:
        """That the spaces fit. A tree has checks of its own."""

    def __getitem__(self, name: Name) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def values(self) -> ValuesView[Tensor]:
        return self._tensors.values()

    def items(self) -> ItemsView[Name, Tensor]:
        return self._tensors.items()

    @property
    def output(self) -> tuple[Index, ...]:
        return self._output

    @property
    def exponent(self) -> int:
        """The power of two that rewrites have taken out of the tensors to keep them in range."""
        return self._exponent

    @property
    def sizes(self) -> Mapping[Index, int]:
        return MappingProxyType(self._sizes)

    @cached_property
    def _sizes(self) -> dict[Index, int]:
        return _checked_sizes(self._tensors)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """The tensors' arrays, in the order that this network's plans take them."""
        return tuple(tensor.buffer for tensor in self._tensors.values())

    @cached_property
    def backend(self) -> Backend:
        return common_backend(self.arrays, self.describe) if self._tensors else HOST

    @cached_property
    def dtype(self) -> DType:
        return np.result_type(*set(map(self.backend.dtype, self.arrays)) or [float])

    @cached_property
    def is_charged(self) -> bool:
        """Whether any of its tensors has charges."""
        return any(map(_IS_CHARGED, self._tensors.values()))

    @cached_property
    def is_whole(self) -> bool:
        """Whether all entries are integers, as they may be even if `dtype` is not."""
        return self.dtype.kind in "biu" or all(t.dtype.kind in "biu" for t in self.values())

    @cached_property
    def numbered(self) -> tuple[Problem, tuple[Index, ...]]:
        """The shapes as the planner sees them, and the name of each index number."""
        terms = [tensor.indices for tensor in self._tensors.values()]
        return number_indices(terms, self._output, self._sizes)

    def describe(self, position: int) -> str:
        names = list(self._tensors)
        return f"tensor {names[position]!r}" if position < len(names) else "the cotangent"

    def holders(self, index: Index) -> Mapping[Name, None]:
        """The names of the tensors that hold an index, as the keys of a mapping."""
        return MappingProxyType(self._holders[index])

    # The edit

    def _copy(self) -> Self:
        """One to edit. The two share all that neither has changed."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        copy._tensors, copy._holders = self._tensors.copy(), self._holders.copy()
        if "_sizes" in vars(self):
            copy._sizes = self._sizes.copy()
        self._unshared, copy._unshared = set(), set()
        for observer in OBSERVERS.get():
            observer._copied(self, copy)
        return copy

    def _frozen(self) -> Self:
        """An edited copy, which forgets the dtypes of the tensors that went."""
        for known in ("dtype", "is_whole", "backend", "is_charged"):
            vars(self).pop(known, None)
        self.backend  # noqa: B018  (it refuses mixed devices)
        return self

    def _edit(self, rewrite: Rewrite, then: Callable[[], None] = lambda: None) -> None:
        """In place, at a cost that does not depend on the graph's size. A rewrite that does not
        fit changes nothing, and one that does is done whole, even if Ctrl-C comes. So is `then`,
        which may be called twice."""
        change = self._checked(rewrite)
        for observer in OBSERVERS.get():
            observer._editing(self, rewrite)
        try:
            self._write(change)
            then()
        except KeyboardInterrupt:
            self._write(change)
            then()
            raise

    def _with_tensors(self, rewrite: Rewrite) -> Self:
        """A copy after a rewrite that puts a tensor on the same indices in every place. That
        needs no checks, and changes no index's holders."""
        copy = self._copy()
        for observer in OBSERVERS.get():
            observer._editing(copy, rewrite)
        copy._tensors.update(rewrite.new)
        copy._exponent += rewrite.exponent
        for known in ("_sizes", "arrays", "numbered", "dtype", "is_whole", "backend", "is_charged"):
            vars(copy).pop(known, None)
        return copy

    def _checked(self, rewrite: Rewrite) -> _Change:
        tensors, before, new = self._tensors, self._sizes, rewrite.new
        sizes, old = _checked_sizes(new), dict.fromkeys(rewrite.old)
        released, taken = [], []
        for name in old:
            if name not in tensors:
                raise ValueError(f"{rewrite.rule}: the network has no tensor {name!r}")
            kept = new[name].indices if name in new else ()
            for index in tensors[name].indices:
                if index not in kept:
                    released.append((index, name))
                    if index in self._open and index not in sizes and not self._outside(index, old):
                        raise ValueError(
                            f"{rewrite.rule} would leave no tensor with output index {index!r}"
                        )
        for name, tensor in new.items():
            if name not in old and name in tensors:
                raise ValueError(f"the network already has a tensor {name!r}")
            held = tensors[name].indices if name in old else ()
            for index in tensor.indices:
                if index not in held:
                    taken.append((index, name))
        for index, size in sizes.items():
            if before.get(index, size) != size and (staying := self._outside(index, old)):
                _checked_sizes({**staying, **new})  # which raises, and names the two
        return _Change(rewrite, released, taken, sizes, self._exponent + rewrite.exponent)

    def _outside(self, index: Index, names: Container[Name]) -> dict[Name, Tensor]:
        """One tensor that holds the index and is not among these, or none."""
        for name in self._holders[index]:
            if name not in names:
                return {name: self._tensors[name]}
        return {}

    def _write(self, change: _Change) -> None:
        rewrite, released, taken, sizes, self._exponent = change
        dtype, is_whole, holders, known = self.dtype, self.is_whole, self._holders, vars(self)
        for index, name in taken:
            self._own_holders(index)[name] = None
        for index, name in released:
            (own := self._own_holders(index)).pop(name, None)
            if not own:
                self._unshared.discard(index)
                self._sizes.pop(index, None)
                del holders[index]
        for name in rewrite.old:
            if name not in rewrite.new:
                self._tensors.pop(name, None)
        self._tensors.update(rewrite.new)
        self._sizes.update(sizes)
        for tensor in rewrite.new.values():
            if (added := tensor.dtype) is not dtype:
                dtype = known["dtype"] = np.result_type(dtype, added)
            if is_whole:
                is_whole = known["is_whole"] = added.kind in "biu"
        known.pop("arrays", None)
        known.pop("numbered", None)

    def _own_holders(self, index: Index) -> _Holders:
        if index not in self._unshared:
            self._holders[index] = dict(self._holders.get(index, ()))
            self._unshared.add(index)
        return self._holders[index]


G = TypeVar("G", bound=Graph)


def _checked_sizes(tensors: Mapping[Name, Tensor]) -> dict[Index, int]:
    sizes: dict[Index, int] = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name!r} is of type {type(tensor).__name__}, not a Tensor")
        for index, size in zip(tensor.indices, tensor.shape):  # noqa: B905  (it is slow)
            if sizes.setdefault(index, size) != size:
                first = next(other for other in tensors if index in tensors[other].indices)
                raise ValueError(
                    f"index {index!r} has size {sizes[index]} on tensor {first!r}, "
                    f"but {size} on tensor {name!r}"
                )
    return sizes


def outer_indices(graph: Graph, names: Sequence[Name]) -> list[Index]:
    """The indices of these tensors that the rest of the network or its output holds too."""
    inside: dict[Index, int] = {}
    for name in names:
        if name not in graph:
            raise ValueError(f"the network has no tensor {name!r}")
        for index in dict.fromkeys(graph[name].indices):
            inside[index] = inside.get(index, 0) + 1
    return [i for i, held in inside.items() if held < len(graph._holders[i]) or i in graph._open]
