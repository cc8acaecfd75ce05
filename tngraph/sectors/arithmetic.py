"""The two operations of which every contraction is made: a move of legs, and a grouped product.

On the host each is one compiled call. Any other back end runs them by its own plain operations,
which autograd can follow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import Array, Backend, backend_of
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
        self._options = bytes(axes), twists, is_reversed, is_negated

    def __call__(self, buffer: Array) -> Array:
        if type(buffer) is not np.ndarray:
            return self._gathered(buffer)
        source, target = self.source, self.target
        moved = np.empty(target.size, buffer.dtype)
        move = kernel("moves", "move", buffer.dtype)
        old, new = (source.words, source.matrices, buffer), (target.words, target.matrices, moved)
        move(board(target.size), *old, *new, self._options)
        return moved

    def inverse(self) -> "Move":
        """Of one that only arranges the legs."""
        return Move(self.target, self.source, np.argsort(list(self._options[0])).tolist())

    def _gathered(self, buffer: Array) -> Array:
        backend = backend_of(buffer)
        if backend not in self._gathers:
            numbers = self(np.arange(1.0, self.source.size + 1))
            index = backend.from_host(abs(numbers).astype(np.int64) - 1)
            signs = np.sign(numbers).astype(np.int8)
            self._gathers[backend] = index, backend.from_host(signs) if (signs < 0).any() else None
        index, signs = self._gathers[backend]
        with backend.active():
            return buffer[index] if signs is None else buffer[index] * signs

    @cached_property
    def _gathers(self) -> dict[Backend, tuple[Array, Array]]:
        """On each device: the source of each entry, and its sign, if any is negative."""
        return {}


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


def reverse_products(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For out = a b, the rows of the derivatives: of out' b.T by a, and of a.T out' by b."""
    by_a, by_b = products.copy(), products.copy()
    by_a["columns"], by_a["depth"] = products["depth"], products["columns"]
    by_a["a"], by_a["a_row"], by_a["out"] = products["out"], products["columns"], products["a"]
    by_a["b_depth"], by_a["b_column"] = products["b_column"], products["b_depth"]
    by_b["rows"], by_b["depth"] = products["depth"], products["rows"]
    by_b["a_row"], by_b["a_depth"] = products["a_depth"], products["a_row"]
    by_b["b"], by_b["out"] = products["out"], products["b"]
    return by_a, by_b


def multiplied(products: np.ndarray, a: Array, b: Array, size: int, batch: int = 1) -> Array:
    """Run a grouped product on two buffers of one dtype. What no row writes is zero.

    With a `batch`, each stored row of each matrix is so many, which belong to separate products.
    """
    if type(a) is not np.ndarray or batch > 1:
        return _by_plain_calls(products, a, b, size, batch)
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


def _by_plain_calls(products: np.ndarray, a: Array, b: Array, size: int, batch: int) -> Array:
    backend = backend_of(a)
    if batch == 1 and backend.grouped_product is not None:
        return backend.grouped_product(products, a, b, size)
    pieces, end, dtype = [], 0, backend.dtype(a)
    with backend.active():
        for row in products[products["out"].argsort()].tolist():
            rows, columns, depth, in_a, a_row, a_depth, in_b, b_depth, b_column, out = row
            left = _matrices(a, batch, in_a, (rows, depth), (a_row, a_depth))
            right = _matrices(b, batch, in_b, (depth, columns), (b_depth, b_column))
            if out * batch > end:
                pieces.append(backend.zeros((out * batch - end,), dtype))
            pieces.append(backend.transpose(backend.matmul(left, right), (1, 0, 2)).reshape(-1))
            end = (out + rows * columns) * batch
        if not pieces:  # autograd must still find the operands, whose gradients are zero
            pieces = [a[:0], b[:0]]
        if end < size:
            pieces.append(backend.zeros((size - end,), dtype))
        return backend.xp.concatenate(pieces)


def _matrices(
    buffer: Array, batch: int, offset: int, shape: tuple[int, int], steps: tuple[int, int]
) -> Array:
    """A view of a stack of them, which are stored as they are or transposed."""
    (rows, columns), transpose = shape, backend_of(buffer).transpose
    entries = buffer[offset * batch : (offset + rows * columns) * batch]
    if steps == (columns, 1):
        return transpose(entries.reshape(rows, batch, columns), (1, 0, 2))
    return transpose(entries.reshape(columns, batch, rows), (1, 2, 0))
