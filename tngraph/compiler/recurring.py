"""The cache of plans behind `einsum` and `Network.contract`."""

from collections.abc import Hashable

from tngraph.backends import Array, Backend, DType
from tngraph.compiler.plan import make_plan
from tngraph.compiler.program import Program
from tngraph.planner.problem import Problem
from tngraph.support.cache import Cache

MOST_TENSORS = 50_000  # in all the plans of a cache together
_FIRST_REVIEW = 0.02  # seconds of predicted work


class Recurring:
    """A contraction that may come again. The more often it has, the more search it is worth."""

    def __init__(
        self, problem: Problem, dtype: DType, backend: Backend, memory: float | None
    ) -> None:
        self.backend, self.calls = backend, 1
        self.plan = make_plan(
            problem, tuple(range(len(problem.sizes))), dtype, backend, memory=memory
        )
        self.program: Program | None = None
        self.review = max(8.0, _FIRST_REVIEW / max(self.plan.seconds, 1e-6))

    def __call__(self, *arrays: Array) -> Array:
        """Contract in plain arithmetic."""
        self.calls += 1
        if self.calls >= self.review:
            self.again(0)
        if (program := self.program) is None:
            program = self.program = Program(self.plan, self.plan.dtype, self.backend, {}, 1)
        return program(*arrays)

    def again(self, calls: int) -> None:
        self.calls += calls
        if self.calls >= self.review:
            self.review, old = 8.0 * self.calls, self.plan
            new = make_plan(
                old.problem, old.labels, old.dtype, self.backend, memory=old.memory, runs=self.calls
            )
            if new.seconds < 0.85 * old.seconds:
                self.plan, self.program = new, None


_known: Cache[Recurring] = Cache(MOST_TENSORS)


def recurring(
    problem: Problem, dtype: DType, backend: Backend, memory: float | None = None, calls: int = 1
) -> Recurring:
    """Count more calls of a contraction."""
    key: Hashable = problem, dtype, backend, memory
    if (found := _known.get(key)) is None:
        return _known.put(key, Recurring(problem, dtype, backend, memory), len(problem.inputs) + 10)
    found.again(calls)
    return found
