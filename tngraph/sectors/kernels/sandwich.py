"""The sum over channels of A X B', where A and B each act on a site and a bond.

A task owns some rows of one matrix of the result. For each channel it forms those rows of A X,
which stay in its cache, and at once multiplies them by B'. No table has a row for each product:
a molecule has 100,000 of them, and the loops find each in less time than it would take to read.
"""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import item_bytes, peek
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.kernels.operands import Operand, at, find, multiply, sort_by
from tngraph.sectors.kernels.tables import reduced
from tngraph.sectors.records import MATRIX, WORKERS, Table, empty_table, record
from tngraph.sectors.sandwich_records import STRIP, Operators, empty_operators
from tngraph.support.jit import general_helper as helper

Array = Any
_TASK = record("matrix first stop")
_TASKS_A_WORKER, _LEAST_ROWS = 5, 24
_CACHED_ENTRIES, _CACHED_ROWS = 2**15, 96  # of a task's part of A X
_PRODUCT_WORK = 300  # multiplications that take as long as starting a product


def example(function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    numbers, matrices, table = (
        np.empty(1, np.int64),
        np.empty(1, MATRIX),
        np.empty((1, 1), np.int64),
    )
    side, strips, buffer = empty_operators(dtype), np.empty((1, 1), STRIP), np.empty(1, dtype)
    if function == "plan":
        return numbers, table, matrices, matrices, 0, 0
    if function == "project":
        return numbers, 0, side, strips, table, empty_table(), buffer, buffer, empty_table()
    sides = (side, strips, strips, side, strips, strips), table
    if function == "diagonal":
        return *sides, matrices, 0
    layout = matrices, matrices, 0, np.empty(1, _TASK), 0, 0.0
    return numbers, 0, (*sides, table, True), layout, np.empty((1, 1), dtype)


def plan(
    rules: Array, channels: Array, source: Array, target: Array, workers: int, hops: int
) -> tuple[Array, Array, int, float]:
    """For each of the target's matrices and each of these sectors of channels, the source's matrix
    that leads to it, or -1. Then the tasks, their workspace, and their work."""
    origins = np.empty((len(target), len(channels)), np.int64)
    for sector in range(len(channels)):
        for number in range(len(target)):  # an operator's charge is the opposite of its leg's
            origins[number, sector] = find(
                source, reduced(rules, target[number].code + channels[sector, 0])
            )
    widest, cubes, most = 1, 1.0, 0
    for matrix in source:
        widest = max(widest, matrix.columns)
    for matrix in target:
        cubes += float(matrix.rows) * matrix.columns * (matrix.rows + matrix.columns)
        most += matrix.rows // _LEAST_ROWS + 1
    parts, count, tallest = np.empty(most, _TASK), 0, 1
    costs, order = np.empty(most, np.int64), np.empty(most, np.int64)
    for number in range(len(target)):
        rows, columns = target[number].rows, target[number].columns
        row_cost = columns * (rows + columns)
        shared = int(rows * row_cost * _TASKS_A_WORKER * (workers - 1) / cubes) + 1
        cached = (rows - 1) // max(_CACHED_ENTRIES // widest, _CACHED_ROWS) + 1
        pieces = max(min(shared, rows // _LEAST_ROWS), cached)
        for piece in range(pieces):
            part = parts[count]
            part.matrix, part.first, part.stop = (
                number,
                rows * piece // pieces,
                rows * (piece + 1) // pieces,
            )
            costs[count], order[count] = (part.first - part.stop) * row_cost, count
            tallest, count = max(tallest, part.stop - part.first), count + 1
    sort_by(costs[:count], order[:count])
    tasks = np.empty(count, _TASK)
    for place in range(count):
        tasks[place] = parts[order[place]]
    return (
        origins,
        tasks,
        tallest * (widest + 16),
        hops * (cubes / 16 + _PRODUCT_WORK * len(target)),
    )


def apply(board: Array, gemm: int, operator: Any, layout: Any, vectors: Array) -> Array:
    """To each row."""
    source, target, size, tasks, room, work = layout
    images = np.empty((len(vectors), size), vectors.dtype)
    spaces = np.empty((board[WORKERS], room), vectors.dtype)
    job = gemm, operator, source, target, tasks, vectors, images, spaces
    count = len(tasks) * len(vectors)
    share(board, entry_of(_apply_to_rows, job), address_of(job), count, work * len(vectors))
    keep(job)
    return images


@helper
def _apply_to_rows(job: Any, number: int, worker: int) -> None:
    gemm, operator, source, target, tasks, vectors, images, spaces = job
    sides, origins, channel_sectors, is_bra = operator
    left, ket_rows, bra_rows, right, ket_columns, bra_columns = sides
    task, x, y = (
        tasks[number // len(vectors)],
        vectors[number % len(vectors)],
        images[number % len(vectors)],
    )
    out, item = target[task.matrix], item_bytes(x)
    own = y[out.offset + task.first * out.columns : out.offset + task.stop * out.columns]
    for place in range(len(own)):
        own[place] = 0
    rows, columns = bra_rows[task.matrix], bra_columns[task.matrix]
    for channel in range(len(left.channels)):
        sector = left.channels[channel].sector
        origin = origins[task.matrix, sector]
        if origin < 0:
            continue
        given, read = source[origin], ket_columns[origin]
        first_hop, hop_stop = right.channels[channel].first, right.channels[channel].stop
        low, high = given.columns, 0  # the columns that B reads
        for hop in range(first_hop, hop_stop):
            ket = read[right.hops[hop].ket]
            if (
                min(ket.sector, columns[right.hops[hop].bra].sector) >= 0
                and right.factors[hop] != 0
            ):
                low, high = min(low, ket.offset), max(high, ket.offset + ket.size)
        if low >= high:
            continue
        # An odd B passes the kets of the rows.
        sign = 1 - 2 * (channel_sectors[sector, 0] & (given.code ^ is_bra) & 1)
        block = at(x, given.offset + low, given.columns, 1)
        half = _aligned(spaces[worker], high - low)
        next_hop = left.channels[channel].first
        while next_hop < left.channels[channel].stop:
            next_hop, first, stop = _left_run(
                gemm,
                x,
                left,
                channel,
                next_hop,
                rows,
                ket_rows[origin],
                task.first,
                task.stop,
                block,
                high - low,
                half,
            )
            for hop in range(first_hop, hop_stop if stop > first else 0):
                bra, ket, factor = (
                    columns[right.hops[hop].bra],
                    read[right.hops[hop].ket],
                    right.factors[hop],
                )
                if min(bra.sector, ket.sector) < 0 or factor == 0:
                    continue
                a = half[0] + (ket.offset - low) * item, half[1], 1
                result = at(y, out.offset + first * out.columns + bra.offset, out.columns, 1)
                shape, signs = (stop - first, bra.size, ket.size), sign * bra.sign * ket.sign
                if right.addresses[hop]:
                    b = (
                        right.addresses[hop] + item * right.offsets[ket.sector, bra.sector],
                        bra.size,
                        1,
                    )
                    multiply(gemm, x, shape, a, b, result, factor * (signs * bra.twist), True)
                else:
                    multiply(gemm, x, shape, (0, 0, 0), a, result, factor * signs, True)


@helper
def _aligned(space: Array, columns: int) -> Operand:
    """A matrix in a workspace, each of whose rows starts on a cache line if they are long."""
    line = 64 // item_bytes(space)
    stride = columns if columns < 4 * line else (columns + line - 1) // line * line
    return (at(space, 0, 0, 0)[0] + 63) & -64, stride, 1


@helper
def _left_run(
    gemm: int,
    like: Array,
    left: Operators,
    channel: int,
    hop: int,
    bras: Array,
    kets: Array,
    first_row: int,
    row_stop: int,
    block: Operand,
    width: int,
    half: Operand,
) -> tuple[int, int, int]:
    """From this hop on, write the next adjacent rows of A X that are not zero to the top of `half`.
    Returns the hop to go on with, and those rows."""
    item, first, stop = item_bytes(like), 0, 0
    while hop < left.channels[channel].stop:
        bra, ket, factor = bras[left.hops[hop].bra], kets[left.hops[hop].ket], left.factors[hop]
        low, high = max(bra.offset, first_row), min(bra.offset + bra.size, row_stop)
        if min(bra.sector, ket.sector) < 0 or low >= high or factor == 0:
            hop += 1
            continue
        if first == stop:
            first = stop = low
        elif low > stop:
            break
        result = half[0] + (low - first) * half[1] * item, half[1], 1
        shape, skipped = (high - low, width, ket.size), low - bra.offset
        if left.addresses[hop]:
            a = (
                left.addresses[hop] + item * (left.offsets[ket.sector, bra.sector] + skipped),
                1,
                bra.size,
            )
            b = block[0] + ket.offset * block[1] * item, block[1], 1
            multiply(gemm, like, shape, a, b, result, factor * bra.twist, low < stop)
        else:
            b = block[0] + (ket.offset + skipped) * block[1] * item, block[1], 1
            multiply(gemm, like, shape, (0, 0, 0), b, result, factor, low < stop)
        stop, hop = high, hop + 1
    return hop, first, stop


def project(
    board: Array,
    gemm: int,
    side: Operators,
    strips: Array,
    origins: Array,
    basis: Table,
    vectors: Array,
    conjugate: Array,
    message: Table,
) -> Array:
    """U' A U for each channel, as the buffer of a message on the basis's one column leg."""
    out, matrices, channels = (
        np.zeros(message.size, vectors.dtype),
        basis.matrices,
        len(side.channels),
    )
    cubes, tallest, widest = 1.0, 1, 1
    for matrix in matrices:
        cubes += float(matrix.rows) * matrix.columns * (matrix.rows + matrix.columns)
        tallest, widest = max(tallest, matrix.rows), max(widest, matrix.columns)
    # A task is one matrix, and every so many of the channels.
    shares = min(channels, 2 * board[WORKERS])
    costs, order = np.empty(len(matrices), np.int64), np.empty(len(matrices), np.int64)
    for number in range(len(matrices)):
        costs[number], order[number] = -matrices[number].rows * matrices[number].columns, number
    sort_by(costs, order)
    spaces = np.empty((board[WORKERS], (tallest + 1) * (widest + 16)), vectors.dtype)
    job = (
        gemm,
        side,
        strips,
        origins,
        basis,
        vectors,
        conjugate,
        message,
        out,
        order,
        shares,
        spaces,
    )
    work = len(side.hops) * (cubes / 8 + _PRODUCT_WORK * len(matrices))
    share(board, entry_of(_project_matrix, job), address_of(job), shares * len(matrices), work)
    keep(job)
    return out


@helper
def _project_matrix(job: Any, task: int, worker: int) -> None:
    gemm, side, strips, origins, basis, vectors, conjugate, message, out, order, shares, spaces = (
        job
    )
    number = order[task // shares]
    bra = basis.matrices[number]
    bra_sector, place = basis.listed[bra.first_column] - basis.row_groups, -1
    for channel in range(len(side.channels)):
        sector = side.channels[channel].sector
        place = place + 1 if channel and side.channels[channel - 1].sector == sector else 0
        origin = origins[number, sector]
        if origin < 0 or channel % shares != task % shares:
            continue
        ket = basis.matrices[origin]
        ket_sector = basis.listed[ket.first_column] - basis.row_groups
        group = message.groups[message.row_groups + ket_sector * message.legs[2].count + bra_sector]
        held = message.matrices[group.matrix]
        result = at(out, held.offset + place * held.columns + group.offset, bra.columns, 1)
        block, half = at(vectors, ket.offset, ket.columns, 1), _aligned(spaces[worker], ket.columns)
        hop, twist = side.channels[channel].first, 1 - 2 * (bra.code & 1)
        while hop < side.channels[channel].stop:
            hop, first, stop = _left_run(
                gemm,
                out,
                side,
                channel,
                hop,
                strips[number],
                strips[origin],
                0,
                bra.rows,
                block,
                ket.columns,
                half,
            )
            if stop > first:
                rows = at(conjugate, bra.offset + first * bra.columns, bra.columns, 1)
                shape = ket.columns, bra.columns, stop - first
                multiply(gemm, out, shape, (half[0], 1, half[1]), rows, result, float(twist), True)


def diagonal(sides: Any, channel_sectors: Array, matrices: Array, size: int) -> Array:
    """The real part of the operator's diagonal."""
    left, rows, _, right, columns, _ = sides
    found, longest = np.zeros(size), 0
    for matrix in matrices:
        longest = max(longest, matrix.rows, matrix.columns)
    down, across = np.empty((2, longest), left.factors.dtype)
    for channel in range(len(left.channels)):
        if channel_sectors[left.channels[channel].sector, 0]:
            continue
        for number in range(len(matrices)):
            matrix = matrices[number]
            _own_diagonal(left, channel, rows[number], down[: matrix.rows])
            _own_diagonal(right, channel, columns[number], across[: matrix.columns])
            for row in range(matrix.rows):
                line, factor = found[matrix.offset + row * matrix.columns :], down[row]
                for column in range(matrix.columns if factor != 0 else 0):
                    line[column] += (factor * across[column]).real
    return found


@helper
def _own_diagonal(side: Operators, channel: int, strips: Array, out: Array) -> None:
    for place in range(len(out)):
        out[place] = 0
    for hop in range(side.channels[channel].first, side.channels[channel].stop):
        strip, factor, address = strips[side.hops[hop].ket], side.factors[hop], side.addresses[hop]
        if side.hops[hop].bra != side.hops[hop].ket or strip.sector < 0 or factor == 0:
            continue
        for place in range(strip.size):
            entry = side.offsets[strip.sector, strip.sector] + place * (strip.size + 1)
            out[strip.offset + place] += (
                factor * strip.twist * peek(out, address, entry) if address else factor
            )
