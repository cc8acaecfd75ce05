"""Schroedinger's equation, by split steps on the scales that resolve the wave function."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.bands import band, band_limited, resized, spectrum_of, values_of
from tngraph.algorithms.calculus.digits import from_digits, to_digits
from tngraph.algorithms.calculus.potentials import Potential
from tngraph.algorithms.calculus.spectra import Torus, is_periodic, on_branches
from tngraph.algorithms.calculus.split_steps import STAGES, propagated
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.arithmetic import distance
from tngraph.algorithms.cross.quantics import GridFunction
from tngraph.algorithms.cross.sampled import TOL, require_accuracy, require_function

_AIM = 1e-7  # the relative error that is sought, for as long as that is cheap
_LEAST_BITS, _MOST_POINT_BITS = 4, 22  # of a band along each variable; of all its modes
_FIRST_STEPS = 4
_CHEAP_WORK, _MOST_WORK = 2e7, 4e8  # of one run, in points times stages
_STAGE_WORK = 4000  # that a stage costs on any number of points
_SAFETY = 2  # times what is seen of an error
_BAND_SAFETY = 4  # the same for a narrower band, whose error may be only a third larger
_GROSS = 0.1  # a relative error of the steps that hides the band's
_ROUNDING = 1e-3  # of the error, to which the result is compressed in the 2-norm


class _Resolution(NamedTuple):
    size: int
    """Of the band: a power of two, or three times one."""
    steps: int

    def wider(self) -> "_Resolution":
        return self._replace(size=self.size * 3 // 2 if self.size % 3 else self.size * 4 // 3)

    def narrower(self) -> "_Resolution":
        return self._replace(size=self.wider().size // 2)


@tg.Iterations.interruptible()
@tg.serial_blas
def schroedinger(
    start: GridFunction,
    time: float,
    potential: GridFunction | Callable[..., Any] | None = None,
    boundary: str = "fixed",
    mass: float = 1.0,
    tol: float = TOL,
) -> GridFunction:
    """The psi at this time, where i dpsi/dt is the potential times psi, less the Laplacian of psi
    over twice the mass. Its `error` covers the distance from the solution in the continuum.

    Args:
        potential: a function on the same grid, or of the coordinates. A negative imaginary part
            absorbs.
        boundary: "fixed", where psi is zero, or "periodic".
        tol: the error, relative to the largest value, past which it raises `ValueError`.

    Example:
        packet = Quantics((-10, 10)).interpolate(lambda x: np.exp(-((x - 2) ** 2) / 2))
        later = schroedinger(packet, np.pi, lambda x: x**2 / 2)
    """
    periodic = is_periodic(boundary)
    if not (math.isfinite(time) and 0 < mass < math.inf):
        raise ValueError(f"time must be finite, and mass over 0, not {time} and {mass}")
    require_function(start)
    if not time or not start.largest:
        return start
    start = on_branches(start)
    if isinstance(potential, GridFunction):
        algebra.require_one_grid(start, potential)
    elif potential is not None:
        potential = start.grid.with_layout("branches").interpolate(potential)
    torus = Torus(start.grid, periodic)
    field = None if potential is None else Potential(on_branches(potential), torus)
    modes, error = _Problem(torus, start, field, time, mass).solved(tol)
    spectrum = spectrum_of(torus, modes, _ROUNDING * error / start.largest)
    return from_digits(start, torus.on_grid(torus.series(spectrum)), error)


class _Problem:
    def __init__(
        self,
        torus: Torus,
        start: GridFunction,
        potential: Potential | None,
        time: float,
        mass: float,
    ) -> None:
        self._most_bits = min(torus.bits, _MOST_POINT_BITS // len(torus.axes))
        if self._most_bits < _LEAST_BITS:
            raise ValueError(f"{start.grid} has too few points, or too many variables")
        self._torus, self._start, self._potential = torus, start, potential
        self._time, self._mass = time, mass
        self._mirrored = torus.mirrored(to_digits(start))
        self._spectrum = torus.spectrum(self._mirrored)
        self._runs: dict[_Resolution, np.ndarray] = {}

    def solved(self, tol: float) -> tuple[np.ndarray, float]:
        """The modes, and their error. The band or the steps grow, whichever errs more."""
        aim, too_fine = min(_AIM, tol), f"needs more than 2**{self._most_bits} modes a variable"
        bits = self._first_bits(aim)
        kept = self._torus.series(band_limited(self._torus, self._spectrum, bits))
        dropped = _SAFETY * distance(kept, self._mirrored)
        cause = f"the start jumps, inside or against a wall, or {too_fine}"
        require_accuracy("the wave function", dropped, self._start.largest, tol, cause)

        now, inherited = _Resolution(2**bits, _FIRST_STEPS), self._inherited_error()
        while True:
            largest = float(abs(values_of(self._run(now))).max())
            in_time = _SAFETY * self._change(now, now._replace(steps=now.steps // 2))
            missed = self._missed(now)
            in_space = _BAND_SAFETY * self._change(now, now.narrower()) + missed
            error = in_time + in_space
            # With far too few steps, any two bands differ, however wide they are.
            if (missed if in_time > _GROSS * largest else in_space) > in_time:
                finer, cause = now.wider(), f"{now.size} modes a variable do not resolve it"
            else:
                finer = now._replace(steps=2 * now.steps)
                cause = f"{now.steps} steps are too few, for a rough potential or a long time"
            budget = _CHEAP_WORK if error <= tol * largest else _MOST_WORK
            is_done = error <= max(aim * largest, min(inherited, tol * largest))
            if is_done or finer.size > 2**self._most_bits or self._work(finer) > budget:
                break
            now = finer
        require_accuracy("the wave function", error, largest, tol, cause)
        error += self._of_sampling(now.narrower())
        cause = "the potential jumps between two points, so use more bits"
        require_accuracy("the wave function", error, largest, tol, cause)
        return self._run(now), error + inherited + dropped

    def _first_bits(self, aim: float) -> int:
        """Of the narrowest band that holds the start."""
        for bits in range(_LEAST_BITS, self._most_bits):
            rest = self._spectrum - band_limited(self._torus, self._spectrum, bits)
            if rest.log_norm() <= math.log(aim) + self._spectrum.log_norm():
                return bits
        return self._most_bits

    def _work(self, resolution: _Resolution) -> float:
        points = resolution.size ** len(self._torus.axes)
        stages = 1 if self._potential is None else STAGES * resolution.steps
        return float(stages * (points + _STAGE_WORK))

    def _run(self, resolution: _Resolution) -> np.ndarray:
        if self._potential is None:  # one step is exact
            resolution = resolution._replace(steps=1)
        if resolution not in self._runs:
            local = self._potential and self._potential.local(resolution.size)
            self._runs[resolution] = self._propagated(resolution, local.mean if local else None)
        return self._runs[resolution]

    def _propagated(self, resolution: _Resolution, potential: np.ndarray | None) -> np.ndarray:
        modes = band(self._torus, self._spectrum, resolution.size)
        return propagated(self._torus, modes, potential, self._time, resolution.steps, self._mass)

    def _of_sampling(self, resolution: _Resolution) -> float:
        potential = None if self._potential is None else self._potential.perturbed(resolution.size)
        if potential is None:
            return 0.0
        gaps = self._propagated(resolution, potential) - self._run(resolution)
        return float(abs(values_of(gaps)).max())

    def _change(self, fine: _Resolution, coarse: _Resolution) -> float:
        with np.errstate(all="ignore"):
            gaps = values_of(self._run(fine) - resized(self._run(coarse), fine.size))
        return float(np.nan_to_num(abs(gaps).max(), nan=math.inf))

    def _missed(self, resolution: _Resolution) -> float:
        """What detail of the potential beyond the band does to the phase, to second order. Two
        bands that both lack a fine lattice would agree."""
        if self._potential is None:
            return 0.0
        size, scale = resolution.size, self._start.largest
        ends = band(self._torus, self._spectrum, size), np.nan_to_num(self._run(resolution))
        density = sum(abs(values_of(modes) / scale) ** 2 for modes in ends)
        variance = np.average(self._potential.local(size).variance, weights=density)
        energy = (self._torus.wavenumbers.min() * size / 2) ** 2 / (2 * self._mass)
        return float(abs(self._time) * variance / energy * scale)

    def _inherited_error(self) -> float:
        phase = 0.0 if self._potential is None else abs(self._time) * self._potential.error
        return _SAFETY * (self._start.error + phase * self._start.largest)
