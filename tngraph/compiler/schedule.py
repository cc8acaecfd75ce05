"""A flow cut into slices: a prelude that runs once, and a body that runs for each slice."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tngraph.backends import Array, Backend, DType, ranges
from tngraph.backends.kernels import Axes, dense
from tngraph.compiler.buffers import Spare
from tngraph.compiler.eager import EagerStage
from tngraph.compiler.flow import Flow, Port, split
from tngraph.compiler.fused import FusedStage
from tngraph.planner.cost import Widths, narrowed, slice_count
from tngraph.planner.problem import volume
from tngraph.support import threads

Stage = EagerStage | FusedStage
Layouts = dict[int, tuple[int, ...]]
"""The strides, in elements, of those input values that are not contiguous."""
Block = tuple[slice, ...]
_OBJECT_BYTES = 400  # of Python's views and records, for each value of a sliced run
_MOST_EDGES = 3  # uneven indices whose last, shorter blocks are all tried for the peak


class Job(NamedTuple):
    """All that decides how a flow runs. A worker rebuilds its schedule from this."""

    flow: Flow
    sizes: Sequence[int]
    widths: Widths
    backend: Backend
    dtype: DType
    layouts: Layouts
    fused: bool
    chunked: bool = False  # the slices are cache-sized, and each thread takes its own


def layouts_of(ports: Sequence[Port], arrays: Sequence[Array], backend: Backend) -> Layouts:
    found = {}
    for (value, _), array in zip(ports, arrays, strict=True):
        if not backend.is_contiguous(array):
            itemsize = backend.dtype(array).itemsize
            found[value] = tuple(step // itemsize for step in backend.strides(array))
    return found


def addressable(arrays: Sequence[Array], backend: Backend, dtype: DType) -> tuple[list[Array], int]:
    """The arrays in this dtype, with strides of whole elements, and the bytes copied for that."""
    ready, copied = list(arrays), 0
    for at, array in enumerate(arrays):
        if backend.dtype(array) != dtype or not (
            backend.is_contiguous(array)
            or all(step % dtype.itemsize == 0 for step in backend.strides(array))
        ):
            ready[at] = backend.copy(array, dtype)
            copied += max(math.prod(array.shape), 1) * dtype.itemsize
    return ready, copied


class Schedule:
    def __init__(self, job: Job) -> None:
        self.job, flow = job, job.flow
        self.stages: dict[tuple[int, ...], Stage] = {}
        self.widths = (
            {
                index: width
                for index, width in sorted(job.widths.items())
                if any(index in axes for _, axes in flow.inputs)
            }
            if job.widths
            else {}
        )
        self.slices = slice_count(job.sizes, self.widths)
        if not self.widths:
            self.body, self.whole = flow, self._stage(flow, job.sizes, ())
            self.peak_bytes = self.whole.peak_bytes
            return
        touched = [value for value, axes in flow.inputs if not self.widths.keys().isdisjoint(axes)]
        self.prelude, self.body = split(flow, touched)
        self.whole = self._stage(self.prelude, job.sizes, ())
        self.cut = [
            (at, axes)
            for at, (value, axes) in enumerate(self.body.inputs)
            if not self.widths.keys().isdisjoint(axes)
        ]
        shapes = [tuple(self.widths.values())]
        for at, (index, width) in enumerate(self.widths.items()):
            if job.sizes[index] % width and len(shapes) < 2**_MOST_EDGES:
                shapes += [(*s[:at], job.sizes[index] % width, *s[at + 1 :]) for s in shapes]
        body = max(self._body(shape).peak_bytes for shape in shapes)
        self.piece_bytes = self._bytes(flow.outputs, narrowed(job.sizes, self.widths))
        if job.chunked:
            body = threads.count() * (body + 5 * self.piece_bytes)
        adding = job.dtype.itemsize * ranges.workspace(self.piece_bytes // job.dtype.itemsize)
        adding += _OBJECT_BYTES * (len(flow.inputs) + len(flow.steps)) * job.fused
        looping = self._bytes(self.prelude.outputs, job.sizes) + body + adding
        self.peak_bytes = self._bytes(flow.outputs, job.sizes) + max(self.whole.peak_bytes, looping)

    def prepare(self, arrays: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """Run the prelude. Returns the body's inputs, and the prelude's report if it has one."""
        results = self.whole(arrays, Spare(0)) if self.prelude.steps else []
        kept = len(self.prelude.outputs)
        held = {
            value: array
            for (value, _), array in zip(
                [*self.prelude.inputs, *self.prelude.outputs],
                [*arrays, *results[:kept]],
                strict=True,
            )
        }
        return [held[value] for value, _ in self.body.inputs], results[kept:]

    def pieces(
        self, values: Sequence[Array], numbers: Iterable[int], spare: Spare
    ) -> Iterator[list[Array]]:
        """The body's outputs for each of these slices, in order."""

        def piece(number: int) -> list[Array]:
            spans, views = self.spans(number), list(values)
            for at, axes in self.cut:
                views[at] = views[at][block(axes, spans)]
            return self._body(tuple([s.stop - s.start for s in spans.values()]))(views, spare)

        return threads.ordered_map(piece, numbers) if self.job.chunked else map(piece, numbers)

    def spans(self, number: int) -> dict[int, slice]:
        """What slice `number` takes of each sliced index."""
        spans = {}
        for index, width in self.widths.items():
            size = self.job.sizes[index]
            number, digit = divmod(number, -(-size // width))
            spans[index] = slice(digit * width, min(digit * width + width, size))
        return spans

    def _body(self, shape: tuple[int, ...]) -> Stage:
        if shape not in self.stages:
            sizes = narrowed(self.job.sizes, dict(zip(self.widths, shape, strict=True)))
            loose = [at for at, _ in self.cut]
            if not self.job.fused:  # its outputs may be transposed views
                loose += range(
                    len(self.body.inputs) - len(self.prelude.outputs), len(self.body.inputs)
                )
            self.stages[shape] = self._stage(self.body, sizes, loose)
        return self.stages[shape]

    def _stage(self, flow: Flow, sizes: Sequence[int], loose: Sequence[int]) -> Stage:
        job = self.job
        kernels = job.backend.kernels(job.dtype) if job.fused else None
        if kernels is None:
            strided = [at for at, (value, _) in enumerate(flow.inputs) if value in job.layouts]
            return EagerStage(flow, sizes, job.backend, job.dtype, {*loose, *strided})
        strides = [
            job.layouts.get(value) or _contiguous(axes, job.sizes) for value, axes in flow.inputs
        ]
        return FusedStage(
            flow,
            sizes,
            job.backend,
            job.dtype,
            kernels,
            strides,
            1 if job.chunked and flow is self.body else threads.count(),
        )

    def _bytes(self, ports: Sequence[Port], sizes: Sequence[int]) -> int:
        return self.job.dtype.itemsize * sum(volume(axes, sizes) for _, axes in ports)


def _contiguous(axes: Axes, sizes: Sequence[int]) -> list[int]:
    strides = dense(tuple(range(len(axes))), [sizes[index] for index in axes])
    return [strides[at] for at in range(len(axes))]


_ALL = slice(None)


def block(axes: Axes, spans: dict[int, slice]) -> Block:
    return tuple([spans.get(index, _ALL) for index in axes])
