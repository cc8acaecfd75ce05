"""Runs a network for its value, its gradients or its marginals, rightly at any magnitude."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tngraph.backends import HOST, Array, DType, as_array, ranges
from tngraph.compiler import flow
from tngraph.compiler.schedule import addressable
from tngraph.graph.planning import chosen_plan, in_shares
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.planner.problem import Pairs, Problem
from tngraph.runtime import magnitude
from tngraph.runtime.checkpoint import Checkpoint
from tngraph.runtime.magnitude import Scaled
from tngraph.runtime.plan import Plan
from tngraph.runtime.program import checked_cotangent, full_gradient
from tngraph.runtime.running import Where, run
from tngraph.support.archive import File

if TYPE_CHECKING:
    from tngraph.graph.network import Network

_DOUBLE = np.dtype(float)


def floating(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else _DOUBLE


def at_once(network: "Network") -> Tensor | None:
    """The value of a small, ordinary network."""
    problem, dtype = network.numbered[0], network.dtype
    if network.backend is not HOST or dtype.char not in "fdFD" or 0 in problem.sizes:
        return None
    array = magnitude.briefly(problem, network.arrays, dtype)
    return None if array is None else trusted(array, network.output)


class Evaluation:
    def __init__(
        self,
        network: "Network",
        plan: Any,
        memory: float | str | None,
        executor: Any = None,
        checkpoint: File | None = None,
    ) -> None:
        self.network, self.backend, self.arrays = network, network.backend, network.arrays
        self.problem, self.labels = network.numbered
        self.dtype = floating(network.dtype)
        self.empty = 0 in self.problem.sizes
        saved = None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, self.problem, self.arrays, self.backend)
        self.where = Where(executor, saved)
        if saved and saved.order and not isinstance(plan, Plan):
            plan = Plan(self.problem, self.labels, saved.order, None, self.dtype)
        self.plan = chosen_plan(network, plan, memory, self.dtype, self.backend, executor)
        if saved and saved.order:
            self.plan = Plan(self.problem, self.labels, saved.order, self.plan.memory, self.dtype)
        elif saved or executor is not None:
            self.plan = in_shares(self.plan)

    def value(self) -> Tensor:
        if self.network.dtype.kind not in "fc" and not self.network.exponent:
            return trusted(self._whole_numbers(), self.network.output)
        (result,) = self._evaluate(flow.forward, self.arrays, normalised=False)
        hint = "contract_scaled() gives it as a value and the logarithm of a scale"
        return trusted(self._in_range(result, "the result", hint), self.network.output)

    def scaled(self) -> tuple[Tensor, float]:
        ((array, exponent),) = self._evaluate(flow.forward, self.arrays, normalised=True)
        return trusted(array, self.network.output), (exponent + self.network.exponent) * math.log(2)

    def gradients(self, cotangent: Tensor | Array) -> dict[Hashable, Tensor]:
        network, problem, backend = self.network, self.problem, self.backend
        if isinstance(cotangent, Tensor):
            cotangent = cotangent.transpose(network.output).data
        if cotangent is not None and Tensor(cotangent, network.output).dtype.kind == "c":
            self.dtype = np.promote_types(self.dtype, np.complex64)
        inputs = [*self.arrays, checked_cotangent(cotangent, problem, backend, self.dtype)]
        results = self._evaluate(flow.gradients, inputs, normalised=False)
        ports = self.plan.routine(flow.gradients).flow.outputs
        found = {}
        for name, result, (_, axes), term in zip(
            network, results, ports, problem.inputs, strict=True
        ):
            hint = "Rescale the tensors by what contract_scaled() gives"
            shared = self._in_range(result, f"the gradient of {name!r}", hint)
            array = full_gradient(shared, axes, term, problem.sizes, backend)
            found[name] = trusted(array, network[name].indices)
        return found

    def marginals(self) -> dict[Index, Array]:
        backend, sizes = self.backend, self.problem.sizes
        if not sizes:
            return {}
        ones = checked_cotangent(None, self.problem, backend, self.dtype)
        sums = self._evaluate(
            flow.marginals, [*self.arrays, ones], normalised=True, entrywise=False
        )
        with backend.active():  # all at once, since there may be thousands
            flat = backend.to_host(backend.xp.concatenate([array for array, _ in sums]))
        starts = np.cumsum([0, *sizes])
        flat = flat / (abs(flat).max(initial=0) or 1)  # so that no sum overflows
        if self.empty or not (totals := np.add.reduceat(flat, starts[:-1])).all():
            raise ValueError("the network sums to zero, so it has no marginals")
        shares = backend.from_host(flat / np.repeat(totals, sizes))
        return {
            label: shares[a:b]
            for label, (a, b) in zip(self.labels, pairwise(starts.tolist()), strict=True)
        }

    def _evaluate(
        self,
        build: Callable[[Problem, Pairs], flow.Flow],
        arrays: Sequence[Array],
        normalised: bool,
        entrywise: bool = True,
    ) -> list[Scaled]:
        if self.empty:
            ports = self.plan.routine(build).flow.outputs
            shapes = [[self.problem.sizes[index] for index in axes] for _, axes in ports]
            return [Scaled(self.backend.zeros(shape, self.dtype), 0) for shape in shapes]
        normalised = normalised or self.network.exponent != 0
        goal = magnitude.Goal(self.dtype, normalised, entrywise, self.network.describe)
        routines = partial(self.plan.routine, build)
        return magnitude.evaluate(routines, arrays, self.backend, self.where, goal)

    def _in_range(self, result: Scaled, what: str, hint: str) -> Array:
        array, exponent = result.array, result.exponent + self.network.exponent
        if not exponent or not (most := ranges.extremes(array, self.backend)[1]):
            return array
        limits, top = np.finfo(self.dtype), exponent + math.log2(most)
        if not limits.minexp + limits.machep <= top < limits.maxexp:
            raise OverflowError(
                f"{what}, about 1e{top * math.log10(2):+.0f}, is out of the range of "
                f"{self.dtype}. {hint}"
            )
        return self.backend.scale(array, exponent)

    def _whole_numbers(self) -> Array:
        """Floats are exact up to 2**53, and far faster. Past that they tell whether the
        integers, which are exact modulo 2**64, have wrapped."""
        backend, kind = self.backend, self.network.dtype.kind
        dtype = np.dtype(np.uint64 if self.network.dtype == np.uint64 else np.int64)
        ((estimate, exponent),) = self._evaluate(flow.forward, self.arrays, normalised=False)
        if kind == "b":
            return as_array(estimate != 0)
        self.where = self.where._replace(checkpoint=None)  # it holds the first pass
        with backend.active():
            bound, bound_exponent = estimate, exponent
            if kind == "i" and any(backend.to_host((array < 0).any()) for array in self.arrays):
                arrays = [as_array(abs(backend.copy(array, _DOUBLE))) for array in self.arrays]
                ((bound, bound_exponent),) = self._evaluate(flow.forward, arrays, normalised=False)
            if self.empty or (not bound_exponent and ranges.extremes(bound, backend)[1] < 2**53):
                return backend.cast(estimate, dtype)
            arrays, copied = addressable(self.arrays, backend, dtype)
            routine = self.plan.routine(flow.forward)
            schedule, _ = routine.schedule(arrays, backend, dtype, copied)
            (exact,) = run(routine, schedule, arrays, self.where).arrays
            if (
                exponent
                or backend.to_host(abs(backend.copy(exact, _DOUBLE) - estimate).max()) > 2**62
            ):
                raise OverflowError(
                    f"the result is out of the range of {dtype}. contract_scaled() gives it "
                    "in floating point"
                )
        return exact
