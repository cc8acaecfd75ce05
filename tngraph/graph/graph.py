"""Named tensors, joined wherever they share an index, and the one edit that changes them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from operator import index as as_integer
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, common_backend
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices
from tngraph.planner.problem import Problem, number_indices
from tngraph.support.lazy import cached_property

Name = Hashable
Tensors = Mapping[Any, Tensor] | Iterable[Tensor]


class Rewrite(NamedTuple):
    """Take out the tensors named in `old`, and put in those of `new`."""

    rule: str
    old: tuple[Name, ...]
    new: Mapping[Any, Tensor]
    error: float = 0.0
    """Of the new tensors' product against the old, relative, in the Frobenius norm."""
    exponent: int = 0
    """The power of two that was taken out of the new tensors."""


class Graph(Mapping[Name, Tensor]):
    """A network's structure. `Network` adds all that users do with it."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would compare tensors

    def __init__(self, tensors: Tensors, output: Indices | None = None, exponent: int = 0) -> None:
        self._tensors: dict[Name, Tensor] = {}
        self._holders: dict[Index, dict[Name, None]] = {}
        self._sizes: dict[Index, int] = {}
        self._exponent = as_integer(exponent)
        self._add(tensors if isinstance(tensors, Mapping) else dict(enumerate(tensors)))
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

    def _add(self, tensors: Mapping[Name, Tensor]) -> None:
        sizes, holders = self._sizes, self._holders
        for name, tensor in tensors.items():
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name!r} is of type {type(tensor).__name__}, not a Tensor")
            if name in self._tensors:
                raise ValueError(f"the network already has a tensor {name!r}")
            for index, size in zip(tensor.indices, tensor.data.shape, strict=True):
                if sizes.setdefault(index, size) != size:
                    raise ValueError(
                        f"index {index!r} has size {sizes[index]} on tensor "
                        f"{next(iter(holders[index]))!r}, but {size} on tensor {name!r}"
                    )
                holders.setdefault(index, {})[name] = None
            self._tensors[name] = tensor

    def __getitem__(self, name: Name) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[Name]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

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
    def arrays(self) -> tuple[Array, ...]:
        """The tensors' arrays, in the order that this network's plans take them."""
        return tuple(tensor.data for tensor in self._tensors.values())

    @cached_property
    def backend(self) -> Backend:
        return common_backend(self.arrays, self.describe) if self._tensors else HOST

    @cached_property
    def dtype(self) -> DType:
        return np.result_type(*set(map(self.backend.dtype, self.arrays)) or [float])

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


G = TypeVar("G", bound=Graph)


def draft(graph: G) -> G:
    """A private copy to `edit`, so that a rewrite costs no more than it touches."""
    copy = object.__new__(type(graph))
    Graph.__init__(copy, graph._tensors, graph.output, graph.exponent)
    return copy


def edit(graph: Graph, rewrite: Rewrite) -> None:
    """Change a draft in place."""
    dtype, is_whole, freed = graph.dtype, graph.is_whole, list[Index]()
    for name in rewrite.old:
        if name not in graph._tensors:
            raise ValueError(f"{rewrite.rule}: the network has no tensor {name!r}")
        for index in graph._tensors.pop(name).sizes:
            del graph._holders[index][name]
            if not graph._holders[index]:
                del graph._holders[index], graph._sizes[index]
                freed += [index] * (index in graph._open)
    graph._add(rewrite.new)
    for index in freed:
        if index not in graph._sizes:
            raise ValueError(f"{rewrite.rule} would leave no tensor with output index {index!r}")
    graph._exponent += rewrite.exponent
    added = {tensor.dtype for tensor in rewrite.new.values()}
    graph.dtype = np.result_type(dtype, *added)
    graph.is_whole = is_whole and all(own.kind in "biu" for own in added)
    for stale in ("arrays", "numbered"):
        vars(graph).pop(stale, None)


def outer_indices(graph: Graph, names: Sequence[Name]) -> list[Index]:
    """The indices of these tensors that the rest of the network or its output holds too."""
    inside: dict[Index, int] = {}
    for name in names:
        if name not in graph:
            raise ValueError(f"the network has no tensor {name!r}")
        for index in dict.fromkeys(graph[name].indices):
            inside[index] = inside.get(index, 0) + 1
    return [i for i, held in inside.items() if held < len(graph._holders[i]) or i in graph._open]
