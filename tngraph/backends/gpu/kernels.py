"""Chooses, for each step on a GPU, between cuBLAS and a kernel that reads any strides."""

import math
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import blas
from tngraph.backends.kernels import (
    Choice,
    Loop,
    Request,
    dense,
    innermost_first,
    merged,
    take,
)

TYPES = {
    "float32": "float",
    "float64": "double",
    "complex64": "complex<float>",
    "complex128": "complex<double>",
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
}
THREADS = 256
_BUSY = 2048  # blocks that fill a large GPU
# Seconds on a large GPU, for float64. Only their ratios matter.
_LAUNCH, _MULTIPLY, _BLAS_MULTIPLY, _MOVE, _LATENCY = 4e-6, 7e-13, 5e-14, 4e-12, 5e-8


class Launch(NamedTuple):
    """A method: a kernel of kernels.cu, with its table."""

    kernel: str
    blocks: int
    walk: int
    spans: tuple[int, ...]
    loops: tuple[list[Loop], ...]


class GpuChooser:
    """The half of `Kernels` that needs no GPU."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype

    def choose(self, request: Request) -> Choice:
        fused = _strided(request)
        if request.b is None or self.dtype.kind not in "fc" or fused.seconds < 2 * _LAUNCH:
            return fused
        product = blas.arrange(request, _BLAS_MULTIPLY, 3 * _MOVE)
        gemm = product.method
        if (
            max(gemm.rows, gemm.columns, gemm.depth, gemm.batch, *gemm.left[1:], *gemm.right[1:])
            >= 2**31
        ):
            return fused
        # cuBLAS works in tiles, which small matrices leave mostly empty.
        padded = gemm.batch * max(gemm.rows, 32) * max(gemm.columns, 32) * max(gemm.depth, 8)
        moved = gemm.batch * (gemm.rows * gemm.columns + gemm.depth * (gemm.rows + gemm.columns))
        launches = 2 + (product.reorder_a is not None) + (product.reorder_b is not None)
        seconds = (
            product.seconds
            + _MOVE * moved
            + _LAUNCH * launches
            + (_BLAS_MULTIPLY * padded if gemm.batch > 1 else 0)
        )
        return product._replace(seconds=seconds) if seconds < fused.seconds else fused


def _strided(request: Request) -> Choice:
    sizes, a, b, kept = request.sizes, request.a, request.b or {}, request.kept

    def span(indices: Any) -> int:
        return math.prod([sizes[index] for index in indices])

    larger = a if span(a) >= span(b) else b
    lying = innermost_first(larger)
    if not request.fixed:  # neighbouring threads should read neighbours, as well as write them
        tail = take([index for index in lying if index in kept], sizes, THREADS)
        kept = (*(index for index in kept if index not in tail), *tail[::-1])
    out = dense(kept, sizes)
    summed = [index for index in lying if index not in out]
    depth, entries = span(summed), span(kept)
    spread = _LATENCY * min(depth, 1e250)
    gather = (1 + min(entries, 1e250) / _BUSY) * (2e-6 + 4 * _LATENCY * min(depth, 1e250) / THREADS)
    kernel = "gather" if gather < spread else "spread"
    lanes = take(kept[::-1], sizes, THREADS if kernel == "spread" else entries + 1)
    # Walk first along what the larger operand lacks, so that its entries are read while cached.
    along = [
        i for i in (*(i for i in kept if i not in larger), *lying) if i in out and i not in lanes
    ]
    groups = -(-span(lanes) // THREADS)
    walk = min(max(groups * span(along) // _BUSY, 1), 64, span(along))
    blocks = groups * -(-span(along) // walk) if kernel == "spread" else entries
    nests = lanes, along, summed
    method = Launch(
        kernel,
        blocks,
        walk,
        tuple(map(span, nests)),
        tuple(merged(nest, sizes, a, b, out) for nest in nests),
    )
    scattered = 4 if lanes and lying and lying[0] not in lanes and depth > 4 else 1
    seconds = max(
        _MULTIPLY * scattered * min(entries * depth, 1e250),
        min(spread, gather),
        _MOVE * min(entries + span(a) + span(b), 1e250),
    )
    return Choice(kept, method, _LAUNCH + seconds)
