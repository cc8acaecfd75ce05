"""A potential, as a band of modes sees it."""

from functools import reduce
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.bands import band, frequencies, values_of
from tngraph.algorithms.calculus.digits import to_digits
from tngraph.algorithms.calculus.filters import multiplied
from tngraph.algorithms.calculus.sampling import along_each_axis
from tngraph.algorithms.calculus.spectra import Torus
from tngraph.algorithms.cross.fourier import TRANSFORM_TOL
from tngraph.algorithms.cross.sampled import Sampled

_FILTER_ORDER, _FILTER_DEPTH = 16, 36  # it is flat for the low modes, and ends at rounding


class Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray


class Potential:
    def __init__(self, f: Sampled, torus: Torus) -> None:
        tree = to_digits(f)
        even = torus.mirrored(tree, odd=False)
        square = multiplied(even, even.conj(), TRANSFORM_TOL)
        self.error, self._torus = f.error, torus
        self._spectra = torus.spectrum(even), torus.spectrum(square)
        self._known: dict[int, Moments] = {}
        self._unresolved = [
            torus.spectrum(torus.mirrored(part, odd=False))
            for part in along_each_axis(f, tree, torus.periodic)
        ]

    def local(self, size: int) -> Moments:
        """Around so many points along each variable. Unlike plain samples, these miss no narrow
        barrier; and unlike a plain cut of the spectrum, they do not ring far from a jump."""
        if size not in self._known:
            mean, square = (self._smoothed(spectrum, size) for spectrum in self._spectra)
            self._known[size] = Moments(mean, abs(square - abs(mean) ** 2))
        return self._known[size]

    def perturbed(self, size: int) -> np.ndarray | None:
        """The local mean, as far off as sampling may have left it. None if it has no jumps."""
        parts = [self._smoothed(spectrum, size) for spectrum in self._unresolved]
        return sum(parts, self.local(size).mean) if parts else None

    def _smoothed(self, spectrum: tg.Tree, size: int) -> np.ndarray:
        window = np.exp(-_FILTER_DEPTH * (frequencies(size) / (size / 2)) ** _FILTER_ORDER)
        window = reduce(np.multiply.outer, [window] * len(self._torus.axes))
        return values_of(band(self._torus, spectrum, size) * window)
