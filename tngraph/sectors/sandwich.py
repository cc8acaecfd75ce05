"""The operator on a block of a chain, as a sum over channels of A X B'.

X is the block as a matrix. Its rows are a site, a bond, or both, and so are its columns. On such a
`Side` each channel's operator is mostly zeros and identities, beside blocks of the message on the
bond. Plain contraction would multiply all of those, and hold X once for each channel.
"""

from typing import Any

import numpy as np

from tngraph.backends import DType
from tngraph.linalg.lapack import precision
from tngraph.sectors.arithmetic import Blocks
from tngraph.sectors.hops import passing
from tngraph.sectors.layout import Layout, layout_of
from tngraph.sectors.loading import board, gemm, kernel
from tngraph.sectors.sandwich_records import Operators, Terms
from tngraph.sectors.space import Space, plain
from tngraph.sectors.symmetry import Symmetry
from tngraph.support import threads

_ROUNDING = 64  # units of precision, within which a channel is the identity


def _nothing_behind(symmetry: Symmetry, dtype: DType) -> Blocks:
    return Blocks(layout_of(symmetry, (plain(symmetry, 1),) * 3, 1, 0), np.ones(1, dtype))


class Side:
    """The operators of the channels of this space, on a site and a bond.

    Args:
        message: with its channel on the rows, and the ket's bond and the bra's on the columns.
        terms: of the core that joins the site to that, if there is a site.
    """

    def __init__(
        self, space: Space, message: Blocks | None, terms: Terms | None, dtype: DType
    ) -> None:
        self.space, self.dtype, self.has_site = space, dtype, terms is not None
        layout, buffer = message or _nothing_behind(space.symmetry, dtype)
        terms = passing(space, dtype) if terms is None else terms
        is_square = layout.spaces[1] is layout.spaces[2].dual
        rounding = _ROUNDING * precision(dtype) if is_square else -1.0
        buffer = buffer.astype(dtype, copy=False)
        *fields, sums = kernel("sides", "operators", dtype)(
            board(layout.size), terms, layout.table, buffer, rounding
        )
        self.operators = Operators(terms.channels, terms.hops, *fields)
        self._held = buffer, sums  # which the operators point into

    def strips(self, layout: Layout, of_columns: bool) -> np.ndarray:
        return kernel("sides", "strips")(layout.table, of_columns, self.has_site)  # type: ignore[no-any-return]

    def origins(self, source: Layout, target: Layout) -> np.ndarray:
        given = source.symmetry.rules, self.space.sectors, source.matrices, target.matrices
        return kernel("sandwich", "origins")(*given)  # type: ignore[no-any-return]

    def between(self, source: Layout, target: Layout, of_columns: bool) -> tuple[Any, ...]:
        """As the compiled loops take a side."""
        kets = self.strips(source, of_columns)
        return self.operators, kets if target is source else self.strips(target, of_columns), kets

    def projected(self, basis: Blocks) -> Blocks:
        """The next message: through a neutral tensor with these rows, and one bra as its column."""
        layout, bond = basis.layout, basis.layout.spaces[-1]
        message = layout_of(layout.symmetry, (self.space, bond, bond.dual), 1, 0)
        vectors = basis.buffer.astype(self.dtype, copy=False)
        conjugate = vectors.conj() if self.dtype.kind == "c" else vectors
        side = self.operators, self.strips(layout, False), self.origins(layout, layout)
        project = kernel("projections", "project", self.dtype)
        basis_arrays = layout.table, vectors, conjugate
        buffer = project(board(message.size), gemm(self.dtype), side, basis_arrays, message.table)
        return Blocks(message, buffer)


class Sandwich:
    """From buffers of one layout to those of another, with the same rows. All legs are kets."""

    def __init__(self, left: Side, right: Side, source: Layout, target: Layout) -> None:
        self.dtype, self._held, self._layout = left.dtype, (left, right), source
        self._sides = left.between(source, target, False), right.between(source, target, True)
        self._sectors, self._entries = left.space.sectors, source.size * left.space.size
        operator = *self._sides, left.origins(source, target), self._sectors, left.space.is_dual
        matrices = source.matrices, target.matrices
        tasks = kernel("sandwich", "tasks")(*matrices, threads.count(), len(left.operators.hops))
        self._given = gemm(self.dtype), operator, (*matrices, target.size, *tasks)
        self._apply = kernel("sandwich", "apply", self.dtype)

    def __call__(self, buffers: np.ndarray) -> np.ndarray:
        """Of one buffer, or of a stack of them."""
        if buffers.dtype.kind == "c" and self.dtype.kind != "c":
            return np.asarray(self(buffers.real) + 1j * self(buffers.imag))
        if buffers.shape[-1] != self._layout.size:
            raise ValueError(
                f"the block holds {self._layout.size} entries, not {buffers.shape[-1]}"
            )
        rows = np.ascontiguousarray(buffers, self.dtype).reshape(-1, self._layout.size)
        images: np.ndarray = self._apply(board(self._entries), *self._given, rows)
        return images.reshape(*buffers.shape[:-1], -1)

    def diagonal(self) -> np.ndarray:
        layout, diagonal = self._layout, kernel("diagonals", "diagonal", self.dtype)
        return diagonal(*self._sides, self._sectors, layout.matrices, layout.size)  # type: ignore[no-any-return]
