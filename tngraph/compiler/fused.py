"""Lowers a flow to a back end's fused kernels, in one arena, with layouts chosen over all of it.

Each intermediate lies with the indices that are summed soonest outermost, so the steps that read
it find long runs of adjacent elements. The kernels settle the innermost indices.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tngraph.backends import DType
from tngraph.backends.kernels import (
    ALIGNMENT,
    REPORT_ROW_BYTES,
    Axes,
    Choice,
    Instruction,
    Kernels,
    Place,
    Request,
    Rescale,
    Strides,
    dense,
)
from tngraph.compiler import arena
from tngraph.compiler.flow import NONE, Flow, lifetimes
from tngraph.planner.cost import MOVE_SECONDS
from tngraph.planner.problem import volume
from tngraph.support.units import as_float

_ARENA = -1


@dataclass(eq=False)
class FusedInstructions:
    steps: list[Instruction]
    output_shapes: list[tuple[int, ...]]
    report_rows: int
    threads: int
    scratch_bytes: int  # for each thread, at the start of the arena
    arena_bytes: int
    peak_bytes: int
    seconds: float


class _Operand(NamedTuple):
    array: int  # among the call's arrays, or _ARENA
    buffer: int  # its number there
    strides: Strides


class _Draft(NamedTuple):
    """An instruction whose buffers have no place yet."""

    method: Any
    a: _Operand
    b: _Operand | None
    out: _Operand
    seconds: float


def lower(
    flow: Flow,
    sizes: Sequence[int],
    dtype: DType,
    kernels: Kernels,
    strides: Sequence[Sequence[int]],
    threads: int,
) -> FusedInstructions:
    """`strides` are those of the input arrays, in elements."""
    lowering = _Lowering(sizes, dtype, kernels)
    lowering.add_flow(flow, strides)
    scratch = -(-lowering.scratch // ALIGNMENT) * ALIGNMENT
    offsets, end = arena.place(lowering.buffers, threads * scratch)

    def placed(operand: _Operand) -> Place:
        return Place(operand.array, offsets[operand.buffer] if operand.array == _ARENA else 0)

    steps = [
        Instruction(method, placed(a), b and placed(b), placed(out), seconds)
        for method, a, b, out, seconds in lowering.drafts
    ]
    results = dtype.itemsize * sum(volume(axes, sizes) for _, axes in flow.outputs)
    return FusedInstructions(
        steps,
        output_shapes=[tuple(sizes[index] for index in axes) for _, axes in flow.outputs],
        report_rows=len(flow.measured),
        threads=threads,
        scratch_bytes=scratch,
        arena_bytes=end + ALIGNMENT,
        peak_bytes=end + ALIGNMENT + results + REPORT_ROW_BYTES * len(flow.measured),
        seconds=sum(step.seconds for step in steps),
    )


class _Lowering:
    def __init__(self, sizes: Sequence[int], dtype: DType, kernels: Kernels) -> None:
        self.sizes, self.dtype, self.kernels, self.scratch = sizes, dtype, kernels, 0
        self.buffers: list[arena.Buffer] = []
        self.drafts: list[_Draft] = []

    def add_flow(self, flow: Flow, strides: Sequence[Sequence[int]]) -> None:
        """A call's arrays are the inputs, the outputs, and then the report of rescalings."""
        sizes, operands = self.sizes, {}
        for at, ((value, axes), steps) in enumerate(zip(flow.inputs, strides, strict=True)):
            lying: dict[int, int] = {}
            for index, step in zip(axes, steps, strict=True):
                if sizes[index] > 1:
                    lying[index] = lying.get(index, 0) + step  # a repeated index walks a diagonal
            operands[value] = _Operand(at, 0, lying)
        outputs = {
            value: (at, axes) for at, (value, axes) in enumerate(flow.outputs, len(operands))
        }
        report = _Operand(len(operands) + len(outputs), 0, {})
        rows = {value: row for row, value in enumerate(flow.measured)}
        ends = lifetimes(flow)
        first_reader = {
            value: number
            for number, step in reversed(list(enumerate(flow.steps)))
            for value in step[1:]
        }
        for out, a, b in flow.steps:
            end = ends[out]
            array, order = outputs.get(out) or (_ARENA, sorted(end, key=end.__getitem__))
            kept = tuple(index for index in order if sizes[index] > 1)
            summed_next = frozenset(index for index in kept if end[index] == first_reader.get(out))
            other = None if b == NONE else operands[b]
            operands[out] = self._step(operands[a], other, kept, summed_next, array)
            if out in rows:
                elements = volume(kept, sizes)
                seconds = MOVE_SECONDS * as_float(elements)
                self._emit(Rescale(elements, rows[out]), operands[out], None, report, seconds)

    def _step(
        self,
        a: _Operand,
        b: _Operand | None,
        kept: Axes,
        summed_next: frozenset[int],
        array: int,
        fixed: bool = False,
    ) -> _Operand:
        fixed = fixed or array != _ARENA
        choice = self.kernels.choose(
            Request(self.sizes, a.strides, b and b.strides, kept, summed_next, fixed)
        )
        if choice.reorder_a is not None:
            a = self._step(a, None, choice.reorder_a, frozenset(), _ARENA, fixed=True)
        if b is not None and choice.reorder_b is not None:
            b = self._step(b, None, choice.reorder_b, frozenset(), _ARENA, fixed=True)
        direct = not fixed or choice.out == kept
        out = self._result(choice, array if direct else _ARENA)
        self._emit(choice.method, a, b, out, choice.seconds)
        return out if direct else self._step(out, None, kept, summed_next, array, fixed=True)

    def _result(self, choice: Choice, array: int) -> _Operand:
        self.scratch = max(self.scratch, choice.scratch)
        if array == _ARENA:
            size = -(-volume(choice.out, self.sizes) * self.dtype.itemsize // 64) * 64
            self.buffers.append(arena.Buffer(size, len(self.drafts), len(self.drafts)))
        return _Operand(array, len(self.buffers) - 1, dense(choice.out, self.sizes))

    def _emit(
        self, method: Any, a: _Operand, b: _Operand | None, out: _Operand, seconds: float
    ) -> None:
        for operand in (a, b):
            if operand is not None and operand.array == _ARENA:
                size, first, _ = self.buffers[operand.buffer]
                self.buffers[operand.buffer] = arena.Buffer(size, first, len(self.drafts))
        self.drafts.append(_Draft(method, a, b, out, seconds))
