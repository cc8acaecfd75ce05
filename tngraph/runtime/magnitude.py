"""Evaluates a flow rightly whatever the magnitudes along the way, at the least cost that is safe.

1. Plainly. The result stands if the inputs' norms prove that no underflow could have mattered.
2. With intermediates rescaled by powers of two, and `bounds` to prove the same; then in double
   precision, if it was single.
3. With an exponent to every entry, for tensors whose own entries span more than a float can.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, WIDE, Array, Backend, DType, move, ranges
from tngraph.compiler import bounds
from tngraph.compiler.schedule import addressable
from tngraph.planner.problem import Problem, volume
from tngraph.runtime.recurring import recurring
from tngraph.runtime.routine import Routine
from tngraph.runtime.running import Where, run

Routines = Callable[[int], Routine]
"""Gives the flow's routine that rescales after so many factors, or never for 0."""
_COSTLY_SECONDS = 0.02  # a longer job is not tried plainly if that looks likely to fail
_FEW_ENTRIES = 2**17


class Scaled(NamedTuple):
    """The array times 2**exponent."""

    array: Array
    exponent: int


class Goal(NamedTuple):
    dtype: DType
    normalised: bool
    """To a largest entry near 1. Otherwise an exponent is 0 unless its output is out of range."""
    entrywise: bool
    """Every entry must be right to its own precision. Otherwise the outputs are vectors of one
    scale, which need only be right to the precision of the largest entry."""
    describe: Callable[[int], str]
    """Names the input at a position."""


def evaluate(
    routines: Routines, arrays: Sequence[Array], backend: Backend, where: Where, goal: Goal
) -> list[Scaled]:
    dtype = goal.dtype
    working = np.promote_types(dtype, np.float32)
    double = np.promote_types(dtype, np.float64)
    with np.errstate(all="ignore"), backend.active():
        first = max(where.checkpoint.tier, 1) if where.checkpoint else 0
        for tier in range(first, 4):
            if where.checkpoint:
                where.checkpoint.tier = tier
            if tier == 2 and double == working:
                continue
            attempt = _Attempt(
                routines, arrays, backend, double if tier > 1 else working, where, goal
            )
            results = (attempt.plainly, attempt.rescaled, attempt.rescaled, attempt.widely)[tier]()
            if results is not None:
                if attempt.dtype == dtype:
                    return results
                return [Scaled(backend.cast(array, dtype), exponent) for array, exponent in results]
    raise AssertionError("the last tier always answers")


def briefly(problem: Problem, arrays: Sequence[np.ndarray], dtype: DType) -> np.ndarray | None:
    """The first tier, for a job on the host that is smaller than the set-up of `evaluate`.

    Such a job is also done sooner in double precision than with rescaling.
    """
    job, final = recurring(problem, dtype, HOST), np.finfo(dtype)
    if job.loops <= 0 and (job.plan.seconds > _COSTLY_SECONDS or job.plan.largest > _FEW_ENTRIES):
        return None
    with np.errstate(all="ignore"):
        gain = _gain(arrays, HOST)
        if (error := final.minexp + job.headroom + gain) > 2 * final.machep and final.bits < 64:
            job = recurring(problem, np.promote_types(dtype, np.float64), HOST)
            error = np.finfo(job.dtype).minexp + job.headroom + gain
        if error > 0:
            return None
        sizes = abs(result := job(*arrays))
        least, most = (sizes.min(), sizes.max()) if result.ndim else (sizes, sizes)
    safe = most < final.max and max(error - final.machep, final.minexp) < bounds.log2(least)
    return result.astype(dtype, copy=False) if safe else None


def _gain(arrays: Sequence[Array], backend: Backend) -> float:
    """No part of a network can magnify an error by more than the product of its norms."""
    return sum([math.log2(s) for s in ranges.squared_norms(arrays, backend) if s > 1]) / 2


class _Attempt:
    def __init__(
        self,
        routines: Routines,
        arrays: Sequence[Array],
        backend: Backend,
        dtype: DType,
        where: Where,
        goal: Goal,
    ) -> None:
        self.routines, self.backend, self.dtype, self.where = routines, backend, dtype, where
        self.goal, self.final, self.limits = goal, np.finfo(goal.dtype), np.finfo(dtype)
        self.arrays, self.reserved = addressable(arrays, backend, dtype)

    def plainly(self) -> list[Scaled] | None:
        routine, backend, floor = self.routines(0), self.backend, self.limits.minexp
        gain = routine.headroom + _gain(self.arrays, backend)
        if routine.seconds > _COSTLY_SECONDS and gain > -0.9 * floor:
            return None
        schedule, _ = routine.schedule(self.arrays, backend, self.dtype, self.reserved)
        outputs = run(routine, schedule, self.arrays, self.where).arrays
        if not self.goal.entrywise:  # there is nothing to scale, unless it is near the range's end
            least, most = ranges.extremes(backend.xp.concatenate(outputs), backend)
            safe = 0.8 * self.final.minexp < bounds.log2(most) < self.final.maxexp - 1
            safe = safe and self._negligible(floor + gain, None, least, most)
            return [Scaled(array, 0) for array in outputs] if safe else None
        found = ranges.all_extremes(outputs, backend)
        if not all(most < math.inf for _, most in found):
            return None
        if not all(
            self._negligible(floor + gain, array, *extremes)
            for array, extremes in zip(outputs, found, strict=True)
        ):
            smallest = sum(
                min(bounds.log2(least), 0) for least, _ in ranges.all_extremes(self.arrays, backend)
            )
            if smallest < floor:  # else no product came near to underflow
                return None
        shifts = [self._shift(bounds.log2(most)) for _, most in found]
        return [
            Scaled(backend.scale(array, -shift) if shift else array, shift)
            for array, shift in zip(outputs, shifts, strict=True)
        ]

    def rescaled(self) -> list[Scaled] | None:
        real_bytes, backend = self.limits.dtype.itemsize, self.backend
        routine, arrays, known = self.routines(real_bytes), list(self.arrays), {}
        for at, (least, most) in enumerate(ranges.all_extremes(arrays, backend)):
            if not most < math.inf:
                raise ValueError(f"{self.goal.describe(at)} holds NaN or infinity")
            shift = ranges.shift_for(most, real_bytes)
            if shift:
                arrays[at] = backend.scale(backend.copy(arrays[at]), -shift)
                self.reserved += math.prod(arrays[at].shape) * self.dtype.itemsize
            known[routine.flow.inputs[at][0]] = bounds.measured(least, most).shifted(
                shift, self.limits.minexp
            )
        schedule, _ = routine.schedule(arrays, backend, self.dtype, self.reserved)
        totals = run(routine, schedule, arrays, self.where, known)

        tops = [-math.inf] * len(totals.arrays)
        views = list(map(totals.view, totals.blocks))
        for (key, bound), view, (least, most) in zip(
            totals.blocks.items(), views, ranges.all_extremes(views, backend), strict=True
        ):
            if not most < math.inf or not self._negligible(bound.error, view, least, most):
                return None
            tops[key[0]] = max(tops[key[0]], bound.exponent + bounds.log2(most))
        shifts = list(map(self._shift, tops))
        for key, bound in totals.blocks.items():
            if bound.exponent != shifts[key[0]]:
                totals.scale(key, bound.exponent - shifts[key[0]])
        return list(map(Scaled, totals.arrays, shifts))

    def widely(self) -> list[Scaled]:
        if any(map(self.backend.tracks_gradient, self.arrays)):
            raise OverflowError(
                "autograd cannot follow this contraction: the entries of one "
                "intermediate span more than float64 can. Use Network.gradients()"
            )
        routine = self.routines(0)
        arrays = [WIDE.widen(move(array, HOST)) for array in self.arrays]
        reserved = (
            self.reserved
            + sum(array.nbytes for array in arrays)
            + 3
            * sum(
                volume(axes, routine.problem.sizes) * arrays[0].itemsize
                for _, axes in routine.flow.outputs
            )
        )
        schedule, _ = routine.schedule(arrays, WIDE, arrays[0].dtype, reserved)
        results = []
        for wide in run(routine, schedule, arrays, self.where).arrays:
            nonzero = wide["exponent"][wide["mantissa"] != 0]
            shift = self._shift(int(nonzero.max()) - 0.5 if nonzero.size else -math.inf)
            results.append(Scaled(self.backend.from_host(WIDE.aligned(wide, shift)), shift))
        return results

    def _negligible(self, error: float, array: Array, least: float, most: float) -> bool:
        """Whether an error of 2**error is under the rounding of every entry, zeros included."""
        if error == bounds.EXACT:
            return True
        if not self.goal.entrywise:
            return error < bounds.log2(most) + 2 * self.final.machep
        return error < bounds.log2(least) + self.final.machep and bool(
            self.backend.to_host((array != 0).all())
        )

    def _shift(self, top: float) -> int:
        """The exponent to leave beside an output whose largest entry is 2**top."""
        fits = self.final.minexp + self.final.machep <= top < self.final.maxexp
        return 0 if top == -math.inf or (fits and not self.goal.normalised) else math.floor(top) + 1
