"""Runs a schedule to its end: here or on workers, with progress and checkpoints."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from tngraph.backends import Array
from tngraph.compiler.bounds import Bound, Tracker
from tngraph.compiler.buffers import BETWEEN_CALLS, Spare
from tngraph.compiler.schedule import Schedule
from tngraph.planner.cost import measure
from tngraph.runtime import workers
from tngraph.runtime.checkpoint import Checkpoint
from tngraph.runtime.routine import Routine, TooLargeError
from tngraph.runtime.totals import Totals
from tngraph.support.progress import progress
from tngraph.support.units import YEAR, bytes_text, count_text, seconds_text

BRIEF = 0.3  # predicted seconds under which no progress is reported


class Where(NamedTuple):
    executor: Any = None
    checkpoint: Checkpoint | None = None


HERE = Where()


def run(
    routine: Routine,
    schedule: Schedule,
    arrays: Sequence[Array],
    where: Where = HERE,
    bounds: dict[int, Bound] | None = None,
) -> Totals:
    job = schedule.job
    seconds = _refuse_years(routine, schedule, where)
    # Under a stated limit, memory is not kept once the call is over.
    spare = (
        BETWEEN_CALLS
        if routine.memory in (None, math.inf) and (job.chunked or not schedule.widths)
        else Spare(math.inf)
    )
    totals = Totals(schedule, bounds)
    if where.checkpoint:
        where.checkpoint.restore(totals)
    if totals.done == schedule.slices:
        return totals
    bar = (
        progress("contracting", totals.done / schedule.slices) if seconds > BRIEF else nullcontext()
    )
    with job.backend.active(), bar as tick:
        if not schedule.widths:
            pieces = iter([schedule.whole(arrays, spare, tick)])
        else:
            values, report = schedule.prepare(arrays)
            if bounds is not None:
                Tracker(schedule.prelude, job.sizes, job.dtype).follow(bounds, report)
            pieces = (
                schedule.pieces(values, range(totals.done, schedule.slices), spare)
                if where.executor is None
                else workers.remote_pieces(where.executor, schedule, values, totals.done, seconds)
            )
        while totals.done < schedule.slices:
            try:
                piece = next(pieces)
            except BaseException:
                if where.checkpoint and totals.done:
                    where.checkpoint.save(totals, routine.order.pairs, now=True)
                raise
            totals.add(piece)
            del piece
            if where.checkpoint:
                where.checkpoint.save(
                    totals, routine.order.pairs, now=totals.done == schedule.slices
                )
            if tick is not None and schedule.widths:
                tick(1 / schedule.slices)
    return totals


def _refuse_years(routine: Routine, schedule: Schedule, where: Where) -> float:
    """The predicted seconds."""
    order = routine.order
    if schedule.widths != order.widths and not schedule.job.chunked:
        order = measure(routine.problem, order.pairs, schedule.widths)
    seconds = routine.seconds / max(routine.order.cost.seconds, 1e-9) * order.cost.seconds
    seconds = max(seconds, 1e-9) / schedule.job.backend.speedup
    if seconds > YEAR * (1 if where.executor is None else workers.worker_count(where.executor)):
        raise TooLargeError(
            f"the contraction would take about {seconds_text(seconds)}: "
            f"{count_text(order.cost.flops)} multiplications, in {count_text(schedule.slices)} "
            f"slices of {bytes_text(schedule.peak_bytes)}. A longer search (seconds=) or more "
            "memory may bring that down"
        )
    return seconds
