"""Runs a flow on a back end's own operations: reshape, transpose and matrix product.

There is nothing to load or compile, so this serves small jobs, and any back end or dtype.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, ranges
from tngraph.backends.kernels import Axes, Tick
from tngraph.compiler.flow import NONE, Flow
from tngraph.planner.cost import MULTIPLY_SECONDS
from tngraph.planner.problem import volume
from tngraph.support.threads import THREADED_WORK, WORTH_THREADS, serial_blas
from tngraph.support.units import as_float

Shape = tuple[int, ...]
View = tuple[int, Shape | None, Shape | None, Shape | None]
"""A slot, then a shape, a permutation and another shape to apply to it, each unless None."""
Call = tuple[Callable[[Array, Array], Array], View, View, Axes, Shape]
"""A function, its operands, and its result's indices and shape."""
_CALL_SECONDS, _WRITE_SECONDS, _COPY_SECONDS, _STACKED_SECONDS = 1.5e-6, 6e-10, 2e-9, 8e-8
_LIMITING_SECONDS = 0.01  # to find the BLAS libraries, once
_LARGE = 4096  # elements, from which avoiding a copy repays the thought
_UFUNC_BUFFERS = 2 * 8192  # elements that NumPy may borrow to broadcast


class EagerStage:
    """`loose` are the positions of inputs that may not be contiguous."""

    def __init__(
        self,
        flow: Flow,
        sizes: Sequence[int],
        backend: Backend,
        dtype: DType,
        loose: Collection[int],
    ) -> None:
        self.sizes, self.backend, self.dtype = sizes, backend, dtype
        self.report_rows = len(flow.measured)
        self.seconds, self.copied, self.heaviest = 0.0, 0, 0
        # A value's slot, its indices as they lie, and the shape that its array happens to have.
        self.held: dict[int, tuple[int, Axes, Shape]] = {}
        for slot, (value, axes) in enumerate(flow.inputs):
            shape = tuple([sizes[index] for index in axes])
            if 1 in shape:
                axes = tuple([index for index in axes if sizes[index] > 1])
            self.held[value] = slot, axes, shape
        self.loose = loose
        last_read = {value: out for out, a, b in flow.steps for value in (a, b)}
        last_read.update((value, NONE) for value, _ in flow.outputs)
        rows = {value: row for row, value in enumerate(flow.measured)}
        self.steps = []
        live = peak = 0
        elements = [0] * len(flow.inputs)
        for out, a, b in flow.steps:
            self.copied = 0
            kept = flow.legs[out]
            function, left, right, axes, shape = (
                self._sum(a, kept)
                if b == NONE
                else self._product(
                    a, b, kept, flow.legs[last_read[out]] if last_read[out] != NONE else kept
                )
            )
            self.held[out] = len(elements), axes, shape
            elements.append(size := volume(axes, sizes))
            dead = [self.held[v][0] for v in (a, b) if v != NONE and last_read[v] == out]
            self.steps.append((function, *left, *right, dead, rows.get(out)))
            live += size
            peak = max(peak, live + max(self.copied, ranges.workspace(size) if out in rows else 0))
            live -= sum([elements[slot] for slot in dead])
            self.seconds += (
                _CALL_SECONDS
                + _WRITE_SECONDS * as_float(size)
                + _COPY_SECONDS * as_float(self.copied)
            )
        self.outputs = [self._output(value, axes) for value, axes in flow.outputs]
        self.peak_bytes = peak * dtype.itemsize
        self.middling = backend is HOST and THREADED_WORK <= self.heaviest < WORTH_THREADS
        self.serial = self.middling and self.seconds > _LIMITING_SECONDS

    def __call__(
        self, arrays: Sequence[Array], spare: object = None, tick: Tick | None = None
    ) -> list[Array]:
        if self.serial:
            with serial_blas:
                return self._run(arrays, tick)
        self.serial = self.middling  # a job that comes again is worth that
        return self._run(arrays, tick)

    def _run(self, arrays: Sequence[Array], tick: Tick | None) -> list[Array]:
        values, transpose = list(arrays), self.backend.transpose
        report: Any = np.empty((self.report_rows, 3)) if self.report_rows else None
        for function, a, a_from, a_order, a_to, b, b_from, b_order, b_to, dead, row in self.steps:
            x, y = values[a], values[b]
            if a_from is not None:
                x = x.reshape(a_from)
            if a_order is not None:
                x = transpose(x, a_order)
            if a_to is not None:
                x = x.reshape(a_to)
            if b_from is not None:
                y = y.reshape(b_from)
            if b_order is not None:
                y = transpose(y, b_order)
            if b_to is not None:
                y = y.reshape(b_to)
            x = function(x, y)
            for slot in dead:
                values[slot] = None
            if row is not None:
                x, report[row] = ranges.rescaled(x, self.backend)
            values.append(x)
            if tick is not None:
                tick(1 / len(self.steps))
        results = []
        for slot, shape, order in self.outputs:
            x = values[slot] if shape is None else values[slot].reshape(shape)
            results.append(x if order is None else transpose(x, order))
        return [*results, report] if self.report_rows else results

    def _output(self, value: int, wanted: Axes) -> tuple[int, Shape | None, Shape | None]:
        slot, axes, lying = self.held[value]
        if len(axes) < len(wanted):
            axes = (*axes, *[index for index in wanted if index not in axes])
        order = None if axes == wanted else tuple(map(axes.index, wanted))
        shape = tuple([self.sizes[index] for index in axes])
        return slot, None if shape == lying else shape, order

    def _view(self, value: int, groups: Sequence[Axes]) -> tuple[View, Shape]:
        """The value with one axis to each group of its indices."""
        slot, axes, lying = self.held[value]
        sizes = self.sizes
        shape = tuple([volume(group, sizes) for group in groups])
        wanted = sum(groups, ())
        if slot in self.loose:
            self.copied += volume(axes, sizes)
        if wanted == axes:
            return (slot, None if lying == shape else shape, None, None), shape
        if len(groups) <= 3 and (*sum(groups[:-2], ()), *groups[-1], *groups[-2]) == axes:
            turned = (*shape[:-2], shape[-1], shape[-2])  # BLAS reads a transpose as it lies
            order: Shape = (0, 2, 1) if len(groups) == 3 else (1, 0)
            return (slot, None if lying == turned else turned, order, None), shape
        self.copied += volume(axes, sizes)
        order, unfolded = tuple(map(axes.index, wanted)), tuple([sizes[index] for index in axes])
        if len(axes) > 6:
            unfolded, order = _fewer_axes(unfolded, order)
        return (slot, None if lying == unfolded else unfolded, order, shape), shape

    def _product(self, a: int, b: int, kept: frozenset[int], lasting: frozenset[int]) -> Call:
        sizes, backend = self.sizes, self.backend
        large, small = self.held[a][1], self.held[b][1]
        if (size := volume(large, sizes)) < (other := volume(small, sizes)):
            a, b, large, small, size = b, a, small, large, other
        own = tuple([index for index in large if index not in small])
        new = tuple([index for index in small if index not in large])
        depth = tuple([index for index in large if index not in kept])
        # BLAS is far from its best on narrow matrices.
        narrow = min(1 + 48 / min(volume(new, sizes), volume(depth, sizes)), 4)
        self.heaviest = max(self.heaviest, work := size * volume(new, sizes))
        self.seconds += MULTIPLY_SECONDS * backend.eager_cost * narrow * as_float(work)
        if not depth:
            self.copied += min(2 * work, _UFUNC_BUFFERS)
            last = size < _LARGE and _better(large + new, new + large, lasting)
            return self._broadcast(a, b, new, last)
        batch = (
            []
            if len(own) + len(depth) == len(large)
            else [tuple([index for index in large if index in small and index in kept])]
        )
        if size >= _LARGE:
            start = large.index(depth[0])
            before, after = large[:start], large[start + len(depth) :]
            if (
                not batch
                and before
                and before + after == own
                and volume(after, sizes) >= max(16, volume(new, sizes))
            ):
                # The summed indices lie together in the middle: one product to each leading entry.
                left, (rows, _) = self._view(b, [new, depth])
                right, (stack, _, columns) = self._view(a, [before, depth, after])
                self.seconds += _STACKED_SECONDS * as_float(stack)
                return backend.matmul, left, right, before + new + after, (stack, rows, columns)
            if _better(new + own, own + new, lasting):
                a, b, own, new = b, a, new, own
        left, (*stacks, rows, _) = self._view(a, [*batch, own, depth])
        right, (*_, columns) = self._view(b, [*batch, depth, new])
        if not batch:
            return backend.dot, left, right, own + new, (rows, columns)
        self.seconds += _STACKED_SECONDS * as_float(stacks[0])
        return backend.matmul, left, right, batch[0] + own + new, (*stacks, rows, columns)

    def _broadcast(self, a: int, b: int, new: Axes, last: bool) -> Call:
        """`a` is read as it lies. The indices that `b` adds come first, or else `last`."""
        large, small = self.held[a][1], self.held[b][1]
        runs = [tuple(run) for _, run in groupby(large, small.__contains__)] or [()]
        groups = [*runs, new] if last else [new, *runs]
        left, right = (
            self._view(value, [group if group and group[0] in axes else () for group in groups])[0]
            for value, axes in ((a, large), (b, small))
        )
        shape = tuple([volume(group, self.sizes) for group in groups])
        return self.backend.multiply, left, right, sum(groups, ()), shape

    def _sum(self, a: int, kept: frozenset[int]) -> Call:
        slot, lying, _ = self.held[a]
        backend, axes, diagonals = self.backend, list(lying), []
        for index in lying:
            while axes.count(index) > 1:
                first = axes.index(index)
                diagonals.append((first, second := axes.index(index, first + 1)))
                del axes[second], axes[first]
                axes.append(index)
        summed = tuple(at for at, index in enumerate(axes) if index not in kept)

        def reduce(array: Array, _: Array) -> Array:
            for pair in diagonals:
                array = backend.xp.diagonal(array, 0, *pair)
            return backend.copy(backend.sum(array, summed) if summed else array)

        shape = tuple([self.sizes[index] if index in kept else 1 for index in axes]) or (1,)
        self.copied += volume(kept, self.sizes) if summed else 0
        self.seconds += _WRITE_SECONDS * as_float(volume(axes, self.sizes))
        unfolded = tuple([self.sizes[index] for index in lying]) or (1,)
        return (
            reduce,
            (slot, unfolded, None, None),
            (slot, None, None, None),
            tuple([index for index in axes if index in kept]),
            shape,
        )


def _better(first: Axes, second: Axes, lasting: frozenset[int]) -> bool:
    """Whether only the first order leaves what the next step sums at one end of the result."""
    one, other = ([index in lasting for index in axes] for axes in (first, second))
    ends = sorted(one), sorted(one, reverse=True)
    return one in ends and other not in ends


def _fewer_axes(shape: Shape, order: Shape) -> tuple[Shape, Shape]:
    """The same permutation, with axes that travel together joined."""
    starts = [axis for at, axis in enumerate(order) if at == 0 or order[at - 1] != axis - 1]
    bounds = sorted(starts)
    joined = tuple(
        [
            volume(range(low, high), shape)
            for low, high in zip(bounds, [*bounds[1:], len(shape)], strict=True)
        ]
    )
    return joined, tuple(map(bounds.index, starts))
