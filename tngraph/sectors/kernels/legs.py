"""Multiplies a tensor by a weight for each state of one leg."""

from typing import Any

import numpy as np

from tngraph.sectors.kernels.moves import unpacked
from tngraph.sectors.records import MATRIX, Table
from tngraph.support.jit import general_helper as helper

Array = Any


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return np.empty(1, np.int64), np.empty(1, MATRIX), np.empty(1, dtype), 0, np.empty(1)


def weighted(words: Array, matrices: Array, old: Array, axis: int, weights: Array) -> Array:
    """The weights are in the order of the leg's sectors."""
    table, new = unpacked(words, matrices, len(old)), np.empty_like(old)
    on_rows, longest = axis < table.split, 1
    for matrix in matrices:
        longest = max(longest, matrix.rows, matrix.columns)
    spread = np.empty(longest)
    for matrix in matrices:
        if on_rows:
            _spread(table, table.listed[matrix.first_row : matrix.row_stop], axis, weights, spread)
        else:
            groups = table.listed[matrix.first_column : matrix.column_stop]
            _spread(table, groups, axis, weights, spread)
        for row in range(matrix.rows):
            start = matrix.offset + row * matrix.columns
            source, target = old[start:], new[start:]
            for column in range(matrix.columns):
                target[column] = source[column] * spread[row if on_rows else column]
    return new


@helper
def _spread(table: Table, groups: Array, axis: int, weights: Array, spread: Array) -> None:
    """Finds the weight of each row, or of each column, that these groups make up."""
    on_rows, own = axis < table.split, table.legs[axis]
    for number in groups:
        rest, run = number if on_rows else number - table.row_groups, 1
        for later in range((table.split if on_rows else len(table.legs)) - 1, axis, -1):
            leg = table.legs[later]
            run *= table.sectors[leg.first + rest % leg.count, 1]
            rest //= leg.count
        sector, first = own.first + rest % own.count, 0
        for earlier in range(own.first, sector):
            first += table.sectors[earlier, 1]
        group, size = table.groups[number], table.sectors[sector, 1]
        for start in range(group.offset, group.offset + group.size, size * run):
            for state in range(size):
                for place in range(start + state * run, start + (state + 1) * run):
                    spread[place] = weights[first + state]
