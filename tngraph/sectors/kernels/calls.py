"""Calls by address, so that a function is compiled once, and any thread can be handed any task."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tngraph.support.jit import intrinsic

I64 = ir.IntType(64)


@intrinsic
def entry_of(typing: Any, function: Any, arguments: Any) -> Any:
    """The address of `function(arguments, task, worker)`, for a tuple of this type. Whoever calls
    it gives the tuple by `address_of`."""
    signature = function.get_call_type(typing, (arguments, types.int64, types.int64), {})
    compiled = function.dispatcher.overloads[signature.args]

    def emit(context: Any, build: Any, _signature: Any, _args: Any) -> Any:
        name = build.module.get_unique_name(f"entry.{compiled.fndesc.mangled_name}")
        entry = ir.Function(build.module, ir.FunctionType(ir.VoidType(), [I64] * 3), name)
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        address, task, worker = entry.args
        given = inner.load(inner.inttoptr(address, context.get_value_type(arguments).as_pointer()))
        context.call_internal_no_propagate(inner, compiled.fndesc, signature, [given, task, worker])
        inner.ret_void()
        context.add_linking_libs([compiled.library])
        return build.ptrtoint(entry, I64)

    return types.int64(function, arguments), emit


@intrinsic
def address_of(_typing: Any, value: Any) -> Any:
    """Of a copy on the caller's stack."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> Any:
        return build.ptrtoint(cgutils.alloca_once_value(build, args[0]), I64)

    return types.int64(types.unliteral(value)), emit


@intrinsic
def keep(_typing: Any, value: Any) -> Any:
    """Numba frees an array after its last use, and cannot see the uses of its address."""
    return types.void(value), lambda *_: None


@intrinsic
def call(_typing: Any, address: Any, arguments: Any) -> Any:
    """A C function that returns nothing, with a tuple of 64-bit integers or addresses."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I64] * len(arguments))
        build.call(build.inttoptr(args[0], kind.as_pointer()), cgutils.unpack_tuple(build, args[1]))

    return types.void(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic
def start_of(_typing: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def emit(context: Any, build: Any, _signature: Any, args: Any) -> Any:
        return build.ptrtoint(context.make_array(array)(context, build, args[0]).data, I64)

    return types.int64(array), emit


@intrinsic
def atomic_write(_typing: Any, address: Any, value: Any) -> Any:
    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> None:
        build.atomic_rmw("xchg", build.inttoptr(args[0], I64.as_pointer()), args[1], "acq_rel")

    return types.void(types.int64, types.int64), emit
