"""Turns instructions into the machine's tables and tasks, and starts the threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tngraph.backends.blas import Gemm
from tngraph.backends.cpu import machine
from tngraph.backends.cpu.tiling import PANEL, REDUCED, Tiling
from tngraph.backends.kernels import ALIGNMENT, DRIFT, Instruction, Loop, Place, Rescale, Tick
from tngraph.support import threads as shared

_LEAST_TASK = 3e-6  # seconds; less is not worth handing to another thread
_WORTH_WAKING = 1e-4  # seconds of work that can be shared
_LONGEST = 0.1  # seconds between returns to Python, which alone can notice Ctrl-C
_UNIT = Place(0, -1)  # the missing operand of a copy or a sum


def _share(method: Tiling, seconds: float, threads: int, itemsize: int) -> tuple[int, ...]:
    """Tiles of lanes, rows, depth and outer, then the tasks over lanes, rows and outer."""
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
    return lane_tile, row_tile, depth_tile, outer_tile, *counts(), -(-outer // outer_tile)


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
    np.matmul(
        matrices(step.b if swapped else step.a, (batch, rows, depth), left),
        matrices(step.a if swapped else step.b, (batch, depth, columns), right),
        out=matrices(step.out, (batch, rows, columns), (rows * columns, columns, 1)),
    )


class Loaded:
    def __init__(
        self,
        instructions: Sequence[Instruction],
        dtype: np.dtype[Any],
        max_plus: bool,
        scratch: int,
        threads: int,
    ) -> None:
        real = np.finfo(dtype).dtype
        rows: list[tuple[int, ...]] = []
        loops: list[Loop] = []
        # Where to return to Python: a task number, the seconds since the last, and any BLAS call.
        self.stops: list[tuple[int, float, Instruction | None]] = []
        task, pending, parallel, joinable = 0, 0.0, 0.0, False
        for instruction in instructions:
            method, a, b, out, seconds = instruction
            if isinstance(method, Gemm):
                self.stops.append((task, pending + seconds, instruction))
                pending, joinable = 0.0, False
                continue
            if isinstance(method, Rescale):
                reals, tasks = method.elements * dtype.itemsize // real.itemsize, 1
                row = (
                    machine.RESCALE,
                    *a,
                    *a,
                    out.array,
                    24 * method.row,
                    reals,
                    0,
                    DRIFT[real.itemsize],
                    *[0] * 16,
                )
            else:
                *tiles, lane_tasks, row_tasks, outer_tasks = _share(
                    method, seconds, threads, dtype.itemsize
                )
                tasks, bounds = lane_tasks * row_tasks * outer_tasks, [len(loops)]
                for nest in method.loops:
                    loops += nest
                    bounds.append(len(loops))
                left, right = (b or _UNIT, a) if method.swapped else (a, b or _UNIT)
                row = (
                    method.mode,
                    *left,
                    *right,
                    *out,
                    *method.spans,
                    *tiles,
                    lane_tasks,
                    row_tasks,
                    *bounds,
                    *method.runs,
                    method.pack_a,
                    method.pack_b,
                )
            task -= joinable and tasks == 1
            rows.append((*row, task, tasks))
            parallel += seconds * (tasks > 1)
            parts = min(tasks // threads, int(seconds / _LONGEST))
            self.stops += [
                (task + tasks * part // parts, seconds / parts, None) for part in range(1, parts)
            ]
            task, pending, joinable = task + tasks, pending + seconds / max(parts, 1), tasks == 1
            if pending > _LONGEST:
                self.stops.append((task, pending, None))
                pending, joinable = 0.0, False
        self.stops.append((task, pending, None))
        self.seconds = sum(seconds for _, seconds, _ in self.stops) or 1.0
        self.helpers = range(1, threads if parallel > _WORTH_WAKING else 1)
        self.scratch = scratch
        strides = np.array(loops or [(1, 0, 0, 0)], np.int64) * [1, *[dtype.itemsize] * 3]
        self.tables = (
            np.zeros((1, 1), dtype) if max_plus else np.ones(1, dtype),
            np.empty(0, real),
            np.empty(0, f"u{real.itemsize}"),
            np.empty(0),
            np.array(rows, np.int64).ravel().view(machine.STEP),
            strides,
        )

    def __call__(self, arrays: Sequence[Any], tick: Tick | None) -> None:
        start = 0
        for stop, seconds, product in self.stops:
            state = np.array([*[start] * machine.ARRAYS, *map(id, arrays)], np.int64)
            try:
                for number in self.helpers:
                    shared.pool().submit(
                        machine.work, *self.tables, state, stop, number * self.scratch, False
                    )
            finally:  # even on Ctrl-C: helpers must not outlive the arrays that they write to
                machine.work(*self.tables, state, stop, 0, True)
            start = stop
            if product is not None:
                _multiply(product, arrays, self.tables[0].dtype)
            if tick is not None:
                tick(seconds / self.seconds)
