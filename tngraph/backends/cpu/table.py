"""What Python hands to the compiled machine: a table of steps, and a call's state."""

from typing import Any, NamedTuple

import numpy as np

RESCALE = -1  # a step's mode, beside those of `tiling`
# A call's state: two counters a cache line apart, then the `id` of each array.
TAKEN, DONE, ARRAYS = 0, 8, 16


class Step(NamedTuple):
    """A row of the table. A rescaling has `lanes` reals in `b`, which may drift by `depth` bits."""

    mode: int
    # Where each operand lies: in which of the call's arrays, and how many bytes into it.
    a_array: int = 0
    a_offset: int = 0
    b_array: int = 0
    b_offset: int = 0
    out_array: int = 0
    out_offset: int = 0
    lanes: int = 0
    rows: int = 0
    depth: int = 0
    outer: int = 0
    lane_tile: int = 0
    row_tile: int = 0
    depth_tile: int = 0
    outer_tile: int = 0
    lane_tasks: int = 0
    row_tasks: int = 0
    # Where each nest starts in the table of loops.
    lane_loops: int = 0
    row_loops: int = 0
    depth_loops: int = 0
    outer_loops: int = 0
    loops_end: int = 0
    a_run: int = 0
    b_run: int = 0
    pack_a: bool = False
    pack_b: bool = False
    first_task: int = 0
    tasks: int = 1


STEP = np.dtype([(name, np.int64) for name in Step._fields])


def type_arguments(dtype: np.dtype[Any], max_plus: bool) -> tuple[Any, ...]:
    """What the machine is specialised on: the semiring, its unit, and arrays that carry the types
    of a real, of its bits, and of a report. Numba sees only types, so False is given as None."""
    real = np.finfo(dtype).dtype
    unit = np.full(1, 0 if max_plus else 1, dtype)
    return max_plus or None, unit, np.empty(0, real), np.empty(0, f"u{real.itemsize}"), np.empty(0)
