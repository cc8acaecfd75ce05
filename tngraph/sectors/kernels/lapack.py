"""LAPACK from compiled code. Its columns are our rows, and each task has a workspace of its own."""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import item_bytes
from tngraph.sectors.kernels.calls import address_of, call, start_of
from tngraph.sectors.records import Routines
from tngraph.support.jit import general_helper as helper

Array = Any
_BLOCK = 48  # entries of workspace for each column, which lets LAPACK work in blocks
_VECTORS, _LOWER, _THIN = map(ord, "VLS")
_COMPLEX = 16  # bytes


@helper
def workspace(side: int, length: int, is_svd: bool) -> int:
    """In entries, for a matrix of this shorter and longer side."""
    if is_svd:
        return 3 * side * length + 14 * side * side + 3 * _BLOCK * (side + length) + 16
    return 4 * side * side + 2 * _BLOCK * side + 16


@helper
def _number(value: int) -> Any:
    return np.int32(value)


@helper
def eigh(routines: Routines, matrix: Array, side: int, values: Array, work: Array) -> bool:
    """A Hermitian matrix becomes its conjugate's eigenvectors, as rows. Returns success."""
    status, integers = work.view(np.int32), work[1:]
    counts = 3 + 5 * side, 1 + 5 * side + 2 * side * side  # of integers and of reals
    reals = integers[3 * side + 2 :]
    rest = reals[counts[1] // 2 + 1 :] if item_bytes(work) == _COMPLEX else reals
    n = address_of(_number(side))
    first = (address_of(_VECTORS), address_of(_LOWER), n, start_of(matrix), n, start_of(values))
    space = start_of(rest), address_of(_number(len(rest)))
    last = start_of(integers), address_of(_number(counts[0])), start_of(status)
    if item_bytes(work) == _COMPLEX:
        call(
            routines.eigh, first + space + (start_of(reals), address_of(_number(counts[1]))) + last
        )
    else:
        call(routines.eigh, first + space + last)
    return bool(status[0] == 0)


@helper
def svd(
    routines: Routines,
    matrix: Array,
    count: int,
    length: int,
    values: Array,
    vectors: Array,
    work: Array,
    is_careful: bool,
) -> bool:
    """Of `count` rows of this length, which are lost: the singular vectors that span them, as
    rows. `is_careful` takes QR iteration, which is slower than divide and conquer but converges."""
    side, status, integers = min(count, length), work.view(np.int32), work[1:]
    others = integers[4 * side :]
    reals = others[side * count :]
    is_complex = item_bytes(work) == _COMPLEX
    rest = reals[side * (4 * side + max(count, length) + 4) :] if is_complex else reals
    m, n, k = address_of(_number(length)), address_of(_number(count)), address_of(_number(side))
    thin, space = address_of(_THIN), (start_of(rest), address_of(_number(len(rest))))
    given = (thin, m, n, start_of(matrix), m, start_of(values), start_of(vectors), m)
    shared = given + (start_of(others), k) + space
    if is_careful and is_complex:
        call(routines.careful_svd, (thin,) + shared + (start_of(reals), start_of(status)))
    elif is_careful:
        call(routines.careful_svd, (thin,) + shared + (start_of(status),))
    elif is_complex:
        call(routines.svd, shared + (start_of(reals), start_of(integers), start_of(status)))
    else:
        call(routines.svd, shared + (start_of(integers), start_of(status)))
    return bool(status[0] == 0)


@helper
def orthonormalise(
    routines: Routines, rows: Array, count: int, length: int, lengths: Array, work: Array
) -> None:
    """Householder's QR of no more rows than their length, in place. `lengths` gets what each row
    had beside those before it."""
    status, scales, rest = start_of(work), start_of(work[1:]), work[1 + count :]
    m, n = address_of(_number(length)), address_of(_number(count))
    last = (start_of(rows), m, scales, start_of(rest), address_of(_number(len(rest))), status)
    call(routines.reflections, (m, n) + last)
    for row in range(count):
        lengths[row] = abs(rows[row * length + row])
    call(routines.basis, (m, n, n) + last)
