"""NumPy's universal functions of functions on a grid, by cross interpolation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.poles import refuse_poles
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.candidates import corners, scattered
from tngraph.algorithms.cross.features import features
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.cross.sampled import TOL, F, Sampled, require_accuracy
from tngraph.algorithms.cross.uncertainty import Uncertainty

_SCATTERED, _FEATURES = 4096, 32
_MOST_CHECKED = 2**16  # of the points that the interpolation has seen
_SHARE_OF_NOISE = 0.25  # the tolerance, against what the arguments' errors do to the result
_SHRINKING, _JUMP = 1 / 16, 0.9  # a change that keeps this share as the step shrinks is a jump


@tg.serial_blas
def of_ufunc(ufunc: np.ufunc, like: F, arguments: Sequence[Any]) -> tuple[F, ...]:
    """Its outputs. Each argument is a number or a function, and `like` is the first function."""
    like.check()
    functions = [each for each in arguments if isinstance(each, Sampled)]
    if len(functions) == 2:
        arguments = functions = list(algebra.alike(like, functions[1]))
    first: Any = functions[0]
    refuse_poles(ufunc, arguments)
    calls = [_Call(ufunc, output, arguments) for output in range(ufunc.nout)]
    return tuple(_learned(call, first) for call in calls)


class _Call:
    """One output of a universal function, at a grid's points."""

    def __init__(self, ufunc: np.ufunc, output: int, arguments: Sequence[Any]) -> None:
        self.ufunc, self.output = ufunc, output
        self.name = f"numpy.{ufunc.__name__} of this function"
        self.arguments = [
            replace(each, tree=each.tree.to("numpy")) if isinstance(each, Sampled) else each
            for each in arguments
        ]
        self.functions = [each for each in self.arguments if isinstance(each, Sampled)]

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._values(points, self._inputs(points))

    def sensitivity(self, points: np.ndarray, count_jumps: bool) -> float:
        """The most that the arguments' errors change a value."""
        inputs = self._inputs(points)
        values = self._values(points, inputs)

        def change(share: float) -> Any:
            moves = [abs(self._of(moved) - values) for moved in self._moved(inputs, share)]
            sides = np.nan_to_num(moves, nan=0.0, posinf=np.inf).reshape(-1, 2, len(points))
            return sides.max(1).sum(0)

        changes = change(1)
        if not count_jumps:
            changes = changes[~(change(_SHRINKING) > _JUMP * changes)]
        return float(changes.max(initial=0))

    def _inputs(self, points: np.ndarray) -> list[Any]:
        return [predict(a.tree, points) if isinstance(a, Sampled) else a for a in self.arguments]

    def _moved(self, inputs: list[Any], share: float) -> list[list[Any]]:
        """With each function in turn raised, and then lowered, by this share of its error."""
        return [
            [*inputs[:at], inputs[at] + sign * share * each.error, *inputs[at + 1 :]]
            for at, each in enumerate(self.arguments)
            if isinstance(each, Sampled)
            for sign in (1, -1)
        ]

    def _of(self, inputs: list[Any]) -> np.ndarray:
        with np.errstate(all="ignore"):
            found = self.ufunc(*inputs)
        values = found[self.output] if self.ufunc.nout > 1 else found
        return np.asarray(values, np.promote_types(values.dtype, float))

    def _values(self, points: np.ndarray, inputs: list[Any]) -> np.ndarray:
        values = self._of(inputs)
        if np.isnan(values).any():  # noise alone may have left the domain, as under a root of 0
            for moved in self._moved(inputs, 1):
                values = np.where(np.isnan(values), self._of(moved), values)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            place = self.functions[0].grid.coordinates(points[bad[0]]).ravel().tolist()
            given = [np.broadcast_to(each, len(points))[bad[0]].item() for each in inputs]
            raise ValueError(f"{self.name} is {values[bad[0]]} at {place}, where it gets {given}")
        return values


def _learned(call: _Call, like: F) -> F:
    grid, trees = like.grid, [f.tree for f in call.functions]
    lattice, last = grid.lattice, grid.lattice.sizes - 1
    typical = lattice.points(scattered(lattice, _SCATTERED, np.random.default_rng(0)))
    narrow = [features(grid, tree, 0 * last, last, 2**grid.bits, _FEATURES) for tree in trees]
    special = lattice.points(np.vstack([corners(lattice), *narrow]))
    largest = float(abs(call(np.vstack([typical, special]))).max())
    # A jump of the ufunc counts only where it is met over a whole region.
    noise = max(call.sensitivity(typical, True), call.sensitivity(special, False))
    amplified = "it is steep or jumps where its argument is not known well enough"
    require_accuracy(call.name, noise, largest, TOL, amplified)

    tol = max(_SHARE_OF_NOISE * noise / (largest or 1), algebra.FINEST_TOL)
    found = algebra.learned(grid, call, tol, topology=like.tree.topology, start=special)
    seen, largest = found.black_box.points(), found.black_box.largest
    highest = seen[np.argsort(-abs(found.black_box.values))[:_SCATTERED]]
    checked = np.vstack([highest, seen[:: len(seen) // _MOST_CHECKED + 1]])
    noise = max(noise, call.sensitivity(checked, False))
    require_accuracy(call.name, noise, largest, TOL, amplified)
    unlearned = f"it could not be learned ({found.reason}), so try another layout or fewer bits"
    require_accuracy(call.name, found.error * largest, largest, TOL, unlearned)
    gain = max(f.uncertainty.gain for f in call.functions)
    return algebra.from_cross(like, found, Uncertainty(noise, noise, gain), *call.functions)
