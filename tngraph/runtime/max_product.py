"""The largest product of some arrays' entries, and the values of the indices that give it.

Retracing the choices needs every intermediate at once. Where those do not fit, the order is cut
in two at one intermediate, which alone is kept; or, if that is too large, one index is settled.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tngraph.backends import HOST, MAX_PLUS, Array, move
from tngraph.compiler import flow
from tngraph.compiler.flow import Job
from tngraph.planner.cost import measure
from tngraph.planner.problem import Legs, Pairs, Problem, node_legs, number_indices, volume
from tngraph.runtime.base_plan import BasePlan, flow_of
from tngraph.runtime.inputs import Inputs
from tngraph.runtime.memory import limit_for
from tngraph.runtime.running import run

_DOUBLE = np.dtype(float)
_RETRACING_COPIES = 4  # of the entries among which one step chooses


class _Factor(NamedTuple):
    array: Array
    indices: tuple[int, ...]
    is_logarithm: bool = False

    def given(self, values: Mapping[int, int]) -> "_Factor":
        where = [values.get(index, slice(None)) for index in self.indices]
        free = tuple([index for index in self.indices if index not in values])
        return _Factor(self.array[(*where, ...)], free, self.is_logarithm)


class _Part(NamedTuple):
    """Some factors, and the order in which they are multiplied."""

    factors: Sequence[_Factor]
    pairs: Pairs

    def given(self, values: Mapping[int, int]) -> "_Part":
        return _Part([factor.given(values) for factor in self.factors], self.pairs)

    def below(self, top: int, replaced: Mapping[int, _Factor]) -> "_Part":
        """The subtree of a node, in which these nodes have become factors."""
        count, nodes = len(self.factors), [top]
        for node in nodes:
            if node >= count and node not in replaced:
                nodes += self.pairs[node - count]
        leaves = [node for node in nodes if node < count or node in replaced]
        steps = sorted(set(nodes).difference(leaves))
        number = {node: at for at, node in enumerate([*leaves, *steps])}
        pairs = [(number[a], number[b]) for a, b in (self.pairs[node - count] for node in steps)]
        return _Part([replaced.get(node) or self.factors[node] for node in leaves], pairs)


def solve(plan: BasePlan, arrays: Sequence[Array]) -> tuple[float, dict[int, int]]:
    """The natural logarithm of the largest product, and the value of each index."""
    problem = plan.problem
    part = _Part(list(map(_Factor, arrays, problem.inputs)), plan.order.pairs)
    closed = problem._replace(output=())
    needed = _trail_bytes(closed, part)[0]
    solver = _Solver(problem.sizes, limit_for(needed, plan.memory, HOST))
    with np.errstate(divide="ignore"):
        # The caller's plan keeps its flow and executable for the next call.
        if needed <= solver.memory and plan.problem == closed and not plan.order.widths:
            log_value = solver.retrace(part, plan, range(len(problem.sizes)))
        else:
            log_value = solver.settle(part)
    return log_value, {index: solver.values.get(index, 0) for index in range(len(problem.sizes))}


def _logarithm(array: Array) -> np.ndarray:
    return np.log(move(array, HOST), out=np.empty(tuple(array.shape)), dtype=float)


def _trail_bytes(problem: Problem, part: _Part) -> tuple[int, list[Legs]]:
    """What retracing in one pass needs, and the indices of each tensor that it holds."""
    legs = node_legs(problem, part.pairs)
    held = [*map(frozenset, problem.inputs), *legs[len(problem.inputs) :]]
    elements = [volume(indices, problem.sizes) for indices in held]
    return _DOUBLE.itemsize * (2 * sum(elements) + _RETRACING_COPIES * max(elements)), held


class _Solver:
    def __init__(self, sizes: Sequence[int], memory: float) -> None:
        self.sizes, self.memory = dict(enumerate(sizes)), memory
        self.reserved = 0  # the bytes of the intermediates that are being kept
        self.values: dict[int, int] = {}

    def settle(self, part: _Part) -> float:
        """Choose the values of all the part's indices. Returns its largest logarithm."""
        while True:
            problem, labels = self._numbered(part, ())
            needed, held = _trail_bytes(problem, part)
            room = self.memory - self.reserved
            if needed <= room or max(problem.sizes, default=1) == 1:
                return self.retrace(part, self._plan(part, ()), labels)
            middle = _middle(part.pairs)
            kept = _DOUBLE.itemsize * volume(held[middle], problem.sizes)
            if len(part.factors) > 3 and kept <= room / 8:
                return self._halve(part, middle, [labels[i] for i in sorted(held[middle])])
            index = labels[_heaviest_index(held, problem.sizes)]
            (best,) = self._run(part, self._plan(part, (index,)), flow.forward)
            self.values[index] = int(best.argmax())
            part = part.given(self.values)

    def _halve(self, part: _Part, middle: int, boundary: Sequence[int]) -> float:
        inside = part.below(middle, {})
        (message,) = self._run(inside, self._plan(inside, boundary), flow.forward)
        root = len(part.factors) + len(part.pairs) - 1
        outside = part.below(root, {middle: _Factor(message, tuple(boundary), True)})
        self.reserved += message.nbytes
        log_value = self.settle(outside)
        self.reserved -= message.nbytes
        del outside, message
        self.settle(inside.given(self.values))
        return log_value

    def retrace(self, part: _Part, plan: BasePlan, labels: Sequence[Any]) -> float:
        """From the last step back, choose the indices that each one summed."""
        steps, results = flow_of(plan, flow.trail), self._run(part, plan, flow.trail)
        sizes = steps.sizes
        held = {
            value: _Factor(array, axes, True)
            for (value, axes), array in zip(steps.outputs, results, strict=True)
        }
        for (value, axes), factor in zip(steps.inputs, part.factors, strict=True):
            held[value] = factor._replace(indices=axes)
        chosen: dict[int, int] = {}
        for out, a, b in reversed(steps.steps):
            if summed := sorted(steps.legs[a] - steps.legs[out]):
                shape = [sizes[index] for index in summed]
                free = dict(zip(summed, np.indices(shape, sparse=True), strict=True))
                scores: Any = 0.0
                for value in (a,) if b == flow.NONE else (a, b):
                    array, axes, is_logarithm = held[value]
                    array = array[
                        (*[slice(None) if i in free else chosen.get(i, 0) for i in axes], ...)
                    ]
                    array = array if is_logarithm else _logarithm(array)
                    scores = scores + array[tuple([free[i] for i in axes if i in free])]
                best = np.unravel_index(scores.argmax(), shape)
                chosen.update(zip(summed, map(int, best), strict=True))
        self.values.update({label: chosen.get(index, 0) for index, label in enumerate(labels)})
        return float(results[-1])

    def _numbered(self, part: _Part, output: Sequence[int]) -> tuple[Problem, Sequence[Any]]:
        return number_indices([factor.indices for factor in part.factors], output, self.sizes)  # type: ignore[arg-type]

    def _plan(self, part: _Part, output: Sequence[int]) -> BasePlan:
        problem, labels = self._numbered(part, output)
        return BasePlan(problem, tuple(labels), measure(problem, part.pairs), self.memory, _DOUBLE)

    def _run(self, part: _Part, plan: BasePlan, job: Job) -> list[np.ndarray]:
        steps = flow_of(plan, job)
        logs = {at: _logarithm for at, factor in enumerate(part.factors) if not factor.is_logarithm}
        inputs = Inputs([factor.array for factor in part.factors], MAX_PLUS, _DOUBLE, logs)
        return run(plan, steps, inputs, reserved=self.reserved).arrays


def _middle(pairs: Pairs) -> int:
    """The node whose subtree holds nearest to half of the factors."""
    count = len(pairs) + 1
    factors = [1] * count
    for a, b in pairs:
        factors.append(factors[a] + factors[b])
    return min(range(len(factors)), key=lambda node: abs(2 * factors[node] - count))


def _heaviest_index(tensors: Sequence[Legs], sizes: Sequence[int]) -> int:
    weights = [0] * len(sizes)
    for indices in tensors:
        elements = volume(indices, sizes)
        for index in indices:
            weights[index] += elements * (sizes[index] > 1)
    return weights.index(max(weights))
