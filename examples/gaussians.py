"""Sums of Gaussians, learned on a billion points with a step, and on a trillion in the plane."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from tngraph.algorithms import Quantics


def line(seed):
    random = np.random.default_rng(seed)
    places, heights = random.random(40), random.uniform(-1, 1, 40)
    widths = np.exp(random.uniform(np.log(1e-3), np.log(5e-2), 40))

    def f(x):
        exponents = (((x[:, None] - places) / widths) ** 2 / -2).clip(-200)  # denormals are slow
        return np.exp(exponents) @ heights + (x > 0.4)

    return f


def plane(seed, count=50):
    random = np.random.default_rng(seed)
    (across, down), heights = random.random((2, count)), random.uniform(-1, 1, count)
    widths = np.exp(random.uniform(np.log(1e-2), np.log(1e-1), count))

    def f(x, y):
        squares = (x[:, None] - across) ** 2 + (y[:, None] - down) ** 2
        return np.exp((squares / (-2 * widths**2)).clip(-200)) @ heights

    return f


def worst_error(f, learned, count):
    """On random points of the grid, and on those beside 0.4."""
    grid = learned.grid
    places = np.random.default_rng(1).integers(2**grid.bits, size=(len(grid.bounds), count))
    places[0, :200] = int(0.4 * 2**grid.bits) + np.arange(-100, 100)
    parts = np.array_split(places / 2**grid.bits, 20, axis=1)
    return max(abs(learned(*at) - f(*at)).max() for at in parts)


def searched(f, sign):
    """The least of sign * f, by a dense search that is then refined."""
    x, y = np.indices((300, 300)).reshape(2, -1) / 300
    starts = np.c_[x, y][np.argsort(sign * f(x, y))[:20]]
    box = [(0, 1 - 2.0**-20)] * 2
    found = (minimize(lambda p: sign * f(*p[:, None])[0], p, bounds=box, tol=1e-14) for p in starts)
    return sign * min(result.fun for result in found)


if __name__ == "__main__":
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for f, grid, tol, axes in (
        (line(0), Quantics((0, 1), 30), 1e-10, left),
        (plane(0), Quantics([(0, 1)] * 2, 20), 1e-7, right),
    ):
        learned = grid.interpolate(f, tol)
        error = worst_error(f, learned, 20_000)
        print(f"{learned.cross.evaluations:,} evaluations, error {error:.1e}: {learned.tree}")
        assert error < 10 * tol
        learned.plot(axes)
    for found, sign, mark in zip(learned.extremes(), (1, -1), "v^", strict=True):
        print(f"{found.value:.7f} at {found.point}; a dense search gives {searched(f, sign):.7f}")
        assert abs(found.value - searched(f, sign)) < 1e-6
        right.plot(*found.point, mark, color="red")
    figure.savefig("gaussians.png", dpi=90)
