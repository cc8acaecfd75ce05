"""Copies a tensor's blocks to another order of its legs, with the fermionic signs.

A stored entry carries the sign that contracting its column legs would give: that of reversing them,
and -1 for each odd ket among them. So products and factorisations of the matrices need no signs.
"""

from typing import Any

import numba
import numpy as np

from tngraph.sectors import records
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep
from tngraph.sectors.records import MATRIX, WORKERS, Table, record
from tngraph.support.jit import general_helper as helper

Array = Any
# Unlike a helper, it may return views.
unpacked = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(records.unpacked)
_AXIS = record("source radix is_row exchanges")
"""A leg of the target: its number in the source, its weight in the number of a group there, and a
mask of the later legs with which it gives a sign."""
_PART = record("row column odd")
"""What a group of the target adds to the source's two groups, and a mask of its odd legs."""
_ENTRY_WORK = 8  # multiplications that take as long as copying an entry


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    buffer, numbers = np.empty(1, dtype), np.empty(1, np.int64)
    tensor = numbers, np.empty(1, MATRIX), buffer
    return numbers, *tensor, *tensor, (b"", 0, True, True)


def move(
    board: Array,
    old_words: Array,
    old_matrices: Array,
    old: Array,
    new_words: Array,
    new_matrices: Array,
    new: Array,
    options: tuple[bytes, int, bool, bool],
) -> None:
    """The target's legs are the source's of the numbers `sources`. With `is_reversed` they are
    taken from the reverse order, as in an adjoint. An odd sector on a leg of the mask `twists`
    gives -1."""
    sources, twists, is_reversed, is_negated = options
    source = unpacked(old_words, old_matrices, len(old))
    target = unpacked(new_words, new_matrices, len(new))
    count = len(sources)
    axes = np.empty(count, _AXIS)
    for leg in range(count):
        axis = axes[leg]
        axis.source, axis.radix, axis.exchanges = sources[leg], 1, 0
        axis.is_row = axis.source < source.split
        for later in range(axis.source + 1, source.split if axis.is_row else count):
            axis.radix *= source.legs[later].count
        for later in range(leg + 1, count):
            is_exchanged = (sources[later] < axis.source) ^ is_reversed
            is_exchanged ^= min(sources[later], axis.source) >= source.split
            is_exchanged ^= leg >= target.split
            axis.exchanges |= is_exchanged << later
        twists ^= (not axis.is_row and source.legs[axis.source].is_ket != 0) << leg
        twists ^= (leg >= target.split and target.legs[leg].is_ket != 0) << leg
    most = 1
    for matrix in target.matrices:
        most = max(most, matrix.column_stop - matrix.first_column + 1)
    workers, padding = board[WORKERS], 8  # which keeps the workers off each other's cache lines
    parts = np.empty((workers, most + padding), _PART)
    sizes = np.empty((workers, most + padding, count), np.int64)
    loops = np.empty((workers, 5, count + padding), np.int64)
    job = source, old, target, new, axes, twists, is_negated, parts, sizes, loops
    work = _ENTRY_WORK * float(target.size)
    share(board, entry_of(_fill_matrix, job), address_of(job), len(target.matrices), work)
    keep(job)


@helper
def _fill_matrix(job: Any, task: int, worker: int) -> None:
    source, old, target, new, axes, twists, is_negated, all_parts, all_sizes, all_loops = job
    parts, sizes, loops = all_parts[worker], all_sizes[worker], all_loops[worker]
    matrix, count, split = target.matrices[task], len(axes), target.split
    columns = matrix.column_stop - matrix.first_column
    for column in range(columns):
        number = target.listed[matrix.first_column + column] - target.row_groups
        _decode(target, axes, split, count, number, parts[column], sizes[column])
    own, row_sizes, lengths = parts[columns], sizes[columns], loops[4]
    for row in target.listed[matrix.first_row : matrix.row_stop]:
        _decode(target, axes, 0, split, row, own, row_sizes)
        row_start = matrix.offset + target.groups[row].offset * matrix.columns
        for column in range(columns):
            part = parts[column]
            rows = source.groups[own.row + part.row]
            across = source.groups[source.row_groups + own.column + part.column]
            held = source.matrices[rows.matrix]
            start = held.offset + rows.offset * held.columns + across.offset
            end = row_start + target.groups[target.listed[matrix.first_column + column]].offset
            negates = is_negated ^ _is_negative(axes, twists, own.odd | part.odd)
            if rows.size * across.size == 1:
                new[end] = -old[start] if negates else old[start]
                continue
            for leg in range(count):
                lengths[axes[leg].source] = row_sizes[leg] if leg < split else sizes[column, leg]
            depth = _nest(axes, lengths, source.split, held.columns, split, matrix.columns, loops)
            _copy(old, start, new, end, loops, depth, negates)


@helper
def _decode(
    target: Table, axes: Array, first: int, stop: int, number: int, part: Any, sizes: Array
) -> None:
    part.row = part.column = part.odd = 0
    for leg in range(stop - 1, first - 1, -1):
        sector, number = number % target.legs[leg].count, number // target.legs[leg].count
        if axes[leg].is_row:
            part.row += sector * axes[leg].radix
        else:
            part.column += sector * axes[leg].radix
        part.odd |= (target.sectors[target.legs[leg].first + sector, 0] & 1) << leg
        sizes[leg] = target.sectors[target.legs[leg].first + sector, 1]


@helper
def _is_negative(axes: Array, twists: int, odd: int) -> bool:
    if not odd:
        return False
    signs = twists & odd
    for leg in range(len(axes)):
        if odd >> leg & 1:
            signs ^= axes[leg].exchanges & odd
    for shift in (32, 16, 8, 4, 2, 1):
        signs ^= signs >> shift
    return signs & 1 == 1


@helper
def _nest(
    axes: Array,
    lengths: Array,
    old_split: int,
    old_columns: int,
    new_split: int,
    new_columns: int,
    loops: Array,
) -> int:
    """A block's loops, innermost first and at least two: their lengths, then their steps in the
    source, then in the target. Returns their number."""
    counts, old_steps, new_steps, strides = loops[0], loops[1], loops[2], loops[3]
    step = 1
    for leg in range(len(axes) - 1, -1, -1):
        step = old_columns if leg == old_split - 1 else step
        strides[leg] = step
        step *= lengths[leg]
    step, depth = 1, 0
    for leg in range(len(axes) - 1, -1, -1):
        step = new_columns if leg == new_split - 1 else step
        length, stride = lengths[axes[leg].source], strides[axes[leg].source]
        if length == 1:
            continue
        inner = counts[depth - 1] if depth else 0
        if (
            depth
            and stride == inner * old_steps[depth - 1]
            and step == inner * new_steps[depth - 1]
        ):
            counts[depth - 1] *= length
        else:
            counts[depth], old_steps[depth], new_steps[depth] = length, stride, step
            depth += 1
        step *= length
    if depth == 1:
        counts[1], old_steps[1], new_steps[1] = 1, 0, 0
    return max(depth, 2)


@helper
def _copy(
    old: Array, start: int, new: Array, end: int, loops: Array, depth: int, negates: bool
) -> None:
    counts, old_steps, new_steps = loops[0], loops[1], loops[2]
    outer = 1
    for loop in range(2, depth):
        outer *= counts[loop]
    length, old_step, new_step = counts[0], old_steps[0], new_steps[0]
    for number in range(outer):
        first, last, rest = start, end, number
        for loop in range(2, depth):
            first += rest % counts[loop] * old_steps[loop]
            last += rest % counts[loop] * new_steps[loop]
            rest //= counts[loop]
        for row in range(counts[1]):
            read, written = old[first + row * old_steps[1] :], new[last + row * new_steps[1] :]
            if old_step == 1 and new_step == 1:  # which is vectorised
                for at in range(length):
                    written[at] = -read[at] if negates else read[at]
                continue
            for at in range(length):
                value = read[np.uint64(at * old_step)]
                written[np.uint64(at * new_step)] = -value if negates else value
