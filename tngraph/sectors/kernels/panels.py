"""Rotates and reflects a panel: `PANEL` columns side by side, each of whose rows is one vector."""

from typing import Any

from tngraph.sectors.kernels.householder import clear, make_reflection, padded
from tngraph.sectors.kernels.lanes import PANEL, item, load_wide, store, total, wide_zeros
from tngraph.support.jit import general_helper as helper

Array = Any
_NEGLIGIBLE = 1e-34  # a square, in a unit vector
_TERMS = 32  # of a partial sum; in one long sum, equal terms would all be rounded the same way


@helper
def rotate(panel: Array, rows: int, places: Array, log: Array) -> int:
    """Fills it with the unit vectors of these places, and replays a log of rotations backwards.

    Only the rows from `low` to `high` are not zero, and it returns the second. A graded matrix has
    few, since each of its vectors falls off quickly on both sides of one place.
    """
    clear(panel, rows * PANEL)
    low, high = rows, 0
    for lane in range(len(places)):
        store(panel, places[lane] * PANEL + lane, 1.0)
        low, high = min(low, places[lane]), max(high, places[lane])
    end = len(log)
    while end:
        first, last = int(item(log, end - 2)), int(item(log, end - 1))
        end -= 2 * (last - first) + 2
        if last < low or first > high:
            continue
        row = min(last, high + 1)
        high, lower = max(high, row), load_wide(panel, row * PANEL)
        while row > first and (row >= low or not _is_negligible(lower)):
            row -= 1
            at = end + 2 * (row - first)
            cosine, sine, upper = item(log, at), item(log, at + 1), load_wide(panel, row * PANEL)
            store(panel, (row + 1) * PANEL, sine * upper + cosine * lower)
            lower = cosine * upper - sine * lower
        store(panel, row * PANEL, lower)
        low = min(low, row)
        while _is_negligible(load_wide(panel, low * PANEL)):
            store(panel, low * PANEL, wide_zeros())
            low += 1
        while _is_negligible(load_wide(panel, high * PANEL)):
            store(panel, high * PANEL, wide_zeros())
            high -= 1
    squares = wide_zeros()
    for row in range(low, high + 1):
        squares = squares + load_wide(panel, row * PANEL) * load_wide(panel, row * PANEL)
    for row in range(low, high + 1):  # rounding adds up in the lengths, and averages out in angles
        store(panel, row * PANEL, (1.5 - 0.5 * squares) * load_wide(panel, row * PANEL))
    return high


@helper
def _is_negligible(row: Any) -> bool:
    return bool(total(row * row) < _NEGLIGIBLE)


@helper
def reflect(panel: Array, rows: int, reflections: Array, first: int, stop: int, step: int) -> None:
    """By those in this range, of which number k is zero before the place k.

    One pass subtracts a reflection's part, and finds the products with the next one.
    """
    stride, products, number = padded(rows), wide_zeros(), first
    if first == stop:
        return
    for following in range(first, stop, step):
        sums = wide_zeros()
        old, new = reflections[number * stride :], reflections[following * stride :]
        for start in range(min(number, following), rows, _TERMS):
            part = wide_zeros()
            for row in range(start, min(start + _TERMS, rows)):
                own = load_wide(panel, row * PANEL) - item(old, row) * products
                store(panel, row * PANEL, own)
                part = part + item(new, row) * own
            sums = sums + part
        products, number = sums, following
    for row in range(number, rows):
        own = load_wide(panel, row * PANEL) - item(reflections, number * stride + row) * products
        store(panel, row * PANEL, own)


@helper
def triangulate(
    panel: Array, rows: int, first: int, stop: int, reflections: Array, lengths: Array
) -> None:
    """Householder's QR goes on with these columns, which the panel holds. `lengths` gets what each
    has beside those before it."""
    stride = padded(rows)
    reflect(panel, rows, reflections, 0, first, 1)
    for column in range(first, stop):
        u = reflections[column * stride :]
        for row in range(column, stride):
            store(u, row, item(panel, row * PANEL + column - first) if row < rows else 0.0)
        lengths[column] = abs(make_reflection(u, column, stride)[0])
        reflect(panel, rows, reflections, column, min(column + 1, stop - 1), 1)
