"""Settles which plan a network runs by."""

from typing import Any

from tngraph.backends import Backend, DType
from tngraph.graph.graph import Graph
from tngraph.planner.cost import measure
from tngraph.planner.slicing import into_many
from tngraph.runtime import executors
from tngraph.runtime.automatic import automatic
from tngraph.runtime.plan import Plan, fitted, make_plan
from tngraph.support.units import parse_bytes

_WORTH_SHARING = 0.05  # predicted seconds
_SHARES = 32  # the same for any number of workers, so that the sum is the same too


def chosen_plan(
    network: Graph,
    given: Any,
    memory: float | str | None,
    dtype: DType,
    backend: Backend,
    executor: Any = None,
) -> Plan:
    problem, labels = network.numbered
    limit = None if memory is None else parse_bytes(memory)
    if executor is not None:
        executors.check(executor)
        if limit is None and getattr(given, "memory", None) is None:
            limit = executors.memory_each(executor, backend)
    if given is None:
        return automatic(problem, dtype, backend, limit).plan_for_call()
    if not isinstance(given, Plan):
        return make_plan(problem, labels, dtype, backend, memory=limit, path=given)
    plan = given if given.problem == problem else _renumbered(given, network)
    if limit is None or limit == plan.memory:
        return plan
    return fitted(Plan(problem, labels, plan.order, limit, dtype), backend)


def in_shares(plan: Plan) -> Plan:
    """With enough slices to hand to workers or to checkpoint, where the job is worth that."""
    if plan.seconds < _WORTH_SHARING or plan.slices >= _SHARES:
        return plan
    order = into_many(plan.problem, plan.order, _SHARES)
    return Plan(plan.problem, plan.labels, order, plan.memory, plan.dtype)


def require_same_indices(plan: Plan, network: Graph) -> None:
    """On each tensor and on the output, in any order."""
    if len(plan.problem.inputs) != len(network):
        raise ValueError(
            f"the plan does not fit: it has {len(plan.problem.inputs)} inputs, "
            f"but the network has {len(network)} tensors"
        )
    inputs, output, _ = plan.shapes
    for (name, tensor), planned in zip(network.items(), inputs, strict=True):
        if set(planned) != set(tensor.indices):
            raise ValueError(
                f"the plan does not fit: tensor {name!r} has the indices {tensor.indices}, "
                f"but the plan has {tuple(dict.fromkeys(planned))} for it"
            )
    if set(output) != set(network.output):
        raise ValueError(
            f"the plan does not fit: its output is {tuple(output)}, not {network.output}"
        )


def _renumbered(plan: Plan, network: Graph) -> Plan:
    """A plan that lists the same indices in another order; any other is refused."""
    require_same_indices(plan, network)
    problem, labels = network.numbered
    planned = dict(zip(plan.labels, plan.problem.sizes, strict=True))
    for name, tensor in network.items():
        for index, size in tensor.sizes.items():
            if size != planned[index]:
                raise ValueError(
                    f"the plan does not fit: index {index!r} has size {size} on tensor {name!r}, "
                    f"but {planned[index]} in the plan"
                )
    numbers = {label: number for number, label in enumerate(labels)}
    widths = {numbers[label]: width for label, width in plan.sliced.items()}
    return Plan(
        problem, labels, measure(problem, plan.order.pairs, widths), plan.memory, plan.dtype
    )
