"""Factors each matrix of a block-diagonal one, in two passes, between which Python picks ranks.

The first finds vectors for each matrix, and a value for each vector. The second writes the factors.
Vectors are kept as rows, from the `offset` of their matrix on. This is LAPACK's way, for what
`real_factors` does not take.
"""

import math
from typing import Any

import numpy as np

from tngraph.sectors.kernels import lapack
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.kernels.operands import at, multiply, sort_by
from tngraph.sectors.records import GRAM, MATRIX, QR, SVD, WORKERS, Routines
from tngraph.support.jit import general_helper as helper

Array = Any
_WORK = 40  # multiplications that take as long as a factorisation, for each of its cube


def example(function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    buffer, numbers = np.empty(1, dtype), np.empty(1, np.int64)
    shared = numbers, Routines(0, 0, 0, 0, 0, 0), 0, np.empty(1, MATRIX), buffer, buffer
    return shared if function == "find_vectors" else (*shared, buffer, numbers, buffer, buffer)


def find_vectors(
    board: Array, routines: Routines, method: int, matrices: Array, buffer: Array, conjugate: Array
) -> tuple[Array, Array, Array]:
    """The vectors, their values, and the number of each value's matrix. A failure gives NaN.

    SVD: the left singular vectors. GRAM: those of the shorter side. QR: the Q, with R's diagonal.
    """
    starts, order, costs = np.empty((3, len(matrices)), np.int64)
    work, room = _largest_first(matrices, method, order, costs)
    count = 0
    for number in range(len(matrices)):
        starts[number] = count
        count += min(matrices[number].rows, matrices[number].columns)
    vectors, values = np.empty(len(buffer), buffer.dtype), np.empty(count)
    owners, spaces = np.empty(count, np.int64), np.empty((board[WORKERS], room), buffer.dtype)
    job = (
        routines,
        method,
        matrices,
        buffer,
        conjugate,
        vectors,
        values,
        owners,
        starts,
        order,
        spaces,
    )
    share(board, entry_of(_find, job), address_of(job), len(matrices), work)
    keep(job)
    return vectors, values, owners


@helper
def _largest_first(matrices: Array, method: int, order: Array, costs: Array) -> tuple[float, int]:
    """Fills the order of the tasks. Returns their work, and the workspace that any needs."""
    work, room = 0.0, 0
    for number in range(len(matrices)):
        rows, columns = matrices[number].rows, matrices[number].columns
        side, length = min(rows, columns), max(rows, columns)
        order[number], costs[number] = number, -side * side * length
        work += _WORK * float(side * side * length) + 1000
        room = max(room, lapack.workspace(side, length, method == SVD))
    sort_by(costs, order)
    return work, room


@helper
def _find(job: Any, task: int, worker: int) -> None:
    routines, method, matrices, buffer, conjugate = job[:5]
    all_vectors, all_values, owners, starts, order, spaces = job[5:]
    matrix, start, work = matrices[order[task]], starts[order[task]], spaces[worker]
    rows, columns, offset = matrix.rows, matrix.columns, matrix.offset
    side, vectors, values = min(rows, columns), all_vectors[offset:], all_values[start:]
    for place in range(side):
        owners[start + place] = order[task]
    if method == QR:
        _transposed(buffer[offset:], rows, side, columns, vectors)
        lapack.orthonormalise(routines, vectors, side, rows, values, work)
        return
    is_sound = False
    if method == SVD:
        for is_careful in (False, True):
            if not is_sound:
                _transposed(buffer[offset:], rows, columns, columns, work)
                rest = work[rows * columns :]
                is_sound = lapack.svd(
                    routines, work, columns, rows, values, vectors, rest, is_careful
                )
    else:
        if rows <= columns:
            a, b = at(conjugate, offset, columns, 1), at(buffer, offset, 1, columns)
        else:
            a, b = at(buffer, offset, 1, columns), at(conjugate, offset, columns, 1)
        shape = side, side, max(rows, columns)
        # It is negated, so that the largest value comes first.
        multiply(routines.gemm, buffer, shape, a, b, at(vectors, 0, side, 1), -1.0, False)
        is_sound = lapack.eigh(routines, vectors, side, values, work)
        for place in range(side):
            values[place] = math.sqrt(max(-values[place], 0.0))
    if not is_sound:
        values[0] = np.nan


def write_factors(
    board: Array,
    routines: Routines,
    method: int,
    matrices: Array,
    buffer: Array,
    _conjugate: Array,
    vectors: Array,
    ranks: Array,
    left: Array,
    right: Array,
) -> None:
    """The first so many vectors of each matrix, as columns; and their adjoint times the matrix."""
    lefts, rights, order, costs = np.empty((4, len(matrices)), np.int64)
    work, room = _largest_first(matrices, GRAM, order, costs)
    in_left = in_right = longest = 0
    for number in range(len(matrices)):
        lefts[number], rights[number] = in_left, in_right
        in_left += ranks[number] * matrices[number].rows
        in_right += ranks[number] * matrices[number].columns
        longest = max(longest, ranks[number] * matrices[number].rows)
    spaces = np.empty((board[WORKERS], room + longest), buffer.dtype)
    lengths = np.empty((board[WORKERS], int(math.sqrt(longest)) + 8))
    outputs = left, right, lefts, rights
    job = routines, method, matrices, buffer, vectors, ranks, outputs, order, spaces, lengths
    share(board, entry_of(_write, job), address_of(job), len(matrices), work / 8)
    keep(job)


@helper
def _write(job: Any, task: int, worker: int) -> None:
    routines, method, matrices, buffer, all_vectors, ranks, outputs, order, spaces, lengths = job
    left, right, lefts, rights = outputs
    number, gemm = order[task], routines.gemm
    matrix, rank = matrices[number], ranks[number]
    rows, columns, offset = matrix.rows, matrix.columns, matrix.offset
    if not rank:
        return
    vectors = all_vectors[offset:]
    if method == GRAM and rows > columns:  # from the right vectors to the left ones
        found, transpose = at(vectors, 0, columns, 1), at(buffer, offset, 1, columns)
        vectors, work = spaces[worker], spaces[worker, rank * rows :]
        shape = rank, rows, columns
        multiply(gemm, buffer, shape, found, transpose, at(vectors, 0, rows, 1), 1.0, False)
        lapack.orthonormalise(routines, vectors, rank, rows, lengths[worker], work)
    _transposed(vectors, rank, rows, rows, left[lefts[number] :])
    for place in range(rank * rows):
        vectors[place] = np.conj(vectors[place])
    adjoint, whole = at(vectors, 0, rows, 1), at(buffer, offset, columns, 1)
    result = at(right, rights[number], columns, 1)
    multiply(gemm, buffer, (rank, columns, rows), adjoint, whole, result, 1.0, False)


@helper
def _transposed(source: Array, rows: int, columns: int, stride: int, target: Array) -> None:
    for first in range(0, rows, 8):  # few enough rows for their cache lines to last
        for column in range(columns):
            for row in range(first, min(first + 8, rows)):
                target[np.uint64(column * rows + row)] = source[np.uint64(row * stride + column)]
