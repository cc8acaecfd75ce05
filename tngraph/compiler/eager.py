"""Lowers a flow to a back end's own operations: reshape, transpose and matrix product.

These need nothing loaded or compiled, so they serve small jobs, and any back end or dtype.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from tngraph.backends import Backend, DType, blas, ranges, semirings
from tngraph.backends.kernels import Axes
from tngraph.compiler.flow import NONE, Flow
from tngraph.planner.cost import MOVE_SECONDS, MULTIPLY_SECONDS
from tngraph.planner.problem import Legs, volume
from tngraph.support.units import as_float

Shape = tuple[int, ...]
CALL_SECONDS, _WRITE_SECONDS, _COPY_SECONDS, _STACKED_SECONDS = 1.5e-6, 6e-10, 2e-9, 8e-8
_WITHOUT_BLAS = 50.0  # the cost of a multiplication in the dtypes that BLAS lacks
DEEP, _DEPTH_BLOCK, _NARROW = 2**16, 2**13, 2**16  # terms; terms; entries of a result
_LARGE = 4096  # elements, from which avoiding a copy repays the thought
_UFUNC_BUFFERS = 2 * 8192  # elements that NumPy may borrow to broadcast


@dataclass(slots=True)
class View:
    """A reshape, a transpose and another reshape, each unless None.

    A shape is a place in a table, so that the same steps can run on other sizes.
    """

    first_shape: int | None
    order: Shape | None = None
    last_shape: int | None = None


class Reduction(NamedTuple):
    """Take the diagonals of these pairs of axes, each to the last place, and sum these axes."""

    diagonals: tuple[tuple[int, int], ...]
    summed: Shape


class LongProduct(NamedTuple):
    """A matrix product in several calls, between which Ctrl-C is heard."""

    parts: int


class DeepProduct(NamedTuple):
    """A matrix product summed in blocks of its depth, since one running sum in single precision
    stops growing at 2**24 terms, and loses digits long before."""

    depth: int


@dataclass(frozen=True)
class Conversion:
    """Copy an input value as the run says: just before its first use, so that few are held."""

    value: int


Operation = (
    Literal["dot", "matmul", "multiply"] | Reduction | LongProduct | DeepProduct | Conversion
)


@dataclass(slots=True)
class EagerStep:
    """The inputs fill the first slots, and each step's result the next one."""

    operation: Operation
    left: int
    left_view: View | None
    right: int
    right_view: View | None
    freed: Sequence[int] = ()
    report_row: int | None = None  # if the result is to be rescaled


@dataclass(eq=False)
class EagerInstructions:
    steps: list[EagerStep]
    outputs: list[tuple[int, View | None]]
    shapes: list[Shape]  # of the views
    report_rows: int
    peak_bytes: int
    seconds: float
    fused_seconds: float  # of the same steps in the planner's model, which is of the fused kernels
    heaviest: int  # the multiplications of a step


@dataclass(slots=True)
class _Held:
    """A value's array."""

    slot: int
    axes: Axes  # its indices as they lie
    shape: Shape  # which the array happens to have
    elements: int


def lower(
    flow: Flow,
    sizes: Sequence[int],
    backend: Backend,
    dtype: DType,
    strided: Collection[int],
    converted: Collection[int] = (),
) -> EagerInstructions:
    """`strided` are the positions of inputs that may not be contiguous, and `converted` values."""
    lowering, held = _Lowering(sizes, backend, dtype, strided), dict[int, _Held]()
    for slot, (value, axes) in enumerate(flow.inputs):
        shape = tuple([sizes[index] for index in axes])
        if 1 in shape:
            axes = tuple([index for index in axes if sizes[index] > 1])
        held[value] = _Held(slot, axes, shape, math.prod(shape))
    last_reader = {value: out for out, a, b in flow.steps for value in (a, b)}
    last_reader.update([(value, NONE) for value, _ in flow.outputs])
    rows = {value: row for row, value in enumerate(flow.measured)}
    steps, inputs = list[EagerStep](), len(flow.inputs)
    live = peak = written = copied = moved = 0
    waiting = set(converted)
    for out, a, b in flow.steps:
        for value in sorted(waiting.intersection((a, b))) if waiting else ():
            waiting.remove(value)
            given = held[value]
            held[value] = replace(given, slot=inputs + len(steps))
            steps.append(EagerStep(Conversion(value), given.slot, None, given.slot, None))
            live, copied = live + given.elements, copied + given.elements
            peak = max(peak, live + backend.temporaries * given.elements)
        lowering.copied, kept, reader = 0, flow.legs[out], last_reader[out]
        if b == NONE:
            step, axes, shape = lowering.sum(held[a], kept)
        else:
            lasting = kept if reader == NONE else flow.legs[reader]
            step, axes, shape = lowering.product(held[a], held[b], kept, lasting)
        size = math.prod(shape)
        held[out] = _Held(inputs + len(steps), axes, shape, size)
        steps.append(step)
        workspace = lowering.copied + backend.temporaries * size
        if out in rows:
            step.report_row, workspace = rows[out], max(workspace, ranges.workspace(size))
        live += size
        peak = max(peak, live + workspace)
        step.freed = freed = []
        for value in (a,) if b == NONE else (a, b):
            operand = held[value]
            moved += operand.elements
            if last_reader[value] == out and operand.slot >= inputs:
                freed.append(operand.slot)
                live -= operand.elements
        written, copied = written + size, copied + lowering.copied
    moving = _WRITE_SECONDS * as_float(written) + _COPY_SECONDS * as_float(copied)
    arithmetic = MULTIPLY_SECONDS * as_float(lowering.multiplications)
    return EagerInstructions(
        steps,
        outputs=[lowering.output(held[value], axes) for value, axes in flow.outputs],
        shapes=lowering.shapes,
        report_rows=len(rows),
        peak_bytes=peak * dtype.itemsize,
        seconds=CALL_SECONDS * len(steps) + moving + lowering.seconds,
        fused_seconds=arithmetic + MOVE_SECONDS * as_float(moved + written),
        heaviest=lowering.heaviest,
    )


def multiply_seconds(backend: Backend, dtype: DType) -> float:
    """Of one multiplication in a large matrix product."""
    slowness = 1.0 if dtype.char in "fdFD" or dtype.names else _WITHOUT_BLAS
    return MULTIPLY_SECONDS * backend.eager_cost * slowness


_Lowered = tuple[EagerStep, Axes, Shape]
"""A step, and its result's indices and shape."""


class _Lowering:
    """Lowers one step at a time, and adds up what they cost."""

    def __init__(
        self, sizes: Sequence[int], backend: Backend, dtype: DType, strided: Collection[int]
    ) -> None:
        self.sizes, self.backend, self.strided = sizes, backend, strided
        self.is_single = dtype.char in "fF"
        self.multiply_seconds = multiply_seconds(backend, dtype)
        self.seconds, self.multiplications, self.heaviest = 0.0, 0, 0
        self.copied = 0  # elements of workspace, in the present step
        self.shapes: list[Shape] = []

    def _listed(self, shape: Shape) -> int:
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def _reshape(self, held: _Held, shape: Shape) -> int | None:
        return None if held.shape == shape else self._listed(shape)

    def output(self, held: _Held, wanted: Axes) -> tuple[int, View | None]:
        axes = held.axes
        if len(axes) < len(wanted):
            axes = (*axes, *[index for index in wanted if index not in axes])
        order = None if axes == wanted else tuple(map(axes.index, wanted))
        shape = tuple([self.sizes[index] for index in axes])
        if shape == held.shape:
            return held.slot, None if order is None else View(None, order)
        return held.slot, View(self._listed(shape), order)

    def product(self, large: _Held, small: _Held, kept: Legs, lasting: Legs) -> _Lowered:
        """`lasting` are the indices that the step which reads the result will keep."""
        if large.elements < small.elements:
            large, small = small, large
        sizes, axes, others = self.sizes, large.axes, small.axes
        own = tuple([index for index in axes if index not in others])
        new = tuple([index for index in others if index not in axes])
        summed = tuple([index for index in axes if index not in kept])
        columns, depth = volume(new, sizes), volume(summed, sizes)
        work = large.elements * columns
        narrowness = min(1 + 48 / min(columns, depth), 4)  # BLAS is far from its best on those
        seconds = self.multiply_seconds * narrowness * as_float(work)
        self.seconds += seconds
        self.multiplications += work
        self.heaviest = max(self.heaviest, work)
        if self.backend.temporaries:
            self.copied += self.backend.temporaries * min(work, semirings.BLOCK)
        if not summed:
            self.copied += min(2 * work, _UFUNC_BUFFERS)
            new_last = large.elements < _LARGE and _better(axes + new, new + axes, lasting)
            return self._broadcast(large, small, new, new_last)
        batch: Axes = ()
        if len(own) + len(summed) < len(axes):
            batch = tuple([index for index in axes if index in others and index in kept])
        left, right, rows = large, small, volume(own, sizes)
        if large.elements >= _LARGE:
            start = axes.index(summed[0])
            before, after = axes[:start], axes[start + len(summed) :]
            in_the_middle = before and not batch and before + after == own
            if in_the_middle and (width := volume(after, sizes)) >= max(16, columns):
                # One product to each leading entry needs no copy.
                stack = volume(before, sizes)
                left_view = self._view(small, (new, summed), (columns, depth))
                right_view = self._view(large, (before, summed, after), (stack, depth, width))
                step = EagerStep("matmul", small.slot, left_view, large.slot, right_view)
                return self._timed(
                    step, before + new + after, (stack, columns, width), depth, seconds
                )
            if _better(new + own, own + new, lasting):
                left, right, own, new, rows, columns = small, large, new, own, columns, rows
        if batch:
            stack = volume(batch, sizes)
            left_view = self._view(left, (batch, own, summed), (stack, rows, depth))
            right_view = self._view(right, (batch, summed, new), (stack, depth, columns))
            step = EagerStep("matmul", left.slot, left_view, right.slot, right_view)
            return self._timed(step, batch + own + new, (stack, rows, columns), depth, seconds)
        left_view = self._view(left, (own, summed), (rows, depth))
        right_view = self._view(right, (summed, new), (depth, columns))
        step = EagerStep("dot", left.slot, left_view, right.slot, right_view)
        return self._timed(step, own + new, (rows, columns), depth, seconds)

    def _timed(
        self, step: EagerStep, axes: Axes, shape: Shape, depth: int, seconds: float
    ) -> _Lowered:
        """Charge a matrix product for its stack, and cut it up if it is deep or long."""
        if len(shape) == 3:
            self.seconds += _STACKED_SECONDS * as_float(shape[0])
        if self.is_single and depth > DEEP and shape[-2] * shape[-1] < _NARROW:
            step.operation = DeepProduct(_DEPTH_BLOCK)  # BLAS sums a wider one in blocks itself
            self.copied += 5 * math.prod(shape)
        elif seconds > 2 * blas.LONGEST_CALL and self.backend.speedup == 1:
            step.operation = LongProduct(math.ceil(seconds / blas.LONGEST_CALL))
            self.copied += 2 * math.prod(shape) // step.operation.parts
        return step, axes, shape

    def _view(self, held: _Held, groups: Sequence[Axes], shape: Shape) -> View | None:
        """The value in this shape, which has one axis to each group of its indices."""
        axes, wanted = held.axes, sum(groups, ())
        if wanted == axes:
            self.copied += held.elements * (held.slot in self.strided)
            return None if held.shape == shape else View(self._listed(shape))
        if len(groups) <= 3 and (*sum(groups[:-2], ()), *groups[-1], *groups[-2]) == axes:
            self.copied += held.elements * (held.slot in self.strided)
            turned = (*shape[:-2], shape[-1], shape[-2])  # BLAS reads a transpose as it lies
            order: Shape = (0, 2, 1) if len(groups) == 3 else (1, 0)
            return View(self._reshape(held, turned), order)
        self.copied += held.elements * (1 + (held.slot in self.strided))
        order = tuple(map(axes.index, wanted))
        unfolded = tuple([self.sizes[index] for index in axes])
        if len(axes) > 6:
            unfolded, order = _fewer_axes(unfolded, order)
        return View(self._reshape(held, unfolded), order, self._listed(shape))

    def _broadcast(self, large: _Held, small: _Held, new: Axes, new_last: bool) -> _Lowered:
        """The larger is read as it lies. The indices that the other adds come first or last."""
        runs = [tuple(run) for _, run in groupby(large.axes, small.axes.__contains__)] or [()]
        groups = [*runs, new] if new_last else [new, *runs]
        views = []
        for held in (large, small):
            own = [group if group and group[0] in held.axes else () for group in groups]
            views.append(self._view(held, own, self._shape(own)))
        step = EagerStep("multiply", large.slot, views[0], small.slot, views[1])
        return step, sum(groups, ()), self._shape(groups)

    def _shape(self, groups: Sequence[Axes]) -> Shape:
        return tuple([volume(group, self.sizes) for group in groups])

    def sum(self, held: _Held, kept: Legs) -> _Lowered:
        axes, diagonals = list(held.axes), []
        for index in held.axes:
            while axes.count(index) > 1:
                first = axes.index(index)
                second = axes.index(index, first + 1)
                diagonals.append((first, second))
                del axes[second], axes[first]
                axes.append(index)
        summed = tuple(at for at, index in enumerate(axes) if index not in kept)
        shape = tuple([self.sizes[index] if index in kept else 1 for index in axes]) or (1,)
        if summed:
            results = 3 if self.is_single else 1  # single precision is summed in double
            self.copied += results * math.prod(shape) + self.backend.temporaries * held.elements
        self.seconds += _WRITE_SECONDS * as_float(volume(axes, self.sizes))
        unfolded = View(self._listed(tuple([self.sizes[index] for index in held.axes]) or (1,)))
        step = EagerStep(Reduction(tuple(diagonals), summed), held.slot, unfolded, held.slot, None)
        return step, tuple([index for index in axes if index in kept]), shape


def _better(first: Axes, second: Axes, lasting: Legs) -> bool:
    """Whether only the first order leaves what the next step sums at one end of the result."""
    one, other = ([index in lasting for index in axes] for axes in (first, second))
    ends = sorted(one), sorted(one, reverse=True)
    return one in ends and other not in ends


def _fewer_axes(shape: Shape, order: Shape) -> tuple[Shape, Shape]:
    """The same permutation, with axes that travel together joined."""
    starts = [axis for at, axis in enumerate(order) if at == 0 or order[at - 1] != axis - 1]
    bounds = sorted(starts)
    ends = [*bounds[1:], len(shape)]
    joined = [math.prod(shape[low:high]) for low, high in zip(bounds, ends, strict=True)]
    return tuple(joined), tuple(map(bounds.index, starts))
