"""A linear guess at missing continuous values, which sharpens the model's own.

A model sees a column only as finely as its cells and states allow. That loses accuracy where
columns are nearly proportional, above all in their tails. There a regression is at its best.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tngraph.algorithms.magnitudes import binary_scale
from tngraph.algorithms.saving import Saved

_MOST_COLUMNS, _MOST_ROWS, _ROWS_PER_COLUMN = 100, 10_000, 20
_STEPS, _RIDGE = 15, 1e-9
_BLOCK_ENTRIES = 2**21


class Guess(NamedTuple):
    """Of values, in the units of their columns."""

    means: np.ndarray
    deviations: np.ndarray


class _Gaps(NamedTuple):
    """Of rows with equally many: their numbers, the columns of each, and those gaps' covariance."""

    rows: np.ndarray
    columns: np.ndarray
    covariances: np.ndarray


@dataclass(eq=False)
class Gaussian(Saved):
    """Of the continuous columns, each divided by its unit."""

    units: np.ndarray
    means: np.ndarray
    covariance: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, weights: np.ndarray) -> Self | None:
        """By expectation maximisation. None, if the rows are too few or the columns too many."""
        kept = np.flatnonzero(weights)
        kept = kept[:: len(kept) // _MOST_ROWS + 1]
        values, weights = values[kept], weights[kept] / weights[kept].sum()
        columns, known = values.shape[1], ~np.isnan(values)
        if not 1 < columns <= _MOST_COLUMNS or known.sum(0).min() < _ROWS_PER_COLUMN * columns:
            return None
        units = binary_scale(np.nan_to_num(values), 0)
        means, deviations = np.nanmean(values / units, 0), np.nanstd(values / units, 0)
        deviations = np.where(deviations > 0, deviations, 1)
        model = cls(units * deviations, means / deviations, np.eye(columns))
        for _ in range(1 if known.all() else _STEPS):
            filled, doubt = values / model.units, np.zeros((columns, columns))
            for rows, places, covariances in model._fill(filled):
                pairs = places[:, :, None], places[:, None]
                np.add.at(doubt, pairs, covariances * weights[rows, None, None])
            model.means = weights @ filled
            filled -= model.means
            model.covariance = (filled.T * weights) @ filled + doubt + _RIDGE * np.eye(columns)
        return model

    def guess(self, values: np.ndarray) -> Guess:
        """For each NaN, given its row's other values. Where those explain little of a column, the
        deviation is raised, since a model that also sees the categories then knows more."""
        filled, variances = values / self.units, np.zeros(values.shape)
        for rows, places, covariances in self._fill(filled):
            variances[rows[:, None], places] = covariances.diagonal(0, 1, 2)
        explained = (1 - variances / self.covariance.diagonal()).clip(1e-3)
        return Guess(filled * self.units, np.sqrt(variances.clip(0)) / explained**2 * self.units)

    def _fill(self, scaled: np.ndarray) -> Iterator[_Gaps]:
        """Put the conditional means in place of the NaNs, and give their covariances."""
        missing, precision = np.isnan(scaled), np.linalg.inv(self.covariance)
        pulls = np.where(missing, 0, scaled - self.means) @ precision
        counts = missing.sum(1)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, len(alike) * count**2 // _BLOCK_ENTRIES + 1):
                places = np.nonzero(missing[rows])[1].reshape(-1, count)
                covariances = np.linalg.inv(precision[places[:, :, None], places[:, None]])
                shifts = (covariances @ pulls[rows[:, None], places, None])[..., 0]
                scaled[rows[:, None], places] = self.means[places] - shifts
                yield _Gaps(rows, places, covariances)


def combined(first: Guess, second: Guess) -> np.ndarray:
    """The means, weighted by their precisions."""
    share = (first.deviations / np.hypot(first.deviations, second.deviations).clip(1e-300)) ** 2
    return np.asarray(first.means + share * (second.means - first.means))
