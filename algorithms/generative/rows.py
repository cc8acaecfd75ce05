"""Training rows as the models take them: distinct, weighted, and in coarser cells where need be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.tables.columns import Column

_SURVEYED_ROWS, _SURVEYED_GROUPS = 30_000, 12


class Rows(NamedTuple):
    codes: np.ndarray
    weights: np.ndarray
    """They sum to 1."""
    observations: float
    """How many rows they stand for."""

    @classmethod
    def of(cls, codes: np.ndarray, observed: Observations) -> "Rows":
        total = float(observed.weights.sum())
        return cls(np.ascontiguousarray(codes[observed.rows]), observed.weights / total, total)

    @property
    def has_gaps(self) -> bool:
        return bool(self.codes.min() < 0)

    def repeated(self, times: np.ndarray | int) -> "Rows":
        """The same distribution, with each row's weight shared among its copies."""
        weights = (self.weights / times).repeat(times)
        return Rows(self.codes.repeat(times, 0), weights, self.observations)


class HeldOut(NamedTuple):
    """Rows to fit, and rows to judge that fit by."""

    training: Rows
    check: Rows


def chances(column: Column) -> np.ndarray:
    """Of its cells, with half a row more in each."""
    return np.asarray((column.counts + 0.5) / (column.counts + 0.5).sum())


def grouped(codes: np.ndarray, groups: Sequence[np.ndarray]) -> np.ndarray:
    """Rows with no unknown value, with each cell replaced by its group."""
    coarse = codes.copy()
    for site, own in enumerate(groups):
        if own.max() + 1 < len(own):
            coarse[:, site] = own[codes[:, site]]
    return coarse


def surveyed(rows: Rows, columns: Sequence[Column], random: np.random.Generator) -> Rows:
    """Enough of the rows, in coarse groups, to tell which columns go together.

    Unknown values are drawn at random, which weakens the ties but invents none.
    """
    chosen = random.permutation(len(rows.codes))[:_SURVEYED_ROWS]
    codes, weights = rows.codes[chosen], rows.weights[chosen]
    if rows.has_gaps:
        independent = tg.HiddenTree.independent([chances(column) for column in columns])
        codes = np.where(codes < 0, independent.sample(len(codes), random), codes)
    codes = grouped(codes, [column.groups(_SURVEYED_GROUPS) for column in columns])
    return Rows(codes, weights / weights.sum(), rows.observations * weights.sum())
