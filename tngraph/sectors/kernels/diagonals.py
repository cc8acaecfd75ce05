"""The diagonal of a sandwich, which only its neutral channels have."""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import peek
from tngraph.sectors.records import MATRIX
from tngraph.sectors.sandwich_records import STRIP, Operators, empty_operators
from tngraph.support.jit import general_helper as helper

Array = Any


def example(_function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    side = empty_operators(dtype), *(np.empty((1, 1), STRIP),) * 2
    return side, side, np.empty((1, 1), np.int64), np.empty(1, MATRIX), 0


def diagonal(left: Any, right: Any, channel_sectors: Array, matrices: Array, size: int) -> Array:
    """Its real part."""
    (on_rows, rows, _), (on_columns, columns, _) = left, right
    found, longest = np.zeros(size), 0
    for matrix in matrices:
        longest = max(longest, matrix.rows, matrix.columns)
    down, across = np.empty((2, longest), on_rows.factors.dtype)
    for channel in range(len(on_rows.channels)):
        if channel_sectors[on_rows.channels[channel].sector, 0]:
            continue
        for number in range(len(matrices)):
            matrix = matrices[number]
            _of_side(on_rows, channel, rows[number], down[: matrix.rows])
            _of_side(on_columns, channel, columns[number], across[: matrix.columns])
            for row in range(matrix.rows):
                line, factor = found[matrix.offset + row * matrix.columns :], down[row]
                for column in range(matrix.columns if factor != 0 else 0):
                    line[column] += (factor * across[column]).real
    return found


@helper
def _of_side(side: Operators, channel: int, strips: Array, out: Array) -> None:
    for place in range(len(out)):
        out[place] = 0
    for hop in range(side.channels[channel].first, side.channels[channel].stop):
        strip, factor, address = strips[side.hops[hop].ket], side.factors[hop], side.addresses[hop]
        if side.hops[hop].bra != side.hops[hop].ket or strip.sector < 0 or factor == 0:
            continue
        block = side.offsets[strip.sector, strip.sector]
        for place in range(strip.size):
            if address:
                entry = peek(out, address, block + place * (strip.size + 1))
                out[strip.offset + place] += factor * strip.twist * entry
            else:
                out[strip.offset + place] += factor
