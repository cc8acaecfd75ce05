"""Pictures of a function that has far more points than there are pixels."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.features import features
from tngraph.algorithms.cross.grid import Grid
from tngraph.algorithms.cross.prediction import predict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_PIXELS = 1024
# A map that had more pixels than its axes would lose some, and a colour bar takes room too.
_MAP_SHARE, _MAP_PIXELS = 0.6, (32, 400)
_SAMPLES = {1: 8, 2: 2}  # in each pixel, by the number of variables
_DRAWN, _CLIMBERS = 1024, 1024


class _Extremes(NamedTuple):
    """One in each pixel."""

    cells: np.ndarray
    values: np.ndarray


def plot(grid: Grid, tree: tg.Tree, window: np.ndarray, axes: "Axes") -> None:
    """A curve passes through each pixel's least value and its greatest. A map has the one of them
    that is farther from the median, and its scale holds both."""
    room = np.clip(np.multiply(axes.get_window_extent().size, _MAP_SHARE), *_MAP_PIXELS).astype(int)
    pixels = _Pixels(grid, tree, window, [_CURVE_PIXELS] if len(window) == 1 else room.tolist())
    least, greatest = pixels.extremes()
    if len(window) == 1:
        cells, values = map(np.concatenate, zip(least, greatest, strict=True))
        cells, first = np.unique(cells, return_index=True)
        axes.plot(grid.origin + grid.steps * cells, values[first])
        return
    median = np.median([least.values, greatest.values])
    is_high = greatest.values - median >= median - least.values
    image = axes.imshow(
        np.where(is_high, greatest.values, least.values).reshape(pixels.shape).T,
        vmin=least.values.min(),
        vmax=greatest.values.max(),
        origin="lower",
        extent=tuple(window.ravel()),
        aspect="auto",
        interpolation="nearest",
    )
    axes.figure.colorbar(image, ax=axes)


class _Pixels:
    def __init__(self, grid: Grid, tree: tg.Tree, window: np.ndarray, most: list[int]) -> None:
        self.grid, self.tree = grid, tree
        self.low, self.high = grid.cells(*window)
        spans = (self.high - self.low + 1).tolist()
        self.shape = list(map(min, spans, most))
        self.edges = [
            low + np.arange(count + 1) * span // count
            for low, span, count in zip(self.low, spans, self.shape, strict=True)
        ]
        numbers = np.indices(self.shape).reshape(len(window), -1)
        pairs = list(zip(self.edges, numbers, strict=True))
        self.firsts = np.transpose([edges[own] for edges, own in pairs])
        self.lasts = np.transpose([edges[own + 1] - 1 for edges, own in pairs])
        self.width = int((self.lasts - self.firsts).max()) + 1

    def extremes(self) -> tuple[_Extremes, _Extremes]:
        """From points in every pixel and on the narrow features, and climbs from the best."""
        random, count = np.random.default_rng(0), _SAMPLES[len(self.shape)]
        inner = random.integers(self.firsts, self.lasts + 1, (count - 2, *self.firsts.shape))
        narrow = features(self.grid, self.tree, self.low, self.high, self.width, _DRAWN)
        cells = np.concatenate([self.firsts, self.lasts, *inner, narrow])
        values = self._values(cells)
        least, greatest = (self._best(cells, values, sign) for sign in (-1, 1))
        climbers = np.argsort(least.values - greatest.values)[:_CLIMBERS]
        self._climb(least, climbers, -1)
        self._climb(greatest, climbers, 1)
        return least, greatest

    def _values(self, cells: np.ndarray) -> np.ndarray:
        return np.asarray(predict(self.tree, self.grid.lattice.points(cells)).real)

    def _best(self, cells: np.ndarray, values: np.ndarray, sign: int) -> _Extremes:
        pairs = zip(self.edges, cells.T, strict=True)
        numbers = tuple(np.searchsorted(edges, places, "right") - 1 for edges, places in pairs)
        order = np.argsort(-sign * values)
        pixels = np.ravel_multi_index(numbers, self.shape)[order]
        best = order[np.unique(pixels, return_index=True)[1]]
        return _Extremes(cells[best], values[best])

    def _climb(self, found: _Extremes, pixels: np.ndarray, sign: int) -> None:
        """Within each pixel, by steps that halve."""
        axes = np.eye(len(self.shape), dtype=int)
        moves, everyone = np.concatenate([axes, -axes])[:, None], np.arange(len(pixels))
        for bit in reversed(range((self.width - 1).bit_length())):
            near = (found.cells[pixels] + 2**bit * moves).clip(
                self.firsts[pixels], self.lasts[pixels]
            )
            values = self._values(near.reshape(-1, len(axes))).reshape(near.shape[:2])
            best = (sign * values).argmax(0), everyone
            rises = sign * values[best] > sign * found.values[pixels]
            found.cells[pixels[rises]] = near[best][rises]
            found.values[pixels[rises]] = values[best][rises]
