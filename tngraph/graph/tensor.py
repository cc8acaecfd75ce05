"""An array with names for its axes."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping
from itertools import count, islice
from numbers import Integral
from operator import index as as_integer
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, as_array, backend_of, get_backend, move
from tngraph.graph.randomness import Seed, random_array
from tngraph.linalg import pairing, scaling
from tngraph.linalg.tracking import require_untracked, tracked

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Index = Hashable
Indices = str | Iterable[Index]
"""Index names, or one string of names with spaces between them."""
_serials = count()


class ChargeError(TypeError, ValueError):
    """Charges that do not fit, or an operation that tensors with charges lack."""


def require_dense(call: str, *values: object) -> None:
    """Refuse any tensor, network or tree with charges."""
    if any(getattr(value, "is_charged", False) for value in values):
        raise ChargeError(f"{call} does not take tensors with charges")


class Bond:
    """A new name, which equals no other."""

    __slots__ = ("serial",)

    def __init__(self) -> None:
        self.serial = next(_serials)

    def __repr__(self) -> str:
        return f"bond{self.serial}"


PRIME = "(primed)"  # plain data, so that a copy or a file of a tensor keeps it


def primed(index: Index) -> Index:
    """An index's copy on the bra's side. An operator takes a leg to its primed copy."""
    return PRIME, index


def as_indices(indices: Indices) -> tuple[Index, ...]:
    if type(indices) is tuple or type(indices) is list:
        return tuple(indices)
    if isinstance(indices, str):
        return tuple(indices.replace(",", " ").split())
    if isinstance(indices, set | frozenset) and len(indices) > 1:
        raise TypeError("indices need an order, which a set lacks: give a list")
    return tuple(indices)


def as_position(value: Any, size: int, what: str) -> int:
    """An integer or a boolean of any library, as a place along the axis that `what` names."""
    plain = value.item() if getattr(value, "shape", None) == () else value
    try:
        position = as_integer(plain)
    except TypeError:
        raise TypeError(f"{what} needs an integer or a boolean, not {value!r}") from None
    if not 0 <= position < size:
        raise ValueError(f"{what} has size {size}, so no value {position}")
    return int(position)


def is_scalar(value: object) -> bool:
    """Whether it is a number, or an array of no axes, as a tracked norm is."""
    return np.isscalar(value) or (backend_of(value).owns(value) and as_array(value).ndim == 0)


class Tensor:
    """An array and the names of its axes. Immutable; the array is neither copied nor changed.

    A name is any hashable value. One that is repeated takes a diagonal.
    """

    __slots__ = ("data", "indices")
    __array_priority__ = 100  # so that a NumPy number leaves `*` to the tensor
    data: Array
    indices: tuple[Index, ...]
    buffer: Array
    """The array that is stored: `data`, or a charged tensor's blocks, one after another."""
    is_charged = False

    def __init__(self, data: Any, indices: Indices = ()) -> None:
        array, names = as_array(data), as_indices(indices)
        if len(names) != array.ndim:
            hint = "; put spaces between the names" if isinstance(indices, str) else ""
            raise ValueError(
                f"an array of shape {tuple(array.shape)} needs {array.ndim} indices, "
                f"not {names}{hint}"
            )
        dtype = backend_of(array).dtype(array)
        if dtype.kind not in "biufc" or dtype.char in "gG":
            raise TypeError(
                f"the tensor with indices {names} holds {dtype}; it must hold bool, integers, or "
                "real or complex numbers of at most double precision"
            )
        if isinstance(data, np.ndarray) and hasattr(data, "mask"):
            raise TypeError(f"the tensor with indices {names} is a masked array; fill it first")
        sizes: dict[Index, int] = {}
        for index, size in (
            zip(names, array.shape, strict=True) if len({*names}) < len(names) else ()
        ):
            if sizes.setdefault(index, size) != size:
                raise ValueError(
                    f"index {index!r} is repeated with sizes {sizes[index]} and {size}"
                )
        set_buffer(self, array if dtype.isnative else array.astype(dtype.newbyteorder("=")))
        set_indices(self, names)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Tensor is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.data, self.indices)

    def __repr__(self) -> str:
        axes = ", ".join(f"{i!r}: {n}" for i, n in zip(self.indices, self.shape, strict=True))
        return f"Tensor({{{axes}}}, {self.dtype})" if axes else f"Tensor({self.item()!r})"

    @staticmethod
    def random(sizes: Mapping[Any, int], dtype: "DTypeLike" = float, seed: Seed = 0) -> "Tensor":
        """Standard normal entries on these legs, on the host."""
        generator = np.random.default_rng(seed)
        return Tensor(random_array(list(sizes.values()), np.dtype(dtype), generator), list(sizes))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def sizes(self) -> dict[Index, int]:
        return dict(zip(self.indices, self.data.shape, strict=True))

    def size(self, index: Index) -> int:
        size: int = self.data.shape[self._axis(index)]
        return size

    @property
    def entries(self) -> int:
        """How many are stored."""
        return math.prod(self.buffer.shape)

    def _axis(self, index: Index) -> int:
        try:
            return self.indices.index(index)
        except ValueError:
            raise ValueError(f"index {index!r} is not one of {self.indices}") from None

    @property
    def backend(self) -> Backend:
        return backend_of(self.buffer)

    @property
    def dtype(self) -> DType:
        data = self.buffer
        return data.dtype if type(data) is np.ndarray else self.backend.dtype(data)

    def item(self) -> Any:
        """The one entry, as a Python number."""
        return self.backend.to_host(self.data).item()

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.backend.to_host(self.data), dtype, copy=copy)

    def to(
        self, backend: str | Backend | None = None, dtype: "DTypeLike | None" = None
    ) -> "Tensor":
        """On another back end, or in another dtype."""
        target = self.backend if backend is None else get_backend(backend)
        data = move(self.data, target)
        if target is not HOST and not tracked(data):  # a move to NumPy plainly leaves autograd
            require_untracked(f"a move to {target}", self.data)
        return Tensor(data if dtype is None else target.cast(data, np.dtype(dtype)), self.indices)

    def rename(self, names: Mapping[Any, Index]) -> "Tensor":
        indices = tuple(map(names.get, self.indices, self.indices))
        distinct = len({*indices}) == len(indices)
        return trusted(self.data, indices) if distinct else Tensor(self.data, indices)

    def transpose(self, indices: Indices) -> "Tensor":
        """A view with the axes in this order."""
        order = as_indices(indices)
        if order == self.indices:
            return self
        if len(order) != len(self.indices) or not len(order) == len({*order} & {*self.indices}):
            raise ValueError(f"{order} is not an order of the distinct indices {self.indices}")
        axes = [self.indices.index(index) for index in order]
        return trusted(self.backend.transpose(self.data, axes), order)

    def arranged(self, rows: Iterable[Index], columns: Iterable[Index]) -> "Tensor":
        """In this order, and stored as a matrix of these rows and columns."""
        return self.transpose((*rows, *columns))

    def arranged_as(self, other: "Tensor") -> "Tensor":
        """Stored as another tensor on the same legs is, so that their `vector`s match."""
        if other.is_charged:
            raise ChargeError("one tensor has charges, and the other has none: use to_dense()")
        return self.transpose(other.indices)

    def select(self, values: Mapping[Any, int]) -> "Tensor":
        """A view with these indices fixed. Those that the tensor lacks are ignored."""
        where: list[int | slice] = []
        for index, size in zip(self.indices, self.data.shape, strict=True):
            if index in values:
                where.append(as_position(values[index], size, f"index {index!r}"))
            else:
                where.append(slice(None))
        kept = tuple(index for index in self.indices if index not in values)
        return trusted(self.data[(*where, ...)], kept)

    def matrix(self, rows: Indices) -> Array:
        """A matrix with these indices on its rows, and the others, in order, on its columns."""
        first = as_indices(rows)
        array = self.transpose((*first, *[i for i in self.indices if i not in first])).data
        return array.reshape(math.prod(array.shape[: len(first)]), -1)

    def fuse(self, groups: Mapping[Any, Indices]) -> "Tensor":
        """Each group of indices as one, named by its key, where the group's first index was.

        The last of a group varies fastest, as in `numpy.kron`.
        """
        members = {name: as_indices(group) for name, group in groups.items()}
        grouped = [index for group in members.values() for index in group]
        if not all(members.values()) or len({*grouped} & {*self.indices}) < len(grouped):
            raise ValueError(f"{members} must be groups of distinct indices among {self.indices}")
        leaders = {group[0]: name for name, group in members.items()}
        names, order, counts = [], list[Index](), []
        for index in self.indices:
            if index in leaders or index not in grouped:
                group = members[leaders[index]] if index in leaders else (index,)
                names.append(leaders.get(index, index))
                order += group
                counts.append(len(group))
        if len({*names}) < len(names):
            raise ValueError(f"the fused tensor would have an index twice: {tuple(names)}")
        return fused_in_order(self.transpose(order), counts, tuple(names))

    def unfuse(self, index: Index, sizes: Mapping[Any, int]) -> "Tensor":
        """The inverse: one index as several, of these names and sizes."""
        axis, shape = self._axis(index), self.data.shape
        if math.prod(sizes.values()) != shape[axis]:
            raise ValueError(f"index {index!r} has size {shape[axis]}, unlike {dict(sizes)}")
        array = self.data.reshape((*shape[:axis], *sizes.values(), *shape[axis + 1 :]))
        names = (*self.indices[:axis], *sizes, *self.indices[axis + 1 :])
        if len({*names}) < len(names):
            raise ValueError(f"the unfused tensor would have an index twice: {names}")
        return trusted(array, names)

    def direct_sum(self, other: "Tensor", indices: Indices) -> "Tensor":
        """The two as blocks along the diagonal of these indices. They share all others."""
        stacked, other = as_indices(indices), other.transpose(self.indices)
        for index in stacked:
            self._axis(index)
        for index, ours, theirs in zip(self.indices, self.shape, other.shape, strict=True):
            if index not in stacked and ours != theirs:
                raise ValueError(f"index {index!r} has the sizes {ours} and {theirs}")
        if not stacked:
            return self + other
        axes = tuple([index in stacked for index in self.indices])
        dtype = np.promote_types(self.dtype, other.dtype)
        (array,) = pairing.direct_sums([(self.data, other.data, axes)], self.backend, dtype)
        return trusted(array, self.indices)

    def vector(self) -> Array:
        """The entries as one flat array, for a solver."""
        return self.buffer.reshape(-1)

    def with_vector(self, vector: Array) -> "Tensor":
        """The inverse: a tensor on the same legs, with these entries."""
        return Tensor(vector.reshape(self.data.shape), self.indices)

    def with_buffer(self, buffer: Array) -> "Tensor":
        """The same of an array like `buffer`. A dense tensor does not check it."""
        return trusted(buffer, self.indices)

    def to_dense(self) -> "Tensor":
        return self

    def norm(self) -> Any:
        """The Frobenius norm: a float, or an array of no axes if gradients are tracked."""
        return scaling.norm(self.buffer)

    def conj(self) -> "Tensor":
        if self.dtype.kind != "c":
            return self
        return trusted(self.backend.conj(self.data), self.indices)

    def adjoint(self, indices: Container[Index] | None = None) -> "Tensor":
        """The conjugate, with these indices (by default, all) `primed`."""
        names = [(PRIME, i) if indices is None or i in indices else i for i in self.indices]
        return trusted(self.conj().data, tuple(names))

    def __mul__(self, number: complex | Array) -> "Tensor":
        if not is_scalar(number):
            return NotImplemented
        return Tensor(self._widened(isinstance(number, Integral)) * number, self.indices)

    __rmul__ = __mul__

    def __truediv__(self, number: complex | Array) -> "Tensor":
        return Tensor(self._widened(whole=False) / number, self.indices)

    def __add__(self, other: "Tensor") -> "Tensor":
        """Axes are matched by name."""
        other = other.arranged_as(self)
        if other.shape != self.shape:
            raise ValueError(f"cannot add {self!r} and {other!r}: their sizes differ")
        whole = self.dtype.kind in "biu" and other.dtype.kind in "biu"
        return Tensor(self._widened(whole) + other._widened(whole), self.indices)

    def __sub__(self, other: "Tensor") -> "Tensor":
        return self + other * -1

    def _widened(self, whole: bool) -> Array:
        """The array for arithmetic, which would wrap or overflow in a narrow dtype."""
        if type(self.data) is np.ndarray and self.data.dtype.char in "fdFD":
            return self.data
        if whole and self.dtype.kind in "biu":
            return self.backend.cast(self.data, np.promote_types(self.dtype, np.int64))
        return scaling.floating(self.data)


set_buffer, set_indices = (vars(Tensor)[name].__set__ for name in Tensor.__slots__)
Tensor.buffer = vars(Tensor)["data"]  # the same slot, which a subclass's `data` does not hide


def fused_in_order(tensor: Tensor, counts: Iterable[int], names: tuple[Index, ...]) -> Tensor:
    """`fuse` without its checks, for groups of so many indices that come one after another."""
    lengths = iter(tensor.data.shape)
    shape = [next(lengths) if n == 1 else math.prod(islice(lengths, n)) for n in counts]
    return trusted(tensor.data.reshape(shape), names)


def trusted(data: Array, indices: tuple[Index, ...]) -> Tensor:
    """A tensor of the engine's own making, which needs no checks."""
    tensor = object.__new__(Tensor)
    set_buffer(tensor, data)
    set_indices(tensor, indices)
    return tensor
