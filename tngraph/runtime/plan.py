"""The plan of a contraction, and the function that makes one."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from tngraph.backends import HOST, Array, Backend, DType, backend_of, get_backend
from tngraph.compiler import flow
from tngraph.compiler.executable import Executable, Target
from tngraph.planner import foreign, paths, search
from tngraph.planner.cost import Objective, measure, slice_count
from tngraph.planner.problem import Problem, number_indices, volume
from tngraph.runtime import report, tiers
from tngraph.runtime.base_plan import BasePlan, flow_of, is_bounded
from tngraph.runtime.history import History
from tngraph.runtime.memory import SURELY_FREE, usable
from tngraph.runtime.program import Program
from tngraph.runtime.usage import Usage
from tngraph.support import figures
from tngraph.support.compiled import Readiness
from tngraph.support.lazy import cached_property
from tngraph.support.units import parse_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import DTypeLike

_EXPECTED_RUNS = 500  # of a program that someone compiles by hand
_TENSORS_IN_MEMORY = 2  # the largest, and what it is made from or into


class Plan(BasePlan):
    """The order, slices, cost and peak memory of a contraction, from its shapes alone. Immutable.

    Make one with `tngraph.plan` or `Network.plan`, and print it for a report.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.problem, self.labels, self.order, self.memory, self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        return self.problem, self.labels, tuple(self.path), frozenset(self.order.widths.items())

    def __repr__(self) -> str:
        return report.text(self, self.peak_bytes)

    def _repr_html_(self) -> str:
        return report.html(self, self.peak_bytes)

    @property
    def shapes(self) -> tuple[list[list[Hashable]], list[Hashable], dict[Hashable, int]]:
        """The inputs, output and sizes that it was made for."""
        terms = (*self.problem.inputs, self.problem.output)
        *inputs, output = ([self.labels[index] for index in term] for term in terms)
        return inputs, output, dict(zip(self.labels, self.problem.sizes, strict=True))

    @property
    def path(self) -> list[tuple[int, ...]]:
        """Pairs of positions, in opt_einsum's convention."""
        return paths.to_path(self.order.pairs) or [(0,)]

    @property
    def flops(self) -> int:
        """The multiplications, over all slices."""
        return self.order.cost.flops

    @property
    def largest(self) -> int:
        """The elements in the largest intermediate of a slice."""
        return self.order.cost.largest

    @property
    def seconds(self) -> float:
        """The predicted time, in float64 on two recent CPU cores."""
        return self.order.cost.seconds

    @property
    def sliced(self) -> dict[Hashable, int]:
        """The sliced indices, each with the length of the blocks that it is cut into."""
        return {self.labels[index]: width for index, width in sorted(self.order.widths.items())}

    @property
    def slices(self) -> int:
        return slice_count(self.problem.sizes, self.order.widths)

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory in use at once on the CPU, beyond the inputs and with the result."""
        if 0 in self.problem.sizes:
            return self.dtype.itemsize * volume(self.problem.output, self.problem.sizes)
        memory = self.memory or math.inf  # what happens to be free is no part of a plan
        unlimited = BasePlan(self.problem, self.labels, self.order, memory, self.dtype)
        return _first_executable(unlimited, HOST).peak_bytes

    def compile(
        self,
        dtype: "DTypeLike | None" = None,
        backend: str | Backend | None = None,
        constants: Mapping[int, Array] | None = None,
    ) -> Program:
        """A function of the input arrays. `constants` maps positions to arrays that never change:
        their part is computed now, and the function takes only the others."""
        if backend is None:
            backend = backend_of(next(iter(constants.values()))) if constants else HOST
        return Program(
            self,
            self.dtype if dtype is None else np.dtype(dtype),
            get_backend(backend),
            constants or {},
            _EXPECTED_RUNS,
        )

    def draw(self) -> "Figure":
        """A figure of the contraction tree, and of each step's cost and memory."""
        return figures.draw(self)


def plan(
    inputs: Iterable[Iterable[Hashable]],
    output: Iterable[Hashable],
    sizes: Mapping[Any, int],
    minimize: Objective = "time",
    memory: float | str | None = None,
    seconds: float | None = None,
    path: Any = None,
    seed: int = 0,
    *,
    dtype: "DTypeLike" = "float64",
    largest: float = math.inf,
    runs: float = 1,
) -> Plan:
    """Plan a contraction from its shapes.

    Args:
        inputs: each tensor's index labels, which may be any hashable values.
        output: the result's.
        sizes: the size of each label.
        minimize: "time", "flops", or "size" for the largest intermediate.
        memory: a bound on peak bytes, as a number or like "2GB", which the plan slices to meet.
            None is what is free, and `math.inf` no bound.
        seconds: how long to search. Without it the effort suits the job, and the plan repeats.
        path: an order to use instead of searching: a path in opt_einsum's convention, an
            opt_einsum or cotengra optimiser or its name, or a cotengra tree.
        seed: of the search.
        dtype: what the memory is counted in.
        largest: a bound on the elements of any intermediate, which the plan slices to meet.
        runs: how often it will run, which makes more search worth its time.
    """
    problem, labels = number_indices(inputs, output, sizes)
    return make_plan(
        problem, labels, np.dtype(dtype), HOST, minimize, memory, seconds, path, seed, largest, runs
    )


def make_plan(
    problem: Problem,
    labels: tuple[Hashable, ...],
    dtype: DType,
    backend: Backend,
    minimize: Objective = "time",
    memory: float | str | None = None,
    seconds: float | None = None,
    path: Any = None,
    seed: int = 0,
    largest: float = math.inf,
    runs: float = 1,
    annealer_is: Callable[[Readiness | None], bool] | None = None,
) -> Plan:
    """By default the plan does not depend on how ready the annealer is."""
    asks_for_search = runs > 1
    if minimize != "time" and minimize not in get_args(Objective):
        raise ValueError(f"minimize must be 'time', 'flops' or 'size', not {minimize!r}")
    if seconds is not None and not 0 <= seconds < math.inf:
        raise ValueError(f"seconds must be a finite number >= 0, not {seconds!r}")
    if not largest >= 1:
        raise ValueError(f"largest must be a number of elements >= 1, not {largest!r}")
    limit, began = None if memory is None else parse_bytes(memory), time.perf_counter()
    runs *= (3 if dtype.kind == "c" else 1) / backend.speedup  # the cost model is of real numbers
    if path is None:
        order, settled = search.first_order(problem, minimize, seconds, runs)
    else:
        order, settled = measure(problem, *foreign.read_order(path, problem, labels)), True
    small = order.cost.largest * dtype.itemsize * len(problem.inputs) <= SURELY_FREE
    room = limit or (math.inf if small else usable(backend.free_bytes()))
    if room < math.inf:
        results = dtype.itemsize * volume(problem.output, problem.sizes)
        if results > room:  # no search can help
            return fitted(Plan(problem, labels, order, limit, dtype), backend)
        if order.cost.largest * dtype.itemsize > results or results > room / 2:
            largest = min(largest, max((room - results) / dtype.itemsize / _TENSORS_IN_MEMORY, 1))
    if path is None:
        left = None if seconds is None else seconds - (time.perf_counter() - began)

        bounded = limit is not None and limit < math.inf

        def worth_annealing(avoidable_seconds: float) -> bool:
            needed = tiers.readiness_to_anneal(avoidable_seconds, bounded)
            if annealer_is is not None:
                return annealer_is(needed)
            return needed is not None and (asks_for_search or needed == Readiness.UNCOMPILED)

        order = search.improve(
            problem, order, settled, minimize, largest, left, seed, runs, worth_annealing
        )
    else:
        order = search.with_slices(problem, order, minimize, largest)
    made = Plan(problem, labels, order, limit, dtype)
    # Far from the limit, nothing need be lowered to know that it fits.
    spacious = (
        limit is None and order.cost.largest * dtype.itemsize * len(problem.inputs) < room / 4
    )
    return made if spacious or room == math.inf else fitted(made, backend)


def fitted(plan: Plan, backend: Backend) -> Plan:
    """The plan, with any further slices that its exact peak needs."""
    if 0 in plan.problem.sizes:
        return plan
    executable = _first_executable(plan, backend)
    if executable.chunked or executable.widths == plan.order.widths:
        return plan
    order = measure(plan.problem, plan.order.pairs, executable.widths)
    return Plan(plan.problem, plan.labels, order, plan.memory, plan.dtype)


def _first_executable(plan: BasePlan, backend: Backend) -> Executable:
    """What a first call would run, whatever this process has done.

    A bounded or sliced plan is cut for the fused kernels, if they would pay. They need the
    fewest slices, and an eager run adds its own.
    """
    target, history = Target(backend, plan.dtype), History(repeatable=True)
    usage = Usage(plan, flow_of(plan, flow.forward), target, history)
    usage.calls = 1
    if is_bounded(plan) or plan.order.widths:
        history.paid_for.add(usage.kind)
        usage.expected_calls = _EXPECTED_RUNS
    return usage.fitting_executable()
