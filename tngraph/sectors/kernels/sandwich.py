"""The sum over channels of A X B', where A and B each act on a site and a bond.

A task owns some rows of one matrix of the result. For each channel it forms those rows of A X,
which stay in its cache, and at once multiplies them by B'. No table has a row for each product:
a molecule has 100,000 of them, and the loops find each in less time than it would take to read.
"""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.kernels.halves import (
    PADDING,
    PRODUCT_WORK,
    columns_read,
    left_half,
    right_half,
    workspace,
)
from tngraph.sectors.kernels.operands import at, find, sort_by
from tngraph.sectors.kernels.tables import reduced
from tngraph.sectors.records import MATRIX, WORKERS, record
from tngraph.sectors.sandwich_records import STRIP, empty_operators
from tngraph.support.jit import general_helper as helper

Array = Any
_TASK = record("matrix first stop")
_TASKS_A_WORKER, _LEAST_ROWS = 5, 24
_CACHED_ENTRIES, _CACHED_ROWS = 2**15, 96  # of a task's part of A X


def example(function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    numbers, table = np.empty(1, np.int64), np.empty((1, 1), np.int64)
    matrices = np.empty(1, MATRIX)
    if function == "origins":
        return numbers, table, matrices, matrices
    if function == "tasks":
        return matrices, matrices, 0, 0
    side = empty_operators(dtype), *(np.empty((1, 1), STRIP),) * 2
    layout = matrices, matrices, 0, np.empty(1, _TASK), 0, 0.0
    return numbers, 0, (side, side, table, table, True), layout, np.empty((1, 1), dtype)


def origins(rules: Array, channel_sectors: Array, source: Array, target: Array) -> Array:
    """For each of the target's matrices and each sector of channels, the source's matrix that leads
    to it, or -1. An operator's charge is the opposite of its channel's."""
    found = np.empty((len(target), len(channel_sectors)), np.int64)
    for number in range(len(target)):
        for sector in range(len(channel_sectors)):
            code = reduced(rules, target[number].code + channel_sectors[sector, 0])
            found[number, sector] = find(source, code)
    return found


def tasks(source: Array, target: Array, workers: int, hops: int) -> tuple[Array, int, float]:
    """The largest first; then the workspace of one, and the work of all."""
    widest, cubes, most = 1, 1.0, 0
    for matrix in source:
        widest = max(widest, matrix.columns)
    for matrix in target:
        cubes += float(matrix.rows) * matrix.columns * (matrix.rows + matrix.columns)
        most += matrix.rows // _LEAST_ROWS + 1
    parts, count, tallest = np.empty(most, _TASK), 0, 1
    costs, order = np.empty((2, most), np.int64)
    for number in range(len(target)):
        rows, columns = target[number].rows, target[number].columns
        row_cost = columns * (rows + columns)
        for_threads = int(rows * row_cost * _TASKS_A_WORKER * (workers - 1) / cubes) + 1
        for_cache = (rows - 1) // max(_CACHED_ENTRIES // widest, _CACHED_ROWS) + 1
        pieces = max(min(for_threads, rows // _LEAST_ROWS), for_cache)
        for piece in range(pieces):
            part = parts[count]
            part.matrix = number
            part.first, part.stop = rows * piece // pieces, rows * (piece + 1) // pieces
            costs[count], order[count] = (part.first - part.stop) * row_cost, count
            tallest, count = max(tallest, part.stop - part.first), count + 1
    sort_by(costs[:count], order[:count])
    ordered = np.empty(count, _TASK)
    for place in range(count):
        ordered[place] = parts[order[place]]
    return ordered, tallest * (widest + PADDING), hops * (cubes / 16 + PRODUCT_WORK * len(target))


def apply(board: Array, gemm: int, operator: Any, layout: Any, vectors: Array) -> Array:
    """To each row."""
    source, target, size, parts, room, work = layout
    images = np.empty((len(vectors), size), vectors.dtype)
    spaces = np.empty((board[WORKERS], room), vectors.dtype)
    job = gemm, operator, source, target, parts, vectors, images, spaces
    count = len(parts) * len(vectors)
    share(board, entry_of(_apply_to_rows, job), address_of(job), count, work * len(vectors))
    keep(job)
    return images


@helper
def _apply_to_rows(job: Any, number: int, worker: int) -> None:
    gemm, operator, source, target, parts, vectors, images, spaces = job
    (on_rows, bra_rows, ket_rows), (on_columns, bra_columns, ket_columns) = operator[:2]
    origin_of, channel_sectors, is_bra = operator[2:]
    task, vector = parts[number // len(vectors)], number % len(vectors)
    out, rows, image = target[task.matrix], (task.first, task.stop), images[vector]
    own = image[out.offset + task.first * out.columns : out.offset + task.stop * out.columns]
    for place in range(len(own)):
        own[place] = 0
    for channel in range(len(on_rows.channels)):
        sector = on_rows.channels[channel].sector
        origin = origin_of[task.matrix, sector]
        if origin < 0:
            continue
        left = on_rows, bra_rows[task.matrix], ket_rows[origin]
        right = on_columns, bra_columns[task.matrix], ket_columns[origin]
        low, high = columns_read(right, channel)
        if low >= high:
            continue
        given, half = source[origin], workspace(spaces[worker], high - low)
        x = at(vectors[vector], given.offset + low, given.columns, 1)
        whole_width = half[0] - low * image.itemsize, half[1], 1  # as if it had all the columns
        # An odd B passes the kets of the rows.
        sign = 1 - 2 * (channel_sectors[sector, 0] & (given.code ^ is_bra) & 1)
        hop, last = on_rows.channels[channel].first, on_rows.channels[channel].stop
        while hop < last:
            hop, (first, stop) = left_half(gemm, left, (hop, last), rows, x, high - low, half)
            if stop > first:
                y = at(image, out.offset + first * out.columns, out.columns, 1)
                right_half(gemm, right, channel, stop - first, whole_width, y, sign)
