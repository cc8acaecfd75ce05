"""The search for points at which a tree misses its function."""

from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BlackBox, BudgetSpent, Function

_CLIMBERS, _MOST_STEPS, _MOST_CHANGES = 4, 12, 256


class Misses(NamedTuple):
    """The worst first."""

    points: np.ndarray
    errors: np.ndarray


def misses(
    box: BlackBox, tree: tg.Tree, points: np.ndarray, atol: float, random: np.random.Generator
) -> Misses:
    """The errors at these points, and if all are within `atol`, at those that climbs lead to."""

    def error(points: np.ndarray) -> np.ndarray:
        return np.asarray(abs(box(points) - tree.evaluate(points)))

    errors = error(points)
    if errors.max() <= atol and len(points) < box.size:
        sizes = abs(box(points))
        # A value too faint to count may be the tail of a peak that no point has met.
        faint = random.permutation(np.flatnonzero((sizes > 0) & (sizes <= atol)))
        worst = points[np.argsort(-errors)[: _CLIMBERS // 2]]
        peaks = _climb(box, lambda at: abs(box(at)), points[faint[: 4 * _CLIMBERS]], atol, random)
        tops = np.concatenate([peaks, _climb(box, error, worst, atol, random)])
        points, errors = np.concatenate([points, tops]), np.append(errors, error(tops))
    order = np.argsort(-errors)
    return Misses(points[order], errors[order])


def _climb(
    box: BlackBox, height: Function, points: np.ndarray, enough: float, random: np.random.Generator
) -> np.ndarray:
    """Change one site at a time, for as long as that doubles the height."""
    dims, points = np.array(box.dims), points.copy()
    sites = np.repeat(np.arange(len(dims)), np.minimum(dims - 1, 4))
    heights, going = height(points), np.arange(len(points) * bool(len(sites)))
    for _ in range(_MOST_STEPS):
        if not len(going):
            break
        changed = random.permutation(sites)[:_MOST_CHANGES]
        near, steps = points[going, None].repeat(len(changed), 1), np.arange(len(changed))
        shifts = random.integers(1, dims[changed])
        near[:, steps, changed] = (near[:, steps, changed] + shifts) % dims[changed]
        try:
            found = height(near.reshape(-1, len(dims))).reshape(near.shape[:2])
        except BudgetSpent:
            break
        best, before = found.max(1), heights[going]
        rising = best > before
        points[going[rising]] = near[rising, found.argmax(1)[rising]]
        heights[going] = np.maximum(best, before)
        going = going[(best > 2 * before) & (best < 1e3 * enough)]
    return points
