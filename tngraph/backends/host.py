"""NumPy, on the CPU."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.cpu.kernels import CpuKernels
from tngraph.backends.kernels import Kernels

_CGROUP = Path("/sys/fs/cgroup")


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

    def kernels(self, dtype: DType) -> Kernels | None:
        return cpu_kernels(dtype, False) if dtype.char in "fdFD" else None

    def free_bytes(self) -> int:
        import psutil

        free = [psutil.virtual_memory().available, *_container_room()]
        if hasattr(psutil, "RLIMIT_AS"):
            process = psutil.Process()
            ceiling = process.rlimit(psutil.RLIMIT_AS)[0]
            free += [ceiling - process.memory_info().vms] if ceiling > 0 else []
        return max(min(free), 1)


cpu_kernels = cache(CpuKernels)


def _container_room() -> list[int]:
    """What the control groups still allow. Cached files do not count as used, since they yield."""
    own = Path("/proc/self/cgroup")
    names = (
        [line[3:].strip("/") for line in own.read_text().splitlines() if line.startswith("0::")]
        if own.exists()
        else []
    )
    groups = [(_CGROUP / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes")]
    groups += [
        (_CGROUP / folder, "memory.max", "memory.current")
        for name in names
        for folder in (Path(name), *Path(name).parents)
    ]
    room = []
    for folder, limit_file, usage_file in groups:
        try:
            limit, used = (int((folder / name).read_text()) for name in (limit_file, usage_file))
            stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        except (OSError, ValueError):  # no such group, or its limit is "max"
            continue
        room.append(limit - used + int(stats.get("total_inactive_file", stats["inactive_file"])))
    return room
