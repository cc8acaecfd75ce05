"""Strided matrices as the product takes them: an address, and the steps of rows and columns."""

from typing import Any

from tngraph.backends.cpu.pointers import item_bytes
from tngraph.sectors.kernels.calls import address_of, call, start_of
from tngraph.support.jit import general_helper as helper

Array = Any
Operand = tuple[int, int, int]


@helper
def at(buffer: Array, offset: int, row_step: int, column_step: int) -> Operand:
    return start_of(buffer) + offset * item_bytes(buffer), row_step, column_step


@helper
def multiply(
    gemm: int,
    like: Array,
    shape: tuple[int, int, int],
    a: Operand,
    b: Operand,
    out: Operand,
    factor: complex,
    adding: bool,
) -> None:
    """out (+)= factor * a @ b, of so many rows, columns and steps. An `a` at the address 0 is the
    identity. The columns of `out` must be adjacent."""
    call(gemm, (address_of((like, shape, a, b, out, like.dtype.type(factor), adding)), 0, 0))


@helper
def find(matrices: Array, code: int) -> int:
    """The number of the matrix whose rows have this charge, or -1."""
    low, high = 0, len(matrices)
    while low < high:
        middle = (low + high) >> 1
        if matrices[middle].code < code:
            low = middle + 1
        else:
            high = middle
    return low if low < len(matrices) and matrices[low].code == code else -1


@helper
def sort_by(keys: Array, items: Array) -> None:
    """Both in place, by ascending keys (Shell's sort, which compiles far faster than NumPy's)."""
    gap = len(keys)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for start in range(gap, len(keys)):
            key, item, place = keys[start], items[start], start
            while place >= gap and keys[place - gap] > key:
                keys[place], items[place] = keys[place - gap], items[place - gap]
                place -= gap
            keys[place], items[place] = key, item
