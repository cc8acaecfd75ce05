"""What running reads of a plan. `Plan` adds what users call."""

from collections.abc import Hashable, Sequence
from math import inf

from tngraph.backends import DType
from tngraph.compiler import bounds
from tngraph.compiler.flow import Flow, Job, with_rescaling
from tngraph.planner.cost import Order
from tngraph.planner.problem import Problem


class BasePlan:
    problem: Problem
    labels: tuple[Hashable, ...]
    order: Order
    memory: float | None
    """The limit in bytes that its programs keep to; None for what is free."""
    dtype: DType
    """The dtype that `peak_bytes` assumes."""
    _flows: dict[tuple[Job, int], Flow]
    _headrooms: dict[Job, float]

    def __init__(
        self,
        problem: Problem,
        labels: tuple[Hashable, ...],
        order: Order,
        memory: float | None,
        dtype: DType,
    ) -> None:
        vars(self).update(problem=problem, labels=labels, order=order, memory=memory, dtype=dtype)
        vars(self).update(_flows={}, _headrooms={})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Plan is immutable")

    def check_shape(self, at: int, shape: Sequence[int], name: str) -> None:
        """Raise ValueError unless the input at this position may have this shape."""
        term, sizes = self.problem.inputs[at], self.problem.sizes
        if len(shape) != len(term):
            raise ValueError(
                f"the plan does not fit: {name} has {len(shape)} axes, but the plan "
                f"has the indices {[self.labels[index] for index in term]} for it"
            )
        for index, size in zip(term, shape, strict=True):
            if size != sizes[index]:
                raise ValueError(
                    f"the plan does not fit: index {self.labels[index]!r} has size "
                    f"{size} on {name}, but {sizes[index]} in the plan"
                )


def is_bounded(plan: BasePlan) -> bool:
    """By a stated limit."""
    return plan.memory is not None and plan.memory < inf


def flow_of(plan: BasePlan, job: Job, factors: int = 0) -> Flow:
    """Always the same object, which rescales after so many factors if that is not 0."""
    if (job, factors) not in plan._flows:
        made = (
            with_rescaling(flow_of(plan, job), factors)
            if factors
            else job(plan.problem, plan.order.pairs)
        )
        plan._flows.setdefault((job, factors), made)
    return plan._flows[job, factors]


def headroom_of(plan: BasePlan, job: Job) -> float:
    if job not in plan._headrooms:
        plan._headrooms[job] = bounds.headroom(flow_of(plan, job), plan.order.cost.flops)
    return plan._headrooms[job]
