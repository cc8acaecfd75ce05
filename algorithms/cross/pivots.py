"""The message of cross methods: a few values of all the sites behind a leg."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tngraph.algorithms.cross.black_box import BlackBox


class Pivots(NamedTuple):
    """Parts of points, which are zero on all other sites, so that a sum joins them."""

    points: np.ndarray
    keys: np.ndarray
    sites: np.ndarray
    """A mask."""

    @classmethod
    def of(cls, box: BlackBox, points: np.ndarray, sites: np.ndarray) -> "Pivots":
        return cls(part := points * sites, box.keys(part), sites)

    @classmethod
    def leaf(cls, box: BlackBox, site: int) -> "Pivots":
        """Every value of one site."""
        return cls.of(box, np.arange(box.dims[site])[:, None], np.arange(len(box.dims)) == site)

    def take(self, rows: Any) -> "Pivots":
        return Pivots(self.points[rows], self.keys[rows], self.sites)

    def among(self, keys: set[int]) -> np.ndarray:
        """A mask."""
        return np.fromiter(map(keys.__contains__, self.keys.tolist()), bool, len(self.keys))

    def extended(self, other: "Pivots") -> "Pivots":
        """With those of the other that are new, at the end."""
        places = {key: at for at, key in enumerate(other.keys.tolist())}
        for key in places.keys() & self.keys.tolist():
            del places[key]
        new = other.take(list(places.values()))
        points, keys = np.concatenate([self.points, new.points]), np.append(self.keys, new.keys)
        return Pivots(points, keys, self.sites)


def product(parts: Sequence[Pivots]) -> Pivots:
    """Every choice of one from each, the last varying fastest."""

    def times(a: Pivots, b: Pivots) -> Pivots:
        points = (a.points[:, None] + b.points).reshape(-1, len(a.sites))
        return Pivots(points, (a.keys[:, None] + b.keys).ravel(), a.sites | b.sites)

    return reduce(times, parts)


def entries(box: BlackBox, rows: Pivots, columns: Pivots) -> np.ndarray:
    """The function at each row joined with each column."""
    width = len(columns.keys)

    def points(at: np.ndarray) -> Any:
        return rows.points.take(at // width, 0) + columns.points.take(at % width, 0)

    return box.at((rows.keys[:, None] + columns.keys).ravel(), points).reshape(-1, width)
