"""The innermost loop: a block of rows and lanes that is held in vector registers.

It is written with Numba's intrinsics, since no compiler keeps such a block in registers unasked.
LLVM maps the vectors to whatever the CPU has.
"""

from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from tngraph.backends.cpu.tiling import BROADCAST, REDUCED
from tngraph.support.jit import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()


@cache
def _registers() -> tuple[int, int]:
    """The bytes in a vector, and how many vectors a block is wide."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512f" in features:
        return 64, 4
    return (32, 2) if "+avx" in features else (16, 4 if triple.startswith(("aarch", "arm")) else 2)


class Vectors:
    """Emits vector arithmetic for the dtype of `like`."""

    def __init__(self, builder: Any, like: Any, max_plus: bool = False) -> None:
        self.builder, self.max_plus = builder, max_plus
        self.parts = 2 if isinstance(like.dtype, types.Complex) else 1
        self.bits = like.dtype.bitwidth // self.parts
        self.real = ir.DoubleType() if self.bits == 64 else ir.FloatType()
        self.bytes, self.per_block = _registers()
        self.width = self.bytes * 8 // self.bits
        self.type = ir.VectorType(self.real, self.width)
        self.zero = ir.Constant(self.type, [float("-inf") if self.max_plus else 0.0] * self.width)

    def most_rows(self, paired: bool) -> int:
        return 4 if paired or self.parts == 2 else 6

    def pointer(self, address: Any, kind: Any, offset: Any = 0) -> Any:
        offset = I64(offset) if isinstance(offset, int) else offset
        start = self.builder.gep(self.builder.inttoptr(address, _BYTES), [offset])
        return self.builder.bitcast(start, kind.as_pointer())

    def entry(self, table: Any, at: Any) -> Any:
        return self.builder.load(self.builder.gep(self.pointer(table, I64), [at]))

    def call(self, name: str, returns: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def shuffle(self, vector: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(
            vector, vector, ir.Constant(ir.VectorType(I32, len(picks)), picks)
        )

    def splat(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self.width), ir.Undefined)
        return self.shuffle(self.builder.insert_element(empty, scalar, I32(0)), [0] * self.width)

    def mask(self, reals: Any) -> Any:
        places = ir.Constant(ir.VectorType(I32, self.width), list(range(self.width)))
        return self.builder.icmp_signed("<", places, self.splat(self.builder.trunc(reals, I32)))

    def load(self, pointer: Any, mask: Any) -> Any:
        if mask is None:
            return self.builder.load(pointer, align=1)
        return self.call(
            f"llvm.masked.load.v{self.width}f{self.bits}.p0",
            self.type,
            pointer,
            I32(1),
            mask,
            self.zero,
        )

    def store(self, vector: Any, pointer: Any, mask: Any) -> None:
        if mask is None:
            self.builder.store(vector, pointer, align=1)
        else:
            self.call(
                f"llvm.masked.store.v{self.width}f{self.bits}.p0",
                ir.VoidType(),
                vector,
                pointer,
                I32(1),
                mask,
            )

    def add(self, x: Any, y: Any) -> Any:
        if self.max_plus:
            return self.builder.select(self.builder.fcmp_ordered(">", x, y), x, y)
        return self.builder.fadd(x, y)

    def multiply_add(self, x: Any, y: Any, total: Any) -> Any:
        if self.max_plus:
            return self.add(self.builder.fadd(x, y), total)
        return self.call(f"llvm.fmuladd.v{self.width}f{self.bits}", self.type, x, y, total)

    def times_i(self, vector: Any) -> Any:
        swapped = self.shuffle(vector, [at ^ 1 for at in range(self.width)])
        return self.builder.fmul(swapped, ir.Constant(self.type, [-1.0, 1.0] * (self.width // 2)))

    def part(self, vector: Any, which: int) -> Any:
        """Each entry's real or imaginary part, in both of its places."""
        if self.parts == 1:
            return vector
        return self.shuffle(vector, [at & ~1 | which for at in range(self.width)])

    def across(self, vector: Any) -> Any:
        """The sum of a vector's entries, in every place."""
        distance = self.width // 2
        while distance >= self.parts:
            vector = self.add(
                vector, self.shuffle(vector, [at ^ distance for at in range(self.width)])
            )
            distance //= 2
        return vector


def _emit_block(v: Vectors, paired: bool, rows: int, wide: int, masked: bool, args: Any) -> None:
    mode, _, lanes, depth, a, a_rows, a_depth, b, b_depth, out, out_rows, adding = args
    build, lane_offsets = v.builder, [v.bytes * at for at in range(wide)]
    last = build.sub(build.mul(lanes, I64(v.parts)), I64(v.width * (wide - 1)))
    masks = [None] * (wide - 1) + [v.mask(last) if masked else None]
    starts = [build.add(a, v.entry(a_rows, I64(row))) for row in range(rows)]
    sums = [[cgutils.alloca_once(build, v.type) for _ in range(wide)] for _ in range(rows)]
    for row, cells in enumerate(sums):
        for cell, offset in zip(cells, lane_offsets, strict=True):
            build.store(v.zero, cell)
            ahead = v.pointer(build.add(out, v.entry(out_rows, I64(row))), ir.IntType(8), offset)
            v.call("llvm.prefetch.p0", ir.VoidType(), ahead, I32(1), I32(3), I32(1))

    def vectors_at(address: Any) -> list[Any]:
        return [
            v.load(v.pointer(address, v.type, offset), mask)
            for offset, mask in zip(lane_offsets, masks, strict=True)
        ]

    with cgutils.for_range(build, depth) as loop:
        right = [vectors_at(build.add(b, v.entry(b_depth, loop.index)))]
        right += [[v.times_i(vector) for vector in right[0]]] if v.parts == 2 else []
        step = v.entry(a_depth, loop.index)
        for start, cells in zip(starts, sums, strict=True):
            address = build.add(start, step)
            lying = vectors_at(address) if paired else []
            for which in range(v.parts):
                left = [v.part(vector, which) for vector in lying] or [
                    v.splat(build.load(v.pointer(address, v.real, which * v.bits // 8), align=1))
                ] * wide
                for x, y, cell in zip(left, right[which], cells, strict=True):
                    build.store(v.multiply_add(x, y, build.load(cell)), cell)

    def write(reduced: bool, added: bool) -> None:
        for row, cells in enumerate(sums):
            address = build.add(out, v.entry(out_rows, I64(row)))
            values = [build.load(cell) for cell in cells]
            while reduced and len(values) > 1:
                values.append(v.add(values.pop(), values.pop()))
            if reduced:
                one = v.shuffle(v.across(values[0]), list(range(v.parts)))
                pointer = v.pointer(address, one.type)
                v.store(v.add(one, v.load(pointer, None)) if added else one, pointer, None)
                continue
            for value, offset, mask in zip(values, lane_offsets, masks, strict=True):
                pointer = v.pointer(address, v.type, offset)
                v.store(v.add(value, v.load(pointer, mask)) if added else value, pointer, mask)

    for reduced in (False, True) if paired else (False,):
        summing = build.icmp_signed("==" if reduced else "!=", mode, I64(REDUCED))
        for added in (False, True):
            wanted = build.icmp_signed("!=" if added else "==", adding, I64(0))
            with build.if_then(build.and_(summing, wanted)):
                write(reduced, added)


@intrinsic
def block(
    _typing: Any,
    max_plus: Any,
    like: Any,
    mode: Any,
    rows: Any,
    lanes: Any,
    depth: Any,
    a: Any,
    a_rows: Any,
    a_depth: Any,
    b: Any,
    b_depth: Any,
    out: Any,
    out_rows: Any,
    adding: Any,
) -> Any:
    """One block. Operands are addresses, each with the addresses of its tables of byte offsets."""

    def emit(_context: Any, build: Any, _signature: Any, arguments: Any) -> None:
        v, args = Vectors(build, like, max_plus != types.none), arguments[2:]
        reals = build.mul(args[2], I64(v.parts))
        # 0 for a full block, else the number of vectors, of which the last is masked.
        form = build.select(
            build.icmp_signed("==", reals, I64(v.width * v.per_block)),
            I64(0),
            build.udiv(build.add(reals, I64(v.width - 1)), I64(v.width)),
        )
        pairing = build.zext(build.icmp_signed("!=", args[0], I64(BROADCAST)), I64)
        key = build.add(build.mul(build.add(build.mul(args[1], I64(5)), form), I64(2)), pairing)
        end = build.append_basic_block()
        switch = build.switch(key, end)
        for paired in (False, True):
            for height in range(1, v.most_rows(paired) + 1):
                for wide in range(v.per_block + 1):
                    case = build.append_basic_block()
                    switch.add_case(I64((height * 5 + wide) * 2 + paired), case)
                    build.position_at_end(case)
                    _emit_block(v, paired, height, wide or v.per_block, wide > 0, args)
                    build.branch(end)
        build.position_at_end(end)

    return types.void(max_plus, like, *[types.int64] * 12), emit


@intrinsic
def block_shape(_typing: Any, like: Any) -> Any:
    """A block's most lanes, its most rows when broadcast and when paired, and a vector's lanes."""

    def emit(context: Any, build: Any, signature: Any, _arguments: Any) -> Any:
        v = Vectors(build, like)
        lanes = v.width // v.parts
        shape = lanes * v.per_block, v.most_rows(False), v.most_rows(True), lanes
        return context.make_tuple(build, signature.return_type, [I64(n) for n in shape])

    return types.UniTuple(types.int64, 4)(like), emit


@intrinsic
def copy_vector(_typing: Any, like: Any, source: Any, target: Any, lanes: Any) -> Any:
    """Copy up to one vector of adjacent elements."""

    def emit(_context: Any, build: Any, _signature: Any, args: Any) -> None:
        v = Vectors(build, like)
        mask = v.mask(build.mul(args[3], I64(v.parts)))
        v.store(v.load(v.pointer(args[1], v.type), mask), v.pointer(args[2], v.type), mask)

    return types.void(like, types.int64, types.int64, types.int64), emit
