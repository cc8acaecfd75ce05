"""TTOpt: the sweeps of a cross interpolation, whose pivots are drawn to the least values."""

from functools import cache
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.objective import Objective
from tngraph.algorithms.cross.pivots import Pivots, entries, product

_SAMPLED = 256  # values of a site that has too many for the budget


class TTOpt:
    def __init__(
        self, objective: Objective, rank: int, topology: Any, random: np.random.Generator
    ) -> None:
        self.objective, self.box, self.rank, self.random = objective, objective.box, rank, random
        # Only the pivots matter, so the tree is a bare frame for them.
        self.frame = tg.Tree.product([np.ones(1)] * len(self.box.dims), topology)
        self.most_values = max(objective.room / rank, _SAMPLED)

    def _leaf(self, site: int) -> Pivots:
        """Every value of a site or, if no block could afford those, the best and a sample."""
        size = self.box.dims[site]
        if size <= self.most_values:
            return Pivots.leaf(self.box, site)
        values = np.union1d(self.random.integers(size, size=_SAMPLED), self.objective.point[site])
        return Pivots.of(self.box, values[:, None], np.arange(len(self.box.dims)) == site)

    def scatter(self) -> None:
        """Begin again, from random points and the best."""
        best = self.objective.point[None]

        def combine(node: int, incoming: list[Pivots], bond: Any) -> Pivots:
            rows = product(incoming)
            drawn = rows.take(self.random.permutation(len(rows.keys))[: self.rank - 1])
            return Pivots.of(self.box, best, rows.sites).extended(drawn)

        self.pivots = tg.Messages(self.frame, cache(self._leaf), combine)

    def sweep(self) -> None:
        for block in tg.sweep(self.frame, 1):
            rows = product(self.pivots.into(block.behind))
            if block.ahead is None:  # the only node, so one column that holds no site
                columns = Pivots.of(self.box, self.objective.point[None], rows.sites & False)
            else:
                columns = self.pivots[block.ahead]
            values = self.objective.signed(entries(self.box, rows, columns))
            row, column = divmod(int(values.argmin()), values.shape[1])
            self.objective.see(values[row, column], rows.points[row] + columns.points[column])
            if block.splits:
                bond = block.commit(block.tensor, _as_it_is).bond
                self.pivots[bond] = rows.take(self._promising(values))

    def _promising(self, values: np.ndarray) -> np.ndarray:
        """Rows that span the block, once it is mapped so that its least values are its largest."""
        if len(values) <= self.rank or values.min() == np.inf:
            return self.random.permutation(len(values))[: self.rank]
        with np.errstate(over="ignore"):  # a gap that overflows is as good as forbidden
            gaps = values - values.min()
            allowed = np.sort(gaps[gaps < np.inf])
            unit = allowed[min(self.rank, len(allowed) - 1)] or allowed[-1] or 1.0
            basis = tg.linalg.qr(np.exp(-gaps / unit) + 1e-100).left
        best = np.argsort(gaps.min(1))[: self.rank].tolist()
        rows = [best[0], *tg.linalg.maxvol(basis).rows.tolist(), *best]
        return np.array(list(dict.fromkeys(rows))[: self.rank])


def _as_it_is(one: np.ndarray) -> tg.linalg.Factors:
    """The frame's tensors are the number 1."""
    return tg.linalg.Factors(one, one)
