"""Raw memory and atomic counters for compiled code."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tngraph.support.jit import intrinsic

_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def _element(context: Any, build: Any, like: Any, address: Any, at: Any) -> Any:
    kind = context.get_data_type(like.dtype)
    return build.gep(build.inttoptr(address, kind.as_pointer()), [at])


@intrinsic
def peek(_typing: Any, like: Any, address: Any, at: Any) -> Any:
    """The element `at` places after an address, of the dtype of `like`."""

    def emit(context: Any, build: Any, _signature: Any, args: Any) -> Any:
        return build.load(_element(context, build, like, args[1], args[2]), align=1)

    return like.dtype(like, types.int64, types.int64), emit


@intrinsic
def poke(_typing: Any, like: Any, address: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, build: Any, _signature: Any, args: Any) -> None:
        build.store(args[3], _element(context, build, like, args[1], args[2]), align=1)

    return types.void(like, types.int64, types.int64, like.dtype), emit


@intrinsic
def item_bytes(_typing: Any, like: Any) -> Any:
    """The item size, as a constant."""
    return types.int64(like), lambda *_: ir.IntType(64)(like.dtype.bitwidth // 8)


@intrinsic
def atomic_add(_typing: Any, address: Any, amount: Any) -> Any:
    """Add to a 64-bit counter that threads share. Returns its earlier value."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
        pointer = build.inttoptr(args[0], ir.IntType(64).as_pointer())
        return build.atomic_rmw("add", pointer, args[1], "acq_rel")

    return types.int64(types.int64, types.int64), emit


@intrinsic
def atomic_read(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
        return build.load_atomic(build.inttoptr(args[0], ir.IntType(64).as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def yield_core(_typing: Any) -> Any:
    def emit(_context: Any, build: Any, _signature: Any, _args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        build.call(cgutils.get_or_insert_function(build.module, kind, _YIELD), [])

    return types.void(), emit
