"""Schroedinger's equation, by split steps on the scales that resolve the wave function."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.bands import band, frequencies, share_outside, spectrum_of
from tngraph.algorithms.calculus.digits import from_digits, to_digits
from tngraph.algorithms.calculus.spectra import Torus, is_periodic, on_branches
from tngraph.algorithms.calculus.splitting import STAGES, propagated, values_of
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.arithmetic import distance
from tngraph.algorithms.cross.quantics import GridFunction
from tngraph.algorithms.cross.sampled import TOL, require_accuracy

_AIM = 1e-7  # the relative error that is sought, for as long as that is cheap
_LEAST_BITS, _MOST_POINT_BITS = 3, 22  # of a band along each variable; of all its modes
_FIRST_STEPS = 4
_CHEAP_WORK, _MOST_WORK = 2e7, 5e8  # of one run, in points times stages
_STAGE_WORK = 1000  # that a stage costs on any number of points
_SAFETY = 2  # times the change from a coarser run
_FILTER_ORDER, _FILTER_DEPTH = 16, 36
_ROUNDING = 1e-3  # of the error, to which the result is compressed in the 2-norm


class _Resolution(NamedTuple):
    bits: int
    steps: int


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
    start.check()
    if not time or not start.largest:
        return start
    start = on_branches(start)
    if isinstance(potential, GridFunction):
        algebra.require_one_grid(start, potential)
    elif potential is not None:
        potential = start.grid.with_layout("branches").interpolate(potential, algebra.FINEST_TOL)
    problem = _Problem(start, potential and on_branches(potential), periodic, time, mass)
    modes, error = problem.solved(tol)
    torus, largest = problem.torus, abs(values_of(modes)).max()
    spectrum = spectrum_of(torus, modes, _ROUNDING * error / largest / math.sqrt(modes.ndim))
    return from_digits(start, torus.on_grid(torus.series(spectrum)), error)


class _Problem:
    def __init__(
        self,
        start: GridFunction,
        potential: GridFunction | None,
        periodic: bool,
        time: float,
        mass: float,
    ) -> None:
        self.torus = torus = Torus(start.grid, periodic)
        self._start, self._potential, self._time, self._mass = start, potential, time, mass
        self._mirrored = torus.mirrored(to_digits(start))
        self._spectrum = torus.spectrum(self._mirrored)
        self._most_bits = min(torus.bits, _MOST_POINT_BITS // len(torus.axes))
        if self._most_bits <= _LEAST_BITS:
            raise ValueError(f"{start.grid} has too few points, or too many variables")
        self._run, self._smoothed = cache(self._propagated), cache(self._potential_at)
        if potential is not None:
            even = torus.mirrored(to_digits(potential), odd=False)
            square, _ = even.multiply(even.conj(), tol=algebra.FINEST_TOL)
            self._potential_spectra = torus.spectrum(even), torus.spectrum(square)

    def solved(self, tol: float) -> tuple[np.ndarray, float]:
        """The modes, and their error. The band or the steps double, whichever errs more."""
        aim = min(_AIM, tol)
        now = _Resolution(self._first_bits(aim), _FIRST_STEPS)
        inherited = self._inherited_error()
        # Before any steps, since no number of them could help.
        cause = f"the start jumps, inside or against a wall, or {self._too_fine()}"
        unseen = self._lost_of_start(self._most_bits)
        require_accuracy("the wave function", unseen, self._start.largest, tol, cause)
        while True:
            largest = float(abs(values_of(self._run(now))).max())
            in_time = self._change(now, now._replace(steps=now.steps // 2))
            in_space = self._change(now, now._replace(bits=now.bits - 1)) + self._missed(now)
            error = in_time + in_space
            if in_space > in_time:
                finer, cause = now._replace(bits=now.bits + 1), f"it {self._too_fine()}"
            else:
                finer = now._replace(steps=2 * now.steps)
                cause = f"{now.steps} steps are too few, for a rough potential or a long time"
            budget = _CHEAP_WORK if error <= tol * largest else _MOST_WORK
            is_done = error <= max(aim * largest, inherited)
            if is_done or finer.bits > self._most_bits or self._work(finer) > budget:
                break
            now = finer
        require_accuracy("the wave function", error, largest, tol, cause)
        return self._run(now), error + inherited + self._lost_of_start(now.bits)

    def _too_fine(self) -> str:
        return f"needs more than the 2**{self._most_bits} modes a variable that there is room for"

    def _first_bits(self, aim: float) -> int:
        """One more than hold the start, unless a band of that width is too costly to begin with."""
        for bits in range(_LEAST_BITS + 1, self._most_bits):
            if share_outside(self.torus, self._spectrum, bits - 1) <= aim:
                return bits
        return self._most_bits

    def _work(self, resolution: _Resolution) -> float:
        points = 2 ** (resolution.bits * len(self.torus.axes))
        stages = 1 if self._potential is None else STAGES * resolution.steps
        return float(stages * (points + _STAGE_WORK))

    def _propagated(self, resolution: _Resolution) -> np.ndarray:
        bits, steps = resolution
        potential = None if self._potential is None else self._smoothed(bits)[0]
        modes = band(self.torus, self._spectrum, bits)
        return propagated(self.torus, modes, potential, self._time, steps, self._mass)

    def _change(self, fine: _Resolution, coarse: _Resolution) -> float:
        with np.errstate(all="ignore"):
            gaps = values_of(self._run(fine)) - values_of(self._run(coarse), 2**fine.bits)
        return _SAFETY * float(np.nan_to_num(abs(gaps).max(), nan=math.inf))

    def _potential_at(self, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """Its local mean and variance at a band's points. Unlike plain samples, these miss no
        narrow barrier; and unlike a plain cut of the spectrum, they do not ring far from a jump."""
        window = np.exp(-_FILTER_DEPTH * (frequencies(bits) / 2 ** (bits - 1)) ** _FILTER_ORDER)
        window = reduce(np.multiply.outer, [window] * len(self.torus.axes))
        mean, square = (
            values_of(band(self.torus, spectrum, bits) * window)
            for spectrum in self._potential_spectra
        )
        return mean, abs(square - abs(mean) ** 2)

    def _missed(self, resolution: _Resolution) -> float:
        """The phase that detail of the potential beyond the band gives, to second order. Two bands
        that both lack a fine lattice would agree."""
        if self._potential is None:
            return 0.0
        bits, variance = resolution.bits, self._smoothed(resolution.bits)[1]
        energy = (self.torus.wavenumbers.min() * 2 ** (bits - 1)) ** 2 / (2 * self._mass)
        ends = band(self.torus, self._spectrum, bits), np.nan_to_num(self._run(resolution))
        density = sum(abs(values_of(modes) / self._start.largest) ** 2 for modes in ends)
        shift = (variance * density).sum() / density.sum() / energy
        return float(abs(self._time) * shift * self._start.largest)

    def _lost_of_start(self, bits: int) -> float:
        kept = spectrum_of(self.torus, band(self.torus, self._spectrum, bits))
        return _SAFETY * distance(self.torus.series(kept), self._mirrored)

    def _inherited_error(self) -> float:
        phase = 0.0 if self._potential is None else abs(self._time) * self._potential.error
        return _SAFETY * (self._start.error + phase * self._start.largest)
