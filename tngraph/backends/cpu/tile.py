"""One task of a step: its offset tables, the packing of its operands, and its blocks.

`like` is an empty array that carries the dtype. Addresses and offsets are in bytes.
"""

from typing import Any

from tngraph.backends.cpu.pointers import item_bytes, peek, poke
from tngraph.backends.cpu.registers import block, block_shape, copy_vector
from tngraph.backends.cpu.tiling import BROADCAST, PANEL, REDUCED
from tngraph.support.jit import helper

Array = Any
A, B, OUT = 1, 2, 3  # the columns of a loop's strides; column 0 is its length


@helper
def _offset(loops: Array, first: int, stop: int, column: int, start: int) -> int:
    """The offset of position `start` in a nest of loops."""
    offset = 0
    for at in range(first, stop):
        offset += start % loops[at, 0] * loops[at, column]
        start //= loops[at, 0]
    return offset


@helper
def _fill(
    table: int, loops: Array, first: int, stop: int, column: int, start: int, count: int
) -> None:
    """Tabulate the offsets of `count` positions in a nest of loops."""
    length, stride = (loops[first, 0], loops[first, column]) if stop > first else (1, 0)
    done = 0
    while done < count:
        offset = _offset(loops, first, stop, column, start + done)
        run = min(length - (start + done) % length, count - done)
        for at in range(run):
            poke(loops, table, done + at, offset + at * stride)
        done += run


@helper
def _pack(
    like: Array,
    loops: Array,
    source: int,
    lane_table: int,
    run: int,
    skip: int,
    lanes: int,
    depth_table: int,
    depth: int,
    target: int,
) -> None:
    """Gather a block's lanes at each depth. They are adjacent `run` at a time, `skip` into one."""
    panel, _, _, vector = block_shape(like)
    item = item_bytes(like)
    if run >= 4:
        lane = 0
        while lane < lanes:
            count = min(run - skip, lanes - lane, vector)
            start = source + peek(loops, lane_table, lane)
            for k in range(depth):
                copy_vector(
                    like,
                    start + peek(loops, depth_table, k),
                    target + (k * panel + lane) * item,
                    count,
                )
            lane += count
            skip = 0 if skip + count == run else skip + count
        return
    for low in range(0, lanes, 8):  # few enough lanes for their cache lines to last
        for k in range(depth):
            start = source + peek(loops, depth_table, k)
            for lane in range(low, min(low + 8, lanes)):
                value = peek(like, start + peek(loops, lane_table, lane), 0)
                poke(like, target, k * panel + lane, value)


@helper
def run_task(
    max_plus: bool | None,
    like: Array,
    step: Any,
    loops: Array,
    task: int,
    a: int,
    b: int,
    out: int,
    scratch: int,
) -> None:
    item = item_bytes(like)
    panel, tall, tall_paired, _ = block_shape(like)
    mode, paired = step.mode, step.mode != BROADCAST
    tall = tall_paired if paired else tall
    lane_tile, row_tile, depth_tile = step.lane_tile, step.row_tile, step.depth_tile

    # The scratch space: packed `b`, then the tables, then packed `a`.
    a_lanes = scratch + depth_tile * PANEL
    b_lanes = a_lanes + 8 * lane_tile
    a_rows = b_lanes + 8 * lane_tile
    out_rows, packed_rows = a_rows + 8 * row_tile, a_rows + 16 * row_tile
    a_depth = a_rows + 24 * row_tile
    b_depth, panel_depth = a_depth + 8 * depth_tile, a_depth + 16 * depth_tile
    packed_depth = a_depth + 24 * depth_tile
    packed = (a_depth + 32 * depth_tile + 63) & -64

    row_start = task % step.row_tasks * row_tile
    task //= step.row_tasks
    rows = min(row_tile, step.rows - row_start)
    lane_first = task % step.lane_tasks * lane_tile
    lane_stop = step.lanes if mode == REDUCED else min(lane_first + lane_tile, step.lanes)
    outer_first = task // step.lane_tasks * step.outer_tile
    outer_stop = min(outer_first + step.outer_tile, step.outer)
    _fill(a_rows, loops, step.row_loops, step.depth_loops, A, row_start, rows)
    _fill(out_rows, loops, step.row_loops, step.depth_loops, OUT, row_start, rows)
    for k in range(depth_tile):
        poke(loops, panel_depth, k, k * panel * item)
        poke(loops, packed_depth, k, k * (panel if paired else tall) * item)
    for row in range(rows if step.pack_a else 0):
        place = row * panel * depth_tile if paired else row // tall * tall * depth_tile + row % tall
        poke(loops, packed_rows, row, place * item)

    for lane_start in range(lane_first, lane_stop, lane_tile):
        lanes = min(lane_tile, lane_stop - lane_start)
        _fill(b_lanes, loops, step.lane_loops, step.row_loops, B, lane_start, lanes)
        _fill(a_lanes, loops, step.lane_loops, step.row_loops, A, lane_start, lanes * paired)
        for depth_start in range(0, step.depth, depth_tile):
            depth = min(depth_tile, step.depth - depth_start)
            _fill(a_depth, loops, step.depth_loops, step.outer_loops, A, depth_start, depth)
            _fill(b_depth, loops, step.depth_loops, step.outer_loops, B, depth_start, depth)
            packed_from = 0
            for outer in range(outer_first, outer_stop):
                a_at, b_at, out_at, rest = a, b, out, outer
                for at in range(step.outer_loops, step.loops_end):
                    rest, digit = rest // loops[at, 0], rest % loops[at, 0]
                    a_at += digit * loops[at, A]
                    b_at += digit * loops[at, B]
                    out_at += digit * loops[at, OUT]
                repack, packed_from = step.pack_a and a_at != packed_from, a_at
                if repack and not paired:
                    for k in range(depth):
                        source = a_at + peek(loops, a_depth, k)
                        for row in range(rows):
                            poke(
                                like,
                                packed + peek(loops, packed_rows, row),
                                k * tall,
                                peek(like, source + peek(loops, a_rows, row), 0),
                            )

                for lane in range(0, lanes, panel):
                    width = min(panel, lanes - lane)
                    skip = (lane_start + lane) % step.b_run
                    right, right_depth = b_at + peek(loops, b_lanes, lane), b_depth
                    if step.pack_b or skip + width > step.b_run:
                        right, right_depth = scratch, panel_depth
                        _pack(
                            like,
                            loops,
                            b_at,
                            b_lanes + 8 * lane,
                            step.b_run,
                            skip,
                            width,
                            b_depth,
                            depth,
                            scratch,
                        )
                    left, left_rows, left_depth = a_at, a_rows, a_depth
                    if step.pack_a:
                        left, left_rows, left_depth = packed, packed_rows, packed_depth
                    if paired:
                        left += (
                            lane * item * rows * depth_tile
                            if step.pack_a
                            else peek(loops, a_lanes, lane)
                        )
                    for row in range(rows if paired and repack else 0):
                        _pack(
                            like,
                            loops,
                            a_at + peek(loops, a_rows, row),
                            a_lanes + 8 * lane,
                            step.a_run,
                            (lane_start + lane) % step.a_run,
                            width,
                            a_depth,
                            depth,
                            left + peek(loops, packed_rows, row),
                        )
                    adding = depth_start + (lane_start + lane if mode == REDUCED else 0)
                    target = out_at + (0 if mode == REDUCED else (lane_start + lane) * item)
                    row = 0
                    while row < rows:
                        left_over = rows - row
                        height = (
                            left_over
                            if left_over <= tall
                            else (left_over + 1) // 2
                            if left_over < 2 * tall
                            else tall
                        )
                        block(
                            max_plus,
                            like,
                            mode,
                            height,
                            width,
                            depth,
                            left,
                            left_rows + 8 * row,
                            left_depth,
                            right,
                            right_depth,
                            target,
                            out_rows + 8 * row,
                            adding,
                        )
                        row += height
