"""Runs a whole list of steps in compiled code, on any number of threads.

Tasks are numbered through the program. A thread takes the next number, waits until all tasks of
earlier steps are done, and runs its own. So no thread is ever waited for that has not begun: the
caller finishes alone if the helpers are late or busy.
"""

import math
from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import atomic_add, atomic_read, peek, poke, yield_core
from tngraph.backends.cpu.table import ARRAYS, DONE, RESCALE, STEP, TAKEN, type_arguments
from tngraph.backends.cpu.tile import run_task
from tngraph.support.jit import helper

Array = Any
# An ndarray's pointer follows its object header, as PyArray_DATA reads it.
_DATA = object.__basicsize__


def example(dtype: np.dtype[Any], max_plus: bool) -> tuple[Any, ...]:
    steps, loops, state = np.empty(1, STEP), np.empty((1, 4), np.int64), np.empty(1, np.int64)
    return *type_arguments(dtype, max_plus), steps, loops, state, 0, 0, True


@helper
def _rescale(
    real: Array, bits: Array, start: int, count: int, drift: int, report: int, wide: Array
) -> None:
    # As unsigned integers, magnitudes keep their order and the comparisons vectorise.
    kind = bits.dtype.type
    magnitude = kind(np.iinfo(bits.dtype).max >> kind(1))
    largest, below_least = kind(0), magnitude
    for at in range(count):
        entry = kind(peek(bits, start, at) & magnitude)
        largest, below_least = max(largest, entry), min(below_least, kind(entry - kind(1)))
    poke(bits, report, 0, below_least + kind(largest > 0))
    poke(bits, report, 1, largest)
    least, most = np.float64(peek(real, report, 0)), np.float64(peek(real, report, 1))
    reach = np.finfo(real.dtype).maxexp - 2
    shift = min(max(math.frexp(most)[1], -reach), reach) if most < np.inf else 0
    shift = shift if abs(shift) > drift else 0
    factor = real.dtype.type(math.ldexp(1.0, -shift))
    for at in range(count if shift else 0):
        poke(real, start, at, peek(real, start, at) * factor)
    poke(wide, report, 0, least if largest else np.inf)
    poke(wide, report, 1, most)
    poke(wide, report, 2, shift)


def work(
    max_plus: bool | None,
    one: Array,
    real: Array,
    bits: Array,
    wide: Array,
    steps: Array,
    loops: Array,
    state: Array,
    stop: int,
    scratch: int,
    caller: bool,
) -> None:
    """Run tasks until number `stop`. The first five arguments are `type_arguments`."""
    counters: Any = np.int64(state.ctypes.data)
    unit: Any = np.int64(one.ctypes.data)
    at = 0
    while True:
        task = atomic_add(counters + 8 * TAKEN, 1)
        if task >= stop:
            break
        while steps[at].first_task + steps[at].tasks <= task:
            at += 1
        _wait(counters + 8 * DONE, steps[at].first_task)
        arena = (peek(loops, state[-1] + _DATA, 0) + 255) & -256
        last = at
        while last < len(steps) and steps[last].first_task == steps[at].first_task:
            step = steps[last]  # small steps in a row share one task
            a = _address(state, loops, arena, step.a_array) + step.a_offset
            b = _address(state, loops, arena, step.b_array) + step.b_offset
            out = _address(state, loops, arena, step.out_array) + step.out_offset
            if step.mode == RESCALE:
                _rescale(real, bits, b, step.lanes, step.depth, out, wide)
            else:
                run_task(
                    max_plus,
                    one,
                    step,
                    loops,
                    task - step.first_task,
                    a if step.a_offset >= 0 else unit,
                    b,
                    out,
                    arena + scratch,
                )
            last += 1
        atomic_add(counters + 8 * DONE, 1)
    _wait(counters + 8 * DONE, stop if caller else 0)


@helper
def _address(state: Array, loops: Array, arena: int, array: int) -> int:
    return arena if array < 0 else peek(loops, state[ARRAYS + array] + _DATA, 0)


@helper
def _wait(counter: int, value: int) -> None:
    spins = 0
    while atomic_read(counter) < value:
        spins += 1
        if spins > 2000:
            yield_core()
