"""A flow lowered for one tier: a prelude that runs once, and a body that runs for each slice."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tngraph.backends import Backend, DType, ranges
from tngraph.backends.kernels import Axes, dense
from tngraph.compiler import eager, fused
from tngraph.compiler.flow import Flow, Port, dependence, split
from tngraph.planner.cost import SLICE_SECONDS, Widths, narrowed, slice_count
from tngraph.planner.problem import Legs, volume
from tngraph.support.lazy import cached_property
from tngraph.support.units import as_float

Instructions = eager.EagerInstructions | fused.FusedInstructions
Spans = dict[int, slice]
"""What one slice takes of each sliced index."""
_OBJECT_BYTES = 400  # of Python's views and records, for each value of a sliced run
_MOST_EDGES = 3  # uneven indices whose last, shorter blocks are all tried for the peak
_WAITING_PIECES = 5  # for each thread, when they take chunks
_LARGEST_HEAP = 2**27  # bytes; larger arrays go back to the system as soon as they are freed
_ALL = slice(None)


class Target(NamedTuple):
    """All that the instructions depend on, beside the flow and its slices."""

    backend: Backend
    dtype: DType
    strides: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Each input value that is not contiguous, with its strides in elements."""
    converted: frozenset[int] = frozenset()
    """The input values that are copied before use, as to this dtype: a slice at a time."""
    tier: Literal["eager", "fused"] = "eager"
    threads: int = 1


class Executable:
    """If `chunked`, the slices are cache-sized, and each thread takes its own."""

    def __init__(self, flow: Flow, target: Target, widths: Widths, chunked: bool = False) -> None:
        self.flow, self.target, self.chunked = flow, target, chunked
        present = _indices_read(flow) if widths else ()
        self.widths = {index: width for index, width in sorted(widths.items()) if index in present}
        self.slices = slice_count(flow.sizes, self.widths)
        self._bodies: dict[tuple[int, ...], Instructions] = {}
        self.cut: dict[int, Axes] = {}
        """The input values that hold a sliced index."""
        if self.widths:
            self.cut = {
                v: axes for v, axes in flow.inputs if not self.widths.keys().isdisjoint(axes)
            }
            self.prelude, self.body = split(flow, self.cut)
        else:
            self.prelude = self.body = flow
        self.once = self._lowered(self.prelude, flow.sizes, target.threads)
        """The prelude, which is all of the flow if there are no slices."""
        self.each = self.body_for(tuple(self.widths.values())) if self.widths else None
        self.peak_bytes = self._sliced_peak() if self.widths else self.once.peak_bytes
        self.peak_bytes += self._conversion_bytes() if target.converted else 0
        self.peak_bytes += self._holes() if target.tier == "eager" else 0
        self.seconds = self.once.seconds
        if self.each is not None:
            self.seconds += (self.each.seconds + SLICE_SECONDS) * as_float(self.slices)

    def spans(self, number: int) -> Spans:
        spans = {}
        for index, width in self.widths.items():
            size = self.flow.sizes[index]
            number, digit = divmod(number, -(-size // width))
            spans[index] = slice(digit * width, min(digit * width + width, size))
        return spans

    def body_for(self, lengths: tuple[int, ...]) -> Instructions:
        """For a slice that takes so much of each sliced index."""
        if lengths not in self._bodies:
            sizes = narrowed(self.flow.sizes, dict(zip(self.widths, lengths, strict=True)))
            threads = 1 if self.chunked else self.target.threads
            self._bodies[lengths] = self._lowered(self.body, sizes, threads)
        return self._bodies[lengths]

    @cached_property
    def converted_first(self) -> frozenset[int]:
        """The values to convert before their instructions start. An eager prelude does its own."""
        if self.target.tier == "fused":
            return self.target.converted
        in_slices = [value for value, _ in self.body.inputs] if self.widths else []
        return self.target.converted.intersection(in_slices)

    @cached_property
    def idle_indices(self) -> list[Legs]:
        """For each output, the sliced indices that it does not depend on.

        Every block of such an index gives the same term, of which only one may be added.
        """
        return [frozenset(self.widths) - own for own in dependence(self.flow, self.widths)]

    @cached_property
    def piece_bytes(self) -> int:
        """Of one slice's outputs."""
        return self._bytes(self.flow.outputs, narrowed(self.flow.sizes, self.widths))

    def _lowered(self, flow: Flow, sizes: Sequence[int], threads: int) -> Instructions:
        target, given = self.target, dict(self.target.strides)
        if target.tier == "eager":
            views = given.keys() | (self.cut.keys() - target.converted)
            strided = {at for at, (value, _) in enumerate(flow.inputs) if value in views}
            late = target.converted - self.converted_first
            return eager.lower(flow, sizes, target.backend, target.dtype, strided, late)
        kernels = target.backend.kernels(target.dtype)
        assert kernels is not None
        strides = [
            given.get(value)
            or _contiguous(axes, sizes if value in target.converted else flow.sizes)
            for value, axes in flow.inputs
        ]
        return fused.lower(flow, sizes, target.dtype, kernels, strides, threads)

    def _sliced_peak(self) -> int:
        flow, target = self.flow, self.target
        shapes = [tuple(self.widths.values())]
        for at, (index, width) in enumerate(self.widths.items()):
            if (rest := flow.sizes[index] % width) and len(shapes) < 2**_MOST_EDGES:
                shapes += [(*shape[:at], rest, *shape[at + 1 :]) for shape in shapes]
        body = max(self.body_for(shape).peak_bytes for shape in shapes)
        if self.chunked:
            body = target.threads * (body + _WAITING_PIECES * self.piece_bytes)
        adding = target.dtype.itemsize * ranges.workspace(self.piece_bytes // target.dtype.itemsize)
        adding += target.backend.temporaries * self.piece_bytes
        handed, preparing = self._bytes(self.prelude.outputs, flow.sizes), self.once.peak_bytes
        if target.tier == "fused":
            adding += _OBJECT_BYTES * (len(flow.inputs) + len(flow.steps))
        else:  # what the prelude hands on is copied, to be contiguous
            preparing = max(preparing, 2 * handed)
        return max(preparing, self._bytes(flow.outputs, flow.sizes) + handed + body + adding)

    def _holes(self) -> int:
        """The memory that freed intermediates leave resident. An arena has none."""
        passing = self.peak_bytes - self._bytes(self.flow.outputs, self.flow.sizes)
        return int(self.target.backend.fragmentation * min(max(passing, 0), _LARGEST_HEAP))

    def _conversion_bytes(self) -> int:
        target, sizes = self.target, narrowed(self.flow.sizes, self.widths)
        each = [
            self._bytes([port], sizes)
            for port in self.flow.inputs
            if port[0] in self.converted_first
        ]
        copies = sum(each) + target.backend.temporaries * max(each, default=0)
        return copies * (target.threads if self.chunked else 1)

    def _bytes(self, ports: Sequence[Port], sizes: Sequence[int]) -> int:
        return self.target.dtype.itemsize * sum(volume(axes, sizes) for _, axes in ports)


def _indices_read(flow: Flow) -> set[int]:
    """A gradient's flow does not read the input whose gradient it is."""
    read = {value for _, a, b in flow.steps for value in (a, b)}
    return {index for value, axes in flow.inputs if value in read for index in axes}


def _contiguous(axes: Axes, sizes: Sequence[int]) -> list[int]:
    strides = dense(tuple(range(len(axes))), [sizes[index] for index in axes])
    return [strides[at] for at in range(len(axes))]


def block(axes: Axes, spans: Spans) -> tuple[slice, ...]:
    """What a slice takes of an array with these axes."""
    return tuple([spans.get(index, _ALL) for index in axes])
