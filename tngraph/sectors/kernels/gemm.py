"""One product of strided matrices, of any size. It is compiled once, and called by its address."""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import item_bytes, peek, poke
from tngraph.backends.cpu.registers import copy_vector
from tngraph.sectors.kernels.calls import entry_of
from tngraph.sectors.kernels.registers import (
    PANEL_BYTES,
    panel_space,
    scale_vector,
    tile,
    tile_shape,
)
from tngraph.support.jit import general_helper as helper

Array = Any
_DEPTH_TILE = 160  # rows of a panel of the right operand, which stays in the first cache
_ROW_TILE = 384  # rows of the left one, which stay in the second
_WORTH_PACKING = 48  # rows, over which a copy of the panel is shared


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return (np.ones(1, dtype),)


def address(like: Array) -> int:
    """Of the product for this dtype, as `operands.multiply` takes it."""
    size = len(like)
    matrix = size, size, size
    return entry_of(_product, (like, matrix, matrix, matrix, matrix, like[0], size > 0))  # type: ignore[no-any-return]


@helper
def _product(arguments: Any, _task: int, _worker: int) -> None:
    like, (rows, columns, depth), (a, a_row, a_depth), right, result, factor, adding = arguments
    (b, b_depth, b_lane), (out, out_row, _) = right, result
    item = item_bytes(like)
    vector, most_wide, full_rows, narrow_rows = tile_shape(like)
    if not a:  # the identity
        for row in range(rows):
            source, target = b + row * b_depth * item, out + row * out_row * item
            for lane in range(0, columns, vector):
                lanes, at = min(vector, columns - lane), lane * item
                scale_vector(like, lanes, source + at, target + at, factor, adding)
        return

    panel, panel_row = panel_space(), most_wide * vector * item
    packs = b_lane != 1 or (rows >= _WORTH_PACKING and depth >= _WORTH_PACKING)
    first_row = 0
    while first_row < rows:
        row_stop = first_row + _even_share(rows - first_row, _ROW_TILE)
        step = 0
        while step < depth:
            steps = _even_share(depth - step, min(_DEPTH_TILE, PANEL_BYTES // panel_row))
            lane = 0
            while lane < columns:
                wide = _even_share((columns - lane + vector - 1) // vector, most_wide)
                lanes = min(wide * vector, columns - lane)
                source, source_row = b + (step * b_depth + lane * b_lane) * item, b_depth * item
                if packs:
                    _pack(like, source, source_row, b_lane, steps, lanes, panel, panel_row)
                    source, source_row = panel, panel_row
                row, tallest = first_row, full_rows if wide == most_wide else narrow_rows
                while row < row_stop:
                    height = _even_share(row_stop - row, tallest)
                    tile(
                        like,
                        height,
                        lanes,
                        steps,
                        a + (row * a_row + step * a_depth) * item,
                        a_row * item,
                        a_depth * item,
                        source,
                        source_row,
                        out + (row * out_row + lane) * item,
                        out_row * item,
                        factor,
                        adding or step > 0,
                    )
                    row += height
                lane += lanes
            step += steps
        first_row = row_stop


@helper
def _even_share(left: int, most: int) -> int:
    """The last two shares are equal, since a thin one is slow."""
    if left <= most:
        return left
    return (left + 1) >> 1 if left < 2 * most else most


@helper
def _pack(
    like: Array,
    source: int,
    source_row: int,
    lane_stride: int,
    steps: int,
    lanes: int,
    panel: int,
    panel_row: int,
) -> None:
    item, vector = item_bytes(like), tile_shape(like)[0]
    for lane in range(0, lanes, vector):
        count = min(vector, lanes - lane)
        for step in range(steps):
            start = source + step * source_row + lane * lane_stride * item
            target = panel + step * panel_row + lane * item
            if lane_stride == 1:
                copy_vector(like, start, target, count)
                continue
            for at in range(count):
                poke(like, target, at, peek(like, start, at * lane_stride))
