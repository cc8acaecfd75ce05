"""Eager instructions without their sizes, so that one lowering serves many shapes.

The lowering runs as ever, on stand-in sizes that remember what they are products of. Each length
in its table of shapes can then be multiplied out again from other sizes.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from tngraph.backends import Backend, DType
from tngraph.backends.kernels import Axes
from tngraph.compiler import eager
from tngraph.compiler.eager import Shape
from tngraph.compiler.flow import Flow, step_indices

Picker = Callable[[tuple[Any, ...]], tuple[Any, ...]]
Volumes = tuple[int, ...]
"""The size of each index, then 1, then the products of those that a template needs."""


def picker(places: Sequence[int]) -> Picker:
    """Takes these entries of a tuple, and gives a tuple however few they are."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def size_class(sizes: Sequence[int], tensors: int) -> tuple[int, ...]:
    """The least sizes that share a template with these.

    An order suits sizes within a factor of 2. Two tensors have only one order. Sizes of 0 and 1
    are always set apart: one leaves nothing to compute, and the lowering drops the other.
    """
    if tensors <= 2:
        return tuple([2 if size > 1 else size for size in sizes])
    return tuple([1 << size.bit_length() >> 1 for size in sizes])


class _Length(int):
    """The product of the sizes of some indices."""

    indices: Axes

    def __mul__(self, other: int) -> int:
        if type(other) is _Length:
            return _length(int(self) * int(other), self.indices + other.indices)
        return self if other == 1 else int(self) * other  # a cost, which no shape holds

    __rmul__ = __mul__


def _length(value: int, indices: Axes) -> _Length:
    length = _Length(value)
    length.indices = indices
    return length


def _indices(length: int) -> Axes:
    if isinstance(length, _Length):
        return length.indices
    assert length == 1, "the lowering may make a length only by multiplying sizes"
    return ()


class Template:
    """A flow's instructions, which are right for any sizes of its class. They cut up no product
    that those sizes make deep or long."""

    def __init__(self, flow: Flow, backend: Backend, dtype: DType) -> None:
        sizes = [_length(size, (index,)) for index, size in enumerate(flow.sizes)]
        self.instructions = eager.lower(flow, sizes, backend, dtype, strided=())
        self._places: dict[Axes, int] = {(index,): index for index in range(len(sizes))}
        self._places[()] = len(sizes)
        self._products: list[tuple[int, int]] = []
        self._shapes = [self._picker(map(_indices, shape)) for shape in self.instructions.shapes]
        self.multiplications = self._picker(step_indices(flow))
        """From the volumes, those of each step."""
        self.elements = self._picker(flow.legs)
        """From the volumes, those of each input and result."""

    def volumes(self, sizes: Sequence[int]) -> Volumes:
        volumes = [*sizes, 1]
        for a, b in self._products:
            volumes.append(volumes[a] * volumes[b])
        return tuple(volumes)

    def shapes(self, volumes: Volumes) -> list[Shape]:
        """The table that stands in for that of the instructions."""
        return [shape(volumes) for shape in self._shapes]

    def _picker(self, groups: Iterable[Iterable[int]]) -> Picker:
        return picker([self._place(tuple(sorted(group))) for group in groups])

    def _place(self, indices: Axes) -> int:
        """Of their product among the volumes."""
        if indices not in self._places:
            self._products.append((self._place(indices[:-1]), indices[-1]))
            self._places[indices] = len(self._places)
        return self._places[indices]
