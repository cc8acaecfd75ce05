"""A distribution over the lengths of strings."""

from collections.abc import Iterable

import numpy as np
from scipy.special import logsumexp

from tngraph.algorithms.saving import Saved

_MOST_SMOOTHING = 0.03  # which bounds the distance from the data's lengths, in total variation


class Lengths(Saved):
    """The lengths in `seen` have the `shares`. With the chance `smoothing`, a length is replaced
    by a geometric one whose mean is one greater, so that every length is possible."""

    def __init__(self, seen: Iterable[int], shares: Iterable[float], smoothing: float) -> None:
        self.seen, self.shares, self.smoothing = np.array(seen), np.array(shares), smoothing

    @classmethod
    def fitted(cls, lengths: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> "Lengths":
        """The smoothing is the chance that a string, held out, has a length that no other has."""
        seen, places = np.unique(lengths, return_inverse=True)
        shares = np.bincount(places, weights) / weights.sum()
        is_lone = np.bincount(places, counts) == 1
        unseen = max(float(shares[is_lone].sum()), 0.1 / int(counts.sum()))
        return cls(seen, shares, min(unseen, _MOST_SMOOTHING))

    def log_probabilities(self, lengths: np.ndarray) -> np.ndarray:
        """Of each length."""
        asked, places = np.unique(lengths, return_inverse=True)
        logs = np.full(len(asked), -np.inf)
        for mean, share in zip(self.seen + 1, self.shares, strict=True):
            geometric = -np.log1p(mean) - asked * np.log1p(1 / mean)
            logs = np.logaddexp(logs, np.log(self.smoothing * share) + geometric)
        _, here, there = np.intersect1d(asked, self.seen, return_indices=True)
        logs[here] = np.logaddexp(logs[here], np.log((1 - self.smoothing) * self.shares[there]))
        return np.asarray(logs[places])

    def log_tail(self, least: int) -> float:
        """Of the chance of a length >= least."""
        return float(logsumexp(self._tails(least)))

    def sample(self, count: int, random: np.random.Generator, least: int = 0) -> np.ndarray:
        """Lengths, given that they are >= least."""
        chances = np.exp(self._tails(least) - self.log_tail(least))
        parts = random.choice(chances.size, count, p=chances.ravel() / chances.sum())
        smoothed, places = np.divmod(parts, len(self.seen))
        # A geometric length has no memory, so its tail is the same law, moved.
        geometric = least + random.geometric(1 / (self.seen[places] + 2)) - 1
        return np.where(smoothed, geometric, self.seen[places])

    def _tails(self, least: int) -> np.ndarray:
        """The log-chance of a length >= least from each seen length: as it is, and smoothed."""
        kept = np.where(self.seen >= least, np.log1p(-self.smoothing), -np.inf)
        smoothed = np.log(self.smoothing) - least * np.log1p(1 / (self.seen + 1))
        return np.asarray(np.log(self.shares) + np.stack([kept, smoothed]))
