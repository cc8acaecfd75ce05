"""A column as a site: each of its values lies in one cell, and the cells are the site's states.

A value's probability is its cell's, times its share within the cell. A small reserved share goes
to values that training never had. Samples do not draw from it.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved

MISSING = -1
"""The code of a value that is missing, or of a category that training never had."""


class Encoded(NamedTuple):
    codes: np.ndarray
    missing: np.ndarray | None
    """Which values are missing, or None if none is."""
    log_shares: np.ndarray | float
    """The log-probability or log-density of each value within its cell; 0 if it is missing."""


class Range(NamedTuple):
    """Of values as the user has them. An end that is None is open."""

    start: object
    stop: object
    holds_start: bool = True
    holds_stop: bool = True


@dataclass(eq=False)
class Column(Saved):
    name: Hashable
    dtype: str
    """The name of the user's dtype."""
    counts: np.ndarray = field(repr=False)
    """The training rows in each cell."""

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def continuous(self) -> bool:
        """Whether some cells are ranges of numbers."""
        return False

    @property
    def states(self) -> np.ndarray:
        """A value for each cell, as the user has them."""
        return self.decode(np.arange(self.size))

    @property
    def reserved_share(self) -> float:
        """The probability of a value unlike those of training."""
        raise NotImplementedError

    def reserving(self, factor: float) -> Self:
        """With that probability multiplied by this."""
        own = self._fields()
        return type(self)(**{**own, "reserved": factor * own["reserved"]})

    def novel(self, column: tg.Array) -> int:
        """How many of these values are such."""
        raise NotImplementedError

    def encode(self, column: tg.Array, shares: bool = False) -> Encoded:
        """`log_shares` are worked out only with `shares`."""
        raise NotImplementedError

    def decode(self, codes: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """A value drawn from each cell, or without `random` its most typical, for the user."""
        return self.shown(self.drawn(codes, random))

    def drawn(self, codes: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """The same as plain numbers: a category's place among the values, or a time's seconds."""
        raise NotImplementedError

    def plain(self, column: tg.Array) -> np.ndarray:
        """The user's values as such numbers. An unknown category is an error."""
        raise NotImplementedError

    def shown(self, plain: np.ndarray) -> np.ndarray:
        """Such numbers as the user's values."""
        raise NotImplementedError

    def groups(self, most: int) -> np.ndarray:
        """For each cell, one of about `most` coarser ones, for what is too costly on them all."""
        raise NotImplementedError


def novelty(counts: np.ndarray) -> np.ndarray:
    """The rows' worth of unseen values that a value with this count suggests. As in Good and
    Turing's estimate, it is the rare values that tell of more to come."""
    return np.asarray(0.5 / np.maximum(counts, 1))


def code_dtype(size: int) -> np.dtype[np.signedinteger]:
    return np.min_scalar_type(-size - 1)
