"""Subspace expansion, by which a sweep of single nodes can widen its bonds."""

import math

import numpy as np

from tngraph.graph.factoring import Factoriser, Split, Truncation
from tngraph.graph.randomness import Seed
from tngraph.graph.tensor import Index, Indices, Tensor, as_indices
from tngraph.linalg import check_limits
from tngraph.trees.environments import Environments

_LEAST_ADDED, _SLACK = 2, 7  # a bond that was cut gains a seventh, and one that was full doubles


class Expansion(Factoriser):
    """A truncation that then adds the directions into which the operator leads, up to `max_bond`.

    They start at weight zero, so the tree's value is that of the truncation alone.

    Args:
        truncation: what to keep before that; by default, all that fits.
    """

    def __init__(
        self,
        environments: Environments,
        max_bond: int,
        truncation: Truncation | None = None,
        seed: Seed = 0,
    ) -> None:
        check_limits(max_bond, 0.0)
        self.environments, self.max_bond = environments, max_bond
        self.truncation = truncation or Truncation(max_bond)
        self.rank, self.error = 0, 0.0
        """The largest that the truncation has kept at a bond, and has discarded."""
        self._random = np.random.default_rng(seed)

    def split(self, tensor: Tensor, left: Indices, bond: Index = None) -> Split:
        behind = as_indices(left)
        kept = self.truncation.split(tensor, behind, bond)
        rank, rows = kept.rank, math.prod(map(tensor.size, behind))
        self.rank, self.error = max(self.rank, rank), max(self.error, kept.error)
        is_full = rank == min(rows, math.prod(tensor.shape) // rows)
        wanted = rank + _LEAST_ADDED + (rank if is_full else rank // _SLACK)
        if (count := min(wanted, self.max_bond, rows) - rank) <= 0:
            return kept
        return kept.widened(self.environments._directions(tensor, behind, count, self._random))
