"""The cache of plans behind `einsum` and `Network.contract`."""

import math
from collections.abc import Hashable
from functools import cached_property
from string import ascii_letters

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType
from tngraph.compiler import flow
from tngraph.planner.problem import Problem
from tngraph.runtime.plan import Plan, make_plan
from tngraph.runtime.program import Program
from tngraph.support.cache import Cache

MOST_TENSORS = 50_000  # in all the plans of a cache together
_FIRST_REVIEW = 0.02  # seconds of predicted work
_MOST_LOOPED = 16  # tensors
# For each tensor, in turns of a plain loop: to plan and compile it, and to run its step.
_COMPILING_TURNS, _STEP_TURNS = 40_000, 150


class Recurring:
    """A contraction that may come again. The more often it has, the more search it is worth.

    A tiny one is not planned at all, until a plain loop over all its indices has lost as much time
    as planning takes.
    """

    def __init__(
        self, problem: Problem, dtype: DType, backend: Backend, memory: float | None
    ) -> None:
        self.problem, self.dtype, self.backend, self.memory = problem, dtype, backend, memory
        self.program: Program | None = None
        self.calls, self.review, self.loops = 0, 3.0, 0.0
        few = 2 <= len(problem.inputs) <= _MOST_LOOPED and len(problem.sizes) <= len(ascii_letters)
        if few and backend is HOST and dtype.kind in "fc":
            turns = math.prod(problem.sizes) * (4 if dtype.kind == "c" else 1)
            self.loops = (
                _COMPILING_TURNS // (turns - _STEP_TURNS) if turns > _STEP_TURNS else math.inf
            )
        if self.loops:
            *terms, output = (
                "".join([ascii_letters[index] for index in term])
                for term in (*problem.inputs, problem.output)
            )
            self.subscripts = f"{','.join(terms)}->{output}"

    @cached_property
    def plan(self) -> Plan:
        made = self._planned(1)
        self.review = max(3.0, _FIRST_REVIEW / max(made.seconds, 1e-6))
        return made

    @property
    def headroom(self) -> float:
        """As a routine's, for the next call."""
        if self.loops > 0:
            return math.log2(_COMPILING_TURNS * _MOST_LOOPED**2)
        return self.plan.routine(flow.forward).headroom + 1

    def __call__(self, *arrays: Array) -> Array:
        """Contract in plain arithmetic."""
        if self.loops > 0:
            self.loops -= 1
            result = np.einsum(self.subscripts, *arrays, dtype=self.dtype, casting="same_kind")
            return np.asarray(result)
        self.calls += 1
        if self.calls >= self.review:
            self.again(0)
        if (program := self.program) is None:
            program = self.program = Program(self.plan, self.dtype, self.backend, {}, 1)
        return program(*arrays)

    def again(self, calls: int) -> Plan:
        """Count more calls, and give the plan for them."""
        self.calls, old = self.calls + calls, self.plan
        if self.calls >= self.review:
            self.review = 4.0 * self.calls
            # As many calls again are to be expected.
            if (new := self._planned(2 * self.calls)).seconds < 0.85 * old.seconds:
                self.plan, self.program = new, None
        return self.plan

    def _planned(self, runs: int) -> Plan:
        labels = tuple(range(len(self.problem.sizes)))
        return make_plan(
            self.problem, labels, self.dtype, self.backend, memory=self.memory, runs=runs
        )


_known: Cache[Recurring] = Cache(MOST_TENSORS)


def recurring(
    problem: Problem, dtype: DType, backend: Backend, memory: float | None = None
) -> Recurring:
    key: Hashable = problem, dtype, backend, memory
    return _known.get(key) or _known.put(
        key, Recurring(problem, dtype, backend, memory), len(problem.inputs) + 10
    )
