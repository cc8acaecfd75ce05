"""Split steps of a wave function, on the few points that resolve it."""

from functools import reduce

import numpy as np

from tngraph.algorithms.calculus.bands import frequencies, values_of
from tngraph.algorithms.calculus.spectra import Torus
from tngraph.algorithms.splittings import S6

_KICKS, _DRIFTS = S6.outer, S6.inner  # a step begins and ends with the potential
STAGES = len(_DRIFTS)


def propagated(
    torus: Torus,
    modes: np.ndarray,
    potential: np.ndarray | None,
    time: float,
    steps: int,
    mass: float,
) -> np.ndarray:
    """A band of modes, after this time. The potential is given at as many points of the torus."""
    from scipy import fft

    size = len(modes)
    squares = (frequencies(size) * torus.wavenumbers[:, None]) ** 2
    energies = reduce(np.add.outer, squares / (2 * mass))
    if potential is None:
        return np.asarray(modes * np.exp(-1j * time * energies))

    # Between walls the function is odd, so its sine series needs only the points inside them.
    inside = (slice(None) if torus.periodic else slice(1, size // 2),) * modes.ndim
    forward, backward = (fft.fftn, fft.ifftn) if torus.periodic else (fft.dstn, fft.idstn)
    options = {"overwrite_x": True} | ({} if torus.periodic else {"type": 1})
    wave = values_of(modes)[inside]
    with np.errstate(all="ignore"):  # long steps in an absorbing potential overflow, and then fail
        kicks = [np.exp(-1j * time / steps * share * potential[inside]) for share in _KICKS]
        drifts = [np.exp(-1j * time / steps * share * energies[inside]) for share in _DRIFTS]
        for _ in range(steps):
            for kick, drift in zip(kicks, drifts, strict=False):
                wave *= kick
                wave = forward(wave, **options)
                wave *= drift
                wave = backward(wave, **options)
            wave *= kicks[-1]
        for axis in () if torus.periodic else torus.axes:
            wall = np.zeros_like(wave.take([0], axis))
            wave = np.concatenate([wall, wave, wall, -np.flip(wave, axis)], axis)
        return np.fft.fftn(wave, norm="forward")
