"""Short vectors of doubles as values in compiled code, which LLVM keeps in registers.

Each function's body says what it does, and is what runs when Numba's compiler is turned off.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any
Memory = Any
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(_DOUBLE, width)
        super().__init__(f"Vector({width})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


def pointer(array: Any) -> Memory:
    """A contiguous array as a bare address, which is cheaper to pass and to index."""
    return array.reshape(-1)


def load(memory: Memory, at: int, width: int) -> Vector:
    return memory[at : at + width].copy()


def store(memory: Memory, at: int, vector: Vector) -> None:
    memory[at : at + len(vector)] = vector


def filled(value: float, width: int) -> Vector:
    return np.full(width, value)


def total(vector: Vector) -> float:
    return float(vector.sum())


def less(x: Vector, y: Vector) -> Vector:
    """Ones and zeros."""
    return 1.0 * (x < y)


def equal(x: Vector, y: Vector) -> Vector:
    """Ones and zeros."""
    return 1.0 * (x == y)


def maximum(x: Vector, y: Vector) -> Vector:
    return np.maximum(x, y)


def _define(
    function: Any, result: Callable[..., Any], emit: Callable[..., Any], *kinds: Any
) -> None:
    """`result` maps the arguments' types to the result's, and `emit` their values to its value."""

    def lower(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
        # Loops around vectors are short, so to unroll them only takes time to compile.
        build.function.attributes.add("optsize")
        value = emit(build, signature.return_type, *arguments)
        return context.get_dummy_value() if signature.return_type == types.none else value

    type_callable(function)(lambda _: result)
    lower_builtin(function, *kinds)(lower)


def _of_width(width: Any) -> Any:
    return _VectorType(width.literal_value) if isinstance(width, types.IntegerLiteral) else None


def _shuffled(build: Any, vector: Any, picks: list[int]) -> Any:
    return build.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(picks))(picks))


def _spread(build: Any, kind: _VectorType, value: Any, *_: Any) -> Any:
    if value.type != _DOUBLE:
        return value
    first = build.insert_element(kind.llvm(ir.Undefined), value, _INDEX(0))
    return _shuffled(build, first, [0] * kind.width)


def _place(build: Any, memory: Any, at: Any, kind: Any) -> Any:
    return build.bitcast(build.gep(memory, [at]), kind.as_pointer())


def _emit_load(build: Any, kind: _VectorType, memory: Any, at: Any, _: Any) -> Any:
    return build.load(_place(build, memory, at, kind.llvm), align=8)


def _emit_store(build: Any, _: Any, memory: Any, at: Any, vector: Any) -> None:
    build.store(vector, _place(build, memory, at, vector.type), align=8)


def _emit_total(build: Any, _: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = build.fadd(_shuffled(build, vector, low), _shuffled(build, vector, high))
    return build.extract_element(vector, _INDEX(0))


def _emit_abs(build: Any, kind: _VectorType, vector: Any) -> Any:
    signature, name = ir.FunctionType(kind.llvm, [kind.llvm]), f"llvm.fabs.v{kind.width}f64"
    return build.call(cgutils.get_or_insert_function(build.module, signature, name), [vector])


def _elementwise(function: Any, emit: Callable[..., Any]) -> None:
    """Of a vector and a vector or a float."""

    def spread(build: Any, kind: _VectorType, x: Any, y: Any) -> Any:
        return emit(build, x, _spread(build, kind, y))

    def result(x: Any, y: Any) -> Any:
        return x if isinstance(x, _VectorType) and y in (x, types.float64) else None

    _define(function, result, spread, _VectorType, types.Any)


def _indicator(relation: str) -> Callable[..., Any]:
    return lambda build, x, y: build.uitofp(build.fcmp_ordered(relation, x, y), x.type)


def _emit_pointer(context: Any, build: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, build, arguments[0]).data


type_callable(pointer)(lambda _: lambda array: types.CPointer(array.dtype))
lower_builtin(pointer, types.Array)(_emit_pointer)
_define(load, lambda memory, at, width: _of_width(width), _emit_load, *[types.Any] * 3)
_define(store, lambda memory, at, vector: types.none, _emit_store, *[types.Any] * 3)
_define(filled, lambda value, width: _of_width(width), _spread, types.Float, types.Any)
_define(total, lambda vector: types.float64, _emit_total, _VectorType)
_define(abs, lambda x: x if isinstance(x, _VectorType) else None, _emit_abs, _VectorType)
# "contract" lets a product and a sum become one instruction.
_elementwise(operator.add, lambda build, x, y: build.fadd(x, y, flags=["contract"]))
_elementwise(operator.iadd, lambda build, x, y: build.fadd(x, y, flags=["contract"]))
_elementwise(operator.mul, lambda build, x, y: build.fmul(x, y, flags=["contract"]))
_elementwise(operator.truediv, lambda build, x, y: build.fdiv(x, y))
_elementwise(maximum, lambda build, x, y: build.select(build.fcmp_ordered(">", x, y), x, y))
_elementwise(less, _indicator("<"))
_elementwise(equal, _indicator("=="))
