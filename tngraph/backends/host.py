"""NumPy, on the CPU."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.cpu.kernels import cpu_kernels
from tngraph.backends.kernels import Kernels
from tngraph.support import cgroups

_FEW = 4096  # ones, which are quicker to write than to broadcast


class NumpyBackend(Backend):
    name = "numpy"
    xp = np
    # The bare functions: a wrapper would cost as much as a small product.
    transpose = staticmethod(np.ndarray.transpose)  # type: ignore[assignment]
    dot = staticmethod(np.ndarray.dot)  # type: ignore[assignment]
    matmul = staticmethod(np.matmul)  # type: ignore[assignment]
    multiply = staticmethod(partial(np.multiply, order="C"))

    def owns(self, array: object) -> bool:
        return type(array) is np.ndarray

    def from_host(self, array: np.ndarray) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def ones(self, shape: Sequence[int], dtype: DType) -> Array:
        if math.prod(shape) <= _FEW:
            return np.ones(shape, dtype)
        return np.broadcast_to(np.ones((), dtype), shape)

    def copy(self, array: Array, dtype: DType | None = None) -> Array:
        return array.astype(array.dtype if dtype is None else dtype, order="C")

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        if array.dtype.char not in "fF":
            return super().sum(array, axes)
        # NumPy keeps a running sum along outer axes, which in single precision stops growing.
        double = np.promote_types(array.dtype, np.float64)
        return array.sum(axes, double, keepdims=True).astype(array.dtype)

    def kernels(self, dtype: DType) -> Kernels | None:
        return cpu_kernels(dtype, max_plus=False)

    def free_bytes(self) -> int:
        import psutil

        free = [psutil.virtual_memory().available, cgroups.free_bytes()]
        if hasattr(psutil, "RLIMIT_AS"):
            process = psutil.Process()
            ceiling = process.rlimit(psutil.RLIMIT_AS)[0]
            free += [ceiling - process.memory_info().vms] if ceiling > 0 else []
        return int(max(min(free), 1))
