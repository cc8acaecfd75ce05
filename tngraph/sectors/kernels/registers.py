"""The innermost loop of a product of strided matrices, with a tile held in vector registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tngraph.backends.cpu.registers import I64, Vectors
from tngraph.support.jit import intrinsic

PANEL_BYTES = 48 * 1024
_MOST_WIDE = 4  # vectors


def _most_rows(v: Vectors, wide: int) -> int:
    """As many as leave registers for one row of the right operand."""
    has_spare_registers = v.parts == 1 and v.per_block == _MOST_WIDE and wide < _MOST_WIDE
    return 8 if has_spare_registers else v.most_rows(paired=False)


def _scaled(v: Vectors, vector: Any, factor: Any) -> Any:
    build = v.builder
    if v.parts == 1:
        return build.fmul(vector, v.splat(factor))
    real, imaginary = (v.splat(build.extract_value(factor, part)) for part in (0, 1))
    return v.multiply_add(v.times_i(vector), imaginary, build.fmul(vector, real))


def _write(v: Vectors, places: list[tuple[Any, Any, Any]], adding: Any) -> None:
    """Each place is a vector, its pointer and its mask."""
    with v.builder.if_else(adding) as (then, otherwise):
        with then:
            for vector, pointer, mask in places:
                v.store(v.add(vector, v.load(pointer, mask)), pointer, mask)
        with otherwise:
            for vector, pointer, mask in places:
                v.store(vector, pointer, mask)


def _emit_tile(v: Vectors, rows: int, wide: int, args: Any) -> None:
    _, _, lanes, depth, a, a_row, a_depth, b, b_depth, out, out_row, factor, adding = args
    build, offsets = v.builder, [v.bytes * at for at in range(wide)]
    last = build.sub(build.mul(lanes, I64(v.parts)), I64(v.width * (wide - 1)))
    masks = [None] * (wide - 1) + [v.mask(last)]
    sums = [[cgutils.alloca_once(build, v.type) for _ in range(wide)] for _ in range(rows)]
    for cell in sum(sums, []):
        build.store(v.zero, cell)

    with cgutils.for_range(build, depth) as loop:
        address = build.add(b, build.mul(loop.index, b_depth))
        pointers = [v.pointer(address, v.type, offset) for offset in offsets]
        right = [list(map(v.load, pointers, masks))]
        right += [list(map(v.times_i, right[0]))] if v.parts == 2 else []
        column = build.add(a, build.mul(loop.index, a_depth))
        for row, cells in enumerate(sums):
            address = build.add(column, build.mul(I64(row), a_row))
            for part in range(v.parts):
                left = v.splat(build.load(v.pointer(address, v.real, part * v.bits // 8), align=1))
                for vector, cell in zip(right[part], cells, strict=True):
                    build.store(v.multiply_add(left, vector, build.load(cell)), cell)

    places = []
    for row, cells in enumerate(sums):
        address = build.add(out, build.mul(I64(row), out_row))
        for cell, offset, mask in zip(cells, offsets, masks, strict=True):
            vector = _scaled(v, build.load(cell), factor)
            places.append((vector, v.pointer(address, v.type, offset), mask))
    _write(v, places, adding)


@intrinsic
def tile(
    _typing: Any,
    like: Any,
    rows: Any,
    lanes: Any,
    depth: Any,
    a: Any,
    a_row: Any,
    a_depth: Any,
    b: Any,
    b_depth: Any,
    out: Any,
    out_row: Any,
    factor: Any,
    adding: Any,
) -> Any:
    """out (+)= factor * a @ b, within `tile_shape`. Addresses and strides are in bytes."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> None:
        v = Vectors(build, like)
        reals = build.mul(args[2], I64(v.parts))
        vectors = build.udiv(build.add(reals, I64(v.width - 1)), I64(v.width))
        end = build.append_basic_block()
        switch = build.switch(build.add(build.mul(args[1], I64(_MOST_WIDE)), vectors), end)
        for wide in range(1, v.per_block + 1):
            for height in range(1, _most_rows(v, wide) + 1):
                case = build.append_basic_block()
                switch.add_case(I64(height * _MOST_WIDE + wide), case)
                build.position_at_end(case)
                _emit_tile(v, height, wide, args)
                build.branch(end)
        build.position_at_end(end)

    return types.void(like, *[types.int64] * 10, like.dtype, types.boolean), emit


@intrinsic
def tile_shape(_typing: Any, like: Any) -> Any:
    """A vector's lanes; a tile's most vectors; its most rows with that many, and with fewer."""

    def emit(context: Any, build: Any, signature: Any, _args: Any) -> Any:
        v = Vectors(build, like)
        shape = v.width // v.parts, v.per_block, _most_rows(v, v.per_block), _most_rows(v, 1)
        return context.make_tuple(build, signature.return_type, list(map(I64, shape)))

    return types.UniTuple(types.int64, 4)(like), emit


@intrinsic
def scale_vector(
    _typing: Any, like: Any, lanes: Any, source: Any, target: Any, factor: Any, adding: Any
) -> Any:
    """target (+)= factor * source, for up to one vector of adjacent elements."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> None:
        v = Vectors(build, like)
        _, count, start, end, scale, is_adding = args
        mask = v.mask(build.mul(count, I64(v.parts)))
        vector = _scaled(v, v.load(v.pointer(start, v.type), mask), scale)
        _write(v, [(vector, v.pointer(end, v.type), mask)], is_adding)

    return types.void(like, *[types.int64] * 3, like.dtype, types.boolean), emit


@intrinsic
def panel_space(_typing: Any) -> Any:
    """The address of `PANEL_BYTES` on the caller's stack."""

    def emit(_context: Any, build: Any, _signature: Any, _args: Any) -> Any:
        with build.goto_entry_block():
            space = build.alloca(ir.ArrayType(ir.IntType(8), PANEL_BYTES))
            space.align = 64
        return build.ptrtoint(space, I64)

    return types.int64(), emit
