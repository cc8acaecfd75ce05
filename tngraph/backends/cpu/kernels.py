"""The CPU's side of the compiler's interface. It imports Numba only when a program is loaded."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tngraph.backends import blas
from tngraph.backends.cpu import tiling
from tngraph.backends.cpu.loader import Loaded
from tngraph.backends.kernels import Choice, Instruction, Launcher, Request
from tngraph.support.compiled import Compiled, Readiness, jit_disabled
from tngraph.support.lazy import cached_property

# BLAS wins on large, square products. Its threads linger after a call and get in the way of ours,
# so it is not worth calling for less.
_BLAS_SECONDS, _BLAS_SIDE = 0.03, 1024


class CpuKernels:
    always_faster = False

    def __init__(self, dtype: np.dtype[Any], max_plus: bool) -> None:
        self.dtype, self.max_plus = dtype, max_plus

    @cached_property
    def work(self) -> Compiled:
        title = f"{'max-plus' if self.max_plus else self.dtype.name} kernels"
        return Compiled(title, "tngraph.backends.cpu.machine", "work", self.dtype, self.max_plus)

    def is_ready(self, least: Readiness) -> bool:
        return self.work.is_ready(least)

    def choose(self, request: Request) -> Choice:
        fused = tiling.choose(request, self.dtype.itemsize)
        if fused.seconds > _BLAS_SECONDS and request.b is not None and not self.max_plus:
            product = blas.arrange(request, 0.0, 0.0)
            gemm = product.method
            in_place = (
                product.reorder_a is None
                and product.reorder_b is None
                and (product.out == request.kept or not request.fixed)
            )
            if in_place and min(gemm.rows, gemm.columns, gemm.depth) >= _BLAS_SIDE:
                return product._replace(seconds=fused.seconds)
        return fused

    def load(self, instructions: Sequence[Instruction], scratch: int, threads: int) -> Launcher:
        return Loaded(self.work.load(), instructions, self.dtype, self.max_plus, scratch, threads)


@cache
def cpu_kernels(dtype: np.dtype[Any], max_plus: bool) -> CpuKernels | None:
    return CpuKernels(dtype, max_plus) if dtype.char in "fdFD" and not jit_disabled() else None
