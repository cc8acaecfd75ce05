"""Where to look for an integrand's mass, before anything is known about it.

Features gather at landmarks, which are the finite bounds and zero, and they may have any scale.
"""

import numpy as np

from tngraph.algorithms.cross.integrand import Integrand
from tngraph.algorithms.cross.panels import inside

DECADES = 12
"""Of distance from a landmark: below a finite range, or either side of 1."""
_MODERATE = 2  # decades either side of 1
_EXTREME = 4  # times as many, in every other search, for as long as nothing is found
_SCOUTS, _SCOUTS_IF_INFINITE, _MOST_SCOUTED_ENTRIES = 256, 4096, 2**22


def scan(
    low: float, high: float, count: int, depth: int, random: np.random.Generator
) -> np.ndarray:
    """About `count` sorted coordinates: half spread evenly, and half geometrically.

    They come within `depth` decades of each landmark.
    """
    landmarks = [mark for mark in (low, high) if np.isfinite(mark)] + [0.0] * (low < 0 < high)
    rays = [(mark, bound) for mark in landmarks for bound in (low, high) if bound != mark]
    finite = np.isfinite(high - low)
    parts = [low + (high - low) * _stratified(count // 2, random)] if finite else []
    for mark, bound in rays:
        shares = _stratified(count // ((1 + finite) * len(rays)), random)
        if np.isfinite(bound):
            parts.append(mark + (bound - mark) * 10 ** (-depth * shares))
        else:
            parts.append(mark + np.sign(bound) * 10 ** (DECADES - (DECADES + depth) * shares))
    return np.unique(inside(np.concatenate(parts), low, high))


def _stratified(count: int, random: np.random.Generator) -> np.ndarray:
    return (np.arange(count) + random.random()) / max(count, 1)


def heavy_points(f: Integrand, count: int, random: np.random.Generator) -> np.ndarray:
    """Up to `count` points near much of the mass, or none if `f` is zero wherever it was tried."""
    size, decades = _SCOUTS_IF_INFINITE if np.isinf(f.bounds).any() else _SCOUTS, DECADES
    while True:
        affordable = max(f.room // 8, 1)
        points, log_volumes = _scouts(f.bounds, int(min(size, affordable)), decades, random)
        values = abs(f(points, probing=True))
        found = np.flatnonzero(values > 0)
        if len(found) or 2 * points.size > _MOST_SCOUTED_ENTRIES or size >= affordable:
            log_masses = np.log(values[found]) + log_volumes[found]
            return np.asarray(points[found[np.argsort(-log_masses)[:count]]])
        size, decades = 2 * size, DECADES * _EXTREME if decades == DECADES else DECADES


def _scouts(
    bounds: np.ndarray, count: int, decades: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each is drawn from its own box around a landmark. Also the logarithm of that box's volume."""
    low, high = bounds.T
    zero = np.clip(0, low, high)
    landmarks = np.array([zero, *np.where(np.isfinite(bounds.T), bounds.T, zero)])
    centres = landmarks[random.integers(len(landmarks), size=count)]
    # Half of the boxes span all finite ranges, and have a moderate scale on the others.
    shares = random.random((count, 1))
    ordinary = np.arange(count)[:, None] % 2 == 0
    below = np.where(ordinary, 1, 10 ** (-decades * shares))
    around = 10 ** (np.where(ordinary, _MODERATE, decades) * (2 * shares - 1))
    radii = np.where(np.isfinite(high - low), (high - low) * below, around)
    first, last = np.maximum(centres - radii, low), np.minimum(centres + radii, high)
    places = random.random(first.shape)
    places[2::5] = places[2::5, :1]  # on the diagonal, for functions that treat all variables alike
    return inside(first + (last - first) * places, low, high), np.log(radii).sum(1)
