"""The two halves of a sandwich, for one channel: A times X, and that times B'.

Each side comes as its operators, the strips of the result's matrix, and those of the source's.
"""

from typing import Any

from tngraph.backends.cpu.pointers import item_bytes
from tngraph.sectors.kernels.calls import start_of
from tngraph.sectors.kernels.operands import Operand, multiply
from tngraph.sectors.sandwich_records import Operators
from tngraph.support.jit import general_helper as helper

Array = Any
Side = tuple[Operators, Array, Array]
Span = tuple[int, int]
"""A first row or column, and the one after the last."""
PRODUCT_WORK = 300
"""Multiplications that take as long as starting a product."""
PADDING = 16
"""The most entries that `workspace` adds to a row."""
_IDENTITY = 0, 0, 0


@helper
def workspace(space: Array, columns: int) -> Operand:
    """A matrix in it, each of whose rows starts on a cache line if they are long."""
    line = 64 // item_bytes(space)
    stride = columns if columns < 4 * line else (columns + line - 1) // line * line
    return (start_of(space) + 63) & -64, stride, 1


@helper
def _from(like: Array, matrix: Operand, row: int, column: int) -> Operand:
    address, row_step, column_step = matrix
    address += (row * row_step + column * column_step) * item_bytes(like)
    return address, row_step, column_step


@helper
def columns_read(side: Side, channel: int) -> Span:
    """Those of X that B needs."""
    operators, bras, kets = side
    first, stop = 1 << 62, 0
    for hop in range(operators.channels[channel].first, operators.channels[channel].stop):
        bra, ket = bras[operators.hops[hop].bra], kets[operators.hops[hop].ket]
        if bra.sector >= 0 and ket.sector >= 0 and operators.factors[hop] != 0:
            first, stop = min(first, ket.offset), max(stop, ket.offset + ket.size)
    return first, stop


@helper
def left_half(
    gemm: int, side: Side, hops: Span, rows: Span, x: Operand, width: int, half: Operand
) -> tuple[int, Span]:
    """Among these rows, write the next adjacent ones of A X that are not zero to the top of `half`.
    Returns the hop to go on with, and those rows."""
    operators, bras, kets = side
    like, first, stop = operators.factors, 0, 0
    for hop in range(hops[0], hops[1]):
        bra, ket = bras[operators.hops[hop].bra], kets[operators.hops[hop].ket]
        low, high = max(bra.offset, rows[0]), min(bra.offset + bra.size, rows[1])
        factor, address = operators.factors[hop], operators.addresses[hop]
        if bra.sector < 0 or ket.sector < 0 or low >= high or factor == 0:
            continue
        if first == stop:
            first = stop = low
        elif low > stop:
            return hop, (first, stop)
        shape, skipped = (high - low, width, ket.size), low - bra.offset
        out, adding = _from(like, half, low - first, 0), low < stop
        if address:
            address += item_bytes(like) * operators.offsets[ket.sector, bra.sector]
            a, b = _from(like, (address, 1, bra.size), skipped, 0), _from(like, x, ket.offset, 0)
            multiply(gemm, like, shape, a, b, out, factor * bra.twist, adding)
        else:
            b = _from(like, x, ket.offset + skipped, 0)
            multiply(gemm, like, shape, _IDENTITY, b, out, factor, adding)
        stop = high
    return hops[1], (first, stop)


@helper
def right_half(
    gemm: int, side: Side, channel: int, rows: int, half: Operand, y: Operand, sign: int
) -> None:
    """Add so many rows of A X, times B' and the sign, to the top of Y."""
    operators, bras, kets = side
    like = operators.factors
    for hop in range(operators.channels[channel].first, operators.channels[channel].stop):
        bra, ket = bras[operators.hops[hop].bra], kets[operators.hops[hop].ket]
        factor, address = operators.factors[hop], operators.addresses[hop]
        if bra.sector < 0 or ket.sector < 0 or factor == 0:
            continue
        a, out = _from(like, half, 0, ket.offset), _from(like, y, 0, bra.offset)
        shape, signs = (rows, bra.size, ket.size), sign * bra.sign * ket.sign
        if address:
            address += item_bytes(like) * operators.offsets[ket.sector, bra.sector]
            b = address, bra.size, 1
            multiply(gemm, like, shape, a, b, out, factor * (signs * bra.twist), True)
        else:
            multiply(gemm, like, shape, _IDENTITY, a, out, factor * signs, True)
