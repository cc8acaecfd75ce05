"""Python's operators and NumPy's universal functions, on a function of a grid."""

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus import pointwise
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.arithmetic import real_part
from tngraph.algorithms.cross.sampled import Sampled


class Operand(Sampled):
    """The arithmetic of a `GridFunction`."""

    @tg.Iterations.interruptible()
    def __add__(self, other: Any) -> Self:
        return algebra.added(self, other)

    @tg.Iterations.interruptible()
    def __mul__(self, other: Any) -> Self:
        self.check()
        factor: Any = other
        return self.scaled(factor) if isinstance(other, Number) else algebra.multiplied(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Self:
        return self * -1

    def __sub__(self, other: Any) -> Self:
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> Self:
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> Self:
        if isinstance(other, Sampled):
            return self._pointwise(np.divide, self, other)
        number: complex = np.asarray(other).item()
        return self * (1 / number)

    def __rtruediv__(self, other: Any) -> Self:
        return self._pointwise(np.divide, other, self)

    def __pow__(self, other: Any) -> Self:
        return self * self if other == 2 else self._pointwise(np.power, self, other)

    def __rpow__(self, other: Any) -> Self:
        return self._pointwise(np.power, other, self)

    def __abs__(self) -> Self:
        return self._pointwise(np.absolute, self)

    def conj(self) -> Self:
        self.check()
        return self.derived(self.tree.conj(), self.uncertainty)

    @property
    def real(self) -> Self:
        self.check()
        return self.rounded(real_part(self.tree), self.uncertainty)

    @property
    def imag(self) -> Self:
        return (self * -1j).real

    @tg.Iterations.interruptible()
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and not options and ufunc.signature is None
        if not is_plain or any(np.ndim(each) for each in inputs):
            return NotImplemented
        inputs = tuple(a if isinstance(a, Sampled) else np.asarray(a).item() for a in inputs)
        if ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*inputs)
        found = pointwise.of_ufunc(ufunc, self, inputs)
        return found if ufunc.nout > 1 else found[0]

    @tg.Iterations.interruptible()
    def _pointwise(self, ufunc: np.ufunc, *inputs: Any) -> Self:
        (found,) = pointwise.of_ufunc(ufunc, self, inputs)
        return found


_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.square: lambda f: f * f,
    np.conjugate: Operand.conj,
}
"""The ufuncs that may need no interpolation."""
