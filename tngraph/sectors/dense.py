"""Between a buffer of blocks and a dense array or a list of entries, on the host."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tngraph.sectors.layout import Layout, Places, every_state, places


def to_array(layout: Layout, buffer: np.ndarray) -> np.ndarray:
    array = np.zeros(layout.shape, buffer.dtype)
    for where, entries, signs in _matrices(layout, buffer):
        _as_matrix(layout, array)[where] = entries * signs
    return array


def from_array(layout: Layout, array: np.ndarray) -> np.ndarray:
    """The entries that the charges allow. Any others are left out."""
    buffer, matrix = np.empty(layout.size, array.dtype), _as_matrix(layout, array)
    for where, entries, signs in _matrices(layout, buffer):
        np.multiply(matrix[where], signs, out=entries)
    return buffer


def positions(layout: Layout, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of a state for each leg: where they are stored, or -1 if nowhere, and the sign."""
    rows = places(layout, list(states.T[: layout.split]))
    columns = places(layout, list(states.T[layout.split :]), of_columns=True)
    if not layout.size:
        return np.full(len(states), -1), np.ones(len(states), np.int8)
    matrices = layout.matrices[rows.matrix]
    found = matrices["offset"] + rows.offset * matrices["columns"] + columns.offset
    found = np.where((rows.matrix == columns.matrix) & (rows.matrix >= 0), found, -1)
    return np.broadcast_to(found, len(states)), np.broadcast_to(columns.sign, len(states))


def from_entries(layout: Layout, states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of distinct entries that the charges allow."""
    buffer, (where, signs) = np.zeros(layout.size, values.dtype), positions(layout, states)
    buffer[where] = values * signs
    return buffer


def _as_matrix(layout: Layout, array: np.ndarray) -> np.ndarray:
    return array.reshape(int(np.prod(layout.shape[: layout.split])), -1)


def _matrices(layout: Layout, buffer: np.ndarray) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """For each: its place in the dense matrix, its entries, and the signs of its columns."""
    rows = places(layout, every_state(layout.spaces[: layout.split]))
    columns = places(layout, every_state(layout.spaces[layout.split :]), of_columns=True)
    count = len(layout.matrices)
    own = zip(
        layout.matrices["offset"], _members(rows, count), _members(columns, count), strict=True
    )
    for offset, down, across in own:
        entries = buffer[offset : offset + len(down) * len(across)].reshape(len(down), -1)
        yield (down[:, None], across), entries, columns.sign[across]


def _members(found: Places, count: int) -> list[np.ndarray]:
    """The dense rows, or columns, of each matrix, in its order."""
    order = np.lexsort((found.offset, found.matrix))
    return np.split(order, np.searchsorted(found.matrix[order], range(count)))[1:]
