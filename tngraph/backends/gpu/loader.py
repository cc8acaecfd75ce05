"""Launches a program's steps on raw device pointers, with no array object made for any of them."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np
from cupy_backends.cuda.libs import cublas

from tngraph.backends.blas import Gemm
from tngraph.backends.gpu import grouped
from tngraph.backends.gpu.kernels import THREADS, TYPES, GpuChooser, Launch
from tngraph.backends.kernels import (
    ALIGNMENT,
    DRIFT,
    REPORT_ROW_BYTES,
    Instruction,
    Launcher,
    Place,
    Rescale,
    Tick,
)
from tngraph.support.cache import Cache
from tngraph.support.compiled import Readiness

Call = Callable[[int, int, int], None]
"""A step, given the addresses of its operands and result."""
_BLOCK = (THREADS,)
_LONGEST = 0.2  # seconds of queued work between reports of progress
_CACHED_BYTES = 2**24  # of the grouped products' tables


@cache
def _kernel(name: str, dtype: np.dtype[Any], _device: int) -> Any:
    real = TYPES[np.finfo(dtype).dtype.name] if dtype.kind in "fc" else "double"
    source = files(__package__).joinpath("kernels.cu").read_text()
    return cupy.RawKernel(
        f"#define ELEMENT {TYPES[dtype.name]}\n#define REAL {real}\n{source}", name
    ).kernel


@cache
def _grouped_kernel(dtype: np.dtype[Any], _device: int) -> Any:
    return cupy.RawKernel(grouped.source(dtype), "grouped")


class GroupedProduct:
    """Runs all the rows of a grouped product in one launch, and keeps their tables on the GPU."""

    def __init__(self, device: int) -> None:
        self.device = device
        self.tables: Cache[tuple[Any, Any]] = Cache(_CACHED_BYTES)

    def __call__(self, products: np.ndarray, a: Any, b: Any, size: int) -> Any:
        with cupy.cuda.Device(self.device):
            out = cupy.zeros(size, a.dtype)
            if len(products):
                rows, tiles = self._uploaded(products)
                arrays = rows, tiles, cupy.ascontiguousarray(a), cupy.ascontiguousarray(b), out
                _grouped_kernel(a.dtype, self.device)((len(tiles),), _BLOCK, arrays)
        return out

    def _uploaded(self, products: np.ndarray) -> tuple[Any, Any]:
        key = products.tobytes()
        if (found := self.tables.get(key)) is None:
            rows, tiles = np.frombuffer(key, np.int64), grouped.tiles_of(products)
            found = cupy.asarray(rows), cupy.asarray(tiles)
            self.tables.put(key, found, rows.nbytes + tiles.nbytes)
        return found


class GpuKernels(GpuChooser):
    always_faster = True  # CuPy's own operations cost more to launch than these to load

    def is_ready(self, least: Readiness) -> bool:
        return True

    def load(self, instructions: Sequence[Instruction], scratch: int, threads: int) -> Launcher:
        return Loaded(instructions, self.dtype)


class Loaded:
    def __init__(self, instructions: Sequence[Instruction], dtype: np.dtype[Any]) -> None:
        self.dtype, self.device = dtype, cupy.cuda.runtime.getDevice()
        table: list[int] = []
        starts = []
        for method, *_ in instructions:
            starts.append(8 * len(table))
            if isinstance(method, Launch):
                table += [*method.spans, *np.cumsum(list(map(len, method.loops)))]
                table += [number for nest in method.loops for loop in nest for number in loop]
        self.table = cupy.asarray(np.array(table, np.int64))
        self.units = np.array([1, 0], dtype)
        self.seconds = sum(step.seconds for step in instructions)
        # A call's last address but one is null, for the missing operand of a copy or a sum.
        self.steps = [
            (
                self._call(method, self.table.data.ptr + start),
                *a,
                *(b or Place(-2, 0)),
                *out,
                seconds,
            )
            for (method, a, b, out, seconds), start in zip(instructions, starts, strict=True)
        ]

    def __call__(self, arrays: Sequence[Any], tick: Tick | None) -> None:
        at = [array.data.ptr for array in arrays]
        at[-1:] = 0, -(-at[-1] // ALIGNMENT) * ALIGNMENT
        queued = 0.0
        for call, a, a_offset, b, b_offset, out, out_offset, seconds in self.steps:
            call(at[a] + a_offset, at[b] + b_offset, at[out] + out_offset)
            if tick is not None and (queued := queued + seconds) > _LONGEST:
                cupy.cuda.get_current_stream().synchronize()
                tick(queued / self.seconds)
                queued = 0.0

    def _call(self, method: Gemm | Launch | Rescale, table: int) -> Call:
        if isinstance(method, Gemm):
            return self._product(method)
        if isinstance(method, Rescale):
            return self._rescale(method)
        kernel = _kernel(method.kernel, self.dtype, self.device)
        grid = (method.blocks,)
        walk = method.walk
        return lambda a, b, out: kernel(grid, _BLOCK, (table, a, b, out, walk))

    def _rescale(self, method: Rescale) -> Call:
        measure, finish = (_kernel(name, self.dtype, self.device) for name in ("measure", "finish"))
        limits = np.finfo(self.dtype)
        reals = method.elements * self.dtype.itemsize // limits.dtype.itemsize
        grid, row = (min(-(-reals // THREADS), 2048),), REPORT_ROW_BYTES * method.row
        bounds = DRIFT[limits.dtype.itemsize], int(limits.maxexp) - 2

        def call(a: int, _: int, out: int) -> None:
            measure(grid, _BLOCK, (a, reals, out + row))
            finish(grid, _BLOCK, (a, reals, out + row, *bounds))

        return call

    def _product(self, gemm: Gemm) -> Call:
        """cuBLAS is column-major, so it is asked for the transpose: right' times left'."""
        letter = {"f": "s", "d": "d", "F": "c", "D": "z"}[self.dtype.char]
        single, stacked = (
            getattr(cublas, letter + name) for name in ("gemm", "gemmStridedBatched")
        )
        swapped, batch, rows, columns, depth, left, right = gemm
        (turn_left, lead_left), (turn_right, lead_right) = (
            (cublas.CUBLAS_OP_N, max(down, width)) if across == 1 else (cublas.CUBLAS_OP_T, across)
            for (_, down, across), width in ((left, depth), (right, columns))
        )
        one = self.units.ctypes.data
        zero, handle = one + self.dtype.itemsize, cupy.cuda.device.get_cublas_handle
        head = turn_right, turn_left, columns, rows, depth, one

        def call(a: int, b: int, out: int) -> None:
            a, b = (b, a) if swapped else (a, b)
            if batch == 1:
                single(handle(), *head, b, lead_right, a, lead_left, zero, out, columns)
            else:
                stacked(
                    handle(),
                    *head,
                    b,
                    lead_right,
                    right[0],
                    a,
                    lead_left,
                    left[0],
                    zero,
                    out,
                    columns,
                    rows * columns,
                    batch,
                )

        return call
