"""The two passes of `factors` for real matrices of moderate size, without LAPACK.

The first finds only values, and keeps the reflections and rotations that led to them. The second
builds from those just the vectors that are wanted, a panel at a time.
"""

import math
from typing import Any

import numpy as np

from tngraph.sectors.kernels import panels, rotations
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep, start_of
from tngraph.sectors.kernels.householder import bidiagonalise, clear, padded, tridiagonalise
from tngraph.sectors.kernels.lanes import LANES, PANEL, item, store
from tngraph.sectors.kernels.operands import at, multiply, sort_by
from tngraph.sectors.records import GRAM, MATRIX, QR, SVD, WORKERS, record, words_of
from tngraph.support.jit import general_helper as helper

Array = Any
_TASK = record("order length reflections log log_stop values places")
"""For a matrix: the order of its reduced form, the length of the vectors that this gives, and where
its parts of the arrays begin. Its `places` are those on the diagonal, by descending values."""
_FIELDS = words_of(_TASK)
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
    for number in range(count):
        if tasks[number].log_stop < tasks[number].log:
            return None
    return (steps, fields, places, queue), values, owners


@helper
def _order(method: int, rows: int, columns: int) -> int:
    """The Gram matrix of the rows gives the left vectors at once, which pays for a few more."""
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
    matrix, task, space = matrices[queue[turn]], tasks[queue[turn]], spaces[worker * room :]
    rows, columns, order = matrix.rows, matrix.columns, task.order
    entries, side = buffer[matrix.offset : matrix.offset + rows * columns], min(rows, columns)
    values, places = all_values[task.values :], all_places[task.places : task.places + order]
    reflections, scale = steps[task.reflections :], 1.0 if method == GRAM else _scale(entries)
    for place in range(order):
        places[place] = place
    for place in range(side):
        owners[task.values + place] = queue[turn]

    if method == QR:
        for first in range(0, side, PANEL):
            stop = min(first + PANEL, side)
            clear(space, rows * PANEL)
            _copy(gemm, entries[first:], columns, space, PANEL, rows, stop - first, scale)
            panels.triangulate(space, rows, first, stop, reflections, values)
        for place in range(side):
            values[place] /= scale
        return

    diagonal, beside, flat = space[:order], space[padded(order) :], space[2 * padded(order) :]
    length, is_tall = max(rows, columns), rows > columns
    if method == GRAM:
        _gram_matrix(gemm, entries, rows, columns, order, flat)
        work = flat[(order + 1) * padded(order) :]
        tridiagonalise(flat, order, diagonal, beside, reflections, work)
    else:
        _lay_flat(gemm, entries, rows, columns, scale, flat)
        work = flat[(side + 1) * padded(length) :]
        bidiagonalise(flat, side, length, diagonal, beside, reflections, is_tall, work)
    log = steps[task.log :]
    task.log_stop += rotations.diagonalise(diagonal, beside, order, method == SVD, is_tall, log)

    bits, keys = diagonal.view(np.int64), beside[:order].view(np.int64)
    for place in range(order):
        own = diagonal[place]
        diagonal[place] = abs(own / scale if method == SVD else math.sqrt(max(own, 0.0)))
        keys[place] = -bits[place]  # positive doubles are ordered as their bits are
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
def _gram_matrix(
    gemm: int, entries: Array, rows: int, columns: int, order: int, out: Array
) -> None:
    """Of the rows if there are `order` of them, or else of the columns."""
    step, along, depth = (columns, 1, columns) if order == rows else (1, columns, rows)
    stride = padded(order)
    clear(out, (order + 1) * stride)
    for first in range(0, order, _STRIP):
        stop = min(first + _STRIP, order)
        a, b = at(entries, 0, step, along), at(entries, first * step, along, step)
        multiply(
            gemm, out, (stop, stop - first, depth), a, b, at(out, first, stride, 1), 1.0, False
        )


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
    """The first so many vectors of each matrix, as columns; and their adjoint times the matrix."""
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
    rows, columns, panel = matrix.rows, matrix.columns, spaces[worker * room :]
    left, right = lefts[starts[2 * number] :], rights[starts[2 * number + 1] :]
    reflections, log = steps[task.reflections :], steps[task.log : task.log_stop]
    places, entries = all_places[task.places : task.places + rank], buffer[matrix.offset :]
    # Reflection k acts from the place k on in a QR, and along the longer side. Else from k + 1 on.
    lag = 0 if method == QR or (method == SVD and rows > columns) else 1

    # The Gram matrix of the columns gives the wrong side. That of the rows blurs the range of a
    # tall matrix, which must be exact if it keeps its rank.
    if method == GRAM and rows > columns and (task.length == columns or rank == columns):
        own = panel[2 * rows * PANEL + padded(rows) :]
        _reflect_images(gemm, entries, matrix, task.length, (reflections, log, places), own, panel)
        reflections, log, lag = own, log[:0], 0
        places = panel[2 * rows * PANEL :].view(np.int64)[:rank]
        for place in range(rank):
            places[place] = place
    for first in range(0, rank, PANEL):
        own_places = places[first : first + PANEL]
        last = panels.rotate(panel, rows, own_places, log)
        panels.reflect(panel, rows, reflections, last - lag, -1, -1)
        _copy(gemm, panel, PANEL, left[first:], rank, rows, len(own_places), 1.0)
    transpose, whole = at(left, 0, 1, rank), at(entries, 0, columns, 1)
    result = at(right, 0, columns, 1)
    multiply(gemm, buffer, (rank, columns, rows), transpose, whole, result, 1.0, False)


@helper
def _reflect_images(
    gemm: int, entries: Array, matrix: Any, length: int, steps: Any, found: Array, panel: Array
) -> None:
    """Finds the reflections of a QR of the matrix times its right vectors, whose Q has the left
    ones. The steps give vectors of this length: the right ones, or else roughly the left ones."""
    rows, columns, (reflections, log, places) = matrix.rows, matrix.columns, steps
    image, lengths = panel[rows * PANEL :], panel[2 * rows * PANEL :]
    whole, transpose = at(entries, 0, columns, 1), at(entries, 0, 1, columns)
    vectors, out = at(panel, 0, PANEL, 1), at(image, 0, PANEL, 1)
    for first in range(0, len(places), PANEL):
        stop = min(first + PANEL, len(places))
        last = panels.rotate(panel, length, places[first:stop], log)
        panels.reflect(panel, length, reflections, last - 1, -1, -1)
        if length == rows:
            multiply(gemm, panel, (columns, PANEL, rows), transpose, vectors, out, 1.0, False)
            _copy(gemm, image, PANEL, panel, PANEL, columns, PANEL, 1.0)
        multiply(gemm, panel, (rows, PANEL, columns), whole, vectors, out, 1.0, False)
        panels.triangulate(image, rows, first, stop, found, lengths)
