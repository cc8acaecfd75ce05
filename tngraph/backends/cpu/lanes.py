"""Sixteen single-precision numbers as one value of compiled code, with +, - and *.

LLVM splits it into whatever vectors the CPU has. Without Numba's compiler, it is a NumPy vector.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tngraph.backends.cpu.lookups import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def load(array: np.ndarray, row: int, block: int) -> Any:
    """That block of lanes of a row of a C-contiguous matrix."""
    return array[row, block * LANES : (block + 1) * LANES].copy()


def store(array: np.ndarray, row: int, block: int, value: Any) -> None:
    array[row, block * LANES : (block + 1) * LANES] = value


def splat(number: Any) -> Any:
    return np.full(LANES, number, np.float32)


def total(value: Any) -> Any:
    return value.sum()


def inverse_root(value: Any) -> Any:
    return 1 / np.sqrt(value)


type_callable(load)(lambda _: lambda array, row, block: _lanes)
type_callable(store)(lambda _: lambda array, row, block, value: types.none)
type_callable(splat)(lambda _: lambda number: _lanes)
type_callable(total)(lambda _: lambda value: types.float32)
type_callable(inverse_root)(lambda _: lambda value: _lanes)


def _pointer(context: Any, build: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, build, args[0])
    row, block = (context.cast(build, args[at], signature.args[at], types.intp) for at in (1, 2))
    row_start = build.mul(row, build.extract_value(array.shape, 1))
    offset = build.add(row_start, build.mul(block, block.type(LANES)))
    return build.bitcast(build.gep(array.data, [offset]), _VECTOR.as_pointer())


def _shuffled(build: Any, vector: Any, picks: list[int]) -> Any:
    return build.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), picks))


def _load(context: Any, build: Any, signature: Any, args: Any) -> Any:
    return build.load(_pointer(context, build, signature, args), align=4)


def _store(context: Any, build: Any, signature: Any, args: Any) -> Any:
    build.store(args[3], _pointer(context, build, signature, args), align=4)
    return context.get_dummy_value()


def _splat(context: Any, build: Any, signature: Any, args: Any) -> Any:
    number = context.cast(build, args[0], signature.args[0], types.float32)
    first = build.insert_element(ir.Constant(_VECTOR, ir.Undefined), number, _INDEX(0))
    return _shuffled(build, first, [0] * LANES)


def _total(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
    vector = args[0]
    for distance in (8, 4, 2, 1):
        partners = _shuffled(build, vector, [at ^ distance for at in range(LANES)])
        vector = build.fadd(vector, partners)
    return build.extract_element(vector, _INDEX(0))


def _inverse_root(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    root = cgutils.get_or_insert_function(build.module, kind, f"llvm.sqrt.v{LANES}f32")
    return build.fdiv(ir.Constant(_VECTOR, [1.0] * LANES), build.call(root, args))


def _define(function: Callable[..., Any], instruction: str) -> None:
    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
        return getattr(build, instruction)(*args, flags=["contract"])

    type_callable(function)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(function, _Lanes, _Lanes)(emit)


lower_builtin(load, types.Array, types.Integer, types.Integer)(_load)
lower_builtin(store, types.Array, types.Integer, types.Integer, _Lanes)(_store)
lower_builtin(splat, types.Number)(_splat)
lower_builtin(total, _Lanes)(_total)
lower_builtin(inverse_root, _Lanes)(_inverse_root)
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
