"""The CPU's side of the compiler's interface. It imports Numba only when a program is loaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tngraph.backends import blas
from tngraph.backends.cpu import tiling
from tngraph.backends.kernels import Choice, Instruction, Machine, Request

LOADING_SECONDS = 0.4  # to import Numba and read the kernel from its cache
# BLAS wins on large, square products. Its threads linger after a call and get in the way of ours,
# so it is not worth calling for less; nor for so much that Ctrl-C would go unheard.
_BLAS_SECONDS, _BLAS_SIDE, _LONGEST_CALL = 0.03, 1024, 5.0


class CpuKernels:
    def __init__(self, dtype: np.dtype[Any], max_plus: bool) -> None:
        self.dtype, self.max_plus = dtype, max_plus
        self.loading_seconds = LOADING_SECONDS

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
            if (
                in_place
                and min(gemm.rows, gemm.columns, gemm.depth) >= _BLAS_SIDE
                and (fused.seconds < _LONGEST_CALL)
            ):
                return product._replace(seconds=fused.seconds)
        return fused

    def load(self, instructions: Sequence[Instruction], scratch: int, threads: int) -> Machine:
        from tngraph.backends.cpu.loader import Loaded

        self.loading_seconds = 0.0
        return Loaded(instructions, self.dtype, self.max_plus, scratch, threads)
