"""Evaluates a flow rightly whatever the magnitudes along the way, at the least cost that is safe.

1. Plainly. The result stands if the inputs' norms prove that no underflow could have mattered.
2. With intermediates rescaled by powers of two, and `bounds` to prove the same; then in double
   precision, if it was single.
3. With an exponent to every entry, for tensors whose own entries span more than a float can.
"""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, WIDE, Array, Backend, DType, move, ranges
from tngraph.compiler import bounds
from tngraph.compiler.flow import Flow, Job
from tngraph.planner.problem import Problem
from tngraph.runtime.automatic import automatic
from tngraph.runtime.base_plan import BasePlan, flow_of, headroom_of
from tngraph.runtime.inputs import Inputs, all_converted, in_dtype
from tngraph.runtime.running import Where, run

_COSTLY_SECONDS = 0.02  # a longer job is not tried plainly if that looks likely to fail
_FEW_ENTRIES = 2**17
_NARROWING_COPIES = 4  # of a wide result, while it is turned into ordinary numbers


class Attempt(IntEnum):
    """Checkpoints hold these numbers."""

    PLAIN = 0
    RESCALED = 1
    RESCALED_DOUBLE = 2
    WIDE = 3
    INTEGERS = 4


class Scaled(NamedTuple):
    """The array times 2**exponent."""

    array: Array
    exponent: int


class Goal(NamedTuple):
    job: Job
    dtype: DType
    describe: Callable[[int], str]
    """Names the input at a position."""
    exponent: int | None = 0
    """To leave beside each output. With None, or out of range, its largest entry is near 1."""
    entrywise: bool = True
    """Every entry must be right to its own precision. Otherwise the outputs are vectors of one
    scale, which need only be right to the precision of the largest entry."""
    absolute: bool = False
    """Of the inputs' absolute values."""
    reserved: int = 0
    """The bytes that the caller needs beside the results."""


def evaluate(
    plan: BasePlan, arrays: Sequence[Array], backend: Backend, where: Where, goal: Goal
) -> list[Scaled]:
    working = np.promote_types(goal.dtype, np.float32)
    double = np.promote_types(goal.dtype, np.float64)
    # The plain attempt can be judged only at its end, which a long run must not stake on.
    first: int = Attempt.RESCALED if where.checkpoint else Attempt.PLAIN
    if where.checkpoint and where.checkpoint.attempt in (Attempt.RESCALED_DOUBLE, Attempt.WIDE):
        first = where.checkpoint.attempt
    attempts = [
        (Attempt.PLAIN, _Evaluation.plainly, working),
        (Attempt.RESCALED, _Evaluation.rescaled, working),
        (Attempt.RESCALED_DOUBLE, _Evaluation.rescaled, double),
        (Attempt.WIDE, _Evaluation.widely, double),
    ]
    with np.errstate(all="ignore"), backend.active():
        for attempt, method, dtype in attempts[first:]:
            if attempt == Attempt.RESCALED_DOUBLE and double == working:
                continue
            if where.checkpoint:
                where.checkpoint.attempt = attempt
            results = method(_Evaluation(plan, arrays, backend, dtype, where, goal))
            if results is not None and dtype == goal.dtype:
                return results
            if results is not None:
                return [Scaled(backend.cast(array, goal.dtype), shift) for array, shift in results]
    raise AssertionError("the last attempt always answers")


def evaluate_small(problem: Problem, arrays: Sequence[Array], dtype: DType) -> np.ndarray | None:
    """The plain attempt, for a job on the host that is smaller than the set-up of `evaluate`.

    Such a job is also done sooner in double precision than with rescaling.
    """
    program, final = automatic(problem, dtype, HOST), np.finfo(dtype)
    if program.loops_left <= 0:
        cost = program.plan.order.cost
        if cost.seconds > _COSTLY_SECONDS or cost.largest > _FEW_ENTRIES:
            return None
    with np.errstate(all="ignore"):
        gain = _gain(arrays, HOST)
        error = final.minexp + program.headroom + gain
        if error > 2 * final.machep and final.bits < 64:
            program = automatic(problem, np.promote_types(dtype, np.float64), HOST)
            error = np.finfo(program.dtype).minexp + program.headroom + gain
        if error > 0:
            return None
        result = program(*arrays)
        sizes = abs(result)
        least, most = (sizes.min(), sizes.max()) if result.ndim else (sizes, sizes)
    safe = most < final.max and max(error - final.machep, final.minexp) < bounds.log2(least)
    return result.astype(dtype, copy=False) if safe else None


def _gain(arrays: Sequence[Array], backend: Backend) -> float:
    """No part of a network can magnify an error by more than the product of its norms."""
    return sum([math.log2(s) for s in ranges.squared_norms(arrays, backend) if s > 1]) / 2


def _copy(array: Array, backend: Backend, dtype: DType, shift: int, absolute: bool) -> Array:
    copy = backend.copy(array, dtype)
    if absolute:
        copy = np.absolute(copy, out=copy) if backend is HOST else abs(copy)
    return backend.scale(copy, -shift)


def _widened(array: Array, dtype: DType, absolute: bool) -> Array:
    return WIDE.widen(_copy(move(array, HOST), HOST, dtype, 0, absolute))


class _Evaluation:
    """The attempts, in one working dtype. Each gives None if it cannot prove its result."""

    def __init__(
        self,
        plan: BasePlan,
        arrays: Sequence[Array],
        backend: Backend,
        dtype: DType,
        where: Where,
        goal: Goal,
    ) -> None:
        self.plan, self.arrays, self.backend, self.dtype = plan, arrays, backend, dtype
        self.where, self.goal = where, goal
        self.final, self.limits = np.finfo(goal.dtype), np.finfo(dtype)
        self.flow, self.reserved = flow_of(plan, goal.job), goal.reserved
        if dtype != goal.dtype:
            self.reserved += self.flow.elements(self.flow.outputs) * goal.dtype.itemsize

    def _inputs(self, flow: Flow, shifts: dict[int, int]) -> Inputs:
        """With these values divided by these powers of two."""
        inputs, absolute = in_dtype(flow, self.arrays, self.backend, self.dtype), self.goal.absolute
        shifts = {value: 0 for value, _ in flow.inputs} | shifts if absolute else shifts
        copy = partial(_copy, backend=self.backend, dtype=self.dtype, absolute=absolute)
        shifting = {value: partial(copy, shift=shift) for value, shift in shifts.items()}
        return inputs._replace(conversions={**inputs.conversions, **shifting}) if shifts else inputs

    def plainly(self) -> list[Scaled] | None:
        plan, backend, floor = self.plan, self.backend, self.limits.minexp
        gain = headroom_of(plan, self.goal.job) + _gain(self.arrays, backend)
        passes = max(len(self.flow.steps) / len(self.arrays), 1)
        if plan.order.cost.seconds * passes > _COSTLY_SECONDS and gain > -0.9 * floor:
            return None
        outputs = run(
            plan, self.flow, self._inputs(self.flow, {}), self.where, self.reserved
        ).arrays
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
        real_bytes, backend, floor = self.limits.dtype.itemsize, self.backend, self.limits.minexp
        flow, known, shifts = flow_of(self.plan, self.goal.job, real_bytes), {}, {}
        for at, (least, most) in enumerate(ranges.all_extremes(self.arrays, backend)):
            if not most < math.inf:
                raise ValueError(f"{self.goal.describe(at)} holds NaN or infinity")
            if least < self.limits.tiny and _flushes(backend, self.dtype):
                return None
            value, shift = flow.inputs[at][0], ranges.shift_for(most, real_bytes)
            known[value] = bounds.measured(least, most).shifted(shift, floor)
            if shift:
                shifts[value] = shift
        totals = run(self.plan, flow, self._inputs(flow, shifts), self.where, self.reserved, known)

        tops = [-math.inf] * len(totals.arrays)
        views = list(map(totals.view, totals.blocks))
        for (key, bound), view, (least, most) in zip(
            totals.blocks.items(), views, ranges.all_extremes(views, backend), strict=True
        ):
            if not most < math.inf or not self._negligible(bound.error, view, least, most):
                return None
            tops[key[0]] = max(tops[key[0]], bound.exponent + bounds.log2(most))
        exponents = list(map(self._shift, tops))
        for key, bound in totals.blocks.items():
            if bound.exponent != exponents[key[0]]:
                totals.scale(key, bound.exponent - exponents[key[0]])
        return list(map(Scaled, totals.arrays, exponents))

    def widely(self) -> list[Scaled]:
        if any(map(self.backend.tracks_gradient, self.arrays)):
            raise OverflowError(
                "autograd cannot follow this contraction: the entries of one "
                "intermediate span more than float64 can. Use Network.gradients()"
            )
        flow, dtype = self.flow, WIDE.widen(np.zeros((), self.dtype)).dtype
        widen = partial(_widened, dtype=self.dtype, absolute=self.goal.absolute)
        inputs = all_converted(flow, self.arrays, WIDE, dtype, widen)
        reserved = self.reserved + _NARROWING_COPIES * dtype.itemsize * flow.elements(flow.outputs)
        results = []
        for wide in run(self.plan, flow, inputs, self.where, reserved).arrays:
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
        small = error < bounds.log2(least) + self.final.machep
        return small and not ranges.has_zero(array, self.backend)

    def _shift(self, top: float) -> int:
        """The exponent to leave beside an output whose largest entry is 2**top."""
        wanted = self.goal.exponent
        if top == -math.inf:
            return wanted or 0
        if wanted is not None and self.final.minexp <= top - wanted <= math.log2(self.final.max):
            return wanted
        return math.floor(top) + 1


def _flushes(backend: Backend, dtype: DType) -> bool:
    """Whether the device takes subnormal numbers for zero, as CuPy does in single precision."""
    smallest = backend.from_host(np.full(1, np.finfo(dtype).smallest_subnormal, dtype))
    return not backend.to_host(smallest * 2.0).any()
