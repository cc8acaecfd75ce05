"""Host back ends with another sum and product. The compiler's programs run on them unchanged."""

from collections.abc import Sequence

import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.host import NumpyBackend, cpu_kernels
from tngraph.backends.kernels import Kernels

_BLOCK = 4096  # elements of working space; more would add to the peak
_ZERO = -(2**40)  # the exponent of a wide zero


class _Semiring(Backend):
    xp, eager_cost = np, 50.0
    owns, from_host = NumpyBackend.owns, NumpyBackend.from_host
    to_host, free_bytes = NumpyBackend.to_host, NumpyBackend.free_bytes

    def matmul(self, a: Array, b: Array) -> Array:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        total = self.zeros((*batch, a.shape[-2], 1, b.shape[-1]), a.dtype)
        step = max(1, _BLOCK // total.size)
        for start in range(0, a.shape[-1], step):
            part = slice(start, start + step)
            terms = self.multiply(a[..., part, None], b[..., None, part, :])
            self.accumulate(total, self.sum(terms, (-2,)) if step > 1 else terms)
        return total[..., 0, :]


class MaxPlus(_Semiring):
    """Maximum for sum and addition for product: max-product, on logarithms."""

    name = "max-plus"

    def kernels(self, dtype: DType) -> Kernels | None:
        return cpu_kernels(dtype, True)

    def zeros(self, shape: Sequence[int], dtype: DType) -> Array:
        return np.full(shape, -np.inf, dtype)

    def multiply(self, a: Array, b: Array) -> Array:
        return a + b

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.max(axis=axes, keepdims=True)

    def accumulate(self, total: Array, term: Array) -> None:
        np.maximum(total, term, out=total)


class Wide(_Semiring):
    """Every entry has a 64-bit exponent of its own. Slow, but nothing overflows or underflows."""

    name = "wide"
    speedup = 1e-3

    def widen(self, mantissa: Array, exponent: Array = 0) -> Array:
        size = np.maximum(abs(mantissa.real), abs(mantissa.imag))
        shift = np.frexp(size)[1].astype(np.int64)
        wide = np.empty(mantissa.shape, [("mantissa", mantissa.dtype), ("exponent", np.int64)])
        wide["mantissa"] = ldexp(mantissa, -shift)
        wide["exponent"] = np.where(size == 0, _ZERO, exponent + shift)
        return wide

    def zeros(self, shape: Sequence[int], dtype: DType) -> Array:
        return np.full(shape, np.array((0, _ZERO), dtype))

    def multiply(self, a: Array, b: Array) -> Array:
        return self.widen(a["mantissa"] * b["mantissa"], a["exponent"] + b["exponent"])

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        top = array["exponent"].max(axis=axes, keepdims=True)
        return self.widen(self.aligned(array, top).sum(axis=axes, keepdims=True), top)

    def accumulate(self, total: Array, term: Array) -> None:
        top = np.maximum(total["exponent"], term["exponent"])
        total[...] = self.widen(self.aligned(total, top) + self.aligned(term, top), top)

    def aligned(self, array: Array, exponent: Array) -> Array:
        """The ordinary numbers array / 2**exponent."""
        return ldexp(array["mantissa"], array["exponent"] - exponent)


def ldexp(mantissa: Array, exponent: Array) -> Array:
    exponent = np.clip(exponent, -(2**15), 2**15).astype(np.int32)
    result = np.array(np.ldexp(mantissa.real, exponent), mantissa.dtype)
    if mantissa.dtype.kind == "c":
        result.imag = np.ldexp(mantissa.imag, exponent)
    return result
