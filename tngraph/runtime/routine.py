"""Decides how a flow runs on given arrays: eager or fused, in chunks, and within its memory."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tngraph.backends import HOST, Array, Backend, DType
from tngraph.backends.cpu.kernels import LOADING_SECONDS
from tngraph.compiler.eager import EagerStage
from tngraph.compiler.flow import NONE, Flow
from tngraph.compiler.schedule import Job, Layouts, Schedule, layouts_of
from tngraph.planner.cost import STEP_SECONDS, Order, Widths, measure
from tngraph.planner.problem import Problem, node_legs, volume
from tngraph.planner.slicing import Slicer, under_limit
from tngraph.support import threads
from tngraph.support.cache import Cache
from tngraph.support.units import bytes_text

TRIFLE = 2**24  # bytes that are taken to be free without asking
_LEAST_FUSED_LIMIT = 2**18  # under this, Numba's own memory would dwarf the job's
_LOWERING_SECONDS, _FUSED_CALL_SECONDS, _WAKING_SECONDS = 6e-5, 1e-5, 1e-4
_LONG_SECONDS = 2.0  # such a job is always fused, which also keeps it open to Ctrl-C
_LONG_INDEX, _CHUNK_BYTES, _LEAST_CHUNK_SECONDS = 256, 2**18, 1e-4


class TooLargeError(MemoryError, ValueError):
    """A job that cannot fit in its memory, or would take years. Nothing has been started."""


def free_memory(backend: Backend) -> float:
    """Most of what is free, rounded down so that small changes do not change a plan."""
    return float(2 ** (math.floor(2 * math.log2(0.85 * backend.free_bytes())) / 2))


class Routine:
    """One flow of an order. `memory` is None for what is free."""

    def __init__(self, problem: Problem, order: Order, flow: Flow, memory: float | None) -> None:
        self.problem, self.order, self.flow, self.memory = problem, order, flow, memory
        self.seconds = order.cost.seconds * max(len(flow.steps) / max(len(order.pairs), 1), 1)
        self._known: Cache[tuple[Schedule, float]] = Cache(8)
        self.calls = 0

    @cached_property
    def headroom(self) -> float:
        """The log2 of the number of roundings, and of what sums within inputs can add to a norm."""
        sizes = self.problem.sizes
        within = sum(
            math.log2(volume(self.flow.legs[a] - self.flow.legs[out], sizes))
            for out, a, b in self.flow.steps
            if b == NONE
        )
        return within / 2 + math.log2(8 * self.order.cost.flops + 8)

    def schedule(
        self,
        arrays: Sequence[Array],
        backend: Backend,
        dtype: DType,
        reserved: int = 0,
        runs: int = 1,
    ) -> tuple[Schedule, float]:
        """The schedule for arrays that lie like these, beside `reserved` bytes of the memory.

        `runs` is how many more calls to count. Also returns the number of calls after which an
        eager schedule will have lost as much time as the fused kernels take to load.
        """
        layouts = layouts_of(self.flow.inputs, arrays, backend)
        key = backend, dtype, reserved, *layouts.items()
        self.calls += runs
        found = self._known.get(key)
        if found is None or self.calls >= found[1]:
            found = self._known.put(key, self.build(backend, dtype, layouts, reserved, self.calls))
        return found[0], found[1] - self.calls

    def build(
        self,
        backend: Backend,
        dtype: DType,
        layouts: Layouts,
        reserved: int,
        runs: int,
        cold: bool = False,
        fit: bool = True,
    ) -> tuple[Schedule, float]:
        """With `cold`, decide as a new process would, whatever this one has loaded.

        Without `fit`, the default limit of what is free does not apply.
        """
        kernels, memory = backend.kernels(dtype), self.memory
        job = Job(self.flow, self.problem.sizes, self.order.widths, backend, dtype, layouts, False)
        bounded = memory is not None and _LEAST_FUSED_LIMIT <= memory < math.inf
        roomy = memory is None or memory >= _LEAST_FUSED_LIMIT
        patience = math.inf
        if kernels is None or not (
            self.seconds > _LONG_SECONDS or kernels.loading_seconds < 0 or (roomy and job.widths)
        ):
            schedule = Schedule(job)
            if kernels is not None and roomy:
                loading = LOADING_SECONDS if cold else kernels.loading_seconds
                saving = _eager_seconds(schedule) - self.seconds - _FUSED_CALL_SECONDS
                saving += (overhead := STEP_SECONDS * len(self.flow.steps))  # fused steps have none
                if not cold and threads.count() > 1 and _on_one_thread(schedule):
                    saving += max(self.seconds - overhead - _WAKING_SECONDS, 0)
                price = loading + _LOWERING_SECONDS * len(self.flow.steps)
                if saving > 0.2 * self.seconds:
                    patience = price / saving
                    if loading and not cold:  # what all eager runs lose counts towards loading
                        kernels.loading_seconds = max(loading - 0.75 * saving * runs, 0.0)
                        patience = min(patience, 4 * runs + 8)
                if schedule.peak_bytes > TRIFLE and bounded:
                    patience = 0
            if runs < patience:
                if schedule.peak_bytes + reserved <= (
                    limit := self._limit(schedule, reserved, fit)
                ):
                    return schedule, patience
                if kernels is None or not roomy:
                    return self._fitted(job, limit, reserved), math.inf
        job = job._replace(fused=True)
        chunks = {} if job.widths or bounded or backend is not HOST else self._chunks(dtype)
        schedule = Schedule(job._replace(widths=chunks, chunked=True) if chunks else job)
        if schedule.peak_bytes + reserved > (limit := self._limit(schedule, reserved, fit)):
            schedule = self._fitted(job, limit, reserved)
        return schedule, math.inf

    def _limit(self, schedule: Schedule, reserved: int, fit: bool) -> float:
        if self.memory is not None or not fit:
            return self.memory or math.inf
        return (
            TRIFLE
            if schedule.peak_bytes + reserved <= TRIFLE
            else free_memory(schedule.job.backend)
        )

    def _fitted(self, job: Job, limit: float, reserved: int) -> Schedule:
        """Slice further until the exact peak is within the limit."""
        tried: dict[tuple[tuple[int, int], ...], Schedule] = {}

        def sliced(widths: Widths) -> Schedule:
            if (key := tuple(widths.items())) not in tried:
                tried[key] = Schedule(job._replace(widths=widths))
            return tried[key]

        def peak(widths: Widths) -> int:
            return sliced(widths).peak_bytes + reserved

        results = job.dtype.itemsize * sum(volume(axes, job.sizes) for _, axes in job.flow.outputs)
        slicer = Slicer(self.problem, self.order.pairs, "time", job.widths, inputs=not job.fused)
        if results + reserved > limit:
            slicer.cut(0)
        widths = under_limit(slicer, peak, limit)
        if peak(widths) > limit:
            least = min(schedule.peak_bytes for schedule in tried.values()) + reserved
            raise TooLargeError(
                f"the contraction cannot fit in memory of {bytes_text(limit)}: the smallest limit "
                f"that would do is {least} bytes ({bytes_text(least)}), of which the result takes "
                f"{bytes_text(results)}"
            )
        return sliced(widths)

    def _chunks(self, dtype: DType) -> Widths:
        """Cache-sized blocks of a long index, such as samples, that most of the work shares."""
        problem, order = self.problem, self.order
        largest = order.cost.largest * dtype.itemsize
        if largest < 4 * _CHUNK_BYTES or max(problem.sizes) < _LONG_INDEX:
            return {}
        legs = node_legs(problem, order.pairs)
        bulk: Counter[int] = Counter()
        for node in legs[len(problem.inputs) : -1]:
            bulk.update(
                dict.fromkeys(
                    (i for i in node if problem.sizes[i] >= _LONG_INDEX),
                    volume(node, problem.sizes),
                )
            )
        total = sum(volume(node, problem.sizes) for node in legs[len(problem.inputs) : -1])
        for index, share in bulk.most_common(1):
            size = problem.sizes[index]
            count = min(largest / _CHUNK_BYTES, self.seconds / _LEAST_CHUNK_SECONDS, size / 64)
            count = threads.count() * round(count / threads.count())
            widths = {index: -(-size // (32 * max(count, 1))) * 32}
            if (
                count > 1
                and share > 0.8 * total
                and measure(problem, order.pairs, widths, legs).cost.seconds
                < 1.3 * order.cost.seconds
            ):
                return widths
        return {}


def _on_one_thread(schedule: Schedule) -> bool:
    """Whether BLAS will run its products on one core, where the cost model assumes two."""
    stage = schedule.whole
    return isinstance(stage, EagerStage) and (stage.middling or threads.serial_blas.runs > 0)


def _eager_seconds(schedule: Schedule) -> float:
    stages = [schedule.whole, *list(schedule.stages.values())[:1]]
    once, *each = (stage.seconds for stage in stages if isinstance(stage, EagerStage))
    return once + sum(each) * min(schedule.slices, 2**60)
