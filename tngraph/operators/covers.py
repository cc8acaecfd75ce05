"""Factorises a sparse matrix through few channels: by a minimum vertex cover, and by its rank.

Rows are the distinct inner factors of the terms across a split, and columns the outer ones. A
row in the cover is a normal operator, and a column a complementary one (Ren, Li, Jiang and Shuai,
J. Chem. Phys. 153, 084118).
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tngraph.sectors.sparse import ROUNDING

if TYPE_CHECKING:  # SciPy is slow to import, so that waits for its first use
    from scipy.sparse import csr_array

_FULL_RANK = 1e-9  # a singular value above this is certainly no rounding error
_MOST_ENTRIES = 2**22  # of a block that is made dense


class Cover(NamedTuple):
    """Masks of the rows and the columns that between them hold every entry."""

    rows: np.ndarray
    columns: np.ndarray


class Interpolation(NamedTuple):
    """A block's rows, as combinations of a few of them."""

    rows: np.ndarray
    columns: np.ndarray
    pivots: np.ndarray
    """The few."""
    coefficients: np.ndarray
    """A row for each row, and a column for each pivot."""


def minimum_cover(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> Cover:
    """Of all the least ones, that with the most rows, by König's construction."""
    from scipy.sparse.csgraph import maximum_bipartite_matching

    partner = maximum_bipartite_matching(_graph(row, column, shape), "row")
    rows, columns = np.zeros(shape[0], bool), np.zeros(shape[1], bool)
    rows[partner[partner >= 0]] = True
    # An entry that no row holds needs its column, which then relieves the row matched to it.
    while len(needed := column[~(rows[row] | columns[column])]):
        columns[needed] = True
        rows[partner[needed]] = False
    return Cover(rows, columns)


def may_be_on_cycles(row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """A mask of entries. A matrix whose graph has no cycle has the rank of its cover."""
    return np.asarray((np.bincount(row)[row] > 1) & (np.bincount(column)[column] > 1))


def interpolations(
    row: np.ndarray, column: np.ndarray, values: np.ndarray, cover: Cover, effort: float
) -> Iterator[Interpolation]:
    """For each connected block whose rank is less than its cover.

    A block is left out if it would take more than `effort` operations for each of its entries.
    """
    from scipy.sparse.csgraph import connected_components

    height, size = len(cover.rows), len(cover.rows) + len(cover.columns)
    count, block = connected_components(_graph(row, column + height, (size, size)), directed=False)
    widths = np.bincount(block[np.concatenate(cover)], minlength=count)
    entries = np.bincount(block[row], minlength=count)
    heights, vertices = np.bincount(block[:height], minlength=count), np.bincount(block)
    areas = heights * (vertices - heights)
    is_cheap = (areas <= _MOST_ENTRIES) & (areas * widths <= effort * entries.clip(1))
    for number in ((entries >= vertices) & is_cheap).nonzero()[0]:
        own = block[row] == number
        rows, columns = (block[:height] == number).nonzero()[0], block[height:] == number
        matrix = np.zeros((len(rows), columns.sum()), values.dtype)
        matrix[rows.searchsorted(row[own]), columns.cumsum()[column[own]] - 1] = values[own]
        # The rank is the cover's just if each half of the cover is independent outside the other.
        in_rows, in_columns = cover.rows[rows], cover.columns[columns]
        halves = matrix[in_rows][:, ~in_columns], matrix[~in_rows][:, in_columns].T
        if all(map(_has_independent_rows, halves)):
            continue
        pivots, coefficients = _eliminated(matrix)
        if len(pivots) < widths[number]:
            yield Interpolation(rows, columns.nonzero()[0], rows[pivots], coefficients)


def _graph(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> "csr_array":
    from scipy.sparse import csr_array

    starts = np.zeros(shape[0] + 1, np.int32)
    starts[1:] = np.bincount(row, minlength=shape[0]).cumsum()
    ordered = np.sort(row << 32 | column).astype(np.int32)
    return csr_array((np.ones(len(row)), ordered, starts), shape)


def _has_independent_rows(matrix: np.ndarray) -> bool:
    """False where that is in doubt."""
    if len(matrix) < 2:
        return True
    scaled = matrix / abs(matrix).max(axis=1, keepdims=True).clip(1e-300)
    return bool(np.linalg.svd(scaled, compute_uv=False)[-1] > _FULL_RANK)


def _eliminated(matrix: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Gauss-Jordan elimination by columns, in place: the pivots' rows, and their columns.

    An entry is zero once it is small beside what was summed into it. So a weak coupling stays,
    and zeros that should stay zeros do.
    """
    noise = ROUNDING * abs(matrix)
    largest = abs(matrix).max(axis=0)
    is_open, pivots, kept = np.ones(matrix.shape[1], bool), list[int](), list[int]()
    while largest[column := int(largest.argmax())]:
        row = int(abs(matrix[:, column]).argmax())
        matrix[:, column] /= matrix[row, column]
        matrix[row, column], is_open[column], largest[column] = 1, False, 0
        noise[:, column] = ROUNDING * abs(matrix[:, column])
        pivots.append(row)
        kept.append(column)
        rows, columns = matrix[:, column].nonzero()[0], matrix[row].nonzero()[0]
        columns = columns[columns != column]
        change = np.outer(matrix[rows, column], matrix[row, columns])
        reached = np.ix_(rows, columns)
        noise[reached] = bound = noise[reached] + ROUNDING * abs(change)
        updated = matrix[reached] - change
        updated[abs(updated) <= bound] = 0
        matrix[reached] = updated
        columns = columns[is_open[columns]]
        largest[columns] = abs(matrix[:, columns]).max(axis=0)
    return pivots, matrix[:, kept]
