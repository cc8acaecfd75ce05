"""A column as a row of states, among which each value has a place.

Numbers lie between knots. A category is a state. Then come a state for missing values, if training
had some, and one for whatever else is unknown.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.linalg import lookups

MOST_CATEGORIES = 256
"""Past that, the rarest share a state, unless they repeat and the axis is fine."""
_MOST_CODES, _LEAST_REPEATS = 32, 3  # values of a column, and rows of a value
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
    detail: float = 0.0
    """The share of a target's variance that its states explain, and a coarse curve does not."""

    @classmethod
    def learn(cls, column: Column, rows: float, most_knots: int, is_fine: bool) -> Self:
        """`rows` is the weight of all the training rows. If it `is_fine`, each category that
        repeats gets a state, and each of a few numbers that repeat a knot: they may be codes."""
        knots, states = np.zeros(0), np.zeros(0, int)
        if isinstance(column, Numbers):
            are_few = column.size <= min(_MOST_CODES, rows / _LEAST_REPEATS)
            are_codes = is_fine and are_few and not column.continuous
            knots = _knots(column, column.size if are_codes else most_knots)
            counts = _counts(knots, column.centres, column.counts)
        else:
            repeated = int((column.counts >= _LEAST_REPEATS).sum()) if is_fine else 0
            states = column.groups(max(repeated + 1, MOST_CATEGORIES))
            counts = np.bincount(states, column.counts)
        missing = len(counts)
        if (absent := rows - counts.sum()) > _LEAST_MISSING * rows:
            counts = np.append(counts, absent)
        return cls(knots, states, counts / counts.sum(), missing)

    def with_knots(self, more: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Self:
        """For a column of numbers, whose training rows have these values and weights."""
        if len(more) > len(self.knots):  # they replace all but the ends, or some would nearly meet
            knots = np.union1d(self.knots[[0, 1, -2, -1]], more)
        else:
            knots = self.knots
        present = ~np.isnan(values)
        counts = _counts(knots, values[present], weights[present])
        absent = self.shares[self.missing :]
        shares = np.append(counts * ((1 - absent.sum()) / counts.sum()), absent)
        return replace(self, knots=knots, shares=shares, missing=len(knots))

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


def _counts(knots: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight on each knot, of values that each share theirs between two."""
    places = np.empty(len(values), np.float32)
    lookups.locate(values, knots, 0, places)
    lower, parts = np.divmod(places.astype(float), 1)
    counts = np.bincount(lower.astype(int), weights * (1 - parts), len(knots))
    counts[1:] += np.bincount(lower.astype(int), weights * parts, len(knots))[:-1]
    return counts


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
