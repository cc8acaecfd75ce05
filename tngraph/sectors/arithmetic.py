"""The two operations of which every contraction is made: a move of legs, and a grouped product.

On the host each is one compiled call. Any other back end runs them by its own plain operations,
which autograd can follow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, backend_of
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.loading import board, gemm, kernel
from tngraph.support.lazy import cached_property

_LONGEST_CALL = 2**36  # multiplications; Ctrl-C goes unheard until a call returns


class Blocks(NamedTuple):
    """A charged tensor without names. Its buffer is contiguous."""

    layout: Layout
    buffer: Array


class Move:
    """From one layout to another, whose legs are the source's of the numbers `axes`.

    Args:
        twists: a mask of the new legs on which an odd sector gives -1.
        is_reversed: whether the source's legs count in reverse, as those of an adjoint do.
    """

    def __init__(
        self,
        source: Layout,
        target: Layout,
        axes: Sequence[int],
        twists: int = 0,
        is_reversed: bool = False,
        is_negated: bool = False,
    ) -> None:
        self.source, self.target = source, target
        self._options = np.array(axes, np.int64), twists, is_reversed, is_negated

    def __call__(self, buffer: Array) -> Array:
        if type(buffer) is not np.ndarray:
            backend, (index, signs) = backend_of(buffer), self.gather
            with backend.active():
                moved = buffer[backend.from_host(index)]
                return moved if signs is None else moved * backend.from_host(signs)
        source, target = self.source, self.target
        moved = np.empty(target.size, buffer.dtype)
        move = kernel("moves", "move", buffer.dtype)
        move(board(target.size), source.table, buffer, target.table, moved, *self._options)
        return moved

    @cached_property
    def gather(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The source of each entry, and its sign, if any is negative."""
        numbers = self(np.arange(1.0, self.source.size + 1))
        signs = np.sign(numbers).astype(np.int8)
        return abs(numbers).astype(np.int64) - 1, signs if (signs < 0).any() else None


def arrangement(source: Layout, axes: Sequence[int], split: int, twists: int = 0) -> Move:
    """To this order of the legs, with so many on the rows."""
    spaces = tuple([source.spaces[axis] for axis in axes])
    return Move(source, layout_of(source.symmetry, spaces, split, source.flux), axes, twists)


def product_layout(left: Layout, right: Layout) -> Layout:
    """The left one's columns must have the dual spaces of the right one's rows."""
    symmetry, spaces = left.symmetry, left.spaces[: left.split] + right.spaces[right.split :]
    both = left.flux and right.flux
    flux = int(symmetry.add(left.flux, right.flux)) if both else left.flux or right.flux
    return layout_of(symmetry, spaces, left.split, flux)


def products_of(left: Layout, right: Layout, result: Layout) -> np.ndarray:
    """The rows of the grouped product, as `records.PRODUCT` has them."""
    return kernel("pairs", "pair")(left.matrices, right.matrices, result.matrices)  # type: ignore[no-any-return]


def multiplied(products: np.ndarray, a: Array, b: Array, size: int) -> Array:
    """Run a grouped product on two buffers of one dtype. What no row writes is zero."""
    if type(a) is not np.ndarray:
        return _by_plain_calls(products, a, b, size)
    out, run = np.zeros(size, a.dtype), kernel("products", "run", a.dtype)
    entries = max(size, len(a), len(b))
    for part in [products] if entries**1.5 < _LONGEST_CALL else _in_parts(products):
        run(board(entries), gemm(a.dtype), part, a, b, out)
    return out


def product(left: Blocks, right: Blocks) -> Blocks:
    layout = product_layout(left.layout, right.layout)
    products = products_of(left.layout, right.layout, layout)
    return Blocks(layout, multiplied(products, left.buffer, right.buffer, layout.size))


def _in_parts(products: np.ndarray) -> list[np.ndarray]:
    parts = []
    for row in products:
        step = max(_LONGEST_CALL // int(row["columns"] * row["depth"]), 1)
        for first in range(0, row["rows"], step):
            parts.append(part := np.array([row]))
            part["rows"] = min(step, row["rows"] - first)
            part["a"] += first * row["a_row"]
            part["out"] += first * row["columns"]
    return parts


def _by_plain_calls(products: np.ndarray, a: Array, b: Array, size: int) -> Array:
    backend = backend_of(a)
    pieces, end = [], 0
    with backend.active():
        for row in np.sort(products, order="out").view(np.recarray):
            left = _matrix(a, row.a, row.rows, row.depth, row.a_depth)
            right = _matrix(b, row.b, row.depth, row.columns, row.b_column)
            if row.out > end:
                pieces.append(backend.zeros((int(row.out - end),), backend.dtype(a)))
            pieces.append(backend.matmul(left, right).reshape(-1))
            end = int(row.out + row.rows * row.columns)
        pieces.append(backend.zeros((size - end,), backend.dtype(a)))
        return backend.xp.concatenate(pieces)


def _matrix(buffer: Array, offset: int, rows: int, columns: int, column_step: int) -> Array:
    entries = buffer[int(offset) : int(offset + rows * columns)]
    if column_step == 1:
        return entries.reshape(int(rows), int(columns))
    return entries.reshape(int(columns), int(rows)).T
