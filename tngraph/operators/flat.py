"""An operator's terms as arrays, for work on all of them at once."""

from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

Factors = frozenset[tuple[int, int]]
"""A product, as pairs of a site's number and a matrix's."""


class Flat(NamedTuple):
    """A weight for each term. The others have an entry for each factor, sorted by term and then
    by the site's number. The arrays are shared, and must not be changed."""

    weights: np.ndarray
    term: np.ndarray
    site: np.ndarray
    matrix: np.ndarray

    def lengths(self) -> np.ndarray:
        """How many factors each term has."""
        return np.bincount(self.term, minlength=len(self.weights))

    def where(self, kept: np.ndarray) -> "Flat":
        """The terms that a mask keeps."""
        if kept.all():
            return self
        factors, numbers = kept[self.term], np.cumsum(kept) - 1
        term = numbers[self.term[factors]]
        return Flat(self.weights[kept], term, self.site[factors], self.matrix[factors])

    def shifted(self, constant: complex) -> "Flat":
        """With a constant added."""
        found = np.flatnonzero(self.lengths() == 0)
        weights = self.weights.copy() if len(found) else np.append(self.weights, 0)
        at = found[0] if len(found) else -1
        weights[at] = complex(weights[at]) + constant
        return self._replace(weights=weights)

    def terms(self) -> dict[Factors, complex]:
        pairs = list(zip(self.site.tolist(), self.matrix.tolist(), strict=True))
        bounds = pairwise([0, *np.cumsum(self.lengths()).tolist()])
        products = [frozenset(pairs[start:end]) for start, end in bounds]
        return dict(zip(products, self.weights.tolist(), strict=True))


def flattened(terms: dict[Factors, complex]) -> Flat:
    weights = np.fromiter(terms.values(), complex, len(terms))
    term = np.arange(len(terms)).repeat(np.fromiter(map(len, terms), np.int64, len(terms)))
    numbers = np.fromiter(
        chain.from_iterable(map(chain.from_iterable, map(sorted, terms))), np.int64
    )
    return Flat(weights, term, numbers[::2].copy(), numbers[1::2].copy())


def by_runs(operation: np.ufunc, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The sum or product of each run of the last axis. A run may be empty."""
    result = np.full((*values.shape[:-1], len(lengths)), operation.identity, values.dtype)
    held = np.flatnonzero(lengths)
    if len(held):
        result[..., held] = operation.reduceat(values, (np.cumsum(lengths) - lengths)[held], -1)
    return result


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these starts and lengths, end to end."""
    offsets = starts - np.cumsum(lengths) + lengths
    return np.asarray(np.arange(lengths.sum()) + offsets.repeat(lengths))
