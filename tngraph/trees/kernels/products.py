"""Products of matrices too small for BLAS to pay. Matrices are places in one block of memory."""

from collections.abc import Callable

from tngraph.support.jit import general_helper as helper
from tngraph.trees.kernels.layout import WIDTH
from tngraph.trees.kernels.vectors import Memory, filled, load, store


@helper
def padded(size: int) -> int:
    return (size + WIDTH - 1) & -WIDTH


def _panel(width: int) -> Callable[..., None]:
    """`multiply` for this many of its columns, with the sums in registers."""

    @helper
    def panel(
        memory: Memory, out: int, a: int, a_row: int, a_step: int, b: int, b_row: int,
        rows: int, depth: int, columns: int,
    ) -> None:  # fmt: skip
        for _ in range(rows >> 2):
            first = filled(0.0, width)
            second = filled(0.0, width)
            third = filled(0.0, width)
            fourth = filled(0.0, width)
            for step in range(depth):
                vector, at = load(memory, b + step * b_row, width), a + step * a_step
                first += vector * memory[at]
                second += vector * memory[at + a_row]
                third += vector * memory[at + 2 * a_row]
                fourth += vector * memory[at + 3 * a_row]
            store(memory, out, first)
            store(memory, out + columns, second)
            store(memory, out + 2 * columns, third)
            store(memory, out + 3 * columns, fourth)
            a += 4 * a_row
            out += 4 * columns
        for row in range(rows & 3):
            sums = filled(0.0, width)
            for step in range(depth):
                vector = load(memory, b + step * b_row, width)
                sums += vector * memory[a + row * a_row + step * a_step]
            store(memory, out + row * columns, sums)

    return panel


_narrow, _middle, _wide = (_panel(vectors * WIDTH) for vectors in (1, 2, 4))


@helper
def multiply(
    memory: Memory, out: int, a: int, a_row: int, a_step: int, b: int, b_row: int,
    rows: int, depth: int, columns: int,
) -> None:  # fmt: skip
    """out = a @ b, for `a` of (rows, depth) with any two strides, and padded `columns`."""
    at = 0
    while at + 4 * WIDTH <= columns:
        _wide(memory, out + at, a, a_row, a_step, b + at, b_row, rows, depth, columns)
        at += 4 * WIDTH
    if at + 2 * WIDTH <= columns:
        _middle(memory, out + at, a, a_row, a_step, b + at, b_row, rows, depth, columns)
        at += 2 * WIDTH
    if at < columns:
        _narrow(memory, out + at, a, a_row, a_step, b + at, b_row, rows, depth, columns)
