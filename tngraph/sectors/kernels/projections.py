"""The next message of a chain: U' A U, for each channel's A on a site and a bond."""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.kernels.halves import PADDING, PRODUCT_WORK, left_half, workspace
from tngraph.sectors.kernels.operands import at, multiply, sort_by
from tngraph.sectors.records import WORKERS, Table, empty_table
from tngraph.sectors.sandwich_records import STRIP, empty_operators
from tngraph.support.jit import general_helper as helper

Array = Any


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    side = empty_operators(dtype), np.empty((1, 1), STRIP), np.empty((1, 1), np.int64)
    basis = empty_table(), np.empty(1, dtype), np.empty(1, dtype)
    return np.empty(1, np.int64), 0, side, basis, empty_table()


def project(board: Array, gemm: int, side: Any, basis: Any, message: Table) -> Array:
    """The message's buffer. The side is its operators, strips and origins; the basis is U's table,
    its buffer, and the conjugate of that."""
    operators, matrices, dtype = side[0], basis[0].matrices, basis[1].dtype
    costs, order = np.empty((2, len(matrices)), np.int64)
    cubes, tallest, widest = 1.0, 1, 1
    for number in range(len(matrices)):
        rows, columns = matrices[number].rows, matrices[number].columns
        costs[number], order[number] = -rows * columns, number
        cubes += float(rows) * columns * (rows + columns)
        tallest, widest = max(tallest, rows), max(widest, columns)
    sort_by(costs, order)
    # A task is one matrix, and every so many of the channels.
    shares = min(len(operators.channels), 2 * board[WORKERS])
    out = np.empty(message.size, dtype)
    spaces = np.empty((board[WORKERS], tallest * (widest + PADDING)), dtype)
    blanks = out, np.int64(board[WORKERS])
    share(board, entry_of(_clear, blanks), address_of(blanks), board[WORKERS], 4.0 * len(out))
    job = gemm, side, basis, message, out, order, shares, spaces
    work = len(operators.hops) * (cubes / 8 + PRODUCT_WORK * len(matrices))
    share(board, entry_of(_project_matrix, job), address_of(job), shares * len(matrices), work)
    keep(job)
    return out


@helper
def _clear(job: Any, task: int, _worker: int) -> None:
    """On all threads, since the first write to fresh pages is slow."""
    out, tasks = job
    own = out[len(out) * task // tasks : len(out) * (task + 1) // tasks]
    for place in range(len(own)):
        own[place] = 0


@helper
def _project_matrix(job: Any, task: int, worker: int) -> None:
    gemm, (operators, strips, origins), basis, message, out, order, shares, spaces = job
    table, vectors, conjugate = basis
    number, channels = order[task // shares], operators.channels
    bra, place = table.matrices[number], 0
    twist = 1.0 - 2 * (bra.code & 1)
    for channel in range(len(channels)):
        sector = channels[channel].sector
        place = place + 1 if channel and channels[channel - 1].sector == sector else 0
        origin = origins[number, sector]
        if origin < 0 or channel % shares != task % shares:
            continue
        ket = table.matrices[origin]
        result = at(out, _block(message, place, table, ket, bra), bra.columns, 1)
        side, u = (
            (operators, strips[number], strips[origin]),
            at(vectors, ket.offset, ket.columns, 1),
        )
        half = workspace(spaces[worker], ket.columns)
        hop, last = channels[channel].first, channels[channel].stop
        while hop < last:
            hop, (first, stop) = left_half(
                gemm, side, (hop, last), (0, bra.rows), u, ket.columns, half
            )
            if stop > first:
                transpose, shape = (half[0], 1, half[1]), (ket.columns, bra.columns, stop - first)
                rows = at(conjugate, bra.offset + first * bra.columns, bra.columns, 1)
                multiply(gemm, out, shape, transpose, rows, result, twist, True)


@helper
def _block(message: Table, place: int, basis: Table, ket: Any, bra: Any) -> int:
    """Where the message has that between two matrices of the basis, for a sector's nth channel."""
    ket_sector = basis.listed[ket.first_column] - basis.row_groups
    bra_sector = basis.listed[bra.first_column] - basis.row_groups
    group = message.groups[message.row_groups + ket_sector * message.legs[2].count + bra_sector]
    matrix = message.matrices[group.matrix]
    return int(matrix.offset + place * matrix.columns + group.offset)
