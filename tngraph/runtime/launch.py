"""Carries out one list of instructions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Protocol

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, blas, ranges
from tngraph.backends.kernels import Launcher, Tick
from tngraph.compiler.eager import (
    Conversion,
    DeepProduct,
    EagerInstructions,
    LongProduct,
    Operation,
    Reduction,
    Shape,
)
from tngraph.compiler.executable import Instructions, Target
from tngraph.compiler.fused import FusedInstructions
from tngraph.runtime.cache import cached
from tngraph.runtime.memory import BETWEEN_CALLS, Arenas
from tngraph.support.blas_threads import serial_blas


class Launch(Protocol):
    def __call__(
        self, arrays: Sequence[Array], arenas: Arenas = ..., tick: Tick | None = ...
    ) -> list[Array]:
        """The outputs, and last the report of the rescalings if there are any."""


def load(
    instructions: Instructions,
    target: Target,
    one_blas_thread: bool = False,
    conversions: Mapping[int, Callable[[Array], Array]] | None = None,
) -> Launch:
    """`conversions` are for the eager instructions that ask for them."""
    backend = target.backend
    if isinstance(instructions, FusedInstructions):
        launcher = cached(
            instructions, len(instructions.steps), partial(_launcher, instructions, target)
        )
        return partial(_run_fused, instructions, launcher, backend, target.dtype)
    operations = dict(_products(backend))
    for value, convert in conversions.items() if conversions else ():
        operations[Conversion(value)] = partial(_of_first, convert)
    launch = partial(_run_eager, instructions, instructions.shapes, operations, backend)
    if one_blas_thread:
        return partial(_run_within, lambda: serial_blas, launch)
    return _on_device(launch, backend)


def load_resized(instructions: EagerInstructions, shapes: list[Shape], backend: Backend) -> Launch:
    """The same steps, with another table of shapes."""
    launch = partial(_run_eager, instructions, shapes, _products(backend), backend)
    return _on_device(launch, backend)


@cache
def _products(backend: Backend) -> Mapping[Operation, Callable[[Array, Array], Array]]:
    return {"dot": backend.dot, "matmul": backend.matmul, "multiply": backend.multiply}


def _on_device(launch: Launch, backend: Backend) -> Launch:
    return launch if backend is HOST else partial(_run_within, backend.active, launch)


def _of_first(function: Callable[[Array], Array], first: Array, _: Array) -> Array:
    return function(first)


def _run_within(context: Callable[[], Any], launch: Launch, *arguments: Any) -> list[Array]:
    with context():
        return launch(*arguments)


def _launcher(instructions: FusedInstructions, target: Target) -> Launcher:
    kernels = target.backend.kernels(target.dtype)
    assert kernels is not None
    with target.backend.active():
        return kernels.load(instructions.steps, instructions.scratch_bytes, instructions.threads)


def _run_fused(
    instructions: FusedInstructions,
    launcher: Launcher,
    backend: Backend,
    dtype: DType,
    arrays: Sequence[Array],
    arenas: Arenas = BETWEEN_CALLS,
    tick: Tick | None = None,
) -> list[Array]:
    with backend.active():
        results = [backend.xp.empty(shape, dtype) for shape in instructions.output_shapes]
        if instructions.report_rows:
            results.append(backend.xp.zeros((instructions.report_rows, 3), np.float64))
        arena = arenas.take(instructions.arena_bytes, backend)
        launcher([*arrays, *results, arena], tick)
        arenas.give_back(arena)
    if instructions.report_rows:
        results[-1] = backend.to_host(results[-1])
    return results


def _run_eager(
    instructions: EagerInstructions,
    shapes: Sequence[Shape],
    operations: Mapping[Operation, Callable[[Array, Array], Array]],
    backend: Backend,
    arrays: Sequence[Array],
    _arenas: Arenas = BETWEEN_CALLS,
    tick: Tick | None = None,
) -> list[Array]:
    """The views are spelled out, since a call for each would cost as much as a small product."""
    slots, transpose = [*arrays], backend.transpose
    report: Any = np.empty((instructions.report_rows, 3)) if instructions.report_rows else None
    for step in instructions.steps:
        x, y = slots[step.left], slots[step.right]
        if (view := step.left_view) is not None:
            if view.first_shape is not None:
                x = x.reshape(shapes[view.first_shape])
            if view.order is not None:
                x = transpose(x, view.order)
                if view.last_shape is not None:
                    x = x.reshape(shapes[view.last_shape])
        if (view := step.right_view) is not None:
            if view.first_shape is not None:
                y = y.reshape(shapes[view.first_shape])
            if view.order is not None:
                y = transpose(y, view.order)
                if view.last_shape is not None:
                    y = y.reshape(shapes[view.last_shape])
        operation = operations.get(step.operation)
        x = operation(x, y) if operation else _compound(step.operation, x, y, backend)
        y = None  # so that a freed operand is not held
        for slot in step.freed:
            slots[slot] = None
        if step.report_row is not None:
            x, report[step.report_row] = ranges.rescaled(x, backend)
        slots.append(x)
        if tick is not None:
            tick(1 / len(instructions.steps))
    results = []
    for slot, view in instructions.outputs:
        x = slots[slot]
        if view is not None:
            if view.first_shape is not None:
                x = x.reshape(shapes[view.first_shape])
            if view.order is not None:
                x = transpose(x, view.order)
        results.append(x)
    return results if report is None else [*results, report]


def _compound(operation: Operation, x: Array, y: Array, backend: Backend) -> Array:
    if isinstance(operation, Reduction):
        for axes in operation.diagonals:
            x = backend.xp.diagonal(x, 0, *axes)
        return backend.copy(backend.sum(x, operation.summed) if operation.summed else x)
    if isinstance(operation, DeepProduct):
        dtype, total = backend.dtype(x), 0
        for start in range(0, x.shape[-1], operation.depth):
            block = slice(start, start + operation.depth)
            part = backend.matmul(x[..., block], y[..., block, :])
            total = total + backend.cast(part, np.promote_types(dtype, np.float64))
        return backend.cast(total, dtype)
    assert isinstance(operation, LongProduct)
    result = None
    for in_x, in_y, in_result in blas.blocks(x.shape, y.shape, operation.parts):
        part = backend.matmul(x[in_x], y[in_y])
        if result is None:
            stack = max(x.shape[:-2], y.shape[:-2], key=len)
            result = backend.zeros_beside(part, (*stack, x.shape[-2], y.shape[-1]))
        result[in_result] = part
    return result
