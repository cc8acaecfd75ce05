"""Host back ends with another sum and product. The compiler's programs run on them unchanged."""

from collections.abc import Sequence

import numpy as np

from tngraph.backends.base import Array, Backend, DType
from tngraph.backends.cpu.kernels import cpu_kernels
from tngraph.backends.host import NumpyBackend
from tngraph.backends.kernels import Kernels

BLOCK = 4096  # elements of working space; more would add to the peak
_ZERO = -(2**40)  # the exponent of a wide zero


class _Semiring(Backend):
    xp, eager_cost = np, 100.0
    owns, from_host = NumpyBackend.owns, NumpyBackend.from_host
    to_host, free_bytes = NumpyBackend.to_host, NumpyBackend.free_bytes

    def matmul(self, a: Array, b: Array) -> Array:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        total = self.zeros((*batch, a.shape[-2], 1, b.shape[-1]), a.dtype)
        step = max(1, BLOCK // total.size)
        for start in range(0, a.shape[-1], step):
            part = slice(start, start + step)
            terms = self.multiply(a[..., part, None], b[..., None, part, :])
            self.accumulate(total, self.sum(terms, (-2,)) if step > 1 else terms)
        return total[..., 0, :]


class MaxPlus(_Semiring):
    """Maximum for sum and addition for product: max-product, on logarithms."""

    name = "max-plus"
    temporaries = 3

    def kernels(self, dtype: DType) -> Kernels | None:
        return cpu_kernels(dtype, max_plus=True)

    def zeros(self, shape: Sequence[int], dtype: DType) -> Array:
        return np.full(shape, -np.inf, dtype)

    def multiply(self, a: Array, b: Array) -> Array:
        return np.add(a, b, order="C")

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.max(axis=axes, keepdims=True)

    def accumulate(self, total: Array, term: Array) -> None:
        np.maximum(total, term, out=total)


class Wide(_Semiring):
    """Every entry has a 64-bit exponent of its own. Slow, but nothing overflows or underflows."""

    name = "wide"
    eager_cost, temporaries = 2500.0, 7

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


class Modular(_Semiring):
    """Whole numbers modulo a prime under 2**20, held as floats so that BLAS multiplies them."""

    eager_cost, temporaries = 3.0, 1
    _EXACT_TERMS = 2**12  # products that add up to less than 2**53

    def __init__(self, prime: int) -> None:
        self.name, self.prime = f"modulo {prime}", prime

    def residues(self, integers: Array) -> Array:
        prime = np.uint64(self.prime) if integers.dtype == np.uint64 else np.int64(self.prime)
        return np.remainder(integers, prime, out=np.empty(integers.shape))

    def matmul(self, a: Array, b: Array) -> Array:
        total = self._reduced(a[..., : self._EXACT_TERMS] @ b[..., : self._EXACT_TERMS, :])
        for start in range(self._EXACT_TERMS, a.shape[-1], self._EXACT_TERMS):
            part = slice(start, start + self._EXACT_TERMS)
            self.accumulate(total, a[..., part] @ b[..., part, :])
        return total

    def multiply(self, a: Array, b: Array) -> Array:
        return self._reduced(np.multiply(a, b, order="C"))

    def sum(self, array: Array, axes: tuple[int, ...]) -> Array:
        return self.residues(array.sum(axes, np.int64, keepdims=True))

    def accumulate(self, total: Array, term: Array) -> None:
        total += term
        self._reduced(total)

    def _reduced(self, array: Array) -> Array:
        return np.fmod(array, self.prime, out=array)


def ldexp(mantissa: Array, exponent: Array) -> Array:
    exponent = np.clip(exponent, -(2**15), 2**15).astype(np.int32)
    result = np.array(np.ldexp(mantissa.real, exponent), mantissa.dtype)
    if mantissa.dtype.kind == "c":
        result.imag = np.ldexp(mantissa.imag, exponent)
    return result
