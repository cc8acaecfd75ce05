"""A program that plans for itself, as those behind `einsum` and `Network.contract` do."""

import math
from functools import partial

from tngraph.backends import Array, Backend, DType
from tngraph.compiler import flow
from tngraph.planner.annealer import ANNEAL
from tngraph.planner.problem import Problem
from tngraph.runtime import tiers
from tngraph.runtime.base_plan import headroom_of
from tngraph.runtime.cache import cached
from tngraph.runtime.history import History, current
from tngraph.runtime.loop import Loop, can_loop, turns
from tngraph.runtime.plan import Plan, make_plan
from tngraph.runtime.program import Program

_WORTH_CHANGING = 0.85  # of the old plan's time


class AutomaticProgram:
    """It starts as a plain loop if it is tiny, and searches further the more often it is called."""

    def __init__(
        self,
        problem: Problem,
        dtype: DType,
        backend: Backend,
        memory: float | None,
        history: History,
        may_loop: bool = True,
    ) -> None:
        self.problem, self.dtype, self.backend, self.memory = problem, dtype, backend, memory
        self.history = history
        self._plan: Plan | None = None
        self._program: Program | None = None
        self.calls, self.next_search, self.loops_left = 0, 0.0, 0.0
        if may_loop and can_loop(problem, dtype, backend, history.forced):
            self.loops_left = tiers.calls_until_planned(turns(problem, dtype), history.forced)
            self._loop = Loop(problem, dtype)

    def __call__(self, *arrays: Array) -> Array:
        """Contract in plain arithmetic."""
        if self.loops_left > 0:
            self.loops_left -= 1
            if (context := current()).watchers:
                context.record("loop")
            return self._loop.run(arrays)[0]
        self.calls += 1
        if (program := self._program) is None or self.calls >= self.next_search:
            plan = self._searched()
            if program is None or program.plan is not plan:
                program = self._program = Program(plan, self.dtype, self.backend, {}, 0)
        return program(*arrays)

    @property
    def plan(self) -> Plan:
        return self._plan or self._searched()

    @property
    def headroom(self) -> float:
        """As `bounds.headroom`, for the next call, whose plan may be a new one."""
        if self.loops_left > 0:
            return math.log2(8 * math.prod(self.problem.sizes) * len(self.problem.inputs))
        return headroom_of(self.plan, flow.forward) + 1

    def plan_for_call(self) -> Plan:
        """Count a call that the caller will run."""
        self.calls += 1
        return self._searched()

    def _searched(self) -> Plan:
        plan = self._plan
        if plan is None:
            plan = self._planned(1)
            self.next_search = tiers.calls_until_replanned(1, plan.seconds)
        elif self.calls >= self.next_search:
            better = self._planned(2 * self.calls)  # as many calls again are to be expected
            self.next_search = tiers.calls_until_replanned(self.calls, plan.seconds)
            if better.seconds < _WORTH_CHANGING * plan.seconds:
                plan, self._program = better, None
        self._plan = plan
        return plan

    def _planned(self, runs: int) -> Plan:
        problem, history = self.problem, self.history
        make = partial(
            make_plan,
            problem,
            tuple(range(len(problem.sizes))),
            self.dtype,
            self.backend,
            memory=self.memory,
            runs=runs,
            annealer_is=partial(history.finds_ready, ANNEAL),
        )
        key = problem, self.dtype, self.backend, self.memory, runs, history.repeatable
        return cached(key, len(problem.inputs), make)


def automatic(
    problem: Problem, dtype: DType, backend: Backend, memory: float | None = None
) -> AutomaticProgram:
    history, key = current().history, (problem, dtype, backend, memory)
    found: AutomaticProgram | None = history.entries.get(key)
    return found or history.add(key, len(problem.inputs), AutomaticProgram(*key, history))
