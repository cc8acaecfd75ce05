"""NumPy's universal functions of functions on a grid, by cross interpolation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.calculus.poles import refuse_poles
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.candidates import corners, scattered
from tngraph.algorithms.cross.features import features
from tngraph.algorithms.cross.interpolation import Cross
from tngraph.algorithms.cross.prediction import predict
from tngraph.algorithms.cross.sampled import TOL, F, Sampled, require_accuracy
from tngraph.algorithms.cross.uncertainty import Uncertainty

_SCATTERED, _FEATURES = 4096, 32
_MOST_CHECKED = 2**16  # of the points that the interpolation has seen
_SHARE_OF_NOISE = 0.25  # the tolerance, against what the arguments' errors do to the result
_COARSEST_TOL = _SHARE_OF_NOISE * TOL
_HARMLESS_GAIN = 4  # of an argument's own relative error, for which a ufunc is not refused
_EVALUATION_ROUNDING = 256  # units of precision of an argument, which the tolerance must clear
_MOST_SHARE_OF_NOISE = 4
_KINKED_BOND, _KINKED_GROWTH = 64, 4  # the bond for a kink; or so many times the arguments'
_LAST_KINKED_BOND = 256  # for a coarser tolerance
_ERROR_OF_JUMP, _MOST_JUMP_BITS = 0.5, 20  # on more bits, no bond holds a jump along a curve
_BISECTIONS = 16  # of an error, towards the edge of a domain
_SHRINKING, _JUMP = 1 / 16, 0.9  # a change that keeps this share as the step shrinks is a jump
_KINKED = {
    *(np.absolute, np.fabs, np.sign, np.heaviside, np.hypot, np.arctan2, np.sqrt, np.cbrt),
    *(np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.greater, np.greater_equal, np.less, np.less_equal),
    *(np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.remainder, np.fmod, np.modf),
}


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

    def _moved(self, inputs: list[Any], share: Any) -> list[list[Any]]:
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
        if (outside := np.isnan(values)).any():  # maybe by noise alone, as under a root of 0
            values[outside] = self._at_edge([a[outside] if np.ndim(a) else a for a in inputs])
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            place = self.functions[0].grid.coordinates(points[bad[0]]).ravel().tolist()
            given = [np.broadcast_to(each, len(points))[bad[0]].item() for each in inputs]
            raise ValueError(f"{self.name} is {values[bad[0]]} at {place}, where it gets {given}")
        return values

    def _at_edge(self, inputs: list[Any]) -> np.ndarray:
        """At the nearest inputs within their errors that lie in the domain, or NaN. Any that lay
        farther in would give the result a jump wherever the noise changes its sign."""
        share, step = np.ones(np.broadcast(*inputs).shape), 0.5
        values = self._within(inputs, share)
        for _ in range(_BISECTIONS):
            nearer = self._within(inputs, share - step)
            is_inside = ~np.isnan(nearer)
            values = np.where(is_inside, nearer, values)
            share, step = share - step * is_inside, step / 2
        return values

    def _within(self, inputs: list[Any], share: np.ndarray) -> np.ndarray:
        """After any move by this share of an error that does not give NaN."""
        return np.asarray(np.fmax.reduce([self._of(own) for own in self._moved(inputs, share)]))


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
    inherited = max(f.error / (f.largest or np.inf) for f in call.functions)
    allowed = max(TOL, _HARMLESS_GAIN * inherited)
    require_accuracy(call.name, noise, largest, allowed, amplified)

    share = max(map(_share_of_noise, call.functions))
    unaliased = max(f.uncertainty.peak / f.error if f.error else 1.0 for f in call.functions)
    tol = np.clip(share * unaliased * noise / (largest or 1), algebra.FINEST_TOL, _COARSEST_TOL)
    found = _within_reach(call, like, float(tol), special)
    seen, largest = found.black_box.points(), found.black_box.largest
    highest = seen[np.argsort(-abs(found.black_box.values))[:_SCATTERED]]
    checked = np.vstack([highest, seen[:: len(seen) // _MOST_CHECKED + 1]])
    noise = max(noise, call.sensitivity(checked, False))
    require_accuracy(call.name, noise, largest, allowed, amplified)
    unlearned = "its bonds are too large, as for a kink along a curve: try fewer bits"
    require_accuracy(call.name, found.error * largest, largest, allowed, unlearned)
    gain = max(f.uncertainty.gain for f in call.functions)
    carried = Uncertainty(unaliased * noise, unaliased * noise, gain, (1 - unaliased) * noise)
    return algebra.from_cross(like, found, carried, *call.functions)


def _share_of_noise(f: Sampled) -> float:
    """A tree's values are rounded as they are computed, and no bond could hold that noise."""
    rounding = _EVALUATION_ROUNDING * float(np.finfo(f.tree.dtype).eps) * f.largest
    return max(
        _SHARE_OF_NOISE, min(rounding / (f.uncertainty.peak or np.inf), _MOST_SHARE_OF_NOISE)
    )


def _within_reach(call: _Call, like: Sampled, tol: float, start: np.ndarray) -> Cross:
    """A kink along a line suits a chain. One along a curve allows only a few digits anywhere."""
    grid, topology = like.grid, like.tree.topology
    learn = partial(algebra.learned, grid, call, start=start)
    if len(grid.bounds) == 1 or call.ufunc not in _KINKED:
        return learn(tol, topology=topology)

    def until_full(tol: float, shape: Any, bond: int) -> Cross:
        return learn(tol, topology=shape, max_bond=bond, callback=lambda at: at["bond"] >= bond)

    bond = max(_KINKED_BOND, _KINKED_GROWTH * max(f.tree.max_bond for f in call.functions))
    may_move = grid.layout == "auto" and like.layout == "branches"
    for shape in [topology, "chain"] if may_move else [topology]:
        found = until_full(tol, shape, bond)
        if found.reason in algebra.AS_GOOD_AS_IT_GETS:
            return found
    if found.error > _ERROR_OF_JUMP and grid.bits > _MOST_JUMP_BITS:
        return found
    return until_full(min(max(tol, found.error), TOL), shape, max(bond, _LAST_KINKED_BOND))
