"""A column as a row of states, among which each value has a place.

Numbers lie between knots. A category is a state. Then come a state for missing values, if training
had some, and one for whatever else is unknown.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.linalg import lookups

MOST_CATEGORIES = 256
"""Past that, the rarest share a state."""
_LEAST_MISSING = 1e-9  # of the rows: less is rounding


@dataclass(eq=False)
class Axis(Saved):
    knots: np.ndarray
    """Rising numbers; none for categories."""
    states: np.ndarray
    """For categories, the state of each of the column's cells."""
    shares: np.ndarray
    """Of the training rows, in each state but the unknown one."""
    missing: int
    """The state of a missing value."""

    @classmethod
    def learn(cls, column: Column, rows: float, most_knots: int) -> Self:
        """`rows` is the weight of all the training rows."""
        knots, states = np.zeros(0), np.zeros(0, int)
        if isinstance(column, Numbers):
            knots = _knots(column, most_knots)
            places = np.empty(column.size, np.float32)
            lookups.locate(column.centres, knots, 0, places)
            lower, parts = np.divmod(places.astype(float), 1)
            counts = np.bincount(lower.astype(int), column.counts * (1 - parts), len(knots))
            counts[1:] += np.bincount(lower.astype(int), column.counts * parts, len(knots))[:-1]
        else:
            states = column.groups(MOST_CATEGORIES)
            counts = np.bincount(states, column.counts)
        missing = len(counts)
        if (absent := rows - counts.sum()) > _LEAST_MISSING * rows:
            counts = np.append(counts, absent)
        return cls(knots, states, counts / counts.sum(), missing)

    @property
    def unknown(self) -> int:
        return len(self.shares)

    def locate(self, column: Column, values: tg.Array, places: np.ndarray) -> None:
        """Fill `places` with those of the user's values."""
        if isinstance(column, Numbers):
            lookups.locate(column.numbers(values), self.knots, self.missing, places)
            return
        codes, missing, _ = column.encode(values)
        places[:] = np.append(self.states, self.unknown).astype(np.float32).take(codes)
        if missing is not None:
            places[missing] = self.missing


def _knots(column: Numbers, most: int) -> np.ndarray:
    """At evenly chosen cells, at each spike and beside it, and one far out on each side."""
    chosen = np.zeros(column.size, bool)
    chosen[np.linspace(0, column.size - 1, most).round().astype(int)] = True
    if column.continuous:
        spikes = column.low == column.high
        chosen |= np.convolve(spikes, np.ones(3))[1:-1] > 0
    inner = column.centres[chosen].clip(column.least, column.most)
    inner[[0, -1]] = column.least, column.most
    span = column.most - column.least or abs(column.most) or 1.0
    return np.unique([column.least - span / 2, *inner, column.most + span / 2])
