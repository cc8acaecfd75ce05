"""Vectors of doubles as values in compiled code, which add, subtract and multiply lane by lane.

A number beside one stands for itself in every lane. LLVM maps them to whatever the CPU has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from tngraph.backends.cpu.registers import I32, Vectors
from tngraph.support.jit import intrinsic

_NATIVE = Vectors(None, types.float64[::1])
LANES: int = _NATIVE.width
PANEL = 4 * LANES
"""The lanes of a wide vector: enough registers to hide the latency of a sum."""


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        super().__init__(f"Vector{lanes}")
        self.kind = ir.VectorType(ir.DoubleType(), lanes)


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.kind)


def _spread(build: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    first = build.insert_element(ir.Constant(kind, ir.Undefined), value, I32(0))
    return build.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, kind.count), None))


def _define(operation: Any, instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        return right if isinstance(right, _Vector) and left in (right, types.float64) else None

    def emit(_context: Any, build: Any, signature: Any, args: Any) -> Any:
        left = _spread(build, args[0], signature.return_type.kind)
        return getattr(build, instruction)(left, args[1], flags=["contract"])

    extending.type_callable(operation)(lambda _context: result)
    for left in (_Vector, types.float64):
        extending.lower_builtin(operation, left, _Vector)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _pointer(context: Any, build: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, build, args[0]).data
    return build.bitcast(build.gep(data, [args[1]]), kind.as_pointer())


def _loader(result: Any) -> Any:
    def read(_typing: Any, array: Any, _at: Any) -> Any:
        def emit(context: Any, build: Any, signature: Any, args: Any) -> Any:
            kind = context.get_value_type(result)
            return build.load(_pointer(context, build, signature, args, kind), align=8)

        return result(array, types.int64), emit

    return intrinsic(read)


def _zeros(result: _Vector) -> Any:
    return intrinsic(lambda _typing: (result(), lambda *_: ir.Constant(result.kind, None)))


item, load, load_wide = map(_loader, (types.float64, _Vector(LANES), _Vector(PANEL)))
"""Of an array, from a place on. Unlike an index, `item` does not test for a negative place."""
zeros, wide_zeros = _zeros(_Vector(LANES)), _zeros(_Vector(PANEL))


@intrinsic
def store(_typing: Any, array: Any, _at: Any, value: Any) -> Any:
    """A vector or a number."""

    def emit(context: Any, build: Any, signature: Any, args: Any) -> None:
        build.store(args[2], _pointer(context, build, signature, args, args[2].type), align=8)

    return types.void(array, types.int64, value), emit


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), vector.kind])
        name = f"llvm.vector.reduce.fadd.v{vector.kind.count}f64"
        reduce = cgutils.get_or_insert_function(build.module, kind, name)
        return build.call(reduce, [ir.DoubleType()(-0.0), args[0]], fastmath=["reassoc"])

    return types.float64(vector), emit
