"""How much evidence weighted rows are, and how a part of it is held out.

A table in which a row is repeated, and one in which it has that weight, merge to the same
observations in the same order. So they give the same model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.estimator import checked_weights

_MOST_COUNT, _MOST_DRAWN = 2**40, 2**20
_BY_CHANCE = 0.01  # the expected occurrences from which a row may well repeat
_COMMON_ROWS, _COMMON_SHARE = 100, 0.02
_RARE = 5  # observations of a row
FEW_ROWS = 100
"""So many distinct rows may be all that there are."""


class Observations(NamedTuple):
    rows: np.ndarray
    """Their numbers in the user's table."""
    weights: np.ndarray
    """Above zero, and in numbers of rows: their sum is the effective size of the sample."""
    counts: np.ndarray
    """How many separate observations each row is."""

    @classmethod
    def of(cls, sample_weight: tg.Array, rows: int, tabulated: bool = False) -> "Observations":
        """Whole weights count their rows, if some are small, as counts of real rows are; or if the
        rows are known to be `tabulated`. Others only say how much each row matters, as a survey's
        do, and their scale is free."""
        weights = checked_weights(sample_weight, rows)
        kept = np.flatnonzero(weights)
        weights = weights[kept]
        are_whole = weights.max() < _MOST_COUNT and not (weights % 1).any()
        has_rare_rows = weights.min() <= _RARE and weights.min() < weights.max()
        if are_whole and (has_rare_rows or tabulated):
            return cls(kept, weights, weights.astype(np.int64))
        weights = weights / weights.max()
        weights *= weights.sum() / (weights @ weights)  # Kish's effective sample size
        return cls(kept, weights, np.ones(len(kept), np.int64))

    @property
    def are_shares(self) -> bool:
        """Whether the weights differ, but are not counts."""
        return not np.array_equal(self.weights, self.counts)

    def dense(self, rows: int) -> np.ndarray:
        """The weight of each row of the user's table."""
        return np.bincount(self.rows, self.weights, rows)

    def merged(self, keys: np.ndarray) -> "Observations":
        """One for each distinct row of `keys`, which has a row for each of the user's."""
        keys = np.ascontiguousarray(keys[self.rows])
        whole = keys.view(np.dtype((np.void, keys.shape[1] * keys.itemsize))).ravel()
        _, first, places = np.unique(whole, return_index=True, return_inverse=True)
        counts = np.bincount(places, self.counts).astype(np.int64)
        # Many counts share a factor only if the table was copied, which is no new evidence.
        copies = np.gcd.reduce(counts) if len(counts) > FEW_ROWS else 1
        weights = np.bincount(places, self.weights) / copies
        return Observations(self.rows[first], weights, counts // copies)

    def without_copies(self, keys: np.ndarray) -> "Observations":
        """With one observation for each row that chance would not have repeated. Such a row was
        weighted or resampled, and its copies must not both train a model and vouch for it."""
        # Columns that depend on each other can make one row far commoner than chance would.
        is_common = self.counts > max(_COMMON_ROWS, _COMMON_SHARE * self.counts.sum())
        doubtful = np.flatnonzero((self.counts > 1) & ~is_common)
        if not len(doubtful) or len(doubtful) == len(self.rows) <= FEW_ROWS:
            return self
        # How often each would occur among the distinct rows, if the columns were independent.
        expected = np.full(len(doubtful), float(len(self.rows)))
        for column in keys.T:
            if expected.max() < _BY_CHANCE:
                break
            _, places, sharing = np.unique(
                column[self.rows], return_inverse=True, return_counts=True
            )
            expected *= sharing[places[doubtful]] / len(self.rows)
        counts = self.counts.copy()
        counts[doubtful[expected < _BY_CHANCE]] = 1
        effective_share = self.weights.sum() / (self.weights**2 / counts).sum()  # Kish's
        return Observations(self.rows, self.weights * effective_share, counts)

    def split(self, share: float, random: np.random.Generator) -> "Split":
        """With about that share held out, and at least one observation on each side."""
        total = int(self.counts.sum())
        if not 0 < share < 1 or total < 2:
            raise ValueError(
                f"cannot hold out a share {share} of {total} rows, with 1 sample a side"
            )
        size = min(max(round(share * total), 1), total - 1)
        return self._parted(_drawn(self.counts, size, random))

    def folds(self, count: int, random: np.random.Generator) -> Iterator["Split"]:
        """Each observation is held out once. There must be at least `count` of them."""
        left = self.counts
        for remaining in range(count, 0, -1):
            held = _drawn(left, int(left.sum()) // remaining, random)
            left = left - held
            yield self._parted(held)

    def _parted(self, held: np.ndarray) -> "Split":
        return Split(self._part(self.counts - held), self._part(held))

    def _part(self, counts: np.ndarray) -> "Observations":
        kept = counts > 0
        weights = self.weights * (counts / self.counts)
        return Observations(self.rows[kept], weights[kept], counts[kept])


class Split(NamedTuple):
    training: Observations
    held_out: Observations


def _drawn(counts: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """How many of each row are among `size` observations, drawn without replacement."""
    if size > _MOST_DRAWN:  # of so many, the exact number does not matter
        return random.binomial(counts, size / counts.sum())
    places = random.choice(int(counts.sum()), size, replace=False)
    return np.bincount(np.searchsorted(counts.cumsum(), places, "right"), minlength=len(counts))
