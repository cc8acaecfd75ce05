"""An evolution strategy that learns the shape of a valley, and follows it as it curves.

It is the matrix adaptation form of CMA-ES (Beyer and Sendhoff, 2017), with its usual rates. It
only compares values, so kinks and forbidden regions do not mislead it.
"""

import math

import numpy as np

from tngraph.algorithms.cross.objective import Objective

_FINEST = 0.3  # of the grid's step: a narrower cloud only repeats its points
_FLAT = 1e-13  # a relative spread of values that is only rounding
_PATIENCE = 30  # generations with no progress, and as many again for each variable per point


def evolve(
    objective: Objective,
    start: np.ndarray,
    spread: float,
    population: int,
    random: np.random.Generator,
) -> None:
    """Move a cloud of points from a position until it has shrunk or stalled.

    `spread` is its first standard deviation, as a share of each variable's range.
    """
    sizes, count = objective.sizes, len(start)
    weights = math.log((population + 1) / 2) - np.log(np.arange(1, population // 2 + 1))
    weights /= weights.sum()
    parents = 1 / (weights @ weights)  # in effect
    path_rate = (parents + 2) / (parents + count + 5)
    rank_one_rate = 2 / ((count + 1.3) ** 2 + parents)
    rank_mu_rate = 2 * (parents - 2 + 1 / parents) / ((count + 2) ** 2 + parents)
    rank_mu_rate = min(rank_mu_rate, 1 - rank_one_rate)
    patience = _PATIENCE * (1 + count / population)

    centre, shape, path = start + 0.5, np.diag(spread * sizes), np.zeros(count)
    least, stalled = math.inf, 0
    while stalled < patience and abs(shape).max() > _FINEST:
        draws = random.standard_normal((population, count))
        values = objective(_mirrored(centre + draws @ shape.T, sizes))
        order = np.argsort(values)[: len(weights)]
        best, median = values[order[[0, -1]]].tolist()
        stalled = 0 if median < least else stalled + 1
        least = min(least, median)
        if best == math.inf:
            shape /= 2
            continue
        if median - best <= _FLAT * abs(best):
            break
        # A point that is not allowed says nothing of where to go.
        shares = weights * (values[order] < math.inf)
        shares /= shares.sum()
        chosen = draws[order]
        step = shares @ chosen
        centre = centre + shape @ step
        path_gain = math.sqrt(path_rate * (2 - path_rate) / (shares @ shares))
        path = (1 - path_rate) * path + path_gain * step
        # Stretch the cloud along the path and the chosen draws. Widen it if the path is long.
        stretch = rank_one_rate * np.outer(path, path) + rank_mu_rate * (chosen.T * shares) @ chosen
        shape = shape * (1 - (rank_one_rate + rank_mu_rate) / 2) + shape @ stretch / 2
        shape *= np.exp(np.minimum(path_rate / 2 * (path @ path / count - 1), 1))


def _mirrored(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions of places, with the grid's bounds as mirrors."""
    positions = np.floor(places % (2 * sizes)).astype(int)
    return np.asarray(np.minimum(positions, 2 * sizes - 1 - positions)).clip(0)
