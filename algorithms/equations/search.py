"""The choice of each next sweep of `solve`, of what it keeps, and of when to end."""

import math
from typing import NamedTuple

import tngraph as tg
from tngraph.algorithms.equations import sweeps
from tngraph.algorithms.equations.system import System

_LEAST_ADDED = 4  # directions, which every bond gains before a sweep
_MARGIN = 0.3  # of the residual that is aimed at, for the cut and for the nodes' systems
_STRIDE = 0.1  # the most of the residual that a sweep is expected to leave
_SPEEDING = 0.3  # times the share that the last left, or the cuts alone would set the pace
_SLOW = 0.3  # the share of the residual that a slow sweep leaves
_TIGHTENING, _LOOSENING = 10, 2  # of the margin, after a sweep that did not pay, and one that did
_PROGRESS = 0.1  # the share of the least residual that a sweep must take off, to pay
_GROWTH = 1.1  # in parameters, which excuses a sweep that did not pay
_DIVERGED = 100  # times the least residual, which nothing excuses
_PATIENCE = 3  # sweeps in a row
_SETTLED = 0.01  # the relative change of a solution that has found its fixed point
_ROUNDING = 256  # units of precision on each node, within which a residual may be noise
_SURE = 1e-3  # the bound on its error that a converged solution never needs to beat


class Iterate(NamedTuple):
    x: tg.Tree
    residual: float
    """Over the norm of b, as `size`, the norm of x, is."""
    size: float
    lacking: tg.Tree
    """The directions that the next sweep adds."""


class Search:
    """Galerkin's sweeps for as long as they pay, and then least squares.

    `verdict` is the reason to end, once there is one.
    """

    def __init__(self, system: System, x: tg.Tree, max_bond: int | None, tol: float) -> None:
        self.system, self.max_bond, self.tol = system, max_bond, tol
        self.unit = system.b.norm()
        self.method, self.margin, self.most_parameters = sweeps.Method(), _MARGIN, 0
        self.stride = _STRIDE
        """The share of the residual that the next sweep is expected to leave."""
        self.backward_error = math.inf
        """The residual, over the size of x, under which x is right as far as is known."""
        self.verdict: str | None
        if self.unit:
            self.now = self._measured(x.compress(max_bond)[0], 0)
            self.verdict = self._judged()
        else:
            zero, _ = system.b.compress()
            self.now, self.verdict = Iterate(zero, 0.0, 0.0, zero), "converged"
        self.plateau = tg.Plateau(self.now, _PROGRESS)

    def advance(self) -> str | None:
        """One sweep, and the verdict after it."""
        before, lacking = self.now, self.now.lacking
        if self.method.least_squares:  # whose gradient this is
            lacking, _ = lacking.apply_operator(self.system.adjoint, lacking.max_bond)
        wide = sweeps.enriched(self.system, before.x, lacking)
        x = sweeps.swept(self.system, wide, self.method, self._limits())
        self.now = self._measured(x, before.x.max_bond)
        self.stride = min(_STRIDE, _SPEEDING * self.now.residual / before.residual)
        self.verdict = self._judged() or self._progress(before)
        return self.verdict

    def _goal(self) -> float:
        return min(self.tol, self.backward_error * self.now.size)

    def _limits(self) -> sweeps.Limits:
        """A cut that is finer than the sweep's own residual would keep directions of mere error."""
        expected = max(self._goal(), self.stride * min(self.now.residual, 1))
        scale = self.margin * self.unit
        return sweeps.Limits(scale * self._goal(), scale * expected, self.max_bond)

    def _measured(self, x: tg.Tree, last_bond: int) -> Iterate:
        """A bond that took up all that it was offered is offered more, up to half of its size."""
        added = _LEAST_ADDED + max(x.max_bond // 8, min(x.max_bond - last_bond, x.max_bond // 2))
        residual = sweeps.residual_of(self.system, x, added)
        return Iterate(x, residual.norm / self.unit, x.norm() / self.unit, residual.leading)

    def _judged(self) -> str | None:
        """The end that a small residual calls for."""
        if self.now.residual > self._goal():
            return None
        if self._is_singular():
            return "singular"
        return "converged" if self.now.residual <= self._goal() else None

    def _is_singular(self) -> bool:
        """It looks anew. The error of x may be the residual over A's least singular value."""
        gain = sweeps.least_gain(self.system, self.now.x)
        self.backward_error = min(self.backward_error, max(_SURE, math.sqrt(self.tol)) * gain)
        return self.backward_error < self.system.precision

    def _is_noise(self, iterate: Iterate) -> bool:
        rounding = _ROUNDING * self.system.precision * math.sqrt(len(iterate.x))
        return iterate.residual <= rounding * iterate.size

    def _progress(self, before: Iterate) -> str | None:
        """The end that a lack of progress calls for."""
        now, least = self.now, self.plateau.loss
        has_grown = now.x.parameters > _GROWTH * self.most_parameters
        self.most_parameters = max(self.most_parameters, now.x.parameters)
        if now.x.is_charged and not has_grown and now.residual > _SLOW * before.residual:
            self.method = self.method._replace(fills_sectors=now.x.max_bond != self.max_bond)
        weight = _PATIENCE / 2 if now.residual > _DIVERGED * least else float(not has_grown)
        stalls = self.plateau.see(now.residual, now, weight=weight)
        if now.residual < (1 - _PROGRESS) * least:
            self.margin = min(_MARGIN, self.margin * _LOOSENING)
            return None
        best = self.plateau.model
        if self._is_singular():
            self.now = best
            return "singular"
        if self._is_noise(now):
            self.now = best if self._is_noise(best) else now
            return "rounding" if self.now.residual > self.tol else "singular"
        return self._after_stall(before, stalls) if weight else None

    def _after_stall(self, before: Iterate, stalls: float) -> str | None:
        x = self.now.x
        is_full = x.max_bond == self.max_bond
        if is_full and (x - before.x).norm() < _SETTLED * x.norm():
            return "max_bond"
        self.margin /= _TIGHTENING
        if stalls < _PATIENCE:
            return None
        self.now = self.plateau.model
        if self.method.least_squares:
            return "max_bond" if is_full else "stalled"
        self.method, self.margin = sweeps.Method(least_squares=True), _MARGIN
        self.most_parameters = 0
        self.plateau.stalls = 0
        return None
