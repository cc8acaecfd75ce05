"""Decides how much preparation a job can repay. Each rule here is a function of plain figures.

    loop    one pass over all the indices, with no plan
    eager   the back end's own operations, in the plan's order
    fused   our compiled kernels, in one arena

All times are predicted, never measured, so the same calls always lead to the same tiers.
Numba takes some 100 MB, so a small job with a bound on its memory never loads it.
"""

import math
from typing import Literal, NamedTuple

from tngraph.compiler.eager import CALL_SECONDS, DEEP
from tngraph.planner.cost import STEP_SECONDS
from tngraph.support.blas_threads import THREADED_WORK, WORTH_THREADS
from tngraph.support.compiled import Readiness

Tier = Literal["loop", "eager", "fused"]

_SMALL_JOB = 1.0  # seconds; a shorter job never compiles
_LONG_FUSED = 2.0  # one call that is fused whatever the gain
_LONG_EAGER = 10.0  # surely no small job, though eager steps may take a tenth of their prediction
_CONTRACTING_SHARE = 0.6  # the most of an algorithm's time that goes to its contractions
_COMPILING, _LOADING = 5.0, 0.4  # the kernels: once on a machine, and once in a process
_LOWERING_STEP, _FUSED_CALL, _WAKING_THREADS = 6e-5, 1e-5, 1e-4
_LEAST_GAIN = 0.2  # as a share of a call's time, under which the prediction cannot be trusted
_LOADING_ANNEALER = 0.1
_FINDING_BLAS = 0.01  # its libraries, once
_BETWEEN_REVIEWS = 0.02
FEW_TENSORS = 16  # the most that run as a loop, or from a template
# For each tensor, in turns of a plain loop: to plan and lower it, and to run its step.
_PLANNING_TURNS, _STEP_TURNS = 40_000, 150
LOOP_CALL_TURNS = 1000  # what a loop loses to a single product, however small they are
_PLANNING_TENSOR, _PROGRAM_CALL = 6e-5, 1e-6  # seconds to make a shape's program, and to enter it
_NARROWNESS, _ELEMENT_SECONDS = 3, 1e-9  # of small products, beside large ones
_AVOIDABLE = 0.5  # the share of a template's time that a shape's own order and layouts may save


def calls_until_planned(turns: int, forced: Tier | None) -> float:
    """By then a loop of so many turns has lost as much time as planning takes."""
    if forced == "loop" or turns <= _STEP_TURNS:
        return math.inf
    return _PLANNING_TURNS // (turns - _STEP_TURNS)


def suits_template(largest: int) -> bool:
    """With no more elements in any tensor, no sum is deep and no memory need be counted."""
    return largest <= DEEP


def calls_until_specialised(tensors: int, product_seconds: float, elements: int) -> float:
    """By then a template may have lost as much time as a program for the shape takes to make.

    The figures are those of the template's order at the true sizes. So an order that suits them
    badly, like any heavy job, gets no call at all.
    """
    seconds = _NARROWNESS * product_seconds + _ELEMENT_SECONDS * elements
    many_steps = max(CALL_SECONDS * (tensors - 1) - _FUSED_CALL, 0)  # which kernels take at once
    lost = _AVOIDABLE * seconds + many_steps - _PROGRAM_CALL
    return _PLANNING_TENSOR * tensors // lost if lost > 0 else math.inf


def calls_until_replanned(calls: int, seconds: float) -> float:
    """The more often a contraction has come, the more search it is worth."""
    return 4.0 * calls if calls > 1 else max(3.0, _BETWEEN_REVIEWS / max(seconds, 1e-6))


def readiness_to_anneal(avoidable_seconds: float, bounded: bool) -> Readiness | None:
    """How ready the annealer must be, if it is to pay at all."""
    if avoidable_seconds > _SMALL_JOB:
        return Readiness.UNCOMPILED
    if avoidable_seconds <= _LOADING_ANNEALER:
        return None
    return _without_compiling(bounded)


def _without_compiling(bounded: bool) -> Readiness:
    return Readiness.NUMBA_IMPORTED if bounded else Readiness.ON_DISK


class Figures(NamedTuple):
    eager_seconds: float  # of one call
    fused_seconds: float
    steps: int
    one_core: bool  # BLAS would run on one, where the kernels run on all
    calls: int  # so far, with this one
    expected_calls: int = 0
    earlier_seconds: float = 0.0  # of all calls so far, at the fused speed: the least they took
    one_job: bool = False  # whether those calls and this one belong to one algorithm's run
    lost_seconds: float = 0.0  # by all eager calls that these kernels would have sped up
    bounded: bool = False  # by a stated limit of memory

    @property
    def saving(self) -> float:
        """The seconds that the kernels would save on each call."""
        saved = self.eager_seconds - self.fused_seconds - _FUSED_CALL
        if self.one_core:
            saved += max(self.fused_seconds - _WAKING_THREADS, 0)
        return (
            saved if saved > _LEAST_GAIN * (self.fused_seconds + STEP_SECONDS * self.steps) else 0
        )


def readiness_to_fuse(figures: Figures) -> Readiness | None:
    """How ready the fused kernels must be, if they are to pay at all."""
    if figures.fused_seconds > _LONG_FUSED:
        return Readiness.UNCOMPILED
    saving = figures.saving
    gain = saving * (figures.calls + figures.expected_calls) - _LOWERING_STEP * figures.steps
    if gain <= 0:
        return None
    lost = figures.lost_seconds + saving
    job_seconds = figures.calls * figures.fused_seconds
    if figures.one_job:
        job_seconds = max(job_seconds, figures.earlier_seconds / _CONTRACTING_SHARE)
    no_small_job = job_seconds > _SMALL_JOB or figures.eager_seconds > _LONG_EAGER
    if no_small_job and lost > _LOADING / 2:
        return Readiness.UNCOMPILED
    long_program = figures.earlier_seconds > _SMALL_JOB and figures.lost_seconds > _COMPILING / 2
    if long_program and not figures.bounded:  # small jobs have added up
        return Readiness.UNCOMPILED
    return _without_compiling(figures.bounded) if max(gain, lost) > _LOADING else Readiness.LOADED


def calls_until_reviewed(calls: int, seconds: float) -> int:
    """For an eager job: soon at first, and then seldom enough to cost nothing."""
    return max(min(calls, int(_BETWEEN_REVIEWS / seconds)), calls // 4, 1)


def blas_threads_stall(heaviest_step: int) -> bool:
    """Whether BLAS would wake its threads for a product of this many multiplications, in vain."""
    return THREADED_WORK <= heaviest_step < WORTH_THREADS


def worth_sharing(fused_seconds: float) -> bool:
    """Among the kernels' threads."""
    return fused_seconds > _WAKING_THREADS


def worth_limiting_blas(calls: int, seconds: float) -> bool:
    return calls > 1 or seconds > _FINDING_BLAS
