"""The two passes of `factors` for real matrices of moderate size, without LAPACK.

The first finds only values, and keeps the reflections and rotations that led to them. The second
builds from those just the vectors that are wanted, a panel at a time.
"""

import math
from typing import Any

import numpy as np

from tngraph.sectors.kernels import householder, panels, rotations
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep, start_of
from tngraph.sectors.kernels.householder import clear, padded
from tngraph.sectors.kernels.lanes import LANES, PANEL, item, store
from tngraph.sectors.kernels.operands import at, multiply, sort_by
from tngraph.sectors.records import GRAM, MATRIX, QR, SVD, WORKERS, record
from tngraph.support.jit import general_helper as helper

Array = Any
_TASK = record("order length reflections log log_stop values places")
"""For a matrix: the order of its reduced form, the length of the vectors that this gives, and where
its parts of the arrays begin."""
_FIELDS = len(_TASK)
_MOST_SIDE, _MOST_LENGTH = 768, 8192  # past which rounding grows, and a panel leaves the cache
_STRIP = 96  # columns of a Gram matrix that are found at once, down to the diagonal
_IDENTITY = 0, 0, 0


def example(function: str, _dtype: np.dtype[Any]) -> tuple[Any, ...]:
    buffer, numbers = np.empty(1), np.empty(1, np.int64)
    shared = numbers, 0, 0, np.empty(1, MATRIX), buffer
    if function == "find_vectors":
        return shared
    return (*shared, (buffer, numbers, numbers, numbers), numbers, buffer, buffer)


def find_vectors(
    board: Array, gemm: int, method: int, matrices: Array, buffer: Array
) -> tuple[tuple[Array, ...], Array, Array] | None:
    """What the vectors are built from, their values, and the number of each value's matrix. None
    leaves the job to LAPACK: a matrix is too large, or has not converged."""
    count = len(matrices)
    fields = np.empty(_FIELDS * count, np.int64)  # records are slow to hand to Python
    tasks, queue, costs = fields.view(_TASK), np.empty(count, np.int64), np.empty(count, np.int64)
    kept = found = ordered = room = work = 0
    for number in range(count):
        rows, columns, task = matrices[number].rows, matrices[number].columns, tasks[number]
        if min(rows, columns) > _MOST_SIDE or max(rows, columns) > _MOST_LENGTH:
            return None
        task.order = order = _order(method, rows, columns)
        task.length = order if method == GRAM else rows
        task.reflections, task.values, task.places = kept, found, ordered
        task.log = task.log_stop = kept + order * padded(task.length)
        kept = padded(task.log + (0 if method == QR else rotations.log_size(order)))
        found, ordered = found + min(rows, columns), ordered + order
        longer = padded(order if method == GRAM else max(rows, columns) + 1)
        room = max(room, longer * (PANEL + 2 if method == QR else order + 9))
        cost = order * order * (4 * max(rows, columns) + 400) + 1000
        queue[number], costs[number], work = number, -cost, work + cost
    sort_by(costs, queue)
    steps, spaces = np.empty(kept + LANES), np.empty(board[WORKERS] * room + LANES)
    values, owners = np.empty(found), np.empty(found, np.int64)
    steps, places = steps[_misalignment(steps) :], np.empty(ordered, np.int64)
    given = gemm, method, matrices, buffer, spaces[_misalignment(spaces) :], room
    job = given, (steps, tasks, places, queue), values, owners
    share(board, entry_of(_find, job), address_of(job), count, float(work))
    keep(job)
    for task in tasks:
        if task.log_stop < task.log:
            return None
    return (steps, fields, places, queue), values, owners


@helper
def _order(method: int, rows: int, columns: int) -> int:
    """The Gram matrix of the rows gives the left vectors at once, which is worth a few more rows."""
    return rows if method == GRAM and 3 * rows <= 4 * columns else min(rows, columns)


@helper
def _misalignment(array: Array) -> int:
    """The entries before the first whole vector."""
    return -(start_of(array) >> 3) & (LANES - 1)  # type: ignore[no-any-return]


@helper
def _scale(entries: Array) -> float:
    """A power of two that takes the largest near 1, so that no square of a small sector is lost."""
    bits, largest = entries.view(np.int64), 0
    for place in range(len(bits)):
        largest = max(largest, bits[place] >> 52 & 2047)
    return math.ldexp(1.0, 1023 - max(largest, 1))


@helper
def _find(job: Any, turn: int, worker: int) -> None:
    gemm, method, matrices, buffer, spaces, room = job[0]
    (steps, tasks, all_places, queue), all_values, owners = job[1:]
    matrix, task = matrices[queue[turn]], tasks[queue[turn]]
    rows, columns, order = matrix.rows, matrix.columns, task.order
    entries, side = buffer[matrix.offset : matrix.offset + rows * columns], min(rows, columns)
    values, places = all_values[task.values :], all_places[task.places : task.places + order]
    diagonal = spaces[worker * room :]
    beside, work = diagonal[padded(order) :], diagonal[2 * padded(order) :]
    reflections, scale = steps[task.reflections :], 1.0 if method == GRAM else _scale(entries)
    for place in range(order):
        places[place] = place
    for place in range(side):
        owners[task.values + place] = queue[turn]

    if method == QR:
        for first in range(0, side, PANEL):
            stop = min(first + PANEL, side)
            clear(work, rows * PANEL)
            _copy(gemm, entries[first:], columns, work, PANEL, rows, stop - first, scale)
            panels.triangulate(work, rows, first, stop, reflections, values)
        for place in range(side):
            values[place] /= scale
        return
    if method == GRAM:
        _gram_matrix(gemm, entries, rows, columns, order, work)
        rest = work[(order + 1) * padded(order) :]
        householder.tridiagonalise(work, order, diagonal, beside, reflections, rest)
    else:
        length = max(rows, columns)
        _lay_flat(gemm, entries, rows, columns, scale, work)
        rest = work[(side + 1) * padded(length) :]
        householder.bidiagonalise(
            work, side, length, diagonal, beside, reflections, rows > columns, rest
        )
    used = rotations.diagonalise(
        diagonal, beside, order, method == SVD, rows > columns, steps[task.log :]
    )
    task.log_stop = task.log + used
    for place in range(order):
        own = diagonal[place]
        diagonal[place] = abs(own) / scale if method == SVD else math.sqrt(max(own, 0.0))
    keys = beside.view(np.int64)[:order]
    for place in range(order):  # positive doubles are ordered as their bits are
        keys[place] = -(diagonal.view(np.int64)[place] & (2**63 - 1))
    sort_by(keys, places)
    for place in range(side):
        values[place] = diagonal[places[place]]


@helper
def _copy(
    gemm: int,
    source: Array,
    source_row: int,
    target: Array,
    target_row: int,
    rows: int,
    columns: int,
    scale: float,
) -> None:
    old, new = at(source, 0, source_row, 1), at(target, 0, target_row, 1)
    multiply(gemm, source, (rows, columns, rows), _IDENTITY, old, new, scale, False)


@helper
def _lay_flat(gemm: int, entries: Array, rows: int, columns: int, scale: float, out: Array) -> None:
    """The matrix, or its transpose if that has fewer rows, as `householder` takes it."""
    stride = padded(max(rows, columns))
    clear(out, (min(rows, columns) + 1) * stride)
    if rows <= columns:
        _copy(gemm, entries, columns, out, stride, rows, columns, scale)
        return
    for first in range(0, rows, 8):  # few enough rows for their cache lines to last
        for column in range(columns):
            for row in range(first, min(first + 8, rows)):
                store(out, column * stride + row, scale * item(entries, row * columns + column))


@helper
def _gram_matrix(gemm: int, entries: Array, rows: int, columns: int, order: int, out: Array) -> None:
    """Of the rows if there are `order` of them, or else of the columns."""
    step, along, depth = (columns, 1, columns) if order == rows else (1, columns, rows)
    stride = padded(order)
    clear(out, (order + 1) * stride)
    for first in range(0, order, _STRIP):
        stop = min(first + _STRIP, order)
        a, b = at(entries, 0, step, along), at(entries, first * step, along, step)
        multiply(gemm, out, (stop, stop - first, depth), a, b, at(out, first, stride, 1), 1.0, False)


def write_factors(
    board: Array,
    gemm: int,
    method: int,
    matrices: Array,
    buffer: Array,
    vectors: tuple[Array, ...],
    ranks: Array,
    left: Array,
    right: Array,
) -> None:
    """The first so many vectors of each matrix, as columns; and their transpose times the matrix."""
    steps, fields, places, queue = vectors
    starts = np.empty(2 * len(matrices), np.int64)
    in_left = in_right = room = work = 0
    for number in range(len(matrices)):
        rows, columns, rank = matrices[number].rows, matrices[number].columns, ranks[number]
        starts[2 * number], starts[2 * number + 1] = in_left, in_right
        in_left, in_right = in_left + rank * rows, in_right + rank * columns
        room = max(room, padded(rows) * (2 * PANEL + 1 + rank))
        work += 4 * (rank + PANEL) * rows * columns
    spaces = np.empty(board[WORKERS] * room + LANES)
    given = gemm, method, matrices, buffer, spaces[_misalignment(spaces) :], room
    job = given, (steps, fields.view(_TASK), places, queue), ranks, starts, left, right
    share(board, entry_of(_write, job), address_of(job), len(matrices), float(work))
    keep(job)


@helper
def _write(job: Any, turn: int, worker: int) -> None:
    gemm, method, matrices, buffer, spaces, room = job[0]
    (steps, tasks, all_places, queue), ranks, starts, lefts, rights = job[1:]
    number = queue[turn]
    matrix, task, rank = matrices[number], tasks[number], ranks[number]
    rows, columns, length = matrix.rows, matrix.columns, task.length
    left, right = lefts[starts[2 * number] :], rights[starts[2 * number + 1] :]
    whole, panel = at(buffer, matrix.offset, columns, 1), spaces[worker * room :]
    reflections, log = steps[task.reflections :], steps[task.log : task.log_stop]
    places = all_places[task.places :]
    # Only along a longer side does reflection k act on the place k.
    lag = 0 if method == QR or (method == SVD and rows > columns) else 1

    # The matrix times its right vectors has the left ones as its Q. A tall one that keeps its rank
    # must be exact, but the Gram matrix of its rows has blurred its range.
    if method == GRAM and rows > columns and (length == columns or rank == columns):
        image, lengths = panel[rows * PANEL :], panel[2 * rows * PANEL :]
        own = lengths[padded(rows) :]
        for first in range(0, rank, PANEL):
            stop = min(first + PANEL, rank)
            last = panels.rotate(panel, length, places[first:stop], log)
            panels.reflect(panel, length, reflections, last - lag, -1, -1)
            vectors, out = at(panel, 0, PANEL, 1), at(image, 0, PANEL, 1)
            if length == rows:
                transpose = at(buffer, matrix.offset, 1, columns)
                multiply(gemm, buffer, (columns, PANEL, rows), transpose, vectors, out, 1.0, False)
                _copy(gemm, image, PANEL, panel, PANEL, columns, PANEL, 1.0)
            multiply(gemm, buffer, (rows, PANEL, columns), whole, vectors, out, 1.0, False)
            panels.triangulate(image, rows, first, stop, own, lengths)
        places = lengths.view(np.int64)
        for place in range(rank):
            places[place] = place
        reflections, log, lag = own, log[:0], 0
    for first in range(0, rank, PANEL):
        stop = min(first + PANEL, rank)
        last = panels.rotate(panel, rows, places[first:stop], log)
        panels.reflect(panel, rows, reflections, last - lag, -1, -1)
        _copy(gemm, panel, PANEL, left[first:], rank, rows, stop - first, 1.0)
    adjoint, result = at(left, 0, 1, rank), at(right, 0, columns, 1)
    multiply(gemm, buffer, (rank, columns, rows), adjoint, whole, result, 1.0, False)
