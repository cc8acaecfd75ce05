"""Functions on quantics grids, and the check that a result keeps its promise."""

import numpy as np

from tngraph.algorithms import Quantics

LAYOUTS = ["auto", "interleaved", "fused", "branches"]
_ROUNDING = 2e-13  # of a closed form, and of evaluating a tree


def bell(x):
    return np.exp(-np.pi * x * x)


def learn(f, bounds=(0, 1), bits=30, layout="auto", midpoints=False, **options):
    return Quantics(bounds, bits, layout, midpoints=midpoints).interpolate(f, **options)


def probes(grid, near=None, count=600):
    """Coordinates of points: anywhere, and at every distance from the bounds and from a place."""
    random, size = np.random.default_rng(0), 2**grid.bits
    shape = count, len(grid.bounds)
    distances = (2 ** random.uniform(0, grid.bits - 1, shape)).astype(np.int64) - 1
    offsets = np.where(random.random(shape) < 0.5, distances, -1 - distances)
    cells = [random.integers(size, size=shape), offsets]
    if near is not None:
        cells.append(grid.cells(*np.ravel(near)) + offsets)
    return (grid.origin + grid.steps * (np.vstack(cells) % size)).T


def assert_right(found, exact, accuracy, near=None):
    """Within its own `error`, which is within this share of the largest value."""
    at = probes(found.grid, near)
    expected = exact(*at)
    largest = abs(expected).max()
    assert abs(found(*at) - expected).max() <= found.error + _ROUNDING * largest
    assert found.error <= accuracy * largest
