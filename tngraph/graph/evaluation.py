"""Runs a network for its value, its gradients or its marginals, rightly at any magnitude."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from tngraph.backends import HOST, Array, DType, ranges
from tngraph.backends.base import Arrays, Reverse
from tngraph.compiler import flow
from tngraph.graph.graph import Graph
from tngraph.graph.planning import chosen_plan, in_shares
from tngraph.graph.tensor import Index, Tensor, require_dense, trusted
from tngraph.runtime import integers, magnitude
from tngraph.runtime.base_plan import flow_of, is_bounded
from tngraph.runtime.checkpoint import Checkpoint
from tngraph.runtime.gradients import checked_cotangent, spread, spread_elements
from tngraph.runtime.magnitude import Goal, Scaled
from tngraph.runtime.plan import Plan
from tngraph.runtime.running import HERE, Where
from tngraph.support.archive import File

_DOUBLE = np.dtype(float)
_MARGINALS_COPIES = 4  # while they are normalised
SCALED_HINT = "contract_scaled() gives it as a value and the logarithm of a scale"


def floating(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else _DOUBLE


def require_in_range(
    top: float, dtype: DType, what: str, hint: str, refuse_underflow: bool = False
) -> None:
    """Of an array whose largest entry is 2**top."""
    limits = np.finfo(dtype)
    too_small = refuse_underflow and top < limits.minexp + limits.machep
    if too_small or top > math.log2(limits.max):
        raise OverflowError(
            f"{what}, about 1e{top * math.log10(2):+.0f}, is out of the range of {dtype}. {hint}"
        )


def value(network: Graph) -> Tensor:
    """With every default. A small, ordinary network is spared the set-up of an evaluation."""
    problem, dtype = network.numbered[0], network.dtype
    ordinary = network.backend is HOST and dtype.char in "fdFD" and not network.exponent
    if ordinary and not (network.is_whole or network.is_charged) and 0 not in problem.sizes:
        array = magnitude.evaluate_small(problem, network.arrays, dtype)
        if array is not None:
            return trusted(array, network.output)
    return Evaluation(network, None, None).value()


class Evaluation:
    def __init__(
        self,
        network: Graph,
        plan: Any,
        memory: float | str | None,
        executor: Any = None,
        checkpoint: File | None = None,
    ) -> None:
        require_dense("a dense evaluation", network)
        self.network, self.backend = network, network.backend
        self.problem, self.labels = network.numbered
        self.dtype = floating(network.dtype)
        self.empty = 0 in self.problem.sizes
        saved = None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, self.problem, network.arrays, self.backend)
        self.where = Where(executor, saved)
        if saved and saved.order and not isinstance(plan, Plan):
            plan = Plan(self.problem, self.labels, saved.order, None, self.dtype)
        self.plan = chosen_plan(network, plan, memory, self.dtype, self.backend, executor)
        if saved and saved.order:
            self.plan = Plan(self.problem, self.labels, saved.order, self.plan.memory, self.dtype)
        elif saved or executor is not None:
            self.plan = in_shares(self.plan)

    def value(self) -> Tensor:
        network = self.network
        if network.is_whole and not network.exponent:
            return trusted(self._whole_numbers(), network.output)

        def compute(arrays: Arrays, where: Where) -> Arrays:
            (result,) = self._evaluate(arrays, where, self._goal(flow.forward, -network.exponent))
            return [self._in_range(result, network.exponent, "the result", SCALED_HINT, True)]

        reverse = partial(self._reverse_pass, network.exponent)
        return trusted(self._differentiably(compute, network.arrays, reverse)[0], network.output)

    def scaled(self) -> tuple[Tensor, float]:
        exponents: list[int] = []

        def compute(arrays: Arrays, where: Where) -> Arrays:
            ((array, exponent),) = self._evaluate(arrays, where, self._goal(flow.forward, None))
            is_zero = not exponent and not ranges.extremes(array, self.backend)[1]
            # Zero has no scale. When autograd computes it again, rounding may move the exponent.
            exponents.append(-self.network.exponent if is_zero else exponent)
            return [self.backend.scale(array, exponent - exponents[0])]

        def reverse(cotangent: Array) -> Arrays:
            return self._reverse_pass(-exponents[0], cotangent)

        (array,) = self._differentiably(compute, self.network.arrays, reverse)
        log_scale = (exponents[0] + self.network.exponent) * math.log(2)
        return trusted(array, self.network.output), log_scale

    def gradients(self, cotangent: Tensor | Array) -> dict[Hashable, Tensor]:
        network = self.network
        if isinstance(cotangent, Tensor):
            cotangent = cotangent.transpose(network.output).data
        if cotangent is not None and Tensor(cotangent, network.output).dtype.kind == "c":
            self.dtype = np.promote_types(self.dtype, np.complex64)
        cotangent = checked_cotangent(cotangent, self.problem, self.backend, self.dtype)
        compute = partial(self._gradients, network.exponent)
        found = self._differentiably(compute, [*network.arrays, cotangent])
        return {
            name: trusted(array, tensor.indices)
            for (name, tensor), array in zip(network.items(), found, strict=True)
        }

    def marginals(self) -> dict[Index, Array]:
        if not self.problem.sizes:
            return {}
        ones = checked_cotangent(None, self.problem, self.backend, self.dtype)
        found = self._differentiably(self._marginals, [*self.network.arrays, ones])
        return dict(zip(self.labels, found, strict=True))

    def _differentiably(
        self,
        compute: Callable[[Arrays, Where], Arrays],
        arrays: Arrays,
        reverse: Reverse | None = None,
    ) -> Arrays:
        """Autograd cannot see into a worker or a file, and would keep every slice's tensors."""
        backend = self.backend
        in_sight = self.where == HERE and not is_bounded(self.plan)
        if in_sight or not any(map(backend.tracks_gradient, arrays)):
            return compute(arrays, self.where)
        results = compute(list(map(backend.detached, arrays)), self.where)
        return backend.attached(results, arrays, lambda arrays: compute(arrays, HERE), reverse)

    def _reverse_pass(self, exponent: int, cotangent: Array) -> Arrays:
        arrays = list(map(self.backend.detached, [*self.network.arrays, cotangent]))
        return self._gradients(exponent, arrays, HERE)

    def _gradients(self, exponent: int, arrays: Arrays, where: Where) -> Arrays:
        """Of the tensors' product times 2**exponent. The last array is the cotangent."""
        problem, reverse = self.problem, flow_of(self.plan, flow.gradients)
        reserved = self.dtype.itemsize * spread_elements(reverse, problem.inputs)
        goal = self._goal(flow.gradients, -exponent)._replace(reserved=reserved)
        hint, found = "Rescale the tensors by what contract_scaled() gives", []
        for name, result, (_, axes), term in zip(
            self.network,
            self._evaluate(arrays, where, goal),
            reverse.outputs,
            problem.inputs,
            strict=True,
        ):
            shared = self._in_range(result, exponent, f"the gradient of {name!r}", hint)
            found.append(spread(shared, axes, term, problem.sizes, self.backend))
        return found

    def _marginals(self, arrays: Arrays, where: Where) -> Arrays:
        backend, sizes = self.backend, self.problem.sizes
        reserved = _MARGINALS_COPIES * self.dtype.itemsize * sum(sizes)
        goal = self._goal(flow.marginals, None)._replace(entrywise=False, reserved=reserved)
        sums = [array for array, _ in self._evaluate(arrays, where, goal)]
        no_marginals = ValueError("the network sums to zero, so it has no marginals")
        if self.empty:
            raise no_marginals
        if any(map(backend.tracks_gradient, arrays)):
            if ranges.has_zero(backend.xp.stack([array.sum() for array in sums]), backend):
                raise no_marginals
            return [array / array.sum() for array in sums]
        with backend.active():  # all at once, since there may be thousands
            flat = backend.to_host(backend.xp.concatenate(sums))
        starts = np.cumsum([0, *sizes])
        flat /= abs(flat).max() or 1  # so that no sum overflows
        totals = np.add.reduceat(flat, starts[:-1], dtype=np.promote_types(flat.dtype, "f"))
        if not np.all(totals):
            raise no_marginals
        flat /= np.repeat(totals, sizes)
        shares = backend.from_host(flat)
        return [shares[start:stop] for start, stop in pairwise(starts.tolist())]

    def _goal(self, job: flow.Job, exponent: int | None) -> Goal:
        return Goal(job, self.dtype, self.network.describe, exponent)

    def _evaluate(self, arrays: Arrays, where: Where, goal: Goal) -> list[Scaled]:
        if not self.empty:
            return magnitude.evaluate(self.plan, arrays, self.backend, where, goal)
        ports = flow_of(self.plan, goal.job).outputs
        shapes = [[self.problem.sizes[index] for index in axes] for _, axes in ports]
        return [Scaled(self.backend.zeros(shape, self.dtype), 0) for shape in shapes]

    def _in_range(
        self, result: Scaled, exponent: int, what: str, hint: str, refuse_underflow: bool = False
    ) -> Array:
        """The result times 2**exponent, as a plain array."""
        array, backend, exponent = result.array, self.backend, result.exponent + exponent
        if not exponent:
            return array
        limits, most = np.finfo(self.dtype), ranges.extremes(array, backend)[1]
        top = exponent + math.log2(most) if most else 0
        require_in_range(top, self.dtype, what, hint, refuse_underflow)
        if top >= limits.minexp or backend.tracks_gradient(array):
            return backend.scale(array, exponent)
        # A device may flush such numbers to zero when it computes them, but it can hold them.
        return backend.from_host(HOST.scale(backend.to_host(array), exponent))

    def _whole_numbers(self) -> Array:
        network, backend = self.network, self.backend
        dtype = network.dtype if network.dtype in (np.bool_, np.uint64) else np.dtype(np.int64)
        if self.empty:
            return backend.zeros([network.sizes[index] for index in network.output], dtype)
        return integers.contract(
            self.plan, network.arrays, backend, dtype, self.where, network.describe
        )
