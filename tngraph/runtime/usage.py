"""Gives a flow its executable: gathers the figures that `tiers` asks for, and fits the memory."""

import math
from collections.abc import Iterator
from functools import partial

from tngraph.backends import HOST
from tngraph.compiler import fitting
from tngraph.compiler.eager import EagerInstructions
from tngraph.compiler.executable import Executable, Target
from tngraph.compiler.flow import Flow
from tngraph.planner.cost import SLICE_SECONDS
from tngraph.runtime import launch, tiers
from tngraph.runtime.base_plan import BasePlan, is_bounded
from tngraph.runtime.cache import cached
from tngraph.runtime.history import History, current
from tngraph.runtime.memory import TooLargeError, limit_for
from tngraph.support import threads
from tngraph.support.blas_threads import serial_blas
from tngraph.support.units import as_float, bytes_text

BRIEF = 0.3  # predicted seconds under which no progress is reported
_CALLER_SECONDS = 2e-5  # that an algorithm spends around each contraction, at the least


class Usage:
    """How often a flow has run on arrays of one kind, and what runs it now.

    `reserved` bytes of the plan's memory are the caller's. `expected_calls` are yet to come.
    A run that resumes a checkpoint keeps the tier and the slices that began it.
    """

    def __init__(
        self,
        plan: BasePlan,
        flow: Flow,
        target: Target,
        history: History,
        reserved: int = 0,
        expected_calls: int = 0,
        resumed_tier: tiers.Tier | None = None,
    ) -> None:
        self.plan, self.flow, self.target, self.history = plan, flow, target, history
        self.reserved, self.expected_calls = reserved, expected_calls
        self.forced, self.resumed = resumed_tier or history.forced, resumed_tier is not None
        self.kind = target.backend, target.dtype
        self.kernels = target.backend.kernels(target.dtype)
        self.calls, self.counted_calls, self.next_review = 0, 0, 0.0
        self.figures: tiers.Figures | None = None  # at the last review, if there is a choice
        self.one_blas_thread = False
        self.executable: Executable
        self.launch: launch.Launch | None = None
        """Set if a call needs nothing else: no slices, conversions, limit or progress."""

    def count_call(self) -> None:
        self.calls += 1
        if self.calls >= self.next_review:
            self.review()

    def review(self) -> None:
        """Choose the tier for the calls to come."""
        if not self.counted_calls:
            executable = self.fitting_executable()
        else:
            executable = self.executable
            self._add_to_history(self.calls - 1)
            if executable.target.tier == "eager" and self._should_fuse(executable):
                executable = self.fitting_executable()
        fused = executable.target.tier == "fused"
        one_blas_thread = not fused and self._wants_one_blas_thread(executable)
        changed = not self.counted_calls or executable is not self.executable
        if changed or one_blas_thread != self.one_blas_thread:
            self._adopt(executable, one_blas_thread)
        if fused:
            self.history.paid_for.add(self.kind)
            self.counted_calls, self.next_review = self.calls, math.inf
        else:
            self._add_to_history(self.calls)
            interval = tiers.calls_until_reviewed(self.calls, executable.seconds)
            self.next_review = self.calls + interval

    def _adopt(self, executable: Executable, one_blas_thread: bool) -> None:
        """Nothing changes until it has loaded, which Ctrl-C may cut short."""
        plain = not (executable.widths or self.target.converted or is_bounded(self.plan))
        ready = None
        if plain and executable.seconds < BRIEF:
            ready = launch.load(executable.once, executable.target, one_blas_thread)
        self.executable, self.one_blas_thread, self.launch = executable, one_blas_thread, ready

    def fitting_executable(self) -> Executable:
        """On the tier that pays best, of those that fit. Whether any fits depends on no history."""
        least = math.inf
        for executable in self._candidates():
            needed = executable.peak_bytes + self.reserved
            if needed <= (limit := self._limit(executable)):
                return executable
            least = min(least, needed)
        results = self.target.dtype.itemsize * self.flow.elements(self.flow.outputs)
        raise TooLargeError(
            f"the contraction cannot fit in memory of {bytes_text(limit)}: the smallest limit "
            f"that would do is {least} bytes ({bytes_text(least)}), of which the result takes "
            f"{bytes_text(results)}"
        )

    def _candidates(self) -> Iterator[Executable]:
        if self.kernels is None or self.forced in ("loop", "eager"):
            yield self._fitted(self._eager())
        elif self.forced == "fused":
            yield self._fitted(self._fused())
        elif self.kernels.always_faster or (eager := self._eager_unless_fused_pays()) is None:
            fused = self._fitted(self._fused())
            # Their scratch space may take so much of a small limit that it costs many more slices.
            if fused is not self._fused() and self._eager_is_faster(fused):
                yield self._fitted(self._eager())
            yield fused
            yield self._fitted(self._eager())
        else:
            yield eager
            yield self._fitted(self._fused())

    def _eager_unless_fused_pays(self) -> Executable | None:
        planned = self._eager()
        if self._should_fuse(planned):
            return None
        fitted = self._fitted(planned)  # whose further slices add to its time
        return None if fitted is not planned and self._should_fuse(fitted) else fitted

    def _eager_is_faster(self, fused: Executable) -> bool:
        goal, eager = fused.seconds * self.target.backend.speedup, self._eager()
        return eager.seconds < goal and self._fitted(eager).seconds < goal

    def _eager(self) -> Executable:
        make = partial(Executable, self.flow, self.target, self.plan.order.widths)
        return cached((self.flow, self.target), len(self.flow.steps), make)

    def _fused(self) -> Executable:
        flow, widths = self.flow, self.plan.order.widths
        target = self.target._replace(tier="fused", threads=threads.count())

        def make() -> Executable:
            if widths or self.resumed or is_bounded(self.plan) or target.backend is not HOST:
                return Executable(flow, target, widths)
            chunks = fitting.chunks(flow, target.dtype.itemsize, target.threads)
            return Executable(flow, target, chunks, chunked=bool(chunks))

        return cached((flow, target, self.resumed), len(flow.steps), make)

    def _fitted(self, executable: Executable) -> Executable:
        room = max(self._limit(executable) - self.reserved, 1)
        if executable.peak_bytes <= room:
            return executable
        make = partial(fitting.fitted, executable, room)
        return cached((executable, room), len(self.flow.steps), make)

    def _limit(self, executable: Executable) -> float:
        return limit_for(
            executable.peak_bytes + self.reserved, self.plan.memory, self.target.backend
        )

    def _should_fuse(self, eager: Executable) -> bool:
        if self.kernels is None or self.forced:
            return False
        self.figures = figures = self._figures(eager)
        needed = tiers.readiness_to_fuse(figures)
        if needed is not None and self.kind in self.history.paid_for:
            return True
        return self.history.finds_ready(self.kernels, needed)

    def _figures(self, eager: Executable) -> tiers.Figures:
        once, each, history = eager.once, eager.each, self.history
        assert isinstance(once, EagerInstructions)
        fused_seconds = once.fused_seconds
        if isinstance(each, EagerInstructions):
            fused_seconds += (each.fused_seconds + SLICE_SECONDS) * as_float(eager.slices)
        serial = serial_blas.held or tiers.blas_threads_stall(_heaviest_step(eager))
        return tiers.Figures(
            eager_seconds=eager.seconds,
            fused_seconds=fused_seconds,
            steps=len(self.flow.steps),
            one_core=serial and tiers.worth_sharing(fused_seconds) and threads.count() > 1,
            calls=self.calls,
            expected_calls=self.expected_calls,
            earlier_seconds=history.seconds,
            one_job=history.repeatable,
            lost_seconds=history.lost_seconds[self.kind],
            bounded=is_bounded(self.plan),
        )

    def _add_to_history(self, calls: int) -> None:
        """The eager calls up to this number."""
        new, self.counted_calls = calls - self.counted_calls, calls
        if new and (figures := self.figures):
            self.history.seconds += new * (figures.fused_seconds + _CALLER_SECONDS)
            self.history.lost_seconds[self.kind] += new * figures.saving

    def _wants_one_blas_thread(self, eager: Executable) -> bool:
        stalls = self.target.backend is HOST and tiers.blas_threads_stall(_heaviest_step(eager))
        return stalls and tiers.worth_limiting_blas(self.calls + self.expected_calls, eager.seconds)


def _heaviest_step(eager: Executable) -> int:
    once, each = eager.once, eager.each
    assert isinstance(once, EagerInstructions)
    return (
        max(once.heaviest, each.heaviest) if isinstance(each, EagerInstructions) else once.heaviest
    )


def use(
    plan: BasePlan,
    flow: Flow,
    target: Target,
    reserved: int = 0,
    expected_calls: int = 0,
    resumed_tier: tiers.Tier | None = None,
) -> Usage:
    """Count one call of one of the plan's flows."""
    context = current()
    history, key = context.history, (flow, target, reserved, expected_calls, resumed_tier)
    usage: Usage | None = history.entries.get(key)
    if usage is None:
        usage = Usage(plan, flow, target, history, reserved, expected_calls, resumed_tier)
        usage.count_call()
        history.add(key, len(flow.steps), usage)
    else:
        usage.count_call()
    context.record(usage.executable.target.tier)
    return usage
