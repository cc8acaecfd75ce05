"""A function of coordinates that is called in batches, within a budget."""

from typing import Any

import numpy as np

from tngraph.algorithms.cross.black_box import BudgetSpent, Function, explain_scalar_code
from tngraph.algorithms.cross.panels import inside

_SHARES = 32  # into which an executor's batch is cut
_NEAR = 1e-6  # of a range, to one of its bounds or to zero
_VANISHED = 1e-100  # of the largest value
_MOST_HALVINGS = 1100  # take any float to zero


class InfiniteValue(ValueError):
    """The function gave infinity."""


class Integrand:
    """`f` takes (n, variables) coordinates to (n,) values."""

    def __init__(self, f: Function, bounds: np.ndarray, budget: float, executor: Any) -> None:
        self.f, self.bounds, self.budget, self.executor = f, bounds, budget, executor
        self.evaluations = 0
        self.largest = 0.0
        """Of the magnitudes seen."""
        self.precision = float(np.finfo(float).eps)
        """Of the coarsest dtype that `f` has given."""

    @property
    def room(self) -> float:
        """How many more points may be evaluated."""
        return self.budget - self.evaluations

    def __call__(self, points: np.ndarray, probing: bool = False) -> np.ndarray:
        """Values that are not finite are errors, unless there is no mass where they lie.

        A probe may also go so near a bound that 1 / (exp(x) - 1) fails. It then gives NaN.
        """
        values = self.as_given(points)
        finite = np.isfinite(values)
        self.largest = float(abs(values[finite]).max(initial=self.largest))
        failed = np.flatnonzero(~finite)
        if len(failed) and np.isinf(self.bounds).any():
            values[failed[self._in_dead_tail(points[failed])]] = 0
        poles = failed[np.isinf(values[failed])]
        if len(poles):
            values[poles[self._is_isolated(points[poles])]] = 0
        failed = failed[~np.isfinite(values[failed])]
        if len(failed) and probing:
            excused = self._near_landmark(points[failed])
            values[failed[excused]] = np.nan
            failed = failed[~excused]
        if len(failed):
            value, point = values[failed[0]], points[failed[0]].tolist()
            kind = InfiniteValue if np.isinf(value) else ValueError
            raise kind(f"the function gave {value} at the point {point}")
        return values

    def _is_isolated(self, points: np.ndarray) -> np.ndarray:
        """A pole like that of log|x - y| has no mass, if its neighbours are finite."""
        steps = np.spacing(points) * np.arange(1, points.shape[1] + 1)
        neighbours = inside(points + steps, *self.bounds.T)
        return np.asarray(np.isfinite(self.as_given(neighbours)))

    def _near_landmark(self, points: np.ndarray) -> np.ndarray:
        low, high = self.bounds.T
        distances = np.minimum.reduce([points - low, high - points, abs(points)])
        ranges = np.where(np.isinf(high - low), 1, high - low)
        return np.asarray((distances < _NEAR * ranges).any(1))

    def _in_dead_tail(self, points: np.ndarray) -> np.ndarray:
        """Far out, formulas like x**9 * exp(-x) overflow to NaN. Had `f` vanished before that?"""
        low, high = self.bounds.T
        home = np.where(np.isinf(high - low), np.clip(0, low, high), points)
        points, nearer = points.copy(), np.full(len(points), np.inf)
        for _ in range(_MOST_HALVINGS):
            going = ~np.isfinite(nearer)
            points[going] = (points[going] + home[going]) / 2
            going &= (abs(points - home) > np.spacing(abs(home) + 1)).any(1)
            if not going.any():
                break
            nearer[going] = abs(self.as_given(points[going]))
        return nearer <= _VANISHED * self.largest

    def as_given(self, points: np.ndarray) -> np.ndarray:
        """The values, finite or not."""
        if len(points) > self.room:
            raise BudgetSpent
        is_first = not self.evaluations
        self.evaluations += len(points)
        try:
            return self._called(points)
        except (TypeError, ValueError) as error:
            if is_first:
                explain_scalar_code(error, self._hint())
            raise

    def _hint(self) -> str:
        hint = "The function gets many points at once: if it takes one point, pass "
        hint += 'numpy.vectorize(f, [float], signature="(n)->()")'
        if len(self.bounds) == 1:
            hint += ", or if it takes one number, numpy.vectorize(f, [float])"
        return hint

    def _called(self, points: np.ndarray) -> np.ndarray:
        if self.executor is None:
            return self._checked(self.f(points), points)
        shares = np.array_split(points, min(_SHARES, len(points)))
        futures = [self.executor.submit(self.f, share) for share in shares]
        try:
            results = [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()
        return np.concatenate(list(map(self._checked, results, shares)))

    def _checked(self, result: Any, points: np.ndarray) -> np.ndarray:
        values = np.asarray(result)
        if values.shape == (len(points), 1):  # as numpy.exp gives, in one variable
            values = values[:, 0]
        if values.shape != (len(points),) or values.dtype.kind not in "biufc":
            raise ValueError(
                f"the function must give {len(points)} numbers for coordinates of the shape "
                f"{points.shape}, a row for each point; it gave {values.dtype} of shape "
                f"{values.shape}. {self._hint()}"
            )
        if values.dtype.kind in "fc":
            self.precision = max(self.precision, float(np.finfo(values.dtype).eps))
        return values.astype(complex if values.dtype.kind == "c" else float)
