"""Runs a flow on a back end's fused kernels, in one arena, with layouts chosen over the whole flow.

Each intermediate lies with the indices that are summed soonest outermost, so the steps that read
it find long runs of adjacent elements. The kernels settle the innermost indices.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import Array, Backend, DType
from tngraph.backends.kernels import (
    ALIGNMENT,
    Axes,
    Choice,
    Instruction,
    Kernels,
    Machine,
    Place,
    Request,
    Rescale,
    Strides,
    Tick,
    dense,
)
from tngraph.compiler import buffers
from tngraph.compiler.flow import NONE, Flow, lifetimes
from tngraph.planner.cost import MOVE_SECONDS
from tngraph.planner.problem import volume
from tngraph.support.units import as_float

_ARENA = -1


class _Operand(NamedTuple):
    array: int  # among the call's arrays, or _ARENA
    buffer: int  # its number there
    strides: Strides


class FusedStage:
    """`strides` are those of the input arrays, in elements."""

    def __init__(
        self,
        flow: Flow,
        sizes: Sequence[int],
        backend: Backend,
        dtype: DType,
        kernels: Kernels,
        strides: Sequence[Sequence[int]],
        threads: int,
    ) -> None:
        self.sizes, self.backend, self.dtype = sizes, backend, dtype
        self.kernels, self.threads = kernels, threads
        self.shapes = [tuple(sizes[index] for index in axes) for _, axes in flow.outputs]
        self.report_rows, self.scratch = len(flow.measured), 0
        self.buffers: list[buffers.Buffer] = []
        self.drafts: list[tuple[Any, _Operand, _Operand | None, _Operand, float]] = []

        operands = {}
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
        reader = {
            value: number
            for number, step in reversed(list(enumerate(flow.steps)))
            for value in step[1:]
        }
        for out, a, b in flow.steps:
            array, order = outputs.get(out) or (
                _ARENA,
                sorted(ends[out], key=ends[out].__getitem__),
            )
            kept = tuple(index for index in order if sizes[index] > 1)
            summed_next = frozenset(index for index in kept if ends[out][index] == reader.get(out))
            operands[out] = self._step(
                operands[a], None if b == NONE else operands[b], kept, summed_next, array
            )
            if out in rows:
                elements = volume(kept, sizes)
                self._emit(
                    Rescale(elements, rows[out]),
                    operands[out],
                    None,
                    report,
                    MOVE_SECONDS * as_float(elements),
                )

        self.scratch = -(-self.scratch // ALIGNMENT) * ALIGNMENT
        self.offsets, end = buffers.place(self.buffers, threads * self.scratch)
        self.arena_bytes = end + ALIGNMENT
        results = sum(volume(axes, sizes) for _, axes in flow.outputs)
        self.peak_bytes = self.arena_bytes + results * dtype.itemsize + 24 * self.report_rows

    def __call__(
        self,
        arrays: Sequence[Array],
        spare: buffers.Spare = buffers.BETWEEN_CALLS,
        tick: Tick | None = None,
    ) -> list[Array]:
        backend = self.backend
        with backend.active():
            results = [backend.xp.empty(shape, self.dtype) for shape in self.shapes]
            if self.report_rows:
                results.append(backend.xp.zeros((self.report_rows, 3), np.float64))
            arena = spare.take(self.arena_bytes, backend)
            self._machine([*arrays, *results, arena], tick)
            spare.give_back(arena)
        if self.report_rows:
            results[-1] = backend.to_host(results[-1])
        return results

    @cached_property
    def _machine(self) -> Machine:
        def placed(operand: _Operand) -> Place:
            return Place(
                operand.array, self.offsets[operand.buffer] if operand.array == _ARENA else 0
            )

        instructions = [
            Instruction(method, placed(a), b and placed(b), placed(out), seconds)
            for method, a, b, out, seconds in self.drafts
        ]
        return self.kernels.load(instructions, self.scratch, self.threads)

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
            self.buffers.append(buffers.Buffer(size, len(self.drafts), len(self.drafts)))
        return _Operand(array, len(self.buffers) - 1, dense(choice.out, self.sizes))

    def _emit(
        self, method: Any, a: _Operand, b: _Operand | None, out: _Operand, seconds: float
    ) -> None:
        for operand in (a, b):
            if operand is not None and operand.array == _ARENA:
                size, first, _ = self.buffers[operand.buffer]
                self.buffers[operand.buffer] = buffers.Buffer(size, first, len(self.drafts))
        self.drafts.append((method, a, b, out, seconds))
