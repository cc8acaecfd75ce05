"""Runs a flow to its end: here or on workers, with progress and checkpoints."""

import math
from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from tngraph.backends.kernels import Tick
from tngraph.compiler.bounds import Bound, Tracker
from tngraph.compiler.executable import Executable
from tngraph.compiler.flow import Flow
from tngraph.runtime import executors, slices, workers
from tngraph.runtime.base_plan import BasePlan, is_bounded
from tngraph.runtime.checkpoint import Checkpoint
from tngraph.runtime.inputs import Inputs
from tngraph.runtime.memory import BETWEEN_CALLS, Arenas, TooLargeError
from tngraph.runtime.totals import Totals
from tngraph.runtime.usage import BRIEF, Usage, use
from tngraph.support.blas_threads import serial_blas
from tngraph.support.progress import progress
from tngraph.support.units import YEAR, bytes_text, count_text, seconds_text


class Where(NamedTuple):
    executor: Any = None
    checkpoint: Checkpoint | None = None


HERE = Where()


def run(
    plan: BasePlan,
    flow: Flow,
    inputs: Inputs,
    where: Where = HERE,
    reserved: int = 0,
    bounds: dict[int, Bound] | None = None,
) -> Totals:
    """One of the plan's flows, beside `reserved` bytes of its memory.

    With `bounds` on the inputs, those on the outputs are followed too.
    """
    tier = where.checkpoint.tier() if where.checkpoint else None
    usage = use(plan, flow, inputs.target(flow), reserved, resumed_tier=tier)
    return execute(usage, inputs, where, bounds)


def execute(
    usage: Usage, inputs: Inputs, where: Where = HERE, bounds: dict[int, Bound] | None = None
) -> Totals:
    executable, checkpoint = usage.executable, where.checkpoint
    totals, whole = Totals(executable, bounds), usage.launch
    # Another thread may have just changed the tier, and the slices with it.
    if whole is not None and not checkpoint and not executable.widths:
        totals.add(whole(inputs.arrays))
        return totals
    seconds = _predicted_seconds(usage.plan, executable, where)
    if checkpoint:
        checkpoint.restore(totals)
    if totals.done == executable.slices:
        return totals
    with ExitStack() as stack:
        stack.enter_context(inputs.backend.active())
        tick = None
        if seconds > BRIEF:
            tick = stack.enter_context(progress("contracting", totals.done / executable.slices))
        if usage.one_blas_thread:
            stack.enter_context(serial_blas)
        pieces = _pieces(usage, totals, inputs, where.executor, seconds, tick)
        stack.enter_context(closing(pieces))
        while totals.done < executable.slices:
            try:
                piece = next(pieces)
            except BaseException:
                if checkpoint and totals.done:
                    checkpoint.save(totals, usage.plan.order.pairs, now=True)
                raise
            totals.add(piece)
            del piece
            if checkpoint:
                checkpoint.save(totals, usage.plan.order.pairs, totals.done == executable.slices)
            if tick is not None and executable.widths:
                tick(1 / executable.slices)
    return totals


def _pieces(
    usage: Usage, totals: Totals, inputs: Inputs, executor: Any, seconds: float, tick: Tick | None
) -> Generator[slices.Piece, None, None]:
    """Those that the totals lack."""
    executable, plan = totals.executable, usage.plan
    # Under a limit, stated or not, no memory is kept once the call is over.
    limited = is_bounded(plan) or (executable.widths and not executable.chunked)
    arenas = Arenas(math.inf if executable.widths else 0) if limited else BETWEEN_CALLS
    if not executable.widths:
        yield slices.run_whole(executable, inputs, arenas, tick)
        return
    inputs, report = slices.prepare(executable, inputs)
    if totals.bounds is not None:
        Tracker(executable.prelude, executable.flow.sizes, inputs.dtype).follow(
            totals.bounds, report
        )
    numbers = range(totals.done, executable.slices)
    if executor is None:
        yield from slices.Slices(executable, inputs, arenas).pieces(numbers)
    else:
        memory = plan.memory or math.inf
        yield from workers.remote_pieces(executor, executable, inputs, numbers, seconds, memory)


def _predicted_seconds(plan: BasePlan, executable: Executable, where: Where) -> float:
    """It refuses years."""
    target, seconds = executable.target, executable.seconds
    if target.tier == "eager":  # the kernels predict for their own device
        seconds /= target.backend.speedup
    if seconds > YEAR and (
        not where.executor or seconds > YEAR * executors.task_count(where.executor)
    ):
        raise TooLargeError(
            f"the contraction would take about {seconds_text(seconds)}: at least "
            f"{count_text(plan.order.cost.flops)} multiplications, in "
            f"{count_text(executable.slices)} slices of {bytes_text(executable.peak_bytes)}. "
            "A longer search (seconds=) or more memory may bring that down"
        )
    return seconds
