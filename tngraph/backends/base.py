"""The array operations that programs and factorisations need from a back end."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import Any

import numpy as np

from tngraph.backends.kernels import Kernels

Array = Any
"""An array of any back end."""
DType = np.dtype[Any]
Arrays = Sequence[Array]
Function = Callable[[Arrays], Arrays]
Reverse = Callable[[Array], Arrays]
"""From the cotangent of a function's one result to its inputs' gradients, not conjugated."""
_ANYWHERE = nullcontext()


class GradientError(ValueError):
    """Autograd cannot follow a call."""


class Backend:
    """One library on one device. The defaults suit a library that follows NumPy.

    `xp` is that library's namespace, for the functions that all of them spell alike.
    Dtypes are NumPy's throughout.
    """

    name: str
    xp: Any
    speedup = 1.0  # over the machine of the planner's cost model
    eager_cost = 1.0  # of a multiplication in `matmul`, beside BLAS
    temporaries = 0  # that an operation holds beside its result, each of that size
    fragmentation = 0.35  # the holes between arrays that come and go, as a share of their peak
    grouped_product: Callable[[np.ndarray, Array, Array, int], Array] | None = None
    """A kernel for `sectors.arithmetic.multiplied`, in place of a `matmul` for each charge."""
    signature: Callable[[Array], Hashable] = attrgetter("__class__", "shape", "dtype", "strides")

    def __repr__(self) -> str:
        return self.name

    # What a back end must provide.

    def owns(self, array: object) -> bool:
        raise NotImplementedError

    def from_host(self, array: np.ndarray) -> Array:
        raise NotImplementedError

    def to_host(self, array: Array) -> np.ndarray:
        raise NotImplementedError

    def free_bytes(self) -> int:
        raise NotImplementedError

    # What it may override.

    def kernels(self, dtype: DType) -> Kernels | None:
        """Fused kernels for this dtype. Without them, programs use the operations below."""
        return None

    def active(self) -> AbstractContextManager[Any]:
        """A context in which new arrays go to this device."""
        return _ANYWHERE

    def solving(self) -> AbstractContextManager[Any]:
        """The same, in which a factorisation that fails raises an error."""
        return self.active()

    def dtype(self, array: Array) -> DType:
        return array.dtype  # type: ignore[no-any-return]

    def strides(self, array: Array) -> tuple[int, ...]:
        """In bytes."""
        return array.strides  # type: ignore[no-any-return]

    def is_contiguous(self, array: Array) -> bool:
        return array.flags.c_contiguous  # type: ignore[no-any-return]

    def is_lazy(self, array: Array) -> bool:
        """Whether its entries differ from those in memory, so that any use of it makes a copy."""
        return False

    def tracks_gradient(self, array: Array) -> bool:
        """Whether autograd, or another transformation of functions, follows the array."""
        return False

    def writes(self, array: Array) -> int:
        """How often it has been changed in place, if the library counts that."""
        return 0

    def readable(self, array: Array) -> Array:
        """Its entries, only to be measured: on the host, if they lie there anyway."""
        return array

    def detached(self, array: Array) -> Array:
        return array

    def attached(
        self, results: Arrays, inputs: Arrays, function: Function, reverse: Reverse | None
    ) -> Arrays:
        """Results that were computed from detached inputs, joined to them for autograd.

        `function` computes them again where autograd can follow. `reverse`, if there is one,
        spares that.
        """
        return results

    def release_holes(self) -> None:
        """Between large slices, where `fragmentation` would otherwise grow with their number."""

    def synchronise(self) -> None:
        """Wait for the work that this thread has queued, so that other threads may read it."""

    def zeros(self, shape: Sequence[int], dtype: DType) -> Array:
        with self.active():
            return self.xp.zeros(shape, dtype)

    def ones(self, shape: Sequence[int], dtype: DType) -> Array:
        """Only to be read, so one entry may stand for all."""
        return self.from_host(np.ones(shape, dtype))

    def zeros_beside(self, array: Array, shape: Sequence[int]) -> Array:
        """Zeros that this array can be written into."""
        return self.zeros(shape, self.dtype(array))

    def copy(self, array: Array, dtype: DType | None = None) -> Array:
        """A contiguous copy."""
        with self.active():
            return array.astype(array.dtype if dtype is None else dtype, order="C")

    def cast(self, array: Array, dtype: DType) -> Array:
        return array if self.dtype(array) == dtype else self.copy(array, dtype)

    def conj(self, array: Array) -> Array:
        with self.active():
            return self.xp.asarray(array.conj())  # NumPy gives a number for no axes

    def transpose(self, array: Array, axes: Sequence[int]) -> Array:
        return array.transpose(axes)

    def dot(self, a: Array, b: Array) -> Array:
        """The product of two matrices."""
        return self.matmul(a, b)

    def matmul(self, a: Array, b: Array) -> Array:
        return self.xp.matmul(a, b)

    def multiply(self, a: Array, b: Array) -> Array:
        return a * b

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        """Keeps the summed axes, at length 1, and the dtype."""
        return array.sum(axis=axes, dtype=array.dtype, keepdims=True)

    def accumulate(self, total: Array, term: Array) -> None:
        total += term

    def scale(self, array: Array, exponent: int) -> Array:
        """Multiply by 2**exponent, in place where the library allows."""
        limits = np.finfo(self.dtype(array))
        most, reach = limits.maxexp - 2, 3 * limits.maxexp
        exponent = min(max(exponent, -reach), reach)
        while exponent:  # the whole factor may not be representable
            part = min(max(exponent, -most), most)
            array, exponent = self._times(array, 2.0**part), exponent - part
        return array

    def _times(self, array: Array, factor: float) -> Array:
        array *= factor
        return array
