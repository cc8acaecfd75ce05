"""Turns instructions into the machine's tables and tasks, and starts the threads."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import blas
from tngraph.backends.cpu.table import ARRAYS, RESCALE, STEP, Step, type_arguments
from tngraph.backends.cpu.tiling import PANEL, REDUCED, Tiling
from tngraph.backends.kernels import (
    ALIGNMENT,
    DRIFT,
    REPORT_ROW_BYTES,
    Instruction,
    Loop,
    Place,
    Rescale,
    Tick,
)
from tngraph.support import threads as shared

_LEAST_TASK = 3e-6  # seconds; less is not worth handing to another thread
_WORTH_WAKING = 1e-4  # seconds of work that can be shared
_LONGEST = 0.1  # seconds between returns to Python, which alone can notice Ctrl-C
_UNIT = Place(0, -1)  # the missing operand of a copy or a sum


class _Pause(NamedTuple):
    """A return to Python."""

    task: int  # the first that must wait
    seconds: float  # since the last pause
    product: Instruction | None = None  # for BLAS to do then


class _Tasks(NamedTuple):
    lane_tile: int
    row_tile: int
    depth_tile: int
    outer_tile: int
    over_lanes: int
    over_rows: int
    over_outer: int


def _share(method: Tiling, seconds: float, threads: int, itemsize: int) -> _Tasks:
    lanes, rows, _, outer = method.spans
    lane_tile, row_tile, depth_tile = method.tiles
    panel = PANEL // itemsize
    wanted = int(
        max(
            min(seconds / _LEAST_TASK, threads),
            min(seconds / 1e-4, 8 * threads),
            seconds / _LONGEST,
            1,
        )
    )

    def counts() -> tuple[int, int]:
        return 1 if method.mode == REDUCED else -(-lanes // lane_tile), -(-rows // row_tile)

    while (tasks := counts()[0] * counts()[1]) * outer < wanted or (
        outer == 1 and 1 < tasks < 4 * threads and tasks % threads
    ):
        narrow = method.mode != REDUCED and lane_tile > panel
        if narrow and (lane_tile >= row_tile or not method.pack_a):
            lane_tile = min(-(-lanes // (counts()[0] + 1) // panel) * panel, lane_tile - panel)
            lane_tile = -(-lane_tile // panel) * panel
        elif row_tile > 6 and (tasks * outer < threads or tasks % threads):
            row_tile = min(-(-rows // (counts()[1] + 1)), row_tile - 1)
        else:
            break
    outer_tile = -(-outer // -(-wanted // tasks))
    return _Tasks(lane_tile, row_tile, depth_tile, outer_tile, *counts(), -(-outer // outer_tile))


def _multiply(step: Instruction, arrays: Sequence[Any], dtype: np.dtype[Any]) -> None:
    def matrices(place: Place | None, shape: tuple[int, ...], strides: Sequence[int]) -> Any:
        assert place is not None
        array = arrays[place.array]
        if place.array < 0:
            array = array[-array.ctypes.data % ALIGNMENT + place.offset :][: dtype.itemsize].view(
                dtype
            )
        return np.lib.stride_tricks.as_strided(array, shape, [s * dtype.itemsize for s in strides])

    swapped, batch, rows, columns, depth, left, right = step.method
    a = matrices(step.b if swapped else step.a, (batch, rows, depth), left)
    b = matrices(step.a if swapped else step.b, (batch, depth, columns), right)
    out = matrices(step.out, (batch, rows, columns), (rows * columns, columns, 1))
    parts = math.ceil(step.seconds / blas.LONGEST_CALL)
    for in_a, in_b, in_out in blas.blocks(a.shape, b.shape, parts):
        np.matmul(a[in_a], b[in_b], out=out[in_out])


def _rescaling(step: Instruction, dtype: np.dtype[Any]) -> Step:
    real_bytes = np.finfo(dtype).dtype.itemsize
    return Step(
        mode=RESCALE,
        b_array=step.a.array,
        b_offset=step.a.offset,
        out_array=step.out.array,
        out_offset=REPORT_ROW_BYTES * step.method.row,
        lanes=step.method.elements * dtype.itemsize // real_bytes,
        depth=DRIFT[real_bytes],
    )


def _product(step: Instruction, loops: list[Loop], threads: int, itemsize: int) -> Step:
    """Its loops are added to the list."""
    method: Tiling = step.method
    tasks, other = _share(method, step.seconds, threads, itemsize), step.b or _UNIT
    a, b = (other, step.a) if method.swapped else (step.a, other)
    lanes, rows, depth, outer = method.spans
    starts = []
    for nest in method.loops:
        starts.append(len(loops))
        loops += nest
    lane_loops, row_loops, depth_loops, outer_loops = starts
    a_run, b_run = method.runs
    return Step(
        mode=method.mode,
        a_array=a.array,
        a_offset=a.offset,
        b_array=b.array,
        b_offset=b.offset,
        out_array=step.out.array,
        out_offset=step.out.offset,
        lanes=lanes,
        rows=rows,
        depth=depth,
        outer=outer,
        lane_tile=tasks.lane_tile,
        row_tile=tasks.row_tile,
        depth_tile=tasks.depth_tile,
        outer_tile=tasks.outer_tile,
        lane_tasks=tasks.over_lanes,
        row_tasks=tasks.over_rows,
        lane_loops=lane_loops,
        row_loops=row_loops,
        depth_loops=depth_loops,
        outer_loops=outer_loops,
        loops_end=len(loops),
        a_run=a_run,
        b_run=b_run,
        pack_a=method.pack_a,
        pack_b=method.pack_b,
        tasks=tasks.over_lanes * tasks.over_rows * tasks.over_outer,
    )


class Loaded:
    """Instructions as a table for `work`, the machine's compiled function."""

    def __init__(
        self,
        work: Callable[..., None],
        instructions: Sequence[Instruction],
        dtype: np.dtype[Any],
        max_plus: bool,
        scratch: int,
        threads: int,
    ) -> None:
        self.work, self.dtype, self.scratch = work, dtype, scratch
        self.pauses: list[_Pause] = []
        steps, first_tasks, loops = list[Step](), list[int](), list[Loop]()
        task, pending, parallel, joinable = 0, 0.0, 0.0, False
        for instruction in instructions:
            seconds = instruction.seconds
            if isinstance(instruction.method, blas.Gemm):
                self.pauses.append(_Pause(task, pending + seconds, instruction))
                pending, joinable = 0.0, False
                continue
            if isinstance(instruction.method, Rescale):
                steps.append(_rescaling(instruction, dtype))
            else:
                steps.append(_product(instruction, loops, threads, dtype.itemsize))
            tasks = steps[-1].tasks
            task -= joinable and tasks == 1  # small steps in a row share one task
            first_tasks.append(task)
            parallel += seconds * (tasks > 1)
            parts = max(min(tasks // threads, int(seconds / _LONGEST)), 1)
            for part in range(1, parts):
                self.pauses.append(_Pause(task + tasks * part // parts, seconds / parts))
            task, pending, joinable = task + tasks, pending + seconds / parts, tasks == 1
            if pending > _LONGEST:
                self.pauses.append(_Pause(task, pending))
                pending, joinable = 0.0, False
        self.pauses.append(_Pause(task, pending))
        self.seconds = sum(pause.seconds for pause in self.pauses) or 1.0
        self.helpers = range(1, threads if parallel > _WORTH_WAKING else 1)
        table = np.array(steps, np.int64).ravel().view(STEP)
        table["first_task"] = first_tasks
        strides = np.array(loops or [(1, 0, 0, 0)], np.int64) * [1, *[dtype.itemsize] * 3]
        self.tables = *type_arguments(dtype, max_plus), table, strides

    def __call__(self, arrays: Sequence[Any], tick: Tick | None) -> None:
        start = 0
        for stop, seconds, product in self.pauses:
            state = np.array([*[start] * ARRAYS, *map(id, arrays)], np.int64)
            # After Ctrl-C a helper may outlive this call, so it holds what it writes to.
            held = [arrays]
            for number in self.helpers:
                shared.submit(self._help, (state, stop, number * self.scratch, held))
            self.work(*self.tables, state, stop, 0, True)
            held.clear()
            start = stop
            if product is not None:
                _multiply(product, arrays, self.dtype)
            if tick is not None:
                tick(seconds / self.seconds)

    def _help(self, share: tuple[np.ndarray, int, int, object]) -> None:
        state, stop, scratch, _held = share
        self.work(*self.tables, state, stop, scratch, False)
