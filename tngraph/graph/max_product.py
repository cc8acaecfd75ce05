"""The largest product of a network's entries, and the assignment that gives it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, MAX_PLUS
from tngraph.compiler import flow
from tngraph.graph.planning import chosen_plan
from tngraph.graph.tensor import Index, Tensor
from tngraph.planner.cost import measure
from tngraph.planner.problem import Pairs, Problem, node_legs, volume
from tngraph.runtime.plan import Plan
from tngraph.runtime.routine import TRIFLE, Routine, free_memory
from tngraph.runtime.running import run

if TYPE_CHECKING:
    from tngraph.graph.network import Network

_DOUBLE = np.dtype(float)


class Best(NamedTuple):
    log_value: float
    """The natural logarithm of the largest product; minus infinity if every product is zero."""
    assignment: dict[Index, int]


def solve(network: "Network", given: Any, memory: float | str | None) -> Best:
    if 0 in network.sizes.values():
        raise ValueError("an index has size 0, so there is no assignment")
    logs = [_logarithm(name, tensor) for name, tensor in network.items()]
    if given is None and network.output:
        network = type(network)(network, (), network.exponent)
    plan = chosen_plan(network, given, memory, _DOUBLE, HOST)
    problem, pairs = plan.problem._replace(output=()), plan.order.pairs
    values = dict.fromkeys(range(len(problem.sizes)), 0)
    # Retracing needs every intermediate at once. While they do not fit, settle one index.
    while (index := _index_to_settle(problem, pairs, plan.memory)) is not None:
        (best,) = _run(problem._replace(output=(index,)), plan, flow.forward, logs)[1]
        values[index] = value = int(best.argmax())
        logs = [
            array[(*(slice(value, value + 1) if i == index else slice(None) for i in term), ...)]
            for array, term in zip(logs, problem.inputs, strict=True)
        ]
        problem = problem._replace(sizes=(*problem.sizes[:index], 1, *problem.sizes[index + 1 :]))
    steps, results = _run(problem, plan, flow.trail, logs)
    values.update(_retrace(steps, [*logs, *results], problem.sizes))
    log_value = float(results[-1]) + network.exponent * math.log(2)
    return Best(log_value, {network.numbered[1][index]: value for index, value in values.items()})


def _logarithm(name: Any, tensor: Tensor) -> np.ndarray:
    array = np.asarray(tensor)
    if array.dtype.kind == "c" or not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(
            f"max-product needs finite, real entries >= 0, which tensor {name!r} lacks"
        )
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(array, dtype=float))


def _index_to_settle(problem: Problem, pairs: Pairs, memory: float | None) -> int | None:
    weights: dict[int, int] = {}
    needed = 0
    for legs in node_legs(problem, pairs)[len(problem.inputs) :]:
        needed += 2 * _DOUBLE.itemsize * (elements := volume(legs, problem.sizes))
        for index in legs:
            weights[index] = weights.get(index, 0) + elements
    if not weights or needed <= (memory or (TRIFLE if needed <= TRIFLE else free_memory(HOST))):
        return None
    return max(weights, key=weights.__getitem__)


def _run(
    problem: Problem, plan: Plan, build: Any, logs: Sequence[np.ndarray]
) -> tuple[flow.Flow, list[np.ndarray]]:
    steps = build(problem, plan.order.pairs)
    routine = Routine(problem, measure(problem, plan.order.pairs), steps, plan.memory)
    return steps, run(routine, routine.schedule(logs, MAX_PLUS, _DOUBLE)[0], logs).arrays


def _retrace(
    steps: flow.Flow, arrays: Sequence[np.ndarray], sizes: Sequence[int]
) -> dict[int, int]:
    """From the last step back, choose the indices that each one summed."""
    held = {
        value: (array, axes)
        for (value, axes), array in zip([*steps.inputs, *steps.outputs], arrays, strict=True)
    }
    values: dict[int, int] = {}
    for out, a, b in reversed(steps.steps):
        if summed := sorted(steps.legs[a] - steps.legs[out]):
            shape = [sizes[index] for index in summed]
            free = dict(zip(summed, np.indices(shape, sparse=True), strict=True))
            scores: Any = 0.0
            for array, axes in (held[value] for value in (a, b) if value != flow.NONE):
                scores = scores + array[tuple(free.get(i, values.get(i, 0)) for i in axes)]
            values.update(
                zip(summed, map(int, np.unravel_index(scores.argmax(), shape)), strict=True)
            )
    return values
