"""CuPy, on one GPU."""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.gpu.kernels import TYPES
from tngraph.backends.gpu.loader import GpuKernels, GroupedProduct
from tngraph.backends.kernels import Kernels


class CupyBackend(Backend):
    xp = cupy
    speedup = 100.0

    def __init__(self, device: int) -> None:
        self.name, self.device = f"cupy:{device}", device

    def group_products(self, in_one_launch: bool = True) -> None:
        """Multiply all the sectors of charged tensors by one kernel, not each by cuBLAS."""
        self.grouped_product = GroupedProduct(self.device) if in_one_launch else None

    def signature(self, array: Array) -> Hashable:
        return array.shape, array.dtype, array.strides, array.data.device_id

    def owns(self, array: object) -> bool:
        return isinstance(array, cupy.ndarray) and array.data.device_id == self.device

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.device)  # type: ignore[no-any-return]

    @contextmanager
    def solving(self) -> Iterator[None]:
        with self.active(), cupyx.errstate(linalg="raise"):  # by default, CuPy ignores them
            yield

    def from_host(self, array: np.ndarray) -> Array:
        with self.active():
            return cupy.asarray(array)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get()  # type: ignore[no-any-return]

    def free_bytes(self) -> int:
        with self.active():
            pool = cupy.get_default_memory_pool()  # it keeps freed blocks, and hands them out again
            free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            if limit := pool.get_limit():
                free = min(free, limit - pool.used_bytes())
        return max(int(free), 1)

    def synchronise(self) -> None:
        with self.active():  # each thread has a current stream of its own
            cupy.cuda.get_current_stream().synchronize()

    def kernels(self, dtype: DType) -> Kernels | None:
        return GpuKernels(dtype) if dtype.name in TYPES else None
