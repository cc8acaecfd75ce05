"""Subspace expansion, by which a sweep of single nodes can widen its bonds."""

import math

import numpy as np

from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.factoring import Factoriser, Split, Truncation
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Bond, Index, Indices, Tensor, as_indices
from tngraph.linalg import check_limits
from tngraph.sectors.layout import Layout, joint_sectors, layout_of
from tngraph.sectors.layout import bond as bond_space
from tngraph.sectors.space import Space
from tngraph.trees.environments import Environments

_LEAST_ADDED, _SLACK = 2, 7  # a bond that was cut gains a seventh, and one that was full doubles
_LEAST_WITH_CHARGES = 24  # since no direction can stand for several sectors
_OVERSAMPLING = 1.5  # with charges: the directions that are tried, for each that is taken


class Expansion(Factoriser):
    """A truncation that then adds the directions into which the operator leads, up to `max_bond`.

    They start at weight zero, so the tree's value is that of the truncation alone.

    Args:
        truncation: what to keep before that; by default, all that fits.
        least: how many directions to add at the least, if there is room; by default 2, or 24
            with charges.
    """

    def __init__(
        self,
        environments: Environments,
        max_bond: int,
        truncation: Truncation | None = None,
        seed: Seed = 0,
        least: int | None = None,
    ) -> None:
        check_limits(max_bond, 0.0)
        self.environments, self.max_bond, self.least = environments, max_bond, least
        self.truncation = truncation or Truncation(max_bond)
        self.rank, self.error = 0, 0.0
        """The largest that the truncation has kept at a bond, and has discarded."""
        self._random = np.random.default_rng(seed)

    def split(self, tensor: Tensor, left: Indices, bond: Index = None) -> Split:
        behind = as_indices(left)
        kept = self.truncation.split(tensor, behind, bond)
        rank, rows = kept.rank, math.prod(map(tensor.size, behind))
        self.rank, self.error = max(self.rank, rank), max(self.error, kept.error)
        is_full = kept.values is None or rank == len(kept.values)
        least = self.least or (_LEAST_WITH_CHARGES if tensor.is_charged else _LEAST_ADDED)
        wanted = rank + least + (rank if is_full else rank // _SLACK)
        if (count := min(wanted, self.max_bond, rows) - rank) <= 0:
            return kept
        if isinstance(tensor, ChargedTensor):
            matrix, sample = _as_matrix(tensor, behind), _sample_space(kept, tensor, count)
            more = self.environments._charged_directions(matrix, sample, self._random)
            return kept.widened(more, count)
        return kept.widened(self.environments._directions(tensor, behind, count, self._random))


def _as_matrix(tensor: ChargedTensor, rows: tuple[Index, ...]) -> ChargedTensor:
    """With all its other legs as one, which has only the sectors that meet those rows."""
    matrix = tensor.arranged(rows, [leg for leg in tensor.indices if leg not in rows])
    layout = matrix.layout
    if len(layout.spaces) == len(rows) + 1 and not layout.spaces[-1].is_dual:
        return matrix
    columns = _meeting(layout, layout.matrices["code"], layout.matrices["columns"])
    fused = layout_of(
        layout.symmetry, (*layout.spaces[: len(rows)], columns), len(rows), layout.flux
    )
    return charged(fused, matrix.buffer, (*rows, Bond()), matrix.labels)


def _sample_space(kept: Split, tensor: ChargedTensor, count: int) -> Space:
    """How many random directions each sector of the rows tries: also those that have no weight yet,
    which no update of nodes could bring in."""
    assert isinstance(kept.left, ChargedTensor)
    layout = kept.left.layout
    codes, rows = joint_sectors(layout.symmetry, layout.spaces[:-1]).T
    room = rows.copy()
    room[codes.searchsorted(layout.matrices["code"])] -= layout.matrices["columns"]
    shares = np.ceil(_OVERSAMPLING * count / room.sum() * room).astype(np.int64)
    return _meeting(tensor.layout, codes, np.minimum(shares, room))


def _meeting(layout: Layout, codes: np.ndarray, sizes: np.ndarray) -> Space:
    """A ket on the columns, with these sizes beside the rows of these codes."""
    own = layout.symmetry.add(layout.symmetry.negated(codes), layout.flux)
    order = own.argsort()
    return bond_space(layout.symmetry, own[order], sizes[order])
