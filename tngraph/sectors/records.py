"""What Python and the compiled loops hand to each other."""

from typing import NamedTuple

import numpy as np


def record(fields: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in fields.split()])


def words_of(kind: np.dtype[np.void]) -> int:
    return kind.itemsize // 8


LEG = record("first count is_ket")
"""Its rows of `Table.sectors`."""
GROUP = record("matrix offset size")
"""A choice of one sector on each leg of the rows, or of the columns: which matrix has it, or -1,
and where along that."""
MATRIX = record("code across rows columns offset first_row row_stop first_column column_stop")
"""`code` is the charge of its rows, and `across` that of the rows that its columns can meet. The
last four are ranges of `Table.listed`."""
PRODUCT = record("rows columns depth a a_row a_depth b b_depth b_column out")
"""A row of a grouped product: its sizes, and its operands' offsets and strides, in elements."""
EVERY_FLUX = -1
"""For a table with a matrix, of no columns, for each charge of the rows."""
MOST_LEGS = 62  # a bit for each, in a mask
MOST_GROUPS = 2**27


class Table(NamedTuple):
    """Where a tensor's blocks lie. Its first `split` legs are the rows of a block-diagonal matrix,
    whose matrices lie one after another, by ascending code."""

    legs: np.ndarray
    sectors: np.ndarray
    """Rows of a code and a size."""
    groups: np.ndarray
    """Those of the rows, in the order of `numpy.ndindex`, and then those of the columns."""
    listed: np.ndarray
    """The numbers of the groups, matrix by matrix."""
    matrices: np.ndarray
    split: int
    row_groups: int
    size: int


HEAD = 5
"""The words before a packed table's arrays: two numbers, and where three of the arrays begin."""


def unpacked(words: np.ndarray, matrices: np.ndarray, size: int) -> Table:
    """Each array costs time on its way to or from compiled code, so most travel as one. Compiled
    loops call this too."""
    split, row_groups, sectors, groups, listed = words[0], words[1], words[2], words[3], words[4]
    return Table(
        words[HEAD:sectors].view(LEG),
        words[sectors:groups].reshape(-1, 2),
        words[groups:listed].view(GROUP),
        words[listed:],
        matrices,
        int(split),
        int(row_groups),
        size,
    )


def empty_table() -> Table:
    legs, groups, matrices = (np.empty(0, kind) for kind in (LEG, GROUP, MATRIX))
    return Table(legs, np.empty((0, 2), np.int64), groups, np.empty(0, np.int64), matrices, 0, 0, 0)


# The board on which a caller posts a job. The two counters are a cache line apart.
LEFT, ENTRY, ARGUMENTS, COUNT, DONE, WORKERS, BOARD = 0, 1, 2, 3, 16, 32, 33

SVD, GRAM, QR = range(3)
"""How a matrix is factored."""


class Routines(NamedTuple):
    """The addresses of our product, and of LAPACK's routines, for one dtype."""

    gemm: int
    eigh: int
    svd: int
    careful_svd: int
    reflections: int
    basis: int
